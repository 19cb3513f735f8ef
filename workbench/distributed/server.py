"""The gRPC server, which puts a master on a port."""

from concurrent.futures import ThreadPoolExecutor
from typing import Self

import grpc

from workbench.distributed.access import LOOPBACK, Tls, listening_address, target_of
from workbench.distributed.backend import Backend
from workbench.distributed.limits import Limits
from workbench.distributed.master import Master
from workbench.distributed.own_service import OwnService
from workbench.distributed.sessions import MasterSession
from workbench.errors import UnavailableError

MAX_CALLS_AT_ONCE = 256
"""Each call has a thread, which is started when first needed. Further calls wait."""
_GRACE_SECONDS = 2


class Server:
    """Serves `backend` until it is closed. Closing the backend is left to whoever made it.

    >>> from workbench.distributed.backend import LocalBackend
    >>> with Server(LocalBackend()) as server:
    ...     server.target.startswith("grpc://127.0.0.1:")
    True
    """

    def __init__(
        self,
        backend: Backend,
        host: str = LOOPBACK,
        port: int = 0,
        *,
        tls: Tls | None = None,
        insecure: bool = False,
        limits: Limits | None = None,
    ) -> None:
        address, limits = listening_address(host, port, tls, insecure), limits or Limits()
        credentials = tls.server_credentials() if tls else grpc.insecure_server_credentials()
        options = {
            "grpc.so_reuseport": 0,  # or a second server would silently take half of the calls
            "grpc.max_receive_message_length": limits.message_bytes,
            # A client pings to tell a long step from a server that has frozen.
            "grpc.http2.min_ping_interval_without_data_ms": 1000,
            "grpc.http2.max_ping_strikes": 0,
            "grpc.keepalive_permit_without_calls": 1,
        }
        self._threads = ThreadPoolExecutor(MAX_CALLS_AT_ONCE, "workbench-rpc")
        self._server = grpc.server(self._threads, options=list(options.items()))
        try:
            self.port: int = self._server.add_secure_port(address, credentials)
        except RuntimeError:
            raise UnavailableError(
                f"Cannot listen on {address}: the port is taken, or the address is not this "
                "machine's. Choose another port, or 0 for any free one."
            ) from None
        self.target = target_of(address, self.port, tls)
        self.master = Master(backend, limits)
        self._server.add_generic_rpc_handlers(
            [self.master.service(), OwnService(self.master).service()]
        )
        self._server.start()

    def sessions(self) -> tuple[MasterSession, ...]:
        return self.master.sessions.list()

    def close(self) -> None:
        """Take no more calls, and close every session, which cancels the steps under way."""
        stopped = self._server.stop(_GRACE_SECONDS)
        self.master.sessions.shut_down()
        stopped.wait()
        self._threads.shutdown(wait=False, cancel_futures=True)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
