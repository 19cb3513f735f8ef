"""The Workbench's JIT switch, and the tabs that ask for their documents."""

from contextlib import closing

import numpy as np
import pytest

import workbench as wb


@pytest.fixture
def bench():
    with wb.Graph() as graph:
        x = wb.placeholder("float32", (None,), name="x")
        wb.identity(np.tanh(np.exp(-x) * x), name="y")
    with closing(wb.Workbench(graph, feeds={x: [1, 2]})) as bench:
        yield bench


def outdated(bench):
    return bench._progress_document["outdated"]


def compilations(bench):
    return [a["detail"] for a in bench._timeline_document["activities"] if a["kind"] == "compile"]


def test_the_switch_compiles_and_a_new_shape_says_why_it_compiles_again(bench, press):
    press(bench, "jit", on=True)
    press(bench, "code", cluster="cluster_0", form="loops")
    assert "Run a step" in bench._code_document["shown"]["text"]
    for text, reason in (("[1, 2]", "first run"), ("[1, 2, 3]", "x changed from (2,) to (3,)")):
        press(bench, "feed", tensor="x", text=text)
        revision = bench._progress_document["revision"]
        press(bench, "run", steps=2)
        assert compilations(bench) == [f"compile cluster_0: {reason}"]
        assert bench._progress_document["revision"] > revision
    press(bench, "code", cluster="cluster_0", form="loops")
    assert bench._code_document["shown"]["shapes"] == ["3"]


def test_a_switch_made_in_python_shows_from_the_next_run(bench):
    bench.session.jit = True
    bench.run(wait=True)
    assert bench._progress_document["jit"]
    assert bench._graph_document["nodes"][-1]["cluster"] == "cluster_0"


def test_the_timeline_says_when_its_run_is_from_before_a_change(bench, press):
    press(bench, "jit", on=True)
    assert outdated(bench) is None
    press(bench, "run", steps=1)
    press(bench, "jit", on=False)
    assert outdated(bench) == "the JIT was switched off"
    press(bench, "jit", on=True)
    assert outdated(bench) is None
    press(bench, "fetch", tensor="x", wanted=True)
    assert outdated(bench) == "the feeds or fetches changed"
    press(bench, "place", nodes=["y"], device="GPU:0")
    assert outdated(bench) == "a node was moved or changed"
    press(bench, "run", steps=1)
    assert outdated(bench) is None


def test_tabs_cost_nothing_until_opened_and_opening_one_keeps_an_error(bench, press):
    press(bench, "run", steps=0)
    assert bench._passes_document["shown"] is bench._code_document["shown"] is None
    press(bench, "passes", stage="place")
    assert bench._passes_document["shown"]["notes"][0]["result"] == "CPU:0"
    assert "1 or more" in bench._progress_document["problem"]["message"]
