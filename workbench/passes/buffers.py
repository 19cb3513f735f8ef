"""Liveness on one device: when each tensor can be dropped, and whose memory can be written over.

A buffer is named after the tensor that allocated it, and views belong to that tensor's buffer.
Feeds, constants, variables and scoped buffers are borrowed, and never written over.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from workbench.ir.node import Node, TensorSpec, edge
from workbench.ir.registry import OPS
from workbench.ops.scoped import is_scoped


class Liveness(NamedTuple):
    last_uses: dict[str, list[str]]
    """For a node, the tensors that nothing reads after it."""
    overwrites: dict[str, str]
    """For a node, the input that its result is written into."""
    given_away: set[str]
    """The `_Retval` nodes whose buffer the caller can have without a copy."""


def plan_buffers(nodes: Sequence[Node]) -> Liveness:
    specs: dict[str, TensorSpec] = {}
    buffer_of: dict[str, str] = {}
    last_reader: dict[str, str] = {}
    last_buffer_reader: dict[str, str] = {}
    leaving: set[str] = set()  # buffers that another device or the caller will read
    fetched: dict[str, str] = {}
    for node in nodes:
        for tensor in node.data_inputs:
            last_reader[tensor] = node.name
            if buffer := buffer_of.get(tensor):
                last_buffer_reader[buffer] = node.name
                if node.op in ("_Send", "_Retval"):
                    leaving.add(buffer)
                if node.op == "_Retval":
                    fetched.setdefault(buffer, node.name)
        result = "borrowed" if is_scoped(node) else OPS[node.op].result
        for index, spec in enumerate(node.outputs):
            tensor = edge(node.name, index)
            specs[tensor], last_reader[tensor] = spec, node.name
            if result == "new":
                buffer_of[tensor] = tensor
            elif result == "view" and node.data_inputs[0] in buffer_of:
                buffer_of[tensor] = buffer_of[node.data_inputs[0]]

    overwrites: dict[str, str] = {}
    for node in nodes:
        if not OPS[node.op].takes_out or is_scoped(node):
            continue
        for tensor in node.data_inputs:
            if last_buffer_reader.get(tensor) != node.name or tensor in leaving:
                continue
            others = [other for other in node.data_inputs if other != tensor]
            if _holds_result(specs[tensor], node.outputs[0], [specs[t] for t in others]) and all(
                buffer_of.get(other) != tensor for other in others
            ):
                overwrites[node.name] = tensor
                break

    last_uses = defaultdict(list)
    for tensor, reader in last_reader.items():
        last_uses[reader].append(tensor)
    return Liveness(dict(last_uses), overwrites, set(fetched.values()))


def _holds_result(spec: TensorSpec, result: TensorSpec, others: Sequence[TensorSpec]) -> bool:
    """Whether broadcasting is sure to leave this input's shape as it is."""
    if spec != result or not spec.shape:  # NumPy's scalars cannot be written
        return False
    return None not in spec.shape or all(
        size is not None or other_size == 1
        for other in others
        for size, other_size in zip(spec.shape[::-1], (other.shape or ())[::-1], strict=False)
    )
