"""What an op has to do at the least: its arithmetic, and the bytes that it reads and writes.

These are the counts that a roofline is drawn with, so they follow its conventions. A multiply-add
is two operations. An element-wise function is one, however hard it is to compute, and so is one
on integers or complex numbers. Each input is read once, and a view moves nothing.

Each op's own rules are on its definition: `flops`, `traffic` and `scratch`.
"""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from workbench.ir.node import Node, TensorSpec, output_specs, spec_of
from workbench.ir.registry import OPS, Sizes, traits
from workbench.ir.shapes import is_known


class Cost(NamedTuple):
    flops: int
    nbytes: int
    """Read and written, together."""


def node_cost(node: Node, nodes: Mapping[str, Node]) -> Cost | None:
    """`nodes` holds its inputs. None if a shape that matters is unknown, or the op is.

    It takes the nodes that passes make too. A cluster's inner values never reach memory.

    >>> with wb.Graph() as g:
    ...     x = wb.placeholder("float32", (10, 10))
    ...     y = wb.matmul(x, x, name="y")
    >>> node_cost(g["y"], {node.name: node for node in g})
    Cost(flops=2000, nbytes=800)
    """
    if node.obstacle is not None or node.op not in OPS:
        return None
    if node.op != "_Cluster":
        return _cost_given(node, {tensor: spec_of(nodes, tensor) for tensor in node.data_inputs})
    body = node.attrs["_cluster"]
    outer = {parameter.name: parameter.outputs[0] for parameter in body.parameters}
    return fused_cost(body.nodes, outer, _total(node.outputs))


def _cost_given(node: Node, specs: Mapping[str, TensorSpec]) -> Cost | None:
    """`specs` describes the node's inputs, by name."""
    op = OPS[node.op]
    if op.traffic == "none":
        return Cost(0, 0)
    inputs = [specs[tensor] for tensor in node.data_inputs]
    outputs = node.outputs
    if op.writes_variable:  # its first input may be a handle, and it may have no output
        inputs[0], outputs = inputs[-1], (inputs[-1],)
    if op.flops is None or not all(is_known(spec.shape) for spec in (*inputs, *outputs)):
        return None
    shapes: list[Any] = [spec.shape for spec in (*inputs, *outputs[:1])]
    at = Sizes(shapes[: len(inputs)], shapes[-1], node.attrs)
    count = round(op.flops(at) if callable(op.flops) else op.flops * at.results)
    read = dict(zip(node.data_inputs, inputs, strict=True))
    for index in op.host_positions(len(inputs)):
        read.pop(node.data_inputs[index], None)
    if op.traffic == "picked":
        read[node.data_inputs[0]] = outputs[0]
    elif op.traffic == "result" or (op.writes_variable and not count):
        read.pop(node.data_inputs[0], None)
    return Cost(count, (_total(read.values()) or 0) + (_total(outputs) or 0))


def fused_cost(
    members: Sequence[Node], outer: Mapping[str, TensorSpec], written: int | None
) -> Cost | None:
    """Of `members` as one kernel. `outer` describes the tensors that come from outside them."""
    specs, total = {**outer, **output_specs(members)}, 0
    for member in members:
        if (cost := _cost_given(member, specs)) is None:
            return None
        total += cost.flops
    read = _total(outer.values())
    return None if read is None or written is None else Cost(total, read + written)


def is_view(op: str) -> bool:
    """Whether the op's result is in its input's memory, or in the variable that it writes."""
    known = traits(op)
    return (known.result == "view" and known.traffic == "none") or known.writes_variable


def scratch_bytes(node: Node, inputs: Sequence[TensorSpec], in_place: bool = False) -> int:
    """The most that the kernel holds in temporary arrays, for the shapes of one step.

    The tests hold each op's rule against what tracemalloc sees.
    """
    op = traits(node.op)
    if not callable(op.scratch):
        copies = op.scratch_in_place if in_place and op.scratch_in_place is not None else op.scratch
        return round(copies * max(spec.nbytes or 0 for spec in inputs)) if copies else 0
    *shapes, output = (tuple(n or 0 for n in s.shape or ()) for s in (*inputs, node.outputs[0]))
    with suppress(ValueError):  # a shape that was only guessed may not suit the window
        return op.scratch(Sizes(shapes, output, node.attrs)) * node.outputs[0].dtype.itemsize
    return 0


def _total(specs: Iterable[TensorSpec]) -> int | None:
    sizes = [spec.nbytes for spec in specs]
    return None if None in sizes else sum(filter(None, sizes))
