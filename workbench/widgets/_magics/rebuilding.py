"""Swapping the nodes of a cell's new run for those of its last one.

The cell runs on the real graph, with its old nodes and all their consumers set aside. So names are
free, errors speak of the user's names, and a session can run what has been built so far. Watchers
hear of nothing until the cell has ended, and the consumers have been checked and put back.
"""

from collections.abc import Mapping
from typing import Any, Self

from workbench.graph.graph import Graph
from workbench.graph.node import Node, producer
from workbench.ops.editing.settling import settled
from workbench.ops.editing.unfinished import is_waiting
from workbench.ops.tensor import Tensor
from workbench.widgets._magics.consumers import Meanwhile, Nodes, reconnect
from workbench.widgets._magics.naming import held_by
from workbench.widgets._magics.ownership import Run
from workbench.widgets._magics.source import Body


class Rebuilding:
    """A block that replaces `earlier`'s nodes with those made in it, or fails and changes none."""

    def __init__(self, graph: Graph, earlier: Run, body: Body, namespace: dict[str, Any]) -> None:
        self._graph, self._body, self._namespace = graph, body, namespace
        self._before = graph._nodes
        self._earlier = earlier.brought_up_to_date(graph)
        self._meanwhile = Meanwhile(graph._snapshot(), self._earlier.nodes)
        self._bindings = {name: namespace[name] for name in body.assigned if name in namespace}
        self.run = Run()
        """What the block left behind, once it has ended well."""
        self.broken: list[Node] = []
        """The consumers that fitted the old nodes, and do not fit the new ones."""

    def __enter__(self) -> Self:
        graph = self._graph
        with graph._lock:
            self._inherited, self._was_building = self._inherit(), graph._building
            graph._nodes, graph._suffixes, graph._building = self._meanwhile, {}, True
            graph._edits += bool(self._earlier.nodes)
        return self

    def __exit__(self, error: type[BaseException] | None, *_: object) -> None:
        graph, is_done = self._graph, False
        with graph._lock:
            try:
                if error is None:
                    self._commit()
                    is_done = True
            finally:
                graph._building, graph._suffixes = self._was_building, {}
                if not is_done:
                    self._undo()
        graph._notify()

    def _inherit(self) -> dict[str, str]:
        """`h = relu(h)` must start from the same h each time, and not from its own last result."""
        inherited, earlier = {}, self._earlier
        for name in self._body.inherited & self._body.assigned:
            value = self._namespace.get(name)
            if type(value) is Tensor and value.graph is self._graph:
                node = producer(value._edge)
                is_aside = node in earlier.nodes or node in self._meanwhile.consumers
                if is_aside and name in earlier.inherited:
                    self._namespace[name] = value = self._graph.tensor(earlier.inherited[name])
                inherited[name] = value._edge
        return inherited

    def _commit(self) -> None:
        graph, before, earlier = self._graph, self._before, self._earlier
        consumers, now = self._meanwhile.consumers, graph._nodes
        made = {n: node for n, node in now.items() if n in earlier.nodes or n not in before}
        others = {name: node for name, node in now.items() if name not in made} | consumers
        values = {name: self._namespace.get(name) for name in sorted(self._body.assigned)}
        outputs = _outputs(values, graph, made)
        loose_ends = reconnect(others, made, earlier.outputs, outputs, earlier.loose_ends)
        after = settled(_in_order(before, earlier.nodes, made, others), before)
        names = {name for name, value in values.items() if _outputs({name: value}, graph, made)}
        graph._nodes = before
        graph._become(after.values())
        self.run = Run(
            self._body.text,
            frozenset(made),
            outputs,
            self._inherited,
            frozenset(names | self._body.given_names),
            {name: node.id for name, node in after.items()},
            tuple(loose_ends),
        )
        checked = [after[name] for name, old in consumers.items() if old.obstacle is None]
        self.broken = [node for node in checked if node.obstacle and not is_waiting(node)]

    def _undo(self) -> None:
        """No variable is left holding a node of the run that failed, either."""
        graph, namespace = self._graph, self._namespace
        graph._nodes = self._before
        graph._edits += 1
        for name in self._body.assigned:
            if any(held_by({name: namespace.get(name)}, graph)):
                del namespace[name]
                namespace.update({name: self._bindings[name]} if name in self._bindings else {})


def _outputs(values: Mapping[str, Any], graph: Graph, made: Nodes) -> dict[str, str]:
    held = {k: v.name if isinstance(v, Node) else v._edge for k, v in held_by(values, graph)}
    return {label: tensor for label, tensor in held.items() if producer(tensor) in made}


def _in_order(before: Nodes, own: frozenset[str], made: Nodes, others: Nodes) -> Nodes:
    """The new nodes take the old ones' place in the graph's order, and on the canvas."""
    placed = {
        name: node._replace(position=before[name].position) if name in own else node
        for name, node in made.items()
    }
    nodes: Nodes = {}
    for name in before:
        if name in own:
            nodes |= placed
            placed = {}
        elif name in others:
            nodes[name] = others[name]
    return nodes | placed
