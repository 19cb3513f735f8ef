"""What a Dask worker does for one master. All of it goes when the link to that master ends.

Messages are taken on the worker's event loop, in order. Whatever takes time gets a thread, and
there are as many threads as jobs, because a step may wait for another task.
"""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from importlib import metadata
from time import perf_counter_ns
from typing import Any

from workbench.base.cache import BoundedCache
from workbench.devices.discovery import Gpus, find_gpus
from workbench.devices.threads import Pool
from workbench.distributed.tasks.exchange import Exchange
from workbench.distributed.tasks.hosted import Hosted
from workbench.distributed.tasks.link import Link, dial
from workbench.errors import (
    FailedPreconditionError,
    InternalError,
    ResourceExhaustedError,
    WorkbenchError,
)

_ABORTS_KEPT = 10_000


def installed_version() -> str | None:
    """None in a source tree that is not installed."""
    return next(
        (found.version for found in metadata.distributions(name="dataflow-workbench")), None
    )


def install(handler: str, version: str | None, dask_worker: Any) -> Gpus:
    """Dask runs this on a worker. From then on, `handler` takes the master's and peers' links."""
    if (ours := installed_version()) and version and ours != version:
        raise FailedPreconditionError(
            f"The Dask worker at {dask_worker.address} has dataflow-workbench {ours}, and "
            f"the master has {version}. Install the same version on both."
        )
    dask_worker.handlers[handler] = _Service(dask_worker, handler).accept
    return find_gpus()


class _Service:
    def __init__(self, worker: Any, handler: str) -> None:
        self._worker, self._handler = worker, handler
        self._hosted, self._pool, self._master = Hosted(), Pool(), Link()
        self._peers: dict[str, Link] = {}
        self._dialled: set[asyncio.Task[None]] = set()
        self._steps: dict[int, Exchange] = {}
        self._aborted = BoundedCache[int, None](_ABORTS_KEPT)  # their tensors may yet arrive

    async def accept(self, comm: Any, is_master: bool) -> None:
        if not is_master:
            await Link().serve(comm, self._deliver)
            return
        try:
            await self._master.serve(comm, self._receive)
        finally:
            if self._worker.handlers.get(self._handler) == self.accept:
                del self._worker.handlers[self._handler]
            for step in list(self._steps):
                self._abort(step)
            for link in self._peers.values():
                link.close()
            self._hosted.close_all()
            self._pool.close()

    def _receive(self, kind: str, *parts: Any) -> None:
        if kind == "ask":
            self._ask(*parts)
        elif kind == "abort":
            self._abort(*parts)
        else:
            getattr(self._hosted, kind)(*parts)

    def _ask(self, number: int, question: str, *parts: Any) -> None:
        if question == "clock":
            self._master.send("answer", number, perf_counter_ns())
            return
        if question == "run":
            exchange = self._exchange(number)
            peers, exchange.ahead, journal, *rest = parts
            exchange.links = {task: self._link_to(address) for task, address in peers.items()}
            parts = (exchange, self._hosted.open_journal(journal), *rest)
        answer: list[Any] = []

        def reply() -> None:
            self._steps.pop(number, None)
            self._master.send("answer", number, answer.pop())

        work = partial(getattr(self._hosted, question), *parts)
        self._pool.submit(lambda: answer.append(_outcome(work)), reply)

    def _exchange(self, step: int) -> Exchange:
        return self._steps.get(step) or self._steps.setdefault(step, Exchange(step))

    def _deliver(self, step: int, *tensor: Any) -> None:
        if step not in self._aborted:
            self._exchange(step).deliver(*tensor)

    def _abort(self, step: int) -> None:
        self._aborted[step] = None
        if exchange := self._steps.pop(step, None):
            exchange.abort()

    def _link_to(self, address: str) -> Link:
        """The link to a peer. A new one queues messages until it has connected."""
        if address not in self._peers:
            self._peers[address] = Link()
            self._dialled.add(serving := asyncio.create_task(self._serve_peer(address)))
            serving.add_done_callback(self._dialled.discard)
        return self._peers[address]

    async def _serve_peer(self, address: str) -> None:
        try:
            with suppress(OSError):
                arguments = self._worker.connection_args
                comm = await dial(address, arguments, self._handler, is_master=False)
                await self._peers[address].serve(comm, self._deliver)
        finally:
            del self._peers[address]
            self._master.send("cut", address)


def _outcome(work: Callable[[], Any]) -> Any:
    """What `work` returns or raises, in a form that the master can raise."""
    try:
        return work()
    except WorkbenchError as error:
        error.__cause__ = error.__context__ = None  # their frames hold the step's arrays
        return error.with_traceback(None)
    except MemoryError:
        return ResourceExhaustedError("A task ran out of memory.")
    except BaseException as error:
        return InternalError(f"A task failed: {error!r}")
