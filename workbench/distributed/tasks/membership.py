"""Which of Dask's workers is which task, and which of the tasks work for one session.

Dask says who is a member, and a thread here asks it once a second. A task's number outlives its
worker, so that a graph's devices keep their names:

    workers A and B join   task 0 is A, and task 1 is B
    A dies                 task 0 is lost, and steps that need it fail
    C joins                task 0 is C

The `epoch` changes at each such event, which tells a session to plan again.
"""

import asyncio
import logging
import threading
import uuid
from collections.abc import Callable, Sequence
from contextlib import suppress
from queue import Empty, SimpleQueue
from time import monotonic
from typing import Any

from workbench.distributed.tasks.constants import SentConstants
from workbench.distributed.tasks.exchange import task_of
from workbench.distributed.tasks.link import CONNECT_SECONDS, Link, dial, heartbeat
from workbench.distributed.tasks.task import Task, new_id
from workbench.distributed.tasks.worker import install, installed_version
from workbench.errors import FailedPreconditionError, UnavailableError
from workbench.ir.device_names import DeviceInfo

_POLL_SECONDS = 1
_STALE_SECONDS = 3  # the scheduler may list a dead worker for a moment longer
_REFRESH_SECONDS = 4
_INSTALL_SECONDS = 120  # a worker imports the workbench, perhaps from a slow shared disk
_log = logging.getLogger(__name__)


class Membership:
    """A new worker takes the lowest number whose task is lost, or else the next one."""

    def __init__(self, client: Any, has_died: Callable[[], bool]) -> None:
        self.tasks: tuple[Task, ...] = ()
        self.epoch = object()
        """Replaced by a new object whenever a task is lost or joins."""
        self._client, self._handler = client, f"workbench-{uuid.uuid4().hex}"
        self._has_died = has_died
        self._lost_at: dict[str, float] = {}
        self._closed = threading.Event()
        self._callers: SimpleQueue[threading.Event] = SimpleQueue()
        self._looking_since: float | None = None
        self._serving: set[asyncio.Task[None]] = set()
        # A loop of our own, so that steps neither wait for the client's work nor hang if it closes.
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._run_loop, name="workbench links", daemon=True)
        self._thread.start()
        try:
            self._look()
            if not self.tasks:
                raise UnavailableError(
                    "The Dask cluster has no workers. Start some, and wait for them with "
                    "client.wait_for_workers(n)."
                )
        except BaseException:
            self.close()
            raise
        threading.Thread(target=self._watch, name="workbench membership", daemon=True).start()

    def refresh(self) -> None:
        """Catch up with Dask now. If Dask is slow to answer, leave the tasks as last seen."""
        since = self._looking_since or monotonic()
        if not self._closed.is_set():
            self._callers.put(looked := threading.Event())
            looked.wait(since + _REFRESH_SECONDS - monotonic())

    def close(self) -> None:
        """The workers drop all that they hold for us when their links end."""
        if not self._closed.is_set():
            self._closed.set()
            for task in self.tasks:
                task.lose("the server is shutting down")
            self._loop.call_soon_threadsafe(self._loop.stop)
            self._thread.join()

    def advice(self) -> str:
        """Whether a lost task can come back, and so what its user should do."""
        if self._closed.is_set():
            return "Make a new session on a server that is running."
        if self._has_died():
            return (
                "The cluster's Dask scheduler has died too, so no worker will be replaced. "
                "Close this cluster, and start another."
            )
        if self._client.status != "running":
            return (
                "The master has also lost its Dask scheduler, without which no worker can take its "
                "place. Check that the scheduler is running, and start the master again."
            )
        return "Steps that need it work again once Dask has replaced its worker."

    def _look(self) -> None:
        """Lose the tasks whose workers have left, and admit newcomers. For one thread at a time."""
        members = self._members()
        for task in self.tasks:
            if task.address not in members:
                task.lose(f"its worker at {task.address} left the Dask cluster")
        self._lost_at = {
            address: then
            for address, then in self._lost_at.copy().items()
            if monotonic() < then + _STALE_SECONDS
        }
        known = {task.address for task in self.tasks if not task.lost} | self._lost_at.keys()
        if newcomers := [address for address in members if address not in known]:
            self._admit(newcomers)

    def _members(self) -> list[str]:
        """The workers' addresses, in the order of their names: 2 comes before 10."""
        client = self._client
        if client.status != "running":
            raise UnavailableError(f"The Dask client is {client.status}. Make a new one.")
        try:
            identity = client.sync(client.scheduler.identity, callback_timeout=CONNECT_SECONDS)
        except OSError as error:
            raise UnavailableError(
                f"The Dask scheduler does not answer ({error!r}). Check that it is running."
            ) from error
        names = {address: str(worker["name"]) for address, worker in identity["workers"].items()}
        return sorted(names, key=lambda address: (len(names[address]), names[address]))

    def _admit(self, addresses: list[str]) -> None:
        """Make these workers tasks. If one cannot serve, raise once the others have joined."""
        found = self._client.run(
            install,
            self._handler,
            installed_version(),
            workers=addresses,
            on_error="return",
            callback_timeout=_INSTALL_SECONDS,
        )
        failures: list[Exception] = []
        for address in addresses:
            if isinstance(found[address], Exception):
                failures.append(found[address])
                continue
            number = next((task.number for task in self.tasks if task.lost), len(self.tasks))
            joining = self._connect(number, address, found[address])
            try:
                task = asyncio.run_coroutine_threadsafe(joining, self._loop).result(timeout=30)
            except OSError as error:
                failures.append(error)
                continue
            self.tasks = (*self.tasks[:number], task, *self.tasks[number + 1 :])
            self.epoch = object()
        if failures:
            raise _explained(failures[0])

    async def _connect(self, number: int, address: str, gpus: Any) -> Task:
        def on_loss() -> None:
            self._lost_at[address], self.epoch = monotonic(), object()

        async def serve() -> None:
            beating = asyncio.create_task(heartbeat(address, arguments, task.note_silence))
            try:
                await link.serve(comm, task.receive)
            finally:
                task.lose(f"its worker at {address} died or closed the connection")
                beating.cancel()

        arguments = self._client.connection_args
        comm = await dial(address, arguments, self._handler, is_master=True)
        task = Task(number, address, gpus, link := Link(), on_loss, self.advice)
        self._serving.add(serving := asyncio.create_task(serve()))
        serving.add_done_callback(self._serving.discard)
        return task

    def _run_loop(self) -> None:
        with asyncio.Runner(loop_factory=lambda: self._loop):  # it ends the links that are left
            self._loop.run_forever()

    def _watch(self) -> None:
        """Ask Dask each second, and for each `refresh`. Only this thread waits if Dask is slow."""
        while not self._closed.is_set():
            callers = []
            with suppress(Empty):
                callers.append(self._callers.get(timeout=_POLL_SECONDS))
                while True:
                    callers.append(self._callers.get_nowait())
            self._looking_since = monotonic()
            try:
                if not self._closed.is_set():
                    self._look()
            except Exception:  # the client may be closing, or a newcomer unfit
                _log.debug("The tasks stay as they were.", exc_info=True)
            self._looking_since = None
            for looked in callers:
                looked.set()


