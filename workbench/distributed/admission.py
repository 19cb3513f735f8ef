"""Which nodes CreateSession and ExtendSession accept.

What is wrong is refused at once, as TensorFlow does. What is right but that we cannot run, such
as a Saver's ops, is kept: a client always sends its whole graph, and only a step that needs such
a node has to fail.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache
from importlib import resources
from typing import TypeAlias

from workbench.distributed.values import check_size
from workbench.errors import InvalidArgumentError, NotFoundError, UnimplementedError
from workbench.formats.graphdef.attr_values import declared_bytes
from workbench.formats.graphdef.reader import read_nodes
from workbench.formats.wire.graph_pb2 import GraphDef
from workbench.graph.graph import Graph
from workbench.ir.device_names import DeviceInfo, as_request, parse_device
from workbench.ir.node import UNKNOWN_OP, Node

ReadAdditions: TypeAlias = Callable[[GraphDef, Mapping[str, Node]], dict[str, Node]]


def admit(
    message: GraphDef,
    graph: Graph,
    devices: Sequence[DeviceInfo],
    soft_placement: bool,
    limit: int,
    read: ReadAdditions | None = None,
) -> None:
    """Add all of `message`'s nodes to `graph`, or none. One thread at a time may call this.

    With `read`, only their size is checked here.
    """
    sizes = (declared_bytes(node.attr[key]) for node in message.node for key in node.attr)
    check_size("constants", sizes, limit)
    added = (read or read_nodes)(message, graph.store.snapshot())
    if read is None:
        functions = {function.signature.name for function in message.library.function}
        for node in added.values():
            _check_node(node, functions, graph)
        _check_devices(added.values(), devices, soft_placement)
    graph.store.build(graph.store.become, (graph.store.snapshot() | added).values())


def _check_node(node: Node, functions: set[str], graph: Graph) -> None:
    if node.obstacle == UNKNOWN_OP and node.op not in functions and node.op not in foreign_ops():
        # It may call a function that came with an earlier part of the graph.
        functions |= {earlier.op for earlier in graph if earlier.obstacle == UNKNOWN_OP}
        if node.op not in functions:
            raise NotFoundError(
                f"{node.name!r} needs the op {node.op!r}, which neither this server nor "
                "TensorFlow 2.22 has. Check its spelling.",
                node=node.name,
            )
    if node.obstacle and node.obstacle.error is not UnimplementedError:
        raise node.obstacle.error(f"{node.op} {node.name!r} {node.obstacle.reason}", node=node.name)


def _check_devices(nodes: Iterable[Node], devices: Sequence[DeviceInfo], soft: bool) -> None:
    for name, node in {node.device: node for node in nodes}.items():
        request = as_request(name).on_any_device() if soft else as_request(name)
        if not any(request.agrees_with(parse_device(device)) for device in devices):
            raise InvalidArgumentError(
                f"{node.op} {node.name!r} cannot run on {name}. The devices are "
                f"{', '.join(devices)}. Move the node"
                + ("." if soft else ", or set allow_soft_placement."),
                node=node.name,
            )


@cache
def foreign_ops() -> frozenset[str]:
    """The names in `tf.raw_ops`, which tell an op that we lack from a mistake."""
    listing = resources.files("workbench.distributed").joinpath("tensorflow_ops.txt").read_text()
    return frozenset(listing.split())
