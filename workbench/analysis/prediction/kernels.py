"""The kernels that a node would launch on a card, and what each has to do.

An op is one kernel. A cluster is as many as the JIT would make of it: what it cannot fuse, such
as a large product and the function after it, still passes through the card's memory.
"""

import math
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from workbench.ir.dtypes import DType, as_dtype
from workbench.ir.node import Node, Nodes, spec_of
from workbench.ir.shapes import is_known
from workbench.jit.cache import Shapes
from workbench.jit.cuda.fusion import CudaProgram, Fused
from workbench.jit.lazy import CannotCompile
from workbench.jit.loops import Buffer, Product
from workbench.jit.lower import lower_for_cuda
from workbench.ops.costs import Cost, node_cost
from workbench.passes.lowering import Cluster


class Kernel(NamedTuple):
    cost: Cost
    dtype: DType
    """The type that it computes in."""


# A search meets the same clusters again and again.
_lowered: WeakKeyDictionary[Cluster, dict[Shapes, list[Kernel] | None]] = WeakKeyDictionary()


def op_kernels(node: Node, nodes: Nodes) -> list[Kernel]:
    """A view launches none."""
    if (cost := node_cost(node, nodes)) is None or not any(cost):
        return []
    specs = (*node.outputs, *(spec_of(nodes, tensor) for tensor in node.data_inputs))
    return [Kernel(cost, _widest(spec.dtype for spec in specs))]


def cluster_kernels(node: Node, nodes: Nodes) -> list[Kernel] | None:
    """None if its nodes would run unfused."""
    cluster = node.attrs["_cluster"]
    shapes: Any = tuple(spec_of(nodes, tensor).shape for tensor in node.data_inputs)
    if not all(map(is_known, shapes)):
        return None
    known = _lowered.setdefault(cluster, {})
    if shapes not in known:
        try:
            known[shapes] = list(_kernels(lower_for_cuda(cluster, shapes)))
        except CannotCompile:
            known[shapes] = None
    return known[shapes]


def _kernels(program: CudaProgram) -> Iterator[Kernel]:
    buffers = [{access.buffer for access in step.accesses} for step in program.steps]
    users = Counter(buffer for used in buffers for buffer in used)
    in_registers = {b for b, count in users.items() if b.kind == "temporary" and count == 1}
    for step, used in zip(program.steps, buffers, strict=True):
        cost = _product_cost(step) if isinstance(step, Product) else _loop_cost(step, in_registers)
        yield Kernel(cost, _widest(buffer.dtype for buffer in used))


def _product_cost(product: Product) -> Cost:
    result, left, _ = product.shapes
    matrices = set(zip(product.accesses, product.shapes, strict=True))  # x @ x reads one
    nbytes = sum(math.prod(shape) * access.buffer.dtype.itemsize for access, shape in matrices)
    return Cost(2 * math.prod(result) * left[-1], nbytes)


def _loop_cost(kernel: Fused, in_registers: set[Buffer]) -> Cost:
    """A buffer counts once however often it is read, and a slice of it counts only as that."""
    flops, touched = 0, Counter[Buffer]()
    for stage in kernel.stages:
        arithmetic = sum(step.op not in ("load", "const") for step in stage.body)
        flops += math.prod(stage.dims) * (arithmetic + bool(stage.reduced))
        for buffer, _, strides in set(stage.accesses):
            moving = (size for size, stride in zip(stage.dims, strides, strict=False) if stride)
            touched[buffer] += math.prod(moving) * buffer.dtype.itemsize
    return Cost(flops, sum(min(n, b.nbytes) for b, n in touched.items() if b not in in_registers))


def _widest(dtypes: Iterable[DType]) -> DType:
    """The widest float, if there is any."""
    return max(dtypes, key=lambda d: (d.kind in "fc", d.itemsize), default=as_dtype("float32"))
