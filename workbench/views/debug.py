"""What the debugger shows: a frame, and each of its tensors.

A small tensor shows every number, and a large one a heat map and a histogram. The Workbench draws
these documents in the browser. For a cell's output, `frame_html` draws them with no script.
"""

import base64
import math
from html import escape

import numpy as np

from workbench.base.units import digits_for
from workbench.ir.dtypes import Array, is_complex
from workbench.runtime.debugging.frame import Frame
from workbench.views.documents.controls import (
    INFINITE,
    LEVELS,
    NAN,
    PALEST,
    DebugFrame,
    Grid,
    HeatMap,
    TensorSummary,
)
from workbench.views.graph import shape_text, source_text
from workbench.views.values import number_text

MAX_TENSORS = 8  # of a node's inputs, and of its outputs
GRID = (12, 8)  # the most rows and columns that are shown as numbers
HEAT = (32, 48)  # the most cells of a heat map
BINS = 24

_POSITIVE, _NEGATIVE, _RED, _INFINITE = "#2f7fd6", "#b9772e", "#e5383b", "#b04fe0"
_BOX = "display:inline-block;vertical-align:top;margin:4px 18px 4px 0"
_CELL = "padding:1px 7px;text-align:right;font-family:monospace"
_MUTED = "color:#858585"


def frame_document(frame: Frame) -> DebugFrame:
    """It only names its tensors, since most of them belong to two frames or more."""
    shown = shown_tensors(frame)
    return {
        "node": frame.node,
        "op": frame.op,
        "device": frame.device.label,
        "source": source_text(*frame.source) if frame.source else None,
        "inputs": [name for name in frame.inputs if name in shown],
        "outputs": [name for name in frame.outputs if name in shown],
        "omitted": len(frame.inputs) + len(frame.outputs) - len(shown),
        "reason": frame.reason,
        "cause": frame.cause,
        "marks": _marks(frame, shown),
    }


def shown_tensors(frame: Frame) -> dict[str, Array]:
    return dict([*frame.inputs.items()][:MAX_TENSORS] + [*frame.outputs.items()][:MAX_TENSORS])


def _marks(frame: Frame, shown: dict[str, Array]) -> list[tuple[str, int]]:
    """The elements that went into the first NaN, each by its position in its flattened tensor."""
    if frame.flaw is None or not frame.flaw.broadcasts:
        return []
    marks = []
    for name, value in shown.items():
        index = frame.flaw.position[len(frame.flaw.position) - value.ndim :]
        broadcast = [min(i, size - 1) for i, size in zip(index, value.shape, strict=True)]
        marks.append((name, int(np.ravel_multi_index(broadcast, value.shape)) if index else 0))
    return marks


def tensor_document(value: Array, name: str = "") -> TensorSummary:
    """
    >>> tensor_document(np.array([[1, 2.5], [np.nan, 0]]))["grid"]["cells"]
    [['1', '2.5'], ['NaN', '0']]
    """
    described: TensorSummary = {
        "name": name,
        "type": f"{value.dtype} {shape_text(value.shape)}",
        "nan": int(np.count_nonzero(np.isnan(value))),
        "infinite": int(np.count_nonzero(np.isinf(value))),
    }
    if (grid := _grid(value)) is not None:
        return described | {"grid": grid}
    with np.errstate(all="ignore"):
        real = np.abs(value) if is_complex(value.dtype) else value
        finite = real.ravel() if (is_finite := np.isfinite(real)).all() else real[is_finite]
        described["heat"] = _heat_map(real, finite, is_magnitude=real is not value)
        described["histogram"], described["statistics"] = _distribution(finite)
    return described


def _text(number: complex, digits: int = 4) -> str:
    return number_text(number, digits_for(number, digits)).replace("nan", "NaN")


def _grid(value: Array) -> Grid | None:
    """The cells are in the array's own order. A vector is wrapped, as NumPy prints one."""
    if value.size == 0:
        return {"cells": [], "rows": []}
    columns = min(value.size, GRID[1]) if value.ndim < 2 else value.shape[-1]
    if columns > GRID[1] or value.size > columns * GRID[0]:
        return None
    cells = [_text(number, 7 if value.size == 1 else 4) for number in value.ravel().tolist()]
    starts = range(0, value.size, columns)
    rows = (
        starts if value.ndim < 2 else (",".join(map(str, i)) for i in np.ndindex(value.shape[:-1]))
    )
    return {
        "cells": [cells[start : start + columns] for start in starts],
        "rows": [str(row) for row in rows] if len(starts) > 1 else [],
    }


