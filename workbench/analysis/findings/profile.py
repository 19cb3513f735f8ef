"""One typical step, as the detectors see it: the work that ran, and what flowed between.

A `Profile` is a small graph of its own. Each vertex is a `Work`: an op, copy, feed or fetch, with
its span from every warm step. Each edge is a `Flow`, taken from the user's graph. The two graphs
differ where a pass has fused nodes, which then share a `Work`, or removed one, which has none.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from workbench.analysis.findings.finding import Finding, Fix, Kind
from workbench.analysis.spans import as_device, by_step
from workbench.graph.graph import Graph
from workbench.ir.device_names import DeviceInfo
from workbench.ir.node import Node, producer, spec_of, tensor_name
from workbench.ir.registry import OPS
from workbench.ir.walks import ancestors
from workbench.passes.place import colocation_groups, lacks_kernel
from workbench.trace.span import Span

LEAST_SHARE = 0.1
"""Of a step's work. A finding that costs less is not worth a reader's time."""
LARGE = 1 << 16
"""Bytes. Below this, a tensor's time is mostly Python's."""
_KINDS = ("op", "copy", "feed", "fetch")


@dataclass(eq=False)
class Work:
    """An op, copy, feed or fetch that every step has."""

    spans: list[Span]
    """One for each step."""
    inputs: list["Flow"] = field(default_factory=list)
    outputs: list["Flow"] = field(default_factory=list)
    removed: list[str] = field(default_factory=list)
    """The user's nodes that only pass its result on, and so did not run."""

    def __post_init__(self) -> None:
        best = min(self.spans, key=lambda span: span.duration_ns)
        self.last = next(span for span in reversed(self.spans) if span.nbytes == best.nbytes)
        """Its latest span with as many bytes as the quickest, so bytes and `ns` go together."""
        self.device = as_device(self.last.device)
        self.ns = best.duration_ns
        """Its best time. Load only ever adds to a time, so this is the steadiest."""


class Flow(NamedTuple):
    tensor: str
    """Empty for a control edge."""
    source: Work
    reader: Work
    nbytes: int


def _key(span: Span) -> tuple[str, str, str, str]:
    # One tensor may be copied to several devices, and only the detail tells those apart.
    return span.kind, span.name, span.device, span.detail if span.kind == "copy" else ""


def usual_steps(spans: Sequence[Span]) -> list[list[Span]]:
    """The warm steps of the plan that ran most: a tracer sees those of many."""
    by_plan = defaultdict(list)
    for step in by_step(span for span in spans if not span.cold and span.kind in _KINDS).values():
        by_plan[frozenset(map(_key, step))].append(step)
    return max(by_plan.values(), key=len, default=[])


class Profile:
    def __init__(
        self, steps: Sequence[Sequence[Span]], graph: Graph, devices: Iterable[DeviceInfo]
    ) -> None:
        self.nodes = graph.store.snapshot()
        self.devices = list(dict.fromkeys(devices))
        repeats = defaultdict(list)
        for step in steps:
            for span in step:
                repeats[_key(span)].append(span)
        works = [Work(spans) for spans in repeats.values()]
        self.ops, self.copies, self.feeds, self.fetches = (
            [work for work in works if work.last.kind == kind] for kind in _KINDS
        )
        """Each in the order that it started in, so an op comes after those that it reads."""
        self.work_ns = max(sum(work.ns for work in (*self.ops, *self.copies)), 1)
        self.op_of = {name: work for work in self.ops for name in work.last.nodes}
        self.copies_of: defaultdict[str, list[Work]] = defaultdict(list)
        for copy in self.copies:
            self.copies_of[copy.last.name].append(copy)
        self._readers = Counter(producer(t) for n in self.nodes.values() for t in {*n.data_inputs})
        self._tied = colocation_groups(self.nodes)
        self._connect()

    def finding(
        self,
        kind: Kind,
        title: str,
        advice: str,
        cost_ns: int,
        nodes: tuple[str, ...],
        evidence: Iterable[Work],
        fix: Fix | None,
    ) -> Finding:
        spans = tuple(sorted((work.last for work in evidence), key=lambda span: span.start_ns))
        return Finding(kind, title, advice, cost_ns, cost_ns / self.work_ns, nodes, spans, fix)

    def members(self, work: Work) -> list[Node]:
        """The user's nodes that `work` is for."""
        return [self.nodes[name] for name in work.last.nodes if name in self.nodes]

    def can_move(self, work: Work, device: DeviceInfo) -> bool:
        """A variable stays where it is, and so do the ops that write it."""
        for node in self.members(work):
            op = OPS.get(node.op)
            if op is None or op.writes_variable or op.is_variable or node.name in self._tied:
                return False
            if lacks_kernel(node, device):
                return False
        return True

    def moving_with(self, works: Sequence[Work]) -> list[str]:
        """Their nodes, and those that did not run but would, if left behind, cause copies.

        These are their own constants, folded ones too, and what a pass removed after them.
        """
        members = [node for work in works for node in self.members(work)]
        reads = Counter(producer(tensor) for node in members for tensor in {*node.data_inputs})
        unseen = [name for name, count in reads.items() if count == self._readers[name]]
        unseen += [name for work in works for name in work.removed]
        pinned = [name for name in unseen if name not in self.op_of and self.nodes[name].device]
        return [node.name for node in members] + pinned

    def _connect(self) -> None:
        """Follow the user's edges. A node that a pass removed stands for what it read."""
        fed = {work.last.name: work for work in self.feeds}
        order = {work: index for index, work in enumerate(self.ops)}
        origins: dict[str, tuple[str, Work]] = {}

        def origin(tensor: str) -> tuple[str, Work] | None:
            shown, name = tensor_name(tensor), producer(tensor)
            work = self.op_of.get(name) or fed.get(shown)
            return origins.get(name) if work is None else (shown, work)

        seen: set[tuple[str, Work, Work]] = set()

        def join(tensor: str, source: Work, reader: Work) -> None:
            is_forward = order.get(source, -1) < order.get(reader, len(order))
            if is_forward and (tensor, source, reader) not in seen:
                seen.add((tensor, source, reader))
                flow = Flow(tensor, source, reader, self._size(tensor, source))
                source.outputs.append(flow)
                reader.inputs.append(flow)

        ends = (*self.op_of, *(producer(fetch.last.name) for fetch in self.fetches))
        needed = ancestors(self.nodes, [name for name in ends if name in self.nodes])
        for name, node in self.nodes.items():
            if name not in needed:
                continue
            reader = self.op_of.get(name)
            if (feed := fed.get(tensor_name(name))) is not None:
                if reader is not None:  # a placeholder that asked for a device is copied there
                    join(tensor_name(name), feed, reader)
                continue
            sources = [*filter(None, map(origin, node.data_inputs))]
            if reader is None:
                if sources:
                    origins[name] = sources[0]
                    sources[0][1].removed.append(name)
                continue
            awaited = [("", self.op_of[n]) for n in node.control_inputs if n in self.op_of]
            for tensor, source in sources + awaited:
                join(tensor, source, reader)
        for fetch in self.fetches:
            if (found := origin(fetch.last.name)) is not None:
                join(*found, fetch)

    def _size(self, tensor: str, source: Work) -> int:
        if not tensor:
            return 0
        if copies := self.copies_of.get(tensor):
            return copies[0].last.nbytes
        try:
            return spec_of(self.nodes, tensor).nbytes or source.last.nbytes
        except (LookupError, ValueError):  # a file's spans may name what its graph lacks
            return source.last.nbytes


def names_of(works: Iterable[Work]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(name for work in works for name in work.last.nodes))
