"""Which of a cell's new nodes are its old ones again. They take the old ids, and all that follows.

A node is recognised by a *key*. These are tried in turn:

    a name of its own       `w = ...` or `name="w"`, if the run gives it to no other node
    where it is kept        `model.w`, `weights["in"]`, or `weights[1]` of an equally long list
    the variable it serves  for what an optimiser keeps
    its statement           word for word, if it is run as often and makes the same ops
    the same, but for its numbers, unless the node has state

An automatic name such as `Variable_1` is no key: it only counts the nodes that came before.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping

from workbench.frontend.dependence import TRAINS
from workbench.ir.node import Node, OutputId, producer
from workbench.jupyter.magics.namespace import Label
from workbench.jupyter.magics.record import Key
from workbench.jupyter.magics.source import Statement
from workbench.ops.variables import has_state


class Matching:
    """Finds `old_ids`, from a new node's id to its old one, and `keys`, for the next run."""

    def __init__(
        self,
        made: Mapping[str, Node],
        everything: Mapping[str, Node],
        names: Mapping[int, str],
        holders: Mapping[Label, OutputId],
        statements: Iterable[tuple[Statement, list[Node]]],
        earlier: Mapping[Key, int],
        settled: Iterable[int],
    ) -> None:
        """All ids are the present ones. Those `settled`, which a session has seen, must stay."""
        self.old_ids = {node_id: node_id for node_id in settled}
        self._earlier, self._taken = earlier, set(self.old_ids)
        self._keys: dict[Key, int] = {}
        by_id = {node.id: node for node in made.values()}
        owners = _trained_by(made, everything)
        free = {i: node for i, node in by_id.items() if i not in owners}

        self._try(_by_name(free, names))
        self._try(_by_label(free, holders))
        self._try(_by_statement(free, statements, is_exact=True))
        self._try(_by_statement(free, statements, is_exact=False))
        served = [((self.old_ids.get(v, v), kind), by_id[i]) for i, (v, kind) in owners.items()]
        self._try(_numbered(served))
        self.keys = {key: self.old_ids.get(i, i) for key, i in self._keys.items()}

    def _try(self, keyed: Iterable[tuple[Hashable, Node]]) -> None:
        for clue, node in keyed:
            key = Key(clue, node.op if has_state(node) else None)
            self._keys[key] = node.id
            old = self._earlier.get(key)
            if old is not None and old not in self._taken and node.id not in self.old_ids:
                self.old_ids[node.id] = old
                self._taken.add(old)


Keyed = Iterator[tuple[Hashable, Node]]


def _by_name(nodes: Mapping[int, Node], names: Mapping[int, str]) -> Keyed:
    counts = Counter(names.values())
    return ((name, nodes[i]) for i, name in names.items() if counts[name] == 1 and i in nodes)


def _by_label(nodes: Mapping[int, Node], holders: Mapping[Label, OutputId]) -> Keyed:
    """A plain `w` may be assigned to again and again, so for state only its name counts."""
    for label, (node_id, _) in holders.items():
        if node_id in nodes and (len(label) > 1 or not has_state(nodes[node_id])):
            yield label, nodes[node_id]


def _by_statement(
    nodes: Mapping[int, Node], statements: Iterable[tuple[Statement, list[Node]]], is_exact: bool
) -> Keyed:
    def keyed() -> Keyed:
        for statement, made in statements:
            text = statement.text if is_exact else statement.without_numbers
            ops = hash(tuple(node.op for node in made))
            yield from (((text, ops, index), node) for index, node in enumerate(made))

    for key, node in _numbered(keyed()):
        if node.id in nodes and (is_exact or not has_state(node)):
            yield (is_exact, key), node


def _numbered(keyed: Iterable[tuple[Hashable, Node]]) -> Keyed:
    """Nodes that share a key go by their order, as long as there are as many of them."""
    groups: dict[Hashable, list[Node]] = defaultdict(list)
    for key, node in keyed:
        groups[key].append(node)
    for key, group in groups.items():
        yield from (((key, index, len(group)), node) for index, node in enumerate(group))


def _trained_by(
    made: Mapping[str, Node], everything: Mapping[str, Node]
) -> dict[int, tuple[int, str]]:
    """For each variable of an optimiser's: the id of the one that it trains, and its own scope.

    An optimiser names all that it makes for the variable `w` alike: `Adam/w/mean`, `Adam/w/update`.
    """
    updates = {}
    for name, node in made.items():
        if node.attrs.get(TRAINS) and node.data_inputs:
            scope, trained = name.rpartition("/")[0], producer(node.data_inputs[0])
            updates[scope] = everything[trained].id, scope.removesuffix(trained)
    scopes = {node.id: name.rpartition("/")[0] for name, node in made.items() if has_state(node)}
    return {node_id: updates[scope] for node_id, scope in scopes.items() if scope in updates}
