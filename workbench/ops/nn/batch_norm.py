"""Batch normalisation: each channel is brought to mean 0 and variance 1, then scaled and offset.

In training the statistics are the batch's own. Otherwise they are given as inputs.
"""

import math
from collections.abc import Mapping
from typing import Any

from workbench.graph.emit import emit
from workbench.graph.tensor import Tensor
from workbench.ir import attrs
from workbench.ir.dtypes import as_dtype
from workbench.ir.node import TensorSpec
from workbench.ir.registry import Binding, Site, define
from workbench.ir.shapes import Shape
from workbench.ops.backward import Forward, Gradients
from workbench.ops.kernels import agreed, checked, of_rank, widened
from workbench.ops.nn.images import channel_axis, other_axes, per_channel

_FLOAT16, _FLOAT32 = as_dtype("float16"), as_dtype("float32")


def _infer_batch_norm(site: Site) -> tuple[TensorSpec, ...]:
    (x, *vectors), layout = site.inputs, site.attrs["data_format"]
    dims = of_rank(x.shape, len(layout), f"an image in {layout}")
    shape: Shape = (dims[channel_axis(len(dims), layout)],)
    replaced = site.attrs["is_training"] and site.attrs["exponential_avg_factor"] == 1
    labels = ("the scale", "the offset") + (() if replaced else ("the mean", "the variance"))
    for name, vector in zip(labels, vectors, strict=False):
        shape = agreed(vector.shape, shape, name)
    scratch = [TensorSpec(_FLOAT32, ())] if site.op == "FusedBatchNormV3" else []
    return x, *[TensorSpec(_FLOAT32, shape)] * 4, *scratch


@widened
@checked
def _batch_norm(
    at: Binding, x: Any, scale: Any, offset: Any, mean: Any, variance: Any
) -> tuple[Any, ...]:
    xp, layout = at.xp, at.attrs["data_format"]
    axes, spread = other_axes(len(layout), layout), per_channel(len(layout), layout)
    epsilon, weight = at.attrs["epsilon"], at.attrs["exponential_avg_factor"]

    def running(old: Any, new: Any) -> Any:
        return new.copy() if weight == 1 else old * (1 - weight) + new * weight

    if at.attrs["is_training"]:
        count = math.prod(x.shape[axis] for axis in axes)
        used_mean = _channel_sums(xp, x, axes) / count
        centred = x - used_mean.reshape(spread)
        used_variance = _channel_sums(xp, centred * centred, axes) / count
        unbiased = used_variance * (count / max(count - 1, 1))
        statistics = running(mean, used_mean), running(variance, unbiased)
    else:
        used_mean, used_variance = mean.copy(), variance.copy()
        centred, statistics = x - mean.reshape(spread), (mean.copy(), variance.copy())
    gain = scale / xp.sqrt(used_variance + epsilon)
    y = centred * gain.reshape(spread) + offset.reshape(spread)
    scratch = [xp.asarray(0, _FLOAT32) for _ in at.node.outputs[5:]]  # only cuDNN needs any
    return y, *statistics, used_mean, used_variance, *scratch


def _channel_sums(xp: Any, x: Any, axes: tuple[int, ...]) -> Any:
    """In float64, as millions of terms are added one after another."""
    return xp.sum(x, axis=axes, dtype="float64").astype(_FLOAT32)


def _batch_norm_gradient(at: Forward, dy: Tensor, *d_statistics: Tensor) -> Gradients:
    if any(each.node.op != "ZerosLike" for each in d_statistics[:4]):
        at.refuse("the loss depends on its statistics, and only its first output has one")
    layout = at.attrs["data_format"]
    axes, spread = list(other_axes(len(layout), layout)), list(per_channel(len(layout), layout))
    x, dy = at.inputs[0].astype(_FLOAT32), dy.astype(_FLOAT32)
    scale, _, mean, variance = (emit("Reshape", vector, spread) for vector in at.inputs[1:])

    def average(tensor: Tensor) -> Any:
        return emit("Mean", tensor, axes, keep_dims=True)

    if at.attrs["is_training"]:
        mean = average(x)
        variance = average(emit("SquaredDifference", x, mean))
    inverse = emit("Rsqrt", variance + at.attrs["epsilon"])
    unit, gain = (x - mean) * inverse, scale * inverse
    d_scale, d_offset = emit("Sum", dy * unit, axes), emit("Sum", dy, axes)
    if at.attrs["is_training"]:  # what would only move the batch's mean or variance has no effect
        dx = gain * (dy - average(dy) - unit * average(dy * unit))
        return [dx.astype(at.output.dtype), d_scale, d_offset]
    d_mean = -d_offset * emit("Reshape", gain, [-1])
    d_variance = -0.5 * d_scale * emit("Reshape", gain * inverse, [-1])
    return [(gain * dy).astype(at.output.dtype), d_scale, d_offset, d_mean, d_variance]


def _define(name: str, vector: str, types: Mapping[str, Any], *layouts: str) -> None:
    define(
        name, "Normalises each channel. Also gives the statistics to keep, and those that it used.",
        f"x:T scale:{vector} offset:{vector} mean:{vector} variance:{vector}", _infer_batch_norm,
        _batch_norm,
        types=types,
        attrs={
            "epsilon": attrs.number(1e-4),
            "exponential_avg_factor": attrs.number(1.0),
            "data_format": attrs.data_format("NHWC", "NCHW", *layouts),
            "is_training": attrs.flag(True),
        },
        gradient=_batch_norm_gradient,
        flops=lambda at: (6 if at.attrs["is_training"] else 2) * at.results, fusable=True,
        launches_only=False,
    )  # fmt: skip


_SINGLE = frozenset({_FLOAT32})
_define("FusedBatchNorm", "T", {"T": _SINGLE})
_define("FusedBatchNormV3", "U", {"T": _SINGLE | {_FLOAT16}, "U": _SINGLE}, "NDHWC", "NCDHW")
