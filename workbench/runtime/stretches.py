"""Which of a GPU's nodes are captured together as a CUDA graph, and why the others are not.

A graph replaces many launches by one, but it has fixed addresses: each input is copied into a
planned buffer, and the results are copied out. That pays where tensors are small, so that a launch
takes longer than its kernel. A large tensor's kernels hide their own launches.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple
from weakref import WeakKeyDictionary

from workbench.base.units import format_bytes
from workbench.ir.dtypes import INTEGER
from workbench.ir.node import (
    Node,
    TensorSpec,
    is_boundary,
    output_edges,
    output_specs,
    predecessors,
    producer,
)
from workbench.ir.registry import OPS
from workbench.jit.loops import Product
from workbench.ops.scoped import is_scoped
from workbench.ops.variables import VARIABLES
from workbench.passes.lowering import Change, Cluster

STAGE = "replay"
MAX_BYTES = 1 << 20  # of one tensor. Copying this much takes a card about as long as a launch
MAX_STRETCH = 512  # nodes. A step can be stopped only between launches

# Every fusable or element-wise op only queues kernels, but for those that are named here.
_ALSO_PLAIN = {"ArgMax", "ArgMin", "ComplexAbs", "IdentityN", "Imag", "Real"}
_PRODUCTS = {"MatMul", "BatchMatMul", "BatchMatMulV2", "_FusedMatMul", "SparseTensorDenseMatMul"}
_CHECK_INTEGERS = {"Div", "FloorDiv", "FloorMod", "Pow", "RealDiv", "TruncateDiv"}
_NO_KERNEL = {"Const", "NoOp", "_Send", "_Recv", *VARIABLES}

_LIBRARY = "It calls cuBLAS or cuSPARSE, which CuPy cannot capture."
_CHECKED = "The host has to wait for it, to check its integers."
_TOO_FEW = "Too few kernels are together here: copying their inputs and results would cost as much."
_GAIN = "With fixed shapes and planned buffers, one launch of a CUDA graph replaces all of theirs."
_cluster_facts: WeakKeyDictionary[Cluster, int | str] = WeakKeyDictionary()


class Stretch(NamedTuple):
    name: str
    nodes: tuple[Node, ...]
    inputs: dict[str, TensorSpec]
    constants: frozenset[str]
    """The inputs that never move or change, and so are read where they lie."""
    outputs: dict[str, TensorSpec]


class Stretches(NamedTuple):
    order: list[Node]
    """The device's nodes, with each stretch's in a row."""
    found: list[Stretch]
    changes: list[Change]


def find_stretches(nodes: Sequence[Node]) -> Stretches:
    """`nodes` are one GPU's, in order."""
    by_name = {node.name: node for node in nodes}
    specs = output_specs(nodes)
    readers = defaultdict(set)
    for node in nodes:
        for tensor in node.data_inputs:
            readers[tensor].add(node.name)
    computing = [node for node in nodes if node.op not in _NO_KERNEL and not is_boundary(node)]
    verdicts = {node.name: _launches(node, by_name, specs) for node in computing}
    launches = {name: count for name, count in verdicts.items() if isinstance(count, int)}

    result = Stretches([], [], [])
    for segment, before, members, after in _segments(nodes, launches):
        stretch = _stretch(f"stretch_{len(result.found)}", members, by_name, specs, readers)
        copies = len(stretch.inputs) - len(stretch.constants)
        copies += len({spec.dtype for spec in stretch.outputs.values()})
        if sum(launches[node.name] for node in members) > copies + 1:
            result.order.extend((*before, *members, *after))
            result.found.append(stretch)
            outcome = f"replayed as {stretch.name}"
            result.changes.append(Change(STAGE, origins(members), outcome, _GAIN))
        else:
            result.order.extend(segment)
            verdicts |= {node.name: _TOO_FEW for node in members}

    left_out = defaultdict(list)
    for node in computing:
        if isinstance(reason := verdicts[node.name], str):
            left_out[reason].append(node)
    for reason, group in left_out.items():
        result.changes.append(Change(STAGE, origins(group), "launched one by one", reason))
    return result


