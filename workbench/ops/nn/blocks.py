"""Ops that cut space into blocks, and move the position within a block to another axis.

Each is a reshape, a transpose and a reshape. They come in inverse pairs, and the gradient of one
is the other.
"""

import math
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

from workbench.graph.emit import emit
from workbench.ir import attrs
from workbench.ir.dtypes import Array
from workbench.ir.node import TensorSpec
from workbench.ir.registry import Binding, Compute, Site, define
from workbench.ir.shapes import Dims, Shape
from workbench.ops.kernels import blaming, of_rank
from workbench.ops.layout import VIEW_IF_UNCHANGED
from workbench.ops.nn.images import (
    Slide,
    channels_are_first,
    channels_last,
    in_format,
    pad,
    to_channels_last,
    to_format,
)

Margins: TypeAlias = list[list[int]]


def _times(size: int | None, factor: int, plus: int = 0) -> int | None:
    return None if size is None else size * factor + plus


def _divided(size: int | None, parts: int, what: str) -> int | None:
    if size is not None and size % parts:
        raise ValueError(f"{what} of {size} is not a multiple of {parts}")
    return None if size is None else size // parts


def _depth_shape(op: str, given: Mapping[str, Any], image: Shape) -> Dims:
    """Channels-last, whatever the image is."""
    layout, side = given["data_format"], given["block_size"]
    channels_are_first(layout)
    if side < 2:
        raise ValueError(f"block_size must be at least 2, not {side}")
    batch, height, width, depth = channels_last(of_rank(image, 4, "the image"), layout)
    if op == "DepthToSpace":
        return batch, _times(height, side), _times(width, side), _divided(depth, side**2, "a depth")
    rows, columns = _divided(height, side, "a height"), _divided(width, side, "a width")
    return batch, rows, columns, _times(depth, side**2)


def _infer_depth(site: Site) -> TensorSpec:
    dtype, image = site.inputs[0]
    with blaming(site):
        shape = _depth_shape(site.op, site.attrs, image)
    return TensorSpec(dtype, in_format(shape, site.attrs["data_format"]))


def _depth_kernel(at: Binding) -> Compute:
    layout, side = at.attrs["data_format"], at.attrs["block_size"]

    def rearrange(image: Any) -> Any:
        shape, x = _depth_shape(at.node.op, at.attrs, image.shape), to_channels_last(image, layout)
        if at.node.op == "SpaceToDepth":
            split = x.reshape((shape[0], shape[1], side, shape[2], side, x.shape[3]))
        else:
            split = x.reshape((*x.shape[:3], side, side, shape[3]))
        return to_format(split.swapaxes(2, 3).reshape(shape), layout)

    return rearrange


def _depth_op(name: str, summary: str, inverse: str) -> None:
    settings = {
        "block_size": attrs.integer(),
        "data_format": attrs.data_format("NHWC", "NCHW", "NCHW_VECT_C"),
    }
    define(
        name, summary, "input:T", _infer_depth, _depth_kernel,
        attrs=settings,
        gradient=lambda at, dy: [emit(inverse, dy, **at.same_attrs(settings))], flops=0,
        traffic="all", result="view", fusable=True,
    )  # fmt: skip


_depth_op("SpaceToDepth", "Moves each square of pixels into one pixel's channels.", "DepthToSpace")
_depth_op("DepthToSpace", "Spreads each pixel's channels over a square of pixels.", "SpaceToDepth")


def _batch_shape(op: str, shape: Dims, block: list[int], margins: Margins) -> Dims:
    if len(shape) <= len(block) or min(block, default=1) < 1:
        raise ValueError(f"the block {block} needs sizes above 0, for axes that follow the batch")
    if len(margins) != len(block) or any(len(pair) != 2 or min(pair) < 0 for pair in margins):
        raise ValueError(f"{margins} must have two sizes per axis of the block, none negative")
    axes = list(zip(shape[1:], block, map(sum, margins), strict=False))
    if op == "SpaceToBatchND":
        batch = _times(shape[0], math.prod(block))
        space = [_divided(_times(n, 1, extra), side, "a padded size") for n, side, extra in axes]
    else:
        batch = _divided(shape[0], math.prod(block), "a batch")
        space = [_times(n, side, -cropped) for n, side, cropped in axes]
        if any(n is not None and n < 0 for n in space):
            raise ValueError(f"the crops {margins} remove more than there is")
    return batch, *space, *shape[len(block) + 1 :]


def _infer_batch(site: Site) -> TensorSpec:
    site.require_rank(1, 1)
    site.require_rank(2, 2)
    (dtype, shape), block, margins = site.inputs[0], site.value(1), site.value(2)
    if shape is None or block is None or margins is None:
        return TensorSpec(dtype, None if shape is None else (None,) * len(shape))
    with blaming(site):
        return TensorSpec(dtype, _batch_shape(site.op, shape, block, margins))


def _to_batch_order(count: int, rank: int) -> tuple[int, ...]:
    """From (batch, block, position, block, position, rest) to (positions, batch, blocks, rest)."""
    end = 2 * count + 1
    return (*range(2, end, 2), 0, *range(1, end, 2), *range(end, rank))


def _space_to_batch(at: Binding, block_shape: Array, paddings: Array) -> Compute:
    block, margins = block_shape.tolist(), paddings.tolist()

    def space_to_batch(x: Any) -> Any:
        shape = _batch_shape(at.node.op, x.shape, block, margins)
        slides = {
            axis: Slide(x.shape[axis], 1, 1, before=before, after=after)
            for axis, (before, after) in enumerate(margins, start=1)
        }
        pairs = [n for pair in zip(shape[1:], block, strict=False) for n in pair]
        split = pad(at.xp, x, slides).reshape((x.shape[0], *pairs, *shape[len(block) + 1 :]))
        return split.transpose(_to_batch_order(len(block), split.ndim)).reshape(shape)

    return space_to_batch


def _batch_to_space(at: Binding, block_shape: Array, crops: Array) -> Compute:
    block, margins = block_shape.tolist(), crops.tolist()

    def batch_to_space(x: Any) -> Any:
        shape = _batch_shape(at.node.op, x.shape, block, margins)
        whole = _batch_shape(at.node.op, x.shape, block, [[0, 0]] * len(block))
        split = x.reshape((*block, shape[0], *x.shape[1:]))
        order = _to_batch_order(len(block), split.ndim)
        joined = split.transpose(tuple(map(order.index, range(split.ndim)))).reshape(whole)
        kept = [slice(skip, skip + n) for (skip, _), n in zip(margins, shape[1:], strict=False)]
        return joined[:, *kept]

    return batch_to_space


def _batch_op(
    name: str, summary: str, margins: str, kernel: Callable[..., Compute], inverse: str
) -> None:
    # The JIT has no code for padding.
    define(
        name, summary,
        f"input:T block_shape:Tblock_shape@host {margins}:T{margins}@host", _infer_batch, kernel,
        gradient=lambda at, dy: [emit(inverse, dy, *at.inputs[1:])], fusable=margins == "crops",
        **VIEW_IF_UNCHANGED,
    )  # fmt: skip


_batch_op(
    "SpaceToBatchND", "Pads, and makes a separate image of each position within a block.",
    "paddings", _space_to_batch,
    inverse="BatchToSpaceND",
)  # fmt: skip
_batch_op(
    "BatchToSpaceND", "Interleaves images into blocks, and crops.",
    "crops", _batch_to_space,
    inverse="SpaceToBatchND",
)  # fmt: skip
