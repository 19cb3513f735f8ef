"""NumPy's reductions, scans and statistics on tensors."""

import math
from functools import partial
from typing import Any

import numpy as np

from workbench.errors import InvalidArgumentError
from workbench.frontend.numpy_layer.translation import (
    array_like,
    axes_of,
    length,
    limited,
    rank,
    translates,
)
from workbench.graph.emit import emit
from workbench.graph.tensor import Tensor, peek_spec
from workbench.ir.dtypes import COMPLEX, INEXACT, DType, as_dtype, is_bool
from workbench.ir.shapes import along


def _reduce(op: str, x: Tensor, axis: Any, keepdims: bool) -> Any:
    shape = peek_spec(x).shape
    if axis is None and shape is None and not keepdims:
        x, axis = x.ravel(), 0
    elif axis is None:  # a later edit of x's rank keeps this a list of all its axes
        axis = list(range(rank(x) if shape is None else len(shape)))
    elif isinstance(axis, tuple | list) and shape is not None:
        rank(x)  # but it outdates a list that the user gave
    return emit(op, x, axis, keep_dims=keepdims)


def _sum_dtype(a: Tensor, dtype: Any) -> DType:
    return as_dtype(np.add.reduce(np.zeros(1, a.dtype)).dtype if dtype is None else dtype)


def _inexact(a: Any, dtype: Any = None) -> Any:
    return a.astype(dtype or (a.dtype if a.dtype in INEXACT else "float64"))


def _squared_size(x: Any) -> Any:
    return np.square(abs(x) if x.dtype in COMPLEX else x)


def _accumulate(
    op: str, a: Tensor, axis: Any = None, dtype: Any = None, *, keepdims: bool = False
) -> Any:
    if is_bool(wide := _sum_dtype(a, dtype)):
        op = "Any" if op == "Sum" else "All"
    return _reduce(op, a.astype(wide), axis, keepdims)


def _extreme(op: str, a: Tensor, axis: Any = None, *, keepdims: bool = False) -> Any:
    if 0 in (shape := peek_spec(a).shape or ()) and any(shape[i] == 0 for i in axes_of(a, axis)):
        raise InvalidArgumentError(f"{a!r} has no largest or smallest value along an empty axis.")
    return _reduce({"Max": "Any", "Min": "All"}[op] if a.dtype == bool else op, a, axis, keepdims)


def _truth(op: str, a: Tensor, axis: Any = None, *, keepdims: bool = False) -> Any:
    return _reduce(op, a.astype(bool), axis, keepdims)


def _position(op: str, a: Tensor, axis: Any = None, *, keepdims: bool = False) -> Any:
    found = emit(op, a.ravel(), 0) if axis is None else emit(op, a, axis)
    if not keepdims:
        return found
    return found.reshape([1] * rank(a)) if axis is None else emit("ExpandDims", found, axis)


def _scan(op: str, a: Tensor, axis: Any = None, dtype: Any = None) -> Any:
    a = a.astype(_sum_dtype(a, dtype))
    return emit(op, a.ravel(), 0) if axis is None else emit(op, a, axis)


translates(np.sum)(partial(_accumulate, "Sum"))
translates(np.prod)(partial(_accumulate, "Prod"))
translates(np.max, np.amax)(partial(_extreme, "Max"))
translates(np.min, np.amin)(partial(_extreme, "Min"))
translates(np.all)(partial(_truth, "All"))
translates(np.any)(partial(_truth, "Any"))
translates(np.argmax)(partial(_position, "ArgMax"))
translates(np.argmin)(partial(_position, "ArgMin"))
translates(np.cumsum)(partial(_scan, "Cumsum"))
translates(np.cumprod)(partial(_scan, "Cumprod"))


