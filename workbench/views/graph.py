"""A graph as a document: its nodes and edges, where a step puts them, and what became of them.

`describe_node` gives what a node says of itself. With the explanation of a step, `graph_document`
then fills in each node's device and fate, and marks the edges that are copied between devices.
"""

import re
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import PurePath
from typing import Any, TypeAlias

import numpy as np

from workbench.edit.connecting import grows
from workbench.edit.unfinished import OPEN, is_unfinished, is_waiting, port_names, ports
from workbench.graph.graph import Graph
from workbench.ir.device_names import DeviceInfo, DeviceSpec, parse_device
from workbench.ir.node import Node, TensorSpec, edge, producer, spec_of
from workbench.ir.registry import OPS
from workbench.ir.shapes import Shape
from workbench.ops.costs import is_view
from workbench.passes.cluster import cluster
from workbench.passes.optimize import fold, merge_duplicates, simplify
from workbench.passes.place import place
from workbench.passes.scoped_allocator import scope_allocations
from workbench.passes.variables import order_state
from workbench.runtime.explanation import Explanation
from workbench.trace.devices import ForeignDevice
from workbench.trace.span import Span
from workbench.views.documents import VERSION, describe_device, short_name
from workbench.views.documents.graphs import GraphDocument, GraphEdge, GraphNode

Nodes: TypeAlias = Mapping[str, Node]
Described: TypeAlias = Mapping[str, GraphNode]

_LONGEST_ATTR = 160
_LONGEST_LITERAL = 12
_MAX_NODES_WITH_PORTS = 1000
_NOT_REGISTERED = "This op is not registered, so it can be drawn but not run."
_FATES = {fold.name: "folded", simplify.name: "simplified", merge_duplicates.name: "merged"}


def graph_document(
    graph: Graph,
    devices: Sequence[DeviceInfo] = (),
    explanation: Explanation | None = None,
    spans: Iterable[Span] = (),
) -> GraphDocument:
    """Nodes show where an `explanation` runs them, where `spans` did, or else what they ask for."""
    nodes = {node.name: node for node in graph}
    described = {name: describe_node(node, nodes, devices) for name, node in nodes.items()}
    for name, node in nodes.items():
        # A large graph's document stays small: there, only nodes that were worked on have ports.
        if len(nodes) <= _MAX_NODES_WITH_PORTS or node.position or is_unfinished(node):
            _add_ports(described[name], node)
    if explanation is not None:
        _add_places(described, nodes, explanation)
        _add_fates(described, nodes, explanation)
    ran = {name: s.device for s in spans if s.kind in ("feed", "op") for name in s.nodes}
    for name in ran.keys() & nodes.keys():
        described[name]["device"] = short_name(ran[name])
    requests = {_own_device(node) or "": parse_device(node.device) for node in nodes.values()}
    asked = [_stand_in(name, spec) for name, spec in sorted(requests.items()) if name]
    ops = {node.op for node in nodes.values()}
    return GraphDocument(
        version=VERSION,
        devices=[describe_device(device) for device in devices or asked],
        nodes=list(described.values()),
        edges=list(_edges(nodes, described, explanation)),
        help={op: OPS[op].summary if op in OPS else _NOT_REGISTERED for op in ops},
        views=sorted(filter(is_view, ops)),
    )


def sentence(reason: str) -> str:
    """
    >>> sentence("it is fed")
    'It is fed.'
    """
    return f"{reason[:1].upper()}{reason[1:].removesuffix('.')}."


def shape_text(shape: Shape) -> str:
    """
    >>> shape_text((2, None)), shape_text(()), shape_text(None)
    ('2×?', 'scalar', '?')
    """
    if shape is None:
        return "?"
    return "×".join("?" if size is None else str(size) for size in shape) or "scalar"


def _own_device(node: Node) -> str | None:
    """A file may name a device in a way that follows no rule, such as "tpu". That is kept."""
    spec = parse_device(node.device)
    if spec.type is None:
        return None if DeviceInfo(node.device).task is None else f"task:{spec.task}"
    return spec.type if spec.type == node.device else short_name(node.device)


def _stand_in(name: str, request: DeviceSpec) -> DeviceInfo:
    """For a device that is only asked for. It has the colour of the one that a session has."""
    if request.type and name.startswith(f"task:{request.task}/"):
        return DeviceInfo(name)
    number = request.number if request.type else request.task
    return ForeignDevice(name, type=request.type or "", number=number or 0)


