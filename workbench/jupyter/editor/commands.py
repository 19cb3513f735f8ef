"""From an edit as the page sends it to a change of a draft. `_KINDS` lists the edits."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

from workbench.edit import connecting, naming, values
from workbench.edit.draft import Draft
from workbench.edit.unfinished import ports
from workbench.errors import InvalidArgumentError, NotFoundError
from workbench.examples.gallery import GALLERY
from workbench.ir.dtypes import Array
from workbench.ir.node import is_position, new_id, producer
from workbench.jupyter.editor import adding, forms

Change = Callable[[Draft], str | None]
"""It may return a note for the user."""
Edit = Mapping[str, Any]
Positions = Mapping[str, Any]

_FIELDS: dict[str, Any] = {
    **dict.fromkeys(("op", "name", "node", "source", "target", "attr", "text", "scope"), str),
    **dict.fromkeys(("generator", "shape", "device"), str),
    **dict.fromkeys(("nodes", "cells", "position", "offset"), list | tuple),
    **dict.fromkeys(("positions", "pin", "from"), Mapping),
    "port": int | None,
    **dict.fromkeys(("seed", "ticket", "seen"), int),
}
_OF_ANY_KIND = ("kind", "pin", "ticket", "seen")
# The editor carries these out itself. Each has its fields.
_NO_CHANGES = {"undo": set(), "redo": set(), "take_back": {"node", "attr"}}


def check_edit(edit: Edit) -> None:
    try:
        kind, arguments = edit["kind"], _arguments(edit)
        well_formed = all(isinstance(edit[key], _FIELDS[key]) for key in edit if key != "kind")
        well_formed &= all(isinstance(name, str) for name in edit.get("nodes", ()))
        if kind in _NO_CHANGES:
            well_formed &= arguments.keys() == _NO_CHANGES[kind]
        else:
            inspect.signature(_KINDS[kind][1]).bind(None, **arguments)
    except (AttributeError, LookupError, TypeError):
        well_formed = False
    if not well_formed:
        raise InvalidArgumentError(f"{str(edit)[:80]} is not an edit. Reload the page.")


def change_for(edit: Edit) -> tuple[str, Change]:
    """What to call the edit after "Undo", and what it does."""
    label, function = _KINDS[edit["kind"]]
    arguments = _arguments(edit)

    def change(draft: Draft) -> str | None:
        _move(draft, {name: at for name, at in edit.get("pin", {}).items() if name in draft.nodes})
        return function(draft, **arguments)

    return label.format(**arguments), change


def _arguments(edit: Edit) -> dict[str, Any]:
    return {"freed" if key == "from" else key: edit[key] for key in edit if key not in _OF_ANY_KIND}


def _add(
    draft: Draft, op: str, name: str | None = None, position: Any = None, source: str | None = None
) -> None:
    name = adding.add(draft, op, name)
    if position is not None:
        _move(draft, {name: position})
    if source is not None and None in (tensors := ports(draft.nodes[name])):
        connecting.connect(draft, source, name, tensors.index(None))


def _connect(
    draft: Draft, source: str, target: str, port: int | None, freed: Positions | None = None
) -> None:
    old = None if freed is None else (str(freed.get("target")), freed.get("port", -1))
    if port is None:
        connecting.set_control(draft, source, target, wanted=True)
    elif old != (target, port):
        connecting.connect(draft, source, target, port, instead_of=old)


def _disconnect(draft: Draft, target: str, port: int | None, source: str = "") -> None:
    if port is None:
        connecting.set_control(draft, producer(source), target, wanted=False)
    else:
        connecting.disconnect(draft, target, port)


def _set_attr(draft: Draft, node: str, attr: str, text: str) -> None:
    values.set_attr(draft, node, attr, forms.read_field(draft.node(node), attr, text))


def _put_value(draft: Draft, node: str, value: Array) -> None:
    """Typing the same numbers again is no edit."""
    old = values.require_holder(draft, node).attrs["value"]
    if (value.shape, value.tobytes()) != (old.shape, old.tobytes()):
        values.set_value(draft, node, value)


def _set_cells(draft: Draft, node: str, cells: list[list[str]]) -> None:
    old = values.require_holder(draft, node).attrs["value"]
    _put_value(draft, node, forms.from_cells(node, cells, old))


def _paste_value(draft: Draft, node: str, text: str) -> str:
    old = values.require_holder(draft, node).attrs["value"]
    value, note = forms.from_pasted(node, text, old)
    values.set_value(draft, node, value)
    return note


def _set_value(draft: Draft, node: str, text: str) -> None:
    dtype = values.require_holder(draft, node).attrs["dtype"]
    _put_value(draft, node, forms.from_text(node, text, dtype))


def _generate(draft: Draft, node: str, generator: str, shape: str, seed: int | None = None) -> None:
    dtype = values.require_holder(draft, node).attrs["dtype"]
    sizes = forms.read_shape(node, shape)
    values.set_value(draft, node, forms.generated(node, generator, sizes, dtype, seed))


def _duplicate(draft: Draft, nodes: list[str], offset: Any = (40, 40)) -> None:
    naming.duplicate(draft, nodes, _point(offset))


def _group(draft: Draft, nodes: list[str], scope: str | None = None) -> None:
    naming.group(draft, nodes, scope and scope.strip())


def _move(draft: Draft, positions: Positions) -> None:
    for name, position in positions.items():
        node = draft.node(name)
        if (point := _point(position)) != node.position:
            draft.put(node._replace(position=point))


def _point(position: Any) -> tuple[int, int]:
    if not is_position(position):
        raise InvalidArgumentError(f"A position is two numbers, not {str(position)[:40]}.")
    return round(position[0]), round(position[1])


def _tidy(draft: Draft) -> None:
    for node in [node for node in draft.nodes.values() if node.position is not None]:
        draft.put(node._replace(position=None))


def _gallery(draft: Draft, name: str) -> None:
    if name not in GALLERY:
        raise NotFoundError(f"The gallery has no {name!r}. It has: {', '.join(GALLERY)}.")
    draft.nodes = {n.name: n._replace(source=None, id=new_id()) for n in GALLERY[name].graph()}
    draft.basis = draft.nodes.copy()


# What Undo calls each kind of edit, and what it does. The parameters are the edit's fields.
_KINDS: dict[str, tuple[str, Callable[..., str | None]]] = {
    "add": ("add {op}", _add),
    "connect": ("connect {source} to {target}", _connect),
    "disconnect": ("disconnect {target}", _disconnect),
    "set_attr": ("set {attr} of {node}", _set_attr),
    "set_cells": ("set the value of {node}", _set_cells),
    "set_value": ("set the value of {node}", _set_value),
    "paste_value": ("set the value of {node}", _paste_value),
    "generate": ("set the value of {node}", _generate),
    "rename": ("rename {node}", lambda draft, node, name: naming.rename(draft, node, name.strip())),
    "remove": ("delete", lambda draft, nodes: naming.remove(draft, nodes)),
    "duplicate": ("duplicate", _duplicate),
    "group": ("group", _group),
    "ungroup": ("ungroup {scope}", lambda draft, scope: naming.ungroup(draft, scope)),
    "place": ("change of device", lambda draft, nodes, device: draft.place(nodes, device)),
    "move": ("move", _move),
    "tidy": ("tidy", _tidy),
    "gallery": ("open the gallery's graph", _gallery),
}
