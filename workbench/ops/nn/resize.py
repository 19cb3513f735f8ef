"""Ops that change an image's resolution.

The first four cut space into blocks, and move the position within a block to another axis. Each is
a reshape, a transpose and a reshape. They come in inverse pairs, and the gradient of one is the
other. Bilinear resizing interpolates along the width, and then along the height.
"""

import math
from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np

from workbench.graph.emit import emit
from workbench.ir import attrs
from workbench.ir.dtypes import FLOAT, REAL, Array, as_dtype, dtype_info
from workbench.ir.node import TensorSpec
from workbench.ir.registry import Binding, Site, define
from workbench.ir.shapes import Dims, Shape
from workbench.ops.backward import shape_of
from workbench.ops.kernels import agreed, checked, of_rank, per_call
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
from workbench.ops.sources import shape_input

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
    shape = _depth_shape(site.op, site.attrs, image)
    return TensorSpec(dtype, in_format(shape, site.attrs["data_format"]))


@per_call
def _depth_kernel(at: Binding, image: Any) -> Any:
    layout, side = at.attrs["data_format"], at.attrs["block_size"]
    shape, x = _depth_shape(at.node.op, at.attrs, image.shape), to_channels_last(image, layout)
    if at.node.op == "SpaceToDepth":
        split = x.reshape((shape[0], shape[1], side, shape[2], side, x.shape[3]))
    else:
        split = x.reshape((*x.shape[:3], side, side, shape[3]))
    return to_format(split.swapaxes(2, 3).reshape(shape), layout)


