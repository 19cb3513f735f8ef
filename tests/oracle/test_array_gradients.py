"""The gradients of the array ops, against finite differences, with known and unknown sizes."""

import numpy as np
import pytest

import workbench as wb
from tests.support.finite_differences import check_gradients

POINTS = np.array([[2, 1], [0, 3], [2, 1]])
PADDINGS = np.array([[1, 2], [2, 0]])


class Varied(tuple):
    """Stands for an input of this shape that the gradient is taken for."""


def x(*shape):
    return Varied(shape)


CASES = [
    ("Gather", [x(3, 2), [[2, 0], [2, 2]]], {}),
    ("GatherV2", [x(2, 3, 2), [[2, 0], [2, 2]], -2], {}),
    ("GatherV2", [x(2, 3), 1, 1], {}),
    ("GatherV2", [x(2, 3), [[2, 2], [0, 1]], 1], {"batch_dims": 1}),
    ("GatherV2", [x(2, 2, 3, 2), [[2, 2, 1], [0, 1, 0]], 2], {"batch_dims": -1}),
    ("GatherNd", [x(3, 4, 2), POINTS], {}),
    ("GatherNd", [x(3, 2), POINTS], {"bad_indices_policy": "IGNORE"}),
    ("GatherNd", [x(3, 2), [1, 0]], {}),
    ("ScatterNd", [POINTS, x(3, 2), [3, 4, 2]], {}),
    ("TensorScatterAdd", [x(3, 4), POINTS, x(3)], {}),
    ("TensorScatterUpdate", [x(3, 4, 2), POINTS, x(3, 2)], {}),
    ("TensorScatterUpdate", [x(3, 2), POINTS, x(3)], {"bad_indices_policy": "IGNORE"}),
    ("UnsortedSegmentSum", [x(2, 2, 3), [[1, -2], [1, 0]], 3], {}),
    ("Pad", [x(2, 3), PADDINGS], {}),
    ("PadV2", [x(2, 3), PADDINGS, x()], {}),
    ("MirrorPad", [x(3, 4), PADDINGS], {"mode": "REFLECT"}),
    ("MirrorPad", [x(2, 3), PADDINGS], {"mode": "SYMMETRIC"}),
    ("Tile", [x(2, 3, 1), [2, 1, 3]], {}),
    ("Cumsum", [x(2, 3), 1], {}),
    ("Cumsum", [x(3, 2), -2], {"exclusive": True, "reverse": True}),
    ("Cumprod", [x(2, 4), 1], {}),
    ("ReverseV2", [x(2, 3), [-1]], {}),
    ("Roll", [x(3, 4), [1, -1], [0, 1]], {}),
    ("LinSpace", [x(), x(), 5], {}),
    ("LinSpace", [x(), x(), 1], {}),
    ("MatrixInverse", [x(2, 3, 3)], {}),
    ("MatrixInverse", [x(3, 3)], {"adjoint": True}),
    ("MatrixSolve", [x(2, 3, 3), x(2, 3, 2)], {}),
    ("MatrixSolve", [x(3, 3), x(3, 1)], {"adjoint": True}),
    ("Qr", [x(3, 3)], {}),
    ("Qr", [x(2, 4, 2)], {}),
    ("Qr", [x(2, 2, 4)], {}),
    ("MatrixBandPart", [x(2, 3, 4), 0, 1], {}),
    ("Diag", [x(2, 2)], {}),
    ("DiagPart", [x(3, 3)], {}),
    ("Cross", [x(2, 3), x(2, 3)], {}),
    ("Split", [-1, x(2, 4)], {"num_split": 2}),
    ("Split", [0, x(2)], {"num_split": 1}),
    ("SplitV", [x(4, 2), [1, -1], 0], {"num_split": 2}),
    ("Unpack", [x(2, 3)], {"num": 3, "axis": -1}),
    ("ParallelConcat", [x(1, 3), x(1, 3)], {"shape": (2, 3)}),
    ("TopKV2", [x(2, 3, 4), 2], {}),
    ("TopKV2", [x(4), 3], {}),
    ("ListDiff", [x(3), [7.0]], {}),
    ("DynamicPartition", [x(2, 2, 3), [[2, 0], [2, 2]]], {"num_partitions": 3}),
    ("DynamicPartition", [x(2), [0, 0]], {"num_partitions": 1}),
    ("DynamicStitch", [[3, 0, 3], 0, x(3, 2), x(2)], {}),
    ("ParallelDynamicStitch", [[2, 0], [1], x(2), x(1)], {}),
    ("OneHot", [[2, -1, 0], 3, x(), x()], {"axis": 0}),
    ("Select", [[True, False], x(2, 3), x(2, 3)], {}),
    ("BatchMatMul", [x(2, 3, 2), x(2, 3, 4)], {"adj_x": True}),
    ("DivNoNan", [x(2, 3), x(3)], {}),
    ("DivNoNan", [x(2), [0.0, 2.0]], {}),
    ("Inv", [x(3)], {}),
    *(
        ("Einsum", inputs, {"equation": equation})
        for equation, inputs in {
            "ij,jk->ik": [x(2, 3), x(3, 4)],
            "ij->ji": [x(2, 3)],
            "ii->": [x(3, 3)],
            "iji->j": [x(2, 3, 2)],
            "i->ii": [x(3)],
            "ij,k->": [x(2, 3), x(2)],
            "iij,jkl->ki": [x(2, 2, 3), x(3, 2, 2)],
            "i...j,...jk->k...": [x(2, 1, 3), x(2, 2, 3, 2)],
            "...i,ij->...j": [x(2, 2, 3), x(3, 2)],
            "i...i->...": [x(2, 3, 2)],
            "...i,i->": [x(3), x(3)],
            ",i->i": [x(), x(3)],
        }.items()
    ),
]
both_ways = pytest.mark.parametrize("known", [True, False], ids=["known", "unknown"])


