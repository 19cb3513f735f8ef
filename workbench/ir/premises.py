"""What nodes take for granted, beyond what their ops can check.

`np.sort(x)` writes x's length into a constant, and `wb.gradients(y, xs)` writes out the derivative
of y's formula. If an edit later changes that length or that formula, each node still fits its
inputs, and together they compute a wrong answer. So they carry a premise. While it does not hold
they are *outdated*: unfinished nodes, which no step runs. An edit that restores it mends them.

>>> with wb.Graph() as g:
...     x = wb.identity(wb.constant([3, 1]), name="x")
...     y = np.sort(x)
...     longer = wb.constant([3, 1, 2])
>>> g.connect(longer, x)
>>> next(node.obstacle.reason for node in g if node.obstacle)
"is outdated: np.sort built it for int64 (2,), and 'x' is now int64 (3,). Run its line again."
"""

from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import islice
from typing import Any

import numpy as np

from workbench.ir.dtypes import is_float
from workbench.ir.node import (
    Node,
    Nodes,
    OutputId,
    TensorSpec,
    edges_of,
    output_id,
    producer,
    spec_of,
)
from workbench.ir.registry import OPS, traits
from workbench.ir.walks import in_dependency_order

OUTDATED = "is outdated: "


@dataclass(frozen=True)
class BuiltFor:
    """A NumPy call chose its ops and constants by its operands' dtypes, and perhaps shapes."""

    call: str
    inputs: tuple[TensorSpec | None, ...]
    """For each input of the node, if the call was given it. What it did not look at is unknown."""

    def broken(self, node: Node, nodes: Mapping[str, Node]) -> str | None:
        for then, tensor in zip(self.inputs, node.data_inputs, strict=False):
            if then is not None and not _still_is(now := spec_of(nodes, tensor), then):
                was = then.dtype if then.shape is None else then
                return f"{self.call} built it for {was}, and {tensor!r} is now {now}"
        return None


@dataclass(frozen=True, eq=False)
class GradientOf:
    """Shared by the nodes of one `wb.gradients` call."""

    tensors: tuple[OutputId, ...]
    """`y`, and then each of `xs`."""
    formula: "Formula | None"
    """None if it is not known, as for a gradient that was outdated when it was saved."""
    holds: bool = True
    """Kept up to date by `reviewed`, since finding it out takes a walk over the graph."""

    def broken(self, node: Node, nodes: Mapping[str, Node]) -> str | None:
        return None if self.holds else "the formula has changed since wb.gradients built it"


@dataclass(frozen=True)
class Outdated:
    """The verdict of somebody who knows more than the graph does, such as a `%%graph` cell."""

    why: str

    def broken(self, node: Node, nodes: Mapping[str, Node]) -> str | None:
        return self.why


def outdated_reason(node: Node, nodes: Mapping[str, Node]) -> str | None:
    why = next(filter(None, (premise.broken(node, nodes) for premise in node.premises)), None)
    return why and f"{OUTDATED}{why}. Run its line again."


def _still_is(now: TensorSpec, then: TensorSpec) -> bool:
    """NumPy treats all floats alike, and where two of them differ the op itself objects."""
    if now.dtype != then.dtype and not (is_float(now.dtype) and is_float(then.dtype)):
        return False
    if then.shape is None or now.shape is None:
        return then.shape is None
    pairs = zip(then.shape, now.shape, strict=False)
    return len(then.shape) == len(now.shape) and all(old in (None, new) for old, new in pairs)


def newest(nodes: Nodes, count_before: int) -> Nodes:
    return dict(islice(reversed(nodes.items()), len(nodes) - count_before))


# NumPy calls.

_built_for = lru_cache(1024)(lambda call, inputs: (BuiltFor(call, inputs),))  # most are alike


def note_call(
    nodes: Nodes, count_before: int, call: str, ranked: Collection[str], sized: Collection[str]
) -> None:
    """Give premises to the nodes that one NumPy call has just added.

    `ranked` and `sized` are the tensors whose rank and whose sizes it looked at. One that it made
    itself may have its shape from any of the operands.
    """
    made = newest(nodes, count_before)
    all_ranks, all_sizes = (
        not made.keys().isdisjoint(map(producer, seen)) for seen in (ranked, sized)
    )

    def as_seen(tensor: str) -> TensorSpec | None:
        if producer(tensor) in made:
            return None
        dtype, shape = spec_of(nodes, tensor)
        if shape is None or all_sizes or tensor in sized:
            return TensorSpec(dtype, shape)
        return TensorSpec(dtype, (None,) * len(shape) if all_ranks or tensor in ranked else None)

    for node in made.values():
        if any(inputs := tuple(map(as_seen, node.data_inputs))):
            nodes[node.name] = node._replace(premises=_built_for(call, inputs))


