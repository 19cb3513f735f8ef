"""A graph as the Python that a person would have written to build it.

buildable    sets aside the nodes that no builder can make
calls        finds which nodes each call made
spellings    proposes ways to write a call, and `choosing` tries them out
statements   nests calls in expressions, and puts them in `with` blocks
"""

from collections.abc import Collection

import numpy as np

from workbench.base.units import format_bytes
from workbench.errors import ResourceExhaustedError
from workbench.formats.python_source.buildable import buildable
from workbench.formats.python_source.calls import Calls
from workbench.formats.python_source.code import INDENT
from workbench.formats.python_source.identifiers import Identifiers
from workbench.formats.python_source.literals import is_packed
from workbench.formats.python_source.statements import Statements
from workbench.formats.reading import out_of_memory_explained
from workbench.graph.graph import Graph

MAX_PACKED_BYTES = 16 * 2**20
"""For all the large constants together, but those that a formula gives."""


@out_of_memory_explained()
def to_python(
    graph: Graph, max_packed_bytes: int = MAX_PACKED_BYTES, taken: Collection[str] = ()
) -> str:
    """Source that binds `graph`, or another name if that is among the `taken`, which it leaves.

    >>> with wb.Graph() as g:
    ...     x = wb.placeholder("float32", (2, 1), name="x")
    ...     unit = x / np.sqrt(np.sum(x * x))
    >>> print(g.to_python())
    import numpy as np
    import workbench as wb
    <BLANKLINE>
    with wb.Graph() as graph:
        x = wb.placeholder("float32", (2, 1), name="x")
        quotient = x / np.sqrt(np.sum(x * x))
    <BLANKLINE>
    """
    nodes, remarks = buildable(graph.store.snapshot())
    values = [node.attrs["value"] for node in nodes.values() if node.op == "Const"]
    _check_size(values, max_packed_bytes)
    finder = Calls(nodes)
    calls = finder.find()
    identifiers = Identifiers(calls, taken)
    body = Statements(nodes, identifiers, finder.uses)
    for call in calls:
        body.add(call, remarks.get(call.first, ()))
    body.flush()
    body.remark(remarks.get(None, ()))
    text = "\n".join(body.lines if calls else [*body.lines, f"{INDENT}pass"])
    return f"{_imports(text)}\n\nwith wb.Graph() as {identifiers.graph}:\n{text}\n"


def _check_size(values: list[np.ndarray], limit: int) -> None:
    if sum(value.nbytes for value in values) <= limit:
        return
    if (total := sum(value.nbytes for value in values if is_packed(value))) > limit:
        raise ResourceExhaustedError(
            f"The graph's constants take {format_bytes(total)}, and source code holds at most "
            f"{format_bytes(limit)}. Write it to a file with graph.save(path)."
        )


def _imports(text: str) -> str:
    standard = "".join(f"import {name}\n" for name in ("base64", "zlib") if f"{name}." in text)
    numpy = "import numpy as np\n" * ("np." in text)
    return standard + "\n" * bool(standard) + numpy + "import workbench as wb"
