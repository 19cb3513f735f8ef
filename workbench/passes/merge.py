"""Merging duplicates: of nodes that compute the same thing on the same device, one is kept."""

from collections import defaultdict
from collections.abc import Hashable

import numpy as np

from workbench.ir.function import Function
from workbench.ir.node import Node
from workbench.passes.lowering import Lowering, compiler_pass
from workbench.passes.rewrite import GraphView, rewrite

COMMUTATIVE = {"Add", "AddV2", "Mul", "Equal", "NotEqual", "LogicalAnd", "LogicalOr"}
_MAX_COMPARED_BYTES = 64 * 1024


def fingerprint(node: Node) -> Hashable:
    """Equal for nodes that compute the same. It is valid while the node's arrays live."""
    inputs = tuple(sorted(node.data_inputs)) if node.op in COMMUTATIVE else node.data_inputs
    attrs = tuple([(key, _hashable(value)) for key, value in node.attrs.items()])
    return node.op, inputs, node.control_inputs, node.device, attrs


def _hashable(value: object) -> Hashable:
    if isinstance(value, np.ndarray):
        return (value.shape, value.tobytes()) if value.nbytes <= _MAX_COMPARED_BYTES else id(value)
    if isinstance(value, float):
        return value.hex()  # since -0.0 == 0.0
    try:
        hash(value)
    except TypeError:  # a private attr may hold anything
        return id(value)
    return value


@compiler_pass("merge duplicates")
def merge_duplicates(function: Function, lowering: Lowering) -> Function:
    """Keeps one of several nodes that compute the same value."""
    if not lowering.options.optimize:
        return function
    # A constant follows its consumers. Merging two that are bound for different devices would
    # add a copy to every step.
    bound_for: defaultdict[str, frozenset[str]] = defaultdict(frozenset)
    for node in function.values():
        if place := node.device or node.attrs.get("_class"):
            for tensor in node.data_inputs:
                bound_for[tensor] |= {str(place)}
    first: dict[Hashable, str] = {}
    twin_of: dict[str, str] = {}

    def use_twin(node: Node, graph: GraphView) -> str | None:
        """An earlier node computes the same value."""
        key = fingerprint(node), None if node.data_inputs else bound_for.get(node.name)
        if (twin := first.setdefault(key, node.name)) != node.name:
            twin_of[node.name] = twin
        return twin_of.get(node.name)

    rules = (use_twin,)
    merged = rewrite(merge_duplicates.name, function, lowering, lambda node: rules)
    absorbed = defaultdict[str, list[str]](list)
    for name, twin in twin_of.items():
        if name not in merged and twin in merged:
            absorbed[twin] += function[name].origins
    return merged.with_nodes(
        merged[twin]._replace(made_from=(*merged[twin].origins, *names))
        for twin, names in absorbed.items()
    )
