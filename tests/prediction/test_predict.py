"""`session.predict` against real traces, and its estimates against the data sheets."""

import json
from collections import Counter

import numpy as np
import pytest

import workbench as wb
from workbench.analysis.prediction import op_times, trial_runs
from workbench.analysis.prediction.predictor import Predictor
from workbench.analysis.prediction.result import Prediction
from workbench.analysis.spans import rows_of
from workbench.errors import FailedPreconditionError, InvalidArgumentError, UnimplementedError
from workbench.examples.mlp import mlp_training
from workbench.views.outputs import PICTURE_TYPE, snapshot_of

X = {"x": np.linspace(-1, 1, 24, dtype="float32").reshape(4, 6)}
IDEAL = {"float32_tflops": 1, "memory_gb_s": 100, "link_gb_s": 1, "efficiency": 1, "latency_us": 0}


@pytest.fixture(autouse=True)
def few_steps(monkeypatch):
    monkeypatch.setattr(trial_runs, "_MAX_STEPS", 3)


def awkward_graph():
    """It has something for every pass, shapes that only a step finds, and a control edge."""
    with wb.Graph() as g:
        x = wb.placeholder("float32", (None, 6), name="x")
        w = wb.variable(np.eye(6, dtype="float32"), name="w")
        h = np.tanh(x @ w.T + wb.constant(2, "float32") * 3)
        twice = np.exp(h) + np.exp(h) + wb.op("Neg", -h) ** 2
        with wb.control_dependencies([wb.assign(w, w * 1)]):
            total = np.sum(twice, axis=0) + np.sqrt(x * x).sum() + np.sqrt(h * h).sum()
        where = wb.op("Where", x > 0, name="where")
    return g, [total, where + 1, h]


def work(trace):
    """All that a step's spans say, but for their times. Clusters are numbered as they are met."""
    return Counter(
        (s.op == "_Cluster" or s.name, s.kind, s.device, s.lane, s.nbytes, s.nodes, s.direction)
        for s in trace.spans
        if s.kind not in ("plan", "compile")
        and not (s.kind in ("wait", "copy") and "cluster" in s.name)
    )


def buffers(trace):
    """Unlike the peak, these do not depend on when a copy arrives."""
    return Counter((s.name, s.kind, b) for s in trace.spans for b in s.buffers)


@pytest.mark.parametrize("options", [{}, {"optimize": False}, {"jit": True}])
def test_a_prediction_has_the_spans_of_the_step_that_then_runs(options, rng):
    g, fetches = awkward_graph()
    with wb.Session(g, cpus=2, gpus=2, emulate=True, **options) as session:
        for _ in range(2 if options else 6):
            choices = Predictor(session.executor, fetches, X).choices
            placement = {n: d for c in choices for d in [rng.choice(c.devices)] for n in c.nodes}
            prediction = session.predict(fetches, X, placement=placement)
            for name, device in placement.items():
                g.place(name, device)
            trace = session.trace(fetches, X)
            assert work(prediction) == work(trace)
            assert prediction.devices == trace.devices
            assert options.get("jit") or buffers(prediction) == buffers(trace)
            assert all(s.duration_ns > 0 for s in prediction.spans if s.kind in ("op", "copy"))


@pytest.mark.parametrize("options", [{}, {"scoped_allocator": True}])
def test_data_parallel_training(other, options):
    training = mlp_training(["cpu:0", other.device])
    session = other.session(training.graph, **options)
    prediction = session.predict(training.loss, targets=training.step)
    assert work(prediction) == work(session.trace(training.loss, targets=training.step))


def test_no_span_starts_before_its_input_exists_or_overlaps_one_on_its_lane():
    with wb.Graph() as g:
        y = wb.placeholder("float32", (4, 6), name="x")
        for index, device in enumerate(["gpu:0", "gpu:1", "cpu:1", "gpu:0", "cpu:0", "cpu:1"]):
            g.place(y := wb.op("Tanh", y, name=f"t{index}"), device)
    for gpu in (None, "T4"):
        spans = wb.Session(g, cpus=2, gpus=2, emulate=True).predict(y, X, gpu=gpu).spans
        assert set(rows_of(spans)) == {0}
        chain, free_from = [s for s in spans if s.kind in ("op", "copy")], {}
        assert [s.name for s in chain if s.kind == "op"] == [f"t{index}" for index in range(6)]
        for lane, span in [("chain", s) for s in chain] + [((s.device, s.lane), s) for s in spans]:
            assert span.start_ns >= free_from.get(lane, 0)
            free_from[lane] = span.start_ns + span.duration_ns


