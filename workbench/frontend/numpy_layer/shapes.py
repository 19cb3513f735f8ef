"""NumPy's functions that give another view of the same elements."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from workbench.errors import InvalidArgumentError
from workbench.frontend.numpy_layer.translation import (
    TRANSLATIONS,
    VIEWS,
    Builder,
    array_like,
    axes_of,
    known_shape,
    lengths,
    rank,
    shape_operand,
    translates,
)
from workbench.frontend.numpy_layer.views import View, as_view
from workbench.graph.disguise import capturing
from workbench.graph.emit import emit
from workbench.graph.tensor import Tensor, alias, array_state
from workbench.ir.dtypes import COMPLEX
from workbench.ir.node import producer
from workbench.ir.shapes import along, broadcast
from workbench.ir.walks import upstream
from workbench.ops.backward import shape_of

_REORDERING = {"Transpose", "Einsum", "GatherV2", "GatherNd", "BroadcastTo", "Qr"}


def view_of(*functions: Any) -> Callable[[Builder], Builder]:
    VIEWS.update(functions)
    return translates(*functions)


def _in_shape_of(base: Tensor, new: Tensor) -> Any:
    return emit("Reshape", new, shape_of(base))


def _is_row_major(x: Tensor) -> bool:
    """Whether NumPy is sure to have x's elements side by side, in order."""
    if (known := array_state(x).is_row_major) is not None:
        return known
    nodes, node = x.graph.store.nodes, x.node
    while node.op in ("Reshape", "ExpandDims", "Squeeze"):
        node = nodes[producer(node.data_inputs[0])]
    if node.op in ("StridedSlice", "Real", "Imag"):
        return False
    operands = upstream(nodes, node.name, lambda each: each.data_inputs)  # it has their layout
    return not any(nodes[name].op in _REORDERING for name in operands)


@view_of(np.reshape)
def reshape(a: Tensor, shape: Any) -> Any:
    sizes = shape_operand(shape)
    base = alias(a)
    array_state(base).is_row_major = array_state(a).is_row_major
    is_view = partial(_is_row_major, base)
    view = View(lambda x: emit("Reshape", x, sizes), _in_shape_of, is_certain=is_view)
    return as_view(a, view)


@view_of(np.ravel)
def ravel(a: Tensor) -> Any:
    return a if a.ndim == 1 and not array_state(a).path else reshape(a, -1)


@view_of(np.expand_dims)
def expand_dims(a: Tensor, axis: Any) -> Any:
    def expanded(x: Any) -> Any:
        for each in sorted(axes_of(x, axis, len(axis))) if np.ndim(axis) else [axis]:
            x = emit("ExpandDims", x, each)
        return x

    return as_view(a, View(expanded, _in_shape_of))


@view_of(np.squeeze)
def squeeze(a: Tensor, axis: Any = None) -> Any:
    dims = () if axis is None else np.ravel(axis)
    view = View(lambda x: emit("Squeeze", x, squeeze_dims=dims), _in_shape_of)
    return a if axis == () else as_view(a, view)


@view_of(np.transpose)
def transpose(a: Tensor, axes: Any = None) -> Any:
    if axes is None:
        order = list(range(rank(a)))[::-1]
    else:
        order = [axis + len(axes) if axis < 0 else axis for axis in axes]
    if a.ndim is not None and order == list(range(rank(a))):
        return a
    back = np.argsort(order).tolist()
    view = View(lambda x: emit("Transpose", x, order), lambda _, new: emit("Transpose", new, back))
    return as_view(a, view)


@view_of(np.moveaxis)
def moveaxis(a: Tensor, source: Any, destination: Any) -> Any:
    sources, destinations = axes_of(a, source), axes_of(a, destination)
    if len(sources) != len(destinations):
        raise InvalidArgumentError("np.moveaxis needs as many destinations as sources.")
    order = [axis for axis in range(rank(a)) if axis not in sources]
    for place, axis in sorted(zip(destinations, sources, strict=True)):
        order.insert(place, axis)
    return transpose(a, order)


@view_of(np.swapaxes)
def swapaxes(a: Tensor, axis1: int, axis2: int) -> Any:
    order, (i,), (j,) = list(range(rank(a))), axes_of(a, axis1), axes_of(a, axis2)
    order[i], order[j] = j, i
    return transpose(a, order)


