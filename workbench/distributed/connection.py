"""One session's life on its server: opening, calls and their errors as ours, and the end.

A thread tells the server now and then that the session still has an owner, so a notebook that is
left open keeps its variables, and one whose kernel died gives them back.
"""

import atexit
import queue
import re
import threading
from contextlib import suppress
from typing import Any

import grpc

from workbench.distributed.channels import PATIENCE_SECONDS, Channels
from workbench.distributed.packing import error_class, unpack
from workbench.distributed.protocol import this_process
from workbench.distributed.rpc import NODE_KEY
from workbench.errors import (
    DeadlineExceededError,
    FailedPreconditionError,
    ResourceExhaustedError,
    UnavailableError,
    UnimplementedError,
    WorkbenchError,
)
from workbench.formats.wire import master_pb2 as master
from workbench.formats.wire import workbench_pb2 as wire
from workbench.ir.device_names import DeviceInfo

_PREAMBLE = re.compile(r"^failed to connect to all addresses; last error: \w+: \S+ ")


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
        if not self.is_here:  # or it ends with us, and by then can take no call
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
        node = dict(failure.trailing_metadata() or ()).get(NODE_KEY)
        return kind(message, node=node and node.decode(errors="replace"))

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
            request = master.CloseSessionRequest(session_handle=self.handle)
            with suppress(WorkbenchError):  # a server that is out of reach lets it expire
                self._call("CloseSession", request, PATIENCE_SECONDS)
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
