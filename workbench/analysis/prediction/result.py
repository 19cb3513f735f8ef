"""A prediction: a trace of a step that did not run."""

import statistics
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from workbench.analysis.prediction.gpus import GpuSpec
from workbench.analysis.prediction.matching import mismatches, steps_of
from workbench.analysis.prediction.simulation import Timed
from workbench.analysis.prediction.trial_runs import extent_ns
from workbench.base.units import format_ns
from workbench.errors import InvalidArgumentError
from workbench.graph.graph import Graph
from workbench.ir.device_names import DeviceInfo
from workbench.ir.node import Nodes, TensorSpec, spec_of
from workbench.passes.lowering import Lowering
from workbench.runtime.ledger import Ledger
from workbench.runtime.plan import write_programs
from workbench.trace.record import StepRecord
from workbench.trace.span import Span
from workbench.trace.trace import Trace

_HOW_TO_MEASURE = "Give what session.trace(..., steps=20) returns."


class Prediction(Trace):
    """What a traced step would look like. All its spans have the timing "predicted".

    >>> with wb.Graph() as g:
    ...     y = wb.op("Tanh", wb.placeholder("float32", name="x"), name="y")
    >>> prediction = wb.Session(g).predict(y, {"x": [1, 2]}, placement={y: "gpu:0"}, gpu="T4")
    >>> prediction.placement["y"].label, {span.timing for span in prediction.spans}
    ('GPU:0 (predicted T4)', {'predicted'})
    """

    def __init__(
        self,
        spans: Iterable[Span],
        devices: Iterable[DeviceInfo],
        graph: Graph,
        *,
        step_ns: float,
        placement: Mapping[str, DeviceInfo],
        gpu: GpuSpec | None,
        assumptions: Sequence[str],
    ) -> None:
        super().__init__(spans, devices, graph=graph)
        self.step_ns = step_ns
        """From the start of a step's first span to the end of its last."""
        self.placement = dict(placement)
        """Where each node would run."""
        self.gpu = gpu
        """The figures that stood in for a GPU, if any did."""
        self.context = self.context._replace(assumptions=tuple(assumptions))

    @property
    def assumptions(self) -> tuple[str, ...]:
        """A sentence for each thing that the times rest on."""
        return self.context.assumptions

    def error(self, measured: Trace) -> float:
        """The relative error against the trace's median warm step: 0.1 means 10% too long.

        Only steps with the predicted feed shapes, fetches, ops and devices count. If the trace has
        none, the error that is raised says what differs.
        """
        if not isinstance(measured, Trace) or not measured.spans:
            raise InvalidArgumentError(f"{measured!r} has no step to measure. {_HOW_TO_MEASURE}")
        if any(span.timing == "predicted" for span in measured.spans):
            raise InvalidArgumentError(
                "That trace is a prediction too. wb.compare sets two predictions side by side."
            )
        differences = mismatches(self, measured)
        steps = [s for s, d in zip(steps_of(measured), differences, strict=True) if d is None]
        if not steps:
            raise InvalidArgumentError(
                f"That trace is not of the predicted step: {differences[-1]}. Predict and trace "
                "with the same graph, placement, fetches and feeds."
            )
        if not (warm := [span for spans in steps for span in spans if not span.cold]):
            raise InvalidArgumentError(
                f"A prediction is of a warm step, and that trace's are cold. {_HOW_TO_MEASURE}"
            )
        return self.step_ns / (measured_step_ns(Trace(warm)) or 1) - 1

    def __repr__(self) -> str:
        where = ", ".join(device.label for device in self.devices) or "no device"
        return f"<Prediction of {format_ns(self.step_ns)} a step on {where}>"

    def __str__(self) -> str:
        return "\n".join([f"{self!r}, not measured", *(f"- {line}" for line in self.assumptions)])

    def _repr_mimebundle_(self, **_: object) -> Any:
        from workbench.views.outputs import trace_mimebundle

        return trace_mimebundle(self) | {"text/plain": str(self)}


class PredictedSpans:
    """The spans of a simulated step, put together when they are read, with their buffers."""

    def __init__(
        self,
        timed: Sequence[Timed],
        steps: int,
        sized: Nodes,
        lowering: Lowering,
        fed: Sequence[TensorSpec],
    ) -> None:
        self._timed, self._steps, self._lowering, self._fed = timed, steps, lowering, fed
        self._no_workspaces: dict[str, Any] = {
            name: {tuple(spec_of(sized, tensor).shape for tensor in node.data_inputs): 0}
            for name, node in sized.items()
            if node.op == "_Cluster"
        }

    def __iter__(self) -> Iterator[Span]:
        lowering, nodes = self._lowering, self._lowering.stages["partition"]
        ledger = Ledger(nodes, write_programs(nodes, lowering), lowering, self._no_workspaces)
        record = StepRecord(False, ledger.for_step(self._fed))
        for job, start, end in self._timed:
            if job.describe is not None:
                span = job.describe()._replace(timing="predicted")
                record.intervals.append((span, round(start), round(end), max(span.nbytes, 0)))
        spans = list(record.spans(0))
        period = max((end for _, _, end, _ in record.intervals), default=0)
        yield from spans
        for step in range(1, self._steps):
            yield from (s._replace(step=step, start_ns=s.start_ns + step * period) for s in spans)


def measured_step_ns(trace: Trace) -> float:
    """The median warm step, or the median cold one if none is warm."""
    steps = steps_of(trace)
    return statistics.median(
        map(extent_ns, [spans for spans in steps if not spans[0].cold] or steps)
    )
