"""Keeping the server's copy of a graph equal to the client's, by sending only what differs.

The client's `Mirror` remembers what the server has. Before a step it sends one Edit for whatever
has changed among those nodes, and then Extends for the new nodes at the graph's end:

    the server has   the client has   the request   its order   its changed nodes
    x, y             x, y, z          Extend        z           z
    x, y, z          x, z'            Edit          x, z        z'

Nodes travel just as they are in memory, ids included, so the server's session follows an edit as a
local one does. A request names the version that it changes, so one that is sent twice is applied
once. On the server, `read_edited` trusts none of it. It works out each node's outputs for itself,
since compiled code relies on them.
"""

import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import pairwise
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np

from workbench.distributed.connection import Connection, checked
from workbench.distributed.protocol import NODE, pack, unpack
from workbench.errors import (
    AbortedError,
    InvalidArgumentError,
    ResourceExhaustedError,
    WorkbenchError,
)
from workbench.formats.graphdef.reader import SET_BY_PASSES, inferred, obstacle_of, read_edges
from workbench.formats.wire.workbench_pb2 import EditRequest, Packed, SessionRequest
from workbench.graph.graph import Graph
from workbench.ir.attrs import read_private
from workbench.ir.dtypes import Array, ForeignDType, same_bits
from workbench.ir.node import (
    UNKNOWN_OP,
    Node,
    Obstacle,
    TensorSpec,
    is_moved_only,
    predecessors,
    producer,
)
from workbench.ir.registry import OPS

_BATCH_BYTES = 2**24
_FRAMING = 128  # bytes: the most that a request's handle and version add
_WORTH_FINDING = 1024  # bytes. A smaller array is sent again
_NOT_SENT: dict[str, Any] = dict.fromkeys(("record", "outdated", "premises", "position"))
"""The fields that only a file, an edit or the canvas needs."""


class ServerCopy(NamedTuple):
    """The graph as the server has it."""

    version: int
    nodes: Mapping[str, Node]
    restorable: frozenset[int]


class _Update(NamedTuple):
    method: str
    request: EditRequest
    outcome: ServerCopy


class Mirror:
    def __init__(self, graph: Graph, connection: Connection) -> None:
        self._graph, self._connection = graph, connection
        self.copy = ServerCopy(0, {}, frozenset())
        self.lock = threading.RLock()
        """The server's copy stays as it is while this is held."""
        self._seen: tuple[int, int] | None = None  # the graph's edits and size, if all was sent
        self._in_doubt: _Update | None = None  # sent, but an interrupt or a fault hid the answer

    def update(self) -> None:
        graph = self._graph
        if self._seen == (graph.store.edits, len(graph.store.nodes)):
            return
        with self.lock:
            self._seen = None
            if self._in_doubt is not None:
                self._send(self._in_doubt)
            with graph.store.lock:
                nodes, restorable, edits = list(graph), graph.store.restorable, graph.store.edits
            for update in self._updates(nodes, restorable):
                self._send(update)
            self._seen = (edits, len(nodes))

    def _updates(self, nodes: Sequence[Node], restorable: frozenset[int]) -> Iterator[_Update]:
        """The requests that bring the server up to date. Send each before taking the next."""

        def update(method: str, request: EditRequest, count: int) -> _Update:
            request.current_graph_version = version = self.copy.version
            after = {node.name: node for node in nodes[:count]}
            return _Update(method, request, ServerCopy(version + 1, after, restorable))

        sent = self.copy.nodes
        ids = {node.id for node in sent.values()}
        old = [i for i, node in enumerate(nodes) if node.name in sent or node.id in ids]
        ends = [end for end in _places_to_cut(nodes) if not old or end > old[-1]]
        kept = nodes[: ends[0]]
        changed = [n for n in kept if n.name not in sent or not is_moved_only(sent[n.name], n)]
        edit = edit_request(kept, changed, node_packer(sent))
        if changed or edit.order != [*sent] or restorable != self.copy.restorable:
            edit.restorable.extend(restorable)
            yield update("Edit", edit, len(kept))

        # The rest go in batches, so that a graph may be larger than one message.
        packer, limit = node_packer(self.copy.nodes), self._connection.message_bytes
        batch, size = EditRequest(), 0
        for start, end in pairwise(ends):
            piece = edit_request(nodes[start:end], nodes[start:end], packer)
            if (more := piece.ByteSize() + _FRAMING) > limit:
                raise ResourceExhaustedError(
                    f"{nodes[start].op} {nodes[start].name!r} takes {more:,} bytes, and the limit "
                    f"of {self._connection.target} is {limit:,}. Remove it, or raise the server's "
                    "--max-message-mib.",
                    node=nodes[start].name,
                )
            if size and size + more > min(limit, _BATCH_BYTES):
                yield update("Extend", batch, start)
                batch, size = EditRequest(), 0
            batch.MergeFrom(piece)
            size += more
        if size:
            yield update("Extend", batch, len(nodes))

    def _send(self, update: _Update) -> None:
        call, self._in_doubt = self._connection.call, update
        try:
            checked(call(update.method, update.request))
        except (InvalidArgumentError, ResourceExhaustedError):
            self._in_doubt = None
            raise
        except AbortedError:  # the session is gone, or else it has this update already
            version = unpack(checked(call("KeepAlive", SessionRequest())).answer)
            if version != update.outcome.version:
                raise
        self.copy, self._in_doubt = update.outcome, None


