"""The cell magics `%%graph` and `%%trace`.

source       compiles a cell's body, with calls that report its assignments
naming       names nodes after the variables that they are assigned to
ownership    remembers which nodes each cell made, and recognises a cell that is run again
consumers    keeps the nodes that others built on a cell's, and connects them to the new ones
rebuilding   swaps a cell's new nodes for its old ones, or leaves the graph as it was
"""

import keyword
import sys
from typing import Any

from IPython.core.error import UsageError
from IPython.core.magic import Magics, cell_magic, magics_class, output_can_be_silenced
from IPython.display import display

from workbench.graph.graph import Graph
from workbench.graph.node import Node
from workbench.trace.tracer import DeviceTracer
from workbench.widgets._magics.naming import Namer
from workbench.widgets._magics.ownership import Cells
from workbench.widgets._magics.rebuilding import Rebuilding
from workbench.widgets._magics.source import Body

_MOST_NAMES_SHOWN = 5


def register(shell: Any) -> None:
    """Loading again changes nothing, so cells go on owning their nodes after `%reload_ext`."""
    if WorkbenchMagics.__name__ not in shell.magics_manager.registry:
        magics = WorkbenchMagics(shell)
        shell.register_magics(magics)
        shell.events.register("pre_run_cell", magics.cells.notice)


@magics_class
class WorkbenchMagics(Magics):
    shell: Any

    def __init__(self, shell: Any) -> None:
        super().__init__(shell)
        self.cells = Cells()

    @output_can_be_silenced
    @cell_magic
    def graph(self, line: str, cell: str) -> Any:
        """`%%graph g` builds in the graph g, and names nodes after their variables.

        g is made if it does not exist. Running the cell again replaces the nodes that it made.
        Their consumers stay, and so do the values of variables that still fit.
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
        cell_id = self.cells.running_id
        earlier = self.cells.earlier_run(graph, cell_id, body)
        outcome = Rebuilding(graph, earlier, body, namespace)
        with outcome, graph, Namer(graph, namespace, body.given_names) as namer:
            value = body.run(namer)
        self.cells.remember(graph, earlier, outcome.run._replace(cell_id=cell_id))
        if outcome.broken:
            print(_about(outcome.broken), file=sys.stderr)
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


def _variable(line: str, example: str) -> str | None:
    name = line.partition("#")[0].strip()
    if name and (not name.isidentifier() or keyword.iskeyword(name)):
        raise UsageError(f"{name!r} is not a variable's name. Write one, as in `{example}`.")
    return name or None


def _about(broken: list[Node]) -> str:
    lines = ["Some nodes that were built on this cell's can no longer run:"]
    for node in broken[:_MOST_NAMES_SHOWN]:
        lines.append(f"  {node.op} {node.name!r} {node.obstacle and node.obstacle.reason}")
    if more := broken[_MOST_NAMES_SHOWN:]:
        lines.append(f"  and {len(more)} more.")
    return "\n".join(lines)
