"""A step's feeds and results, to and from TensorProto messages."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from workbench.base.units import format_bytes
from workbench.errors import InvalidArgumentError, ResourceExhaustedError, UnimplementedError
from workbench.formats.graphdef import tensors
from workbench.formats.wire.tensor_pb2 import DT_INVALID, DataType, TensorProto
from workbench.ir.dtypes import UNKNOWN, Array, DType, ForeignDType
from workbench.ir.node import producer


def check_dtypes(
    messages: Sequence[TensorProto], feeds: Sequence[str], dtypes: Sequence[DType]
) -> None:
    """On the wire nothing is converted: that is for the client, which knows what its user meant."""
    if len(messages) != len(feeds):
        raise InvalidArgumentError(
            f"This step takes a value for each of {list(feeds)}, but got {len(messages)}."
        )
    for message, name, wanted in zip(messages, feeds, dtypes, strict=True):
        if (dtype := tensors.read_dtype(message.dtype)) != wanted and wanted is not UNKNOWN:
            raise InvalidArgumentError(
                f"The feed for {name!r} is {dtype}, but must be {wanted}. Convert it first.",
                node=producer(name),
            )


def read_feeds(messages: Sequence[TensorProto], limit: int) -> list[Array]:
    """Nothing is allocated until the sizes are known to fit: a few bytes can declare any size."""
    for message in messages:
        if isinstance(dtype := tensors.read_dtype(message.dtype), ForeignDType):
            if message.dtype == DT_INVALID or message.dtype not in DataType.values():
                raise InvalidArgumentError("A fed tensor has no valid dtype.")
            raise UnimplementedError(f"A tensor of {dtype} cannot be fed. Feed numbers or bools.")
    check_size("feeds", map(tensors.declared_bytes, messages), limit)
    try:
        return [tensors.read_tensor(message) for message in messages]
    except ValueError as error:
        raise InvalidArgumentError(f"A fed tensor is damaged: {error}.") from None


def write_value(value: Any, message: TensorProto) -> None:
    """Always as raw bytes, as TensorFlow's server answers."""
    array = np.asarray(value)
    message.dtype = tensors.dtype_number(array.dtype)
    tensors.write_shape(array.shape, message.tensor_shape)
    message.tensor_content = array.astype(array.dtype.newbyteorder("<"), copy=False).tobytes()


def check_size(what: str, sizes: Iterable[int], limit: int) -> None:
    if (total := sum(sizes)) > limit:
        raise ResourceExhaustedError(
            f"The {what} take {format_bytes(min(total, 2**80))}, and this server's limit for one "
            f"call is {format_bytes(limit)}. Use several calls, or raise --max-message-mib."
        )
