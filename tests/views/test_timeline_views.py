"""The timeline's document and figure, on traces whose every number is known."""

import json
import re

import pytest

import workbench as wb
from workbench.ir.device_names import DeviceInfo
from workbench.trace.span import Span
from workbench.trace.trace import Trace
from workbench.views.timeline import timeline_document

CPU = "/job:localhost/replica:0/task:0/device:CPU:0"
GPU = "/job:localhost/replica:0/task:0/device:GPU:0"
PLOTLY = "application/vnd.plotly.v1+json"
ORIGIN = 10**18  # beyond the integers that JavaScript holds exactly


def step_spans(step, name="y"):
    start = ORIGIN + 10_000 * step
    common = {"step": step, "cold": step == 0, "nodes": (name,)}
    gpu = common | {"timing": "emulated", "nbytes": 8}
    return [
        Span(name, "op", GPU, "stream", start_ns=start + 2000, duration_ns=3000, **gpu),
        Span("x", "copy", GPU, "copies", start_ns=start, duration_ns=1000, **gpu)._replace(
            direction="host to device"
        ),
        Span(name, "wait", CPU, "ops", start_ns=start + 500, duration_ns=5500, **common),
    ]


@pytest.fixture
def trace():
    return Trace(step_spans(0) + step_spans(1) + step_spans(2))


def test_the_document_gives_back_every_span(trace):
    document = json.loads(json.dumps(timeline_document(trace)))
    columns = document["spans"]
    activities = [document["activities"][index] for index in columns["activity"]]
    assert [(a["name"], a["kind"], a["cold"]) for a in activities] == [
        (span.name, span.kind, span.cold) for span in trace.spans
    ]
    assert columns["start"] == [span.start_ns - ORIGIN for span in trace.spans]
    assert columns["duration"] == [span.duration_ns for span in trace.spans]
    assert len(document["activities"]) == 6  # three cold and three warm
    assert document["steps"][:2] == [
        {"step": 0, "start": 0, "end": 6000, "cold": True},
        {"step": 1, "start": 10_000, "end": 16_000, "cold": False},
    ]


def test_spans_that_differ_only_in_name_share_an_activity():
    names = ["a", "b", "a", "c"]
    spans = [Span(name, "launch", CPU, "main", 0, start) for start, name in enumerate(names)]
    document = timeline_document(Trace(spans))
    assert [(a["name"], a["detail"]) for a in document["activities"]] == [("", "launch ")]
    assert [document["names"][index] for index in document["spans"]["name"]] == names


def test_a_name_that_begins_with_its_kind_does_not_say_it_twice():
    spans = [Span(name, "copy", CPU, "main", 0, at) for at, name in enumerate(["a", "copy b"])]
    (bars,) = Trace(spans).figure().data
    assert [text.partition("</b>")[0] for text in bars.hovertext] == ["<b>copy a", "<b>copy b"]


@pytest.mark.parametrize(("lengths", "typical"), [([40, 10, 900, 20], 3), ([40], 0)])
def test_the_step_shown_first_is_the_warm_one_of_median_length(lengths, typical):
    spans = [
        Span("y", "op", CPU, "ops", step, 1000 * step, length, cold=step == 0)
        for step, length in enumerate(lengths)
    ]
    assert timeline_document(Trace(spans))["typical"] == typical


def test_lanes_are_named_in_plain_words_and_say_what_is_emulated(trace):
    assert [text.strip() for text in trace.figure().layout.yaxis.ticktext] == [
        "<b>CPU:0</b> runs ops",
        "<b>GPU:0 (emulated)</b> stream runs ops",
        "<b>GPU:0 (emulated)</b> copies data",
    ]


def test_bars_lie_where_their_spans_did(trace):
    figure = trace.figure()
    copies = next(bars for bars in figure.data if bars.name == "copy")
    assert "µs" in figure.layout.xaxis.title.text
    assert (copies.base, copies.x, copies.y) == ((0, 10, 20), (1, 1, 1), (2, 2, 2))
    assert copies.hovertext[0].endswith("1 µs (emulated) · 8 B · host to device · step 0, cold")


