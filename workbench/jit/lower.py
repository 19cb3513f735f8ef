"""From a cluster and its inputs' shapes to the loop form."""

import re
from collections.abc import Iterator, Sequence

from workbench.ir.node import edge
from workbench.ir.registry import OPS, Binding
from workbench.jit import tiling
from workbench.jit.cuda import fusion
from workbench.jit.lazy import Lazy, LazyModule
from workbench.jit.loops import Buffer, Product, Program, Stage
from workbench.jit.stages import make_stages
from workbench.passes.lowering import Cluster


def lower_cluster(cluster: Cluster, shapes: Sequence[tuple[int, ...]]) -> Program:
    """Raises CannotCompile, or what NumPy would raise if the shapes do not fit together."""
    inputs, outputs, stages = _stages(cluster, shapes, LazyModule(tiling.generates_product))
    return Program(inputs, outputs, tuple(tiling.make_kernels(stages)))


def lower_for_cuda(cluster: Cluster, shapes: Sequence[tuple[int, ...]]) -> fusion.CudaProgram:
    """The same stages, put together as suits a GPU."""
    inputs, outputs, stages = _stages(cluster, shapes, LazyModule(fusion.generates_product))
    return fusion.CudaProgram(inputs, outputs, tuple(fusion.fuse(stages)))


def _stages(
    cluster: Cluster, shapes: Sequence[tuple[int, ...]], xp: LazyModule
) -> tuple[tuple[Buffer, ...], tuple[Buffer, ...], Iterator[Stage | Product]]:
    values = {
        tensor: Lazy(xp, "input", (), shape, spec.dtype)
        for tensor, spec, shape in zip(cluster.inputs, cluster.input_specs, shapes, strict=True)
    }
    buffers = {x: Buffer(_label(t), x.dtype, x.shape, "input") for t, x in values.items()}
    inputs = tuple(buffers.values())
    constants = {node.name: node.attrs["value"] for node in cluster.nodes if node.op == "Const"}

    def value_of(tensor: str) -> Lazy:
        if tensor not in values:
            values[tensor] = xp.asarray(constants[tensor])
        return values[tensor]

    for node in cluster.nodes:
        if (op := OPS[node.op]).kernel is not None:
            operands, others = op.split(node.data_inputs)
            compute = op.kernel(
                Binding(xp, node, (), lazy=True), *[constants[name] for name in operands]
            )
            result = compute(*map(value_of, others))
            for index, part in enumerate(result if isinstance(result, tuple) else [result]):
                values[edge(node.name, index)] = part

    results = []
    for tensor in cluster.outputs:
        result = value_of(tensor)
        if result in buffers or result.op in ("array", "const", "view"):
            result = result.copy()  # every output is a new array of its own
        buffers[result] = Buffer(_label(tensor), result.dtype, result.shape, "output")
        results.append(result)
    outputs = tuple(buffers[result] for result in results)
    return inputs, outputs, make_stages(xp.tape, buffers, results)


def _label(tensor: str) -> str:
    """For listings. Machine code knows buffers only by number."""
    return re.sub(r"\W", "_", tensor, flags=re.ASCII)
