"""Ops that grow a tensor along its axes: with a value, with its mirror image, or with copies."""

from typing import Any

import numpy as np

from workbench.graph.emit import emit
from workbench.graph.tensor import Tensor
from workbench.ir import attrs
from workbench.ir.node import TensorSpec
from workbench.ir.registry import Binding, Site, define
from workbench.ir.shapes import Shape
from workbench.ops.arrays.indexing import ungathered
from workbench.ops.backward import Forward, Gradients, entries, shaped_like, sizes, vector
from workbench.ops.kernels import agreed, checked
from workbench.ops.layout import VIEW_IF_UNCHANGED

_EDGE_SKIPPED = {"REFLECT": 1, "SYMMETRIC": 0}


def _axes_for(site: Site, each: tuple[int, ...]) -> Shape:
    """The first input's shape, given that the second has an entry of shape `each` per axis."""
    shape, operand = site.inputs[0].shape, site.inputs[1].shape
    wanted = (None if shape is None else len(shape), *each)
    agreed(operand, wanted, "the second input, with one entry per axis of the first,")
    if (amounts := site.value(1)) is not None and np.min(amounts, initial=0) < 0:
        site.fail(f"cannot grow by {amounts}: none may be negative. To shrink, take a slice.")
    if shape is None and operand is not None and operand[0] is not None:
        return (None,) * operand[0]
    return shape


def _infer_pad(site: Site) -> TensorSpec:
    dtype, shape, paddings = site.inputs[0].dtype, _axes_for(site, (2,)), site.value(1)
    if site.op == "PadV2":
        site.require_rank(2, 0)
    if shape is None or paddings is None:
        return TensorSpec(dtype, shape and (None,) * len(shape))
    grown = (None if n is None else n + sum(pair) for n, pair in zip(shape, paddings, strict=True))
    return TensorSpec(dtype, tuple(grown))


def _pad(at: Binding, x: Any, paddings: list[list[int]], value: Any = None) -> Any:
    axes = list(zip(x.shape, paddings, strict=True))
    result = at.xp.zeros(tuple(n + sum(pair) for n, pair in axes), at.dtype)
    if value is not None:
        result[...] = value
    result[tuple(slice(before, before + n) for n, (before, _) in axes)] = x
    return result


def _pad_gradient(at: Forward, dy: Tensor) -> Gradients:
    corner = entries(at, 1, 2 * at.rank(0))[::2]
    dx = emit("Slice", dy, vector(corner), vector(sizes(at, 0)))
    border = emit("PadV2", emit("ZerosLike", dx), at.inputs[1], 1)
    return [shaped_like(dx, at.inputs[0]), None, emit("Sum", emit("Reshape", dy * border, [-1]), 0)]


def _infer_mirror_pad(site: Site) -> TensorSpec:
    if (mode := site.attrs["mode"]) not in _EDGE_SKIPPED:
        site.fail(f"has no mode {mode!r}. Use 'REFLECT' or 'SYMMETRIC'.")
    result = _infer_pad(site)
    for size, pair in zip(site.inputs[0].shape or (), site.value(1) or (), strict=False):
        if size is not None and max(pair) > (limit := max(size - _EDGE_SKIPPED[mode], 0)):
            site.fail(
                f"cannot pad {site.describe(0)} by {pair}: in mode {mode}, an axis of size {size} "
                f"has only {limit} elements to mirror."
            )
    return result


def _mirror_pad(at: Binding, x: Any, paddings: list[list[int]]) -> Any:
    for axis, (before, after) in enumerate(paddings):
        if before or after:
            sources = np.pad(np.arange(x.shape[axis]), (before, after), at.attrs["mode"].lower())
            x = at.xp.take(x, at.xp.asarray(sources), axis=axis)
    return x


def _mirror_pad_gradient(at: Forward, dy: Tensor) -> Gradients:
    """Along each axis, this op gathers at the positions that padding 0, 1, 2, ... gives."""
    shape, amounts = sizes(at, 0), entries(at, 1, 2 * at.rank(0))
    for axis, size in enumerate(shape):
        pair = vector(amounts[2 * axis : 2 * axis + 2])
        if type(pair) is Tensor or any(pair):
            paddings = emit("Reshape", pair, [1, 2]) if type(pair) is Tensor else [pair]
            sources = at.emit("MirrorPad", emit("Range", 0, size, 1), paddings)
            dy = ungathered(dy, sources, 1, shape, axis)
    return [shaped_like(dy, at.inputs[0])]


_INPUTS = "input:T paddings:Tpaddings@host"
define(
    "Pad", "Adds zeros around each axis.", _INPUTS, _infer_pad, checked(_pad),
    gradient=_pad_gradient, flow="moves", flops=0,
)  # fmt: skip
define(
    "PadV2", "Adds one value around each axis.",
    f"{_INPUTS} constant_values:T", _infer_pad, checked(_pad),
    gradient=_pad_gradient, flow="moves", flops=0,
)  # fmt: skip
define(
    "MirrorPad",
    "Extends each axis with its mirror image. Mode SYMMETRIC repeats the edge; REFLECT does not.",
    _INPUTS, _infer_mirror_pad, checked(_mirror_pad),
    attrs={"mode": attrs.text()}, gradient=_mirror_pad_gradient, flow="moves", **VIEW_IF_UNCHANGED,
)  # fmt: skip


def _infer_tile(site: Site) -> TensorSpec:
    dtype, shape, counts = site.inputs[0].dtype, _axes_for(site, ()), site.value(1)
    if shape is None or counts is None:
        return TensorSpec(dtype, shape and (None,) * len(shape))
    grown = (None if n is None else n * count for n, count in zip(shape, counts, strict=True))
    return TensorSpec(dtype, tuple(grown))


def _interleaved(outer: Any, inner: Any) -> tuple[Any, ...]:
    return tuple(size for pair in zip(outer, inner, strict=True) for size in pair)


def _tile(at: Binding, x: Any, counts: list[int]) -> Any:
    spaced = x.reshape(_interleaved([1] * x.ndim, x.shape))
    copies = at.xp.broadcast_to(spaced, _interleaved(counts, x.shape)).copy()
    return copies.reshape(tuple(n * count for n, count in zip(x.shape, counts, strict=True)))


def _tile_gradient(at: Forward, dy: Tensor) -> Gradients:
    rank = at.rank(0)
    copies = emit("Reshape", dy, vector(_interleaved(entries(at, 1, rank), sizes(at, 0))))
    return [shaped_like(emit("Sum", copies, list(range(0, 2 * rank, 2))), at.inputs[0])]


define(
    "Tile", "Repeats a tensor so many times along each axis.",
    "input:T multiples:Tmultiples@host", _infer_tile, checked(_tile),
    gradient=_tile_gradient, flow="moves", flops=0, fusable=True,
)  # fmt: skip
