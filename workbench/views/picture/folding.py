"""From a graph of any size to a few dozen cards.

What may be folded follows one rule, here and on the canvas (`extension/src/graph/folding.ts`):

1. A constant with one reader on its own device is tucked in with that reader.
2. A scope is a prefix that several names share, such as "layer1" in "layer1/MatMul".
3. A series is many nodes at one depth whose names differ only in a last number, as "read_*".

The canvas applies it again to whatever part of a graph is in view, with no Python at hand. So both
take its limits from `documents/graphs.py`, and both are tested on `extension/test/folding.json`.

On the canvas, the reader opens groups. A picture cannot be unfolded, so it opens as many as fit,
and if there are still too many cards it cuts the graph into a few slices by depth.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from itertools import accumulate, pairwise
from statistics import fmean
from typing import NamedTuple

from workbench.ir.shapes import ceil_div
from workbench.views.documents.graphs import (
    DEEPEST_SCOPE,
    MAX_TUCKED,
    SHORTEST_SERIES,
    GraphDocument,
    GraphEdge,
    GraphNode,
)
from workbench.views.picture.svg import shortened

MAX_CARDS = 40
_SLICES = 8
_DOMINANT = 0.8  # a scope with this share of the graph opens even if it does not fit


class Group(NamedTuple):
    label: str
    depth: int | None = None
    """Of a series' nodes. A scope has none."""


class Card(NamedTuple):
    label: str
    nodes: list[GraphNode]
    """Those that it stands for, less the constants that are tucked in."""


class Folding(NamedTuple):
    cards: list[Card]
    links: dict[tuple[int, int], list[GraphEdge]]
    """The edges from one card to another, by the cards' indices."""
    constants: dict[str, int]
    """The constants that have no card, and the card that reads each."""


def fold(graph: GraphDocument, most: int) -> Folding:
    """Into `most` cards if the graph's groups allow it, and never into more than `MAX_CARDS`."""
    nodes, edges = graph["nodes"], graph["edges"]
    readers = tucked_in([n for n in nodes if n["literal"] and not n.get("position")], edges)
    if len(nodes) - len(readers) > most:
        readers = tucked_in([node for node in nodes if node["op"] == "Const"], edges)
    cards = [Card(node["name"], [node]) for node in nodes if node["name"] not in readers]
    if len(cards) > most:
        places = _places(graph)
        groups = groups_of(graph, [card.label for card in cards])
        cards = _opened([card.nodes[0] for card in cards], groups, most)
        cards.sort(key=lambda card: fmean(places[node["name"]] for node in card.nodes))
        if len(cards) > MAX_CARDS:
            cards = _sliced(cards, places)

    index = {node["name"]: at for at, card in enumerate(cards) for node in card.nodes}
    links = defaultdict(list)
    for edge in edges:
        source, target = index.get(edge["source"]), index[edge["target"]]
        if source is not None and source != target:
            links[source, target].append(edge)
    return Folding(cards, links, {name: index[reader] for name, reader in readers.items()})


def tucked_in(constants: Sequence[GraphNode], edges: Sequence[GraphEdge]) -> dict[str, str]:
    """Those with one edge, and their readers. One that is copied keeps a card, to show the copy."""
    degrees = Counter(name for edge in edges for name in (edge["source"], edge["target"]))
    outgoing = {edge["source"]: edge for edge in edges}
    readers, taken = {}, Counter[str]()
    for name in (node["name"] for node in constants):
        edge = outgoing.get(name)
        if edge and degrees[name] == 1 and edge["shape"] is not None and not edge["crosses"]:
            taken[edge["target"]] += 1
            if taken[edge["target"]] <= MAX_TUCKED:
                readers[name] = edge["target"]
    return readers


def groups_of(graph: GraphDocument, names: Sequence[str]) -> dict[str, list[Group]]:
    """The groups around each of these nodes, from the outside in.

    A node's own name is its last prefix, so a variable "w" is in one scope with "w/read".
    A prefix is no scope if it holds every node, or no more than the next prefix does.
    """
    prefixes = {n: [*accumulate(n.split("/")[:DEEPEST_SCOPE], "{}/{}".format)] for n in names}
    sizes = Counter(prefix for name in names for prefix in prefixes[name])
    depths, groups, series = _depths(graph), {}, defaultdict(list)
    for name, around in prefixes.items():
        counts = pairwise([*(sizes[prefix] for prefix in around), 1])
        groups[name] = [
            Group(prefix)
            for prefix, (size, inner) in zip(around, counts, strict=True)
            if inner < size < len(names)
        ]
        if groups[name][-1:] != [Group(name)]:
            # Nodes at one depth cannot read each other, so folding them hides no structure.
            series[Group(re.sub(r"_?[0-9]+$", "", name) + "_*", depths[name])].append(name)
    for group, alike in series.items():
        for name in alike if len(alike) >= SHORTEST_SERIES else ():
            groups[name].append(group)
    return groups


def _depths(graph: GraphDocument) -> dict[str, int]:
    """The length of the longest way to each node."""
    depths = {node["name"]: 0 for node in graph["nodes"]}
    for edge in graph["edges"]:  # they come in the order of their targets, which is topological
        depths[edge["target"]] = max(depths[edge["target"]], depths[edge["source"]] + 1)
    return depths


def _places(graph: GraphDocument) -> dict[str, int]:
    """Each node's depth, except that one with no inputs lies just before its first reader."""
    depths = _depths(graph)
    reads = [edge for edge in reversed(graph["edges"]) if depths[edge["source"]] == 0]
    return depths | {edge["source"]: depths[edge["target"]] - 1 for edge in reads}


def _opened(nodes: list[GraphNode], groups: Mapping[str, list[Group]], most: int) -> list[Card]:
    """Open groups from the outside in, and the largest first, for as long as their cards fit."""
    cards: list[Card] = []
    folded, level = {Group(""): nodes}, 0
    while folded:
        total = len(cards) + len(folded)
        deeper: dict[Group, list[GraphNode]] = {}
        for group, members in sorted(folded.items(), key=lambda item: -len(item[1])):
            inner, leaves = defaultdict(list), []
            for node in members:
                if level < len(around := groups[node["name"]]):
                    inner[around[level]].append(node)
                else:
                    leaves.append(Card(node["name"], [node]))
            more = len(inner) + len(leaves) - 1
            is_dominant = group.depth is None and len(members) > _DOMINANT * len(nodes)
            if total + more <= most or is_dominant:
                total += more
                deeper.update(inner)
                cards += leaves
            else:
                cards.append(Card(group.label, members))
        folded, level = deeper, level + 1
    return cards


def _sliced(cards: list[Card], depths: dict[str, int]) -> list[Card]:
    """Cut by depth, and named after their usual scopes or ops. The first and last nodes stay."""
    kinds = {
        node["name"]: label.rpartition("/")[2] if len(nodes) > 1 else node["op"]
        for label, nodes in cards
        for node in nodes
    }
    nodes = [node for card in cards for node in card.nodes]
    first, *middle, last = sorted(nodes, key=lambda node: depths[node["name"]])
    length = ceil_div(len(middle), _SLICES)
    parts = (middle[at : at + length] for at in range(0, len(middle), length))
    slices = []
    for nodes in ([first], *parts, [last]):
        usual = [kind for kind, _ in Counter(kinds[node["name"]] for node in nodes).most_common(3)]
        label = ", ".join(shortened(kind, 11) for kind in usual[:2]) + ", …" * (len(usual) > 2)
        slices.append(Card(label if len(nodes) > 1 else nodes[0]["name"], nodes))
    return slices
