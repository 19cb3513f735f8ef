"""What a cell's output holds, so that it outlives its kernel: a snapshot and a picture.

A snapshot is all that the views need to draw something without Python. Its reader is
`extension/src/hosts/snapshot.ts`, which must go on reading every version that was ever written.
"""

import base64
import gzip
from typing import Any

from workbench.graph.graph import Graph
from workbench.trace.trace import Trace
from workbench.views import timeline_figure
from workbench.views.document import Document, as_json
from workbench.views.findings import findings_document
from workbench.views.graph import graph_document
from workbench.views.limits import MAX_NODES, MAX_SPANS, trimmed, without_ops
from workbench.views.ops import ops_document
from workbench.views.picture import picture
from workbench.views.roofline import roofline_document
from workbench.views.timeline import timeline_document

MIME_TYPE = "application/vnd.dataflow-workbench+json"
PICTURE_TYPE = "image/svg+xml"
VERSION = 1
MAX_PACKED_BYTES = 1_000_000
MAX_UNPACKED_BYTES = 64_000_000  # the reader refuses more


def snapshot(kind: str, **documents: Document) -> Document:
    return {"version": VERSION, "kind": kind, "documents": documents}


def snapshot_of(shown: Graph | Trace) -> Document:
    """The whole of a graph, or of a trace with its graph."""
    if isinstance(shown, Graph):
        return snapshot("canvas", graph=graph_document(shown))
    documents = {"timeline": timeline_document(shown)}
    documents["ops"] = ops_document(shown)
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
    figure = timeline_figure.trace_mimebundle(trace)
    return figure | saved_forms(snapshot_of(trace)) if trace.spans else figure


def saved_forms(whole: Document, model: str | None = None) -> dict[str, Any]:
    """A snapshot and its picture, by MIME type. `model` is the id of the widget, if any."""
    stored = {"version": VERSION, "kind": whole["kind"], "model": model, "packed": _fitted(whole)}
    return {MIME_TYPE: stored, PICTURE_TYPE: picture(whole)}


def _fitted(whole: Document) -> str:
    """The snapshot as gzipped JSON in base64, with as much as fits.

    As plain JSON it would be thirty times the size, since a notebook gives each number a line.
    """
    nodes, spans = MAX_NODES, MAX_SPANS
    while nodes:
        part = trimmed(whole, nodes, spans)
        # From the second cut on, the timeline comes first.
        text = as_json(without_ops(part) if spans < MAX_SPANS // 4 else part)
        if len(text) <= MAX_UNPACKED_BYTES and len(packed := _pack(text)) <= MAX_PACKED_BYTES:
            return packed
        nodes, spans = nodes // 4, spans // 4
    note = "This output was too large to save. Run its cell again to see it."
    return _pack(as_json(snapshot(whole["kind"]) | {"omitted": [note]}))


def _pack(text: str) -> str:
    packed = gzip.compress(text.encode(), 5, mtime=0)  # with no time in it, so that it repeats
    return base64.b64encode(packed).decode()
