"""Subscripts on tensors, to read and to write: NumPy's basic and advanced indexing."""

import operator
from typing import Any

import numpy as np

from workbench.errors import InvalidArgumentError, UnimplementedError
from workbench.frontend.numpy_layer.shapes import broadcast_together
from workbench.frontend.numpy_layer.translation import (
    TRANSLATIONS,
    VIEWS,
    array_like,
    axes_of,
    known_shape,
    length,
    lengths,
    rank,
    shape_operand,
    translates,
)
from workbench.frontend.numpy_layer.ufuncs import cast, operand
from workbench.frontend.numpy_layer.views import View, as_view, refuse_variable, write
from workbench.graph.emit import emit
from workbench.graph.tensor import Tensor, alias, array_state
from workbench.ir.dtypes import is_bool, is_integer
from workbench.ir.shapes import along, compatible
from workbench.ops.slicing import encode_subscript

_FARTHEST = 2**62  # beyond any axis, and still within int64
Key = tuple[Any, ...]


def _position(value: Any) -> int:
    if isinstance(value, Tensor):
        raise UnimplementedError(
            f"A slice's bounds must be numbers, and {value.name!r} is a tensor. For a window that "
            "moves, index with `start + np.arange(size)`."
        )
    try:
        return max(-_FARTHEST, min(operator.index(value), _FARTHEST))
    except TypeError:
        raise InvalidArgumentError(f"An index must be an integer, not {value!r}.") from None


def _item(item: Any) -> Any:
    if isinstance(item, slice):
        bounds = (item.start, item.stop, item.step)
        return slice(*(None if bound is None else _position(bound) for bound in bounds))
    if item is None or item is Ellipsis:
        return item
    if not isinstance(item, Tensor | np.ndarray | list | tuple | range | bool | np.bool_):
        return _position(item)
    array = array_like(item).copy()
    if not (is_bool(array.dtype) or is_integer(array.dtype)) and array.size != 0:
        raise InvalidArgumentError(f"An index array holds integers or booleans, not {array.dtype}.")
    if is_bool(array.dtype) and rank(array) == 0:
        raise UnimplementedError("One boolean cannot be an index of a tensor. Use np.where.")
    return array


def _key(key: Any) -> Key:
    return tuple(map(_item, key if isinstance(key, tuple) else (key,)))


def _is_array(item: Any) -> bool:
    return isinstance(item, Tensor | np.ndarray)


def _take(x: Any, key: Key) -> Any:
    if any(map(_is_array, key)):
        return _gather(x, key)
    begin, end, strides, masks = encode_subscript(key)
    return emit("StridedSlice", x, begin, end, strides, name=None, **masks)


def _gather(x: Any, key: Key) -> Any:
    """Slice first. Then gather along the axes that arrays index, where integers count as arrays."""
    taken = sum(
        rank(item) if _is_array(item) and is_bool(item.dtype) else 1
        for item in key
        if item is not None and item is not Ellipsis
    )
    if taken > rank(x):
        raise InvalidArgumentError(f"{x!r} has {rank(x)} axes, and {taken} are indexed.")
    basic: list[Any] = []
    indices: dict[int, Any] = {}  # by axis, after slicing
    masks: list[tuple[int, Any]] = []
    for item in key:
        if item is Ellipsis:
            basic += [slice(None)] * (rank(x) - taken)
        elif item is None or isinstance(item, slice):
            basic.append(item)
        else:
            is_mask = _is_array(item) and is_bool(item.dtype)
            masks += [(len(basic), item)] * is_mask
            for index in np.nonzero(item) if is_mask else [item]:
                indices[len(basic)] = index
                basic.append(slice(None))
    x = _take(x, tuple(basic)) if any(item != slice(None) for item in basic) else x
    for axis, mask in masks:
        if not compatible(mask.shape, x.shape[axis : axis + mask.ndim]):
            raise InvalidArgumentError(f"A mask of shape {mask.shape} does not fit {x!r}.")

    axes, columns = list(indices), [_from_start(index, x, axis) for axis, index in indices.items()]
    others = [axis for axis in range(rank(x)) if axis not in indices]
    places = [i for i, item in enumerate(key) if _is_array(item) or isinstance(item, int)]
    if len(axes) == 1:
        return emit("GatherV2", x, columns[0], axes[0])
    if axes != list(range(len(axes))):
        x = emit("Transpose", x, axes + others)
    picked = emit("GatherNd", x, np.stack(broadcast_together(*columns), -1))
    if axes[0] == 0 or places[-1] - places[0] >= len(places):
        return picked  # indices that stand apart put their axes first
    new = rank(picked) - len(others)
    return np.moveaxis(picked, range(new), range(axes[0], axes[0] + new))


def _from_start(index: Any, x: Any, axis: int) -> Any:
    """Gather refuses -1, so count from the start. An index that is too low stays negative."""
    size = length(x, axis)
    if isinstance(index, Tensor):
        index = index.astype("int64")
        return index if index.node.op in ("ArgMax", "ArgMin") else index + (index < 0) * size
    index = np.asarray(index).astype("int64")
    if isinstance(size, int) and (outside := index[(index < -size) | (index >= size)]).size:
        raise InvalidArgumentError(f"Index {outside[0]} is outside axis {axis} of {x!r}.")
    return index + (index < 0) * size if (index < 0).any() else index


