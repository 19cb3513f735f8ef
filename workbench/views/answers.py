"""What a Workbench draws only when asked, drawn ahead for a snapshot, where nobody can answer."""

from collections.abc import Collection, Iterator, Sequence

from workbench.graph.graph import Graph
from workbench.ir.device_names import DeviceInfo
from workbench.runtime.explanation import Explanation
from workbench.views.code import code_document
from workbench.views.documents.graphs import Form
from workbench.views.documents.snapshots import Answer, Snapshot
from workbench.views.passes import passes_document

MAX_NODES = 300  # every pass has a drawing of its own, and each change draws them all again
MAX_CLUSTERS = 8
LONGEST_LISTING = 100_000  # characters; a graph's Python holds its constants


def with_answers(
    snapshot: Snapshot,
    graph: Graph,
    devices: Sequence[DeviceInfo],
    explanation: Explanation | None,
    taken: Collection[str],
) -> Snapshot:
    """A Workbench's snapshot, at rest, with its Passes and Code tabs filled in."""
    documents = snapshot["documents"].copy()
    documents.pop("editor", None)
    documents["progress"] = documents["progress"] | {"running": False}
    if len(graph) > MAX_NODES:
        documents["passes"] = passes_document()
        documents["code"] = code_document() | {"planned": explanation is not None}
        note = f"The Passes and Code tabs are saved only up to {MAX_NODES} nodes."
        return snapshot | {"documents": documents, "omitted": [note]}
    documents["passes"] = passes_document(graph, devices, explanation)
    answers: list[Answer] = []
    for name in (stage["name"] for stage in documents["passes"]["stages"]):
        shown = passes_document(graph, devices, explanation, name)
        answers.append({"ask": {"type": "passes", "stage": name}, "document": shown})
    answers += _listings(graph, explanation, taken)
    documents["code"] = code_document(explanation) | {"shown": None}
    return snapshot | {"documents": documents, "answers": answers}


def _listings(
    graph: Graph, explanation: Explanation | None, taken: Collection[str]
) -> Iterator[Answer]:
    """LLVM IR, assembly and CUDA are left out, since making them means compiling."""
    wanted: list[tuple[str | None, Form]] = [(None, "graph")]
    if explanation is not None:
        wanted += [(None, "python")]
        wanted += [(code.name, "loops") for code in explanation.clusters[:MAX_CLUSTERS]]
    for cluster, form in wanted:
        listing = code_document(explanation, cluster, form, graph=graph, taken=taken)
        if listing["shown"] and len(listing["shown"]["text"]) <= LONGEST_LISTING:
            yield {"ask": {"type": "code", "cluster": cluster, "form": form}, "document": listing}
