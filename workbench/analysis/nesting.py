"""Spans that lie inside others, as a function's callees lie inside it.

Nothing records a span's parent: in one lane, the times say it. Both functions take spans in any
order, and answer in that order.
"""

from collections import defaultdict
from collections.abc import Sequence
from heapq import heappop, heappush

import numpy as np

from workbench.trace.span import Span

# CUDA reports times as float32 milliseconds, so neighbours on a stream can seem to overlap.
_SLACK_NS = dict.fromkeys(["stream", "copies", "copies in", "copies out"], 1000)
_NEVER = 2**64


def rows_of(spans: Sequence[Span]) -> list[int]:
    """The highest row of its lane that is free when each span starts. Nested, that is its depth.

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
