"""CUDA graphs: a GPU's small kernels are captured once, and then replayed with one launch.

A graph has fixed addresses. So a step copies each input into a buffer that belongs to the graph,
and copies the results out. Nothing that a variable, a copy stream or the caller holds is ever
written over. That pays where tensors are small, so that a launch takes longer than its kernel. A
large tensor's kernels hide their own launches.

`with_replays` cuts a program into *segments* of kernels that can be captured, and says why the
others cannot. `CapturedSegment` is a segment's kernel.
"""

import math
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from workbench.base.units import format_bytes
from workbench.devices.device import Gpu
from workbench.ir.dtypes import INTEGER, DType
from workbench.ir.function import Function
from workbench.ir.node import Node, TensorSpec, is_boundary, output_specs, predecessors, producer
from workbench.ir.registry import OPS
from workbench.jit.cuda.fusion import CUDA
from workbench.jit.cuda.render import render
from workbench.jit.lazy import CannotCompile
from workbench.jit.loops import Product
from workbench.ops.scoped import is_scoped
from workbench.passes.lowering import Change, Lowering
from workbench.runtime.instructions import Bound, Call, Instruction, Launch, Replay, with_frees
from workbench.runtime.interpreter import Interpreter

STAGE = "replay"
MAX_BYTES = 1 << 20  # of one tensor. Copying this much takes a card about as long as a launch
MAX_NODES = 512  # in a segment. A step can be stopped only between launches
_ALIGNMENT = 16  # bytes: what a generated kernel's wide loads need

_LIBRARY = "It calls cuBLAS or cuSPARSE, which CuPy cannot capture."
_CHECKED = "The host has to wait for it, to check its integers."
_TOO_FEW = "Too few kernels are together here: copying their inputs and results would cost as much."
_GAIN = "With fixed shapes and planned buffers, one launch of a CUDA graph replaces all of theirs."
_cluster_facts: WeakKeyDictionary[Function, int | str] = WeakKeyDictionary()


def with_replays(
    instructions: Sequence[Instruction],
    nodes: Sequence[Node],
    lowering: Lowering,
    droppable: set[str],
    changes: list[Change],
) -> list[Instruction]:
    """One GPU's `instructions`, made from `nodes`, with a `Replay` in place of each segment.

    A segment frees the tensors that it is the last to use, and takes those out of `droppable`.
    """
    by_name, specs = {node.name: node for node in nodes}, output_specs(nodes)
    own = {each.node.name: each for each in instructions}
    readers = defaultdict(set)
    for each in instructions:
        for tensor in each.inputs:
            readers[tensor].add(each.node.name)
    computing = [node for node in nodes if _has_kernel(node)]
    verdicts = {node.name: _launches(node, by_name, specs) for node in computing}
    launches = {name: count for name, count in verdicts.items() if isinstance(count, int)}

    def instructions_of(part: Sequence[Node]) -> list[Instruction]:
        return [own[node.name] for node in part if node.name in own]

    result: list[Instruction] = []
    segments, seen = 0, set[str]()
    for run, before, members, after in _runs(nodes, launches):
        seen |= {node.name for node in run}
        body, inside = instructions_of(members), {node.name for node in members}
        inputs = {t: None for each in body for t in each.inputs if producer(t) not in inside}
        made = [tensor for each in body for tensor in each.outputs]
        outputs = {tensor: specs[tensor] for tensor in made if not readers[tensor] <= inside}
        constants = {tensor for tensor in inputs if by_name[producer(tensor)].op == "Const"}
        copies = len(inputs) - len(constants) + len({spec.dtype for spec in outputs.values()})
        if sum(launches[name] for name in inside) <= copies + 1:
            result += instructions_of(run)
            verdicts |= dict.fromkeys(inside, _TOO_FEW)
            continue
        # It stands for the segment in errors that are none of its nodes' own.
        name = lowering.free_name(f"segment_{segments}", by_name)
        node = Node(name, "_Cluster", (*inputs,), device=members[0].device)
        node = node._replace(outputs=(*outputs.values(),), made_from=_origins(members))
        read_after = {tensor for each in instructions_of(after) for tensor in each.inputs}
        consumed = [
            t for t in inputs if t in droppable and readers[t] <= seen and t not in read_after
        ]
        freed = {*consumed, *(t for t in made if t in droppable and t not in outputs)}
        droppable -= freed
        copied = {index: specs[t] for index, t in enumerate(inputs) if t not in constants}
        replay = Replay(node, [*inputs], [*outputs], with_frees(body, freed), copied, consumed)
        result += [*instructions_of(before), replay, *instructions_of(after)]
        changes.append(Change(STAGE, node.origins, f"replayed as {node.name}", _GAIN))
        segments += 1

    left_out = defaultdict(list)
    for node in computing:
        if isinstance(reason := verdicts[node.name], str):
            left_out[reason].append(node)
    for reason, group in left_out.items():
        changes.append(Change(STAGE, _origins(group), "launched one by one", reason))
    return result


