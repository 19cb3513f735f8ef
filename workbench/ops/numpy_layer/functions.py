"""NumPy's functions on tensors. Each builder has the signature of the function that it replaces."""

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from workbench.errors import InvalidArgumentError, UnimplementedError
from workbench.graph.dtypes import FLOAT, INEXACT, as_dtype
from workbench.ops.emit import emit
from workbench.ops.numpy_layer.ufuncs import cast, operand, promoted
from workbench.ops.tensor import TRANSLATIONS, Tensor

Builder = Callable[..., Any]


def translates(*functions: Any) -> Callable[[Builder], Builder]:
    """Register a builder. An argument of NumPy's that it lacks is refused, never ignored."""

    def register(builder: Builder) -> Builder:
        def checked(*arguments: Any, **options: Any) -> Any:
            try:
                return builder(*arguments, **options)
            except TypeError as error:
                if error.__traceback__ and error.__traceback__.tb_next:
                    raise  # from inside the builder, so the arguments did bind
                names = ", ".join(inspect.signature(builder).parameters)
                raise UnimplementedError(
                    f"On tensors, np.{functions[0].__name__} takes only these arguments: {names}."
                ) from None

        TRANSLATIONS.update(dict.fromkeys(functions, checked))
        return builder

    return register


def _rank(x: Any) -> int:
    if x.shape is None:
        raise InvalidArgumentError(
            f"This call needs the rank of {x.name!r}. Give its placeholder a shape, with None for "
            "each unknown size."
        )
    return len(x.shape)


def _axes(x: Tensor, axis: Any) -> Any:
    return list(range(_rank(x))) if axis is None else axis


def _reduce(op: str, x: Tensor, axis: Any, keepdims: bool) -> Any:
    if axis is None and x.shape is None and not keepdims:
        x, axis = ravel(x), 0
    return emit(op, x, _axes(x, axis), keep_dims=keepdims)


def _accumulate(
    op: str, a: Tensor, axis: Any = None, dtype: Any = None, *, keepdims: bool = False
) -> Any:
    wide = as_dtype(np.add.reduce(np.zeros(1, a.dtype)).dtype if dtype is None else dtype)
    if wide.kind == "b":
        op = "Any" if op == "Sum" else "All"
    return _reduce(op, cast(a, wide), axis, keepdims)


