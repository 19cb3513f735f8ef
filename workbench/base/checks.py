"""Checks of the arguments that users pass, with errors that say what to pass instead."""

import operator
import os
import sys
import warnings

from workbench.errors import InvalidArgumentError

_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep


def wrong_type(what: str, kind: type, value: object) -> InvalidArgumentError:
    """A tensor, a session and a captured function each have a `.graph`, a Workbench a `.trace`."""
    message = f"{what} must be a wb.{kind.__name__}, but it is of type {type(value).__name__}."
    if isinstance(getattr(value, kind.__name__.lower(), None), kind):
        message += f" Pass its .{kind.__name__.lower()} instead."
    return InvalidArgumentError(message)


def check_count(name: str, count: int, least: int, most: int) -> None:
    if not hasattr(count, "__index__") or not least <= operator.index(count) <= most:
        raise InvalidArgumentError(
            f"{name} must be a whole number from {least} to {most:,}, not {count!r}."
        )


def warn_the_caller(category: type[Warning], message: str) -> None:
    """The warning points at the user's line, however deep in this package it arises."""
    depth, frame = 1, sys._getframe(0)
    while frame.f_back is not None and frame.f_code.co_filename.startswith(_PACKAGE):
        depth, frame = depth + 1, frame.f_back
    warnings.warn(message, category, stacklevel=depth)
