"""Two repairs to Dask: TLS connections that fail one at a time, and a client that always ends.

OpenSSL keeps one queue of errors for each thread, and Python does not empty it before a read
(https://github.com/python/cpython/issues/148594). With a recent OpenSSL, using a connection whose
peer has gone leaves "broken pipe" there, and the event loop's other connections then report it as
their own. The scheduler would drop healthy workers, and one dead task would cut off the rest.

Dask's client keeps its thread if it never connects or its scheduler dies, and may stay half open
for the garbage collector to close. That takes a lock which a starting client holds, so the next
client can stall and fail.
"""

import ssl
from contextlib import suppress
from typing import Any

from distributed import Client, Security

_SECONDS_TO_CLOSE = 5
_SPARE_CONTEXT = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


def _empty_error_queue() -> None:
    """Python has no call for this, but does it whenever it refuses a list of ciphers."""
    with suppress(ssl.SSLError):
        _SPARE_CONTEXT.set_ciphers("no such cipher")


class _TidySocket(ssl.SSLSocket):
    def close(self) -> None:
        super().close()
        _empty_error_queue()  # the event loop closes a socket as soon as it fails


class LocalSecurity(Security):  # type: ignore[misc]
    """Credentials whose sockets empty the queue of errors. Each worker gets a copy."""

    def get_connection_args(self, role: str) -> dict[str, Any]:
        return _with_tidy_sockets(super().get_connection_args(role))

    def get_listen_args(self, role: str) -> dict[str, Any]:
        return _with_tidy_sockets(super().get_listen_args(role))


def _with_tidy_sockets(args: dict[str, Any]) -> dict[str, Any]:
    if context := args["ssl_context"]:
        context.sslsocket_class = _TidySocket
    return args


class TidyClient(Client):  # type: ignore[misc]
    def start(self, **options: Any) -> None:
        """Close after a failure. The constructor calls this, so no caller has the client yet."""
        try:
            super().start(**options)
        except BaseException:
            self.end()
            raise

    def end(self) -> None:
        """Close, and stop the thread. `close` is left as it is, since the collector calls it."""
        try:
            # The scheduler may be gone, or an attempt to connect may change the status meanwhile.
            with suppress(OSError, AssertionError):
                self.close(timeout=_SECONDS_TO_CLOSE)
        finally:
            self._loop_runner.stop()
            self.status = "closed"
