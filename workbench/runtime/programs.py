"""From a partitioned graph to a program for each device, in three steps.

1. Each node becomes one instruction, in the graph's order.
2. On a CPU, an element-wise op writes over an input that nothing reads later. A fetched buffer
   that the step made is given to the caller as it is, and any other is copied.
3. Each large tensor is freed after its last use.

A buffer is named after the tensor that allocated it, and a view belongs to that tensor's buffer.
Feeds, constants, variables and scoped buffers are only borrowed, and are never written over.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from workbench.devices.registry import kind_of
from workbench.ir.device_names import info_of, parse_device
from workbench.ir.dtypes import Array
from workbench.ir.node import Node, TensorSpec, is_boundary, output_edges, output_specs
from workbench.ir.registry import OPS
from workbench.ops.scoped import is_scoped, needs_container
from workbench.passes.lowering import Change, Lowering, Request
from workbench.runtime.instructions import (
    DOWNLOAD,
    HOST_COPY,
    NETWORK,
    PEER_COPY,
    UPLOAD,
    AnyInstruction,
    Call,
    Constant,
    Feed,
    Fetch,
    Instruction,
    Launch,
    Program,
    Receive,
    Send,
    Start,
    Transfer,
    with_frees,
)

_SMALL = 4096  # bytes: not worth an instruction to free it
_REUSED = "Nothing reads that input afterwards, and it has the result's dtype and shape."


class Programs(NamedTuple):
    programs: list[Program]
    """One for each device that has work. The host's comes first."""
    transfers: dict[int, Transfer]
    replay_changes: list[Change]

    def changes(self, lowering: Lowering) -> Iterator[Change]:
        """What was decided here, as the passes report theirs."""
        for program in self.programs:
            for call in program.instructions:
                if isinstance(call, Call) and call.out is not None:
                    result = f"written over {lowering.log.users_name(call.out)}"
                    yield Change("reuse buffers", call.node.origins, result, _REUSED)
        yield from self.replay_changes


def write_programs(
    nodes: Mapping[str, Node], lowering: Lowering, *, replay: bool = True, buffers: bool = True
) -> Programs:
    """With `replay` and the JIT on, a GPU's small kernels are launched together.

    Without `buffers`, steps 2 and 3 are left out. That is quicker, and enough to simulate times.
    """
    by_device: dict[str, list[Node]] = {device: [] for device in lowering.devices}
    for node in nodes.values():
        by_device.get(node.device, []).append(node)  # a task knows the `_Recv`s that it sends to
    partitions = [part for part in by_device.values() if part]
    transfers = {n.attrs["index"]: _transfer(n) for n in nodes.values() if n.op == "_Recv"}
    is_alone = partitions == [by_device[lowering.host]] and not transfers
    is_alone = is_alone and not any(map(needs_container, partitions[0]))

    written = Programs([], transfers, [])
    for partition in partitions:
        device, is_host = info_of(partition[0].device), partition is partitions[0]
        kind = kind_of(device)
        translator = Translator(partition, lowering.request, transfers, kind.has_stream)
        feeds, work, unread = _without_the_unread(translator.translate_all())
        large: set[str] = set()
        if buffers:
            _reuse_buffers([*feeds, *work], translator.specs, overwrite=not kind.has_stream)
            large = _large_tensors([*feeds, *work])
        if replay and lowering.options.jit and kind.replays:
            from workbench.runtime.cuda_graphs import with_replays

            work = with_replays(work, partition, lowering, large, written.replay_changes)
        start = [Start()] if is_host and not is_alone else []
        instructions: list[AnyInstruction] = with_frees([*feeds, *start, *work], large)
        results = len(lowering.request.fetches) if is_host else 0
        written.programs.append(Program(device, instructions, results, unread, is_alone))
    return written


class Translator:
    """From nodes to instructions, one for one. `specs` has the tensors that they make."""

    def __init__(
        self,
        nodes: Sequence[Node],
        request: Request | None = None,
        transfers: Mapping[int, Transfer] | None = None,
        has_stream: bool = False,
    ) -> None:
        self._nodes, self._request = nodes, request or Request((), (), ())
        self._transfers, self._has_stream = transfers or {}, has_stream
        self._constants = {node.name: node.attrs["value"] for node in nodes if node.op == "Const"}
        self.specs = output_specs(nodes)

    def translate_all(self) -> list[Instruction]:
        return [self._translate(node) for node in self._nodes if not is_boundary(node)]

    def _translate(self, node: Node) -> Instruction:
        inputs, outputs = node.data_inputs, output_edges(node)
        match node.op:
            case "Const":
                return Constant(node, (), outputs)
            case "_Arg":
                index = node.attrs["index"]
                return Feed(node, (), outputs, index, self._request.feeds[index])
            case "_Retval":
                index, spec = node.attrs["index"], self.specs[inputs[0]]
                return Fetch(node, inputs, (), index, self._request.fetches[index], spec)
            case "_Send":
                return Send(node, inputs, (), self._transfers[node.attrs["index"]])
            case "_Recv":
                return Receive(node, (), outputs, self._transfers[node.attrs["index"]])
        return self._call(node, outputs)

    def _call(self, node: Node, outputs: Sequence[str]) -> Call:
        op, specs = OPS[node.op], [self.specs[tensor] for tensor in node.data_inputs]
        inputs = op.without_target(node.data_inputs)
        operands: Sequence[Array] | None = None if op.host_inputs else ()
        if op.host_inputs:
            on_host, others = op.split(node.data_inputs)
            if all(tensor in self._constants for tensor in on_host):
                inputs, operands = others, [self._constants[tensor] for tensor in on_host]
        if self._has_stream:
            return Launch(node, inputs, outputs, node.name, specs, operands)
        # An element-wise kernel depends only on its op and dtype, so such nodes share one.
        shares = op.takes_out and not is_scoped(node)
        kernel = (node.op, specs[0].dtype) if shares else node.name
        return Call(node, inputs, outputs, kernel, specs, operands)


