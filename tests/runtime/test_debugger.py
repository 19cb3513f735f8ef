"""The oracles are `Session.run`, which shares no control flow with the debugger, and NumPy."""

import numpy as np
import pytest

import workbench as wb
from tests.support.random_graphs import assert_agree, outcome, random_graph
from workbench.errors import (
    FailedPreconditionError,
    InvalidArgumentError,
    NotFoundError,
    ResourceExhaustedError,
)
from workbench.runtime.debugging import sandbox


def chain():
    with wb.Graph() as g:
        x = wb.placeholder("float32", name="x")
        y = wb.op("Neg", wb.op("Mul", x, wb.constant(2, "float32", name="two"), name="a"), name="y")
        wb.op("Square", y, name="unused")
    return g


@pytest.mark.parametrize("seed", range(60))
def test_random_graphs_end_as_a_plain_run_does(seed):
    case = random_graph(seed, (None, "/gpu:0"))
    with wb.Session(case.graph, emulate=True) as session:
        try:
            result = session.debug(case.fetches, case.feeds).result
        except InvalidArgumentError as error:
            result = type(error)
    assert_agree(case, result, outcome(case, emulate=True, optimize=False))


def test_stepping_shows_the_users_nodes_even_if_they_are_fused(where):
    debugger = wb.Session(chain(), jit=True).debug({"out": ["y"]}, {"x": [1, 2]})
    assert (debugger.nodes, debugger.current, debugger.done) == (
        ["x", "two", "a", "y"],
        None,
        False,
    )
    frames = list(debugger)
    assert [(f.node, f.op, list(f.inputs), f.value.tolist()) for f in frames] == [
        ("x", "feed", [], [1, 2]),
        ("a", "Mul", ["x", "two"], [2, 4]),
        ("y", "Neg", ["a"], [-2, -4]),
    ]
    assert frames[1].source[0] == __file__
    assert debugger.done
    assert ("not on the server" in repr(debugger)) == (where == "remote")
    assert debugger.step() is None
    assert debugger.result["out"][0].tolist() == [-2, -4]


def test_nothing_past_a_breakpoint_runs():
    debugger = wb.Session(chain()).debug("y", {"x": [1, 2]})
    debugger.break_at("a")
    debugger.break_at("x", when=lambda x: x > 5)
    assert debugger.resume().node == "a"
    assert repr(debugger).startswith("3 of 4 nodes have run.")
    debugger.clear_breakpoints("a")
    assert debugger.breakpoints == ["x"]
    assert debugger.resume() is None
    assert debugger.current.node == "y"


def test_values_cannot_change_under_the_debugger():
    fed, g = np.ones(2, "float32"), chain()
    debugger = wb.Session(g).debug("y", {"x": fed})
    fed[:] = 7
    g.rename("a", "renamed")
    with pytest.raises(ValueError, match="read-only"):
        debugger["a"][0] = 0
    assert debugger["y:0"].tolist() == [-2, -2]


def test_mistakes_are_named():
    session = wb.Session(chain())
    debugger = session.debug("y", {"x": 1})
    with pytest.raises(FailedPreconditionError, match="does not need 'unused'"):
        debugger.break_at("unused")
    with pytest.raises(NotFoundError, match="Did you mean 'two'"):
        debugger["twoo"]
    with pytest.raises(NotFoundError, match="no output 'y:1'"):
        debugger["y:1"]
    with pytest.raises(InvalidArgumentError, match="another graph"):
        debugger[chain().tensor("y")]
    with pytest.raises(InvalidArgumentError, match="function of the node's value"):
        debugger.break_at("y", when="y > 0")
    with pytest.raises(InvalidArgumentError, match="steps"):
        debugger.find_nan(steps=0)
    with pytest.raises(InvalidArgumentError, match="needs a value for 'x'"):
        session.debug("y")


def test_one_of_several_outputs_can_be_fed():
    with wb.Graph() as g:
        a, b = wb.op("Unpack", wb.constant([1.0, 2.0]), num=2, name="pair")
        y = wb.op("Sub", a, b, name="y")
    debugger = wb.Session(g).debug(y, {b: 10})
    assert debugger.frame(y).inputs == {"pair": 1, "pair:1": 10}
    assert (debugger[a], debugger[b], debugger.result) == (1, 10, -9)


