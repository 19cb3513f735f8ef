"""Which buffers each span of a traced step used. It is worked out when the trace is first read.

A plan decides beforehand when each buffer is made, written over and dropped, so a step need not
count them. This goes through each partition's statements and does on paper what they do. A buffer
is noted on the spans that make it, write over it and last use it: `trace.memory` needs no more.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Literal

import numpy as np

from workbench.ir.device_names import info_of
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
from workbench.ir.registry import OPS
from workbench.jit.cache import Shapes
from workbench.ops.scratch import scratch_bytes
from workbench.ops.variables import VARIABLES, is_write, value_spec
from workbench.passes.buffers import plan_buffers
from workbench.passes.lowering import Lowering
from workbench.runtime.codegen import Program
from workbench.runtime.step_shapes import with_step_shapes
from workbench.trace.record import Buffers, SpanKey
from workbench.trace.span import Buffer

Layout = Literal["dense", "permuted", "gapped"]
"""Whether a tensor's elements lie in C order, in another order, or among others."""

_COPY_AFTER_ALL = {"MirrorPad", "SpaceToBatchND", "BatchToSpaceND"}
_CUTS = {"StridedSlice", "Slice", "Split", "SplitV", "Unpack"}
_SCATTERED = {"ReverseV2", "Real", "Imag"}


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
        nodes: Nodes,
        programs: Sequence[Program],
        lowering: Lowering,
        workspaces: Mapping[str, Mapping[Shapes, int]],
    ) -> None:
        self.nodes, self.programs, self.workspaces = nodes, programs, workspaces
        self.request, self.users_names = lowering.request, lowering.users_names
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

    def key(self, node: Node) -> SpanKey:
        """That of the span in which `node` makes its outputs."""
        if node.op in ("_Arg", "_Retval"):
            is_feed = node.op == "_Arg"
            tensors = self.request.feeds if is_feed else self.request.fetches
            kind = "feed" if is_feed else "fetch"
            return node.device, kind, tensor_name(tensors[node.attrs["index"]])
        if node.op != "_Recv":
            return node.device, "op", node.name
        source, here = node.attrs["_source"], info_of(node.device)
        is_download = source.type == "GPU" and here.type == "CPU" and source.task == here.task
        kind = "wait" if "_handed_over" in node.attrs else "copy"
        return source if is_download and kind == "copy" else here, kind, node.attrs["_tensor"]


