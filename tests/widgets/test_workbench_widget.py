"""The Workbench's Python side, driven by the commands that its page sends."""

from contextlib import closing

import numpy as np
import pytest

import workbench as wb
from workbench.errors import FailedPreconditionError, InvalidArgumentError, NotFoundError


@pytest.fixture
def graph():
    with wb.Graph() as graph:
        A = wb.constant([[3, 2], [-1, 0]], "float32", name="A")
        x = wb.placeholder("float32", (2, 1), name="x")
        y = wb.matmul(A, x, name="y")
        wb.identity(np.sum(x * y), name="eigenvalue")
        wb.identity(y / np.linalg.norm(y), name="unit")
    return graph


@pytest.fixture
def bench(graph):
    with closing(wb.Workbench(graph, feeds={"x:0": [[1], [0]]})) as bench:
        yield bench


def problem(bench):
    return bench._progress_document["problem"]


def crossings(bench):
    return {(e["source"], e["target"]) for e in bench._graph_document["edges"] if e["crosses"]}


def test_feeding_back_finds_the_eigenvalue(bench, press):
    press(bench, "feed_back", tensor="x", output="unit")
    press(bench, "run", steps=40)
    assert bench.values["eigenvalue"] == pytest.approx(2, abs=1e-5)
    assert [step["step"] for step in bench._timeline_document["steps"]] == list(range(40))
    assert bench._values_document["values"][0]["series"][0]["points"][0] == 3


def test_moving_a_node_shows_the_copies_that_then_happen(bench, press):
    assert crossings(bench) == set()
    press(bench, "place", nodes=["y"], device="GPU:0")
    assert bench.graph["y"].device == "/device:GPU:0"
    assert {source for source, _ in crossings(bench)} == {"x", "y"}

    press(bench, "run", steps=2)
    copies = [span for span in bench.trace.spans if span.kind == "copy" and not span.cold]
    assert [span.direction for span in copies] == ["host to device", "device to host"]
    assert bench._timeline_document["devices"][0]["label"] == "CPU:0"

    press(bench, "place", nodes=["y"], device="")
    assert crossings(bench) == set()


def test_unticking_a_fetch_prunes_its_nodes(bench, press):
    assert bench._signature_document["fetches"] == ["eigenvalue", "unit"]
    press(bench, "fetch", tensor="unit", wanted=False)
    press(bench, "fetch", tensor="y", wanted=True)
    press(bench, "run", steps=1)
    assert list(bench.values) == ["eigenvalue", "y"]
    pruned = {node["name"] for node in bench._graph_document["nodes"] if node["pruned"]}
    assert "unit" in pruned and not pruned & {"A", "x", "y", "eigenvalue"}


def test_any_tensor_can_be_fed(bench, press):
    press(bench, "feed", tensor="A", text="[[7, 0], [0, 1]]")
    press(bench, "run", steps=1)
    assert bench.values["eigenvalue"] == 7
    press(bench, "unfeed", tensor="A")
    press(bench, "run", steps=1)
    assert bench.values["eigenvalue"] == 3


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("[1, 2, 3]", "(3,), but (2, 1) is needed"),
        ("[[1], [2, 3]]", "not an array of numbers"),
        ("[[1j], [0]]", "complex128"),
        ("print('run')", "Cannot read"),
        ("[" * 500, "Cannot read"),
    ],
)
def test_a_bad_feed_is_shown_on_its_node_and_holds_up_runs(bench, press, text, complaint):
    press(bench, "feed", tensor="x", text=text)
    assert complaint in problem(bench)["message"]
    assert problem(bench)["node"] == "x"
    press(bench, "run", steps=1)
    assert complaint in problem(bench)["message"]
    assert bench.values == {}
    press(bench, "reset")
    press(bench, "run", steps=1)
    assert problem(bench) is None
    assert bench.values["eigenvalue"] == 3


def test_a_feed_of_unknown_shape_is_asked_for(press):
    with wb.Graph() as graph:
        wb.op("Neg", wb.placeholder("int32", name="x"), name="y")
    with closing(wb.Workbench(graph)) as bench:
        press(bench, "run", steps=1)
        assert problem(bench)["node"] == "x"
        assert "side panel" in problem(bench)["message"]
        press(bench, "feed", tensor="x", text="[1, 2]")
        press(bench, "run", steps=1)
        assert bench.values["y"].tolist() == [-1, -2]


