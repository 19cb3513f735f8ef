"""Making a changed set of nodes a graph again: in order, with true shapes and no loose ends."""

from collections.abc import Container, Mapping

import numpy as np

from workbench.edit.unfinished import is_unfinished, ports, rechecked, with_attrs, with_ports
from workbench.edit.values import with_value
from workbench.errors import InvalidArgumentError
from workbench.ir.node import Node, Nodes, is_moved_only, predecessors, producer, spec_of
from workbench.ir.premises import reviewed
from workbench.ir.registry import OPS, traits

_LONGEST_CYCLE_SHOWN = 8


def settled(nodes: Mapping[str, Node], before: Mapping[str, Node]) -> Nodes:
    """`nodes`, with whatever differs from `before`, and all that depends on it, checked again."""
    result = _checked(nodes, before)
    while changes := _axes_to_follow(result, before) or reviewed(result):
        before, result = result, _checked(result | changes, result)
    return result


def _checked(nodes: Mapping[str, Node], before: Mapping[str, Node]) -> Nodes:
    whole = {name: _without_references(node, nodes) for name, node in nodes.items()}
    cuts = _back_edges(before)
    result: Nodes = {}
    changed: set[str] = set()
    for name in _inputs_first(whole, cuts):
        node, old = whole[name], before.get(name)
        touched = old is None or not is_moved_only(old, node)
        if touched or not changed.isdisjoint(map(producer, node.data_inputs)):
            node = _without_lost_edges(node, result, whole)
            on_cycle = any(earlier not in result for earlier in predecessors(node))
            if node.op in OPS and not OPS[node.op].is_runtime and not on_cycle:
                node = rechecked(node, result)
            if touched or old is None or _looks_different(old, node):
                changed.add(name)
        result[name] = node
    return result


def _without_references(node: Node, present: Container[str]) -> Node:
    """`node`, with no mention of a node that is not `present`."""
    if not all(name in present for name in predecessors(node)):
        node = with_ports(node, [t if t and producer(t) in present else None for t in ports(node)])
        node = node._replace(control_inputs=tuple(n for n in node.control_inputs if n in present))
    if "_class" in node.attrs:
        kept = [
            entry
            for entry in node.attrs["_class"]
            if not entry.startswith("loc:@") or entry.removeprefix("loc:@") in present
        ]
        node = with_attrs(node, {"_class": tuple(kept) or None})
    if "_initializer" in node.attrs:
        parts = tuple(part for part in node.attrs.get("_parts", ()) if part in present)
        lost = node.attrs["_initializer"] not in present
        node = with_attrs(
            node, {"_initializer": None, "_parts": None} if lost else {"_parts": parts}
        )
    return node


def _without_lost_edges(node: Node, earlier: Nodes, others: Nodes) -> Node:
    """An input may now have fewer outputs than it had."""

    def exists(tensor: str) -> bool:
        name, _, index = tensor.partition(":")
        return int(index or 0) < len((earlier.get(name) or others[name]).outputs)

    if all(map(exists, node.data_inputs)):
        return node
    return with_ports(node, [t if t and exists(t) else None for t in ports(node)])


def _looks_different(old: Node, new: Node) -> bool:
    return old.outputs != new.outputs or old.obstacle != new.obstacle


def _back_edges(nodes: Mapping[str, Node]) -> set[tuple[str, str]]:
    """Where the cycles of a file were cut when it was loaded: each reader, and what it reads."""
    seen: set[str] = set()
    cuts = set()
    for name, node in nodes.items():
        if node.obstacle is not None and not is_unfinished(node):
            cuts |= {(name, earlier) for earlier in predecessors(node) if earlier not in seen}
        seen.add(name)
    return cuts


def _inputs_first(nodes: Nodes, cuts: Container[tuple[str, str]]) -> list[str]:
    """The same order, but for moving each node ahead of those that need it."""
    done: dict[str, None] = {}
    path: dict[str, None] = {}
    for first in nodes:
        pending = [(first, False)]
        while pending:
            name, ready = pending.pop()
            if ready:
                done[path.popitem()[0]] = None
            elif name in path:
                raise _cycle([*path][[*path].index(name) :])
            elif name not in done:
                path[name] = None
                pending.append((name, True))
                needs = reversed(predecessors(nodes[name]))
                pending += [(p, False) for p in needs if p not in done and (name, p) not in cuts]
    return list(done)


def _cycle(names: list[str]) -> InvalidArgumentError:
    """Each of `names` needs the next, and the last needs the first."""
    shown = [repr(name) for name in (names[0], *reversed(names))]
    if len(shown) > _LONGEST_CYCLE_SHOWN:
        shown[_LONGEST_CYCLE_SHOWN - 2 : -1] = ["…"]
    return InvalidArgumentError(
        f"That would make a cycle: {' → '.join(shown)}. To carry a value from one step to the "
        "next, feed it back into a placeholder, or assign it to a variable.",
        node=names[0],
    )


def operands(node: Node, nodes: Nodes) -> list[str]:
    """The constants that were made for `node`'s inputs, and so are named inside it."""
    return [
        tensor
        for tensor in node.data_inputs
        if tensor.rpartition("/")[0] == node.name and tensor in nodes
        if nodes[tensor].op == "Const" and nodes[tensor].obstacle is None
    ]


def _axes_to_follow(nodes: Nodes, before: Mapping[str, Node]) -> Nodes:
    """A reduction over all axes stays one when its input's rank changes.

    While that rank is not known, "all" is written as no axes.
    """
    changes = {}
    for name, node in nodes.items():
        if traits(node.op).host_inputs != ("reduction_indices",):
            continue
        old, new = _rank(before.get(name), before), _rank(node, nodes)
        if new == old:
            continue
        for axes in operands(node, nodes):
            value = nodes[axes].attrs["value"]
            # With no old rank to go by, more axes than there are now can only have been all.
            count = value.size if old is None and value.size > (new or 0) else old or 0
            means_all = value.ndim == 1 and value.tolist() == [*range(count)]
            if means_all and ports(node)[1:] == [axes]:
                changes[axes] = with_value(nodes[axes], np.arange(new or 0, dtype=value.dtype))
    return changes


def _rank(reduction: Node | None, nodes: Mapping[str, Node]) -> int | None:
    tensor = next(iter(ports(reduction)), None) if reduction else None
    shape = None if tensor is None else spec_of(nodes, tensor).shape
    return None if shape is None else len(shape)
