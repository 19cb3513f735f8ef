"""Two runs side by side: what changed, what that cost, and what it did to the results."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from workbench.analysis.comparison.changes import Rename, RunChange, changes_between, renaming
from workbench.analysis.comparison.noise import FEWEST_STEPS, Band, Verdict, band_of, judge
from workbench.analysis.comparison.results import Agreement, results_of
from workbench.analysis.runs import PastRun, Work
from workbench.base.unions import Unions
from workbench.base.units import format_ns, listed
from workbench.errors import InvalidArgumentError
from workbench.ir.node import producer
from workbench.trace.span import Timing
from workbench.trace.trace import Trace

_DIFFERENT = ("faster", "slower")


class StepTime(NamedTuple):
    """A step of one of the runs. Cold steps count only if the run has no others."""

    label: str
    steps: int
    cold: bool
    timing: Timing
    low_ns: float
    median_ns: float
    high_ns: float


class Difference(NamedTuple):
    """The fewest nodes whose time both runs can tell, and their median time in a step."""

    name: str
    kind: str
    nodes: tuple[str, ...]
    before_on: tuple[str, ...]
    """The labels of the devices that did it. It is empty if that run had no such work."""
    after_on: tuple[str, ...]
    before_ns: float
    after_ns: float
    verdict: Verdict

    @property
    def change_ns(self) -> float:
        return self.after_ns - self.before_ns


@dataclass(frozen=True)
class Comparison:
    before: StepTime
    after: StepTime
    verdict: Verdict
    """Of the second run's step: "faster", "slower", "within noise" or "too few steps"."""
    changes: tuple[RunChange, ...]
    rows: tuple[Difference, ...]
    """The largest difference first, but those within noise last."""
    peak_bytes: dict[str, tuple[int, int]]
    """Before and after, by the device's label. Empty unless both runs recorded their memory."""
    notes: tuple[str, ...]
    agreement: Agreement
    """Of the last steps' fetched values: "identical", "close", "different" or "unknown"."""
    values: str
    """How those differ, or why they cannot be compared, in sentences."""

    @property
    def speedup(self) -> float:
        """The first run's median step over the second's."""
        return max(self.before.median_ns, 1) / max(self.after.median_ns, 1)

    @property
    def headline(self) -> str:
        before, after = self.before, self.after
        subject = after.label.capitalize()
        times = f"{_timed(after)} a step against {_timed(before)}"
        if self.verdict == "within noise":
            return f"{subject} is within noise of {before.label}: {times}."
        if self.verdict == "too few steps":
            return f"{subject} and {before.label} have too few steps to judge: {times}."
        factor = max(self.speedup, 1 / self.speedup)
        written = f"{factor:.1f}" if factor < 10 else f"{factor:,.0f}"
        return f"{subject} is {written}× {self.verdict} than {before.label}: {times}."

    def __repr__(self) -> str:
        from workbench.views.comparison import comparison_text

        return comparison_text(self)

    def _repr_html_(self) -> str:
        from workbench.views.comparison import comparison_html

        return comparison_html(self)


def compare(a: Trace | PastRun, b: Trace | PastRun) -> Comparison:
    """Line up two traces, or two of `Workbench.runs`, by the user's nodes.

    Nodes that either run fused share a row. Another program's traces are lined up by span names.

    >>> with wb.Graph() as g:
    ...     y = wb.op("Neg", wb.placeholder("float32", name="x"), name="y")
    >>> session = wb.Session(g, emulate=True)
    >>> on_cpu = session.trace(y, {"x": 1}, steps=20)
    >>> g.place(y, "gpu:0")
    >>> wb.compare(on_cpu, session.trace(y, {"x": 1}, steps=20)).changes[0].text
    'y moved from CPU:0 to GPU:0 (emulated)'
    """
    first, second = _as_run(a, "first"), _as_run(b, "second")
    before, after = _side(first, "first"), _side(second, "second")
    enough = _is_enough(before) and _is_enough(after)
    rename = renaming(first, second)
    rows = [*_rows(first, second, rename, enough)]
    rows.sort(key=lambda row: (row.verdict == "within noise", -abs(row.change_ns)))
    changes = tuple(_with_costs(changes_between(first, second, rename), rows, second))
    verdict = judge(_band(before), _band(after)) if enough else "too few steps"
    notes = [*_caveats(first, second, before, after)]
    if verdict in _DIFFERENT and "predicted" not in (before.timing, after.timing):
        has_graphs = first.graph is not None and second.graph is not None
        notes[:0] = _doubts(after.median_ns - before.median_ns, rows, has_graphs and not changes)
    if verdict == "within noise":
        notes[:0] = _hidden_by_noise(before, after)
    agreement, values = results_of(first, second, (before.label, after.label), rename)
    if agreement == "different":
        notes.append(
            "The values are those of each run's last step, so other feeds, variables that were "
            "written and random draws change them too."
        )
    old, new = first._peaks, second._peaks
    peaks = {d: (old.get(d, 0), new.get(d, 0)) for d in old | new} if old and new else {}
    return Comparison(
        before, after, verdict, changes, tuple(rows), peaks, tuple(notes), agreement, values
    )


