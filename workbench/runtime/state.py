"""What a session remembers between steps: its stateful kernels, and where its variables live."""

import threading
import uuid
from collections.abc import Callable, Container, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from workbench.devices.device import Device
from workbench.devices.interrupts import uninterrupted
from workbench.errors import FailedPreconditionError, WorkbenchError
from workbench.graph.device_names import DeviceInfo
from workbench.graph.dtypes import Array
from workbench.graph.node import Node, TensorSpec, predecessors, producer
from workbench.ops.registry import OPS
from workbench.ops.variables import VARIABLES, shared_name, value_spec
from workbench.passes.lowering import Nodes
from workbench.passes.walks import ancestors
from workbench.runtime.containers import Containers
from workbench.runtime.kernel import Kernel
from workbench.runtime.kernel_cache import KERNELS


class SessionState:
    """Use it under the session's planning lock."""

    def __init__(self) -> None:
        self.handle = uuid.uuid4().hex
        self.homes: dict[str, DeviceInfo] = {}
        self._set_aside: list[Kernel] = []  # of nodes that an undo could bring back
        self.containers: Containers | None = None
        """Set it before the first plan, for a session that shares its variables with others."""
        self.endings = threading.RLock()
        """While it is held no step ends, so the cells' settled values belong together."""

    def kernel(self, node: Node, inputs: Sequence[TensorSpec], device: Device) -> Kernel:
        """A kernel for one plan, sharing its state with the session's other plans."""
        kernel, op = Kernel(node, inputs, device), OPS[node.op]
        if op.writes_variable:
            kernel.state = KERNELS.find_or_create(self.handle, node.data_inputs[0], _never).state
        elif self.containers is not None and shared_name(node) is not None:
            kernel.state = self.containers.cell(node, device.info)
            KERNELS.replace(self.handle, node.name, kernel)
            self.homes[node.name] = device.info
        elif op.state is not None:
            kept = KERNELS.find_or_create(self.handle, node.name, lambda: kernel)
            if kept.device is device:
                kernel.state = kept.state
            else:  # an edit moved the node: a value moves along, and a random stream starts again
                there = partial(_moved, kept.device, device)
                back = partial(_moved, device, kept.device)
                with uninterrupted():
                    if node.op in VARIABLES:
                        kept.state.move_to(kernel.state, there, back)
                    KERNELS.replace(self.handle, node.name, kernel)
            if node.op in VARIABLES:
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
        `restorable`.
        """
        loose = self._set_aside
        for name, kernel in KERNELS.kernels(self.handle).items():
            if name not in graph or not _fits(kernel.node, graph[name]):
                KERNELS.replace(self.handle, name, None)
                loose = [kernel, *loose]
        by_id = {node.id: node for node in graph.values()} if loose else {}
        self._set_aside = []
        for kernel in loose:
            if (node := by_id.get(kernel.node.id)) is not None and _fits(kernel.node, node):
                kernel.node = node
                KERNELS.replace(self.handle, node.name, kernel)
            elif kernel.node.id in restorable:
                self._set_aside.append(kernel)

    def clear(self) -> None:
        self.homes.clear()
        self.follow({}, ())

    def values(self) -> dict[str, Array]:
        """The variables that have a value, on the host. Steps under way are left out."""
        kernels = [k for k in KERNELS.kernels(self.handle).values() if k.node.op in VARIABLES]
        with self.endings:
            values = {kernel: kernel.state.settled() for kernel in kernels}
        return {k.node.name: k.device.to_host(v) for k, v in values.items() if v is not None}

    def memory(self) -> dict[DeviceInfo, int]:
        """The bytes that variables take, on each device that has any."""
        sizes: dict[DeviceInfo, int] = {}
        for kernel in KERNELS.kernels(self.handle).values():
            if kernel.node.op in VARIABLES and (value := kernel.state.value) is not None:
                sizes[kernel.device.info] = sizes.get(kernel.device.info, 0) + value.nbytes
        return sizes

    def set_values(self, values: Mapping[Node, Array], host: Device) -> None:
        """A variable that no step has placed yet waits on the host, and moves when one does."""
        for variable, value in values.items():
            self._set_value(variable, value, host)

    def _set_value(self, variable: Node, value: Array, host: Device) -> None:
        if self.containers is not None and variable.name not in self.homes:
            self.kernel(variable, (), host)  # but a shared variable never moves
        kernel = KERNELS.find_or_create(
            self.handle, variable.name, lambda: Kernel(variable, (), host)
        )
        with kernel.state.lock:
            kernel.state.value = kernel.device.from_host(value)

    def require_values(self, variables: Sequence[str]) -> None:
        """Name all the variables that a step would find unset, not just the first."""
        kernels = KERNELS.kernels(self.handle)
        unset = [kernels[name].node for name in self._unset(variables) if name in kernels]
        if unset:
            others = ", ".join(f"{node.name!r} ({node.outputs[0]})" for node in unset[1:20])
            raise FailedPreconditionError(
                f"The variable {unset[0].name!r} has no value yet ({unset[0].outputs[0]})"
                + (f", nor have {others}{', ...' * (len(unset) > 20)}" if others else "")
                + ". A graph file holds no variable's value: feed it, or run its initialiser.",
                node=unset[0].name,
            )

    def initialisation(self, graph: Nodes, used: Sequence[str]) -> tuple[Nodes, tuple[str, ...]]:
        return initialisation(graph, used, self._unset)

    def _unset(self, variables: Sequence[str]) -> list[str]:
        """It takes many at once, because on a cluster each call is a round trip."""
        kernels = KERNELS.kernels(self.handle)
        return [n for n in variables if n not in kernels or kernels[n].state.value is None]


def initialisation(
    graph: Nodes, used: Sequence[str], unset: Callable[[Sequence[str]], list[str]]
) -> tuple[Nodes, tuple[str, ...]]:
    """A graph and targets that set the variables among `used` that have no value yet."""
    setters: dict[str, str] = {}
    seen: set[str] = set()
    pending = list(used)
    while pending:  # an initial value may read other variables, which are then needed too
        found = []
        while pending:
            if (name := pending.pop()) not in seen:
                seen.add(name)
                node = graph[name]
                pending += predecessors(node) if node.obstacle is None else ()
                if node.op in VARIABLES and node.attrs.get("_initializer") in graph:
                    found.append(name)
        new = {name: graph[name].attrs["_initializer"] for name in unset(found)}
        setters |= new
        pending = list(new.values())
        if setters and not pending:
            pending = [name for name in _sharing_a_draw(graph, [*setters]) if name not in seen]
    ordered = dict(graph) if setters else graph
    for name in seen if setters else ():
        node = graph[name]
        waits = [setters[t] for t in node.data_inputs if setters.get(t, name) != name]
        ordered[name] = node._replace(control_inputs=(*node.control_inputs, *waits))
    return ordered, tuple(setters.values())


def _moved(source: Device, destination: Device, value: Any) -> Any:
    return destination.from_host(source.to_host(value))


def _sharing_a_draw(graph: Nodes, variables: Sequence[str]) -> list[str]:
    """Variables that start from one random value must be set in one step, or they would differ."""
    setters = [graph[name].attrs.get("_initializer") for name in variables]
    behind = ancestors(graph, [name for name in setters if name in graph])
    random_ops = {name for name, op in OPS.items() if op.state is not None} - VARIABLES
    drawn = {name for name in behind if graph[name].op in random_ops}
    for name, node in graph.items() if drawn else ():
        if not drawn.isdisjoint(map(producer, node.data_inputs)):
            drawn.add(name)
    return [
        name for name, node in graph.items() if drawn and node.attrs.get("_initializer") in drawn
    ]


def _fits(old: Node, new: Node) -> bool:
    if (old.id, old.op) != (new.id, new.op):
        return False
    return value_spec(old) == value_spec(new) if old.op in VARIABLES else old.attrs == new.attrs


def _never() -> Kernel:
    raise AssertionError("a variable comes before its writers, so its kernel exists")
