"""How each kind of work appears in a trace: spans with everything filled in but the times."""

from collections.abc import Callable

from workbench.ir.device_names import info_of
from workbench.ir.node import Node, tensor_name
from workbench.runtime.instructions import DOWNLOAD, NETWORK, Feed, Fetch, Instruction
from workbench.trace.record import SIZE_UNKNOWN
from workbench.trace.span import Span

_INPUTS_SHOWN = 8


def host_span(instruction: Instruction, users_name: Callable[[str], str]) -> Span:
    """For a feed, a call or a fetch on a CPU. Copies and launches time themselves."""
    match instruction:
        case Feed(node=node, tensor=tensor):
            return _edge_span(node, "feed", tensor, node.outputs[0].nbytes)
        case Fetch(node=node, tensor=tensor, spec=spec):
            return _edge_span(node, "fetch", tensor, spec.nbytes)
    return op_span(instruction.node, users_name)


def op_span(node: Node, users_name: Callable[[str], str]) -> Span:
    sizes = [spec.nbytes for spec in node.outputs]
    nbytes = SIZE_UNKNOWN if None in sizes else sum(filter(None, sizes))
    inputs = [*map(users_name, node.data_inputs[:_INPUTS_SHOWN]), "..."][: len(node.data_inputs)]
    detail = f"{node.name} = {node.op}({', '.join(inputs)})"
    return _span(
        node, node.device, node.name, "op", "stream", op=node.op, nbytes=nbytes, detail=detail
    )


def launch_span(op: Span) -> Span:
    return op._replace(kind="launch", lane="launches")


def compile_span(node: Node, reason: str) -> Span:
    span = _span(node, node.device, node.name, "compile", "stream", op=node.op)
    return span._replace(detail=f"compile {node.name}: {reason}")


def _edge_span(node: Node, kind: str, tensor: str, nbytes: int | None) -> Span:
    """A feed or a fetch."""
    name, size = tensor_name(tensor), SIZE_UNKNOWN if nbytes is None else nbytes
    return _span(node, node.device, name, kind, "", nbytes=size, detail=f"{kind} {name}")


def copy_span(recv: Node, device: str, direction: str) -> Span:
    tensor, source = recv.attrs["_tensor"], recv.attrs["_source"]
    detail = f"copy {tensor} from {source.label} to {info_of(recv.device).label}"
    lane = "copies out" if direction == DOWNLOAD else "copies in"
    return _span(recv, device, tensor, "copy", lane, detail=detail, direction=direction)


def staging_span(recv: Node) -> Span:
    """The host's share of an upload. For a real GPU, most of it is the copy to pinned memory."""
    tensor = recv.attrs["_tensor"]
    detail = f"launch the copy of {tensor}"
    return _span(recv, recv.device, tensor, "launch", "launches", detail=detail)


def network_span(recv: Node) -> Span:
    span = copy_span(recv, recv.device, NETWORK)
    return span._replace(lane="network", timing="measured")  # it ends in host memory


def wait_span(recv: Node, on_stream: bool = False) -> Span:
    tensor, source = recv.attrs["_tensor"], recv.attrs["_source"]
    is_copied = on_stream and recv.outputs
    awaited = f"the copy of {tensor}" if is_copied else f"{tensor} from {source.label}"
    lane = "stream" if on_stream else "launches"
    span = _span(recv, recv.device, tensor, "wait", lane, detail=f"wait for {awaited}")
    return span._replace(timing="emulated") if source.emulated else span


def _span(
    node: Node,
    device: str,
    name: str,
    kind: str,
    gpu_lane: str,
    *,
    op: str = "",
    nbytes: int = 0,
    detail: str = "",
    direction: str = "",
) -> Span:
    info = info_of(device)
    return Span(
        name,
        kind,
        info,
        gpu_lane if info.type != "CPU" else "ops",
        nbytes=nbytes,
        nodes=node.origins,
        timing="emulated" if info.emulated else "measured",
        op=op,
        detail=detail,
        direction=direction,
    )
