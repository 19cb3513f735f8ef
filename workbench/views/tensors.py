"""One tensor as a document: every number if it is small, or else a heat map and a histogram."""

import math

import numpy as np

from workbench.base.units import digits_for
from workbench.ir.dtypes import Array, is_complex
from workbench.views.documents.controls import (
    INFINITE,
    LEVELS,
    NAN,
    PALEST,
    Grid,
    HeatMap,
    TensorSummary,
)
from workbench.views.graph import shape_text
from workbench.views.values import number_text

GRID = (12, 8)  # the most rows and columns that are shown as numbers
HEAT = (32, 48)  # the most cells of a heat map
BINS = 24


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
