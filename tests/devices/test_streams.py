"""Stream order and the lifetimes of buffers.

The emulated GPU's streams are held up at random, so that a missing event changes a value. The
stand-in for CuPy needs no luck: it refuses any use of memory that events do not order.
"""

import gc
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import numpy as np
import pytest

import workbench as wb
from tests.support import strict_cuda
from workbench import errors
from workbench.devices import cuda, discovery, emulated
from workbench.devices.emulated import EmulatedStream
from workbench.runtime.copies import Copies
from workbench.views.timeline import timeline_document

DEVICES = ["/cpu:0", "/gpu:0", "/gpu:1"]
PATIENCE = 60
stand_in = pytest.mark.parametrize("gpu", ["cupy stand-in"], indirect=True)
emulated_only = pytest.mark.parametrize("gpu", ["emulated"], indirect=True)


@pytest.fixture(autouse=True)
def delays(monkeypatch):
    rng, enqueue = random.Random(7), EmulatedStream.enqueue

    def enqueue_late(stream, job):
        pause = rng.choice([0, 0, 0, 0, 1e-4, 1e-3])
        enqueue(stream, lambda: (time.sleep(pause), job()))

    monkeypatch.setattr(EmulatedStream, "enqueue", enqueue_late)


@pytest.fixture(autouse=True)
def no_memory_is_dropped_early():
    strict_cuda.faults.clear()
    strict_cuda.counts.clear()
    yield
    assert strict_cuda.faults == []


@pytest.fixture
def two(gpu):
    """On a machine with one card, the second GPU is emulated."""
    gpu.options |= {"gpus": 2, "emulate": True}
    return gpu


@pytest.fixture
def peers(two):
    if len(discovery.find_gpus().names) == 1:
        pytest.skip("this machine has one GPU")
    return two


def scattered(seed):
    """A graph whose every op is on a random device, and the same in NumPy."""
    rng = random.Random(seed)
    ops = [np.add, np.subtract, np.maximum, lambda a, b: a.T, lambda a, b: a[::-1] * b.sum() % 97]
    recipe = [(rng.choice(ops), rng.randrange(n), rng.randrange(n)) for n in range(1, 15)]
    with wb.Graph() as g:
        tensors = [wb.placeholder("int64", (5, 5), name="x")]
        for op, a, b in recipe:
            with wb.device(rng.choice(DEVICES)), wb.control_dependencies([rng.choice(tensors)]):
                tensors.append(op(tensors[a], tensors[b]))

    def reference(x):
        values = [x]
        for op, a, b in recipe:
            values.append(op(values[a], values[b]))
        return values[5:]

    return g, tensors[5:], reference


@pytest.mark.parametrize("seed", range(4))
def test_concurrent_steps_across_devices_give_numpys_values(two, seed):
    g, fetches, reference = scattered(seed)
    session = two.session(g)

    def step(number):
        x = np.random.default_rng(number).integers(0, 50, (5, 5)).T
        got = (
            session.run(fetches, {"x": x})
            if number % 3
            else session.trace(fetches, {"x": x}).result
        )
        np.testing.assert_array_equal(got, reference(x))

    with ThreadPoolExecutor(3) as threads:
        list(threads.map(step, range(9)))


def test_a_sum_in_place_waits_for_the_copies_of_what_it_overwrites(two):
    with wb.Graph() as g:
        x, sums = wb.placeholder("float32", (8,), name="x"), []
        for shift in (1, 2):
            parts = []
            for number, device in enumerate(DEVICES):
                with wb.device(device):
                    parts.append(x * (number + 2) + shift)
            sums += wb.all_reduce(parts)
    session = two.session(g, scoped_allocator=True)
    for value in np.arange(40, dtype="float32").reshape(5, 8):
        expected = [9 * value + 3] * 3 + [9 * value + 6] * 3
        np.testing.assert_array_equal(session.run(sums, {x: value}), expected)


def relay(shape=(3, 4), dtype="float32"):
    with wb.Graph() as g:
        x = wb.placeholder(dtype, shape, name="x")
        with wb.device("/gpu:0"):
            y = wb.identity((x + x).T, name="y")
        with wb.device("/gpu:1"):
            wb.op("Mul", y, y, name="z")
    return g


