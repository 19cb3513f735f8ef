"""Counts of arithmetic and bytes, against counts made another way."""

import numpy as np
import pytest

import workbench as wb
from workbench.analysis.spans import span_costs
from workbench.ir.registry import OPS
from workbench.ops.costs import node_cost


def cost_of(build, *shapes):
    with wb.Graph() as g:
        y = build(*(wb.placeholder("float32", shape) for shape in shapes))
    return node_cost(g[y.name.partition(":")[0]], {node.name: node for node in g})


def op(name, *before, **attrs):
    return lambda *inputs: wb.op(name, *before, *inputs, **attrs)


WINDOW = {"strides": [1, 2, 2, 1], "padding": "VALID"}
IMAGE, FILTER, FEATURES = (2, 9, 9, 3), (3, 3, 3, 5), (2, 4, 4, 5)


@pytest.mark.parametrize(
    ("build", "shapes"),
    [
        (op("MatMul"), [(3, 5), (5, 7)]),
        (op("MatMul", transpose_a=True, transpose_b=True), [(5, 3), (7, 5)]),
        (op("BatchMatMulV2", adj_x=True), [(4, 1, 5, 3), (6, 5, 7)]),
        (op("Einsum", equation="...ij,jk->...ik"), [(2, 3, 5), (5, 7)]),
        (op("Conv2D", **WINDOW), [IMAGE, FILTER]),
        (op("DepthwiseConv2dNative", **WINDOW), [IMAGE, FILTER]),
        (op("Conv3D", strides=[1] * 5, padding="VALID"), [(1, 4, 4, 4, 2), (2, 2, 2, 2, 3)]),
        (op("Conv2DBackpropInput", np.int32(IMAGE), **WINDOW), [FILTER, FEATURES]),
        (
            lambda x, dy: wb.op("Conv2DBackpropFilter", x, np.int32(FILTER), dy, **WINDOW),
            [IMAGE, FEATURES],
        ),
    ],
)
def test_on_ones_a_product_adds_up_to_its_own_multiplications(build, shapes):
    with wb.Graph() as g:
        y = build(*(wb.constant(np.ones(shape, "float32")) for shape in shapes))
    result = wb.Session(g).run(y)
    read = sum(4 * np.prod(shape) for shape in shapes)
    assert cost_of(build, *shapes) == (2 * result.sum(), read + result.nbytes)


@pytest.mark.parametrize(
    ("build", "shapes", "expected"),
    [
        (lambda x, y: x + y, [(10, 1), (1, 20)], (200, 40 + 80 + 800)),
        (lambda x: x * x, [(10,)], (10, 80)),
        (lambda x: np.sum(x, axis=0), [(10, 20)], (200, 800 + 80)),
        (lambda x: x.T, [(10, 20)], (0, 0)),
        (lambda x: x[2:4], [(10, 20)], (0, 0)),
        (lambda x, y: np.concatenate([x, y]), [(3,), (4,)], (0, 56)),
        (lambda x: wb.op("GatherV2", x, np.int32([1, 2]), 0), [(1000, 5)], (0, 40 + 8 + 40)),
        (op("ZerosLike"), [(10,)], (0, 40)),
        (op("MaxPool", ksize=[1, 3, 3, 1], **WINDOW), [IMAGE], (9 * 96, 4 * (486 + 96))),
        (op("MatrixInverse"), [(2, 3, 3)], (108, 144)),
        (lambda x: wb.assign(wb.variable(np.zeros(10, "float32")), x), [(10,)], (0, 80)),
        (lambda x: wb.op("AssignAdd", wb.variable(np.zeros(10, "float32")), x), [(10,)], (10, 120)),
        (lambda x: -x, [(None, 3)], None),
    ],
)
def test_known_costs(build, shapes, expected):
    assert cost_of(build, *shapes) == expected


def test_every_op_says_what_it_costs():
    assert [name for name, op in OPS.items() if op.flops is None] == []


def op_costs(trace):
    pairs = zip(trace.spans, span_costs(trace), strict=True)
    return [cost for span, cost in pairs if span.kind == "op"]


def test_a_cluster_moves_only_what_enters_and_leaves_and_does_duplicates_once():
    with wb.Graph() as g:
        x = wb.placeholder("float32", (1000,))
        y = np.tanh(np.exp(x)) * np.exp(x) - x
    feeds = {x: np.ones(1000)}
    assert op_costs(wb.Session(g, jit=True).trace(y, feeds)) == [(4000, 8000)]
    assert sum(cost.flops for cost in op_costs(wb.Session(g).trace(y, feeds))) == 4000


def test_each_step_is_costed_for_what_it_was_fed():
    with wb.Graph() as g:
        x = wb.placeholder("float32", (None, 4))
        y = wb.matmul(x, np.ones((4, 2), "float32"))
    with wb.DeviceTracer() as tracer, wb.Session(g) as session:
        for rows in (1, 10):
            session.run(y, {x: np.ones((rows, 4))})
    assert [cost.flops for cost in op_costs(tracer.collect())] == [16, 160]


def test_a_feed_of_no_declared_shape_is_costed_also_after_saving(tmp_path):
    with wb.Graph() as g:
        x = wb.placeholder("float32")
        y = wb.matmul(x, x, transpose_b=True)
    trace = wb.Session(g).trace(y, {x: [[1, 2, 3], [4, 5, 6]]})
    trace.save(tmp_path / "t.json")
    assert op_costs(trace) == op_costs(wb.load_trace(tmp_path / "t.json")) == [(24, 40)]


def test_a_training_step_costs_the_same_whether_or_not_its_batch_is_declared():
    def heavy_costs(batch):
        with wb.Graph() as g:
            x = wb.placeholder("float32", (batch, 30))
            w, b = (wb.variable(np.ones(shape, "float32")) for shape in [(30, 20), (20,)])
            hidden = np.tanh(x @ w + b)
            slopes = wb.gradients(np.mean(np.sum(hidden * hidden, axis=1)), [w, b])
        costs = op_costs(wb.Session(g).trace(slopes, {x: np.ones((50, 30))}))
        assert None not in costs
        return {cost for cost in costs if cost.flops >= 1000}

    assert heavy_costs(None) >= heavy_costs(50) >= {(60_000, 4 * (1500 + 600 + 1000))}
