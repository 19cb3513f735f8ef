"""The dtypes that a tensor can have, and how outside values become arrays of them."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

from workbench.errors import InvalidArgumentError

DType: TypeAlias = np.dtype[Any]
Array: TypeAlias = NDArray[Any]


def _family(names: str) -> frozenset[DType]:
    return frozenset(map(np.dtype, names.split()))


BOOL = _family("bool")
INDEX = _family("int32 int64")
INTEGER = _family("int8 int16 int32 int64 uint8 uint16 uint32 uint64")
FLOAT = _family("float16 float32 float64")
COMPLEX = _family("complex64 complex128")
REAL = INTEGER | FLOAT
INEXACT = FLOAT | COMPLEX
NUMBER = REAL | COMPLEX
ANY = NUMBER | BOOL

_CANONICAL = {dtype: dtype for dtype in ANY}


class ForeignDType(str):
    """A dtype from a graph file that no array here has, such as "string". It can only be shown."""

    kind, itemsize = "V", 0

    @property
    def name(self) -> str:
        return str(self)


UNKNOWN: Any = ForeignDType("unknown")
RESOURCE: Any = ForeignDType("resource")


def describe_family(family: frozenset[DType]) -> str:
    ordered = sorted(family, key=lambda dtype: ("biufc".index(dtype.kind), dtype.itemsize))
    return ", ".join(dtype.name for dtype in ordered)


def as_dtype(dtype: DTypeLike) -> DType:
    """The supported dtype that `dtype` names, in the machine's byte order."""
    try:
        if dtype is not None:  # NumPy reads None as float64
            return _CANONICAL[np.dtype(dtype).newbyteorder("=")]
    except (TypeError, ValueError, KeyError):
        pass
    raise InvalidArgumentError(
        f"{dtype!r} is not a dtype that tensors can have. Use one of {describe_family(ANY)}."
    )


def as_array(value: Any, what: str) -> Array:
    """`value` as an array of numbers. `what` is how an error speaks of it."""
    if isinstance(value, np.ndarray) and hasattr(value, "mask"):
        raise InvalidArgumentError(f"{what} is masked, and tensors have no mask. Use .filled().")
    try:
        array = np.asarray(value)
    except (TypeError, ValueError) as error:
        raise InvalidArgumentError(f"{what} is not an array of numbers: {error}") from None
    if array.dtype.kind not in "biufc":
        raise InvalidArgumentError(
            f"{what} must hold numbers that fit in 64 bits, but this {type(value).__name__} "
            f"has dtype {array.dtype}."
        )
    return array


def convert(array: Array, dtype: DType, what: str, *, allow_exact: bool = False) -> Array:
    """`array` in `dtype`, by NumPy's `same_kind` rule. A number that is out of range is refused.

    Floats are rounded. With `allow_exact`, any other conversion passes too if it changes no value.
    """
    if array.dtype == dtype or array.size == 0:
        return np.empty(array.shape, dtype) if array.dtype != dtype else array
    if array.dtype.kind in "iu" and dtype.kind in "iu":
        limits = np.iinfo(dtype)
        for extreme in (int(array.min()), int(array.max())):
            if not limits.min <= extreme <= limits.max:
                raise InvalidArgumentError(
                    f"{what} holds {extreme}, but {dtype} only reaches from {limits.min} to "
                    f"{limits.max}. Use a wider dtype."
                )
        return array.astype(dtype)
    if np.can_cast(array.dtype, dtype, "same_kind"):
        try:
            with np.errstate(all="ignore", over="raise"):
                return array.astype(dtype)
        except FloatingPointError:
            raise _too_large(array, dtype, what) from None
    with np.errstate(all="ignore"):
        converted = array.real.astype(dtype)
    if allow_exact and np.array_equal(converted, array):
        return converted
    raise InvalidArgumentError(
        f"{what} is {array.dtype}, and {dtype} cannot hold such values. "
        f"If that is meant, convert it first with .astype({dtype.name!r})."
    )


def _too_large(array: Array, dtype: DType, what: str) -> InvalidArgumentError:
    """For finite numbers that would become infinite."""
    parts = np.append(array.real, array.imag)
    finite = parts[np.isfinite(parts)]
    extreme = max(finite.min(), finite.max(), key=lambda x: abs(np.longdouble(x)))
    return InvalidArgumentError(
        f"{what} holds {extreme!s}, but {dtype} only reaches ±{float(np.finfo(dtype).max):.8g}. "
        "Use a wider dtype, scale the values down, or write np.inf if infinity is meant."
    )