@pytest.mark.parametrize("shape", [(), (0, 3), (3, 4)])
def test_a_copy_between_gpus_passes_the_host_by(peers, shape):
    x = np.arange(np.prod(shape), dtype="float32").reshape(shape) + 1
    trace = peers.session(relay(shape), optimize=False).trace("z", {"x": x})
    np.testing.assert_array_equal(trace.result, 4 * x.T**2, strict=True)
    copies = {(s.direction, s.device[-5:], s.lane, s.nbytes) for s in trace.spans if s.direction}
    assert copies == {
        ("host to device", "GPU:0", "copies in", x.nbytes),
        ("device to device", "GPU:1", "copies in", x.nbytes),
        ("device to host", "GPU:1", "copies out", x.nbytes),
    }


@stand_in
@pytest.mark.parametrize("seed", range(2))
def test_the_same_holds_with_one_card(two, monkeypatch, seed):
    monkeypatch.setattr(strict_cuda, "CARDS", 1)
    test_concurrent_steps_across_devices_give_numpys_values(two, seed)
    test_a_sum_in_place_waits_for_the_copies_of_what_it_overwrites(two)


@stand_in
def test_a_copy_between_a_real_and_an_emulated_gpu_goes_through_the_host(gpu, monkeypatch):
    monkeypatch.setattr(strict_cuda, "CARDS", 1)
    x = np.arange(12, dtype="float32").reshape(3, 4)
    trace = gpu.session(relay(), gpus=2, emulate=True).trace("z", {"x": x})
    np.testing.assert_array_equal(trace.result, 4 * x.T**2)
    ways = sorted(span.direction for span in trace.spans if span.direction)
    assert ways == ["device to host"] * 2 + ["host to device"] * 2


@stand_in
@pytest.mark.parametrize(("most_staged", "pageable"), [(48, 0), (47, 2)])
def test_copies_are_pinned_up_to_a_limit_and_results_never(two, monkeypatch, most_staged, pageable):
    monkeypatch.setattr(cuda, "MAX_STAGED_BYTES", most_staged)
    x = np.arange(12, dtype="float32").reshape(4, 3).T
    result = two.session(relay()).run("z", {"x": x})
    np.testing.assert_array_equal(result, 4 * x.T**2)
    assert result.flags.owndata
    assert strict_cuda.counts["pageable copies"] == pageable


@stand_in
def test_tracing_adds_only_one_wait_per_gpu_and_constants_go_up_once(gpu):
    with gpu.graph() as g:
        x = wb.placeholder("float32", (3,))
        y = np.sum(np.tanh(x * wb.constant([1, 2, 3], "float32")), axis=0)
    session, feeds = gpu.session(g), {x: np.ones(3, "float32")}
    seen = []
    for run in (session.run, session.run, session.trace):
        strict_cuda.counts.clear()
        run(y, feeds)
        seen.append([strict_cuda.counts[what] for what in ("uploads", "downloads", "syncs")])
    assert seen[1:] == [[1, 1, 2], [1, 1, 3]]  # for the download, the step's end, and the clock


@emulated_only
def test_copies_both_ways_go_on_while_a_kernel_runs(gpu, monkeypatch):
    with wb.Graph() as g:
        a, b = (wb.placeholder("float32", (4,), name=name) for name in "ab")
        with wb.device("/gpu:0"):
            early = wb.op("Neg", a, name="early")
            late = wb.op("Add", wb.op("Square", early, name="slow"), b)
    launch, arrive, collect = (
        emulated.EmulatedGpu.launch,
        Copies._arrive,
        emulated.EmulatedGpu.collect,
    )
    uploads, downloaded, overlapped = {}, threading.Event(), []
    second_queued = threading.Event()

    def note_upload(copies, recv, device, copy, direction):
        uploads[recv.attrs["_tensor"]] = copy
        if "b:0" in uploads:
            second_queued.set()
        return arrive(copies, recv, device, copy, direction)

    def launch_slowly(device, kernel, inputs, outputs, name):
        def slow(*values):  # it ends only once both copies have
            overlapped.append(downloaded.wait(PATIENCE) and second_queued.wait(PATIENCE))
            uploads["b:0"].done.synchronize()
            return kernel(*values)

        return launch(device, slow if name == "slow" else kernel, inputs, outputs, name)

    monkeypatch.setattr(Copies, "_arrive", note_upload)
    monkeypatch.setattr(emulated.EmulatedGpu, "launch", launch_slowly)
    monkeypatch.setattr(emulated.EmulatedGpu, "collect", lambda *c: downloaded.set() or collect(*c))
    got = gpu.session(g, optimize=False).run([early, late], {a: [1, 2, 3, 4], b: [1, 1, 1, 1]})
    np.testing.assert_array_equal(got, [[-1, -2, -3, -4], [2, 5, 10, 17]])
    assert overlapped == [True]


