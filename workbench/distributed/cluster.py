"""A cluster: a master in this process, and a task on each worker of a Dask cluster."""

import os
import threading
import time
import weakref
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from workbench.base.checks import check_count
from workbench.devices.discovery import MAX_DEVICES
from workbench.distributed.backend import SessionOptions
from workbench.distributed.local_dask import require_dask, start_tasks
from workbench.distributed.server import Server
from workbench.errors import FailedPreconditionError, InvalidArgumentError, UnavailableError
from workbench.ir.device_names import DeviceInfo

if TYPE_CHECKING:
    from workbench.distributed.tasks.backend import TaskInfo

_ABANDONED_SECONDS = 30.0
_SECONDS_TO_NOTICE = 10
_running: dict["Parts", None] = {}  # oldest first


class OpenSession(NamedTuple):
    """What the master holds for a client, without the handle that would give access to it."""

    number: int
    nodes: int
    version: int
    """Of its graph: one more for each batch of additions or edits that the master has taken."""
    steps: int


class Cluster:
    """Tasks in other processes, behind a `target` that sessions connect to.

    Without a `client`, it starts `tasks` workers on this machine. With a `distributed.Client`,
    each of that client's workers is a task, and they go on running when this is closed. `gpus` and
    `emulate` apply to each task, as they do to a `Session`.

    It ends at `close()`, with this process, or within a minute of having neither a reference nor
    a session. In a notebook, it shows its tasks and sessions.

        with wb.Cluster(tasks=2) as cluster, wb.Session(g, cluster.target) as session:
            g.place("y", "/task:1")
            session.run("y")
    """

    def __init__(
        self, client: Any = None, *, tasks: int = 2, gpus: int | None = None, emulate: bool = False
    ) -> None:
        if gpus is not None:
            check_count("gpus", gpus, 0, MAX_DEVICES)
        if client is not None:
            _check_client(client)
        self._parts = parts = Parts(client, tasks, gpus, bool(emulate))
        self._server, self._backend = parts.server, parts.backend
        threading.Thread(
            target=_close_when_abandoned,
            args=(weakref.ref(self), parts),
            name="workbench-cluster",
            daemon=True,
        ).start()

    @property
    def target(self) -> str:
        """The master's address on loopback, such as "grpc://127.0.0.1:40123"."""
        return self._server.target

    @property
    def client(self) -> Any:
        """The `distributed.Client` whose workers are the tasks."""
        return self._parts.client

    @property
    def devices(self) -> tuple[DeviceInfo, ...]:
        """What a new session gets, by task."""
        self._check_open()
        return self._backend.devices(SessionOptions())

    @property
    def tasks(self) -> "tuple[TaskInfo, ...]":
        """Each has `number`, `address`, `alive` and `devices`, as the master last saw them."""
        return () if self._parts.closed.is_set() else tuple(self._backend.tasks())

    @property
    def sessions(self) -> tuple[OpenSession, ...]:
        """Every client's, oldest first. Each has `number`, `nodes`, `version` and `steps`."""
        held = self._server.sessions()
        return tuple(OpenSession(s.number, len(s.graph), s.version, s.steps) for s in held)

    def kill_task(self, number: int) -> None:
        """Kill a task's process without warning, as a crash would. Dask then starts another.

        It returns once the master has noticed. Only a local cluster does this.
        """
        self._check_open()
        if (dask := self._parts.dask) is None:
            raise FailedPreconditionError(
                "This cluster did not start its workers, so it kills none. Try it on "
                "wb.Cluster(tasks=2)."
            )
        check_count("The task's number", number, 0, len(self.tasks) - 1)
        task, deadline = self.tasks[number], time.monotonic() + _SECONDS_TO_NOTICE
        if not task.alive:
            raise FailedPreconditionError(f"Task {number} is lost already. See wait_for_tasks().")
        try:
            dask.kill_worker(task.address)
        except OSError as error:
            raise UnavailableError(f"Task {number} does not answer ({error!r}).") from error
        while task in self.tasks and time.monotonic() < deadline:
            time.sleep(0.01)

    def wait_for_tasks(self, timeout: float = 60) -> None:
        """Wait until every lost task has a new worker, or raise after `timeout` seconds."""
        deadline = time.monotonic() + timeout
        while True:
            self._check_open()
            if (error := self._backend.missing()) is None:
                return
            if time.monotonic() >= deadline or (self._parts.dask and self._parts.dask.has_died()):
                raise error
            time.sleep(0.1)

    def close(self) -> None:
        """End every session, drop every variable, and wait for any workers it started to end."""
        self._parts.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        if self._parts.closed.is_set():
            return "<closed Cluster>"
        tasks = sum(task.alive for task in self._backend.tasks())
        return f"<Cluster of {tasks} task{'s' * (tasks != 1)} at {self.target}>"

    def _ipython_display_(self) -> None:
        from workbench.jupyter.widgets.cluster import show_cluster

        show_cluster(self)

    def _check_open(self) -> None:
        if self._parts.closed.is_set():
            raise FailedPreconditionError("This cluster is closed. Start another: wb.Cluster().")


class Parts:
    """All that a cluster must shut down. It can outlive its `Cluster`, for a session's sake."""

    def __init__(self, client: Any, tasks: int, gpus: int | None, emulate: bool) -> None:
        self.closed = threading.Event()
        self._lock, self._process = threading.Lock(), os.getpid()
        with ExitStack() as stack:  # a failure or an interrupt leaves nothing running
            self.dask, self.backend = start_tasks(stack, client, tasks, gpus, emulate)
            self.client = self.dask.client if self.dask else client
            self.server = stack.enter_context(Server(self.backend))
            self._stack = stack.pop_all()
        _running[self] = None

    def close(self) -> None:
        if os.getpid() != self._process:
            return  # a fork that ends must not take its parent's cluster with it
        with self._lock:  # a second caller waits for the end too
            self.closed.set()
            _running.pop(self, None)
            self._stack.close()


def parts_of(cluster: Cluster) -> Parts:
    return cluster._parts


def local_clusters() -> list[Parts]:
    """The open clusters whose workers this process started, oldest first."""
    return [parts for parts in _running.copy() if parts.dask]


def _close_all() -> None:
    for parts in _running.copy():
        parts.close()


# `atexit` is too late: thread pools have shut down by then, and a gRPC server that is called
# without its pool can never be stopped. The pools use this hook too, and the latest runs first.
threading._register_atexit(_close_all)  # type: ignore[attr-defined]


def _close_when_abandoned(cluster: "weakref.ref[Cluster]", parts: Parts) -> None:
    """Close a cluster that has neither a reference nor a session, as after a cell is run again.

    It must be seen unused twice, since `Session(g, Cluster().target)` drops it a moment too soon.
    """
    was_unused = False
    while not parts.closed.wait(_ABANDONED_SECONDS):
        unused = cluster() is None and not parts.server.sessions()
        if unused and was_unused:
            parts.close()
        was_unused = unused


def _check_client(client: Any) -> None:
    if isinstance(client, int):
        raise InvalidArgumentError(f"Give the number of tasks by name: wb.Cluster(tasks={client}).")
    require_dask()
    from distributed import Client

    if not isinstance(client, Client):
        raise InvalidArgumentError(
            f"A cluster runs on a distributed.Client, not a {type(client).__name__}. Given a Dask "
            "cluster or a scheduler's address, write wb.Cluster(distributed.Client(it))."
        )
    if client.status != "running":
        raise FailedPreconditionError(f"The Dask client is {client.status}. Connect a new one.")
