"""What every analysis asks of spans: which steps they make up, and which lie inside which.

Step times vary. The first step of a plan is *cold*, since it also plans and compiles, and any other
may be slowed by the rest of the machine. So whatever shows or judges one step takes the *median
warm step*:

>>> times = [(0, 50, True), (50, 4, False), (60, 9, False), (70, 3, False)]
>>> spans = [Span("f", "op", "cpu", "ops", n, *t[:2], cold=t[2]) for n, t in enumerate(times)]
>>> median_step(step_extents(spans))
StepExtent(step=1, start=50, end=54, cold=False)

Spans nest as a function's callees lie inside it. No span records its parent: within one lane, the
times tell.
"""

import statistics
from collections import defaultdict
from collections.abc import Iterable, Sequence
from heapq import heappop, heappush
from typing import NamedTuple

import numpy as np

from workbench.errors import FailedPreconditionError
from workbench.graph.graph import Graph
from workbench.ir.device_names import DeviceInfo
from workbench.trace.span import Span, Timing
from workbench.trace.trace import Trace

# CUDA reports times as float32 milliseconds, so neighbours on a stream can seem to overlap.
_SLACK_NS = dict.fromkeys(["stream", "copies", "copies in", "copies out"], 1000)
_NEVER = 2**64


class StepExtent(NamedTuple):
    step: int
    start: int
    end: int
    cold: bool

    @property
    def duration_ns(self) -> int:
        return self.end - self.start


def by_step(spans: Iterable[Span]) -> dict[int, list[Span]]:
    steps = defaultdict(list)
    for span in spans:
        steps[span.step].append(span)
    return dict(steps)


def step_extents(spans: Iterable[Span], origin: int = 0) -> list[StepExtent]:
    """When each step began and ended, counted from `origin`. The spans are sorted by start."""
    extents = []
    for step, own in by_step(spans).items():
        end = max([span.start_ns + span.duration_ns for span in own])
        extents.append(StepExtent(step, own[0].start_ns - origin, end - origin, own[0].cold))
    return extents


def median_step(steps: Sequence[StepExtent]) -> StepExtent:
    """The warm step of median length, or the cold one if none is warm. Of two, the shorter."""
    ordered = sorted(_warm(steps), key=lambda step: step.duration_ns)
    return ordered[(len(ordered) - 1) // 2]


def median_step_ns(spans: Iterable[Span]) -> float:
    """The length of the median warm step. Of two, their mean."""
    return statistics.median(step.duration_ns for step in _warm(step_extents(spans)))


def _warm(steps: Sequence[StepExtent]) -> Sequence[StepExtent]:
    return [step for step in steps if not step.cold] or steps


def timing_of(spans: Iterable[Span]) -> Timing:
    """What a figure that comes from these spans is. It is "measured" only if they all are."""
    timings = {span.timing for span in spans}
    if "predicted" in timings:
        return "predicted"
    return "emulated" if "emulated" in timings else "measured"


def as_device(name: str) -> DeviceInfo:
    """A span's `device`, which may be a plain string."""
    return name if isinstance(name, DeviceInfo) else DeviceInfo(name)


def require_graph(trace: Trace, purpose: str) -> Graph:
    if trace.graph is None:
        raise FailedPreconditionError(
            f"{purpose} needs the graph, and this trace has none: another program wrote it, or its "
            "steps ran several graphs. A trace from session.trace(...) has its graph."
        )
    return trace.graph


def rows_of(spans: Sequence[Span]) -> list[int]:
    """For each span, the top row of its lane that is free when it starts: its depth, if nested.

    >>> times = [(0, 9), (1, 2), (3, 4), (4, 1), (9, 1)]
    >>> rows_of([Span("f", "op", "cpu", "main", 0, *pair) for pair in times])
    [0, 1, 1, 2, 0]
    """
    rows = [0] * len(spans)
    lanes: defaultdict[tuple[str, str], tuple[list[tuple[int, int]], list[int]]]
    lanes = defaultdict(lambda: ([], []))
    for index in _outer_first(spans):
        span = spans[index]
        busy, free = lanes[span.device, span.lane]
        end = span.start_ns + span.duration_ns - _SLACK_NS.get(span.lane, 0)
        if not free and len(busy) == 1 and busy[0][0] <= span.start_ns:  # a lane of one row
            busy[0] = (end, 0)
            continue
        while busy and busy[0][0] <= span.start_ns:
            heappush(free, heappop(busy)[1])
        rows[index] = row = heappop(free) if free else len(busy)
        heappush(busy, (end, row))
    return rows


def self_times(spans: Sequence[Span]) -> list[int]:
    """Each span's time, less that of the spans inside it.

    Steps that run side by side share lanes, so spans nest only within one step.

    >>> self_times([Span("f", "op", "cpu", "main", 0, *pair) for pair in [(0, 9), (1, 2)]])
    [7, 2]
    """
    own = [0] * len(spans)
    lanes: defaultdict[tuple[str, str, int], list[int]] = defaultdict(list)
    for index in _outer_first(spans):
        lanes[spans[index].device, spans[index].lane, spans[index].step].append(index)
    ends = [span.start_ns + span.duration_ns for span in spans]
    for lane in lanes.values():
        # Each moment belongs to the span that began last, of those that are running.
        starts = [spans[index].start_ns for index in lane]
        running: list[int] = []
        for index, now, until in zip(lane, starts, [*starts[1:], _NEVER], strict=True):
            running.append(index)
            while running and now < until:
                end = max(min(ends[running[-1]], until), now)
                own[running[-1]] += end - now
                now = end
                if ends[running[-1]] <= until:
                    running.pop()
    return own


def _outer_first(spans: Sequence[Span]) -> list[int]:
    starts, durations = [span.start_ns for span in spans], [-span.duration_ns for span in spans]
    order: list[int] = np.lexsort((durations, starts)).tolist()
    return order
