"""A prediction: a trace of a step that did not run, and its error against steps that did.

An error means something only between two timings of the same work: the same ops, fused alike, on
the same devices, with the same fetches, copies and feed shapes. A trace may hold steps of
several kinds, as a tracer's does, so each step is judged by itself.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from workbench.analysis.comparison.changes import is_same
from workbench.analysis.prediction.gpus import GpuSpec
from workbench.analysis.prediction.simulation import Timed
from workbench.analysis.spans import by_step, median_step_ns
from workbench.base.units import format_bytes, format_ns, listed
from workbench.errors import InvalidArgumentError
from workbench.graph.graph import Graph
from workbench.ir.device_names import DeviceInfo
from workbench.ir.node import Node, TensorSpec, spec_of
from workbench.passes.lowering import Lowering
from workbench.runtime.ledger import Ledger
from workbench.runtime.programs import write_programs
from workbench.trace.record import StepRecord
from workbench.trace.span import Span
from workbench.trace.trace import Context, Trace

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
        context: Context,
    ) -> None:
        super().__init__(spans, devices, graph=graph, context=context)
        self.step_ns = step_ns
        """From the start of a step's first span to the end of its last."""
        self.placement = dict(placement)
        """Where each node would run."""
        self.gpu = gpu
        """The figures that stood in for a GPU, if any did."""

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
        spans, difference = matching_spans(self, measured)
        if not spans:
            raise InvalidArgumentError(
                f"That trace is not of the predicted step: {difference}. Predict and trace "
                "with the same graph, placement, fetches and feeds."
            )
        if all(span.cold for span in spans):
            raise InvalidArgumentError(
                f"A prediction is of a warm step, and that trace's are cold. {_HOW_TO_MEASURE}"
            )
        return self.step_ns / (median_step_ns(spans) or 1) - 1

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
        sized: Mapping[str, Node],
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
        lowering, nodes = self._lowering, self._lowering.log.result
        programs = write_programs(nodes, lowering, replay=False).programs
        ledger = Ledger(nodes, programs, lowering.log.users_names, self._no_workspaces)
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


class _Outline(NamedTuple):
    """What a step did, without its times."""

    feeds: dict[str, int]
    """Each fed tensor's bytes."""
    fetches: set[str]
    devices: dict[str, set[str]]
    """Where each of the user's nodes ran, by label. A collective's work is on several devices."""
    fused: set[frozenset[str]]
    """The groups of nodes that ran as one op."""
    copied: set[str]
    """Not a feed that lay on its GPU already, or a result that stayed there."""


def matching_spans(
    prediction: Trace, measured: Trace, *, feeds_only: bool = False
) -> tuple[list[Span], str | None]:
    """The spans of the steps that match the prediction, and how the last other step differs."""
    if not any(span.nodes for span in measured.spans):  # another program's: nothing to go by
        return [*measured.spans], None
    ours = _outline(next(iter(by_step(prediction.spans).values())), prediction)
    edit = None if feeds_only else next(_edits(ours, prediction.graph, measured.graph), None)
    steps = [(spans, _outline(spans, measured)) for spans in by_step(measured.spans).values()]
    matching, difference = [], None
    for spans, theirs in steps:
        # A trace knows the shapes of its last step's feeds, and only the sizes of the others'.
        shapes = measured.context.fed_shapes if theirs.feeds == steps[-1][1].feeds else {}
        found = [*_of_shapes(prediction.context.fed_shapes, shapes), *_of_feeds(ours, theirs)]
        if not feeds_only:
            found += _of_work(ours, theirs)
        if found or edit:
            difference = found[0] if found else edit
        else:
            matching += spans
    return matching, difference


def _outline(spans: Sequence[Span], trace: Trace) -> _Outline:
    # A card that was estimated may be checked against a real one, but not against an emulated one.
    labels = {str(d): d.short_name + " (emulated)" * d.emulated for d in trace.devices}
    ops = [span for span in spans if span.kind == "op"]
    devices = defaultdict(set)
    for span in ops:
        for name in span.nodes:
            devices[name].add(labels[span.device])
    return _Outline(
        {span.name: span.nbytes for span in spans if span.kind == "feed"},
        {span.name for span in spans if span.kind == "fetch"},
        dict(devices),
        {frozenset(span.nodes) for span in ops if len(span.nodes) > 1},
        {span.name for span in spans if span.kind == "copy"},
    )


def _of_shapes(
    ours: Mapping[str, tuple[int, ...]], theirs: Mapping[str, tuple[int, ...]]
) -> Iterator[str]:
    for tensor, shape in theirs.items():
        if ours.get(tensor, shape) != shape:
            yield f"{tensor!r} was fed with the shape {shape}, not {ours[tensor]}"


def _of_feeds(ours: _Outline, theirs: _Outline) -> Iterator[str]:
    if ours.feeds.keys() != theirs.feeds.keys():
        yield f"it fed {_names(theirs.feeds)}, not {_names(ours.feeds)}"
    for tensor, nbytes in theirs.feeds.items():
        if (expected := ours.feeds.get(tensor, nbytes)) != nbytes:
            yield f"{tensor!r} was fed {format_bytes(nbytes)}, not {format_bytes(expected)}"


def _of_work(ours: _Outline, theirs: _Outline) -> Iterator[str]:
    if ours.fetches != theirs.fetches:
        yield f"it fetched {_names(theirs.fetches)}, not {_names(ours.fetches)}"
    if extra := theirs.devices.keys() - ours.devices.keys():
        yield f"it also ran {_names(extra)}"
    if missing := ours.devices.keys() - theirs.devices.keys():
        yield f"it did not run {_names(missing)}"
    for name, devices in theirs.devices.items():
        if (expected := ours.devices.get(name, devices)) != devices:
            yield f"{name!r} ran on {listed(sorted(devices))}, not on {listed(sorted(expected))}"
    if ours.fused != theirs.fused:
        yield "its ops were fused differently, as when the JIT is switched"
    if ours.copied != theirs.copied:
        yield f"it copied {_names(theirs.copied)}, not {_names(ours.copied)}"


def _edits(step: _Outline, ours: Graph | None, theirs: Graph | None) -> Iterator[str]:
    if ours is None or theirs is None:
        return
    before, after = ours.store.snapshot(), theirs.store.snapshot()
    for name in step.devices:
        if name in before and name in after:
            old, new = before[name], after[name]
            same_attrs = all(
                is_same(old.attrs[k], new.attrs[k]) for k in old.attrs.keys() & new.attrs
            )
            if _types(old, before) != _types(new, after) or not same_attrs:
                yield f"{name!r} or one of its inputs has been changed"


def _types(node: Node, nodes: dict[str, Node]) -> object:
    return node.op, node.outputs, [spec_of(nodes, tensor) for tensor in node.data_inputs]


def _names(names: Iterable[str]) -> str:
    return listed([repr(name) for name in sorted(names)] or ["nothing"])
