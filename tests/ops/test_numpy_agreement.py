"""Operators and NumPy's functions give NumPy's values, dtypes and shapes, on every device."""

import itertools
import warnings

import numpy as np
import pytest

import workbench as wb
from tests.support.arrays import DTYPES, assert_same, sample
from workbench.frontend.numpy_layer.translation import TRANSLATIONS
from workbench.ir.shapes import compatible

UFUNCS = [f for f in TRANSLATIONS if isinstance(f, np.ufunc) and f is not np.matmul]
ORDERING = {np.less, np.less_equal, np.greater, np.greater_equal, np.maximum, np.minimum}
ORDERING |= {np.fmax, np.fmin}


def check(target, cases, known_shapes=True):
    """Each case is a function and its arguments. Those that NumPy refuses are left out."""
    feeds, fetches, expected = {}, [], []
    with target.graph():
        for function, arguments in cases:
            try:
                with warnings.catch_warnings(action="ignore"):
                    expected.append(function(*arguments))
            except TypeError:
                continue
            tensors = list(arguments)
            for i, array in enumerate(arguments):
                if isinstance(array, np.ndarray):
                    shape = array.shape if known_shapes else (None,) * array.ndim
                    tensors[i] = wb.placeholder(array.dtype, shape)
                    feeds[tensors[i]] = array
            fetches.append(function(*tensors))
    for tensor, actual, wanted in zip(fetches, target.run(fetches, feeds), expected, strict=True):
        assert_same(actual, wanted)
        assert tensor.dtype == actual.dtype
        assert (
            tensor.shape == actual.shape if known_shapes else compatible(tensor.shape, actual.shape)
        )


def supported(ufunc, *dtypes):
    kinds = {np.dtype(dtype).kind for dtype in dtypes}
    if "c" in kinds:
        return ufunc not in ORDERING and ufunc is not np.rint
    return ufunc is not np.reciprocal or kinds == {"f"}


@pytest.mark.parametrize("ufunc", [f for f in UFUNCS if f.nin == 1], ids=lambda f: f.__name__)
def test_unary_ufuncs(ufunc, target, rng):
    dtypes = [dtype for dtype in DTYPES if supported(ufunc, dtype)]
    arrays = [sample(rng, dtype, shape) for dtype in dtypes for shape in [(3, 4), (), (0, 2)]]
    special = np.array([0, -0.0, np.inf, -np.inf, np.nan], "float32")
    check(target, [(ufunc, [array]) for array in [*arrays, special]])


@pytest.mark.parametrize("ufunc", [f for f in UFUNCS if f.nin == 2], ids=lambda f: f.__name__)
def test_binary_ufuncs_promote_as_numpy_does(ufunc, target, rng):
    dtypes = ["bool", "int8", "int64", "uint8", "uint64", "float16", "float32", "complex64"]
    pairs = [pair for pair in itertools.product(dtypes, dtypes) if supported(ufunc, *pair)]
    cases = [[sample(rng, a, (3, 1)), sample(rng, b, (4,), positive=True)] for a, b in pairs]
    for dtype in (dtype for dtype in dtypes if supported(ufunc, dtype)):
        array = sample(rng, dtype, positive=True)
        cases += [[array, 2], [array, 1.5], [3, array], [array, True], [np.float32(2), array]]
    check(target, [(ufunc, arguments) for arguments in cases])


