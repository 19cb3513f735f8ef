"""Where a trace's time went, as a document: its tables and its critical path.

Rows find their spans by name, kind and device, and not by position, so they outlast a timeline
that is trimmed to be saved.
"""

from collections.abc import Sequence

from workbench.analysis import summary
from workbench.analysis.critical_path import verdict_of
from workbench.analysis.summary import By, Row, Tally
from workbench.errors import FailedPreconditionError
from workbench.trace.trace import Trace
from workbench.views.documents import VERSION
from workbench.views.documents.traces import OpsDocument, OpsRow, OpsRows, Path, Refusal, Table
from workbench.views.timeline import shown_kind

MAX_ROWS = 500  # of warm steps, and as many of cold ones
MAX_NAMES = 5000  # that one row selects, or that a path lights up


def ops_document(trace: Trace) -> OpsDocument:
    if not trace.spans:
        return OpsDocument(version=VERSION)
    parts, names = summary.tally(trace), dict[str, int]()
    tables = {by: _table(trace, by, parts, names) for by in summary.GROUPINGS}
    return OpsDocument(version=VERSION, tables=tables, path=_path(trace, names), names=list(names))


def _table(
    trace: Trace, by: By, parts: Sequence[list[Tally]], names: dict[str, int]
) -> Table | Refusal:
    try:
        name_of = summary.namer(trace, by)
    except FailedPreconditionError as error:
        return {"refusal": str(error)}

    def rows_of(tallies: list[Tally]) -> OpsRows:
        groups, work_ns = summary.grouped(tallies, name_of), summary.work_of(tallies)
        rows = [
            _row(summary.row_of(name, group, work_ns, by), group, by, names)
            for name, group in groups[:MAX_ROWS]
        ]
        return {"rows": rows, "more": len(groups) - len(rows)}

    warm, cold = map(rows_of, parts)
    return {"byStep": by in summary.BY_STEP, "warm": warm, "cold": cold}


def _row(row: Row, group: Sequence[Tally], by: By, names: dict[str, int]) -> OpsRow:
    members = [] if by == "device" else dict.fromkeys(e.spans[0].name for e in group[:MAX_NAMES])
    return {
        "name": row.name,
        "kind": shown_kind(group[0].spans[0]),
        "device": summary.where(row.device),
        "timing": row.timing,
        "calls": row.calls,
        "total": row.total_ns,
        "self": row.self_ns,
        "median": round(row.median_ns),
        "spread": round(row.spread_ns),
        "share": _rounded(row.share),
        "nbytes": row.nbytes,
        "gbPerS": _rounded(row.gb_per_s),
        "gflopPerS": _rounded(row.gflop_per_s),
        "names": [names.setdefault(name, len(names)) for name in members] or None,
    }


def _path(trace: Trace, names: dict[str, int]) -> Path | Refusal:
    try:
        path = trace.critical_path()
    except FailedPreconditionError as error:
        return {"refusal": str(error)}
    longest = sorted(path, key=lambda span: -span.duration_ns)[:MAX_NAMES]
    return {
        "step": path.step,
        "verdict": verdict_of(path),
        "spans": [
            (names.setdefault(span.name, len(names)), shown_kind(span), summary.where(span.device))
            for span in longest
        ],
    }


def _rounded(value: float | None) -> float | None:
    return None if value is None else float(f"{value:.4g}")
