"""A comparison of two runs as text, as HTML, and as the Compare tab's document."""

from html import escape

from workbench.analysis.comparison import Comparison, Difference, StepTime
from workbench.analysis.comparison.changes import RunChange
from workbench.base.tables import html_table, shortened, text_table
from workbench.base.units import format_bytes, format_ns
from workbench.views.documents.traces import Compared, Side

_ROWS_PRINTED = 15
_ROWS_SENT = 100
_CHANGES_SHOWN = 12
_HEADER = ["work", "kind", "where", "before", "after", "change", "verdict"]


def comparison_text(comparison: Comparison) -> str:
    changes = [f"- {line}" for line in _change_lines(comparison)]
    table = text_table(_table(comparison))
    return "\n".join(
        [comparison.headline, comparison.values, *changes, *table, *_footnotes(comparison)]
    )


def comparison_html(comparison: Comparison) -> str:
    changes = "".join(f"<li>{escape(line)}</li>" for line in _change_lines(comparison))
    notes = "".join(f"<p><small>{escape(note)}</small></p>" for note in _footnotes(comparison))
    return (
        f'<div class="tex2jax_ignore mathjax_ignore"><p><b>{escape(comparison.headline)}</b></p>'
        f"<p>{escape(comparison.values)}</p><ul>{changes}</ul>"
        f"{html_table(_table(comparison))}{notes}</div>"
    )


def describe_comparison(comparison: Comparison, before: int, after: int) -> Compared:
    """`before` and `after` are the numbers of the two runs."""
    changes, rows = comparison.changes, comparison.rows
    return {
        "before": before,
        "after": after,
        "headline": comparison.headline,
        "verdict": comparison.verdict,
        "agreement": comparison.agreement,
        "values": comparison.values,
        "sides": (_side(comparison.before), _side(comparison.after)),
        "changes": [
            {"text": text, "nodes": list(nodes), "cost": cost}
            for text, nodes, cost in changes[:_CHANGES_SHOWN]
        ],
        "moreChanges": max(len(changes) - _CHANGES_SHOWN, 0),
        "rows": [
            {
                "name": shortened(row.name),
                "kind": row.kind,
                "nodes": list(row.nodes),
                "where": _where(row),
                "before": row.before_ns if row.before_on else None,
                "after": row.after_ns if row.after_on else None,
                "verdict": row.verdict,
            }
            for row in rows[:_ROWS_SENT]
        ],
        "moreRows": max(len(rows) - _ROWS_SENT, 0),
        "peaks": _peaks(comparison),
        "notes": list(comparison.notes),
    }


def _side(time: StepTime) -> Side:
    band = time.low_ns, time.median_ns, time.high_ns
    return Side(label=time.label, steps=time.steps, cold=time.cold, timing=time.timing, band=band)


def _table(comparison: Comparison) -> list[list[str]]:
    return [_HEADER, *map(_cells, comparison.rows[:_ROWS_PRINTED])]


def _peaks(comparison: Comparison) -> str:
    """Empty unless a device's peak changed."""
    changed = [
        f"from {format_bytes(before)} to {format_bytes(after)} on {device}"
        for device, (before, after) in comparison.peak_bytes.items()
        if format_bytes(before) != format_bytes(after)
    ]
    return f"Peak memory went {', and '.join(changed)}." if changed else ""


def _cells(row: Difference) -> list[str]:
    return [
        shortened(row.name),
        row.kind,
        _where(row),
        format_ns(row.before_ns) if row.before_on else "none",
        format_ns(row.after_ns) if row.after_on else "none",
        _signed(row.change_ns),
        "" if row.verdict == "too few steps" else row.verdict,
    ]


def _where(row: Difference) -> str:
    places = (", ".join(sorted(devices)) for devices in (row.before_on, row.after_on) if devices)
    return " → ".join(dict.fromkeys(places))


def _signed(ns: float) -> str:
    return f"{'-' if ns < 0 else '+'}{format_ns(abs(ns))}"


def _change_lines(comparison: Comparison) -> list[str]:
    def line(change: RunChange) -> str:
        return change.text + ("" if change.cost_ns is None else f": {_signed(change.cost_ns)}")

    more = len(comparison.changes) - _CHANGES_SHOWN
    return [*map(line, comparison.changes[:_CHANGES_SHOWN])] + [f"and {more:,} more"] * (more > 0)


def _footnotes(comparison: Comparison) -> list[str]:
    more = len(comparison.rows) - _ROWS_PRINTED
    lines = [f"... and {more:,} more rows" * (more > 0), _peaks(comparison), *comparison.notes]
    return [line for line in lines if line]
