"""Noticing a worker that is frozen or cut off, and so closes no connection.

Dask waits minutes before it gives up on such a worker. That is right for its variables, which are
kept in case it comes back, but too long for a step to wait.
"""

import asyncio
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, NoReturn

from distributed.comm import connect

SILENT_SECONDS = 6


async def take_pulse(
    address: str, connection_args: Mapping[str, Any], note_silence: Callable[[bool], object]
) -> NoReturn:
    """Ping a worker each second, on a connection where no large tensor can be in the way."""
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
