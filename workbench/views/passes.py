"""The passes as a document: how much each changed, and for one of them a drawing and its reasons.

The drawing is the graph after the pass, with whatever the pass removed left in as a ghost.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise
from typing import TYPE_CHECKING, TypeAlias

from workbench.base.units import format_bytes
from workbench.ir.device_names import DeviceInfo
from workbench.ir.node import Node, is_boundary, predecessors, producer, spec_of
from workbench.passes.lowering import ScopedBuffer
from workbench.views.document import Document, describe_device, document, sentence, short_name
from workbench.views.fates import UNTOUCHED
from workbench.views.graph import describe_node, device_among, shape_text

if TYPE_CHECKING:
    from workbench.runtime.explanation import Explanation

Nodes: TypeAlias = Mapping[str, Node]
Note: TypeAlias = tuple[Sequence[str], str, str]
"""The user's nodes, what became of them, and why."""

_REUSE = "reuse buffers"  # decided while the code is written, so it has no graph of its own
_REPLAY = "replay"  # likewise, and listed only for a GPU with the JIT on
_MAX_NOTES = 200
_MAX_BUFFERS = 16
_MAX_FIELDS = 500
_PURPOSES = {
    "prune": "Keeps what the fetches need. Feeds become arguments, and fetches return values.",
    "order state": "Turns the order of each variable's reads and writes into edges.",
    "fold": "Computes once, while planning, whatever depends only on constants.",
    "simplify": "Replaces arithmetic by something cheaper that gives the same result.",
    "merge duplicates": "Keeps one of several nodes that compute the same value.",
    "place": "Gives every node a device.",
    "scoped allocator": "Lays many small tensors out in one buffer, so that one op does for all.",
    "cluster": "Gathers connected nodes into clusters, each compiled to one native call.",
    "partition": "Cuts each edge between devices into a send and a receive.",
    _REUSE: "Writes a result over an input that nothing reads afterwards.",
    _REPLAY: "Captures runs of small kernels as CUDA graphs, which untraced steps launch at once.",
}
_NEXT_STEPS = {
    "scoped allocator": "It needs several small ops of one kind, such as all-reduces, and "
    "wb.Workbench(session=wb.Session(graph, scoped_allocator=True)).",
    "cluster": "Switch on JIT, above the canvas.",
    "partition": "Move a node to another device.",
}


def passes_document(
    graph: Iterable[Node] = (),
    devices: Sequence[DeviceInfo] = (),
    explanation: "Explanation | None" = None,
    stage: str | None = None,
) -> Document:
    """Without a `stage`, it shows the first that recorded a change."""
    if explanation is None:
        return document(stages=[], shown=None)
    graphs = [_drawn(nodes) for nodes in (graph, *explanation.stages.values())]
    pairs = dict(zip(explanation.stages, pairwise(graphs), strict=True))
    recorded = {change.stage for change in explanation.changes}
    pairs |= dict.fromkeys([_REUSE, *recorded & {_REPLAY}], (graphs[-1], graphs[-1]))
    marks = {name: _marks(*pair) for name, pair in pairs.items()}
    reusing = {c.nodes for c in explanation.changes if c.stage == _REUSE}
    marks[_REUSE] = {
        name: "in place"
        for name, node in graphs[-1].items()
        if node.origins in reusing and not node.op.startswith("_")
    }
    if stage not in pairs:
        stage = next((name for name in pairs if name in recorded), next(iter(pairs)))
    notes = list(_notes(stage, *pairs[stage], explanation))
    buffers = explanation.scoped_buffers if stage == "scoped allocator" else ()
    return document(
        stages=[{"name": name, "counts": dict(Counter(marks[name].values()))} for name in pairs],
        shown={
            "name": stage,
            "purpose": _PURPOSES.get(stage, ""),
            "hint": _NEXT_STEPS.get(stage, ""),
            "graph": _drawing(*pairs[stage], marks[stage], devices),
            "notes": [
                {"nodes": list(nodes), "result": result, "reason": reason}
                for nodes, result, reason in notes[:_MAX_NOTES]
            ],
            "moreNotes": len(notes[_MAX_NOTES:]),
            "buffers": [_buffer(buffer) for buffer in buffers[:_MAX_BUFFERS]],
            "moreBuffers": len(buffers[_MAX_BUFFERS:]),
        },
    )


def _drawn(nodes: Iterable[Node]) -> Nodes:
    return {node.name: node for node in nodes if not is_boundary(node)}


