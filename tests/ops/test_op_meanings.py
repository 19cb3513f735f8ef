"""An op means what it means in TensorFlow, also where NumPy's function of that name differs."""

import numpy as np
import pytest
import scipy.sparse
import scipy.special

import workbench as wb
from tests.support.arrays import FLOATS, assert_same, sample
from workbench import errors

i8, i32, f32, c64 = np.int8, np.int32, np.float32, np.complex64


@pytest.mark.parametrize(
    ("op", "inputs", "attrs", "expected"),
    [
        ("Sum", [i8([100, 100]), 0], {}, i8(-56)),
        ("Sum", [i32([1, 2]), []], {}, i32([1, 2])),
        ("Sum", [np.ones((4096, 2), "float16"), 0], {}, np.float16([4096, 4096])),
        ("Mean", [i32([-1, -2]), 0], {}, i32(-1)),
        ("Mean", [i8([100, 100]), 0], {}, i8(100)),
        ("Mean", [f32([]), 0], {}, f32("nan")),
        ("Max", [f32([]), 0], {}, f32("-inf")),
        ("Min", [np.zeros((0, 1), i8), 0], {}, i8([127])),
        ("ArgMax", [f32([1, 3, 3]), 0], {"output_type": "int32"}, i32(1)),
        ("Div", [i32([-7, 7]), 2], {}, i32([-3, 3])),
        ("FloorDiv", [i32([-7, 7]), 2], {}, i32([-4, 3])),
        ("Round", [f32([0.5, 1.5])], {}, f32([0, 2])),
        ("Rsqrt", [f32([4, 0])], {}, f32([0.5, np.inf])),
        ("Relu", [f32([-1, 2, np.nan])], {}, f32([0, 2, np.nan])),
        ("SquaredDifference", [c64([3j]), c64([4])], {}, c64([25])),
        ("AddN", [i32([1]), i32([2]), i32([3])], {}, i32([6])),
        ("Cast", [c64([1.5 + 2j])], {"DstT": "int32"}, i32([1])),
        (
            "SelectV2",
            [np.arange(3000) > 0, np.full(3000, -np.inf), 0],
            {},
            np.r_[0, [-np.inf] * 2999],
        ),
        ("Fill", [[2, 1], f32(7)], {}, f32([[7], [7]])),
        ("Shape", [np.zeros((2, 3))], {}, i32([2, 3])),
        ("Size", [np.zeros((2, 3))], {"out_type": "int64"}, np.int64(6)),
        ("Rank", [np.zeros((2, 3))], {}, i32(2)),
        ("Slice", [np.arange(6).reshape(2, 3), [1, 1], [1, -1]], {}, np.array([[4, 5]])),
        ("MatMul", [c64([[1j, 2]]), c64([[1j, 2]])], {"transpose_b": True}, c64([[3]])),
        ("BatchMatMulV2", [c64([[1j, 2]]), c64([[1j, 2]])], {"adj_y": True}, c64([[5]])),
    ],
)
@pytest.mark.filterwarnings("error")
def test_meaning(op, inputs, attrs, expected, target):
    with target.graph():
        fed = {wb.placeholder(x.dtype, x.shape): x for x in inputs if isinstance(x, np.ndarray)}
        tensors = iter(fed)
        y = wb.op(op, *(next(tensors) if isinstance(x, np.ndarray) else x for x in inputs), **attrs)
    assert_same(target.run(y, fed), expected)
    assert (y.dtype, y.shape) == (expected.dtype, expected.shape)


@pytest.mark.parametrize("dtype", FLOATS)
def test_sigmoid_and_erf(dtype, target, rng):
    x = sample(rng, dtype)
    with target.graph():
        fed = wb.placeholder(dtype, x.shape)
        fetches = [wb.op("Sigmoid", -fed), wb.op("Erf", fed)]
    sigmoid, erf = target.run(fetches, {fed: x})
    assert_same(sigmoid, 1 / (1 + np.exp(x)))
    assert_same(erf, scipy.special.erf(x).astype(dtype))


@pytest.mark.parametrize(("op", "y"), [("FloorDiv", 0), ("FloorMod", 0), ("Div", 0), ("Pow", -1)])
def test_impossible_integer_arithmetic_is_an_error(op, y, target):
    with target.graph():
        x = wb.placeholder("int32")
        result = wb.op(op, 6, x, name="bad")
    with pytest.raises(errors.InvalidArgumentError, match="'bad'"):
        target.run(result, {x: [1, y]})


@pytest.mark.parametrize("dtype", [*FLOATS, "complex64"])
@pytest.mark.parametrize("adjoint", [False, True])
def test_sparse_matmul(dtype, adjoint, target, rng):
    values, b = sample(rng, dtype, (4,)), sample(rng, dtype, (3, 2))
    indices = np.array([[2, 0], [0, 1], [2, 0], [1, 2]])  # unsorted, with a repeat
    dense = np.zeros((3, 3), dtype)
    np.add.at(dense, tuple(indices.T), values)
    with target.graph():
        x = wb.placeholder(dtype, b.shape)
        y = wb.op("SparseTensorDenseMatMul", indices, values, [3, 3], x, adjoint_a=adjoint)
    assert_same(target.run(y, {x: b}), (dense.conj().T if adjoint else dense) @ b)


def test_a_sparse_matrix_stays_sparse(target):
    n = 1_000_000
    with target.graph():
        y = wb.matmul(scipy.sparse.eye(n) * 2, wb.op("Fill", [n, 1], 3.0))
    assert np.all(target.run(y) == 6)


def test_a_sparse_index_out_of_range_is_an_error(target):
    with target.graph():
        y = wb.op("SparseTensorDenseMatMul", [[0, 5]], [1.0], [2, 2], np.ones((2, 1)), name="y")
    with pytest.raises(errors.InvalidArgumentError, match="'y'"):
        target.run(y)


def test_shapes_and_axes_can_be_computed_or_fed(target):
    with target.graph():
        x, axis = wb.placeholder("float32"), wb.constant(0)
        same = wb.op("Reshape", x.ravel(), wb.op("Shape", x))
        rows = wb.constant(np.ones((2, 3), "float32"))
        total = -wb.op("Sum", rows, axis) + 1
    assert_same(target.run(same, {x: [[1, 2]]}), f32([[1, 2]]))
    assert_same(target.run(total, {axis: 1}), f32([-2, -2]))


@pytest.mark.parametrize("dtype", FLOATS)
def test_random_streams(dtype, target):
    with target.graph() as g:
        uniform = wb.random_uniform(20_000, dtype, seed=0)
        normal, unseeded = wb.random_normal(20_000, dtype, seed=1), wb.random_normal(9, dtype)
    one, two = target.session(g), target.session(g)
    u, n, fresh = one.run([uniform, normal, unseeded])
    assert u.dtype == n.dtype == dtype and u.min() >= 0 and u.max() < 1
    n = n.astype(float)
    assert np.allclose([u.mean(), n.mean(), n.std()], [0.5, 0, 1], atol=0.03)
    assert np.array_equal(two.run(uniform), u)
    assert not np.array_equal(one.run(uniform), u)  # another plan goes on with the same stream
    assert not np.array_equal(two.run(unseeded), fresh)
