"""A prediction's error is taken only against steps of the work that it predicted."""

import statistics

import numpy as np
import pytest

import workbench as wb
from tests.support.steady import use_steady_costs
from workbench.analysis.prediction.trial_runs import extent_ns
from workbench.analysis.spans import by_step
from workbench.errors import InvalidArgumentError
from workbench.examples.mlp import mlp_training

X = {"x": np.ones((4, 6))}


@pytest.fixture(autouse=True)
def steady(monkeypatch):
    use_steady_costs(monkeypatch)


def chain(last="Tanh", width=3):
    with wb.Graph() as g:
        x = wb.placeholder("float32", (None, None), name="x")
        product = wb.matmul(x.reshape(-1, 6), np.ones((6, width), "float32"), name="product")
        wb.op(last, np.exp(-product) * 2 + 1, name="y")
        wb.op("Abs", x, name="other")
    return g


def traced(graph=None, fetches="y", feeds=X, targets=(), steps=3, placed=None, **options):
    graph = graph or chain()
    if placed:
        graph.place("y", placed)
    with wb.Session(graph, **{"cpus": 2, "gpus": 0} | options) as session:
        return session.trace(fetches, feeds, targets=targets, steps=steps)


def steps_of(trace):
    return [*by_step(trace.spans).values()]


def error_by_hand(prediction, steps):
    return prediction.step_ns / statistics.median(map(extent_ns, steps)) - 1


@pytest.mark.parametrize(
    ("difference", "words"),
    [
        ({"feeds": {"x": np.ones((400, 6))}}, r"'x' was fed with the shape \(400, 6\), not \(4, 6"),
        ({"feeds": {"x": np.ones((6, 4))}}, r"shape \(6, 4\)"),
        ({"feeds": {"product": np.ones((4, 3))}}, "it fed 'product:0', not 'x:0'"),
        ({"fetches": ["y", "other"]}, "it fetched 'other:0' and 'y:0', not 'y:0'"),
        ({"targets": "other"}, "it also ran 'other'"),
        ({"placed": "cpu:1"}, "'y' ran on CPU:1, not on CPU:0"),
        ({"jit": True}, "fused differently"),
        ({"graph": chain(last="Sin")}, "'y' or one of its inputs has been changed"),
        ({"graph": chain(width=300)}, "'product' or one of its inputs"),
        ({"steps": 1}, "warm step"),
    ],
)
def test_a_trace_of_other_work_is_refused_with_what_differs(difference, words):
    prediction = wb.Session(chain(), cpus=2, gpus=0).predict("y", X)
    with pytest.raises(InvalidArgumentError, match=words):
        prediction.error(traced(**difference))


def test_only_measured_steps_on_the_predicted_kind_of_gpu_will_do():
    (graph := chain()).place("y", "gpu:0")
    session = wb.Session(graph, gpus=1, emulate=True)
    prediction = session.predict("y", X, gpu="T4")
    with pytest.raises(InvalidArgumentError, match="a prediction too"):
        prediction.error(prediction)
    if session.devices[-1].emulated:
        with pytest.raises(InvalidArgumentError, match=r"\(emulated\), not on GPU:0\."):
            prediction.error(session.trace("y", X, steps=3))


@pytest.mark.parametrize("options", [{}, {"jit": True}, {"scoped_allocator": True}])
def test_the_same_work_gives_an_error_even_from_a_file(options, tmp_path):
    graph, loss, _, step = mlp_training(["cpu:0", "gpu:0"])
    with wb.Session(graph, emulate=True, **options) as session:
        prediction = session.predict(loss, targets=step)
        trace = session.trace(loss, targets=step, steps=3)
    trace.save(tmp_path / "trace.json")
    expected = pytest.approx(error_by_hand(prediction, steps_of(trace)[1:]))
    assert prediction.error(trace) == expected
    assert prediction.error(wb.load_trace(tmp_path / "trace.json")) == expected


def test_of_a_tracers_steps_only_those_that_were_predicted_count():
    session = wb.Session(chain())
    prediction = session.predict("y", X)
    with wb.DeviceTracer() as tracer:
        for fetch, rows in [("y", 4), ("y", 4), ("y", 900), ("y", 900), ("other", 4), ("other", 4)]:
            session.run(fetch, {"x": np.ones((rows, 6))})
    trace = tracer.collect()
    assert prediction.error(trace) == error_by_hand(prediction, steps_of(trace)[1:2])


def copies(trace):
    return {span.name for span in trace.spans if span.kind == "copy"}


@pytest.mark.parametrize("device", ["gpu:0", "cpu:0"])
def test_a_feed_that_is_on_the_gpu_is_predicted_where_it_lies(device):
    with wb.Graph() as g:
        with wb.device("gpu:0"):
            there = -wb.placeholder("float32", (64,), name="start")
        x = wb.placeholder("float32", (64,), name="x")
        with wb.device(device):
            y = wb.op("Exp", x, name="y")
    session, on_host = wb.Session(g, emulate=True), {x: np.ones(64, "float32")}
    on_gpu = {x: session.run(there, {"start": on_host[x]}, on_device=True)}
    prediction, trace = session.predict(y, on_gpu), session.trace(y, on_gpu, steps=3)
    assert copies(prediction) == copies(trace) == {"y:0" if device == "gpu:0" else "x:0"}
    assert copies(session.predict(y, on_gpu, gpu="T4")) == copies(trace)
    assert prediction.error(trace) == error_by_hand(prediction, steps_of(trace)[1:])
    assert copies(session.suggest_placement(y, on_gpu).prediction) in ({"x:0"}, {"y:0"})
    with pytest.raises(InvalidArgumentError, match="not of the predicted step"):
        session.predict(y, on_host).error(trace)


def test_a_step_whose_result_stayed_on_the_gpu_is_not_the_predicted_one():
    (graph := chain()).place("y", "gpu:0")
    session = wb.Session(graph, emulate=True)
    with pytest.raises(InvalidArgumentError, match=r"it copied 'Add\w*:0', not .* and 'y:0'"):
        session.predict("y", X).error(session.trace("y", X, steps=3, on_device=True))