def _has_kernel(node: Node) -> bool:
    is_plumbing = node.op in ("Const", "NoOp", "_Send", "_Recv") or is_boundary(node)
    return not (is_plumbing or OPS[node.op].is_variable)


def _origins(nodes: Sequence[Node]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(name for node in nodes for name in node.origins))


def kernel_obstacle(node: Node) -> str | None:
    """Why `node`'s kernel cannot be captured, whatever its inputs are."""
    op = OPS[node.op]
    if op.is_stateful:
        return "It has state, which each step has to read or write for itself."
    if is_scoped(node) or op.uses_scoped_buffer:
        return "It works on a scoped buffer, which each step allocates anew."
    if op.is_matrix_product:
        return _LIBRARY
    if not (op.launches_only and node.attrs.get("incompatible_shape_error", True)):
        return f"The kernel of {node.op} may wait for the host, copy from it, or call a library."
    if op.checks_integers and node.outputs[0].dtype in INTEGER:
        return _CHECKED
    return None


def _launches(node: Node, nodes: Mapping[str, Node], specs: Mapping[str, TensorSpec]) -> int | str:
    """About how many launches capturing `node` saves, or why it is left out."""
    if (obstacle := kernel_obstacle(node)) is not None:
        return obstacle
    varying = [t for t in node.data_inputs if nodes[producer(t)].op != "Const"]
    if not set(varying) <= set(OPS[node.op].split(node.data_inputs)[1]):
        return "The host has to read its axes or shape in every step."
    sizes = [spec.nbytes for spec in (*node.outputs, *(specs[tensor] for tensor in varying))]
    if None in sizes:
        return "Its shapes are not all known before the step. Give each placeholder a full shape."
    if max(filter(None, sizes), default=0) > MAX_BYTES:
        return (
            f"It has a tensor of over {format_bytes(MAX_BYTES)}: a copy costs more than a launch."
        )
    if node.op != "_Cluster":
        return int(OPS[node.op].result == "new")
    if (cluster := node.attrs["_cluster"]) not in _cluster_facts:
        _cluster_facts[cluster] = _cluster_launches(cluster)
    return _cluster_facts[cluster]


def _cluster_launches(cluster: Function) -> int | str:
    """It goes by the CUDA code on the emulated GPU too, which thus shows what a card would do."""
    shapes = [tuple(size or 0 for size in p.outputs[0].shape or ()) for p in cluster.parameters]
    try:
        rendered = render(CUDA.lower(cluster, shapes))
    except (CannotCompile, ValueError, IndexError):
        return "Its cluster has no code for these shapes, and runs unfused."
    if rendered.may_doubt:
        return _CHECKED
    return _LIBRARY if any(isinstance(s, Product) for s in rendered.steps) else len(rendered.steps)


