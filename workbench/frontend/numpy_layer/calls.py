"""From a call on a tensor to its nodes.

Every call goes through `_build`, which makes it one transaction of the graph. A call that the user
made also notes which ranks and sizes its translation read, since an edit that changes those
outdates its nodes (see `ir.premises`). Translations call NumPy on tensors themselves, and such
inner calls note nothing of their own.

A ufunc can be called in many ways: plainly, with `out=` or `dtype=`, as `+=`, or by its methods.
"""

import operator
import sys
from typing import Any

import numpy as np

from workbench.errors import InvalidArgumentError
from workbench.frontend.numpy_layer import views
from workbench.frontend.numpy_layer.indexing import add_at
from workbench.frontend.numpy_layer.translation import (
    TRANSLATIONS,
    VIEWS,
    array_like,
    lengths,
    rank,
    shape_operand,
)
from workbench.frontend.numpy_layer.ufuncs import SPECIAL_FUNCTIONS, cast, in_loop_dtypes, operand
from workbench.graph.disguise import NoValueError, capturing
from workbench.graph.emit import emit
from workbench.graph.graph import Graph
from workbench.graph.tensor import (
    Tensor,
    alias,
    array_state,
    dispatch,
    edge_of,
    is_python_number,
    on_shape_read,
    peek_spec,
    unsupported,
)
from workbench.ir.dtypes import as_dtype, is_float
from workbench.ir.premises import newest, note_call
from workbench.ir.shapes import compatible

_REDUCTIONS: dict[np.ufunc, Any] = {
    np.add: np.sum,
    np.multiply: np.prod,
    np.maximum: np.max,
    np.minimum: np.min,
    np.logical_and: np.all,
    np.logical_or: np.any,
}
_CREATORS = (np.zeros, np.ones, np.empty, np.full)
_SCANS: dict[np.ufunc, Any] = {np.add: np.cumsum, np.multiply: np.cumprod}


def _build(graph: Graph, function: Any, builder: Any, /, *arguments: Any, **options: Any) -> Any:
    with graph.store.lock:
        if not graph.store.building:
            arguments, builder = (graph, function, builder, *arguments), _users_call
    return graph.store.build(builder, *arguments, **options)


def _users_call(
    graph: Graph, function: Any, builder: Any, /, *arguments: Any, **options: Any
) -> Any:
    nodes, read = graph.store.nodes, list[tuple[Tensor, bool]]()
    count, token = len(nodes), on_shape_read.set(lambda *what: read.append(what))
    try:
        result = builder(*arguments, **options)
    finally:
        on_shape_read.reset(token)
    if not capturing.get():
        result = views.with_own_node(result, arguments, newest(nodes, count))
    ranked, sized = ({edge_of(t) for t, sizes in read if sizes is kind} for kind in (False, True))
    is_indexing = function in (operator.getitem, operator.setitem)
    note_call(nodes, count, "indexing" if is_indexing else f"np.{function.__name__}", ranked, sized)
    if not isinstance(result, Tensor | None) and (tell := on_shape_read.get()) is not None:
        for what in read:  # the caller learns of them too, as from np.shape or np.split
            tell(*what)
    return result


def _translated(function: Any, /, *arguments: Any, out: Any = None, **options: Any) -> Any:
    result = TRANSLATIONS[function](*arguments, **options)
    if out is not None:
        return _into(out, result)
    if type(result) is not Tensor or function in VIEWS:
        return result
    # Where NumPy makes a new array, a write to it must not show in the old one.
    unchanged = type(arguments[0]) is Tensor and edge_of(result) == edge_of(arguments[0])
    return views.snapshot(result) if unchanged else alias(result)


def _function(graph: Graph, function: Any, /, *arguments: Any, **options: Any) -> Any:
    if function not in TRANSLATIONS:
        raise unsupported(f"{function.__module__}.{function.__name__}")
    if function not in _CREATORS:
        return _build(graph, function, _translated, function, *arguments, **options)
    with graph:  # these are reached through `like=`, so no argument knows the graph
        return _build(graph, function, _translated, function, *arguments, **options)


def _binary(graph: Graph, ufunc: np.ufunc, a: Any, b: Any) -> Any:
    result = _build(graph, ufunc, TRANSLATIONS[ufunc], a, b)
    if is_python_number(a) and is_python_number(b):
        array_state(result).is_number = is_float(result.dtype)
    return result


