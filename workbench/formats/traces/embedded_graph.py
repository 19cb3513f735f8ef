"""A graph as a string inside a trace file: its binary GraphDef, in base64."""

import base64
import copy
import warnings

from google.protobuf.message import DecodeError

from workbench.errors import InvalidArgumentError, WorkbenchError
from workbench.formats.graphdef.reader import from_graph_def
from workbench.formats.graphdef.writer import to_graph_def
from workbench.formats.protobuf import check_records
from workbench.formats.wire.graph_pb2 import GraphDef
from workbench.graph.graph import Graph
from workbench.ir.node import Node

MAX_CONSTANT_BYTES = 4_000_000
"""For all of a graph's constants together, so that a model's weights do not swamp its trace."""


def embed_graph(graph: Graph) -> str | None:
    """None, with a warning, if the graph cannot be saved: the spans are still worth keeping."""
    try:
        content = to_graph_def(_lightened(graph)).SerializeToString(deterministic=True)
    except WorkbenchError as error:
        warnings.warn(f"The trace is saved without its graph. {error}", stacklevel=5)
        return None
    return base64.b64encode(content).decode()


def embedded_graph(text: str) -> Graph:
    try:
        content = base64.b64decode(text, validate=True)
        check_records(content, GraphDef)
        message = GraphDef.FromString(content)
    except (DecodeError, ValueError, TypeError):
        raise InvalidArgumentError("The graph inside it is damaged. Save it again.") from None
    return from_graph_def(message)


def _lightened(graph: Graph) -> Graph:
    """The smallest constants keep their values. The rest become placeholders of the same shape."""
    light, total = copy.copy(graph), 0
    for node in sorted((node for node in light if node.op == "Const"), key=_size):
        total += _size(node)
        if total > MAX_CONSTANT_BYTES:
            dtype, shape = node.outputs[0]
            light.store.nodes[node.name] = node._replace(
                op="Placeholder", attrs={"dtype": dtype, "shape": shape}, record=None
            )
    return light


def _size(constant: Node) -> int:
    return (constant.outputs[0].nbytes or 0) if constant.outputs else 0
