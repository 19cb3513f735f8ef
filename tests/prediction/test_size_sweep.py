import itertools
import json
import re
from dataclasses import replace

import numpy as np
import pytest

import workbench as wb
from tests.support.steady import use_steady_costs
from workbench.analysis.prediction import resizing
from workbench.analysis.prediction.curves import Curve, Sweep, verdicts_of
from workbench.analysis.prediction.resizing import Axis, Resizer, Workload
from workbench.api.sweep import Line, sweep_axis
from workbench.examples.gallery import GALLERY
from workbench.examples.mlp import mlp_training


@pytest.fixture(autouse=True)
def steady(monkeypatch):
    use_steady_costs(monkeypatch)


def square(n):
    x = wb.placeholder("float32", (n, n), name="x")
    return wb.op("Tanh", wb.matmul(x, x, name="product"), name="y")


def sweep_of(cpu, gpu):
    return Sweep(
        (1, 10, 100, 1000), {"CPU": Curve(cpu, "measured"), "<b>": Curve(gpu, "predicted")}
    )


@pytest.mark.parametrize(
    ("gpu", "size", "words"),
    [
        ((400, 400, 400, 400), 20, "beats CPU from a size of about 20."),
        (
            (1, 400, 400, 400),
            20,
            "beats CPU below a size of about 2.2, and from a size of about 20.",
        ),
        ((4, 50, 5e3, 2e6), None, "beats CPU only between sizes of about 3.2 and 320."),
        ((4, 100.1, 1, 1), 10.0025, "beats CPU from a size of about 10.002."),
        ((2, 100, 1e4, 1e6), None, "is within 10% of CPU at every size."),
        ((2, 99, 1.01e4, 0.97e6), 176.2847, "is within 10% of CPU at every size."),
        ((1, 1, 1, 1), 1, "beats CPU at every size."),
        ((1, 1, 1e3, 1e7), None, "beats CPU only below a size of about 320."),
        ((1e7, 1e7, 1e7, 1e7), None, "does not beat CPU at any of these sizes."),
    ],
)
def test_the_crossover_is_where_a_lead_begins_that_lasts(gpu, size, words):
    times = sweep_of((2, 100, 1e4, 1e6), gpu)
    assert times.crossover("<b>") == (size and pytest.approx(size, rel=1e-4))
    assert repr(times).endswith(f"<b> (predicted) {words}")


def test_the_sentence_agrees_with_the_plot_at_every_point(rng):
    sizes = tuple(2**power for power in range(2, 9))
    for _ in range(300):
        cpu, gpu = (tuple(rng.choice([10, 30, 31, 900], len(sizes))) for _ in range(2))
        curves = {"CPU": Curve(cpu, "measured"), "GPU": Curve(gpu, "measured")}
        (said,) = verdicts_of(Sweep(sizes, curves))
        below = [size for size, a, b in zip(sizes, cpu, gpu, strict=True) if b < a]
        if "within 10%" in said:
            np.testing.assert_allclose(gpu, cpu, rtol=0.1)
        elif "on and off" in said:
            assert f"at {len(below)} of 7 sizes" in said
        else:
            number = r"(\d+\.?\d*)"
            ranges = re.findall(f"between sizes of about {number} and {number}", said)
            ranges += [(0, end) for end in re.findall(f"below a size of about {number}", said)]
            ranges += [(start, 1e9) for start in re.findall(f"from a size of about {number}", said)]
            ranges += [(0, 1e9)] * ("at every size" in said)
            assert [n for n in sizes if any(float(a) < n < float(b) for a, b in ranges)] == below


@pytest.mark.parametrize("gpu", [None, "T4"])
def test_a_placement_does_not_beat_itself(gpu):
    placements = {"as built": {}, "cpu": "cpu:0", "best": "suggested"}
    times = wb.sweep(square, [2, 4], placements=placements, gpu=gpu, gpus=0, progress=False)
    assert len({curve.times_ns for curve in times.curves.values()}) == 1
    assert "beats" not in repr(times)


def test_dollar_signs_in_a_plot_are_not_tex():
    times = sweep_of((1, 2, 3, 4), (4, 3, 2, 1))
    priced = replace(
        times, curves=dict(zip(["$1 or $2", "$3"], times.curves.values(), strict=True))
    )
    span = wb.Span("$x$", "op", "/device:CPU:0", "ops", start_ns=0, duration_ns=5)
    for shown in (priced, wb.Trace([span])):
        figure = json.dumps(shown._repr_mimebundle_()["application/vnd.plotly.v1+json"])
        assert "&#36;" in figure and "$" not in figure


