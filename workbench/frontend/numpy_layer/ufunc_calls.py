"""The ways to call a ufunc: plainly, with `out=` or `dtype=`, as `+=`, and through its methods."""

import sys
from typing import Any

import numpy as np

from workbench.errors import InvalidArgumentError
from workbench.frontend.numpy_layer.indexing import add_at
from workbench.frontend.numpy_layer.translation import array_like, lengths, rank, shape_operand
from workbench.frontend.numpy_layer.ufuncs import SPECIAL_FUNCTIONS, cast, in_loop_dtypes, operand
from workbench.frontend.numpy_layer.views import is_shared, refuse_variable, with_own_node, write
from workbench.graph.emit import emit
from workbench.graph.tensor import TRANSLATIONS, NoValueError, Tensor, capturing, unsupported
from workbench.ir.dtypes import as_dtype
from workbench.ir.shapes import compatible

_REDUCTIONS: dict[np.ufunc, Any] = {
    np.add: np.sum,
    np.multiply: np.prod,
    np.maximum: np.max,
    np.minimum: np.min,
    np.logical_and: np.all,
    np.logical_or: np.any,
}
_SCANS: dict[np.ufunc, Any] = {np.add: np.cumsum, np.multiply: np.cumprod}


def _call(ufunc: np.ufunc, method: str, inputs: Any, options: dict[str, Any], rebinds: bool) -> Any:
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
    return result._snapshot() if out is None else _into(out, result, rebinds)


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
    if compatible(
        result._spec.shape, target._spec.shape if type(target) is Tensor else target.shape
    ):
        return result
    return emit("BroadcastTo", result, shape_operand(lengths(target)))


def _into(out: Any, result: Tensor, is_its_only_name: bool = False) -> Any:
    """`total += t` on a NumPy array can only bind `total` to a tensor, and leave the array as it
    was. That is right as long as nothing else can see the array."""
    if isinstance(out, Tensor):
        write(out, _fitted(result, out))
        return out
    if not is_its_only_name:
        error = NoValueError(
            "A tensor cannot be written into this NumPy array, since it has another name, is a "
            "view, belongs to an object, or is an `out=`. Make it with np.zeros_like(x) or "
            "np.zeros(shape, like=x), or write `a = a + t`."
        )
        error.wanted = np.ndarray
        raise error
    return _fitted(result, out)._alias()


def _augmented(ufunc: np.ufunc, target: Tensor, other: Any) -> Any:
    refuse_variable(target)
    result = _fitted(TRANSLATIONS[ufunc](target, other), target)
    # In captured code `t += x` shows under every name of t. Elsewhere only `t` is bound anew.
    if not (capturing.get() or is_shared(target)):
        return result
    write(target, result)
    return target


TRANSLATIONS.update(
    identity=lambda x: emit("Identity", x), ufunc=_call, out=_into, augmented=_augmented
)
TRANSLATIONS["own node"] = with_own_node
