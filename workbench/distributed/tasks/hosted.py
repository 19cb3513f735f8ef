"""What a worker holds for the master: sessions' devices, their shares of plans, and refs.

It knows no graph. The master gives each of these a number, and says when to let it go.
"""

import threading
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from types import MappingProxyType
from typing import Any, NamedTuple

from workbench.devices.device import Device
from workbench.devices.registry import make_device
from workbench.distributed.tasks.constants import with_constants
from workbench.distributed.tasks.exchange import Exchange
from workbench.errors import FailedPreconditionError, UnimplementedError
from workbench.ir.device_names import DeviceInfo
from workbench.ir.dtypes import Array
from workbench.ir.function import Function
from workbench.ir.node import Node, TensorSpec
from workbench.ir.registry import OPS
from workbench.jit.cache import Shapes
from workbench.ops.cells import Cell
from workbench.ops.random import Position
from workbench.passes.lowering import Lowering, Options, PassLog, Request
from workbench.runtime.journal import Journal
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
    refs: dict[str, int]
    """For each stateful node, the ref of its state."""
    options: Options


class _HostedState(SessionState):
    def __init__(self, refs: dict[int, Any]) -> None:
        super().__init__()
        self.numbers: Mapping[str, int] = {}
        """The refs of the plan that is being made."""
        self._refs = refs

    def kernel(self, node: Node, inputs: Sequence[TensorSpec], device: Device) -> Kernel:
        kernel = Kernel(node, inputs, device)
        owner = node.data_inputs[0] if OPS[node.op].writes_variable else node.name
        if owner in self.numbers:
            kernel.state = self._refs.setdefault(self.numbers[owner], kernel.state)
        return kernel

    def require_values(self, variables: Sequence[str]) -> None:
        """The master has checked, for all tasks at once."""


class _Session:
    def __init__(
        self, devices: Sequence[DeviceInfo], threads: int | None, refs: dict[int, Any]
    ) -> None:
        self.plans: dict[int, Plan] = {}
        self.constants: dict[int, Array] = {}
        self._state, self._planning = _HostedState(refs), threading.Lock()
        self.resources = Resources(map(make_device, devices), threads, self._state)

    def make_plan(self, share: Share) -> Plan:
        if unknown := next((node for node in share.nodes if node.op not in OPS), None):
            raise UnimplementedError(
                f"{unknown.op} {unknown.origins[0]!r} is not registered on {unknown.device}, and "
                "kernels are never sent. Call wb.register_op there too: cluster.client.run(f) "
                "calls a function in every task.",
                node=unknown.origins[0],
            )
        lowering = Lowering(
            {},
            share.request,
            [device.info for device in self.resources.devices.values()],
            share.options,
            log=PassLog(users_names=share.users_names),
        )
        nodes = with_constants(share.nodes, lambda v: self.constants[v] if type(v) is int else v)
        with self._planning:
            self._state.numbers = share.refs
            known = {cluster.name: cluster for cluster in self.resources.clusters}
            named = {node.name: _with_known_cluster(node, known) for node in nodes}
            return Plan(named, lowering, self.resources)


def _with_known_cluster(node: Node, known: Mapping[str, Function]) -> Node:
    """A cluster that came with an earlier plan keeps its compiled code."""
    if node.op == "_Cluster" and (cluster := known.get(node.attrs["_cluster"].name)):
        return node._replace(attrs=MappingProxyType({**node.attrs, "_cluster": cluster}))
    return node


