"""The canvas and the timeline on their own, and how any widget's views reach a page."""

import gzip
from contextlib import closing

import pytest

import workbench as wb
from workbench.errors import InvalidArgumentError
from workbench.jupyter.widgets import view


def test_a_canvas_follows_its_graph(until):
    graph = wb.Graph()
    with closing(wb.GraphCanvas(graph)) as canvas:
        with graph:
            for index in range(500):
                wb.constant(index)
        graph.place("Const", "gpu:0")
        shown = until(canvas, "graph", lambda document: document["devices"])
        assert (len(shown["nodes"]), shown["nodes"][0]["device"]) == (500, "GPU:0")


def test_a_timeline_shows_the_trace_that_is_assigned():
    with wb.Graph() as graph:
        y = -wb.placeholder("float32", name="x")
    with closing(wb.Timeline()) as timeline, wb.Session(graph) as session:
        assert timeline._timeline_document["steps"] == []
        timeline.trace = session.trace(y, {"x": 1}, steps=3)
        assert [step["cold"] for step in timeline._timeline_document["steps"]] == [1, 0, 0]
        with pytest.raises(InvalidArgumentError, match=r"must be a wb\.Trace"):
            timeline.trace = "trace.json"


def test_the_views_go_to_each_page_once(tmp_path, monkeypatch, press):
    (tmp_path / "views.js").write_text("the views")
    (tmp_path / "loader.js").write_text("the loader")
    sent = []
    monkeypatch.setattr(view, "_STATIC", tmp_path)
    monkeypatch.setattr(view, "_pages_served", set())
    monkeypatch.setattr(view.View, "send", lambda _, message, buffers: sent.extend(buffers))
    for page in ["first", "first", "second", "first"]:
        with closing(wb.Timeline()) as widget:
            assert widget.get_state()["_esm"] == "the loader"
            press(widget, "bundle", page=page)
    assert [gzip.decompress(bundle) for bundle in sent] == [b"the views"] * 2


def test_without_built_views_a_widget_says_how_to_build_them(tmp_path, monkeypatch):
    monkeypatch.setattr(view, "_STATIC", tmp_path)
    with closing(wb.Timeline()) as widget:
        assert "npm run build" in widget.get_state()["_esm"]
