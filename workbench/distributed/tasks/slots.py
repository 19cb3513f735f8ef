"""A session's state as the master sees it: where each variable and random stream is.

The values stay on the workers, each in a numbered slot. So renaming, removing and sharing are the
master's bookkeeping alone, done by the same code as in a local session.
"""

import weakref
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from typing import Any, NamedTuple

from workbench.devices.device import Device
from workbench.distributed.tasks.roster import Crew
from workbench.distributed.tasks.task import Task, ask, new_id
from workbench.errors import AbortedError
from workbench.ir.device_names import DeviceInfo
from workbench.ir.dtypes import Array
from workbench.ir.node import Node, TensorSpec, placed_on
from workbench.ir.registry import traits
from workbench.ops.cells import Cell
from workbench.ops.random import Position
from workbench.ops.variables import shared_name
from workbench.runtime.kernel import Kernel
from workbench.runtime.state import SessionState


class Slot(Cell):
    """A cell whose value is on a task. The task lets the value go when this is collected."""

    def __init__(self, node: Node) -> None:
        super().__init__(node)
        self.task: Task | None = None
        self.device = ""
        self.number, self.is_set = 0, False
        self.seen_origin: int | None = 0
        """The origin of the task's cell, when it was last asked."""
        self.position: Position | None = None
        """For a random node, its stream's after the latest step."""
        self.lost_with: Task | None = None
        """The task that took the value with it, until somebody sets a new one."""
        self._release: Any = lambda: None

    @property
    def lost_task(self) -> Task | None:
        return self.task if self.task is not None and self.task.lost else self.lost_with

    def start_on(self, task: Task, device: str, number: int) -> None:
        self._release()
        self.lost_with, self.is_set, self.seen_origin = self.lost_task, False, 0
        self.task, self.device, self.number = task, device, number
        self._release = weakref.finalize(self, task.tell, "drop_slot", number)
        self._release.atexit = False

    def note_value(self, origin: int | None) -> None:
        self.is_set, self.lost_with, self.seen_origin = True, None, origin

    def note_position(self, position: Position) -> None:
        """Steps may be answered in any order."""
        if self.position is None or position.draws > self.position.draws:
            self.position = position

    def wipe(self) -> None:
        if self.task is not None:
            self.task.tell("wipe_slot", self.number)
        self.task, self.lost_with, self.is_set, self.seen_origin = None, None, False, 0


class _Place(NamedTuple):
    task: Task
    number: int
    node: Node
    origin: int | None = None


