"""Dtypes, shapes, arrays and attrs, to and from their messages."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from workbench.errors import InvalidArgumentError, UnimplementedError, WorkbenchError
from workbench.formats.wire.graph_pb2 import AttrValue, NodeDef
from workbench.formats.wire.tensor_pb2 import DataType, TensorProto, TensorShapeProto
from workbench.ir.attrs import Attr, as_shapes
from workbench.ir.dtypes import DTYPES, Array, DType, ForeignDType, is_bool, is_complex, is_integer
from workbench.ir.shapes import MAX_RANK, Shape, as_shape

_REF = 100  # added to a dtype's number, it marks a reference to a variable
_LONGEST_TEXT = 60
_MAX_LISTED = 16  # larger arrays are written as raw bytes
_BITS = "half_val"  # the field that lists a 16-bit float's bits as an integer

_NUMBERS = {dtype: DataType.Value(info.proto) for dtype, info in DTYPES.items()}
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
    dtype, shape = read_dtype(message.dtype), tuple([dim.size for dim in message.tensor_shape.dim])
    if content := message.tensor_content:
        return from_raw_bytes(content, dtype, shape)
    _check_shape(shape)
    # A short list is completed by repeating its last value, and an empty one means zeros.
    flat = np.zeros(math.prod(shape), dtype)
    listed = _listed_values(message, dtype)[: flat.size]
    flat[: len(listed)] = listed
    if any(listed[-1:].tobytes()):
        flat[len(listed) :] = listed[-1]
    flat.setflags(write=False)
    return flat.reshape(shape)


def _listed_values(message: TensorProto, dtype: DType) -> Array:
    field = DTYPES[dtype].proto_field
    values = list(getattr(message, field))
    if field == _BITS:
        return np.array(values, np.int32).astype(DTYPES[dtype].storage).view(dtype)
    if is_complex(dtype):
        return np.array(values[: len(values) // 2 * 2], np.finfo(dtype).dtype).view(dtype)
    if is_integer(dtype) and dtype.itemsize < 4:
        return np.array(values, np.int32).astype(dtype)
    return np.array(values, dtype)


def write_tensor(array: Array, message: TensorProto) -> None:
    message.dtype = dtype_number(array.dtype)
    write_shape(array.shape, message.tensor_shape)
    field = DTYPES[array.dtype].proto_field
    if array.size <= _MAX_LISTED and field != _BITS and not is_complex(array.dtype):
        getattr(message, field).extend(array.ravel().tolist())
    else:
        message.tensor_content = raw_bytes(array)


def write_raw_tensor(value: Array, message: TensorProto) -> None:
    """Never as a list, as TensorFlow's server answers."""
    message.dtype, message.tensor_content = dtype_number(value.dtype), raw_bytes(value)
    write_shape(value.shape, message.tensor_shape)


def raw_bytes(value: Array) -> bytes:
    """Row-major and little-endian."""
    return np.asarray(value, value.dtype.newbyteorder("<")).tobytes()


def from_raw_bytes(content: bytes, dtype: DType, shape: Sequence[int]) -> Array:
    """A read-only array that shares `content`'s memory. Raises ValueError if it does not fit."""
    _check_shape(shape)
    if (size := math.prod(shape) * dtype.itemsize) != len(content):
        raise ValueError(
            f"{len(content)} bytes do not make {dtype} {shape}: that takes {size} bytes"
        )
    if is_bool(dtype) and np.frombuffer(content, np.uint8).max(initial=0) > 1:
        raise ValueError("a bool is stored as a byte of 0 or 1")
    stored = np.ndarray(shape, dtype.newbyteorder("<"), content)
    return stored.view(dtype) if stored.dtype.isnative else stored.astype(dtype)


def _check_shape(shape: Sequence[int]) -> None:
    if len(shape) > MAX_RANK or min(shape, default=0) < 0:
        raise ValueError(f"a tensor cannot have the shape {shape[: MAX_RANK + 1]}")


@dataclass(frozen=True)
class Unread:
    """Stands in for a value that has no form here. Its node's record still has it."""

    description: str
    error: type[WorkbenchError] = UnimplementedError

    def __repr__(self) -> str:
        return self.description


def _read_text(content: bytes) -> str | bytes:
    try:
        return content.decode()
    except UnicodeDecodeError:
        return content


def _read_constant(message: TensorProto) -> Any:
    if isinstance(dtype := read_dtype(message.dtype), ForeignDType):
        if len(message.string_val) == 1:
            return Unread(repr(_read_text(message.string_val[0][:_LONGEST_TEXT])))
        return Unread(f"a {dtype} tensor")
    try:
        return read_tensor(message)
    except ValueError as error:
        return Unread(f"a damaged tensor ({error})", InvalidArgumentError)


_READERS: dict[str, Callable[[Any], Any]] = {
    "s": _read_text,
    "i": int,
    "f": float,
    "b": bool,
    "type": read_dtype,
    "shape": read_shape,
    "tensor": _read_constant,
    "func": lambda function: Unread(f"the function {function.name}"),
    "placeholder": lambda name: Unread(f"${name}"),
}


def read_attr(message: AttrValue) -> Any:
    """A plain Python value. A list is a tuple."""
    kind = message.WhichOneof("value")
    if kind is None:  # old writers left an empty list out
        return ()
    if kind != "list":
        return _READERS[kind](getattr(message, kind))
    fields = message.list.ListFields()
    return tuple([_READERS[field.name](item) for field, items in fields for item in items])


def declared_bytes_of_node(definition: NodeDef) -> int:
    total, attrs = 0, definition.attr
    for key in attrs:
        if (attr := attrs[key]).HasField("tensor"):
            total += declared_bytes(attr.tensor)
        elif attr.HasField("list"):
            total += sum(map(declared_bytes, attr.list.tensor))
    return total


def write_attr(value: Any, declared: Attr | None, message: AttrValue) -> None:
    """Raises TypeError or ValueError for a value that a file cannot hold.

    Only its declaration tells a shape from a list of integers.
    """
    read = declared.read if declared else None
    if read is as_shape:
        write_shape(value, message.shape)
    elif read is as_shapes:
        message.list.SetInParent()
        for shape in value:
            write_shape(shape, message.list.shape.add())
    elif isinstance(value, np.ndarray):
        write_tensor(value, message.tensor)
    elif isinstance(value, tuple):
        message.list.SetInParent()
        items = [_scalar(item) for item in value]
        if len({field for field, _ in items}) > 1:
            raise TypeError("the items of a list must be of one kind")
        for field, item in items:
            getattr(message.list, field).append(item)
    else:
        setattr(message, *_scalar(value))


def _scalar(value: Any) -> tuple[str, Any]:
    """The field that holds `value`, and what to put there."""
    if isinstance(value, np.dtype):
        return "type", dtype_number(value)
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, str):
        return "s", value.encode()
    for kind, field in ((bytes, "s"), (bool, "b"), (int, "i"), (float, "f")):
        if isinstance(value, kind):
            return field, value
    raise TypeError(f"a file cannot hold a {type(value).__name__}")
