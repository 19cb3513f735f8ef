"""Which nodes must share a device: those joined by `_class`, and a variable with its writers."""

from collections.abc import Iterator, Mapping

from workbench.base.unions import Unions
from workbench.errors import InvalidArgumentError
from workbench.ir.node import Node
from workbench.ir.registry import OPS
from workbench.passes.variables import aliases


def colocation_groups(graph: Mapping[str, Node]) -> dict[str, list[Node]]:
    """Each joined node's group, in graph order.

    Groups come from the whole graph, so a variable's device does not depend on which step runs
    first.
    """
    unions = Unions[str]()
    for name, partner in _joins(graph):
        if partner not in graph:
            raise InvalidArgumentError(
                f"{name!r} is to share a device with {partner!r}, which is not in the graph.",
                node=name,
            )
        unions.join(name, partner)
    joined = (name for name, node in graph.items() if name in unions and node.obstacle is None)
    groups = ([graph[name] for name in names] for names in unions.groups(joined))
    return {node.name: group for group in groups for node in group}


def _joins(graph: Mapping[str, Node]) -> Iterator[tuple[str, str]]:
    writing_ops = {name for name, op in OPS.items() if op.writes_variable}
    yield from aliases(graph)
    for name, node in graph.items():
        if node.op in writing_ops and node.obstacle is None:
            yield name, node.data_inputs[0]
        if "_class" in node.attrs:
            for entry in node.attrs["_class"]:
                if entry.startswith("loc:@"):
                    yield name, entry.removeprefix("loc:@")
