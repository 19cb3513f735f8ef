"""From a Graph to a GraphDef."""

from collections.abc import Container, Sequence

from workbench.base.collector import collector_paused
from workbench.errors import InvalidArgumentError
from workbench.formats.graphdef import portable
from workbench.formats.graphdef.reader import read_edges
from workbench.formats.graphdef.values import write_attr, write_shape
from workbench.formats.wire.graph_pb2 import GraphDef, NodeDef
from workbench.graph.graph import Graph
from workbench.ir.device_names import full_form
from workbench.ir.node import Node
from workbench.ir.registry import traits

PRODUCER = 27
"""The GraphDef version that we write. In it, an empty Placeholder shape is a scalar's."""


def to_graph_def(graph: Graph) -> GraphDef:
    nodes, file = graph.store.snapshot(), graph.store.file
    message = GraphDef.FromString(file.header) if file else GraphDef()
    if file is None:
        message.versions.producer = PRODUCER
    loaded = [name for name in (file.order if file else ()) if name in nodes and nodes[name].record]
    for name in dict.fromkeys([*loaded, *nodes]):
        node, definition = nodes[name], message.node.add()
        if node.record is None:
            _write_node(node, definition)
        else:
            _update_record(node, node.record, definition)
            if file is None and node.op == "Placeholder" and node.outputs[0].shape is None:
                write_shape(None, definition.attr["shape"].shape)  # its own version is gone
    with collector_paused(len(nodes)):
        portable.adapt(message, nodes, ours=file is None)
    return message


def write_partition(nodes: Sequence[Node], message: GraphDef) -> None:
    """What one device runs, to be read and not to be loaded. Edges from other devices are cut."""
    here = {node.name for node in nodes}
    message.versions.producer = PRODUCER
    for node in nodes:
        controls = tuple(name for name in node.control_inputs if name in here)
        shown = node._replace(control_inputs=controls, made_from=node.origins)
        _write_node(shown, message.node.add())


def _write_node(node: Node, definition: NodeDef) -> None:
    definition.name, definition.op, definition.device = node.name, node.op, node.device
    definition.input.extend(node.inputs)
    _write_attrs(node, node.attrs, definition)


def _write_attrs(node: Node, keys: Container[str], definition: NodeDef) -> None:
    declared = traits(node.op).attrs
    for key, value in node.attrs.items():
        if key in portable.OWN_ATTRS or key not in keys:
            continue
        try:
            write_attr(value, declared.get(key), definition.attr[key])
        except (KeyError, TypeError, ValueError) as error:
            if not traits(node.op).is_runtime and node.made_from is None:
                raise InvalidArgumentError(
                    f"The attr {key!r} of {node.name!r} cannot be saved: {error}. Use numbers, "
                    "strings, dtypes, arrays, or lists of one of these.",
                    node=node.name,
                ) from None
            definition.attr[key].s = str(value).encode()  # a pass's own note, only to be read


def _update_record(node: Node, record: bytes, definition: NodeDef) -> None:
    """Write a loaded node. What has not changed stays as its file spelled it."""
    definition.MergeFromString(record)
    definition.name = node.name
    if full_form(definition.device) != node.device:
        definition.device = node.device
    if read_edges(node.name, definition.input) != (node.data_inputs, node.control_inputs):
        definition.input[:] = node.inputs
    for key in node.outdated:
        definition.attr.pop(key, None)
    _write_attrs(node, node.outdated, definition)
