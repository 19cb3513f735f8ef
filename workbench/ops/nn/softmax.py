"""Softmax and the cross-entropy losses, all over the last axis.

Each subtracts a row's largest logit first. That changes no result, and `exp` cannot overflow.
"""

from typing import Any

from workbench.graph.emit import emit
from workbench.graph.tensor import Tensor
from workbench.ir.dtypes import FLOAT
from workbench.ir.node import TensorSpec
from workbench.ir.registry import Binding, Site, Traits, define
from workbench.ir.shapes import Dims, Shape, broadcast, compatible, merge
from workbench.ops.backward import Forward, Gradients, unbroadcast
from workbench.ops.kernels import of_rank, per_call, widened


def _exponentials(xp: Any, logits: Any) -> tuple[Any, Any, Any]:
    """The shifted logits, their exponentials, and each row's total of those."""
    if logits.ndim == 0:
        raise ValueError("the logits need an axis of classes")
    shifted = logits - xp.max(logits, axis=-1, keepdims=True) if logits.size else logits
    powers = xp.exp(shifted)
    return shifted, powers, xp.sum(powers, axis=-1, keepdims=True)


def _infer_softmax(site: Site) -> TensorSpec:
    if site.inputs[0].shape == ():
        site.fail(f"needs an axis of classes, and {site.describe(0)} is a scalar.")
    return site.inputs[0]


@widened
@per_call
def _softmax(at: Binding, logits: Any) -> Any:
    _, powers, total = _exponentials(at.xp, logits)
    return powers / total


@widened
@per_call
def _log_softmax(at: Binding, logits: Any) -> Any:
    shifted, _, total = _exponentials(at.xp, logits)
    return shifted - at.xp.log(total)


def _row_sums(x: Tensor) -> Any:
    return emit("Sum", x, -1, keep_dims=True)


def _through_softmax(probabilities: Tensor, dy: Tensor) -> Any:
    return (dy - _row_sums(dy * probabilities)) * probabilities


# Five flops for each element: max, subtract, exp, sum and divide.
_SOFTMAX: Traits = {"types": {"T": FLOAT}, "flops": 5, "scratch": 2, "fusable": True}
define(
    "Softmax", "exp(x) / sum(exp(x)), along the last axis.", "logits:T", _infer_softmax, _softmax,
    gradient=lambda at, dy: [_through_softmax(at.output, dy)], **_SOFTMAX,
)  # fmt: skip
define(
    "LogSoftmax", "The logarithm of Softmax, accurate where that is near 0.",
    "logits:T", _infer_softmax, _log_softmax,
    gradient=lambda at, dy: [dy - _row_sums(dy) * emit("Exp", at.output)], **_SOFTMAX,
)  # fmt: skip


def _loss_and_backprop(site: Site, dims: Dims) -> tuple[TensorSpec, ...]:
    return TensorSpec(site.attrs["T"], dims[:1]), TensorSpec(site.attrs["T"], dims)


def _rows_and_classes(logits: Shape, labels: Shape) -> Dims:
    return of_rank(broadcast(logits, labels), 2, "logits and labels, as (rows, classes),")


def _infer_cross_entropy(site: Site) -> tuple[TensorSpec, ...]:
    return _loss_and_backprop(site, _rows_and_classes(*(spec.shape for spec in site.inputs)))


@widened
@per_call
def _cross_entropy(at: Binding, logits: Any, labels: Any) -> tuple[Any, Any]:
    xp, shape = at.xp, _rows_and_classes(logits.shape, labels.shape)
    shifted, powers, total = _exponentials(xp, xp.broadcast_to(logits, shape))
    return xp.sum(labels * (xp.log(total) - shifted), axis=-1), powers / total - labels


def _is_zeros(dy: Tensor) -> bool:
    """Whether this is the gradient of an output that nothing uses."""
    return dy.node.op == "ZerosLike"


def _cross_entropy_gradient(at: Forward, d_loss: Tensor, d_backprop: Tensor) -> Gradients:
    """The second output is the gradient only for a row of labels that adds up to 1."""
    logits, labels = at.inputs
    column = emit("ExpandDims", d_loss, -1)
    logarithms = emit("LogSoftmax", logits + emit("ZerosLike", labels))
    excess = _row_sums(labels + emit("ZerosLike", logits)) - 1
    d_logits = column * (at.outputs[1] + excess * emit("Exp", logarithms))
    d_labels = -column * logarithms
    if not _is_zeros(d_backprop):
        d_logits = d_logits + _through_softmax(emit("Exp", logarithms), d_backprop)
        d_labels = d_labels - d_backprop
    return [unbroadcast(d_logits, logits), unbroadcast(d_labels, labels)]


define(
    "SoftmaxCrossEntropyWithLogits",
    "Each row's cross-entropy with a distribution over the classes, and that loss's gradient.",
    "features:T labels:T", _infer_cross_entropy, _cross_entropy,
    types={"T": FLOAT},
    gradient=_cross_entropy_gradient, flops=lambda at: 8 * at.count(0), scratch=2, fusable=True,
)  # fmt: skip


def _infer_sparse_cross_entropy(site: Site) -> tuple[TensorSpec, ...]:
    site.require_rank(0, 2)
    logits, labels = site.inputs[0].shape or (None, None), site.inputs[1].shape
    if not compatible(logits[:1], labels):
        site.fail(f"needs one class number per row of {site.describe(0)}, not {site.describe(1)}.")
    if logits[1] == 0:
        site.fail(f"needs at least one class, and {site.describe(0)} has none.")
    return _loss_and_backprop(site, (*(merge(logits[:1], labels) or ()), logits[1]))


@widened
@per_call
def _sparse_cross_entropy(at: Binding, logits: Any, labels: Any) -> tuple[Any, Any]:
    xp = at.xp
    if logits.ndim != 2 or labels.shape != logits.shape[:1] or not logits.shape[1]:
        raise ValueError("it needs logits of shape (rows, classes), and one label per row")
    rows, classes = logits.shape
    outside = xp.logical_or(xp.less(labels, 0), xp.greater_equal(labels, classes))
    if outside.any():
        label = int(labels[outside][0])
        raise IndexError(f"the label {label} is not among the classes, 0 to {classes - 1}")
    shifted, backprop, total = _exponentials(xp, logits)
    chosen = xp.arange(rows), labels
    xp.divide(backprop, total, out=backprop)
    backprop[chosen] = backprop[chosen] - 1
    return xp.log(total[:, 0]) - shifted[chosen], backprop


def _sparse_cross_entropy_gradient(at: Forward, d_loss: Tensor, d_backprop: Tensor) -> Gradients:
    """The forward op has done the work: its second output is the gradient of its first."""
    d_logits = emit("ExpandDims", d_loss, -1) * at.outputs[1]
    if not _is_zeros(d_backprop):
        d_logits = d_logits + _through_softmax(emit("Softmax", at.inputs[0]), d_backprop)
    return [d_logits]


define(
    "SparseSoftmaxCrossEntropyWithLogits",
    "Each row's cross-entropy with one right class, and that loss's gradient.",
    "features:T labels:Tlabels", _infer_sparse_cross_entropy, _sparse_cross_entropy,
    types={"T": FLOAT},
    gradient=_sparse_cross_entropy_gradient, flops=lambda at: 8 * at.count(0), scratch=1,
)  # fmt: skip