def _put(x: Tensor, key: Key, value: Any, op: str = "TensorScatterUpdate") -> Any:
    """A tensor like x, with `value` at `key`."""
    value = cast(array_like(value) if isinstance(value, list | tuple) else operand(value), x.dtype)
    overwrites = op == "TensorScatterUpdate"
    if overwrites and not any(map(_is_array, key)):
        begin, end, strides, masks = encode_subscript(key)
        if value.shape and x.shape is not None:  # NumPy drops a value's leading axes of size 1
            hole = len(x.shape) + key.count(None) - sum(isinstance(item, int) for item in key)
            while value.ndim > hole and value.shape[0] == 1:
                value = value[0]
        return emit("TensorStridedSliceUpdate", x, begin, end, strides, value, name=None, **masks)
    mask = key[0]
    if overwrites and len(key) == 1 and is_bool(mask.dtype) and value.shape == ():
        if not compatible(mask.shape, (x.shape or ())[: mask.ndim]):
            raise InvalidArgumentError(f"A mask of shape {mask.shape} does not fit {x!r}.")
        extra = (None,) * (rank(x) - mask.ndim)
        return np.where(mask[(..., *extra)] if extra else mask, value, x)
    # The same subscript, on each element's own position, says where the values go.
    shape = shape_operand(lengths(x))
    count = emit("Size", x, out_type="int64") if x.size is None else np.int64(x.size)
    with x.graph:
        positions = _take(emit("Reshape", emit("Range", 0, count, 1), shape), key)
    values = emit("BroadcastTo", value, shape_operand(lengths(positions)))
    flat = emit(op, x.ravel(), positions.reshape(-1, 1), values.ravel())
    return emit("Reshape", flat, shape)


def _getitem(x: Tensor, subscript: Any) -> Any:
    key = _key(subscript)
    integers = sum(isinstance(item, int) or (_is_array(item) and item.ndim == 0) for item in key)
    is_element = integers == len(key) == x.ndim
    if is_element or any(_is_array(item) and item.ndim != 0 for item in key):
        return alias(_take(x, key))
    label = None if any(map(_is_array, key)) else key
    return as_view(x, View(lambda b: _take(b, key), lambda b, new: _put(b, key, new), label))


def _setitem(x: Tensor, subscript: Any, value: Any) -> None:
    key = _key(subscript)
    refuse_variable(x)
    # `x[key] += 1` has already written through the view that it now assigns.
    own = array_state(x)
    if isinstance(value, Tensor) and own.memory and array_state(value).memory is own.memory:
        *before, last = array_state(value).path or [None]
        if last and tuple(before) == own.path and not any(map(_is_array, key)) and last.key == key:
            return
    with x.graph:
        write(x, _put(x, key, value))


def add_at(x: Tensor, subscript: Any, value: Any) -> None:
    with x.graph:
        write(x, _put(x, _key(subscript), value, "TensorScatterAdd"))


TRANSLATIONS[operator.getitem], TRANSLATIONS[operator.setitem] = _getitem, _setitem
VIEWS.add(operator.getitem)


@translates(np.take)
def take(a: Any, indices: Any, axis: Any = None) -> Any:
    a = array_like(a)
    a, (axis,) = (np.ravel(a), (0,)) if axis is None else (a, axes_of(a, axis))
    return _gather(a, _key(along(axis, array_like(indices))))


@translates(np.take_along_axis)
def take_along_axis(arr: Any, indices: Any, axis: int = -1) -> Any:
    (axis,), shape = axes_of(arr, axis), known_shape(arr, np.take_along_axis)
    grid = np.indices((*shape[:axis], 1, *shape[axis + 1 :]), sparse=True)
    return _gather(arr, (*grid[:axis], indices, *grid[axis + 1 :]))


@translates(np.fill_diagonal)
def fill_diagonal(a: Tensor, val: Any) -> None:
    a[(np.arange(min(known_shape(a, np.fill_diagonal))),) * rank(a)] = val


@translates(np.argsort)
def argsort(a: Any, axis: Any = -1, kind: Any = None) -> Any:
    """TopKV2 falls, and puts the first of equals first. Backwards twice, it is a stable sort."""
    a, axis = (a.ravel(), 0) if axis is None else (a, axis)
    backwards = np.moveaxis(a.astype("uint8") if a.dtype == bool else a, axis, -1)[..., ::-1]
    count = length(backwards, -1)
    places = emit("TopKV2", backwards, count)[1][..., ::-1].astype("int64")
    return np.moveaxis(count - 1 - places, -1, axis)


@translates(np.sort)
def sort(a: Tensor, axis: Any = -1, kind: Any = None) -> Any:
    a, axis = (a.ravel(), 0) if axis is None else (a, axis)
    return take_along_axis(a, argsort(a, axis), axis)


@translates(np.nonzero)
def nonzero(a: Tensor) -> tuple[Any, ...]:
    found = emit("Where", a.astype(bool))
    return tuple(found[:, axis].copy() for axis in range(rank(a)))


@translates(np.bincount)
def bincount(x: Any, weights: Any = None, minlength: int = 0) -> Any:
    x = array_like(x)
    if not (is_bool(x.dtype) or is_integer(x.dtype)) or rank(x) != 1:
        raise InvalidArgumentError(f"np.bincount counts a vector of integers, not {x!r}.")
    x = x.astype("int64")
    terms = np.ones_like(x) if weights is None else array_like(weights).astype("float64")
    with (terms if isinstance(terms, Tensor) else x).graph:
        largest = np.maximum(emit("Max", x, 0), minlength - 1)
        zeros = emit("Fill", largest[None] + 1, terms.dtype.type(0))
        return emit("TensorScatterAdd", zeros, x[:, None], terms)