@both_ways
@pytest.mark.parametrize(("op", "inputs", "attrs"), CASES, ids=[case[0] for case in CASES])
def test_gradient(rng, op, inputs, attrs, known):
    def function(*tensors):
        rest = iter(tensors)
        made = wb.op(op, *[next(rest) if type(i) is Varied else i for i in inputs], **attrs)
        if not isinstance(made, tuple):
            return made
        floats = [wb.op("Reshape", part, [-1]) for part in made if part.dtype == "float64"]
        return wb.op("ConcatV2", *floats, 0)

    arrays = [rng.standard_normal(shape) for shape in inputs if type(shape) is Varied]
    if op in ("MatrixInverse", "MatrixSolve"):
        arrays[0] += 4 * np.eye(3)
    check_gradients(function, arrays, rng, known)


@pytest.mark.parametrize("exclusive", [False, True])
@pytest.mark.parametrize("reverse", [False, True])
def test_cumprod_of_zeros(rng, exclusive, reverse):
    rows = [[2, 0, 3, 4], [2, 0, 3, 0], [0, 0, 0, 0], [0, 2, 3, 4], [2, 3, 4, 0]]
    attrs = {"exclusive": exclusive, "reverse": reverse}
    check_gradients(lambda t: wb.op("Cumprod", t, 1, **attrs), [rows], rng)


@pytest.mark.parametrize(
    ("op", "operand", "attrs"),
    [("Pad", PADDINGS, {}), ("MirrorPad", PADDINGS, {"mode": "REFLECT"}), ("Tile", [2, 3], {})],
)
def test_amounts_that_are_computed(rng, op, operand, attrs):
    def function(t):
        return wb.op(op, t, wb.identity(wb.constant(operand, "int32")), **attrs)

    check_gradients(function, [rng.standard_normal((3, 3))], rng)


def test_range_varies_with_its_start_and_step(rng):
    check_gradients(lambda *bounds: wb.op("Range", *bounds), [0.5, 3.0, 0.7], rng)


def test_the_arbitrary_columns_of_a_full_q_have_no_gradient():
    with wb.Graph():
        a = wb.placeholder("float64", (4, 2))
        q, _ = wb.op("Qr", a, full_matrices=True)
        with pytest.raises(wb.errors.UnimplementedError, match="reduced form"):
            wb.gradients(q, [a])
