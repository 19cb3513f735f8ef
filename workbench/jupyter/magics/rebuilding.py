"""Running a cell in the place of its last run.

The cell runs on the real graph, with its old nodes and all their consumers set aside. So names are
free, errors speak of the user's names, and a session can run what has been built so far. Watchers
hear of nothing until the cell has ended.

Its nodes are made with new ids, and those that `identity` recognises take their old ones when it
ends. Only a node that is needed sooner takes its id sooner: a variable when a session looks at the
graph, or any node when a tensor from the last run is used.
"""

import threading
from collections.abc import Callable, Mapping
from typing import Any, Self

from workbench.errors import FailedPreconditionError
from workbench.graph.graph import Graph
from workbench.ir.node import Node, Nodes, predecessors
from workbench.jupyter.magics.consumers import consumers_of
from workbench.jupyter.magics.identity import Clues, Matching
from workbench.jupyter.magics.joining import Joined, Report, joined
from workbench.jupyter.magics.namespace import Namespace
from workbench.jupyter.magics.naming import Namer
from workbench.jupyter.magics.record import Run, record_of
from workbench.jupyter.magics.source import Body
from workbench.jupyter.magics.variables import Variables
from workbench.ops.variables import has_state


class _Meanwhile(Nodes):
    """A graph's nodes during the cell. A consumer keeps its name, and comes back if it is used."""

    def __init__(self, nodes: Nodes, aside: Nodes, bring_back: Callable[[str], None]) -> None:
        super().__init__(nodes)
        self._aside, self._bring_back = aside, bring_back

    def __contains__(self, name: object) -> bool:
        return super().__contains__(name) or name in self._aside

    def get(self, name: str, default: Any = None) -> Any:
        return self[name] if name in self else default  # noqa: SIM401

    def __missing__(self, name: str) -> Node:
        if name not in self._aside:
            raise KeyError(name)
        self._bring_back(name)
        return self[name]


