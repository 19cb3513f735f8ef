"""Which buffers each span of a traced step used. It is worked out when the trace is first read.

A plan decides beforehand when each buffer is made, written over and dropped, so a step need not
count them. This goes through each program's instructions, with sizes in place of values. A buffer
is noted on the spans that make it, write over it and last use it: `Trace.memory` needs no more.
"""

import math
from collections import ChainMap, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from workbench.devices.registry import kind_of
from workbench.errors import WorkbenchError
from workbench.ir.inference import reinferred
from workbench.ir.node import (
    Node,
    Nodes,
    TensorSpec,
    edge,
    output_edges,
    producer,
    spec_of,
    tensor_name,
)
from workbench.ir.registry import OPS, Layout
from workbench.ir.shapes import Shape, is_known
from workbench.jit.cache import Shapes
from workbench.ops.costs import scratch_bytes
from workbench.ops.variables import value_spec
from workbench.passes.lowering import users_name
from workbench.runtime.instructions import (
    DOWNLOAD,
    NETWORK,
    PEER_COPY,
    UPLOAD,
    Call,
    Constant,
    Feed,
    Fetch,
    Free,
    Instruction,
    Program,
    Receive,
    Send,
    Transfer,
    as_traced,
)
from workbench.trace.record import Buffers, SpanKey
from workbench.trace.span import Buffer


@dataclass(eq=False)
class _Block:
    """One allocation. `buffer` is renamed each time that a result is written over it."""

    buffer: Buffer
    notes: list[tuple[SpanKey, Buffer]] = field(default_factory=list)
    """The spans that make it, write over it or send it, with what it then holds."""
    last: SpanKey | None = None
    """The latest span to use it."""
    to_end: bool = False


class Ledger:
    """One plan's. It holds plain data only, so a trace keeps no kernel or array of a step alive."""

    def __init__(
        self,
        nodes: Mapping[str, Node],
        programs: Sequence[Program],
        users_names: Mapping[str, str],
        workspaces: Mapping[str, Mapping[Shapes, int]],
    ) -> None:
        self.nodes, self.programs, self.workspaces = nodes, programs, workspaces
        self.users_names = users_names
        self._latest: tuple[object, dict[SpanKey, tuple[Buffer, ...]]] = None, {}

    def for_step(self, values: Sequence[Any]) -> Buffers:
        fed = [(getattr(value, "shape", None), getattr(value, "dtype", None)) for value in values]
        return partial(self._buffers, fed)

    def _buffers(
        self, fed: Sequence[tuple[Any, Any]], sizes: Mapping[SpanKey, int]
    ) -> Mapping[SpanKey, tuple[Buffer, ...]]:
        """For a step with these feeds' shapes and dtypes, whose spans made so many bytes."""
        question, answer = self._latest
        if question != (fed, sizes):
            answer = _Account(self, fed, sizes).by_span()
            self._latest = (fed, sizes), answer
        return answer


def _key(instruction: Instruction) -> SpanKey:
    """That of the span in which the instruction does its work."""
    match instruction:
        case Feed(node=node, tensor=tensor):
            return node.device, "feed", tensor_name(tensor)
        case Fetch(node=node, tensor=tensor):
            return node.device, "fetch", tensor_name(tensor)
        case Send(transfer=transfer) | Receive(transfer=transfer):
            where = transfer.source if transfer.copies == (DOWNLOAD,) else transfer.destination
            return where, "wait" if transfer.is_handed_over else "copy", transfer.tensor
    return instruction.node.device, "op", instruction.node.name


