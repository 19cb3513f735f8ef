"""The Workbench: a graph's canvas, the controls that run it, and what the runs showed.

Three kinds of thread come here: the kernel's, with commands; a timer's, after the graph changes;
and a run's. One lock guards the state and the documents drawn from it. A step runs outside it.
"""

import itertools
import numbers
import threading
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any, TypeVar

from workbench.analysis.runs import PastRun
from workbench.api.session import Session
from workbench.base.interrupts import uninterrupted
from workbench.errors import FailedPreconditionError, InvalidArgumentError, WorkbenchError
from workbench.graph.graph import Graph
from workbench.ir.dtypes import Array
from workbench.jupyter.editor import Editor
from workbench.jupyter.widgets.background import Background, Debounce, Throttle
from workbench.jupyter.widgets.compare_panel import ComparePanel
from workbench.jupyter.widgets.compiler_panels import CodePanel, PassesPanel
from workbench.jupyter.widgets.debug_panel import DebugPanel
from workbench.jupyter.widgets.editing import EditingView
from workbench.jupyter.widgets.findings_panel import FindingsPanel
from workbench.jupyter.widgets.hand_work_panel import HandWorkPanel
from workbench.jupyter.widgets.ops_panel import OpsPanel, RooflinePanel
from workbench.jupyter.widgets.panel import Panel
from workbench.jupyter.widgets.prediction_panel import PredictionPanel
from workbench.jupyter.widgets.run import Run, Setup
from workbench.jupyter.widgets.signature import Signature
from workbench.jupyter.widgets.view import describe_error, names_of_views, require, synced_document
from workbench.runtime.explanation import Explanation
from workbench.trace.trace import Trace
from workbench.views.answers import with_answers
from workbench.views.document import Document, document
from workbench.views.graph import graph_document
from workbench.views.timeline import timeline_document
from workbench.views.values import ValueHistory

_PANELS: list[type[Panel]] = [
    # Their hooks are called in this order.
    PassesPanel,
    CodePanel,
    ComparePanel,
    FindingsPanel,
    OpsPanel,
    RooflinePanel,
    DebugPanel,
    PredictionPanel,
]
_P = TypeVar("_P", bound=Panel)


