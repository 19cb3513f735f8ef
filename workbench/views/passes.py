"""The passes as a document: how much each changed, and for one of them a drawing and its reasons.

The drawing is the graph after the pass, with whatever the pass removed left in as a ghost.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise

from workbench.base.units import format_bytes
from workbench.ir.device_names import DeviceInfo
from workbench.ir.node import Node, is_boundary, predecessors, producer, spec_of
from workbench.ir.registry import traits
from workbench.passes.cluster import cluster
from workbench.passes.lowering import ScopedBuffer
from workbench.passes.partition import partition
from workbench.passes.pipeline import passes
from workbench.passes.place import place
from workbench.passes.prune import prune
from workbench.passes.scoped_allocator import scope_allocations
from workbench.passes.variables import order_state
from workbench.runtime.explanation import Explanation
from workbench.views.documents import VERSION, describe_device, short_name
from workbench.views.documents.graphs import (
    BufferLayout,
    GraphDocument,
    GraphEdge,
    GraphNode,
    Mark,
    Note,
    PassesDocument,
)
from workbench.views.graph import Nodes, describe_edge, describe_node, sentence

_REUSE = "reuse buffers"  # decided while the code is written, so it has no graph of its own
_REPLAY = "replay"  # likewise, and listed only for a GPU with the JIT on
_MAX_NOTES = 200
_MAX_BUFFERS = 16
_MAX_FIELDS = 500
_PURPOSES = {
    _REUSE: "Writes a result over an input that nothing reads afterwards.",
    _REPLAY: "Captures runs of small kernels as CUDA graphs, which untraced steps launch at once.",
}
_NEXT_STEPS = {
    scope_allocations.name: "It needs several small ops of one kind, such as all-reduces, and "
    "wb.Workbench(session=wb.Session(graph, scoped_allocator=True)).",
    cluster.name: "Switch on JIT, above the canvas.",
    partition.name: "Move a node to another device.",
}


def passes_document(
    graph: Iterable[Node] = (),
    devices: Sequence[DeviceInfo] = (),
    explanation: Explanation | None = None,
    stage: str | None = None,
) -> PassesDocument:
    """Without a `stage`, it shows the first that recorded a change."""
    if explanation is None:
        return PassesDocument(version=VERSION, stages=[], shown=None)
    stages = (graph, *explanation.stages.values())
    graphs = [{node.name: node for node in nodes if not is_boundary(node)} for nodes in stages]
    pairs = dict(zip(explanation.stages, pairwise(graphs), strict=True))
    recorded = {change.stage for change in explanation.changes}
    pairs |= dict.fromkeys([_REUSE, *recorded & {_REPLAY}], (graphs[-1], graphs[-1]))
    marks = {name: _marks(*pair) for name, pair in pairs.items()}
    reusing = {c.nodes for c in explanation.changes if c.stage == _REUSE}
    marks[_REUSE] = {
        name: "in place"
        for name, node in graphs[-1].items()
        if node.origins in reusing and not traits(node.op).is_internal
    }
    if stage not in pairs:
        stage = next((name for name in pairs if name in recorded), next(iter(pairs)))
    notes = list(_notes(stage, *pairs[stage], explanation))
    purposes = {each.name: each.purpose for each in passes()} | _PURPOSES
    buffers = explanation.scoped_buffers if stage == scope_allocations.name else ()
    return PassesDocument(
        version=VERSION,
        stages=[{"name": name, "counts": dict(Counter(marks[name].values()))} for name in pairs],
        shown={
            "name": stage,
            "purpose": purposes.get(stage, ""),
            "hint": _NEXT_STEPS.get(stage, ""),
            "graph": _drawing(*pairs[stage], marks[stage], devices),
            "notes": notes[:_MAX_NOTES],
            "moreNotes": len(notes[_MAX_NOTES:]),
            "buffers": [_buffer(buffer) for buffer in buffers[:_MAX_BUFFERS]],
            "moreBuffers": len(buffers[_MAX_BUFFERS:]),
        },
    )


def _marks(before: Nodes, after: Nodes) -> dict[str, Mark]:
    marks: dict[str, Mark] = {name: "removed" for name in before if name not in after}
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
    before: Nodes, after: Nodes, marks: Mapping[str, Mark], devices: Sequence[DeviceInfo]
) -> GraphDocument:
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

    def describe(node: Node) -> GraphNode:
        value = {"value": node.attrs["value"]} if node.op == "Const" else {}  # the one attr shown
        shown = describe_node(node._replace(attrs=value), nodes, devices)
        shown["origins"], shown["mark"] = list(node.origins), marks.get(node.name)
        return shown

    return GraphDocument(
        version=VERSION,
        devices=[describe_device(device) for device in devices],
        nodes=[describe(nodes[name]) for name in names],
        edges=list(edges.values()),
        help={},
    )


def _edges(nodes: Nodes) -> Iterator[GraphEdge]:
    for name, node in nodes.items():
        specs = {producer(tensor): spec_of(nodes, tensor) for tensor in node.data_inputs}
        crosses = node.op == "_Recv"
        for source in filter(nodes.__contains__, predecessors(node)):
            spec = next(iter(node.outputs), None) if crosses else specs.get(source)
            yield describe_edge(source, name, spec, crosses, copies=crosses and spec is not None)


def _notes(stage: str, before: Nodes, after: Nodes, explanation: Explanation) -> Iterator[Note]:
    for change in explanation.changes:
        if change.stage == stage:
            yield Note(nodes=list(change.nodes), result=change.result, reason=change.reason)
    alike = defaultdict(list)
    for name, result, reason in _decisions(stage, before, after, explanation):
        alike[result, reason].append(name)
    for (result, reason), names in alike.items():
        yield Note(nodes=names, result=result, reason=sentence(reason))


def _decisions(
    stage: str, before: Nodes, after: Nodes, explanation: Explanation
) -> Iterator[tuple[str, str, str]]:
    """What some passes decide for each node, and keep elsewhere than in `changes`."""
    if stage == prune.name:
        for name in before:
            if name not in after:
                yield name, "removed", "nothing that is fetched needs it"
        for node in after.values():
            if node.op == "_Arg":
                yield node.origins[0], "an argument", "it is fed"
            elif node.op == "_Retval":
                yield node.origins[0], "a return value", "it is fetched"
    elif stage == order_state.name:
        for name in _marks(before, after):
            yield name, str(after[name]), "it comes after a write to its variable"
    elif stage == place.name:
        for name, placed in explanation.placement.items():
            if name in after and after[name].op != "_Retval":
                yield after[name].origins[0], placed.device.label, placed.reason
    elif stage == cluster.name:
        for name, reason in explanation.unclustered.items():
            if name in before:
                yield before[name].origins[0], "in no cluster", reason
    elif stage == partition.name:
        for node in after.values():
            if node.op == "_Recv":
                route = f"{short_name(node.attrs['_source'])} to {short_name(node.device)}"
                nbytes = node.outputs[0].nbytes if node.outputs else None
                size = "" if nbytes is None else f"{format_bytes(nbytes)} "
                result = f"{size}{'copied' if node.outputs else 'signalled'} from {route}"
                yield node.origins[0], result, "a node there needs it"


def _buffer(buffer: ScopedBuffer) -> BufferLayout:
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
