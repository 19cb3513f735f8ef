"""A trace as a document: its lanes, its steps and its spans in columns.

Three painters draw this one document: `extension/src/timeline/` in the browser,
`picture/timeline.py` as a still SVG, and `timeline_figure.py` with plotly. Lanes, rows, words and
the step to show first are all decided here. A painter turns times into pixels, and merges the
spans that are then too narrow to see.
"""

import re
from collections import defaultdict, deque
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import Any, TypeAlias

from workbench.analysis.spans import StepExtent, median_step, rows_of, step_extents
from workbench.ir.device_names import DeviceInfo
from workbench.trace.span import Span
from workbench.trace.trace import Trace
from workbench.views.documents import VERSION, Device, describe_device, short_name
from workbench.views.documents.traces import (
    MERGED_PIXELS,
    NARROW_PIXELS,
    Activity,
    TimelineDocument,
)
from workbench.views.memory import memory_record

_Lane: TypeAlias = tuple[DeviceInfo, str]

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


def timeline_document(trace: Trace, *, with_memory: bool = True) -> TimelineDocument:
    """Every step repeats the same activities, so each is described once and spans point to it.

    Names are listed apart, since another program may give each of its spans a name of its own.
    """
    spans, rows = trace.spans, rows_of(trace.spans)
    origin = spans[0].start_ns if spans else 0
    heights = _lanes(trace, rows)
    lanes = {lane: index for index, lane in enumerate(heights)}
    activities: dict[tuple[object, ...], int] = {}
    indices = [activities.setdefault(_activity_key(span), len(activities)) for span in spans]
    examples = dict(zip(indices, spans, strict=True)).values()
    names: dict[str, int] = {}
    named = [names.setdefault(span.name, len(names)) for span in spans]
    steps = step_extents(spans, origin)
    timeline = TimelineDocument(
        version=VERSION,
        devices=[describe_device(device) for device in dict.fromkeys(d for d, _ in lanes)],
        lanes=[
            {"device": short_name(device), "label": _label(name), "rows": height}
            for (device, name), height in heights.items()
        ],
        activities=[_activity(span, lanes) for span in examples],
        names=list(names),
        steps=[{"step": s.step, "start": s.start, "end": s.end, "cold": s.cold} for s in steps],
        typical=typical_step(steps),
        spans={
            "activity": indices,
            "name": named,
            "row": rows,
            "step": [span.step for span in spans],
            "start": [span.start_ns - origin for span in spans],
            "duration": [span.duration_ns for span in spans],
        },
    )
    if launches := _launches(spans):
        timeline["spans"]["launch"] = launches
    if with_memory and (memory := memory_record(trace, origin))["curves"]:
        timeline["memory"] = memory
    if trace.context.assumptions:
        timeline["assumptions"] = list(trace.context.assumptions)
    return timeline


def typical_step(steps: list[StepExtent]) -> int:
    """The index of the step to show first. The first is cold, and any other may be a fluke."""
    return steps.index(median_step(steps)) if steps else -1


def shown_kind(span: Span) -> str:
    """A copy from another task costs so much more that it is drawn as a kind of its own."""
    return "network" if span.direction == "network" else span.kind


def _lanes(trace: Trace, rows: Sequence[int]) -> dict[_Lane, int]:
    """The lanes that have spans, by device and then as work flows; and how many rows each needs."""
    heights: dict[tuple[str, str], int] = {}
    for span, row in zip(trace.spans, rows, strict=True):
        if row >= heights.get(lane := (span.device, span.lane), 0):
            heights[lane] = row + 1
    devices = {str(device): device for device in trace.devices}
    lanes = [(devices.get(device) or DeviceInfo(device), name) for device, name in heights]
    return {lane: heights[lane] for lane in sorted(lanes, key=_rank)}


def _label(lane_name: str) -> str:
    usual, mark, number = lane_name.partition(" #")
    return _PLAIN_WORDS.get(usual, usual) + mark + number


def _rank(lane: _Lane) -> tuple[object, ...]:
    device, name = lane
    place = [*_PLAIN_WORDS, usual := name.partition(" #")[0]].index(usual)
    return not device.type, _natural(device.label), place, _natural(name)


