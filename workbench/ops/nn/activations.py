"""Activations beyond Relu, Sigmoid and Tanh, and the ops that TensorFlow's gradients of those use.

Each is a row: its formula on arrays, and its gradient on tensors.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from workbench.graph.emit import emit
from workbench.graph.tensor import Tensor
from workbench.ir import attrs
from workbench.ir.dtypes import FLOAT, INEXACT, REAL, DType
from workbench.ir.node import TensorSpec
from workbench.ir.registry import Binding, Compute, Site, define, like_input
from workbench.ops.backward import Forward, Gradients, gradient
from workbench.ops.nn.checks import agreed, blaming
from workbench.ops.nn.precision import widened

# With these, a layer keeps its inputs' mean at 0 and their variance at 1.
_SELU_SCALE, _SELU_DEPTH = 1.0507009873554805, 1.7580993408473768


def _activation(
    name: str,
    summary: str,
    formula: Callable[..., Any],
    grad: Callable[..., Any],
    types: frozenset[DType] = FLOAT,
    **settings: attrs.Attr,
) -> None:
    """`formula` takes xp and x, and `grad` takes x, y and dy. Both then take the attrs."""

    def kernel(at: Binding) -> Compute:
        return partial(formula, at.xp, **{key: at.attrs[key] for key in settings})

    @gradient(name, flow="scales")
    def rule(at: Forward, dy: Tensor) -> Gradients:
        dx = grad(at.inputs[0], at.output, dy, **{key: at.attrs[key] for key in settings})
        return [at.where_used(dx)]

    define(
        name,
        summary,
        "features:T",
        like_input,
        widened(kernel),
        types={"T": types},
        attrs=settings,
        fusable=True,
    )


_activation(
    "Elu",
    "x, or e ** x - 1 below 0.",
    lambda xp, x: xp.where(xp.less(x, 0), xp.expm1(x), x),
    grad=lambda x, y, dy: np.where(y < 0, dy * (y + 1), dy),
)
_activation(
    "Selu",
    "Elu, scaled so that it keeps a layer's mean and variance.",
    lambda xp, x: xp.where(xp.less(x, 0), xp.expm1(x) * _SELU_DEPTH, x * _SELU_SCALE),
    grad=lambda x, y, dy: dy * np.where(y < 0, y + _SELU_DEPTH, _SELU_SCALE),
)
_activation(
    "LeakyRelu",
    "x, or alpha * x below 0.",
    lambda xp, x, alpha: xp.where(xp.greater(x, 0), x, x * alpha),
    grad=lambda x, y, dy, alpha: np.where(x > 0, dy, dy * alpha),
    alpha=attrs.number(0.2),
)
_activation(
    "Relu6",
    "x, held between 0 and 6.",
    lambda xp, x: xp.minimum(xp.maximum(x, 0), 6),
    grad=lambda x, y, dy: np.where((x > 0) & (x < 6), dy, 0),
    types=REAL,
)
_activation(
    "Softplus",
    "log(1 + e ** x), without overflow.",
    lambda xp, x: xp.maximum(x, 0) + xp.log1p(xp.exp(xp.negative(xp.absolute(x)))),
    grad=lambda x, y, dy: dy * emit("Sigmoid", x),
)
_activation(
    "Softsign",
    "x / (1 + |x|).",
    lambda xp, x: x / (xp.absolute(x) + 1),
    grad=lambda x, y, dy: dy / np.square(abs(x) + 1),
)


def _infer_backprop(site: Site) -> TensorSpec:
    first, second = site.inputs
    with blaming(site):
        return TensorSpec(first.dtype, agreed(second.shape, first.shape, "the second input"))


def _backprop(
    name: str,
    signature: str,
    types: frozenset[DType],
    slope: Callable[[Any, Any], Any],
    grad: Callable[..., Gradients],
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
    define(
        name,
        summary,
        signature,
        _infer_backprop,
        kernel,
        types={"T": types},
        takes_out=True,
        fusable=True,
    )
    gradient(name)(lambda at, dz: grad(*at.inputs, dz))


_backprop(
    "ReluGrad",
    "dy:T features:T",
    REAL,
    lambda xp, x: xp.greater(x, 0).astype(x.dtype),
    grad=lambda dy, x, dz: [emit("ReluGrad", dz, x)],
)
_backprop(
    "SigmoidGrad",
    "y:T dy:T",
    INEXACT,
    lambda xp, y: y * xp.subtract(1, y),
    grad=lambda y, dy, dz: [dz * dy * (1 - 2 * y), emit("SigmoidGrad", y, dz)],
)
_backprop(
    "TanhGrad",
    "y:T dy:T",
    INEXACT,
    lambda xp, y: xp.subtract(1, y * y),
    grad=lambda y, dy, dz: [dz * dy * (-2 * y), emit("TanhGrad", y, dz)],
)
