"""The tasks that work for one session."""

from collections.abc import Sequence

from workbench.distributed.tasks.constants import SentConstants
from workbench.distributed.tasks.exchange import task_of
from workbench.distributed.tasks.roster import Roster
from workbench.distributed.tasks.task import Task, new_id
from workbench.ir.device_names import DeviceInfo


class Crew:
    """A task hears of a session when that first needs it. Use it under the planning lock."""

    def __init__(self, roster: Roster, devices: Sequence[DeviceInfo], threads: int | None) -> None:
        self.roster, self.session = roster, new_id()
        self._devices, self._threads = devices, threads
        self.constants: dict[Task, SentConstants] = {}
        self._joined: dict[int, Task] = {}

    def living(self) -> list[Task]:
        return [task for task in self._joined.values() if not task.lost]

    def is_lost(self, device: str) -> bool:
        return self.roster.tasks[task_of(device)].lost is not None

    def task_for(self, device: str) -> Task:
        """The task that has `device` now, which may be a lost one's replacement."""
        task = self.roster.tasks[task_of(device)]
        if task.lost:
            raise task.unavailable()
        if self._joined.get(task.number) is not task:
            own = [device for device in self._devices if task_of(device) == task.number]
            task.ask("open", self.session, own, self._threads)
            self._joined[task.number] = task
            self.constants[task] = SentConstants(task, self.session)
        return task

    def close(self) -> None:
        for task, constants in self.constants.items():
            constants.forget()
            task.tell("close", self.session)
