"""The temporary arrays that a kernel holds beside its inputs and results, at their most.

A kernel that is one NumPy call has none, and is not listed. The tests hold each rule against what
tracemalloc sees.
"""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress

from workbench.ir.node import Node, TensorSpec
from workbench.ops.nn.formats import channels_last
from workbench.ops.nn.windows import BLOCK_ELEMENTS, per_axis, slide

# In sizes of the largest input. The quarters are masks of bools beside float32.
_COPIES = {
    **dict.fromkeys(["Relu6", "Softsign", "ApplyGradientDescent"], 1.0),
    "ResourceApplyGradientDescent": 1.0,
    **dict.fromkeys(["Elu", "LeakyRelu"], 1.25),
    **dict.fromkeys(["Softplus", "Softmax", "LogSoftmax", "TopKV2"], 2.0),
    "SoftmaxCrossEntropyWithLogits": 2.0,
    "SparseSoftmaxCrossEntropyWithLogits": 1.0,
    **dict.fromkeys(["Selu", "MatrixBandPart"], 2.25),
    "MatrixInverse": 3.0,
    "MatrixSolve": 5.0,
    "Qr": 5.0,
}
# Element-wise formulas: with a new result, and with the result written over an input.
_FORMULAS = {
    **dict.fromkeys(["TruncateDiv", "FloorDiv", "SquaredDifference", "Rsqrt"], (1.0, 0.0)),
    "SigmoidGrad": (1.0, 1.0),
    "ReluGrad": (1.0, 1.25),
    "TanhGrad": (1.0, 2.0),
    "DivNoNan": (2.25, 2.25),
}


def scratch_bytes(node: Node, inputs: Sequence[TensorSpec], in_place: bool = False) -> int:
    """`node` and `inputs` have the shapes of one step."""
    if (rule := _RULES.get(node.op)) is not None:
        with suppress(ValueError):  # a shape that was only guessed may not suit the window
            return rule(node, inputs) * node.outputs[0].dtype.itemsize
    copies = _FORMULAS[node.op][in_place] if node.op in _FORMULAS else _COPIES.get(node.op)
    return round(copies * max(spec.nbytes or 0 for spec in inputs)) if copies else 0


def _dims(spec: TensorSpec) -> tuple[int, ...]:
    return tuple(size or 0 for size in spec.shape or ())


def _padded(node: Node, image: TensorSpec, taps: Sequence[int]) -> int:
    """The elements of the image with its padding, or 0 if it needs none."""
    batch, *space, channels = channels_last(_dims(image), node.attrs["data_format"])
    ways = [slide(node.attrs, i + 1, space[i], taps[i]) for i in range(len(space))]
    padded = [way.padded for way in ways]
    return 0 if padded == space else batch * math.prod(padded) * channels


def _convolution(node: Node, inputs: Sequence[TensorSpec]) -> int:
    """The padded image, a copy of the filter, and a block's patches and product."""
    (result,), for_input = node.outputs, "BackpropInput" in node.op
    if for_input:
        image, filter, y = result, inputs[1], inputs[2]
    elif "BackpropFilter" in node.op:
        image, filter, y = inputs[0], result, inputs[2]
    else:
        image, filter, y = inputs[0], inputs[1], result
    layout, taps = node.attrs["data_format"], _dims(filter)[:-2]
    *stops, outs = channels_last(_dims(y), layout)
    patch = math.prod(taps) * channels_last(_dims(image), layout)[-1]
    block = _block(stops, max(patch, outs))
    padded = _padded(node, image, taps)
    if for_input:  # the result is a view of the padded image
        return max(padded - math.prod(_dims(image)), 0) + block * patch + math.prod(_dims(filter))
    # A block's array is dropped only when the next block's takes its name.
    twice = block < math.prod(stops)
    if y is not result:
        return padded + block * patch * (1 + twice) + math.prod(_dims(filter))
    return padded + block * (patch + outs * (1 + twice)) + math.prod(_dims(filter))


def _block(stops: Sequence[int], per_stop: int) -> int:
    """The stops in the first of `windows.blocks`."""
    sizes = (per_stop * math.prod(stops[axis + 1 :]) for axis in range(len(stops)))
    steps = (max(BLOCK_ELEMENTS // max(size, 1), 1) for size in sizes)
    return math.prod(map(min, stops, steps))


def _pool(node: Node, inputs: Sequence[TensorSpec]) -> int:
    taps = per_axis(node.attrs, "ksize")[1:-1]
    return _padded(node, inputs[0], taps) + math.prod(_dims(node.outputs[0]))


def _max_pool_grad(node: Node, inputs: Sequence[TensorSpec]) -> int:
    """For a block of windows: their copy, three masks, and the gradient of the winners."""
    taps = per_axis(node.attrs, "ksize")[1:-1]
    block = _block(_dims(inputs[1]), math.prod(taps)) * math.prod(taps)
    return _padded(node, inputs[0], taps) + 3 * block


def _avg_pool_grad(node: Node, inputs: Sequence[TensorSpec]) -> int:
    """Each window's share. The result is a view of the padded image."""
    (image,), taps = node.outputs, per_axis(node.attrs, "ksize")[1:-1]
    padding = max(_padded(node, image, taps) - math.prod(_dims(image)), 0)
    return padding + math.prod(_dims(inputs[1]))


def _add_n(node: Node, inputs: Sequence[TensorSpec]) -> int:
    return math.prod(_dims(node.outputs[0])) if len(inputs) > 2 else 0


_RULES: dict[str, Callable[[Node, Sequence[TensorSpec]], int]] = {
    **{
        family + part: _convolution
        for family in ("Conv2D", "DepthwiseConv2dNative")
        for part in ("", "BackpropInput", "BackpropFilter")
    },
    **dict.fromkeys(["Conv3D", "Conv3DBackpropInputV2", "Conv3DBackpropFilterV2"], _convolution),
    **dict.fromkeys(["MaxPool", "AvgPool"], _pool),
    "MaxPoolGrad": _max_pool_grad,
    "AvgPoolGrad": _avg_pool_grad,
    "AddN": _add_n,
}
