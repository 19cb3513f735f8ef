"""Real runs: a graph that raises each finding, its fix, and graphs that must raise none."""

import numpy as np
import pytest

import workbench as wb
from tests.support import ailing_graphs
from tests.support.ailing_graphs import normal
from workbench.analysis.findings.profile import Work
from workbench.errors import FailedPreconditionError, InvalidArgumentError
from workbench.examples.gallery import GALLERY
from workbench.examples.mlp import mlp_training

STEPS = 12


def kinds(trace):
    return [finding.kind for finding in trace.findings()]


def only(kind, trace):
    (finding,) = [finding for finding in trace.findings() if finding.kind == kind]
    return finding


def traced(session, fetch, all_feeds):
    with wb.DeviceTracer() as tracer:
        for feeds in all_feeds:
            session.run(fetch, feeds)
    return tracer.collect()


@pytest.mark.parametrize("kind", ["bounce", "feed", "idle", "fuse", "float64"])
def test_the_fix_ends_the_finding_and_keeps_the_result_and_can_be_undone(kind):
    graph, fetch, feeds, _ = case = getattr(ailing_graphs, kind)()
    nodes = list(graph)
    with case.session() as session:
        before = session.trace(fetch, feeds, steps=STEPS)
        assert kinds(before) == [kind]
        (finding,) = before.findings()
        assert {*finding.spans} <= {*before.spans} and 0 < finding.share <= 1

        undo = finding.fix.apply(session, feeds)
        still_fed = {name: x for name, x in feeds.items() if graph[name].op == "Placeholder"}
        after = session.trace(fetch, still_fed, steps=STEPS)
        assert kinds(after) == []
        np.testing.assert_allclose(after.result, before.result, rtol=1e-4, atol=1e-6)

        undo()
        assert list(graph) == nodes and not session.jit
        assert kinds(session.trace(fetch, feeds, steps=STEPS)) == [kind]


def test_where_sizes_vary_the_bytes_are_those_that_took_the_time():
    copy = wb.Span("x:0", "copy", "/device:GPU:0", "copies in")
    sizes_and_times = [(100, 7), (100, 5), (9000, 400)]
    work = Work([copy._replace(nbytes=size, duration_ns=ns) for size, ns in sizes_and_times])
    assert (work.last.nbytes, work.ns) == (100, 5)


def test_shapes_that_keep_changing_and_shapes_that_settle():
    case = ailing_graphs.recompile()
    growing = [{"x": normal(size)} for size in range(2, 8)]
    session = case.session()
    finding = only("recompile", traced(session, "y", growing))
    assert "again 5 times in 6 steps" in finding.title
    assert "x changed from (6,) to (7,)" in finding.advice
    finding.fix.apply(session)
    assert not session.jit and kinds(traced(session, "y", growing)) == []
    assert kinds(traced(case.session(), "y", growing[:4] * 5)) == []


def test_a_chain_whose_shapes_keep_changing_is_not_worth_fusing():
    session = ailing_graphs.recompile().session(jit=False)
    assert kinds(traced(session, "y", [{"x": normal(50_000 + n)} for n in range(5)])) == []
    assert kinds(traced(session, "y", [{"x": normal(50_000)}] * STEPS)) == ["fuse"]


@pytest.mark.parametrize("change", ["nothing", "one element", "the order"])
def test_a_feed_is_judged_by_its_value(change):
    case = ailing_graphs.feed()
    w = case.feeds["w"]

    def steps():
        for step in range(6):
            if change == "one element":
                w[500, 77] = step  # in place, so the array is the same object
            elif change == "the order":
                np.random.default_rng(step).shuffle(w)
            yield case.feeds | {"w": w.copy() if change == "nothing" else w}

    assert kinds(traced(case.session(), "y", steps())) == ["feed"] * (change == "nothing")


