"""NumPy's functions that join, repeat, shift and pad."""

from typing import Any

import numpy as np

from workbench.errors import InvalidArgumentError
from workbench.frontend.numpy_layer.translation import (
    array_like,
    axes_of,
    known_shape,
    limited,
    rank,
    translates,
)
from workbench.frontend.numpy_layer.ufuncs import cast, promoted
from workbench.graph.emit import emit
from workbench.graph.tensor import Tensor
from workbench.ir.dtypes import is_integer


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
