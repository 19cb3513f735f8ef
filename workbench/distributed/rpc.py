"""Plain functions as gRPC methods: bytes become messages, and errors become statuses."""

import logging
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

import grpc
from google.protobuf.message import DecodeError

from workbench.errors import (
    InternalError,
    InvalidArgumentError,
    ResourceExhaustedError,
    WorkbenchError,
)
from workbench.formats.protobuf import check_records

Context: TypeAlias = Any
Method: TypeAlias = Callable[[Any, Context], Any]

MAX_ERROR_BYTES = 2000
"""A status travels in a header, and a client drops a call whose headers are large."""

_CODES = {code.value[0]: code for code in grpc.StatusCode}
_log = logging.getLogger(__name__)


def service(name: str, methods: Mapping[str, tuple[Any, Method]]) -> Any:
    """A handler for the paths `/name/Method`. Each method comes with its request's class."""
    handlers = {
        method: grpc.unary_unary_rpc_method_handler(_handler(*entry))
        for method, entry in methods.items()
    }
    return grpc.method_handlers_generic_handler(name, handlers)


def _handler(request_class: Any, method: Method) -> Callable[[bytes, Context], bytes]:
    def handle(content: bytes, context: Context) -> bytes:
        try:
            check_records(content, request_class)
            # Parsing is done here, since gRPC would report a failure of its own as INTERNAL.
            answer: bytes = method(request_class.FromString(content), context).SerializeToString()
        except Exception as failure:
            error = as_ours(failure)
            context.set_code(_CODES[error.code])
            context.set_details(short_message(error))
            return b""
        return answer

    return handle


def as_ours(failure: Exception) -> WorkbenchError:
    if isinstance(failure, WorkbenchError):
        return failure
    if isinstance(failure, DecodeError):
        return InvalidArgumentError(f"The request is damaged, or meant for another RPC: {failure}")
    if isinstance(failure, MemoryError):
        return ResourceExhaustedError("The server ran out of memory. Try smaller tensors.")
    _log.error("A request failed in a way that should not happen.", exc_info=failure)
    return InternalError(f"The server failed with {failure!r}. Its log has the traceback.")


def short_message(error: WorkbenchError) -> str:
    """The message and its notes. A long one loses its middle, since the fix comes last.

    >>> len(short_message(InternalError("λ" * 5000)).encode()) <= MAX_ERROR_BYTES
    True
    """
    text = "\n".join([error.message, *getattr(error, "__notes__", ())]).encode(errors="replace")
    if len(text) > MAX_ERROR_BYTES:
        half = MAX_ERROR_BYTES // 2 - 3
        text = text[:half] + b" ... " + text[-half:]
    return text.decode(errors="ignore")
