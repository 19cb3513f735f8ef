"""A registered op works wherever a built-in one does, and follows its latest definition."""

import gc
import weakref

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import workbench as wb
from workbench import errors
from workbench.distributed import mirror
from workbench.ir.registry import OPS

X = np.linspace(-3, 3, 8, dtype="float32")


def graph_of(op, shape=(None,), **attrs):
    with wb.Graph() as g:
        y = wb.op(op, wb.placeholder("float32", shape, name="x"), name="y", **attrs)
        wb.identity(y + 1, name="z")
    return g


def scaling(factor, **options):
    return wb.register_op("Scale", **options)(lambda x: x * factor)


def test_it_runs_on_each_device(target):
    affine = wb.register_op("Affine")(lambda x, y, *, slope=2: x * slope + y)
    with target.graph() as g:
        z = affine(wb.placeholder("float32", (None, 1), name="x"), [1, 2], slope=3, name="z")
    session = target.session(g, soft_placement=False)
    assert (z.dtype, z.shape) == ("float32", (None, 2))
    for rows in (X, X[:3]):
        assert_allclose(session.run(z, {"x": rows[:, None]}), rows[:, None] * 3 + [1, 2], 1e-6)


def test_without_a_gpu_kernel_it_is_placed_on_the_cpu(gpu):
    count = wb.register_op("Twice", gpu=False, dtypes={"n": "int32"})(lambda n: np.add(n, n))
    with gpu.graph() as g:
        y = count(wb.placeholder("int32", name="n"), name="y")
    session = gpu.session(g)
    with pytest.warns(errors.PlacementWarning, match="Twice has no GPU kernel;"):
        assert session.run(y, {"n": 4}) == 8
    assert session.explain(y, ["n"]).placement["y"].device.type == "CPU"


def test_its_own_shape_rule_dtypes_and_cost():
    @wb.register_op(
        "PickMean",
        dtypes={"rows": "int64"},
        output=lambda table, rows, keep: ("float64", (1,) * keep + table.shape[1:]),
        flops=lambda table, rows, keep: rows[0] * table[1],
    )
    def pick_mean(table, rows, *, keep=False):
        return table[rows].mean(axis=0, dtype="float64", keepdims=keep)

    table = np.arange(12, dtype="float32").reshape(4, 3)
    with wb.Graph() as g:
        y = pick_mean(wb.placeholder("float32", (None, 3), name="t"), [0, 3], keep=True, name="y")
    trace = wb.Session(g).trace(y, {"t": table}, steps=2)
    assert (y.dtype, y.shape, trace.result.tolist()) == ("float64", (1, 3), [[4.5, 5.5, 6.5]])
    (row,) = [row for row in trace.summary("op").warm if row.name == "PickMean"]
    assert row.gflop_per_s * row.total_ns == pytest.approx(6)


def test_gradients_are_summed_over_what_was_broadcast():
    times = wb.register_op("Times", gradient=lambda dy, a, b: (dy * b, dy * a))(lambda a, b: a * b)
    with wb.Graph() as g:
        a, b = wb.placeholder("float64", (None, 3)), wb.placeholder("float64", (3,))
        found = wb.gradients(times(a, b) ** 2, [a, b])
        wanted = wb.gradients((a * b) ** 2, [a, b])
    found, wanted = wb.Session(g).run([found, wanted], {a: [[1, 2, 3], [4, 5, 6]], b: [7, 8, 9]})
    for ours, theirs in zip(found, wanted, strict=True):
        assert_array_equal(ours, theirs, strict=True)


def test_the_jit_compiles_a_fusable_op_with_its_neighbours(softclip):
    session = wb.Session(graph_of("Softclip", limit=2), jit=True)
    (cluster,) = session.explain("z", ["x"]).clusters
    assert {"y", "z"} <= set(cluster.nodes)
    assert_allclose(session.run("z", {"x": X}), 2 * np.tanh(X / 2) + 1, atol=1e-6)

    wb.register_op("Softclip", fusable=True)(lambda x, *, limit=1.0: limit * np.sin(x / limit))
    assert_allclose(session.run("z", {"x": X}), 2 * np.sin(X / 2) + 1, atol=1e-6)


def test_any_other_op_runs_between_clusters(target):
    scaling(3)
    with target.graph() as g:
        y = wb.op("Scale", wb.placeholder("float32", (8,), name="x"), name="y")
    session = target.session(g, jit=True)
    assert session.explain(y, ["x"]).unclustered["y"] == "the JIT has no code for Scale"
    assert_array_equal(session.run(y, {"x": X}), X * 3)


def test_the_tools_know_it(softclip):
    g, feeds = graph_of("Softclip", limit=0.1), {"x": X}
    session = wb.Session(g)
    for trace in (session.trace("z", feeds), session.predict("z", feeds)):
        assert [span.nodes for span in trace.spans if span.op == "Softclip"] == [("y",)]
    assert session.debug("z", {"x": [np.nan]}).find_nan() is not None
    scaling(np.nan)
    assert wb.Session(graph_of("Scale")).debug("z", feeds).find_nan().node == "y"
    exec(g.to_python(), names := {})
    assert_array_equal(wb.Session(names["graph"]).run("y", feeds), softclip.kernel(X, limit=0.1))


