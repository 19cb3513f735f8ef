"""How much of a huge graph or trace a notebook keeps, and the words for what it leaves out."""

from collections import Counter
from heapq import nlargest

from workbench.views.document import Document
from workbench.views.memory import memory_in

MAX_NODES = 10_000
MAX_SPANS = 50_000


def trimmed(snapshot: Document, most_nodes: int, most_spans: int) -> Document:
    """The snapshot within these limits. Its `omitted` has a sentence for each cut."""
    documents, omitted = dict(snapshot["documents"]), list(snapshot.get("omitted", ()))
    if "graph" in documents and (total := len(documents["graph"]["nodes"])) > most_nodes:
        documents["graph"] = _first_nodes(documents["graph"], most_nodes)
        omitted.append(f"Only the first {most_nodes:,} of {total:,} nodes were saved.")
    if "timeline" in documents and len(documents["timeline"]["spans"]["start"]) > most_spans:
        kept, note = _choose_spans(documents["timeline"], most_spans)
        documents["timeline"] = _with_spans(documents["timeline"], kept)
        omitted.append(note)
    return snapshot | {"documents": documents, "omitted": omitted}


def without_ops(snapshot: Document) -> Document:
    """The snapshot without the Ops tab's table and roofline."""
    documents, omitted = snapshot["documents"], snapshot.get("omitted", ())
    if "ops" not in documents:
        return snapshot
    return snapshot | {
        "documents": {k: v for k, v in documents.items() if k not in ("ops", "roofline")},
        "omitted": [*omitted, "The Ops tab was too large to save."],
    }


def _first_nodes(graph: Document, most: int) -> Document:
    """Nodes are in topological order, so the first ones still have their inputs."""
    nodes = graph["nodes"][:most]
    names = {node["name"] for node in nodes}
    edges = [edge for edge in graph["edges"] if {edge["source"], edge["target"]} <= names]
    return graph | {"nodes": nodes, "edges": edges}


def _choose_spans(timeline: Document, most: int) -> tuple[list[int], str]:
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


def _with_spans(timeline: Document, kept: list[int]) -> Document:
    spans = {name: [column[i] for i in kept] for name, column in timeline["spans"].items()}
    tables = {}
    for column, table in (("activity", "activities"), ("name", "names")):
        places: dict[int, int] = {}
        spans[column] = [places.setdefault(old, len(places)) for old in spans[column]]
        tables[table] = [timeline[table][old] for old in places]
    steps = set(spans["step"])
    extents = [extent for extent in timeline["steps"] if extent["step"] in steps]
    if "memory" in timeline:
        timeline = timeline | {"memory": memory_in(timeline["memory"], steps)}
    return timeline | tables | {"spans": spans, "steps": extents}