class Workbench(EditingView):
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

    _graph_document = synced_document()
    _signature_document = synced_document()
    _progress_document = synced_document()
    _timeline_document = synced_document()
    _values_document = synced_document()
    _roofline_document = synced_document()
    _ops_document = synced_document()
    _findings_document = synced_document()
    _passes_document = synced_document()
    _code_document = synced_document()
    _prediction_document = synced_document()
    _debug_document = synced_document()
    _compare_document = synced_document()
    _hand_work_document = synced_document()

    def __init__(
        self,
        graph: Graph | None = None,
        *,
        session: Session | None = None,
        fetches: Any = None,
        feeds: Mapping[Any, Any] | None = None,
    ) -> None:
        self._graph = _graph_to_show(graph, session)
        self._hand_work = HandWorkPanel(self)
        self._signature = Signature(self._graph, fetches, feeds)
        self._editor = Editor(self._graph)
        self._owns_session = session is None
        self._session = Session(self._graph, emulate=True) if session is None else session
        self._lock = threading.RLock()
        self._background = Background()
        self._history = ValueHistory()
        self._run = Run()
        self._run_numbers = itertools.count(1)
        self._steps = 0
        self._stepped: tuple[Setup, int] | None = None  # the last step's setup and feeds' revision
        self._error: Exception | None = None  # of the last command or run
        self._plan_error: Exception | None = None  # why the step cannot be planned
        self._explanation: Explanation | None = None
        self._explained = self._setup()
        self._drawn: int | None = None  # the graph's count of changes, when it was last drawn
        self._revision = 0  # counts explanations, so that an open tab knows when to ask again
        self._panels = [*(kind(self) for kind in _PANELS), self._hand_work]
        blanks = {f"_{panel.name}_document": panel.blank() for panel in self._panels}
        super().__init__("workbench", **blanks)
        self._hand_work.catch_up()
        self._catch_up()
        self._draw_results()
        self._debounce = Debounce(self._catch_up)
        self._stop_watching = self._graph.watch(self._debounce.changed)

    @property
    def graph(self) -> Graph:
        return self._graph

    @property
    def session(self) -> Session:
        return self._session

    @property
    def values(self) -> dict[str, Array]:
        """What the latest step fetched, by name."""
        with self._lock:
            self._catch_up()
            return {tensor: value.copy() for tensor, value in self._history.latest.items()}

    @property
    def trace(self) -> Trace:
        """The latest run, as the Timeline tab shows it: its last 200 steps at most."""
        with self._lock:
            return self._run.trace(self._session.devices, self.values)

    @property
    def runs(self) -> tuple[PastRun, ...]:
        """Up to 20 finished runs for `wb.compare`, oldest first. Reset keeps them.

        Each has its `number`, `trace`, `graph`, `placement` and `options`.
        """
        return tuple(entry.run for entry in self._panel(ComparePanel).history)

    def run(self, steps: int = 1, *, wait: bool = False) -> None:
        """Run `steps` steps in the background. With `wait`, block, and raise what a step raises."""
        if not isinstance(steps, numbers.Integral) or steps < 1:
            raise InvalidArgumentError("The number of steps must be a whole number, 1 or more.")
        try:
            run = self._start(int(steps))
            if wait:
                self._background.wait()
        except KeyboardInterrupt:
            self.stop()
            raise
        if wait and run.error is not None:
            raise run.error

    def stop(self) -> None:
        """End the run after the step that is in progress."""
        self._background.stopping.set()

    def reset(self) -> None:
        """Stop, and go back to the first feeds and the variables' initial values."""
        self._background.stop_and_wait()
        with self._lock, uninterrupted():
            self._session.reset()
            self._signature.rewind()
            self._history, self._run, self._steps, self._error = ValueHistory(), Run(), 0, None
            self._stepped = None
            self._catch_up()
            self._draw_results()
            for panel in self._panels:
                panel.was_reset()

    def close(self) -> None:
        """Stop, close the session if the Workbench made it, and leave the page."""
        self._stop_watching()
        self._background.stop_and_wait()
        for panel in self._panels:
            panel.close()
        if self._owns_session:
            self._session.close()
        super().close()

    def _halt(self) -> None:
        self.stop()
        self._panel(DebugPanel).on_debug_stop()
        self._panel(PredictionPanel).on_cancel_what_if()

    def _cell_ended(self) -> bool:
        return self._hand_work.catch_up()

    def _answer_output(self) -> None:
        self._hand_work.send_again()
        super()._answer_output()

    def _start(self, steps: int) -> Run:
        with self._lock:
            self._check_can_step()
            self._catch_up()
            with uninterrupted():  # only its thread can end a run that is active
                self._run = run = Run(steps, next(self._run_numbers))
                self._error = None
                self._draw_progress()
                for panel in self._panels:
                    panel.run_started()
                self._background.start(lambda: self._take_steps(run))
        return run

    def _check_can_step(self) -> None:
        if self._run.active:
            raise FailedPreconditionError("A run is in progress. Stop it, or wait for its end.")
        with uninterrupted():
            self._signature.follow_graph()
        self._check_entries()
        request = self._signature.request()
        if not (request.fetches or request.targets):
            raise FailedPreconditionError("Nothing is fetched. Select a node and tick Fetch.")

    def _check_entries(self) -> None:
        """A step would use another value than the one that a box shows."""
        if refusal := self._signature.refusal:
            raise refusal
        self._editor.check_entries()

    def _take_steps(self, run: Run) -> None:
        show_progress = Throttle(self._draw_results)
        cold, setup = False, None
        try:
            for panel in self._panels:
                panel.before_steps()
            while run.done < run.total and not self._background.stopping.is_set():
                with self._lock:
                    if self._explained.edits != self._graph.store.edits:
                        self._draw_graph()
                    self._check_entries()
                    with self._graph.store.lock:  # tensors follow a rename that comes after this
                        if setup is None or setup.edits != self._graph.store.edits:
                            self._signature.follow_graph()
                            tensor = cache(self._graph.tensor)
                        fetches, feeds, targets = self._signature.request()
                        wanted = [tensor(name) for name in fetches]
                        fed = {tensor(name): value for name, value in feeds.items()}
                        setup, revision = self._setup(), self._signature.revision
                trace = self._session.trace(wanted, fed, targets=targets)
                results = dict(zip(fetches, trace.result, strict=True))
                with self._lock:
                    self._signature.advance(results, revision)
                    self._stepped = setup, revision
                    self._history.record_outputs(self._steps, wanted, trace.result)
                    run.record(self._steps, trace, setup)
                    cold = cold or (setup.jit and any(span.cold for span in trace.spans[:1]))
                    self._steps += 1
                show_progress()
        except Exception as error:
            with self._lock:
                self._error = run.error = self._signature.in_own_words(error)
        finally:
            with self._lock, self.hold_sync():
                run.active = False
                self._draw_results()
                if cold:  # a cluster's code may depend on the shapes that it has just met
                    self._draw_graph()
                for panel in self._panels:
                    panel.run_ended()

    def _setup(self) -> Setup:
        fetches, _, targets = self._signature.request()
        return Setup(
            self._session.jit, self._graph.store.edits, self._signature.fed, fetches + targets
        )

    def _panel(self, kind: type[_P]) -> _P:
        return next(panel for panel in self._panels if isinstance(panel, kind))

    # Commands from the page.

    def _handler(self, name: str) -> Callable[..., None] | None:
        found = (getattr(panel, name) for panel in self._panels if hasattr(panel, name))
        return super()._handler(name) or next(found, None)

    def _carry_out(self, command: Callable[[], None]) -> None:
        self._error = None
        try:
            with self._hand_work.command():
                command()
        except Exception as error:
            self._error = error
        self._draw_progress()

    def _on_run(self, steps: int) -> None:
        self.run(steps)

    def _on_stop(self) -> None:
        self.stop()

    def _on_reset(self) -> None:
        self.reset()

    def _on_jit(self, on: bool) -> None:
        self._session.jit = on
        self._draw_graph()

    def _snapshot(self) -> Document:
        drawn = super()._snapshot()
        devices, taken = self._session.devices, names_of_views()
        saved = with_answers(drawn, self._graph, devices, self._explanation, taken)
        saved = {"answers": [], "omitted": []} | saved
        for panel in self._panels:
            panel.save(saved)
        return {field: kept for field, kept in saved.items() if kept or field == "selection"}

    # Documents that are always up to date.

    def _catch_up(self) -> None:
        """A session does not announce a switch of its JIT, so that is looked for here too."""
        with self._lock:
            is_stale = self._drawn != self._graph.store.changes or self._setup() != self._explained
            if is_stale and not self._graph.store.is_being_rebuilt():
                self._draw_graph()

    def _draw_graph(self) -> None:
        with self._lock, self.hold_sync():
            self._drawn = self._graph.store.changes
            self._signature.follow_graph()
            fetches, _, targets = self._signature.request()
            self._explained = self._setup()
            explanation = self._plan_error = None
            try:
                if fetches or targets:
                    fed = self._signature.fed
                    explanation = self._session.explain(fetches, fed, targets=targets)
            except WorkbenchError as error:
                self._plan_error = error
            self._explanation = explanation
            self._revision += 1
            self._graph_document = graph_document(self._graph, self._session.devices, explanation)
            self._signature_document = self._signature.document()
            self._editor_document = self._editor.document()
            self._follow_selection(self._graph)
            if self._history.follow_renames():
                self._values_document = self._history.document()
            self._draw_progress()
            for panel in self._panels:
                panel.graph_changed()

    def _draw_results(self) -> None:
        with self._lock, self.hold_sync():
            # A whole timeline is slow to draw, and during a run it would hold the curves back.
            trace = self._run.trace(self._session.devices, brief=self._run.active)
            self._timeline_document = timeline_document(trace)
            self._values_document = self._history.document(brief=self._run.active)
            self._signature_document = self._signature.document()
            self._draw_progress()

    def _change_since_last_step(self) -> str | None:
        if self._stepped is None:
            return None
        setup, revision = self._stepped
        try:
            self._check_entries()
        except WorkbenchError:
            return "an entry that was refused"
        typed = "a feed's value was changed" if self._signature.last_set > revision else None
        return self._setup().change_since(setup) or typed

    def _draw_progress(self) -> None:
        with self._lock:
            error = self._error or self._signature.refusal or self._plan_error
            node = error.node if isinstance(error, WorkbenchError) else None
            self._progress_document = document(
                running=self._run.active,
                done=self._run.done,
                total=self._run.total,
                steps=self._steps,
                run=self._run.number,
                jit=self._explained.jit,
                revision=self._revision,
                planned=self._explanation is not None,
                outdated=self._change_since_last_step(),
                problem=None if error is None else {"message": describe_error(error), "node": node},
            )


def _graph_to_show(graph: Graph | None, session: Session | None) -> Graph:
    if graph is not None:
        require(graph, Graph, "A Workbench's graph")
    if session is None:
        return Graph() if graph is None else graph
    require(session, Session, "A Workbench's session")
    if graph not in (None, session.graph):
        raise InvalidArgumentError(
            "The session runs another graph than the one given. Pass only the session."
        )
    return session.graph
