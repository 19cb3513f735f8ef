"""Steps across two worker processes give what a local session gives."""

import os
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from time import perf_counter_ns

import numpy as np
import pytest

import workbench as wb
from tests.support.random_graphs import assert_agree, outcome, random_graph
from tests.support.two_tasks import TASKS, OnTasks
from workbench import errors
from workbench.distributed.tasks.backend import DaskBackend

SEEDS = int(os.environ.get("WORKBENCH_SEEDS", 40))


@pytest.mark.parametrize("seed", range(SEEDS))
def test_random_graphs_agree_with_a_local_run(on_tasks, seed):
    sizes = (3, 70, 129) if seed % 5 == 4 else (1, 2, 3, 5, 8, 17, 40)  # some skip the pickle
    local = ("cpu:0", "cpu:1", "cpu:1", "gpu:0", "gpu:1")
    remote = ("/task:0/cpu:0", "/task:1/cpu:0", "/task:1/cpu:1", "/task:0/gpu:0", "/task:1/gpu:0")
    expected = outcome(random_graph(seed, local, sizes), cpus=2, gpus=2, emulate=True)
    case = random_graph(seed, remote, sizes)
    options = {"optimize": seed % 3 > 0, "jit": seed % 4 == 1, "scoped_allocator": seed % 2 > 0}
    session = on_tasks(case.graph, cpus=2, gpus=1, emulate=True, **options)
    for _ in range(2):  # the second shows that the first wrote over no constant or variable
        try:
            actual = session.run(case.fetches, case.feeds)
        except errors.InvalidArgumentError as error:
            actual = type(error)
        assert_agree(case, actual, expected)


def test_a_power_iteration_split_by_rows_matches_the_local_one(cluster, rng):
    matrix = rng.random((300, 300))

    def iterate(devices, *target, **options):
        with wb.Graph() as g:
            x, parts = wb.variable(np.ones(300), name="x"), []
            for device, rows in zip(devices, np.split(matrix, 2), strict=True):
                with wb.device(device):
                    parts.append(wb.constant(rows) @ x)
            y = np.concatenate(parts)
            norm = np.sqrt(np.sum(y * y))
            update = wb.assign(x, y / norm)
        with wb.Session(g, *target, **options) as session:
            history = [session.run([norm, update])[0] for _ in range(15)]
            return history, session.run(x), session.trace(norm).spans

    history, vector, spans = iterate(TASKS, cluster.target)
    local_history, local_vector, _ = iterate(["cpu:0", "cpu:1"], cpus=2)
    np.testing.assert_allclose(history, local_history, 1e-13)
    np.testing.assert_allclose(vector, local_vector, 1e-13)
    assert history[-1] == pytest.approx(abs(np.linalg.eigvals(matrix)).max(), 1e-12)
    # Only the vector goes there, and half of the product comes back. The rows stay.
    assert sorted(s.nbytes for s in spans if s.lane == "network") == [150 * 8, 300 * 8]


@pytest.mark.parametrize(("scoped", "transfers"), [(False, 20), (True, 2)])
def test_an_all_reduce_gives_both_tasks_the_same_bits(on_tasks, rng, scoped, transfers):
    values = rng.standard_normal((10, 2, 3000), "float32")
    with wb.Graph() as g:
        sums = []
        for pair in values:
            parts = []
            for device, value in zip([TASKS[0], f"{TASKS[1]}/gpu:0"], pair, strict=True):
                with wb.device(device):
                    parts.append(wb.variable(value) * 2)
            sums += wb.all_reduce(parts)
    session = on_tasks(g, gpus=1, emulate=True, scoped_allocator=scoped)
    np.testing.assert_array_equal(session.run(sums), np.repeat((values * 2).sum(1), 2, axis=0))
    spans = session.step([], targets=sums, traced=True).spans
    assert sum(span.lane == "network" for span in spans) == transfers


def test_a_tensor_between_tasks_never_passes_the_master(on_tasks):
    with wb.Graph() as g:
        with wb.device(TASKS[1]):
            big = wb.variable(np.ones(2_000_000)) * 2
        total = np.sum(big)
    session = on_tasks(g)
    assert [s.nbytes for s in session.step([total], traced=True).spans if s.lane == "network"] == [
        16_000_000
    ]
    tracemalloc.start()
    try:
        assert session.run(total) == 4_000_000
        without = tracemalloc.get_traced_memory()[1]
        session.run(big)
        assert without < 4_000_000 < 16_000_000 < tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_a_control_edge_orders_writes_across_tasks(on_tasks):
    with wb.Graph() as g:
        with wb.device(TASKS[1]):
            v = wb.variable(1, name="v")
            first = wb.assign(v, 5)
        with wb.control_dependencies([first]):
            done = wb.op("NoOp", name="done")
    session = on_tasks(g)
    assert session.run([done]) == [None]
    assert session.run(v) == 5


