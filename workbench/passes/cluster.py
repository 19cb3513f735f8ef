"""Auto-clustering: replace each large enough group of fusable nodes by one `_Cluster` node.

Every node gets a level, which rises along any edge that leaves a fusable node for a node that
cannot join it. Neighbours of one level merge. A path that left a cluster can then never come back
to it, so no merge makes a cycle. Reads and writes of variables cannot join, and keep their order.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from types import MappingProxyType

from workbench.base.unions import Unions
from workbench.devices.registry import kind_of
from workbench.ir.device_names import info_of
from workbench.ir.dtypes import DTYPES
from workbench.ir.function import Function, parameter, result
from workbench.ir.node import (
    Node,
    Nodes,
    TensorSpec,
    edge,
    is_boundary,
    predecessors,
    producer,
    spec_of,
)
from workbench.ir.registry import OPS
from workbench.ir.shapes import even_part
from workbench.ir.walks import in_dependency_order, without_dead_nodes
from workbench.ops.scoped import is_scoped
from workbench.passes.lowering import Change, Lowering, compiler_pass
from workbench.passes.optimize import fingerprint

MIN_CLUSTER = 4
MIN_CUDA_CLUSTER = 2  # each op that joins saves a launch, and a trip through memory
MAX_CLUSTER = 2048  # nodes, which bounds the time of one compilation
MAX_FUSED_INPUTS = 256  # of one node, which cannot be cut in parts as a cluster can
_MAX_CUDA_CONSTANT = 1 << 20  # bytes. Each compilation uploads its own; plans share those outside.
FUSED_DTYPES = frozenset(dtype for dtype, info in DTYPES.items() if info.llvm)


@compiler_pass("cluster", option="jit")
def cluster(function: Function, lowering: Lowering) -> Function:
    """Gathers connected nodes into clusters, each compiled to one native call."""
    nodes = dict(function.items())
    constants = {name for name, node in nodes.items() if _is_free_constant(node)}
    fusable: dict[str, str] = {}  # to its device
    for name, node in nodes.items():
        if name not in constants:
            if (reason := _obstacle(node, nodes, lowering)) is None:
                fusable[name] = node.device
            elif name in lowering.log.placement:
                lowering.log.unclustered[name] = reason

    groups = []
    for group in _groups(nodes, fusable):
        least = _least_size(group)
        if (size := sum(node.op not in ("Const", "Identity") for node in group)) >= least:
            groups.append(group)
        else:
            reason = (
                f"only {size} fusable op{' is' if size == 1 else 's are'} connected here, "
                f"and a cluster needs {least}"
            )
            lowering.log.unclustered.update({node.name: reason for node in group})
    if groups:
        nodes = _contract(nodes, groups, constants, lowering)
    for name in constants & nodes.keys():
        lowering.log.unclustered[name] = "it is a constant that a node outside the clusters needs"
    return Function(nodes.values())


def _is_on_card(node: Node) -> bool:
    return kind_of(info_of(node.device)).compiler == "cuda"


def _least_size(group: Sequence[Node]) -> int:
    if not _is_on_card(group[0]):
        return MIN_CLUSTER
    # A small product is worth generating even alone: unlike cuBLAS, it can then be replayed.
    return 1 if any(OPS[node.op].is_matrix_product for node in group) else MIN_CUDA_CLUSTER


def _is_free_constant(node: Node) -> bool:
    """Such a constant belongs to no group. Each cluster that needs it sees its value."""
    return node.op == "Const" and not node.control_inputs


def _sees(node: Node, constant: Node, lowering: Lowering) -> bool:
    """Whether `node`'s cluster can hold this constant, without losing a copy that was asked for."""
    if not _is_free_constant(constant):
        return False
    if constant.device != node.device:
        return not lowering.log.placement[constant.name].requested
    return not _is_on_card(node) or constant.attrs["value"].nbytes <= _MAX_CUDA_CONSTANT


def _obstacle(node: Node, nodes: Nodes, lowering: Lowering) -> str | None:
    op = OPS[node.op]
    if node.op in ("_Arg", "_Retval") or is_boundary(node):
        return "it is fed"
    if kind_of(info_of(node.device)).compiler is None:
        return "the JIT has no back end for its device"
    if op.is_stateful:
        return "it has state, whose reads and writes must keep their order"
    if is_scoped(node) or op.uses_scoped_buffer:
        return "it works on a scoped buffer"
    if not (op.fusable or node.op == "Const"):
        lowering.log.unimplemented.append(node)
        return f"the JIT has no code for {node.op}"
    if len(node.data_inputs) > MAX_FUSED_INPUTS:
        return f"it has over {MAX_FUSED_INPUTS} inputs, which would take too long to compile"
    specs = (*node.outputs, *(spec_of(nodes, tensor) for tensor in node.data_inputs))
    lacking = [spec.dtype.name for spec in specs if spec.dtype not in FUSED_DTYPES]
    if lacking:
        lowering.log.unimplemented.append(node)
        return f"the JIT has no code for {lacking[0]}"
    for index in op.host_positions(len(node.data_inputs)):
        if not _sees(node, nodes[producer(node.data_inputs[index])], lowering):
            return f"its input {node.data_inputs[index]!r} is not a constant on its device"
    return None


