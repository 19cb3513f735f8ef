"""A step for the debugger to run: one instruction for each of the user's nodes.

It takes the graph as it is after pruning and ordering, so nothing is folded, merged or fused. Every
value comes back to the host, and none is written over. It works on copies of the session's
variables and random streams, and so never changes the session.

The built-in passes keep every value, but a user's rule or pass need not. So where one applies, the
graph is taken as it is after that.
"""

from collections import deque
from collections.abc import Hashable, Iterable, Sequence
from copy import deepcopy
from functools import partial
from typing import Any

import numpy as np

from workbench.base.units import format_bytes
from workbench.devices.device import Device
from workbench.errors import ResourceExhaustedError, UnimplementedError
from workbench.ir.dtypes import Array
from workbench.ir.node import Node, output_edges, placed_on, producer
from workbench.ir.registry import OPS, Compute
from workbench.ops.scoped import needs_container
from workbench.passes.lowering import Request
from workbench.passes.variables import order_state
from workbench.runtime.executor import Executor, LocalExecutor
from workbench.runtime.instructions import Call, Constant
from workbench.runtime.interpreter import Interpreter
from workbench.runtime.kernel import Kernel
from workbench.runtime.programs import Translator

MAX_SPENT_BYTES = 500_000_000
"""For tensors that no later node reads. Past it, the oldest go."""


class Sandbox:
    def __init__(self, executor: Executor, request: Request) -> None:
        explanation = executor.explain(request)
        changes, placed = explanation.changes, explanation.placement
        self.rewrites = [c for c in changes if c.reason.startswith(("Your rule ", "Your pass "))]
        """What the user's own rules and passes did to this step."""
        plain = explanation.stages[order_state.name]
        graph = explanation.stages[self.rewrites[-1].stage] if self.rewrites else plain
        self.removed = {node.name for node in plain if node.name not in graph}
        """The nodes that the step has no need of after those rewrites."""
        self.nodes = {
            n.name: placed_on(n, placed[n.name].device) for n in graph if n.name in placed
        }
        """The user's nodes and the feeds, in an order in which they can run."""
        self.fetched = {n.attrs["index"]: n.data_inputs[0] for n in graph if n.op == "_Retval"}
        """For each fetch that has a value, by position, its tensor among `nodes`."""
        _refuse_shared_buffers(self.nodes.values())

        translator = Translator([*self.nodes.values()], request)
        self.instructions = {each.node.name: each for each in translator.translate_all()}
        self.bound: dict[Hashable, Any] = {}
        for name, each in self.instructions.items():
            if isinstance(each, Call):
                each.kernel, self.bound[name] = name, partial(self._call, each)
            elif isinstance(each, Constant):
                self.bound[name] = read_only(each.node.attrs["value"])
            else:
                self.bound[name] = read_only  # the debugger has checked the feeds

        # A real GPU rounds in its own way, so its nodes run there, as do those of a user's device.
        self._host = Device(executor.devices[0])
        local = executor.resources.devices if isinstance(executor, LocalExecutor) else {}
        self._devices = {name: d for name, d in local.items() if d.xp is not np or d.adapts}
        self._computes: dict[str, Compute] = {}
        self._states: dict[str, Any] = {}
        self.redrawn: list[str] = []
        """The random nodes whose stream could not be copied, and starts again from its seed."""
        self._copy_state(executor, request)

    def _call(self, call: Call, *inputs: Array, **options: Any) -> Any:
        """Inputs and outputs are on the host. Nothing writes to them, now or later."""
        node, device = call.node, self._device(call.node)
        with device.activate(), np.errstate(all="ignore"):
            if node.name not in self._computes:
                kernel = Kernel(node, call.specs, device)
                owner = node.data_inputs[0] if kernel.op.writes_variable else node.name
                kernel.state = self._states.get(owner, kernel.state)
                self._computes[node.name] = kernel.bind(call.operands)
            result = self._computes[node.name](*map(device.from_host, inputs), **options)
            if len(node.outputs) == 1:
                return read_only(device.to_host(result))
            return node.outputs and [read_only(device.to_host(value)) for value in result]

    def _device(self, node: Node) -> Device:
        return self._devices.get(node.device, self._host)

    def _copy_state(self, executor: Executor, request: Request) -> None:
        stateful = [node for node in self.nodes.values() if OPS[node.op].state is not None]
        variables = [node for node in stateful if OPS[node.op].is_variable]
        random = [node for node in stateful if not OPS[node.op].is_variable]
        kept: dict[str, Kernel] = {}
        if stateful:
            executor.prepare(request)  # as the step itself would, this makes what is still missing
        if random and isinstance(executor, LocalExecutor):
            kept = executor.resources.state.kernels.copy()
        values = executor.variable_values() if variables else {}
        for node in variables:
            cell = self._states[node.name] = Kernel(node, (), self._device(node)).state
            if node.name in values:
                cell.value = self._device(node).from_host(values[node.name])
        for node in random:
            if node.name in kept and self._device(node).xp is np:
                self._states[node.name] = deepcopy(kept[node.name].state)
            else:
                self.redrawn.append(node.name)


class KeptValues:
    """One step in a sandbox.

    A plan frees a tensor at its last use. This keeps it to be looked at, while there is room.
    """

    def __init__(self, sandbox: Sandbox, feeds: Sequence[Array]) -> None:
        self._instructions = sandbox.instructions
        self._interpreter = Interpreter(sandbox.bound, feeds)
        self._values = self._interpreter.values
        order = sandbox.nodes.values()
        self._last_reader: dict[str, Node | None] = {t: n for n in order for t in n.data_inputs}
        self._last_reader |= dict.fromkeys(sandbox.fetched.values())
        self._spent: deque[str] = deque()
        self._spent_bytes = 0

    def run(self, node: Node) -> list[Array]:
        """Room is made first, so the latest node can always be shown whole."""
        while self._spent_bytes > MAX_SPENT_BYTES:
            self._spent_bytes -= self._values.pop(self._spent.popleft()).nbytes
        self._interpreter.execute(self._instructions[node.name])
        outputs = output_edges(node)
        for tensor in dict.fromkeys((*node.data_inputs, *outputs)):
            if self._last_reader.get(tensor, node) is node:
                self._spent.append(tensor)
                self._spent_bytes += self._values[tensor].nbytes
        return [self._values[tensor] for tensor in outputs]

    def __contains__(self, tensor: str) -> bool:
        return tensor in self._values

    def __getitem__(self, tensor: str) -> Array:
        if tensor not in self._values:
            raise ResourceExhaustedError(
                f"{tensor!r} is no longer kept: a debugger holds {format_bytes(MAX_SPENT_BYTES)} "
                "of tensors that the step is done with. Start again, with a breakpoint there.",
                node=producer(tensor),
            )
        value: Array = self._values[tensor]
        return value


def read_only(value: Array) -> Array:
    view = value.view()
    view.flags.writeable = False
    return view


def _refuse_shared_buffers(nodes: Iterable[Node]) -> None:
    if node := next(filter(needs_container, nodes), None):
        raise UnimplementedError(
            f"{node.name!r} works in a buffer that it shares with other nodes, so it cannot run on "
            "its own. Debug the graph as it was before its buffers were scoped.",
            node=node.name,
        )
