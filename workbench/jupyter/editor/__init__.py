"""Building a graph by hand: an `Editor` takes the page's edits, and gives it what to show.

`extension/src/editor/protocol.ts` declares the edits. There is no widget and no session here, so a
notebook's Workbench and the server's file editor share all of it.

commands   an edit from the page becomes a change of a draft
adding     a new node, with its attrs and operands guessed
forms      a node's attrs and value as text, and back
palette    the ops that can be added
"""

from collections.abc import Mapping
from typing import Any, NamedTuple, cast

from workbench.edit.values import value_holder
from workbench.errors import InvalidArgumentError, WorkbenchError
from workbench.examples.gallery import GALLERY
from workbench.graph.graph import Graph
from workbench.graph.history import history_of
from workbench.ir.node import Node
from workbench.jupyter.editor.commands import Edit, change_for, check_edit
from workbench.jupyter.editor.forms import CellError, is_grid, node_form
from workbench.views.documents import VERSION
from workbench.views.documents.graphs import EditorDocument, NodeForm, Refused

_VALUE = "value"


class _RefusedEntry(NamedTuple):
    """What was typed for a value or an attr, and refused.

    The form goes on showing it, so that one wrong cell does not cost a whole grid. A step would
    then use something that is not on the screen, so none is taken. An entry ends when it is
    corrected or taken back, or when its attr changes in another way, such as by Undo.
    """

    edit: Edit
    error: WorkbenchError
    held: object
    """What the attr held instead."""

    def stands(self, node: Node, nodes: Mapping[str, Node]) -> bool:
        attr = _attr_set_by(self.edit)
        now = _held_by(node, attr, nodes)
        return now is self.held or (attr != _VALUE and bool(now == self.held))

    def shown(self) -> Refused:
        typed = {key: self.edit[key] for key in ("text", "cells") if key in self.edit}
        where = {"cell": self.error.cell} if isinstance(self.error, CellError) else {}
        return cast(Refused, {"message": self.error.message, **typed, **where})

    def step_refusal(self, node: Node) -> InvalidArgumentError:
        return InvalidArgumentError(
            f"What was typed as the {_attr_set_by(self.edit)} of {node.name!r} was refused. "
            f"{self.error.message} Select the node, and correct the entry or take it back.",
            node=node.name,
        )


def _attr_set_by(edit: Edit) -> str | None:
    if edit["kind"] in ("set_cells", "set_value", "paste_value", "generate"):
        return _VALUE
    return edit["attr"] if edit["kind"] == "set_attr" else None


def _held_by(node: Node, attr: str | None, nodes: Mapping[str, Node]) -> object:
    holder = value_holder(node, nodes) if attr == _VALUE else node
    return holder.attrs.get(attr or "") if holder else None


def _stays_in_its_box(edit: Edit, form: NodeForm) -> bool:
    """Whether a refused edit was typed into `form`. A menu or a tick shows the truth again."""
    match edit["kind"]:
        case "set_value":
            return form["value"] is not None
        case "set_cells":
            return bool(form["value"] and form["value"]["cells"]) and is_grid(edit["cells"])
        case "set_attr":
            return any(f["attr"] == edit["attr"] and f["kind"] == "text" for f in form["fields"])
    return False


