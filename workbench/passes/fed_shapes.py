"""The shapes that a graph leaves open, once those of its feeds are known."""

from collections import ChainMap
from collections.abc import Mapping
from contextlib import suppress
from typing import cast

import numpy as np

from workbench.errors import WorkbenchError
from workbench.graph.emit import const_node
from workbench.ir.dtypes import INDEX, Array
from workbench.ir.inference import reinferred
from workbench.ir.node import Node, TensorSpec, edge, spec_of
from workbench.ir.registry import OPS
from workbench.ir.shapes import MAX_RANK, Shape, is_known


def with_shapes(graph: Mapping[str, Node], fed: Mapping[str, Shape]) -> Mapping[str, Node]:
    """The graph with the shapes that follow from those of some tensors.

    Gradients compute shapes and axes while they run, so that arithmetic is done here too.
    """
    if all(is_known(spec.shape) for node in graph.values() for spec in node.outputs):
        return graph
    nodes, values = dict(graph), dict[str, Array]()
    for name, node in graph.items():
        # A node that these feeds do not suit has not run, and keeps its shapes.
        with suppress(WorkbenchError, ArithmeticError, IndexError, ValueError):
            if node.obstacle is None and (node.data_inputs or node.op == "Const"):
                if not all(is_known(spec.shape) for spec in node.outputs):
                    node = _reinferred(node, nodes, values)
                if computed := _computed_sizes(node, nodes, values):
                    values |= {t: value for t, value in computed.items() if t not in fed}
                    specs = (TensorSpec(value.dtype, value.shape) for value in computed.values())
                    node = node._replace(outputs=tuple(specs))
        outputs = tuple(
            spec._replace(shape=known) if (known := fed.get(edge(name, i))) is not None else spec
            for i, spec in enumerate(node.outputs)
        )
        nodes[name] = node if outputs == node.outputs else node._replace(outputs=outputs)
    return nodes


def _reinferred(node: Node, nodes: dict[str, Node], values: Mapping[str, Array]) -> Node:
    """Shape rules read only constants, so one stands in for each input whose value is known."""
    known = {f"^{i}": values[t] for i, t in enumerate(node.data_inputs) if t in values}
    inputs = tuple(f"^{i}" if t in values else t for i, t in enumerate(node.data_inputs))
    constants = {name: const_node(name, value) for name, value in known.items()}
    shaped = reinferred(node._replace(data_inputs=inputs), ChainMap(constants, nodes))
    return node._replace(outputs=shaped.outputs)


def _computed_sizes(
    node: Node, nodes: Mapping[str, Node], values: Mapping[str, Array]
) -> dict[str, Array]:
    """The node's outputs, if they are a few integers that follow from shapes and constants."""
    if node.op == "Const":
        return {node.name: node.attrs["value"]} if _is_few(node.outputs[0]) else {}
    op, specs = OPS[node.op], [spec_of(nodes, tensor) for tensor in node.data_inputs]
    are_few = node.op == "BroadcastGradientArgs" or all(map(_is_few, node.outputs))
    if op.kernel is None or op.is_stateful or not (node.outputs and are_few):
        return {}
    inputs = []
    for tensor, spec in zip(node.data_inputs, specs, strict=True):
        if tensor in values:
            inputs.append(values[tensor])
        elif op.reads_shape_only and spec.nbytes is not None:
            inputs.append(np.broadcast_to(0, cast(tuple[int, ...], spec.shape)))
        else:
            return {}
    result = op.evaluate(node, specs, inputs)
    results = result if isinstance(result, tuple) else (result,)
    return {edge(node.name, i): np.asarray(value) for i, value in enumerate(results)}


def _is_few(spec: TensorSpec) -> bool:
    return spec.dtype in INDEX and spec.nbytes is not None and spec.nbytes <= 8 * MAX_RANK
