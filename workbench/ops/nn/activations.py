"""What follows a layer's product: an activation, a bias, and the op that fuses all three.

Relu, Sigmoid and Tanh are in `elementwise`. The other activations are rows here, each with its
formula on arrays and its gradient on tensors. So are the ops that TensorFlow's own gradients use.
"""

from functools import partial
from typing import Any

import numpy as np

from workbench.graph.emit import emit
from workbench.graph.tensor import Tensor
from workbench.ir import attrs
from workbench.ir.dtypes import FLOAT, INEXACT, NUMBER, REAL, DType
from workbench.ir.node import TensorSpec
from workbench.ir.registry import OPS, Binding, Compute, Site, define, like_input
from workbench.ir.shapes import Shape
from workbench.ops.backward import Forward, Gradients, shape_of
from workbench.ops.kernels import agreed, per_call, widened
from workbench.ops.linalg import PRODUCT, product_flops
from workbench.ops.nn.images import channel_axis, other_axes, per_channel

# With these, a layer keeps its inputs' mean at 0 and their variance at 1.
_SELU_SCALE, _SELU_DEPTH = 1.0507009873554805, 1.7580993408473768


def _activation(name: str, summary: str, formula: Any, grad: Any, **given: Any) -> None:
    """`formula` takes xp and x, and `grad` takes x, y and dy. Both then take the attrs."""

    def own(at: Binding | Forward) -> dict[str, Any]:
        return {key: at.attrs[key] for key in given.get("attrs", ())}

    @widened
    def kernel(at: Binding) -> Compute:
        return partial(formula, at.xp, **own(at))

    def rule(at: Forward, dy: Tensor) -> Gradients:
        return [at.where_used(grad(at.inputs[0], at.output, dy, **own(at)))]

    usual = {"types": {"T": FLOAT}, "gradient": rule, "flow": "scales", "fusable": True}
    define(name, summary, "features:T", like_input, kernel, **usual | given)


# fmt: off
_activation("Elu", "x, or e ** x - 1 below 0.",
            lambda xp, x: xp.where(xp.less(x, 0), xp.expm1(x), x),
            lambda x, y, dy: np.where(y < 0, dy * (y + 1), dy), flops=1, scratch=1.25)
_activation("Selu", "Elu, scaled so that it keeps a layer's mean and variance.",
            lambda xp, x: xp.where(xp.less(x, 0), xp.expm1(x) * _SELU_DEPTH, x * _SELU_SCALE),
            lambda x, y, dy: dy * np.where(y < 0, y + _SELU_DEPTH, _SELU_SCALE),
            flops=2, scratch=2.25)
_activation("LeakyRelu", "x, or alpha * x below 0.",
            lambda xp, x, alpha: xp.where(xp.greater(x, 0), x, x * alpha),
            lambda x, y, dy, alpha: np.where(x > 0, dy, dy * alpha),
            attrs={"alpha": attrs.number(0.2)}, flops=2, scratch=1.25)
_activation("Relu6", "x, held between 0 and 6.",
            lambda xp, x: xp.minimum(xp.maximum(x, 0), 6),
            lambda x, y, dy: np.where((x > 0) & (x < 6), dy, 0),
            types={"T": REAL}, flops=2, scratch=1)
_activation("Softplus", "log(1 + e ** x), without overflow.",
            lambda xp, x: xp.maximum(x, 0) + xp.log1p(xp.exp(xp.negative(xp.absolute(x)))),
            lambda x, y, dy: dy * emit("Sigmoid", x), flops=1, scratch=2)
_activation("Softsign", "x / (1 + |x|).",
            lambda xp, x: x / (xp.absolute(x) + 1),
            lambda x, y, dy: dy / np.square(abs(x) + 1), flops=3, scratch=1)
# fmt: on


def _infer_backprop(site: Site) -> TensorSpec:
    first, second = site.inputs
    return TensorSpec(first.dtype, agreed(second.shape, first.shape, "the second input"))


def _backprop(
    name: str, signature: str, types: frozenset[DType], slope: Any, grad: Any, **more: Any
) -> None:
    """An op that multiplies its input `dy` by the `slope` at its other input."""
    dy_is_first = signature.startswith("dy:")

    def kernel(at: Binding) -> Compute:
        def backprop(first: Any, second: Any, out: Any = None) -> Any:
            if first.shape != second.shape:
                raise ValueError("the inputs' shapes differ")
            dy, point = (first, second) if dy_is_first else (second, first)
            return at.xp.multiply(dy, slope(at.xp, point), out=out)

        return backprop

    summary = f"The gradient of {name.removesuffix('Grad')}, in one op."
    more |= {"gradient": lambda at, dz: grad(*at.inputs, dz), "takes_out": True, "fusable": True}
    define(name, summary, signature, _infer_backprop, kernel, types={"T": types}, scratch=1, **more)


# fmt: off
_backprop("ReluGrad", "dy:T features:T", REAL, lambda xp, x: xp.greater(x, 0).astype(x.dtype),
          lambda dy, x, dz: [emit("ReluGrad", dz, x)], flops=1, scratch_in_place=1.25)
_backprop("SigmoidGrad", "y:T dy:T", INEXACT, lambda xp, y: y * xp.subtract(1, y),
          lambda y, dy, dz: [dz * dy * (1 - 2 * y), emit("SigmoidGrad", y, dz)], flops=3)
_backprop("TanhGrad", "y:T dy:T", INEXACT, lambda xp, y: xp.subtract(1, y * y),
          lambda y, dy, dz: [dz * dy * (-2 * y), emit("TanhGrad", y, dz)],
          flops=3, scratch_in_place=2)
# fmt: on


_LAYOUT = {"data_format": attrs.data_format("NHWC", "NCHW")}


