"""A trace as a table: where its time went."""

import statistics
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from workbench.trace.span import Span, Timing
from workbench.trace.units import format_bytes, format_ns

_ROWS_SHOWN = 30


class Row(NamedTuple):
    name: str
    kind: str
    device: str
    timing: Timing
    cold: bool
    calls: int
    total_ns: int
    median_ns: float
    nbytes: int


class Summary(tuple[Row, ...]):
    """Rows by falling total time, warm steps first. It prints as a table."""

    def __repr__(self) -> str:
        table = [("name", "kind", "device", "step", "calls", "total", "median", "bytes", "timing")]
        table += [
            (
                row.name,
                row.kind,
                row.device.rpartition("/device:")[2],
                "cold" if row.cold else "warm",
                str(row.calls),
                format_ns(row.total_ns),
                format_ns(row.median_ns),
                format_bytes(row.nbytes),
                row.timing,
            )
            for row in self[:_ROWS_SHOWN]
        ]
        widths = [max(map(len, column)) for column in zip(*table, strict=True)]
        lines = ["  ".join(map(str.ljust, cells, widths)).rstrip() for cells in table]
        if len(self) > _ROWS_SHOWN:
            lines.append(f"... and {len(self) - _ROWS_SHOWN} more rows")
        return "\n".join(lines)


def summarize(spans: Iterable[Span]) -> Summary:
    groups: defaultdict[tuple[str, str, str, Timing, bool], list[Span]] = defaultdict(list)
    for span in spans:
        groups[span.name, span.kind, span.device, span.timing, span.cold].append(span)
    rows = []
    for key, group in groups.items():
        times = [span.duration_ns for span in group]
        nbytes = sum(span.nbytes for span in group)
        rows.append(Row(*key, len(group), sum(times), statistics.median(times), nbytes))
    return Summary(sorted(rows, key=lambda row: (row.cold, -row.total_ns)))
