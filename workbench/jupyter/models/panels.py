"""Panels: the parts of the Workbench's model that have a document and a state of their own.

Here are the hooks that a panel can have, and the panels of the Ops and Findings tabs.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

from workbench.analysis.findings.finding import Findings, Undo
from workbench.errors import FailedPreconditionError
from workbench.ir.node import Node, is_moved_only
from workbench.jupyter.models.run import Setup
from workbench.trace.trace import Trace
from workbench.views.documents import VERSION
from workbench.views.documents.snapshots import Snapshot
from workbench.views.documents.traces import FindingsDocument
from workbench.views.findings import findings_document

if TYPE_CHECKING:
    from workbench.jupyter.models.workbench import WorkbenchModel


_NO_RUN = {"version": VERSION, "run": 0}


class Panel:
    """The model lists its panels, and names their commands in its table.

    The hooks are called on any thread, with the model's lock held unless they say otherwise, so
    they must be quick. What is slow belongs in a question, which only an open tab asks.
    """

    name: str
    """Its document's."""

    def __init__(self, model: "WorkbenchModel") -> None:
        self.model = model

    def show(self, shown: Any) -> None:
        self.model.show(self.name, shown)

    def graph_changed(self) -> None:
        """The step was planned again: after an edit, or a change of feeds, fetches or JIT."""

    def run_started(self) -> None:
        """`model.run` is new, and has no steps yet."""

    def before_steps(self) -> None:
        """On the run's thread, without the lock: wait here for work that would spoil its times."""

    def run_ended(self) -> None:
        """`model.run` has all its steps, which may be none if the first one failed."""

    def was_reset(self) -> None:
        """The variables and feeds are back at their start, and `model.run` is empty."""

    def save(self, snapshot: Snapshot) -> None:
        """Put in `snapshot["documents"]` or `["answers"]` what a page with no kernel will ask for.

        Replace documents, and never change one. The lock is not held.
        """

    def halt(self) -> None:
        """End work in the background, without waiting for it. The lock is not held."""

    def close(self) -> None:
        """Let go of threads and sessions. The lock is not held."""


class ReportPanel(Panel):
    """A document about the latest run, such as its roofline, made once when it is first needed.

    It waits for the run's end, since a roofline's ceilings cannot be measured on busy cores.
    """

    def __init__(self, model: "WorkbenchModel", name: str, make: Callable[[Trace], Any]) -> None:
        super().__init__(model)
        self.name, self._make, self._made = name, make, _NO_RUN

    def answer(self) -> None:
        self.show(self._latest())

    def was_reset(self) -> None:
        self.show(_NO_RUN)

    def save(self, snapshot: Snapshot) -> None:
        snapshot["documents"][self.name] = self._latest()  # type: ignore[literal-required]

    def _latest(self) -> Any:
        with self.model.lock:
            run, made = self.model.run, self._made
            if run.active or run.number == made["run"]:
                return made
            trace = run.trace()
        self._made = made = self._make(trace) | {"run": run.number}
        return made


class _Applied(NamedTuple):
    label: str
    undo: Undo
    run: int
    finding: int
    """What it fixed: a run's number, and a position in its findings."""
    setup: Setup
    """What it led to. Any later change ends the offer to undo it here."""


class FindingsPanel(Panel):
    """What the latest run says to change, and the buttons that change it."""

    name = "findings"
    _nodes: dict[str, Node]  # as they were in the run

    def __init__(self, model: "WorkbenchModel") -> None:
        super().__init__(model)
        self._applied: _Applied | None = None
        self._forget()

    def graph_changed(self) -> None:
        if self._applied is not None and self._applied.setup != self.model.setup():
            self._applied = None
        self._draw()

    def run_started(self) -> None:
        self._forget()
        self._draw()

    def run_ended(self) -> None:
        trace = self.model.run.trace()
        if trace.graph is not None:
            self._findings, self._nodes = trace.findings(), trace.graph.store.snapshot()
            self._document = findings_document(self._findings, trace)
        self._draw()

    def was_reset(self) -> None:
        self._applied = None
        self.run_started()

    def fix(self, run: int, finding: int) -> None:
        model = self.model
        with model.lock:
            model.catch_up()
            if self._applied and (self._applied.run, self._applied.finding) == (run, finding):
                return  # the button was pressed again before the page had heard
            offered = run == model.run.number and finding in range(len(self._findings))
            fix = self._findings[finding].fix if offered and not self._is_outdated() else None
            if fix is None:
                raise FailedPreconditionError("That finding is out of date. Press Run again.")
            loops = self._loops()
            undo = fix.apply(model.session, model.signature.request().feeds)
            if broken := loops - self._loops():
                undo()
                model.draw_graph()
                raise FailedPreconditionError(
                    f"The graph was left as it is, because after this fix nothing could be fed "
                    f"back into {min(broken)!r}. Change that placeholder by hand."
                )
            self._applied = _Applied(fix.label, undo, run, finding, model.setup())
            model.draw_graph()

    def undo_fix(self) -> None:
        with self.model.lock:
            if self._applied is not None:
                self._applied.undo()
                self.model.draw_graph()

    def _loops(self) -> set[str]:
        """The placeholders that an output is fed back into."""
        self.model.signature.follow_graph()
        return set(self.model.signature.fed_back)

    def _is_outdated(self) -> bool:
        """Whether the step differs from the run's. Nodes are compared, so Undo mends it."""
        then, now = self.model.run.setup, self.model.setup()
        nodes = self.model.graph.store.snapshot()
        if then is None or then == now:
            return False
        return then._replace(edits=now.edits) != now or not all(
            name in nodes and is_moved_only(node, nodes[name]) for name, node in self._nodes.items()
        )

    def _forget(self) -> None:
        self._findings, self._document = Findings(), FindingsDocument(version=VERSION)
        self._nodes = {}

    def _draw(self) -> None:
        applied = self._applied and {"label": self._applied.label, "run": self._applied.run}
        self.show({**self._document, "outdated": self._is_outdated(), "applied": applied})