def _heat_map(real: Array, finite: Array, is_magnitude: bool) -> HeatMap:
    """A cell that stands for a block shows its most extreme element, so no outlier is averaged
    away, and a single NaN among millions still shows."""
    sizes = [size for size in real.shape if size > 1]
    table = real.reshape(-1, sizes[-1])
    high = low = table
    for axis in (1, 0):  # along the memory first, which is many times quicker
        length = table.shape[axis]
        starts = np.linspace(0, length, min(HEAT[axis], length), endpoint=False, dtype=int)
        high, low = np.maximum.reduceat(high, starts, axis), np.minimum.reduceat(low, starts, axis)
    high, low = high.astype(np.float64), low.astype(np.float64)
    cells = np.where(-low > high, low, high)

    least, most = (float(finite.min()), float(finite.max())) if finite.size else (0.0, 0.0)
    if least < 0 < most:
        least, most = -max(-least, most), max(-least, most)
    palest = min(max(0.0, least), most)  # the value nearest to zero
    levels = np.rint((cells - palest) / (max(most - palest, palest - least) or 1) * LEVELS)
    codes = np.where(np.isinf(cells), ord(INFINITE), ord(PALEST) + levels)
    codes = np.where(np.isnan(cells), ord(NAN), codes).astype(np.uint8)
    notes = ["magnitudes"] * is_magnitude
    notes += [f"as {table.shape[0]:,} rows of {table.shape[1]:,}"] * (len(sizes) > 2)
    notes += ["a cell is its block's most extreme value"] * (cells.size < table.size)
    return {
        "rows": [row.tobytes().decode() for row in codes],
        "scale": (_text(least, 3), _text(most, 3)),
        "levels": (-LEVELS * (least < palest), LEVELS * (most > palest)),
        "note": "; ".join(notes),
    }


def _distribution(finite: Array) -> tuple[list[int], list[tuple[str, str]]]:
    """A histogram, and statistics by name."""
    if finite.size == 0:
        return [], []
    least, most = finite.min().item(), finite.max().item()
    # Sums of numbers near float64's limit would overflow. Dividing by a power of two is exact.
    unit = 2.0 ** (math.frexp(max(abs(least), abs(most)))[1] - 1)
    scaled = np.divide(finite, unit, dtype=np.float64)
    statistics = {
        "min": _text(least),
        "max": _text(most),
        "mean": _text(float(scaled.mean()) * unit),
        "std": _text(float(scaled.std()) * unit),
        "zeros": f"{100 * (1 - np.count_nonzero(finite) / finite.size):.3g}%",
    }
    scaled -= scaled.min()
    scaled /= scaled.max() or 1
    counts = np.histogram(scaled, BINS, (0, 1))[0]
    return counts.tolist(), list(statistics.items())


def frame_html(frame: Frame | None, status: str = "") -> str:
    """It has no script, so that it shows in any notebook, trusted or not."""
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
            parts.append(_tensor_html(role, tensor_document(value, name), marks.get(name)))
        if about["omitted"]:
            parts.append(f'<div style="{_MUTED}">and {about["omitted"]:,} more tensors</div>')
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


def _tensor_html(role: str, tensor: TensorSummary, mark: int | None) -> str:
    counts = [(tensor["nan"], "NaN", _RED), (tensor["infinite"], "infinite", _INFINITE)]
    flaws = "".join(f' <b style="color:{c}">{n:,} {word}</b>' for n, word, c in counts if n)
    body = _grid_html(tensor["grid"], mark) if "grid" in tensor else _summary_html(tensor)
    return (
        f'<div style="{_BOX}"><span style="{_MUTED}">{role}</span> <b>{escape(tensor["name"])}</b> '
        f'<span style="{_MUTED}">{tensor["type"]}</span>{flaws}{body}</div>'
    )


def _grid_html(grid: Grid, mark: int | None) -> str:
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


def _summary_html(tensor: TensorSummary) -> str:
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
