"""The shell around the `%%graph` cells: which one is running, ordinary cells, and Undo.

It holds graphs weakly, so one that the user drops is freed.
"""

import ast
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

from workbench.graph.graph import Graph
from workbench.ir.node import new_id
from workbench.jupyter.magics.consumers import wires_of
from workbench.jupyter.magics.namespace import reading, replace
from workbench.jupyter.magics.outdating import basis_of, sources_of, with_tensors
from workbench.jupyter.magics.record import (
    Record,
    Run,
    Wire,
    earlier_run,
    handle_on,
    output_held,
    record_of,
)
from workbench.jupyter.magics.source import Body, mentions


class Notebook:
    def __init__(self, shell: Any) -> None:
        self._shell = shell
        self._records: WeakKeyDictionary[Graph, Record] = WeakKeyDictionary()
        """For each graph, the record that the Python variables agree with."""
        self._deleted: set[str] = set()
        self._cell_id: str | None = None
        self._first_id = 0  # of a node that the running cell makes

    def before_cell(self, info: Any) -> None:
        """A cell that calls the magic from code may do so many times, so its id says nothing."""
        is_magic = (info.raw_cell or "").lstrip().startswith("%%")
        self._cell_id = getattr(info, "cell_id", None) if is_magic else None
        self._deleted.update((getattr(info, "cell_meta", None) or {}).get("deletedCells") or ())
        self._first_id = new_id()

    def run_for(self, graph: Graph, body: Body) -> Run:
        """The run that `body` replaces, or an empty one."""
        if graph not in self._records:
            self._records[graph] = record_of(graph)
            graph.watch(partial(self._update_variables, graph))
        earlier = earlier_run(record_of(graph), self._cell_id, body, self._deleted)
        return (earlier or Run(new_id()))._replace(cell_id=self._cell_id)

    def after_cell(self, result: Any) -> None:
        """Nodes that an ordinary cell has built on a `%%graph` cell's are consumers too."""
        has_made_nodes = new_id() > self._first_id + 1  # or no id has been taken in between
        if result is None or result.error_before_exec or not has_made_nodes:
            return
        for graph in list(self._records):
            with graph.store.lock:
                if graph.store.open_cell is None:
                    self._record_ordinary_cell(graph, result.info.raw_cell)

    def _record_ordinary_cell(self, graph: Graph, text: str) -> None:
        record, nodes = record_of(graph), graph.store.nodes
        owned = set[int]().union(*(run.nodes for run in record.runs))
        ours = range(self._first_id, new_id())
        if not (made := [n for n in nodes.values() if n.id in ours and n.id not in owned]):
            return
        said = mentions(ast.parse(self._shell.transform_cell(text)))
        read = reading(self._shell.user_ns, said.variables, said.words)
        sources = sources_of(read, graph, record.runs)
        basis = basis_of(read, graph, record.runs, sources, said.assigned)
        basis = with_tensors(basis, made, nodes, sources)
        run = Run(new_id(), nodes=frozenset(node.id for node in made), basis=basis)
        wires = {**record.wires, **wires_of(made, nodes, sources)}
        graph.store.record = Record((*record.runs, run), wires)

    def _update_variables(self, graph: Graph) -> None:
        """After another cell's run, or an Undo, a variable holds what its own cell left in it."""
        before, now = self._records[graph], record_of(graph)
        if now is before:
            return
        self._records[graph], then = now, before.holders()

        def update(old: Wire, new: Wire, name: str, value: Any) -> Any:
            if output_held(value, graph) != old.held:
                return value  # it has been given something else since
            return handle_on(new, graph, name, like=value)

        latest = {label: (cell, wire) for (cell, label), wire in now.holders().items()}
        for label, (cell, new) in latest.items():
            if (old := then.get((cell, label), new)).held != new.held:
                replace(self._shell.user_ns, label, partial(update, old, new, label[0]))