class Rebuilding:
    """A block that replaces `earlier`'s nodes with those made in it, or fails and changes none."""

    def __init__(self, graph: Graph, earlier: Run, body: Body, namespace: Namespace) -> None:
        self._graph, self._earlier, self._record = graph, earlier, record_of(graph)
        self._before, self._restorable = graph.store.nodes, graph.store.restorable
        self._ids_before = {node.id for node in self._before.values()}
        self._aside = consumers_of(earlier, self._record, self._before)
        self._later = earlier.nodes | {node.id for node in self._aside.values()}
        self._variables = Variables(graph, earlier, body, namespace, self._later)
        self._settled: dict[int, int] = {}
        """From each id that can no longer change to the one that its node was made with."""
        self._thread = threading.current_thread()
        self.namer = Namer(graph, namespace, body.given_names, self._aside)
        self.report = Report()

    def __enter__(self) -> Self:
        graph = self._graph
        with graph.store.lock:
            rest = {name: node for name, node in self._before.items() if node.id not in self._later}
            graph.store.nodes = _Meanwhile(rest, self._aside, self._bring_back)
            graph.store.suffixes, graph.store.open_cell = {}, self
            graph.store.restorable |= self._later  # or a step in the cell would drop their values
            graph.store.edits += bool(self._later)
        return self

    def __exit__(self, error: type[BaseException] | None, *_: object) -> None:
        graph, is_done = self._graph, False
        with graph.store.lock:
            try:
                graph.store.open_cell = None
                if error is None:
                    self._commit()
                    is_done = True
            finally:
                graph.store.restorable, graph.store.suffixes, graph.store.indexed = (
                    self._restorable,
                    {},
                    None,
                )
                if not is_done:
                    graph.store.nodes, graph.store.record = self._before, self._record
                    graph.store.edits += 1
                    self._variables.put_back()
        graph.store.notify()

    def _commit(self) -> None:
        graph, matching, old = self._graph, self._matching(), self._earlier.nodes
        graph.store.nodes, graph.store.record, self.report = self._joined(matching)
        # A Node cannot be told its new id as a tensor can, so the graph looks that up. It forgets
        # the last run's ids, but for those of nodes with no outputs, which people hold as targets.
        targets = {node.id for node in graph.store.nodes.values() if not node.outputs}
        graph.store.renumbered = {
            first: now
            for first, now in graph.store.renumbered.items()
            if now not in old or now in targets or self._settled.get(now) == first
        }
        is_addition = all(
            graph.store.nodes.get(name) is node for name, node in self._before.items()
        )
        if matching.old_ids or not is_addition:
            self._renumber(matching.old_ids)

    # What the graph asks of its open cell.

    def holding(self, nodes: Nodes) -> Nodes:
        """The consumers are put back as they were, so an edit of one would be lost."""
        now = self._graph.store.nodes
        for name in self._aside.keys() & now.keys():
            if name not in nodes or _input_ids(nodes, name) != _input_ids(now, name):
                raise FailedPreconditionError(
                    f"{name!r} is built on this cell's nodes, so edit it in a later cell."
                )
        return _Meanwhile(nodes, self._aside, self._bring_back)

    def settle_state(self) -> None:
        """Another thread may look in the middle of a statement, before its nodes have names."""
        is_ours = threading.current_thread() is self._thread
        stateful = [
            node.id
            for node in self._made().values()
            if has_state(node) and node.id not in self._settled
            if is_ours or node.id < self.namer.starts[-1][0]
        ]
        if stateful:
            old_ids = self._matching().old_ids
            self._settle({node_id: old_ids.get(node_id, node_id) for node_id in stateful})

    def recognise(self, old_id: int) -> None:
        is_sought = old_id in self._earlier.nodes and old_id not in self._settled
        if is_sought and threading.current_thread() is self._thread:
            self._settle({i: old for i, old in self._matching().old_ids.items() if old == old_id})

    def _bring_back(self, name: str) -> None:
        """With the consumers that it needs, connected as they would be if the cell ended here."""
        needed, back = {name}, list[Node]()
        for node in reversed(self._joined(self._matching()).nodes.values()):
            if node.name in needed and node.name in self._aside:
                needed.update(predecessors(node))
                back.append(node)
        for node in reversed(back):
            if node.obstacle and not (was := self._aside[node.name]).obstacle:
                gone = sorted({*predecessors(was)} - {*predecessors(node)})
                raise FailedPreconditionError(
                    f"{name!r} is built on this cell's {gone[0]!r}, so the cell cannot use it "
                    f"before it has made {gone[0]!r} again."
                    if gone
                    else f"The cell cannot use {name!r}, as {node.name!r} {node.obstacle.reason}"
                )
            self._graph.store.nodes.setdefault(node.name, node)

    # The run so far.

    def _made(self) -> Nodes:
        nodes, before = self._graph.store.nodes.items(), self._ids_before
        return {name: n for name, n in nodes if n.id not in before or n.id in self._settled}

    def _matching(self) -> Matching:
        made = self._made()
        by_first_id = {self._settled.get(node.id, node.id): node for node in made.values()}
        names, statements = self.namer.own_names(by_first_id), self.namer.statements(by_first_id)
        clues = Clues(names, self._variables.tensors(), statements)
        # A variable that has been deleted starts afresh, whether or not a session still has it.
        keys = {k: i for k, i in self._earlier.keys.items() if i in self._ids_before or not k.state}
        return Matching(made, self._graph.store.nodes, clues, keys, self._settled)

    def _joined(self, matching: Matching) -> Joined:
        run = self._variables.run(frozenset(node.id for node in self._made().values()))
        run, nodes = run._replace(keys=matching.keys), dict(self._graph.store.nodes)
        for name, node in self._aside.items():
            device = nodes.get(name, node).device
            nodes[name] = node if device == node.device else node._replace(device=device)
        old_ids = {first: now for now, first in self._settled.items()} | matching.old_ids
        return joined(self._record, self._before, run, nodes, old_ids, self._variables.sources)

    def _settle(self, old_ids: Mapping[int, int]) -> None:
        nodes = self._graph.store.nodes
        self._settled |= {old: first for first, old in old_ids.items()}
        for node in [node for node in nodes.values() if node.id in old_ids]:
            nodes[node.name] = node._replace(id=old_ids[node.id])
        self._renumber(old_ids)

    def _renumber(self, old_ids: Mapping[int, int]) -> None:
        for handle in self.namer.handles():
            handle._id = old_ids.get(handle._id, handle._id)
        self._graph.store.renumbered |= {
            first: old for first, old in old_ids.items() if first != old
        }
        self._graph.store.edits += 1


def _input_ids(nodes: Nodes, name: str) -> list[int]:
    return [nodes[earlier].id for earlier in predecessors(nodes[name])]
