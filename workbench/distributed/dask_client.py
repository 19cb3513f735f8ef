"""A Dask client that leaves nothing behind, even if it never connects or its scheduler dies.

Dask's own keeps its thread in both cases, and may stay half open for the garbage collector to
close. That takes a lock which a starting client holds, so the next client can stall and fail.
"""

from contextlib import suppress
from typing import Any

from distributed import Client

_SECONDS_TO_CLOSE = 5


class TidyClient(Client):  # type: ignore[misc]
    def start(self, **options: Any) -> None:
        """The constructor calls this, so after a failure nobody else has the client to close."""
        try:
            super().start(**options)
        except BaseException:
            self.end()
            raise

    def end(self) -> None:
        """Not an override of `close`, which the collector calls and which must then do nothing."""
        try:
            # The scheduler may be gone, or an attempt to connect may change the status meanwhile.
            with suppress(OSError, AssertionError):
                self.close(timeout=_SECONDS_TO_CLOSE)
        finally:
            self._loop_runner.stop()
            self.status = "closed"
