"""Temporary."""

from workbench.analysis.prediction.result import matching_spans
from workbench.analysis.spans import by_step
from workbench.trace.span import Span
from workbench.trace.trace import Trace


def steps_of(trace: Trace) -> list[list[Span]]:
    return [*by_step(trace.spans).values()]


def mismatches(prediction: Trace, measured: Trace, *, feeds_only: bool = False) -> list[str | None]:
    spans, difference = matching_spans(prediction, measured, feeds_only=feeds_only)
    return [None if step in by_step(spans) else difference for step in by_step(measured.spans)]