def _bias_shape(value: Shape, layout: str) -> Shape:
    if value is None:
        return (None,)
    if len(value) < 2:
        raise ValueError("the first input needs a batch axis and a channel axis")
    return (value[channel_axis(len(value), layout)],)


def _infer_bias_add(site: Site) -> TensorSpec:
    value, bias = site.inputs
    agreed(bias.shape, _bias_shape(value.shape, site.attrs["data_format"]), "the bias")
    return value


@per_call
def _bias_add(at: Binding, value: Any, bias: Any, out: Any = None) -> Any:
    layout = at.attrs["data_format"]
    if bias.shape != (expected := _bias_shape(value.shape, layout)):
        raise ValueError(f"the bias must have shape {expected}")
    if layout == "NCHW":
        bias = bias.reshape(per_channel(value.ndim, layout))
    return at.xp.add(value, bias, out=out)


def _infer_bias_add_grad(site: Site) -> TensorSpec:
    dtype, shape = site.inputs[0]
    return TensorSpec(dtype, _bias_shape(shape, site.attrs["data_format"]))


@widened
@per_call
def _bias_add_grad(at: Binding, dy: Any) -> Any:
    layout = at.attrs["data_format"]
    _bias_shape(dy.shape, layout)
    return at.xp.sum(dy, axis=other_axes(dy.ndim, layout), dtype=dy.dtype)


def _bias_add_grad_gradient(at: Forward, dy: Tensor) -> Gradients:
    if at.attrs["data_format"] == "NCHW":
        dy = emit("Reshape", dy, list(per_channel(at.rank(0), "NCHW")))
    return [emit("BroadcastTo", dy, shape_of(at.inputs[0]))]


define(
    "BiasAdd", "Adds one number to each channel.", "value:T bias:T", _infer_bias_add, _bias_add,
    types={"T": NUMBER}, attrs=_LAYOUT,
    gradient=lambda at, dy: [dy, at.emit("BiasAddGrad", dy)],
    flow="moves", flops=1, takes_out=True, fusable=True, broadcasts=False,
)  # fmt: skip
define(
    "BiasAddGrad", "The gradient of BiasAdd for its bias: the sum of each channel.",
    "out_backprop:T", _infer_bias_add_grad, _bias_add_grad,
    types={"T": NUMBER}, attrs=_LAYOUT,
    gradient=_bias_add_grad_gradient, flops=lambda at: at.count(0), fusable=True,
)  # fmt: skip


_ACTIVATIONS = ("Relu", "Relu6", "Elu", "LeakyRelu", "Tanh", "Sigmoid")


def _parts(given: Any) -> list[tuple[str, dict[str, Any]]]:
    """The ops that a _FusedMatMul stands for, with their attrs."""
    fused = given["fused_ops"]
    if fused[:1] != ("BiasAdd",) or len(fused) > 2 or not set(fused[1:]) <= set(_ACTIVATIONS):
        raise NotImplementedError(
            f"fused_ops {list(fused)}. It fuses BiasAdd, and then at most one of "
            + ", ".join(_ACTIVATIONS)
        )
    settings = {
        "MatMul": {flip: given[flip] for flip in ("transpose_a", "transpose_b")},
        "BiasAdd": {"data_format": "NHWC"},
        "LeakyRelu": {"alpha": given["leakyrelu_alpha"]},
    }
    return [(op, settings.get(op, {})) for op in ("MatMul", *fused)]


def _infer_fused_matmul(site: Site) -> TensorSpec:
    _parts(site.attrs)
    if site.attrs["num_args"] != 1:
        raise ValueError("num_args must be 1, for the bias")
    operands = site._replace(edges=site.edges[:2], inputs=site.inputs[:2])
    product: Any = OPS["MatMul"].infer(operands)
    agreed(site.inputs[2].shape, product.shape[1:], "the bias")
    return TensorSpec(*product)


def _fused_matmul(at: Binding) -> Compute:
    def bound(op: str, settings: dict[str, Any]) -> Any:
        factory: Any = OPS[op].kernel
        node = at.node._replace(op=op, attrs={**at.attrs, **settings})
        return factory(at._replace(node=node))

    multiply, add_bias, *activation = (bound(*part) for part in _parts(at.attrs))

    def fused_matmul(a: Any, b: Any, bias: Any) -> Any:
        y = add_bias(multiply(a, b), bias)
        return activation[0](y) if activation else y

    return fused_matmul


def _fused_matmul_gradient(at: Forward, dy: Tensor) -> Gradients:
    """Build the parts as nodes of their own, and go back through their rules."""
    value, others, steps = at.inputs[0], [at.inputs[1:2], at.inputs[2:], []], []
    for (op, settings), extra in zip(_parts(at.attrs), others, strict=False):
        inputs, value = [value, *extra], emit(op, value, *extra, **settings)
        steps.append(Forward(value.node, inputs, [value]))
    found: list[Any] = [dy]
    for step in reversed(steps):
        rule: Any = OPS[step.node.op].gradient
        found[:1] = rule(step, found[0])
    return found


define(
    "_FusedMatMul", "MatMul, BiasAdd and perhaps an activation, as one node.",
    "a:T b:T args:T", _infer_fused_matmul, _fused_matmul,
    types={"T": FLOAT},
    attrs={
        "transpose_a": attrs.flag(),
        "transpose_b": attrs.flag(),
        "num_args": attrs.integer(1),
        "fused_ops": attrs.names(),
        "epsilon": attrs.number(1e-4),  # for a fused batch norm, which only convolutions have
        "leakyrelu_alpha": attrs.number(0.2),
    },
    gradient=_fused_matmul_gradient,
    flops=lambda at: product_flops(at) + len(at.attrs["fused_ops"]) * at.results, **PRODUCT,
)  # fmt: skip
