"""What a cell's output holds, so that it outlives its kernel: a snapshot and a picture.

A snapshot is all that the views need to draw something without Python. Its reader is
`extension/src/hosts/snapshot.ts`, which must go on reading every version that was ever written.
A notebook keeps only so much of a huge graph or trace, and the snapshot says what was left out.
"""

import base64
import gzip
from collections import Counter
from heapq import nlargest
from typing import Any, Unpack

from workbench.analysis.spans import StepExtent
from workbench.graph.graph import Graph
from workbench.trace.trace import Trace
from workbench.views.documents import as_json
from workbench.views.documents.graphs import GraphDocument
from workbench.views.documents.snapshots import (
    MAX_UNPACKED_BYTES,
    MIME_TYPE,
    SNAPSHOT_VERSION,
    Documents,
    Kind,
    Snapshot,
    Stored,
)
from workbench.views.documents.traces import TimelineDocument
from workbench.views.findings import findings_document
from workbench.views.graph import graph_document
from workbench.views.ops import ops_document
from workbench.views.picture import picture
from workbench.views.plots import plotly_output
from workbench.views.roofline import roofline_document
from workbench.views.timeline import timeline_document, typical_step
from workbench.views.timeline_figure import figure_of

PICTURE_TYPE = "image/svg+xml"
MAX_NODES = 10_000
MAX_SPANS = 50_000
MAX_PACKED_BYTES = 1_000_000


def snapshot(kind: Kind, **documents: Unpack[Documents]) -> Snapshot:
    return {"version": SNAPSHOT_VERSION, "kind": kind, "documents": documents}


def snapshot_of(shown: Graph | Trace) -> Snapshot:
    """The whole of a graph, or of a trace with its graph."""
    if isinstance(shown, Graph):
        return snapshot("canvas", graph=graph_document(shown))
    documents = Documents(timeline=timeline_document(shown), ops=ops_document(shown))
    documents["roofline"] = roofline_document(shown, shown.context.ran_here)
    if shown.graph is not None:
        documents["graph"] = graph_document(shown.graph, shown.devices, spans=shown.spans)
    documents["findings"] = findings_document(shown.findings(), shown)
    return snapshot("trace", **documents)


def graph_mimebundle(graph: Graph) -> dict[str, Any]:
    """What a graph shows in a notebook cell."""
    plain = {"text/plain": repr(graph)}
    return plain | saved_forms(snapshot_of(graph)) if len(graph) else plain


def trace_mimebundle(trace: Trace) -> dict[str, Any]:
    """What a trace shows in a notebook cell. Without our extension, plotly's lets it zoom."""
    plain = {"text/plain": repr(trace)}
    if not trace.spans:
        return plain
    whole = snapshot_of(trace)
    return plotly_output(figure_of(whole["documents"]["timeline"])) | plain | saved_forms(whole)


def saved_forms(whole: Snapshot, model: str | None = None) -> dict[str, Any]:
    """A snapshot and its picture, by MIME type. `model` is the id of the widget, if any."""
    stored = Stored(
        version=SNAPSHOT_VERSION, kind=whole["kind"], model=model, packed=_fitted(whole)
    )
    return {MIME_TYPE: stored, PICTURE_TYPE: picture(whole)}


def _fitted(whole: Snapshot) -> str:
    """The snapshot as gzipped JSON in base64, with as much as fits.

    As plain JSON it would be thirty times the size, since a notebook gives each number a line.
    """
    nodes, spans = MAX_NODES, MAX_SPANS
    while nodes:
        text = as_json(_trimmed(whole, nodes, spans))
        if len(text) <= MAX_UNPACKED_BYTES and len(packed := _pack(text)) <= MAX_PACKED_BYTES:
            return packed
        nodes, spans = nodes // 4, spans // 4
    note = "This output was too large to save. Run its cell again to see it."
    return _pack(as_json(snapshot(whole["kind"]) | {"omitted": [note]}))


