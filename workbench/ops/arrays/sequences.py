"""Ops for which the order along an axis matters: scans, reversal, rotation and even steps."""

from typing import Any

import numpy as np

from workbench.graph.dtypes import ANY, FLOAT, INDEX, NUMBER, REAL, as_dtype
from workbench.graph.node import TensorSpec
from workbench.graph.shapes import along, compatible
from workbench.ops import attrs
from workbench.ops.arrays.checked import define_checked
from workbench.ops.arrays.sizes import numbered
from workbench.ops.backward import Forward, Gradients, gradient
from workbench.ops.emit import emit
from workbench.ops.registry import Binding, Site
from workbench.ops.tensor import Tensor


def _listed(value: Any) -> list[int]:
    return value if isinstance(value, list) else [value]


def _checked_axes(site: Site, index: int) -> list[int]:
    shape, axes = site.inputs[0].shape, site.value(index)
    if shape is None or axes is None:
        return []
    return [site.axis(axis, len(shape)) for axis in _listed(axes)]


def _infer_scan(site: Site) -> TensorSpec:
    site.require_rank(1, 0)
    _checked_axes(site, 1)
    return site.inputs[0]


def _scan(name: str, summary: str, of_nothing: int) -> None:
    def scan(at: Binding, x: Any, axis: int) -> Any:
        xp, order = at.xp, along(axis, slice(None, None, -1 if at.attrs["reverse"] else 1))
        wide = np.float32 if at.dtype == np.float16 else at.dtype
        result = getattr(xp, name.lower())(x[order], axis=axis, dtype=wide)
        if at.attrs["exclusive"]:
            inclusive, result = result, xp.full(x.shape, of_nothing, wide)
            result[along(axis, slice(1, None))] = inclusive[along(axis, slice(-1))]
        return result[order].astype(at.dtype, copy=False)

    define_checked(
        name,
        summary,
        "x:T axis:Tidx",
        _infer_scan,
        scan,
        {"T": NUMBER, "Tidx": INDEX},
        attrs={"exclusive": attrs.flag(), "reverse": attrs.flag()},
        host_inputs=("axis",),
    )


_scan("Cumsum", "Running sums along an axis.", 0)
_scan("Cumprod", "Running products along an axis.", 1)


def _sum_over_later(at: Forward, terms: Tensor) -> Any:
    """For each element of a scan's input, the sum of the terms at the outputs that it is in."""
    exclusive, reverse = at.attrs["exclusive"], at.attrs["reverse"]
    return emit("Cumsum", terms, at.inputs[1], exclusive=exclusive, reverse=not reverse)


@gradient("Cumsum")
def _cumsum_gradient(at: Forward, dy: Tensor) -> Gradients:
    return [_sum_over_later(at, dy)]


@gradient("Cumprod")
def _cumprod_gradient(at: Forward, dy: Tensor) -> Gradients:
    """Dividing a product by x leaves the other factors, unless x is 0.

    The first zero is therefore replaced by 1. Later ones are hidden behind it, and get nothing.
    """
    (x, axis), exclusive, reverse = at.inputs, at.attrs["exclusive"], at.attrs["reverse"]
    is_zero = emit("Equal", x, 0)
    zeros_so_far = emit("Cumsum", emit("Cast", is_zero, DstT="int32"), axis, reverse=reverse)
    is_first = emit("LogicalAnd", is_zero, emit("Equal", zeros_so_far, 1))
    mended = emit("SelectV2", is_first, 1, x)
    others = emit("Cumprod", mended, axis, exclusive=exclusive, reverse=reverse)
    usual = _sum_over_later(at, dy * at.output) / emit("SelectV2", is_zero, 1, x)
    return [emit("SelectV2", is_first, _sum_over_later(at, dy * others), usual)]


def _infer_reverse(site: Site) -> TensorSpec:
    site.require_rank(1, 1)
    if len(axes := _checked_axes(site, 1)) > len(set(axes)):
        site.fail(f"was given an axis twice: {site.value(1)}.")
    return site.inputs[0]


def _reverse(at: Binding, x: Any, axes: list[int]) -> Any:
    for axis in axes:
        x = x[along(axis, slice(None, None, -1))]
    return x


@gradient("ReverseV2")
def _reverse_gradient(at: Forward, dy: Tensor) -> Gradients:
    return [emit("ReverseV2", dy, at.inputs[1])]


define_checked(
    "ReverseV2",
    "Reverses the order along some axes.",
    "tensor:T axis:Tidx",
    _infer_reverse,
    _reverse,
    {"T": ANY, "Tidx": INDEX},
    host_inputs=("axis",),
    result="view",
    fusable=True,
)


