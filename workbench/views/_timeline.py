"""A trace as a document: its lanes, its steps and its spans in columns."""

from collections.abc import Iterable
from typing import NamedTuple

from workbench.graph.device_names import DeviceInfo
from workbench.trace.span import Span
from workbench.trace.trace import Trace
from workbench.views._document import Document, describe_device, document, short_name

_PLAIN_WORDS = {
    "ops": "runs ops",
    "launches": "host queues work",
    "stream": "stream runs ops",
    "copies": "copies data",
}


class Lane(NamedTuple):
    device: DeviceInfo
    name: str

    @property
    def label(self) -> str:
        return _PLAIN_WORDS.get(self.name, self.name)


class StepExtent(NamedTuple):
    step: int
    start: int
    end: int
    cold: bool


def lanes_of(trace: Trace) -> list[Lane]:
    """The lanes that have spans, from top to bottom: by device, and then as work flows."""
    devices = {str(device): device for device in trace.devices}
    usual = {name: rank for rank, name in enumerate(_PLAIN_WORDS)}
    used = sorted(
        {(span.device, span.lane) for span in trace.spans},
        key=lambda lane: (lane[0], usual.get(lane[1], len(usual)), lane[1]),
    )
    return [Lane(devices.get(device) or DeviceInfo(device), name) for device, name in used]


def steps_of(spans: Iterable[Span], origin: int) -> list[StepExtent]:
    """When each step began and ended, counted from `origin`. The spans are sorted by start."""
    firsts: dict[int, Span] = {}
    ends: dict[int, int] = {}
    for span in spans:
        firsts.setdefault(span.step, span)
        ends[span.step] = max(ends.get(span.step, origin), span.start_ns + span.duration_ns)
    return [
        StepExtent(step, first.start_ns - origin, ends[step] - origin, first.cold)
        for step, first in firsts.items()
    ]


def timeline_document(trace: Trace) -> Document:
    """Every step repeats the same activities, so each is described once and spans point to it."""
    spans, lanes = trace.spans, lanes_of(trace)
    origin = spans[0].start_ns if spans else 0
    rows = {(str(lane.device), lane.name): row for row, lane in enumerate(lanes)}
    activities: dict[Span, int] = {}
    indices = [
        activities.setdefault(span._replace(step=0, start_ns=0, duration_ns=0), len(activities))
        for span in spans
    ]
    return document(
        devices=[describe_device(device) for device in dict.fromkeys(d for d, _ in lanes)],
        lanes=[{"device": short_name(lane.device), "label": lane.label} for lane in lanes],
        activities=[_activity(span, rows[span.device, span.lane]) for span in activities],
        steps=[step._asdict() for step in steps_of(spans, origin)],
        spans={
            "activity": indices,
            "step": [span.step for span in spans],
            "start": [span.start_ns - origin for span in spans],
            "duration": [span.duration_ns for span in spans],
        },
    )


def headline(span: Span) -> str:
    """What a span did, beginning with its kind unless it is an op."""
    text = span.detail or span.name
    return text if span.kind == "op" or text.startswith(f"{span.kind} ") else f"{span.kind} {text}"


def _activity(span: Span, lane: int) -> Document:
    return {
        "lane": lane,
        "name": span.name.removesuffix(":0"),
        "kind": span.kind,
        "detail": headline(span),
        "direction": span.direction,
        "nodes": list(span.nodes),
        "timing": span.timing,
        "nbytes": span.nbytes,
        "cold": span.cold,
    }
