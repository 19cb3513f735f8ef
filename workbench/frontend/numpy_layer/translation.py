"""The table of translations from NumPy's functions to nodes, and what they have in common."""

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from workbench.errors import InvalidArgumentError, UnimplementedError
from workbench.graph.emit import emit
from workbench.graph.tensor import Tensor
from workbench.ir.dtypes import as_array
from workbench.ir.shapes import is_known

Builder = Callable[..., Any]
TRANSLATIONS: dict[Any, Builder] = {}
"""From a NumPy function, a ufunc or an `operator` function to what builds its nodes."""
VIEWS: set[Any] = set()
"""Those whose result may share memory with their first argument."""


def translates(*functions: Any) -> Callable[[Builder], Builder]:
    """Register a builder. An argument of NumPy's that it lacks is refused, never ignored."""

    def register(builder: Builder) -> Builder:
        def checked(*arguments: Any, **options: Any) -> Any:
            try:
                return builder(*arguments, **options)
            except TypeError as error:
                if error.__traceback__ and error.__traceback__.tb_next:
                    raise  # from inside the builder, so the arguments did bind
                names = ", ".join(inspect.signature(builder).parameters)
                raise limited(functions[0], f"takes only these arguments: {names}") from None

        TRANSLATIONS.update(dict.fromkeys(functions, checked))
        return builder

    return register


def limited(function: Any, limit: str) -> UnimplementedError:
    return UnimplementedError(f"On tensors, np.{function.__name__} {limit}.")


def array_like(value: Any) -> Any:
    """A tensor or an array, as `np.asarray` would make one. A list of tensors is stacked."""
    if isinstance(value, Tensor):
        return value
    if isinstance(value, list | tuple) and any(isinstance(x, Tensor | list | tuple) for x in value):
        return np.stack([array_like(item) for item in value])
    return as_array(value, "An operand")


def rank(x: Any) -> int:
    if x.ndim is None:
        raise InvalidArgumentError(
            f"This call needs the rank of {x.name!r}. Give its placeholder a shape, with None for "
            "each unknown size."
        )
    return int(x.ndim)


def axes_of(x: Any, axis: Any, extra: int = 0) -> tuple[int, ...]:
    """`axis` as numbers from 0. None stands for every axis."""
    try:
        count = rank(x) + extra
        return tuple(range(count)) if axis is None else normalize_axis_tuple(axis, count)
    except (ValueError, TypeError) as error:
        raise InvalidArgumentError(f"{x!r} cannot use axis={axis!r}: {error}.") from None


def length(x: Any, axis: int) -> Any:
    """A number if it is known, or else an int64 tensor."""
    size = x.shape[axis] if x.shape is not None else None
    return emit("Shape", x, out_type="int64")[axis] if size is None else size


def lengths(x: Any) -> list[Any]:
    return [length(x, axis) for axis in range(rank(x))]


def shape_operand(shape: Any) -> Any:
    """A shape whose sizes may be tensors, as an op's input."""
    if isinstance(shape, int | np.integer):
        return [int(shape)]
    if isinstance(shape, Tensor) or not any(isinstance(size, Tensor) for size in shape):
        return shape if isinstance(shape, Tensor) else list(shape)
    return emit("Pack", *(n.astype("int64") if isinstance(n, Tensor) else int(n) for n in shape))


def known_shape(x: Any, function: Any) -> tuple[int, ...]:
    if not is_known(x.shape):
        raise limited(function, f"needs to know the whole shape of {x!r}")
    return tuple(x.shape)
