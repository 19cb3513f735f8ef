"""The driver behind every rewriting pass. It owns traversal, rewiring and the record.

A rule looks at one node, whose inputs are already rewritten. It gives the tensor to use instead,
or a node to put in its place, or None. Its docstring is the reason that users read.

    @rule("Neg")
    def cancel_double_negation(node, graph):
        "Done twice, it gives back its input."
        inner = graph.neighbour(node, 0, "Neg")
        return inner and inner.data_inputs[0]

The driver visits the nodes once, in order. It points each at the tensors that have replaced its
inputs, tries the rules until one applies, and logs a `Change`. Last, it drops what nothing reads.
"""

from collections import ChainMap
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeAlias

from workbench.graph.emit import const_node
from workbench.ir.attrs import frozen_copy
from workbench.ir.dtypes import Array
from workbench.ir.function import Function
from workbench.ir.inference import make_node, reinferred
from workbench.ir.node import (
    NO_ATTRS,
    Node,
    Nodes,
    TensorSpec,
    is_boundary,
    producer,
    rewired,
    spec_of,
)
from workbench.ir.registry import OPS
from workbench.ir.walks import without_dead_nodes
from workbench.passes.lowering import Change, Lowering

Rule: TypeAlias = Callable[[Node, "GraphView"], str | Node | None]


class GraphView:
    """The graph so far, as rules see it."""

    def __init__(self, original: Function, lowering: Lowering) -> None:
        self.nodes: Nodes = {}
        self.protected = _protected(original)
        self._taken, self._lowering = ChainMap(self.nodes, dict(original.items())), lowering

    def producer(self, tensor: str) -> Node:
        return self.nodes[producer(tensor)]

    def spec(self, tensor: str) -> TensorSpec:
        return spec_of(self.nodes, tensor)

    def neighbour(self, node: Node, index: int, op: str) -> Node | None:
        """The producer of an input, if it is an `op` on the same device, with no control input."""
        found = self.producer(node.data_inputs[index])
        # An implicit operand requests no device, and follows `node` wherever that goes.
        together = found.device == node.device or (op == "Const" and not found.device)
        return found if found.op == op and together and not found.control_inputs else None

    def value(self, node: Node, index: int) -> Array | None:
        found = self.neighbour(node, index, "Const")
        return None if found is None else found.attrs["value"]

    def free_name(self, wanted: str) -> str:
        return self._lowering.free_name(wanted, self._taken)

    def add_constant(self, owner: Node, value: Any, after: str) -> str:
        name = self.free_name(f"{owner.name}/constant")
        self.nodes[name] = const_node(
            name,
            frozen_copy(value),
            control_inputs=(producer(after),),
            device=owner.device,
            made_from=owner.origins,
        )
        return name

    def remade(
        self, node: Node, op: str, *inputs: str, attrs: Mapping[str, Any] = NO_ATTRS
    ) -> Node:
        """`node`'s name, device and place in the graph, with another computation."""
        kept = ("control_inputs", "device", "source", "made_from")
        fields = {field: getattr(node, field) for field in kept}
        return make_node(self.nodes, node.name, op, *inputs, attrs=attrs, **fields)


def rewrite(
    stage: str,
    function: Function,
    lowering: Lowering,
    rules_for: Callable[[Node], Iterable[Rule]],
    even_fetched: bool = False,
) -> Function:
    """Gives `function` itself if no rule applied.

    Nodes that are fetched, or that others wait for, are left alone. With `even_fetched` they are
    rewritten too, and it is then up to the rules to keep the names in `GraphView.protected`.
    """
    view = GraphView(function, lowering)
    protected = () if even_fetched else view.protected
    instead: dict[str, str] = {}
    refined: set[str] = set()  # their shapes or values are now known, so readers are inferred again
    changes = len(lowering.log.changes)
    for name, node in function.items():
        if instead:
            node = rewired(node, instead)
        if refined and not refined.isdisjoint(map(producer, node.data_inputs)):
            node = reinferred(node, view.nodes)
        for rule in rules_for(node):
            if not is_plain(node) or (outcome := rule(node, view)) is None or name in protected:
                continue
            if isinstance(outcome, Node):
                node = outcome
            elif can_stand_in(view.producer(outcome), node):
                instead[name] = outcome
            else:
                continue
            result = str(node) if outcome is node else f"{outcome} instead"
            lowering.log.changes.append(Change(stage, node.origins, result, rule.__doc__ or ""))
            break
        if name not in instead:
            view.nodes[name] = node
        if node is not (old := function[name]):
            became_constant = node.op == "Const" and old.op != "Const"
            if became_constant or node.outputs != old.outputs:
                refined.add(name)
    if len(lowering.log.changes) == changes:
        return function
    return Function(without_dead_nodes(view.nodes).values(), function.name)


def _protected(function: Function) -> set[str]:
    """What the step was asked for stays as it was made, and so does whatever orders other nodes."""
    waiting = (node for node in function.values() if node.op != "Const")
    return {*map(producer, function.results), *(n for node in waiting for n in node.control_inputs)}


def is_plain(node: Node) -> bool:
    """Whether the node is a pure function of its inputs, with nothing special asked of it."""
    op = OPS[node.op]
    if op.is_stateful or op.is_internal or is_boundary(node) or len(node.outputs) != 1:
        return False
    return "_class" not in node.attrs and "_scoped_allocator" not in node.attrs


def can_stand_in(other: Node, node: Node) -> bool:
    """Neither a crossing between devices nor an order that the user asked for may be lost."""
    return other.device == node.device and set(node.control_inputs) <= set(other.control_inputs)
