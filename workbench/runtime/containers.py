"""Variables that outlive their sessions: one process's, by container and name.

A session that shares its variables finds their cells here. Each stays on the device that first
held it, until its container is wiped.
"""

import threading
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from workbench.errors import FailedPreconditionError, InvalidArgumentError
from workbench.ir.device_names import DeviceInfo
from workbench.ir.node import Node, TensorSpec
from workbench.ops.cells import Cell
from workbench.ops.variables import SharedName, shared_name, value_spec

_WAYS_OUT = "Give it another shared_name, reset its container, or isolate this session's state."


class _Shared(NamedTuple):
    cell: Cell
    spec: TensorSpec
    home: DeviceInfo


class Containers:
    def __init__(self, make_cell: Callable[[Node], Cell] = Cell) -> None:
        self._make_cell = make_cell
        self._variables: dict[SharedName | None, _Shared] = {}
        self._lock = threading.Lock()

    def cell(self, variable: Node, device: DeviceInfo) -> Cell:
        """The variable's cell, which is made on `device` if there is none yet."""
        name, spec = shared_name(variable), value_spec(variable)
        assert name is not None
        new = _Shared(self._make_cell(variable), spec, device)
        with self._lock:
            shared = self._variables.setdefault(name, new)
        if shared.spec != spec:
            raise InvalidArgumentError(
                f"{variable.name!r} is {spec}, but the shared variable {name.name!r} is "
                f"{shared.spec}. {_WAYS_OUT}",
                node=variable.name,
            )
        if (shared.home, shared.home.emulated) != (device, device.emulated):
            raise FailedPreconditionError(
                f"The shared variable {name.name!r} lives on {shared.home.label}, so this session "
                f"cannot use it on {device.label}. {_WAYS_OUT}",
                node=variable.name,
            )
        return shared.cell

    def homes(self, nodes: Iterable[Node]) -> dict[str, DeviceInfo]:
        """For each of the nodes that names a variable which is here, that variable's device."""
        found = ((node.name, self._variables.get(shared_name(node))) for node in nodes)
        return {name: shared.home for name, shared in found if shared is not None}

    def wipe(self, containers: Sequence[str]) -> None:
        """Empty these containers, or with none named, the default one."""
        self._wipe(set(containers) or {""})

    def wipe_all(self) -> None:
        self._wipe(None)

    def _wipe(self, containers: set[str] | None) -> None:
        with self._lock:
            for name in list(self._variables):
                if containers is None or (name and name.container in containers):
                    self._variables.pop(name).cell.wipe()