def origins(nodes: Sequence[Node]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(name for node in nodes for name in node.origins))


def kernel_inputs(node: Node) -> list[str]:
    """Without the constant axes and shapes, which are bound into the kernel."""
    return OPS[node.op].split(node.data_inputs)[1]


def kernel_obstacle(node: Node) -> str | None:
    """Why `node`'s kernel cannot be captured, whatever its inputs are."""
    op = OPS[node.op]
    if op.is_stateful:
        return "It has state, which each step has to read or write for itself."
    if is_scoped(node) or node.op.startswith("_Scoped"):
        return "It works on a scoped buffer, which each step allocates anew."
    if node.op in _PRODUCTS:
        return _LIBRARY
    is_plain = op.fusable or op.takes_out or node.op in _ALSO_PLAIN or node.op == "_Cluster"
    uploads = node.op.startswith("FusedBatchNorm") or (
        not node.attrs.get("incompatible_shape_error", True)
    )
    if uploads or not is_plain:
        return f"The kernel of {node.op} may wait for the host, copy from it, or call a library."
    if node.op in _CHECK_INTEGERS and node.outputs[0].dtype in INTEGER:
        return _CHECKED
    return None


def _launches(node: Node, nodes: Mapping[str, Node], specs: Mapping[str, TensorSpec]) -> int | str:
    """About how many launches capturing `node` saves, or why it is left out."""
    if (obstacle := kernel_obstacle(node)) is not None:
        return obstacle
    varying = [t for t in node.data_inputs if nodes[producer(t)].op != "Const"]
    if not set(varying) <= set(kernel_inputs(node)):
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


def _cluster_launches(cluster: Cluster) -> int | str:
    """It goes by the CUDA code on the emulated GPU too, which thus shows what a card would do."""
    from workbench.jit.cuda.render import render
    from workbench.jit.lazy import CannotCompile
    from workbench.jit.lower import lower_for_cuda

    shapes = [tuple(size or 0 for size in spec.shape or ()) for spec in cluster.input_specs]
    try:
        rendered = render(lower_for_cuda(cluster, shapes))
    except (CannotCompile, ValueError, IndexError):
        return "Its cluster has no code for these shapes, and runs unfused."
    if rendered.may_doubt:
        return _CHECKED
    return _LIBRARY if any(isinstance(s, Product) for s in rendered.steps) else len(rendered.steps)


def _segments(
    nodes: Sequence[Node], capturable: Mapping[str, int]
) -> Iterator[tuple[list[Node], list[Node], list[Node], list[Node]]]:
    """Cut `nodes` into runs. Gives each run, and it sorted: before a stretch, in it, and after it.

    Sends and receives keep their order among themselves, so no device waits in a new circle.
    """
    start = 0
    while start < len(nodes):
        before: list[Node] = []
        members: dict[str, Node] = {}
        after: dict[str, Node] = {}
        end, talks_after = start, False
        while end < len(nodes) and len(members) < MAX_STRETCH:
            node = nodes[end]
            earlier = predecessors(node)
            must_wait = any(name in after for name in earlier)
            if node.name in capturable:
                if must_wait:
                    break
                members[node.name] = node
            elif not members or (
                (node.op == "Const" or node.op in VARIABLES or node.op == "_Recv")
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


def _stretch(
    name: str,
    members: Sequence[Node],
    nodes: Mapping[str, Node],
    specs: Mapping[str, TensorSpec],
    readers: Mapping[str, set[str]],
) -> Stretch:
    inside = {node.name for node in members}
    inputs = {t: specs[t] for n in members for t in kernel_inputs(n) if producer(t) not in inside}
    made = (tensor for node in members for tensor in output_edges(node))
    outputs = {tensor: specs[tensor] for tensor in made if not readers[tensor] <= inside}
    constants = frozenset(tensor for tensor in inputs if nodes[producer(tensor)].op == "Const")
    return Stretch(name, tuple(members), inputs, constants, outputs)
