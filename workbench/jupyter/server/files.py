"""Opened files: what each holds, whether saving over it would lose anything, and its editor."""

import re
import secrets
import threading
from base64 import b64encode
from typing import Any

from workbench.base.cache import BoundedCache
from workbench.errors import (
    FailedPreconditionError,
    InvalidArgumentError,
    NotFoundError,
    ResourceExhaustedError,
    WorkbenchError,
)
from workbench.formats.graph_files import graph_file_content, parse_graph_file
from workbench.formats.graphdef.reader import from_graph_def
from workbench.formats.traces import parse_trace
from workbench.graph.graph import Graph
from workbench.ir.node import constant_bytes
from workbench.jupyter.editor import Editor
from workbench.jupyter.editor.palette import palette_document
from workbench.views.documents.snapshots import Documents, EditorAnswer, FileEditing, ViewedFile
from workbench.views.graph import graph_document
from workbench.views.outputs import snapshot_of

MAX_EDITORS = 16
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


def view_file(path: str, content: bytes, writable: bool) -> ViewedFile:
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
    editing = FileEditing(how="as a copy" if why else "in place", why=why)
    if file.too_large:
        editing = FileEditing(how="not at all", why=_TOO_LARGE)
    summary = f"{file.kind}, {_count(len(file.graph), 'node')}"
    return {"snapshot": snapshot_of(file.graph), "summary": summary, "editing": editing}


def _view_trace(content: bytes) -> ViewedFile:
    trace = parse_trace(content)
    summary = f"Trace, {_count(len(trace.spans), 'span')}"
    return {"snapshot": snapshot_of(trace), "summary": summary, "editing": None}


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


class _FileEditor:
    def __init__(self, file: GraphFile) -> None:
        self._file, self._editor = file, Editor(file.graph)
        self._lock = threading.Lock()

    def documents(self) -> Documents:
        return {"graph": graph_document(self._file.graph), "editor": self._editor.document()}

    def obey(self, command: dict[str, Any]) -> EditorAnswer:
        with self._lock:
            match command:
                case {"type": "palette"}:
                    return {"documents": {"palette": palette_document()}}
                case {"type": "form", "node": str() | None as node}:
                    self._editor.show_form(node)
                case {"type": "edit", "edit": dict(edit)}:
                    before = self._file.graph.store.snapshot()
                    if self._editor.apply(edit) and self._file.graph.store.snapshot() != before:
                        content = b64encode(self._file.content()).decode()
                        return {"documents": self.documents(), "content": content}
                case _:
                    raise InvalidArgumentError("That is no editor's command. Reload the page.")
            return {"documents": {"editor": self._editor.document()}}


class Editors:
    """The open editors, by secret keys.

    The page holds each file's bytes, so forgetting the least recently used costs only its history.
    """

    def __init__(self) -> None:
        self._open = BoundedCache[str, _FileEditor](MAX_EDITORS)
        self._lock = threading.Lock()

    def open(self, path: str, content: bytes) -> dict[str, Any]:
        file = GraphFile(path, content)
        file.require_editable()
        key, editor = secrets.token_hex(16), _FileEditor(file)
        with self._lock:
            self._open[key] = editor
        return {"key": key, "documents": editor.documents()}

    def obey(self, key: str, command: dict[str, Any]) -> EditorAnswer:
        with self._lock:
            if key not in self._open:
                raise NotFoundError("The server has closed this editor. Open the file again.")
            editor = self._open[key] = self._open.pop(key)
        return editor.obey(command)

    def close(self, key: str) -> None:
        with self._lock:
            self._open.pop(key, None)
