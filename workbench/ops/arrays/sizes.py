"""Sizes for gradient rules: Python numbers where the graph knows them, and tensors elsewhere.

Arithmetic works on both, so a rule is written once, and adds no nodes for what is already known.
"""

from collections.abc import Sequence
from typing import Any

from workbench.graph.emit import emit
from workbench.graph.tensor import Tensor
from workbench.ops.backward import Forward


def as_int64(x: Tensor) -> Any:
    return x if x.dtype == "int64" else emit("Cast", x, DstT="int64")


def sizes(at: Forward, index: int) -> list[Any]:
    """The size of each axis of an input, whose rank has to be known."""
    x, rank = at.inputs[index], at.rank(index)
    shape, dims = emit("Shape", x, out_type="int64"), x.shape or (None,) * rank
    return [emit("Gather", shape, axis) if n is None else n for axis, n in enumerate(dims)]


def entries(at: Forward, index: int, count: int) -> list[Any]:
    """The `count` integers that an input holds, row by row."""
    x = at.inputs[index]
    if x.node.op == "Const":
        return list(x.node.attrs["value"].ravel().tolist())
    flat = emit("Reshape", as_int64(x), [count])
    return [emit("Gather", flat, i) for i in range(count)]


def vector(items: Sequence[Any]) -> Any:
    """Sizes as one operand."""
    return emit("Pack", *items) if any(type(x) is Tensor for x in items) else list(items)


def numbered(x: Tensor) -> Any:
    """0, 1, 2 and so on, in the shape of x."""
    count, shape = emit("Size", x, out_type="int64"), emit("Shape", x)
    return emit("Reshape", emit("Range", 0, count, 1), shape)
