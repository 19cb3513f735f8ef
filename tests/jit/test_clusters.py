import gc
import weakref

import numpy as np
import pytest

import workbench as wb
from workbench import errors
from workbench.jit import cache


def chain(x):
    return np.tanh(x * x + 1) / 2


@pytest.fixture
def heard():
    records = []
    with wb.add_activity_listener(records.append):
        yield records


def only(records, kind):
    return [record for record in records if isinstance(record, kind)]


@pytest.fixture
def session():
    with wb.Graph() as g:
        wb.identity(chain(wb.placeholder("float32", name="x")), name="y")
    return wb.Session(g, jit=True)


def test_a_node_outside_says_why_and_no_cluster_makes_a_cycle(heard):
    with wb.Graph() as g:
        x, v = wb.placeholder("float32", (3,), name="x"), wb.variable(np.float32(1), name="v")
        before = chain(x)
        y = chain(wb.op("Tan", before, name="tan") + before) * v
        half = wb.op("Cast", y, DstT="float16", name="half")
        few = wb.op("Neg", half.astype("float32"), name="few")
    session, feeds = wb.Session(g, jit=True), {x: [1, 2, 3]}
    explanation = session.explain(few, feeds)
    assert [cluster.name for cluster in explanation.clusters] == ["cluster_0", "cluster_1"]
    reasons = {"tan": "no code for Tan", "half": "float16", "few": "needs 4", "v": "state"}
    assert all(words in explanation.unclustered[name] for name, words in reasons.items())
    assert heard == []  # explaining is not planning
    np.testing.assert_allclose(session.run(few, feeds), wb.Session(g).run(few, feeds), 1e-3)
    remark = only(heard, wb.OptimizationRemark)[0]
    assert remark.warning == "UNIMPLEMENTED_OPERATION" and "'tan'" in remark.debug_information


def test_clusters_keep_to_their_device(other):
    with wb.Graph() as g:
        x = wb.placeholder("float32", (3,), name="x")
        first = chain(x)
        with wb.device(other.device):
            y = chain(first)
    session = other.session(g, jit=True)
    trace = session.trace(y, {x: [1, 2, 3]})
    np.testing.assert_allclose(trace.result, chain(chain(np.float32([1, 2, 3]))), 1e-6)
    copies = [(span.name, span.nodes) for span in trace.spans if span.kind == "copy"]
    assert copies == [(first.name, (first.node.name,)), (y.name, (y.node.name,))]
    assert len(session.explain(y, [x]).clusters) == 2


def test_reads_and_writes_keep_their_order():
    with wb.Graph() as g:
        v = wb.variable(np.float64(0.5))
        with wb.control_dependencies([wb.assign(v, chain(v))]):
            after = chain(v) + v
    once = chain(0.5)
    assert wb.Session(g, jit=True).run([after, chain(v)]) == pytest.approx(
        [chain(once) + once, once]
    )


def test_a_trace_has_a_compile_bar_with_its_reason(session):
    session.run("y", {"x": [1]})
    trace = session.trace("y", {"x": [1, 2]}, steps=2)
    compiling, first, second = (span for span in trace.spans if span.name == "cluster_0")
    assert compiling.kind == "compile" and "x changed from (1,) to (2,)" in compiling.detail
    assert first.start_ns == compiling.start_ns + compiling.duration_ns
    assert (first.cold, second.cold) == (True, False)
    assert {"Mul", "Tanh", "y"} <= set(second.nodes)


def test_switching_the_jit_keeps_its_code(session, heard):
    for on in (True, False, True):
        session.jit = on
        ops = {span.op for span in session.trace("y", {"x": 1}).spans}
        assert ("_Cluster" in ops) == on
    assert len(only(heard, wb.CompilationActivity)) == 1
    levels = [record.global_jit_level for record in only(heard, wb.ClusteringActivity)]
    assert levels == ["ON_2", "OFF", "ON_2"]


def test_a_cluster_that_keeps_recompiling_runs_unfused(session, heard):
    for size in range(1, 20):
        x = np.ones(size, "float32")
        np.testing.assert_allclose(session.run("y", {"x": x}), chain(x), 1e-6)
    assert len(only(heard, wb.CompilationActivity)) == 11
    assert [r.warning for r in only(heard, wb.OptimizationRemark)] == ["MEGAMORPHIC_FUNCTION"]


def test_code_is_bounded_and_freed_with_its_session(session, monkeypatch):
    monkeypatch.setattr(cache, "MAX_EXECUTABLES", 2)
    codes = []
    for size in (1, 2, 3):
        session.run("y", {"x": np.ones(size)})
        codes += [
            weakref.ref(compiled._executables[(size,),]._code)
            for compiled in session.executor.resources.clusters.values()
        ]
    assert [code() is not None for code in codes] == [False, True, True]
    session.close()
    gc.collect()
    assert [code() for code in codes] == [None] * 3


def test_empty_inputs_run_unfused_with_a_remark(session, heard):
    assert session.run("y", {"x": np.ones((0, 3))}).shape == (0, 3)
    assert "empty" in only(heard, wb.OptimizationRemark)[0].debug_information


def test_shapes_that_do_not_fit_name_the_users_node():
    with wb.Graph() as g:
        a, b = wb.placeholder("float32"), wb.placeholder("float32")
        y = chain(wb.op("AddV2", a, b, name="total"))
    with pytest.raises(errors.InvalidArgumentError, match="AddV2 'total'"):
        wb.Session(g, jit=True).run(y, {a: [1, 2], b: [1, 2, 3]})


def test_a_listener_that_raises_breaks_nothing(session, heard, recwarn):
    with wb.add_activity_listener(lambda record: 1 / 0):
        assert session.run("y", {"x": 0}) == pytest.approx(chain(0))
    assert len(heard) == 2 and "ZeroDivisionError" in str(recwarn[0].message)


def test_names_never_reach_machine_code():
    with wb.Graph() as g:
        x = wb.placeholder("float32", (4,), name='evil" } define @x')
        y = wb.identity(chain(x), name="cluster_0")
    session = wb.Session(g, jit=True)
    assert session.run(y, {x: np.zeros(4)})[0] == pytest.approx(chain(0))
    (code,) = session.explain(y, [x]).clusters
    assert "evil" not in code.llvm + code.assembly and "tanh" in code.loops