def test_the_plot_says_what_is_predicted_and_keeps_names_as_text():
    times = sweep_of((1, 2, 3, 4), (4, 3, 2, 1))
    figure = times.figure()
    assert [(line.name, line.line.dash, line.y) for line in figure.data] == [
        ("CPU (measured)", "solid", (1, 2, 3, 4)),
        ("&lt;b&gt; (predicted)", "dash", (4, 3, 2, 1)),
    ]
    assert "<b>" not in str(times._repr_mimebundle_()["application/vnd.plotly.v1+json"])
    with pytest.raises(wb.errors.NotFoundError, match="There are: CPU, <b>"):
        times.crossover("T4")


def test_a_gpu_loses_on_small_matrices_and_wins_on_large():
    slow_to_start = {"float32_tflops": 1e4, "memory_gb_s": 1e5, "link_gb_s": 1e3, "launch_us": 100}
    sizes, placements = np.array([256.0, 128, 128]), {"as built": {}, "all": "gpu:0"}
    times = wb.sweep(square, sizes, placements=placements, gpu=slow_to_start, progress=False)
    assert times.sizes == (128, 256)
    assert 128 < times.crossover("all, custom GPU") < 256
    assert "Nothing ran on the custom GPU" in repr(times)
    assert "Nothing ran on the custom GPU" in times.figure().layout.annotations[0].text


def test_each_curve_runs_where_it_says_and_is_labelled_so():
    placements = {"cpu": "cpu:0", "gpu": "gpu:0", "part": {"y": "gpu:0"}, "as built": {}}
    with wb.DeviceTracer() as tracer:
        times = wb.sweep(square, [4], placements=placements, emulate=True, gpus=1, progress=False)
    steps = {}
    for span in tracer.collect().spans:
        if span.kind == "op" and span.name in ("product", "y"):
            steps.setdefault(span.step, []).append(span.device.type)
    assert [where for where, _ in itertools.groupby(steps.values())] == [
        ["CPU", "CPU"],
        ["GPU", "GPU"],
        ["CPU", "GPU"],
        ["CPU", "CPU"],
    ]
    on_gpu = "emulated" if any(d.emulated for d in tracer.collect().devices) else "measured"
    assert [c.timing for c in times.curves.values()] == ["measured", on_gpu, on_gpu, "measured"]


def test_the_suggested_curve_is_never_above_the_others():
    placements = {"all": "gpu:0", "best": "suggested"}
    times = wb.sweep(square, [4, 256], placements=placements, gpu=["T4", "H100"], progress=False)
    for gpu in ("T4", "H100"):
        best, everything = (times.curves[f"{name}, {gpu}"].times_ns for name in ("best", "all"))
        assert np.all(np.array(best) <= 1.01 * np.array(everything))


def test_the_bar_counts_every_point(monkeypatch):
    counted = []
    monkeypatch.setattr("tqdm.auto.tqdm.update", lambda bar: counted.append(bar.total))
    wb.sweep(square, [2, 3, 4], cpus=2, gpus=0)
    assert counted == [6] * 6


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"sizes": []}, "positive numbers"),
        ({"sizes": 8}, "positive numbers"),
        ({"sizes": [4, float("nan")]}, "positive numbers"),
        ({"sizes": itertools.count(1)}, "from 1 to 1,000"),
        ({"build": wb.Graph()}, "functions of the size"),
        ({"build": lambda n: None}, "return what to fetch"),
        ({"build": lambda n: wb.placeholder("int8", (None, n), name="x")}, "'x' has no full shape"),
        ({"placements": ["cpu:0"]}, "a dict from each curve's name"),
        ({"placements": {"a": 0}}, "'a' is of type int"),
        ({"placements": {"a": "gpu:0"}}, "no /device:GPU:0 to run on"),
        ({"gpu": ["T4", "t4"]}, "have one name"),
    ],
)
def test_what_is_refused(arguments, words):
    with pytest.raises(wb.errors.InvalidArgumentError, match=words):
        wb.sweep(**{"build": square, "sizes": [4], "gpus": 0, "progress": False} | arguments)


def test_given_feeds_are_used_and_an_error_names_its_size():
    def pick(n):
        return wb.op("GatherV2", np.arange(5), wb.placeholder("int32", name="i"), 0)

    with pytest.raises(wb.errors.InvalidArgumentError) as caught:
        wb.sweep(pick, [4, 5], feeds=lambda n: {"i": n}, gpus=0, progress=False)
    assert "This was at size 5 of the sweep." in caught.value.__notes__


@pytest.mark.parametrize("name", sorted(GALLERY.keys() - {"square-root"}))
def test_the_gallerys_graphs_run_at_another_size(name):
    graph = GALLERY[name].graph()
    feeds = {tensor: np.float32(value) for tensor, value in GALLERY[name].feeds.items()}
    names = [node.name for node in graph if "/" not in node.name]
    resizer = Resizer(Workload(graph, names, feeds))
    axis = next(axis for axis in resizer.axes() if not axis.is_batch)
    old, step = axis.length, resizer.resized(axis, 7)
    before, after = wb.Session(graph, emulate=True), wb.Session(step.graph, emulate=True)
    shapes = [
        tuple(7 if n == old else n for n in value.shape) for value in before.run(names, feeds)
    ]
    assert [value.shape for value in after.run(names, step.feeds)] == shapes


