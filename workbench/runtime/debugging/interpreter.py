"""A step without a plan: each node's kernel is called on its own, and every value comes back.

This is the slow, plain way to run a graph, which the rest of the runtime exists to avoid. It takes
the graph as it is after pruning and ordering, so nothing is folded, merged or fused. It works on
copies of the session's variables and random streams, and so never changes the session.

The built-in passes keep every value, but a user's rule need not. So where one applies, the graph
is taken as it is after that rule's pass.
"""

from collections.abc import Iterable, Sequence
from copy import deepcopy
from typing import Any

import numpy as np

from workbench.devices.device import Device
from workbench.errors import UnimplementedError
from workbench.ir.dtypes import Array
from workbench.ir.node import Node, placed_on, spec_of
from workbench.ir.registry import OPS, Compute
from workbench.ops.scoped import needs_container
from workbench.ops.variables import VARIABLES
from workbench.passes.lowering import Request
from workbench.runtime.executor import Executor, LocalExecutor
from workbench.runtime.failures import blame
from workbench.runtime.kernel import Kernel
from workbench.runtime.kernel_cache import KERNELS


class Interpreter:
    def __init__(self, executor: Executor, request: Request) -> None:
        explanation = executor.explain(request)
        self.rewrites = [c for c in explanation.changes if c.reason.startswith("Your rule ")]
        """What the user's own rules did to this step."""
        self._graph = explanation.stages[
            "simplify" if self.rewrites else "order state"
        ].store.snapshot()
        self.removed = explanation.stages["order state"].store.nodes.keys() - self._graph.keys()
        """The nodes that the step has no need of after those rewrites."""
        placed = explanation.placement
        self.nodes = {
            n: placed_on(node, placed[n].device) for n, node in self._graph.items() if n in placed
        }
        """The user's nodes and the feeds, in an order in which they can run."""
        self.fetched = {
            node.attrs["index"]: node.data_inputs[0]
            for node in self._graph.values()
            if node.op == "_Retval"
        }
        """For each fetch that has a value, by position, its tensor among `nodes`."""
        _refuse_shared_buffers(self.nodes.values())

        # A real GPU rounds in its own way, so its nodes run there. All others compute with NumPy.
        self._host = Device(executor.devices[0])
        local = executor.resources.devices if isinstance(executor, LocalExecutor) else {}
        self._cards = {name: device for name, device in local.items() if device.xp is not np}
        self._computes: dict[str, Compute] = {}
        self._states: dict[str, Any] = {}
        self.redrawn: list[str] = []
        """The random nodes whose stream could not be copied, and starts again from its seed."""
        self._copy_state(executor, request)

    def run(self, node: Node, inputs: Sequence[Array]) -> tuple[Array, ...]:
        """Inputs and outputs are on the host. Nothing writes to them, now or later."""
        if node.op == "Const":
            return (read_only(node.attrs["value"]),)
        device = self._device(node)
        try:
            with device.activate(), np.errstate(all="ignore"):
                given = OPS[node.op].without_target(inputs)
                results = self._compute(node)(*map(device.from_host, given))
                results = (results,) if len(node.outputs) == 1 else results if node.outputs else ()
                return tuple(read_only(device.to_host(result)) for result in results)
        except Exception as error:
            raise blame(node, error, dict(zip(node.data_inputs, inputs, strict=True))) from error

    def _device(self, node: Node) -> Device:
        return self._cards.get(node.device, self._host)

    def _kernel(self, node: Node) -> Kernel:
        inputs = [spec_of(self._graph, tensor) for tensor in node.data_inputs]
        return Kernel(node, inputs, self._device(node))

    def _compute(self, node: Node) -> Compute:
        if node.name not in self._computes:
            kernel = self._kernel(node)
            owner = node.data_inputs[0] if kernel.op.writes_variable else node.name
            kernel.state = self._states.get(owner, kernel.state)
            self._computes[node.name] = kernel.bind(None)
        return self._computes[node.name]

    def _copy_state(self, executor: Executor, request: Request) -> None:
        stateful = [node for node in self.nodes.values() if OPS[node.op].state is not None]
        variables = [node for node in stateful if node.op in VARIABLES]
        random = [node for node in stateful if node.op not in VARIABLES]
        kept: dict[str, Kernel] = {}
        if stateful:
            executor.prepare(request)  # as the step itself would, this makes what is still missing
        if random and isinstance(executor, LocalExecutor):
            kept = KERNELS.kernels(executor.resources.state.handle)
        values = executor.variable_values() if variables else {}
        for node in variables:
            cell = self._states[node.name] = self._kernel(node).state
            if node.name in values:
                cell.value = self._device(node).from_host(values[node.name])
        for node in random:
            if node.name in kept and self._device(node) is self._host:
                self._states[node.name] = deepcopy(kept[node.name].state)
            else:
                self.redrawn.append(node.name)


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