def test_an_op_takes_the_median_of_its_measured_times(monkeypatch):
    def with_known_times(plan, values):
        steps = trial_runs.warm_steps(plan, values)[:3]
        times = {"a": (10, 30, 9000), "b": (700, 500, 600)}
        return [
            [span._replace(duration_ns=times.get(span.name, (5, 5, 5))[index]) for span in spans]
            for index, spans in enumerate(steps)
        ]

    monkeypatch.setattr(op_times, "warm_steps", with_known_times)
    with wb.Graph() as g:
        y = wb.op("Exp", wb.op("Neg", wb.placeholder("float32", name="x"), name="a"), name="b")
    prediction = wb.Session(g).predict(y, X, steps=2)
    assert prediction.step_ns == 5 + 30 + 600 + 5
    assert [(s.step, s.start_ns) for s in prediction.spans if s.name == "b"] == [(0, 35), (1, 675)]
    steps = [(0, 99_999, True), (1, 300, False), (2, 320, False), (3, 900, False)]
    measured = wb.Trace(wb.Span("b", "op", "CPU:0", "ops", n, 0, ns, cold=c) for n, ns, c in steps)
    assert prediction.error(measured) == 1


def test_predicting_leaves_the_session_as_it_was():
    with wb.Graph() as g:
        count = wb.variable(np.float32(0), name="count")
        fetches = [wb.assign(count, count + 1), wb.random_uniform((3,), seed=1)]
    session, untouched = wb.Session(g, emulate=True), wb.Session(g, emulate=True)
    for _ in range(2):
        with wb.DeviceTracer() as tracer:
            prediction = session.predict(fetches, placement={count: "gpu:0"})
        assert not tracer.collect().spans
        assert prediction.placement["count"].type == "GPU" and g["count"].device == ""
        assert prediction.graph["count"].device == "/device:GPU:0" and prediction.result is None
        np.testing.assert_equal(session.run(fetches), untouched.run(fetches))


def test_ops_are_timed_on_the_values_that_variables_have():
    with wb.Graph() as g:
        v = wb.variable(np.zeros(5, "float32"), name="v")
        found, fill = wb.op("Where", v > 0, name="found"), wb.assign(v, np.ones(5, "float32"))
    session = wb.Session(g)
    session.run(fill)
    assert [s.nbytes for s in session.predict(found).spans if s.name == "found"] == [5 * 8]


def test_ops_are_measured_again_for_new_shapes_or_nodes_but_not_after_a_move(monkeypatch):
    runs = []
    monkeypatch.setattr(
        op_times, "warm_steps", lambda *a: runs.append(1) or trial_runs.warm_steps(*a)
    )
    with wb.Graph() as g:
        y = wb.op("Tanh", x := wb.placeholder("float32", name="x"), name="y")
    session = wb.Session(g, cpus=2)
    moved = session.predict(y, X, placement={"y": "cpu:1"})
    g.place(y, "cpu:1")
    assert session.predict(y, X).spans == moved.spans and len(runs) == 1
    session.predict(y, {"x": [1, 2]})
    assert len(runs) == 2
    g.remove(y)
    with g:
        wb.op("Exp", x, name="y")
    assert "Exp" in {span.op for span in session.predict("y", X).spans} and len(runs) == 3


def test_ops_are_measured_again_for_other_values_of_feeds_and_variables():
    with wb.Graph() as g:
        x, limit = wb.placeholder("float32", (5,), name="x"), wb.variable(np.float32(0))
        found, raise_limit = wb.op("Where", x > limit, name="found"), wb.assign(limit, limit + 3)
    session = wb.Session(g)

    def selected(values):
        spans = session.predict(found, {x: values}).spans
        return next(span.nbytes for span in spans if span.name == "found") // 8

    session.run(limit)
    assert (selected([1, 0, 0, 0, 0]), selected([1, 2, 3, 4, 5])) == (1, 5)
    session.run(raise_limit)
    assert selected([1, 2, 3, 4, 5]) == 2


