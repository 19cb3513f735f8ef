"""An image's axes, and a window that slides over it: where it stops, and what it sees there.

The attr `data_format` names the axes: N for the batch, C for channels, and the rest for space.

`windows` shows every stop at once without copying, by giving the image new strides. A position
within the window is a *tap*. For a window of 3 taps that moves by 2:

    image      a b c d e        windows    tap 0:  a c
    stop 0     a b c                       tap 1:  b d
    stop 1         c d e                   tap 2:  c e
"""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias, TypeVar

from workbench.ir.shapes import Dims, ceil_div

T = TypeVar("T")
BLOCK_ELEMENTS = 1 << 20  # the most that is copied out of the windows at a time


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


class Slide(NamedTuple):
    """The window along one axis of `length` elements, which has padding `before` and `after`."""

    length: int
    taps: int
    stride: int
    dilation: int = 1
    before: int = 0
    after: int = 0

    @property
    def reach(self) -> int:
        return (self.taps - 1) * self.dilation + 1

    @property
    def padded(self) -> int:
        return self.before + self.length + self.after

    @property
    def stops(self) -> int:
        return (self.padded - self.reach) // self.stride + 1


Slides: TypeAlias = Mapping[int, Slide]
"""By the image's axis."""


def per_axis(attrs: Mapping[str, Any], name: str) -> tuple[int, ...]:
    """An attr such as `strides`, in the order batch, space, channels."""
    layout = attrs["data_format"]
    values = attrs.get(name, (1,) * len(layout))
    if len(values) != len(layout) or min(values) < 1:
        raise ValueError(f"{name} needs a positive number for each axis of {layout}, not {values}")
    return channels_last(values, layout)


def explicit_paddings(attrs: Mapping[str, Any]) -> tuple[tuple[int, int], ...]:
    """Before and after each axis, in the order batch, space, channels."""
    layout, given = attrs["data_format"], attrs.get("explicit_paddings", ())
    if attrs["padding"] != "EXPLICIT":
        if given:
            raise ValueError(f"explicit_paddings needs padding='EXPLICIT', not {attrs['padding']}")
        return ((0, 0),) * len(layout)
    if len(given) != 2 * len(layout) or min(given) < 0:
        raise ValueError(f"explicit_paddings needs two sizes per axis of {layout}, not {given}")
    pairs = channels_last(list(zip(given[::2], given[1::2], strict=True)), layout)
    if any(pairs[0] + pairs[-1]):
        raise ValueError(f"explicit_paddings {given} may pad neither the batch nor the channels")
    return pairs


def slide(attrs: Mapping[str, Any], axis: int, length: int, taps: int) -> Slide:
    """Along one axis of a channels-last image, as an op's attrs have it."""
    stride, dilation = per_axis(attrs, "strides")[axis], per_axis(attrs, "dilations")[axis]
    bare = Slide(length, taps, stride, dilation, *explicit_paddings(attrs)[axis])
    if attrs["padding"] == "SAME":  # a stop at every stride, with any odd padding at the end
        missing = max((ceil_div(length, stride) - 1) * stride + bare.reach - length, 0)
        return bare._replace(before=missing // 2, after=missing - missing // 2)
    if bare.reach > bare.padded:
        raise ValueError(
            f"a window that spans {bare.reach} does not fit in an axis of {bare.padded}. "
            "Use a smaller one, or padding='SAME'"
        )
    return bare


def count_stops(attrs: Mapping[str, Any], lengths: Dims, taps: Dims) -> Dims:
    """How often the window stops along axes 1, 2 and so on, where that is known."""
    return tuple(
        None if length is None or size is None else slide(attrs, axis, length, size).stops
        for axis, (length, size) in enumerate(zip(lengths, taps, strict=True), start=1)
    )


def padded_shape(shape: Sequence[int], slides: Slides) -> tuple[int, ...]:
    return tuple(slides[axis].padded if axis in slides else n for axis, n in enumerate(shape))


def interior(padded: Any, slides: Slides) -> Any:
    """A view without the padding."""
    inside = {axis: slice(s.before, s.before + s.length) for axis, s in slides.items()}
    return padded[tuple(inside.get(axis, slice(None)) for axis in range(padded.ndim))]


def pad(xp: Any, x: Any, slides: Slides, value: Any = 0) -> Any:
    if (shape := padded_shape(x.shape, slides)) == x.shape:
        return x
    padded = xp.full(shape, value, x.dtype)
    interior(padded, slides)[...] = x
    return padded


def windows(xp: Any, padded: Any, slides: Slides) -> Any:
    """A view with an axis of taps per slide, and then the image's axes, which now count stops."""
    shape, strides = list(padded.shape), list(padded.strides)
    taps = [s.taps for s in slides.values()]
    tap_strides = [strides[axis] * s.dilation for axis, s in slides.items()]
    for axis, s in slides.items():
        shape[axis], strides[axis] = s.stops, strides[axis] * s.stride
    return xp.lib.stride_tricks.as_strided(padded, (*taps, *shape), (*tap_strides, *strides))


def add_to_windows(view: Any, values: Any, slides: Slides) -> None:
    """`view += values`. Where windows overlap they share memory, so their taps take turns."""
    turns = [
        range(s.taps) if s.reach > s.stride and s.stops > 1 else [slice(None)]
        for s in slides.values()
    ]
    for tap in itertools.product(*turns):
        view[tap] += values[tap]


def padded_elements(attrs: Mapping[str, Any], image: Sequence[int], taps: Sequence[int]) -> int:
    """The size of the image's copy with padding, or 0 if it needs none."""
    batch, *space, channels = channels_last(image, attrs["data_format"])
    padded = [slide(attrs, i + 1, space[i], taps[i]).padded for i in range(len(space))]
    return 0 if padded == space else batch * math.prod(padded) * channels


def _block_shape(stops: Sequence[int], elements_per_stop: int) -> list[int]:
    sizes = [elements_per_stop * math.prod(stops[axis + 1 :]) for axis in range(len(stops))]
    return [max(BLOCK_ELEMENTS // max(size, 1), 1) for size in sizes]


def block_stops(stops: Sequence[int], elements_per_stop: int) -> int:
    """How many stops the first of `blocks` has."""
    return math.prod(map(min, stops, _block_shape(stops, elements_per_stop)))


def blocks(stops: Sequence[int], elements_per_stop: int) -> Iterator[tuple[slice, ...]]:
    """Subscripts that cut an array of stops into blocks of at most BLOCK_ELEMENTS, or one stop."""
    cuts = [
        [slice(start, start + step) for start in range(0, count, step)]
        for count, step in zip(stops, _block_shape(stops, elements_per_stop), strict=True)
    ]
    return itertools.product(*cuts)
