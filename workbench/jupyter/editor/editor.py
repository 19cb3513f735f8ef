"""The editor: one view's end of a graph's history."""

from collections.abc import Mapping
from typing import Any

from workbench.edit.history import history_of
from workbench.errors import WorkbenchError
from workbench.examples.gallery import GALLERY
from workbench.graph.graph import Graph
from workbench.ir.node import Node
from workbench.jupyter.editor.commands import change_for, check_edit
from workbench.jupyter.editor.entries import (
    VALUE,
    RefusedEntry,
    attr_set_by,
    held_by,
    stays_in_its_box,
)
from workbench.jupyter.editor.forms import node_form
from workbench.views.document import Document, document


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
        self.graph = graph
        self._history = history_of(graph)
        self._revision = 0
        self._answered = 0  # the highest ticket so far
        self._refusal: WorkbenchError | None = None
        self._made: list[str] = []
        self._renamed: dict[str, str] = {}
        self._renames: dict[int, dict[str, str]] = {}  # by ticket, until the page has seen them
        self._entries: dict[tuple[int, str], RefusedEntry] = {}  # by node id and attr
        self._pasted: tuple[object, str] | None = None  # a value, and what its table had besides
        self.show_form(None)

    def apply(self, edit: Mapping[str, Any]) -> bool:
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
            elif attr := attr_set_by(edit):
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
        with self.graph.store.lock:
            for node, _, entry in self._standing():
                raise entry.step_refusal(node)

    def show_form(self, node: str | None) -> None:
        """Choose the node whose form the document holds. It is followed through renames."""
        self._shown = self.graph[node].id if node is not None and node in self.graph else None

    def document(self) -> Document:
        with self.graph.store.lock:
            undo, redo = self._history.labels(self.graph)
            shown = None if self._shown is None else self.graph.store.with_id(self._shown)
            form = shown and self._form(shown)
        error = self._refusal
        return document(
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

    def _received(self, edit: Mapping[str, Any]) -> dict[str, Any]:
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

    def _enter(self, edit: Mapping[str, Any], attr: str) -> None:
        name = edit["node"]
        key = self.graph[name].id
        waiting = self._entries.get((key, VALUE)) if attr == "dtype" else None
        if waiting and not waiting.stands(self.graph[name], self.graph.store.nodes):
            waiting = None
        label, change = change_for(edit)
        notes: list[str | None] = []
        try:
            self._history.edit(self.graph, label, lambda draft: notes.append(change(draft)))
        except WorkbenchError as error:
            node, nodes = self.graph[name], self.graph.store.nodes
            if stays_in_its_box(edit, node_form(node, nodes)):
                self._entries[key, attr] = RefusedEntry(edit, error, held_by(node, attr, nodes))
            raise
        self._entries.pop((key, attr), None)
        if note := notes[0]:
            self._pasted = held_by(self.graph[name], VALUE, self.graph.store.nodes), note
        if waiting:  # it may have been refused for the old dtype
            self._enter({**waiting.edit, "node": name}, VALUE)

    def _standing(self) -> list[tuple[Node, str, RefusedEntry]]:
        """Those that have ended are forgotten."""
        standing = []
        for (key, attr), entry in list(self._entries.items()):
            if (node := self.graph.store.with_id(key)) and entry.stands(
                node, self.graph.store.nodes
            ):
                standing.append((node, attr, entry))
            else:
                del self._entries[key, attr]
        return standing

    def _form(self, node: Node) -> Document:
        form = node_form(node, self.graph.store.nodes)
        parts = {field["attr"]: field for field in form["fields"]} | {VALUE: form["value"]}
        for owner, attr, entry in self._standing():
            if owner is node and parts.get(attr):
                parts[attr]["refused"] = entry.document()
        if self._pasted and self._pasted[0] is held_by(node, VALUE, self.graph.store.nodes):
            form["value"]["note"] = self._pasted[1]
        return form
