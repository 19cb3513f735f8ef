"""Naming nodes after the variables that they are assigned to, and noting who made each.

A node is renamed as its statement ends. Only that statement's nodes and tensors can know its first
name by then, so the work is in proportion to the statement, however large the graph is.
"""

import weakref
from bisect import bisect
from collections.abc import Collection, Container, Iterator, Mapping
from operator import itemgetter
from typing import Any, NamedTuple, Self

from workbench.edit.naming import renamed
from workbench.graph.graph import Graph
from workbench.graph.scope import current_scope
from workbench.graph.tensor import Tensor, on_new_tensor
from workbench.ir.node import Node, new_id, producer, with_producer

_BUILDERS_OWN = {"VariableV2": "Variable", "AddN": "AllReduce", "NoOp": "step"}
"""The names that `variable`, `all_reduce` and the optimisers give when the user gives none."""
_DEEPEST_CONTAINER = 3


class Statement(NamedTuple):
    """Hashes of its text."""

    text: int
    without_numbers: int


class Mark(NamedTuple):
    """How far the graph had come when a statement began."""

    nodes: dict[str, Node]
    node_count: int
    handle_count: int


class Namer:
    def __init__(
        self, graph: Graph, namespace: dict[str, Any], given: Collection[str], kept: Container[str]
    ) -> None:
        """`given` are the names that the cell passes as `name=`. `kept` are other cells' nodes."""
        self._graph, self._namespace, self._given, self._kept = graph, namespace, given, kept
        self.starts = [(new_id(), Statement(0, 0))]
        """Each statement that made nodes, after an id that is less than theirs."""
        self._wanted: dict[int, str | None] = {}
        """By id, the name that a node was to get. None for one named after its place in a list."""
        self._handles: list[weakref.ref[Tensor]] = []  # weak, since views count the live ones
        self._mark = self.mark()

    def __enter__(self) -> Self:
        self._token = on_new_tensor.set(lambda tensor: self._handles.append(weakref.ref(tensor)))
        return self

    def __exit__(self, *exception: object) -> None:
        on_new_tensor.reset(self._token)

    def mark(self) -> Mark:
        return Mark(self._graph.store.nodes, len(self._graph), len(self._handles))

    def handles(self, since: int = 0) -> list[Tensor]:
        alive = (reference() for reference in self._handles[since:])
        return [handle for handle in alive if handle is not None and handle.graph is self._graph]

    def own_names(self, made: Mapping[int, Node]) -> dict[int, str]:
        """By present id, the name that each node was meant to have, before a number was added.

        Here and in `statements`, `made` has the nodes by the ids that they were made with.
        """
        names = {n.id: self._wanted.get(i, self._given_name(n)) for i, n in made.items()}
        return {node_id: name for node_id, name in names.items() if name}

    def _given_name(self, node: Node) -> str | None:
        if self._is_nameless(node) or node.name.rpartition("/")[0] in self._graph:
            return None  # an operand or an initialiser is named after its owner
        stem, number = _stem_and_number(node.name)
        return stem if number <= self._graph.store.suffixes.get(stem, 0) else node.name

    def statements(self, made: Mapping[int, Node]) -> list[tuple[Statement, list[Node]]]:
        """Each execution of a statement, with the nodes that it made."""
        groups = [(statement, list[Node]()) for _, statement in self.starts]
        for first_id, node in made.items():
            groups[bisect(self.starts, first_id, key=itemgetter(0)) - 1][1].append(node)
        return groups

    def begin(self, *statement: int) -> None:
        is_same = self._graph.store.nodes is self._mark.nodes
        if is_same and len(self._graph) == self._mark.node_count and len(self.starts) > 1:
            self.starts.pop()  # so a long loop that makes no nodes takes no memory
        self.starts.append((new_id(), Statement._make(statement)))
        self._mark = self.mark()

    def assigned(self, *variables: str) -> None:
        values = {variable: self._namespace[variable] for variable in variables}
        self._namespace.update(self._name(values, self._mark))

    def named(self, variable: str, mark: Mark, value: Any) -> Any:
        """For `variable := value`."""
        return self._name({variable: value}, mark)[variable]

    def _name(self, values: dict[str, Any], mark: Mark) -> dict[str, Any]:
        """Gives `values` again, since a Node among them is immutable and must be replaced."""
        graph, nodes = self._graph, self._graph.store.nodes
        if nodes is not mark.nodes or len(nodes) <= mark.node_count:
            return values
        with graph.store.lock:
            fresh = dict(reversed([nodes.popitem() for _ in range(len(nodes) - mark.node_count)]))
            nodes.update(fresh)
            held = list(held_by(values, graph))
            names = self._new_names(held, fresh, values)
            for name in (*fresh, *names.values()):
                del nodes[name]
            nodes.update((n.name, n) for n in (renamed(node, names) for node in fresh.values()))
            graph.store.edits += bool(names)  # it may have run a step under the old names
        for handle in {*self.handles(mark.handle_count), *(value for _, value in held)}:
            if type(handle) is Tensor and (name := producer(handle._output)) in names:
                handle._output = with_producer(handle._output, names[name])
        return {
            variable: nodes[names.get(v.name, v.name)]
            if isinstance(v, Node) and v.name in fresh
            else v
            for variable, v in values.items()
        }

    def _new_names(
        self, held: list[tuple[str, Tensor | Node]], fresh: dict[str, Node], plain: Container[str]
    ) -> dict[str, str]:
        """Each new name is put in the graph for now, so that no two are alike."""
        graph, names = self._graph, dict[str, str]()

        def take(old: str, wanted: str) -> None:
            names[old] = graph.store.free_name(wanted)
            graph.store.nodes[names[old]] = fresh[old]

        for label, value in held:
            old = value.name if isinstance(value, Node) else producer(value._edge)
            wanted = current_scope.get().prefix + label
            is_new = old in fresh and (type(value) is Tensor or value is fresh[old])
            if is_new and old not in names and old != wanted and self._is_nameless(fresh[old]):
                take(old, wanted)
                self._wanted[fresh[old].id] = wanted if label in plain else None
        for old in list(names):  # its number is free again, so later names leave no gap
            stem, number = _stem_and_number(old)
            graph.store.suffixes[stem] = max(min(graph.store.suffixes.get(stem, 0), number - 1), 0)
        for name, node in reversed(fresh.items()):  # operands and initialisers follow their owner
            owner, _, part = name.rpartition("/")
            if node.op in ("Const", "Assign") and owner in names and name not in names:
                take(name, f"{names[owner]}/{part}")
        return names

    def _is_nameless(self, node: Node) -> bool:
        last = node.name.rpartition("/")[2]
        stem = _stem_and_number(last)[0]
        is_default = stem in (node.op, _BUILDERS_OWN.get(node.op))
        is_chosen = last in self._given or stem in self._given or node.name in self._kept
        return is_default and not is_chosen


def held_by(values: Mapping[str, Any], graph: Graph) -> Iterator[tuple[str, Tensor | Node]]:
    """The tensors and nodes in some variables. Item 0 of a list `w` is labelled `w_0`."""
    pending = [(label, value, 0) for label, value in reversed([*values.items()]) if label != "_"]
    while pending:
        label, value, depth = pending.pop()
        if isinstance(value, Node) or (type(value) is Tensor and value.graph is graph):
            yield label, value
        elif isinstance(value, list | tuple | dict) and depth < _DEEPEST_CONTAINER:
            items = list(value.items() if isinstance(value, dict) else enumerate(value))
            for index, (key, item) in reversed(list(enumerate(items))):
                is_word = isinstance(key, int) or (isinstance(key, str) and key.isidentifier())
                pending.append((f"{label}_{key if is_word else index}", item, depth + 1))


def _stem_and_number(name: str) -> tuple[str, int]:
    stem, _, digits = name.rpartition("_")
    return (stem, int(digits)) if stem and digits.isdecimal() else (name, 0)
