"""Slices. StridedSlice is Python's subscript, encoded as three vectors and five bit masks."""

import operator
from collections.abc import Mapping, Sequence
from typing import Any

from workbench.graph.emit import emit
from workbench.graph.tensor import Tensor
from workbench.ir import attrs
from workbench.ir.dtypes import INDEX, Array, as_dtype
from workbench.ir.node import TensorSpec
from workbench.ir.registry import Binding, Compute, Layout, Site, define
from workbench.ir.shapes import Dims, stretches
from workbench.ops.backward import Forward, Gradients, shape_of, unbroadcast
from workbench.ops.sources import shape_input

MASKS = ("begin_mask", "end_mask", "ellipsis_mask", "new_axis_mask", "shrink_axis_mask")
_MASK_ATTRS = dict.fromkeys(MASKS, attrs.integer(0))


def encode_subscript(key: Sequence[Any]) -> tuple[list[int], list[int], list[int], dict[str, int]]:
    """Begin, end, strides and masks for a subscript of ints, slices, None and `...`."""
    begin, end, strides = [0] * len(key), [0] * len(key), [1] * len(key)
    masks = dict.fromkeys(MASKS, 0)
    for i, item in enumerate(key):
        if item is Ellipsis or item is None:
            masks["new_axis_mask" if item is None else "ellipsis_mask"] |= 1 << i
        elif isinstance(item, slice):
            begin[i], end[i] = item.start or 0, item.stop or 0
            strides[i] = 1 if item.step is None else item.step
            masks["begin_mask"] |= (item.start is None) << i
            masks["end_mask"] |= (item.stop is None) << i
        else:
            begin[i], end[i] = item, item + 1
            masks["shrink_axis_mask"] |= 1 << i
    return begin, end, strides, masks


def decode_subscript(
    begin: list[int], end: list[int], strides: list[int], masks: Mapping[str, int]
) -> tuple[Any, ...]:
    if not len(begin) == len(end) == len(strides):
        raise ValueError("begin, end and strides differ in length")
    key: list[Any] = []
    for i, (start, stop, step) in enumerate(zip(begin, end, strides, strict=True)):
        open_start, open_stop, ellipsis, new_axis, shrink = (masks[m] >> i & 1 for m in MASKS)
        if ellipsis or new_axis:
            key.append(Ellipsis if ellipsis else None)
        elif shrink:
            key.append(start)
        else:
            key.append(slice(None if open_start else start, None if open_stop else stop, step))
    return tuple(key)


def _sliced_shape(shape: Dims, key: tuple[Any, ...]) -> Dims:
    skipped = len(shape) - sum(item is not None and item is not Ellipsis for item in key)
    if skipped < 0:
        raise ValueError(f"it has {len(shape)} axes, and {len(shape) - skipped} are indexed")
    if key.count(Ellipsis) > 1:
        raise ValueError("a subscript can hold only one ...")
    sizes, dims = iter(shape), list[int | None]()
    for item in key if Ellipsis in key else (*key, Ellipsis):
        if item is Ellipsis:
            dims += [next(sizes) for _ in range(skipped)]
        elif item is None:
            dims.append(1)
        elif isinstance(item, slice):
            size = next(sizes)
            length = len(range(size or 0)[item])
            dims.append(None if size is None else length)
        elif (size := next(sizes)) is not None and not -size <= item < size:
            raise ValueError(f"index {item} is outside an axis of size {size}")
    return tuple(dims)


def cut_layout(layout: Layout, before: Dims, after: Dims) -> Layout:
    """A cut along the first axis keeps whole rows. Any other leaves gaps."""
    return layout if after[1:] == before[len(before) - len(after) + 1 :] else "gapped"


def _strided_layout(layout: Layout, before: Dims, after: Dims) -> Layout | None:
    return cut_layout(layout, before, after) if after else None  # NumPy's scalars are copies


def _infer_strided_slice(site: Site) -> TensorSpec:
    for index in (1, 2, 3):
        site.require_rank(index, 1)
    (dtype, shape), (begin, end, strides) = site.inputs[0], map(site.value, (1, 2, 3))
    if shape is None or None in (begin, end, strides):
        return TensorSpec(dtype, None)
    try:
        key = decode_subscript(begin, end, strides, site.attrs)
        return TensorSpec(dtype, _sliced_shape(shape, key))
    except ValueError as error:
        site.fail(f"cannot slice {site.describe(0)}: {error}.")


def _key(at: Binding, *subscript: Array) -> tuple[Any, ...]:
    begin, end, strides = (vector.tolist() for vector in subscript)
    return decode_subscript(begin, end, strides, at.attrs)


def _same_slice(op: str, at: Forward, first: Any, *last: Any) -> Any:
    """Another of the three ops, on the forward node's subscript."""
    return at.emit(op, first, *at.inputs[1:4], *last)


