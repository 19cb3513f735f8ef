"""A run: a trace, with what decided it, and its times summed step by step for comparing."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np

from workbench.analysis.nesting import self_times
from workbench.graph.graph import Graph
from workbench.ir.device_names import DeviceInfo
from workbench.ir.dtypes import Array
from workbench.trace.span import Span, Timing
from workbench.trace.trace import Trace


class Work(NamedTuple):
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
    ) -> None:
        self.number = number
        self.options: Mapping[str, object] = MappingProxyType(dict(options or {}))
        """The session's `jit`, `optimize`, `scoped_allocator` and `soft_placement`."""
        self._make_trace = trace
        self._values: Mapping[str, Array] | None = None
        """What its last step fetched, by tensor, while that is kept."""

    @classmethod
    def _of(cls, trace: Trace) -> "PastRun":
        run, result = cls(lambda: trace), trace.result
        if trace.context.fetches and result is not None:
            result = dict(zip(trace.context.fetches, _leaves(result), strict=True))
        if isinstance(result, Mapping):
            run._values = {name: _on_host(x) for name, x in result.items() if x is not None}
        return run

    @cached_property
    def trace(self) -> Trace:
        return self._make_trace()

    @property
    def graph(self) -> Graph | None:
        return self.trace.graph

    @cached_property
    def placement(self) -> Mapping[str, DeviceInfo]:
        """The device on which each node ran. A node that had no work of its own is left out."""
        ran = {(span.nodes, span.device): None for span in self._spans if span.kind == "op"}
        return MappingProxyType({n: self._devices[where] for nodes, where in ran for n in nodes})

    def __repr__(self) -> str:
        jit = ", JIT on" if self.options.get("jit") else ""
        return f"<Run {self.number}: {repr(self.trace).removeprefix('<Trace of ')[:-1]}{jit}>"

    @cached_property
    def _devices(self) -> dict[str, DeviceInfo]:
        known = {str(device): device for device in self.trace.devices}
        names = {span.device for span in self.trace.spans}
        return {name: known.get(name) or DeviceInfo(name) for name in names}

    @cached_property
    def _spans(self) -> list[Span]:
        """Those of the warm steps, or if there are none, of the cold ones."""
        return [span for span in self.trace.spans if not span.cold] or list(self.trace.spans)

    @cached_property
    def _timing(self) -> Timing:
        found = {span.timing for span in self._spans}
        if "predicted" in found:
            return "predicted"
        return "emulated" if "emulated" in found else "measured"

    @cached_property
    def _step_times(self) -> list[int]:
        starts: dict[int, int] = {}
        ends: dict[int, int] = {}
        for span in self._spans:
            start = starts.setdefault(span.step, span.start_ns)
            ends[span.step] = max(ends.get(span.step, start), span.start_ns + span.duration_ns)
        return [ends[step] - start for step, start in starts.items()]

    @cached_property
    def _work(self) -> dict[Work, Counter[int]]:
        """The time in each step. A wait is left out, being the time of what it waits for."""
        times: defaultdict[tuple[str, tuple[str, ...], str, str], Counter[int]]
        times = defaultdict(Counter)
        for span, own in zip(self._spans, self_times(self._spans), strict=True):
            if span.kind != "wait":
                name = "" if span.nodes else span.name
                times[span.kind, span.nodes, name, span.device][span.step] += own
        work: dict[Work, Counter[int]] = {}
        for (kind, nodes, name, device), by_step in times.items():
            key = Work(kind, nodes, name, self._devices[device].label)
            work[key] = work[key] + by_step if key in work else by_step  # labels can repeat
        return work

    @cached_property
    def _peaks(self) -> dict[str, int]:
        """By the device's label."""
        peaks = self.trace.peak_bytes
        return {device.label: peaks[device] for device in self.trace.devices if device in peaks}

    @cached_property
    def _boundary(self) -> dict[str, dict[str, int]]:
        """The bytes of each node that is fed, and of each that is fetched."""
        sizes: dict[str, dict[str, int]] = {"feed": {}, "fetch": {}}
        for span in self._spans:
            if span.kind in sizes:
                sizes[span.kind] |= dict.fromkeys(span.nodes, span.nbytes)
        return sizes


def _leaves(result: Any) -> Iterator[Any]:
    if not isinstance(result, Mapping | list | tuple):
        yield result
        return
    for item in result.values() if isinstance(result, Mapping) else result:
        yield from _leaves(item)


def _on_host(value: Any) -> Array:
    """A result that stayed on its GPU has `get`."""
    return np.asarray(value.get() if hasattr(value, "get") else value)
