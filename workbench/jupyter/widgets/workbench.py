"""The Workbench, and its canvas and timeline as widgets of their own.

Each only makes its model, and offers that model to Python.
"""

from collections.abc import Mapping
from typing import Any

import traitlets

from workbench.analysis.comparison.runs import PastRun
from workbench.api.session import Session
from workbench.graph.graph import Graph
from workbench.ir.dtypes import Array
from workbench.jupyter.models.base import GraphModel, Model, require
from workbench.jupyter.models.workbench import WorkbenchModel
from workbench.jupyter.widgets.view import SelectingView, running_cell
from workbench.trace.trace import Trace
from workbench.views.timeline import timeline_document


class Workbench(SelectingView):
    """Build or open a graph, move its nodes between devices, run it, and see where time goes.

    Without a `session` it makes its own, with an emulated GPU if there is no real one. Without
    `fetches` it fetches what nothing else uses. A placeholder missing from `feeds` starts as ones.

    >>> with wb.Graph() as g:
    ...     x = wb.placeholder("int32", (), name="x")
    ...     y = wb.identity(2 * x, name="y")
    >>> bench = wb.Workbench(g, feeds={x: 1})
    >>> bench.feed_back(y, into=x)
    >>> bench.run(10, wait=True)
    >>> int(bench.values["y"])
    1024
    >>> bench.close()
    """

    _model: WorkbenchModel

    def __init__(
        self,
        graph: Graph | None = None,
        *,
        session: Session | None = None,
        fetches: Any = None,
        feeds: Mapping[Any, Any] | None = None,
    ) -> None:
        super().__init__(WorkbenchModel(graph, session, fetches, feeds, running_cell()))

    @property
    def graph(self) -> Graph:
        return self._model.graph

    @property
    def session(self) -> Session:
        return self._model.session

    @property
    def values(self) -> dict[str, Array]:
        """What the latest step fetched, by name."""
        return self._model.values()

    @property
    def trace(self) -> Trace:
        """The latest run, as the Timeline tab shows it: its last 200 steps at most."""
        with self._model.lock:
            return self._model.run.trace(self.values)

    @property
    def runs(self) -> tuple[PastRun, ...]:
        """Up to 20 finished runs for `wb.compare`, oldest first. Reset keeps them.

        Each has its `number`, `trace`, `graph`, `placement` and `options`.
        """
        return tuple(entry.run for entry in self._model.compare.history)

    def run(self, steps: int = 1, *, wait: bool = False) -> None:
        """Run `steps` steps in the background. With `wait`, block, and raise what a step raises."""
        self._model.take_steps(steps, wait=wait)

    def stop(self) -> None:
        """End the run after the step that is in progress."""
        self._model.background.stopping.set()

    def reset(self) -> None:
        """Stop, and go back to the first feeds and the variables' initial values."""
        self._model.reset()

    def feed_back(self, output: Any, *, into: Any) -> None:
        """After every step, feed `output`'s value to `into`. An `output` of None ends that."""
        self._model.change(self._model.signature.feed_back, output, into)


class GraphCanvas(SelectingView):
    """A graph, laid out and coloured by the devices that its nodes ask for. It follows edits.

    >>> with wb.Graph() as g:
    ...     y = wb.identity(wb.constant(1), name="y")
    >>> wb.GraphCanvas(g, selection=["y"]).selection
    ['y']
    """

    _model: GraphModel

    def __init__(self, graph: Graph, **traits: Any) -> None:
        require(graph, Graph, "A GraphCanvas's graph")
        model = GraphModel(graph)
        model.draw_graph()
        model.watch()
        super().__init__(model, **traits)

    @property
    def graph(self) -> Graph:
        return self._model.graph


class Timeline(SelectingView):
    """A trace with a lane per device and stream. Assign to `trace` to show another.

    >>> with wb.Graph() as g:
    ...     y = -wb.placeholder("float32", name="x")
    >>> timeline = wb.Timeline()
    >>> timeline.trace = wb.Session(g).trace(y, {"x": 2}, steps=3)
    """

    trace = traitlets.Any(None, allow_none=True, help="The trace shown, or None.")
    _model: Model

    def __init__(self, trace: Trace | None = None, **traits: Any) -> None:
        super().__init__(Model("timeline", timeline=timeline_document(Trace())), **traits)
        self.trace = trace

    @traitlets.validate("trace")
    def _check_trace(self, proposal: Any) -> Any:
        if proposal.value is not None:
            require(proposal.value, Trace, "A Timeline's trace")
        return proposal.value

    @traitlets.observe("trace")
    def _redraw(self, _: object) -> None:
        self._model.show("timeline", timeline_document(self.trace or Trace()))
