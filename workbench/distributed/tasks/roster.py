"""Which of Dask's workers is which task. Dask says who is a member; this only follows it."""

import asyncio
import threading
import uuid
from contextlib import suppress
from time import monotonic
from typing import Any

from workbench.distributed.tasks.link import Link, dial
from workbench.distributed.tasks.task import Task
from workbench.distributed.tasks.worker import install, installed_version
from workbench.errors import FailedPreconditionError, UnavailableError, WorkbenchError

_POLL_SECONDS = 1
_MOURNING_SECONDS = 3  # the scheduler may list a dead worker for a moment longer


class Roster:
    """A new worker takes the lowest number whose task is lost, or else the next one."""

    def __init__(self, client: Any) -> None:
        self.tasks: tuple[Task, ...] = ()
        self.era = object()
        """Another object whenever a task has been lost or replaced."""
        self._client, self._handler = client, f"workbench-{uuid.uuid4().hex}"
        self._lost_at: dict[str, float] = {}
        self._lock, self._closed = threading.Lock(), threading.Event()
        self._serving: set[asyncio.Task[None]] = set()
        # A loop of our own, so that steps neither wait for the client's work nor hang if it closes.
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._turn, name="workbench links", daemon=True)
        self._thread.start()
        try:
            self.refresh()
            if not self.tasks:
                raise UnavailableError(
                    "The Dask cluster has no workers. Start some, and wait for them with "
                    "client.wait_for_workers(n)."
                )
        except BaseException:
            self.close()
            raise
        threading.Thread(target=self._watch, name="workbench roster", daemon=True).start()

    def refresh(self) -> None:
        with self._lock:
            if self._closed.is_set():
                return
            members = self._members()
            for task in self.tasks:
                if task.address not in members:
                    task.lose(f"its worker at {task.address} left the Dask cluster")
            self._lost_at = {
                address: then
                for address, then in self._lost_at.copy().items()
                if monotonic() < then + _MOURNING_SECONDS
            }
            known = {task.address for task in self.tasks if not task.lost} | self._lost_at.keys()
            if newcomers := [address for address in members if address not in known]:
                self._enlist(newcomers)

    def close(self) -> None:
        """The workers drop all that they hold for us when their links end."""
        if not self._closed.is_set():
            self._closed.set()
            for task in self.tasks:
                task.lose("the server is shutting down")
            self._loop.call_soon_threadsafe(self._loop.stop)
            self._thread.join()

    def _members(self) -> list[str]:
        """The workers' addresses, in the order of their names: 2 comes before 10."""
        if self._client.status != "running":
            raise UnavailableError(f"The Dask client is {self._client.status}. Make a new one.")
        workers = self._client.scheduler_info(n_workers=-1)["workers"]
        names = {address: str(worker["name"]) for address, worker in workers.items()}
        return sorted(names, key=lambda address: (len(names[address]), names[address]))

    def _enlist(self, addresses: list[str]) -> None:
        try:
            found = self._client.run(install, self._handler, installed_version(), workers=addresses)
            for address in addresses:
                number = next((task.number for task in self.tasks if task.lost), len(self.tasks))
                joining = self._connect(number, address, found[address])
                task = asyncio.run_coroutine_threadsafe(joining, self._loop).result(timeout=30)
                self.tasks = (*self.tasks[:number], task, *self.tasks[number + 1 :])
                self.era = object()
        except ImportError as error:
            raise FailedPreconditionError(
                f"A Dask worker cannot load the workbench ({error}). On every worker, run: "
                "pip install 'dataflow-workbench[cluster]'"
            ) from error
        except OSError as error:
            raise UnavailableError(
                f"A Dask worker is out of reach ({error}). The master connects to each worker "
                "itself, so it must run inside the cluster's network."
            ) from error

    async def _connect(self, number: int, address: str, gpus: Any) -> Task:
        def on_loss() -> None:
            self._lost_at[address], self.era = monotonic(), object()

        async def serve() -> None:
            try:
                await link.serve(comm, task.receive)
            finally:
                task.lose(f"its worker at {address} died or closed the connection")

        comm = await dial(address, self._client.connection_args, self._handler, is_master=True)
        task = Task(number, address, gpus, link := Link(), on_loss)
        self._serving.add(serving := asyncio.create_task(serve()))
        serving.add_done_callback(self._serving.discard)
        return task

    def _turn(self) -> None:
        with asyncio.Runner(loop_factory=lambda: self._loop):  # it ends the links that are left
            self._loop.run_forever()

    def _watch(self) -> None:
        """A worker whose machine vanishes closes no connection: only the scheduler notices."""
        while not self._closed.wait(_POLL_SECONDS):
            with suppress(WorkbenchError, RuntimeError, OSError):  # the client may be closing
                self.refresh()