class Editor:
    """
    >>> editor = Editor(g := wb.Graph())
    >>> editor.apply({"kind": "add", "op": "Const", "name": "A"})
    True
    >>> editor.apply({"kind": "add", "op": "Sum", "source": "A"})
    True
    >>> float(wb.Session(g).run("Sum")), editor.document()["undo"]
    (2.0, 'add Sum')
    """

    def __init__(self, graph: Graph) -> None:
        self.graph, self._store = graph, graph.store
        self._history = history_of(graph)
        self._revision = 0
        self._answered = 0  # the highest ticket so far
        self._refusal: WorkbenchError | None = None
        self._made: list[str] = []
        self._renamed: dict[str, str] = {}
        self._renames: dict[int, dict[str, str]] = {}  # by ticket, until the page has seen them
        self._entries: dict[tuple[int, str], _RefusedEntry] = {}  # by node id and attr
        self._pasted: tuple[object, str] | None = None  # a value, and what its table had besides
        self.show_form(None)

    def apply(self, edit: Edit) -> bool:
        """Whether the edit was made. If not, the graph is as it was, and `document` says why."""
        self._revision += 1
        self._refusal, self._made, self._renamed = None, [], {}
        try:
            check_edit(edit)
            edit = self._received(edit)
            if edit["kind"] == "undo":
                self._history.undo(self.graph)
            elif edit["kind"] == "redo":
                self._history.redo(self.graph)
            elif edit["kind"] == "take_back":
                self._entries.pop((self.graph[edit["node"]].id, edit["attr"]), None)
            elif attr := _attr_set_by(edit):
                self._enter(edit, attr)
            else:
                draft = self._history.edit(self.graph, *change_for(edit))
                self._made, self._renamed = draft.made, draft.renamed
                if draft.renamed:
                    self._renames[self._answered] = draft.renamed
        except WorkbenchError as error:
            self._refusal = error.with_traceback(None)
        return self._refusal is None

    def check_entries(self) -> None:
        """Before a step: raise if some form shows what the graph does not hold."""
        with self._store.lock:
            for node, _, entry in self._standing():
                raise entry.step_refusal(node)

    def show_form(self, node: str | None) -> None:
        """Choose the node whose form the document holds. It is followed through renames."""
        self._shown = self.graph[node].id if node is not None and node in self.graph else None

    def document(self) -> EditorDocument:
        with self._store.lock:
            undo, redo = self._history.labels(self.graph)
            shown = None if self._shown is None else self._store.with_id(self._shown)
            form = shown and self._form(shown)
        error = self._refusal
        return EditorDocument(
            version=VERSION,
            revision=self._revision,
            answered=self._answered,
            undo=undo,
            redo=redo,
            refusal=None if error is None else {"message": error.message, "node": error.node},
            made=self._made,
            renamed=self._renamed,
            gallery=[
                {"name": name, "title": start.title, "description": start.description}
                for name, start in GALLERY.items()
            ],
            form=form,
        )

    def _received(self, edit: Edit) -> dict[str, Any]:
        """The edit in today's names. The page may have sent it before it saw a rename."""
        edit = dict(edit)
        seen = edit.pop("seen", self._answered)
        self._answered = max(self._answered, edit.pop("ticket", 0))
        self._renames = {ticket: names for ticket, names in self._renames.items() if ticket > seen}
        for names in self._renames.values():
            for key in edit.keys() & {"node", "source", "target"}:
                edit[key] = names.get(edit[key], edit[key])
            if "nodes" in edit:
                edit["nodes"] = [names.get(name, name) for name in edit["nodes"]]
        return edit

    def _enter(self, edit: Edit, attr: str) -> None:
        name = edit["node"]
        key = self.graph[name].id
        waiting = self._entries.get((key, _VALUE)) if attr == "dtype" else None
        if waiting and not waiting.stands(self.graph[name], self._store.nodes):
            waiting = None
        label, change = change_for(edit)
        notes: list[str | None] = []
        try:
            self._history.edit(self.graph, label, lambda draft: notes.append(change(draft)))
        except WorkbenchError as error:
            node, nodes = self.graph[name], self._store.nodes
            if _stays_in_its_box(edit, node_form(node, nodes)):
                self._entries[key, attr] = _RefusedEntry(edit, error, _held_by(node, attr, nodes))
            raise
        self._entries.pop((key, attr), None)
        if note := notes[0]:
            self._pasted = _held_by(self.graph[name], _VALUE, self._store.nodes), note
        if waiting:  # it may have been refused for the old dtype
            self._enter({**waiting.edit, "node": name}, _VALUE)

    def _standing(self) -> list[tuple[Node, str, _RefusedEntry]]:
        """The refused entries that a form still shows. The others are forgotten."""
        standing = []
        for (key, attr), entry in list(self._entries.items()):
            if (node := self._store.with_id(key)) and entry.stands(node, self._store.nodes):
                standing.append((node, attr, entry))
            else:
                del self._entries[key, attr]
        return standing

    def _form(self, node: Node) -> NodeForm:
        form = node_form(node, self._store.nodes)
        parts: dict[str, Any] = {field["attr"]: field for field in form["fields"]}
        parts[_VALUE] = form["value"]
        for owner, attr, entry in self._standing():
            if owner is node and parts.get(attr):
                parts[attr]["refused"] = entry.shown()
        if self._pasted and self._pasted[0] is _held_by(node, _VALUE, self._store.nodes):
            parts[_VALUE]["note"] = self._pasted[1]
        return form