def _runs(
    nodes: Sequence[Node], capturable: Mapping[str, int]
) -> Iterator[tuple[list[Node], list[Node], list[Node], list[Node]]]:
    """Cut `nodes` into runs. Gives each run, and it sorted: before a segment, in it, and after it.

    Sends and receives keep their order among themselves, so no device waits in a new circle.
    """
    start = 0
    while start < len(nodes):
        before: list[Node] = []
        members: dict[str, Node] = {}
        after: dict[str, Node] = {}
        end, talks_after = start, False
        while end < len(nodes) and len(members) < MAX_NODES:
            node = nodes[end]
            earlier = predecessors(node)
            must_wait = any(name in after for name in earlier)
            if node.name in capturable:
                if must_wait:
                    break
                members[node.name] = node
            elif not members or (
                (node.op in ("Const", "_Recv") or OPS[node.op].is_variable)
                and not (must_wait or any(name in members for name in earlier))
                and not (talks_after and node.op == "_Recv")
            ):
                before.append(node)
            else:
                after[node.name] = node
                talks_after = talks_after or node.op in ("_Send", "_Recv")
            end += 1
        yield list(nodes[start:end]), before, [*members.values()], [*after.values()]
        start = end


class _Place(NamedTuple):
    """Where a result lies in the block of its dtype. One copy takes a whole block out."""

    dtype: DType
    elements: slice
    shape: tuple[int, ...]


class _Captured(NamedTuple):
    graph: Callable[[], object]
    inputs: dict[int, Any]
    """The graph's own buffer for each input that is no constant, by position."""
    blocks: dict[DType, Any]


class CapturedSegment:
    """Its first call runs the segment and captures it. `kernels` has those of its launches."""

    def __init__(self, replay: Replay, kernels: Bound, gpu: Gpu) -> None:
        self._replay, self._kernels, self._gpu = replay, kernels, gpu
        self._places, self._lengths = _pack(replay.node.outputs)
        self._captured: _Captured | None = None
        # Steps share the GPU's one stream, so it is enough that their launches do not interleave.
        self._lock = threading.Lock()

    def __call__(self, *inputs: Any) -> Any:
        with self._lock:
            if (captured := self._captured) is None:
                captured = self._captured = self._run_and_capture(inputs)
            else:
                for index, buffer in captured.inputs.items():
                    buffer[...] = inputs[index]
                captured.graph()
            blocks = {dtype: block.copy() for dtype, block in captured.blocks.items()}
        results = _views(blocks, self._places)
        return results[0] if len(results) == 1 else tuple(results)

    def _run_and_capture(self, inputs: Sequence[Any]) -> _Captured:
        replay, kernels, xp = self._replay, self._kernels, self._gpu.xp
        buffers = {index: xp.empty(spec.shape, spec.dtype) for index, spec in replay.copied.items()}
        for index, buffer in buffers.items():
            buffer[...] = inputs[index]
        given = {t: buffers.get(index, inputs[index]) for index, t in enumerate(replay.inputs)}
        blocks = {dtype: xp.empty((length,), dtype) for dtype, length in self._lengths.items()}
        targets = _views(blocks, self._places)
        # This runs inside a launch, so the kernels are called directly.
        launches = [each for each in replay.body if isinstance(each, Launch)]
        calls = [Call(c.node, c.inputs, c.outputs, c.kernel, c.specs, c.operands) for c in launches]
        temporaries = {tensor for call in calls for tensor in call.outputs} - {*replay.outputs}
        instructions = with_frees(calls, temporaries)

        def work() -> None:
            interpreter = Interpreter(kernels)
            interpreter.values |= given
            interpreter.run(instructions)
            for tensor, target in zip(replay.outputs, targets, strict=True):
                target[...] = interpreter.values[tensor]

        work()  # gives this step's results, and compiles the kernels, which a capture must not
        return _Captured(self._gpu.capture(work), buffers, blocks)


def _pack(specs: Sequence[TensorSpec]) -> tuple[list[_Place], dict[DType, int]]:
    """Each result's place, and each block's length."""
    places, lengths = [], defaultdict[DType, int](int)
    for dtype, known in specs:
        shape = tuple(size or 0 for size in known or ())
        start, size = lengths[dtype], math.prod(shape)
        places.append(_Place(dtype, slice(start, start + size), shape))
        lengths[dtype] += size + -size % (_ALIGNMENT // dtype.itemsize)
    return places, dict(lengths)


def _views(blocks: Mapping[DType, Any], places: Sequence[_Place]) -> list[Any]:
    return [blocks[dtype][elements].reshape(shape) for dtype, elements, shape in places]
