"""Running a cell in the place of its last run.

The cell runs on the real graph, with its old nodes and all their consumers set aside. So names are
free, errors speak of the user's names, and a session can run what has been built so far. Watchers
hear of nothing until the cell has ended.

Its nodes are made with new ids, and those that `identity` recognises take their old ones when it
ends. Only a node that is needed sooner takes its id sooner: a variable when a session looks at the
graph, or any node when a tensor from the last run is used.
"""

import threading
from collections.abc import Callable, Collection, Mapping
from functools import partial
from typing import Any, Self

from workbench.errors import FailedPreconditionError
from workbench.graph.graph import Graph
from workbench.graph.tensor import follow_ids
from workbench.ir.node import Node, Nodes, OutputId, predecessors
from workbench.jupyter.magics.consumers import consumers_of
from workbench.jupyter.magics.identity import Matching
from workbench.jupyter.magics.joining import Joined, joined
from workbench.jupyter.magics.namespace import (
    Label,
    Namespace,
    contents,
    is_fixed,
    reading,
    replace,
)
from workbench.jupyter.magics.outdating import basis_of, digests, sources_of
from workbench.jupyter.magics.record import AT_START, Run, Wire, handle_on, output_held, record_of
from workbench.jupyter.magics.source import Body, Namer, held_by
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
        self._store, self._earlier, self._record = graph.store, earlier, record_of(graph)
        self._before, self._restorable = graph.store.nodes, graph.store.restorable
        self._ids_before = {node.id for node in self._before.values()}
        self._aside = consumers_of(earlier, self._record, self._before)
        self._later = earlier.nodes | {node.id for node in self._aside.values()}
        self._variables = _Variables(graph, earlier, body, namespace, self._later)
        self._settled: dict[int, int] = {}
        """From each id that can no longer change to the one that its node was made with."""
        self._thread = threading.current_thread()
        self.namer = Namer(graph, namespace, body.given_names, self._aside)
        self.report = ""

    def __enter__(self) -> Self:
        with self._store.lock:
            rest = {name: node for name, node in self._before.items() if node.id not in self._later}
            meanwhile = _Meanwhile(rest, self._aside, self._bring_back)
            self._store.begin_cell(self, meanwhile, self._later)
        return self

    def __exit__(self, error: type[BaseException] | None, *_: object) -> None:
        store, is_done = self._store, False
        with store.lock:
            try:
                store.open_cell = None
                if error is None:
                    self._commit()
                    is_done = True
            finally:
                store.end_cell(self._restorable)
                if not is_done:
                    store.nodes, store.record = self._before, self._record
                    store.edits += 1
                    self._variables.put_back()
        store.notify()

    def _commit(self) -> None:
        store, matching, old = self._store, self._matching(), self._earlier.nodes
        store.nodes, store.record, self.report = self._joined(matching)
        # A Node cannot be told its new id as a tensor can, so the graph looks that up. It forgets
        # the last run's ids, but for those of nodes with no outputs, which people hold as targets.
        targets = {node.id for node in store.nodes.values() if not node.outputs}
        store.renumbered = {
            first: now
            for first, now in store.renumbered.items()
            if now not in old or now in targets or self._settled.get(now) == first
        }
        is_addition = all(store.nodes.get(name) is node for name, node in self._before.items())
        if matching.old_ids or not is_addition:
            self._renumber(matching.old_ids)

    # What the graph asks of its open cell.

    def holding(self, nodes: Nodes) -> Nodes:
        """Take an edit's nodes. An edit of a consumer is refused, as it would be lost."""
        now = self._store.nodes
        for name in self._aside.keys() & now.keys():
            if name not in nodes or _input_ids(nodes, name) != _input_ids(now, name):
                raise FailedPreconditionError(
                    f"{name!r} is built on this cell's nodes, so edit it in a later cell."
                )
        return _Meanwhile(nodes, self._aside, self._bring_back)

    def settle_state(self) -> None:
        """Fix the ids of stateful nodes. Another thread fixes only finished statements'."""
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
        """Restore a consumer and those that it needs, connected as if the cell ended here."""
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
            self._store.nodes.setdefault(node.name, node)

    # The run so far.

    def _made(self) -> Nodes:
        nodes, before = self._store.nodes.items(), self._ids_before
        return {name: n for name, n in nodes if n.id not in before or n.id in self._settled}

    def _matching(self) -> Matching:
        made = self._made()
        by_first_id = {self._settled.get(node.id, node.id): node for node in made.values()}
        names, statements = self.namer.own_names(by_first_id), self.namer.statements(by_first_id)
        holders = self._variables.tensors()
        # A variable that has been deleted starts afresh, whether or not a session still has it.
        keys = {k: i for k, i in self._earlier.keys.items() if i in self._ids_before or not k.state}
        return Matching(made, self._store.nodes, names, holders, statements, keys, self._settled)

    def _joined(self, matching: Matching) -> Joined:
        run = self._variables.run(frozenset(node.id for node in self._made().values()))
        run, nodes = run._replace(keys=matching.keys), dict(self._store.nodes)
        for name, node in self._aside.items():
            device = nodes.get(name, node).device
            nodes[name] = node if device == node.device else node._replace(device=device)
        old_ids = {first: now for now, first in self._settled.items()} | matching.old_ids
        return joined(self._record, self._before, run, nodes, old_ids, self._variables.sources)

    def _settle(self, old_ids: Mapping[int, int]) -> None:
        nodes = self._store.nodes
        self._settled |= {old: first for first, old in old_ids.items()}
        for node in [node for node in nodes.values() if node.id in old_ids]:
            nodes[node.name] = node._replace(id=old_ids[node.id])
        self._renumber(old_ids)

    def _renumber(self, old_ids: Mapping[int, int]) -> None:
        for handle in self.namer.handles():
            follow_ids(handle, old_ids)
        self._store.renumbered |= {first: old for first, old in old_ids.items() if first != old}
        self._store.edits += 1


