"""What a session remembers between steps: variables' values, and places in random streams.

Each is the `state` of a node's kernel. Every plan binds kernels of its own, and gets the same state
objects from here, so all plans see one variable. State belongs to a node's id and not to its name.
After an edit, `follow` finds each node again:

    renamed    keeps its state
    moved      its value is copied to the new device, when a plan next uses it
    removed    its state waits while an undo could bring the node back, and then goes
"""

import threading
from collections.abc import Container, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from workbench.base.interrupts import uninterrupted
from workbench.devices.device import Device
from workbench.errors import FailedPreconditionError, WorkbenchError
from workbench.ir.device_names import DeviceInfo
from workbench.ir.dtypes import Array
from workbench.ir.node import Node, Nodes, TensorSpec
from workbench.ir.registry import OPS, traits
from workbench.ops.variables import shared_name, value_spec
from workbench.runtime.containers import Containers
from workbench.runtime.initial_values import InitialValues
from workbench.runtime.kernel import Kernel


class SessionState:
    """Use it under the session's planning lock."""

    def __init__(self) -> None:
        self.kernels: dict[str, Kernel] = {}
        """Those that have state, by node name. Read a copy of it without the lock."""
        self.homes: dict[str, DeviceInfo] = {}
        """The device of each variable that a step has placed."""
        self.set_aside: list[Kernel] = []  # of nodes that an undo could bring back
        self._initial_values = InitialValues()
        self.containers: Containers | None = None
        """Set it before the first plan, for a session that shares its variables with others."""
        self.endings = threading.RLock()
        """While it is held no step ends, so the cells' settled values belong together."""

    def kernel(self, node: Node, inputs: Sequence[TensorSpec], device: Device) -> Kernel:
        """A kernel for one plan, sharing its state with the session's other plans."""
        kernel, op = Kernel(node, inputs, device), OPS[node.op]
        if op.writes_variable:
            kernel.state = self.kernels[node.data_inputs[0]].state
        elif self.containers is not None and shared_name(node) is not None:
            kernel.state = self.containers.cell(node, device.info)
            self.kernels[node.name] = kernel
            self.homes[node.name] = device.info
        elif op.state is not None:
            kept = self.kernels.setdefault(node.name, kernel)
            if kept.device is device or not op.is_variable:  # a stream serves any device
                kernel.state = kept.state
            else:  # an edit moved the variable, and its value moves along
                there = partial(_moved, kept.device, device)
                back = partial(_moved, device, kept.device)
                with uninterrupted():
                    kept.state.move_to(kernel.state, there, back)
                    self.kernels[node.name] = kernel
            if op.is_variable:
                self.homes[node.name] = device.info
        return kernel

    def find_shared(self, graph: Nodes, devices: Mapping[str, Device]) -> None:
        """Take up the graph's variables that other sessions have made, on the devices they have."""
        if self.containers is not None:
            for name, home in self.containers.homes(graph.values()).items():
                if home in devices:
                    with suppress(WorkbenchError):  # a clash troubles only the steps that meet it
                        self.kernel(graph[name], (), devices[home])

    def follow(self, graph: Nodes, restorable: Container[int]) -> None:
        """Give each kernel to the node with its id, under that node's present name.

        If the node is gone, or no longer fits the state, the kernel waits as long as its id is
        `restorable`. It also waits for a node that is unfinished.
        """
        self._initial_values.forget_all_but(graph)
        loose = self.set_aside
        for name, kernel in self.kernels.copy().items():
            if name not in graph or not _fits(kernel.node, graph[name]):
                del self.kernels[name]
                loose = [kernel, *loose]
        by_id = {node.id: node for node in graph.values()} if loose else {}
        self.set_aside = []
        for kernel in loose:
            if (node := by_id.get(kernel.node.id)) is not None and _fits(kernel.node, node):
                kernel.node = node
                self.kernels[node.name] = kernel
            elif kernel.node.id in restorable or (node is not None and node.obstacle):
                self.set_aside.append(kernel)

    def clear(self) -> None:
        self.homes.clear()
        self.follow({}, ())

    def values(self) -> dict[str, Array]:
        """The variables that have a value, on the host. Steps under way are left out."""
        kernels = [k for k in self.kernels.copy().values() if traits(k.node.op).is_variable]
        with self.endings:
            values = {kernel: kernel.state.settled() for kernel in kernels}
        return {k.node.name: k.device.to_host(v) for k, v in values.items() if v is not None}

    def memory(self) -> dict[DeviceInfo, int]:
        """The bytes that variables take, on each device that has any."""
        sizes: dict[DeviceInfo, int] = {}
        for kernel in self.kernels.copy().values():
            if traits(kernel.node.op).is_variable and (value := kernel.state.value) is not None:
                sizes[kernel.device.info] = sizes.get(kernel.device.info, 0) + value.nbytes
        return sizes

    def set_values(self, values: Mapping[Node, Array], host: Device) -> None:
        """A variable that no step has placed yet waits on the host, and moves when one does."""
        for variable, value in values.items():
            self._set_value(variable, value, host)

    def _set_value(self, variable: Node, value: Array, host: Device) -> None:
        if self.containers is not None and variable.name not in self.homes:
            self.kernel(variable, (), host)  # but a shared variable never moves
        kernel = self.kernels.setdefault(variable.name, Kernel(variable, (), host))
        with kernel.state.lock:
            kernel.state.value = kernel.device.from_host(value)

    def require_values(self, variables: Sequence[str]) -> None:
        """Name all the variables that a step would find unset, not just the first."""
        kernels = self.kernels.copy()
        unset = [kernels[name].node for name in self.unset(variables) if name in kernels]
        if unset:
            others = ", ".join(f"{node.name!r} ({node.outputs[0]})" for node in unset[1:20])
            raise FailedPreconditionError(
                f"The variable {unset[0].name!r} has no value yet ({unset[0].outputs[0]})"
                + (f", nor have {others}{', ...' * (len(unset) > 20)}" if others else "")
                + ". A graph file holds no variable's value: feed it, or run its initialiser.",
                node=unset[0].name,
            )

    def initialisation(self, graph: Nodes, used: Sequence[str]) -> tuple[Nodes, tuple[str, ...]]:
        """A graph and targets that bring those of `used` that were never written up to date."""
        unwritten = self.unwritten([n for n in used if "_initializer" in graph[n].attrs])
        if self.containers is not None:  # a shared one keeps what the first session gave it
            unwritten = {n: o for n, o in unwritten.items() if not (o and shared_name(graph[n]))}
        return self._initial_values.step(graph, unwritten)

    def unwritten(self, variables: Sequence[str]) -> dict[str, int]:
        """The origins of those that hold an initial value, and 0 for those that hold none.

        It takes many at once, because on a cluster each call is a round trip.
        """
        kernels = self.kernels.copy()
        origins = {n: kernels[n].state.origin if n in kernels else 0 for n in variables}
        return {name: origin for name, origin in origins.items() if origin is not None}

    def unset(self, variables: Sequence[str]) -> list[str]:
        kernels = self.kernels.copy()
        return [n for n in variables if n not in kernels or kernels[n].state.value is None]


def _moved(source: Device, destination: Device, value: Any) -> Any:
    return destination.from_host(source.to_host(value))


def _fits(old: Node, new: Node) -> bool:
    if (old.id, old.op) != (new.id, new.op):
        return False
    if traits(old.op).is_variable:
        return value_spec(old) == value_spec(new)
    return all(old.attrs.get(seed) == new.attrs.get(seed) for seed in ("seed", "seed2"))
