"""What an op's gradient rule is given, and what such rules have in common.

A rule stands beside its op. It takes the forward node and the gradient of each output, and builds
the gradient of each input with ordinary tensor code. It may give fewer, or None, for inputs such
as axes that have none. Nodes that nobody turns out to need are removed.

    def _fill_gradient(at: Forward, dy: Tensor) -> Gradients:
        return [None, dy.sum()]
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, NoReturn, TypeAlias

from workbench.errors import UnimplementedError
from workbench.graph.emit import emit
from workbench.graph.tensor import Tensor
from workbench.ir.node import Node
from workbench.ir.registry import OPS
from workbench.ir.shapes import is_known

Gradients: TypeAlias = Sequence[Tensor | None]


class Forward(NamedTuple):
    """A node that is being differentiated, as its op's gradient rule sees it."""

    node: Node
    inputs: Sequence[Tensor]
    outputs: Sequence[Tensor]
    used: Tensor | None = None
    """Which elements of the output reach the result. None stands for all."""
    side: int = 0
    """At a kink, whether the first input counts as above (1) or below (-1). See `dependence`."""

    @property
    def attrs(self) -> Mapping[str, Any]:
        return self.node.attrs

    @property
    def output(self) -> Tensor:
        return self.outputs[0]

    def where_used(self, term: Tensor) -> Any:
        """Zero times an unused element's slope is zero, even if that slope is NaN or infinite."""
        return term if self.used is None else emit("SelectV2", self.used, term, 0)

    def value(self, index: int) -> Any:
        """An input, such as an axis, that has to be a constant: as Python numbers."""
        node = self.inputs[index].node
        if node.op != "Const":
            self.refuse(f"{node.name!r} is not a constant")
        return node.attrs["value"].tolist()

    def emit(self, op: str, *inputs: Any) -> Any:
        """Add a node of a related op, with those of this node's attrs that it takes too."""
        shared = {key: self.attrs[key] for key in OPS[op].attrs if key in self.attrs}
        return emit(op, *inputs, **shared)

    def rank(self, index: int) -> int:
        if (shape := self.inputs[index].shape) is None:
            self.refuse(f"the rank of {self.inputs[index].name!r} is unknown. Give it a shape")
        return len(shape)

    def refuse(self, reason: str) -> NoReturn:
        name = self.node.name
        raise UnimplementedError(f"{self.node.op} {name!r} has no gradient: {reason}.", node=name)


def shape_of(x: Tensor) -> Any:
    """x's shape as an operand: plain numbers if they are known, or else a Shape node."""
    return list(x.shape or ()) if is_known(x.shape) else emit("Shape", x)


def shaped_like(dy: Tensor, x: Tensor) -> Tensor:
    same = is_known(x.shape) and dy.shape == x.shape
    return dy if same else emit("Reshape", dy, shape_of(x))


def unbroadcast(dy: Tensor, x: Tensor) -> Tensor:
    """Sum `dy` over the axes along which `x` was broadcast."""
    if x.shape is None or dy.shape is None or None in x.shape:
        axes = emit("BroadcastGradientArgs", emit("Shape", x), emit("Shape", dy))[0]
        return shaped_like(emit("Sum", dy, axes), x)
    added = len(dy.shape) - len(x.shape)
    stretched = [added + i for i, n in enumerate(x.shape) if n == 1 and dy.shape[added + i] != 1]
    if added or stretched:
        dy = emit("Sum", dy, [*range(added), *stretched], keep_dims=not added)
    return shaped_like(dy, x)


# Sizes are Python numbers where the graph knows them, and tensors elsewhere. Arithmetic works on
# both, so a rule is written once, and adds no nodes for what is already known.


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
