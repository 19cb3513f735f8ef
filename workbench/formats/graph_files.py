"""Graph files: telling their kinds apart, and reading and writing their bytes."""

import os
import re
from pathlib import Path
from typing import Any

from google.protobuf import text_format
from google.protobuf.message import DecodeError, EncodeError

from workbench.base.files import as_path, write_atomically
from workbench.errors import (
    InvalidArgumentError,
    NotFoundError,
    PermissionDeniedError,
    ResourceExhaustedError,
    WorkbenchError,
)
from workbench.formats.graphdef.reader import MAX_CONSTANT_BYTES, from_graph_def
from workbench.formats.graphdef.writer import to_graph_def
from workbench.formats.protobuf import check_records, parse_text
from workbench.formats.reading import out_of_memory_explained
from workbench.formats.wire.graph_pb2 import GraphDef
from workbench.formats.wire.saved_model_pb2 import MetaGraphDef, SavedModel
from workbench.graph.graph import Graph
from workbench.ir.node import constant_bytes

MAX_FILE_BYTES = 2**31 - 1  # protobuf's own limit

_KINDS: tuple[Any, ...] = (GraphDef, MetaGraphDef, SavedModel)
_FIRST_FIELD = re.compile(rb"(?:\s|#[^\n]*+)*+(\w+)\s*[:{<]")
_BINARY = re.compile(rb"[\x00-\x08\x0e-\x1f]")
_BESIDE_THE_GRAPH = re.compile(r'no field named "(object_graph_def|any_info|any_list|type_spec)"')
_WHAT_LOADS = "load_graph reads a GraphDef (.pb or .pbtxt), a .meta file or a SavedModel."
_OTHER_KINDS = {
    b"\x1f\x8b": "gzip data. Unpack it first",
    b"\xff\xfe": "UTF-16 text. Save it as UTF-8",
    b"PK": "a zip archive, such as .npz, .keras or .pt",
    b"\x89HDF": "an HDF5 file",
    b"\x93NUMPY": "a NumPy array",
    b"{": "JSON. If it is a trace, use load_trace",
    b"[": "JSON. If it is a trace, use load_trace",
    b"<": "a web page or XML. If it was downloaded, fetch the raw file",
    b"version https://git-lfs": "a Git LFS pointer. Run `git lfs pull`",
}


def load_graph(path: str | os.PathLike[str]) -> Graph:
    """The graph in a GraphDef (binary or text), a `.meta` file, or a SavedModel or its folder.

    The content decides the kind, whatever the file is called. Nodes that cannot run are loaded
    too, and a step that needs them says why. No code is run.

    >>> path = getfixture("tmp_path") / "double.pbtxt"
    >>> with wb.Graph() as g:
    ...     _ = wb.identity(wb.placeholder("int32", name="x") * 2, name="y")
    >>> g.save(path)
    >>> int(wb.Session(wb.load_graph(path)).run("y", {"x": 21}))
    42
    """
    try:
        with out_of_memory_explained():
            return from_graph_def(parse_graph_file(_read(as_path(path)))[0])
    except WorkbenchError as error:
        raise type(error)(f"Cannot load {path}. {error.message}") from None


def save_graph(graph: Graph, path: str | os.PathLike[str]) -> None:
    suffix = as_path(path).suffix.lower()
    if suffix not in (".pb", ".pbtxt", ".txt"):
        raise InvalidArgumentError(f"Cannot save {path}: end it in .pb, or for text, in .pbtxt.")
    write_atomically(path, graph_file_content(graph, text=suffix != ".pb", name=str(path)))


@out_of_memory_explained()
def graph_file_content(graph: Graph, *, text: bool, name: str = "this graph") -> bytes:
    """A GraphDef, as text or binary. An error speaks of it by `name`."""
    too_large = ResourceExhaustedError(
        f"Cannot save {name}: a graph file holds under 2 GiB. Make large constants placeholders, "
        "and feed them."
    )
    if constant_bytes(graph) > MAX_CONSTANT_BYTES:
        raise too_large
    message = to_graph_def(graph)
    try:
        content = message.SerializeToString(deterministic=True)
    except (EncodeError, ValueError):
        raise too_large from None
    if text:
        if _has_undeclared_fields(message):
            raise InvalidArgumentError(
                f"Cannot save {name}: the graph's file had fields that we know only by number, "
                "and text would lose them. Save it as .pb."
            )
        content = text_format.MessageToString(message).encode()
    if len(content) > MAX_FILE_BYTES:
        raise too_large
    return content


