"""A trace: the spans of some steps, the graph that they ran, and a `Context` of how they ran.

It is data, and is complete when it is made. Its methods are shortcuts to `analysis`, `formats` and
`views`, which each imports when it is called, so that `import workbench` loads none of them.
"""

import copy
import os
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, Final, NamedTuple

from workbench.base.collector import collector_paused
from workbench.errors import FailedPreconditionError
from workbench.graph.graph import Graph
from workbench.ir.device_names import DeviceInfo
from workbench.trace.record import StepRecord
from workbench.trace.span import Span

if TYPE_CHECKING:
    from workbench.analysis.critical_path import CriticalPath
    from workbench.analysis.findings.finding import Findings
    from workbench.analysis.memory import Memory
    from workbench.analysis.roofline import Roofline
    from workbench.analysis.summary import By, Summary


class Context(NamedTuple):
    """What is known of a trace's steps, beyond their spans."""

    session_devices: tuple[DeviceInfo, ...] = ()
    """With those that had nothing to do, where that is known."""
    assumptions: tuple[str, ...] = ()
    """What the times rest on, if they are predicted."""
    ran_here: bool = False
    """Whether the steps are known to have run in this process."""
    fed_shapes: Mapping[str, tuple[int, ...]] = MappingProxyType({})
    """By tensor, where the graph leaves them open."""
    fetches: tuple[str, ...] = ()
    """The tensor behind each leaf of `result`. A Workbench's result is a dict by tensor."""


_NO_CONTEXT = Context()


class Trace:
    """What some steps did, and when. As a cell's value it shows its timeline.

    >>> with wb.Graph() as g:
    ...     y = -wb.placeholder("float32", name="x")
    >>> trace = wb.Session(g).trace(y, {"x": 2})
    >>> float(trace.result), [span.kind for span in trace.spans]
    (-2.0, ['plan', 'feed', 'op', 'fetch'])
    """

    def __init__(
        self,
        spans: Iterable[Span] = (),
        devices: Iterable[DeviceInfo] = (),
        result: Any = None,
        *,
        graph: Graph | None = None,
        context: Context = _NO_CONTEXT,
    ) -> None:
        self._unread = spans
        self.result = result
        """What the last step fetched, for a trace from `Session.trace`."""
        self._graph = graph
        self._devices = tuple(devices)
        self.context: Final = context
        """How the steps were run. It is private, though it has no underscore."""

    @cached_property
    def graph(self) -> Graph | None:
        """The graph as it was when the steps ran. None for another program's trace."""
        return None if self._graph is None else copy.copy(self._graph)  # traces may share theirs

    @cached_property
    def spans(self) -> tuple[Span, ...]:
        """Every span, by start time."""
        spans = tuple(sorted(self._unread, key=lambda span: span.start_ns))
        self._unread = spans
        return spans

    @cached_property
    def devices(self) -> tuple[DeviceInfo, ...]:
        """The devices that did something."""
        if self._devices:
            return self._devices
        # A wait is timed as what it waits for, which may be another device.
        emulated = {s.device for s in self.spans if s.timing == "emulated" and s.kind != "wait"}
        devices = [
            name if isinstance(name, DeviceInfo) else DeviceInfo(name, name in emulated)
            for name in {span.device for span in self.spans}
        ]
        return tuple(sorted(devices, key=lambda device: (device.task or 0, device)))

    def summary(self, by: "By" = "node") -> "Summary":
        """Where the time went, by "node", "op", "scope", "device" or source "line".

        Cold steps are kept apart from warm ones.
        """
        from workbench.analysis.summary import summarize

        return summarize(self, by)

    def critical_path(self, step: int | None = None) -> "CriticalPath":
        """The longest chain of dependent ops and copies, by default in the median warm step."""
        from workbench.analysis.critical_path import critical_path

        return critical_path(self, step)

    def findings(self) -> "Findings":
        """What is worth changing, the costliest first. A healthy run has none.

        >>> with wb.Graph() as g:
        ...     y = -wb.placeholder("float32", name="x")
        >>> wb.Session(g).trace(y, {"x": 2}, steps=5).findings()
        Nothing stands out in this run.
        """
        from workbench.analysis.findings import findings_of

        return findings_of(self)

    @property
    def peak_bytes(self) -> dict[str, int]:
        """By device, the most that was live at once. Empty for another program's trace."""
        peaks = {device: usage.peak_bytes for device, usage in self._memory.items()}
        return dict.fromkeys(self.devices, 0) | peaks if peaks else {}

    def memory(self) -> "Memory":
        """Live bytes over time on each device, and the tensors that are alive at its peak.

        >>> with wb.Graph() as g:
        ...     x = wb.placeholder("float32", (1000,), name="x")
        ...     y = wb.op("Neg", wb.op("Exp", x), name="y")
        >>> wb.Session(g).trace(y, {x: np.ones(1000, "float32")}).memory()["CPU:0"].peak_bytes
        4000
        """
        if self.spans and not self._memory:
            raise FailedPreconditionError(
                "This trace does not say which buffers its ops used, so its memory is unknown. "
                "That needs the graph and its plan: run the graph with session.trace(...)."
            )
        return self._memory

    @cached_property
    def _memory(self) -> "Memory":
        from workbench.analysis.memory import memory_of

        return memory_of(self.spans, self.devices)

    def roofline(self, *, remeasure: bool = False) -> "Roofline":
        """Each op's speed against this machine's ceilings, which the first call measures.

        The process keeps them. `remeasure` is for when the machine was busy at that time.

        >>> with wb.Graph() as g:
        ...     x = wb.placeholder("float32", (300, 300), name="x")
        ...     y = wb.matmul(x, wb.constant(np.eye(300), "float32"), name="y")
        >>> trace = wb.Session(g).trace(y, {x: np.ones(x.shape, "float32")})
        >>> [(point.name, point.intensity) for point in trace.roofline().points]
        [('y', 50.0)]
        """
        from workbench.analysis.roofline import roofline

        return roofline(self, remeasure)

    def figure(self) -> Any:
        """The timeline as a plotly Figure."""
        from workbench.views.timeline_figure import timeline_figure

        return timeline_figure(self)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write Chrome trace JSON, with the graph inside. A name ending in .gz is compressed."""
        from workbench.formats.traces.chrome import save_chrome_trace

        save_chrome_trace(self, path)

    def to_html(self, path: str | os.PathLike[str]) -> None:
        """Write one page on which the trace can be explored, with no Python and no network."""
        from workbench.views.html import write_html

        write_html(self, path)

    def to_svg(self, path: str | os.PathLike[str]) -> None:
        """Write a picture of the timeline."""
        from workbench.views.html import write_svg

        write_svg(self, path)

    def __repr__(self) -> str:
        steps = len({span.step for span in self.spans})
        where = ", ".join(device.label for device in self.devices) or "no device"
        return f"<Trace of {steps} step{'' if steps == 1 else 's'} on {where}>"

    def _repr_mimebundle_(self, **_: object) -> Any:
        from workbench.views.outputs import trace_mimebundle

        return trace_mimebundle(self)


class RecordedSpans:
    """The spans of recorded steps, put together when they are read."""

    def __init__(self, records: Sequence[StepRecord]) -> None:
        self._records = records

    def __iter__(self) -> Any:
        with collector_paused(sum(map(len, self._records))):
            return iter(
                [span for n, record in enumerate(self._records) for span in record.spans(n)]
            )
