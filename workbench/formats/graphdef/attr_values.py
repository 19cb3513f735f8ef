"""Attrs, to and from AttrValue messages."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from workbench.errors import InvalidArgumentError, UnimplementedError, WorkbenchError
from workbench.formats.graphdef import tensors
from workbench.formats.wire.graph_pb2 import AttrValue
from workbench.formats.wire.tensor_pb2 import TensorProto
from workbench.ir.attrs import Attr, as_shapes
from workbench.ir.dtypes import ForeignDType
from workbench.ir.shapes import as_shape

_LONGEST_TEXT = 60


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


def _read_tensor(message: TensorProto) -> Any:
    if isinstance(dtype := tensors.read_dtype(message.dtype), ForeignDType):
        if len(message.string_val) == 1:
            return Unread(repr(_read_text(message.string_val[0][:_LONGEST_TEXT])))
        return Unread(f"a {dtype} tensor")
    try:
        return tensors.read_tensor(message)
    except ValueError as error:
        return Unread(f"a damaged tensor ({error})", InvalidArgumentError)


_READERS: dict[str, Callable[[Any], Any]] = {
    "s": _read_text,
    "i": int,
    "f": float,
    "b": bool,
    "type": tensors.read_dtype,
    "shape": tensors.read_shape,
    "tensor": _read_tensor,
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


def declared_bytes(message: AttrValue) -> int:
    if message.HasField("tensor"):
        return tensors.declared_bytes(message.tensor)
    return sum(map(tensors.declared_bytes, message.list.tensor)) if message.HasField("list") else 0


def write_attr(value: Any, declared: Attr | None, message: AttrValue) -> None:
    """Raises TypeError or ValueError for a value that a file cannot hold.

    Only its declaration tells a shape from a list of integers.
    """
    read = declared.read if declared else None
    if read is as_shape:
        tensors.write_shape(value, message.shape)
    elif read is as_shapes:
        message.list.SetInParent()
        for shape in value:
            tensors.write_shape(shape, message.list.shape.add())
    elif isinstance(value, np.ndarray):
        tensors.write_tensor(value, message.tensor)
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
        return "type", tensors.dtype_number(value)
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, str):
        return "s", value.encode()
    for kind, field in ((bytes, "s"), (bool, "b"), (int, "i"), (float, "f")):
        if isinstance(value, kind):
            return field, value
    raise TypeError(f"a file cannot hold a {type(value).__name__}")