def test_training_is_foreseen_and_the_session_is_unchanged(target):
    with target.graph() as g:
        w = wb.variable(np.array([1, -2], "float32"), name="w")
        loss = wb.identity(np.sum(w * w), name="loss")
        train = wb.Adam(0.1).minimize(loss)
    session = target.session(g)
    session.run(train)
    debugger = session.debug([loss, train])
    debugger.resume(steps=3)
    assert debugger.current.device.type == ("CPU" if target.kind == "cpu" else "GPU")
    losses = [session.run([loss, train])[0] for _ in range(3)]
    assert losses[0] == pytest.approx(0.9**2 + 1.9**2)
    assert debugger.result[0] == pytest.approx(losses[-1], rel=1e-6)


def test_a_read_sees_the_write_that_it_waits_for(where):
    with wb.Graph() as g:
        v = wb.variable(1)
        write = wb.assign(v, 5)
        with wb.control_dependencies([write]):
            after = v + 0
        before = v + 0
    session = wb.Session(g)
    assert session.debug([before, after]).result == [1, 5]
    assert session.run(v) == 1


def test_it_draws_the_numbers_that_the_next_step_will(where):
    with wb.Graph() as g:
        noise = wb.random_normal((3,), name="noise")
    session = wb.Session(g)
    debugger = session.debug(noise)
    assert (debugger.result.tolist() == session.run(noise).tolist()) == (where == "local")
    assert ("draws other random numbers" in repr(debugger)) == (where == "remote")


def test_a_node_that_fails_is_left_on_show_with_its_inputs():
    with wb.Graph() as g:
        y = wb.matmul(
            wb.placeholder("int32", name="a"), wb.placeholder("int32", name="b"), name="y"
        )
    debugger = wb.Session(g).debug(y, {"a": [[1, 2]], "b": [[3, 4]]})
    for _ in range(2):
        with pytest.raises(InvalidArgumentError, match="MatMul 'y' failed"):
            debugger.resume()
        assert (debugger.current.node, debugger.current.outputs) == ("y", {})
        assert debugger.current.inputs["b"].tolist() == [[3, 4]]


def test_only_spent_tensors_are_dropped_when_room_runs_out(monkeypatch):
    monkeypatch.setattr(sandbox, "MAX_SPENT_BYTES", 200)
    with wb.Graph() as g:
        y = x = wb.placeholder("float64", (10,), name="x")
        for index in range(8):
            y = wb.op("Neg", y, name=f"n{index}")
        total = y + x
    debugger = wb.Session(g).debug([total, "n0"], {x: np.ones(10)})
    assert [value[0] for value in debugger.result] == [2, -1]
    assert debugger["n6"][0] == -1
    with pytest.raises(ResourceExhaustedError, match="'n1' is no longer kept"):
        debugger["n1"]


# Finding NaNs.


def test_a_nan_is_traced_to_the_overflow_behind_it(where):
    with wb.Graph() as g:
        e = wb.op("Exp", wb.placeholder("float32", (2, 2), name="x"), name="e")
        p = wb.op("RealDiv", e, np.sum(e, axis=1, keepdims=True), name="p")
        loss = np.sum(p * 2)
    debugger = wb.Session(g).debug(loss, {"x": [[0, 1], [2, 100]]})
    frame = debugger.find_nan()
    assert (frame.node, frame.cause) == ("p", "e")
    assert "in 1 of 4 elements, first at [1, 1]: RealDiv(inf, inf) is nan" in frame.reason
    assert "Exp(100) is inf. float32 holds numbers up to 3.4e+38." in frame.reason
    assert not debugger.done
    assert debugger.find_nan() is None  # the rest only hand it on
    assert "No other node made a NaN in this step." in repr(debugger)
    assert wb.Session(g).debug(loss, {"x": [[0, 1], [2, 100]]}).find_nan(inf=True).node == "e"