def _groups(nodes: Nodes, fusable: dict[str, str]) -> Iterable[Sequence[Node]]:
    """`fusable` has each such node's device. Levels are first as early as possible."""

    def rise(before: str, after: str) -> bool:
        return before in fusable and fusable[before] != fusable.get(after)

    earlier = {name: predecessors(node) for name, node in nodes.items()}
    level: dict[str, int] = {}
    for name in nodes:
        level[name] = max((level[p] + rise(p, name) for p in earlier[name]), default=0)
    # Then as late as possible, so that a node can join consumers that had to wait for others.
    ceiling: dict[str, int] = {}
    pinned: set[str] = set()
    for name in reversed(nodes):
        if name in fusable and name not in pinned:
            level[name] = ceiling.get(name, level[name])
        for p in earlier[name]:
            ceiling[p] = min(ceiling.get(p, level[name]), level[name])
            if rise(p, name):
                pinned.add(p)

    unions = Unions[str]()
    for name in fusable:
        for p in earlier[name]:
            if fusable.get(p) == fusable[name] and level[p] == level[name]:
                unions.join(name, p)
    for names in unions.groups(fusable):
        group, size = [nodes[name] for name in names], even_part(len(names), MAX_CLUSTER)
        yield from (group[start : start + size] for start in range(0, len(group), size))


def _contract(
    nodes: Nodes, groups: Sequence[Sequence[Node]], constants: set[str], lowering: Lowering
) -> Nodes:
    home = {node.name: index for index, group in enumerate(groups) for node in group}
    exported: list[dict[str, None]] = [{} for _ in groups]
    for name, node in nodes.items():
        for tensor in node.data_inputs:
            if (index := home.get(producer(tensor))) is not None and index != home.get(name):
                exported[index][tensor] = None

    made = [
        _cluster_node(group, tuple(outputs), nodes, lowering)
        for group, outputs in zip(groups, exported, strict=True)
    ]
    renamed = {
        tensor: edge(node.name, index)
        for node in made
        for index, tensor in enumerate(node.attrs["_cluster"].results)
    }
    lowering.log.users_names.update({new: old for old, new in renamed.items()})
    outer: Nodes = {}
    for name, node in nodes.items():
        if name in home:
            if name != groups[home[name]][-1].name:
                continue
            node = made[home[name]]
        controls = (made[home[p]].name if p in home else p for p in node.control_inputs)
        outer[node.name] = node._replace(
            data_inputs=tuple(renamed.get(tensor, tensor) for tensor in node.data_inputs),
            control_inputs=tuple(dict.fromkeys(controls)),
        )
    outer = without_dead_nodes(in_dependency_order(outer))

    counted = constants & outer.keys()  # a constant counts once: outside, or in its first cluster
    for node in made:
        body: Function = node.attrs["_cluster"]
        lowering.log.clusters[body] = [n for n in body.nodes if n.name not in counted]
        counted.update(n.name for n in body.nodes)
        reason = "These connected nodes can be compiled together."
        lowering.log.changes.append(
            Change(cluster.name, node.origins, f"{body.name} instead", reason)
        )
    return outer


def _cluster_node(
    group: Sequence[Node], outputs: tuple[str, ...], nodes: Nodes, lowering: Lowering
) -> Node:
    inside: Nodes = {}
    inputs: dict[str, None] = {}
    for node in group:
        for tensor in node.data_inputs:
            source = nodes[producer(tensor)]
            if source.name not in inside and _sees(node, source, lowering):
                inside[source.name] = source
            elif source.name not in inside:
                inputs[tensor] = None
        inside[node.name] = node
    key = (outputs, *((name, fingerprint(node)) for name, node in inside.items()))
    specs = {tensor: spec_of(nodes, tensor) for tensor in inputs}
    body = lowering.known_clusters.function(
        (key, *specs.items()), _closed(inside, specs, outputs, lowering)
    )
    return Node(
        lowering.free_name(body.name, nodes),
        "_Cluster",
        tuple(inputs),
        tuple(p for node in group for p in node.control_inputs if p not in inside),
        group[0].device,
        MappingProxyType({"_cluster": body}),
        tuple(spec_of(nodes, tensor) for tensor in outputs),
        made_from=tuple(dict.fromkeys(name for node in group for name in node.origins)),
    )


def _closed(
    inside: Nodes, inputs: Mapping[str, TensorSpec], outputs: Sequence[str], lowering: Lowering
) -> Iterator[Node]:
    """The nodes of a cluster's function, none of which mentions a node outside."""
    taken, names = {*inside, *inputs}, dict[str, str]()
    for index, (tensor, spec) in enumerate(inputs.items()):
        # A parameter is named after its tensor, but a node cannot be called "split:1".
        name = lowering.free_name(tensor.replace(":", "_"), taken) if ":" in tensor else tensor
        names[tensor] = name
        taken.add(name)
        yield parameter(name, index, spec)
    for node in inside.values():
        yield node._replace(
            data_inputs=tuple([names.get(tensor, tensor) for tensor in node.data_inputs]),
            control_inputs=tuple([name for name in node.control_inputs if name in inside]),
        )
    for index, tensor in enumerate(outputs):
        name = lowering.free_name(f"_result_{index}", taken)
        yield result(name, index, tensor, spec_of(inside, tensor))
