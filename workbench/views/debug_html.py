"""A debugger's frame as HTML with no script, so that it shows in any notebook, trusted or not."""

import base64
from html import escape
from typing import TYPE_CHECKING

from workbench.views.debug import frame_document, shown_tensors
from workbench.views.documents.controls import INFINITE, LEVELS, NAN, PALEST, Grid, TensorSummary
from workbench.views.tensors import tensor_document

if TYPE_CHECKING:
    from workbench.runtime.debugging.frame import Frame

_POSITIVE, _NEGATIVE, _RED, _INFINITE = "#2f7fd6", "#b9772e", "#e5383b", "#b04fe0"
_BOX = "display:inline-block;vertical-align:top;margin:4px 18px 4px 0"
_CELL = "padding:1px 7px;text-align:right;font-family:monospace"
_MUTED = "color:#858585"


def frame_html(frame: "Frame | None", status: str = "") -> str:
    parts = [f'<div style="{_MUTED}">{escape(status)}</div>'] if status else []
    if frame is not None:
        about = frame_document(frame)
        marks = dict(about["marks"])
        made = f", made at {about['source']}" if about["source"] else ""
        parts.append(
            f"<div><b>{escape(frame.node)}</b> = {escape(frame.op)}"
            f"({escape(', '.join(about['inputs']))}) "
            f'<span style="{_MUTED}">on {escape(about["device"] + made)}</span></div>'
        )
        if frame.reason:
            style = f"margin:6px 0;padding:4px 10px;border-left:4px solid {_RED}"
            parts.append(f'<div style="{style}">{escape(frame.reason)}</div>')
        for name, value in shown_tensors(frame).items():
            role = "output" if name in frame.outputs else "input"
            parts.append(_tensor(role, tensor_document(value, name), marks.get(name)))
        if about["omitted"]:
            parts.append(f'<div style="{_MUTED}">and {about["omitted"]:,} more tensors</div>')
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


def _tensor(role: str, tensor: TensorSummary, mark: int | None) -> str:
    counts = [(tensor["nan"], "NaN", _RED), (tensor["infinite"], "infinite", _INFINITE)]
    flaws = "".join(f' <b style="color:{c}">{n:,} {word}</b>' for n, word, c in counts if n)
    return (
        f'<div style="{_BOX}"><span style="{_MUTED}">{role}</span> <b>{escape(tensor["name"])}</b> '
        f'<span style="{_MUTED}">{tensor["type"]}</span>{flaws}'
        f"{_grid(tensor['grid'], mark) if 'grid' in tensor else _summary(tensor)}</div>"
    )


def _grid(grid: Grid, mark: int | None) -> str:
    rows = []
    for number, cells in enumerate(grid["cells"]):
        row = (
            [f'<td style="{_CELL};{_MUTED}">[{grid["rows"][number]}]</td>'] if grid["rows"] else []
        )
        for position, cell in enumerate(cells, number * len(grid["cells"][0])):
            colour = _RED if "NaN" in cell else _INFINITE if "inf" in cell else None
            style = _CELL + f";color:{colour};font-weight:bold" * bool(colour)
            style += f";border:2px solid {_RED}" * (position == mark)
            row.append(f'<td style="{style}">{cell}</td>')
        rows.append(f"<tr>{''.join(row)}</tr>")
    return f'<table style="margin:4px 0">{"".join(rows)}</table>'


def _summary(tensor: TensorSummary) -> str:
    heat, counts = tensor["heat"], tensor["histogram"]
    cells: dict[str, list[str]] = {}
    for y, row in enumerate(heat["rows"]):
        for x, letter in enumerate(row):
            cells.setdefault(letter, []).append(f"M{x} {y}h1v1h-1z")
    paths = "".join(f'<path {_paint(key)} d="{"".join(d)}"/>' for key, d in cells.items())
    label = "Heat map, from {} to {}".format(*heat["scale"])
    pictures = _picture(label, len(heat["rows"][0]), len(heat["rows"]), paths, 192)
    if counts:
        tops = [max(100 * count / max(counts), 2 * bool(count)) for count in counts]
        bars = "".join(f"M{x} 100h.85v-{top:.1f}h-.85z" for x, top in enumerate(tops))
        pictures += _picture("Histogram", len(counts), 100, f'<path fill="#888" d="{bars}"/>', 120)
    statistics = ", ".join(f"{name} {number}" for name, number in tensor["statistics"])
    return f'<div>{pictures}</div><div>{statistics}</div><div style="{_MUTED}">{heat["note"]}</div>'


def _paint(letter: str) -> str:
    if letter in (NAN, INFINITE):
        return f'fill="{_RED if letter == NAN else _INFINITE}"'
    level = ord(letter) - ord(PALEST)
    opacity = 0.06 + 0.94 * abs(level) / LEVELS
    return f'fill="{_NEGATIVE if level < 0 else _POSITIVE}" fill-opacity="{opacity:.2f}"'


def _picture(label: str, columns: int, rows: int, shapes: str, width: int) -> str:
    """As an image, since Jupyter strips inline SVG from an untrusted notebook."""
    svg = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="110" viewBox="0 0 '
        f'{columns} {rows}" preserveAspectRatio="none" shape-rendering="crispEdges">{shapes}</svg>'
    )
    source = f"data:image/svg+xml;base64,{base64.b64encode(svg.encode()).decode()}"
    return f'<img alt="{label}" title="{label}" style="margin:4px 10px 4px 0" src="{source}">'
