"""Ops that rearrange elements: reshaping, transposing, broadcasting and joining."""

import math
import operator
from typing import Any

import numpy as np

from workbench.graph.emit import emit
from workbench.graph.tensor import Tensor
from workbench.ir import attrs
from workbench.ir.dtypes import INDEX, Array
from workbench.ir.node import TensorSpec
from workbench.ir.registry import Binding, Compute, Layout, Site, Traits, define
from workbench.ir.shapes import Dims, Shape, along, compatible, element_count, merge, stretches
from workbench.ops.backward import Forward, Gradients, shaped_like, unbroadcast
from workbench.ops.sources import shape_input

_VIEW: Traits = {"flow": "moves", "result": "view", "carries": "all", "fusable": True}
"""Of an op that only looks at its input's elements in another way."""
VIEW_IF_UNCHANGED: Traits = {"flops": 0, "traffic": "all", "result": "view"}
"""Of an op that copies them, unless it has nothing to do."""
VIEW_IF_UNCHANGED["view_layout"] = lambda layout, before, after: layout if before == after else None


def _missing_size(shape: Dims, sizes: list[int]) -> int:
    """What -1 stands for. Beside a 0, the sizes of 0 are left out of both shapes."""
    count = math.prod(size or int(0 in sizes) for size in shape)
    return count // math.prod(size for size in sizes if size > 0)


def _infer_reshape(site: Site) -> TensorSpec:
    site.require_rank(1, 1)
    (dtype, shape), sizes = site.inputs[0], site.value(1)
    if sizes is None:
        return TensorSpec(dtype, shape_input(site, 1))
    if sizes.count(-1) > 1 or min(sizes, default=0) < -1:
        site.fail(f"cannot work out the shape {sizes}: one size may be -1, and no other negative.")
    count = element_count(shape)
    rest = None if shape is None or count is None else _missing_size(shape, sizes)
    result = tuple(rest if size == -1 else size for size in sizes)
    if count is not None and count != element_count(result):
        site.fail(f"cannot fit the {count} elements of {site.describe(0)} into {tuple(sizes)}.")
    return TensorSpec(dtype, result)


def _reshape(at: Binding, shape: Array) -> Compute:
    sizes = shape.tolist()
    if min(sizes, default=0) < -1:
        raise ValueError(f"no size may be below -1, as in {sizes}")
    if 0 in sizes:  # NumPy cannot work out a -1 beside a 0
        return lambda x: x.reshape([_missing_size(x.shape, sizes) if n < 0 else n for n in sizes])
    return operator.methodcaller("reshape", tuple(sizes))


def _reshaped_layout(layout: Layout, before: Dims, after: Dims) -> Layout | None:
    same_axes = [n for n in before if n != 1] == [n for n in after if n != 1]
    return layout if layout == "dense" or same_axes else None


def _reshape_gradient(at: Forward, dy: Tensor) -> Gradients:
    return [shaped_like(dy, at.inputs[0])]


define(
    "Reshape", "The same elements in another shape.",
    "input:T shape:Tshape@host", _infer_reshape, _reshape,
    gradient=_reshape_gradient, view_layout=_reshaped_layout, **_VIEW,
)  # fmt: skip


def _infer_transpose(site: Site) -> TensorSpec:
    site.require_rank(1, 1)
    (dtype, shape), order = site.inputs[0], site.value(1)
    if order is None:
        return TensorSpec(dtype, None if shape is None else (None,) * len(shape))
    dims = (None,) * len(order) if shape is None else shape
    if sorted(site.axis(axis, len(dims)) for axis in order) != list(range(len(dims))):
        site.fail(f"needs each axis of {site.describe(0)} once, not {order}.")
    return TensorSpec(dtype, tuple(dims[axis] for axis in order))


def _transpose(at: Binding, perm: Array) -> Compute:
    order = tuple(perm.tolist())
    return lambda x: x.transpose(order)


def _transposed_layout(layout: Layout, before: Dims, after: Dims) -> Layout:
    return "permuted" if layout == "dense" and sum(n != 1 for n in after) > 1 else layout


def _transpose_gradient(at: Forward, dy: Tensor) -> Gradients:
    order = at.value(1)
    return [dy.transpose(np.argsort([axis % len(order) for axis in order]).tolist())]


define(
    "Transpose", "The axes in another order.",
    "input:T perm:Tperm@host", _infer_transpose, _transpose,
    gradient=_transpose_gradient, view_layout=_transposed_layout, **_VIEW,
)  # fmt: skip


def _with_new_axis(site: Site, shape: Shape, axis: int | None, size: int) -> Shape:
    if shape is None or axis is None:
        return None if shape is None else (None,) * (len(shape) + 1)
    axis = site.axis(axis, len(shape) + 1)
    return (*shape[:axis], size, *shape[axis:])


def _infer_expand_dims(site: Site) -> TensorSpec:
    if element_count(site.inputs[1].shape) not in (1, None):
        site.fail(f"adds one axis, so it needs one number, not {site.describe(1)}.")
    (dtype, shape), axis = site.inputs[0], site.value(1)
    axis = None if axis is None else np.asarray(axis).item()
    return TensorSpec(dtype, _with_new_axis(site, shape, axis, 1))


define(
    "ExpandDims", "Adds an axis of size 1.",
    "input:T dim:Tdim@host", _infer_expand_dims,
    lambda at, dim: lambda x: at.xp.expand_dims(x, dim.item()),
    gradient=_reshape_gradient, **_VIEW,
)  # fmt: skip