def test_a_fix_says_what_it_lacks_and_changes_nothing():
    case = ailing_graphs.feed()
    session, nodes = case.session(), list(case.graph)
    fix = only("feed", session.trace("y", case.feeds, steps=STEPS)).fix
    with pytest.raises(InvalidArgumentError, match="Pass the step's feeds"):
        fix.apply(session)
    with pytest.raises(InvalidArgumentError, match="has shape"):
        fix.apply(session, {"w": [1.0]})
    with pytest.raises(InvalidArgumentError, match="not to a Graph"):
        fix.apply(case.graph)
    assert list(case.graph) == nodes
    undo = fix.apply(session, case.feeds)
    with pytest.raises(FailedPreconditionError, match="no longer a placeholder"):
        fix.apply(session, case.feeds)
    case.graph.place("y", "cpu:0")
    with pytest.raises(FailedPreconditionError, match="changed since this fix"):
        undo()


WIDENED = {
    "an array": (lambda x, w, k: x * np.linspace(0, 1, 256), "Mul/y"),
    "a feed": (lambda x, w, k: (x + w).astype("float32"), "w"),
    "integers": (lambda x, w, k: np.tanh(x * k), "Cast_1"),
}


@pytest.mark.parametrize("cause", WIDENED)
def test_each_cause_of_float64_is_named_and_removed(cause):
    function, culprit = WIDENED[cause]
    feeds = {"x": normal(256, 256), "w": normal(256, dtype="float64"), "k": np.arange(256)}
    captured = wb.capture(function, *feeds.values())
    session = wb.Session(captured.graph)
    finding = only("float64", session.trace(captured.outputs, feeds, steps=STEPS))
    assert finding.nodes[0] == culprit
    finding.fix.apply(session)
    wide = [node.name for node in captured.graph if node.outputs[0].dtype == "float64"]
    assert wide == ["w"]
    with pytest.raises(FailedPreconditionError, match="applied already"):
        finding.fix.apply(session)
    result = session.run(captured.outputs, feeds)
    np.testing.assert_allclose(result, function(*feeds.values()), rtol=1e-4, atol=1e-6)


def test_a_constant_that_float32_cannot_hold_gets_no_fix():
    captured = wb.capture(lambda x: x * np.float64(1e-60), x := normal(256, 256))
    trace = wb.Session(captured.graph).trace(captured.outputs, {"x": x}, steps=STEPS)
    assert only("float64", trace).fix is None


MEANT = [
    lambda x: x.astype("float64") * 2,
    lambda x: x.sum(axis=0, dtype="float64") / 3,
    lambda x: wb.op("Cast", x, DstT=np.dtype("d"), name="precise") + 1,
]


@pytest.mark.parametrize("function", MEANT)
def test_float64_that_was_asked_for(function):
    captured = wb.capture(function, x := normal(256, 256))
    assert kinds(wb.Session(captured.graph).trace(captured.outputs, {"x": x}, steps=4)) == []


@pytest.mark.parametrize("jit", [False, True])
@pytest.mark.parametrize("devices", [["cpu:0"], ["gpu:0"], ["gpu:0", "gpu:1"]])
def test_healthy_training(devices, jit):
    graph, loss, _, step = mlp_training(devices)
    with wb.Session(graph, gpus=2, emulate=True, jit=jit) as session:
        findings = session.trace(loss, targets=step, steps=4).findings()
    assert (findings, findings.note) == ((), None)


@pytest.mark.parametrize("name", GALLERY)
def test_healthy_gallery(name):
    start = GALLERY[name]
    bench = wb.Workbench(start.graph(), feeds=start.feeds)
    bench.run(STEPS, wait=True)
    assert repr(bench.trace.findings()) == "Nothing stands out in this run."
    bench.close()


@pytest.mark.parametrize("kind", ["bounce", "feed", "fuse", "float64"])
def test_a_saved_trace_has_the_same_findings(kind, tmp_path):
    case = getattr(ailing_graphs, kind)()
    trace = case.session().trace(case.fetch, case.feeds, steps=STEPS)
    trace.save(tmp_path / "t.json")
    assert repr(wb.load_trace(tmp_path / "t.json").findings()) == repr(trace.findings())
    assert kinds(trace) == [kind]


