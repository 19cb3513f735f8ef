"""Live bytes, on spans and graphs small enough to count by hand."""

import json

import numpy as np
import pytest

import workbench as wb
from workbench.errors import FailedPreconditionError, InvalidArgumentError
from workbench.trace.span import Buffer, Span
from workbench.views import memory as memory_module
from workbench.views.timeline import timeline_document

CPU = "/job:localhost/replica:0/task:0/device:CPU:0"
X = np.ones((128, 128), "float32")
SIZE = X.nbytes


def span(name, start, end, *buffers, step=0):
    return Span(name, "op", CPU, "ops", step, start, end - start, buffers=buffers)


def alive(usage):
    return sorted((buffer.name, buffer.role, buffer.nbytes) for buffer in usage.alive)


def traced(program, shape=X.shape, feed=X, **options):
    with wb.Graph() as g:
        y = program(wb.placeholder("float32", shape, name="x"))
    with wb.Session(g, **options) as session:
        return session.trace(y, {"x": feed}, steps=2)


def products(x):
    """A product cannot write over its input, so two are alive at a time."""
    for name in "abc":
        x = wb.matmul(x, x, name=name)
    return x


def by_hand():
    weights = Buffer(0, CPU, "w", 100, "constant", from_start=True, to_end=True)
    fed = Buffer(1, CPU, "x", 7000, "feed", from_start=True, to_end=True)
    a, b = Buffer(2, CPU, "a", 30), Buffer(3, CPU, "b", 50)
    c = Buffer(4, CPU, "c", 8, to_end=True)
    return wb.Trace(
        [
            span("x", 0, 5, fed),
            span("a", 10, 20, a),
            span("b", 20, 30, weights, a, b),
            span("c", 30, 40, b, c),
            span("fetch", 45, 50),
        ]
    )


def test_a_buffer_lives_from_its_first_span_to_its_last():
    trace = by_hand()
    usage = trace.memory()["CPU:0"]
    assert usage.times_ns == (0, 10, 20, 30, 40, 50)
    assert usage.live_bytes == (100, 130, 180, 158, 108, 108)
    assert (usage.peak_bytes, usage.peak_ns, usage.during, usage.fed_bytes) == (180, 20, "b", 7000)
    assert [buffer.name for buffer in usage.alive] == ["w", "b", "a"]
    assert trace.peak_bytes == {CPU: 180}
    assert list(trace.memory().figure().data[0].y) == [*usage.live_bytes, None]


def test_steps_in_turn_are_counted_by_themselves_and_the_highest_is_shown():
    sizes = [10, 30, 20]
    trace = wb.Trace(
        span("a", 9 * i, 9 * i + 9, Buffer(0, CPU, "a", n), step=i) for i, n in enumerate(sizes)
    )
    memory = trace.memory()
    assert [usage.peak_bytes for usage in memory.steps] == sizes
    assert (memory[CPU].step, memory[CPU].peak_bytes) == (1, 30)
    with pytest.raises(KeyError, match=r"only on \['CPU:0'\]"):
        memory["GPU:0"]


def test_names_stay_text():
    memory = wb.Trace([span("<b>", 0, 1, Buffer(0, CPU, "<i>", 8))]).memory()
    page = memory._repr_html_()
    assert "during &lt;b&gt;" in page
    assert 'pre-wrap">&lt;i&gt;</td>' in page


def test_the_document_thins_a_long_curve_and_keeps_its_peak(monkeypatch):
    monkeypatch.setattr(memory_module, "MAX_POINTS", 10)
    sizes = [999 if i == 37 else 1 + i % 2 for i in range(100)]
    trace = wb.Trace(span(f"n{i}", i, i + 1, Buffer(i, CPU, "t", n)) for i, n in enumerate(sizes))
    memory = timeline_document(trace)["memory"]
    (curve,), (peak,) = memory["curves"], memory["peaks"]
    assert len(curve["times"]) == len(curve["bytes"]) <= 11
    assert (max(curve["bytes"]), curve["peakTime"], peak["during"]) == (999, 37, "n37")


@pytest.mark.parametrize("shape", [X.shape, (None, None)])
def test_a_tensor_is_dropped_after_its_last_reader(shape):
    usage = traced(products, shape).memory()["CPU:0"]
    assert (usage.peak_bytes, usage.during, usage.fed_bytes) == (2 * SIZE, "b", SIZE)
    assert alive(usage) == [("a", "tensor", SIZE), ("b", "tensor", SIZE)]
    assert usage.live_bytes[-1] == SIZE


def test_a_buffer_that_is_written_over_counts_once():
    trace = traced(lambda x: np.tanh(np.sin(wb.op("Exp", x, name="first"))))
    assert alive(trace.memory()["CPU:0"]) == [("first", "tensor", SIZE)]


def test_a_view_counts_nothing_and_keeps_all_of_its_source_alive():
    def program(x):
        rows = wb.op("Exp", x, name="whole").T[:2]
        return wb.matmul(rows, x, name="y")

    usage = traced(program).memory()["CPU:0"]
    computed = [entry for entry in alive(usage) if entry[1] != "constant"]  # the slice's bounds
    assert computed == [("whole", "tensor", SIZE), ("y", "tensor", 2 * 128 * 4)]


def test_a_feed_counts_only_if_it_has_to_be_converted():
    usage = traced(lambda x: wb.matmul(x, x, name="y"), feed=X.astype("float64")).memory()["CPU:0"]
    assert alive(usage) == [("x", "converted feed", SIZE), ("y", "tensor", SIZE)]
    assert usage.fed_bytes == 0