@pytest.mark.parametrize("failing", DEVICES)
def test_a_failed_step_waits_for_its_copies_and_the_next_one_works(two, failing):
    with wb.Graph() as g:
        x, index = wb.placeholder("float32", (4,)), wb.placeholder("int32", ())
        with wb.device("/gpu:0"):
            y = x + 1
        with wb.device(failing):
            picked = wb.op("GatherV2", x, index, wb.constant(0, "int32"), name="picked")
        with wb.device("/gpu:1"):
            z = y * picked
    session = two.session(g)
    for _ in range(3):
        with pytest.raises(errors.InvalidArgumentError, match="picked"):
            session.run([z, y], {x: [1, 2, 3, 4], index: 9})
        gc.collect(0)
        np.testing.assert_array_equal(session.run(z, {x: [1, 2, 3, 4], index: 1}), [4, 6, 8, 10])


@emulated_only
@pytest.mark.parametrize("fetch", ["y", "z"])
def test_a_copy_that_finds_no_memory_ends_the_step_and_not_the_stream(two, monkeypatch, fetch):
    class Full:
        __getattr__ = staticmethod(lambda name: getattr(np, name))

        def array(self, value, order):
            raise MemoryError

    session, x = two.session(relay()), np.ones((3, 4), "float32")
    expected = session.run(fetch, {"x": x})
    with monkeypatch.context() as patch:
        patch.setattr(emulated, "np", Full())
        with pytest.raises(errors.ResourceExhaustedError):
            session.run(fetch, {"x": x})
    np.testing.assert_array_equal(session.run(fetch, {"x": x}), expected)


def test_the_bars_tell_the_order_of_launch_copy_and_kernel(two):
    trace = two.session(relay(), optimize=False).trace("z", {"x": np.ones((3, 4), "f")}, steps=3)
    spans, slack = trace.spans, 50_000 if two.kind == "cuda" else 1000
    launches = timeline_document(trace)["spans"]["launch"]
    queued = [(spans[i], span) for i, span in zip(launches, spans, strict=True) if i >= 0]
    assert len(queued) == sum(span.kind == "launch" for span in spans) >= 3 * 5
    for launch, span in queued:
        assert (launch.name, launch.step, launch.lane) == (span.name, span.step, "launches")
        assert launch.start_ns <= span.start_ns + slack
    for step in {span.step for span in spans}:
        work = [s for s in spans if s.step == step and s.kind in ("op", "copy")]
        chain = [s for name in ("x:0", "y", "y:0", "z", "z:0") for s in work if s.name == name]
        assert len(chain) >= 5
        for first, then in pairwise(chain):
            assert first.start_ns + first.duration_ns <= then.start_ns + slack


@stand_in
def test_nsight_sees_the_names_of_nodes(two):
    two.session(relay(), optimize=False).run("z", {"x": np.ones((3, 4), "float32")})
    assert strict_cuda.ranges[-2:] == ["y", "z"]


def test_a_capture_runs_nothing_and_each_replay_reads_the_buffers_anew(gpu):
    device = gpu.session(wb.Graph()).executor.resources.devices.copy().popitem()[1]
    x, total = (device.from_host(np.full(3, value, "float32")) for value in (2, 0))

    def work():
        total[...] = total + x * x

    def capture_and_replay():
        replay = device.capture(work)
        replay()
        x[...] = 3
        replay()

    with device.activate():
        device.launch(capture_and_replay, (), 0)
    device.compute.record().synchronize()
    np.testing.assert_array_equal(device.to_host(total), [13, 13, 13])


@stand_in
@pytest.mark.parametrize("stream", ["compute", "uploads", "downloads"])
def test_the_stand_in_notices_any_missing_wait(two, monkeypatch, stream):
    session = two.session(relay())
    for device in list(session.executor.resources.devices.values())[1:]:
        monkeypatch.setattr(getattr(device, stream), "wait_event", lambda event: None)
        monkeypatch.setattr(device.compute, "record", unheard(device.compute.record))
    with pytest.raises(errors.InternalError, match="race"):
        session.run("z", {"x": np.ones((3, 4), "float32")})
    gc.collect(0)
    strict_cuda.faults.clear()


def unheard(record):
    """Another thread's wait at the end of its part must not order the work by luck."""

    def record_unheard(timed=False):
        event = record(timed)
        event.synchronize = lambda: None
        return event

    return record_unheard
