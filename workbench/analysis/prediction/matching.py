"""Finding, in a measured trace, the steps that a prediction is of.

An error means something only between two timings of the same work: the same ops, fused alike, on
the same devices, with the same fetches, copies and feed shapes. A trace may hold steps of
several kinds, as a tracer's does, so each step is judged by itself.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from workbench.analysis.comparison.changes import is_same
from workbench.base.units import format_bytes, listed
from workbench.graph.graph import Graph
from workbench.ir.node import Node, spec_of
from workbench.trace.span import Span
from workbench.trace.trace import Trace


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


def steps_of(trace: Trace) -> list[list[Span]]:
    steps = defaultdict(list)
    for span in trace.spans:
        steps[span.step].append(span)
    return [*steps.values()]


def mismatches(prediction: Trace, measured: Trace, *, feeds_only: bool = False) -> list[str | None]:
    """For each measured step, one way in which it is not the predicted one, or None."""
    ours, steps = _outline(steps_of(prediction)[0], prediction), steps_of(measured)
    if not any(span.nodes for span in measured.spans):  # another program's: nothing to go by
        return [None] * len(steps)
    edit = None if feeds_only else next(_edits(ours, prediction.graph, measured.graph), None)
    outlines = [_outline(spans, measured) for spans in steps]
    found = []
    for theirs in outlines:
        # A trace knows the shapes of its last step's feeds, and only the sizes of the others'.
        shapes = measured.context.fed_shapes if theirs.feeds == outlines[-1].feeds else {}
        differences = [*_of_shapes(prediction.context.fed_shapes, shapes), *_of_feeds(ours, theirs)]
        if not feeds_only:
            differences += _of_work(ours, theirs)
        found.append(next(iter(differences), edit))
    return found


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
