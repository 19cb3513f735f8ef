"""Reductions. The result keeps the input's dtype, so an int8 Sum wraps."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from workbench.graph.emit import emit
from workbench.graph.tensor import Tensor
from workbench.ir import attrs, dtypes
from workbench.ir.dtypes import BOOL, FLOAT, INDEX, INTEGER, NUMBER, REAL, Array, DType
from workbench.ir.node import TensorSpec
from workbench.ir.registry import Binding, Compute, Site, define
from workbench.ops.backward import Forward, Gradients, shape_of
from workbench.ops.cupy_formulas import integer_fmod

_UFUNCS = {
    "sum": np.add,
    "prod": np.multiply,
    "max": np.maximum,
    "min": np.minimum,
    "all": np.logical_and,
    "any": np.logical_or,
}


def _infer_reduction(site: Site) -> TensorSpec:
    site.require_rank(1, 0, 1)
    (dtype, shape), axes, keep = site.inputs[0], site.value(1), site.attrs["keep_dims"]
    if shape is None or axes is None:
        return TensorSpec(dtype, (None,) * len(shape) if keep and shape is not None else None)
    reduced = [site.axis(axis, len(shape)) for axis in (axes if isinstance(axes, list) else [axes])]
    if len(set(reduced)) < len(reduced):
        site.fail(f"was given an axis twice: {axes}.")
    dims = [1 if i in reduced else n for i, n in enumerate(shape) if keep or i not in reduced]
    return TensorSpec(dtype, tuple(dims))


def _reducer(at: Binding, name: str, axes: Array, **options: Any) -> Compute:
    # `np.sum` is a Python wrapper around `np.add.reduce`, and costs more than a small sum does.
    function = _UFUNCS[name].reduce if at.xp is np else getattr(at.xp, name)
    axis = tuple(axes.ravel().tolist())
    return partial(function, axis=axis, keepdims=at.attrs["keep_dims"], **options)


def _accumulating(name: str) -> Callable[[Binding, Array], Compute]:
    def kernel(at: Binding, axes: Array) -> Compute:
        wide = dtypes.dtype_info(at.dtype).compute
        reduce = _reducer(at, name, axes, dtype=wide)
        return reduce if wide == at.dtype else lambda x: reduce(x).astype(at.dtype)

    return kernel


def _mean(at: Binding, axes: Array) -> Compute:
    dtype, axis = at.dtype, axes.ravel().tolist()
    wide = dtypes.dtype_info(dtype).compute
    if dtype in INTEGER:
        wide = np.dtype("int64" if dtypes.is_signed(dtype) else "uint64")
    add = _reducer(at, "sum", axes, dtype=wide)

    def mean(x: Any) -> Any:
        total, count = add(x), math.prod([x.shape[i] for i in axis])
        if dtype in INTEGER:  # toward zero, and 0 for no elements
            total = (total - integer_fmod(at, wide)(total, count or 1)) // (count or 1)
        else:
            total /= count
        return total if wide == dtype else total.astype(dtype)

    return mean


def extreme_value(dtype: DType, *, largest: bool) -> Any:
    if dtype in FLOAT:
        return math.inf if largest else -math.inf
    return np.iinfo(dtype).max if largest else np.iinfo(dtype).min


def _extreme(name: str) -> Callable[[Binding, Array], Compute]:
    def kernel(at: Binding, axes: Array) -> Compute:
        reduce, add = _reducer(at, name, axes), _reducer(at, "sum", axes)
        of_nothing = extreme_value(at.dtype, largest=name == "min")
        return lambda x: reduce(x) if x.size else at.xp.full(add(x).shape, of_nothing, at.dtype)

    return kernel


def _with_kept_axes(at: Forward, reduced: Tensor) -> Any:
    """A tensor of the output's shape, ready to broadcast against the input."""
    if at.attrs["keep_dims"] or reduced.shape == ():
        return reduced
    if at.inputs[1].node.op != "Const" or reduced.shape is None:
        return emit("Reshape", reduced, emit("Shape", _along("Sum", at, at.inputs[0])))
    return np.expand_dims(reduced, tuple(np.ravel(at.value(1)).tolist()))


def _along(op: str, at: Forward, x: Any) -> Any:
    return emit(op, x, at.inputs[1], keep_dims=True)


