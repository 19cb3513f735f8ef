"""Ops for which the order along an axis matters: scans, reversal, rotation and even steps."""

from typing import Any

import numpy as np

from workbench.graph.emit import emit
from workbench.graph.tensor import Tensor
from workbench.ir import attrs
from workbench.ir.dtypes import FLOAT, NUMBER, REAL, as_dtype, dtype_info
from workbench.ir.node import TensorSpec
from workbench.ir.registry import Binding, Site, define
from workbench.ir.shapes import along, compatible
from workbench.ops.backward import Forward, Gradients, numbered
from workbench.ops.kernels import checked

_LONGEST_AXIS = 2**31  # sizes are int32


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


def _cumsum_gradient(at: Forward, dy: Tensor) -> Gradients:
    exclusive, reverse = at.attrs["exclusive"], at.attrs["reverse"]
    return [emit("Cumsum", dy, at.inputs[1], exclusive=exclusive, reverse=not reverse)]


def _cumprod_gradient(at: Forward, dy: Tensor) -> Gradients:
    """The product of the elements before x[i], times s[i] = dy[i] + x[i + 1] * s[i + 1].

    That recurrence is solved by doubling: after the round for k, each s[i] has its first 2k terms.
    There is no division and no case for zeros, so its own derivatives are right there too.
    """
    x, axis = at.inputs[0], at.value(1)
    length = x.shape[axis] if x.shape is not None else None

    def cut(tensor: Any, start: int | None, stop: int | None = None) -> Any:
        return tensor[along(axis, slice(start, stop))]

    if at.attrs["reverse"]:
        x, dy = (emit("ReverseV2", tensor, [axis]) for tensor in (x, dy))
    sums, factors = dy, cut(x, 1)
    if at.attrs["exclusive"]:
        sums = emit("ConcatV2", cut(dy, 1), emit("ZerosLike", cut(dy, -1)), axis)
    for k in (
        2**i for i in range(((_LONGEST_AXIS if length is None else length or 1) - 1).bit_length())
    ):
        sums = emit("ConcatV2", cut(sums, 0, -k) + factors * cut(sums, k), cut(sums, -k), axis)
        factors = cut(factors, 0, -k) * cut(factors, k)
    dx = emit("Cumprod", x, axis, exclusive=True) * sums
    return [emit("ReverseV2", dx, [axis]) if at.attrs["reverse"] else dx]


def _scan(name: str, summary: str, of_nothing: int, **more: Any) -> None:
    def scan(at: Binding, x: Any, axis: int) -> Any:
        xp, order = at.xp, along(axis, slice(None, None, -1 if at.attrs["reverse"] else 1))
        wide = dtype_info(at.dtype).compute
        result = getattr(xp, name.lower())(x[order], axis=axis, dtype=wide)
        if at.attrs["exclusive"]:
            inclusive, result = result, xp.full(x.shape, of_nothing, wide)
            result[along(axis, slice(1, None))] = inclusive[along(axis, slice(-1))]
        return result[order].astype(at.dtype, copy=False)

    define(
        name, summary, "x:T axis:Tidx@host", _infer_scan, checked(scan),
        types={"T": NUMBER}, attrs={"exclusive": attrs.flag(), "reverse": attrs.flag()},
        flops=lambda at: at.count(0), **more,
    )  # fmt: skip


_scan("Cumsum", "Running sums along an axis.", 0, gradient=_cumsum_gradient, flow="moves")
_scan("Cumprod", "Running products along an axis.", 1, gradient=_cumprod_gradient)


def _infer_reverse(site: Site) -> TensorSpec:
    site.require_rank(1, 1)
    if len(axes := _checked_axes(site, 1)) > len(set(axes)):
        site.fail(f"was given an axis twice: {site.value(1)}.")
    return site.inputs[0]


def _reverse(at: Binding, x: Any, axes: list[int]) -> Any:
    for axis in axes:
        x = x[along(axis, slice(None, None, -1))]
    return x


define(
    "ReverseV2", "Reverses the order along some axes.",
    "tensor:T axis:Tidx@host", _infer_reverse, checked(_reverse),
    gradient=lambda at, dy: [emit("ReverseV2", dy, at.inputs[1])], flow="moves", result="view",
    fusable=True, carries="all", view_layout=lambda *_: "gapped",
)  # fmt: skip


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


define(
    "Roll", "Shifts elements along some axes. Those that leave at one end come back at the other.",
    "input:T shift:Tshift@host axis:Taxis@host", _infer_roll, checked(_roll),
    gradient=lambda at, dy: [emit("Roll", dy, emit("Neg", at.inputs[1]), at.inputs[2])],
    flow="moves", flops=0,
)  # fmt: skip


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


def _range_gradient(at: Forward, dy: Tensor) -> Gradients:
    steps = emit("Cast", numbered(dy), DstT=dy.dtype)
    return [emit("Sum", dy, 0), None, emit("Sum", dy * steps, 0)]


define(
    "Range", "Numbers from start up to, but not including, limit, in steps of delta.",
    "start:Tidx@host limit:Tidx@host delta:Tidx@host", _infer_range, checked(_range),
    types={"Tidx": REAL - {as_dtype("uint8")}}, gradient=_range_gradient, flops=1,
)  # fmt: skip


def _infer_linspace(site: Site) -> TensorSpec:
    for index in range(3):
        site.require_rank(index, 0)
    if (count := site.value(2)) is not None and count < 1:
        site.fail(f"cannot make {count} numbers. Ask for at least one.")
    return TensorSpec(site.inputs[0].dtype, (count,))


def _linspace(at: Binding, start: Any, stop: Any, count: int) -> Any:
    xp, wide = at.xp, dtype_info(at.dtype).compute
    step = (stop.astype(wide) - start) / max(count - 1, 1)
    result = (xp.arange(count).astype(wide) * step + start).astype(at.dtype, copy=False)
    result[-1], result[0] = stop, start  # exactly, and a lone number is the start
    return result


def _linspace_gradient(at: Forward, dy: Tensor) -> Gradients:
    share = emit("LinSpace", dy.dtype.type(0), 1, at.inputs[2])
    return [emit("Sum", dy * (1 - share), 0), emit("Sum", dy * share, 0)]


define(
    "LinSpace", "So many evenly spaced numbers from start to stop, both included.",
    "start:T stop:T num:Tidx@host", _infer_linspace, checked(_linspace),
    types={"T": FLOAT}, gradient=_linspace_gradient, flops=1,
)  # fmt: skip