def _places_to_cut(nodes: Sequence[Node]) -> list[int]:
    """Each length at which the graph so far is whole. Only a file's cycles read a later node."""
    places = {node.name: index for index, node in enumerate(nodes)}
    ends, reach = [0], 0
    for index, node in enumerate(nodes):
        if node.obstacle is not None:
            reach = max([reach, *(places[name] for name in predecessors(node))])
        if reach <= index:
            ends.append(index + 1)
    return ends


def array_places(nodes: Mapping[str, Node]) -> dict[int, tuple[str, str]]:
    """For the `id` of each large array, a node and an attr that hold it."""
    return {
        id(value): (name, key)
        for name, node in nodes.items()
        for key, value in node.attrs.items()
        if isinstance(value, np.ndarray) and value.nbytes >= _WORTH_FINDING
    }


def node_packer(sent: Mapping[str, Node]) -> Callable[[Node], Packed]:
    """Large arrays that the server has in `sent` are only referred to."""
    places = array_places(sent)

    def held(name: str, array: Array) -> tuple[str, str] | None:
        if id(array) not in places and name in sent and array.nbytes >= _WORTH_FINDING:
            for key, value in sent[name].attrs.items():  # a re-run cell makes equal arrays
                if isinstance(value, np.ndarray) and same_bits(value, array):
                    return name, key
        return places.get(id(array))

    def packed(node: Node) -> Packed:
        bare = node._replace(device=str(node.device), **_NOT_SENT)
        return pack(bare, partial(held, node.name))

    return packed


def edit_request(
    order: Sequence[Node], changed: Sequence[Node], packer: Callable[[Node], Packed]
) -> EditRequest:
    return EditRequest(
        order=[node.name for node in order], changed={node.name: packer(node) for node in changed}
    )


def read_edited(
    changed: Mapping[str, Packed], before: Mapping[str, Node], order: Sequence[str]
) -> dict[str, Node]:
    """The server's side: the nodes named in `order`, from `changed` or else from `before`."""
    arrived = {name: _read_node(name, message, before) for name, message in changed.items()}
    nodes: dict[str, Node] = {}
    differ = set(arrived)
    for name in order:
        if name in nodes:
            raise InvalidArgumentError(f"Two nodes are named {name!r}. Rename one.", node=name)
        if (node := arrived.get(name) or before.get(name)) is None:
            raise InvalidArgumentError(f"The node {name!r} was never sent.", node=name)
        if name in arrived or not differ.isdisjoint(map(producer, node.data_inputs)):
            new = _rechecked(node, nodes)
            if name in arrived or (new.outputs, new.obstacle) != (node.outputs, node.obstacle):
                node = new
                differ.add(name)
        if node.obstacle is None:
            _check_inputs(node, nodes)
        nodes[name] = node
    for node in nodes.values():
        if node.obstacle is not None:  # it may close a cycle, and so read a later node
            _check_inputs(node, nodes)
    return nodes


def _read_node(name: str, message: Packed, before: Mapping[str, Node]) -> Node:
    """One node from a client. Each field is checked, since `unpack` fills it with any data."""
    name = _read_name(name)
    try:
        node = unpack(message, NODE, before)
        attrs = {
            # The passes look at the private attrs even of a node that cannot run.
            key: read_private(key, value) if key.startswith("_") else value
            for key, value in node.attrs.items()
            if key not in SET_BY_PASSES
        }
        return Node(
            name,
            _read_text(node.op),
            *read_edges(name, map(_read_text, node.inputs)),
            device=_read_text(node.device),
            attrs=MappingProxyType(attrs),
            outputs=tuple(map(_read_spec, node.outputs)),
            source=None if node.source is None else (str(node.source[0]), int(node.source[1])),
            made_from=None if node.made_from is None else tuple(map(_read_name, node.made_from)),
            obstacle=None if node.obstacle is None else _read_obstacle(*node.obstacle),
            id=int(node.id),
        )
    except (AttributeError, LookupError, OverflowError, TypeError, ValueError) as error:
        raise InvalidArgumentError(f"The node {name!r} is damaged ({error}).", node=name) from None


def _read_text(text: str) -> str:
    """Refuses what is no string, or not valid Unicode."""
    return str.encode(text).decode()


def _read_name(name: object) -> str:
    """Any name that a file may give is allowed, which is more than a builder allows."""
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


def _rechecked(node: Node, earlier: Mapping[str, Node]) -> Node:
    """A node that cannot run here gets an obstacle, and fails only the steps that need it."""
    if node.obstacle is not None:
        return node
    if node.op not in OPS or OPS[node.op].is_runtime:
        return node._replace(obstacle=UNKNOWN_OP)
    _check_inputs(node, earlier)
    try:
        return inferred(node, earlier)
    except WorkbenchError as error:
        return node._replace(obstacle=obstacle_of(node, error))