class _Account:
    """One step, followed on paper."""

    def __init__(
        self, ledger: Ledger, fed: Sequence[tuple[Any, Any]], sizes: Mapping[SpanKey, int]
    ) -> None:
        self.ledger, self.fed = ledger, fed
        shapes = {i: tuple(shape) for i, (shape, _) in enumerate(fed) if shape is not None}
        instructions = (each for p in ledger.programs for each in as_traced(p.instructions))
        made = {
            each.node.name: sizes.get(_key(each), 0)
            for each in instructions
            if isinstance(each, Instruction)
        }
        self.nodes = _with_step_shapes(ledger.nodes, shapes, lambda node: made.get(node.name, 0))
        self.blocks: list[_Block] = []
        self.block_of: dict[str, _Block] = {}
        self.layouts: dict[str, Layout] = {}
        self.variable_of: dict[str, str] = {}
        self.values: dict[str, _Block] = {}  # each variable's present one
        self.replaced: list[_Block] = []  # the values that one program found, and wrote over
        self.fields: dict[tuple[str, int], _Block] = {}  # by device and scope id

    def by_span(self) -> dict[SpanKey, tuple[Buffer, ...]]:
        for program in self.ledger.programs:
            self._follow(program)
        noted: defaultdict[SpanKey, list[Buffer]] = defaultdict(list)
        for block in self.blocks:
            notes = block.notes
            needs_last = not notes or not block.to_end
            if needs_last and block.last is not None and block.last not in dict(notes):
                notes.append((block.last, block.buffer))
            for key, buffer in notes if block.buffer.nbytes else ():
                noted[key].append(buffer._replace(to_end=True) if block.to_end else buffer)
        return {key: tuple(buffers) for key, buffers in noted.items()}

    def _follow(self, program: Program) -> None:
        instructions = list(as_traced(program.instructions))
        freed = {t for each in instructions if isinstance(each, Free) for t in each.tensors}
        key: SpanKey | None = None
        for each in instructions:
            if isinstance(each, Free):
                for tensor in each.tensors:
                    self._block(tensor).last = key
            elif isinstance(each, Send):
                self._send(each)
            elif isinstance(each, Instruction) and not isinstance(each, Constant):
                key = _key(each)
                for tensor in OPS[each.node.op].without_target(each.node.data_inputs):
                    self._block(tensor).last = key
                for tensor, block in zip(each.outputs, self._results(each, key), strict=False):
                    self.block_of[tensor], block.last = block, key
                    block.to_end |= tensor not in freed and block.buffer.role != "variable"
        while self.replaced:
            self.replaced.pop().last = key

    def _results(self, instruction: Instruction, key: SpanKey) -> list[_Block]:
        """The block of each output."""
        node = self.nodes[instruction.node.name]  # with this step's shapes
        match instruction:
            case Feed(index=index):
                dtype = self.fed[index][1]
                is_as_fed = isinstance(dtype, np.dtype) and dtype == node.outputs[0].dtype
                role = "feed" if is_as_fed else "converted feed"
                nbytes = _bytes(node.outputs)
                block = self._add(node.device, key, key[2], nbytes, role, node.origins, is_as_fed)
                block.to_end = is_as_fed
                return [block]
            case Receive(transfer=transfer) if node.outputs:
                return [self._receive(node, key, transfer)]
            case Call(out=out):
                return self._call(node, key, out)
            case Fetch(copy=copy):
                self._fetch(node, key, copy)
        return []

    def _call(self, node: Node, key: SpanKey, reused: str | None) -> list[_Block]:
        op, inputs = OPS[node.op], node.data_inputs
        if op.is_variable:
            self.variable_of[node.name] = node.name
            return [self._value_of(node.name)]
        specs = [spec_of(self.nodes, tensor) for tensor in inputs]
        self._scratch(node, key, self._temporaries(node, specs, reused is not None))
        if op.changes_variable:
            return [self._write(node, key, specs[-1])]
        if (shared := self._scoped(node, key)) is not None:
            return [shared] * len(node.outputs)
        if op.result == "view" and self._is_view(node, specs[0]):
            return [self._block(inputs[0])] * len(node.outputs)
        if op.takes_out:  # NumPy gives a result the order that its inputs share
            whole = [
                t for t, s in zip(inputs, specs, strict=True) if s.shape == node.outputs[0].shape
            ]
            if {self.layouts.get(t) for t in ([reused] if reused else whole)} == {"permuted"}:
                self.layouts[node.name] = "permuted"
        if reused is None:
            return [self._make(node, key, index) for index in range(len(node.outputs))]
        block = self._block(reused)
        block.buffer = block.buffer._replace(name=self._name(node.name), nodes=node.origins)
        block.notes.append((key, block.buffer))
        return [block]

    def _is_view(self, node: Node, source: TensorSpec) -> bool:
        """Whether an op that may give a view does so. If so, this notes the view's layout."""
        before = self.layouts.get(node.data_inputs[0], "dense")
        layout = OPS[node.op].view_layout(before, source.shape or (), node.outputs[0].shape or ())
        if layout is not None:
            self.layouts |= dict.fromkeys(output_edges(node), layout)
        return layout is not None

    def _temporaries(self, node: Node, specs: Sequence[TensorSpec], in_place: bool) -> int:
        if node.op != "_Cluster":
            via_copy = "_scoped_allocator" in node.attrs and not OPS[node.op].accepts_out
            return scratch_bytes(node, specs, in_place) + via_copy * _bytes(node.outputs)
        # Compiled code reads dense arrays, so the others are copied first.
        pairs = zip(node.data_inputs, specs, strict=True)
        copies = _bytes(spec for t, spec in pairs if self.layouts.get(t, "dense") != "dense")
        shapes: Any = tuple(spec.shape for spec in specs)
        workspace = self.ledger.workspaces[node.name].get(shapes)
        # With no code, its nodes run one by one, and the results are copied.
        return copies + (_bytes(node.outputs) if workspace is None else workspace)

    def _scoped(self, node: Node, key: SpanKey) -> _Block | None:
        attrs = node.attrs
        if node.op == "_ScopedAllocator":
            block = self._make(node, key)
            ids = range(attrs["id"], attrs["id"] + len(attrs["shapes"]) + 1)
            self.fields |= {(node.device, scope_id): block for scope_id in ids}
            return block
        if "_scoped_allocator" in attrs:
            return self.fields.get((node.device, attrs["_scoped_allocator"][-1]))
        if "_in_place" in attrs or OPS[node.op].uses_scoped_buffer:
            return self._block(node.data_inputs[attrs.get("_in_place", 0)])
        return None

    def _write(self, node: Node, key: SpanKey, value: TensorSpec) -> _Block:
        """A write makes a new array. The step keeps the one that it found, in case it fails."""
        name = self.variable_of.get(node.data_inputs[0], node.data_inputs[0])
        self.variable_of[node.name], old = name, self._value_of(name)
        old.to_end, old.last = False, key
        if old.buffer.from_start:
            self.replaced.append(old)
        new = self._add(node.device, key, name, value.nbytes or 0, "variable", old.buffer.nodes)
        new.to_end, self.values[name] = True, new
        return new

    def _value_of(self, variable: str) -> _Block:
        if variable not in self.values:
            self.values[variable] = self._kept(self.nodes[variable], "variable")
        return self.values[variable]

    def _send(self, send: Send) -> None:
        transfer = send.transfer
        if not send.inputs or NETWORK in transfer.copies:
            return  # the spans of the other end are another task's
        block = self._block(send.inputs[0])
        block.notes.append((_key(send), block.buffer))
        # A step holds both ends of a copy to a GPU until it is over. A card reads a staged copy.
        is_held = PEER_COPY in transfer.copies or UPLOAD in transfer.copies
        block.to_end |= (is_held and not _is_staged(transfer)) or transfer.is_handed_over

    def _receive(self, node: Node, key: SpanKey, transfer: Transfer) -> _Block:
        here, name = transfer.destination, transfer.tensor
        nbytes = _bytes(node.outputs) if transfer.copies else 0
        block = self._add(here, key, name, nbytes, "copy", node.origins)
        block.to_end = kind_of(here).has_stream
        if _is_staged(transfer):
            self._add(transfer.source, key, name, nbytes, "staging", node.origins).to_end = True
        return block

    def _fetch(self, node: Node, key: SpanKey, copy: bool) -> None:
        (tensor,) = node.data_inputs
        block = self._block(tensor)
        if copy and block.buffer.nbytes:
            nbytes = spec_of(self.nodes, tensor).nbytes or 0
            block = self._add(node.device, key, key[2], nbytes, "result", block.buffer.nodes)
        block.to_end = True

    def _block(self, tensor: str) -> _Block:
        if tensor not in self.block_of:  # a constant is counted from its first use
            self.block_of[tensor] = self._kept(self.nodes[tensor], "constant")
        return self.block_of[tensor]

    def _kept(self, node: Node, role: str) -> _Block:
        """Memory that the session has before the step, and after it."""
        nbytes = value_spec(node).nbytes or 0
        block = self._add(node.device, None, node.name, nbytes, role, node.origins, from_start=True)
        block.to_end = True
        return block

    def _make(self, node: Node, key: SpanKey, index: int = 0) -> _Block:
        name, nbytes = self._name(edge(node.name, index)), node.outputs[index].nbytes or 0
        return self._add(node.device, key, name, nbytes, "tensor", node.origins)

    def _scratch(self, node: Node, key: SpanKey, nbytes: int) -> None:
        if nbytes:
            self._add(node.device, key, node.name, nbytes, "scratch", node.origins)

    def _add(
        self,
        device: str,
        key: SpanKey | None,
        name: str,
        nbytes: int,
        role: str,
        nodes: tuple[str, ...],
        from_start: bool = False,
    ) -> _Block:
        name = name.removesuffix(":0")
        nodes = (producer(name),) if producer(name) in nodes else nodes  # one of a cluster's
        block = _Block(Buffer(len(self.blocks), device, name, nbytes, role, nodes, from_start))
        if key is not None:
            block.notes.append((key, block.buffer))
        self.blocks.append(block)
        return block

    def _name(self, tensor: str) -> str:
        return users_name(self.ledger.users_names, tensor).removesuffix(":0")


