"""What each of a step's jobs costs, and the sentences that say what those prices assume.

On a device of this machine a price is measured. On an absent GPU it is estimated from what a node
would launch there. An op is one launch. A JIT cluster is as many as the JIT would make of it: what
it cannot fuse, such as a large product and the function after it, passes through the GPU's memory.
"""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from workbench.analysis.prediction import gpus
from workbench.analysis.prediction.gpus import AbsentGpu, GpuSpec
from workbench.analysis.prediction.machine import Machine
from workbench.analysis.prediction.op_times import OpTimes
from workbench.analysis.prediction.schedule import Overheads, is_card
from workbench.base.units import format_bytes
from workbench.ir.device_names import DeviceInfo, info_of
from workbench.ir.dtypes import DType, as_dtype, is_inexact
from workbench.ir.function import Function
from workbench.ir.node import Node, Nodes, spec_of
from workbench.ir.registry import traits
from workbench.ir.shapes import is_known
from workbench.jit.cache import Shapes
from workbench.jit.cuda.fusion import CUDA, CudaProgram, Fused
from workbench.jit.lazy import CannotCompile
from workbench.jit.loops import Buffer, Product, count_users
from workbench.ops.costs import Cost, node_cost
from workbench.passes.lowering import Lowering


class _Work(NamedTuple):
    """What a GPU does for one launch."""

    cost: Cost
    dtype: DType
    """The type that it computes in."""


# A search meets the same clusters again and again.
_lowered: WeakKeyDictionary[Function, dict[Shapes, list[_Work] | None]] = WeakKeyDictionary()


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
            return self.times.ns(node, self.nodes, info_of(node.device))
        return sum(gpus.kernel_ns(node.device.spec, *work) for work in self._work_of(node))

    def launches(self, node: Node) -> int:
        is_fused = node.op == "_Cluster" and is_card(info_of(node.device))
        return max(len(self._work_of(node)), 1) if is_fused else 1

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
        for name in lowering.log.unmet.values():
            if name in lowering.log.placement:
                yield f"For {name!r}, {lowering.log.placement[name].reason}."

    def _work_of(self, node: Node) -> list[_Work]:
        if node.op != "_Cluster":
            return _op_work(node, self.nodes)
        if (fused := _cluster_work(node, self.nodes)) is not None:
            return fused
        members = (self.times.sized[name] for name in node.origins if name in self.times.sized)
        return [work for member in members for work in _op_work(member, self.times.sized)]

    def _about_absent(self, gpu: GpuSpec) -> Iterator[str]:
        there = [node for node in self.nodes.values() if isinstance(node.device, AbsentGpu)]
        if not there:
            yield (
                f"No node is placed on the {gpu.name}, so it plays no part. Move some with "
                "placement={name: 'gpu:0'}, or ask session.suggest_placement."
            )
            return
        dtypes = {work.dtype for node in there for work in self._work_of(node)}
        yield from gpus.assumptions(gpu, dtypes)
        if any(node.op == "_Cluster" for node in there):
            yield "Fused ops take the kernels that the JIT would make of them, launched one by one."
        yield from _misfits(gpu, there)


def _misfits(gpu: GpuSpec, there: list[Node]) -> Iterator[str]:
    for device in sorted({info_of(node.device) for node in there}):
        own = [node for node in there if node.device == device and node.outputs]
        kept = (n for n in own if n.op == "Const" or traits(n.op).is_variable)
        least = max(
            sum(n.outputs[0].nbytes or 0 for n in kept), *(n.outputs[0].nbytes or 0 for n in own), 0
        )
        if gpu.memory_gb is not None and least > gpu.memory_gb * 1e9:
            yield (
                f"The step would not fit: it needs at least {format_bytes(least)} on "
                f"{device.label}, which has {gpu.memory_gb:g} GB."
            )


def _op_work(node: Node, nodes: Mapping[str, Node]) -> list[_Work]:
    """One launch, or none for a view."""
    if (cost := node_cost(node, nodes)) is None or not any(cost):
        return []
    specs = (*node.outputs, *(spec_of(nodes, tensor) for tensor in node.data_inputs))
    return [_Work(cost, _widest(spec.dtype for spec in specs))]


def _cluster_work(node: Node, nodes: Mapping[str, Node]) -> list[_Work] | None:
    """None if the JIT cannot compile the cluster, so that its nodes would run one by one."""
    cluster = node.attrs["_cluster"]
    shapes: Any = tuple(spec_of(nodes, tensor).shape for tensor in node.data_inputs)
    if not all(map(is_known, shapes)):
        return None
    known = _lowered.setdefault(cluster, {})
    if shapes not in known:
        try:
            known[shapes] = list(_program_work(CUDA.lower(cluster, shapes)))
        except CannotCompile:
            known[shapes] = None
    return known[shapes]


def _program_work(program: CudaProgram) -> Iterator[_Work]:
    users = count_users(program.steps)
    in_registers = {b for b, count in users.items() if b.kind == "temporary" and count == 1}
    for step in program.steps:
        cost = _product_cost(step) if isinstance(step, Product) else _loop_cost(step, in_registers)
        yield _Work(cost, _widest(access.buffer.dtype for access in step.accesses))


def _product_cost(product: Product) -> Cost:
    result, left, _ = product.shapes
    matrices = set(zip(product.accesses, product.shapes, strict=True))  # x @ x reads one
    nbytes = sum(math.prod(shape) * access.buffer.dtype.itemsize for access, shape in matrices)
    return Cost(2 * math.prod(result) * left[-1], nbytes)


def _loop_cost(loop: Fused, in_registers: set[Buffer]) -> Cost:
    """A buffer counts once however often it is read, and a slice of it counts only as that."""
    flops, touched = 0, Counter[Buffer]()
    for stage in loop.stages:
        arithmetic = sum(step.op not in ("load", "const") for step in stage.body)
        flops += math.prod(stage.dims) * (arithmetic + bool(stage.reduced))
        for buffer, _, strides in set(stage.accesses):
            moving = (size for size, stride in zip(stage.dims, strides, strict=False) if stride)
            touched[buffer] += math.prod(moving) * buffer.dtype.itemsize
    return Cost(flops, sum(min(n, b.nbytes) for b, n in touched.items() if b not in in_registers))


def _widest(dtypes: Iterable[DType]) -> DType:
    """The widest float, if there is any."""
    return max(dtypes, key=lambda d: (is_inexact(d), d.itemsize), default=as_dtype("float32"))
