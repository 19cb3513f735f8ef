"""What an opened file holds, and whether saving its graph over it would lose anything."""

import re

from workbench.errors import (
    FailedPreconditionError,
    InvalidArgumentError,
    ResourceExhaustedError,
    WorkbenchError,
)
from workbench.formats.graph_files import graph_file_content, parse_graph_file
from workbench.formats.graphdef.reader import from_graph_def
from workbench.formats.traces import parse_trace
from workbench.graph.graph import Graph
from workbench.ir.node import constant_bytes
from workbench.views.document import Document
from workbench.views.outputs import snapshot_of

MAX_EDITED_BYTES = 10_000_000
"""Each edit writes the whole file anew, and sends it to the browser."""

_TOO_LARGE = (
    f"A graph of over {MAX_EDITED_BYTES // 10**6} MB is edited in a notebook, with wb.Workbench."
)
_HEADER = re.compile(rb"(?:\xef\xbb\xbf)?(?:\s*+#[^\n]*+\n)*+\s*+")
_BEFORE_A_COMMENT = re.compile(rb"""(?:[^"'#]++|"(?:[^"\\]++|\\.)*+"|'(?:[^'\\]++|\\.)*+')*+#""")


class GraphFile:
    """A graph, and how its file was written. An empty file is an empty graph, to be built on.

    >>> file = GraphFile("a.pbtxt", b'# Mine.\\nnode { name: "a" op: "NoOp" }')
    >>> file.loss, file.content()[:14]
    ('', b'# Mine.\\nnode {')
    >>> GraphFile("a.pbtxt", b'node { name: "a" op: "NoOp" }  # Mine.').loss
    'Saving would lose the comments between its nodes.'
    """

    def __init__(self, path: str, content: bytes) -> None:
        self.graph, self.kind, self.text = Graph(), "GraphDef", path.lower().endswith(".pbtxt")
        is_empty = _HEADER.fullmatch(content) if self.text else not content.strip()
        if not is_empty or not path.lower().endswith((".pb", ".pbtxt")):
            message, self.kind, self.text = parse_graph_file(content)
            self.graph = from_graph_def(message)
        header = _HEADER.match(content) if self.text else None
        self._header = header[0] if header else b""
        self._size = len(content)
        self.loss = ""
        """What the file holds besides its graph and the comments at its top, as a sentence."""
        if self.kind != "GraphDef":
            self.loss = "Saving would lose what it holds besides the graph, such as signatures."
        elif self.text and _BEFORE_A_COMMENT.match(content, len(self._header)):
            self.loss = "Saving would lose the comments between its nodes."

    @property
    def too_large(self) -> bool:
        return max(constant_bytes(self.graph), self._size) > MAX_EDITED_BYTES

    def require_editable(self) -> None:
        if self.too_large:
            raise ResourceExhaustedError(_TOO_LARGE)
        if self.loss:
            raise FailedPreconditionError(
                f"This file cannot be edited in place. {self.loss} Double-click it, and choose "
                "Edit a copy."
            )

    def content(self) -> bytes:
        """The graph as it is now: a GraphDef, in text if the file was."""
        if not self.too_large:
            content = self._header + graph_file_content(self.graph, text=self.text)
            if len(content) <= MAX_EDITED_BYTES:
                return content
        raise ResourceExhaustedError(_TOO_LARGE)


def in_the_form_of_its_name(path: str, content: bytes) -> bytes:
    """A graph file's content as text for a .pbtxt and as binary for a .pb, like `Graph.save`."""
    file = GraphFile(path, content)
    file.require_editable()
    text = {"pbtxt": True, "pb": False}.get(path.lower().rpartition(".")[2], file.text)
    return content if text == file.text else graph_file_content(file.graph, text=text)


def view_file(path: str, content: bytes, writable: bool) -> Document:
    """The `ViewedFile` of `extension/src/hosts/file.tsx`."""
    if path.lower().endswith((".json", ".gz")):
        return _view_trace(content)
    try:
        file = GraphFile(path, content)
    except InvalidArgumentError as not_a_graph:
        try:
            return _view_trace(content)  # TensorFlow's RunMetadata is a .pb or a .pbtxt too
        except WorkbenchError:
            raise not_a_graph from None
    why = file.loss or ("" if writable else "It is read-only.")
    how = "as a copy" if why else "in place"
    if file.too_large:
        how, why = "not at all", _TOO_LARGE
    return {
        "snapshot": snapshot_of(file.graph),
        "summary": f"{file.kind}, {_count(len(file.graph), 'node')}",
        "editing": {"how": how, "why": why},
    }


def _view_trace(content: bytes) -> Document:
    trace = parse_trace(content)
    summary = f"Trace, {_count(len(trace.spans), 'span')}"
    return {"snapshot": snapshot_of(trace), "summary": summary, "editing": None}


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"