def test_an_open_workbench_follows_the_registry(monkeypatch):
    scaling(2)
    bench, sent = wb.Workbench(graph_of("Scale"), fetches="y", feeds={"x": X}), []
    monkeypatch.setattr(bench, "send", sent.append)
    bench._handle_custom_msg({"type": "palette"}, [])

    @wb.register_op("Mine")
    def mine(left, right):
        """What it is for."""

    first = [message["palette"]["entries"][0] for message in sent]
    assert [entry["op"] for entry in first] == ["Scale", "Mine"]
    assert (first[1]["help"], first[1]["inputs"]) == ("What it is for.", ["left", "right"])
    bench._handle_custom_msg({"type": "edit", "edit": {"kind": "add", "op": "Mine"}}, [])
    assert bench.graph["Mine"].op == "Mine"
    bench.close()


@pytest.mark.parametrize("where", ["here", "on a server in this process"])
def test_registering_again_reaches_warm_plans_and_folded_constants(where, request):
    scaling(2)
    with graph_of("Scale") as g:
        folded = wb.op("Scale", wb.constant(10.0)) + 0.5
    target = None if where == "here" else request.getfixturevalue("server").target
    with wb.Session(g, target) as session:
        step = session.make_callable(["y", folded], ["x"])
        for factor in (2, 5):
            scaling(factor)
            for _ in range(2):
                assert_array_equal(session.run("y", {"x": X}), X * factor)
                assert step(X)[1] == 10 * factor + 0.5


def test_a_new_definition_reshapes_the_graph_and_keeps_variables():
    scaling(2)
    with graph_of("Scale", (8,)) as g:
        count = wb.variable(0)
        tick = wb.assign(count, count + 1)
    z, session = g.tensor("z"), wb.Session(g)
    session.run([z, tick], {"x": X})
    wb.register_op("Scale", output=lambda x: (x.dtype, ()))(lambda x: x.max())
    assert z.shape == ()
    assert session.run([z, tick], {"x": X}) == [4, 2]

    wb.register_op("Scale")(lambda x, other: x + other)
    with pytest.raises(errors.FailedPreconditionError, match=r"'y' was given 1 inputs.*x, other"):
        session.run(z, {"x": X})
    scaling(3)
    assert_array_equal(session.run(z, {"x": X}), X * 3 + 1)


def test_predictions_measure_the_new_kernel():
    scaling(2)
    session, calls = wb.Session(graph_of("Scale")), []
    session.predict("z", {"x": X})
    wb.register_op("Scale")(lambda x: calls.append(1) or -x)
    session.predict("z", {"x": X})
    assert calls


def test_a_removed_op_keeps_its_nodes_and_traces_but_not_its_kernel():
    scale = scaling(2)
    kernel, session = weakref.ref(scale.kernel), wb.Session(graph_of("Scale"))
    trace = session.trace("z", {"x": X})
    scale.remove()
    scale.remove()
    assert "Scale" in [row.name for row in trace.summary("op")]
    assert trace.peak_bytes and trace._repr_mimebundle_()
    with pytest.raises(errors.UnimplementedError, match=r"(?s)Scale: 'y'.*wb\.register_op"):
        session.run("z", {"x": X})
    with wb.Graph(), pytest.raises(errors.NotFoundError, match="No op is registered as 'Scale'"):
        scale(1.0)
    del scale
    gc.collect(0)
    assert kernel() is None
    scaling(4)
    assert_array_equal(session.run("y", {"x": X}), X * 4)


@pytest.mark.parametrize("suffix", ["pb", "pbtxt"])
def test_a_file_has_the_nodes_and_no_code(tmp_path, suffix):
    def kernel(x, *, a=0.1, b=1, c=True, d="text", e=(1, 2)):
        seen.append((a, b, c, d, e))
        return -x

    seen, path = [], tmp_path / f"graph.{suffix}"
    op = wb.register_op("Mine")(kernel)
    graph_of("Mine", a=0.3, b=-7, c=False, d="é", e=[]).save(path)
    op.remove()
    session = wb.Session(wb.load_graph(path))
    with pytest.raises(errors.UnimplementedError, match=r"(?s)Mine: 'y'.*wb\.register_op"):
        session.run("z", {"x": X})
    assert session.run("z", {"y": [1]}) == 2
    wb.register_op("Mine")(kernel)
    for each in (session, wb.Session(wb.load_graph(path))):
        assert_array_equal(each.run("z", {"x": X}), 1 - X)
    assert seen == [(0.3, -7, False, "é", ())] * 2


def test_a_server_without_it_fails_only_the_steps_that_need_it(server, monkeypatch):
    monkeypatch.setattr(mirror, "OPS", dict(OPS))  # the server's own, as in another process
    scaling(2)
    with wb.Session(graph_of("Scale"), server.target) as session:
        with pytest.raises(errors.UnimplementedError, match="in the process that runs the step"):
            session.run("z", {"x": X})
        assert session.run("z", {"y": [1]}) == 2


def test_a_task_needs_its_own_registration(cluster):
    def register():
        import workbench as wb

        wb.register_op("OnTasks")(lambda x: x * 2)

    register()
    with wb.Session(graph_of("OnTasks"), cluster.target) as session:
        with pytest.raises(errors.UnimplementedError, match=r"'y' is not registered on .*task:0"):
            session.run("z", {"x": X})
        cluster.dask.client.run(register)
        assert_array_equal(session.run("z", {"x": X}), X * 2 + 1)