def _as_run(given: object, which: str) -> PastRun:
    if isinstance(given, Trace):
        given = PastRun._of(given)
    if not isinstance(given, PastRun):
        raise InvalidArgumentError(
            f"compare's {which} argument is of type {type(given).__name__}. Pass a trace, from "
            "session.trace or wb.load_trace, or one of a Workbench's runs, such as bench.runs[-1]."
        )
    if not given.trace.spans:
        raise InvalidArgumentError(f"The {which} trace has no spans. Run some steps first.")
    return given


def _side(run: PastRun, which: str) -> StepTime:
    label = f"the {which} trace" if run.number is None else f"run {run.number}"
    steps = len(run._step_times)
    return StepTime(label, steps, run._spans[0].cold, run._timing, *band_of(run._step_times, steps))


def _band(side: StepTime) -> Band:
    return Band(side.low_ns, side.median_ns, side.high_ns)


def _is_enough(side: StepTime) -> bool:
    return side.timing == "predicted" or (side.steps >= FEWEST_STEPS and not side.cold)


def _timed(side: StepTime) -> str:
    marks = ["cold"] * side.cold + [side.timing] * (side.timing != "measured")
    return format_ns(side.median_ns) + (f" ({', '.join(marks)})" if marks else "")


def _rows(a: PastRun, b: PastRun, rename: Rename, enough: bool) -> Iterator[Difference]:
    work = [
        *((0, w._replace(nodes=tuple(map(rename, w.nodes))), ns) for w, ns in a._work.items()),
        *((1, w, ns) for w, ns in b._work.items()),
    ]
    for group in _groups([w for _, w, _ in work]):
        nodes: dict[str, None] = {}
        devices: tuple[dict[str, None], ...] = {}, {}
        times: tuple[Counter[int], ...] = Counter(), Counter()
        for side, part, by_step in (work[index] for index in group):
            nodes |= dict.fromkeys(part.nodes)
            devices[side][part.device] = None
            times[side].update(by_step)
        before = band_of(times[0].values(), len(a._step_times))
        after = band_of(times[1].values(), len(b._step_times))
        yield Difference(
            listed([*nodes]) if nodes else part.name,
            part.kind,
            tuple(nodes),
            tuple(devices[0]),
            tuple(devices[1]),
            before.median,
            after.median,
            judge(before, after) if enough else "too few steps",
        )


def _groups(work: list[Work]) -> Iterable[list[int]]:
    """The indices of work of one kind that shares a node, directly or through other work."""
    unions, first_with = Unions[int](), dict[tuple[str, str, str], int]()
    for index, (kind, nodes, name, _) in enumerate(work):
        for node in nodes or [""]:
            unions.join(index, first_with.setdefault((kind, node, name), index))
    return unions.groups(range(len(work)))


def _with_costs(
    changes: list[RunChange], rows: list[Difference], run: PastRun
) -> Iterator[RunChange]:
    rows_of: defaultdict[str, list[int]] = defaultdict(list)
    for index, row in enumerate(rows):
        for name in row.nodes:
            rows_of[name].append(index)
    graph = run.graph
    for change in changes:
        touched = {index for name in change.nodes for index in rows_of[name]}
        # A copy is recorded under the node that made the tensor.
        for node in (graph[name] for name in change.nodes if graph and name in graph):
            of_inputs = (index for edge in node.data_inputs for index in rows_of[producer(edge)])
            touched.update(index for index in of_inputs if rows[index].kind == "copy")
        cost = sum(rows[index].change_ns for index in touched)
        yield change._replace(cost_ns=cost) if touched else change


def _doubts(change_ns: float, rows: list[Difference], is_unchanged: bool) -> Iterator[str]:
    """Said when a step differs by more than its changes explain."""
    clear_ns = sum(row.change_ns for row in rows if row.verdict in _DIFFERENT)
    if is_unchanged:
        yield (
            "The graph and its placement are the same. Look for the cause in the values fed, "
            "the session's options, or what else the machine was doing."
        )
    elif clear_ns / change_ns < 0.5:
        share = format_ns(abs(clear_ns)) if clear_ns / change_ns > 0 else "none"
        yield (
            f"Work that clearly changed explains {share} of the {format_ns(abs(change_ns))}. "
            "The rest is waiting, overlap between devices, or a busy machine."
        )


def _hidden_by_noise(*sides: StepTime) -> Iterator[str]:
    """Said when the medians are so far apart that "within noise" would read as a mistake."""
    quick, slow = sorted(side.median_ns for side in sides)
    if slow > 1.5 * quick:
        noisy = max(sides, key=lambda side: side.high_ns - side.low_ns)
        yield (
            f"The medians are far apart, but the steps of {noisy.label} vary from "
            f"{format_ns(noisy.low_ns)} to {format_ns(noisy.high_ns)}. "
            "Run more steps, or on a quieter machine."
        )


def _caveats(a: PastRun, b: PastRun, before: StepTime, after: StepTime) -> Iterator[str]:
    if short := [side.label for side in (before, after) if not _is_enough(side)]:
        yield (
            f"Telling a change from noise takes {FEWEST_STEPS} warm steps, "
            f"and {' and '.join(short)} had fewer. Run more steps at a time."
        )
    if a.graph is None or b.graph is None:
        yield "A trace with no graph cannot tell of edits. Spans with no node are matched by name."
    if "emulated" in (before.timing, after.timing):
        yield "An emulated GPU's times are the host's. They do not tell how a real one would do."
