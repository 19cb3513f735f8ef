"""Dtypes, shapes and arrays, to and from their messages."""

import math
from typing import Any

import numpy as np

from workbench.formats.wire.tensor_pb2 import DataType, TensorProto, TensorShapeProto
from workbench.ir.dtypes import Array, DType, ForeignDType
from workbench.ir.shapes import MAX_RANK, Shape

_REF = 100  # added to a dtype's number, it marks a reference to a variable
_MAX_LISTED = 16  # larger arrays are written as raw bytes

# Each dtype's name in files, and the list that holds its values.
_TABLE = {
    "bool": ("DT_BOOL", "bool_val"),
    "int8": ("DT_INT8", "int_val"),
    "int16": ("DT_INT16", "int_val"),
    "int32": ("DT_INT32", "int_val"),
    "int64": ("DT_INT64", "int64_val"),
    "uint8": ("DT_UINT8", "int_val"),
    "uint16": ("DT_UINT16", "int_val"),
    "uint32": ("DT_UINT32", "uint32_val"),
    "uint64": ("DT_UINT64", "uint64_val"),
    "float16": ("DT_HALF", "half_val"),
    "float32": ("DT_FLOAT", "float_val"),
    "float64": ("DT_DOUBLE", "double_val"),
    "complex64": ("DT_COMPLEX64", "scomplex_val"),
    "complex128": ("DT_COMPLEX128", "dcomplex_val"),
}
_NUMBERS = {np.dtype(name): DataType.Value(symbol) for name, (symbol, _) in _TABLE.items()}
_DTYPES: dict[int, Any] = {
    number: ForeignDType(symbol.removeprefix("DT_").lower()) for symbol, number in DataType.items()
} | {number: dtype for dtype, number in _NUMBERS.items()}


def read_dtype(number: int) -> Any:
    """A NumPy dtype, or a `ForeignDType`."""
    plain = number - _REF if number > _REF else number
    return _DTYPES[plain] if plain in _DTYPES else ForeignDType(f"dtype {number}")


def dtype_number(dtype: DType) -> Any:
    return _NUMBERS[dtype]


def read_shape(message: TensorShapeProto) -> Shape:
    if message.unknown_rank:
        return None
    return tuple([None if dim.size < 0 else dim.size for dim in message.dim])


def write_shape(shape: Shape, message: TensorShapeProto) -> None:
    message.SetInParent()  # a scalar's shape is an empty message
    message.unknown_rank = shape is None
    for size in shape or ():
        message.dim.add(size=-1 if size is None else size)


def declared_bytes(message: TensorProto) -> int:
    """The size of the array that `read_tensor` would make. A few bytes can declare any size."""
    sizes = [dim.size for dim in message.tensor_shape.dim]
    if len(sizes) > MAX_RANK or min(sizes, default=0) < 0:
        return 0
    return int(math.prod(sizes) * read_dtype(message.dtype).itemsize)


def read_tensor(message: TensorProto) -> Array:
    """A read-only array. Check `declared_bytes` first. Raises ValueError for a damaged one."""
    dtype, shape = read_dtype(message.dtype), [dim.size for dim in message.tensor_shape.dim]
    if len(shape) > MAX_RANK or min(shape, default=0) < 0:
        raise ValueError(f"a tensor cannot have the shape {shape[: MAX_RANK + 1]}")
    count = math.prod(shape)
    if content := message.tensor_content:
        if len(content) != count * dtype.itemsize:
            raise ValueError(
                f"{count} values of {dtype} take {count * dtype.itemsize} bytes, but it has "
                f"{len(content)}"
            )
        if dtype.kind == "b" and np.frombuffer(content, np.uint8).max() > 1:
            raise ValueError("a bool is stored as a byte of 0 or 1")
        flat = np.frombuffer(content, dtype.newbyteorder("<")).astype(dtype, copy=False)
    else:  # a short list is completed by repeating its last value, and an empty one means zeros
        listed, flat = _listed_values(message, dtype)[:count], np.zeros(count, dtype)
        flat[: len(listed)] = listed
        if any(listed[-1:].tobytes()):
            flat[len(listed) :] = listed[-1]
    flat.setflags(write=False)
    return flat.reshape(shape)


def _listed_values(message: TensorProto, dtype: DType) -> Array:
    values = list(getattr(message, _TABLE[dtype.name][1]))
    if dtype == np.float16:  # each is the 16 bits, not the number
        return np.array(values, np.int32).astype(np.uint16).view(dtype)
    if dtype.kind == "c":
        return np.array(values[: len(values) // 2 * 2], np.finfo(dtype).dtype).view(dtype)
    if dtype.kind in "iu" and dtype.itemsize < 4:
        return np.array(values, np.int32).astype(dtype)
    return np.array(values, dtype)


def write_tensor(array: Array, message: TensorProto) -> None:
    message.dtype = dtype_number(array.dtype)
    write_shape(array.shape, message.tensor_shape)
    if array.size <= _MAX_LISTED and array.dtype != np.float16 and array.dtype.kind != "c":
        getattr(message, _TABLE[array.dtype.name][1]).extend(array.ravel().tolist())
    else:
        message.tensor_content = array.astype(array.dtype.newbyteorder("<"), copy=False).tobytes()