def _device_among(node: Node, devices: Sequence[DeviceInfo]) -> str | None:
    """What a node asks for, under a session's name for it: "GPU:0" may be "task:0/GPU:0" there."""
    if (own := _own_device(node)) is None:
        return None
    request = parse_device(node.device)
    meeting = (device for device in devices if request.agrees_with(parse_device(device)))
    return next((device.short_name for device in meeting), own)


def describe_node(node: Node, nodes: Nodes, devices: Sequence[DeviceInfo]) -> GraphNode:
    return {
        "name": node.name,
        "op": node.op,
        "literal": _literal(node, nodes),
        "inputs": list(node.inputs),
        "outputs": [
            {"tensor": edge(node.name, i), "dtype": str(dtype), "shape": shape_text(shape)}
            for i, (dtype, shape) in enumerate(node.outputs)
        ],
        "attrs": {k: _attr_text(value) for k, value in node.attrs.items() if k != OPEN},
        "requested": node.device,
        "obstacle": _predicate(node.obstacle.reason) if node.obstacle else None,
        "source": source_text(*node.source) if node.source else None,
        "device": _device_among(node, devices),
        "reason": "",
        "pruned": False,
        "fate": None,
        "changes": [],
        "cluster": None,
        "fusion": "",
    }


def _add_ports(shown: GraphNode, node: Node) -> None:
    named = zip(port_names(node), ports(node), strict=True)
    shown["ports"] = [{"name": name, "tensor": tensor} for name, tensor in named]
    shown["position"], shown["grows"] = node.position, grows(node)
    shown["unfinished"], shown["waiting"] = is_unfinished(node), is_waiting(node)


def _literal(node: Node, nodes: Nodes) -> str | None:
    """The value of a constant such as the 2 in `2 * x`, which says more than its made-up name."""
    scope, _, leaf = node.name.rpartition("/")  # an operand is named inside its consumer
    if node.op != "Const" or not (scope in nodes or re.fullmatch(r"Const(_\d+)?", leaf)):
        return None
    text = _attr_text(node.attrs.get("value"))
    return text if len(text) <= _LONGEST_LITERAL else None


def _predicate(reason: str) -> str:
    """An obstacle's reason follows its node's name, unless it is a sentence of its own."""
    return sentence(f"it {reason}") if reason[:1].islower() else reason


def _add_places(described: Described, nodes: Nodes, explanation: Explanation) -> None:
    for name, shown in described.items():
        if placed := explanation.placement.get(name):
            shown["device"], shown["reason"] = short_name(placed.device), sentence(placed.reason)
        elif not is_unfinished(nodes[name]):
            shown["pruned"] = True
            shown["reason"] = "Pruned: nothing that is fetched needs this node."
    for copy in explanation.copies:
        # A feed is placed with its readers. Drawn there, its copy would seem to come from nowhere.
        name, source = producer(copy.tensor), short_name(copy.source)
        is_free = name in nodes and nodes[name].op == "Placeholder" and not nodes[name].device
        if is_free and (shown := described[name])["device"] != source:
            shown["device"] = source
            shown["reason"] = (
                f"Its value is fed on {source}, and copied to the device that reads it."
            )
    for name, variable in nodes.items():
        for part in variable.attrs.get("_parts", ()):
            if described[part]["pruned"]:
                described[part]["reason"] = f"It runs only once, to give {name!r} its first value."


def _add_fates(described: Described, nodes: Nodes, explanation: Explanation) -> None:
    """What the passes made of each node that the step needs."""
    needed = {name: node for name, node in nodes.items() if name in explanation.placement}
    for change in explanation.changes:
        for name in change.nodes:
            if name in needed and change.stage != cluster.name:
                described[name]["changes"].append(
                    {"stage": change.stage, "result": change.result, "reason": change.reason}
                )
    names = list(explanation.stages)
    rewriting = names[names.index(order_state.name) + 1 : names.index(place.name)]
    stages = {stage: {n.name: n.op for n in explanation.stages[stage]} for stage in rewriting}
    members = {name: code.name for code in explanation.clusters for name in code.nodes}
    outlines = _outlines(list(needed.values()), members, explanation.unclustered)
    for name, node in needed.items():
        shown = described[name]
        shown["fate"], shown["cluster"] = _fate(node, stages), outlines.get(name)
        if name in members:
            continue
        if name in explanation.unclustered:
            shown["fusion"] = sentence(f"in no cluster: {explanation.unclustered[name]}")
        elif members and stages[rewriting[-1]].get(name) == "Const":
            shown["fusion"] = "Its value is compiled into each cluster that reads it."
        elif members and shown["fate"]:
            shown["fusion"] = "It does not run, so there is nothing to compile."


