"""Activations beyond Relu, Sigmoid and Tanh, and the ops that TensorFlow's gradients of those use.

Each is a row: its formula on arrays, and its gradient on tensors.
"""

from functools import partial
from typing import Any

import numpy as np

from workbench.graph.emit import emit
from workbench.graph.tensor import Tensor
from workbench.ir import attrs
from workbench.ir.dtypes import FLOAT, INEXACT, REAL, DType
from workbench.ir.node import TensorSpec
from workbench.ir.registry import Binding, Compute, Site, define, like_input
from workbench.ops.backward import Forward, Gradients
from workbench.ops.kernels import agreed, blaming, widened

# With these, a layer keeps its inputs' mean at 0 and their variance at 1.
_SELU_SCALE, _SELU_DEPTH = 1.0507009873554805, 1.7580993408473768


def _activation(name: str, summary: str, formula: Any, grad: Any, **given: Any) -> None:
    """`formula` takes xp and x, and `grad` takes x, y and dy. Both then take the attrs."""
    settings = given.get("attrs", {})

    @widened
    def kernel(at: Binding) -> Compute:
        return partial(formula, at.xp, **{key: at.attrs[key] for key in settings})

    def rule(at: Forward, dy: Tensor) -> Gradients:
        return [at.where_used(grad(at.inputs[0], at.output, dy, **at.same_attrs(settings)))]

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
    with blaming(site):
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
