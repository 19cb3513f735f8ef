"""The critical path: on chosen times, against every path of random graphs, and on real steps."""

import copy
import itertools
import random

import numpy as np
import pytest

import workbench as wb
from workbench.trace.span import Span

CPU = "/job:localhost/replica:0/task:0/device:CPU:0"


def in_turn(graph, *steps):
    """A trace in which one CPU ran the nodes one after another, for these times."""
    spans, now = [], 0
    for step, times in enumerate(steps):
        for name, ns in times.items():
            cold = step == 0 and len(steps) > 1
            spans.append(Span(name, "op", CPU, "ops", step, now, ns, nodes=(name,), cold=cold))
            now += ns
    return wb.Trace(spans, graph=graph)


def slowed(trace, times):
    """The last step, with these durations by name and kind. Any other span takes 1 ns."""
    last = [span for span in trace.spans if span.step == trace.spans[-1].step]
    spans = [s._replace(duration_ns=times.get((s.name, s.kind), 1)) for s in last]
    return wb.Trace(spans, graph=trace.graph)


def described(path):
    return [f"{span.kind} {span.name}" for span in path]


@pytest.fixture
def diamond():
    with wb.Graph() as g:
        a = wb.op("Neg", wb.placeholder("float32", name="x"), name="a")
        wb.op("Add", wb.op("Exp", a, name="b"), wb.op("Sin", a, name="c"), name="d")
    return g


def test_the_longer_branch_is_critical_and_bounds_the_speedup(diamond):
    path = in_turn(diamond, {"a": 10, "b": 40, "c": 60, "d": 10}).critical_path()
    assert (path.nodes, path.duration_ns, path.work_ns) == (("a", "c", "d"), 80, 120)
    assert path.speedup == copy.deepcopy(path).speedup == 1.5
    assert "at most 1.5 times" in repr(path) and "at most 1.5 times" in path._repr_html_()


def test_branches_that_ran_side_by_side_have_nothing_to_gain(diamond):
    times = {"a": (0, 10), "b": (10, 40), "c": (10, 60), "d": (70, 10)}
    spans = [Span(n, "op", CPU, n, 0, *pair, nodes=(n,)) for n, pair in times.items()]
    path = wb.Trace(spans, graph=diamond).critical_path()
    assert path.speedup == 1 and "would not help" in repr(path)


def test_it_is_of_the_median_warm_step_unless_told(diamond):
    trace = in_turn(diamond, {"b": 20}, {"b": 90}, {"c": 30}, {"b": 10})
    assert (trace.critical_path().step, trace.critical_path().nodes) == (2, ("c",))
    assert "(cold)" in repr(trace.critical_path(0))
    with pytest.raises(wb.errors.InvalidArgumentError, match="from 0 to 3"):
        trace.critical_path(4)


@pytest.mark.parametrize("seed", range(20))
def test_no_chain_of_a_random_graph_is_longer(seed):
    rng, inputs = random.Random(seed), {}
    with wb.Graph() as g:
        tensors = {"x": wb.placeholder("float32", name="x")}
        for name in "abcdefghij":
            inputs[name] = first, second = rng.choices(list(tensors), k=2)
            with wb.control_dependencies([tensors[second]]):
                tensors[name] = wb.op("Neg", tensors[first], name=name)
    times = {name: rng.randrange(1, 100) for name in inputs if rng.random() < 0.8}
    chains = [[name] for name in inputs]
    for chain in chains:
        chains += [[*chain, name] for name in inputs if chain[-1] in inputs[name]]
    longest = max(sum(times.get(name, 0) for name in chain) for chain in chains)
    assert in_turn(g, times).critical_path().duration_ns == longest


def test_a_long_chain_needs_no_recursion():
    with wb.Graph() as g:
        y = wb.placeholder("float32")
        for _ in range(3000):
            y = -y
    assert len(in_turn(g, {node.name: 1 for node in g}).critical_path()) == 3001


@pytest.mark.parametrize("remote", [False, True])
def test_it_goes_through_copies_and_past_nodes_that_passes_removed(remote, request):
    with wb.Graph() as g:
        x = wb.placeholder("float32", (8,), name="x")
        a, twin = wb.op("Exp", x, name="a"), wb.op("Exp", x, name="twin")
        same = wb.op("Neg", wb.op("Neg", twin))
        with wb.device("gpu:0"):
            b = wb.op("Sin", same, name="b")
        y = wb.op("Add", b, wb.op("Cos", a, name="c"), name="y")
    where = {"target": request.getfixturevalue("server").target} if remote else {}
    with wb.Session(g, gpus=1, emulate=True, **where) as session:
        trace = session.trace(y, {x: np.ones(8)}, steps=2)
    path = slowed(trace, {("c", "op"): 10, ("a:0", "copy"): 20}).critical_path()
    assert described(path) == [
        *("feed x:0", "op a", "copy a:0", "op b", "copy b:0", "op y", "fetch y:0")
    ]
    assert "emulated" in repr(path)
    path = slowed(trace, {("c", "op"): 30, ("a:0", "copy"): 20}).critical_path()
    assert described(path) == ["feed x:0", "op a", "op c", "op y", "fetch y:0"]


def test_a_fed_tensor_cuts_the_path_and_a_cluster_follows_its_compilation(diamond):
    trace = wb.Session(diamond).trace(["a", "b"], {"a": 1})
    assert described(slowed(trace, {}).critical_path()) == ["feed a:0", "op b", "fetch b:0"]
    path = wb.Session(diamond, jit=True).trace("d", {"x": np.ones(9)}).critical_path()
    assert [span.kind for span in path] == ["feed", "compile", "op", "fetch"]
    assert set(path.nodes) == {*"xabcd"}


def test_on_real_steps_each_span_ends_before_the_next_begins():
    with wb.Graph() as g:
        rng = random.Random(0)
        tensors = [x := wb.placeholder("float32", (64,))]
        for _ in range(60):
            with wb.device(rng.choice(["cpu:0", "cpu:1", "gpu:0", "gpu:1"])):
                tensors.append(np.tanh(rng.choice(tensors[-4:])) + rng.choice(tensors))
    for jit in (False, True):
        with wb.Session(g, cpus=2, gpus=2, emulate=True, jit=jit) as session:
            path = session.trace(tensors[-1], {x: np.ones(64)}, steps=2).critical_path()
        assert len(path) > 10 and path.duration_ns <= path.step_ns
        for one, following in itertools.pairwise(path):
            assert one.start_ns + one.duration_ns <= following.start_ns + 1000
            assert one.device == following.device or "copy" in (one.kind, following.kind)
