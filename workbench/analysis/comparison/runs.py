"""A run: a trace, the options that it ran with, and its times summed step by step."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np

from workbench.analysis.spans import self_times, step_extents
from workbench.devices.handover import on_host
from workbench.graph.graph import Graph
from workbench.ir.device_names import DeviceInfo
from workbench.ir.dtypes import Array
from workbench.trace.span import Span
from workbench.trace.trace import Trace


class Activity(NamedTuple):
    """Something that steps do: for the user's `nodes`, or if a span has none, under its `name`."""

    kind: str
    nodes: tuple[str, ...]
    name: str
    device: str
    """Its label."""


class PastRun:
    """One of `Workbench.runs`. Later edits of the graph do not reach it."""

    def __init__(
        self,
        trace: Callable[[], Trace],
        number: int | None = None,
        options: Mapping[str, object] | None = None,
        values: Mapping[str, Array] | None = None,
    ) -> None:
        self.number = number
        self.options: Mapping[str, object] = MappingProxyType(dict(options or {}))
        """The session's `jit`, `optimize`, `scoped_allocator` and `soft_placement`."""
        self._record = RunRecord(trace, number, self.options, values)

    @property
    def trace(self) -> Trace:
        return self._record.trace

    @property
    def graph(self) -> Graph | None:
        return self.trace.graph

    @property
    def placement(self) -> Mapping[str, DeviceInfo]:
        """The device on which each node ran. A node that had no work of its own is left out."""
        return self._record.placement

    def __repr__(self) -> str:
        jit = ", JIT on" if self.options.get("jit") else ""
        return f"<Run {self.number}: {repr(self.trace).removeprefix('<Trace of ')[:-1]}{jit}>"


@dataclass(eq=False)
class RunRecord:
    """What a comparison reads of a run. Each part is worked out when it is first read."""

    make_trace: Callable[[], Trace]
    number: int | None
    options: Mapping[str, object]
    values: Mapping[str, Array] | None
    """What its last step fetched, by tensor. A Workbench drops those of old runs."""

    @cached_property
    def trace(self) -> Trace:
        return self.make_trace()

    @cached_property
    def spans(self) -> list[Span]:
        """Those of the warm steps, or if there are none, of the cold ones."""
        return [span for span in self.trace.spans if not span.cold] or list(self.trace.spans)

    @cached_property
    def step_times(self) -> list[int]:
        return [step.duration_ns for step in step_extents(self.spans)]

    @cached_property
    def placement(self) -> Mapping[str, DeviceInfo]:
        ran = {(span.nodes, span.device): None for span in self.spans if span.kind == "op"}
        return MappingProxyType({n: self._devices[where] for nodes, where in ran for n in nodes})

    @cached_property
    def activities(self) -> dict[Activity, Counter[int]]:
        """The time of each, by step. A wait is left out, being the time of what it waits for."""
        labels = {name: device.label for name, device in self._devices.items()}
        times: defaultdict[tuple[Any, ...], Counter[int]] = defaultdict(Counter)
        for span, own in zip(self.spans, self_times(self.spans), strict=True):
            if span.kind != "wait":
                name = "" if span.nodes else span.name
                times[span.kind, span.nodes, name, labels[span.device]][span.step] += own
        return {Activity(*key): by_step for key, by_step in times.items()}

    @cached_property
    def peaks(self) -> dict[str, int]:
        """The peak bytes, by the device's label."""
        peaks = self.trace.peak_bytes
        return {device.label: peaks[device] for device in self.trace.devices if device in peaks}

    def nbytes(self, kind: str) -> dict[str, int]:
        """By node, the bytes of the spans of one kind, such as "feed" or "fetch"."""
        return {n: span.nbytes for span in self.spans if span.kind == kind for n in span.nodes}

    @cached_property
    def _devices(self) -> dict[str, DeviceInfo]:
        known = {str(device): device for device in self.trace.devices}
        names = {span.device for span in self.trace.spans}
        return {name: known.get(name) or DeviceInfo(name) for name in names}


def record_of(run: Trace | PastRun) -> RunRecord:
    if isinstance(run, PastRun):
        return run._record
    result, values = run.result, None
    if run.context.fetches and result is not None:
        result = dict(zip(run.context.fetches, _leaves(result), strict=True))
    if isinstance(result, Mapping):
        values = {t: np.asarray(on_host(value)) for t, value in result.items() if value is not None}
    return RunRecord(lambda: run, None, {}, values)


def _leaves(result: Any) -> Iterator[Any]:
    if not isinstance(result, Mapping | list | tuple):
        yield result
        return
    for item in result.values() if isinstance(result, Mapping) else result:
        yield from _leaves(item)
