"""A cluster: a master in this process, and a task on each worker of a Dask cluster."""

import os
import threading
import weakref
from contextlib import ExitStack
from typing import Any, Self

from workbench._seam import reach
from workbench.devices.discovery import check_count
from workbench.distributed.backend import SessionOptions
from workbench.distributed.local_dask import LocalDask, require_dask
from workbench.distributed.server import Server
from workbench.errors import FailedPreconditionError, InvalidArgumentError
from workbench.graph.device_names import DeviceInfo

_ABANDONED_SECONDS = 30.0
_running: dict["Parts", None] = {}  # oldest first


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
            check_count("gpus", gpus, 0)
        if client is not None:
            _check_client(client)
        self._parts = parts = Parts(client, tasks, gpus, bool(emulate))
        self._server, self._backend = parts.server, parts.backend
        self._view: Any = None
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
        if self._parts.closed.is_set():
            raise FailedPreconditionError("This cluster is closed. Start another: wb.Cluster().")
        return self._backend.devices(SessionOptions())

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
        reach("show_cluster")(self)


class Parts:
    """All that a cluster must shut down. It can outlive its `Cluster`, for a session's sake."""

    def __init__(self, client: Any, tasks: int, gpus: int | None, emulate: bool) -> None:
        self.local = client is None
        self.closed = threading.Event()
        self._lock, self._process = threading.Lock(), os.getpid()
        with ExitStack() as stack:  # a failure or an interrupt leaves nothing running
            self.client = stack.enter_context(LocalDask(tasks)).client if self.local else client
            from workbench.distributed.tasks.backend import DaskBackend  # Dask is an extra

            self.backend = DaskBackend(self.client, gpus=gpus, emulate=emulate)
            stack.callback(self.backend.close)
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


def local_clusters() -> list[Parts]:
    """The open clusters whose workers this process started, oldest first."""
    return [parts for parts in _running.copy() if parts.local]


def _close_all() -> None:
    for parts in _running.copy():
        parts.close()


# `atexit` is too late: thread pools have shut down by then, and a gRPC server that is called
# without its pool can never be stopped. The pools use this hook too, and the latest runs first.
threading._register_atexit(_close_all)  # type: ignore[attr-defined]


def _close_when_abandoned(cluster: "weakref.ref[Cluster]", parts: Parts) -> None:
    """A cell that is run again drops its old cluster, whose workers would pile up.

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
