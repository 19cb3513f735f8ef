"""The builders of neural networks. Each makes exactly one node. Images are channels-last."""

from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

from workbench.errors import InvalidArgumentError
from workbench.frontend.builders import first_output
from workbench.graph.tensor import Tensor

Pair: TypeAlias = int | Sequence[int]


def relu(x: Any, *, name: str | None = None) -> Tensor:
    """max(x, 0).

    >>> with wb.Graph() as g:
    ...     y = wb.relu([-1.5, 2.0])
    >>> wb.Session(g).run(y)
    array([0., 2.])
    """
    return first_output("Relu", x, name=name)


def sigmoid(x: Any, *, name: str | None = None) -> Tensor:
    """1 / (1 + e ** -x).

    >>> with wb.Graph() as g:
    ...     y = wb.sigmoid([-1000.0, 0.0, 1000.0])
    >>> wb.Session(g).run(y)
    array([0. , 0.5, 1. ])
    """
    return first_output("Sigmoid", x, name=name)


def softmax(logits: Any, *, name: str | None = None) -> Tensor:
    """Probabilities that add up to 1 along the last axis, in proportion to e ** logits.

    >>> with wb.Graph() as g:
    ...     y = wb.softmax(np.log([1, 3]))
    >>> wb.Session(g).run(y)
    array([0.25, 0.75])
    """
    return first_output("Softmax", logits, name=name)


def cross_entropy(logits: Any, labels: Any, *, name: str | None = None) -> Tensor:
    """One loss per row of `logits`: -log of the probability that `softmax` gives to its label.

    `labels` holds a class number for each row, as int32 or int64.

    >>> with wb.Graph() as g:
    ...     loss = wb.cross_entropy([[0.0, 0.0], [9.0, 0.0]], [1, 0])
    >>> wb.Session(g).run(loss).round(3)
    array([0.693, 0.   ])
    """
    return first_output("SparseSoftmaxCrossEntropyWithLogits", logits, labels, name=name)


def conv2d(
    images: Any,
    filters: Any,
    strides: Pair = 1,
    padding: str = "VALID",
    *,
    dilations: Pair = 1,
    name: str | None = None,
) -> Tensor:
    """Slide `filters` (height, width, in, out) over `images` (batch, height, width, in).

    `strides` and `dilations` are a number, or one for the height and one for the width. With
    `padding` "VALID" the window stays inside the image. "SAME" adds zeros to keep its size.

    >>> with wb.Graph():
    ...     images = wb.placeholder("float32", (None, 28, 28, 1))
    ...     wb.conv2d(images, np.ones((5, 5, 1, 8), "float32"), 2, "SAME")
    <Tensor 'Conv2D:0' float32 (None, 14, 14, 8)>
    """
    steps = {
        "strides": _per_axis(strides, "strides"),
        "dilations": _per_axis(dilations, "dilations"),
    }
    return first_output("Conv2D", images, filters, name=name, padding=padding, **steps)


def max_pool(
    images: Any,
    size: Pair = 2,
    strides: Pair | None = None,
    padding: str = "VALID",
    *,
    name: str | None = None,
) -> Tensor:
    """The largest value in each window. Without `strides`, the windows lie side by side.

    >>> with wb.Graph() as g:
    ...     y = wb.max_pool(np.arange(8.0).reshape(1, 2, 4, 1), 2)
    >>> wb.Session(g).run(y).ravel()
    array([5., 7.])
    """
    return first_output("MaxPool", images, name=name, padding=padding, **_window(size, strides))


def avg_pool(
    images: Any,
    size: Pair = 2,
    strides: Pair | None = None,
    padding: str = "VALID",
    *,
    name: str | None = None,
) -> Tensor:
    """The mean of each window, not counting padding. Without `strides`, they lie side by side.

    >>> with wb.Graph() as g:
    ...     y = wb.avg_pool(np.arange(8.0).reshape(1, 2, 4, 1), 2)
    >>> wb.Session(g).run(y).ravel()
    array([2.5, 4.5])
    """
    return first_output("AvgPool", images, name=name, padding=padding, **_window(size, strides))


def _window(size: Pair, strides: Pair | None) -> dict[str, Any]:
    ksize = _per_axis(size, "size")
    return {"ksize": ksize, "strides": ksize if strides is None else _per_axis(strides, "strides")}


def _per_axis(value: Any, what: str) -> tuple[int, ...]:
    """As the ops take it, with a number for each of batch, height, width and channels."""
    sizes = tuple(value) if isinstance(value, Iterable) else (value, value)
    if len(sizes) not in (2, 4):
        raise InvalidArgumentError(
            f"{what} must be a number, or a pair for the height and the width, not {value!r}."
        )
    return sizes if len(sizes) == 4 else (1, *sizes, 1)
