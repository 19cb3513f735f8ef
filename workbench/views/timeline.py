"""A trace as a document: its lanes, its steps and its spans in columns."""

import re
from collections import defaultdict, deque
from collections.abc import Iterable, Sequence
from operator import attrgetter
from typing import NamedTuple

from workbench.analysis.nesting import rows_of
from workbench.ir.device_names import DeviceInfo
from workbench.trace.span import Span
from workbench.trace.trace import Trace
from workbench.views.document import Document, describe_device, document, short_name
from workbench.views.memory import memory_fields

_PLAIN_WORDS = {
    "ops": "runs ops",
    "launches": "host queues work",
    "stream": "stream runs ops",
    "copies": "copies data",
    "copies in": "copies data in",
    "copies out": "copies data out",
    "network": "receives data",
}
_PARTICULARS = {"name", "step", "start_ns", "duration_ns", "buffers"}
_likeness = attrgetter(*sorted({*Span._fields} - _PARTICULARS))


class Lane(NamedTuple):
    device: DeviceInfo
    name: str
    rows: int
    """More than one if its spans nest or overlap."""

    @property
    def label(self) -> str:
        usual, mark, number = self.name.partition(" #")
        return _PLAIN_WORDS.get(usual, usual) + mark + number


class StepExtent(NamedTuple):
    step: int
    start: int
    end: int
    cold: bool


def lanes_of(trace: Trace) -> tuple[list[Lane], list[int]]:
    """The lanes that have spans, by device and then as work flows; and each span's row."""
    devices = {str(device): device for device in trace.devices}
    rows = rows_of(trace.spans)
    heights: dict[tuple[str, str], int] = {}
    for span, row in zip(trace.spans, rows, strict=True):
        if row >= heights.get(lane := (span.device, span.lane), 0):
            heights[lane] = row + 1
    lanes = [
        Lane(devices.get(device) or DeviceInfo(device), name, height)
        for (device, name), height in heights.items()
    ]
    return sorted(lanes, key=_rank), rows


def _rank(lane: Lane) -> tuple[object, ...]:
    usual = [*_PLAIN_WORDS, name := lane.name.partition(" #")[0]].index(name)
    return not lane.device.type, _natural(lane.device.label), usual, _natural(lane.name)


def _natural(name: str) -> str:
    """A key that sorts "stream 7" before "stream 12"."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), name)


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
    """Every step repeats the same activities, so each is described once and spans point to it.

    Names are listed apart, since another program may give each of its spans a name of its own.
    """
    spans, (lanes, rows) = trace.spans, lanes_of(trace)
    origin = spans[0].start_ns if spans else 0
    places = {(str(lane.device), lane.name): index for index, lane in enumerate(lanes)}
    activities: dict[tuple[object, ...], int] = {}
    indices = [activities.setdefault(_activity_key(span), len(activities)) for span in spans]
    names: dict[str, int] = {}
    named = [names.setdefault(span.name, len(names)) for span in spans]
    examples = dict(zip(indices, spans, strict=True)).values()
    return document(
        devices=[describe_device(device) for device in dict.fromkeys(d for d, *_ in lanes)],
        lanes=[
            {"device": short_name(lane.device), "label": lane.label, "rows": lane.rows}
            for lane in lanes
        ],
        activities=[
            _activity(span, places[span.device, span.lane]) | _sender(span, lanes)
            for span in examples
        ],
        names=list(names),
        steps=[step._asdict() for step in steps_of(spans, origin)],
        spans={
            "activity": indices,
            "name": named,
            "row": rows,
            "step": [span.step for span in spans],
            "start": [span.start_ns - origin for span in spans],
            "duration": [span.duration_ns for span in spans],
        }
        | _launches(spans),
        **memory_fields(trace, origin),
        **({"assumptions": list(trace.context.assumptions)} if trace.context.assumptions else {}),
    )


def shown_kind(span: Span) -> str:
    """A copy from another task costs so much more that it is drawn as a kind of its own."""
    return "network" if span.direction == "network" else span.kind


def shown_direction(span: Span) -> str:
    return "over the network" if span.direction == "network" else span.direction


def headline(span: Span) -> str:
    """What a span did, beginning with its kind unless it is an op."""
    text = span.detail or span.name
    plain = span.kind in ("op", "annotation") or text.startswith(f"{span.kind} ")
    return text if plain else f"{span.kind} {text}"


def _activity_key(span: Span) -> tuple[object, ...]:
    return _is_described(span) and span.name, _likeness(span)


def _is_described(span: Span) -> bool:
    return bool(span.nodes or span.detail)


def _sender(span: Span, lanes: list[Lane]) -> Document:
    """The lane that a tensor left to cross the network. Only the span's detail records that."""
    if span.direction == "network":
        source = span.detail.rpartition(" from ")[2].partition(" to ")[0]
        for index, lane in enumerate(lanes):
            if lane.name in ("ops", "stream") and lane.device.label == source:
                return {"sender": index}
    return {}


def _launches(spans: Sequence[Span]) -> Document:
    """For each span, the launch that queued it or -1. A stream keeps the order of its launches."""
    waiting: defaultdict[tuple[object, ...], deque[int]] = defaultdict(deque)
    for index, span in enumerate(spans):
        if span.kind == "launch" and span.lane.startswith("launches"):
            waiting[span.device, span.step, span.name, span.op].append(index)
    if not waiting:
        return {}
    launches = [-1] * len(spans)
    for index, span in enumerate(spans):
        is_queued = span.kind == "op" or span.direction == "host to device"
        if is_queued and (queue := waiting.get((span.device, span.step, span.name, span.op))):
            launches[index] = queue.popleft()
    return {"launch": launches}


def _activity(span: Span, lane: int) -> Document:
    if not _is_described(span):
        span = span._replace(name="")
    return {
        "lane": lane,
        "name": span.name.removesuffix(":0"),
        "kind": shown_kind(span),
        "detail": headline(span),
        "direction": shown_direction(span),
        "nodes": list(span.nodes),
        "timing": span.timing,
        "nbytes": span.nbytes,
        "cold": span.cold,
    }
