"""An edit in progress. The graph sees nothing of it until it is whole."""

from collections.abc import Iterable
from itertools import count

from workbench.edit.settling import operands, settled
from workbench.ir.device_names import as_request
from workbench.ir.node import Node, Nodes, find_node, identified, placed_on, predecessors
from workbench.ir.premises import gradients_in, reviewed


class Draft:
    def __init__(self, nodes: Nodes) -> None:
        self.nodes = nodes
        self.basis = nodes.copy()
        """The nodes as they were when last settled."""
        self.made: list[str] = []
        self.renamed: dict[str, str] = {}

    def node(self, name: str) -> Node:
        return find_node(self.nodes, name)

    def put(self, node: Node) -> None:
        self.nodes[node.name] = node

    def place(self, names: Iterable[str], device: str) -> None:
        request = str(as_request(device))
        for node in map(self.node, names):
            if node.device != request:
                self.put(placed_on(node, request))

    def free_name(self, wanted: str) -> str:
        """A name that is neither a node's nor a scope's."""
        used = self.scopes() | self.nodes.keys()
        names = (f"{wanted}_{n}" if n else wanted for n in count())
        return next(name for name in names if name not in used)

    def scopes(self) -> set[str]:
        found: set[str] = set()
        for name in self.nodes:
            while (name := name.rpartition("/")[0]) and name not in found:
                found.add(name)
        return found

    def with_belongings(self, names: Iterable[str]) -> list[str]:
        """`names`, with the nodes that exist only for them: operands and initialisers."""
        chosen = {self.node(name).name for name in names}
        chosen.update(*[self.nodes[name].attrs.get("_parts", ()) for name in chosen])
        others = [node for name, node in self.nodes.items() if name not in chosen]
        shared = {name for node in others for name in predecessors(node)}
        for name in list(chosen):
            chosen.update(set(operands(self.nodes[name], self.nodes)) - shared)
        return [name for name in self.nodes if name in chosen]

    def keep_gradients(self) -> None:
        """After a change that leaves every formula's meaning as it was, such as its precision."""
        self.nodes = identified(self.nodes.values())
        current = [premise for premise in gradients_in(self.nodes.values()) if premise.holds]
        self.nodes |= reviewed(self.nodes, vouch=current)

    def settle(self) -> None:
        self.nodes = settled(self.nodes, self.basis)
        self.basis = self.nodes.copy()