def test_variables_and_reshapes_follow_but_axes_do_not():
    with wb.Graph() as g:
        w = wb.variable(np.ones((2, 3, 4), "f"), name="w")
        wb.op("Reshape", wb.op("Sum", w, [2]), [3, 2], name="y")
        wb.op("Reshape", w, [24], name="flat")
    resizer = Resizer(Workload(g, ["y", "flat"], {}))
    assert [axis.length for axis in resizer.axes()] == [4, 3, 2]
    y, flat = wb.Session(resizer.resized(Axis(2, ("w",)), 5).graph).run(["y", "flat"])
    np.testing.assert_array_equal(y, np.full((3, 5), 4))
    assert flat.shape == (60,)


FLATTENINGS = {
    "spelled out": lambda x, n: x.reshape(n, 16),
    "open at the end": lambda x, n: x.reshape(n, -1),
    "open at the start": lambda x, n: x.reshape(-1, 16),
    "merged with the batch": lambda x, n: np.tanh(x.reshape(n * 4, 4)).reshape(n, 16),
}


@pytest.mark.parametrize("batch", [1, 4, 16])
@pytest.mark.parametrize("flatten", FLATTENINGS)
def test_the_batch_varies_alone_though_other_axes_are_as_long(flatten, batch, rng):
    w, bias, x = rng.normal(size=(16, 4)), rng.normal(size=4), rng.normal(size=(batch, 4, 4))

    def network(x):
        return FLATTENINGS[flatten](x, len(x)) @ w + wb.op("Reshape", bias, [1, 4])

    captured = wb.capture(network, x)
    resizer = Resizer(Workload(captured.graph, [captured.outputs.name], {"x": x}))
    axis = resizer.axes()[0]
    assert str(axis) == f"the batch: the first axis of x, now {batch}"
    graph, fetches, feeds, _ = resizer.resized(axis, 32)
    assert feeds["x"].shape == (32, 4, 4)
    expected = FLATTENINGS[flatten](feeds["x"], 32) @ w + bias
    np.testing.assert_allclose(wb.Session(graph).run(fetches, feeds)[0], expected)


def test_training_varies_its_points_first_and_then_trains():
    graph, loss, _, step = mlp_training()
    resizer = Resizer(Workload(graph, [loss.name], {}, [step.name]))
    axis = resizer.axes()[0]
    assert str(axis) == "every axis of length 600, as in replica0/points"
    session = wb.Session(resizer.resized(axis, 64).graph)
    first, *_, last = (session.run(loss.name, targets=step.name) for _ in range(10))
    assert last < first


def test_lenets_batch_stops_where_its_largest_activation_would_be_too_large(corpus, monkeypatch):
    monkeypatch.setattr(resizing, "_MAX_BYTES", 16 * 28 * 28 * 6 * 4)
    graph = wb.load_graph(corpus / "graphs/dl4j_lenet_frozen.pb")
    step = Workload(graph, ["output"], {"input": np.ones((1, 784), "float32")})
    axes = Resizer(step).axes()
    assert [axis.length for axis in axes] == [1, 120, 84, 16, 10, 6]
    *_, (share, times) = sweep_axis(step, axes[0], {"CPU": Line("cpu:0")}, {})
    assert (share, times.sizes) == (1, (4, 8, 16))


def test_with_no_axis_to_vary_it_says_why():
    with wb.Graph() as g:
        wb.op("Reshape", wb.placeholder("float32", (9,), name="x"), [3, 3], name="y")
    with pytest.raises(wb.errors.FailedPreconditionError, match="With 16 in place of 9, 'y'"):
        Resizer(Workload(g, ["y"], {"x": np.ones(9, "float32")})).axes()


@pytest.mark.parametrize("gpu", [None, "T4"])
def test_a_registered_device_has_a_curve_and_gets_the_ops_that_it_has_kernels_for(gpu):
    ran = set()

    @wb.register_device("SWEPT", ops=["MatMul"])
    def device(node, kernel, *inputs):
        ran.add(node.op)
        return kernel(*inputs)

    try:
        times = wb.sweep(square, [2, 4], gpu=gpu, gpus=0, progress=False)
    finally:
        device.remove()
    assert times.curves["SWEPT:0 (emulated)"].timing == "emulated" and ran == {"MatMul"}


def test_a_placement_on_an_unknown_type_of_device_is_refused():
    with pytest.raises(wb.errors.InvalidArgumentError, match="There is no /device:TPU:0"):
        wb.sweep(square, [2], placements={"TPU": "/device:TPU:0"}, progress=False)