def _fate(node: Node, stages: Mapping[str, Mapping[str, str]]) -> str | None:
    """Why a node has no work of its own left: a pass removed it, or made a constant of it."""
    for stage, ops in stages.items():
        if node.name not in ops or ops[node.name] == "Const" != node.op:
            return _FATES.get(stage, "replaced")  # by a user's pass
    return None


def _outlines(
    needed: list[Node], members: Mapping[str, str], unclustered: Mapping[str, str]
) -> dict[str, str]:
    """A cluster's outline also takes in the constants and removed nodes that only it reads."""
    outlines = dict(members)
    read_by: defaultdict[str, set[str | None]] = defaultdict(set)
    for node in reversed(needed):
        readers = read_by[node.name]
        free = node.name not in members and node.name not in unclustered
        if free and len(readers) == 1 and (outline := readers.pop()):
            outlines[node.name] = outline
        for tensor in node.data_inputs:
            read_by[producer(tensor)].add(outlines.get(node.name))
    return outlines


def _edges(
    nodes: Nodes, described: Described, explanation: Explanation | None
) -> Iterator[GraphEdge]:
    """One for each tensor that a node reads, however often it reads it, and each control input."""
    planned = explanation.copies if explanation is not None else ()
    copied = {(copy.tensor.removesuffix(":0"), short_name(copy.destination)) for copy in planned}
    seen = set()
    for node in nodes.values():
        here = described[node.name]["device"]
        reads = {} if explanation is None else _reads(node, explanation.stages[place.name])
        # Its inputs travel inside a scoped buffer, in one copy that belongs to no edge.
        batched = (
            explanation is not None and node.name not in explanation.stages[scope_allocations.name]
        )
        for tensor in dict.fromkeys(node.data_inputs):
            source, arrival = producer(tensor), (reads.get(tensor, tensor), here)
            if explanation is None or (batched and reads):
                crosses = len({described[source]["device"], here} - {None}) == 2
            else:
                crosses = tensor in reads and arrival in copied
            copies = crosses and not batched and arrival not in seen
            yield describe_edge(source, node.name, spec_of(nodes, tensor), crosses, copies)
            if crosses:
                seen.add(arrival)
        for source in node.control_inputs:
            yield describe_edge(source, node.name, None, crosses=False, copies=False)


def describe_edge(
    source: str, target: str, spec: TensorSpec | None, crosses: bool, copies: bool
) -> GraphEdge:
    """A control edge has no `spec`."""
    return {
        "source": source,
        "target": target,
        "shape": shape_text(spec.shape) if spec else None,
        "nbytes": spec.nbytes if spec else None,
        "crosses": crosses,
        "copies": copies,
    }


def _reads(node: Node, placed: Graph) -> dict[str, str]:
    """For each input that the step still reads, the tensor that the passes left in its place."""
    if node.name not in placed:
        return {}
    now = placed[node.name]
    if now.op == node.op:
        return dict(zip(node.data_inputs, now.data_inputs, strict=False))
    return {tensor: tensor for tensor in node.data_inputs if tensor in now.data_inputs}


def _attr_text(value: Any) -> str:
    if isinstance(value, np.ndarray) and value.size > 16:
        return f"{shape_text(value.shape)} array"
    if isinstance(value, np.ndarray):
        return np.array2string(
            value, sys.maxsize, separator=", ", formatter={"float_kind": "{:.4g}".format}
        )
    text = str(value)
    return text if len(text) <= _LONGEST_ATTR else f"{text[:_LONGEST_ATTR]}…"


def source_text(file: str, line: int) -> str:
    path = PurePath(file)
    in_cell = path.parent.name.startswith("ipykernel_")  # the kernel names a cell by its hash
    return f"line {line} of {'its cell' if in_cell else path.name}"