def _infer_broadcast_to(site: Site) -> TensorSpec:
    (dtype, shape), target = site.inputs[0], shape_input(site, 1)
    if not stretches(shape, target):
        site.fail(f"cannot stretch {site.describe(0)} to {target}: only sizes of 1 can grow.")
    return TensorSpec(dtype, target)


define(
    "BroadcastTo", "Repeats a tensor to fill a shape.",
    "input:T shape:Tidx@host", _infer_broadcast_to,
    lambda at, shape: lambda x: at.xp.broadcast_to(x, tuple(shape.tolist())).copy(),
    gradient=lambda at, dy: [unbroadcast(dy, at.inputs[0])], flow="moves", flops=0, carries="all",
    fusable=True,
)  # fmt: skip


def _infer_squeeze(site: Site) -> TensorSpec:
    (dtype, shape), chosen = site.inputs[0], site.attrs["squeeze_dims"]
    if shape is None or (not chosen and None in shape):
        return TensorSpec(dtype, None)
    axes = {site.axis(axis, len(shape)) for axis in chosen}
    if any(shape[axis] not in (1, None) for axis in axes):
        site.fail(f"can only drop axes of size 1, not axes {chosen} of {site.describe(0)}.")
    kept = (n for i, n in enumerate(shape) if (i not in axes if chosen else n != 1))
    return TensorSpec(dtype, tuple(kept))


define(
    "Squeeze", "Drops the chosen axes of size 1, or all of them.",
    "input:T", _infer_squeeze, lambda at: lambda x: x.squeeze(at.attrs["squeeze_dims"] or None),
    attrs={"squeeze_dims": attrs.integers(())}, gradient=_reshape_gradient, **_VIEW,
)  # fmt: skip


def _common_shape(site: Site, shapes: list[Shape], rule: str) -> Shape:
    common: Shape = None
    for index, shape in enumerate(shapes):
        if not compatible(common, shape):
            site.fail(f"cannot join {site.describe(0)} and {site.describe(index)}: {rule}.")
        common = merge(common, shape)
    return common


def _infer_concat(site: Site) -> TensorSpec:
    *parts, _ = site.inputs
    site.require_rank(len(parts), 0)
    dtype, axis = parts[0].dtype, site.value(len(parts))
    shapes = [part.shape for part in parts]
    ranks = [None if shape is None else (None,) * len(shape) for shape in shapes]
    blank = _common_shape(site, list(ranks), "their ranks differ")
    if blank is None or axis is None:
        return TensorSpec(dtype, blank)
    axis = site.axis(axis, len(blank))
    dims = [blank if shape is None else shape for shape in shapes]
    others: list[Shape] = [shape[:axis] + shape[axis + 1 :] for shape in dims]
    rest = _common_shape(site, others, f"they may differ only along axis {axis}") or ()
    lengths = [size for shape in dims if (size := shape[axis]) is not None]
    total = sum(lengths) if len(lengths) == len(parts) else None
    return TensorSpec(dtype, (*rest[:axis], total, *rest[axis:]))


def _concat_gradient(at: Forward, dy: Tensor) -> Gradients:
    *parts, _ = at.inputs
    axis = at.value(len(parts)) % at.rank(0)
    lengths = [part.shape and part.shape[axis] for part in parts]
    if None in lengths:
        lengths = emit("Pack", *(emit("Shape", part)[axis] for part in parts))
    pieces = emit("SplitV", dy, lengths, axis, num_split=len(parts))
    return pieces if isinstance(pieces, tuple) else [pieces]


define(
    "ConcatV2", "Joins tensors along an axis that they have.",
    "values:N*T axis:Tidx@host", _infer_concat,
    lambda at, axis: lambda *parts: at.xp.concatenate(parts, axis.item()),
    gradient=_concat_gradient, flow="moves", flops=0,
)  # fmt: skip


def _infer_pack(site: Site) -> TensorSpec:
    shape = _common_shape(site, [spec.shape for spec in site.inputs], "their shapes differ")
    stacked = _with_new_axis(site, shape, site.attrs["axis"], len(site.inputs))
    return TensorSpec(site.inputs[0].dtype, stacked)


define(
    "Pack", "Stacks tensors along a new axis.",
    "values:N*T", _infer_pack, lambda at: lambda *parts: at.xp.stack(parts, at.attrs["axis"]),
    attrs={"axis": attrs.integer(0)},
    gradient=lambda at, dy: [dy[along(at.attrs["axis"], index)] for index in range(len(at.inputs))],
    flow="moves", flops=0,
)  # fmt: skip


def _broadcast_axes(at: Binding, first: Array, second: Array) -> Compute:
    full = np.broadcast_shapes(tuple(first), tuple(second))

    def axes(shape: Array) -> Any:
        padded = [1] * (len(full) - len(shape)) + shape.tolist()
        found = [] if np.array_equal(first, second) else [i for i, n in enumerate(padded) if n == 1]
        return at.xp.array(found, at.dtype)

    return lambda: (axes(first), axes(second))


define(
    "BroadcastGradientArgs",
    "For two shapes, the axes along which each is stretched when they broadcast.",
    "s0:T@host s1:T@host", lambda site: (TensorSpec(site.inputs[0].dtype, (None,)),) * 2,
    _broadcast_axes,
    types={"T": INDEX}, flops=0,
)  # fmt: skip
