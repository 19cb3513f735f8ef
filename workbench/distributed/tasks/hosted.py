"""What a worker holds for the master: sessions' devices, their shares of plans, and slots.

It knows no graph. The master gives each of these a number, and says when to let it go.
"""

from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import Any, NamedTuple

from workbench.devices.device import Device
from workbench.devices.discovery import make_device
from workbench.distributed.tasks.exchange import Exchange
from workbench.errors import FailedPreconditionError
from workbench.graph.device_names import DeviceInfo
from workbench.graph.dtypes import Array
from workbench.graph.node import Node, TensorSpec
from workbench.jit.cache import Shapes
from workbench.ops.registry import OPS
from workbench.ops.variables import Cell
from workbench.passes.lowering import Lowering, Options, Request
from workbench.runtime.kernel import Kernel
from workbench.runtime.plan import Plan
from workbench.runtime.resources import Resources
from workbench.runtime.state import SessionState
from workbench.trace.span import Span


class Share(NamedTuple):
    """One task's part of a plan."""

    nodes: list[Node]
    """Its own, in order, and the other tasks' `_Recv`s that it sends to."""
    request: Request
    users_names: dict[str, str]
    slots: dict[str, int]
    """For each stateful node, the slot of its state."""


class _StateInSlots(SessionState):
    def __init__(self, slots: dict[int, Any]) -> None:
        super().__init__()
        self.numbers: Mapping[str, int] = {}
        """The slots of the plan that is being made. The master makes one at a time."""
        self._slots = slots

    def kernel(self, node: Node, inputs: Sequence[TensorSpec], device: Device) -> Kernel:
        kernel = Kernel(node, inputs, device)
        owner = node.data_inputs[0] if OPS[node.op].writes_variable else node.name
        if owner in self.numbers:
            kernel.state = self._slots.setdefault(self.numbers[owner], kernel.state)
        return kernel

    def require_values(self, variables: Sequence[str]) -> None:
        """The master has checked, for all tasks at once."""


class Hosted:
    """Its methods are the master's messages."""

    def __init__(self) -> None:
        self._sessions: dict[int, Resources] = {}
        self._plans: dict[int, Plan] = {}
        self._slots: dict[int, Any] = {}

    # Questions. Each runs on a thread, and is answered.

    def open(self, session: int, devices: Sequence[DeviceInfo], threads: int | None) -> None:
        state = _StateInSlots(self._slots)
        self._sessions[session] = Resources(map(make_device, devices), threads, state)

    def register(self, session: int, plan: int, share: Share) -> None:
        resources = self._session(session)
        assert isinstance(resources.state, _StateInSlots)
        resources.state.numbers = share.slots
        nodes = {node.name: node for node in share.nodes}
        compiled = {cluster.name: cluster for cluster in resources.clusters}
        for node in share.nodes:  # a cluster that came with an earlier plan keeps its code
            if node.op == "_Cluster" and (known := compiled.get(node.attrs["_cluster"].name)):
                attrs = MappingProxyType({**node.attrs, "_cluster": known})
                nodes[node.name] = node._replace(attrs=attrs)
        devices = [device.info for device in resources.devices.values()]
        lowering = Lowering({}, share.request, devices, Options(), users_names=share.users_names)
        self._plans[plan] = Plan(nodes, lowering, resources, edits=0)

    def run(
        self, exchange: Exchange, plan: int, values: Sequence[Array]
    ) -> tuple[list[Any], list[Span]]:
        """The fetched values, and for a traced step its spans, on the master's clock."""
        if (found := self._plans.get(plan)) is None:
            raise _closed()
        ahead = exchange.ahead
        results, record = found.run(values, ahead is not None, exchange.stop, exchange)
        if record is None or ahead is None:
            return results, []
        record.intervals += exchange.transfers()
        return results, [span._replace(start_ns=span.start_ns - ahead) for span in record.spans(0)]

    def sizes(self, slots: Sequence[int]) -> dict[int, int]:
        """The bytes of those of the variables that have a value."""
        values = {slot: cell.value for slot in slots if (cell := self._slots.get(slot))}
        return {slot: value.nbytes for slot, value in values.items() if value is not None}

    def read(self, session: int, slots: Mapping[int, DeviceInfo]) -> dict[int, Array]:
        devices = self._session(session).devices
        return {s: devices[slots[s]].to_host(self._slots[s].value) for s in self.sizes([*slots])}

    def write(self, session: int, slot: int, variable: Node, value: Array) -> None:
        device = self._session(session).devices[variable.device]
        cell = self._slots.setdefault(slot, Cell(variable))
        with cell.lock:
            cell.value = device.from_host(value)

    def last_shapes(self, session: int) -> dict[str, Shapes | None]:
        clusters = self._session(session).clusters
        return {cluster.name: compiled.last_shapes for cluster, compiled in clusters.items()}

    # Notices. They take no time, and get no answer.

    def drop_plan(self, plan: int) -> None:
        self._plans.pop(plan, None)

    def drop_slot(self, slot: int) -> None:
        self._slots.pop(slot, None)

    def wipe_slot(self, slot: int) -> None:
        if cell := self._slots.get(slot):
            cell.wipe()

    def close(self, session: int) -> None:
        if resources := self._sessions.pop(session, None):
            resources.close()

    def close_all(self) -> None:
        for session in list(self._sessions):
            self.close(session)
        self._plans.clear()
        self._slots.clear()

    def _session(self, session: int) -> Resources:
        if (resources := self._sessions.get(session)) is None:
            raise _closed()
        return resources


def _closed() -> FailedPreconditionError:
    return FailedPreconditionError("This session is closed. Make a new one.")
