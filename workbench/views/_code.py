"""One listing of a step's code as a document: the plan's Python, or a form of one cluster."""

from typing import TYPE_CHECKING

from workbench.views._document import Document, document
from workbench.views._graph import shape_text

if TYPE_CHECKING:
    from workbench.runtime.explanation import Explanation

_MOST_LINES = 5000


def code_document(
    explanation: "Explanation | None" = None, cluster: str | None = None, form: str = "loops"
) -> Document:
    """Only the listing that is asked for is made. Without that `cluster`, it is the plan's."""
    if explanation is None:
        return document(clusters=[], shown=None)
    code = next((code for code in explanation.clusters if code.name == cluster), None)
    if code is None:
        form, text = "python", explanation.source
    else:
        text = code.llvm if form == "llvm" else code.assembly if form == "assembly" else code.loops
    lines = text.splitlines()
    return document(
        clusters=[{"name": other.name, "size": len(other.nodes)} for other in explanation.clusters],
        shown={
            "cluster": code and code.name,
            "form": form,
            "shapes": [shape_text(shape) for shape in (code and code.shapes) or ()],
            "text": "\n".join(lines[:_MOST_LINES]),
            "moreLines": len(lines[_MOST_LINES:]),
        },
    )
