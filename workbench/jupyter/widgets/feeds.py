"""A feed's value from the text that a person types."""

from typing import Any

import numpy as np

from workbench.errors import InvalidArgumentError
from workbench.ir.dtypes import ANY, Array, as_array, convert
from workbench.ir.node import TensorSpec, producer
from workbench.ir.shapes import compatible, element_count
from workbench.jupyter.editor.typed_values import literal, random_value

_MAX_GENERATED_ELEMENTS = 2**26
_GENERATORS = ("ones", "zeros", "random")


def checked(tensor: str, spec: TensorSpec, value: Any) -> Array:
    """A copy of `value`, if the session would accept it as a feed for `tensor`."""
    what = f"The value for {tensor!r}"
    _check_feedable(tensor, spec)
    try:
        array = convert(as_array(value, what), spec.dtype, what)
    except InvalidArgumentError as error:
        raise _refusal(tensor, error.message) from None
    if not compatible(array.shape, spec.shape):
        raise _refusal(tensor, f"{what} has shape {array.shape}, but {spec.shape} is needed.")
    return array.copy()


def parse(tensor: str, spec: TensorSpec, text: str) -> Array:
    """Read a number, a nested list, or the name of a generator. The text is never run.

    >>> column = TensorSpec(np.dtype("int8"), (2, 1))
    >>> parse("x", column, "[[1], [-2]]").tolist(), parse("x", column, "ones").tolist()
    ([[1], [-2]], [[1], [1]])
    """
    text = text.strip()
    if text in _GENERATORS:
        return _generate(tensor, spec, text)
    wanted = "a number, a list such as [[1], [2]], or one of: ones, zeros, random"
    return checked(tensor, spec, literal(tensor, text, wanted))


def first_guess(tensor: str, spec: TensorSpec) -> Array | None:
    """Ones, so that Step works at once; None if the shape is unknown, or too large to guess at."""
    count = element_count(spec.shape)
    if count is None or count > 2**22 or spec.dtype not in ANY:
        return None
    return _generate(tensor, spec, "ones")


def _generate(tensor: str, spec: TensorSpec, name: str) -> Array:
    _check_feedable(tensor, spec)
    count = element_count(spec.shape)
    if count is None or count > _MAX_GENERATED_ELEMENTS:
        problem = "its shape is not fully known" if count is None else "it is too large"
        raise _refusal(
            tensor,
            f"Cannot make {name} for {tensor!r}: {problem}. Type a list, or pass an array "
            "in Workbench(feeds=...).",
        )
    shape: Any = spec.shape
    if name != "random":
        return np.full(shape, name == "ones", spec.dtype)
    return random_value(shape, spec.dtype)


def _check_feedable(tensor: str, spec: TensorSpec) -> None:
    if spec.dtype not in ANY:
        raise _refusal(tensor, f"{tensor!r} has dtype {spec.dtype}. Only numbers can be fed.")


def _refusal(tensor: str, message: str) -> InvalidArgumentError:
    return InvalidArgumentError(message, node=producer(tensor))
