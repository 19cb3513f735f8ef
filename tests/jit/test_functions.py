"""The vectorised functions, against NumPy's and SciPy's in a wider type."""

import numpy as np
import pytest
import scipy.special

import workbench as wb

ORACLES = {
    **{
        name: getattr(np, name.lower())
        for name in ["Exp", "Expm1", "Log", "Log1p", "Tanh", "Sin", "Cos"]
    },
    "Sigmoid": lambda x: np.where(x < 0, np.exp(x) / (1 + np.exp(x)), 1 / (1 + np.exp(-x))),
    "Erf": lambda x: scipy.special.erf(x.astype("float64")),
}
MAX_ULP = 4


def fused(op, x):
    with wb.Graph() as g:
        fed = wb.placeholder(x.dtype, x.shape)
        y = np.negative(-wb.op(op, np.negative(-fed)))
    trace = wb.Session(g, jit=True, optimize=False).trace(y, {fed: x})
    assert "compile" in {span.kind for span in trace.spans}
    return trace.result


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("op", ORACLES)
def test_accuracy_over_the_whole_range(op, dtype, rng):
    info, count = np.finfo(dtype), 100_000
    bits = np.frombuffer(rng.bytes(count * info.bits // 8), dtype)
    spread = [rng.uniform(-reach, reach, count) for reach in (1, 6, 110, 750, 5e6)]
    hard = [np.arange(count) * (np.pi / 2), 1 + rng.normal(0, 1e-4, count)]
    special = [0, -0.0, 1, -1, np.inf, -np.inf, np.nan, info.max, info.smallest_subnormal]
    with np.errstate(all="ignore"):
        x = np.concatenate([special, bits, *spread, *hard], dtype=dtype)
        exact = ORACLES[op](x.astype(np.longdouble))
        rounded, actual = exact.astype(dtype), fused(op, x)
        ulps = np.abs(actual - exact) / np.spacing(np.abs(rounded))
    finite = np.isfinite(rounded) & (np.abs(rounded) < info.max)
    assert ulps[finite].max() <= MAX_ULP, x[finite][ulps[finite].argmax()]
    np.testing.assert_array_equal(actual[~np.isfinite(rounded)], rounded[~np.isfinite(rounded)])
    for index in (0, 1, 4, 5):  # the zeros and infinities, with the results' signs
        assert repr(actual[index]) == repr(rounded[index])
