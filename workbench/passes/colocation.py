"""Which nodes must share a device: those joined by `_class`, and a variable with its writers."""

from collections.abc import Iterator, Mapping

from workbench.errors import InvalidArgumentError
from workbench.graph.node import Node
from workbench.ops.registry import OPS


def colocation_groups(graph: Mapping[str, Node]) -> dict[str, list[Node]]:
    """Each joined node's group, in graph order.

    Groups come from the whole graph, so a variable's device does not depend on which step runs
    first.
    """
    leaders: dict[str, str] = {}

    def leader(name: str) -> str:
        while (above := leaders.setdefault(name, name)) != name:
            leaders[name] = leaders[above]
            name = above
        return name

    for name, partner in _joins(graph):
        if partner in graph:
            leaders[leader(name)] = leader(partner)
        else:
            raise InvalidArgumentError(
                f"{name!r} is to share a device with {partner!r}, which is not in the graph.",
                node=name,
            )
    members: dict[str, list[Node]] = {}
    for name, node in graph.items() if leaders else ():
        if name in leaders:
            members.setdefault(leader(name), []).append(node)
    return {name: members[leader(name)] for name in leaders}


def _joins(graph: Mapping[str, Node]) -> Iterator[tuple[str, str]]:
    writing_ops = {name for name, op in OPS.items() if op.writes_variable}
    for name, node in graph.items():
        if node.op in writing_ops:
            yield name, node.data_inputs[0]
        if "_class" in node.attrs:
            for entry in node.attrs["_class"]:
                if entry.startswith("loc:@"):
                    yield name, entry.removeprefix("loc:@")
