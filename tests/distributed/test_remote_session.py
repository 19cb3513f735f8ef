"""What a remote Session gives, against a local one. tests/runtime runs on both kinds as well."""

import time

import numpy as np
import pytest

import workbench as wb
from tests.support.random_graphs import assert_agree, outcome, random_graph
from workbench import errors
from workbench.distributed import client
from workbench.ir.dtypes import ANY
from workbench.jupyter.status import status_document


@pytest.fixture
def both(server):
    """Makes a local and a remote session."""
    made = []

    def make(graph, **options):
        made.extend(wb.Session(graph, at, gpus=0, **options) for at in (None, server.target))
        return made[-2:]

    yield make
    for session in made:
        session.close()


@pytest.fixture
def model():
    with wb.Graph() as g:
        x = wb.placeholder("float32", (None, 32), name="x")
        w = wb.constant(np.arange(1024).reshape(32, 32) / 1024, "float32", name="w")
        with wb.device("gpu:0"):
            h = wb.matmul(x, w, name="h")
        wb.identity(np.tanh(h * h + (wb.constant(1, "float32") + 1)) / 3 - h, name="y")
    return g


X = {"x": np.ones((2, 32))}


@pytest.mark.parametrize("seed", range(25))
def test_random_graphs(seed, server):
    case = random_graph(seed, devices=(None, "cpu:1", "gpu:0"))
    options = {"cpus": 2, "gpus": 0, "emulate": True}
    assert_agree(case, outcome(case, target=server.target, **options), outcome(case, **options))


def test_every_dtype_and_layout_arrives_bit_for_bit(both, rng):
    with wb.Graph() as g:
        inputs = {dtype: wb.placeholder(dtype) for dtype in ANY}
    remote = both(g)[1]
    for dtype, x in inputs.items():
        bits = rng.integers(0, 2 if dtype.kind == "b" else 256, 12 * dtype.itemsize, np.uint8)
        full = bits.view(dtype).reshape(3, 4)
        swapped = full.astype(dtype.newbyteorder())
        for fed in (full, full.T, full[::-1, ::2], full[:0], full[0, 0]):
            got = remote.run(x, {x: fed})
            assert (type(got), got.dtype, got.shape) == (type(fed), dtype, fed.shape)
            assert got.tobytes() == fed.tobytes()
        np.testing.assert_array_equal(remote.run(x, {x: swapped}), full)


def test_an_error_arrives_whole(both):
    with wb.Graph() as g:
        quotient = wb.op("FloorDiv", wb.constant(1), wb.constant(0), name="é" * 3000)
        v = wb.variable(quotient)
    raised = []
    for session in both(g):
        with pytest.raises(errors.InvalidArgumentError) as caught:
            session.run(v)
        raised.append((str(caught.value), caught.value.node, caught.value.__notes__))
    assert raised[0] == raised[1] and raised[1][1] == "é" * 3000


def test_an_explanation_is_the_local_one(both, model):
    local, remote = (s.explain("y", ["x"]) for s in both(model, emulate=True, jit=True))
    assert repr(remote) == repr(local) and remote.source == local.source
    for name, stage in local.stages.items():
        assert [(str(n), n.outputs) for n in remote.stages[name]] == [
            (str(n), n.outputs) for n in stage
        ]
    assert (
        remote.stages["prune"]["w"].attrs["value"] is model["w"].attrs["value"]
    )  # never sent back
    assert remote.placement["h"].device.emulated


def test_a_clusters_code_can_be_read(both, model):
    model.place("h", None)
    sessions = both(model, jit=True)
    for session in sessions:
        session.run("y", X)
    local, remote = (session.explain("y", ["x"]).clusters[0] for session in sessions)
    assert remote.loops == local.loops and "tanh" in remote.loops


def test_a_trace_is_the_local_one_on_this_process_clock(both, model, monkeypatch):
    local, remote = both(model, emulate=True)
    hour = 3600 * 10**9
    monkeypatch.setattr(client, "perf_counter_ns", lambda: time.perf_counter_ns() - hour)
    start = client.perf_counter_ns()
    feeds = {"x": np.asarray(X["x"], "float32")}  # or only the local step would convert it
    trace, end = remote.trace("y", feeds, steps=3), client.perf_counter_ns()
    assert all(start < s.start_ns <= s.start_ns + s.duration_ns < end for s in trace.spans)

    def untimed(spans):
        return sorted(
            s._replace(
                device=s.device.label,
                start_ns=0,
                duration_ns=0,
                buffers=[b._replace(device=b.device.rpartition("device:")[2]) for b in s.buffers],
            )
            for s in spans
            if s.kind != "wait"
        )

    assert untimed(trace.spans) == untimed(local.trace("y", feeds, steps=3).spans)
    with wb.DeviceTracer() as tracer:
        remote.run("y", X)
    assert repr(tracer.collect()) == "<Trace of 1 step on CPU:0, GPU:0 (emulated)>"


def test_the_jit_is_switched_and_heard_once(both, model):
    model.place("h", None)
    heard = []
    for session in both(model):
        heard.append([])
        session.jit = True
        with wb.add_activity_listener(heard[-1].append):
            session.run("y", X)
    assert heard[1][0] == heard[0][0] and heard[1][0].global_jit_level == "ON_2"
    assert [*map(type, heard[1])] == [wb.ClusteringActivity, wb.CompilationActivity]


def test_variables_go_between_local_and_remote_sessions(both, tmp_path):
    with wb.Graph() as g:
        v, count = wb.variable(np.zeros(100, "float32"), name="v"), wb.variable(0)
        step = [wb.assign(v, v + 1), wb.assign(count, count + 1)]
    local, remote = both(g)
    for one, other in [(local, remote), (remote, local)]:
        one.run(step)
        one.save_variables(tmp_path / "v.npz")
        other.restore_variables(tmp_path / "v.npz")
    assert (local.run(v).tolist(), local.run(count)) == ([2] * 100, 2)
    here, there = status_document({})["sessions"][1::-1]
    assert (here["target"], there["target"]) == (None, repr(remote).split()[-1][:-1])
    assert here["devices"][0]["variableBytes"] == there["devices"][0]["variableBytes"] == 408


def test_a_workbench_runs_edits_and_resets(both):
    with wb.Graph() as g:
        v = wb.variable(1.0, name="v")
        wb.assign(v, v * 2, name="double")
    bench = wb.Workbench(session=both(g, emulate=True)[1], fetches=["double"])
    bench.run(3, wait=True)
    g.rename("v", "w")
    g.place("w", "gpu:0")
    bench.run(wait=True)
    assert list(bench.values.values()) == [16]
    assert {"w", "double"} <= {n for s in bench.trace.spans if s.device.emulated for n in s.nodes}
    bench.reset()
    bench.run(wait=True)
    assert list(bench.values.values()) == [2]
    bench.close()
