"""The Workbench's commands that change its graph, or what it feeds and fetches."""

from typing import Any

from workbench.examples.gallery import GALLERY
from workbench.graph.graph import Graph
from workbench.ir.registry import OPS
from workbench.jupyter.editor import Editor, palette_document
from workbench.jupyter.widgets.run import Run
from workbench.jupyter.widgets.signature import Signature
from workbench.jupyter.widgets.view import SelectingView, synced_document
from workbench.views.document import Document


class EditingView(SelectingView):
    """A subclass sets `_graph`, `_editor` and `_signature`, and draws them in `_draw_graph`."""

    _editor_document = synced_document()
    _graph: Graph
    _editor: Editor
    _signature: Signature
    _run: Run
    _palette_revision: int | None = None  # of the registry, when a page was last sent the palette

    def _draw_graph(self) -> None:
        raise NotImplementedError

    def reset(self) -> None:
        raise NotImplementedError

    def feed_back(self, output: Any, *, into: Any) -> None:
        """After every step, feed `output`'s value to `into`. An `output` of None ends that."""
        with self._lock:
            self._signature.feed_back(output, into)
            self._draw_graph()

    def _on_edit(self, edit: Document) -> None:
        if self._editor.apply(edit) and edit["kind"] == "gallery":
            self.reset()
            with self._lock:
                start = GALLERY[edit["name"]]
                self._signature.start_again(start.feeds, start.fed_back)
        self._draw_graph()

    def _on_place(self, nodes: list[str], device: str) -> None:
        self._on_edit({"kind": "place", "nodes": nodes, "device": device or ""})

    def _answer_palette(self) -> None:
        if self._palette_revision is None:
            self._graph.watch(self._refresh_palette)
        self._palette_revision = OPS.revision
        self.send({"type": "palette", "palette": palette_document()})

    def _refresh_palette(self) -> None:
        """Registering an op counts as an edit of every graph, so watchers hear of it."""
        if self._palette_revision != OPS.revision:
            self._answer_palette()

    def _answer_form(self, node: str | None) -> None:
        with self._lock:
            self._editor.show_form(node)
            self._editor_document = self._editor.document()

    def _on_fetch(self, tensor: str, wanted: bool) -> None:
        with self._lock:
            self._signature.fetch(tensor, wanted)
            self._draw_graph()

    def _on_fetch_nothing(self) -> None:
        with self._lock:
            self._signature.fetch_nothing()
            self._draw_graph()

    def _on_feed(self, tensor: str, text: str) -> None:
        with self._lock:
            self._signature.feed(tensor, text, during_run=self._run.active)
            self._draw_graph()

    def _on_unfeed(self, tensor: str) -> None:
        with self._lock:
            self._signature.unfeed(tensor)
            self._draw_graph()

    def _on_feed_back(self, tensor: str, output: str | None) -> None:
        with self._lock:
            self._signature.feed_back(output, tensor, by_hand=True)
            self._draw_graph()
