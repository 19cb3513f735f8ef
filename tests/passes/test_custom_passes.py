from collections import Counter

import numpy as np
import pytest

import workbench as wb
from tests.support.serve_command import serving
from workbench import errors
from workbench.passes.pipeline import ADDED
from workbench.views.passes import passes_document

X = {"x": [0.5, 1.0]}


@pytest.fixture(autouse=True)
def _nothing_stays_registered():
    yield
    ADDED.clear()


@pytest.fixture
def g():
    with wb.Graph() as g:
        x = wb.placeholder("float64", (2,), name="x")
        count = wb.variable(0.0, name="count")
        wb.op("Mul", wb.op("Sin", x, name="sine"), 2, name="y")
        wb.op("AssignAdd", count, 1.0, name="tick")
    return g


def scaling(factor, **position):
    @wb.register_pass(**position)
    def linearise(function):
        """Near 0, a sine is a line."""
        return wb.rewrite(function, lambda n, *xs: xs[0] * factor if n.op == "Sin" else None)

    return linearise


@pytest.mark.parametrize("where", ["here", "compiled", "on a server in this process"])
def test_registering_replacing_and_removing_reach_warm_sessions(g, where, request):
    target = request.getfixturevalue("server").target if "server" in where else None
    with wb.Session(g, target, jit=where == "compiled") as session:
        step, plain = session.make_callable(["y", "tick"], ["x"]), 2 * np.sin(X["x"])
        assert np.allclose(step(X["x"])[0], plain)
        for factor in (3, 5):
            linearise = scaling(factor)
            assert step(X["x"])[0].tolist() == session.run("y", X).tolist() == [factor, 2 * factor]
        linearise.remove()
        y, count = step(X["x"])
    assert np.allclose(y, plain) and count == 4
    assert repr(linearise) == "<removed pass linearise, after fold>"


@pytest.mark.parametrize("after", ["order state", "fold", "simplify", "merge duplicates"])
def test_it_is_explained_in_its_place_with_its_docstring(g, after):
    scaling(3, after=after)
    session = wb.Session(g)
    explanation = session.explain("y", ["x"])
    names = list(explanation.stages)
    assert names[names.index(after) + 1] == "linearise"
    (change,) = [change for change in explanation.changes if change.stage == "linearise"]
    assert change.nodes == ("sine",) and change.result.startswith("sine = Mul(x, ")
    assert change.reason == "Your pass linearise: Near 0, a sine is a line."
    assert [span.nodes for span in session.trace("y", X).spans if span.op == "Mul"] == [
        ("sine",),
        ("y",),
    ]
    assert g["sine"].op == "Sin"
    assert "linearise" not in wb.Session(g, optimize=False).explain("y", ["x"]).stages


def test_it_can_count_readers_and_choose_devices(g):
    @wb.register_pass
    def offload(function):
        """What only one node reads goes to the other CPU."""
        readers = Counter(tensor for node in function.nodes for tensor in node.data_inputs)
        chosen = [n for n in function.nodes if n.data_inputs and readers[n.name] == 1]
        return function.with_nodes(node._replace(device="cpu:1") for node in chosen)

    session = wb.Session(g, cpus=2)
    explanation = session.explain("y", ["x"])
    assert explanation.placement["sine"].device.label == "CPU:1" and len(explanation.copies) == 2
    assert np.allclose(session.run("y", X), 2 * np.sin(X["x"]))


def test_nodes_made_by_hand_are_ordered_completed_and_attributed(g):
    @wb.register_pass
    def by_hand(function):
        sine = function["sine"]._replace(op="Neg", data_inputs=("count",))
        return function.with_nodes([sine, wb.Node("count", "Square", ("x",))])

    session = wb.Session(g)
    assert session.run("y", X).tolist() == [-0.5, -2]
    assert [s.nodes for s in session.trace("y", X).spans if s.op == "Square"] == [("sine",)]
    assert "count" not in session.explain("y", ["x"]).stages["by_hand"]  # that is the variable


def changed(name, **fields):
    return lambda function: function.with_nodes([function[name]._replace(**fields)])


def replaced(build):
    return lambda f: wb.rewrite(f, lambda n, *xs: build(*xs) if n.op == "Sin" else None)