class Hosted:
    """Its methods are the master's messages, but for the first."""

    def __init__(self) -> None:
        self._sessions: dict[int, _Session] = {}
        self._refs: dict[int, Any] = {}  # not by session, since a shared variable outlives those
        self._journals: dict[int, Journal] = {}

    def open_journal(self, number: int | None) -> Journal | None:
        """For a step that writes here. Its writes can be undone until `end_journal`."""
        return None if number is None else self._journals.setdefault(number, Journal(nullcontext()))

    # Questions. Each runs on a thread, and is answered.

    def open(self, session: int, devices: Sequence[DeviceInfo], threads: int | None) -> None:
        self._sessions[session] = _Session(devices, threads, self._refs)

    def keep_constant(self, session: int, number: int, value: Array) -> None:
        value.flags.writeable = False
        self._session(session).constants[number] = value

    def register(self, session: int, plan: int, share: Share) -> None:
        hosted = self._session(session)
        hosted.plans[plan] = hosted.make_plan(share)

    def run(
        self,
        exchange: Exchange,
        journal: Journal | None,
        session: int,
        plan: int,
        values: Sequence[Array],
        positions: Mapping[int, Position | None],
    ) -> tuple[list[Any], list[Span], dict[int, Position]]:
        """The fetched values, a traced step's spans on the master's clock, and the new `positions`.

        Those are of the step's random streams, by ref. The master keeps them, so that a stream
        goes on when its node moves or its task is lost.
        """
        found = self._session(session).plans[plan]
        streams = {ref: self._refs[ref] for ref in positions if ref in self._refs}
        for ref, stream in streams.items():
            if (position := positions[ref]) is not None:
                stream.catch_up(position)
        ahead = exchange.ahead
        results, record = found.run(values, ahead is not None, exchange.stop, journal, exchange)
        spans = []
        if record is not None and ahead is not None:
            record.intervals += exchange.transfers()
            spans = [span._replace(start_ns=span.start_ns - ahead) for span in record.spans(0)]
        return results, spans, {ref: stream.position for ref, stream in streams.items()}

    def sizes(self, refs: Sequence[int]) -> dict[int, tuple[int, int | None]]:
        """The bytes and the origins of those of the variables that have a value."""
        found = {s: (cell.value, cell.origin) for s in refs if (cell := self._refs.get(s))}
        return {s: (value.nbytes, o) for s, (value, o) in found.items() if value is not None}

    def read(self, session: int, refs: Mapping[int, str]) -> dict[int, Array]:
        devices = self._session(session).resources.devices
        values = {ref: cell.settled() for ref in refs if (cell := self._refs.get(ref))}
        return {s: devices[refs[s]].to_host(v) for s, v in values.items() if v is not None}

    def write(self, session: int, values: Sequence[tuple[int, Node, int | None, Array]]) -> None:
        devices = self._session(session).resources.devices
        for ref, variable, origin, value in values:
            cell = self._refs.setdefault(ref, Cell(variable))
            stored = devices[variable.device].from_host(value)
            if origin is not None:  # an initial value that has moved
                cell.start(stored, origin)
                continue
            with cell.lock:
                cell.value = stored

    def last_shapes(self, session: int) -> dict[str, Shapes | None]:
        clusters = self._session(session).resources.clusters.copy()
        return {cluster.name: compiled.last_shapes for cluster, compiled in clusters.items()}

    # Notices. They take no time, and get no answer.

    def end_journal(self, number: int, keep: bool) -> None:
        if journal := self._journals.pop(number, None):
            journal.end(keep)

    def drop_plan(self, session: int, plan: int) -> None:
        if hosted := self._sessions.get(session):
            hosted.plans.pop(plan, None)

    def drop_constant(self, session: int, number: int) -> None:
        if hosted := self._sessions.get(session):
            hosted.constants.pop(number, None)

    def drop_ref(self, ref: int) -> None:
        self._refs.pop(ref, None)

    def wipe_ref(self, ref: int) -> None:
        if cell := self._refs.get(ref):
            cell.wipe()

    def close(self, session: int) -> None:
        if hosted := self._sessions.pop(session, None):
            hosted.resources.close()

    def close_all(self) -> None:
        for session in list(self._sessions):
            self.close(session)
        self._refs.clear()
        self._journals.clear()

    def _session(self, session: int) -> _Session:
        if (hosted := self._sessions.get(session)) is None:
            raise FailedPreconditionError("This session is closed. Make a new one.")
        return hosted