def _sum_gradient(at: Forward, dy: Tensor) -> Gradients:
    x, y = at.inputs[0], at.output
    if at.node.op == "Mean" and x.size and y.size:
        dy = dy * (y.size / x.size)
    elif at.node.op == "Mean":
        dy = dy * (emit("Size", y) / emit("Size", x)).astype(x.dtype)  # float16 holds no big size
    return [emit("BroadcastTo", _with_kept_axes(at, dy), shape_of(x))]


def _product_gradient(at: Forward, dy: Tensor) -> Gradients:
    """The product of the other elements: along each axis in turn, those before and those after.

    It has no division and no case for zeros, so its own derivatives are right there too.
    """
    x, axes = at.inputs
    if axes.size is None:
        at.refuse(f"the number of axes in {axes.name!r} is unknown. Give it a shape")
    listed = np.ravel(at.value(1)).tolist() if axes.node.op == "Const" else axes.reshape(axes.size)
    dx = _with_kept_axes(at, dy)
    for axis in listed:
        before, after = (emit("Cumprod", x, axis, exclusive=True, reverse=r) for r in (False, True))
        dx, x = dx * (before * after), emit("Prod", x, axis, keep_dims=True)
    return [dx]


def _extreme_gradient(at: Forward, dy: Tensor) -> Gradients:
    """Elements that tie share it equally."""
    chosen = at.inputs[0] == _with_kept_axes(at, at.output)
    wide = chosen.astype(dtypes.dtype_info(dy.dtype).compute)  # float16 cannot count far
    share = _with_kept_axes(at, dy) / _along("Sum", at, wide)
    return [(wide * share).astype(dy.dtype, copy=False)]


def reduction(name: str, summary: str, types: frozenset[DType], kernel: Any, **more: Any) -> None:
    signature = f"input:{'bool' if types == BOOL else 'T'} reduction_indices:Tidx@host"
    define(
        name, summary, signature, _infer_reduction, kernel,
        types={"T": types}, attrs={"keep_dims": attrs.flag()},
        flops=lambda at: at.count(0), fusable=True, **more,
    )  # fmt: skip


_SPREADS = {"gradient": _sum_gradient, "flow": "moves"}
_PICKS = {"gradient": _extreme_gradient, "flow": "picks"}
reduction("Sum", "The sum along some axes.", NUMBER, _accumulating("sum"), **_SPREADS)
reduction(
    "Prod", "The product along some axes.", NUMBER, _accumulating("prod"),
    gradient=_product_gradient,
)  # fmt: skip
reduction(
    "Mean", "The mean along some axes. Integers round toward zero.", NUMBER, _mean, **_SPREADS
)
reduction("Max", "The largest value along some axes.", REAL, _extreme("max"), **_PICKS)
reduction("Min", "The smallest value along some axes.", REAL, _extreme("min"), **_PICKS)
reduction("All", "Whether all are true.", BOOL, lambda at, axes: _reducer(at, "all", axes))
reduction("Any", "Whether any is true.", BOOL, lambda at, axes: _reducer(at, "any", axes))


def _infer_position(site: Site) -> TensorSpec:
    site.require_rank(1, 0)
    shape, axis, dtype = site.inputs[0].shape, site.value(1), site.attrs["output_type"]
    if shape is None or axis is None:
        return TensorSpec(dtype, None if shape is None else (None,) * (len(shape) - 1))
    axis = site.axis(axis, len(shape))
    if shape[axis] == 0:
        site.fail(f"has nothing to choose from: axis {axis} of {site.describe(0)} is empty.")
    return TensorSpec(dtype, shape[:axis] + shape[axis + 1 :])


def position(name: str, summary: str, indices: frozenset[DType]) -> None:
    def kernel(at: Binding, axis: Array) -> Compute:
        find = partial(getattr(at.xp, name.lower()), axis=axis.item())
        return lambda x: find(x).astype(at.dtype, copy=False)

    define(
        name, summary, "input:T dimension:Tidx@host", _infer_position, kernel,
        types={"T": REAL | BOOL, "Tidx": indices, "output_type": indices},
        attrs={"output_type": attrs.dtype("int64")},
        flops=lambda at: at.count(0), launches_only=True,
    )  # fmt: skip


_SHORT = frozenset(dtype for dtype in INTEGER if dtype.itemsize == 2)
position("ArgMax", "Where the first largest value along an axis is.", INDEX | _SHORT)
position("ArgMin", "Where the first smallest value along an axis is.", INDEX)
