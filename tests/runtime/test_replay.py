"""Segments that a GPU captures and replays, with plain steps on the CPU as the oracle."""

import gc
import sys
import weakref
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import workbench as wb
from tests.devices.test_streams import delays, no_memory_is_dropped_early  # noqa: F401
from tests.support.random_graphs import assert_agree, outcome, random_array, random_graph
from workbench.devices.cuda import CudaGpu
from workbench.devices.emulated import EmulatedGpu
from workbench.errors import InvalidArgumentError, ResourceExhaustedError
from workbench.passes import cluster
from workbench.runtime import cuda_graphs


@pytest.fixture
def calls(monkeypatch):
    """How often GPUs have captured, replayed, launched, and uploaded a constant."""
    counts = Counter()

    def counted(name, function):
        def call(*arguments):
            counts[name] += 1
            result = function(*arguments)
            return counted("replay", result) if name == "capture" else result

        return call

    for kind in (CudaGpu, EmulatedGpu):
        for name in ("capture", "launch", "constant"):
            monkeypatch.setattr(kind, name, counted(name, getattr(kind, name)))
    return counts


@pytest.fixture
def unfused(monkeypatch):
    """No clusters, so that segments hold the ops' own kernels, and nothing has to be compiled."""
    monkeypatch.setattr(cluster, "_groups", lambda *_: ())


def chain(x, length=6):
    for _ in range(length):
        x = np.tan(x * 0.5)
    return x


def decisions(session, fetches, feeds=None):
    changes = session.explain(fetches, feeds).changes
    return {n: f"{c.result}: {c.reason}" for c in changes if c.stage == "replay" for n in c.nodes}


def test_a_segment_is_captured_once_and_its_results_are_the_callers(gpu, calls, unfused, rng):
    with gpu.graph() as g:
        x = wb.placeholder("float64", (3, 5))
        y = chain(x)
        fetches = [y, y.T, y.sum(), y > 0]
    session, feeds = gpu.session(g, jit=True), rng.uniform(-1, 1, (4, 3, 5))
    results = [session.run(fetches, {x: feed}) for feed in feeds]
    assert (calls["capture"], calls["replay"]) == (1, 3)
    assert calls["launch"] <= 4 * 2  # the segment, and perhaps the feed's Identity
    for feed, result in zip(feeds, results, strict=True):
        wanted = chain(feed)
        for got, value in zip(result, [wanted, wanted.T, wanted.sum(), wanted > 0], strict=True):
            np.testing.assert_allclose(got, value, 1e-12, strict=True)


def test_results_on_the_device_outlive_later_steps(gpu, calls, unfused):
    with gpu.graph() as g:
        x = wb.placeholder("float64", (4,))
        y = chain(x)
    session, start = gpu.session(g, jit=True), np.linspace(0, 1, 4)
    held = [start]
    for _ in range(4):
        held.append(session.run(y, {x: held[-1]}, on_device=True))
    assert calls["replay"] >= 2
    for steps, array in enumerate(held):
        np.testing.assert_allclose(session.run(x, {x: array}), chain(start, 6 * steps), 1e-12)


def test_clusters_and_their_neighbours_replay_together_around_a_variable(gpu, calls):
    def body(A, x):
        y = np.tan(np.tanh(A @ x * 0.5 + 1) * 0.5)
        return np.arctan(np.sinh(y / np.sqrt(np.sum(y * y) + 1)))

    matrix, value = np.arange(9.0).reshape(3, 3) / 9, np.ones((3, 1))
    with gpu.graph() as g:
        x = wb.variable(value)
        update = wb.assign(x, body(wb.constant(matrix), x))
    session = gpu.session(g, jit=True)
    for step in range(5):
        got = session.trace(update).result if step == 2 else session.run(update)
        np.testing.assert_allclose(got, value := body(matrix, value), 1e-12)
    assert (calls["capture"], calls["replay"]) == (1, 3)