view_of(np.matrix_transpose)(lambda x: swapaxes(x, -1, -2))
view_of(np.atleast_1d)(lambda a: a[None] if rank(a) == 0 else a)
view_of(np.atleast_2d)(lambda a: a[(None,) * (2 - rank(a))] if rank(a) < 2 else a)


@view_of(np.flip)
def flip(m: Tensor, axis: Any = None) -> Any:
    axes = axes_of(m, axis)
    return m[tuple(slice(None, None, -1 if i in axes else 1) for i in range(rank(m)))]


@view_of(np.broadcast_to)
def broadcast_to(array: Tensor, shape: Any) -> Any:
    sizes = shape_operand(shape)
    return as_view(array, View(lambda x: emit("BroadcastTo", x, sizes), None))


@translates(np.broadcast_arrays)
def broadcast_arrays(*args: Any) -> tuple[Any, ...]:
    """Each result's shape is computed from all the arrays, so it follows an edit of any of them."""
    if capturing.get():  # the function may write through the results
        return broadcast_together(*args)
    everywhere = sum(np.zeros_like(array_like(x), "int8") for x in args) == 0
    return tuple(emit("SelectV2", everywhere, x, x) for x in map(array_like, args))


def broadcast_together(*args: Any) -> tuple[Any, ...]:
    """The same in the fewest nodes, for a call that goes on to join the results."""
    arrays = [array_like(x) for x in args]
    shape: Any = ()
    try:
        for x in arrays:
            shape = broadcast(shape, x.shape)
    except ValueError as error:
        raise InvalidArgumentError(
            f"Cannot broadcast {[x.shape for x in arrays]}: {error}."
        ) from None
    if shape is None or None in shape:
        zeros = sum(np.zeros_like(x, "int8") for x in arrays)
        return tuple(x + zeros.astype(x.dtype) for x in arrays)  # type: ignore[union-attr]
    return tuple(x if x.shape == shape else np.broadcast_to(x, shape) for x in arrays)


@translates(np.meshgrid)
def meshgrid(*xi: Any, indexing: str = "xy") -> Any:
    axes = list(range(len(xi)))
    if indexing == "xy":
        axes[:2] = axes[1::-1]
    shapes = [[-1 if i == axis else 1 for i in range(len(xi))] for axis in axes]
    return tuple(x.copy() for x in broadcast_arrays(*map(np.reshape, xi, shapes)))


@view_of(np.diagonal)
def diagonal(a: Tensor, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Any:
    def picked(x: Any) -> Any:
        x = np.moveaxis(x, (axis1, axis2), (-2, -1))
        rows, columns = known_shape(x, np.diagonal)[-2:]
        steps = np.arange(max(0, -offset), min(rows, columns - offset))
        return x[..., steps, steps + offset]

    return as_view(a, View(picked, None))


def _part(op: str, z: Tensor) -> Any:
    if z.dtype in COMPLEX:
        return as_view(z, View(lambda x: emit(op, x), None))
    return z if op == "Real" else emit("ZerosLike", z)


view_of(np.real)(lambda val: _part("Real", val))
view_of(np.imag)(lambda val: _part("Imag", val))


@translates(np.array_split)
def array_split(ary: Tensor, indices_or_sections: Any, axis: int = 0) -> list[Any]:
    (axis,), cuts = axes_of(ary, axis), indices_or_sections
    if np.ndim(cuts) == 0:
        pieces = np.array_split(np.empty(known_shape(ary, np.split)[axis], []), cuts)
        cuts = np.cumsum([len(piece) for piece in pieces[:-1]], dtype=int)
    bounds = zip([0, *cuts], [*cuts, None], strict=True)
    return [ary[along(axis, slice(start, stop))] for start, stop in bounds]


@translates(np.split)
def split(ary: Tensor, indices_or_sections: Any, axis: int = 0) -> list[Any]:
    parts: list[Any] = array_split(ary, indices_or_sections, axis)
    if np.ndim(indices_or_sections) == 0 and parts[0].shape != parts[-1].shape:
        raise InvalidArgumentError(f"{ary!r} does not split into {len(parts)} equal parts.")
    return parts


TRANSLATIONS[np.shape] = lambda a: tuple(lengths(a))
TRANSLATIONS[np.ndim] = rank
TRANSLATIONS[np.size] = lambda a, axis=None: (
    math.prod(lengths(a)) if axis is None else lengths(a)[axis]
)
