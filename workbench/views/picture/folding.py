"""From a graph of any size to a few dozen cards, in one pass for each way of making it smaller.

A picture cannot be unfolded, so it keeps as much as fits. Constants go first, into the cards that
read them. Then scopes fold, and then like nodes side by side. What is still too much is cut into
stretches.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from workbench.views.document import Document
from workbench.views.picture.svg import shortened

MAX_CARDS = 40
_DEEPEST_SCOPE = 12
_SHORTEST_SERIES = 4
_STRETCHES = 8
_DOMINANT = 0.8  # a scope with this share of the graph opens even if it does not fit


class Card(NamedTuple):
    label: str
    nodes: list[Document]
    """Those that it stands for, less the constants that it took in."""


class Folding(NamedTuple):
    cards: list[Card]
    links: dict[tuple[int, int], list[Document]]
    """The edges from one card to another, by the cards' indices."""
    constants: dict[str, int]
    """The constants that have no card, and the card that reads each."""


def fold(graph: Document, most: int) -> Folding:
    """Into `most` cards if the graph's scopes allow it, and never into more than `MAX_CARDS`."""
    nodes, edges = graph["nodes"], graph["edges"]
    readers = _only_readers([node for node in nodes if node["literal"] is not None], edges)
    if len(nodes) - len(readers) > most:
        readers = _only_readers([node for node in nodes if node["op"] == "Const"], edges)
    cards = [Card(node["name"], [node]) for node in nodes if node["name"] not in readers]
    if len(cards) > most:
        depths = _depths(nodes, edges)
        cards = _by_scope([card.nodes[0] for card in cards], depths, most)
        if len(cards) > MAX_CARDS:
            cards = _in_stretches(cards, depths)

    index = {node["name"]: at for at, card in enumerate(cards) for node in card.nodes}
    links = defaultdict(list)
    for edge in edges:
        source, target = index.get(edge["source"]), index[edge["target"]]
        if source is not None and source != target:
            links[source, target].append(edge)
    return Folding(cards, links, {name: index[reader] for name, reader in readers.items()})


def _only_readers(constants: Iterable[Document], edges: Sequence[Document]) -> dict[str, str]:
    """A constant that is copied to another device keeps its card, so that the copy shows."""
    names = {node["name"] for node in constants}
    degrees = Counter(edge[end] for edge in edges for end in ("source", "target"))
    return {
        edge["source"]: edge["target"]
        for edge in edges
        if edge["source"] in names
        and degrees[edge["source"]] == 1
        and edge["shape"] is not None
        and not edge["crosses"]
    }


def _depths(nodes: Sequence[Document], edges: Sequence[Document]) -> dict[str, int]:
    """The longest way to each node. One that has no inputs lies just before its first reader."""
    depths = {node["name"]: 0 for node in nodes}
    for edge in edges:  # they come in the order of their targets, which is topological
        depths[edge["target"]] = max(depths[edge["target"]], depths[edge["source"]] + 1)
    first_reads: dict[str, int] = {}
    for edge in edges:
        if depths[edge["source"]] == 0:
            first_reads.setdefault(edge["source"], depths[edge["target"]] - 1)
    return depths | first_reads


def _by_scope(nodes: list[Document], depths: dict[str, int], most: int) -> list[Card]:
    """Open scopes from the outside in, and the largest first, for as long as their cards fit."""
    done: list[Card] = []
    folded = [Card("", nodes)]
    for level in range(_DEEPEST_SCOPE):
        total, deeper = len(done) + len(folded), []
        for scope in sorted(folded, key=lambda card: -len(card.nodes)):
            scopes, leaves = _contents(scope, level)
            if total + len(scopes) + len(leaves) > most:
                leaves = _in_series(leaves, depths)
            more = len(scopes) + len(leaves) - 1
            if total + more <= most or len(scope.nodes) > _DOMINANT * len(nodes):
                total += more
                deeper += scopes
                done += leaves
            else:
                done.append(scope)
        folded = deeper
    return sorted(done + folded, key=lambda card: _depth(card, depths))


def _contents(scope: Card, level: int) -> tuple[list[Card], list[Card]]:
    """The scopes and the lone nodes directly in it. A variable "w" belongs with "w/read"."""
    groups = defaultdict(list)
    for node in scope.nodes:
        groups["/".join(node["name"].split("/", level + 1)[: level + 1])].append(node)
    return (
        [Card(path, nodes) for path, nodes in groups.items() if len(nodes) > 1],
        [Card(nodes[0]["name"], nodes) for nodes in groups.values() if len(nodes) == 1],
    )


def _in_series(cards: list[Card], depths: dict[str, int]) -> list[Card]:
    """Nodes at one depth cannot read each other, so folding them as "read_*" hides no structure."""
    series = defaultdict(list)
    for card in cards:
        series[re.sub(r"\d+", "*", card.label), depths[card.label]].append(card)
    result = []
    for (pattern, _), alike in series.items():
        together = [Card(pattern, [card.nodes[0] for card in alike])]
        result += together if len(alike) >= _SHORTEST_SERIES else alike
    return result


def _in_stretches(cards: list[Card], depths: dict[str, int]) -> list[Card]:
    """Cut by depth, and named after their usual scopes or ops. The first and last nodes stay."""
    kinds = {
        node["name"]: label.rpartition("/")[2] if len(nodes) > 1 else node["op"]
        for label, nodes in cards
        for node in nodes
    }
    nodes = [node for card in cards for node in card.nodes]
    first, *middle, last = sorted(nodes, key=lambda node: depths[node["name"]])
    length = -(-len(middle) // _STRETCHES)
    stretches = []
    for nodes in (
        [first],
        *(middle[at : at + length] for at in range(0, len(middle), length)),
        [last],
    ):
        usual = [kind for kind, _ in Counter(kinds[node["name"]] for node in nodes).most_common(3)]
        label = ", ".join(shortened(kind, 11) for kind in usual[:2]) + ", …" * (len(usual) > 2)
        stretches.append(Card(label if len(nodes) > 1 else nodes[0]["name"], nodes))
    return stretches


def _depth(card: Card, depths: dict[str, int]) -> float:
    return sum(depths[node["name"]] for node in card.nodes) / len(card.nodes)