def test_a_traced_step_times_each_node_and_no_jit_means_no_replay(gpu, calls, unfused):
    with gpu.graph() as g:
        x = wb.placeholder("float32", (2,))
        y = chain(x)
    trace = gpu.session(g, jit=True).trace(y, {x: [1, 2]}, steps=2)
    assert sum(span.op == "Tan" and span.kind == "op" for span in trace.spans) == 12
    gpu.session(g).run(y, {x: [1, 2]})
    assert not calls["capture"]


def test_concurrent_steps_do_not_share_planned_buffers(gpu, calls, unfused):
    with gpu.graph() as g:
        x = wb.placeholder("float64", (8,))
        y = chain(x, 3)
    run = gpu.session(g, jit=True).make_callable(y, [x])
    feeds = np.linspace(-1, 1, 8 * 120).reshape(-1, 8)
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(4) as pool:
            results = list(pool.map(run, feeds))
    finally:
        sys.setswitchinterval(interval)
    np.testing.assert_allclose(results, chain(feeds, 3), 1e-12)
    assert (calls["capture"], calls["replay"]) == (1, 119)


def test_each_node_that_is_left_out_has_its_reason(unfused):
    with wb.Graph() as g, wb.device("/gpu:0"):
        x, n = wb.placeholder("float32", (4, 4)), wb.placeholder("int32", ())
        free, large = wb.placeholder("float32", (None,)), wb.placeholder("float32", (600, 600))
        fetches = {
            "replayed": chain(x),
            "cuBLAS": wb.matmul(x, x),
            "full shape": np.sin(free),
            "over 1": np.sin(large),
            "check its integers": wb.op("FloorDiv", n, n),
            "read its axes": wb.op("Sum", x, n),
            "may wait": wb.op("GatherV2", x, n, 0),
            "state": wb.assign(wb.variable(x.dtype.type(0)), 1),
        }
        fetches["Too few"] = np.cos(fetches["cuBLAS"])
    feeds = {x: np.eye(4), n: 1, free: [1], large: np.zeros((600, 600))}
    with wb.Session(g, emulate=True, jit=True) as session:
        decided = decisions(session, fetches, feeds)
        assert "replay_segment_0" in session.explain(fetches, feeds).source
    for words, tensor in fetches.items():
        assert words in decided[tensor.node.name]


