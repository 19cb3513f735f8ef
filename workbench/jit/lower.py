"""From a cluster's function and its inputs' shapes to the loop form, for any target.

1. The nodes' own kernels run on lazy arrays, which leaves a tape of primitive operations.
2. The tape is cut into stages: each value that goes to memory gets one loop nest. An element-wise
   value is computed inside its consumer's loop, unless that would compute it more than once or make
   the loop's body too long. Views are strides on a buffer, and cost nothing.
3. The `Target` fuses the stages, as suits its hardware.
"""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Generic, NamedTuple

from workbench.ir.dtypes import is_float
from workbench.ir.function import Function
from workbench.ir.node import edge
from workbench.ir.registry import OPS, Binding
from workbench.jit.lazy import Lazy, LazyModule
from workbench.jit.loops import (
    COSTS,
    Access,
    Buffer,
    Instruction,
    LoopProgram,
    Nest,
    Product,
    Stage,
    collapsed,
    contiguous_strides,
)

MAX_STAGE_COST = 96  # bounds a loop's body. The pieces of a long, repeating chain share their code.
_IN_MEMORY = ("input", "array", "view")
_LEAVES = (*_IN_MEMORY, "const")


class Target(NamedTuple, Generic[Nest]):
    """What lowering must know of a back end. There are two: `tiling.CPU` and `cuda.fusion.CUDA`."""

    generates_product: Callable[[int, int, int, int], bool]
    """Whether a product of (batch, rows, inner, columns) becomes loops, or a call to BLAS."""
    fuse: Callable[[Iterable[Stage | Product]], Iterable[Nest | Product]]
    """Puts together the stages that can share their loops."""

    def lower(self, cluster: Function, shapes: Sequence[tuple[int, ...]]) -> LoopProgram[Nest]:
        """Raises CannotCompile, or what NumPy would raise if the shapes do not fit together."""
        inputs, outputs, stages = _traced(cluster, shapes, LazyModule(self.generates_product))
        return LoopProgram(inputs, outputs, tuple(self.fuse(stages)))