@pytest.mark.parametrize(
    ("body", "fault"),
    [
        (lambda f: 1 / 0, "it raised ZeroDivisionError"),
        (lambda f: None, "it returned None, and must return a Function"),
        (lambda f: setattr(f, "nodes", ()), "never changes"),
        (lambda f: wb.rewrite(f, None), "wb.rewrite takes"),
        (lambda f: wb.Function(n for n in f.values() if n.name != "x"), "the _Arg 'x' is gone"),
        (changed("sine", control_inputs=("z",)), "'sine' needs 'z', which no node makes"),
        (lambda f: wb.Function([*f.values()][:-1]), "'_SINK' is gone"),
        (changed("sine", data_inputs=("x:1",)), "'sine' needs 'x:1', but the outputs"),
        (changed("sine", data_inputs=("y",)), "on a cycle"),
        (changed("sine", data_inputs=(1,)), "fields make no sense"),
        (changed("sine", op="Sine"), "Sine 'sine' is of an op that is not registered"),
        (changed("sine", op="Pow"), "Pow 'sine' was given 1 inputs"),
        (changed("sine", op="IsNan"), "Mul 'y' needs inputs of one dtype"),
        (changed("sine", device="the moon"), "not a device name"),
        (changed("sine", op="Placeholder", data_inputs=()), "no state and no feed"),
        (changed("x", op="Const"), "the _Arg 'x' is gone"),
        (changed("y", op="Less"), r"the result 'y' is bool \(2,\), and must stay float64"),
        (changed("count", device="cpu:1"), "Only graph.place can move it"),
        (changed("tick", data_inputs=("x", "x")), "no longer writes to 'count'"),
        (replaced(lambda x: x.sum()), r"on Sin 'sine', it returned float64 \(\) in the place of"),
        (replaced(lambda x: x[5]), "on Sin 'sine', it raised"),
    ],
)
def test_a_fault_is_refused_with_the_pass_and_what_it_did(g, body, fault):
    @wb.register_pass
    def faulty(function):
        return body(function)

    session = wb.Session(g)
    with pytest.raises(errors.InvalidArgumentError, match=f"^The pass faulty failed: .*{fault}"):
        session.run(["y", "tick"], X)
    faulty.remove()
    assert session.run(["y", "tick"], X)[1] == 1


def test_a_bad_registration_is_refused():
    def fold(function):
        return function

    for call, problem in [
        (lambda: wb.register_pass(after="place"), "Choose one of 'order state', 'fold'"),
        (lambda: wb.register_pass("simplify"), "Write it with def"),
        (lambda: wb.register_pass(lambda function: function), "Write it with def"),
        (lambda: wb.register_pass(fold), "built-in pass"),
    ]:
        with pytest.raises(errors.InvalidArgumentError, match=problem):
            call()


def test_the_passes_tab_draws_it_with_its_reason(g):
    scaling(3)
    session = wb.Session(g)
    shown = passes_document(g, session.devices, session.explain("y", ["x"]), "linearise")["shown"]
    assert shown["name"] == "linearise"
    assert [note["reason"] for note in shown["notes"]] == [
        "Your pass linearise: Near 0, a sine is a line."
    ]


def test_the_debugger_applies_it(g):
    scaling(3, after="merge duplicates")
    debugger = wb.Session(g).debug("y", X)
    assert debugger.find_nan() is None and debugger.result.tolist() == [3, 6]
    assert "linearise" in repr(debugger)


def test_a_server_in_another_process_is_refused_while_it_is_registered(g):
    with serving() as process, wb.Session(g, process.target) as session:
        plain = session.run("y", X)
        linearise = scaling(3)
        for ask in (session.run, session.explain):
            with pytest.raises(errors.UnimplementedError, match="Your pass linearise cannot run"):
                ask("y", X)
        with wb.Session(g, process.target, optimize=False) as unoptimised:
            assert np.array_equal(unoptimised.run("y", X), plain)
        linearise.remove()
        assert np.array_equal(session.run("y", X), plain)


def test_on_a_cluster_a_pass_may_build_with_numpy_and_give_inputs_as_a_list(cluster):
    @wb.register_pass
    def cosines(function):
        function = wb.rewrite(function, lambda n, *xs: np.cos(xs[0]) if n.op == "Sin" else None)
        return function.with_nodes([wb.Node("y", "Abs", ["sine"])])

    with wb.Graph() as g:
        sine = wb.op("Sin", wb.placeholder("float32", name="x"), name="sine")
        y = wb.op("Neg", sine, name="y")
    try:
        with wb.Session(g, cluster.target) as session:
            assert session.run(y, {"x": 0}) == session.debug(y, {"x": 0}).result == 1
    finally:
        cosines.remove()
