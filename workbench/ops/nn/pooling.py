"""Pooling: the largest or the mean value in each window. Padding never takes part."""

import functools
import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any

from workbench.graph.tensor import Tensor
from workbench.ir import attrs
from workbench.ir.dtypes import FLOAT, REAL
from workbench.ir.node import TensorSpec
from workbench.ir.registry import Binding, Compute, Site, Sizes, define
from workbench.ir.shapes import Dims, Shape
from workbench.ops.backward import Forward, Gradients, shape_of
from workbench.ops.kernels import agreed, checked, of_rank, widened
from workbench.ops.nn import images
from workbench.ops.nn.images import Slides, add_to_windows, interior, pad, per_axis, windows
from workbench.ops.reductions import extreme_value
from workbench.ops.sources import shape_input

_FEW_TAPS = 32  # up to here, one ufunc call per tap is quicker than a reduction over short axes


def _pooled_shape(site: Site, image: Shape) -> Dims:
    given, layout = site.attrs, site.attrs["data_format"]
    images.channels_are_first(layout)
    batch, *rest = images.channels_last(of_rank(image, 4, "the image"), layout)
    taps, strides = per_axis(given, "ksize"), per_axis(given, "strides")
    if taps[0] != 1 or strides[0] != 1:
        raise NotImplementedError("pooling across the batch: its ksize and stride must be 1")
    tiles_channels = taps == strides == (1, 1, 1, taps[3]) and not (rest[2] or 0) % taps[3]
    if (taps[3], strides[3]) != (1, 1) and not (site.op == "MaxPool" and tiles_channels):
        raise NotImplementedError(
            "this pooling across channels. Only MaxPool has it, with a ksize that is 1 in space, "
            "divides the channels and equals the strides"
        )
    if any(max(pair) >= n for pair, n in zip(images.explicit_paddings(given), taps, strict=True)):
        raise ValueError("each of explicit_paddings must be smaller than the window")
    return images.in_format((batch, *images.count_stops(given, tuple(rest), taps[1:])), layout)


def _slides(at: Binding, image: Sequence[int]) -> Slides:
    """One for each of the image's axes, so that no layout needs a transpose."""
    layout = at.attrs["data_format"]
    pairs = zip(images.channels_last(image, layout), per_axis(at.attrs, "ksize"), strict=True)
    slides = [
        images.slide(at.attrs, axis, length, taps) for axis, (length, taps) in enumerate(pairs)
    ]
    return dict(enumerate(images.in_format(slides, layout)))


def _over_taps(view: Any, ufunc: Compute, reduction: Compute) -> Any:
    taps = view.shape[:4]
    if 1 < math.prod(taps) <= _FEW_TAPS:
        return functools.reduce(ufunc, (view[tap] for tap in itertools.product(*map(range, taps))))
    return reduction(view, axis=(0, 1, 2, 3))


def _coverage(xp: Any, slides: Slides, dtype: Any) -> Any:
    """Windows that see 1 in the image and 0 in the padding. They broadcast along unpadded axes."""
    slides = {
        axis: s if s.padded > s.length else s._replace(length=s.reach) for axis, s in slides.items()
    }
    ones = xp.full(tuple(s.length for s in slides.values()), 1, dtype)
    return windows(xp, pad(xp, ones, slides), slides)


def _lowest_padded_windows(xp: Any, x: Any, slides: Slides) -> Any:
    return windows(xp, pad(xp, x, slides, extreme_value(x.dtype, largest=False)), slides)


@checked
def _max_pool(at: Binding, x: Any) -> Any:
    view = _lowest_padded_windows(at.xp, x, _slides(at, x.shape))
    return _over_taps(view, at.xp.maximum, at.xp.max)


def _winners(xp: Any, x: Any, slides: Slides) -> Iterator[tuple[tuple[Any, ...], Any]]:
    """Each block of the windows, with a mask of the first tap that holds its window's maximum."""
    view = _lowest_padded_windows(xp, x, slides)
    inside = xp.broadcast_to(_coverage(xp, slides, bool), view.shape)
    taps, count = view.shape[:4], math.prod(view.shape[:4])
    # CuPy converts a range's step to its dtype, so an unsigned one cannot count down.
    priority = count - xp.arange(count, dtype="uint8" if count < 256 else "int64")
    for block in images.blocks(view.shape[4:], count):
        seen = view[..., *block].copy()
        tied = xp.logical_or(xp.equal(seen, _over_taps(seen, xp.maximum, xp.max)), xp.isnan(seen))
        claims = xp.logical_and(tied, inside[..., *block]) * priority.reshape((*taps, 1, 1, 1, 1))
        yield (..., *block), xp.equal(claims, _over_taps(claims, xp.maximum, xp.max))


@widened
@checked
def _max_pool_grad(at: Binding, x: Any, y: Any, dy: Any) -> Any:
    xp, zero = at.xp, at.dtype.type(0)
    slides = _slides(at, x.shape)
    dx = xp.zeros(images.padded_shape(x.shape, slides), dy.dtype)
    view = windows(xp, dx, slides)
    for block, won in _winners(xp, x, slides):
        add_to_windows(view[block], xp.where(won, dy[block], zero), slides)
    return interior(dx, slides)


@checked
def _max_pool_grad_grad(at: Binding, x: Any, y: Any, d_dx: Any) -> Any:
    xp, zero = at.xp, at.dtype.type(0)
    slides, picked = _slides(at, x.shape), xp.empty(y.shape, y.dtype)
    view = windows(xp, pad(xp, d_dx, slides), slides)
    for block, won in _winners(xp, x, slides):
        picked[block] = _over_taps(xp.where(won, view[block], zero), xp.add, xp.sum)
    return picked


