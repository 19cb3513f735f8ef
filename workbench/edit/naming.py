"""Edits that change which names there are: rename, group, duplicate and remove."""

import re
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from workbench.edit.draft import Draft
from workbench.edit.unfinished import is_unfinished, with_attrs
from workbench.errors import AlreadyExistsError, InvalidArgumentError
from workbench.ir.node import (
    Node,
    check_name,
    new_id,
    predecessors,
    renamed_edge,
)


def rename(draft: Draft, old: str, new: str) -> None:
    """`old` is a node or a scope. What is named inside it follows."""
    checked_name(new)
    inside = _inside(draft, [old])
    _apply(draft, {name: new + name.removeprefix(old) for name in inside})


def group(draft: Draft, names: Sequence[str], scope: str | None = None) -> str:
    """Put nodes and scopes in a new scope, within the one that they share."""
    if not (members := _inside(draft, names)):
        raise InvalidArgumentError("Nothing is selected. Select the nodes to group.")
    outer = members[0]
    while not all(name.startswith(outer) for name in members) or outer[-1:] not in ("", "/"):
        outer = outer[: outer.rfind("/", 0, -1) + 1]
    scope = draft.free_name(f"{outer}group") if scope is None else outer + checked_name(scope)
    _apply(draft, {name: f"{scope}/{name.removeprefix(outer)}" for name in members})
    return scope


def ungroup(draft: Draft, scope: str) -> None:
    outer = scope[: scope.rfind("/") + 1]
    members = [name for name in _inside(draft, [scope]) if name != scope]
    _apply(draft, {name: outer + name.removeprefix(f"{scope}/") for name in members})


def duplicate(draft: Draft, names: Sequence[str], offset: tuple[int, int]) -> None:
    """The copies read each other where the originals do, and else what the originals read.

    A scope whose nodes are all copied is copied too: "layer/w" becomes "layer_1/w".
    """
    originals = draft.with_belongings(_nodes_of(draft, names))
    staying = [name.split("/") for name in draft.nodes.keys() - originals]
    shared = {"/".join(path[: n + 1]) for path in staying for n in range(len(path))}
    copied = (draft.scopes() - shared).union(originals)
    used = draft.scopes() | draft.nodes.keys()
    copies: dict[str, str] = {}
    for name in sorted(copied, key=lambda name: (len(name), name)):  # an owner before its parts
        owner = name
        while owner and owner not in copies:
            owner = owner.rpartition("/")[0]
        if owner:
            copies[name] = copies[owner] + name.removeprefix(owner)
            continue
        stem, number = re.sub(r"(?<=.)_\d+$", "", name), 1
        while f"{stem}_{number}" in used:
            number += 1
        copies[name] = f"{stem}_{number}"
        used.add(copies[name])
    for name in originals:
        copy = renamed(draft.nodes[name], copies)._replace(id=new_id())
        if copy.attrs.get("shared_name"):  # or the two would be one variable
            copy = with_attrs(copy, {"shared_name": ""})
        if copy.position is not None:
            x, y = copy.position
            copy = copy._replace(position=(x + offset[0], y + offset[1]))
        draft.put(copy)
        if any(n not in draft.nodes for n in predecessors(copy)):
            raise InvalidArgumentError(
                f"{name!r} is on a cycle, so it cannot be copied.", node=name
            )
    draft.made += [copies[name] for name in _nodes_of(draft, names)]


def remove(draft: Draft, names: Sequence[str]) -> None:
    """The nodes that read them are left unfinished."""
    for name in draft.with_belongings(_nodes_of(draft, names)):
        del draft.nodes[name]


def checked_name(name: str) -> str:
    if not all(part.strip() for part in check_name(name).split("/")):
        raise InvalidArgumentError(
            f"{name!r} cannot be a name: each side of a '/' needs some text."
        )
    return name


def _nodes_of(draft: Draft, names: Sequence[str]) -> list[str]:
    """A name that is no node's may be a scope's."""
    scopes = [name for name in names if name not in draft.nodes]
    return [name for name in names if name in draft.nodes] + _inside(draft, scopes)


def _inside(draft: Draft, names: Sequence[str]) -> list[str]:
    """The nodes that have one of these names, or are named inside one."""
    for name in set(names) - draft.scopes():
        draft.node(name)  # raises if there is no such node either
    exact, prefixes = set(names), tuple(f"{name}/" for name in names)
    return [name for name in draft.nodes if name in exact or name.startswith(prefixes)]


def _apply(draft: Draft, names: Mapping[str, str]) -> None:
    names = {old: new for old, new in names.items() if old != new}
    for old, new in names.items():
        if new in draft.nodes and new not in names:
            raise AlreadyExistsError(
                f"There is already a node named {new!r}. Choose another name, or rename that one.",
                node=old,
            )
    basis, nodes = {}, {}
    for before in draft.nodes.values():
        node = renamed(before, names)
        # Only an unfinished node's reason has names in it, so no other needs checking again.
        stale = node is not before and is_unfinished(node)
        basis[node.name], nodes[node.name] = node._replace(obstacle=None) if stale else node, node
    draft.basis, draft.nodes = basis, nodes
    draft.renamed |= names


def renamed(node: Node, names: Mapping[str, str]) -> Node:
    """`node`, with `names` changed wherever it mentions them."""
    new = partial(renamed_edge, names=names)
    if not names.keys().isdisjoint([node.name, *predecessors(node)]):
        node = node._replace(
            name=new(node.name),
            data_inputs=tuple(map(new, node.data_inputs)),
            control_inputs=tuple(map(new, node.control_inputs)),
        )
    changes: dict[str, Any] = {}
    if entries := node.attrs.get("_class"):
        changes["_class"] = tuple(
            f"loc:@{new(entry.removeprefix('loc:@'))}" if entry.startswith("loc:@") else entry
            for entry in entries
        )
    if "_initializer" in node.attrs:
        changes["_initializer"] = new(node.attrs["_initializer"])
        changes["_parts"] = tuple(map(new, node.attrs.get("_parts", ())))
    return with_attrs(node, changes) if changes else node
