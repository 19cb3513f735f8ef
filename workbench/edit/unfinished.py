"""One node under edit: its ports, its attrs, and whether it is ready to run.

`data_inputs` only ever holds real edges, so that no walk over a graph needs to know about editing.
The attr `_open` lists the ports between them that nothing is connected to.
"""

from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import Any

import numpy as np

from workbench.errors import FailedPreconditionError, InvalidArgumentError, WorkbenchError
from workbench.ir.attrs import REQUIRED
from workbench.ir.dtypes import UNKNOWN
from workbench.ir.inference import infer
from workbench.ir.node import Node, Obstacle, TensorSpec, producer, spec_of
from workbench.ir.premises import outdated_reason
from workbench.ir.registry import OPS, OpDef

OPEN = "_open"
MAX_OUTPUTS = 65_536
OUTPUT_COUNTS = ("num", "num_split", "num_partitions")
NOT_KNOWN = TensorSpec(UNKNOWN, None)
_WAITS, _LACKS = "waits for ", "still needs "


def unfinished(reason: str) -> Obstacle:
    return Obstacle(FailedPreconditionError, reason)


def is_unfinished(node: Node) -> bool:
    return node.obstacle is not None and node.obstacle.error is FailedPreconditionError


def is_waiting(node: Node) -> bool:
    """Whether it is unfinished only because one of its inputs is."""
    return node.obstacle is not None and node.obstacle.reason.startswith(_WAITS)


def misfit(node: Node) -> str | None:
    """Why a node that lacks nothing still does not fit its inputs."""
    reason = node.obstacle.reason if node.obstacle and is_unfinished(node) else None
    return None if reason is None or reason.startswith((_WAITS, _LACKS)) else reason


def ports(node: Node) -> list[str | None]:
    """The tensor at each input, or None where there is none yet."""
    found: list[str | None] = [*node.data_inputs]
    for index in node.attrs.get(OPEN, ()):
        found.insert(index, None)
    return found


def port_names(node: Node) -> list[str]:
    count, op = len(ports(node)), OPS.get(node.op)
    names = [parameter.name for parameter in op.parameters(count)] if op else []
    if op is None or len(names) != count:
        return [f"input {index}" for index in range(count)]
    listed = {part.partition(":")[0] for part in op.signature.split() if "N*" in part}
    starts = {name: names.index(name) for name in listed}
    return [f"{n}[{i - starts[n]}]" if n in listed else n for i, n in enumerate(names)]


def with_ports(node: Node, tensors: Sequence[str | None]) -> Node:
    free = tuple(index for index, tensor in enumerate(tensors) if tensor is None)
    node = node._replace(data_inputs=tuple(filter(None, tensors)))
    return with_attrs(node, {OPEN: free or None})


def with_attrs(node: Node, changes: Mapping[str, Any]) -> Node:
    """A change of None takes the attr away."""
    attrs = {**node.attrs, **changes}
    return with_all_attrs(node, {k: v for k, v in attrs.items() if changes.get(k, 0) is not None})


def with_all_attrs(node: Node, attrs: Mapping[str, Any]) -> Node:
    """Every change of attrs comes through here, so that a loaded node's record stays truthful."""
    changed = {
        key
        for key in {*node.attrs, *attrs}
        if not _same(node.attrs.get(key, REQUIRED), attrs.get(key, REQUIRED))
    }
    if not changed:
        return node
    outdated = node.outdated | changed if node.record else node.outdated
    return node._replace(attrs=MappingProxyType(dict(attrs)), outdated=outdated)


def chosen_attrs(node: Node) -> dict[str, Any]:
    """The attrs that somebody chose, as against those that follow from the inputs."""
    op = OPS[node.op]
    derived = {kind for _, kind in op.parameters(1) if kind in op.types}
    derived |= {key for key, attr in op.attrs.items() if callable(attr.default)}
    derived |= {"N", "T"} if op.has_list else set()
    return {key: value for key, value in node.attrs.items() if key not in derived}


def rechecked(node: Node, nodes: Mapping[str, Node]) -> Node:
    """`node`, of a registered op, with the attrs, outputs and obstacle that follow from `nodes`."""
    op, given = OPS[node.op], chosen_attrs(node)
    if (reason := _lack(node, op, nodes) or outdated_reason(node, nodes)) is None:
        if node.op == "Const" and node.obstacle is None and node.outputs and not node.data_inputs:
            return node  # checking would copy its value
        try:
            attrs, outputs = inferred(node, given, nodes)
        except WorkbenchError as error:
            reason = error.message.removeprefix(f"{node.op} {node.name!r} ")
        else:
            if outputs != node.outputs:
                attrs = {key: value for key, value in attrs.items() if key != "_output_shapes"}
            return with_all_attrs(node, attrs)._replace(outputs=outputs, obstacle=None)
        if node.obstacle is not None and not is_unfinished(node):
            return node  # its file's own trouble, which the reader has explained better
    outputs = (NOT_KNOWN,) * len(node.outputs)
    return with_all_attrs(node, given)._replace(outputs=outputs, obstacle=unfinished(reason))


def _lack(node: Node, op: OpDef, nodes: Mapping[str, Node]) -> str | None:
    if free := node.attrs.get(OPEN):
        names = port_names(node)
        return f"{_LACKS}{_listed('input', [names[index] for index in free])}."
    required = [key for key, attr in op.attrs.items() if attr.default is REQUIRED]
    if unset := [key for key in required if key not in node.attrs]:
        return f"{_LACKS}{_listed('attr', unset)}."
    for name in map(producer, node.data_inputs):
        if is_unfinished(nodes[name]):
            return f"{_WAITS}{name!r}, which is not finished."
    if op.host_inputs == ("reduction_indices",) and _has_no_axes_yet(node, nodes):
        return (
            f"{_LACKS}its axes, since the rank of {node.data_inputs[0]!r} is not known. Select "
            "the [] beside it, and type them, such as [0, 1]."
        )
    return None


def _has_no_axes_yet(reduction: Node, nodes: Mapping[str, Node]) -> bool:
    """A new one's empty list stands for all axes, but a step would reduce none."""
    if reduction.data_inputs[1].rpartition("/")[0] != reduction.name:
        return False
    operand, axes = (spec_of(nodes, tensor) for tensor in reduction.data_inputs)
    return operand.shape is None and axes.shape == (0,)


def inferred(
    node: Node, given: Mapping[str, Any], nodes: Mapping[str, Node]
) -> tuple[Mapping[str, Any], tuple[TensorSpec, ...]]:
    """The attrs and outputs of a node whose `given` attrs may be anything."""
    if any(isinstance(n := given.get(key), int) and n > MAX_OUTPUTS for key in OUTPUT_COUNTS):
        raise InvalidArgumentError(f"would have over {MAX_OUTPUTS:,} outputs.")
    try:
        return infer(OPS[node.op], node.name, node.data_inputs, given, nodes)
    except (ArithmeticError, LookupError, MemoryError, TypeError, ValueError) as error:
        raise InvalidArgumentError(f"has inputs or attrs that make no sense ({error!r}).") from None


def _listed(noun: str, names: Sequence[str]) -> str:
    *others, last = map(repr, names)
    return f"its {noun}s {', '.join(others)} and {last}" if others else f"its {noun} {last}"


def _same(a: Any, b: Any) -> bool:
    return a is b or (type(a) is type(b) and not isinstance(a, np.ndarray) and bool(a == b))
