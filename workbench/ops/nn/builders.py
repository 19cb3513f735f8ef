"""The builders of neural networks. Each makes exactly one node. Images are channels-last."""

from typing import Any

from workbench.ops.builders import op
from workbench.ops.tensor import Tensor


def _first(op_type: str, *inputs: Any, **options: Any) -> Tensor:
    made = op(op_type, *inputs, **options)
    tensor: Tensor = made[0] if isinstance(made, tuple) else made
    return tensor


def relu(x: Any, *, name: str | None = None) -> Tensor:
    """max(x, 0).

    >>> with wb.Graph() as g:
    ...     y = wb.relu([-1.5, 2.0])
    >>> wb.Session(g).run(y)
    array([0., 2.])
    """
    return _first("Relu", x, name=name)


def sigmoid(x: Any, *, name: str | None = None) -> Tensor:
    """1 / (1 + e ** -x).

    >>> with wb.Graph() as g:
    ...     y = wb.sigmoid([-1000.0, 0.0, 1000.0])
    >>> wb.Session(g).run(y)
    array([0. , 0.5, 1. ])
    """
    return _first("Sigmoid", x, name=name)


def softmax(logits: Any, *, name: str | None = None) -> Tensor:
    """Probabilities that add up to 1 along the last axis, in proportion to e ** logits.

    >>> with wb.Graph() as g:
    ...     y = wb.softmax(np.log([1, 3]))
    >>> wb.Session(g).run(y)
    array([0.25, 0.75])
    """
    return _first("Softmax", logits, name=name)


def cross_entropy(logits: Any, labels: Any, *, name: str | None = None) -> Tensor:
    """One loss per row of `logits`: -log of the probability that `softmax` gives to its label.

    `labels` holds a class number for each row, as int32 or int64.

    >>> with wb.Graph() as g:
    ...     loss = wb.cross_entropy([[0.0, 0.0], [9.0, 0.0]], [1, 0])
    >>> wb.Session(g).run(loss).round(3)
    array([0.693, 0.   ])
    """
    return _first("SparseSoftmaxCrossEntropyWithLogits", logits, labels, name=name)
