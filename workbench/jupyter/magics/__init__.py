"""The cell magics `%%graph` and `%%trace`.

source       compiles a cell's body, with calls that report its statements
naming       names nodes after the variables that they are assigned to
namespace    finds what Python variables hold, and which of them a cell mentions
record       what a graph remembers of its cells, and which run a new one replaces
identity     recognises a cell's old nodes among its new ones
consumers    lets the nodes that others built on a cell's follow its variables
outdating    marks the cells that cannot follow, such as one that read a number which has changed
variables    what a running cell finds in Python's variables, and what it leaves there
rebuilding   runs a cell in the place of its last run, or leaves the graph as it was
joining      puts a run's nodes together with the rest of the graph
notebook     hears of ordinary cells and of Undo, and keeps Python's variables in step
"""

import keyword
import linecache
import sys
from collections.abc import Sequence
from typing import Any

from IPython.core.error import UsageError
from IPython.core.magic import Magics, cell_magic, magics_class, output_can_be_silenced
from IPython.display import display

from workbench.graph.graph import Graph
from workbench.ir.node import Node
from workbench.ir.premises import OUTDATED
from workbench.jupyter.magics.joining import Report
from workbench.jupyter.magics.notebook import Notebook
from workbench.jupyter.magics.rebuilding import Rebuilding
from workbench.jupyter.magics.source import Body
from workbench.trace.tracer import DeviceTracer

_MAX_NAMES_SHOWN = 5


def register(shell: Any) -> None:
    """Loading again changes nothing, so cells go on owning their nodes after `%reload_ext`."""
    if WorkbenchMagics.__name__ not in shell.magics_manager.registry:
        magics = WorkbenchMagics(shell)
        shell.register_magics(magics)
        shell.events.register("pre_run_cell", magics.notebook.before_cell)
        shell.events.register("post_run_cell", magics.notebook.after_cell)


@magics_class
class WorkbenchMagics(Magics):
    shell: Any

    def __init__(self, shell: Any) -> None:
        super().__init__(shell)
        self.notebook = Notebook(shell)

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
        run = Rebuilding(graph, self.notebook.run_for(graph, body), body, namespace)
        with run, graph, run.namer:
            value = body.run(run.namer)
        if text := _about(run.report):
            print(text, file=sys.stderr)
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


def _about(report: Report) -> str:
    return "\n".join(
        [
            *_listed(
                "Some nodes that were built on this cell's can no longer run:",
                [*dict.fromkeys(map(_trouble, report.broken))],
            ),
            *_listed(
                "These Python variables held a tensor of this cell's. Run their own cells again:",
                report.unbound,
            ),
            *_listed(
                "These start from their initial values, as they match no variable of the last run:",
                [repr(name) for name in report.afresh],
            ),
            *_listed(
                "These variables are gone, and sessions forget their values:",
                [repr(name) for name in report.removed],
            ),
        ]
    )


def _trouble(node: Node) -> str:
    """All the nodes of a line are outdated together, so the line stands for them."""
    reason = node.obstacle.reason if node.obstacle else ""
    if node.source and reason.startswith(OUTDATED) and (line := linecache.getline(*node.source)):
        return f"`{line.strip()}` {reason}"
    return f"{node.op} {node.name!r} {reason}"


def _listed(heading: str, items: Sequence[str]) -> list[str]:
    lines = [heading, *(f"  {item}" for item in items[:_MAX_NAMES_SHOWN])] if items else []
    more = len(items) - _MAX_NAMES_SHOWN
    return [*lines, f"  and {more} more."] if more > 0 else lines
