"""The same step at another size, for a graph that no function of the size built.

What varies is an `Axis`: the batch, which is the first axis of the feeds, or every axis of one
length, in feeds, constants and variables. Shapes that the graph spells out follow. Values are
repeated or cut off: they keep their range, not their sense.

Whether a size suits the graph, and how large its tensors would be, is found on a *sketch*: the
resized nodes with placeholders for their arrays, which takes no memory.
"""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from workbench.base.units import format_bytes, listed
from workbench.edit.settling import settled
from workbench.edit.unfinished import with_all_attrs, with_attrs
from workbench.edit.values import with_value
from workbench.errors import FailedPreconditionError, InvalidArgumentError, ResourceExhaustedError
from workbench.graph.graph import Graph, graph_of
from workbench.ir.node import Node, Nodes
from workbench.ir.registry import OPS
from workbench.ir.shapes import Shape, is_known
from workbench.ir.walks import ancestors
from workbench.passes.fed_shapes import with_shapes

_SHAPE_INPUTS = ("shape", "dims", "input_sizes", "filter_sizes", "orig_input_shape", "s0", "s1")
_SIZES = [2**power for power in range(2, 25)]
_MAX_BYTES = 2**26  # of one tensor that grows
_MAX_LENGTHS = 12


class Workload(NamedTuple):
    """A graph, and the arguments of a step of it."""

    graph: Graph
    fetches: Any
    feeds: Mapping[Any, Any]
    targets: Any = ()


class Axis(NamedTuple):
    length: int
    tensors: tuple[str, ...]
    """The feeds, constants and variables that have it."""
    is_batch: bool = False
    """If so, only the first axis of `tensors` varies. If not, every axis of this length does."""

    def __str__(self) -> str:
        if self.is_batch:
            return f"the batch: the first axis of {listed(self.tensors)}, now {self.length:,}"
        return f"every axis of length {self.length:,}, as in {self.tensors[0]}"

    def shape_at(self, size: int, tensor: str, shape: Any) -> Any:
        if self.is_batch:
            return (size, *shape[1:]) if tensor in self.tensors else shape
        return tuple(size if length == self.length else length for length in shape)