def _input_ids(nodes: Nodes, name: str) -> list[int]:
    return [nodes[earlier].id for earlier in predecessors(nodes[name])]


class _Variables:
    """A running cell's Python variables: what it finds in them, and what it leaves there."""

    def __init__(
        self, graph: Graph, earlier: Run, body: Body, namespace: Namespace, later: Collection[int]
    ) -> None:
        """`later` are the ids of the cell's old nodes and of their consumers."""
        self._graph, self._earlier, self._body, self._namespace = graph, earlier, body, namespace
        self._said = said = body.mentions
        self._bindings = {name: namespace[name] for name in said.assigned & namespace.keys()}
        self._inherit(later)
        self._found = reading(namespace, said.variables, said.words)
        found = self._tensors_in(self._found.values)  # now, since a write changes a handle
        self._found_tensors = {k: t for k, t in found.items() if t[0] not in earlier.nodes}
        others = [run for run in record_of(graph).runs if run.cell != earlier.cell]
        self.sources = sources_of(self._found, graph, others)
        own = said.assigned - said.inherited
        self._basis = basis_of(self._found, graph, others, self.sources, own)

    def _inherit(self, later: Collection[int]) -> None:
        """`h = relu(h)` must start from the same h each time, and not from its own last result."""

        def restored(label: Label, start: Wire, value: Any) -> Any:
            held, left = output_held(value, self._graph), self._earlier.holds.get(label)
            is_stale = held and (held[0] in later or (left and held == left.held))
            return handle_on(start, self._graph, label[0], value) if is_stale else value

        for label, start in self._earlier.at_start.items():
            if label[0] in self._said.inherited:
                replace(self._namespace, label, partial(restored, label, start))

    def tensors(self) -> dict[Label, OutputId]:
        """Where there are tensors now, in the variables that the cell mentions."""
        return self._tensors_in(self._contents())

    def run(self, made: frozenset[int]) -> Run:
        """The record of the run so far, but for its keys. `made` are its nodes' present ids."""
        values, assigned = self._contents(), frozenset(self._said.assigned)
        holds = self._holds(values, made)
        named = assigned & {label[0] for label, wire in holds.items() if wire.tensor[0] in made}
        # Cells that draw from one generator, or fill one list, do not outdate each other.
        own = {k: v for k, v in values.items() if k[0] in assigned or is_fixed(v)}
        return self._earlier._replace(
            text=self._body.text,
            nodes=made,
            holds=holds,
            values=digests(own, self._graph),
            assigned=assigned,
            names=named | self._body.given_names,
            basis=self._basis,
        )

    def put_back(self) -> None:
        """After a failure, no variable is left holding one of the run's nodes."""
        namespace = self._namespace
        for name in self._said.assigned:
            if any(held_by({name: namespace.get(name)}, self._graph)):
                del namespace[name]
                namespace.update({name: self._bindings[name]} if name in self._bindings else {})

        def restored(label: Label, value: Any) -> Any:
            start = Wire(self._found_tensors[label])
            is_changed = output_held(value, self._graph) not in (start.tensor, None)
            return handle_on(start, self._graph, label[0], value) if is_changed else value

        for label in self._found_tensors:
            replace(namespace, label, partial(restored, label))

    def _holds(self, values: Mapping[Label, Any], made: Collection[int]) -> dict[Label, Wire]:
        """The places where the cell has put a tensor, its own or another cell's."""
        said, earlier, found = self._said, self._earlier, self._found_tensors
        reached = self._tensors_in(reading(self._namespace, said.variables, said.words).values)
        stored = {
            k for k, tensor in reached.items() if found.get(k) != tensor or k in earlier.holds
        }
        tensors = {
            label: tensor
            for label, tensor in self._tensors_in(values).items()
            if label[0] in said.assigned or tensor[0] in made or label in stored
        }
        changed = {k for k in tensors.keys() & found.keys() if k[0] in said.inherited}
        tensors |= {(AT_START, *label): found[label] for label in changed}
        holds = {
            label: Wire(tensor, self.sources.get(tensor, frozenset()))
            for label, tensor in tensors.items()
        }
        for label, start in earlier.at_start.items():
            if label not in changed and label[0] not in said.assigned:  # its line is gone
                holds[label] = holds[AT_START, *label] = start
        return holds

    def _contents(self) -> dict[Label, Any]:
        variables = {label[0] for label in self._found.values}
        variables |= self._said.assigned | self._said.variables
        return dict(contents(self._namespace, sorted(variables)))

    def _tensors_in(self, values: Mapping[Any, Any]) -> dict[Label, OutputId]:
        found = {label: output_held(value, self._graph) for label, value in values.items()}
        return {label: tensor for label, tensor in found.items() if tensor}
