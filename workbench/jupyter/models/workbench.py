"""The Workbench's model: a graph, a session that runs it, and what the runs showed.

Its `signature` says what a step feeds and fetches, its `run` is the latest press of Run, and its
`explanation` is how the next step is planned. Each tab with a state of its own is a `Panel`, which
is given the model and told of its events. `__init__` has the table of all that the page can send.

>>> model = WorkbenchModel()
>>> model.receive("edit", edit={"kind": "add", "op": "Placeholder", "name": "x"})
>>> model.receive("edit", edit={"kind": "add", "op": "Neg", "source": "x"})
>>> model.take_steps(3, wait=True)
>>> model.documents["progress"]["steps"], model.values()["Neg"].tolist()
(3, [[-1.0], [-1.0]])
>>> model.close()

Three kinds of thread come here: the kernel's, with commands; a timer's, after the graph changes;
and a run's. One lock guards the state and the documents drawn from it. A step runs outside it.
"""

import itertools
import numbers
from collections.abc import Callable, Mapping
from functools import cache, partial
from typing import Any

from workbench.api.session import Session
from workbench.base.interrupts import uninterrupted
from workbench.errors import FailedPreconditionError, InvalidArgumentError, WorkbenchError
from workbench.examples.gallery import GALLERY
from workbench.graph.graph import Graph
from workbench.ir.dtypes import Array
from workbench.ir.registry import OPS
from workbench.jupyter.editor import Editor
from workbench.jupyter.editor.palette import palette_document
from workbench.jupyter.models.base import GraphModel, Throttle, describe_error, require
from workbench.jupyter.models.cell_record import Cell
from workbench.jupyter.models.compare import ComparePanel
from workbench.jupyter.models.debug import DebugPanel
from workbench.jupyter.models.hand_work import HandWorkPanel
from workbench.jupyter.models.panels import FindingsPanel, Panel, ReportPanel
from workbench.jupyter.models.prediction import PredictionPanel
from workbench.jupyter.models.run import Run, Setup
from workbench.jupyter.models.signature import Signature
from workbench.runtime.explanation import Explanation
from workbench.views.answers import with_answers
from workbench.views.code import code_document
from workbench.views.documents import VERSION
from workbench.views.documents.controls import ProgressDocument
from workbench.views.documents.graphs import Form, GraphDocument
from workbench.views.documents.snapshots import Snapshot
from workbench.views.graph import graph_document
from workbench.views.ops import ops_document
from workbench.views.passes import passes_document
from workbench.views.roofline import roofline_document
from workbench.views.timeline import timeline_document
from workbench.views.values import ValueHistory


