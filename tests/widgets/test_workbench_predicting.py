import statistics
import threading

import numpy as np
import pytest

import workbench as wb
from tests.support.outputs import unpack
from tests.support.steady import use_steady_costs
from workbench.analysis.prediction import resizing
from workbench.analysis.prediction.predictor import Predictor
from workbench.examples.mlp import mlp_training


@pytest.fixture
def bench():
    with wb.Graph() as g:
        x = wb.placeholder("float32", (8, 8), name="x")
        wb.op("Tanh", wb.matmul(x, x, name="product"), name="y")
    bench = wb.Workbench(g)
    yield bench
    bench.close()


@pytest.fixture
def ask(press, until):
    def ask(bench, field, command, **arguments):
        press(bench, command, **arguments)
        return until(bench, "prediction", lambda shown: shown[field] and shown["share"] is None)

    return ask


@pytest.fixture
def held(monkeypatch):
    """The search stops in its first simulation, until `go` is set."""
    reached, go, simulate = threading.Event(), threading.Event(), Predictor.step_ns

    def step_ns(model, placement):
        reached.set()
        assert go.wait(60)
        return simulate(model, placement)

    monkeypatch.setattr(Predictor, "step_ns", step_ns)
    yield reached, go
    go.set()


def test_a_move_is_predicted_and_a_run_gives_the_error(bench, press, ask):
    press(bench, "place", nodes=["y"], device="GPU:0")
    assert not bench._prediction_document["on"]
    predicted = ask(bench, "predicted", "predict", on=True, gpu=None)["predicted"]
    activities = predicted["timeline"]["activities"]
    assert {activity["timing"] for activity in activities} == {"predicted"}
    assert [a["name"] for a in activities if a["kind"] == "copy"] == ["product", "y"]

    bench.run(1, wait=True)
    assert bench._prediction_document["measured"]["error"] is None  # the step was cold
    bench.run(5, wait=True)
    shown = bench._prediction_document
    median = statistics.median(s["end"] - s["start"] for s in bench._timeline_document["steps"])
    assert shown["predicted"] == predicted
    assert shown["measured"]["error"] == pytest.approx(predicted["time"] / median - 1)
    assert unpack(bench._repr_mimebundle_()[0])["documents"]["prediction"] == shown

    shown = ask(bench, "predicted", "predict", on=True, gpu="A100")
    assert shown["measured"]["error"] is None  # it ran on another GPU
    press(bench, "place", nodes=["y"], device="CPU:0")
    assert ask(bench, "predicted", "prediction")["measured"] is None


@pytest.mark.parametrize("gpu", [None, "T4"])
@pytest.mark.parametrize("other", ["[[1, 2, 3]]", "[[1], [2]]"])
def test_a_run_with_another_feed_size_gives_no_error(press, ask, gpu, other):
    with wb.Graph() as g:
        np.tanh(wb.placeholder("float32", name="x"))
    bench = wb.Workbench(g, feeds={"x": [[1, 2]]})
    bench.run(4, wait=True)
    assert ask(bench, "measured", "predict", on=True, gpu=gpu)["measured"]["warmSteps"] == 3
    press(bench, "feed", tensor="x", text=other)
    assert ask(bench, "predicted", "prediction")["measured"] is None
    bench.run(4, wait=True)
    assert bench._prediction_document["measured"]["error"] is not None
    bench.close()


def test_of_a_run_whose_feed_grows_only_the_predicted_size_counts(ask):
    with wb.Graph() as g:
        x = wb.placeholder("float32", (None,), name="x")
        doubled = np.concatenate([x, x])
    bench = wb.Workbench(g, feeds={x: [1]})
    bench.feed_back(doubled, into=x)
    bench.run(1, wait=True)
    assert ask(bench, "predicted", "predict", on=True, gpu=None)["measured"] is None
    bench.run(6, wait=True)
    assert bench._prediction_document["measured"]["warmSteps"] == 1
    bench.close()


