"""Where CuPy's values differ from NumPy's, or it has no kernel, a step's results do not."""

import sys

import numpy as np
import pytest

import workbench as wb
from tests.support import strict_cupy
from tests.support.arrays import assert_same

ON_CUPY = ["cupy stand-in", pytest.param("cuda", marks=pytest.mark.gpu)]


def _fmod_through_float64(x, y):
    return np.fmod(np.float64(x), np.float64(y)).astype(x.dtype)


def _sign_of_cupy_14_0(x):
    return x / abs(x) if x.dtype.kind == "c" else ((x > 0) * 1 - (x < 0)).astype(x.dtype)


_CUPY_FORMULAS = {
    "fmod": lambda x, y: _fmod_through_float64(x, y) if x.dtype.kind in "iu" else np.fmod(x, y),
    "remainder": lambda x, y: x - (np.floor(x / y) if x.dtype.kind == "f" else x // y) * y,
    "sign": _sign_of_cupy_14_0,
}
BIG = 2**62 + 3


@pytest.mark.parametrize("gpu", ON_CUPY, indirect=True)
@pytest.mark.parametrize(
    ("op", "dtype", "inputs", "expected"),
    [
        ("Div", "int64", [[BIG, -BIG, BIG, -6], [7, 7, -7, 3]], [BIG // 7, *[-(BIG // 7)] * 2, -2]),
        ("TruncateDiv", "uint64", [[2**64 - 2], [3]], [(2**64 - 2) // 3]),
        ("Mean", "int64", [[[BIG, 0, 1], [-BIG, 0, -1]]], [(BIG + 1) // 3, -((BIG + 1) // 3)]),
        ("FloorMod", "float32", [[2**40, -1, 5, 6], [7, 3, np.inf, -3]], [2**40 % 7, 2, 5, 0]),
        ("Sign", "float32", [[np.nan, -2, 0, np.inf]], [np.nan, -1, 0, 1]),
        ("Sign", "complex64", [[3 + 4j, 0, -2j]], [0.6 + 0.8j, 0, -1j]),
    ],
)
def test_where_cupy_computes_otherwise_the_result_is_still_numpys(gpu, op, dtype, inputs, expected):
    if gpu.kind == "cupy stand-in":
        for name, formula in _CUPY_FORMULAS.items():
            setattr(sys.modules["cupy"], name, strict_cupy._function(formula))
    with gpu.graph():
        feeds = {wb.placeholder(dtype): np.array(values, dtype) for values in inputs}
        y = wb.op(op, *feeds, *[[1]] * (op == "Mean"))
    assert_same(gpu.run(y, feeds), np.array(expected, dtype))


@pytest.mark.parametrize("gpu", ON_CUPY, indirect=True)
@pytest.mark.parametrize("dtype", ["complex64", "complex128"])
def test_a_complex_expm1_is_accurate_near_0(gpu, dtype):
    if gpu.kind == "cupy stand-in":
        sys.modules["cupy"].expm1 = strict_cupy._function(lambda x: np.exp(x) - 1)
    values = np.array([1e-20 + 1e-20j, -1e-7, 0.5 - 0.5j, 3j, -200 + 1j], dtype)
    with gpu.graph():
        y = wb.op("Expm1", x := wb.placeholder(dtype))
    np.testing.assert_allclose(gpu.run(y, {x: values}), np.expm1(values), 8 * np.finfo(dtype).eps)


@pytest.mark.parametrize("jit", [False, True])
@pytest.mark.parametrize("index", [-1, 3, 2**40])
def test_an_index_out_of_range_is_an_error_and_does_not_wrap(gpu, index, jit):
    with gpu.graph() as g:
        i = wb.placeholder("int64", (2,))
        y = wb.op("GatherV2", np.float32([10, 20, 30]), i + 0 * i, 0, name="pick") * 2 + 1
    session = gpu.session(g, jit=jit, soft_placement=False)
    for _ in range(4):  # so that the failing step is a warm one
        assert session.run(y, {i: [2, 0]}).tolist() == [61, 21]
    with pytest.raises(wb.errors.InvalidArgumentError, match=rf"'pick'.* {index} is not in \[0, 3"):
        session.run(y, {i: [0, index]})
    assert session.run(y, {i: [1, 1]}).tolist() == [41, 41]


def test_a_dtype_without_a_gpu_kernel_runs_on_the_cpu_with_that_reason(gpu):
    with gpu.graph() as g:
        b = wb.placeholder("int32", (2, 1))
        sparse = np.int64([[0, 1]]), np.int32([3]), np.int64([1, 2])
        y = wb.op("SparseTensorDenseMatMul", *sparse, b, name="y")
    session = gpu.session(g)
    with pytest.warns(wb.errors.PlacementWarning, match="no GPU kernel for int32"):
        assert session.run(y, {b: [[1], [2]]}).tolist() == [[6]]
    placement = session.explain(y, [b]).placement["y"]
    assert placement.device.type == "CPU" and "no GPU kernel for int32" in placement.reason
