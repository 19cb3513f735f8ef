"""NumPy's functions that make arrays, or work on each element without being ufuncs."""

from functools import partial
from typing import Any

import numpy as np

from workbench.frontend.numpy_layer.translation import (
    VIEWS,
    array_like,
    known_shape,
    limited,
    shape_operand,
    translates,
)
from workbench.frontend.numpy_layer.ufuncs import cast, operand, promoted
from workbench.frontend.numpy_layer.views import snapshot
from workbench.graph.emit import emit
from workbench.graph.rebinding import capturing
from workbench.graph.tensor import Tensor
from workbench.ir.dtypes import COMPLEX, INEXACT, as_dtype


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
    for bound, limit in (
        (a_min, np.maximum),
        (min, np.maximum),
        (a_max, np.minimum),
        (max, np.minimum),
    ):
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
