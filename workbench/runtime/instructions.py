"""The instructions that a plan is made of. Each device has a list of them, its *program*.

The passes leave a graph in which every node has a device. `programs.py` turns each device's nodes
into instructions, and decides there all that can be decided before a step: which kernel to call,
which buffer to write over, when to drop a tensor, and which route a copy takes.

>>> with wb.Graph() as g:
...     x = wb.placeholder("float32", (100, 100), name="x")
...     with wb.device("gpu:0"):
...         y = wb.op("Exp", x, name="y")
...     z = wb.op("Neg", y, name="z")
>>> print(wb.Session(g, gpus=1, emulate=True).explain(z, [x]).instructions)  # doctest: +ELLIPSIS
CPU:0
  feed      x
  start
  send      x to GPU:0...
  free      x
  receive   y from GPU:0...: device to host
  call      z = Neg(y), written over y
  free      y
  fetch     z
  free      z
GPU:0...
  receive   x from CPU:0: host to device
  launch    y = Exp(x)
  free      x
  send      y to CPU:0
  free      y

Everything that has to know what a step does reads these lists:

    interpreter.py                     runs them, one by one. The debugger goes through it.
    codegen.py                         writes them as Python, which is quicker
    ledger.py                          counts their memory
    analysis/prediction/schedule.py    simulates their time
"""

from collections.abc import Callable, Container, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from workbench.ir.device_names import DeviceInfo
from workbench.ir.dtypes import Array
from workbench.ir.node import Node, TensorSpec

DOWNLOAD, NETWORK, UPLOAD = "device to host", "network", "host to device"
PEER_COPY, HOST_COPY = "device to device", "host to host"


class Transfer(NamedTuple):
    """A tensor's way from one device to another. For a control edge, only a signal goes."""

    number: int
    node: Node
    """The `_Recv`."""
    tensor: str
    """The user's name for what is sent."""
    source: DeviceInfo
    destination: DeviceInfo
    copies: tuple[str, ...]
    """The direction of each copy on the way, such as `(DOWNLOAD, NETWORK)`."""
    is_direct: bool
    """Whether the ends are GPUs that can wait for each other, and copy, without the host."""
    is_handed_over: bool
    """Whether the array stays in its GPU's memory: a feed that is there, or a result that stays."""


@dataclass(slots=True, eq=False)
class Instruction:
    """It reads the tensors named in `inputs` and gives values to those named in `outputs`."""

    node: Node
    """The node that it comes from."""
    inputs: Sequence[str]
    outputs: Sequence[str]


@dataclass(slots=True, eq=False)
class Feed(Instruction):
    """Take the caller's value number `index`, and check its dtype and shape."""

    index: int
    tensor: str


@dataclass(slots=True, eq=False)
class Constant(Instruction):
    """Take an array that the plan keeps in this device's memory."""


@dataclass(slots=True, eq=False)
class Call(Instruction):
    """Run a kernel on this thread."""

    kernel: Hashable
    """Calls that have the same key share a kernel."""
    specs: Sequence[TensorSpec]
    """Those of all the node's inputs."""
    operands: Sequence[Array] | None
    """Constant axes and shapes. They are built into the kernel, and so are not among `inputs`."""
    out: str | None = None
    """An input that nothing reads later, and that the result is written over."""


@dataclass(slots=True, eq=False)
class Launch(Call):
    """Queue a kernel on the GPU's stream, and go on without waiting for it."""


@dataclass(slots=True, eq=False)
class Replay(Instruction):
    """Queue many small kernels at once, as a CUDA graph. A traced step runs `body` instead."""

    body: Sequence["AnyInstruction"]
    copied: Mapping[int, TensorSpec]
    """By position, the inputs that are no constants. They are copied into the graph's buffers."""
    consumed: Sequence[str]
    """The inputs to free afterwards. `body` frees each as soon as it can."""


@dataclass(slots=True, eq=False)
class Send(Instruction):
    """Offer a tensor to another device, and go on without waiting for it to be taken."""

    transfer: Transfer


@dataclass(slots=True, eq=False)
class Receive(Instruction):
    """Wait for a tensor from another device, and copy it into this one's memory."""

    transfer: Transfer


@dataclass(slots=True, eq=False)
class Fetch(Instruction):
    """Make a tensor the step's result number `index`."""

    index: int
    tensor: str
    spec: TensorSpec
    copy: bool = True
    """False if the step made the buffer, and so can give it away."""


@dataclass(slots=True, eq=False)
class Free:
    """Drop tensors that no later instruction reads."""

    tensors: Sequence[str]


@dataclass(slots=True, eq=False)
class Start:
    """Start the other devices' programs. It follows the feeds, so a bad feed starts nothing."""


AnyInstruction = Instruction | Free | Start
Bound = Mapping[Hashable, Any]
"""What instructions need from a device: a kernel for each `Call.kernel`, and by node name a
`Feed`'s checking function, a `Constant`'s array and a `Replay`'s CUDA graph."""


class Program(NamedTuple):
    device: DeviceInfo
    instructions: Sequence[AnyInstruction]
    result_count: int
    unread_variables: Sequence[Node]
    """Those that are only written. They need their state, but no instruction."""
    is_alone: bool
    """Whether it is the whole step, and so needs no threads and no `Step`."""


def with_frees(
    instructions: Sequence[AnyInstruction], droppable: Container[str]
) -> list[AnyInstruction]:
    """`instructions`, with each of `droppable` freed after the last one that uses it."""
    if not droppable:
        return list(instructions)
    result: list[AnyInstruction] = []
    used_later: set[str] = set()
    for each in reversed(instructions):
        if isinstance(each, Instruction):
            used = (*each.inputs, *each.outputs)
            if last := [t for t in used if t in droppable and t not in used_later]:
                result.append(Free(tuple(dict.fromkeys(last))))
                used_later.update(last)
        result.append(each)
    return result[::-1]


def as_traced(instructions: Sequence[AnyInstruction]) -> Iterator[AnyInstruction]:
    """With each replay's launches in its place."""
    for each in instructions:
        yield from each.body if isinstance(each, Replay) else (each,)


def listing(programs: Sequence[Program], users_name: Callable[[str], str]) -> str:
    """The programs as text, with tensors under the names that the user knows."""

    def names(tensors: Sequence[str]) -> str:
        return ", ".join(map(users_name, tensors))

    def operands(each: AnyInstruction) -> str:
        match each:
            case Feed() | Constant():
                return names(each.outputs)
            case Call(node=node, out=out):
                over = f", written over {users_name(out)}" if out else ""
                return f"{node.name} = {node.op}({names(each.inputs)}){over}"
            case Replay():
                return f"{names(each.outputs)} = {each.node.name}({names(each.inputs)})"
            case Send(transfer=way):
                return f"{way.tensor.removesuffix(':0')} to {way.destination.label}"
            case Receive(transfer=way):
                copies = f": {', then '.join(way.copies)}" if way.copies else ""
                return f"{way.tensor.removesuffix(':0')} from {way.source.label}{copies}"
            case Fetch():
                return each.tensor
            case Free():
                return names(each.tensors)
        return ""

    lines = []
    for program in programs:
        lines.append(program.device.label)
        for each in program.instructions:
            lines.append(f"  {type(each).__name__.lower():10}{operands(each)}".rstrip())
    return "\n".join(lines)
