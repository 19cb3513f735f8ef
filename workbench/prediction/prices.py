"""Where each of a step's prices comes from, and saying so."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from workbench.graph.device_names import DeviceInfo
from workbench.graph.dtypes import DType, as_dtype
from workbench.graph.node import Node, edge, spec_of
from workbench.graph.shapes import is_known
from workbench.ops.costs import Cost, fused_cost, node_cost
from workbench.ops.variables import VARIABLES
from workbench.passes.lowering import Lowering, Nodes
from workbench.prediction import gpus
from workbench.prediction.gpus import AbsentGpu, GpuSpec
from workbench.prediction.machine import Machine
from workbench.prediction.op_times import OpTimes
from workbench.prediction.schedule import Overheads, device_of
from workbench.trace.units import format_bytes

_FLOAT32 = as_dtype("float32")


class StepPrices(NamedTuple):
    """Measured on this machine's devices, and estimated for an absent GPU."""

    nodes: Nodes
    times: OpTimes
    machine: Machine
    gpu: GpuSpec | None

    def overheads(self, device: DeviceInfo) -> Overheads:
        if not isinstance(device, AbsentGpu):
            return self.machine.overheads(device)
        host, launch = self.machine.overheads(self.times.host), device.spec.launch_us * 1e3
        return host._replace(transfer=host.transfer + launch, launch=launch)

    def op_ns(self, node: Node) -> float:
        if not isinstance(node.device, AbsentGpu):
            return self.times.ns(node, self.nodes, device_of(node))
        cost = self._cost(node) or Cost(0, 0)
        return gpus.kernel_ns(node.device.spec, cost, _dtype(node, self.nodes))

    def copy_ns(self, nbytes: int, direction: str, device: DeviceInfo) -> float:
        if not isinstance(device, AbsentGpu):
            return self.machine.copy_ns(nbytes, direction, device)
        return gpus.transfer_ns(device.spec, nbytes)

    def assumptions(self, lowering: Lowering) -> Iterator[str]:
        used = [
            d for d in lowering.devices if any(node.device == d for node in self.nodes.values())
        ]
        yield (
            "It is a warm step, traced, and fed from host memory. An untraced step with small "
            "tensors is quicker."
        )
        measured = ", ".join(device.label for device in used if not isinstance(device, AbsentGpu))
        yield f"Ops on {measured} take what they took on this machine, with feeds of these shapes."
        if len(used) > 1:
            yield (
                f"One thread runs Python at a time, and other work shares {self.machine.cores:.2g} "
                "cores. Copies and thread switches cost what they did in measured probes."
            )
        if any(device.emulated for device in used):
            yield "An emulated GPU computes on the host, so its times say nothing of a real one's."
        if self.gpu is not None:
            yield from _about_absent(self.gpu, self.nodes)
        for name in lowering.unmet.values():
            if name in lowering.placement:
                yield f"For {name!r}, {lowering.placement[name].reason}."

    def _cost(self, node: Node) -> Cost | None:
        if node.op != "_Cluster":
            return node_cost(node, self.nodes)
        body = node.attrs["_cluster"]
        members = [sized(member, self.times, str) for member in body.nodes]
        specs = (spec_of(self.nodes, tensor) for tensor in node.data_inputs)
        written = sum(spec.nbytes or 0 for spec in node.outputs)
        return fused_cost(members, dict(zip(body.inputs, specs, strict=True)), written)


def sized(node: Node, times: OpTimes, users_name: Callable[[str], str]) -> Node:
    """`node`, with the shapes that the passes did not know."""
    if all(is_known(spec.shape) for spec in node.outputs):
        return node
    outputs = (
        spec._replace(shape=times.shapes.get(users_name(edge(node.name, index)), spec.shape))
        for index, spec in enumerate(node.outputs)
    )
    return node._replace(outputs=tuple(outputs))


def _about_absent(gpu: GpuSpec, nodes: Nodes) -> Iterator[str]:
    there = [node for node in nodes.values() if isinstance(node.device, AbsentGpu)]
    if not there:
        yield (
            f"No node is placed on the {gpu.name}, so it plays no part. Move some with "
            "placement={name: 'gpu:0'}, or ask session.suggest_placement."
        )
        return
    yield from gpus.assumptions(gpu, {_dtype(node, nodes) for node in there if node.outputs})
    for device in sorted({device_of(node) for node in there}):
        own = [node for node in there if node.device == device and node.outputs]
        kept = sum(n.outputs[0].nbytes or 0 for n in own if n.op == "Const" or n.op in VARIABLES)
        least = max(kept, *(n.outputs[0].nbytes or 0 for n in own), 0)
        if gpu.memory_gb is not None and least > gpu.memory_gb * 1e9:
            yield (
                f"The step would not fit: it needs at least {format_bytes(least)} on "
                f"{device.label}, which has {gpu.memory_gb:g} GB."
            )


def _dtype(node: Node, nodes: Nodes) -> DType:
    """The type that a node computes in: its widest float, if it has any."""
    dtypes = [spec.dtype for spec in node.outputs]
    dtypes += [spec_of(nodes, tensor).dtype for tensor in node.data_inputs]
    return max(dtypes, key=lambda dtype: (dtype.kind in "fc", dtype.itemsize), default=_FLOAT32)