FUNCTIONS = [
    lambda x: x.sum(),
    lambda x: np.sum(x, axis=(0, -1), keepdims=True),
    lambda x: x[0].prod(1),
    lambda x: np.mean(x, axis=1),
    lambda x: x.real.max(axis=0),
    lambda x: np.min(x.real),
    lambda x: x.real.argmax(),
    lambda x: np.argmin(x.real, axis=1, keepdims=True),
    lambda x: x.all(axis=0) | x.any(),
    lambda x: np.linalg.norm(x),
    lambda x: np.linalg.norm(x, 1, axis=2),
    lambda x: x.T,
    lambda x: x.transpose(1, -1, 0),
    lambda x: np.swapaxes(x, 0, 1).ravel(),
    lambda x: x.reshape(4, -1),
    lambda x: np.expand_dims(x, (0, -1)).squeeze(0),
    lambda x: np.broadcast_to(x[:1], (5, 3, 4)),
    lambda x: np.concatenate([x, x[:, :1], np.ones((2, 2, 4), "int16")], axis=1),
    lambda x: np.stack([x, x], -1),
    lambda x: np.where(x.real > 1, x, 0),
    lambda x: np.clip(x.real, 1, 2),
    lambda x: x[1],
    lambda x: x[-1, -1, -1],
    lambda x: x[..., None, ::-2],
    lambda x: x[:, 5:, 1:-1],
    lambda x: x[()],
    lambda x: x[0] @ x[1].T,
    lambda x: x @ x[0, 0],
    lambda x: x[0, 0] @ x[1, 1],
    lambda x: np.dot(np.ones(3, "int8"), x[0]),
    lambda x: x @ x.swapaxes(1, 2),
    lambda x: x.astype("float32"),
    lambda x: x.astype(bool),
    lambda x: np.zeros_like(x) + np.ones_like(x, "int8") * x.imag,
    lambda x: (x.real < 1000) & (x != -1000),
    lambda x: x[:0].sum(0),
    lambda x: x.var(1) + np.std(x, ddof=1),
    lambda x: np.add.reduce(x) + np.multiply.accumulate(x[:, :2], 1)[0, 0],
    lambda x: np.logical_or.reduce(x, axis=None, keepdims=True),
    lambda x: np.multiply.outer(x[0, 0], x[1]),
    lambda x: np.add(x, 1, dtype="complex128"),
    lambda x: np.cumsum(x) + x.cumsum(-1).ravel(),
    lambda x: np.diff(x, 2) + np.diff(x, axis=0)[..., :2],
    lambda x: np.average(x, 1, [1, 2, 3]),
    lambda x: np.count_nonzero(x, axis=0) + np.ptp(x.real * 1, axis=0),
    lambda x: np.linalg.norm(x, np.inf, (1, 2)) + np.linalg.norm(x[:, 0], 3, 1),
    lambda x: np.roll(x, 1) + np.roll(x, (-1, 6), (1, 2)),
    lambda x: np.pad(x, ((0, 1), (2, 0), (1, 1)), constant_values=1),
    lambda x: np.tile(x[0], (2, 1, 2)),
    lambda x: np.vstack([x[0], x[1, 0]]) * np.hstack([x[0, 0, :2], x[1, 1, 2:]]),
    lambda x: np.column_stack([x[0, :, 0], x[1]]),
    lambda x: np.flip(np.moveaxis(x, 0, -1), 1).mT,
    lambda x: np.append(x, [1, 2]),
    lambda x: np.full_like(x, 3) + np.empty_like(x, shape=(4,)).shape[0],
    lambda x: np.zeros((2, 2), like=x) + np.full(2, x[0, 0, 0], like=x),
    lambda x: np.einsum("ijk,ilk->ilj", x, x),
    lambda x: np.einsum("...k,jk,j", x, x[0], x[1, :, 0]),
    lambda x: np.einsum("ii", x[0, :, :3]),
    lambda x: np.dot(x[0], x.mT) + np.inner(x[0], x[1])[:, None],
    lambda x: np.tensordot(x, x, ([0, 2], [0, 2])) + np.vdot(x, x),
    lambda x: np.outer(x[0], x[1, 0]),
    lambda x: np.diag(x[0, 0], -1),
    lambda x: np.isclose(x, x[0]) | (np.nan_to_num(x.real) > 1),
    lambda x: x[[1, -1, 0]],
    lambda x: x[:, [[0], [2]], [-1, 1]],
    lambda x: x[[0, 1], :, [3, -2]],
    lambda x: x[0, ..., None, [1, 2]],
    lambda x: x[:, np.array([True, False, True]), 1:],
    lambda x: x[:, x[0, :, 0].real.argmax()],
    lambda x: x[..., (x[0, 0].real > 0) * 2 - 1],
    lambda x: x.take([5, -1]),
    lambda x: x[0, 0, :2] + [x[0, 0, 0], x[1, 1, 1]],
    lambda x: np.argsort(x.real, 1, kind="stable"),
    lambda x: np.meshgrid(x[0, 0], x[0, :, 0])[0],
    lambda x: (1j * x.real).astype(bool),
]
NEED_KNOWN_SHAPES = [
    lambda x: np.pad(x, 2, "edge") + np.pad(x, 2, "wrap") * np.pad(x, (1, 3), "reflect"),
    lambda x: np.sort(x.real, axis=None),
    lambda x: np.diff(x, prepend=0, append=x[..., :1]),
    lambda x: np.repeat(x, [1, 0, 2], axis=1),
    lambda x: np.split(x, 2, -1)[1] + np.array_split(x, [1, 3], 2)[1],
    lambda x: np.tril(x, 1) + np.triu(x[0], -1),
    lambda x: np.trace(x, 1, 1, 2) + np.diag(x[0]).sum(),
    lambda x: np.take_along_axis(x, x.real.argmin(1, keepdims=True), 1),
    lambda x: np.einsum("ij,ij->j", x[0], x[1, :1]),
]


@pytest.mark.parametrize("known_shapes", [True, False])
@pytest.mark.parametrize("dtype", DTYPES)
def test_functions_methods_and_subscripts(dtype, known_shapes, target, rng):
    x = sample(rng, dtype, (2, 3, 4))
    check(
        target,
        [(function, [x]) for function in FUNCTIONS + NEED_KNOWN_SHAPES * known_shapes],
        known_shapes,
    )


def test_no_cast_is_added_where_none_is_needed():
    with wb.Graph() as g:
        x = wb.placeholder("float32", (3,))
        np.sqrt(np.sum(2 * x + 0.5)) / x.mean()
    assert "Cast" not in {node.op for node in g}
