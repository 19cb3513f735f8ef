"""Running a step on devices of its own, so that measuring it changes nothing in any session."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from time import perf_counter
from typing import Any

from workbench.devices.registry import make_device
from workbench.graph.graph import Graph
from workbench.ir.dtypes import Array
from workbench.passes.lowering import Lowering
from workbench.runtime.executor import LocalExecutor
from workbench.runtime.plan import Plan
from workbench.runtime.resources import Resources
from workbench.trace.span import Span

_FEWEST_STEPS, _MAX_STEPS = 3, 25
_SECONDS = 0.15
_SLOW_SECONDS = 1.0
_SETTLING_STEPS = 2


@contextmanager
def trial_plan(
    step: Lowering, threads: int | None = None, variables: Mapping[str, Array] | None = None
) -> Iterator[Plan]:
    """A write replaces a variable's array, so the plan can start from a session's own arrays."""
    graph, options = Graph(), step.options._replace(soft_placement=True)
    graph.store.nodes = dict(step.graph)
    resources = Resources(map(make_device, step.devices), threads)
    with closing(LocalExecutor(graph, resources, options)) as executor:
        executor.warn = lambda message: None
        executor.set_variables(variables or {})
        yield executor.plan(step.request)


def warm_steps(plan: Plan, values: Sequence[Any]) -> list[list[Span]]:
    """The spans of some traced steps: many of a quick step, and one of a step of seconds."""
    start = perf_counter()
    records = [plan.run(values, traced=True)[1]]
    if perf_counter() - start < _SLOW_SECONDS:
        start = perf_counter()
        while len(records) <= _FEWEST_STEPS or (
            len(records) <= _MAX_STEPS and perf_counter() - start < _SECONDS
        ):
            _results, record = plan.run(values, traced=True)  # kept meanwhile, as a caller would
            records.append(record)
        # The allocator takes some steps to stop asking the system for memory.
        records = records[min(1 + _SETTLING_STEPS, len(records) - _FEWEST_STEPS) :]
    steps = []
    for step, record in enumerate(records):
        assert record is not None
        record.buffers = None  # only the times are wanted
        steps.append(list(record.spans(step)))
    return steps


def extent_ns(spans: Sequence[Span]) -> int:
    ends = (span.start_ns + span.duration_ns for span in spans)
    return max(ends, default=0) - min((span.start_ns for span in spans), default=0)
