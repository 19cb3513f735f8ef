"""A session's state as the master sees it: where each variable and random stream is.

The values stay on the workers, and each `RemoteRef` names one. So renaming and sharing are the
master's bookkeeping alone, done by the same code as in a local session.
"""

import weakref
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from typing import Any

from workbench.devices.device import Device
from workbench.distributed.tasks.membership import TaskSet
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


class RemoteRef(Cell):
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
        self._release = weakref.finalize(self, task.tell, "drop_ref", number)
        self._release.atexit = False

    def note_value(self, origin: int | None) -> None:
        self.is_set, self.lost_with, self.seen_origin = True, None, origin

    def note_position(self, position: Position) -> None:
        """Steps may be answered in any order."""
        if self.position is None or position.draws > self.position.draws:
            self.position = position

    def wipe(self) -> None:
        if self.task is not None:
            self.task.tell("wipe_ref", self.number)
        self.task, self.lost_with, self.is_set, self.seen_origin = None, None, False, 0


class StateOnTasks(SessionState):
    def __init__(self, task_set: TaskSet) -> None:
        super().__init__()
        self._task_set = task_set

    def kernel(self, node: Node, inputs: Sequence[TensorSpec], device: Device) -> Kernel:
        """For a stateful node. It is never run: it ties the node to its ref."""
        kernel = Kernel(node, inputs, device)
        if self.containers is not None and shared_name(node) is not None:
            kernel.state = self.containers.cell(node, device.info)
        else:
            kernel.state = RemoteRef(node)
            kernel.state = self.kernels.setdefault(node.name, kernel).state
        self.kernels[node.name] = kernel
        if traits(node.op).is_variable:
            self.homes[node.name] = device.info
        return kernel

    def settle(self, nodes: Iterable[Node]) -> dict[str, RemoteRef]:
        """Each placed node's ref. A value moves along."""
        refs: dict[str, RemoteRef] = {}
        wanted: dict[RemoteRef, tuple[Task, Node]] = {}
        for node in nodes:
            assert isinstance(node.device, DeviceInfo)
            task = self._task_set.task_for(node.device)
            refs[node.name] = self.kernel(node, (), Device(node.device)).state
            wanted[refs[node.name]] = task, node
        with ExitStack() as locks:
            for ref in sorted(wanted, key=id):  # other sessions may settle the shared ones
                locks.enter_context(ref.lock)
            moving = {
                ref: (task, new_id(), node)
                for ref, (task, node) in wanted.items()
                if (ref.task, ref.device) != (task, node.device)
            }
            variables = [ref for ref, (_, _, node) in moving.items() if traits(node.op).is_variable]
            values = self._read(variables)
            self._survey(ref for ref in values if ref.seen_origin is not None)
            # The old places are given up only when the new ones are filled.
            self._write((*moving[ref], ref.seen_origin, value) for ref, value in values.items())
            for ref, (task, number, node) in moving.items():
                ref.start_on(task, node.device, number)
        return refs

    def require_not_lost(self, variables: Iterable[str]) -> None:
        refs = self._refs(variables)
        self._survey(ref for ref in refs.values() if ref.lost_with)
        lost = {name: task for name, ref in refs.items() if (task := ref.lost_task) is not None}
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
        self.require_not_lost(refs := self._refs())
        with self.endings:
            found = self._read(refs.values())
        return {name: found[ref] for name, ref in refs.items() if ref in found}

    def memory(self) -> dict[DeviceInfo, int]:
        sizes: dict[DeviceInfo, int] = {}
        for ref, nbytes in self._survey(self._refs().values()).items():
            assert isinstance(ref.device, DeviceInfo)
            sizes[ref.device] = sizes.get(ref.device, 0) + nbytes
        return sizes

    def set_values(self, values: Mapping[Node, Array], host: Device) -> None:
        homes = dict(self.homes)
        nodes = [placed_on(node, homes.get(node.name, host.info)) for node in values]
        refs = self.settle(nodes)
        if self.containers is None:  # one that no step has placed only waits on the host
            for name in refs.keys() - homes.keys():
                del self.homes[name]
        self._write(
            (self._task_set.task_for(node.device), refs[node.name].number, node, None, value)
            for node, value in zip(nodes, values.values(), strict=True)
        )
        for ref in refs.values():
            ref.note_value(None)

    def unwritten(self, variables: Sequence[str]) -> dict[str, int]:
        """A lost variable does not count, so that it is never given its initial value again."""
        refs = self._refs(variables)
        self._survey(ref for ref in refs.values() if ref.seen_origin is not None)
        origins = {n: None if ref.lost_task else ref.seen_origin for n, ref in refs.items()}
        return {n: origin for n in variables if (origin := origins.get(n, 0)) is not None}

    def unset(self, variables: Sequence[str]) -> list[str]:
        refs = self._refs(variables)
        self._survey(ref for ref in refs.values() if not ref.is_set)
        return [n for n in variables if n not in refs or not (refs[n].is_set or refs[n].lost_task)]

    def _refs(self, variables: Iterable[str] | None = None) -> dict[str, RemoteRef]:
        """Of these variables, or of all. A step must not depend on tasks that it does not use."""
        kernels = self.kernels.copy()
        names = kernels if variables is None else filter(kernels.__contains__, variables)
        return {
            name: kernels[name].state for name in names if traits(kernels[name].node.op).is_variable
        }

    def _survey(self, refs: Iterable[RemoteRef]) -> dict[RemoteRef, int]:
        """The bytes of those that have a value."""
        groups = _by_task(refs)
        answers = ask({task: ("sizes", [*group]) for task, group in groups.items()})
        found = {groups[task][n]: each for task in groups for n, each in answers[task].items()}
        for ref, (_, origin) in found.items():
            ref.note_value(origin)
        return {ref: size for ref, (size, _) in found.items()}

    def _read(self, refs: Iterable[RemoteRef]) -> dict[RemoteRef, Array]:
        groups, questions = _by_task(refs), {}
        for group in groups.values():
            devices = {number: ref.device for number, ref in group.items()}
            task = self._task_set.task_for(next(iter(devices.values())))
            questions[task] = ("read", self._task_set.session, devices)
        answers = ask(questions)
        return {groups[task][n]: value for task in answers for n, value in answers[task].items()}

    def _write(self, writes: Iterable[tuple[Task, int, Node, int | None, Array]]) -> None:
        """Each is a task, a ref's number there, its variable, the value's origin and the value."""
        groups = defaultdict(list)
        for task, *write in writes:
            groups[task].append(write)
        ask({task: ("write", self._task_set.session, group) for task, group in groups.items()})


def _by_task(refs: Iterable[RemoteRef]) -> dict[Task, dict[int, RemoteRef]]:
    groups: dict[Task, dict[int, RemoteRef]] = defaultdict(dict)
    for ref in refs:
        if ref.task is not None and not ref.task.lost:
            groups[ref.task][ref.number] = ref
    return groups
