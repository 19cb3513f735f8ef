"""The editors of the graph files that are open. The page holds each file's bytes, and can make its
editor again from them, so forgetting one costs only its undo history."""

import secrets
import threading
from base64 import b64encode

from workbench.errors import InvalidArgumentError, NotFoundError
from workbench.jupyter.editor import Editor, palette_document
from workbench.jupyter.server.files import GraphFile
from workbench.views.document import Document
from workbench.views.graph import graph_document

MAX_EDITORS = 16


class _FileEditor:
    def __init__(self, file: GraphFile) -> None:
        self._file, self._editor = file, Editor(file.graph)
        self._lock = threading.Lock()

    def documents(self) -> Document:
        graph = graph_document(self._file.graph)
        return {"graph": graph, "editor": self._editor.document()}

    def obey(self, command: Document) -> Document:
        """The `EditorAnswer` of `extension/src/lab/server.ts`."""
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
    """By secret keys, the least recently used first."""

    def __init__(self) -> None:
        self._open: dict[str, _FileEditor] = {}
        self._lock = threading.Lock()

    def open(self, path: str, content: bytes) -> Document:
        file = GraphFile(path, content)
        file.require_editable()
        key, editor = secrets.token_hex(16), _FileEditor(file)
        with self._lock:
            self._open[key] = editor
            while len(self._open) > MAX_EDITORS:
                del self._open[next(iter(self._open))]
        return {"key": key, "documents": editor.documents()}

    def obey(self, key: str, command: Document) -> Document:
        with self._lock:
            if key not in self._open:
                raise NotFoundError("The server has closed this editor. Open the file again.")
            editor = self._open[key] = self._open.pop(key)
        return editor.obey(command)

    def close(self, key: str) -> None:
        with self._lock:
            self._open.pop(key, None)
