"""The kinds of attr. Each reads what a user gives into the one form that a node stores."""

import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from workbench.ir.dtypes import Array, as_array, as_dtype
from workbench.ir.shapes import Shape, as_shape

REQUIRED: Any = object()
TEXT, INTEGERS = "text", "whole numbers, such as 1, 2, 2, 1"


class Attr(NamedTuple):
    read: Callable[[Any], Any]
    default: Any = REQUIRED
    """A value, or a function that works it out from the node's type attrs."""
    hint: str = ""
    """What a form asks for."""
    choices: tuple[str, ...] = ()


def flag(default: bool = False) -> Attr:
    return Attr(_read_flag, default)


def integer(default: int = REQUIRED) -> Attr:
    return Attr(operator.index, default, "a whole number")


def integers(default: tuple[int, ...] = REQUIRED) -> Attr:
    return Attr(lambda values: tuple(map(operator.index, values)), default, INTEGERS)


def text(default: str = REQUIRED) -> Attr:
    return Attr(_read_text, default, TEXT)


def choice(*allowed: str, default: str = REQUIRED) -> Attr:
    def read(value: Any) -> str:
        if (name := _read_text(value)) not in allowed:
            raise ValueError(f"it is one of {', '.join(allowed)}, not {name!r}")
        return str(name)

    return Attr(read, default, TEXT, allowed)


def data_format(*allowed: str) -> Attr:
    return choice(*allowed, default=allowed[0])


def number(default: float) -> Attr:
    """Rounded to float32, which is all that a graph file keeps."""

    def read(value: Any) -> float:
        return float(np.float32(float(value)))

    return Attr(read, read(default), "a number")


def names() -> Attr:
    return Attr(lambda values: tuple(map(_read_text, values)), ())


def dtype(default: str = REQUIRED) -> Attr:
    return Attr(as_dtype, default if default is REQUIRED else as_dtype(default))


def shape(default: None = REQUIRED) -> Attr:
    return Attr(as_shape, default)


def as_shapes(values: Any) -> tuple[Shape, ...]:
    return tuple(map(as_shape, values))


def frozen_copy(value: Any) -> Array:
    array = as_array(value, "The value")
    copy = np.array(array, as_dtype(array.dtype), order="C")
    copy.setflags(write=False)
    return copy


def read_private(key: str, value: Any) -> Any:
    """An attr whose name starts with "_", such as `_class`: any op may carry these.

    Those that the passes act on are checked.
    """
    if isinstance(value, list | tuple):
        value = tuple(x.decode(errors="replace") if isinstance(x, bytes) else x for x in value)
    names = isinstance(value, tuple | str) and all(isinstance(name, str) for name in value)
    if key in ("_class", "_parts") and not names:
        raise ValueError("it must be a list of strings")
    if key == "_collective" and not isinstance(value, int | np.integer):
        raise ValueError("it must be an integer")
    return _read_text(value) if key == "_initializer" else value


def _read_flag(value: Any) -> bool:
    if value not in (True, False):
        raise ValueError("it must be True or False")
    return bool(value)


def _read_text(value: Any) -> str:
    if not isinstance(value, str | bytes):
        raise ValueError("it must be a string")
    return value.decode() if isinstance(value, bytes) else value
