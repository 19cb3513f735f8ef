"""A bias per channel, and the dense layer that TensorFlow's optimiser fuses with one."""

from typing import Any

from workbench.graph.emit import emit
from workbench.graph.tensor import Tensor
from workbench.ir import attrs
from workbench.ir.dtypes import FLOAT, NUMBER
from workbench.ir.node import TensorSpec
from workbench.ir.registry import OPS, Binding, Compute, Site, define
from workbench.ir.shapes import Shape
from workbench.ops.backward import Forward, Gradients, shape_of
from workbench.ops.kernels import agreed, blaming, widened
from workbench.ops.linalg import PRODUCT, product_flops
from workbench.ops.nn.images import channel_axis, other_axes, per_channel

_LAYOUT = {"data_format": attrs.data_format("NHWC", "NCHW")}


def _bias_shape(value: Shape, layout: str) -> Shape:
    if value is None:
        return (None,)
    if len(value) < 2:
        raise ValueError("the first input needs a batch axis and a channel axis")
    return (value[channel_axis(len(value), layout)],)


def _infer_bias_add(site: Site) -> TensorSpec:
    value, bias = site.inputs
    with blaming(site):
        agreed(bias.shape, _bias_shape(value.shape, site.attrs["data_format"]), "the bias")
    return value


def _bias_add(at: Binding) -> Compute:
    layout = at.attrs["data_format"]

    def bias_add(value: Any, bias: Any, out: Any = None) -> Any:
        if bias.shape != (expected := _bias_shape(value.shape, layout)):
            raise ValueError(f"the bias must have shape {expected}")
        if layout == "NCHW":
            bias = bias.reshape(per_channel(value.ndim, layout))
        return at.xp.add(value, bias, out=out)

    return bias_add


def _infer_bias_add_grad(site: Site) -> TensorSpec:
    dtype, shape = site.inputs[0]
    with blaming(site):
        return TensorSpec(dtype, _bias_shape(shape, site.attrs["data_format"]))


@widened
def _bias_add_grad(at: Binding) -> Compute:
    layout = at.attrs["data_format"]

    def bias_add_grad(dy: Any) -> Any:
        _bias_shape(dy.shape, layout)
        return at.xp.sum(dy, axis=other_axes(dy.ndim, layout), dtype=dy.dtype)

    return bias_add_grad


def _bias_add_gradient(at: Forward, dy: Tensor) -> Gradients:
    return [dy, emit("BiasAddGrad", dy, data_format=at.attrs["data_format"])]


def _bias_add_grad_gradient(at: Forward, dy: Tensor) -> Gradients:
    if at.attrs["data_format"] == "NCHW":
        dy = emit("Reshape", dy, list(per_channel(at.rank(0), "NCHW")))
    return [emit("BroadcastTo", dy, shape_of(at.inputs[0]))]


define(
    "BiasAdd", "Adds one number to each channel.",
    "value:T bias:T", _infer_bias_add, _bias_add,
    types={"T": NUMBER}, attrs=_LAYOUT,
    gradient=_bias_add_gradient, flow="moves", flops=1, takes_out=True, fusable=True,
    broadcasts=False,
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
    with blaming(site):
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
