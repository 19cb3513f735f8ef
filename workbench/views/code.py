"""One listing as a document: the graph's own Python, the plan's, or a form of one cluster."""

from collections.abc import Collection

from workbench.errors import ResourceExhaustedError
from workbench.formats.python_source import to_python
from workbench.graph.graph import Graph
from workbench.runtime.explanation import Explanation
from workbench.views.documents import VERSION
from workbench.views.documents.graphs import CodeDocument, Form, Listing
from workbench.views.graph import shape_text

_MAX_LINES = 5000
_MAX_NODES = 5000
_MAX_PACKED_BYTES = 2**19


def code_document(
    explanation: Explanation | None = None,
    cluster: str | None = None,
    form: Form = "loops",
    *,
    graph: Graph | None = None,
    taken: Collection[str] = (),
) -> CodeDocument:
    """Only the listing that is asked for is made. Without that `cluster`, it is the plan's.

    The graph's own Python binds none of the names that are `taken`.
    """
    clusters = explanation.clusters if explanation else ()
    shown = refusal = None
    if form == "graph" and graph is not None:
        source, refusal = _source(graph, taken)
        shown = _listing(None, "graph", source)
    elif code := next((code for code in clusters if code.name == cluster), None):
        text = getattr(code, form if form in ("llvm", "assembly", "cuda") else "loops")
        text = _kernels_first(text) if form == "cuda" else text
        shown = _shortened(code.name, form, text)
        shown["shapes"] = [shape_text(shape) for shape in code.shapes or ()]
    elif explanation is not None:
        shown = _shortened(None, "python", explanation.source)
    return CodeDocument(
        version=VERSION,
        clusters=[{"name": code.name, "size": len(code.nodes)} for code in clusters],
        planned=explanation is not None,
        refusal=refusal,
        shown=shown,
    )


def _source(graph: Graph, taken: Collection[str]) -> tuple[str, str | None]:
    """All of it, or else the reason why not: people copy it, and a part is of no use."""
    advice = "Use graph.to_python() or graph.save(path)."
    if len(graph) > _MAX_NODES:
        return "", f"Graphs of over {_MAX_NODES:,} nodes are not listed here. {advice}"
    try:
        return to_python(graph, _MAX_PACKED_BYTES, taken), None
    except ResourceExhaustedError:
        return "", f"This graph's constants are too large to list here. {advice}"


def _kernels_first(source: str) -> str:
    """Every module begins with the same helpers, which would fill the first screen."""
    from workbench.jit.cuda.render import PRELUDE

    if not source.startswith(PRELUDE):
        return source
    kernels = source.removeprefix(PRELUDE)
    return f'#include "prelude.cuh"  // below\n{kernels}\n// prelude.cuh\n\n{PRELUDE}'


def _listing(cluster: str | None, form: Form, text: str, more_lines: int = 0) -> Listing:
    return {"cluster": cluster, "form": form, "shapes": [], "text": text, "moreLines": more_lines}


def _shortened(cluster: str | None, form: Form, text: str) -> Listing:
    lines = text.splitlines()
    return _listing(cluster, form, "\n".join(lines[:_MAX_LINES]), len(lines[_MAX_LINES:]))