def _is_staged(transfer: Transfer) -> bool:
    """Whether a CPU's tensor goes through pinned memory on its way to a GPU."""
    is_from_host = UPLOAD in transfer.copies and DOWNLOAD not in transfer.copies
    return is_from_host and kind_of(transfer.destination).stages_copies


def _bytes(specs: Iterable[TensorSpec]) -> int:
    return sum(spec.nbytes or 0 for spec in specs)


def _with_step_shapes(
    nodes: Mapping[str, Node], fed: Mapping[int, Shape], produced: Callable[[Node], int]
) -> dict[str, Node]:
    """`nodes`, with the shapes that they had in one step, where the graph leaves those open.

    `fed` is by a feed's index, and `produced` gives the bytes that a node was seen to make.
    Shape rules give most shapes. The bytes settle those that depend on values, or on another task.
    """
    shaped = dict(nodes.items())
    valued = ChainMap(dict[str, Node](), shaped)  # with each Shape node as the constant that it was
    sends = {node.attrs["index"]: node for node in nodes.values() if node.op == "_Send"}
    for name, node in nodes.items():
        if node.op == "Shape" and is_known(dims := spec_of(shaped, node.data_inputs[0]).shape):
            value = np.array(dims, node.outputs[0].dtype)
            valued[name] = node._replace(op="Const", attrs={"value": value})
        if all(is_known(spec.shape) for spec in node.outputs):
            continue
        outputs = node.outputs
        if node.op == "_Arg":
            if (shape := fed.get(node.attrs["index"])) is not None:
                outputs = (outputs[0]._replace(shape=shape),)
        elif node.op == "_Recv":
            if (send := sends.get(node.attrs["index"])) is not None:
                outputs = (spec_of(shaped, send.data_inputs[0]),)
        elif node.op == "_Cluster":
            outputs = _through_cluster(node, shaped)
        else:
            outputs = _inferred(node, valued)
        nbytes = produced(node)
        if nbytes and nbytes != sum(spec.nbytes or 0 for spec in _settled(outputs, nbytes)):
            outputs = node.outputs  # a guess further up was wrong
        shaped[name] = node._replace(outputs=_settled(outputs, nbytes))
    return shaped


