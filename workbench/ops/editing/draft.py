"""An edit in progress. The graph sees nothing of it until it is whole."""

from collections.abc import Callable, Iterable
from itertools import count

import numpy as np

from workbench.graph.device_names import as_request
from workbench.graph.graph import Graph
from workbench.graph.node import Node, predecessors, spec_of
from workbench.ops.editing.settling import Nodes, settled
from workbench.ops.editing.unfinished import ports
from workbench.ops.editing.values import with_value
from workbench.ops.registry import OPS


class Draft:
    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.nodes = graph._snapshot()
        self.basis = graph._snapshot()
        """The nodes as they were when last settled."""
        self.made: list[str] = []
        self.renamed: dict[str, str] = {}

    def node(self, name: str) -> Node:
        return self.nodes.get(name) or Graph._of(self.nodes.values())[name]  # which raises

    def put(self, node: Node) -> None:
        self.nodes[node.name] = node

    def place(self, names: Iterable[str], device: str) -> None:
        request = str(as_request(device))
        for node in map(self.node, names):
            if node.device != request:
                self.put(node._on(request))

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

    def settle(self) -> None:
        while True:
            before, self.nodes = self.basis, settled(self.nodes, self.basis)
            self.basis = self.nodes.copy()
            if not (axes := _axes_to_follow(self.nodes, before)):
                return
            self.nodes |= axes


def edit(graph: Graph, change: Callable[[Draft], object]) -> Draft:
    """Make `change` whole or, if it raises, not at all."""

    def carry_out() -> Draft:
        change(draft := Draft(graph))
        draft.settle()
        graph._become(draft.nodes.values())
        return draft

    return graph._build(carry_out)  # type: ignore[no-any-return]


def operands(node: Node, nodes: Nodes) -> list[str]:
    """The constants that were made for `node`'s inputs, and so are named inside it."""
    return [
        tensor
        for tensor in node.data_inputs
        if tensor.rpartition("/")[0] == node.name and tensor in nodes
        if nodes[tensor].op == "Const" and nodes[tensor].obstacle is None
    ]


def _axes_to_follow(nodes: Nodes, before: Nodes) -> Nodes:
    """A reduction over all axes stays one when its input's rank changes.

    Until that rank is first known, "all" is written as no axes.
    """
    changes = {}
    for name, node in nodes.items():
        if node.op not in OPS or OPS[node.op].host_inputs != ("reduction_indices",):
            continue
        old, new = _rank(before.get(name), before), _rank(node, nodes)
        if new is None or new == old:
            continue
        for axes in operands(node, nodes):
            value = nodes[axes].attrs["value"]
            # With no old rank to go by, more axes than there are now can only have been all.
            count = value.size if old is None and value.size > new else old or 0
            means_all = value.ndim == 1 and value.tolist() == [*range(count)]
            if means_all and ports(node)[1:] == [axes]:
                changes[axes] = with_value(nodes[axes], np.arange(new, dtype=value.dtype))
    return changes


def _rank(reduction: Node | None, nodes: Nodes) -> int | None:
    tensor = next(iter(ports(reduction)), None) if reduction else None
    shape = None if tensor is None else spec_of(nodes, tensor).shape
    return None if shape is None else len(shape)