class StateOnTasks(SessionState):
    def __init__(self, crew: Crew) -> None:
        super().__init__()
        self._crew = crew

    def kernel(self, node: Node, inputs: Sequence[TensorSpec], device: Device) -> Kernel:
        """For a stateful node. It is never run: it ties the node to its slot."""
        kernel = Kernel(node, inputs, device)
        if self.containers is not None and shared_name(node) is not None:
            kernel.state = self.containers.cell(node, device.info)
        else:
            kernel.state = Slot(node)
            kernel.state = self.kernels.setdefault(node.name, kernel).state
        self.kernels[node.name] = kernel
        if traits(node.op).is_variable:
            self.homes[node.name] = device.info
        return kernel

    def settle(self, nodes: Iterable[Node]) -> dict[str, Slot]:
        """Each placed node's slot. A value moves along."""
        slots: dict[str, Slot] = {}
        wanted: dict[Slot, tuple[Task, Node]] = {}
        for node in nodes:
            assert isinstance(node.device, DeviceInfo)
            task = self._crew.task_for(node.device)
            slots[node.name] = self.kernel(node, (), Device(node.device)).state
            wanted[slots[node.name]] = task, node
        with ExitStack() as locks:
            for slot in sorted(wanted, key=id):  # other sessions may settle the shared ones
                locks.enter_context(slot.lock)
            moving = {
                slot: _Place(task, new_id(), node)
                for slot, (task, node) in wanted.items()
                if (slot.task, slot.device) != (task, node.device)
            }
            variables = [slot for slot in moving if traits(moving[slot].node.op).is_variable]
            values = self._read(variables)
            self._survey(slot for slot in values if slot.seen_origin is not None)
            # The old places are given up only when the new ones are filled.
            self._write({moving[s]._replace(origin=s.seen_origin): v for s, v in values.items()})
            for slot, (task, number, node, _) in moving.items():
                slot.start_on(task, node.device, number)
        return slots

    def require_not_lost(self, variables: Iterable[str]) -> None:
        slots = self._slots(variables)
        self._survey(slot for slot in slots.values() if slot.lost_with)
        lost = {name: task for name, slot in slots.items() if (task := slot.lost_task) is not None}
        if lost:
            (name, task), *others = lost.items()
            also = f", as were those of {', '.join(repr(n) for n, _ in others[:20])}"
            raise AbortedError(
                f"The value of variable {name!r} was lost with the worker of {task.name}"
                f"{also * bool(others)}. Go back to saved values with restore_variables, assign "
                "a value, or reset the session to start again.",
                node=name,
            )

    def values(self) -> dict[str, Array]:
        self.require_not_lost(slots := self._slots())
        with self.endings:
            found = self._read(slots.values())
        return {name: found[slot] for name, slot in slots.items() if slot in found}

    def memory(self) -> dict[DeviceInfo, int]:
        sizes: dict[DeviceInfo, int] = {}
        for slot, nbytes in self._survey(self._slots().values()).items():
            assert isinstance(slot.device, DeviceInfo)
            sizes[slot.device] = sizes.get(slot.device, 0) + nbytes
        return sizes

    def set_values(self, values: Mapping[Node, Array], host: Device) -> None:
        homes = dict(self.homes)
        nodes = {node: placed_on(node, homes.get(node.name, host.info)) for node in values}
        slots = self.settle(nodes.values())
        if self.containers is None:  # one that no step has placed only waits on the host
            for name in slots.keys() - homes.keys():
                del self.homes[name]
        self._write(
            {
                _Place(self._crew.task_for(node.device), slots[node.name].number, node): values[key]
                for key, node in nodes.items()
            }
        )
        for slot in slots.values():
            slot.note_value(None)

    def unwritten(self, variables: Sequence[str]) -> dict[str, int]:
        """A lost variable does not count, so that it is never given its initial value again."""
        slots = self._slots(variables)
        self._survey(slot for slot in slots.values() if slot.seen_origin is not None)
        origins = {n: None if slot.lost_task else slot.seen_origin for n, slot in slots.items()}
        return {n: origin for n in variables if (origin := origins.get(n, 0)) is not None}

    def unset(self, variables: Sequence[str]) -> list[str]:
        slots = self._slots(variables)
        self._survey(slot for slot in slots.values() if not slot.is_set)
        return [
            n for n in variables if n not in slots or not (slots[n].is_set or slots[n].lost_task)
        ]

    def _slots(self, variables: Iterable[str] | None = None) -> dict[str, Slot]:
        """Of these variables, or of all. A step must not depend on tasks that it does not use."""
        kernels = self.kernels.copy()
        names = kernels if variables is None else filter(kernels.__contains__, variables)
        return {
            name: kernels[name].state for name in names if traits(kernels[name].node.op).is_variable
        }

    def _survey(self, slots: Iterable[Slot]) -> dict[Slot, int]:
        """The bytes of those that have a value."""
        groups = _by_task(slots)
        answers = ask({task: ("sizes", [*group]) for task, group in groups.items()})
        found = {groups[task][n]: each for task in groups for n, each in answers[task].items()}
        for slot, (_, origin) in found.items():
            slot.note_value(origin)
        return {slot: size for slot, (size, _) in found.items()}

    def _read(self, slots: Iterable[Slot]) -> dict[Slot, Array]:
        groups, questions = _by_task(slots), {}
        for group in groups.values():
            devices = {number: slot.device for number, slot in group.items()}
            task = self._crew.task_for(next(iter(devices.values())))
            questions[task] = ("read", self._crew.session, devices)
        answers = ask(questions)
        return {groups[task][n]: value for task in answers for n, value in answers[task].items()}

    def _write(self, values: Mapping[_Place, Array]) -> None:
        groups = defaultdict(list)
        for (task, *place), value in values.items():
            groups[task].append((*place, value))
        ask({task: ("write", self._crew.session, group) for task, group in groups.items()})


def _by_task(slots: Iterable[Slot]) -> dict[Task, dict[int, Slot]]:
    groups: dict[Task, dict[int, Slot]] = defaultdict(dict)
    for slot in slots:
        if slot.task is not None and not slot.task.lost:
            groups[slot.task][slot.number] = slot
    return groups
