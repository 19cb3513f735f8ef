"""The editor: one view's end of a graph's history."""

from collections.abc import Mapping
from typing import Any

from workbench._editor.commands import change_for
from workbench._editor.forms import node_form
from workbench.errors import WorkbenchError
from workbench.examples._gallery import GALLERY
from workbench.graph.graph import Graph
from workbench.ops.editing.history import history_of
from workbench.views._document import Document, document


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
        self._refusal: WorkbenchError | None = None
        self._made: list[str] = []
        self._renamed: dict[str, str] = {}
        self.show_form(None)

    def apply(self, edit: Mapping[str, Any]) -> bool:
        """Whether the edit was made. If not, the graph is as it was, and `document` says why."""
        self._revision += 1
        self._refusal, self._made, self._renamed = None, [], {}
        kind = edit.get("kind") if isinstance(edit, Mapping) else None
        try:
            if kind == "undo":
                self._history.undo(self.graph)
            elif kind == "redo":
                self._history.redo(self.graph)
            else:
                draft = self._history.edit(self.graph, *change_for(edit))
                self._made, self._renamed = draft.made, draft.renamed
        except WorkbenchError as error:
            self._refusal = error.with_traceback(None)
        return self._refusal is None

    def show_form(self, node: str | None) -> None:
        """Choose the node whose form the document holds. It is followed through renames."""
        self._shown = self.graph[node].id if node is not None and node in self.graph else None

    def document(self) -> Document:
        with self.graph._lock:
            undo, redo = self._history.labels(self.graph)
            shown = None if self._shown is None else self.graph._with_id(self._shown)
            form = None if shown is None else node_form(shown, self.graph._nodes)
        error = self._refusal
        return document(
            revision=self._revision,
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
