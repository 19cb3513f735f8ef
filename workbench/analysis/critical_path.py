"""The longest chain of work in a step, of which each part needs the result of the one before.

Dependencies come from the user's graph, and not from the order in which things happened to run.
The search has two kinds of vertex: a span, which weighs its duration, and a tensor's arrival on a
device, which weighs nothing. An arrival leads back to a copy, a feed or an op, or, if a pass took
the op away, to the arrivals of that op's inputs.
"""

import html
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

from workbench.analysis.spans import as_device, median_step, require_graph, step_extents
from workbench.base.tables import html_table, shortened, text_table
from workbench.base.units import format_ns
from workbench.errors import FailedPreconditionError, InvalidArgumentError
from workbench.ir.node import Node, producer, tensor_name
from workbench.trace.span import Span
from workbench.trace.trace import Trace

_WORK = ("feed", "op", "copy", "compile", "fetch")
_SPANS_SHOWN = 30
_NO_GAIN = 1.05


class CriticalPath(tuple[Span, ...]):
    """Spans, from first to last. No number of devices could run their step in less time.

    >>> with wb.Graph() as g:
    ...     x = wb.placeholder("float32", name="x")
    ...     y = wb.op("Exp", wb.op("Neg", x, name="n"), name="y")
    >>> wb.Session(g).trace(y, {x: 1}).critical_path().nodes
    ('x', 'n', 'y')
    """

    step: int
    step_ns: int
    """How long the whole step took, once it was planned."""
    planning_ns: int
    work_ns: int
    """The time of all the step's ops and copies, added up."""

    @property
    def duration_ns(self) -> int:
        return sum(span.duration_ns for span in self)

    @property
    def nodes(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(node for span in self for node in span.nodes))

    @property
    def speedup(self) -> float:
        """The most that more devices of the same kinds could give, if new copies were free.

        Where a step takes longer than all its work, the rest is launches and waking threads, which
        more devices do not shorten.
        """
        shortest = self.duration_ns
        return max(min(self.step_ns, self.work_ns) / shortest, 1) if shortest else 1

    def _cells(self) -> list[list[str]]:
        """The table's rows. Of a long path only the longest spans are shown."""
        longest = sorted(range(len(self)), key=lambda at: -self[at].duration_ns)[:_SPANS_SHOWN]
        table = [["name", "kind", "device", "time", "timing"]]
        for span in (self[at] for at in sorted(longest)):
            device, time = as_device(span.device).short_name, format_ns(span.duration_ns)
            table.append([shortened(span.name), span.kind, device, time, span.timing])
        return table

    def _remainder(self) -> list[str]:
        more = len(self) - _SPANS_SHOWN
        return [f"... and {more} shorter spans among these"] if more > 0 else []

    def __repr__(self) -> str:
        return "\n".join([verdict_of(self), *text_table(self._cells()), *self._remainder()])

    def _repr_html_(self) -> str:
        after = "".join(f"<p>{line}</p>" for line in self._remainder())
        return f"<p>{html.escape(verdict_of(self))}</p>{html_table(self._cells())}{after}"

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(repr(self))


def verdict_of(path: CriticalPath) -> str:
    """The sentences above the table: how long the path is, and what more devices could gain."""
    labels = {"cold" for span in path if span.cold}
    labels |= {span.timing for span in path if span.timing != "measured"}
    note = f" ({', '.join(sorted(labels))})" if labels else ""
    if path.planning_ns:
        note += f", after {format_ns(path.planning_ns)} of planning"
    gain = (
        f"More devices could make it at most {path.speedup:.1f} times as fast."
        if path.speedup >= _NO_GAIN
        else "More devices would not help, though a quicker one might."
    )
    if (rest := path.step_ns - path.work_ns) > path.step_ns / 4:
        gain += f" At least {format_ns(rest)} went on launches and waits."
    return (
        f"The critical path takes {format_ns(path.duration_ns)} of step {path.step}'s "
        f"{format_ns(path.step_ns)}{note}. {gain}"
    )


def critical_path(trace: Trace, step: int | None) -> CriticalPath:
    graph = {node.name: node for node in require_graph(trace, "A critical path")}
    steps = {extent.step: extent for extent in step_extents(trace.spans)}
    if not steps:
        raise FailedPreconditionError("This trace has no steps. Trace one with session.trace(...).")
    if step is None:
        step = median_step([*steps.values()]).step
    elif step not in steps:
        raise InvalidArgumentError(
            f"This trace has no step {step!r}. Its steps go from {min(steps)} to {max(steps)}."
        )
    spans = [span for span in trace.spans if span.step == step]
    work = [span for span in spans if span.kind in _WORK]
    path = CriticalPath(_longest_chain(work, _Dependencies(work, graph).before))
    path.step, path.work_ns = step, sum(span.duration_ns for span in work)
    path.planning_ns = sum(span.duration_ns for span in spans if span.kind == "plan")
    path.step_ns = steps[step].duration_ns - path.planning_ns
    return path


