"""Where each of a step's prices comes from, and saying so."""

from collections.abc import Iterator
from typing import NamedTuple

from workbench.analysis.prediction import gpus
from workbench.analysis.prediction.gpus import AbsentGpu, GpuSpec
from workbench.analysis.prediction.kernels import Kernel, cluster_kernels, op_kernels
from workbench.analysis.prediction.machine import Machine
from workbench.analysis.prediction.op_times import OpTimes
from workbench.analysis.prediction.schedule import Overheads, device_of, is_card
from workbench.base.units import format_bytes
from workbench.ir.device_names import DeviceInfo
from workbench.ir.node import Node, Nodes
from workbench.ops.variables import VARIABLES
from workbench.passes.lowering import Lowering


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
        return sum(gpus.kernel_ns(node.device.spec, *kernel) for kernel in self._kernels(node))

    def launches(self, node: Node) -> int:
        is_fused = node.op == "_Cluster" and is_card(device_of(node))
        return max(len(self._kernels(node)), 1) if is_fused else 1

    def copy_ns(self, nbytes: int, direction: str, device: DeviceInfo) -> float:
        if not isinstance(device, AbsentGpu):
            return self.machine.copy_ns(nbytes, direction, device)
        return gpus.transfer_ns(device.spec, nbytes)

    def assumptions(self, lowering: Lowering) -> Iterator[str]:
        used = [
            d for d in lowering.devices if any(node.device == d for node in self.nodes.values())
        ]
        source = "where its feeds lie" if lowering.request.fed_on else "host memory"
        yield (
            f"It is a warm step, traced, and fed from {source}. An untraced step with small "
            "tensors is quicker."
        )
        measured = ", ".join(device.label for device in used if not isinstance(device, AbsentGpu))
        yield f"Ops on {measured} take what they took on this machine, with feeds of these shapes."
        if len(used) > 1:
            cores = round(self.machine.cores, 1)
            yield (
                f"One thread runs Python at a time, and other work shares {cores:g} "
                f"core{'s' * (cores > 1)}. Copies and thread switches cost what they did in trials."
            )
        if any(device.emulated for device in used):
            yield "An emulated GPU computes on the host, so its times say nothing of a real one's."
        if self.gpu is not None:
            yield from self._about_absent(self.gpu)
        for name in lowering.unmet.values():
            if name in lowering.placement:
                yield f"For {name!r}, {lowering.placement[name].reason}."

    def _kernels(self, node: Node) -> list[Kernel]:
        if node.op != "_Cluster":
            return op_kernels(node, self.nodes)
        if (fused := cluster_kernels(node, self.nodes)) is not None:
            return fused
        members = (self.times.sized[name] for name in node.origins if name in self.times.sized)
        return [kernel for member in members for kernel in op_kernels(member, self.times.sized)]

    def _about_absent(self, gpu: GpuSpec) -> Iterator[str]:
        there = [node for node in self.nodes.values() if isinstance(node.device, AbsentGpu)]
        if not there:
            yield (
                f"No node is placed on the {gpu.name}, so it plays no part. Move some with "
                "placement={name: 'gpu:0'}, or ask session.suggest_placement."
            )
            return
        dtypes = {kernel.dtype for node in there for kernel in self._kernels(node)}
        yield from gpus.assumptions(gpu, dtypes)
        if any(node.op == "_Cluster" for node in there):
            yield "Fused ops take the kernels that the JIT would make of them, launched one by one."
        yield from _misfits(gpu, there)


def _misfits(gpu: GpuSpec, there: list[Node]) -> Iterator[str]:
    for device in sorted({device_of(node) for node in there}):
        own = [node for node in there if node.device == device and node.outputs]
        kept = sum(n.outputs[0].nbytes or 0 for n in own if n.op == "Const" or n.op in VARIABLES)
        least = max(kept, *(n.outputs[0].nbytes or 0 for n in own), 0)
        if gpu.memory_gb is not None and least > gpu.memory_gb * 1e9:
            yield (
                f"The step would not fit: it needs at least {format_bytes(least)} on "
                f"{device.label}, which has {gpu.memory_gb:g} GB."
            )
