import itertools
import json
from dataclasses import replace

import numpy as np
import pytest

import workbench as wb
from tests.support.steady import use_steady_costs
from workbench.examples._gallery import GALLERY
from workbench.prediction.curves import Curve, Sweep
from workbench.prediction.resizing import axis_lengths, resized
from workbench.prediction.sweep import Step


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
        ((1, 400, 400, 400), 20, "beats CPU from a size of about 20."),
        ((1, 1, 1, 1), 1, "beats CPU at every size."),
        ((1, 1, 1e3, 1e7), None, "beats CPU only below a size of about 320."),
        ((1e7, 1e7, 1e7, 1e7), None, "does not beat CPU at size 1,000."),
    ],
)
def test_the_crossover_is_where_a_lead_begins_that_lasts(gpu, size, words):
    times = sweep_of((2, 100, 1e4, 1e6), gpu)
    assert times.crossover("<b>") == pytest.approx(size)
    assert repr(times).endswith(f"<b> (predicted) {words}")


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
    old = axis_lengths(graph, feeds)[0]
    names = [node.name for node in graph if "/" not in node.name]
    step = resized(Step(graph, names, feeds), old, 7)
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
    assert axis_lengths(g, {}) == [4, 3, 2]
    with pytest.raises(wb.errors.InvalidArgumentError, match="With 5 in place of 2, 'flat'"):
        resized(Step(g, "y", {}), 2, 5)
    g.remove("flat")
    y = wb.Session(resized(Step(g, "y", {}), 2, 5).graph).run("y")
    np.testing.assert_array_equal(y, np.full((3, 5), 4))
