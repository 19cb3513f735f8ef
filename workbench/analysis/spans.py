"""What every analysis asks of spans: their steps, their nesting, and the work that they did.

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

import math
import statistics
from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from heapq import heappop, heappush
from typing import NamedTuple

import numpy as np

from workbench.errors import FailedPreconditionError
from workbench.graph.graph import Graph
from workbench.ir.device_names import DeviceInfo
from workbench.ir.node import Node, TensorSpec, producer, spec_of
from workbench.ir.shapes import Shape, is_known
from workbench.ops.costs import Cost, fused_cost, node_cost
from workbench.passes.fed_shapes import with_shapes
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


def span_costs(trace: Trace) -> list[Cost | None]:
    """One for each of `trace.spans`. A copy has its bytes; other spans that are no op have None.

    It needs only the graph and the feeds' sizes, so it holds for a remote step and for a file.

    >>> with wb.Graph() as g:
    ...     y = -wb.placeholder("float32", (None, 2), name="x")
    >>> span_costs(wb.Session(g).trace(y, {"x": [[1, 2], [3, 4]]}))
    [None, None, Cost(flops=4, nbytes=32), None]
    """
    graph = {node.name: node for node in trace.graph or ()}
    fed: defaultdict[int, dict[str, int]] = defaultdict(dict)
    for span in trace.spans:
        if span.kind == "feed":
            fed[span.step][span.name.removesuffix(":0")] = span.nbytes
    # Most steps are fed alike, and share their shapes and costs.
    kinds: dict[Hashable, tuple[Mapping[str, Node], dict[Hashable, Cost | None]]] = {}
    by_step = {}
    for step in {span.step for span in trace.spans}:
        if (key := tuple(fed[step].items())) not in kinds:
            shapes = {t: _fed_shape(graph, t, size, trace) for t, size in fed[step].items()}
            kinds[key] = with_shapes(graph, shapes), {}
        by_step[step] = kinds[key]

    costs: list[Cost | None] = []
    for span in trace.spans:
        if span.kind == "op" and graph:
            nodes, known = by_step[span.step]
            if (work := (span.name, span.nbytes, len(span.nodes))) not in known:
                known[work] = _op_cost(span, nodes)
            costs.append(known[work])
        else:
            costs.append(Cost(0, span.nbytes) if span.kind == "copy" and span.nbytes else None)
    return costs


def _fed_shape(graph: Mapping[str, Node], tensor: str, nbytes: int, trace: Trace) -> Shape:
    """The shape that the trace notes. Failing that, the bytes fed give one unknown size."""
    try:
        dtype, shape = spec_of(graph, tensor)
    except (KeyError, IndexError, ValueError):  # another program's trace
        return None
    if is_known(shape):
        return shape
    if TensorSpec(dtype, noted := trace.context.fed_shapes.get(tensor)).nbytes == nbytes:
        return noted
    if shape is None or shape.count(None) > 1:
        return None
    row = dtype.itemsize * math.prod(size for size in shape if size is not None)
    return tuple(nbytes // row if size is None else size for size in shape) if row else None


def _op_cost(span: Span, nodes: Mapping[str, Node]) -> Cost | None:
    if span.op != "_Cluster":
        return node_cost(nodes[span.name], nodes) if span.name in nodes else None
    if not all(name in nodes and nodes[name].obstacle is None for name in span.nodes):
        return None
    # A cluster also names the duplicates that were merged into its nodes. They ran once.
    twin: dict[str, str] = {}
    first: dict[Hashable, Node] = {}
    for node in (nodes[name] for name in span.nodes):
        node = node._replace(data_inputs=tuple(twin.get(t, t) for t in node.data_inputs))
        key = (node.op, node.data_inputs, repr(node.attrs)) if node.data_inputs else node.name
        twin[node.name] = first.setdefault(key, node).name
    members = list(first.values())
    outer = {t for node in members for t in node.data_inputs if producer(t) not in twin}
    return fused_cost(members, {tensor: spec_of(nodes, tensor) for tensor in outer}, span.nbytes)