def _infer_roll(site: Site) -> TensorSpec:
    site.require_rank(1, 0, 1)
    if not compatible(site.inputs[1].shape, site.inputs[2].shape):
        site.fail(f"needs one shift per axis, but got {site.describe(1)} and {site.describe(2)}.")
    if site.inputs[0].shape == ():
        site.fail(f"has no axis to work on in {site.describe(0)}. Reshape it first.")
    _checked_axes(site, 2)
    return site.inputs[0]


def _roll(at: Binding, x: Any, shifts: Any, axes: Any) -> Any:
    return at.xp.roll(x, shifts, tuple(_listed(axes))) if axes != [] else x.copy()


@gradient("Roll")
def _roll_gradient(at: Forward, dy: Tensor) -> Gradients:
    return [emit("Roll", dy, emit("Neg", at.inputs[1]), at.inputs[2])]


define_checked(
    "Roll",
    "Shifts elements along some axes. Those that leave at one end come back at the other.",
    "input:T shift:Tshift axis:Taxis",
    _infer_roll,
    _roll,
    {"T": ANY, "Tshift": INDEX, "Taxis": INDEX},
    host_inputs=("shift", "axis"),
)


def _range_length(dtype: Any, start: Any, limit: Any, delta: Any) -> int:
    if dtype not in FLOAT:
        return len(range(start, limit, delta))
    start, limit, delta = map(dtype.type, (start, limit, delta))  # their rounding can decide it
    with np.errstate(all="ignore"):
        return int(np.ceil((limit - start) / delta))


def _infer_range(site: Site) -> TensorSpec:
    for index in range(3):
        site.require_rank(index, 0)
    dtype, (start, limit, delta) = site.inputs[0].dtype, map(site.value, range(3))
    if None in (start, limit, delta):
        return TensorSpec(dtype, (None,))
    problem = f"cannot count from {start} to {limit} in steps of {delta}"
    if delta == 0 or (start > limit if delta > 0 else start < limit):
        site.fail(f"{problem}. The steps must lead toward the limit.")
    try:
        return TensorSpec(dtype, (_range_length(dtype, start, limit, delta),))
    except (OverflowError, ValueError):
        site.fail(f"{problem}: the number of steps is out of reach.")


def _range(at: Binding, start: Any, limit: Any, delta: Any) -> Any:
    steps = at.xp.arange(_range_length(at.dtype, start, limit, delta)).astype(at.dtype, copy=False)
    return steps * at.dtype.type(delta) + at.dtype.type(start)


@gradient("Range")
def _range_gradient(at: Forward, dy: Tensor) -> Gradients:
    steps = emit("Cast", numbered(dy), DstT=dy.dtype)
    return [emit("Sum", dy, 0), None, emit("Sum", dy * steps, 0)]


define_checked(
    "Range",
    "Numbers from start up to, but not including, limit, in steps of delta.",
    "start:Tidx limit:Tidx delta:Tidx",
    _infer_range,
    _range,
    {"Tidx": REAL - {as_dtype("uint8")}},
    host_inputs=("start", "limit", "delta"),
)


def _infer_linspace(site: Site) -> TensorSpec:
    for index in range(3):
        site.require_rank(index, 0)
    if (count := site.value(2)) is not None and count < 1:
        site.fail(f"cannot make {count} numbers. Ask for at least one.")
    return TensorSpec(site.inputs[0].dtype, (count,))


def _linspace(at: Binding, start: Any, stop: Any, count: int) -> Any:
    xp, wide = at.xp, np.promote_types(at.dtype, np.float32)
    step = (stop.astype(wide) - start) / max(count - 1, 1)
    result = (xp.arange(count).astype(wide) * step + start).astype(at.dtype, copy=False)
    result[-1], result[0] = stop, start  # exactly, and a lone number is the start
    return result


@gradient("LinSpace")
def _linspace_gradient(at: Forward, dy: Tensor) -> Gradients:
    share = emit("LinSpace", dy.dtype.type(0), 1, at.inputs[2])
    return [emit("Sum", dy * (1 - share), 0), emit("Sum", dy * share, 0)]


define_checked(
    "LinSpace",
    "So many evenly spaced numbers from start to stop, both included.",
    "start:T stop:T num:Tidx",
    _infer_linspace,
    _linspace,
    {"T": FLOAT, "Tidx": INDEX},
    host_inputs=("num",),
)
