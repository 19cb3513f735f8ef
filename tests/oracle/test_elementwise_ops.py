"""Arithmetic, comparisons, functions and casts, against TensorFlow."""

import itertools

import numpy as np
import pytest

from tests.support.arrays import DTYPES, sample
from tests.support.op_sweeps import check_dtypes, check_refused, i32
from tests.support.tensorflow_oracle import check_op

UNARY = """Abs Acos Acosh Asin Asinh Atan Atanh Ceil Conj Cos Cosh Erf Exp Expm1 Floor Inv Invert
IsFinite IsInf IsNan Log Log1p Neg OnesLike Reciprocal Relu Round Rsqrt Sigmoid Sign Sin Sinh Sqrt
Square Tan Tanh ZerosLike"""
BINARY = """Add AddV2 Atan2 BitwiseAnd BitwiseOr BitwiseXor Div DivNoNan Equal FloorDiv FloorMod
Greater GreaterEqual Less LessEqual Maximum Minimum Mul NotEqual Pow RealDiv SquaredDifference Sub
TruncateDiv"""
EDGES = np.array([0, -0.0, 0.1, 0.5, 1, -1, 1.5, 2.5, -7, np.inf, -np.inf, np.nan])

# Every device but the stand-in runs these very kernels on NumPy, so one of those is enough.
pytestmark = pytest.mark.parametrize(
    "target", ["cpu", "cupy stand-in", pytest.param("cuda", marks=pytest.mark.gpu)], indirect=True
)


@pytest.mark.parametrize("op", UNARY.split())
def test_unary(target, rng, op):
    check_dtypes(target, op, lambda t: [sample(rng, t)])
    if op not in ("Conj", "Invert"):
        # TensorFlow's erf of an infinite float64 is NaN, and ours is the true limit.
        check_op(target, op, EDGES.astype("float32") if op == "Erf" else EDGES)
        check_op(target, op, np.ones((0, 2), "float32"))


@pytest.mark.parametrize("op", BINARY.split())
def test_binary(target, rng, op):
    def inputs(dtype):
        y = sample(rng, dtype, 4, positive=True)
        signed = np.dtype(dtype).kind in "if" and op != "Pow"
        return sample(rng, dtype, (3, 1)), y * np.array([1, -1, 1, -1], dtype) if signed else y

    check_dtypes(target, op, inputs, slack=64)
    if not op.startswith("Bitwise"):
        check_op(target, op, EDGES[:, None], EDGES)
        check_op(target, op, np.ones((0, 1), "float32"), np.ones(2, "float32"))


def test_logic_and_selection(target, rng):
    column, row = np.array([[False], [True]]), np.array([False, True])
    check_op(target, "LogicalAnd", column, row)
    check_op(target, "LogicalOr", column, row)
    check_op(target, "LogicalNot", row)
    check_dtypes(target, "SelectV2", lambda t: [column, sample(rng, t, 3), sample(rng, t, ())])
    for count in (1, 3):
        check_dtypes(target, "AddN", lambda t, n=count: [[sample(rng, t) for _ in range(n)]])


@pytest.mark.parametrize("op", ["Equal", "NotEqual"])
def test_shapes_that_do_not_broadcast_can_count_as_unequal(target, op):
    for other in ([1, 2], [[1], [3]], [1, 2, 3]):
        check_op(target, op, i32([1, 2]), i32(other), incompatible_shape_error=False)
    check_refused(target, op, i32([1, 2]), i32([1, 2, 3]), match="broadcast")


@pytest.mark.parametrize("op", ["Real", "Imag", "ComplexAbs"])
def test_parts_of_complex_numbers(target, rng, op):
    check_op(target, op, sample(rng, "complex64"))
    check_op(target, op, sample(rng, "complex128"), Tout="float64")


def test_casts_between_all_dtypes(target, rng):
    for source, result in itertools.product(DTYPES, repeat=2):
        inexact_to_unsigned = np.dtype(source).kind in "fc" and result.startswith("u")
        check_op(target, "Cast", sample(rng, source, positive=inexact_to_unsigned), DstT=result)
    check_op(target, "Cast", np.complex64([0, 1j, 1]), DstT="bool")
    check_op(target, "Cast", EDGES, DstT="bool")
    check_op(target, "Cast", i32([200, -200, 70_000]), DstT="int8")


@pytest.mark.parametrize(
    ("source", "result"),
    [("f8", "f4"), ("f8", "f2"), ("f4", "f2"), ("c16", "c8"), ("c16", "f4"), ("f4", "f8")],
)
def test_a_cast_can_truncate(target, rng, source, result):
    for x in (sample(rng, source, 50), sample(rng, source, ()), EDGES.astype(source)):
        check_op(target, "Cast", x, DstT=np.dtype(result).name, Truncate=True, slack=0)