@pytest.mark.parametrize("kind", ["bounce", "feed", "float64"])
def test_on_a_server(kind, server):
    graph, fetch, feeds, _ = case = getattr(ailing_graphs, kind)()
    with case.session(target=server.target) as session:
        before = session.trace(fetch, feeds, steps=6)
        only(kind, before).fix.apply(session, feeds)
        still_fed = {name: x for name, x in feeds.items() if graph[name].op == "Placeholder"}
        after = session.trace(fetch, still_fed, steps=6)
    assert kinds(after) == []
    np.testing.assert_allclose(after.result, before.result, rtol=1e-4, atol=1e-6)


def test_trips_between_two_devices_are_one_finding_with_one_fix():
    with wb.Graph() as graph, wb.device("gpu:0"):
        y = wb.placeholder("float32", (4,), name="x")
        for _ in range(4):
            y = np.sin(-y)
        wb.op("Neg", y, name="y")
    for node in graph:
        graph.place(node.name, "cpu:0" if node.op == "Sin" else "gpu:0")
    session, feeds = wb.Session(graph, emulate=True), {"x": normal(4)}
    finding = only("bounce", session.trace("y", feeds, steps=4))
    assert "A step makes 4 such trips." in finding.title
    finding.fix.apply(session)
    assert [copy.tensor for copy in session.explain("y", feeds).copies] == ["x:0", "y:0"]


def test_a_variable_on_the_host_and_its_update_are_no_round_trip():
    with wb.Graph() as graph:
        with wb.device("cpu:0"):
            w = wb.variable(normal(4))
        with wb.device("gpu:0"):
            halved = w / 2
        update = wb.assign(w, halved)
    assert kinds(wb.Session(graph, emulate=True).trace(update, steps=4)) == []


def test_a_move_takes_along_the_nodes_that_passes_removed():
    with wb.Graph() as graph, wb.device("gpu:0"):
        a = -wb.placeholder("float32", (4,), name="x")
        with wb.device("cpu:0"):
            b = wb.identity(a + np.sqrt(wb.constant(normal(4) ** 2))) * 1
            wb.op("Exp", b, name="unfetched")
        wb.op("Neg", b, name="y")
    session, feeds = wb.Session(graph, emulate=True), {"x": normal(4)}
    only("bounce", session.trace("y", feeds, steps=4)).fix.apply(session)
    assert [copy.tensor for copy in session.explain("y", feeds).copies] == ["x:0", "y:0"]
    assert graph["unfetched"].device == "/device:CPU:0"


@pytest.mark.filterwarnings("ignore::workbench.errors.PlacementWarning")
@pytest.mark.parametrize("called_before", [False, True])
def test_a_captured_function_still_uses_an_argument_that_became_a_variable(called_before):
    w, x = normal(1024, 1024), normal(1024)
    captured = wb.capture(lambda w, x: w[3] * x, w, x)
    for node in captured.graph:
        captured.graph.place(node.name, None if node.op == "Placeholder" else "gpu:0")
    if called_before:
        captured(w, x)
    session, feeds = wb.Session(captured.graph, emulate=True), {"w": w, "x": x}
    undo = only("feed", session.trace(captured.outputs, feeds, steps=STEPS)).fix.apply(
        session, feeds
    )
    np.testing.assert_array_equal(captured(-w, x), -w[3] * x)
    np.testing.assert_array_equal(session.run(captured.outputs, {"x": x}), w[3] * x)

    undo()
    np.testing.assert_array_equal(captured(2 * w, x), 2 * w[3] * x)
    captured.graph.place("w", "gpu:7")  # calls run the graph itself again
    with pytest.warns(wb.errors.PlacementWarning, match="GPU:7"):
        captured(w, x)
