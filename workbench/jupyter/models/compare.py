"""The Workbench's history of runs, and the Compare tab that lines up two of them."""

from typing import TYPE_CHECKING, NamedTuple

from workbench.analysis.comparison import FEWEST_STEPS, compare
from workbench.analysis.comparison.runs import PastRun, record_of
from workbench.jupyter.models.panels import Panel
from workbench.jupyter.models.run import Setup
from workbench.views.answers import MAX_NODES
from workbench.views.comparison import describe_comparison
from workbench.views.documents import VERSION
from workbench.views.documents.snapshots import Snapshot
from workbench.views.documents.traces import Compared, CompareDocument

if TYPE_CHECKING:
    from workbench.jupyter.models.workbench import WorkbenchModel

MAX_RUNS = 20
MAX_SPANS = 200_000  # of all the runs together, though two are kept whatever their size
MAX_VALUE_BYTES = 2**28  # of their fetched values, though the latest two runs keep theirs


class _Entry(NamedTuple):
    number: int
    run: PastRun
    setup: Setup
    steps: int
    spans: int
    label: str


class ComparePanel(Panel):
    name = "compare"

    def __init__(self, model: "WorkbenchModel") -> None:
        super().__init__(model)
        self.history: list[_Entry] = []
        """Oldest first. It is replaced and never changed, so it can be read without the lock."""
        self._described: dict[tuple[int, int], Compared] = {}

    def run_ended(self) -> None:
        model = self.model
        run = model.run.since_last_change()
        if run.setup is None:
            return
        options = model.session.executor.options._replace(jit=run.setup.jit)._asdict()
        past = PastRun(run.trace, run.number, options, dict(model.history.latest))
        label = f"Run {run.number}: {run.done:,} step{'s' * (run.done != 1)}"
        label += ", JIT on" * run.setup.jit
        if self.history and self.history[-1].setup.edits != run.setup.edits:
            label += ", after an edit"
        entry = _Entry(run.number, past, run.setup, run.done, run.spans, label)
        self.history = _bounded([*self.history, entry])
        _forget_old_values(self.history)
        kept = {entry.number for entry in self.history}
        self._described = {p: d for p, d in self._described.copy().items() if kept.issuperset(p)}
        # What the tab shows stays until it has asked again, so that it does not blink.
        self.show(model.documents[self.name] | _listing(self.history))

    def answer(self, before: int | None, after: int | None) -> None:
        shown = self._compared(self.history, before, after)
        with self.model.lock:  # a run may have ended meanwhile
            self.show(shown | _listing(self.history))

    def save(self, snapshot: Snapshot) -> None:
        """Any run can be compared with the latest, unless the graph is large."""
        history = self.history
        if len(history) < 2:
            return
        earlier = history[:-1]
        if len(self.model.graph) > MAX_NODES:
            earlier = [_baseline(history, history[-1])]
        listing = _listing([*earlier, history[-1]])
        snapshot["documents"]["compare"] = self._compared(history, None, None) | listing
        for entry in earlier:
            answer = self._compared(history, entry.number, None) | listing
            ask = {"type": "compare", "before": entry.number}
            snapshot.setdefault("answers", []).append({"ask": ask, "document": answer})

    def _compared(
        self, history: list[_Entry], before: int | None, after: int | None
    ) -> CompareDocument:
        """A run that is not named, or no longer kept, is replaced by the one most likely meant."""
        if len(history) < 2:
            return _listing(history)
        by_number: dict[int | None, _Entry] = {entry.number: entry for entry in history}
        second = by_number.get(after, history[-1])
        first = by_number.get(before) or _baseline(history, second)
        pair = first.number, second.number
        if (shown := self._described.get(pair)) is None:
            shown = describe_comparison(compare(first.run, second.run), *pair)
            self._described[pair] = shown
        return {**_listing(history), "shown": shown}


def _listing(history: list[_Entry]) -> CompareDocument:
    return {"version": VERSION, "runs": [{"number": e.number, "label": e.label} for e in history]}


def _baseline(history: list[_Entry], run: _Entry) -> _Entry:
    """The latest run before it with another setup. One that is long enough to judge is better."""
    others = [entry for entry in history if entry.number < run.number] or history[1:2]
    setup = ([entry for entry in others if entry.setup != run.setup] or others)[-1].setup
    alike = [entry for entry in others if entry.setup == setup]
    return max(alike, key=lambda entry: (entry.steps > FEWEST_STEPS, entry.number))


def _bounded(history: list[_Entry]) -> list[_Entry]:
    """Repeats go first, shortest first, so that pressing Step does not push out what was tried."""
    while len(history) > MAX_RUNS or (
        len(history) > 2 and sum(entry.spans for entry in history) > MAX_SPANS
    ):
        repeats = [e for e in history[:-1] if sum(e.setup == other.setup for other in history) > 1]
        dropped = min(repeats, key=lambda entry: entry.steps, default=history[0])
        history = [entry for entry in history if entry is not dropped]
    return history


def _forget_old_values(history: list[_Entry]) -> None:
    nbytes = 0
    for age, entry in enumerate(reversed(history)):
        nbytes += sum(value.nbytes for value in (record_of(entry.run).values or {}).values())
        if age >= 2 and nbytes > MAX_VALUE_BYTES:
            record_of(entry.run).values = None
