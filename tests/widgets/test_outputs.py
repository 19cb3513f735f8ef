"""What a cell's output holds, how it follows its widget, and how large it may grow."""

import os
import queue
import random
from pathlib import Path

import nbformat
import numpy as np
import pytest
from nbclient import NotebookClient
from nbconvert import HTMLExporter

import workbench as wb
from tests.support.outputs import PICTURE, SNAPSHOT, WIDGET, unpack
from workbench.trace.span import Span
from workbench.trace.trace import Trace
from workbench.views import answers as answers_module
from workbench.views import outputs

CPU = "/job:localhost/replica:0/task:0/device:CPU:0"


def chain(length):
    with wb.Graph() as g:
        y = wb.placeholder("float64", (), name="x")
        for i in range(length - 1):
            y = wb.op("Neg", y, name=f"n{i}")
    return g


def shown(widget):
    data, _ = widget._repr_mimebundle_()
    return data


@pytest.fixture
def bench():
    bench = wb.Workbench(chain(3))
    yield bench
    bench.close()


def test_a_graph_and_a_trace_carry_a_snapshot_and_a_picture():
    g = chain(2)
    trace = wb.Session(g).trace("n0", {"x": 1})
    for value, kind, names in (
        (g, "canvas", {"graph"}),
        (trace, "trace", {"graph", "timeline", "ops", "roofline", "findings"}),
    ):
        data = value._repr_mimebundle_()
        snapshot = unpack(data)
        assert (snapshot["version"], snapshot["kind"], snapshot["omitted"]) == (1, kind, [])
        assert set(snapshot["documents"]) == names
        assert "n0" in data[PICTURE]
        assert data == value._repr_mimebundle_()  # so that running a notebook again changes little


@pytest.mark.parametrize("empty", [wb.Graph(), Trace()])
def test_nothing_shows_as_text(empty):
    assert empty._repr_mimebundle_() == {"text/plain": repr(empty)}


@pytest.mark.parametrize(
    "make", [wb.Workbench, wb.Timeline, wb.PowerIterationWidget, lambda: wb.GraphCanvas(wb.Graph())]
)
def test_a_widget_is_live_for_any_front_end_and_saved_for_ours(make):
    widget = make()
    data = shown(widget)
    assert data[WIDGET]["model_id"] == data[SNAPSHOT]["model"] == widget.model_id
    assert unpack(data)["documents"]
    assert widget.get_state()["_picture"] == data[PICTURE]
    widget.close()


def test_the_output_follows_the_widget_and_its_last_state_comes_before_it_closes(bench):
    sent = queue.Queue()
    bench.send = lambda message, *_: sent.put(unpack(message["data"]))
    assert unpack(shown(bench))["documents"]["progress"]["steps"] == 0
    bench.run(3, wait=True)
    while sent.get(timeout=60)["documents"]["progress"]["steps"] != 3:
        pass
    bench.selection = ["n1"]
    bench.close()
    assert sent.queue[-1]["selection"] == ["n1"]


@pytest.mark.parametrize("kind", [wb.Workbench, wb.GraphCanvas])
def test_a_node_that_was_just_added_is_in_the_snapshot(kind):
    widget = kind(g := chain(2))
    shown(widget)
    with g:
        wb.constant(1, name="late")
    assert unpack(shown(widget))["documents"]["graph"]["nodes"][-1]["name"] == "late"
    widget.close()


def test_a_workbench_saves_what_its_tabs_would_be_told(bench, press):
    answers = unpack(shown(bench))["answers"]
    assert len(answers) == len(bench._model.explanation.stages) + 3
    for answer in answers:
        command = answer["ask"].pop("type")
        press(bench, command, **answer["ask"])
        assert getattr(bench, f"_{command}_document") == answer["document"]


def test_a_large_workbench_says_that_its_passes_are_not_saved():
    bench = wb.Workbench(chain(answers_module.MAX_NODES + 1))
    snapshot = unpack(shown(bench))
    assert snapshot["omitted"] == ["The Passes and Code tabs are saved only up to 300 nodes."]
    assert "answers" not in snapshot
    bench.close()