def test_waits_differ_from_copies_by_more_than_colour(trace):
    patterns = {bars.name: bars.marker.pattern.shape for bars in trace.figure().data}
    assert patterns["wait"] and not patterns["copy"]


def test_only_the_cold_step_is_marked(trace):
    assert [(band.x0, band.x1) for band in trace.figure().layout.shapes] == [(0, 6)]


def test_unknown_kinds_and_lanes_are_drawn():
    figure = Trace([Span("c", "compile", CPU, "compiler", duration_ns=5)]).figure()
    assert [bars.name for bars in figure.data] == ["compile"]
    assert "compiler" in figure.layout.yaxis.ticktext[0]


def test_names_stay_text():
    output = json.dumps(Trace(step_spans(0, "<a href=x>y</a>"))._repr_mimebundle_()[PLOTLY])
    assert "<a " not in output
    assert "&lt;a href=x&gt;" in output


def test_many_spans_become_few_bars_that_account_for_all():
    trace = Trace(span for step in range(20_000) for span in step_spans(step))
    figure = trace._repr_mimebundle_()[PLOTLY]
    headings = [text[3:].split()[0] for bars in figure["data"] for text in bars["hovertext"]]
    counts = [int(word.replace(",", "")) if word[0].isdigit() else 1 for word in headings]
    assert len(counts) <= 2000
    assert sum(counts) == 60_000
    assert "60,000 spans merged" in figure["layout"]["xaxis"]["title"]["text"]


def test_an_empty_trace_shows_as_text():
    assert list(Trace()._repr_mimebundle_()) == ["text/plain"]
    assert Trace().figure().data == ()


def across_tasks(tensor="y"):
    """Task 10 sends 4 kB to task 2, and a task's number must not be sorted as text."""
    near, far = (DeviceInfo(f"/job:worker/replica:0/task:{n}/device:CPU:0") for n in (2, 10))
    sent = Span(tensor, "copy", near, "network", 0, 1000, 5000, 4000, (tensor,))._replace(
        direction="network", detail=f"copy {tensor} from task 10 CPU:0 to task 2 CPU:0"
    )
    made = Span(tensor, "op", far, "ops", 0, 0, 1000, nodes=(tensor,))
    return Trace([made, sent, Span("z", "op", near, "ops", 0, 6000, 1000, nodes=("z",))])


@pytest.mark.parametrize("tensor", ["y", "y from task 2 CPU:0 to z"])
def test_a_network_transfer_knows_its_bytes_and_sender_also_from_a_file(tensor, tmp_path):
    across_tasks(tensor).save(tmp_path / "trace.json")
    for trace in across_tasks(tensor), wb.load_trace(tmp_path / "trace.json"):
        document = timeline_document(trace)
        assert [(lane["device"], lane["label"]) for lane in document["lanes"]] == [
            ("task:2/CPU:0", "runs ops"),
            ("task:2/CPU:0", "receives data"),
            ("task:10/CPU:0", "runs ops"),
        ]
        assert [device.task for device in trace.devices] == [2, 10]
        assert len({device["colour"] for device in document["devices"]}) == 2
        assert [(a["kind"], a["nbytes"], a.get("sender")) for a in document["activities"]] == [
            ("op", 0, None),
            ("network", 4000, 2),
            ("op", 0, None),
        ]


def test_the_figure_picture_and_summary_tell_a_transfer_from_a_copy(tmp_path):
    trace = across_tasks()
    figure = trace.figure()
    (transfers,) = (bars for bars in figure.data if bars.name == "network")
    assert "4 kB · over the network" in transfers.hovertext[0]
    assert [shape.type for shape in figure.layout.shapes] == ["line"]  # between the two tasks
    trace.to_svg(tmp_path / "trace.svg")
    assert "receive y · 4 kB" in (tmp_path / "trace.svg").read_text(encoding="utf-8")
    assert re.search(r"y +network copy +task:2/CPU:0", repr(trace.summary()))