def _explained(error: Exception) -> Exception:
    """Why a worker cannot be a task."""
    if isinstance(error, ImportError):
        return FailedPreconditionError(
            f"A Dask worker cannot load the workbench ({error}). "
            "Install this version of it, with its `cluster` extra, on every worker."
        )
    if isinstance(error, OSError):
        return UnavailableError(
            f"A Dask worker is out of reach ({error}). The master connects to each worker "
            "itself, so it must run inside the cluster's network."
        )
    return error


class TaskSet:
    """The tasks that one session uses. Each joins when first needed, under the planning lock."""

    def __init__(
        self, membership: Membership, devices: Sequence[DeviceInfo], threads: int | None
    ) -> None:
        self.membership, self.session = membership, new_id()
        self._devices, self._threads = devices, threads
        self.constants: dict[Task, SentConstants] = {}
        """For each task that has joined."""

    def living(self) -> list[Task]:
        return [task for task in self.constants if not task.lost]

    def is_lost(self, device: str) -> bool:
        return self.membership.tasks[task_of(device)].lost is not None

    def task_for(self, device: str) -> Task:
        """The task that has `device` now, which may be a lost one's replacement."""
        task = self.membership.tasks[task_of(device)]
        if task.lost:
            raise task.unavailable()
        if task not in self.constants:
            own = [device for device in self._devices if task_of(device) == task.number]
            task.ask("open", self.session, own, self._threads)
            self.constants[task] = SentConstants(task, self.session)
        return task

    def close(self) -> None:
        for task, constants in self.constants.items():
            constants.forget()
            task.tell("close", self.session)
