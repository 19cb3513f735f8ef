"""A trace as a table: where its time went.

    spans ── tally ── grouped, by a namer ── row_of ── Summary

Spans that did the same work in different steps are added up once, in a `Tally`. A *namer* then
gives each tally the name of its row, so one pass over the spans serves every way of grouping.
"""

import csv
import io
import linecache
import os
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import takewhile
from operator import attrgetter
from pathlib import PurePath
from typing import Any, Literal, NamedTuple, TypeAlias, get_args

from workbench.analysis.spans import as_device, by_step, require_graph, self_times, span_costs
from workbench.base.files import write_atomically
from workbench.base.tables import html_table, shortened, text_table
from workbench.base.units import format_bytes, format_ns
from workbench.errors import FailedPreconditionError, InvalidArgumentError, UnavailableError
from workbench.graph.graph import Graph
from workbench.trace.span import Span, Timing
from workbench.trace.trace import Trace

By: TypeAlias = Literal["node", "op", "scope", "device", "line"]
GROUPINGS: tuple[By, ...] = get_args(By)
BY_STEP: tuple[By, ...] = ("scope", "device", "line")
"""A row of these is made of many ops, so one call of it is all that it does in a step."""
Namer: TypeAlias = Callable[[Span], str]
_TOP = "(top level)"
_ROWS_SHOWN = 30
_FORMULA_MARKS = ("=", "+", "-", "@")
_NO_WORK = ("wait", "annotation")
_likeness = attrgetter("name", "kind", "device", "nodes", "cold", "timing", "op", "direction")


class Row(NamedTuple):
    name: str
    kind: str
    device: str
    timing: Timing
    cold: bool
    calls: int
    """For a scope, a device or a line, a call is all of its work in one step."""
    total_ns: int
    """With the spans inside these. A call inside another of this row is not added again."""
    median_ns: float
    """Of one call."""
    nbytes: int
    """Produced or copied, by all calls together."""
    self_ns: int
    """Without the spans inside these, so that rows can be added up."""
    network: bool = False
    """Whether these are copies from another task."""
    spread_ns: float = 0
    """The interquartile range: the middle half of the calls differ by this much."""
    share: float | None = None
    """Of the self time of all work as warm or cold as this. None for a wait or an annotation."""
    gb_per_s: float | None = None
    """Bytes read and written, over the time. None where they are not known, or there are none."""
    gflop_per_s: float | None = None
    nodes: tuple[str, ...] = ()


COLUMNS = Row._fields