def _traced(
    cluster: Function, shapes: Sequence[tuple[int, ...]], xp: LazyModule
) -> tuple[tuple[Buffer, ...], tuple[Buffer, ...], Iterator[Stage | Product]]:
    """The buffers of the inputs and of the outputs, and the stages between them."""
    values = {
        node.name: Lazy(xp, "input", (), shape, node.outputs[0].dtype)
        for node, shape in zip(cluster.parameters, shapes, strict=True)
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
    for tensor in cluster.results:
        result = value_of(tensor)
        if result in buffers or result.op in ("array", "const", "view"):
            result = result.copy()  # every output is a new array of its own
        buffers[result] = Buffer(_label(tensor), result.dtype, result.shape, "output")
        results.append(result)
    outputs = tuple(buffers[result] for result in results)
    return inputs, outputs, _make_stages(xp.tape, buffers, results)


def _label(tensor: str) -> str:
    """For listings. Machine code knows buffers only by number."""
    return re.sub(r"\W", "_", tensor, flags=re.ASCII)


def _make_stages(
    tape: Sequence[Lazy], buffers: dict[Lazy, Buffer], outputs: Sequence[Lazy]
) -> Iterator[Stage | Product]:
    """`buffers` has the inputs' and outputs' buffers, and gains the others."""
    stored = _choose_stored(tape, outputs)
    order = {value: index for index, value in enumerate(tape)}
    for value in tape:
        if value.op == "array":
            name = f"constant{order[value]}"
            buffers[value] = Buffer(name, value.dtype, value.shape, "constant", value.detail)
        if value not in stored:
            continue
        buffers.setdefault(value, Buffer(f"t{order[value]}", value.dtype, value.shape, "temporary"))
        if value.op == "matmul":
            operands = (value, *value.arguments)
            accesses = tuple(_access(x, x.shape, buffers) for x in operands)
            yield Product(accesses, tuple(x.shape for x in operands))
        else:
            yield _stage(value, stored, buffers, order)


def _choose_stored(tape: Sequence[Lazy], outputs: Sequence[Lazy]) -> set[Lazy]:
    """Going backwards, each value joins the one stage that needs it, or becomes a stage."""
    stored = set(outputs)
    needed_by: dict[Lazy, set[Lazy]] = {value: set() for value in outputs}
    cost = Counter[Lazy]()
    for value in reversed(tape):
        if value not in needed_by:
            if not _may_raise(value):
                continue
            stored.add(value)  # nothing reads it, but it still has to fail as it would unfused
            needed_by[value] = set()
        stages, own = needed_by[value], COSTS.get(value.op, 1)
        if value.op not in _LEAVES and (
            value.op in ("reduce", "matmul")
            or (len(stages) > 1 and not _is_cheap(value))
            or any(cost[stage] + own > MAX_STAGE_COST for stage in stages)
        ):
            stored.add(value)
        stages = {value} if value in stored else stages
        cost.update(dict.fromkeys(stages, 0 if value.op == "const" else own))
        for x in value.arguments:
            needed_by.setdefault(x, set()).update(stages)
            repeated = x.size < value.size and x.op != "const"
            if x.op not in _IN_MEMORY and (repeated or value.op in ("view", "matmul")):
                stored.add(x)
    return stored


def _may_raise(value: Lazy) -> bool:
    """Of all that the JIT compiles, only an integer division is refused for its values."""
    return value.op in ("divide", "fmod") and not is_float(value.dtype)


def _is_cheap(value: Lazy) -> bool:
    """One quick operation on what is in memory anyway: doing it again beats storing it."""
    return value.op not in COSTS and all(
        x.op in (*_LEAVES, "reduce", "matmul") or x.size < value.size for x in value.arguments
    )


def _access(value: Lazy, shape: tuple[int, ...], buffers: dict[Lazy, Buffer]) -> Access:
    """`value`, broadcast to `shape`."""
    base, offset, strides = value.layout
    steps = tuple(0 if size == 1 else s for size, s in zip(value.shape, strides, strict=True))
    return Access(buffers[base], offset, (0,) * (len(shape) - len(steps)) + steps)


def _stage(
    root: Lazy, stored: set[Lazy], buffers: dict[Lazy, Buffer], order: dict[Lazy, int]
) -> Stage:
    reduction, axes = root.detail if root.op == "reduce" else ("", ())
    top = root.arguments[0] if reduction else root

    def is_loaded(value: Lazy) -> bool:
        return value.op in _IN_MEMORY or (value in stored and value is not root)

    members, pending = {top}, [top]
    while pending:
        if not is_loaded(value := pending.pop()):
            pending += set(value.arguments) - members
            members.update(value.arguments)

    body: list[Instruction] = []
    loads: list[Access] = []
    position: dict[Lazy, int] = {}
    for value in sorted(members, key=order.__getitem__):
        position[value] = len(body)
        if is_loaded(value):
            body.append(Instruction("load", value.dtype, value=len(loads)))
            loads.append(_access(value, top.shape, buffers))
        elif value.op == "const":
            body.append(Instruction("const", value.dtype, value=value.detail.tobytes()))
        else:
            arguments = tuple(position[argument] for argument in value.arguments)
            body.append(Instruction(value.op, value.dtype, arguments))

    kept = [axis for axis, size in enumerate(top.shape) if size > 1 and axis not in axes]
    loops = kept + [axis for axis in sorted(axes) if top.shape[axis] > 1]
    dims, reduced = tuple(top.shape[axis] for axis in loops), len(loops) - len(kept)
    loads = [a._replace(strides=tuple(a.strides[axis] for axis in loops)) for a in loads]
    store = Access(buffers[root], 0, contiguous_strides(dims[: len(kept)]) + (0,) * reduced)
    return Stage(dims, tuple(body), tuple(loads), store, reduction, reduced)


def in_pieces(
    stages: Iterable[Stage | Product], piece_length: Callable[[Stage], int]
) -> Iterator[Stage | Product]:
    """Reduce each long run in pieces, which threads can share, and then reduce the results.

    `piece_length` says how many turns of a stage's first reduced loop make a piece.
    """
    for stage in stages:
        while isinstance(stage, Stage) and stage.loads and (whole := collapsed(stage)).reduced:
            kept, length, piece = whole.kept, whole.dims[len(whole.kept)], piece_length(whole)
            if length < 2 * piece:
                break
            count, rest = divmod(length, piece)
            target, row = whole.store.buffer, math.prod(kept)
            shape = count + bool(rest), row
            partial = Buffer(f"{target.name}_of{count}", target.dtype, shape, "temporary")
            yield _pieces(whole, partial, 0, 0, count, piece)
            if rest:
                yield collapsed(_pieces(whole, partial, count, count * piece, 1, rest))
            strides = contiguous_strides(kept)
            stage = whole._replace(
                dims=(*kept, partial.shape[0]),
                body=(Instruction("load", target.dtype, value=0),),
                loads=(Access(partial, 0, (*strides, row)),),
                store=Access(target, 0, (*strides, 0)),
                reduced=1,
            )
        yield stage


def _pieces(whole: Stage, partial: Buffer, row: int, start: int, count: int, length: int) -> Stage:
    """`count` pieces of the first reduced loop from `start`, into `partial` from `row`."""
    axis, width = len(whole.kept), partial.shape[1]
    loads = [
        Access(buffer, offset + start * strides[axis], (length * strides[axis], *strides))
        for buffer, offset, strides in whole.loads
    ]
    store = Access(partial, row * width, (width, *whole.store.strides))
    dims = (count, *whole.kept, length, *whole.dims[axis + 1 :])
    return whole._replace(dims=dims).with_accesses([store, *loads])