@pytest.mark.parametrize("device", ["/task:0", "/task:1", "/task:1/gpu:0"])
def test_a_failure_names_its_node_and_frees_the_task_that_waits(on_tasks, device):
    with wb.Graph() as g:
        x = wb.placeholder("float32", (None,), name="x")
        with wb.device(device):
            bad = wb.op("Reshape", x, wb.constant([2]), name="bad")
        with wb.device(TASKS[1]):
            y = -bad
    session = on_tasks(g, gpus=1, emulate=True)
    with pytest.raises(errors.InvalidArgumentError, match=f"failed on task {device[6]}") as caught:
        session.run(y, {x: [1, 2, 3]})
    assert caught.value.node == "bad"
    assert session.run(y, {x: [1, 2]}).tolist() == [-1, -2]


def test_a_bad_feed_starts_no_task(on_tasks):
    with wb.Graph() as g:
        x = wb.placeholder("float32", (2,))
        with wb.device(TASKS[1]):
            v = wb.variable(0)
            count = wb.assign(v, v + 1)
    session = on_tasks(g)
    with pytest.raises(errors.InvalidArgumentError, match="has shape"):
        session.run([-x, count], {x: [1, 2, 3]})
    assert session.run(v) == 0


def test_steps_at_once_keep_their_tensors_apart(on_tasks):
    with wb.Graph() as g:
        y = x = wb.placeholder("int64", ())
        for device in TASKS[::-1] * 2:
            with wb.device(device):
                y = y * 3
    session = on_tasks(g)
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(lambda i: session.run(y, {x: i}), range(80)))
    assert results == [81 * i for i in range(80)]


def test_a_tasks_gpu_replays_its_segments(cluster, on_tasks):
    def count_replays():
        import gc

        from workbench.runtime.cuda_graphs import CapturedSegment

        return sum(type(thing) is CapturedSegment for thing in gc.get_objects())

    def chain(x):
        return np.tan(np.arctan(np.sinh(np.tan(x))))

    with wb.Graph() as g:
        x = wb.placeholder("float64", (3,))
        with wb.device("/task:1/gpu:0"):
            y = chain(x)
    session = on_tasks(g, jit=True, emulate=True, soft_placement=False)
    for feed in np.eye(3):
        np.testing.assert_allclose(session.run(y, {x: feed}), chain(feed), 1e-12)
    assert any(cluster.dask.client.run(count_replays).values())


def test_plans_share_a_clusters_code_on_its_task(on_tasks):
    with wb.Graph() as g:
        x = wb.placeholder("float32", (None,))
        with wb.device(TASKS[1]):
            y = np.tanh(x * x + 1) / 2 - x
        other = wb.constant(1)
    session, value = on_tasks(g, jit=True), np.arange(5, dtype="float32")
    first = session.step([y], {x: value}, traced=True)
    np.testing.assert_allclose(first.values[0], np.tanh(value * value + 1) / 2 - value, 1e-6)
    assert [span.device.task for span in first.spans if span.kind == "compile"] == [1]
    second = session.step([y, other], {x: value}, traced=True)
    assert [span.op for span in second.spans if span.kind == "compile"] == []
    assert "_Cluster" in [span.op for span in second.spans]
    (code,) = session.backend.explain(session.request([y], [x])).clusters
    assert code.shapes == ((5,),)


def shift_clocks(seconds):
    """Run on a worker: make it look like another machine, which was started at another time."""
    import time

    from workbench.distributed.tasks import exchange, worker
    from workbench.runtime import codegen, plan, step

    def now():
        return time.perf_counter_ns() + seconds * 10**9

    nanoseconds = now if seconds else time.perf_counter_ns
    exchange.now = step.now = plan.perf_counter_ns = worker.perf_counter_ns = nanoseconds
    codegen.GLOBALS["now"] = (lambda: now() / 1e9) if seconds else time.perf_counter


@pytest.mark.parametrize("seconds", [0, 5000, -100])
def test_a_trace_is_on_the_masters_clock(cluster, seconds):
    with wb.Graph() as g:
        x = wb.placeholder("float64", (1000,), name="x")
        with wb.device(TASKS[1]):
            y = wb.op("Neg", x, name="y")
    client, worker = cluster.dask.client, [cluster.backend.tasks()[1].address]
    client.run(shift_clocks, seconds, workers=worker)
    backend = DaskBackend(client, gpus=0)
    try:
        session = OnTasks(backend, g)
        before = perf_counter_ns()
        spans = session.step([y], {x: np.ones(1000)}, traced=True).spans
        after = perf_counter_ns()
    finally:
        backend.close()
        client.run(shift_clocks, 0, workers=worker)
    slack = (after - before) * bool(seconds)  # an estimate is good to half of a round trip
    for span in spans:
        assert before - slack <= span.start_ns <= span.start_ns + span.duration_ns <= after + slack
    there, back = sorted((s for s in spans if s.lane == "network"), key=lambda s: s.name)
    assert [(s.name, s.device.task, s.nbytes, s.kind, s.timing) for s in (there, back)] == [
        ("x:0", 1, 8000, "copy", "measured"),
        ("y:0", 0, 8000, "copy", "measured"),
    ]
    (op,) = (span for span in spans if span.kind == "op")
    assert there.start_ns + there.duration_ns <= op.start_ns <= back.start_ns + slack
    assert all(span.cold for span in spans)
