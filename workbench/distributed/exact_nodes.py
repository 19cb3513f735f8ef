"""Our own client's nodes in a GraphDef, just as they are in memory.

A saved GraphDef is adapted so that TensorFlow can read it. Between our client and our server
nothing is: each NodeDef has its name, op, inputs and device, and one attr that holds all the rest.
The server still works out each node's outputs for itself, since compiled code relies on them.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from types import MappingProxyType
from typing import Any

import numpy as np
from google.protobuf.message import DecodeError

from workbench.distributed.packing import pack, unpack
from workbench.errors import InvalidArgumentError, WorkbenchError
from workbench.formats.graphdef import wiring
from workbench.formats.wire.graph_pb2 import GraphDef, NodeDef
from workbench.formats.wire.workbench_pb2 import Packed
from workbench.ir.attrs import read_private
from workbench.ir.dtypes import Array, ForeignDType
from workbench.ir.inference import infer
from workbench.ir.node import UNKNOWN_OP, Node, Obstacle, TensorSpec, predecessors, producer
from workbench.ir.registry import OPS
from workbench.ops.plumbing import RUNTIME_OPS

_REST = "_workbench_node"
_SET_BY_PASSES = ("_in_place", "_scoped_allocator", "_cluster")
_WORTH_FINDING = 1024  # bytes. A smaller array is sent again


def array_places(nodes: Mapping[str, Node]) -> dict[int, tuple[str, str]]:
    """For the `id` of each large array, a node and an attr that hold it."""
    return {
        id(value): (name, key)
        for name, node in nodes.items()
        for key, value in node.attrs.items()
        if isinstance(value, np.ndarray) and value.nbytes >= _WORTH_FINDING
    }


def node_writer(sent: Mapping[str, Node]) -> Callable[[Node, NodeDef], None]:
    """Large arrays that the server has in `sent` are only referred to."""
    places = array_places(sent)

    def held(name: str, array: Array) -> tuple[str, str] | None:
        if id(array) not in places and name in sent and array.nbytes >= _WORTH_FINDING:
            for key, value in sent[name].attrs.items():  # a re-run cell makes equal arrays
                if isinstance(value, np.ndarray) and _same_bits(value, array):
                    return name, key
        return places.get(id(array))

    def write(node: Node, definition: NodeDef) -> None:
        definition.name, definition.op, definition.device = node.name, node.op, node.device
        definition.input.extend(node.inputs)
        rest = (node.attrs, node.outputs, node.source, node.made_from, node.obstacle, node.id)
        definition.attr[_REST].s = pack(rest, partial(held, node.name)).SerializeToString()

    return write


def read_additions(message: GraphDef, existing: Mapping[str, Node]) -> dict[str, Node]:
    """The nodes that `message` adds to `existing`."""
    added = [definition.name for definition in message.node]
    nodes = read_edited(message, existing, [*existing, *added])
    return {name: nodes[name] for name in added}


def read_edited(
    message: GraphDef, before: Mapping[str, Node], order: Sequence[str]
) -> dict[str, Node]:
    """The nodes named in `order`: those of `message`, and for the rest those of `before`."""
    arrived = {definition.name: _read_node(definition, before) for definition in message.node}
    nodes: dict[str, Node] = {}
    changed = set(arrived)
    for name in order:
        if name in nodes:
            raise InvalidArgumentError(f"Two nodes are named {name!r}. Rename one.", node=name)
        if (node := arrived.get(name) or before.get(name)) is None:
            raise InvalidArgumentError(f"The node {name!r} was never sent.", node=name)
        if name in arrived or not changed.isdisjoint(map(producer, node.data_inputs)):
            checked = _checked(node, nodes)
            if name in arrived or (checked.outputs, checked.obstacle) != (
                node.outputs,
                node.obstacle,
            ):
                node = checked
                changed.add(name)
        if node.obstacle is None:
            _check_inputs(node, nodes)
        nodes[name] = node
    for node in nodes.values():
        if node.obstacle is not None:  # it may close a cycle, and so read a later node
            _check_inputs(node, nodes)
    return nodes


def _same_bits(a: Array, b: Array) -> bool:
    return a.dtype == b.dtype and a.shape == b.shape and a.tobytes() == b.tobytes()


def _read_node(definition: NodeDef, before: Mapping[str, Node]) -> Node:
    name = _read_name(definition.name)
    try:
        rest = unpack(Packed.FromString(definition.attr[_REST].s), (TensorSpec, Obstacle), before)
        attrs, outputs, source, made_from, obstacle, node_id = rest
        return Node(
            name,
            definition.op,
            *wiring.read_edges(definition),
            definition.device,
            _read_attrs(attrs),
            tuple(map(_read_spec, outputs)),
            None if source is None else (str(source[0]), int(source[1])),
            None if made_from is None else tuple(map(_read_name, made_from)),
            None if obstacle is None else _read_obstacle(*obstacle),
            id=int(node_id),
        )
    except (
        DecodeError,
        AttributeError,
        LookupError,
        OverflowError,
        TypeError,
        ValueError,
    ) as error:
        raise InvalidArgumentError(f"The node {name!r} is damaged ({error}).", node=name) from None


def _read_attrs(attrs: Mapping[str, Any]) -> Mapping[str, Any]:
    """The passes look at the private attrs even of a node that cannot run."""
    return MappingProxyType(
        {
            key: read_private(key, value) if key.startswith("_") else value
            for key, value in attrs.items()
            if key not in _SET_BY_PASSES
        }
    )


def _read_name(name: object) -> str:
    """A file's rule, which is laxer than a builder's."""
    if not isinstance(name, str) or name[:1] in "^" or ":" in name:
        raise InvalidArgumentError(
            f"{name!r} cannot be a name: it is empty, or has a ':' or a '^'."
        )
    return name


def _read_spec(spec: TensorSpec) -> TensorSpec:
    dtype, shape = spec
    if not isinstance(dtype, np.dtype | ForeignDType):
        raise TypeError("an output has no dtype")
    sizes = None if shape is None else tuple(None if n is None else int(n) for n in shape)
    if any(size is not None and size < 0 for size in sizes or ()):
        raise ValueError("an output has a negative size")
    return TensorSpec(dtype, sizes)


def _read_obstacle(error: type, reason: str) -> Obstacle:
    if not issubclass(error, WorkbenchError):
        raise TypeError("its obstacle names no error")
    return Obstacle(error, str(reason))


def _check_inputs(node: Node, nodes: Mapping[str, Node]) -> None:
    missing = [name for name in predecessors(node) if name not in nodes] or [
        tensor
        for tensor in node.data_inputs
        if int(tensor.partition(":")[2] or 0) >= len(nodes[producer(tensor)].outputs)
    ]
    if missing:
        raise InvalidArgumentError(
            f"{node.name!r} reads {missing[0]!r}, which does not come before it.", node=node.name
        )


def _checked(node: Node, earlier: Mapping[str, Node]) -> Node:
    """A node that cannot run here gets an obstacle, and fails only the steps that need it."""
    if node.obstacle is not None:
        return node
    if node.op not in OPS or node.op in RUNTIME_OPS:
        return node._replace(obstacle=UNKNOWN_OP)
    _check_inputs(node, earlier)
    try:
        attrs, outputs = infer(OPS[node.op], node.name, node.data_inputs, node.attrs, earlier)
    except WorkbenchError as error:
        reason = error.message.removeprefix(f"{node.op} {node.name!r} ")
        return node._replace(obstacle=Obstacle(type(error), reason))
    except (ArithmeticError, LookupError, TypeError, ValueError) as error:
        reason = f"has inputs or attrs that make no sense ({error!r})."
        return node._replace(obstacle=Obstacle(InvalidArgumentError, reason))
    return node._replace(attrs=attrs, outputs=outputs)