def test_a_workbench_does_not_save_its_weights():
    with wb.Graph() as g:
        wb.constant(np.random.default_rng(0).random((200, 200)), name="weights")
    bench = wb.Workbench(g)
    assert len(shown(bench)[SNAPSHOT]["packed"]) < 10_000
    bench.close()


def test_a_huge_graph_keeps_its_first_nodes(monkeypatch):
    monkeypatch.setattr(outputs, "MAX_NODES", 4)
    snapshot = unpack(chain(9)._repr_mimebundle_())
    graph = snapshot["documents"]["graph"]
    assert [node["name"] for node in graph["nodes"]] == ["x", "n0", "n1", "n2"]
    assert [edge["target"] for edge in graph["edges"]] == ["n0", "n1", "n2"]
    assert snapshot["omitted"] == ["Only the first 4 of 9 nodes were saved."]


@pytest.mark.parametrize(
    ("per_step", "kept", "note"),
    [
        (2, ["s6", "s7", "s8", "s9"], "Only the last 2 of 5 steps were saved."),
        (10, ["s2", "s3", "s4", "s5", "s9"], "Only the longest 5 of 10 spans were saved."),
    ],
)
def test_a_huge_trace_keeps_whole_steps_or_else_long_spans(monkeypatch, per_step, kept, note):
    monkeypatch.setattr(outputs, "MAX_SPANS", 5)
    trace = Trace(
        Span(f"s{i}", "op", CPU, "ops", step=i // per_step, start_ns=10 * i, duration_ns=length)
        for i, length in enumerate([1, 1, 5, 6, 7, 8, 1, 1, 1, 9])
    )
    snapshot = unpack(trace._repr_mimebundle_())
    timeline = snapshot["documents"]["timeline"]
    assert [timeline["names"][index] for index in timeline["spans"]["name"]] == kept
    assert timeline["spans"]["start"] == [10 * int(name[1:]) for name in kept]
    assert {step["step"] for step in timeline["steps"]} == set(timeline["spans"]["step"])
    assert snapshot["omitted"] == [note]


def test_long_names_cannot_take_an_output_past_its_size():
    noise = random.Random(0)
    trace = Trace(
        Span(noise.randbytes(1000).hex(), "op", CPU, "ops", start_ns=i, duration_ns=1)
        for i in range(900)
    )
    data = trace._repr_mimebundle_()
    assert len(data[SNAPSHOT]["packed"]) <= 1_000_000
    snapshot = unpack(data)
    assert "of 900 spans were saved" in snapshot["omitted"][0]
    assert snapshot["omitted"][1:] == ["The Ops tab was too large to save."]
    assert set(snapshot["documents"]) == {"timeline", "findings"}


def test_what_cannot_be_made_to_fit_says_so(monkeypatch):
    monkeypatch.setattr(outputs, "MAX_PACKED_BYTES", 10)
    snapshot = unpack(chain(2)._repr_mimebundle_())
    assert snapshot["documents"] == {}
    assert "too large to save" in snapshot["omitted"][0]


def test_a_notebook_run_by_nbconvert_holds_the_last_state_and_exports_as_a_picture(tmp_path):
    sources = [
        "import workbench as wb\nwith wb.Graph() as g:\n    y = -wb.constant(1, name='c')\n"
        "bench = wb.Workbench(g)\nbench",
        "bench.run(7, wait=True)\nwith g:\n    wb.constant(2, name='late')",
    ]
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, sources)))
    environment = {"PYTHONPATH": str(Path(__file__).parents[2]), "IPYTHONDIR": str(tmp_path)}
    NotebookClient(notebook, timeout=120).execute(env=os.environ | environment)
    (output,), () = (cell.outputs for cell in notebook.cells)
    assert unpack(output.data)["documents"]["progress"]["steps"] == 7
    assert "late" in output.data[PICTURE]

    assert output.data[SNAPSHOT]["model"] in str(notebook.metadata.widgets)
    page, _ = HTMLExporter(template_name="basic").from_notebook_node(notebook)
    assert f"data:{PICTURE};base64" in page
    assert f'<script type="{WIDGET}"' not in page
