"""Sample arrays, and a comparison that checks dtype and shape as well as values."""

import numpy as np

INTEGERS = ["int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"]
FLOATS = ["float16", "float32", "float64"]
DTYPES = ["bool", *INTEGERS, *FLOATS, "complex64", "complex128"]


def sample(rng, dtype, shape=(3, 4), *, positive=False):
    kind = np.dtype(dtype).kind
    if kind == "b":
        return np.asarray(rng.random(shape) < (2 if positive else 0.5))
    if kind in "iu":
        return np.asarray(
            rng.integers(1 if positive else 0 if kind == "u" else -9, 10, shape), dtype
        )
    values = rng.uniform(0.1 if positive else -3, 3, shape)
    return np.asarray(values + 1j * rng.uniform(-3, 3, shape) if kind == "c" else values, dtype)


def assert_same(actual, expected, slack=16):
    actual, expected = np.asarray(actual), np.asarray(expected)
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    if expected.dtype.kind in "fc":
        tolerance = slack * float(np.finfo(expected.dtype).eps)
        np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=tolerance)
    else:
        np.testing.assert_array_equal(actual, expected)
