"""The shapes that a plan's tensors had in one step, where the graph leaves them open.

`ops.fed_shapes` does this for a user's graph, from the feeds alone. A plan also has clusters and
ends of copies, which no shape rule sees through, and a step that has run knows its tensors' bytes.
"""

import math
from collections import ChainMap
from collections.abc import Callable, Mapping
from contextlib import suppress

import numpy as np

from workbench.errors import WorkbenchError
from workbench.ir.inference import reinferred
from workbench.ir.node import Node, Nodes, TensorSpec, producer, spec_of
from workbench.ir.shapes import Shape, is_known


def with_step_shapes(
    nodes: Nodes, fed: Mapping[int, Shape], produced: Callable[[Node], int]
) -> dict[str, Node]:
    """`fed` is by a feed's index, and `produced` gives the bytes that a node was seen to make.

    Shape rules give most shapes. The bytes settle those that depend on values, or on another task.
    """
    shaped = dict(nodes)
    valued = ChainMap(dict[str, Node](), shaped)  # with each Shape node as the constant that it was
    sends = {node.attrs["index"]: node for node in nodes.values() if node.op == "_Send"}
    for name, node in nodes.items():
        if node.op == "Shape" and is_known(dims := spec_of(shaped, node.data_inputs[0]).shape):
            value = np.array(dims, node.outputs[0].dtype)
            valued[name] = node._replace(op="Const", attrs={"value": value})
        if all(is_known(spec.shape) for spec in node.outputs):
            continue
        outputs = node.outputs
        if node.op == "_Arg":
            if (shape := fed.get(node.attrs["index"])) is not None:
                outputs = (outputs[0]._replace(shape=shape),)
        elif node.op == "_Recv":
            if (send := sends.get(node.attrs["index"])) is not None:
                outputs = (spec_of(shaped, send.data_inputs[0]),)
        elif node.op == "_Cluster":
            outputs = _through_cluster(node, shaped)
        else:
            outputs = _inferred(node, valued)
        nbytes = produced(node)
        if nbytes and nbytes != sum(spec.nbytes or 0 for spec in _settled(outputs, nbytes)):
            outputs = node.outputs  # a guess further up was wrong
        shaped[name] = node._replace(outputs=_settled(outputs, nbytes))
    return shaped


def _inferred(node: Node, nodes: Mapping[str, Node]) -> tuple[TensorSpec, ...]:
    with suppress(WorkbenchError):  # a size that `_settled` had to guess may not fit
        return reinferred(node, nodes).outputs if node.data_inputs else node.outputs
    return node.outputs


def _through_cluster(node: Node, nodes: Nodes) -> tuple[TensorSpec, ...]:
    cluster, inner = node.attrs["_cluster"], dict[str, Node]()
    for tensor, given in zip(cluster.inputs, node.data_inputs, strict=True):
        name, index = producer(tensor), int(tensor.partition(":")[2] or 0)
        spec = spec_of(nodes, given)
        specs = [*(inner[name].outputs if name in inner else ()), *[spec] * (index + 1)]
        specs[index] = spec
        inner[name] = Node(name, "_Arg", (), outputs=tuple(specs))
    for member in cluster.nodes:
        inner[member.name] = member._replace(outputs=_inferred(member, inner))
    return tuple(spec_of(inner, tensor) for tensor in cluster.outputs)


def _settled(outputs: tuple[TensorSpec, ...], nbytes: int) -> tuple[TensorSpec, ...]:
    """Outputs of unknown size share equally the bytes that the others do not account for."""
    unknown = sum(spec.nbytes is None for spec in outputs)
    each = max(nbytes - sum(spec.nbytes or 0 for spec in outputs), 0) // max(unknown, 1)
    return tuple(_of_size(spec, each) if spec.nbytes is None else spec for spec in outputs)


def _of_size(spec: TensorSpec, nbytes: int) -> TensorSpec:
    """The first unknown axis takes all the elements."""
    shape: list[int | None] = [None] if spec.shape is None else list(spec.shape)
    row = spec.dtype.itemsize * math.prod(size for size in shape if size is not None)
    if None in shape:
        shape[shape.index(None)] = nbytes // max(row, 1)
    return spec._replace(shape=tuple(1 if size is None else size for size in shape))