def _unary(ufunc: np.ufunc, x: Tensor) -> Any:
    result = _build(x.graph, ufunc, _translated, ufunc, x)
    array_state(result).is_number = is_python_number(x)
    return result


def _copy(x: Tensor, order: str) -> Any:
    copy = _build(x.graph, np.copy, views.snapshot, x)
    array_state(copy).is_row_major = order == "C" or None
    return copy


def _ufunc(
    ufunc: np.ufunc, method: str, inputs: Any, options: dict[str, Any], rebinds: bool
) -> Any:
    (out,) = options.pop("out", [None])
    if method == "__call__":
        result = _plain(ufunc, inputs, options)
    elif method == "outer" and not options:
        a, b = map(array_like, inputs)
        result = ufunc(a[(..., *[None] * rank(b))], b)
    elif method == "at" and ufunc is np.add and isinstance(inputs[0], Tensor):
        return add_at(*inputs)
    elif function := {"reduce": _REDUCTIONS, "accumulate": _SCANS}.get(method, {}).get(ufunc):
        given = {key: value for key, value in options.items() if key != "dtype" or value}
        result = function(*inputs, **{"axis": 0, **given})
    else:
        raise unsupported(f"numpy.{ufunc.__name__}.{method}")
    if result is NotImplemented:
        return result
    return views.snapshot(result) if out is None else _into(out, result, rebinds)


def _plain(ufunc: np.ufunc, inputs: Any, options: dict[str, Any]) -> Any:
    if (dtype := options.pop("dtype", None)) is not None:
        inputs = [cast(operand(x), as_dtype(dtype)) for x in inputs]
    if options:
        raise unsupported(f"numpy.{ufunc.__name__} with {', '.join(options)}=")
    if ufunc in TRANSLATIONS:
        return TRANSLATIONS[ufunc](*inputs)
    if ufunc is getattr(sys.modules.get("scipy.special"), ufunc.__name__, None) and (
        build := SPECIAL_FUNCTIONS.get(ufunc.__name__)
    ):
        return build(*in_loop_dtypes(ufunc, inputs))
    raise unsupported(f"The ufunc {ufunc.__name__}")


def _fitted(result: Tensor, target: Any) -> Any:
    """`result` in the dtype and shape of the array that it is written to."""
    if not np.can_cast(result.dtype, target.dtype, "same_kind"):
        raise InvalidArgumentError(
            f"The result is {result.dtype}, which does not fit into {target.dtype}. "
            "Write `t = t + x`, or convert with .astype()."
        )
    result = cast(result, as_dtype(target.dtype))
    shape = peek_spec(target).shape if type(target) is Tensor else target.shape
    if compatible(peek_spec(result).shape, shape):
        return result
    return emit("BroadcastTo", result, shape_operand(lengths(target)))


def _into(out: Any, result: Tensor, is_its_only_name: bool = False) -> Any:
    """`total += t` on a NumPy array can only bind `total` to a tensor, and leave the array as it
    was. That is right as long as nothing else can see the array."""
    if isinstance(out, Tensor):
        views.write(out, _fitted(result, out))
        return out
    if not is_its_only_name:
        raise NoValueError(
            "A tensor cannot be written into this NumPy array, since it has another name, is a "
            "view, belongs to an object, or is an `out=`. Make it with np.zeros_like(x) or "
            "np.zeros(shape, like=x), or write `a = a + t`."
        ).wanting(np.ndarray)
    return alias(_fitted(result, out))


def _in_place(ufunc: np.ufunc, target: Tensor, other: Any) -> Any:
    views.refuse_variable(target)
    result = _fitted(TRANSLATIONS[ufunc](target, other), target)
    # In captured code `t += x` shows under every name of t. Elsewhere only `t` is bound anew.
    if not (capturing.get() or views.is_shared(target)):
        return result
    views.write(target, result)
    return target


def _augmented(ufunc: np.ufunc, target: Tensor, other: Any) -> Any:
    if views.is_scalar(target) and not views.is_variable(target):
        return _binary(target.graph, ufunc, target, other)
    return _build(target.graph, ufunc, _in_place, ufunc, target, other)


dispatch.function, dispatch.binary, dispatch.unary = _function, _binary, _unary
dispatch.ufunc = lambda graph, ufunc, *call: _build(graph, ufunc, _ufunc, ufunc, *call)
dispatch.augmented, dispatch.copy, dispatch.several = _augmented, _copy, _build
