"""Constant folding: work that gives the same small result in every step is done once, now."""

import numpy as np

from workbench.errors import WorkbenchError
from workbench.graph.emit import const_node
from workbench.ir.attrs import frozen_copy
from workbench.ir.function import Function
from workbench.ir.node import Node, producer
from workbench.ir.registry import OPS
from workbench.ir.shapes import is_known
from workbench.passes.lowering import Lowering, compiler_pass
from workbench.passes.rewrite import GraphView, Rule, rewrite

MAX_FOLDED_BYTES = 64 * 1024
"""For a node's inputs and result together, since a plan keeps every folded value."""


def compute_now(node: Node, graph: GraphView) -> Node | None:
    """Its inputs are constants, so it was computed while planning."""
    values = []
    for index in range(len(node.data_inputs)):
        if (value := graph.value(node, index)) is None:
            return None
        values.append(value)
    size = node.outputs[0].nbytes
    if size is None or size + sum(value.nbytes for value in values) > MAX_FOLDED_BYTES:
        return None
    return _evaluated(node, graph, values, ())


def use_known_shape(node: Node, graph: GraphView) -> Node | None:
    """Its input's shape is known while planning."""
    (tensor,) = node.data_inputs
    dtype, shape = graph.spec(tensor)
    if not is_known(shape) or graph.producer(tensor).device:
        return None
    blank = np.broadcast_to(np.zeros((), dtype), shape)  # type: ignore[arg-type]
    effects = () if graph.producer(tensor).op in ("_Arg", "Const") else (producer(tensor),)
    return _evaluated(node, graph, [blank], effects)


def _evaluated(
    node: Node, graph: GraphView, values: list[np.ndarray], after: tuple[str, ...]
) -> Node | None:
    specs = [graph.spec(tensor) for tensor in node.data_inputs]
    try:
        result = OPS[node.op].evaluate(node, specs, values)
    except (ArithmeticError, IndexError, ValueError, WorkbenchError):
        return None  # the step will raise it, and name the node
    controls = (*node.control_inputs, *after)
    return const_node(node.name, frozen_copy(result), control_inputs=controls, source=node.source)


def _rules_for(node: Node) -> tuple[Rule, ...]:
    if node.device or not node.data_inputs:  # whoever placed a node wants to see it run there
        return ()
    return (use_known_shape if OPS[node.op].reads_shape_only else compute_now,)


@compiler_pass("fold")
def fold(function: Function, lowering: Lowering) -> Function:
    """Computes once, while planning, whatever depends only on constants."""
    if not lowering.options.optimize:
        return function
    return rewrite(fold.name, function, lowering, _rules_for)