@translates(np.mean)
def mean(a: Tensor, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Any:
    return _reduce("Mean", _inexact(a, dtype), axis, keepdims)


@translates(np.var)
def var(
    a: Tensor, axis: Any = None, dtype: Any = None, *, ddof: float = 0, keepdims: bool = False
) -> Any:
    a = _inexact(a, dtype)
    squares = _squared_size(a - a.mean(axis, keepdims=True))
    if ddof == 0:
        return squares.mean(axis, keepdims=keepdims)
    freedom = np.maximum(math.prod(length(a, i) for i in axes_of(a, axis)) - ddof, 0)
    wide = np.promote_types(squares.dtype, np.float32)  # float16 holds no big count
    return (squares.sum(axis, wide, keepdims=keepdims) / freedom.astype(wide)).astype(squares.dtype)


@translates(np.std)
def std(
    a: Tensor, axis: Any = None, dtype: Any = None, *, ddof: float = 0, keepdims: bool = False
) -> Any:
    return np.sqrt(var(a, axis, dtype, ddof=ddof, keepdims=keepdims))


@translates(np.average)
def average(a: Any, axis: Any = None, weights: Any = None, *, keepdims: bool = False) -> Any:
    if weights is None:
        return a.mean(axis, keepdims=keepdims)
    a, weights = _inexact(array_like(a)), array_like(weights)
    if rank(weights) != rank(a):
        if rank(weights) != 1 or not isinstance(axis, int):
            raise limited(np.average, "takes weights of the array's rank, or a vector and an axis")
        weights = weights[(..., *[None] * (rank(a) - 1 - axes_of(a, axis)[0]))]
    weighted = a * weights
    total = (np.ones_like(weighted) * weights).sum(axis, keepdims=keepdims)
    return weighted.sum(axis, keepdims=keepdims) / total


@translates(np.ptp)
def ptp(a: Tensor, axis: Any = None, *, keepdims: bool = False) -> Any:
    return a.max(axis, keepdims=keepdims) - a.min(axis, keepdims=keepdims)


@translates(np.count_nonzero)
def count_nonzero(a: Tensor, axis: Any = None, *, keepdims: bool = False) -> Any:
    return a.astype(bool).sum(axis, keepdims=keepdims)


@translates(np.diff)
def diff(a: Any, n: int = 1, axis: int = -1, prepend: Any = None, append: Any = None) -> Any:
    (axis,) = axes_of(a, axis)
    edge = [1 if i == axis else length(a, i) for i in range(rank(a))] if n else []
    parts = [array_like(x) for x in (prepend, a, append) if x is not None]
    if n and len(parts) > 1:
        a = np.concatenate([np.broadcast_to(x, edge) if rank(x) == 0 else x for x in parts], axis)
    if n < 0:
        raise InvalidArgumentError(f"np.diff needs an order of 0 or more, not {n}.")
    for _ in range(n):
        later, earlier = a[along(axis, slice(1, None))], a[along(axis, slice(-1))]
        a = later != earlier if a.dtype == bool else later - earlier
    return a


@translates(np.linalg.norm)
def norm(x: Tensor, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    x = _inexact(x)
    axes = None if axis is None and ord is None else axes_of(x, axis)
    if axes is None or (len(axes), ord) in ((1, None), (1, 2), (2, None), (2, "fro")):
        return np.sqrt(_reduce("Sum", _squared_size(x), axis, keepdims))
    if len(axes) == 1 and not isinstance(ord, str):
        if ord in (np.inf, -np.inf):
            return _reduce("Max" if ord > 0 else "Min", abs(x), axis, keepdims)
        terms = (x != 0).astype(abs(x).dtype) if ord == 0 else abs(x) ** ord
        return _reduce("Sum", terms, axis, keepdims) ** (1 / (ord or 1))
    if len(axes) == 2 and ord in (1, np.inf):
        return abs(x).sum(axes[ord != 1], keepdims=True).max(axes, keepdims=keepdims)
    raise limited(np.linalg.norm, f"has no ord={ord!r} over {len(axes)} axes")