def _pack(text: str) -> str:
    packed = gzip.compress(text.encode(), 5, mtime=0)  # with no time in it, so that it repeats
    return base64.b64encode(packed).decode()


def _trimmed(whole: Snapshot, most_nodes: int, most_spans: int) -> Snapshot:
    """The snapshot within these limits. Its `omitted` has a sentence for each cut."""
    documents, omitted = whole["documents"].copy(), list(whole.get("omitted", ()))
    if "graph" in documents and (total := len(documents["graph"]["nodes"])) > most_nodes:
        documents["graph"] = _first_nodes(documents["graph"], most_nodes)
        omitted.append(f"Only the first {most_nodes:,} of {total:,} nodes were saved.")
    if "timeline" in documents and len(documents["timeline"]["spans"]["start"]) > most_spans:
        kept, note = _choose_spans(documents["timeline"], most_spans)
        documents["timeline"] = _with_spans(documents["timeline"], kept)
        omitted.append(note)
    if "ops" in documents and most_spans < MAX_SPANS // 4:  # the timeline matters more
        del documents["ops"]
        documents.pop("roofline", None)
        omitted.append("The Ops tab was too large to save.")
    return whole | {"documents": documents, "omitted": omitted}


def _first_nodes(graph: GraphDocument, most: int) -> GraphDocument:
    """Nodes are in topological order, so the first ones still have their inputs."""
    nodes = graph["nodes"][:most]
    names = {node["name"] for node in nodes}
    edges = [edge for edge in graph["edges"] if {edge["source"], edge["target"]} <= names]
    return graph | {"nodes": nodes, "edges": edges}


def _choose_spans(timeline: TimelineDocument, most: int) -> tuple[list[int], str]:
    """The last steps that fit whole, or if none does, the longest spans."""
    steps, durations = timeline["spans"]["step"], timeline["spans"]["duration"]
    sizes, whole, room = Counter(steps), set(), most
    for step in reversed(sizes):
        if (room := room - sizes[step]) < 0:
            break
        whole.add(step)
    if whole:
        kept = [index for index, step in enumerate(steps) if step in whole]
        return kept, f"Only the last {len(whole):,} of {len(sizes):,} steps were saved."
    kept = sorted(nlargest(most, range(len(steps)), key=durations.__getitem__))
    return kept, f"Only the longest {most:,} of {len(steps):,} spans were saved."


def _with_spans(timeline: TimelineDocument, kept: list[int]) -> TimelineDocument:
    """Only these spans, and the activities, names, steps and memory that they refer to."""
    columns: Any = timeline["spans"]
    spans: Any = {name: [column[i] for i in kept] for name, column in columns.items()}
    numbers = set(spans["step"])
    steps = [step for step in timeline["steps"] if step["step"] in numbers]
    typical = typical_step([StepExtent(**step) for step in steps])
    part: TimelineDocument = {**timeline, "spans": spans, "steps": steps, "typical": typical}
    spans["activity"], part["activities"] = _renumbered(spans["activity"], timeline["activities"])
    spans["name"], part["names"] = _renumbered(spans["name"], timeline["names"])
    if "memory" in timeline:
        curves = [curve for curve in timeline["memory"]["curves"] if curve["step"] in numbers]
        places, peaks = _renumbered([c["peak"] for c in curves], timeline["memory"]["peaks"])
        curves = [curve | {"peak": at} for curve, at in zip(curves, places, strict=True)]
        part["memory"] = {"curves": curves, "peaks": peaks}
    return part


def _renumbered(indices: list[int], table: list[Any]) -> tuple[list[int], list[Any]]:
    """
    >>> _renumbered([2, 0, 2], ["a", "b", "c"])
    ([0, 1, 0], ['c', 'a'])
    """
    places: dict[int, int] = {}
    return [places.setdefault(i, len(places)) for i in indices], [table[i] for i in places]
