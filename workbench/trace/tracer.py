"""The tracer that sees the steps of every session in the process."""

import copy
import threading
import weakref
from typing import Self

from workbench.base.checks import warn_the_caller
from workbench.errors import FailedPreconditionError, UnavailableError
from workbench.graph.graph import Graph
from workbench.trace.record import StepRecord
from workbench.trace.trace import Context, RecordedSpans, Trace

MAX_SPANS = 2_000_000

running: "list[weakref.ref[DeviceTracer]]" = []
"""The started tracer, if any. Each step tests this list, and pays nothing more if it is empty."""
_lock = threading.Lock()


class DeviceTracer:
    """Records every step in the process from `start` to `stop`. One can run at a time.

    >>> with wb.Graph() as g:
    ...     y = wb.placeholder("float32", name="x") * 2
    >>> with wb.DeviceTracer() as tracer:
    ...     _ = wb.Session(g).run(y, {"x": 1})
    >>> tracer.collect()
    <Trace of 1 step on CPU:0>
    """

    def __init__(self) -> None:
        self._records: list[StepRecord] = []
        self._room = MAX_SPANS
        self._steps_dropped = 0
        self._graph: Graph | None = None

    def start(self) -> None:
        """Begin a new recording."""
        with _lock:
            if (other := _running_tracer()) is self:
                raise FailedPreconditionError("This tracer has been started. Stop it first.")
            if other is not None:
                raise UnavailableError("Another DeviceTracer is running. Stop that one first.")
            self._records, self._room, self._steps_dropped = [], MAX_SPANS, 0
            running[:] = [weakref.ref(self, running.remove)]

    def stop(self) -> None:
        with _lock:
            if _running_tracer() is self:
                running.clear()
                graphs = {record.graph for record in self._records}
                self._graph = copy.copy(*graphs) if len(graphs) == 1 else None

    def collect(self) -> Trace:
        """The steps of the last recording. It has a `graph` if they all ran the same one."""
        if _running_tracer() is self:
            raise FailedPreconditionError("The tracer is running. Call stop() before collect().")
        if self._steps_dropped:
            warn_the_caller(
                UserWarning,
                f"The tracer reached its cap of {MAX_SPANS:,} spans, so the last "
                f"{self._steps_dropped:,} steps are not in this trace.",
            )
        context = Context(ran_here=all(record.ran_here for record in self._records))
        return Trace(RecordedSpans(tuple(self._records)), graph=self._graph, context=context)

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()


def report_step(record: StepRecord, graph: Graph) -> None:
    """Give a finished step to the running tracer, if there is one."""
    if (tracer := _running_tracer()) is None:
        return
    record.graph = graph
    with _lock:
        if tracer._room > 0:
            tracer._room -= len(record)
            tracer._records.append(record)
            return
        tracer._steps_dropped += 1
        is_first = tracer._steps_dropped == 1
    if is_first:  # warn now, since nobody calls `collect` on a tracer that was left on by mistake
        warn_the_caller(
            UserWarning,
            f"A DeviceTracer has reached its cap of {MAX_SPANS:,} spans, and records no more "
            "steps. Call its stop().",
        )


def _running_tracer() -> DeviceTracer | None:
    for reference in running:
        return reference()
    return None