def test_each_maker_is_found_in_turn_even_after_the_step_has_ended():
    with wb.Graph() as g:
        x = wb.placeholder("float64", name="x")
        masked = np.where(x > 0, wb.op("Log", x, name="log"), 0)
        y = masked + wb.op("RealDiv", masked, masked, name="ratio")
    debugger = wb.Session(g).debug(y, {x: -1})
    debugger.resume()
    log, ratio = iter(debugger.find_nan, None)
    assert log.reason.startswith("Log 'log' made NaN: Log(-1) is nan. Keep its input above 0")
    assert ratio.reason.endswith("RealDiv(0, 0) is nan. Add a small number to the divisor.")


def test_a_harmless_nan_is_reported_once_and_not_in_every_step():
    with wb.Graph() as g:
        x = wb.constant(-1.0)
        y = np.where(x > 0, wb.op("Log", x, name="log"), 0)
    debugger = wb.Session(g).debug(y)
    assert debugger.find_nan(steps=5).node == "log"
    assert debugger.find_nan(steps=5) is None


def test_a_bias_along_the_channels_is_diagnosed():
    with wb.Graph() as g:
        x = wb.constant(np.full((1, 2, 3, 3), 3e38, "float32"))
        y = wb.op("BiasAdd", x, wb.constant([0, 3e38], "float32"), data_format="NCHW", name="y")
    reason = wb.Session(g).debug(y).find_nan(inf=True).reason
    assert "in 9 of 18 elements, first at [0, 1, 0, 0]. float32 holds" in reason


def test_a_step_across_tasks(cluster):
    with wb.Graph() as g:
        with wb.device("/task:0"):
            w = wb.variable(3.0)
            update = wb.assign(w, w - 1)
        with wb.device("/task:1"):
            root = wb.op("Sqrt", update, name="root")
    with wb.Session(g, cluster.target) as session:
        session.run(update)
        frame = session.debug(root).find_nan(steps=9)
        assert (frame.node, frame.step, frame.device.task) == ("root", 2, 1)
        assert session.run(w) == 2


def test_a_nan_in_the_data_is_blamed_on_the_feed():
    frame = wb.Session(chain()).debug("y", {"x": [1, np.nan]}).find_nan()
    assert frame.reason.startswith("The feed for 'x' already holds NaN in 1 of 2 elements")


def test_the_step_in_which_training_diverges_is_found():
    with wb.Graph() as g:
        w = wb.variable(np.float32(1), name="w")
        update = wb.assign(w, wb.op("Sub", w, w * 1000, name="descend"))
    session = wb.Session(g)
    frame = session.debug(update).find_nan(steps=100)
    values = [session.run(update) for _ in range(100)]
    assert (frame.node, frame.step) == ("descend", np.isnan(values).argmax())
    assert frame.cause == "w"
    assert "The variable 'w' already holds NaN" in session.debug(update).find_nan().reason


@pytest.mark.parametrize("seed", range(40))
def test_the_first_nan_of_a_random_graph_is_that_of_fetching_everything(seed):
    case = random_graph(seed)
    session = wb.Session(case.graph, optimize=False)
    debugger = session.debug(case.fetches, case.feeds)
    try:
        values = session.run(debugger.nodes, case.feeds)
    except InvalidArgumentError:
        with pytest.raises(InvalidArgumentError):
            debugger.resume()
        return
    flawed = [n for n, v in zip(debugger.nodes, values, strict=True) if not np.isfinite(v).all()]
    frames = list(iter(lambda: debugger.find_nan(inf=True), None))
    assert [frame.node for frame in frames[:1]] == flawed[:1]
    assert all(frame.node in frame._repr_html_() for frame in frames)


@pytest.mark.parametrize("jit", [False, True])
def test_it_says_when_the_session_compiles_what_it_does_not(jit):
    with wb.Graph() as g:
        y = np.tanh(wb.placeholder("float32", name="x"))
    assert ("can differ from the JIT's" in repr(wb.Session(g, jit=jit).debug(y, {"x": 1}))) == jit
