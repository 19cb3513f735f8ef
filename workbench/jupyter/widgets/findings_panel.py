"""The Findings tab: what the latest run says to change, and the buttons that change it."""

from typing import TYPE_CHECKING, NamedTuple

from workbench.analysis.findings.finding import Findings
from workbench.analysis.findings.fix import Undo
from workbench.errors import FailedPreconditionError
from workbench.ir.node import Node, is_moved_only
from workbench.jupyter.widgets.panel import Panel
from workbench.jupyter.widgets.run import Setup
from workbench.views.document import document
from workbench.views.findings import findings_document

if TYPE_CHECKING:
    from workbench.jupyter.widgets.workbench import Workbench


class _Applied(NamedTuple):
    label: str
    undo: Undo
    run: int
    finding: int
    """What it fixed: a run's number, and a position in its findings."""
    setup: Setup
    """What it led to. Any later change ends the offer to undo it here."""


class FindingsPanel(Panel):
    name = "findings"

    def __init__(self, bench: "Workbench") -> None:
        super().__init__(bench)
        self._applied: _Applied | None = None
        self._nodes: dict[str, Node] = {}  # as they were in the run
        self._forget()

    def graph_changed(self) -> None:
        if self._applied is not None and self._applied.setup != self.bench._setup():
            self._applied = None
        self._draw()

    def run_started(self) -> None:
        self._forget()
        self._draw()

    def run_ended(self) -> None:
        trace = self.bench._run.trace(self.bench.session.devices)
        if trace.graph is not None:
            self._findings, self._nodes = trace.findings(), trace.graph.store.snapshot()
            self._document = findings_document(self._findings, trace)
        self._draw()

    def was_reset(self) -> None:
        self._applied = None
        self.run_started()

    def on_fix(self, run: int, finding: int) -> None:
        bench = self.bench
        with bench._lock:
            bench._catch_up()
            if self._applied and (self._applied.run, self._applied.finding) == (run, finding):
                return  # the button was pressed again before the page had heard
            offered = run == bench._run.number and finding in range(len(self._findings))
            fix = self._findings[finding].fix if offered and not self._is_outdated() else None
            if fix is None:
                raise FailedPreconditionError("That finding is out of date. Press Run again.")
            loops = self._loops()
            undo = fix.apply(bench.session, bench._signature.request().feeds)
            if broken := loops - self._loops():
                undo()
                bench._draw_graph()
                raise FailedPreconditionError(
                    f"The graph was left as it is, because after this fix nothing could be fed "
                    f"back into {min(broken)!r}. Change that placeholder by hand."
                )
            self._applied = _Applied(fix.label, undo, run, finding, bench._setup())
            bench._draw_graph()

    def on_undo_fix(self) -> None:
        with self.bench._lock:
            if self._applied is not None:
                self._applied.undo()
                self.bench._draw_graph()

    def _loops(self) -> set[str]:
        """The placeholders that an output is fed back into."""
        signature = self.bench._signature
        signature.follow_graph()
        return set(signature.fed_back)

    def _is_outdated(self) -> bool:
        """By the nodes and not by the count of edits, so that an undo makes it current again."""
        then, now, nodes = (
            self.bench._run.setup,
            self.bench._setup(),
            self.bench.graph.store.snapshot(),
        )
        if then is None or then == now:
            return False
        return then._replace(edits=now.edits) != now or not all(
            name in nodes and is_moved_only(node, nodes[name]) for name, node in self._nodes.items()
        )

    def _forget(self) -> None:
        self._findings, self._document = Findings(), document()
        self._nodes = {}

    def _draw(self) -> None:
        applied = self._applied and {"label": self._applied.label, "run": self._applied.run}
        self.show(self._document | {"outdated": self._is_outdated(), "applied": applied})