def _inferred(node: Node, nodes: Mapping[str, Node]) -> tuple[TensorSpec, ...]:
    with suppress(WorkbenchError):  # a size that `_settled` had to guess may not fit
        return reinferred(node, nodes).outputs if node.data_inputs else node.outputs
    return node.outputs


def _through_cluster(node: Node, nodes: Nodes) -> tuple[TensorSpec, ...]:
    cluster, inner = node.attrs["_cluster"], dict[str, Node]()
    for parameter, given in zip(cluster.parameters, node.data_inputs, strict=True):
        inner[parameter.name] = parameter._replace(outputs=(spec_of(nodes, given),))
    for member in cluster.nodes:
        inner[member.name] = member._replace(outputs=_inferred(member, inner))
    return tuple(spec_of(inner, tensor) for tensor in cluster.results)


def _settled(outputs: tuple[TensorSpec, ...], nbytes: int) -> tuple[TensorSpec, ...]:
    """Outputs of unknown size share equally the bytes that the others do not account for."""
    unknown = sum(spec.nbytes is None for spec in outputs)
    each = max(nbytes - sum(spec.nbytes or 0 for spec in outputs), 0) // max(unknown, 1)
    return tuple(_of_size(spec, each) if spec.nbytes is None else spec for spec in outputs)


def _of_size(spec: TensorSpec, nbytes: int) -> TensorSpec:
    """The first unknown axis takes all the elements."""
    shape: list[int | None] = [None] if spec.shape is None else list(spec.shape)
    row = spec.dtype.itemsize * math.prod(size for size in shape if size is not None)
    if None in shape:
        shape[shape.index(None)] = nbytes // max(row, 1)
    return spec._replace(shape=tuple(1 if size is None else size for size in shape))