class _Arrival(NamedTuple):
    tensor: str
    """With its index, or "^name" for the news that a node has run."""
    device: str
    """A label, or "" for where it is made."""


_Vertex: TypeAlias = int | _Arrival


class _Dependencies:
    """The edges of the search. A span is known by its index in `spans`."""

    def __init__(self, spans: Sequence[Span], graph: Mapping[str, Node]) -> None:
        self._spans, self._graph = spans, graph
        self._feeds = {tensor_name(s.name): at for at, s in enumerate(spans) if s.kind == "feed"}
        self._compiles = {s.name: at for at, s in enumerate(spans) if s.kind == "compile"}
        self._ops: dict[str, int] = {}
        for at, span in enumerate(spans):
            for node in span.nodes if span.kind == "op" else ():
                # A node's own span outranks those of helpers that a pass made for it.
                if node not in self._ops or span.name == node:
                    self._ops[node] = at
        # Between tasks a tensor may travel in several hops, and each waits for the one before.
        self._copies: dict[_Arrival, int] = {}
        self._hop_before: dict[int, _Vertex] = {}
        self._copies_of_op: dict[tuple[int | None, str], int] = {}
        for at, span in enumerate(spans):
            if span.kind == "copy":
                arrival = _Arrival(tensor_name(span.name), _destination(span))
                self._hop_before[at] = self._copies.get(arrival, arrival._replace(device=""))
                self._copies[arrival] = at
                self._copies_of_op[self._ops.get(producer(span.name)), arrival.device] = at

    def before(self, vertex: _Vertex) -> list[_Vertex]:
        if isinstance(vertex, _Arrival):
            return self._origins(vertex)
        span = self._spans[vertex]
        if span.kind == "copy":
            return [self._hop_before[vertex]]
        if span.kind == "feed":
            return []
        here = as_device(span.device).label
        if span.kind == "fetch":
            return [_Arrival(tensor_name(span.name), here)]
        if span.kind == "op" and span.name in self._compiles:
            return [self._compiles[span.name]]
        inside = set(span.nodes)
        inputs = [arrival for node in span.nodes for arrival in self._inputs(node, here)]
        return [
            arrival
            for arrival in inputs
            if arrival.tensor in self._feeds or producer(arrival.tensor.lstrip("^")) not in inside
        ]

    def _origins(self, arrival: _Arrival) -> list[_Vertex]:
        tensor, device = arrival
        if arrival in self._copies:
            return [self._copies[arrival]]
        if tensor in self._feeds:
            return [self._feeds[tensor]]
        node = producer(tensor.removeprefix("^"))
        if (op := self._ops.get(node)) is None:
            return [*self._inputs(node, device)]
        if tensor.startswith("^"):
            return [op]
        return [self._copies_of_op.get((op, device), op)]  # merged duplicates share a copy

    def _inputs(self, name: str, device: str) -> list[_Arrival]:
        if (node := self._graph.get(name)) is None:
            return []
        if len(node.outputs) == 1 and f"{name}:0" in self._feeds:
            return [_Arrival(f"{name}:0", device)]
        return [_Arrival(t if t[0] == "^" else tensor_name(t), device) for t in node.inputs]


def _destination(copy: Span) -> str:
    """A download is drawn on the GPU that it leaves, so only its detail says where it went."""
    return copy.detail.rpartition(" to ")[2] or as_device(copy.device).label


def _longest_chain(spans: Sequence[Span], before: Callable[[_Vertex], list[_Vertex]]) -> list[Span]:
    """Depth first. A vertex that is met again while it is open, on a cycle, counts for nothing."""
    opened: dict[_Vertex, list[_Vertex]] = {}
    finish: dict[_Vertex, int] = {}
    previous: dict[_Vertex, _Vertex | None] = {}
    stack: list[_Vertex] = [*reversed(range(len(spans)))]
    while stack:
        if (vertex := stack[-1]) not in opened:
            opened[vertex] = before(vertex)
            stack += [other for other in opened[vertex] if other not in opened]
        elif stack.pop() not in finish:
            done = [other for other in opened[vertex] if other in finish]
            previous[vertex] = latest = max(done, key=finish.__getitem__, default=None)
            weight = spans[vertex].duration_ns if isinstance(vertex, int) else 0
            finish[vertex] = weight + (0 if latest is None else finish[latest])
    chain = []
    last: _Vertex | None = max(reversed(range(len(spans))), key=finish.__getitem__, default=None)
    while last is not None:
        if isinstance(last, int):
            chain.append(spans[last])
        last = previous[last]
    return chain[::-1]