def test_a_suggestion_is_applied_and_undone(bench, press, ask, monkeypatch):
    use_steady_costs(monkeypatch)
    press(bench, "place", nodes=["y"], device="GPU:0")
    assert ask(bench, "suggestion", "suggest")["suggestion"]["moves"] == ["y"]
    press(bench, "apply_suggestion")
    assert bench.graph["y"].device == "/device:CPU:0"
    assert bench._editor_document["undo"] == "the suggested placement"
    press(bench, "edit", edit={"kind": "undo"})
    assert bench.graph["y"].device == "/device:GPU:0"
    press(bench, "apply_suggestion")
    assert "Press Suggest again" in bench._progress_document["problem"]["message"]


@pytest.mark.parametrize("interruption", ["cancel_what_if", "run", "edit"])
def test_a_search_gives_way(bench, press, held, interruption):
    reached, go = held
    press(bench, "suggest")
    assert reached.wait(60)
    assert bench._prediction_document["share"] == 0
    if interruption == "edit":
        bench.graph.place("y", "gpu:0")
    else:
        press(bench, interruption, wait=False, **{"steps": 1} if interruption == "run" else {})
    assert bench._progress_document["steps"] == 0
    go.set()
    bench.run(wait=True) if interruption != "run" else bench._background.wait()
    shown = bench._prediction_document
    assert (shown["suggestion"], shown["share"], shown["problem"]) == (None, None, None)


def test_the_sweep_offers_its_axes_and_varies_the_chosen_one(bench, press, ask, monkeypatch):
    monkeypatch.setattr(resizing, "_MAX_BYTES", 16 * 16 * 4)
    press(bench, "predict", on=False, gpu="T4")
    offered = ask(bench, "axes", "sweep")
    assert (offered["axes"], offered["sweep"]) == (["every axis of length 8, as in x"], None)
    sweep = ask(bench, "sweep", "sweep", axis=0)["sweep"]
    assert [(line["name"], line["x"]) for line in sweep["figure"]["data"]] == [
        ("CPU:0 (measured)", [4, 8, 16]),
        ("T4 (predicted)", [4, 8, 16]),
    ]
    assert bench.graph["x"].outputs[0].shape == (8, 8)
    press(bench, "place", nodes=["y"], device="GPU:0")
    press(bench, "sweep", axis=0)
    assert "Press Sweep again" in bench._progress_document["problem"]["message"]


def test_a_graph_that_is_placed_on_the_host_has_no_curve_of_its_own(ask, monkeypatch):
    monkeypatch.setattr(resizing, "_SIZES", [4, 8])
    graph, loss, _, step = mlp_training()
    bench = wb.Workbench(session=wb.Session(graph, gpus=0), fetches=[loss, step])
    ask(bench, "axes", "sweep")
    sweep = ask(bench, "sweep", "sweep", axis=0)["sweep"]
    assert [line["name"] for line in sweep["figure"]["data"]] == ["CPU:0 (measured)"]
    bench.close()


def test_a_feed_with_no_value_is_asked_for_and_then_predicted(press, ask):
    with wb.Graph() as g:
        np.tanh(wb.placeholder("float32", name="x"))
    bench = wb.Workbench(g)
    assert "'x' needs a value" in ask(bench, "problem", "predict", on=True, gpu=None)["problem"]
    press(bench, "feed", tensor="x", text="2")
    assert ask(bench, "predicted", "prediction")["problem"] is None
    assert "No size can be varied" in ask(bench, "problem", "sweep")["problem"]
    bench.close()


def test_a_remote_session_says_why_not(server, press, ask):
    with wb.Graph() as g:
        wb.op("Neg", wb.placeholder("float32", (4,), name="x"), name="y")
    with wb.Session(g, server.target, emulate=True) as session:
        bench = wb.Workbench(session=session)
        assert "cannot be measured from here" in ask(bench, "problem", "suggest")["problem"]
        assert "call wb.sweep" in ask(bench, "problem", "sweep")["problem"]
        bench.close()
