"""The attr `data_format` names an image's axes: N for the batch, C for channels, the rest space."""

from collections.abc import Sequence
from typing import Any, TypeVar

T = TypeVar("T")


def channels_are_first(data_format: str) -> bool:
    if data_format == "NCHW_VECT_C":
        raise NotImplementedError("NCHW_VECT_C, the layout of quantised images. Use NHWC or NCHW")
    return data_format.startswith("NC")


def channels_last(items: Sequence[T], data_format: str) -> tuple[T, ...]:
    """One item per axis, such as sizes or strides, reordered as batch, space, channels."""
    if channels_are_first(data_format):
        return (items[0], *items[2:], items[1])
    return tuple(items)


def in_format(items: Sequence[T], data_format: str) -> tuple[T, ...]:
    """The inverse of `channels_last`."""
    if channels_are_first(data_format):
        return (items[0], items[-1], *items[1:-1])
    return tuple(items)


def to_channels_last(x: Any, data_format: str) -> Any:
    return x.transpose(channels_last(range(x.ndim), data_format))


def to_format(x: Any, data_format: str) -> Any:
    return x.transpose(in_format(range(x.ndim), data_format))


def channel_axis(rank: int, data_format: str) -> int:
    return 1 if channels_are_first(data_format) else rank - 1


def other_axes(rank: int, data_format: str) -> tuple[int, ...]:
    return tuple(axis for axis in range(rank) if axis != channel_axis(rank, data_format))


def per_channel(rank: int, data_format: str) -> tuple[int, ...]:
    """The shape in which a vector broadcasts along the channels."""
    return in_format((*[1] * (rank - 1), -1), data_format)
