"""Static shapes. A shape is None if even its rank is unknown; an unknown size is None."""

import math
import operator
from collections.abc import Iterable
from itertools import zip_longest
from typing import Any, TypeAlias

from workbench.errors import InvalidArgumentError

Dims: TypeAlias = tuple[int | None, ...]
Shape: TypeAlias = Dims | None

MAX_RANK = 64  # NumPy's own limit


def as_shape(shape: Any) -> Shape:
    """A shape as people write one: 3, (2, 1), [None, 784] or (-1, 784)."""
    if shape is None:
        return None
    try:
        sizes = shape if isinstance(shape, Iterable) else (shape,)
        dims = tuple(None if size is None or size == -1 else operator.index(size) for size in sizes)
        if len(dims) <= MAX_RANK and all(size is None or size >= 0 for size in dims):
            return dims
    except (TypeError, ValueError):
        pass
    raise InvalidArgumentError(
        f"{shape!r} is not a shape. Give at most {MAX_RANK} sizes that are not negative, "
        "with None for an unknown one, such as (None, 784)."
    )


def is_known(shape: Shape) -> bool:
    return shape is not None and None not in shape


def element_count(shape: Shape) -> int | None:
    if shape is None or None in shape:
        return None
    return math.prod(shape)  # type: ignore[arg-type]


def compatible(a: Shape, b: Shape) -> bool:
    """Whether one array could have both shapes."""
    if a is None or b is None:
        return True
    return len(a) == len(b) and all(
        m is None or n is None or m == n for m, n in zip(a, b, strict=True)
    )


def merge(a: Shape, b: Shape) -> Shape:
    """All that two compatible shapes say about one array."""
    if a is None or b is None:
        return b if a is None else a
    return tuple(n if m is None else m for m, n in zip(a, b, strict=True))


def broadcast(a: Shape, b: Shape) -> Shape:
    """The shape of an element-wise result. Raises ValueError if there can be none."""
    if a is None or b is None:
        return None
    if a == b or not b:
        return a
    dims: list[int | None] = []
    for m, n in zip_longest(reversed(a), reversed(b), fillvalue=1):
        if m == 1 or (m is None and n != 1):
            dims.append(n)
        elif n is None or n in (1, m):
            dims.append(m)
        else:
            raise ValueError(f"{m} and {n} differ, and neither is 1")
    return tuple(reversed(dims))


def stretches(shape: Shape, target: Shape) -> bool:
    """Whether broadcasting could give an array of `shape` the shape `target`."""
    try:
        return compatible(broadcast(shape, target), target)
    except ValueError:
        return False


def format_shape(shape: Shape) -> str:
    return "(unknown shape)" if shape is None else str(shape)


def ceil_div(count: int, size: int) -> int:
    """How many parts of `size` it takes to hold `count`."""
    return -(-count // size)


def even_part(count: int, most: int) -> int:
    """The size that cuts `count` into the fewest parts of at most `most`, as equal as can be.

    >>> even_part(10, 8)
    5
    """
    return ceil_div(count, ceil_div(count, most))


def along(axis: int, item: Any) -> tuple[Any, ...]:
    """The subscript that applies `item` to one axis, which may count from the end."""
    if axis < 0:
        return (..., item, *[slice(None)] * (-1 - axis))
    return (*[slice(None)] * axis, item)
