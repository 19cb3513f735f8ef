"""The server's copy of a graph follows the client's, and little is sent."""

import random

import numpy as np
import pytest

import workbench as wb
from tests.editing.test_random_edits import random_edit
from workbench import errors
from workbench.distributed.backend import LocalBackend
from workbench.distributed.connection import Channels
from workbench.distributed.limits import Limits
from workbench.distributed.server import Server
from workbench.jupyter.editor import Editor


@pytest.fixture
def sent(monkeypatch):
    """The method and size of each call."""
    calls, call = [], Channels.call

    def spy(self, method, request, timeout):
        calls.append((method, len(request)))
        return call(self, method, request, timeout)

    monkeypatch.setattr(Channels, "call", spy)
    return calls


@pytest.fixture(scope="module")
def small():
    """A server that takes 100 kB at once."""
    with Server(LocalBackend(gpus=0), limits=Limits(message_bytes=100_000)) as server:
        yield server.target


def result(session, name):
    feeds = {
        node.name: np.ones([size or 2 for size in node.outputs[0].shape or ()], "bool")
        for node in session.graph
        if node.op == "Placeholder" and not node.obstacle
    }
    try:
        return repr(session.run(name, feeds))
    except errors.WorkbenchError as error:
        return type(error), str(error), error.node


@pytest.mark.parametrize("seed", range(2))
def test_after_any_edits_a_step_gives_what_a_local_one_does(seed, server):
    with wb.Graph() as g:
        for name in "uvw":
            v = wb.variable(np.float32([[1], [2]]), name=name)
            wb.assign(v, v + wb.placeholder("float32", (2, 1)), name=f"grow_{name}")
    rng, editor, ran = random.Random(seed), Editor(g), 0
    with wb.Session(g, gpus=0) as local, wb.Session(g, server.target) as remote:
        for _ in range(40):
            for _ in range(rng.randrange(1, 4)):
                history = {"kind": rng.choice(["undo", "undo", "redo"])}
                editor.apply(random_edit(rng, g) if rng.random() < 0.7 else history)
            stateful = [node.name for node in g if node.op in ("Assign", "VariableV2")]
            for name in [*stateful[:6], *rng.sample([node.name for node in g], min(len(g), 2))]:
                expected = result(local, name)
                assert result(remote, name) == expected
                ran += isinstance(expected, str)
    assert ran > 40


def test_values_follow_two_variables_that_swap_names(server):
    with wb.Graph() as g:
        a, b = wb.variable(1, name="a"), wb.variable(1, name="b")
        writes = [wb.assign(a, 10), wb.assign(b, 20)]
    with wb.Session(g, server.target) as session:
        session.run(writes)
        g.rename("a", "c"), g.rename("b", "a"), g.rename("c", "b")
        assert session.run(["a", "b"]) == [20, 10]
        g.rename("a", "c")
        with g:
            wb.variable(3, name="a")
        assert session.run(["a", "c"]) == [3, 20]


def test_only_what_changed_is_sent(server, sent):
    with wb.Graph() as g:
        total = np.sum(wb.constant(np.ones(100_000), name="big"))
    with wb.Session(g, server.target, cpus=2) as session:
        assert session.run(total) == session.run(total) == 100_000
        assert session.run(-total) == -100_000
        g.rename("big", "large")
        g.place("large", "cpu:1")
        assert session.run(total) == 100_000
        Editor(g).apply({"kind": "move", "positions": {"large": [5, 5]}})
        session.run(total)
    methods = "Open Extend Step Step Extend Step Edit Step Step Close"
    assert [method for method, _ in sent] == methods.split()
    assert [size > 2000 for _, size in sent] == [False, True] + [False] * 8


def test_a_graph_may_be_larger_than_a_message(small):
    with wb.Graph() as g:
        total = wb.constant(0.0, name="zero")
    with wb.Session(g, small, cpus=2) as session:
        for rounds in (1, 2):
            with g:
                for _ in range(5):
                    total = total + np.sum(wb.constant(np.ones(5000)))
            g.place("zero", f"cpu:{rounds - 1}")
            assert session.run(total) == 25_000 * rounds


def test_what_is_too_large_is_named_and_the_session_goes_on(small):
    with wb.Graph() as g:
        x = wb.placeholder("float64", name="x")
        wb.constant(np.ones(20_000), name="huge")
        tiled = np.broadcast_to(x, (20_000,))
    with wb.Session(g, small) as session:
        with pytest.raises(errors.ResourceExhaustedError, match=r"'huge'.*--max-message-mib"):
            session.run(x, {x: 1})
        g.remove("huge")
        for fetch, value in [(x, np.ones(20_000)), (tiled, [1.0])]:
            with pytest.raises(errors.ResourceExhaustedError, match="--max-message-mib"):
                session.run(fetch, {x: value})
        assert session.run(x, {x: 1}) == 1


@pytest.mark.parametrize("arrives", [False, True])
@pytest.mark.parametrize("lost", ["Extend", "Edit"])
def test_an_update_whose_answer_is_lost_is_applied_once(lost, arrives, server, monkeypatch):
    call, pending = Channels.call, [lost]

    def interrupted(self, method, *arguments):
        if method not in pending:
            return call(self, method, *arguments)
        if pending.pop() and arrives:
            call(self, method, *arguments)
        raise KeyboardInterrupt

    with wb.Graph() as g:
        a, b = wb.variable(1, name="a"), wb.variable(1, name="b")
        writes = [wb.assign(a, 10), wb.assign(b, 20)]
    with wb.Session(g, server.target) as session:
        session.run(writes)
        g.rename("a", "c"), g.rename("b", "a"), g.rename("c", "b")
        difference = a - b
        monkeypatch.setattr(Channels, "call", interrupted)
        with pytest.raises(KeyboardInterrupt):
            session.run(difference)
        assert session.run(["a", -difference]) == [20, 10]


def test_a_files_cycle_and_unknown_ops_fail_only_their_own_steps(small, tmp_path):
    (tmp_path / "g.pbtxt").write_text(
        'node { name: "x\\t" op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } } }'
        'node { name: "merge" op: "Merge" input: "x\\t" input: "next" }'
        'node { name: "next" op: "NextIteration" input: "merge" }'
        'node { name: "y" op: "Neg" input: "x\\t" attr { key: "T" value { type: DT_FLOAT } } }'
    )
    g = wb.load_graph(tmp_path / "g.pbtxt")
    with wb.Session(g, small) as remote, wb.Session(g, gpus=0) as local:
        assert remote.run("y", {"x\t": 2}) == -2
        assert result(remote, "next") == result(local, "next")
        assert result(remote, "next")[0] is errors.UnimplementedError