class _Account:
    """One step, followed on paper."""

    def __init__(
        self, ledger: Ledger, fed: Sequence[tuple[Any, Any]], sizes: Mapping[SpanKey, int]
    ) -> None:
        self.ledger, self.fed = ledger, fed
        shapes = {i: tuple(shape) for i, (shape, _) in enumerate(fed) if shape is not None}
        self.nodes = with_step_shapes(ledger.nodes, shapes, lambda n: sizes.get(ledger.key(n), 0))
        self.receivers = {n.attrs["index"]: n for n in self.nodes.values() if n.op == "_Recv"}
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
        planned = self.ledger.nodes
        order = [s.node for s in program.statements if s.node and s.node.name in planned]
        liveness = plan_buffers([*program.constants.values(), *order])
        for node in (self.nodes[node.name] for node in order):
            if node.op == "_Send":
                self._send(node)
                continue
            key = self.ledger.key(node)
            for tensor in OPS[node.op].without_target(node.data_inputs):
                self._block(tensor).last = key
            if node.op == "_Retval":
                self._fetch(node, key, node.name in liveness.given_away)
                continue
            reused = liveness.overwrites.get(node.name) if program.device.type == "CPU" else None
            for index, block in enumerate(self._results(node, key, reused)[: len(node.outputs)]):
                tensor = edge(node.name, index)
                self.block_of[tensor], block.last = block, key
                block.to_end |= tensor not in program.dropped and block.buffer.role != "variable"
        while self.replaced:
            self.replaced.pop().last = key

    def _results(self, node: Node, key: SpanKey, reused: str | None) -> list[_Block]:
        """The block of each output."""
        op, inputs = OPS[node.op], node.data_inputs
        if node.op == "_Arg":
            dtype = self.fed[node.attrs["index"]][1]
            is_as_fed = isinstance(dtype, np.dtype) and dtype == node.outputs[0].dtype
            role = "feed" if is_as_fed else "converted feed"
            block = self._make(node, key, role, from_start=is_as_fed)
            block.to_end = is_as_fed
            return [block]
        if node.op == "_Recv":
            return self._receive(node, key)
        if node.op in VARIABLES:
            self.variable_of[node.name] = node.name
            return [self._value_of(node.name)]
        specs = [spec_of(self.nodes, tensor) for tensor in inputs]
        self._scratch(node, key, self._temporaries(node, specs, reused is not None))
        if is_write(node):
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
            return [self._make(node, key, "tensor", index) for index in range(len(node.outputs))]
        block = self._block(reused)
        block.buffer = block.buffer._replace(name=self._name(node.name), nodes=node.origins)
        block.notes.append((key, block.buffer))
        return [block]

    def _is_view(self, node: Node, source: TensorSpec) -> bool:
        """Whether an op that may give a view does so. If so, this notes the view's layout."""
        layout = self.layouts.get(node.data_inputs[0], "dense")
        before, after = source.shape or (), node.outputs[0].shape or ()
        same_axes = [n for n in before if n != 1] == [n for n in after if n != 1]
        if node.op in _COPY_AFTER_ALL and before != after:
            return False
        if node.op == "StridedSlice" and not after:  # NumPy's scalars are copies
            return False
        if node.op == "Reshape" and layout != "dense" and not same_axes:
            return False
        if node.op == "Transpose":
            layout = "permuted" if layout == "dense" and sum(n != 1 for n in after) > 1 else layout
        elif node.op in _SCATTERED or (
            node.op in _CUTS and after[1:] != before[len(before) - len(after) + 1 :]
        ):
            layout = "gapped"
        self.layouts |= dict.fromkeys(output_edges(node), layout)
        return True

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
            block = self._make(node, key, "tensor")
            ids = range(attrs["id"], attrs["id"] + len(attrs["shapes"]) + 1)
            self.fields |= {(node.device, scope_id): block for scope_id in ids}
            return block
        if "_scoped_allocator" in attrs:
            return self.fields.get((node.device, attrs["_scoped_allocator"][-1]))
        if "_in_place" in attrs or node.op.startswith("_ScopedAllocator"):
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

    def _send(self, node: Node) -> None:
        recv = self.receivers.get(node.attrs["index"])
        if not node.data_inputs or recv is None:
            return
        block, key = self._block(node.data_inputs[0]), self.ledger.key(recv)
        source, destination = info_of(node.device), info_of(recv.device)
        if source.task != destination.task:
            return  # the spans of that end are another task's
        block.notes.append((key, block.buffer))
        # A step holds both ends of a copy to a GPU until it is over. A card reads a staged copy.
        is_held = destination.type == "GPU" and (destination.emulated or source.type == "GPU")
        block.to_end |= is_held or "_handed_over" in recv.attrs

    def _receive(self, node: Node, key: SpanKey) -> list[_Block]:
        if not node.outputs:
            return []
        source, here, name = node.attrs["_source"], info_of(node.device), node.attrs["_tensor"]
        nbytes, is_copy = _bytes(node.outputs), "_handed_over" not in node.attrs
        block = self._add(here, key, name, nbytes * is_copy, "copy", node.origins)
        block.to_end = here.type == "GPU"
        if is_copy and block.to_end and not here.emulated and source.type == "CPU":
            self._add(source, key, name, nbytes, "staging", node.origins).to_end = True
        return [block]

    def _fetch(self, node: Node, key: SpanKey, given_away: bool) -> None:
        (tensor,) = node.data_inputs
        block = self._block(tensor)
        if not given_away and block.buffer.nbytes:
            nbytes = spec_of(self.nodes, tensor).nbytes or 0
            block = self._add(node.device, key, key[2], nbytes, "result", block.buffer.nodes)
        block.to_end = True

    def _block(self, tensor: str) -> _Block:
        if tensor not in self.block_of:  # a constant has no statement
            self.block_of[tensor] = self._kept(self.nodes[tensor], "constant")
        return self.block_of[tensor]

    def _kept(self, node: Node, role: str) -> _Block:
        """Memory that the session has before the step, and after it."""
        nbytes = value_spec(node).nbytes or 0
        block = self._add(node.device, None, node.name, nbytes, role, node.origins, from_start=True)
        block.to_end = True
        return block

    def _make(
        self, node: Node, key: SpanKey, role: str, index: int = 0, from_start: bool = False
    ) -> _Block:
        name = key[2] if node.op == "_Arg" else self._name(edge(node.name, index))
        nbytes = node.outputs[index].nbytes or 0
        return self._add(node.device, key, name, nbytes, role, node.origins, from_start)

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
        while tensor in self.ledger.users_names:
            tensor = self.ledger.users_names[tensor]
        return tensor.removesuffix(":0")


def _bytes(specs: Iterable[TensorSpec]) -> int:
    return sum(spec.nbytes or 0 for spec in specs)
