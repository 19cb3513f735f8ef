"""A graph as a document: its nodes and edges, and where a step puts them."""

import re
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import PurePath
from typing import TYPE_CHECKING, Any

import numpy as np

from workbench.edit.connecting import grows
from workbench.edit.unfinished import (
    OPEN,
    is_unfinished,
    is_waiting,
    port_names,
    ports,
)
from workbench.errors import NotFoundError
from workbench.graph.graph import Graph
from workbench.ir import registry
from workbench.ir.device_names import DeviceInfo, DeviceSpec, parse_device
from workbench.ir.node import Node, edge, producer, spec_of
from workbench.ir.shapes import Shape
from workbench.ops.costs import is_view
from workbench.trace.foreign import ForeignDevice
from workbench.trace.span import Span
from workbench.views.document import Document, describe_device, document, sentence, short_name
from workbench.views.fates import UNTOUCHED, fates_of

if TYPE_CHECKING:
    from workbench.runtime.explanation import Explanation

_LONGEST_ATTR = 160
_LONGEST_LITERAL = 12
_MAX_NODES_WITH_PORTS = 1000
_CONTROL_EDGE = {"shape": None, "nbytes": None, "crosses": False, "copies": False}


def graph_document(
    graph: Graph,
    devices: Sequence[DeviceInfo] = (),
    explanation: "Explanation | None" = None,
    spans: Iterable[Span] = (),
) -> Document:
    """Nodes show where an `explanation` runs them, where `spans` did, or else what they ask for."""
    nodes = {node.name: node for node in graph}
    places = {name: _place(node, devices, explanation) for name, node in nodes.items()}
    for copy in explanation.copies if explanation is not None else ():
        # A feed is placed with its readers. Drawn there, its copy would seem to come from nowhere.
        name, source = producer(copy.tensor), short_name(copy.source)
        is_free = name in nodes and nodes[name].op == "Placeholder" and not nodes[name].device
        if is_free and places[name]["device"] != source:
            reason = f"Its value is fed on {source}, and copied to the device that reads it."
            places[name] = places[name] | {"device": source, "reason": reason}
    ran = {name: s.device for s in spans if s.kind in ("feed", "op") for name in s.nodes}
    for name in ran.keys() & nodes.keys():
        places[name] = places[name] | {"device": short_name(ran[name])}
    for variable in nodes.values():
        for part in variable.attrs.get("_parts", ()):
            if places[part]["pruned"]:
                places[part]["reason"] = (
                    f"It runs only once, to give {variable.name!r} its first value."
                )
    requests = {own_device(node) or "": parse_device(node.device) for node in nodes.values()}
    asked = [_stand_in(name, spec) for name, spec in sorted(requests.items()) if name]
    fates = {} if explanation is None else fates_of(nodes, explanation)
    return document(
        devices=[describe_device(device) for device in devices or asked],
        nodes=[
            describe_node(node, nodes)
            | _editable(node, len(nodes) <= _MAX_NODES_WITH_PORTS)
            | places[name]
            | fates.get(name, UNTOUCHED)
            for name, node in nodes.items()
        ],
        edges=list(_edges(nodes, places, explanation)),
        help={op: _help(op) for op in {node.op for node in nodes.values()}},
        views=sorted({node.op for node in nodes.values() if is_view(node.op)}),
    )


def shape_text(shape: Shape) -> str:
    """
    >>> shape_text((2, None)), shape_text(()), shape_text(None)
    ('2×?', 'scalar', '?')
    """
    if shape is None:
        return "?"
    return "×".join("?" if size is None else str(size) for size in shape) or "scalar"


def own_device(node: Node) -> str | None:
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


def device_among(node: Node, devices: Sequence[DeviceInfo]) -> str | None:
    """What a node asks for, under a session's name for it: "GPU:0" may be "task:0/GPU:0" there."""
    if (own := own_device(node)) is None:
        return None
    request = parse_device(node.device)
    meeting = (device for device in devices if request.agrees_with(parse_device(device)))
    return next((device.short_name for device in meeting), own)


def describe_node(node: Node, nodes: Mapping[str, Node]) -> Document:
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
        "obstacle": node.obstacle and _predicate(node.obstacle.reason),
        "source": source_text(*node.source) if node.source else None,
    }


def _editable(node: Node, with_ports: bool) -> Document:
    """A large graph's document stays small: there, only nodes that were worked on have these."""
    if not (with_ports or node.position or is_unfinished(node)):
        return {}
    named = zip(port_names(node), ports(node), strict=True)
    return {
        "position": node.position and list(node.position),
        "ports": [{"name": name, "tensor": tensor} for name, tensor in named],
        "grows": grows(node),
        "unfinished": is_unfinished(node),
        "waiting": is_waiting(node),
    }


def _literal(node: Node, nodes: Mapping[str, Node]) -> str | None:
    """The value of a constant such as the 2 in `2 * x`, which says more than its made-up name."""
    scope, _, leaf = node.name.rpartition("/")  # an operand is named inside its consumer
    if node.op != "Const" or not (scope in nodes or re.fullmatch(r"Const(_\d+)?", leaf)):
        return None
    text = _attr_text(node.attrs.get("value"))
    return text if len(text) <= _LONGEST_LITERAL else None


def _predicate(reason: str) -> str:
    """An obstacle's reason follows its node's name, unless it is a sentence of its own."""
    return sentence(f"it {reason}") if reason[:1].islower() else reason


def _place(
    node: Node, devices: Sequence[DeviceInfo], explanation: "Explanation | None"
) -> Document:
    if explanation is not None and (placed := explanation.placement.get(node.name)):
        reason = sentence(placed.reason)
        return {"device": short_name(placed.device), "reason": reason, "pruned": False}
    pruned = explanation is not None and not is_unfinished(node)
    return {
        "device": device_among(node, devices),
        "reason": "Pruned: nothing that is fetched needs this node." if pruned else "",
        "pruned": pruned,
    }


def _edges(
    nodes: Mapping[str, Node], places: Mapping[str, Document], explanation: "Explanation | None"
) -> Iterator[Document]:
    """One for each tensor that a node reads, however often it reads it, and each control input."""
    planned = explanation.copies if explanation is not None else ()
    copied = {(copy.tensor.removesuffix(":0"), short_name(copy.destination)) for copy in planned}
    seen = set()
    for node in nodes.values():
        here = places[node.name]
        reads = {} if explanation is None else _reads(node, explanation.stages["place"])
        # Its inputs travel inside a scoped buffer, in one copy that belongs to no edge.
        batched = (
            explanation is not None and node.name not in explanation.stages["scoped allocator"]
        )
        for tensor in dict.fromkeys(node.data_inputs):
            source, spec = producer(tensor), spec_of(nodes, tensor)
            arrival = (reads.get(tensor, tensor), here["device"])
            if explanation is None or (batched and reads):
                crosses = len({places[source]["device"], here["device"]} - {None}) == 2
            else:
                crosses = tensor in reads and arrival in copied
            yield {
                "source": source,
                "target": node.name,
                "shape": shape_text(spec.shape),
                "nbytes": spec.nbytes,
                "crosses": crosses,
                "copies": crosses and not batched and arrival not in seen,
            }
            if crosses:
                seen.add(arrival)
        for source in node.control_inputs:
            yield _CONTROL_EDGE | {"source": source, "target": node.name}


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


def _help(op: str) -> str:
    try:
        return registry.lookup(op).summary
    except NotFoundError:
        return "This op is not registered, so it can be drawn but not run."
