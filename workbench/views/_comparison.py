"""A comparison of two runs as text, as HTML, and as the Compare tab's document."""

from html import escape

from workbench.trace.changes import Change
from workbench.trace.comparison import Comparison, Row
from workbench.trace.units import format_ns
from workbench.views._document import Document

_ROWS_PRINTED = 15
_ROWS_SENT = 100
_CHANGES_SHOWN = 12
_LONGEST_NAME = 60  # a CUDA kernel's can have thousands of characters
_HEADER = ["work", "kind", "where", "before", "after", "change", "verdict"]
_NUMBERS = slice(3, 6)


def comparison_text(comparison: Comparison) -> str:
    table = [_HEADER, *map(_cells, comparison.rows[:_ROWS_PRINTED])]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    return "\n".join(
        [
            comparison.headline,
            *(f"- {line}" for line in _change_lines(comparison)),
            *("  ".join(map(str.ljust, cells, widths)).rstrip() for cells in table),
            *_footnotes(comparison),
        ]
    )


def comparison_html(comparison: Comparison) -> str:
    def line(tag: str, cells: list[str]) -> str:
        sides = ["left"] * len(cells)
        sides[_NUMBERS] = ["right"] * len(sides[_NUMBERS])
        inner = (
            f'<{tag} style="text-align: {side}">{_text(cell)}</{tag}>'
            for side, cell in zip(sides, cells, strict=True)
        )
        return f"<tr>{''.join(inner)}</tr>"

    changes = "".join(f"<li>{_text(text)}</li>" for text in _change_lines(comparison))
    rows = "".join(line("td", _cells(row)) for row in comparison.rows[:_ROWS_PRINTED])
    return (
        f"<p><b>{_text(comparison.headline)}</b></p><ul>{changes}</ul>"
        f"<table><thead>{line('th', _HEADER)}</thead><tbody>{rows}</tbody></table>"
        + "".join(f"<p><small>{_text(note)}</small></p>" for note in _footnotes(comparison))
    )


def describe_comparison(comparison: Comparison) -> Document:
    changes, rows = comparison.changes, comparison.rows
    return {
        "headline": comparison.headline,
        "verdict": comparison.verdict,
        "sides": [
            {"label": label, "steps": steps, "cold": cold, "timing": timing, "band": band}
            for label, steps, cold, timing, *band in (comparison.before, comparison.after)
        ],
        "changes": [
            {"text": text, "nodes": list(nodes), "cost": cost}
            for text, nodes, cost in changes[:_CHANGES_SHOWN]
        ],
        "moreChanges": max(len(changes) - _CHANGES_SHOWN, 0),
        "rows": [
            {
                "name": row.name,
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
        "notes": list(comparison.notes),
    }


def _text(words: str) -> str:
    """Jupyter would typeset what lies between two dollar signs of one element."""
    return escape(words).replace("$", "<span>$</span>")


def _cells(row: Row) -> list[str]:
    return [
        row.name if len(row.name) <= _LONGEST_NAME else f"{row.name[:_LONGEST_NAME]}…",
        row.kind,
        _where(row),
        format_ns(row.before_ns) if row.before_on else "none",
        format_ns(row.after_ns) if row.after_on else "none",
        _signed(row.change_ns),
        "" if row.verdict == "too few steps" else row.verdict,
    ]


def _where(row: Row) -> str:
    places = (", ".join(sorted(devices)) for devices in (row.before_on, row.after_on) if devices)
    return " → ".join(dict.fromkeys(places))


def _signed(ns: float) -> str:
    return f"{'-' if ns < 0 else '+'}{format_ns(abs(ns))}"


def _change_lines(comparison: Comparison) -> list[str]:
    def line(change: Change) -> str:
        return change.text + ("" if change.cost_ns is None else f": {_signed(change.cost_ns)}")

    more = len(comparison.changes) - _CHANGES_SHOWN
    return [*map(line, comparison.changes[:_CHANGES_SHOWN])] + [f"and {more:,} more"] * (more > 0)


def _footnotes(comparison: Comparison) -> list[str]:
    more = len(comparison.rows) - _ROWS_PRINTED
    return [f"... and {more:,} more rows"] * (more > 0) + list(comparison.notes)