class WorkbenchModel(GraphModel):
    def __init__(
        self,
        graph: Graph | None = None,
        session: Session | None = None,
        fetches: Any = None,
        feeds: Mapping[Any, Any] | None = None,
        cell: Cell | None = None,
    ) -> None:
        """The arguments are `wb.Workbench`'s, and the notebook's cell that keeps the hand work."""
        super().__init__(_graph_to_show(graph, session), "workbench")
        self._hand_work = hand_work = HandWorkPanel(self, cell)
        self.signature = signature = Signature(self.graph, fetches, feeds)
        self._editor = Editor(self.graph)
        self._owns_session = session is None
        self.session = Session(self.graph, emulate=True) if session is None else session
        self.history, self.run = ValueHistory(), Run()
        self.steps = 0  # of all the runs since the last reset
        self.explanation: Explanation | None = None
        self.explained = self.setup()  # what the explanation is of
        self._run_numbers = itertools.count(1)
        self._stepped: tuple[Setup, int] | None = None  # the last step's setup and feeds' revision
        self._error: Exception | None = None  # of the last command or run
        self._plan_error: Exception | None = None  # why the step cannot be planned
        self._revision = 0  # counts explanations, so that an open tab knows when to ask again
        self._palette_revision: int | None = None  # the registry's, when the palette was last sent

        self.compare, self.debug = compare, debug = ComparePanel(self), DebugPanel(self)
        findings, prediction = FindingsPanel(self), PredictionPanel(self)
        ops = ReportPanel(self, "ops", ops_document)
        roofline = ReportPanel(self, "roofline", lambda t: roofline_document(t, t.context.ran_here))
        self._panels: list[Panel] = [compare, findings, ops, roofline, debug, prediction, hand_work]
        self.commands = {
            "run": self.take_steps,
            "stop": self.background.stopping.set,
            "reset": self.reset,
            "jit": self._switch_jit,
            "edit": self._edit,
            "place": self._place,
            "fetch": partial(self.change, signature.fetch),
            "fetch_nothing": partial(self.change, signature.fetch_nothing),
            "feed": partial(self.change, self._feed),
            "unfeed": partial(self.change, signature.unfeed),
            "feed_back": partial(self.change, signature.feed_back, by_hand=True),
            "fix": findings.fix,
            "undo_fix": findings.undo_fix,
            "debug": debug.switch,
            "debug_step": debug.step,
            "debug_resume": debug.resume,
            "debug_find_nan": debug.find_nan,
            "debug_stop": debug.halt,
            "debug_break": debug.set_breakpoint,
            "predict": prediction.switch,
            "suggest": prediction.suggest,
            "apply_suggestion": prediction.apply_suggestion,
            "sweep": prediction.sweep,
            "cancel_what_if": prediction.halt,
            "dismiss_what_if": prediction.dismiss,
            "take_back_work": hand_work.take_back,
            "open_work": hand_work.open_offered,
            "discard_work": hand_work.discard_offered,
        }
        self.questions = {
            "palette": self._send_palette,
            "form": self._show_form,
            "passes": self._show_passes,
            "code": self._show_code,
            "ops": ops.answer,
            "roofline": roofline.answer,
            "compare": compare.answer,
            "debug_frame": debug.show_frame,
            "prediction": prediction.answer,
        }

        self.documents |= {"editor": {}, "passes": passes_document(), "code": code_document()}
        self.documents |= {panel.name: {"version": VERSION} for panel in self._panels}
        hand_work.graph_changed()
        hand_work.catch_up()
        self.catch_up()
        self._draw_results()
        self.watch()

    # Running steps.

    def take_steps(self, steps: int, *, wait: bool = False) -> None:
        if not isinstance(steps, numbers.Integral) or steps < 1:
            raise InvalidArgumentError("The number of steps must be a whole number, 1 or more.")
        try:
            run = self._start(int(steps))
            if wait:
                self.background.wait()
        except KeyboardInterrupt:
            self.background.stopping.set()
            raise
        if wait and run.error is not None:
            raise run.error

    def _start(self, steps: int) -> Run:
        with self.lock:
            self.check_can_step()
            self.catch_up()
            with uninterrupted():  # only its thread can end a run that is active
                self.run = run = Run(steps, next(self._run_numbers))
                self._error = None
                self._draw_progress()
                for panel in self._panels:
                    panel.run_started()
                self.background.start(lambda: self._loop(run))
        return run

    def check_can_step(self) -> None:
        if self.run.active:
            raise FailedPreconditionError("A run is in progress. Stop it, or wait for its end.")
        with uninterrupted():
            self.signature.follow_graph()
        self._check_entries()
        request = self.signature.request()
        if not (request.fetches or request.targets):
            raise FailedPreconditionError("Nothing is fetched. Select a node and tick Fetch.")

    def _check_entries(self) -> None:
        """Raise if a box shows text that was refused, since a step would use another value."""
        if refusal := self.signature.refusal:
            raise refusal
        self._editor.check_entries()

    def _loop(self, run: Run) -> None:
        show_progress, store = Throttle(self._draw_results), self.graph.store
        cold, setup = False, None
        try:
            for panel in self._panels:
                panel.before_steps()
            while run.done < run.total and not self.background.stopping.is_set():
                with self.lock:
                    if self.explained.edits != store.edits:
                        self.draw_graph()
                    self._check_entries()
                    with store.lock:  # tensors, unlike names, follow a rename during the step
                        if setup is None or setup.edits != store.edits:
                            self.signature.follow_graph()
                            tensor = cache(self.graph.tensor)
                        fetches, feeds, targets = self.signature.request()
                        wanted = [tensor(name) for name in fetches]
                        fed = {tensor(name): value for name, value in feeds.items()}
                        setup, revision = self.setup(), self.signature.revision
                trace = self.session.trace(wanted, fed, targets=targets)
                results = dict(zip(fetches, trace.result, strict=True))
                with self.lock:
                    self.signature.advance(results, revision)
                    self._stepped = setup, revision
                    self.history.record_outputs(self.steps, wanted, trace.result)
                    run.record(self.steps, trace, setup)
                    cold = cold or (setup.jit and any(span.cold for span in trace.spans[:1]))
                    self.steps += 1
                show_progress()
        except Exception as error:
            with self.lock:
                self._error = run.error = self.signature.in_own_words(error)
        finally:
            with self.lock, self.page.hold():
                run.active = False
                self._draw_results()
                if cold:  # a cluster's code may depend on the shapes that it has just met
                    self.draw_graph()
                for panel in self._panels:
                    panel.run_ended()

    def setup(self) -> Setup:
        fetches, _, targets = self.signature.request()
        edits = self.graph.store.edits
        return Setup(self.session.jit, edits, self.signature.fed, fetches + targets)

    def values(self) -> dict[str, Array]:
        with self.lock:
            self.catch_up()
            return {tensor: value.copy() for tensor, value in self.history.latest.items()}

    def reset(self) -> None:
        self.background.stop_and_wait()
        with self.lock, uninterrupted():
            self.session.reset()
            self.signature.rewind()
            self.history, self.run, self.steps = ValueHistory(), Run(), 0
            self._stepped = self._error = None
            self.catch_up()
            self._draw_results()
            for panel in self._panels:
                panel.was_reset()

    # Commands and questions.

    def carry_out(self, command: Callable[[], object]) -> None:
        self._error = None
        try:
            with self._hand_work.command():
                command()
        except Exception as error:
            self._error = error
        self._draw_progress()

    def change(self, action: Callable[..., object], /, *arguments: Any, **options: Any) -> None:
        """Call something that changes the next step, and plan that step again."""
        with self.lock:
            action(*arguments, **options)
            self.draw_graph()

    def _switch_jit(self, on: bool) -> None:
        self.session.jit = on
        self.draw_graph()

    def _edit(self, edit: Mapping[str, Any]) -> None:
        if self._editor.apply(edit) and edit["kind"] == "gallery":
            self.reset()
            with self.lock:
                start = GALLERY[edit["name"]]
                self.signature.start_again(start.feeds, start.fed_back)
        self.draw_graph()

    def _place(self, nodes: list[str], device: str) -> None:
        self._edit({"kind": "place", "nodes": nodes, "device": device or ""})

    def _feed(self, tensor: str, text: str) -> None:
        self.signature.feed(tensor, text, during_run=self.run.active)

    def _send_palette(self) -> None:
        if self._palette_revision is None:
            self.graph.watch(self._refresh_palette)
        self._palette_revision = OPS.revision
        self.page.send({"type": "palette", "palette": palette_document()})

    def _refresh_palette(self) -> None:
        """Registering an op counts as an edit of every graph, so watchers hear of it."""
        if self._palette_revision != OPS.revision:
            self._send_palette()

    def _show_form(self, node: str | None) -> None:
        with self.lock:
            self._editor.show_form(node)
            self.show("editor", self._editor.document())

    def _show_passes(self, stage: str | None) -> None:
        devices = self.session.devices
        self.show("passes", passes_document(self.graph, devices, self.explanation, stage))

    def _show_code(self, cluster: str | None, form: Form) -> None:
        graph, taken = self.graph, self.page.names_in_use()
        self.show("code", code_document(self.explanation, cluster, form, graph=graph, taken=taken))

    # What the widget tells of.

    def halt(self) -> None:
        super().halt()
        for panel in self._panels:
            panel.halt()

    def cell_ended(self) -> bool:
        return self._hand_work.catch_up()

    def page_loaded(self) -> None:
        self._hand_work.send_again()

    def snapshot(self) -> Snapshot:
        drawn, taken = super().snapshot(), self.page.names_in_use()
        saved = with_answers(drawn, self.graph, self.session.devices, self.explanation, taken)
        for panel in self._panels:
            panel.save(saved)
        return saved

    def close(self) -> None:
        super().close()
        self.background.stop_and_wait()
        for panel in self._panels:
            panel.close()
        if self._owns_session:
            self.session.close()

    # Documents that are always up to date.

    def is_stale(self) -> bool:
        """A session does not announce a switch of its JIT, so that is looked for here too."""
        return super().is_stale() or self.setup() != self.explained

    def draw_graph(self) -> None:
        with self.lock, self.page.hold():
            super().draw_graph()
            self.show("signature", self.signature.document())
            self.show("editor", self._editor.document())
            if self.history.follow_renames():
                self.show("values", self.history.document())
            self._draw_progress()
            for panel in self._panels:
                panel.graph_changed()

    def describe_graph(self) -> GraphDocument:
        """The next step is planned first, for the canvas to show its devices and copies."""
        self.signature.follow_graph()
        fetches, _, targets = self.signature.request()
        self.explained = self.setup()
        explanation = self._plan_error = None
        try:
            if fetches or targets:
                explanation = self.session.explain(fetches, self.signature.fed, targets=targets)
        except WorkbenchError as error:
            self._plan_error = error
        self.explanation = explanation
        self._revision += 1
        return graph_document(self.graph, self.session.devices, explanation)

    def _draw_results(self) -> None:
        with self.lock, self.page.hold():
            # A whole timeline is slow to draw, and during a run it would hold the curves back.
            trace = self.run.trace(brief=self.run.active)
            self.show("timeline", timeline_document(trace))
            self.show("values", self.history.document(brief=self.run.active))
            self.show("signature", self.signature.document())
            self._draw_progress()

    def _change_since_last_step(self) -> str | None:
        if self._stepped is None:
            return None
        setup, revision = self._stepped
        try:
            self._check_entries()
        except WorkbenchError:
            return "an entry that was refused"
        typed = "a feed's value was changed" if self.signature.last_set > revision else None
        return self.setup().change_since(setup) or typed

    def _draw_progress(self) -> None:
        with self.lock:
            error = self._error or self.signature.refusal or self._plan_error
            node = error.node if isinstance(error, WorkbenchError) else None
            progress = ProgressDocument(
                version=VERSION,
                running=self.run.active,
                done=self.run.done,
                total=self.run.total,
                steps=self.steps,
                run=self.run.number,
                jit=self.explained.jit,
                revision=self._revision,
                planned=self.explanation is not None,
                outdated=self._change_since_last_step(),
                problem=None if error is None else {"message": describe_error(error), "node": node},
            )
            self.show("progress", progress)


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
