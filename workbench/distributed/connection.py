"""A client's session on its server: opening it, calls and their errors as ours, and its end.

The gRPC channels ping, to tell a long step from a server that has died. A thread also tells the
server now and then that the session still has an owner. So a notebook that is left open keeps its
variables, and one whose kernel died gives them back.
"""

import atexit
import queue
import re
import threading
from contextlib import suppress
from functools import partial
from typing import Any
from urllib.parse import urlsplit

import grpc

from workbench.distributed.access import Tls
from workbench.distributed.protocol import error_class, this_process, unpack
from workbench.errors import (
    DeadlineExceededError,
    FailedPreconditionError,
    InvalidArgumentError,
    ResourceExhaustedError,
    UnavailableError,
    UnimplementedError,
    WorkbenchError,
)
from workbench.formats.wire import workbench_pb2 as wire
from workbench.ir.device_names import DeviceInfo

PATIENCE_SECONDS = 5.0
"""How long a server may take to accept a connection, or to answer a ping."""

_PREAMBLE = re.compile(r"^failed to connect to all addresses; last error: \w+: \S+ ")
_interrupted: list[Any] = []


class Connection:
    """Opens a session at `target`. Any number of threads may call at once."""

    def __init__(self, target: str, opening: wire.OpenRequest) -> None:
        self.target, self.closed, self._owner = target, False, this_process()
        self._channels = Channels(target)
        self._callers: set[int] = set()  # by thread, so one that an interrupt left is soon reused
        self._lock, self._released = threading.Lock(), False
        self._wake: queue.SimpleQueue[None] = queue.SimpleQueue()
        self.handle, self.message_bytes = "", 2**20
        try:
            welcome = unpack(checked(self._call("Open", opening, None)).answer)
        except BaseException:
            self._channels.close()
            raise
        self.handle, self.message_bytes = welcome["handle"], welcome["message_bytes"]
        self.devices: tuple[DeviceInfo, ...] = welcome["devices"]
        self.is_here: bool = welcome["process"] == this_process()
        """Whether the server is in this process, as a Cluster's is."""
        if not self.is_here:  # a server in this process has stopped by the time that atexit runs
            atexit.register(self._release)
        pause = welcome["idle_seconds"] / 4
        threading.Thread(
            target=self._keep_alive, args=(pause,), name="workbench-keep-alive", daemon=True
        ).start()

    def check_open(self) -> None:
        if self.closed:
            raise FailedPreconditionError("This session is closed. Make a new one.")

    def call(self, method: str, request: Any, timeout: float | None = None) -> Any:
        """Fills in the request's handle. A `Reply` that holds a failure is given, not raised."""
        request.session_handle, caller = self.handle, threading.get_ident()
        try:
            self._callers.add(caller)  # before the check, so that `close` cannot miss this call
            self.check_open()
            return self._call(method, request, timeout)
        finally:
            self._callers.discard(caller)
            if self.closed and not self._callers:
                self._release()

    def close(self) -> None:
        """Calls that are under way still finish, and the last of them ends the session."""
        self.closed = True
        if not self._callers - {threading.get_ident()}:
            self._release()

    def abandon(self) -> None:
        """Close soon, on another thread. It takes no lock, so the garbage collector may call it."""
        self._wake.put(None)

    def _call(self, method: str, request: Any, timeout: float | None) -> Any:
        if (size := len(content := request.SerializeToString())) > self.message_bytes:
            raise ResourceExhaustedError(
                f"This call takes {size:,} bytes, and the limit of {self.target} is "
                f"{self.message_bytes:,}. Send less at once, or raise its --max-message-mib."
            )
        try:
            return self._channels.call(method, content, timeout)
        except grpc.RpcError as failure:
            raise self._as_ours(failure) from None

    def _as_ours(self, failure: Any) -> WorkbenchError:
        kind, message = error_class(failure.code().value[0]), failure.details() or ""
        message = _PREAMBLE.sub("", message)
        if kind is UnavailableError and self.handle:
            message = (
                f"The server at {self.target} does not answer ({message}). If it has stopped, the "
                "session's variables are lost: start it again, and make a new session."
            )
        elif kind is UnavailableError:
            hint = (
                "that one authority signed both certificates, and that the server's names this host"
                if self.target.startswith("grpcs:")
                else "that it has no TLS, which needs grpcs://"
            )
            message = (
                f"No server answers at {self.target} ({message}). Check that `workbench serve` "
                f"runs there, and {hint}."
            )
        elif kind is UnimplementedError and not self.handle:
            message = (
                f"{self.target} is not a workbench's server. Start one with `workbench serve`."
            )
        elif kind is DeadlineExceededError:
            message = f"The server at {self.target} did not answer in time."
        return kind(message)

    def _keep_alive(self, pause: float) -> None:
        while not self.closed:
            try:
                self._wake.get(timeout=pause)
                self.close()
            except queue.Empty:
                with suppress(WorkbenchError):  # the owner's next call will be told
                    self.call("KeepAlive", wire.SessionRequest(), PATIENCE_SECONDS)

    def _release(self) -> None:
        if self._owner != this_process():  # a forked child must leave its parent's session alone
            return
        with self._lock:
            if self._released:
                return
            self.closed = self._released = True
            request = wire.SessionRequest(session_handle=self.handle)
            with suppress(WorkbenchError):  # a server that is out of reach lets it expire
                self._call("Close", request, PATIENCE_SECONDS)
            self._channels.close()
        self._wake.put(None)
        atexit.unregister(self._release)