class Resizer:
    """For a step whose fetches, feeds and targets go by name.

    >>> with wb.Graph() as g:
    ...     y = wb.placeholder("float32", (8, 3), name="x") @ np.ones((3, 8), "float32")
    >>> resizer = Resizer(Workload(g, [y.name], {"x": np.ones((8, 3), "float32")}))
    >>> print(*resizer.axes(), sep="\\n")
    the batch: the first axis of x, now 8
    every axis of length 8, as in x
    every axis of length 3, as in x
    >>> resizer.resized(resizer.axes()[0], 100).graph.tensor(y.name).shape
    (100, 8)
    """

    def __init__(self, step: Workload) -> None:
        self._step, self._nodes = step, step.graph.store.snapshot()
        self._needed = ancestors(self._nodes, [*step.fetches, *step.targets], step.feeds)
        self._fed = {name: value.shape for name, value in step.feeds.items()}
        self._sized = with_shapes(self._nodes, self._fed)
        self._operands = dict(_operands(self._nodes))

    def axes(self) -> list[Axis]:
        """Those that the graph lets vary. The batch is first, and then the longest."""
        usable, refusals = [], []
        for axis in self._candidates():
            try:
                self._sketch(axis, 1 << axis.length.bit_length())
                usable.append(axis)
            except InvalidArgumentError as refusal:
                refusals.append(refusal.message)
        if not usable:
            why = refusals[0] if refusals else "Every tensor is one number."
            raise FailedPreconditionError(
                f"No size can be varied here. {why} To build the graph for each size, use wb.sweep."
            )
        return usable

    def sizes(self, axis: Axis) -> list[int]:
        """Powers of two, but for those that the graph cannot take: a slice needs some length."""
        sizes = []
        for size in _SIZES:
            try:
                sketch = self._sketch(axis, size)
            except InvalidArgumentError:
                continue
            changed = (sketch[n] for n in sketch if sketch[n].outputs != self._sized[n].outputs)
            if any((spec.nbytes or 0) > _MAX_BYTES for node in changed for spec in node.outputs):
                break
            sizes.append(size)
        if len(sizes) < 2:
            raise ResourceExhaustedError(
                f"Fewer than two sizes keep every tensor under {format_bytes(_MAX_BYTES)}. Vary "
                "another axis, or choose the sizes with wb.sweep."
            )
        return sizes

    def resized(self, axis: Axis, size: int) -> Workload:
        feeds = {
            name: np.resize(value, axis.shape_at(size, name, value.shape))
            for name, value in self._step.feeds.items()
        }
        graph = graph_of(self._at(axis, size, sketch=False).values())
        return self._step._replace(graph=graph, feeds=feeds)

    def _candidates(self) -> list[Axis]:
        """The data's first axis is taken for the batch: a feed's, or else a constant's."""
        parts = {part for node in self._nodes.values() for part in node.attrs.get("_parts", ())}
        held = {
            name: node.outputs[0].shape or ()
            for name, node in self._nodes.items()
            if name in self._needed and name not in self._operands and name not in parts
            if node.outputs and self._operands.keys() >= set(node.data_inputs)
        }
        having: dict[int, dict[str, None]] = {}
        for name, shape in (self._fed | held | self._fed).items():
            for length in shape:
                if length and length > 1:
                    having.setdefault(length, {})[name] = None

        fed = [name for name, shape in self._fed.items() if shape and shape[0]]
        fed.sort(key=lambda name: is_known(self._step.graph.tensor(name).shape))  # open ones first
        constants = [
            name for name, shape in held.items() if shape and self._nodes[name].op == "Const"
        ]
        batch = next(((held | self._fed)[name][0] for name in (*fed, *constants)), None)
        lengths = sorted(having, key=lambda length: (length != batch, -length))[:_MAX_LENGTHS]
        axes = [Axis(length, tuple(having[length])) for length in lengths]
        if batch and fed:
            axes.insert(0, Axis(batch, tuple(n for n in fed if self._fed[n][0] == batch), True))
        return axes

    def _sketch(self, axis: Axis, size: int) -> Mapping[str, Node]:
        return with_shapes(self._at(axis, size, sketch=True), {})

    def _at(self, axis: Axis, size: int, sketch: bool) -> Nodes:
        changed = {
            name: self._changed(node._replace(premises=()), axis, size, sketch)  # it is only timed
            for name, node in self._nodes.items()
        }
        nodes = settled(changed, self._nodes)
        for name, node in nodes.items():
            if node.obstacle and name in self._needed:
                raise InvalidArgumentError(
                    f"With {size:,} in place of {axis.length:,}, {name!r} {node.obstacle.reason}"
                )
        return nodes

    def _changed(self, node: Node, axis: Axis, size: int, sketch: bool) -> Node:
        name = node.name
        if name in self._fed and len(node.outputs) == 1:
            shape, declared = axis.shape_at(size, name, self._fed[name]), node.outputs[0].shape
            if not sketch:  # what the graph leaves open stays so, as it costs time to find out
                shape = declared and tuple(d and n for d, n in zip(declared, shape, strict=True))
            return _placeholder(node, shape)
        if node.obstacle:
            return node
        if node.op != "Const":
            old = tuple(node.attrs.get("shape") or ())
            new = axis.shape_at(size, name, old)
            return node if new == old else with_attrs(node, {"shape": new})
        value = node.attrs["value"]
        if name in self._operands:
            reader, role = self._operands[name]
            if role not in _SHAPE_INPUTS or value.ndim != 1:
                return node
            shape = _spelled_out(value.tolist(), self._sized[reader], axis, size)
            return with_value(node, np.array(shape, value.dtype))
        if (shape := axis.shape_at(size, name, value.shape)) == value.shape:
            return node
        return _placeholder(node, shape) if sketch else with_value(node, np.resize(value, shape))


def _placeholder(node: Node, shape: Shape) -> Node:
    attrs = {"dtype": node.outputs[0].dtype, "shape": shape}
    return with_all_attrs(node, attrs)._replace(op="Placeholder", data_inputs=(), record=None)


def _spelled_out(shape: list[int], reader: Node, axis: Axis, size: int) -> list[int]:
    """The new value of a constant that is `reader`'s shape.

    A Reshape gets -1 for the entry that holds the axis, alone or merged with others. It then works
    out that length from its input, whether or not the input has changed.
    """
    old = axis.length
    if reader.op != "Reshape" or (old in shape and not axis.is_batch):
        varying = 1 if axis.is_batch else len(shape)
        return [size if n == old and i < varying else n for i, n in enumerate(shape)]
    result: Any = reader.outputs[0].shape
    if shape[:1] == [-1] or not is_known(result) or (-1 in shape and not axis.is_batch):
        return shape
    holders = [i for i, n in enumerate(result) if n == old] * (old > 1)
    holders += [i for i, n in enumerate(result) if n % old == 0]
    return [-1 if [i] == holders[:1] else n for i, n in enumerate(result)]


def _operands(nodes: Mapping[str, Node]) -> Iterator[tuple[str, tuple[str, str]]]:
    """The tensors that are an op's axes, shape or the like, with the op and its name for each."""
    for node in nodes.values():
        if node.obstacle is None:
            op, count = OPS[node.op], len(node.data_inputs)
            for position in op.host_positions(count):
                yield node.data_inputs[position], (node.name, op.parameters(count)[position].name)
