"""The cell magics `%%graph` and `%%trace`.

A `%%graph` cell that is run again *replaces* the nodes of its last run, and the nodes that other
cells built on them follow. This module holds the magics, and keeps Python's variables in step with
ordinary cells and with Undo. It holds graphs weakly, so one that the user drops is freed.

source       compiles a cell's body, and names nodes after the variables that they are assigned to
namespace    finds what Python variables hold, and which of them a cell mentions
record       what a graph remembers of its cells, and which run a new one replaces
rebuilding   runs a cell in the place of its last run, or leaves the graph as it was
identity     recognises a cell's old nodes among its new ones
consumers    lets the nodes that others built on a cell's follow its variables
outdating    marks the cells that cannot follow, such as one that read a number which has changed
joining      puts a run's nodes together with the rest of the graph, and reports what broke
"""

import ast
import keyword
import sys
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

from IPython.core.error import UsageError
from IPython.core.magic import Magics, cell_magic, magics_class, output_can_be_silenced
from IPython.display import display

from workbench.graph.graph import Graph
from workbench.ir.node import new_id
from workbench.jupyter.magics.consumers import wires_of
from workbench.jupyter.magics.namespace import reading, replace
from workbench.jupyter.magics.outdating import basis_of, sources_of, with_tensors
from workbench.jupyter.magics.rebuilding import Rebuilding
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
from workbench.trace.tracer import DeviceTracer


def register(shell: Any) -> None:
    """Loading again changes nothing, so cells go on owning their nodes after `%reload_ext`."""
    if WorkbenchMagics.__name__ not in shell.magics_manager.registry:
        magics = WorkbenchMagics(shell)
        shell.register_magics(magics)
        shell.events.register("pre_run_cell", magics.before_cell)
        shell.events.register("post_run_cell", magics.after_cell)


@magics_class
class WorkbenchMagics(Magics):
    shell: Any

    def __init__(self, shell: Any) -> None:
        super().__init__(shell)
        self._records: WeakKeyDictionary[Graph, Record] = WeakKeyDictionary()
        """For each graph, the record that the Python variables agree with."""
        self._deleted: set[str] = set()
        self._cell_id: str | None = None
        self._first_id = 0  # of a node that the running cell makes

    @output_can_be_silenced
    @cell_magic
    def graph(self, line: str, cell: str) -> Any:
        """`%%graph g` builds in the graph g, and names nodes after their variables.

        g is made if it does not exist. Running the cell again replaces the nodes that it made.
        Their consumers follow its Python variables, and the same variables keep their values.
        """
        __tracebackhide__ = True
        name, namespace = _variable(line, "%%graph g"), self.shell.user_ns
        if name is None:
            raise UsageError("Say which graph to build in, as in `%%graph g`.")
        body = Body(self.shell, f"%%graph {name}", cell)
        if not isinstance(graph := namespace.setdefault(name, Graph()), Graph):
            raise UsageError(
                f"{name} is a {type(graph).__name__}, not a wb.Graph. Choose another name."
            )
        if graph.store.open_cell is not None:
            raise UsageError(f"A `%%graph {name}` cell is running, and cannot hold another.")
        run = Rebuilding(graph, self._run_for(graph, body), body, namespace)
        with run, graph, run.namer:
            value = body.run(run.namer)
        if run.report:
            print(run.report, file=sys.stderr)
        return value

    @output_can_be_silenced
    @cell_magic
    def trace(self, line: str, cell: str) -> Any:
        """`%%trace` shows the timeline of every step that its cell runs, in any session.

        `%%trace t` also keeps the trace as t. If the cell fails or is interrupted, the steps
        that had finished are still shown.
        """
        __tracebackhide__ = True
        name = _variable(line, "%%trace t")
        body = Body(self.shell, f"%%trace {name or ''}", cell)
        tracer = DeviceTracer()
        tracer.start()
        try:
            return body.run()
        finally:
            tracer.stop()
            trace = tracer.collect()
            if name is not None:
                self.shell.user_ns[name] = trace
            if trace.spans:
                display(trace)  # type: ignore[no-untyped-call]
            else:
                print("No step ran in this cell, so there is no timeline.", file=sys.stderr)

    def before_cell(self, info: Any) -> None:
        """Note the cell's id, unless it calls the magic from code, perhaps many times."""
        is_magic = (info.raw_cell or "").lstrip().startswith("%%")
        self._cell_id = getattr(info, "cell_id", None) if is_magic else None
        self._deleted.update((getattr(info, "cell_meta", None) or {}).get("deletedCells") or ())
        self._first_id = new_id()

    def _run_for(self, graph: Graph, body: Body) -> Run:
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
        said = mentions(ast.parse(self.shell.transform_cell(text)))
        read = reading(self.shell.user_ns, said.variables, said.words)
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
                replace(self.shell.user_ns, label, partial(update, old, new, label[0]))


def _variable(line: str, example: str) -> str | None:
    name = line.partition("#")[0].strip()
    if name and (not name.isidentifier() or keyword.iskeyword(name)):
        raise UsageError(f"{name!r} is not a variable's name. Write one, as in `{example}`.")
    return name or None
