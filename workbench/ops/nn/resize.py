"""Bilinear resizing: linear interpolation along the width, and then along the height."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from workbench.graph.emit import emit
from workbench.graph.tensor import Tensor
from workbench.ir import attrs
from workbench.ir.dtypes import FLOAT, REAL, Array, as_dtype, dtype_info
from workbench.ir.node import TensorSpec
from workbench.ir.registry import Binding, Compute, Site, define
from workbench.ir.shapes import Dims, Shape
from workbench.ops.backward import Forward, Gradients, shape_of
from workbench.ops.kernels import agreed, blaming, of_rank
from workbench.ops.sources import shape_input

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
    with blaming(site):
        shape = _resized_shape(site.attrs, site.inputs[0].shape, shape_input(site, 1))
    return TensorSpec(_FLOAT32, shape)


def _resize(at: Binding, size: Array) -> Compute:
    xp = at.xp

    def resize(images: Any) -> Any:
        shape: Any = _resized_shape(at.attrs, images.shape, tuple(size.tolist()))
        for axis in (2, 1):
            below, above, fraction = _neighbours(at.attrs, images.shape[axis], shape[axis])
            first, second = (
                xp.take(images, xp.asarray(pixels), axis=axis).astype(_FLOAT32, copy=False)
                for pixels in (below, above)
            )
            images = first + (second - first) * xp.asarray(fraction.reshape(-1, *[1] * (3 - axis)))
        return images

    return resize


def _check_gradient(given: Mapping[str, Any], dy: Shape, images: Shape) -> None:
    size = of_rank(dy, 4, "the gradient")[1:3]
    agreed(dy, _resized_shape(given, images, size), "the gradient")


def _infer_resize_grad(site: Site) -> TensorSpec:
    dy, images = site.inputs
    with blaming(site):
        _check_gradient(site.attrs, dy.shape, images.shape)
    return images


def _resize_grad(at: Binding) -> Compute:
    """Along one axis, resizing is a product with a matrix. Its gradient uses the transpose."""
    xp, wide = at.xp, dtype_info(at.dtype).compute

    def transposed_weights(old: int, new: int) -> Any:
        below, above, fraction = _neighbours(at.attrs, old, new)
        weights = np.zeros((old, new), wide)
        weights[below, np.arange(new)] += 1 - fraction
        weights[above, np.arange(new)] += fraction
        return xp.asarray(weights)

    def resize_grad(dy: Any, images: Any) -> Any:
        _check_gradient(at.attrs, dy.shape, images.shape)
        (batch, height, width, channels), (rows, columns) = images.shape, dy.shape[1:3]
        by_row = dy.astype(wide, copy=False).reshape((batch, rows, columns * channels))
        by_row = xp.matmul(transposed_weights(height, rows), by_row)
        by_pixel = by_row.reshape((batch, height, columns, channels))
        return xp.matmul(transposed_weights(width, columns), by_pixel).astype(at.dtype, copy=False)

    return resize_grad


def _resize_gradient(at: Forward, dy: Tensor) -> Gradients:
    return [emit("ResizeBilinearGrad", dy, at.inputs[0], **at.same_attrs(_SETTINGS))]


def _resize_grad_gradient(at: Forward, dy: Tensor) -> Gradients:
    return [emit("ResizeBilinear", dy, shape_of(at.inputs[0])[1:3], **at.same_attrs(_SETTINGS))]


define(
    "ResizeBilinear", "Images at another height and width, as float32.",
    "images:T size:int32@host", _infer_resize, _resize,
    types={"T": REAL}, attrs=_SETTINGS,
    gradient=_resize_gradient, flops=9,
)  # fmt: skip
define(
    "ResizeBilinearGrad", "The gradient of ResizeBilinear.",
    "grads:float32 original_image:T", _infer_resize_grad, _resize_grad,
    types={"T": FLOAT}, attrs=_SETTINGS,
    gradient=_resize_grad_gradient, flops=lambda at: 9 * at.count(0),
)  # fmt: skip