@widened
@checked
def _avg_pool(at: Binding, x: Any) -> Any:
    xp, slides = at.xp, _slides(at, x.shape)
    totals = _over_taps(windows(xp, pad(xp, x, slides), slides), xp.add, xp.sum)
    return totals / _over_taps(_coverage(xp, slides, x.dtype), xp.add, xp.sum)


@widened
@checked
def _avg_pool_grad(at: Binding, image: list[int], dy: Any) -> Any:
    xp, slides = at.xp, _slides(at, image)
    dx = xp.zeros(images.padded_shape(image, slides), dy.dtype)
    view = windows(xp, dx, slides)
    shares = dy / _over_taps(_coverage(xp, slides, dy.dtype), xp.add, xp.sum)
    add_to_windows(view, xp.broadcast_to(shares, view.shape), slides)
    return interior(dx, slides)


def _infer_pool(site: Site) -> TensorSpec:
    dtype, image = site.inputs[0]
    return TensorSpec(dtype, _pooled_shape(site, image))


def _infer_pool_grad(site: Site) -> TensorSpec:
    image = shape_input(site, 0) if site.op == "AvgPoolGrad" else site.inputs[0].shape
    for pooled in site.inputs[1:]:
        agreed(pooled.shape, _pooled_shape(site, image), "the pooled image")
    return TensorSpec(site.inputs[1].dtype, image or (None,) * 4)


def _infer_pool_grad_grad(site: Site) -> TensorSpec:
    x, y, d_dx = site.inputs
    pooled = _pooled_shape(site, agreed(d_dx.shape, x.shape, "the gradient"))
    return TensorSpec(x.dtype, agreed(y.shape, pooled, "the pooled image"))


def _pool_flops(at: Sizes) -> int:
    return at.results * int(math.prod(at.attrs["ksize"]))


def _pool_grad_flops(at: Sizes) -> int:
    return at.count(-1) * int(math.prod(at.attrs["ksize"]))


def _padded(at: Sizes, image: tuple[int, ...]) -> int:
    return images.padded_elements(at.attrs, image, per_axis(at.attrs, "ksize")[1:-1])


def _pool_scratch(at: Sizes) -> int:
    return _padded(at, at.inputs[0]) + at.results


def _max_pool_grad_scratch(at: Sizes) -> int:
    """For a block of windows: their copy, three masks, and the gradient of the winners."""
    taps = math.prod(per_axis(at.attrs, "ksize")[1:-1])
    return _padded(at, at.inputs[0]) + 3 * images.block_stops(at.inputs[1], taps) * taps


def _avg_pool_grad_scratch(at: Sizes) -> int:
    """Each window's share. The result is a view of the padded image."""
    return max(_padded(at, at.output) - at.results, 0) + at.count(1)


def _max_pool_grad_gradient(at: Forward, dy: Tensor) -> Gradients:
    if at.attrs["padding"] == "EXPLICIT":
        at.refuse("MaxPoolGradGrad has no explicit padding. Use SAME or VALID")
    other = "MaxPoolGradGrad" if at.node.op == "MaxPoolGrad" else "MaxPoolGrad"
    return [None, None, at.emit(other, *at.inputs[:2], dy)]


_PLAIN = {
    "ksize": attrs.integers(),
    "strides": attrs.integers(),
    "padding": attrs.choice("SAME", "VALID"),
    "data_format": attrs.data_format("NHWC", "NCHW"),
}
_EXPLICIT = _PLAIN | {
    "padding": attrs.choice("SAME", "VALID", "EXPLICIT"),
    "explicit_paddings": attrs.integers(()),
}

define(
    "MaxPool", "The largest value in each window.", "input:T", _infer_pool, _max_pool,
    types={"T": REAL},
    attrs=_EXPLICIT | {"data_format": attrs.data_format("NHWC", "NCHW", "NCHW_VECT_C")},
    gradient=lambda at, dy: [at.emit("MaxPoolGrad", at.inputs[0], at.output, dy)],
    flops=_pool_flops, scratch=_pool_scratch,
)  # fmt: skip
define(
    "MaxPoolGrad", "The gradient of MaxPool: each window's goes to its first largest value.",
    "orig_input:T orig_output:T grad:T", _infer_pool_grad, _max_pool_grad,
    types={"T": REAL}, attrs=_EXPLICIT,
    gradient=_max_pool_grad_gradient, flops=_pool_grad_flops, scratch=_max_pool_grad_scratch,
)  # fmt: skip
define(
    "MaxPoolGradGrad",
    "The gradient of MaxPoolGrad: picks from `grad` what MaxPool picked from its input.",
    "orig_input:T orig_output:T grad:T", _infer_pool_grad_grad, _max_pool_grad_grad,
    types={"T": REAL}, attrs=_PLAIN, gradient=_max_pool_grad_gradient, flops=_pool_flops,
)  # fmt: skip
define(
    "AvgPool", "The mean of each window, not counting padding.", "value:T", _infer_pool, _avg_pool,
    types={"T": FLOAT}, attrs=_PLAIN,
    gradient=lambda at, dy: [at.emit("AvgPoolGrad", shape_of(at.inputs[0]), dy)],
    flops=_pool_flops, scratch=_pool_scratch,
)  # fmt: skip
define(
    "AvgPoolGrad", "The gradient of AvgPool: each window's is shared evenly.",
    "orig_input_shape:int32@host grad:T", _infer_pool_grad, _avg_pool_grad,
    types={"T": FLOAT}, attrs=_PLAIN,
    gradient=lambda at, dy: [None, at.emit("AvgPool", dy)], flops=_pool_grad_flops,
    scratch=_avg_pool_grad_scratch,
)  # fmt: skip
