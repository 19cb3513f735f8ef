"""Bring variables to the one form that the passes know.

In it, a variable is one node whose output is its value. Each write names that node as its first
input, and gives the new value. A graph may instead reach a variable through a handle, through
another write's output, or through a second node with the same `shared_name`.
"""

from collections.abc import Container, Iterator, Mapping

from workbench.errors import InvalidArgumentError
from workbench.ir.inference import make_node, reinferred
from workbench.ir.node import Node, Nodes
from workbench.ops.variables import (
    HANDLE,
    REFERENCE_WRITES,
    VARIABLES,
    SharedName,
    shared_name,
    value_spec,
)


def aliases(graph: Mapping[str, Node]) -> Iterator[tuple[str, str]]:
    """Each variable that shares its storage with an earlier one, and that one."""
    first: dict[SharedName, str] = {}
    for name, node in graph.items():
        if (key := shared_name(node)) is not None and first.setdefault(key, name) != name:
            yield name, first[key]


def with_plain_variables(graph: Mapping[str, Node], fed: Container[str]) -> Nodes:
    if not any(node.op in VARIABLES for node in graph.values()):
        return dict(graph.items())
    same = {name: first for name, first in aliases(graph) if name not in fed}
    handles: set[str] = set()
    nodes: Nodes = {}
    for name, node in graph.items():
        if node.obstacle is not None:
            pass
        elif name in same:
            node = _alias(node, nodes[same[name]], nodes)
        elif node.op == HANDLE:
            node = node._replace(outputs=(value_spec(node),))
            handles.add(name)
        elif node.data_inputs:
            if not same.keys().isdisjoint(node.data_inputs):
                node = node._replace(data_inputs=tuple(same.get(t, t) for t in node.data_inputs))
            target = node.data_inputs[0]
            if target in handles:
                node = reinferred(node, nodes)
            elif node.op in REFERENCE_WRITES and nodes[target].op in REFERENCE_WRITES:
                node = node._replace(
                    data_inputs=(nodes[target].data_inputs[0], *node.data_inputs[1:]),
                    control_inputs=(*node.control_inputs, target),
                )
        nodes[name] = node
    return nodes


def _alias(node: Node, first: Node, nodes: Nodes) -> Node:
    if value_spec(node) != value_spec(first):
        raise InvalidArgumentError(
            f"{node.name!r} ({value_spec(node)}) and {first.name!r} ({value_spec(first)}) are one "
            "variable by their shared_name, so they must agree. Give one another shared_name.",
            node=node.name,
        )
    return make_node(nodes, node.name, "Identity", first.name, control_inputs=node.control_inputs)
