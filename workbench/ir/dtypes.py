"""The table of the dtypes that a tensor can have, and how outside values become arrays of them.

All that the package knows of a dtype is one row of `DTYPES`. Code asks the table, through
`dtype_info` or a predicate such as `is_float`, and does not test NumPy's `dtype.kind`: a type that
NumPy lacks, such as bfloat16, is of kind "V" whatever it holds.

>>> half = dtype_info(np.dtype("float16"))
>>> half.category, half.compute.name, half.proto
('float', 'float32', 'DT_HALF')
"""

from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

from workbench.errors import InvalidArgumentError

DType: TypeAlias = np.dtype[Any]
Array: TypeAlias = NDArray[Any]


class DTypeInfo(NamedTuple):
    category: str
    """One of bool, signed, unsigned, float and complex."""
    storage: DType
    """What holds its bits where the type itself cannot, as in compiled code's memory or a file."""
    compute: DType
    """What a kernel of several steps computes in, before it rounds once."""
    llvm: str | None
    """Its name in LLVM IR. None, here and for CUDA, if the JIT has no code for it."""
    cuda: str | None
    proto: str
    """Its name in a GraphDef."""
    proto_field: str
    """The list of a TensorProto that holds its values."""


_ROWS = [
    # dtype, category, storage, compute, LLVM, CUDA, protobuf, TensorProto's list
    ("bool", "bool", "uint8", None, "i1", "bool", "DT_BOOL", "bool_val"),
    ("int8", "signed", None, None, "i8", "signed char", "DT_INT8", "int_val"),
    ("int16", "signed", None, None, "i16", "short", "DT_INT16", "int_val"),
    ("int32", "signed", None, None, "i32", "int", "DT_INT32", "int_val"),
    ("int64", "signed", None, None, "i64", "long long", "DT_INT64", "int64_val"),
    ("uint8", "unsigned", None, None, "i8", "unsigned char", "DT_UINT8", "int_val"),
    ("uint16", "unsigned", None, None, "i16", "unsigned short", "DT_UINT16", "int_val"),
    ("uint32", "unsigned", None, None, "i32", "unsigned int", "DT_UINT32", "uint32_val"),
    ("uint64", "unsigned", None, None, "i64", "unsigned long long", "DT_UINT64", "uint64_val"),
    ("float16", "float", "uint16", "float32", None, None, "DT_HALF", "half_val"),
    ("float32", "float", None, None, "float", "float", "DT_FLOAT", "float_val"),
    ("float64", "float", None, None, "double", "double", "DT_DOUBLE", "double_val"),
    ("complex64", "complex", None, None, None, None, "DT_COMPLEX64", "scomplex_val"),
    ("complex128", "complex", None, None, None, None, "DT_COMPLEX128", "dcomplex_val"),
]
DTYPES: dict[DType, DTypeInfo] = {
    np.dtype(name): DTypeInfo(
        category, np.dtype(storage or name), np.dtype(compute or name), llvm, cuda, proto, field
    )
    for name, category, storage, compute, llvm, cuda, proto, field in _ROWS
}
dtype_info = DTYPES.__getitem__
_CANONICAL = {dtype: dtype for dtype in DTYPES}
_NUMPY_KINDS = {"b": "bool", "i": "signed", "u": "unsigned", "f": "float", "c": "complex"}


def category(dtype: DType) -> str | None:
    """It answers for any array's dtype, such as a big-endian one. None for what is no number."""
    return DTYPES[dtype].category if dtype in DTYPES else _NUMPY_KINDS.get(dtype.kind)


def is_bool(dtype: DType) -> bool:
    return category(dtype) == "bool"


def is_signed(dtype: DType) -> bool:
    """Whether it is a signed integer."""
    return category(dtype) == "signed"


def is_integer(dtype: DType) -> bool:
    return category(dtype) in ("signed", "unsigned")


def is_float(dtype: DType) -> bool:
    return category(dtype) == "float"


def is_complex(dtype: DType) -> bool:
    return category(dtype) == "complex"


def is_inexact(dtype: DType) -> bool:
    return category(dtype) in ("float", "complex")


def is_numeric(dtype: DType) -> bool:
    """Whether it holds numbers or bools, and not text, dates, records or objects."""
    return category(dtype) is not None


# The families, by which an op says what it works on.
ANY = frozenset(DTYPES)
BOOL = frozenset(filter(is_bool, ANY))
INTEGER = frozenset(filter(is_integer, ANY))
FLOAT = frozenset(filter(is_float, ANY))
COMPLEX = frozenset(filter(is_complex, ANY))
INDEX: frozenset[DType] = frozenset({np.dtype("int32"), np.dtype("int64")})
REAL = INTEGER | FLOAT
INEXACT = FLOAT | COMPLEX
NUMBER = REAL | COMPLEX


class ForeignDType(str):
    """A dtype from a graph file that no array here has, such as "string". It can only be shown."""

    kind, itemsize = "V", 0

    @property
    def name(self) -> str:
        return str(self)


UNKNOWN: Any = ForeignDType("unknown")
RESOURCE: Any = ForeignDType("resource")


def describe_family(family: frozenset[DType]) -> str:
    return ", ".join(dtype.name for dtype in DTYPES if dtype in family)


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
    if not is_numeric(array.dtype):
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
    if is_integer(array.dtype) and is_integer(dtype):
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


def same_bits(a: Array, b: Array) -> bool:
    """Unlike `==`, it tells -0.0 from 0.0, and finds a NaN equal to itself."""
    return (a.dtype, a.shape) == (b.dtype, b.shape) and a.tobytes() == b.tobytes()
