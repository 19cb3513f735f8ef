"""What a traced step writes down while it runs: clock readings, and little else.

All that is known beforehand sits in template spans, made once per plan. Real spans are only put
together when somebody looks, so tracing costs a step about one clock read per op.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import pairwise
from time import perf_counter_ns
from typing import TypeAlias

from workbench.graph.graph import Graph
from workbench.trace.span import Buffer, Span

MAX_TRACED_STEPS = 1_000_000
SIZE_UNKNOWN = -1
"""A template's `nbytes` when the step has to report the size."""

SpanKey: TypeAlias = tuple[str, str, str]
"""A span's device, kind and name."""
Buffers: TypeAlias = Callable[[Mapping[SpanKey, int]], Mapping[SpanKey, tuple[Buffer, ...]]]
"""From the bytes that each span made to the buffers that it used."""


class StepRecord:
    __slots__ = ("buffers", "cold", "graph", "intervals", "laps")

    graph: Graph
    """Set only for a step that is reported to a tracer."""

    def __init__(self, cold: bool, buffers: Buffers | None = None) -> None:
        self.cold = cold
        self.buffers = buffers
        """None if the templates have theirs already, as those from another process do."""
        self.laps: list[tuple[Sequence[Span | None], list[float], list[int]]] = []
        """Per CPU: a template per statement, the clock between statements, the unknown sizes.

        The clock is in seconds: Python makes a float quicker than an integer of that size.
        """
        self.intervals: list[tuple[Span, int, int, int]] = []
        """Everything else: template, start, end, bytes."""

    def __len__(self) -> int:
        return len(self.intervals) + sum(len(clock) for _, clock, _ in self.laps)

    @property
    def ran_here(self) -> bool:
        """Only a step of this process has its plan at hand."""
        return self.buffers is not None

    def note_planning(self, host: str, since_ns: int) -> None:
        """For a plan's first step: all that its call did before the first piece of work."""
        starts = [round(clock[0] * 1e9) for _, clock, _ in self.laps if clock]
        starts += [start for _, start, _, _ in self.intervals]
        span = Span("planning", "plan", host, "ops", detail="plan the step")
        end = max(min(starts, default=perf_counter_ns()), since_ns + 1)
        self.intervals.append((span, since_ns, end, 0))

    def spans(self, step: int) -> Iterator[Span]:
        compiled = {t.name: end for t, _, end, _ in self.intervals if t.kind == "compile"}
        found = list(self._timed())
        keys = [(template.device, template.kind, template.name) for template, _, _, _ in found]
        sizes = {key: entry[3] for key, entry in zip(keys, found, strict=True)}
        used = {} if self.buffers is None else self.buffers(sizes)
        for key, (template, start, end, nbytes) in zip(keys, found, strict=True):
            if template.kind == "op":  # a cluster compiles inside its own call, and then runs
                start = compiled.get(template.name, start)
            # As `_replace` would, in a third of its time: a trace may have millions of spans.
            timed = (step, start, max(end - start, 0), nbytes, template.nodes, self.cold)
            buffers = (used.get(key, template.buffers),)
            yield tuple.__new__(Span, template[:4] + timed + template[10:-1] + buffers)

    def _timed(self) -> Iterator[tuple[Span, int, int, int]]:
        for templates, clock, reported in self.laps:
            sizes = iter(reported)
            for template, (start, end) in zip(
                templates, pairwise(round(t * 1e9) for t in clock), strict=True
            ):
                if template is not None:
                    unknown = template.nbytes == SIZE_UNKNOWN
                    yield template, start, end, next(sizes) if unknown else template.nbytes
        yield from self.intervals
