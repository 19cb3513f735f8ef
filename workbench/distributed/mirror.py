"""Keeping the server's copy of a graph equal to the client's, by sending only what differs.

New nodes at the graph's end go by ExtendSession. Anything else goes by one Edit. Nodes keep their
ids on the way, so the server's session follows an edit just as a local one does.
Both name the version that they change, so one that is sent twice is applied once.
"""

import threading
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

from workbench.distributed.connection import Connection, checked
from workbench.distributed.exact_nodes import node_writer
from workbench.distributed.packing import unpack
from workbench.errors import AbortedError, InvalidArgumentError, ResourceExhaustedError
from workbench.formats.wire.master_pb2 import ExtendSessionRequest
from workbench.formats.wire.workbench_pb2 import EditRequest, SessionRequest
from workbench.graph.graph import Graph
from workbench.ir.node import Node, is_moved_only, predecessors

_BATCH_BYTES = 2**24
_FRAMING = 128  # bytes: the most that a node's place in a request, or the request's handle, adds


class Copy(NamedTuple):
    """The graph as the server has it."""

    version: int
    nodes: Mapping[str, Node]
    restorable: frozenset[int]


class Update(NamedTuple):
    request: EditRequest | ExtendSessionRequest
    outcome: Copy


class Mirror:
    def __init__(self, graph: Graph, connection: Connection) -> None:
        self._graph, self._connection = graph, connection
        self.copy = Copy(0, {}, frozenset())
        self.lock = threading.RLock()
        """The server's copy stays as it is while this is held."""
        self._seen: tuple[int, int] | None = None  # the graph's edits and size, if all was sent
        self._in_doubt: Update | None = None  # sent, but an interrupt or a fault hid the answer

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

    def _updates(self, nodes: Sequence[Node], restorable: frozenset[int]) -> Iterator[Update]:
        """Each must have been sent before the next is asked for."""
        sent = self.copy.nodes
        ids = {node.id for node in sent.values()}
        old = [i for i, node in enumerate(nodes) if node.name in sent or node.id in ids]
        ends = [end for end in _places_to_cut(nodes) if not old or end > old[-1]]
        if edit := self._edit(nodes[: ends[0]], restorable):
            yield edit
        yield from self._extensions(nodes, ends)

    def _edit(self, nodes: Sequence[Node], restorable: frozenset[int]) -> Update | None:
        version, sent, was_restorable = self.copy
        after, write = {node.name: node for node in nodes}, node_writer(sent)
        request = EditRequest(current_graph_version=version, order=after, restorable=restorable)
        for name, node in after.items():
            if name not in sent or not is_moved_only(sent[name], node):
                write(node, request.changed.node.add())
        if request.changed.node or [*sent] != [*after] or restorable != was_restorable:
            return Update(request, Copy(version + 1, after, restorable))
        return None

    def _extensions(self, nodes: Sequence[Node], ends: Sequence[int]) -> Iterator[Update]:
        """In batches, so that a graph may be larger than one message."""
        write, limit = node_writer(self.copy.nodes), self._connection.message_bytes
        batch, size, first = ExtendSessionRequest(), 0, ends[0]
        for start, end in pairwise(ends):
            piece = ExtendSessionRequest()
            for node in nodes[start:end]:
                write(node, piece.graph_def.node.add())
            if (more := piece.ByteSize() + _FRAMING) > limit:
                raise ResourceExhaustedError(
                    f"{nodes[start].op} {nodes[start].name!r} takes {more:,} bytes, and the limit "
                    f"of {self._connection.target} is {limit:,}. Remove it, or raise the server's "
                    "--max-message-mib.",
                    node=nodes[start].name,
                )
            if size and size + more > min(limit, _BATCH_BYTES):
                yield self._extension(batch, nodes[first:start])
                batch, size, first = ExtendSessionRequest(), 0, start
            batch.MergeFrom(piece)
            size += more
        if size:
            yield self._extension(batch, nodes[first:])

    def _extension(self, request: ExtendSessionRequest, added: Sequence[Node]) -> Update:
        version, sent, restorable = self.copy
        request.current_graph_version = version
        return Update(
            request, Copy(version + 1, {**sent, **{n.name: n for n in added}}, restorable)
        )

    def _send(self, update: Update) -> None:
        call, self._in_doubt = self._connection.call, update
        try:
            if isinstance(update.request, EditRequest):
                checked(call("Edit", update.request))
            else:
                call("ExtendSession", update.request)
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
