"""The canvas on its own."""

import threading
from typing import Any

from workbench.graph.graph import Graph
from workbench.jupyter.widgets.background import Debounce
from workbench.jupyter.widgets.view import SelectingView, require, synced_document
from workbench.views.graph import graph_document


class GraphCanvas(SelectingView):
    """A graph, laid out and coloured by the devices that its nodes ask for. It follows edits.

    >>> with wb.Graph() as g:
    ...     y = wb.identity(wb.constant(1), name="y")
    >>> wb.GraphCanvas(g, selection=["y"]).selection
    ['y']
    """

    _graph_document = synced_document()

    def __init__(self, graph: Graph, **traits: Any) -> None:
        require(graph, Graph, "A GraphCanvas's graph")
        self._graph = graph
        self._lock = threading.RLock()
        self._drawn = graph.store.changes
        super().__init__("canvas", _graph_document=graph_document(graph), **traits)
        self._ids = {node.name: node.id for node in graph}
        self._debounce = Debounce(self._catch_up)
        self._stop_watching = graph.watch(self._debounce.changed)

    @property
    def graph(self) -> Graph:
        return self._graph

    def close(self) -> None:
        """Stop following the graph, and remove the widget from the page."""
        self._stop_watching()
        super().close()

    def _catch_up(self) -> None:
        with self._lock:
            if (
                self._drawn != self._graph.store.changes
                and not self._graph.store.is_being_rebuilt()
            ):
                self._drawn = self._graph.store.changes
                self._graph_document = graph_document(self._graph)
                self._follow_selection(self._graph)