def _depth_op(name: str, summary: str, inverse: str) -> None:
    layouts = attrs.data_format("NHWC", "NCHW", "NCHW_VECT_C")
    define(
        name, summary, "input:T", _infer_depth, _depth_kernel,
        attrs={"block_size": attrs.integer(), "data_format": layouts},
        gradient=lambda at, dy: [at.emit(inverse, dy)], flops=0, traffic="all", result="view",
        fusable=True,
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
    return TensorSpec(dtype, _batch_shape(site.op, shape, block, margins))


def _to_batch_order(count: int, rank: int) -> tuple[int, ...]:
    """From (batch, block, position, block, position, rest) to (positions, batch, blocks, rest)."""
    end = 2 * count + 1
    return (*range(2, end, 2), 0, *range(1, end, 2), *range(end, rank))


@per_call
def _space_to_batch(at: Binding, block: list[int], margins: Margins, x: Any) -> Any:
    shape = _batch_shape(at.node.op, x.shape, block, margins)
    slides = {
        axis: Slide(x.shape[axis], 1, 1, before=before, after=after)
        for axis, (before, after) in enumerate(margins, start=1)
    }
    pairs = [n for pair in zip(shape[1:], block, strict=False) for n in pair]
    split = pad(at.xp, x, slides).reshape((x.shape[0], *pairs, *shape[len(block) + 1 :]))
    return split.transpose(_to_batch_order(len(block), split.ndim)).reshape(shape)


@per_call
def _batch_to_space(at: Binding, block: list[int], margins: Margins, x: Any) -> Any:
    shape: Any = _batch_shape(at.node.op, x.shape, block, margins)
    whole = _batch_shape(at.node.op, x.shape, block, [[0, 0]] * len(block))
    split = x.reshape((*block, shape[0], *x.shape[1:]))
    order = _to_batch_order(len(block), split.ndim)
    joined = split.transpose(tuple(map(order.index, range(split.ndim)))).reshape(whole)
    kept = [slice(skip, skip + n) for (skip, _), n in zip(margins, shape[1:], strict=False)]
    return joined[:, *kept]


def _batch_op(
    name: str, summary: str, margins: str, kernel: Any, inverse: str, **more: Any
) -> None:
    define(
        name, summary,
        f"input:T block_shape:Tblock_shape@host {margins}:T{margins}@host", _infer_batch, kernel,
        gradient=lambda at, dy: [emit(inverse, dy, *at.inputs[1:])], **VIEW_IF_UNCHANGED | more,
    )  # fmt: skip


# The JIT has no code for padding, so only the second is fusable.
_batch_op(
    "SpaceToBatchND", "Pads, and makes a separate image of each position within a block.",
    "paddings", _space_to_batch,
    inverse="BatchToSpaceND",
)  # fmt: skip
_batch_op(
    "BatchToSpaceND", "Interleaves images into blocks, and crops.", "crops", _batch_to_space,
    inverse="SpaceToBatchND", fusable=True,
)  # fmt: skip


_FLOAT32 = as_dtype("float32")
_SETTINGS = {"align_corners": attrs.flag(), "half_pixel_centers": attrs.flag()}


def _resized_shape(given: Mapping[str, Any], images: Shape, size: Shape) -> Dims:
    batch, *old, channels = of_rank(images, 4, "the images")
    if given["align_corners"] and given["half_pixel_centers"]:
        raise ValueError("align_corners and half_pixel_centers exclude each other. Set only one")
    new = (None, None) if size is None else size
    if len(new) != 2 or any(n is not None and n < 1 for n in (*old, *new)):
        raise ValueError("it needs a height and a width above 0, both before and after")
    return batch, *new, channels


def _neighbours(given: Mapping[str, Any], old: int, new: int) -> tuple[Array, Array, Array]:
    """For each new pixel, the old ones on either side, and how far it lies toward the second.

    Positions are float32 as in TensorFlow, since their rounding shows in the result.
    """
    corners = int(given["align_corners"] and new > 1)
    half = np.float32(0.5 if given["half_pixel_centers"] else 0)
    scale = np.float32(old - corners) / np.float32(new - corners)
    position = (np.arange(new, dtype=np.float32) + half) * scale - half
    below, above = (np.clip(f(position), 0, old - 1).astype(np.intp) for f in (np.floor, np.ceil))
    return below, above, position - np.floor(position)


def _infer_resize(site: Site) -> TensorSpec:
    shape = _resized_shape(site.attrs, site.inputs[0].shape, shape_input(site, 1))
    return TensorSpec(_FLOAT32, shape)


@checked
def _resize(at: Binding, images: Any, size: list[int]) -> Any:
    xp = at.xp
    for axis in (2, 1):
        below, above, fraction = _neighbours(at.attrs, images.shape[axis], size[axis - 1])
        first, second = (
            xp.take(images, xp.asarray(pixels), axis=axis).astype(_FLOAT32, copy=False)
            for pixels in (below, above)
        )
        images = first + (second - first) * xp.asarray(fraction.reshape(-1, *[1] * (3 - axis)))
    return images


def _infer_resize_grad(site: Site) -> TensorSpec:
    dy, images = site.inputs
    size = of_rank(dy.shape, 4, "the gradient")[1:3]
    agreed(dy.shape, _resized_shape(site.attrs, images.shape, size), "the gradient")
    return images


@checked
def _resize_grad(at: Binding, dy: Any, images: Any) -> Any:
    """Along one axis, resizing is a product with a matrix. Its gradient uses the transpose."""
    xp, wide = at.xp, dtype_info(at.dtype).compute

    def transposed_weights(old: int, new: int) -> Any:
        below, above, fraction = _neighbours(at.attrs, old, new)
        weights = np.zeros((old, new), wide)
        weights[below, np.arange(new)] += 1 - fraction
        weights[above, np.arange(new)] += fraction
        return xp.asarray(weights)

    (batch, height, width, channels), (rows, columns) = images.shape, dy.shape[1:3]
    by_row = dy.astype(wide, copy=False).reshape((batch, rows, columns * channels))
    by_row = xp.matmul(transposed_weights(height, rows), by_row)
    by_pixel = by_row.reshape((batch, height, columns, channels))
    return xp.matmul(transposed_weights(width, columns), by_pixel).astype(at.dtype, copy=False)


define(
    "ResizeBilinear", "Images at another height and width, as float32.",
    "images:T size:int32@host", _infer_resize, _resize,
    types={"T": REAL}, attrs=_SETTINGS,
    gradient=lambda at, dy: [at.emit("ResizeBilinearGrad", dy, at.inputs[0])], flops=9,
)  # fmt: skip
define(
    "ResizeBilinearGrad", "The gradient of ResizeBilinear.",
    "grads:float32 original_image:T", _infer_resize_grad, _resize_grad,
    types={"T": FLOAT}, attrs=_SETTINGS,
    gradient=lambda at, dy: [at.emit("ResizeBilinear", dy, shape_of(at.inputs[0])[1:3])],
    flops=lambda at: 9 * at.count(0),
)  # fmt: skip
