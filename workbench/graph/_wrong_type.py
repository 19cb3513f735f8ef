"""The error for an argument of the wrong type, which is often one step from the right one."""

from workbench.errors import InvalidArgumentError


def wrong_type(what: str, kind: type, value: object) -> InvalidArgumentError:
    """A tensor, a session and a captured function each have a `.graph`, a Workbench a `.trace`."""
    message = f"{what} must be a wb.{kind.__name__}, but it is of type {type(value).__name__}."
    if isinstance(getattr(value, kind.__name__.lower(), None), kind):
        message += f" Pass its .{kind.__name__.lower()} instead."
    return InvalidArgumentError(message)
