"""What was typed for a value or an attr, and refused.

The form goes on showing it, so that one wrong cell does not cost a whole grid. A step would then
use something that is not on the screen, so none is taken. An entry ends when it is corrected or
taken back, or when its attr changes in another way, such as by Undo.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

from workbench.edit.values import value_holder
from workbench.errors import InvalidArgumentError, WorkbenchError
from workbench.ir.node import Node
from workbench.jupyter.editor.typed_values import CellError, is_grid
from workbench.views.document import Document

VALUE = "value"


class RefusedEntry(NamedTuple):
    edit: Mapping[str, Any]
    error: WorkbenchError
    held: object
    """What the attr held instead."""

    def stands(self, node: Node, nodes: Mapping[str, Node]) -> bool:
        attr = attr_set_by(self.edit)
        now = held_by(node, attr, nodes)
        return now is self.held or (attr != VALUE and bool(now == self.held))

    def document(self) -> Document:
        typed = {key: self.edit[key] for key in ("text", "cells") if key in self.edit}
        where = {"cell": self.error.cell} if isinstance(self.error, CellError) else {}
        return {"message": self.error.message, **typed, **where}

    def step_refusal(self, node: Node) -> InvalidArgumentError:
        return InvalidArgumentError(
            f"What was typed as the {attr_set_by(self.edit)} of {node.name!r} was refused. "
            f"{self.error.message} Select the node, and correct the entry or take it back.",
            node=node.name,
        )


def attr_set_by(edit: Mapping[str, Any]) -> str | None:
    if edit["kind"] in ("set_cells", "set_value", "paste_value", "generate"):
        return VALUE
    return edit["attr"] if edit["kind"] == "set_attr" else None


def held_by(node: Node, attr: str | None, nodes: Mapping[str, Node]) -> object:
    holder = value_holder(node, nodes) if attr == VALUE else node
    return holder.attrs.get(attr or "") if holder else None


def stays_in_its_box(edit: Mapping[str, Any], form: Document) -> bool:
    """Whether a refused edit was typed into `form`. A menu or a tick shows the truth again."""
    match edit["kind"]:
        case "set_value":
            return form["value"] is not None
        case "set_cells":
            return bool(form["value"] and form["value"]["cells"]) and is_grid(edit["cells"])
        case "set_attr":
            return any(f["attr"] == edit["attr"] and f["kind"] == "text" for f in form["fields"])
    return False