def test_what_a_busy_machine_measured_is_forgotten_after_a_minute(monkeypatch):
    now, slowdown = [0], [1000]

    def under_load(plan, values):
        steps = trial_runs.warm_steps(plan, values)
        return [[span._replace(duration_ns=slowdown[0]) for span in spans] for spans in steps]

    monkeypatch.setattr(op_times, "warm_steps", under_load)
    monkeypatch.setattr(op_times, "monotonic", lambda: now[0])
    with wb.Graph() as g:
        y = -wb.placeholder("float32", name="x")
    session = wb.Session(g)
    assert session.predict(y, X).step_ns == 3000
    slowdown[0] = 10
    assert session.predict(y, X).step_ns == 3000
    now[0] = 61
    assert session.predict(y, X).step_ns == 30


def on_absent(gpu, dtype="float32", n=200, **options):
    with wb.Graph() as g:
        x = wb.placeholder(dtype, (None, n), name="x")
        with wb.device("gpu:0"):
            y = wb.op("Neg", wb.op("Tanh", wb.matmul(x, x, name="product"), name="tanh"))
    return wb.Session(g, gpus=0, **options).predict(y, {x: np.zeros((n, n), dtype)}, gpu=gpu)


def durations(prediction, kind):
    return [span.duration_ns for span in prediction.spans if span.kind == kind]


def test_an_absent_gpu_follows_its_roofline():
    prediction = on_absent(IDEAL)
    product, pass_over_memory = 2 * 200**3 / 1e3, 2 * 4 * 200**2 / 100
    expected = [product, pass_over_memory, pass_over_memory]
    assert durations(prediction, "op") == pytest.approx(expected, abs=1)
    assert durations(prediction, "copy") == pytest.approx([4 * 200**2] * 2, abs=1)
    assert durations(prediction, "launch")[1:] == pytest.approx([10_000] * 3, abs=1)
    assert prediction.step_ns > sum(expected) + 2 * 4 * 200**2
    assert durations(on_absent(IDEAL, "float64"), "op")[0] == pytest.approx(32 * product, abs=1)


def test_fusing_on_an_absent_gpu_saves_a_pass_over_memory():
    prediction = on_absent(IDEAL, jit=True)
    product, pass_over_memory = 2 * 200**3 / 1e3, 2 * 4 * 200**2 / 100  # cuBLAS, and one kernel
    assert durations(prediction, "op") == pytest.approx([product + pass_over_memory], abs=1)
    assert durations(prediction, "launch")[1:] == pytest.approx([2 * 10_000], abs=1)


@pytest.mark.parametrize(
    ("function", "elements"),
    [
        (lambda x: np.exp(x) / np.exp(x).sum(axis=1, keepdims=True), 2 * 64 * 64),
        (lambda x: np.tanh(x[:16]) + 1, 2 * 16 * 64),
        (lambda x: x * x.sum(axis=0)[:, None], (64 + 1) * 64 + (2 * 64 + 1) * 64),
    ],
)
def test_a_fused_kernel_moves_only_what_enters_and_leaves_it(function, elements):
    with wb.Graph() as g:
        x = wb.placeholder("float32", (64, 64))
        with wb.device("gpu:0"):
            y = function(x)
    slow_memory = IDEAL | {"memory_gb_s": 1}
    prediction = wb.Session(g, jit=True).predict(y, {x: np.ones((64, 64))}, gpu=slow_memory)
    assert sum(durations(prediction, "op")) == pytest.approx(4 * elements, abs=2)


@pytest.mark.parametrize(("name", "tflops"), [("t4", 8.1), ("A100", 19.5), ("NVIDIA H100", 67)])
def test_a_named_gpu_is_labelled_with_its_figures(name, tflops):
    prediction = on_absent(name, n=400)
    expected = 3000 + 2 * 400**3 / (0.75 * tflops * 1e3)
    assert durations(prediction, "op")[0] == pytest.approx(expected, abs=1)
    assert {span.timing for span in prediction.spans} == {"predicted"}
    assert prediction.devices[1].label == f"GPU:0 (predicted {prediction.gpu.name})"
    assert f"{tflops} TFLOP/s in float32" in str(prediction) and "Nothing ran" in str(prediction)


