"""Arithmetic simplification. Every rule holds for NaN, inf, -0.0 and wrapping integers.

That is why some familiar ones are missing: `x * 0` is NaN for an infinite x, and `x + 0.0` turns
-0.0 into 0.0.
"""

from collections import defaultdict
from collections.abc import Callable

import numpy as np

from workbench.ir.dtypes import INTEGER, REAL
from workbench.ir.function import Function
from workbench.ir.node import Node
from workbench.passes.custom_rules import apply_custom_rules
from workbench.passes.lowering import Lowering, compiler_pass
from workbench.passes.rewrite import GraphView, Rule, rewrite

RULES: defaultdict[str, list[Rule]] = defaultdict(list)


def rule(*ops: str) -> Callable[[Rule], Rule]:
    def register(function: Rule) -> Rule:
        for op in ops:
            RULES[op].append(function)
        return function

    return register


def _beside(number: int, node: Node, graph: GraphView, sides: tuple[int, ...]) -> str | None:
    """The other input, if one on `sides` is the real scalar `number`, sign of zero included."""
    for side in sides if node.outputs[0].dtype in REAL else ():
        value = graph.value(node, side)
        if value is not None and value.shape == () and value.item() == number:
            return None if np.signbit(value) else node.data_inputs[1 - side]
    return None


@rule("Add", "AddV2", "AddN")
def multiply_repeated_term(node: Node, graph: GraphView) -> Node | None:
    """A sum of k identical terms is k times one."""
    x, count, dtype = node.data_inputs[0], len(node.data_inputs), node.outputs[0].dtype
    if count < 2 or set(node.data_inputs) != {x} or dtype not in REAL:
        return None
    factor = graph.add_constant(node, np.array(count).astype(dtype), after=x)
    return graph.remade(node, "Mul", factor, x)


@rule("Add", "AddV2")
def drop_added_zero(node: Node, graph: GraphView) -> str | None:
    """For integers, x + 0 is x."""
    return _beside(0, node, graph, (0, 1)) if node.outputs[0].dtype in INTEGER else None


@rule("Sub")
def drop_subtracted_zero(node: Node, graph: GraphView) -> str | None:
    """x - 0 is x."""
    return _beside(0, node, graph, (1,))


@rule("Mul", "RealDiv", "Div", "Pow")
def drop_one(node: Node, graph: GraphView) -> str | None:
    """x * 1, x / 1 and x ** 1 are x."""
    return _beside(1, node, graph, (0, 1) if node.op == "Mul" else (1,))


@rule("Pow")
def square_instead_of_power(node: Node, graph: GraphView) -> Node | None:
    """x ** 2 is one multiplication."""
    x = _beside(2, node, graph, (1,))
    return None if x is None else graph.remade(node, "Square", x)


@rule("Neg", "LogicalNot", "Invert", "Conj")
def cancel_double_negation(node: Node, graph: GraphView) -> str | None:
    """Done twice, it gives back its input."""
    inner = graph.neighbour(node, 0, node.op)
    return inner and inner.data_inputs[0]


@rule("Cast")
def drop_idle_cast(node: Node, graph: GraphView) -> str | None:
    """Its input has that dtype already."""
    return node.data_inputs[0] if node.attrs["SrcT"] == node.attrs["DstT"] else None


@rule("Reshape", "BroadcastTo")
def drop_idle_reshape(node: Node, graph: GraphView) -> str | None:
    """Its input has that shape already."""
    x, result = node.data_inputs[0], node.outputs[0]
    return x if result.nbytes is not None and graph.spec(x) == result else None


@rule("Transpose")
def cancel_transposes(node: Node, graph: GraphView) -> str | None:
    """It undoes the transpose before it."""
    inner, second = graph.neighbour(node, 0, "Transpose"), graph.value(node, 1)
    if inner is None or second is None or (first := graph.value(inner, 1)) is None:
        return None
    undone = graph.spec(inner.data_inputs[0]).shape is not None and (
        first[second].tolist() == list(range(len(first)))
    )
    return inner.data_inputs[0] if undone else None


@rule("MatMul")
def read_transposed(node: Node, graph: GraphView) -> Node | None:
    """A matrix product can read its input transposed, at no cost."""
    inputs, attrs, absorbed = list(node.data_inputs), dict(node.attrs), list[str]()
    for index, flag in enumerate(("transpose_a", "transpose_b")):
        inner = graph.neighbour(node, index, "Transpose")
        order = inner and graph.value(inner, 1)
        if inner and order is not None and order.tolist() == [1, 0]:
            inputs[index], attrs[flag] = inner.data_inputs[0], not attrs[flag]
            absorbed += inner.origins
    if not absorbed:
        return None
    node = node._replace(made_from=(*node.origins, *absorbed))
    return graph.remade(node, "MatMul", *inputs, attrs=attrs)


@compiler_pass("simplify")
def simplify(function: Function, lowering: Lowering) -> Function:
    """Replaces arithmetic by something cheaper that gives the same result."""
    function = apply_custom_rules(simplify.name, function, lowering)
    if not lowering.options.optimize:
        return function
    return rewrite(simplify.name, function, lowering, lambda node: RULES.get(node.op, ()))
