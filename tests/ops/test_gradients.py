import numpy as np
import pytest
import scipy.sparse

import workbench as wb
from tests.support.finite_differences import check_gradients
from workbench import errors
from workbench.ir.dtypes import FLOAT
from workbench.ir.registry import OPS

ELEMENTWISE = [
    op
    for op in OPS.values()
    if op.takes_out and op.types["T"] >= FLOAT and op.gradient and not op.attrs.keys() - {"T"}
]


@pytest.mark.parametrize("known_shapes", [True, False])
@pytest.mark.parametrize("op", ELEMENTWISE, ids=lambda op: op.name)
def test_elementwise_ops(op, known_shapes, rng):
    shapes = [(2, 1, 3), (2, 3)] if "Grad" not in op.name else [(2, 3)] * 2
    arrays = [rng.uniform(0.1, 0.9, shape) + (op.name == "Acosh") for shape in shapes]
    inputs = arrays[: len(op.parameters(0))]
    check_gradients(lambda *xs: wb.op(op.name, *xs), inputs, rng, known_shapes)


SPARSE = scipy.sparse.coo_matrix([[0, 2.0, 0], [1, 0, 3]])


@pytest.mark.parametrize("known_shapes", [True, False])
@pytest.mark.parametrize(
    "function",
    [
        lambda x: x.sum(),
        lambda x: x.sum((0, -1)) * x.mean((0, 2)),
        lambda x: x.mean(1, keepdims=True) + x.max(0) - x.min(),
        lambda x: (x * (x > -0.5)).prod(2),
        lambda x: np.where(x > 0, x**3, abs(x[0])),
        lambda x: x.transpose(1, -1, 0).reshape(3, -1)[1:, None, ::-2].squeeze(1),
        lambda x: np.broadcast_to(x[:1], (2, 5, 3, 4)),
        lambda x: np.concatenate([x, x[:, :1] * 2], -2),
        lambda x: np.stack([x, -x], -2) * np.stack([x, x], 2),
        lambda x: wb.op("Slice", x, [1, 0, 1], [1, -1, 2]),
        lambda x: wb.op("Fill", [2, 2], x[0, 0, 0]) + wb.op("AddN", x, x, x * x).sum(),
        lambda x: x @ x[0].T @ x[1] @ x[1, 0],
        lambda x: wb.matmul(x[0], x[1], transpose_a=True),
        lambda x: wb.matmul(x[0], x[1].T, transpose_a=True, transpose_b=True),
        lambda x: wb.matmul(x, x[:1], transpose_b=True),
        lambda x: wb.matmul(SPARSE, x[0]),
        lambda x: wb.op(
            "SparseTensorDenseMatMul", [[0, 1], [2, 0]], x[0, 0, :2], [4, 2], x[1],
            adjoint_a=True, adjoint_b=True,
        ),
        lambda x: np.linalg.norm(x, axis=1) + np.floor(x).sum(),
        lambda x: np.log2(x * x),
        lambda x: wb.gradients(np.sin(x * x[0, 0]), [x])[0],
        lambda x: wb.gradients(np.sin(x[:, 1:]).sum(1) ** 2, [x])[0],  # a second derivative
    ],
)  # fmt: skip
def test_compositions(function, known_shapes, rng):
    check_gradients(function, [rng.standard_normal((2, 3, 4))], rng, known_shapes)


def test_gradients_are_ordinary_nodes_in_their_scope_and_on_their_nodes_device():
    with wb.Graph() as g:
        x, unused = wb.placeholder("float32", (3,)), wb.placeholder("float32", (2,))
        with wb.device("gpu:0"):
            y = wb.op("Exp", x * wb.placeholder("float32", (3,), name="w"), name="y")
    before = len(g)
    dx, zeros = wb.gradients(y, [x, unused])
    added = list(g)[before:]
    assert [node.op for node in added] == ["OnesLike", "Mul", "Mul", "ZerosLike"]  # none for w
    assert all(node.name.startswith("gradients/") for node in added)
    assert (dx.node.device, zeros.shape) == ("/device:GPU:0", (2,))
    assert wb.gradients(y, x)[0].name.startswith("gradients_1/")


def test_composite_ufuncs_at_ties_and_exact_powers(rng):
    check_gradients(np.hypot, [[1, -2], [1, 2]], rng)
    check_gradients(np.log10, [[1, 1000]], rng)
    with wb.Graph() as g:
        x = wb.placeholder("float64")
    logs = wb.Session(g).run([np.log10(x), np.log2(x)], {x: [1e3, 1e15, 2**29]})
    assert (logs[0][:2].tolist(), logs[1][2]) == ([3, 15], 29)


def test_a_gradient_reads_the_value_that_its_node_read():
    with wb.Graph() as g:
        x, v = wb.placeholder("float64", ()), wb.variable(1.0)
        with wb.control_dependencies([wb.assign(v, 5.0)]):
            y = x * v
    assert wb.Session(g).run(wb.gradients(y, [x]), {x: 2}) == [5]


def test_what_has_no_gradient_says_so_and_adds_nothing():
    with wb.Graph() as g:
        x = wb.placeholder("float32", (3,))
        y = abs(x.astype("complex64"))
    before = len(g)
    with pytest.raises(errors.UnimplementedError, match="ComplexAbs"):
        wb.gradients(y, [x])
    with pytest.raises(errors.InvalidArgumentError, match="floats"):
        wb.gradients(x.argmax(), [x])
    assert len(g) == before + 2  # the ArgMax and its axis


def test_a_value_that_is_stored_and_read_back_is_refused_rather_than_given_zeros():
    with wb.Graph() as g:
        x = wb.placeholder("float64", (), name="x")
        v, other = wb.variable(1.0, name="v"), wb.variable(3.0, name="other")
        with wb.control_dependencies([wb.assign(v, 2 * x, name="store")]):
            through, beside = v * v, other * x
        with pytest.raises(wb.errors.UnimplementedError, match="reads 'v' after 'store'"):
            wb.gradients(through, [x])
        gradients = wb.gradients(beside, [x])
    assert wb.Session(g).run(gradients, {x: 5}) == [3]
