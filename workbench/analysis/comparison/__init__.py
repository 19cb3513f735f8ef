"""Two runs side by side: what changed, what that cost, and what it did to the results.

This module lines up the times. `runs` sums each run's spans, and `changes` puts the rest in words.

A time counts as changed only if the two runs' noise bands do not overlap. A test of significance
would not do: steps are not independent, since a machine has fast and slow spells, so with enough
steps it would find a difference between any two runs.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeAlias

from workbench.analysis.comparison.changes import (
    Agreement,
    Rename,
    RunChange,
    changes_between,
    renaming,
    results_of,
)
from workbench.analysis.comparison.runs import Activity, PastRun, RunRecord, record_of
from workbench.analysis.spans import timing_of
from workbench.base.unions import Unions
from workbench.base.units import format_ns, listed
from workbench.errors import InvalidArgumentError
from workbench.graph.graph import Graph
from workbench.ir.node import producer
from workbench.trace.span import Timing
from workbench.trace.trace import Trace

Verdict: TypeAlias = Literal["faster", "slower", "within noise", "too few steps"]

FEWEST_STEPS = 5
LEAST_CHANGE = 0.1  # of the quicker one: clock speed and memory layout alone do that much
_DIFFERENT = ("faster", "slower")


class Band(NamedTuple):
    """A median, and the range in which another run of the same work would probably put it."""

    low: float
    median: float
    high: float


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
    """A node's median time in a step of each run. Nodes that either run fused share one."""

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
    first, second = _checked(a, "first"), _checked(b, "second")
    before, after = _side(first, "first"), _side(second, "second")
    enough = _is_enough(before) and _is_enough(after)
    rename = renaming(first, second)
    rows = [*_rows(first, second, rename, enough)]
    rows.sort(key=lambda row: (row.verdict == "within noise", -abs(row.change_ns)))
    changes = tuple(_with_costs(changes_between(first, second, rename), rows, second.trace.graph))
    verdict = judge(_band(before), _band(after)) if enough else "too few steps"
    has_graphs = first.trace.graph is not None and second.trace.graph is not None
    notes = [*_caveats(before, after, has_graphs)]
    if verdict in _DIFFERENT and "predicted" not in (before.timing, after.timing):
        notes[:0] = _doubts(after.median_ns - before.median_ns, rows, has_graphs and not changes)
    if verdict == "within noise":
        notes[:0] = _hidden_by_noise(before, after)
    agreement, values = results_of(first, second, (before.label, after.label), rename)
    if agreement == "different":
        notes.append(
            "The values are those of each run's last step, so other feeds, variables that were "
            "written and random draws change them too."
        )
    old, new = first.peaks, second.peaks
    peaks = {d: (old.get(d, 0), new.get(d, 0)) for d in old | new} if old and new else {}
    return Comparison(
        before, after, verdict, changes, tuple(rows), peaks, tuple(notes), agreement, values
    )


def _checked(given: object, which: str) -> RunRecord:
    if not isinstance(given, Trace | PastRun):
        raise InvalidArgumentError(
            f"compare's {which} argument is of type {type(given).__name__}. Pass a trace, from "
            "session.trace or wb.load_trace, or one of a Workbench's runs, such as bench.runs[-1]."
        )
    if not (run := record_of(given)).trace.spans:
        raise InvalidArgumentError(f"The {which} trace has no spans. Run some steps first.")
    return run


def _side(run: RunRecord, which: str) -> StepTime:
    label = f"the {which} trace" if run.number is None else f"run {run.number}"
    steps, timing = len(run.step_times), timing_of(run.spans)
    return StepTime(label, steps, run.spans[0].cold, timing, *band_of(run.step_times, steps))


def _band(side: StepTime) -> Band:
    return Band(side.low_ns, side.median_ns, side.high_ns)


def _is_enough(side: StepTime) -> bool:
    return side.timing == "predicted" or (side.steps >= FEWEST_STEPS and not side.cold)


def _timed(side: StepTime) -> str:
    marks = ["cold"] * side.cold + [side.timing] * (side.timing != "measured")
    return format_ns(side.median_ns) + (f" ({', '.join(marks)})" if marks else "")


def _rows(a: RunRecord, b: RunRecord, rename: Rename, enough: bool) -> Iterator[Difference]:
    work = [
        *((0, w._replace(nodes=tuple(map(rename, w.nodes))), ns) for w, ns in a.activities.items()),
        *((1, w, ns) for w, ns in b.activities.items()),
    ]
    for group in _groups([w for _, w, _ in work]):
        nodes: dict[str, None] = {}
        devices: tuple[dict[str, None], ...] = {}, {}
        times: tuple[Counter[int], ...] = Counter(), Counter()
        for side, part, by_step in (work[index] for index in group):
            nodes |= dict.fromkeys(part.nodes)
            devices[side][part.device] = None
            times[side].update(by_step)
        before = band_of(times[0].values(), len(a.step_times))
        after = band_of(times[1].values(), len(b.step_times))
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


def _groups(work: list[Activity]) -> Iterable[list[int]]:
    """The indices of work of one kind that shares a node, directly or through other work."""
    unions, first_with = Unions[int](), dict[tuple[str, str, str], int]()
    for index, (kind, nodes, name, _) in enumerate(work):
        for node in nodes or [""]:
            unions.join(index, first_with.setdefault((kind, node, name), index))
    return unions.groups(range(len(work)))


def _with_costs(
    changes: list[RunChange], rows: list[Difference], graph: Graph | None
) -> Iterator[RunChange]:
    rows_of: defaultdict[str, list[int]] = defaultdict(list)
    for index, row in enumerate(rows):
        for name in row.nodes:
            rows_of[name].append(index)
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


def _caveats(before: StepTime, after: StepTime, has_graphs: bool) -> Iterator[str]:
    if short := [side.label for side in (before, after) if not _is_enough(side)]:
        yield (
            f"Telling a change from noise takes {FEWEST_STEPS} warm steps, "
            f"and {' and '.join(short)} had fewer. Run more steps at a time."
        )
    if not has_graphs:
        yield "A trace with no graph cannot tell of edits. Spans with no node are matched by name."
    if "emulated" in (before.timing, after.timing):
        yield "An emulated GPU's times are the host's. They do not tell how a real one would do."


def band_of(times: Iterable[float], count: int) -> Band:
    """The middle half of `count` times, or the median's 95% interval if that is wider.

    Where `times` has fewer, the others are zero.

    >>> band_of([5, 1, 4, 2, 3], 5), band_of(range(101), 101)
    (Band(low=1, median=3.0, high=5), Band(low=25, median=50.0, high=75))
    """
    ordered = sorted(times)
    zeros = count - len(ordered)
    outside = max(min(count // 4, int((count - 1.96 * math.sqrt(count)) / 2) - 1), 0)
    low, below, above, high = (
        ordered[rank - zeros] if rank >= zeros else 0
        for rank in (outside, (count - 1) // 2, count // 2, count - 1 - outside)
    )
    return Band(low, (below + above) / 2, high)


def judge(before: Band, after: Band) -> Verdict:
    """
    >>> judge(Band(9, 10, 11), Band(4, 5, 6)), judge(Band(9, 10, 11), Band(4, 5, 9))
    ('faster', 'within noise')
    """
    quick, slow = sorted([before, after], key=lambda band: band.median)
    if quick.high >= slow.low or slow.median <= quick.median * (1 + LEAST_CHANGE):
        return "within noise"
    return "faster" if quick is after else "slower"