@translates(np.mean)
def mean(a: Tensor, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Any:
    default = a.dtype if a.dtype in INEXACT else "float64"
    return _reduce("Mean", cast(a, as_dtype(default if dtype is None else dtype)), axis, keepdims)


def _extreme(op: str, a: Tensor, axis: Any = None, *, keepdims: bool = False) -> Any:
    if a.dtype.kind == "b":
        op = "Any" if op == "Max" else "All"
    result = _reduce(op, a, axis, keepdims)
    if a.shape is not None and any(a.shape[i] == 0 for i in np.ravel(_axes(a, axis))):
        raise InvalidArgumentError(f"{a!r} has no largest or smallest value along an empty axis.")
    return result


def _truth(op: str, a: Tensor, axis: Any = None, *, keepdims: bool = False) -> Any:
    return _reduce(op, cast(a, as_dtype(bool)), axis, keepdims)


def _position(op: str, a: Tensor, axis: Any = None, *, keepdims: bool = False) -> Any:
    found = emit(op, ravel(a), 0) if axis is None else emit(op, a, axis)
    if not keepdims:
        return found
    return reshape(found, [1] * _rank(a)) if axis is None else emit("ExpandDims", found, axis)


translates(np.sum)(partial(_accumulate, "Sum"))
translates(np.prod)(partial(_accumulate, "Prod"))
translates(np.max, np.amax)(partial(_extreme, "Max"))
translates(np.min, np.amin)(partial(_extreme, "Min"))
translates(np.all)(partial(_truth, "All"))
translates(np.any)(partial(_truth, "Any"))
translates(np.argmax)(partial(_position, "ArgMax"))
translates(np.argmin)(partial(_position, "ArgMin"))


@translates(np.linalg.norm)
def norm(x: Tensor, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    x = x if x.dtype in INEXACT else cast(x, as_dtype("float64"))
    if ord not in (None, "fro"):
        if np.size(_axes(x, axis)) != 1 or ord not in (1, 2, np.inf):
            raise UnimplementedError(
                "On tensors, np.linalg.norm has the default norm, and ord 1, 2 or inf for vectors."
            )
        if ord != 2:
            return _reduce("Sum" if ord == 1 else "Max", abs(x), axis, keepdims)
    squares = emit("Square", x if x.dtype in FLOAT else abs(x))
    return emit("Sqrt", _reduce("Sum", squares, axis, keepdims))


@translates(np.astype)
def astype(x: Tensor, dtype: Any, *, copy: bool = True) -> Any:
    return cast(x, as_dtype(dtype))


@translates(np.reshape)
def reshape(a: Tensor, shape: Any) -> Any:
    if isinstance(shape, list | tuple) and Tensor in map(type, shape):
        shape = emit("Pack", *shape)
    return emit("Reshape", a, [shape] if isinstance(shape, int | np.integer) else shape)


@translates(np.ravel)
def ravel(a: Any) -> Any:
    return a if a.ndim == 1 else emit("Reshape", a, [-1])


@translates(np.transpose)
def transpose(a: Tensor, axes: Any = None) -> Any:
    if axes is None:
        return a if _rank(a) < 2 else emit("Transpose", a, list(range(_rank(a)))[::-1])
    return emit("Transpose", a, [axis + len(axes) if axis < 0 else axis for axis in axes])


@translates(np.swapaxes)
def swapaxes(a: Tensor, axis1: int, axis2: int) -> Any:
    order = list(range(_rank(a)))
    if not all(-len(order) <= axis < len(order) for axis in (axis1, axis2)):
        raise InvalidArgumentError(f"{a!r} does not have the axes {axis1} and {axis2}.")
    order[axis1], order[axis2] = order[axis2], order[axis1]
    return emit("Transpose", a, order)


@translates(np.expand_dims)
def expand_dims(a: Tensor, axis: Any) -> Any:
    if isinstance(axis, list | tuple):
        rank = _rank(a) + len(axis)
        for each in sorted(i + rank if i < 0 else i for i in axis):
            a = emit("ExpandDims", a, each)
        return a
    return emit("ExpandDims", a, axis)


@translates(np.squeeze)
def squeeze(a: Tensor, axis: Any = None) -> Any:
    if axis == ():
        return a
    return emit("Squeeze", a, squeeze_dims=() if axis is None else np.ravel(axis))


@translates(np.broadcast_to)
def broadcast_to(array: Tensor, shape: Any) -> Any:
    return emit("BroadcastTo", array, [shape] if isinstance(shape, int) else shape)


@translates(np.concatenate)
def concatenate(arrays: Any, axis: Any = 0) -> Any:
    parts = promoted(list(arrays))
    if axis is None:
        parts, axis = [np.ravel(part) for part in parts], 0
    return parts[0] if len(parts) == 1 else emit("ConcatV2", *parts, axis)


@translates(np.stack)
def stack(arrays: Any, axis: int = 0) -> Any:
    parts = [x if isinstance(x, Tensor) else np.asarray(x) for x in arrays]
    return emit("Pack", *promoted(parts), axis=axis)


@translates(np.where)
def where(condition: Any, x: Any, y: Any) -> Any:
    return emit("SelectV2", cast(operand(condition), as_dtype(bool)), *promoted((x, y)))


@translates(np.clip)
def clip(a: Any, a_min: Any = None, a_max: Any = None) -> Any:
    a = a if a_min is None else np.maximum(a, a_min)
    return a if a_max is None else np.minimum(a, a_max)


@translates(np.dot)
def dot(a: Any, b: Any) -> Any:
    a, b = (x if isinstance(x, Tensor) else np.asarray(x) for x in (a, b))
    if 0 in (_rank(a), _rank(b)):
        return np.multiply(a, b)
    if _rank(b) > 2:
        raise UnimplementedError("On tensors, np.dot's second argument has at most 2 axes. Use @.")
    return np.matmul(a, b)


def _filled(op: str, a: Tensor, dtype: Any = None) -> Any:
    return cast(emit(op, a), as_dtype(a.dtype if dtype is None else dtype))


translates(np.zeros_like)(partial(_filled, "ZerosLike"))
translates(np.ones_like)(partial(_filled, "OnesLike"))
TRANSLATIONS[np.shape] = lambda a: a.shape
TRANSLATIONS[np.ndim] = lambda a: a.ndim
