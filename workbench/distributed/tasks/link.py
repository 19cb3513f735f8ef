"""A two-way stream of messages over one of Dask's connections, with the cluster's own TLS.

Messages are pickled. That adds no risk: whoever can connect to a Dask worker can already run code
on it. What a gRPC client sent has long been parsed and checked by the time that it gets here.
"""

import asyncio
import io
import pickle
from collections import deque
from collections.abc import Callable, Mapping
from contextlib import suppress
from types import MappingProxyType
from typing import Any, NoReturn, TypeAlias

import numpy as np
from distributed.comm import connect
from distributed.protocol import Serialize, to_serialize

from workbench.ir.dtypes import ANY

Message: TypeAlias = tuple[Any, ...]
CONNECT_SECONDS = 5
SILENT_SECONDS = 6
_OWN_FRAME_BYTES = 1 << 16  # from this size on, an array goes to the socket without being copied


class Link:
    """Any thread may send, and never waits. Messages arrive in order, on the event loop."""

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._outbox: deque[Message | None] = deque()
        self._has_mail = asyncio.Event()
        self._is_open = True

    def send(self, *message: Any) -> None:
        """Queue a message, unless closed. It takes no lock, so a finalizer may call it."""
        if self._is_open:
            self._post(_pack(message))

    def close(self) -> None:
        """End the connection, after what has been sent so far."""
        self._post(None)

    async def serve(self, comm: Any, receive: Callable[..., object]) -> None:
        """Call `receive` with the parts of each message, until either side closes or dies."""
        comm.allow_offload = False  # nothing is left for Dask to serialize, so spare it the sizing
        writing = asyncio.create_task(self._write(comm))
        try:
            with suppress(OSError):
                while True:
                    _deliver(await comm.read(), receive)
        finally:
            self._is_open = False
            writing.cancel()
            comm.abort()

    async def _write(self, comm: Any) -> None:
        try:
            with suppress(OSError):
                while batch := await self._next_batch():
                    await comm.write(batch)
                    del batch  # an idle link keeps no arrays alive
                await comm.close()
        finally:
            comm.abort()

    async def _next_batch(self) -> list[Message]:
        """Small messages that wait share one write, which costs far more than any of them.

        A large one goes alone, so that no other has to wait for it. After `close`, it is empty.
        """
        while not self._outbox:
            await self._has_mail.wait()
            self._has_mail.clear()
        batch: list[Message] = []
        size = 0
        while self._outbox and (frames := self._outbox[0]):
            size += len(frames[0]) if len(frames) == 1 else _OWN_FRAME_BYTES
            if batch and size >= _OWN_FRAME_BYTES:
                break
            batch.append(frames)
            self._outbox.popleft()
        return batch

    def _post(self, frames: Message | None) -> None:
        self._outbox.append(frames)
        with suppress(RuntimeError):  # the event loop has ended
            self._loop.call_soon_threadsafe(self._has_mail.set)


async def dial(
    address: str, connection_args: Mapping[str, Any], handler: str, *, is_master: bool
) -> Any:
    """Connect to a worker, whose RPC server gives the connection to `handler` for good."""
    comm = await connect(address, timeout=CONNECT_SECONDS, **connection_args)
    await comm.write({"op": handler, "reply": False, "is_master": is_master})
    return comm


def _read_only(attrs: dict[str, Any]) -> Mapping[str, Any]:
    return MappingProxyType(attrs)


class _Pickler(pickle.Pickler):
    # A plan tells a ready feed by `dtype is float32`, so dtypes must arrive as NumPy's own objects.
    dispatch_table = {type(dtype): lambda dtype: (np.dtype, (dtype.str,)) for dtype in ANY} | {
        MappingProxyType: lambda attrs: (_read_only, (dict(attrs),))
    }


def _pack(message: Message) -> Message:
    large: list[Any] = []

    def is_small(buffer: pickle.PickleBuffer) -> bool:
        if (raw := buffer.raw()).nbytes >= _OWN_FRAME_BYTES:
            large.append(to_serialize(np.frombuffer(raw, np.uint8)))
        return raw.nbytes < _OWN_FRAME_BYTES

    _Pickler(file := io.BytesIO(), 5, buffer_callback=is_small).dump(message)
    return file.getvalue(), *large


def _deliver(batch: list[Message], receive: Callable[..., object]) -> None:
    for pickled, *large in batch:
        receive(*pickle.loads(pickled, buffers=map(_usable, large)))


def _usable(buffer: Any) -> Any:
    """A frame as writable, aligned memory, which kernels expect and Dask does not promise."""
    if isinstance(buffer, Serialize):  # within one process, this is the sender's own memory
        return buffer.data.copy()
    return buffer if buffer.flags.writeable and buffer.ctypes.data % 16 == 0 else buffer.copy()


async def heartbeat(
    address: str, connection_args: Mapping[str, Any], note_silence: Callable[[bool], object]
) -> NoReturn:
    """Ping a worker each second, on a connection where no large tensor can be in the way.

    A worker that is frozen or cut off closes no connection, and Dask waits minutes before it gives
    up on one. That is right for its variables, as it may come back, but too long for a step.
    """
    while True:
        try:
            comm = await connect(address, timeout=SILENT_SECONDS, **connection_args)
        except OSError:
            note_silence(True)
        else:
            try:
                with suppress(OSError):
                    while True:
                        await _ping(comm, note_silence)
                        await asyncio.sleep(1)
            finally:
                comm.abort()
        await asyncio.sleep(1)


async def _ping(comm: Any, note_silence: Callable[[bool], object]) -> None:
    await comm.write({"op": "ping"})
    pong = asyncio.ensure_future(comm.read())
    try:
        for _ in range(SILENT_SECONDS):  # one by one, so that a pause of our own counts only once
            await asyncio.wait([pong], timeout=1)
        note_silence(not pong.done())
        await pong
        note_silence(False)
    finally:
        pong.cancel()