def test_the_assumptions_say_what_a_reader_would_miss():
    assert "would not fit" in str(on_absent(IDEAL | {"memory_gb": 1e-4}))
    assert "would not fit" not in str(on_absent(IDEAL | {"memory_gb": 1e-3}))
    assert "soft placement chose CPU:0" in str(on_absent(None))
    with wb.Graph() as g:
        y = -wb.placeholder("float32", name="x")
    assert "No node is placed on the T4" in str(wb.Session(g).predict(y, X, gpu="T4"))


def test_it_is_labelled_wherever_it_is_shown_or_saved(tmp_path):
    prediction = on_absent("T4")
    prediction.save(tmp_path / "guess.json")
    loaded = wb.load_trace(tmp_path / "guess.json")
    assert isinstance(prediction, Prediction) and loaded.spans == prediction.spans
    for trace in (prediction, loaded):
        bundle = trace._repr_mimebundle_()
        figure, picture = json.dumps(bundle["application/vnd.plotly.v1+json"]), bundle[PICTURE_TYPE]
        assert "predicted, not measured" in figure and "were not measured" in picture
        for words in ("GPU:0 (predicted T4)", "8.1", "TFLOP/s"):
            assert words in figure and words in picture
        timeline = snapshot_of(trace)["documents"]["timeline"]
        assert timeline["assumptions"] == list(prediction.assumptions)


def test_a_gpus_name_stays_text_in_pictures():
    bundle = on_absent(IDEAL | {"name": "<img>"})._repr_mimebundle_()
    for shown in (json.dumps(bundle["application/vnd.plotly.v1+json"]), bundle[PICTURE_TYPE]):
        assert "&lt;img&gt;" in shown and "<img" not in shown


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"gpu": "RTX 9090"}, "Name one of T4, A100, H100, or give your own"),
        ({"gpu": True}, "no figures for gpu=True"),
        ({"gpu": {"float32_tflops": 1}}, "need 'memory_gb_s'"),
        ({"gpu": IDEAL | {"flops": 1}}, "have no 'flops'"),
        ({"gpu": IDEAL | {"memory_gb_s": 3e12}}, "memory_gb_s must be .* unit"),
        ({"gpu": IDEAL | {"link_gb_s": float("nan")}}, "link_gb_s must be"),
        ({"gpu": IDEAL | {"link_gb_s": None}}, "link_gb_s must be"),
        ({"gpu": IDEAL | {"efficiency": 75}}, "efficiency must be a number from 1e-06 to 1,"),
        ({"placement": {"y": "gpu:0"}}, "the devices are CPU:0. Give gpu='T4'"),
        ({"placement": {"y": "fast"}}, "not a device name"),
        ({"placement": {"y": ["cpu:0"]}}, "named by a string"),
        ({"placement": "gpu:0"}, "A placement is a dict"),
        ({"steps": 0}, "steps must be"),
        ({"feeds": {}}, "needs a value for 'x'"),
        ({"feeds": {"x": [1, 2, 3]}}, r"has shape \(3,\), but needs \(2,\)"),
    ],
)
def test_bad_arguments(arguments, message):
    with wb.Graph() as g:
        y = wb.op("Neg", wb.placeholder("float32", (2,), name="x"), name="y")
    with pytest.raises(InvalidArgumentError, match=message):
        wb.Session(g, gpus=0).predict(y, **{"feeds": {"x": [1, 2]}} | arguments)


def test_a_closed_or_remote_session_says_why_it_cannot_predict(server):
    with wb.Graph() as g:
        y = -wb.placeholder("float32", name="x")
    with wb.Session(g, server.target) as remote, pytest.raises(UnimplementedError, match="local"):
        remote.predict(y, X)
    with wb.Session(g) as closed:
        closed.predict(y, X)
    with pytest.raises(FailedPreconditionError, match="closed"):
        closed.predict(y, X)