@pytest.mark.parametrize(
    ("dtype", "body", "words"),
    [
        ("int32", lambda x: (x + 1) * x // (x - 2), "check its integers"),
        ("float32", lambda x: np.tanh((x + 1) @ x) * 2, "cuBLAS"),
    ],
)
def test_a_cluster_that_needs_the_host_is_left_out(dtype, body, words):
    with wb.Graph() as g, wb.device("/gpu:0"):
        x = wb.placeholder(dtype, (256, 256))
        y = body(x)
    with wb.Session(g, emulate=True, jit=True) as session:
        assert words in decisions(session, y, {x: np.ones((256, 256), dtype)})[y.node.name]


def test_an_error_between_segments_leaves_them_usable(gpu, calls, unfused):
    with gpu.graph() as g:
        x, i = wb.placeholder("float64", (4,)), wb.placeholder("int32", ())
        y = chain(wb.op("GatherV2", chain(x), i, 0, name="pick"))
    session, feed = gpu.session(g, jit=True), np.linspace(0, 1, 4)
    for index in (9, 1, 9, 2):
        if index == 9:
            with pytest.raises(InvalidArgumentError, match="pick"):
                session.run(y, {x: feed, i: index})
        else:
            assert session.run(y, {x: feed, i: index}) == pytest.approx(chain(feed, 12)[index])
    assert calls["capture"] == 2


def test_a_capture_without_memory_is_tried_again(gpu, monkeypatch, unfused):
    def refuse(self, work):
        raise MemoryError

    with gpu.graph() as g:
        x = wb.placeholder("float64", (2,))
        y = chain(x)
    session = gpu.session(g, jit=True)
    with monkeypatch.context() as patch, pytest.raises(ResourceExhaustedError, match="segment_0"):
        for kind in (CudaGpu, EmulatedGpu):
            patch.setattr(kind, "capture", refuse)
        session.run(y, {x: [0, 1]})
    for feed in np.eye(2):
        np.testing.assert_allclose(session.run(y, {x: feed}), chain(feed), 1e-12)


def test_devices_that_take_turns_do_not_deadlock(gpu, calls, unfused):
    with wb.Graph() as g:
        x = y = z = wb.placeholder("float64", (2,))
        for turn in range(6):
            with wb.device(gpu.device if turn % 2 else "/cpu:0"):
                y = chain(y + z, 4)
            with wb.device("/cpu:0" if turn % 2 else gpu.device):
                z = chain(z - y, 4)
    session = gpu.session(g, jit=True)
    with wb.Session(g, gpus=0) as plain, pytest.warns(wb.errors.PlacementWarning):
        wanted = [plain.run(z, {x: feed}) for feed in np.eye(2)]
    np.testing.assert_allclose([session.run(z, {x: feed}) for feed in np.eye(2)], wanted, 1e-9)
    assert calls["replay"] >= 3


def test_a_long_segment_is_cut(gpu, calls, unfused, monkeypatch):
    monkeypatch.setattr(cuda_graphs, "MAX_NODES", 10)
    with gpu.graph() as g:
        x = wb.placeholder("float64", ())
        y = chain(x * 3, 14)
    assert gpu.session(g, jit=True).run(y, {x: 1}) == pytest.approx(chain(3.0, 14))
    assert calls["capture"] == 3


def test_random_graphs_replay_on_new_feeds(gpu, calls, unfused, rng):
    for seed in range(24):
        case = random_graph(seed, devices=("/gpu:0",) * 7 + ("/cpu:0",))
        session = gpu.session(case.graph, jit=True)
        for _ in range(3):
            feeds = {x: random_array(rng, v.dtype, v.shape) for x, v in case.feeds.items()}
            try:
                got = session.run(case.fetches, feeds)
            except InvalidArgumentError as error:
                got = type(error)
            case = case._replace(feeds=feeds)
            assert_agree(case, got, outcome(case, **gpu.options))
        session.close()
    assert calls["replay"] > 15


def test_plans_share_a_constant_until_the_last_is_gone(gpu, calls, monkeypatch):
    with gpu.graph() as g:
        A, x = wb.constant(np.eye(3)), wb.placeholder("float64", (3, 3))
        fetches = A + x, A * x, A - x
    session = gpu.session(g)
    for fetch in fetches:
        session.run(fetch, {x: np.eye(3)})
    assert calls["constant"] == 1
    device = weakref.ref(session.executor.resources.devices[session.devices[-1]])
    gpu.sessions.remove(session)
    session.close()
    del session
    gc.collect()
    assert device() is None


def small_kernels(y):
    for _ in range(5):
        y = np.tanh(y) + wb.op("ArgMax", y, wb.constant(0)).astype("float32")
    return y


@pytest.mark.parametrize("op", ["Cumsum", "Const"])
def test_a_node_may_have_a_segments_name(gpu, op):
    with gpu.graph() as g:
        y = small_kernels(x := wb.placeholder("float32", (4, 4)))
        if op == "Const":
            y = y @ wb.constant(np.eye(4), "float32", name="segment_0")
        else:
            y = wb.op("Cumsum", y, wb.constant(0), name="segment_0")
    feeds, session = {x: np.arange(16).reshape(4, 4) / 9}, gpu.session(g, jit=True)
    assert "replay" in session.explain(y, feeds).instructions
    for _ in range(2):
        np.testing.assert_allclose(session.run(y, feeds), gpu.session(g).run(y, feeds), 1e-5)


def test_a_traced_segment_frees_its_input_at_the_last_use(gpu):
    with gpu.graph() as g:
        x = wb.placeholder("float32", (200, 200))
        y = small_kernels(wb.op("Cumsum", x, wb.constant(0)))
    session, feeds = gpu.session(g, jit=True), {x: np.ones(x.shape, "float32")}
    assert "replay" in session.explain(y, feeds).instructions
    tensors = session.trace(y, feeds).peak_bytes[session.devices[1]] / feeds[x].nbytes
    assert int(tensors) == 3  # the feed, and an op's input and result
    np.testing.assert_allclose(session.run(y, feeds), gpu.session(g).run(y, feeds), 1e-5)
