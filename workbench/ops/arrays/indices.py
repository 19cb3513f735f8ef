"""Reading and writing rows by index, with one meaning on every device.

NumPy counts a negative index from the end. CuPy wraps any index around, lets any of several writes
to one place win, and adds atomically in only some dtypes. None of that may show in a result.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from workbench.ir.dtypes import INDEX, as_dtype
from workbench.ir.registry import Site

SHORT_INDEX = INDEX | {as_dtype("int16")}


def require_within(indices: Any, size: int) -> None:
    if indices.size:
        for index in (int(indices.min()), int(indices.max())):
            if not 0 <= index < size:
                raise IndexError(f"index {index} is not in [0, {size})")


def require_constants_within(site: Site, indices: Any, size: int | None) -> None:
    """The same check for a shape rule, which may know neither the indices nor the size."""
    if indices is not None and size is not None:
        try:
            require_within(np.asarray(indices), size)
        except IndexError as error:
            site.fail(f"cannot use its indices: {error}. None counts from the end.")


def as_rows(x: Any, leading: int) -> Any:
    """x with its first axes merged into one."""
    return x.reshape((math.prod(x.shape[:leading]), *x.shape[leading:]))


def row_numbers(xp: Any, points: Any, sizes: Sequence[int], *, lenient: bool = False) -> Any:
    """Each point's place in a grid of these sizes. Outside it: an error, or if lenient, -1."""
    points = as_rows(points, points.ndim - 1).astype(np.int64, copy=False)
    rows, inside = xp.zeros(points.shape[:1], np.int64), True
    for axis, size in enumerate(sizes):
        column = points[:, axis]
        if lenient:
            inside = (column >= 0) & (column < size) & inside
        else:
            require_within(column, size)
        rows = rows * size + column
    return rows if inside is True else xp.where(inside, rows, -1)


def add_rows(xp: Any, table: Any, rows: Any, updates: Any) -> None:
    """table[rows] += updates, where every repeat of a row counts."""
    if xp is np or table.dtype.kind == "f":
        xp.add.at(table, rows, updates)
    elif table.dtype.kind == "c":
        for part in (xp.real, xp.imag):
            xp.add.at(part(table), rows, part(updates))
    else:  # sums that wrap around 2 ** 64 also wrap rightly for every narrower integer
        wide = table.astype(np.uint64)
        xp.add.at(wide, rows, updates.astype(np.uint64))
        table[...] = wide.astype(table.dtype)


def set_rows(xp: Any, table: Any, rows: Any, updates: Any) -> None:
    """table[rows] = updates, where the last repeat of a row wins."""
    if xp is not np:  # make all who write to one row agree
        last = xp.zeros(table.shape[:1], np.uint64)
        xp.maximum.at(last, rows, xp.arange(rows.size, dtype=np.uint64))
        updates = updates[last[rows]]
    table[rows] = updates