def _strided_slice_gradient(at: Forward, dy: Tensor) -> Gradients:
    shape = shape_of(at.inputs[0])
    shape = shape.astype(at.attrs["Index"]) if isinstance(shape, Tensor) else shape
    return [_same_slice("StridedSliceGrad", at, shape, dy)]


define(
    "StridedSlice", "x[begin:end:stride, ...].",
    "input:T begin:Index@host end:Index@host strides:Index@host", _infer_strided_slice,
    lambda at, *subscript: operator.itemgetter(_key(at, *subscript)),
    types={"Index": INDEX | {as_dtype("int16")}}, attrs=_MASK_ATTRS,
    gradient=_strided_slice_gradient, flow="picks", result="view", fusable=True, carries="some",
    view_layout=_strided_layout,
)  # fmt: skip


def _infer_slice_update(site: Site) -> TensorSpec:
    hole, value = _infer_strided_slice(site).shape, site.inputs[4].shape
    if not stretches(value, hole):
        site.fail(f"cannot put {site.describe(4)} into a slice of shape {hole}.")
    return site.inputs[0]


def _slice_update(at: Binding, *subscript: Array) -> Compute:
    key = _key(at, *subscript)

    def update(x: Any, value: Any) -> Any:
        result = at.xp.array(x)
        result[key] = value
        return result

    return update


def _slice_into_zeros(at: Binding, shape: Array, *subscript: Array) -> Compute:
    key = _key(at, *subscript)

    def spread(dy: Any) -> Any:
        result = at.xp.zeros(tuple(shape.tolist()), at.dtype)
        result[key] = dy
        return result

    return spread


def _slice_update_gradient(at: Forward, dy: Tensor) -> Gradients:
    inside = unbroadcast(_same_slice("StridedSlice", at, dy), at.inputs[4])
    return [_same_slice(at.node.op, at, dy, 0), None, None, None, inside]


define(
    "TensorStridedSliceUpdate", "A copy of x, after x[begin:end:stride, ...] = value.",
    "input:T begin:Index@host end:Index@host strides:Index@host value:T", _infer_slice_update,
    _slice_update,
    attrs=_MASK_ATTRS, gradient=_slice_update_gradient, flow="picks", flops=0,
)  # fmt: skip
define(
    "StridedSliceGrad", "Zeros of a shape, with dy at [begin:end:stride, ...].",
    "shape:Index@host begin:Index@host end:Index@host strides:Index@host dy:T",
    lambda site: TensorSpec(site.inputs[4].dtype, shape_input(site, 0)), _slice_into_zeros,
    attrs=_MASK_ATTRS,
    gradient=lambda at, dy: [None, None, None, None, _same_slice("StridedSlice", at, dy)],
    flow="moves", flops=0,
)  # fmt: skip


def _block(shape: Dims, begin: list[int], size: list[int]) -> tuple[slice, ...]:
    if not len(shape) == len(begin) == len(size):
        raise ValueError("begin and size need one entry per axis")
    for limit, start, length in zip(shape, begin, size, strict=True):
        if start < 0 or length < -1 or (limit is not None and start + max(length, 0) > limit):
            raise ValueError(f"a block of size {size} at {begin} does not lie inside it")
    return tuple(slice(i, None if n == -1 else i + n) for i, n in zip(begin, size, strict=True))


def _infer_slice(site: Site) -> TensorSpec:
    site.require_rank(1, 1)
    site.require_rank(2, 1)
    (dtype, shape), begin, size = site.inputs[0], site.value(1), site.value(2)
    if shape is None or begin is None or size is None:
        return TensorSpec(dtype, None if shape is None else (None,) * len(shape))
    try:
        rest = _sliced_shape(shape, _block(shape, begin, size))
    except ValueError as error:
        site.fail(f"cannot slice {site.describe(0)}: {error}.")
    return TensorSpec(dtype, tuple(r if n == -1 else n for n, r in zip(size, rest, strict=True)))


def _slice_gradient(at: Forward, dy: Tensor) -> Gradients:
    x, begin, _ = at.inputs
    whole, part = (emit("Shape", tensor, out_type=begin.dtype) for tensor in (x, dy))
    return [emit("StridedSliceGrad", whole, begin, begin + part, emit("OnesLike", begin), dy)]


define(
    "Slice", "A block, given by its corner and size. A size of -1 reaches the end.",
    "input:T begin:Index@host size:Index@host", _infer_slice,
    lambda at, begin, size: lambda x: x[_block(x.shape, begin.tolist(), size.tolist())],
    gradient=_slice_gradient, flow="picks", result="view", fusable=True, carries="some",
    view_layout=cut_layout,
)  # fmt: skip