def parse_graph_file(content: bytes) -> tuple[GraphDef, str, bool]:
    """The graph, the name of the kind of message that held it, and whether that was text."""
    text = content.removeprefix(b"\xef\xbb\xbf")
    if not text.strip():
        raise InvalidArgumentError("It is empty. Save or copy it again.")
    if not _BINARY.search(text[:4096]) and (first := _FIRST_FIELD.match(text)):
        for kind in _KINDS:
            if first[1].decode() in kind.DESCRIPTOR.fields_by_name:
                return _inner(_parse_text(text, kind)), kind.DESCRIPTOR.name, True
    # Binary messages do not say what they are, and one kind often parses as another.
    parsed = False
    for kind in _KINDS:
        check_records(content, kind)
        try:
            message = _inner(kind.FromString(content))
        except (DecodeError, InvalidArgumentError):
            continue
        parsed = True
        if _looks_like_a_graph(message):
            return message, kind.DESCRIPTOR.name, False
    for start, what in _OTHER_KINDS.items():
        if text.lstrip().startswith(start):
            raise InvalidArgumentError(f"It is {what}. {_WHAT_LOADS}")
    if not parsed and content[:1] in b"\x08\x0a\x12":
        raise InvalidArgumentError(
            f"It is cut short, damaged, or not a graph. Save or copy it again. {_WHAT_LOADS}"
        )
    raise InvalidArgumentError(f"It is not a graph. {_WHAT_LOADS}")


def _parse_text(text: bytes, kind: Any) -> Any:
    try:
        source = text.decode()
        try:
            return parse_text(source, kind())
        except text_format.ParseError as error:
            if kind is GraphDef or not _BESIDE_THE_GRAPH.search(str(error)):
                raise
            return parse_text(source, kind(), lenient=True)
    except text_format.ParseError as error:
        line = error.GetLine() or source.count("\n") + 1
        problem = re.sub(r"^\d+:\d+ : ('.*': )?|workbench\.wire\.", "", str(error))[:200]
        at_end = line >= source.rstrip().count("\n") + 1
        fix = "The file ends there, so it may be cut short." if at_end else "Correct that line."
        raise InvalidArgumentError(f"Line {line}: {problem.rstrip('.')}. {fix}") from None
    except (RecursionError, ValueError) as error:
        raise InvalidArgumentError(f"Its text is damaged: {str(error)[:200]}.") from None


def _inner(message: Any) -> GraphDef:
    """Of a SavedModel's graphs, the one for serving, or else the first."""
    if isinstance(message, SavedModel):
        graphs = sorted(message.meta_graphs, key=lambda m: "serve" not in m.meta_info_def.tags)
        message = graphs[0] if graphs else MetaGraphDef()
    if isinstance(message, GraphDef):
        return message
    if not message.HasField("graph_def"):
        raise InvalidArgumentError("It holds no graph, so it may be cut short. Export it again.")
    return message.graph_def  # type: ignore[no-any-return]


def _looks_like_a_graph(message: GraphDef) -> bool:
    if message.node:
        named = all(node.name and node.op for node in message.node)
        return named and any(node.op.isprintable() for node in message.node)
    return message.HasField("versions") and not _has_undeclared_fields(message)


def _has_undeclared_fields(message: GraphDef) -> bool:
    declared = GraphDef()
    declared.CopyFrom(message)
    declared.DiscardUnknownFields()
    return declared.ByteSize() != message.ByteSize()


def _read(path: Path) -> bytes:
    try:
        if path.is_dir():
            inside = [path / "saved_model.pb", path / "saved_model.pbtxt"]
            if not any(map(Path.is_file, inside)):
                raise NotFoundError("It is a folder with no saved_model.pb in it. Name a file.")
            path = next(filter(Path.is_file, inside))
        if path.stat().st_size > MAX_FILE_BYTES:
            raise ResourceExhaustedError("It is over 2 GiB, which no graph file can be.")
        if not path.is_file():
            raise InvalidArgumentError("It is not a regular file. Save it as one first.")
        return path.read_bytes()
    except FileNotFoundError:
        raise NotFoundError("There is no such file. Check the path.") from None
    except PermissionError:
        raise PermissionDeniedError("It may not be read. Check its permissions.") from None
    except (OSError, ValueError) as error:
        raise InvalidArgumentError(f"It cannot be read: {error}.") from None
