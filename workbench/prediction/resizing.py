"""The same step at another size, for a graph that no function of the size built.

Every axis of one length gets another, in feeds, constants and variables. So does that number where
a shape is spelled out. The values are repeated or cut off: they keep their range, not their sense.
"""

import time
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from workbench.errors import InvalidArgumentError, ResourceExhaustedError
from workbench.graph.dtypes import Array
from workbench.graph.graph import Graph
from workbench.graph.node import Node
from workbench.graph.shapes import is_known
from workbench.ops.editing.settling import settled
from workbench.ops.editing.unfinished import with_attrs
from workbench.ops.editing.values import with_value
from workbench.ops.registry import OPS
from workbench.prediction.curves import Sweep
from workbench.prediction.sweep import Line, Point, Step, gathered, points
from workbench.trace.units import format_bytes

_SHAPE_INPUTS = ("shape", "dims", "input_sizes", "filter_sizes", "orig_input_shape", "s0", "s1")
_SIZES = [2**power for power in range(2, 25)]
_MOST_BYTES = 2**26  # of one tensor
_PATIENCE = 3  # seconds; a size that takes longer is the last


def sweep_axis(
    step: Step, length: int, lines: Mapping[str, Line], options: Mapping[str, Any]
) -> Iterator[tuple[float, Sweep | None]]:
    """After each point, how far the sweep has come, and its curves once there are two sizes.

    A size that the graph cannot take is passed over: a slice may need some least length.
    """
    sizes = [size for size in _SIZES if _largest_bytes(step, length, size) <= _MOST_BYTES]
    rows: dict[float, list[Point]] = {}
    so_far, refusal = None, None
    for index, size in enumerate(sizes):
        start, row = time.perf_counter(), []
        try:
            for point in points(resized(step, length, size), lines, options):
                row.append(point)
                if len(row) == len(lines):
                    rows[size] = row
                    so_far = gathered(rows, lines, [*rows.values()]) if len(rows) > 1 else None
                yield (index + len(row) / len(lines)) / len(sizes), so_far
        except InvalidArgumentError as error:
            refusal = refusal or error
        if so_far is not None and time.perf_counter() - start > _PATIENCE:
            return
    if so_far is None:
        raise refusal or ResourceExhaustedError(
            f"At every size, a tensor would be over {format_bytes(_MOST_BYTES)}. Vary another "
            "length, or choose the sizes with wb.sweep."
        )


def axis_lengths(graph: Graph, feeds: Mapping[str, Array]) -> list[int]:
    """The lengths that could be varied, longest first."""
    nodes = graph._snapshot()
    operands = {name for name, _ in _operands(nodes)}
    shapes = [value.shape for value in feeds.values()]
    shapes += [
        node.outputs[0].shape or ()
        for name, node in nodes.items()
        if node.outputs and name not in operands and set(node.data_inputs) <= operands
    ]
    return sorted({length for shape in shapes for length in shape if length and length > 1})[::-1]


def _largest_bytes(step: Step, old: int, new: int) -> int:
    """Roughly, the size of the largest tensor after `resized`, found without making it."""
    sizes = [(value.nbytes, value.shape) for value in step.feeds.values()]
    specs = [spec for node in step.graph for spec in node.outputs if is_known(spec.shape)]
    sizes += [(spec.nbytes or 0, spec.shape) for spec in specs]
    return int(max((n * (new / old) ** shape.count(old) for n, shape in sizes), default=0))


def resized(step: Step, old: int, new: int) -> Step:
    """`step`, whose fetches and feeds go by name, with `new` in place of `old`."""
    before = step.graph._snapshot()
    roles = dict(_operands(before))

    def scaled(shape: tuple[int | None, ...]) -> tuple[int, ...]:
        return tuple(new if length == old else length for length in shape)  # type: ignore[misc]

    def changed(node: Node) -> Node:
        if node.op != "Const":
            shape = node.attrs.get("shape") or ()
            return with_attrs(node, {"shape": scaled(shape)}) if old in shape else node
        value = node.attrs["value"]
        if roles.get(node.name) in _SHAPE_INPUTS:
            return with_value(node, np.where(value == old, new, value).astype(value.dtype))
        if node.name in roles or old not in value.shape:
            return node
        return with_value(node, np.resize(value, scaled(value.shape)))

    nodes = settled({n: x if x.obstacle else changed(x) for n, x in before.items()}, before)
    for name, node in nodes.items():
        if node.obstacle and not before[name].obstacle:
            raise InvalidArgumentError(
                f"With {new:,} in place of {old:,}, {name!r} {node.obstacle.reason} Vary another "
                "length, or build the graph for each size with wb.sweep."
            )
    feeds = {name: np.resize(value, scaled(value.shape)) for name, value in step.feeds.items()}
    return step._replace(graph=Graph._of(nodes.values()), feeds=feeds)


def _operands(nodes: Mapping[str, Node]) -> Iterator[tuple[str, str]]:
    """The tensors that are an op's axes, shape or the like, with the op's name for each."""
    for node in nodes.values():
        if node.obstacle is None:
            op, count = OPS[node.op], len(node.data_inputs)
            for position in op.host_positions(count):
                yield node.data_inputs[position], op.parameters(count)[position].name