class Summary(tuple[Row, ...]):
    """Rows by falling self time, warm steps first. It shows as a table.

    >>> with wb.Graph() as g:
    ...     x = wb.placeholder("float32", (64, 64), name="x")
    ...     y = x @ x @ x
    >>> table = wb.Session(g).trace(y, {x: np.eye(64)}, steps=5).summary("op")
    >>> [(row.name, row.calls) for row in table.warm.sort("calls")][0]
    ('MatMul', 8)
    """

    @property
    def warm(self) -> "Summary":
        return Summary(row for row in self if not row.cold)

    @property
    def cold(self) -> "Summary":
        return Summary(row for row in self if row.cold)

    def sort(self, column: str, *, descending: bool = True) -> "Summary":
        """A copy in another order. Warm rows stay first, and those without a value go last."""
        if column not in COLUMNS:
            raise InvalidArgumentError(
                f"A summary has no column {column!r}. It has: {', '.join(COLUMNS)}."
            )
        rows = [row for row in self if getattr(row, column) is not None]
        rows.sort(key=lambda row: getattr(row, column), reverse=descending)
        rows += [row for row in self if getattr(row, column) is None]
        return Summary(sorted(rows, key=lambda row: row.cold))

    def to_csv(self, path: str | os.PathLike[str] | None = None) -> str:
        """Every row as CSV, which is also saved if there is a `path`.

        Text that a spreadsheet would take for a formula gets an apostrophe in front.
        """
        file = io.StringIO()
        csv.writer(file).writerows([COLUMNS, *(map(_csv_cell, row) for row in self)])
        if path is not None:
            write_atomically(path, file.getvalue().encode(errors="replace"))
        return file.getvalue()

    def to_pandas(self) -> Any:
        """Every row, as a DataFrame."""
        try:
            import pandas
        except ImportError:
            raise UnavailableError("This needs pandas: run 'pip install pandas'.") from None
        rows = [row._replace(device=str(row.device)) for row in self]
        rates = dict.fromkeys(["share", "gb_per_s", "gflop_per_s"], float)
        return pandas.DataFrame(rows, columns=COLUMNS).astype(rates)

    def __repr__(self) -> str:
        return "\n".join([*text_table(self._cells()), *self._remainder()])

    def _repr_html_(self) -> str:
        return html_table(self._cells()) + "".join(f"<p>{line}</p>" for line in self._remainder())

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(repr(self))

    def _cells(self) -> list[list[str]]:
        shown = self[:_ROWS_SHOWN]
        nested = any(row.total_ns - row.self_ns > row.total_ns // 100 for row in self)
        columns: dict[str, list[str]] = {
            "name": [shortened(row.name) for row in shown],
            "kind": [f"network {row.kind}" if row.network else row.kind for row in shown],
            "device": [where(row.device) for row in shown],
            "step": ["cold" if row.cold else "warm" for row in shown],
            "calls": [str(row.calls) for row in shown],
            "self": [format_ns(row.self_ns) for row in shown if nested],
            "total": [format_ns(row.total_ns) for row in shown],
            "median": [format_ns(row.median_ns) for row in shown],
            "spread": [format_ns(row.spread_ns) if row.calls > 1 else "" for row in shown],
            "share": ["" if row.share is None else f"{row.share:.1%}" for row in shown],
            "bytes": [format_bytes(row.nbytes) if row.nbytes else "" for row in shown],
            "GB/s": [_rate_text(row.gb_per_s) for row in shown],
            "GFLOP/s": [_rate_text(row.gflop_per_s) for row in shown],
            "timing": [row.timing for row in shown],
        }
        kept = [[title, *cells] for title, cells in columns.items() if any(cells) or not shown]
        return [list(cells) for cells in zip(*kept, strict=True)]

    def _remainder(self) -> list[str]:
        return [f"... and {len(self) - _ROWS_SHOWN} more rows"] if len(self) > _ROWS_SHOWN else []


def _rate_text(rate: float | None) -> str:
    return "" if rate is None else f"{rate:,.0f}" if rate >= 100 else f"{rate:.3g}"


def _csv_cell(value: object) -> object:
    if isinstance(value, tuple):
        value = " ".join(value)
    if isinstance(value, str) and value.lstrip().startswith(_FORMULA_MARKS):
        return f"'{value}"
    return value


@dataclass(slots=True)
class Tally:
    """Spans that did the same work, and so share a row however the table is grouped."""

    spans: list[Span] = field(default_factory=list)
    self_ns: int = 0
    flops: int = 0
    traffic: int = 0
    costed_ns: int = 0
    """The time of those whose cost is known."""


def tally(trace: Trace) -> tuple[list[Tally], list[Tally]]:
    """Those of the warm steps, and those of the cold ones."""
    spans, tallies = trace.spans, dict[Hashable, Tally]()
    for span, own, cost in zip(spans, self_times(spans), span_costs(trace), strict=True):
        if (entry := tallies.get(key := _likeness(span))) is None:
            entry = tallies[key] = Tally()
        entry.spans.append(span)
        entry.self_ns += own
        if cost is not None:
            entry.flops += cost.flops
            entry.traffic += cost.nbytes
            entry.costed_ns += span.duration_ns
    warm = [entry for entry in tallies.values() if not entry.spans[0].cold]
    return warm, [entry for entry in tallies.values() if entry.spans[0].cold]


def grouped(tallies: Sequence[Tally], name_of: Namer) -> list[tuple[str, list[Tally]]]:
    """Each row's name and what it sums, by falling time. Kinds, devices and timings never mix."""
    groups: dict[tuple[str, *tuple[object, ...]], list[Tally]] = {}
    for entry in tallies:
        span = entry.spans[0]
        key = name_of(span), span.kind, span.device, span.timing, span.direction == "network"
        groups.setdefault(key, []).append(entry)
    named = [(key[0], group) for key, group in groups.items()]
    return sorted(named, key=lambda pair: -sum([entry.self_ns for entry in pair[1]]))


def work_of(tallies: Sequence[Tally]) -> int:
    """The time of which each row's `share` is a part."""
    return sum(entry.self_ns for entry in tallies if entry.spans[0].kind not in _NO_WORK)


def summarize(trace: Trace, by: By) -> Summary:
    name_of, rows = namer(trace, by), list[Row]()
    for tallies in tally(trace):
        work_ns = work_of(tallies)
        rows += [row_of(name, group, work_ns, by) for name, group in grouped(tallies, name_of)]
    return Summary(rows)


def row_of(name: str, group: Sequence[Tally], work_ns: int, by: By) -> Row:
    spans = [span for entry in group for span in entry.spans]
    first, durations = spans[0], [span.duration_ns for span in spans]
    own, costed = sum([e.self_ns for e in group]), sum([e.costed_ns for e in group])
    nests = own != sum(durations)
    if by in BY_STEP:
        steps = by_step(spans).values()
        durations = [_covered(s) if nests else sum(span.duration_ns for span in s) for s in steps]
    durations.sort()
    flops, traffic = sum([e.flops for e in group]), sum([e.traffic for e in group])
    return Row(
        name,
        first.kind,
        first.device,
        first.timing,
        first.cold,
        calls=len(durations),
        total_ns=_covered(spans) if nests else own,
        median_ns=_quantile(durations, 0.5),
        nbytes=sum([span.nbytes for span in spans]),
        self_ns=own,
        network=first.direction == "network",
        spread_ns=_quantile(durations, 0.75) - _quantile(durations, 0.25),
        share=None if first.kind in _NO_WORK or not work_ns else own / work_ns,
        gb_per_s=traffic / costed if traffic and costed else None,
        gflop_per_s=flops / costed if flops and costed else None,
        nodes=tuple(dict.fromkeys([node for entry in group for node in entry.spans[0].nodes])),
    )


def _covered(spans: Iterable[Span]) -> int:
    """The time of the spans that lie in no other of these."""
    total, ends = 0, dict[tuple[str, int], int]()
    for span in sorted(spans, key=lambda span: (span.start_ns, -span.duration_ns)):
        lane, end = (span.lane, span.step), span.start_ns + span.duration_ns
        if lane not in ends or end > ends[lane]:
            total, ends[lane] = total + span.duration_ns, end
    return total


def _quantile(ordered: Sequence[int], fraction: float) -> float:
    index, beyond = divmod(fraction * (len(ordered) - 1), 1)
    low = ordered[int(index)]
    return low + beyond * (ordered[int(index) + 1] - low) if beyond else low


def namer(trace: Trace, by: By) -> Namer:
    """The function that names a span's row."""
    match by:
        case "node":
            return lambda span: span.name
        case "op":
            return _op_type
        case "device":
            short = cache(where)
            return lambda span: short(span.device)
        case "scope" if any(span.nodes for span in trace.spans) or not trace.spans:
            return _scope
        case "scope":
            raise FailedPreconditionError(
                "Scopes need a graph's nodes, and this trace's spans name none. "
                "Group by node, op or device."
            )
        case "line":
            return _line_namer(require_graph(trace, "Grouping by source line"))
    raise InvalidArgumentError(
        f"A summary cannot be by {by!r}. Choose one of: {', '.join(GROUPINGS)}."
    )


def where(device: str) -> str:
    """A device's name, as short as is clear."""
    return as_device(device).short_name


def _op_type(span: Span) -> str:
    if span.op == "_Cluster":
        return "fused cluster"
    return span.direction or span.op or (span.kind if span.nodes else span.name)


def _scope(span: Span) -> str:
    """The innermost scope that holds all the span's nodes."""
    if span.kind == "plan":
        return span.name
    if len(span.nodes) == 1:
        return span.nodes[0].rpartition("/")[0] or _TOP
    levels = zip(*(node.split("/")[:-1] for node in span.nodes), strict=False)
    shared = takewhile(lambda names: len(set(names)) == 1, levels)
    return "/".join(names[0] for names in shared) or _TOP


def _line_namer(graph: Graph) -> Namer:
    sources = {node.name: node.source for node in graph if node.source}
    if not sources:
        raise FailedPreconditionError(
            "This graph's nodes have no source lines, since they came from a file or the canvas. "
            "Group by node or scope."
        )

    name = cache(_lines_text)

    def line(span: Span) -> str:
        lines = frozenset(sources[node] for node in span.nodes if node in sources)
        return span.name if span.kind == "plan" else name(lines)

    return line


def _lines_text(lines: frozenset[tuple[str, int]]) -> str:
    """The first line's text tells apart the cells of a notebook, which have no names."""
    if not lines:
        return "(no source)"
    (file, first), (last_file, last) = min(lines), max(lines)
    path = PurePath(file)
    in_cell = path.parent.name.startswith("ipykernel_") or file.startswith("<")
    place = "line " if in_cell else f"{path.name}:"
    more = "" if len(lines) == 1 else f"-{last}" if file == last_file else " and elsewhere"
    return f"{place}{first}{more}  {linecache.getline(file, first).strip()}".rstrip()