def _natural(name: str) -> str:
    """A key that sorts "stream 7" before "stream 12"."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), name)


def _activity_key(span: Span) -> tuple[object, ...]:
    """Another program's spans have no nodes and no detail. They share whatever their names."""
    return span.name if span.nodes or span.detail else _prefix(span), _likeness(span)


def _prefix(span: Span) -> str:
    """What a span did is said beginning with its kind, unless it is an op or already does so."""
    says_it = (span.detail or span.name).startswith(f"{span.kind} ")
    return "" if span.kind in ("op", "annotation") or says_it else f"{span.kind} "


def _activity(span: Span, lanes: Mapping[Any, int]) -> Activity:
    name = span.name if span.nodes or span.detail else ""
    activity = Activity(
        lane=lanes[span.device, span.lane],
        name=name.removesuffix(":0"),
        kind=shown_kind(span),
        detail=_prefix(span) + (span.detail or name),
        direction="over the network" if span.direction == "network" else span.direction,
        nodes=list(span.nodes),
        timing=span.timing,
        nbytes=span.nbytes,
        cold=span.cold,
    )
    if span.direction == "network":  # only the detail records which device the tensor left
        source = span.detail.rpartition(" from ")[2].partition(" to ")[0]
        for (device, lane), index in lanes.items():
            if lane in ("ops", "stream") and device.label == source:
                activity.setdefault("sender", index)
    return activity


def _launches(spans: Sequence[Span]) -> list[int]:
    """For each span, the launch that queued it or -1. A stream keeps the order of its launches."""
    waiting: defaultdict[tuple[object, ...], deque[int]] = defaultdict(deque)
    for index, span in enumerate(spans):
        if span.kind == "launch" and span.lane.startswith("launches"):
            waiting[span.device, span.step, span.name, span.op].append(index)
    if not waiting:
        return []
    launches = [-1] * len(spans)
    for index, span in enumerate(spans):
        is_queued = span.kind == "op" or span.direction == "host to device"
        if is_queued and (queue := waiting.get((span.device, span.step, span.name, span.op))):
            launches[index] = queue.popleft()
    return launches


# What the painters share.


@dataclass(slots=True)
class Bar:
    """A range of time in one row, and the indices of the spans that it stands for."""

    start: int
    end: int
    spans: list[int]


def bar_of(timeline: TimelineDocument, span: int) -> Bar:
    start = timeline["spans"]["start"][span]
    return Bar(start, start + timeline["spans"]["duration"][span], [span])


def merged(bars: Iterable[Bar], pixel: float) -> list[Bar]:
    """One row's bars, where a narrow one joins the bar that it touches. `pixel` is a time.

    A bar that grows is changed in place. The browser merges anew at each zoom, in `bars.ts`.

    >>> merged([Bar(0, 5, [0]), Bar(8, 12, [1]), Bar(15, 90, [2])], pixel=10)
    [Bar(start=0, end=12, spans=[0, 1]), Bar(start=15, end=90, spans=[2])]
    """
    kept: list[Bar] = []
    for bar in bars:
        if (
            kept
            and bar.end - bar.start < NARROW_PIXELS * pixel
            and bar.start - (last := kept[-1]).end < pixel
            and bar.start - last.start < MERGED_PIXELS * pixel
        ):
            last.end = max(last.end, bar.end)
            last.spans += bar.spans
        else:
            kept.append(bar)
    return kept


def activity_of(timeline: TimelineDocument, span: int) -> Activity:
    """What a span did, with its own name filled in if the activity is shared by several."""
    activity = timeline["activities"][timeline["spans"]["activity"][span]]
    if activity["name"]:
        return activity
    name = timeline["names"][timeline["spans"]["name"][span]]
    return activity | {"name": name, "detail": activity["detail"] + name}


def lane_devices(timeline: TimelineDocument) -> list[Device]:
    devices = {device["name"]: device for device in timeline["devices"]}
    return [devices[lane["device"]] for lane in timeline["lanes"]]
