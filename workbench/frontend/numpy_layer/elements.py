"""NumPy's functions that make arrays, work on each element without being ufuncs, or join arrays."""

from functools import partial
from typing import Any

import numpy as np

from workbench.errors import InvalidArgumentError
from workbench.frontend.numpy_layer.translation import (
    VIEWS,
    array_like,
    axes_of,
    known_shape,
    limited,
    rank,
    shape_operand,
    translates,
)
from workbench.frontend.numpy_layer.ufuncs import cast, operand, promoted
from workbench.frontend.numpy_layer.views import snapshot
from workbench.graph.disguise import capturing
from workbench.graph.emit import emit
from workbench.graph.tensor import Tensor
from workbench.ir.dtypes import COMPLEX, INEXACT, as_dtype, is_integer


@translates(np.astype)
def astype(x: Tensor, dtype: Any, *, copy: bool = True) -> Any:
    result = cast(x, as_dtype(dtype))
    return snapshot(result) if copy else result


VIEWS.add(np.astype)
translates(np.copy)(lambda a: a)


@translates(np.where)
def where(condition: Any, *choices: Any) -> Any:
    if not choices:
        return np.nonzero(condition)
    return emit("SelectV2", cast(operand(condition), as_dtype(bool)), *promoted(choices))


@translates(np.clip)
def clip(a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Any:
    for limit, bounds in ((np.maximum, (a_min, min)), (np.minimum, (a_max, max))):
        for bound in bounds:
            a = a if bound is None else limit(a, bound)
    return a


@translates(np.round, np.around)
def round_to(a: Tensor, decimals: int = 0) -> Any:
    if a.dtype not in INEXACT:
        return a if decimals >= 0 else round_to(a.astype("float64"), decimals).astype(a.dtype)
    if decimals == 0:
        return np.rint(a)
    scale = 10.0 ** abs(decimals)
    return np.rint(a * scale) / scale if decimals > 0 else np.rint(a / scale) * scale


@translates(np.nan_to_num)
def nan_to_num(x: Tensor, *, nan: float = 0.0, posinf: Any = None, neginf: Any = None) -> Any:
    if x.dtype in COMPLEX:
        raise limited(np.nan_to_num, "takes real numbers")
    if x.dtype not in INEXACT:
        return x
    largest = float(np.finfo(x.dtype).max)
    x = np.where(x == np.inf, largest if posinf is None else posinf, x)  # type: ignore[assignment]
    return np.where(
        np.isnan(x), nan, np.where(x == -np.inf, -largest if neginf is None else neginf, x)
    )


@translates(np.isclose)
def isclose(a: Any, b: Any, rtol: float = 1e-5, atol: float = 1e-8) -> Any:
    a, b = operand(a), operand(b) * 1.0
    return ((abs(a - b) <= atol + rtol * abs(b)) & np.isfinite(b)) | (a == b)


@translates(np.full)
def full(
    shape: Any, fill_value: Any, dtype: Any = None, order: str = "C", device: None = None
) -> Any:
    value = array_like(fill_value)
    value = cast(value, as_dtype(value.dtype if dtype is None else dtype))
    return emit("BroadcastTo", value, shape_operand(shape))


@translates(np.full_like)
def full_like(a: Tensor, fill_value: Any, dtype: Any = None, *, shape: Any = None) -> Any:
    dtype = as_dtype(dtype or a.dtype)
    if shape is None and not capturing.get() and np.ndim(fill_value) == 0:
        # Unlike a constant shape, this follows an edit of a's.
        return emit("SelectV2", True, cast(array_like(fill_value), dtype), np.zeros_like(a, dtype))
    if shape is None:
        shape = a.shape if capturing.get() and a.size is not None else emit("Shape", a)
    with a.graph:
        return full(shape, fill_value, dtype)


def _filled_like(number: int, a: Tensor, dtype: Any = None, *, shape: Any = None) -> Any:
    if shape is not None:
        return full_like(a, number, dtype, shape=shape)
    return emit("OnesLike" if number else "ZerosLike", a).astype(dtype or a.dtype)


def _filled(number: int, shape: Any, dtype: Any = None, order: str = "C") -> Any:
    """Reached through `like=`. A tensor has no layout, so `order` changes nothing."""
    return emit("Fill", shape_operand(shape), as_dtype(dtype or float).type(number))


translates(np.zeros_like, np.empty_like)(partial(_filled_like, 0))
translates(np.ones_like)(partial(_filled_like, 1))
translates(np.zeros, np.empty)(partial(_filled, 0))
translates(np.ones)(partial(_filled, 1))


def _triangle(keeps_lower: bool, m: Tensor, k: int = 0) -> Any:
    rows, columns = (known_shape(m, np.tril) * 2)[-2:]
    below = np.arange(columns) - np.arange(rows)[:, None] < k + keeps_lower
    return np.where(below == keeps_lower, m, m.dtype.type(0))


translates(np.tril)(partial(_triangle, True))
translates(np.triu)(partial(_triangle, False))


@translates(np.concatenate)
def concatenate(arrays: Any, axis: Any = 0) -> Any:
    parts = promoted([array_like(x) for x in arrays])
    if axis is None:
        parts, axis = [np.ravel(part) for part in parts], 0
    return parts[0] if len(parts) == 1 else emit("ConcatV2", *parts, axis)


@translates(np.stack)
def stack(arrays: Any, axis: int = 0) -> Any:
    return emit("Pack", *promoted([array_like(x).copy() for x in arrays]), axis=axis)


@translates(np.vstack)
def vstack(tup: Any) -> Any:
    return concatenate([np.atleast_2d(array_like(x)) for x in tup])


@translates(np.hstack)
def hstack(tup: Any) -> Any:
    parts = [np.atleast_1d(array_like(x)) for x in tup]
    return concatenate(parts, min(rank(parts[0]) - 1, 1))


@translates(np.column_stack)
def column_stack(tup: Any) -> Any:
    return concatenate([x.reshape(-1, 1) if rank(x) < 2 else x for x in map(array_like, tup)], 1)


@translates(np.append)
def append(arr: Any, values: Any, axis: Any = None) -> Any:
    return concatenate([arr, values], axis)


@translates(np.tile)
def tile(A: Tensor, reps: Any) -> Any:
    counts = np.ravel(reps).tolist()
    A = A[(None,) * (len(counts) - rank(A))] if len(counts) > rank(A) else A
    return emit("Tile", A, [1] * (rank(A) - len(counts)) + counts)


@translates(np.repeat)
def repeat(a: Tensor, repeats: Any, axis: Any = None) -> Any:
    if isinstance(repeats, Tensor):
        raise limited(np.repeat, "needs its counts as plain numbers")
    a, (axis,) = (a.ravel(), (0,)) if axis is None else (a, axes_of(a, axis))
    return np.take(a, np.repeat(np.arange(known_shape(a, np.repeat)[axis]), repeats), axis)


@translates(np.roll)
def roll(a: Tensor, shift: Any, axis: Any = None) -> Any:
    if axis is None:
        rolled = roll(a.ravel(), shift, 0)
        return rolled if a.ndim == 1 else rolled.reshape(np.shape(a))
    shifts, axes = np.broadcast_arrays(array_like(shift), np.asarray(axis))
    return emit("Roll", a, np.ravel(shifts), np.ravel(axes))


@translates(np.pad)
def pad(array: Tensor, pad_width: Any, mode: Any = "constant", *, constant_values: Any = 0) -> Any:
    widths = np.asarray(pad_width)
    if not is_integer(widths.dtype) or (widths < 0).any() or widths.ndim > 2:
        raise InvalidArgumentError(f"{pad_width!r} are not widths to pad by: counts, from 0.")
    widths = np.broadcast_to(widths, (rank(array), 2))
    if mode == "constant":
        if np.ndim(constant_values) != 0:
            raise limited(np.pad, "takes one constant for all sides")
        return emit("PadV2", array, widths.tolist(), cast(constant_values, array.dtype))
    if mode not in ("edge", "wrap", "reflect", "symmetric"):
        raise limited(np.pad, "has the modes constant, edge, wrap, reflect and symmetric")
    for axis, size in enumerate(known_shape(array, np.pad)):
        if widths[axis].any():  # NumPy pads the positions, and so says where each element is from
            array = emit("GatherV2", array, np.pad(np.arange(size), widths[axis], mode), axis)
    return array