# Gradients.


@dataclass(frozen=True)
class Formula:
    """All that a gradient was derived from. Names, devices and most constants' values are not."""

    steps: frozenset[Hashable]
    specs: Mapping[OutputId, TensorSpec]

    def is_still(self, now: "Formula") -> bool:
        same = self.steps == now.steps
        return same and all(_still_is(now.specs[key], spec) for key, spec in self.specs.items())


def note_gradients(nodes: Nodes, count_before: int, y: str, xs: Sequence[str]) -> None:
    """Give premises to the nodes that `wb.gradients` has just added."""
    premises = (gradient_of(nodes, [y, *xs]),)
    for node in newest(nodes, count_before).values():
        nodes[node.name] = node._replace(premises=premises)


def gradient_of(nodes: Mapping[str, Node], tensors: Sequence[str]) -> GradientOf:
    return GradientOf(tuple(output_id(nodes, t) for t in tensors), _formula(nodes, tensors))


def _formula(nodes: Mapping[str, Node], tensors: Sequence[str]) -> Formula:
    y, *xs = tensors
    specs = {output_id(nodes, tensor): spec_of(nodes, tensor) for tensor in tensors}
    steps: set[Hashable] = {tuple(output_id(nodes, tensor) for tensor in tensors)}
    varying = {nodes[producer(x)].id for x in xs}
    for node in in_dependency_order(nodes, [producer(y)]).values():
        op, inputs = OPS.get(node.op), [output_id(nodes, t) for t in node.data_inputs]
        if op is not None and op.is_stateful:  # it may be trained, or change what is read
            steps.add((node.id, node.op, *inputs[:1]))
        if not varying.isdisjoint(node_id for node_id, _ in inputs):
            varying.add(node.id)
            waits = frozenset(nodes[name].id for name in node.control_inputs)
            # The shape rule stands for the op's definition, which `register_op` can replace.
            steps.add((node.id, op and op.infer, *inputs, waits, *_settings(node, nodes)))
            specs |= {i: spec_of(nodes, t) for i, t in zip(inputs, node.data_inputs, strict=True)}
    return Formula(frozenset(steps), specs)


def _settings(node: Node, nodes: Mapping[str, Node]) -> Iterable[Hashable]:
    """What a gradient rule may look at: attrs, and constants such as axes or an exponent."""
    op = traits(node.op)
    for key in sorted(op.attrs.keys() & node.attrs.keys() - op.types.keys()):
        yield key, _frozen(node.attrs[key])
    fixed = op.host_positions(len(node.data_inputs))
    for index in (1,) if node.op == "Pow" else fixed:
        if index < len(node.data_inputs):
            yield index, _frozen(nodes[producer(node.data_inputs[index])].attrs.get("value"))


def _frozen(value: Any) -> Hashable:
    return (value.shape, value.tobytes()) if isinstance(value, np.ndarray) else repr(value)


def reviewed(nodes: Mapping[str, Node], *, vouch: Collection[GradientOf] = ()) -> Nodes:
    """The gradients' nodes whose premise has come to hold, or ceased to, with their new one.

    The premises in `vouch` are made to hold: the formulas are taken to be as they are now.
    """
    updates: dict[Any, GradientOf | None] = dict.fromkeys(gradients_in(nodes.values()))
    by_id = {node.id: node for node in nodes.values()} if updates else {}
    for premise in updates:
        tensors = edges_of(premise.tensors, by_id)
        now = None if tensors is None else _formula(nodes, tensors)
        then = now if premise in vouch else premise.formula
        holds = then is not None and now is not None and then.is_still(now)
        if holds != premise.holds or then is not premise.formula:
            updates[premise] = replace(premise, formula=then, holds=holds)
    return {
        name: node._replace(premises=tuple(updates.get(p) or p for p in node.premises))
        for name, node in (nodes.items() if any(updates.values()) else ())
        if any(map(updates.get, node.premises))
    }


def gradients_in(nodes: Iterable[Node]) -> list[GradientOf]:
    found = (p for node in nodes for p in node.premises if isinstance(p, GradientOf))
    return list(dict.fromkeys(found))