def test_constants_and_variables_are_there_all_the_time():
    def program(x):
        return wb.matmul(x @ wb.constant(X, name="c"), wb.variable(X, name="v"), name="y")

    usage = traced(program).memory()["CPU:0"]
    assert (usage.live_bytes[0], usage.peak_bytes) == (2 * SIZE, 4 * SIZE)
    assert {("c", "constant", SIZE), ("v", "variable", SIZE)} < set(alive(usage))


def on_a_gpu(x):
    with wb.device("gpu:0"):
        y = wb.matmul(x, x, name="y")
    return wb.matmul(y, y, name="z")


def test_a_copy_counts_on_the_device_that_receives_it():
    memory = traced(on_a_gpu, emulate=True, gpus=1).memory()
    assert alive(memory["GPU:0"]) == [("x", "copy", SIZE), ("y", "tensor", SIZE)]
    assert alive(memory["CPU:0"]) == [("y", "copy", SIZE), ("z", "tensor", SIZE)]


def test_a_saved_trace_has_the_same_memory(tmp_path):
    trace = traced(on_a_gpu, emulate=True, gpus=1)
    trace.save(path := tmp_path / "trace.json")
    assert wb.load_trace(path).memory().steps == trace.memory().steps


@pytest.mark.parametrize(
    "damage",
    [{"buffers": [Buffer(0, CPU, "a", -1)._asdict()]}, {"fed_shapes": {"x": [2, -1]}}],
)
def test_a_file_with_a_negative_size_is_refused(tmp_path, damage):
    by_hand().save(path := tmp_path / "trace.json")
    content = json.loads(path.read_text())
    content["workbench"] |= damage
    path.write_text(json.dumps(content))
    with pytest.raises(InvalidArgumentError, match="negative size"):
        wb.load_trace(path)


def test_a_file_without_buffers_opens_and_says_what_memory_needs(tmp_path):
    by_hand().save(path := tmp_path / "trace.json")
    content = json.loads(path.read_text())
    del content["workbench"]["buffers"]
    for event in content["traceEvents"]:
        event["args"].pop("buffers", None)
    path.write_text(json.dumps(content))
    with pytest.raises(FailedPreconditionError, match=r"session\.trace"):
        wb.load_trace(path).memory()


def test_a_remote_session_counts_as_a_local_one(server):
    usage = traced(products, target=server.target).memory()["CPU:0"]
    assert alive(usage) == [("a", "tensor", SIZE), ("b", "tensor", SIZE)]


def test_each_task_of_a_cluster_has_its_own_memory(cluster):
    def program(x):
        with wb.device("/task:0"):
            a = wb.matmul(x, x, name="a")
        with wb.device("/task:1"):
            return wb.matmul(a, a, name="b")

    memory = traced(program, target=cluster.target).memory()
    assert {usage.device.task: alive(usage) for usage in memory.values()} == {
        0: [("a", "tensor", SIZE)],
        1: [("a", "copy", SIZE), ("b", "tensor", SIZE)],
    }


def test_other_programs_traces_say_what_memory_and_a_roofline_need(corpus):
    paths = sorted((corpus / "traces").glob("tf*"))
    assert paths
    for trace in map(wb.load_trace, paths):
        assert trace.peak_bytes == {}
        assert "memory" not in timeline_document(trace)
        for analysis in (trace.memory, trace.roofline):
            with pytest.raises(FailedPreconditionError, match=r"graph.*session\.trace"):
                analysis()


@pytest.mark.parametrize("device", ["cpu:0", "gpu:0"])
def test_training_keeps_one_activation_a_layer_even_if_the_batch_size_is_open(device):
    batch = np.ones((4000, 16), "float32")

    def peak(depth):
        with wb.Graph() as g, wb.device(device):
            h = x = wb.placeholder("float32", (None, 16))
            for _ in range(depth):
                h = wb.relu(h @ wb.variable(np.eye(16, dtype="f")) + wb.variable(batch[0]))
            step = wb.SGD().minimize(np.sum(h))
        with wb.Session(g, gpus=1, emulate=True) as session:
            return max(session.trace([], {x: batch}, targets=step).peak_bytes.values())

    assert (peak(6) - peak(2)) / batch.nbytes == pytest.approx(4, abs=0.1)


def test_steps_that_run_side_by_side_are_added_up_but_share_their_constants():
    def step(number, start, nbytes):
        cpu = "/device:CPU:0"
        kept = Buffer(0, cpu, "w", 1000, "constant", from_start=True, to_end=True)
        fed = Buffer(1, cpu, "x", 7, "feed", from_start=True)
        buffers = kept, fed, Buffer(2, cpu, "y", nbytes)
        return wb.Span("y", "op", cpu, "ops", number, start, 10, buffers=buffers)

    trace = wb.Trace([step(0, 0, 100), step(1, 5, 20), step(2, 15, 3)])
    first, second, alone = trace.memory().steps
    assert (first.times_ns, first.live_bytes) == ((0, 5, 10), (1100, 1120, 1020))
    assert (second.times_ns, second.live_bytes) == ((5, 10, 15), (1120, 1020, 1000))
    assert [buffer.nbytes for buffer in first.alive] == [1000, 100, 20]
    assert (alone.peak_bytes, first.fed_bytes, [*trace.peak_bytes.values()]) == (1003, 7, [1120])