def test_a_failing_step_keeps_the_steps_before_it():
    with wb.Graph() as graph:
        n = wb.placeholder("int32", (), name="n")
        less = wb.identity(n - 1, name="less")
        wb.op("FloorDiv", wb.constant(6, "int32"), n, name="share")
    with closing(wb.Workbench(graph, feeds={n: 3})) as bench:
        bench.feed_back(less, into=n)
        with pytest.raises(InvalidArgumentError, match="share"):
            bench.run(10, wait=True)
        assert problem(bench)["node"] == "share"
        assert (bench._progress_document["done"], bench.values["share"]) == (3, 6)


def test_a_long_run_reports_progress_and_stops(bench, press, until):
    press(bench, "run", steps=10**12, wait=False)
    assert until(bench, "progress", lambda progress: progress["done"] > 300)["running"]
    with pytest.raises(FailedPreconditionError, match="in progress"):
        bench.run()
    press(bench, "stop")
    progress = bench._progress_document
    assert not progress["running"]
    kept = [step["step"] for step in bench._timeline_document["steps"]]
    assert kept == list(range(progress["done"] - 200, progress["done"]))


def test_reset_restores_feeds_and_variables(press):
    with wb.Graph() as graph:
        x = wb.placeholder("float64", (), name="x")
        total = wb.variable(0.0, name="total")
        wb.assign(total, total + x, name="add")
        twice = wb.identity(2 * x, name="twice")
    with closing(wb.Workbench(graph)) as bench:
        bench.feed_back(twice, into=x)
        for _ in range(2):
            press(bench, "run", steps=4)
            assert bench.values["add"] == 1 + 2 + 4 + 8
            press(bench, "reset")
            assert (bench.values, bench.trace.spans) == ({}, ())


def test_it_follows_edits_made_in_python(bench, until):
    bench.selection = ["eigenvalue", "y"]
    bench.graph.remove("eigenvalue")
    with bench.graph:
        wb.op("Neg", wb.placeholder("float32", (), name="z"), name="minus")
    signature = until(bench, "signature", lambda signature: "minus" in signature["fetches"])
    assert [feed["tensor"] for feed in signature["feeds"]] == ["x", "z"]
    bench.run(wait=True)
    assert bench.values["minus"] == -1
    assert bench.selection == ["y"]


def test_a_given_session_is_used_and_left_open(graph):
    with wb.Session(graph, cpus=2, gpus=0) as session:
        with closing(wb.Workbench(session=session, fetches={"a": ["y:0"]})) as bench:
            assert [d["label"] for d in bench._graph_document["devices"]] == ["CPU:0", "CPU:1"]
            assert bench._signature_document["fetches"] == ["y"]
        assert session.run("A")[0, 0] == 3


def test_a_placement_that_cannot_be_met_is_shown_on_its_node(graph):
    graph.place("y", "gpu:0")
    with (
        wb.Session(graph, gpus=0, soft_placement=False) as session,
        closing(wb.Workbench(session=session)) as bench,
    ):
        assert problem(bench)["node"] == "y"
        assert len(bench._graph_document["nodes"]) == len(graph)


def test_an_empty_workbench_says_what_is_missing(press):
    with closing(wb.Workbench()) as bench:
        press(bench, "run", steps=1)
        assert "Nothing is fetched" in problem(bench)["message"]


def test_bad_arguments(graph, bench):
    with pytest.raises(InvalidArgumentError, match=r"must be a wb\.Graph"):
        wb.Workbench("graph.pb")
    with pytest.raises(NotFoundError, match="Did you mean 'unit'"):
        wb.Workbench(graph, fetches="units")
    with pytest.raises(InvalidArgumentError, match="another graph"):
        wb.Workbench(wb.Graph(), fetches=graph.tensor("y"))
    with pytest.raises(InvalidArgumentError, match="another graph"):
        wb.Workbench(wb.Graph(), session=bench.session)
    with pytest.raises(InvalidArgumentError, match="cannot be fed back"):
        bench.feed_back("eigenvalue", into="x")
    with pytest.raises(InvalidArgumentError, match="1 or more"):
        bench.run(0)
