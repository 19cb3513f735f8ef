"""The errors that the workbench raises: one class per gRPC status code."""

from typing import ClassVar


class WorkbenchError(Exception):
    """The base of every error. `node` names the node at fault, if there is one."""

    code: ClassVar[int] = 2

    def __init__(self, message: str, *, node: str | None = None) -> None:
        super().__init__(message)
        self.message = message
        self.node = node


class CancelledError(WorkbenchError):
    """The step was stopped before it finished."""

    code = 1


class UnknownError(WorkbenchError):
    """Something failed, and its cause fits no other class."""

    code = 2


class InvalidArgumentError(WorkbenchError):
    """A value, shape, dtype, attr or device makes no sense where it was given."""

    code = 3


class DeadlineExceededError(WorkbenchError):
    """The work did not finish in the time allowed."""

    code = 4


class NotFoundError(WorkbenchError):
    """A node, op, file or session does not exist."""

    code = 5


class AlreadyExistsError(WorkbenchError):
    """Something that was to be created exists."""

    code = 6


class PermissionDeniedError(WorkbenchError):
    """The caller may not do this."""

    code = 7


class ResourceExhaustedError(WorkbenchError):
    """Memory ran out, or a stated limit was passed."""

    code = 8


class FailedPreconditionError(WorkbenchError):
    """The call is fine, but not in this state: the session is closed, for example."""

    code = 9


class AbortedError(WorkbenchError):
    """The work lost a race with other work."""

    code = 10


class OutOfRangeError(WorkbenchError):
    """A read went past the end of its input."""

    code = 11


class UnimplementedError(WorkbenchError):
    """The request is valid, but the workbench does not support it."""

    code = 12


class InternalError(WorkbenchError):
    """The workbench or a library below it broke one of its own rules."""

    code = 13


class UnavailableError(WorkbenchError):
    """Something is busy or out of reach. Trying again later may work."""

    code = 14


class DataLossError(WorkbenchError):
    """Stored data is damaged."""

    code = 15


class UnauthenticatedError(WorkbenchError):
    """The caller did not prove who it is."""

    code = 16


class PlacementWarning(UserWarning):
    """Soft placement put a node on another device than the one requested."""