def _marks(before: Nodes, after: Nodes) -> dict[str, str]:
    marks = {name: "removed" for name in before if name not in after}
    for name, node in after.items():
        old = before.get(name)
        if old is None:
            marks[name] = "added"
        elif old is node:
            continue
        elif old.op != node.op or old.attrs.keys() != node.attrs.keys():
            marks[name] = "rewritten"
        elif old.inputs != node.inputs:
            marks[name] = "rewired"
    return marks


def _drawing(
    before: Nodes, after: Nodes, marks: Mapping[str, str], devices: Sequence[DeviceInfo]
) -> Document:
    nodes = {**before, **after}
    edges = {(e["source"], e["target"]): e | {"gone": True} for e in _edges(before)}
    edges |= {(e["source"], e["target"]): e for e in _edges(after)}
    order: TopologicalSorter[str] = TopologicalSorter(dict.fromkeys(nodes, ()))
    for source, target in edges:
        order.add(target, source)
    try:
        names = list(order.static_order())
    except CycleError:  # a loop in a file's graph, which pruning removed
        names = list(nodes)

    def describe(node: Node) -> Document:
        place = {"device": device_among(node, devices), "reason": "", "pruned": False}
        change = {"origins": list(node.origins), "mark": marks.get(node.name)}
        return describe_node(node._replace(attrs=_value(node)), nodes) | UNTOUCHED | place | change

    return document(
        devices=[describe_device(device) for device in devices],
        nodes=[describe(nodes[name]) for name in names],
        edges=list(edges.values()),
        help={},
    )


def _value(node: Node) -> Mapping[str, object]:
    """The one attribute that a drawing shows."""
    return {"value": node.attrs["value"]} if node.op == "Const" else {}


def _edges(nodes: Nodes) -> Iterator[Document]:
    for name, node in nodes.items():
        specs = {producer(tensor): spec_of(nodes, tensor) for tensor in node.data_inputs}
        crosses = node.op == "_Recv"
        for source in filter(nodes.__contains__, predecessors(node)):
            spec = next(iter(node.outputs), None) if crosses else specs.get(source)
            yield {
                "source": source,
                "target": name,
                "shape": spec and shape_text(spec.shape),
                "nbytes": spec and spec.nbytes,
                "crosses": crosses,
                "copies": crosses and spec is not None,
            }


def _notes(stage: str, before: Nodes, after: Nodes, explanation: "Explanation") -> Iterator[Note]:
    for change in explanation.changes:
        if change.stage == stage:
            yield change.nodes, change.result, change.reason
    alike = defaultdict(list)
    for name, result, reason in _decisions(stage, before, after, explanation):
        alike[result, reason].append(name)
    for (result, reason), names in alike.items():
        yield names, result, sentence(reason)


def _decisions(
    stage: str, before: Nodes, after: Nodes, explanation: "Explanation"
) -> Iterator[tuple[str, str, str]]:
    """What some passes decide for each node, and keep elsewhere than in `changes`."""
    if stage == "prune":
        for name in before:
            if name not in after:
                yield name, "removed", "nothing that is fetched needs it"
        for node in after.values():
            if node.op == "_Arg":
                yield node.origins[0], "an argument", "it is fed"
            elif node.op == "_Retval":
                yield node.origins[0], "a return value", "it is fetched"
    elif stage == "order state":
        for name in _marks(before, after):
            yield name, str(after[name]), "it comes after a write to its variable"
    elif stage == "place":
        for name, placed in explanation.placement.items():
            if name in after and after[name].op != "_Retval":
                yield after[name].origins[0], placed.device.label, placed.reason
    elif stage == "cluster":
        for name, reason in explanation.unclustered.items():
            if name in before:
                yield before[name].origins[0], "in no cluster", reason
    elif stage == "partition":
        for node in after.values():
            if node.op == "_Recv":
                route = f"{short_name(node.attrs['_source'])} to {short_name(node.device)}"
                nbytes = node.outputs[0].nbytes if node.outputs else None
                size = "" if nbytes is None else f"{format_bytes(nbytes)} "
                result = f"{size}{'copied' if node.outputs else 'signalled'} from {route}"
                yield node.origins[0], result, "a node there needs it"


def _buffer(buffer: ScopedBuffer) -> Document:
    last = buffer.fields[-1][1]
    return {
        "name": buffer.name,
        "device": short_name(buffer.device),
        "dtype": str(buffer.dtype),
        "count": len(buffer.fields),
        "nbytes": last.offset + last.nbytes,
        "used": sum(field.nbytes for _, field in buffer.fields),
        "fields": [
            {"tensor": tensor, "offset": field.offset, "nbytes": field.nbytes}
            for tensor, field in buffer.fields[:_MAX_FIELDS]
        ],
    }
