"""The readers and the writer, for bytes: a contents manager need not keep its files on a disk."""

import tempfile
from pathlib import Path

from workbench.errors import WorkbenchError
from workbench.formats import graph_files
from workbench.formats.traces import load_trace
from workbench.formats.wire.graph_pb2 import GraphDef
from workbench.graph.graph import Graph
from workbench.trace.trace import Trace


def parse_graph_file(content: bytes) -> tuple[GraphDef, str, bool]:
    """The graph, the kind of message that held it, and whether that was text."""
    message, text = graph_files.parse_graph_def(content), content.removeprefix(b"\xef\xbb\xbf")
    first = not graph_files._BINARY.search(text[:4096]) and graph_files._FIRST_FIELD.match(text)
    for kind in graph_files._KINDS:
        if first and first[1].decode() in kind.DESCRIPTOR.fields_by_name:
            return message, kind.DESCRIPTOR.name, True
    for kind in graph_files._KINDS:
        try:
            if graph_files._inner(kind.FromString(content)) == message:
                return message, kind.DESCRIPTOR.name, False
        except (graph_files.DecodeError, WorkbenchError):
            continue
    raise AssertionError("one of the kinds gave the graph")


def graph_file_content(graph: Graph, *, text: bool) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        graph.save(path := Path(folder, "graph.pbtxt" if text else "graph.pb"))
        return path.read_bytes()


def parse_trace(content: bytes) -> Trace:
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "It")).write_bytes(content)
        try:
            return load_trace(path)
        except WorkbenchError as error:
            raise type(error)(error.message.removeprefix("It: ")) from None