def _transfer(recv: Node) -> Transfer:
    source, destination = recv.attrs["_source"], info_of(recv.device)
    here, there = kind_of(source), kind_of(destination)
    same_task = parse_device(source).task == parse_device(destination).task
    is_direct = same_task and here.has_stream and here.memory == there.memory
    is_handed_over = "_handed_over" in recv.attrs
    copies: list[str] = []
    if recv.outputs and not is_handed_over:
        by_host = [DOWNLOAD] * here.has_stream + [NETWORK] * (not same_task)
        by_host += [UPLOAD] * there.has_stream
        copies = [PEER_COPY] if is_direct else by_host or [HOST_COPY]
    number, tensor = recv.attrs["index"], recv.attrs["_tensor"]
    return Transfer(
        number, recv, tensor, source, destination, (*copies,), is_direct, is_handed_over
    )


def _without_the_unread(
    instructions: Sequence[Instruction],
) -> tuple[list[Feed], list[Instruction], list[Node]]:
    """The feeds in the caller's order, the other work, and the variables that nothing reads."""
    read = {tensor for each in instructions for tensor in each.inputs}
    feeds, work, variables = list[Feed](), list[Instruction](), list[Node]()
    for each in instructions:
        if isinstance(each, Feed):
            feeds.append(each)
        elif OPS[each.node.op].is_variable and each.node.name not in read:
            variables.append(each.node)
        elif each.node.name in read or not isinstance(each, Constant):
            work.append(each)
    return sorted(feeds, key=lambda feed: feed.index), work, variables


def _reuse_buffers(
    instructions: Sequence[Instruction], specs: Mapping[str, TensorSpec], overwrite: bool
) -> None:
    """Set each `Call.out` and `Fetch.copy`."""
    buffer_of: dict[str, str] = {}  # for the tensors whose buffer the step owns
    last_reader: dict[str, Instruction] = {}  # by buffer
    leaving: set[str] = set()  # buffers that another device or the caller will read
    fetched: set[str] = set()
    for each in instructions:
        for tensor in each.inputs:
            if buffer := buffer_of.get(tensor):
                last_reader[buffer] = each
                if isinstance(each, Send | Fetch):
                    leaving.add(buffer)
                if isinstance(each, Fetch):
                    each.copy = buffer in fetched
                    fetched.add(buffer)
        result = "borrowed" if is_scoped(each.node) else OPS[each.node.op].result
        for tensor in each.outputs:
            if result == "new":
                buffer_of[tensor] = tensor
            elif result == "view" and each.node.data_inputs[0] in buffer_of:
                buffer_of[tensor] = buffer_of[each.node.data_inputs[0]]

    for call in instructions if overwrite else ():
        if not (isinstance(call, Call) and OPS[call.node.op].takes_out) or is_scoped(call.node):
            continue
        for tensor in call.inputs:
            if last_reader.get(tensor) is not call or tensor in leaving:
                continue
            others = [other for other in call.inputs if other != tensor]
            fits = _holds(specs[tensor], call.node.outputs[0], [specs[other] for other in others])
            if fits and all(buffer_of.get(other) != tensor for other in others):
                call.out = tensor
                break


def _holds(spec: TensorSpec, result: TensorSpec, others: Sequence[TensorSpec]) -> bool:
    """Whether broadcasting is sure to leave this input's shape as it is."""
    if spec != result or not spec.shape:  # NumPy's scalars cannot be written
        return False
    return None not in spec.shape or all(
        size is not None or other_size == 1
        for other in others
        for size, other_size in zip(spec.shape[::-1], (other.shape or ())[::-1], strict=False)
    )


def _large_tensors(instructions: Sequence[Instruction]) -> set[str]:
    """However small a view is, it keeps all of its base alive, so a large tensor's views count."""
    large: set[str] = set()
    for each in instructions:
        if not isinstance(each, Constant):
            node = each.node
            holds_much = OPS[node.op].result == "view" and node.data_inputs[0] in large
            for tensor, spec in zip(each.outputs, node.outputs, strict=False):
                if holds_much or is_large(spec):
                    large.add(tensor)
    return large


def is_large(spec: TensorSpec) -> bool:
    nbytes = spec.nbytes
    return nbytes is None or nbytes > _SMALL