def checked(reply: wire.Reply) -> wire.Reply:
    """`reply`, unless it holds a failure, which is raised as the server raised it."""
    if not reply.HasField("failure"):
        return reply
    failure = reply.failure
    node = failure.node if failure.HasField("node") else None
    error = error_class(failure.code)(failure.message, node=node)
    for note in failure.notes:
        error.add_note(note)
    raise error


class Channels:
    """One for the main thread, and one for all the others.

    An interrupt that lands inside grpcio can leave a channel's lock with the main thread for ever.
    Any other thread that used that channel would then hang, even one that only collected it. So
    the main thread shares its channel with nobody, and sets it aside for good after an interrupt.
    """

    def __init__(self, target: str) -> None:
        address, secure = _parse_target(target)
        self._new = partial(_dial, address, _credentials(target) if secure else None)
        self._main, self._others = self._new(), self._new()

    def call(self, method: str, request: bytes, timeout: float | None) -> Any:
        if threading.current_thread() is not threading.main_thread():
            return _call_on(self._others, method, request, timeout)
        try:
            return _call_on(self._main, method, request, timeout)
        except grpc.RpcError:
            raise
        except BaseException:
            _interrupted.append(self._main)
            self._main = self._new()
            _interrupted[-1].close()
            raise

    def close(self) -> None:
        self._main.close()
        self._others.close()


def _call_on(channel: Any, method: str, request: bytes, timeout: float | None) -> Any:
    stub = channel.unary_unary(f"/workbench.Master/{method}", None, wire.Reply.FromString)
    return stub(request, timeout)


def _parse_target(target: object) -> tuple[str, bool]:
    """The host and port, and whether they are reached over TLS.

    >>> _parse_target("grpc://localhost:2222/"), _parse_target("grpcs://[::1]:443")
    (('localhost:2222', False), ('[::1]:443', True))
    """
    if isinstance(target, str):
        with suppress(ValueError):
            parts = urlsplit(target.strip())
            extras = parts.path.strip("/") or parts.query or parts.fragment or "@" in parts.netloc
            if parts.scheme in ("grpc", "grpcs") and parts.hostname and parts.port and not extras:
                return parts.netloc, parts.scheme == "grpcs"
    hint = " Give its `target`." if hasattr(target, "target") else ""
    raise InvalidArgumentError(
        f"A target is 'grpc://HOST:PORT', or with TLS 'grpcs://HOST:PORT', not {target!r}.{hint}"
    )


def _dial(address: str, credentials: Any) -> Any:
    """A channel, which connects when it is first used."""
    patience = round(PATIENCE_SECONDS * 1000)
    options = {
        "grpc.max_receive_message_length": -1,
        "grpc.enable_retries": 0,  # a step must not run twice
        "grpc.enable_http_proxy": 0,  # a site's web proxy would be asked even for loopback
        "grpc.service_config_disable_resolution": 1,
        "grpc.use_local_subchannel_pool": 1,  # or another session's failure would be remembered
        "grpc.dns_ares_query_timeout": patience,
        "grpc.min_reconnect_backoff_ms": patience,  # which is gRPC's name for the time to connect
        "grpc.max_reconnect_backoff_ms": 1000,
        # A step may take any time, so only pings can tell that a server has frozen or is cut off.
        "grpc.keepalive_time_ms": patience // 2,
        "grpc.keepalive_timeout_ms": patience,
        "grpc.http2.ping_timeout_ms": patience,
        "grpc.http2.max_pings_without_data": 0,
    }
    if credentials is None:
        return grpc.insecure_channel(f"dns:///{address}", list(options.items()))
    return grpc.secure_channel(f"dns:///{address}", credentials, list(options.items()))


def _credentials(target: str) -> Any:
    if (tls := Tls.from_environment()) is None:
        raise InvalidArgumentError(
            f"{target} needs a certificate. Set WORKBENCH_TLS_CA, WORKBENCH_TLS_CERT and "
            "WORKBENCH_TLS_KEY to the PEM files of the authority, your certificate and its key."
        )
    return tls.channel_credentials()
