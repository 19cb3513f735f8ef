"""The backend whose tasks are the workers of a Dask cluster."""

import threading
import weakref
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from workbench.base.checks import check_count
from workbench.devices.device import Device
from workbench.devices.discovery import MAX_DEVICES, name_devices
from workbench.distributed.backend import SessionOptions
from workbench.distributed.local import LocalSession
from workbench.distributed.tasks.exchange import task_of
from workbench.distributed.tasks.planning import TaskPlanner
from workbench.distributed.tasks.roster import Crew, Roster
from workbench.distributed.tasks.slots import Slot, StateOnTasks
from workbench.errors import InvalidArgumentError, UnavailableError, WorkbenchError
from workbench.graph.graph import Graph
from workbench.ir.device_names import DeviceInfo, session_devices
from workbench.runtime.containers import Containers
from workbench.runtime.resources import Resources


class TaskInfo(NamedTuple):
    number: int
    address: str
    """Its Dask worker's."""
    alive: bool
    devices: tuple[DeviceInfo, ...]
    """Those of a session that does not say."""


class DaskBackend:
    """Each worker of `client` is a task. `gpus` and `emulate` are for sessions that do not say.

    Closing it leaves the client open, and the workers as they were. Whoever started the scheduler
    can tell of its end through `has_died`, sooner and more surely than the client can.
    """

    def __init__(
        self,
        client: Any,
        *,
        gpus: int | None = None,
        emulate: bool = False,
        has_died: Callable[[], bool] = lambda: False,
    ) -> None:
        if client.asynchronous:
            raise InvalidArgumentError("Make the Dask client without asynchronous=True.")
        self._gpus, self._emulate = gpus, emulate
        self._sessions: weakref.WeakSet[LocalSession] = weakref.WeakSet()
        self._lock = threading.Lock()
        self._containers, self._closed = Containers(Slot), False
        self._roster = Roster(client, has_died)
        try:
            self._devices(SessionOptions())  # so that GPUs that are not there are reported at once
        except BaseException:
            self._roster.close()
            raise

    def devices(self, options: SessionOptions) -> tuple[DeviceInfo, ...]:
        """A lost task keeps its devices, since Dask is expected to replace its worker."""
        self._roster.refresh()
        return self._devices(options)

    def tasks(self) -> list[TaskInfo]:
        """As last seen. It asks nobody."""
        tasks, devices = self._roster.tasks, tuple[DeviceInfo, ...]()
        with suppress(WorkbenchError):  # a newcomer may lack the GPUs that were asked for
            devices = self._devices(SessionOptions())
        return [
            TaskInfo(n, task.address, not task.lost, tuple(d for d in devices if task_of(d) == n))
            for n, task in enumerate(tasks)
        ]

    def missing(self) -> UnavailableError | None:
        """After catching up with Dask: what a step on the first lost task would be told."""
        self._roster.refresh()
        return next((task.unavailable() for task in self._roster.tasks if task.lost), None)

    def _devices(self, options: SessionOptions) -> tuple[DeviceInfo, ...]:
        gpus = self._gpus if options.gpus is None else options.gpus
        emulate = options.emulate or (self._emulate and options.gpus != 0)
        return session_devices(
            device
            for task in self._roster.tasks
            for device in name_devices(options.cpus, gpus, emulate, task.name, task.gpus)
        )

    def open(self, graph: Graph, options: SessionOptions) -> LocalSession:
        if options.threads is not None:
            check_count("threads", options.threads, 1, MAX_DEVICES)
        devices = self.devices(options)
        with self._lock:
            if self._closed:
                raise UnavailableError("The server is shutting down.")
            crew = Crew(self._roster, devices, options.threads)
            resources = Resources(map(Device, devices), options.threads, StateOnTasks(crew))
            resources.state.containers = self._containers if options.share_variables else None
            session = LocalSession(TaskPlanner(graph, resources, options.for_passes, crew))
            self._sessions.add(session)
            return session

    def wipe(self, containers: Sequence[str]) -> None:
        self._containers.wipe(containers)

    def close(self) -> None:
        with self._lock:
            self._closed, sessions = True, list(self._sessions)
        self._roster.close()  # first, so that no session is left waiting for a task
        for session in sessions:
            session.close()
        self._containers.wipe_all()
