"""A trace as a table: where its time went."""

import statistics
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from workbench.graph.device_names import DeviceInfo
from workbench.trace.nesting import Share, shares_of
from workbench.trace.span import Span, Timing
from workbench.trace.units import format_bytes, format_ns

_ROWS_SHOWN = 30
_LONGEST_NAME = 48  # a CUDA kernel's can have thousands of characters


class Row(NamedTuple):
    name: str
    kind: str
    device: str
    timing: Timing
    cold: bool
    calls: int
    total_ns: int
    """With the spans inside these. A call inside another of this row is not added again."""
    median_ns: float
    nbytes: int
    self_ns: int
    """Without the spans inside these, so that rows can be added up."""
    network: bool = False
    """Whether these are copies from another task."""


class Summary(tuple[Row, ...]):
    """Rows by falling self time, warm steps first. It prints as a table."""

    def __repr__(self) -> str:
        header = "name kind device step calls self total median bytes timing"
        table = [header.split()]
        table += [
            [
                row.name if len(row.name) <= _LONGEST_NAME else f"{row.name[:_LONGEST_NAME]}…",
                f"network {row.kind}" if row.network else row.kind,
                _where(row.device),
                "cold" if row.cold else "warm",
                str(row.calls),
                format_ns(row.self_ns),
                format_ns(row.total_ns),
                format_ns(row.median_ns),
                format_bytes(row.nbytes),
                row.timing,
            ]
            for row in self[:_ROWS_SHOWN]
        ]
        if all(row.total_ns - row.self_ns <= row.total_ns // 100 for row in self):  # no nesting
            column = table[0].index("self")
            table = [cells[:column] + cells[column + 1 :] for cells in table]
        widths = [max(map(len, column)) for column in zip(*table, strict=True)]
        lines = ["  ".join(map(str.ljust, cells, widths)).rstrip() for cells in table]
        if len(self) > _ROWS_SHOWN:
            lines.append(f"... and {len(self) - _ROWS_SHOWN} more rows")
        return "\n".join(lines)


def _where(device: str) -> str:
    if isinstance(device, DeviceInfo) and device.task is not None:
        return device.short_name
    return device.rpartition("/device:")[2]


def summarize(spans: Sequence[Span]) -> Summary:
    groups: defaultdict[tuple[tuple[str, str, str, Timing, bool], bool], list[tuple[Span, Share]]]
    groups = defaultdict(list)
    for span, share in zip(spans, shares_of(spans), strict=True):
        key = span.name, span.kind, span.device, span.timing, span.cold
        groups[key, span.direction == "network"].append((span, share))
    rows = [
        Row(
            *key,
            calls=len(group),
            total_ns=sum(span.duration_ns for span, share in group if share.outermost),
            median_ns=statistics.median(span.duration_ns for span, _ in group),
            nbytes=sum(span.nbytes for span, _ in group),
            self_ns=sum(share.self_ns for _, share in group),
            network=network,
        )
        for (key, network), group in groups.items()
    ]
    return Summary(sorted(rows, key=lambda row: (row.cold, -row.self_ns)))
