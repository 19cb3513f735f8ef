"""Convolutions: plain, grouped and depthwise, each with the two ops that make its gradient.

A filter's axes are space, input channels, output channels. An image with more channels than the
filter reads is cut into groups. In a depthwise convolution every channel is a group of its own.

SAME padding is never negative. TensorFlow's CPU kernel for Conv3D lets it be, when a stride exceeds
the window by 2 or more, and then disagrees with its own gradients and with XLA. We follow those.
"""

import math
from collections.abc import Mapping
from functools import partial
from typing import Any, NamedTuple

from workbench.graph.tensor import Tensor
from workbench.ir import attrs
from workbench.ir.dtypes import FLOAT, DType, as_dtype
from workbench.ir.node import TensorSpec
from workbench.ir.registry import Binding, Site, Sizes, define
from workbench.ir.shapes import Dims, Shape
from workbench.ops.backward import Forward, Gradients, shape_of
from workbench.ops.kernels import agreed, checked, of_rank, widened
from workbench.ops.nn import images
from workbench.ops.nn.images import channels_last, in_format, to_channels_last, to_format
from workbench.ops.nn.patches import Convolution
from workbench.ops.sources import shape_input


class Family(NamedTuple):
    forward: str
    backprop_input: str
    backprop_filter: str
    depthwise: bool = False

    def output_shape(self, given: Mapping[str, Any], image: Shape, filter: Shape) -> Dims:
        layout = given["data_format"]
        images.explicit_paddings(given)
        for name in ("strides", "dilations"):
            if (steps := images.per_axis(given, name))[0] != 1 or steps[-1] != 1:
                raise NotImplementedError(f"{name} {given[name]}: those of N and C must be 1")
        batch, *space, channels = channels_last(of_rank(image, len(layout), "the image"), layout)
        *taps, ins, outs = of_rank(filter, len(layout), "the filter")
        if 0 in taps:
            raise ValueError("the filter's window is empty")
        if channels is not None and ins is not None and channels != ins:
            if self.depthwise or not ins or not channels or channels % ins:
                raise ValueError(
                    f"the filter reads {ins} channels, and the image has {channels}. A filter's "
                    f"last two axes are its input and output channels, and the image is {layout}"
                )
            if outs is not None and outs % (groups := channels // ins):
                raise ValueError(f"{groups} groups cannot share the filter's {outs} outputs evenly")
        if self.depthwise:
            outs = None if ins is None or outs is None else ins * outs
        return in_format(
            (batch, *images.count_stops(given, tuple(space), tuple(taps)), outs), layout
        )

    def plan(self, at: Binding, image: Any, filter: Any) -> Convolution:
        batch, *space, channels = channels_last(image, at.attrs["data_format"])
        *taps, ins, outs = filter
        slides = tuple(images.slide(at.attrs, i + 1, space[i], taps[i]) for i in range(len(space)))
        if self.depthwise:
            return Convolution(at.xp, batch, slides, channels, 1, outs)
        groups = channels // ins if ins else 1
        return Convolution(at.xp, batch, slides, groups, ins, outs // groups)

    def infer(self, site: Site) -> TensorSpec:
        """A gradient's op is given the sizes of its result, in place of that image or filter."""
        shapes = [spec.shape for spec in site.inputs]
        if site.op == self.forward:
            return TensorSpec(site.attrs["T"], self.output_shape(site.attrs, *shapes))
        image, filter, dy = shapes
        if site.op == self.backprop_input:
            result = image = _image_shape(site.attrs, shape_input(site, 0), filter, dy)
        else:
            rank = len(site.attrs["data_format"])
            result = filter = of_rank(shape_input(site, 1), rank, "the filter")
        agreed(dy, self.output_shape(site.attrs, image, filter), "the gradient")
        return TensorSpec(site.attrs["T"], result)

    def convolve(self, at: Binding, x: Any, filter: Any) -> Any:
        layout, plan = at.attrs["data_format"], self.plan(at, x.shape, filter.shape)
        return to_format(plan.forward(to_channels_last(x, layout), filter), layout)

    def for_image(self, at: Binding, sizes: list[int], filter: Any, dy: Any) -> Any:
        image = _image_shape(at.attrs, tuple(sizes), filter.shape, dy.shape)
        layout, plan = at.attrs["data_format"], self.plan(at, image, filter.shape)
        return to_format(plan.input_gradient(filter, to_channels_last(dy, layout)), layout)

    def for_filter(self, at: Binding, x: Any, sizes: list[int], dy: Any) -> Any:
        layout, plan = at.attrs["data_format"], self.plan(at, x.shape, sizes)
        found = plan.filter_gradient(to_channels_last(x, layout), to_channels_last(dy, layout))
        return found.reshape(tuple(sizes))

    def _shapes(self, op: str, at: Sizes) -> list[tuple[int, ...]]:
        """Those of the image, the filter and the features. One of the three is `op`'s result."""
        own = (self.backprop_input, self.backprop_filter, self.forward).index(op)
        return [at.output if index == own else at.inputs[index] for index in range(3)]

    def flops(self, op: str, at: Sizes) -> int:
        """Each feature is a dot product over one window. Both gradients do as much."""
        _, filter, y = self._shapes(op, at)
        return 2 * math.prod(y) * math.prod(filter[: -2 if self.depthwise else -1])

    def scratch(self, op: str, at: Sizes) -> int:
        """The padded image, a copy of the filter, and a block's patches and product."""
        (image, filter, y), layout = self._shapes(op, at), at.attrs["data_format"]
        *stops, outs = channels_last(y, layout)
        patch = math.prod(filter[:-2]) * channels_last(image, layout)[-1]
        block = images.block_stops(stops, max(patch, outs))
        padded = images.padded_elements(at.attrs, image, filter[:-2])
        if op == self.backprop_input:  # the result is a view of the padded image
            return max(padded - math.prod(image), 0) + block * patch + math.prod(filter)
        # A block's array is dropped only when the next block's takes its name.
        held = 1 + (block < math.prod(stops))
        per_stop = patch + outs * held if op == self.forward else patch * held
        return padded + block * per_stop + math.prod(filter)

    def gradients(self, at: Forward, d_result: Tensor) -> Gradients:
        """The three ops are the derivatives of one sum, that of dy * convolution(x, filter).

        So the gradient of each is the other two, with `d_result` standing in for its own result.
        """
        own = (self.backprop_input, self.backprop_filter, self.forward).index(at.node.op)
        x, filter, dy = (d_result if index == own else at.inputs[index] for index in range(3))
        found = [
            at.emit(self.backprop_input, shape_of(x), filter, dy),
            at.emit(self.backprop_filter, x, shape_of(filter), dy),
            at.emit(self.forward, x, filter),
        ]
        return [None if index == own else term for index, term in enumerate(found)]


def _image_shape(given: Mapping[str, Any], sizes: Shape, filter: Shape, dy: Shape) -> Dims:
    """`input_sizes` is a whole shape, or in two dimensions only a height and a width."""
    layout = given["data_format"]
    if sizes is not None and len(sizes) == 2 and len(layout) == 4:
        batch, channels = of_rank(dy, 4, "the gradient")[0], of_rank(filter, 4, "the filter")[2]
        return in_format((batch, *sizes, channels), layout)
    return of_rank(sizes, len(layout), "the image")


def _convolution(
    family: Family,
    summary: str,
    types: frozenset[DType] = FLOAT,
    size_type: str = "int32",
    **more: Any,
) -> None:
    def add(name: str, summary: str, inputs: str, kernel: Any, types: Any) -> None:
        define(
            name, summary, inputs, family.infer, widened(checked(kernel)),
            types={"T": types},
            gradient=family.gradients, flops=partial(family.flops, name),
            scratch=partial(family.scratch, name), **more,
        )  # fmt: skip

    forward, for_image, for_filter, _ = family
    # fmt: off
    add(forward, summary, "input:T filter:T", family.convolve, types)
    add(for_image, f"The gradient of {forward} for its image: a transposed convolution.",
        f"input_sizes:{size_type}@host filter:T out_backprop:T", family.for_image, types)
    add(for_filter, f"The gradient of {forward} for its filter.",
        "input:T filter_sizes:int32@host out_backprop:T", family.for_filter, FLOAT)
    # fmt: on


_IN_2D = {
    "strides": attrs.integers(),
    "padding": attrs.choice("SAME", "VALID", "EXPLICIT"),
    "explicit_paddings": attrs.integers(()),
    "data_format": attrs.data_format("NHWC", "NCHW"),
    "dilations": attrs.integers((1, 1, 1, 1)),
}
_IN_3D = {
    "strides": attrs.integers(),
    "padding": attrs.choice("SAME", "VALID"),
    "data_format": attrs.data_format("NDHWC", "NCDHW"),
    "dilations": attrs.integers((1, 1, 1, 1, 1)),
}
_DEPTHWISE = "DepthwiseConv2dNative"

# fmt: off
_convolution(Family("Conv2D", "Conv2DBackpropInput", "Conv2DBackpropFilter"),
             "Slides a filter over a batch of images.", FLOAT | {as_dtype("int32")},
             attrs=_IN_2D | {"use_cudnn_on_gpu": attrs.flag(True)},  # it changes no result
             uses_all_cores=True)
_convolution(Family("Conv3D", "Conv3DBackpropInputV2", "Conv3DBackpropFilterV2"),
             "Slides a filter over a batch of volumes.", size_type="Tshape", attrs=_IN_3D)
_convolution(Family(_DEPTHWISE, f"{_DEPTHWISE}BackpropInput", f"{_DEPTHWISE}BackpropFilter", True),
             "Slides separate filters over each channel of a batch of images.", attrs=_IN_2D)
# fmt: on
