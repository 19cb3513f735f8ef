"""Walks over a graph that several passes need. None of them recurses."""

from collections.abc import Callable, Container, Iterable, Iterator, Mapping

from workbench.ir.node import Node, Nodes, is_boundary, predecessors, producer


def ancestors(
    nodes: Mapping[str, Node], roots: Iterable[str], fed: Container[str] = ()
) -> set[str]:
    """The nodes that must run to give `roots`, which are tensors or nodes."""
    needed: set[str] = set()
    pending = list(roots)
    while pending:
        tensor = pending.pop()
        if tensor not in fed and (name := producer(tensor)) not in needed:
            needed.add(name)
            pending += nodes[name].data_inputs
            pending += nodes[name].control_inputs
    return needed


def upstream(
    nodes: Mapping[str, Node], tensor: str, follow: Callable[[Node], Iterable[str]]
) -> Iterator[str]:
    """The nodes that lead to `tensor`, its own included, by the inputs that `follow` gives."""
    found, pending = {producer(tensor)}, [producer(tensor)]
    while pending:
        yield (name := pending.pop())
        new = {*map(producer, follow(nodes[name]))} - found
        found |= new
        pending += new


def without_dead_nodes(nodes: Mapping[str, Node]) -> Nodes:
    roots = [name for name, node in nodes.items() if node.op == "_Arg" or is_boundary(node)]
    alive = ancestors(nodes, roots)
    return {name: node for name, node in nodes.items() if name in alive}


def in_dependency_order(nodes: Mapping[str, Node], roots: Iterable[str] | None = None) -> Nodes:
    """The same nodes in the same order, but for moving each ahead of those that need it.

    With `roots`, only those and their ancestors. It passes over a missing input, or a cycle's back
    edge, so that a verifier can then name it.
    """
    ordered: Nodes = {}
    seen: set[str] = set()
    for first in nodes if roots is None else roots:
        pending = [(first, False)]
        while pending:
            name, ready = pending.pop()
            if ready:
                ordered[name] = nodes[name]
            elif name not in seen and name in nodes:
                seen.add(name)
                pending.append((name, True))
                pending += [(p, False) for p in reversed(predecessors(nodes[name]))]
    return ordered


def readers(nodes: Mapping[str, Node]) -> dict[str, list[str]]:
    """For each node, the nodes that take one of its outputs."""
    found: dict[str, list[str]] = {name: [] for name in nodes}
    for name, node in nodes.items():
        for tensor in node.data_inputs:
            found[producer(tensor)].append(name)
    return found
