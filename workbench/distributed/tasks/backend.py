"""The backend whose tasks are the workers of a Dask cluster."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

from workbench.devices.device import Device
from workbench.devices.discovery import name_devices
from workbench.distributed.backend import Backend, SessionOptions
from workbench.distributed.tasks.exchange import task_of
from workbench.distributed.tasks.membership import Membership, TaskSet
from workbench.distributed.tasks.planning import TaskExecutor
from workbench.distributed.tasks.remote_refs import RemoteRef, StateOnTasks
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


class DaskBackend(Backend):
    """Each worker of `client` is a task.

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
        super().__init__(gpus, emulate, Containers(RemoteRef))
        self._membership = Membership(client, has_died)
        try:
            self._devices(SessionOptions())  # so that GPUs that are not there are reported at once
        except BaseException:
            self._membership.close()
            raise

    def devices(self, options: SessionOptions) -> tuple[DeviceInfo, ...]:
        """A lost task keeps its devices, since Dask is expected to replace its worker."""
        self._membership.refresh()
        return self._devices(options)

    def tasks(self) -> list[TaskInfo]:
        """As last seen. It asks nobody."""
        tasks, devices = self._membership.tasks, tuple[DeviceInfo, ...]()
        with suppress(WorkbenchError):  # a newcomer may lack the GPUs that were asked for
            devices = self._devices(SessionOptions())
        return [
            TaskInfo(n, task.address, not task.lost, tuple(d for d in devices if task_of(d) == n))
            for n, task in enumerate(tasks)
        ]

    def missing(self) -> UnavailableError | None:
        """After catching up with Dask: what a step on the first lost task would be told."""
        self._membership.refresh()
        return next((task.unavailable() for task in self._membership.tasks if task.lost), None)

    def _devices(self, options: SessionOptions) -> tuple[DeviceInfo, ...]:
        return session_devices(
            device
            for task in self._membership.tasks
            for device in name_devices(*self.device_counts(options), task.name, task.gpus)
        )

    def executor(self, graph: Graph, options: SessionOptions) -> TaskExecutor:
        devices = self._devices(options)
        task_set = TaskSet(self._membership, devices, options.threads)
        resources = Resources(map(Device, devices), options.threads, StateOnTasks(task_set))
        return TaskExecutor(graph, resources, options.for_passes, task_set)

    def close(self) -> None:
        self._membership.close()  # first, so that no session is left waiting for a task
        super().close()
