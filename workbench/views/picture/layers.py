"""Sugiyama's layered layout: give cards layers, order each layer, then straighten the links.

It knows no direction. A layer's members lie side by side "across" the flow. A link that skips
layers gets a waypoint in each, which is then ordered and placed like a thin card.
"""

from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from itertools import accumulate, combinations, pairwise
from statistics import fmean
from typing import NamedTuple, TypeAlias

Link: TypeAlias = tuple[int, int]
Neighbours: TypeAlias = dict[int, list[int]]

_SWEEPS = 6
_GAP = 20
_WAYPOINT = -6  # a breadth: waypoints lie closer together than cards


class Layering(NamedTuple):
    """Members are numbered with the cards first, and then the waypoints."""

    layer: list[int]
    across: list[float]
    """Each member's centre. The layout begins at 0."""
    breadth: float
    ways: dict[Link, list[int]]
    """The members that a link passes, in the order of their layers even if it points back."""


def layered(breadths: Sequence[float], links: Mapping[Link, Hashable]) -> Layering:
    """Links that leave one card, and that map to the same look, share their waypoints.

    >>> layered([40, 40, 40], {(0, 2): "solid", (1, 2): "solid"})[:2]
    ([0, 0, 1], [20.0, 80.0, 50.0])
    """
    layer = _layers(len(breadths), list(links))
    waypoints: dict[Hashable, int] = {}
    ways = {}
    for link, look in links.items():
        start, end = sorted(link, key=layer.__getitem__)
        way = [start]
        for level in range(layer[start] + 1, layer[end]):
            way.append(waypoints.setdefault((start, start == link[0], look, level), len(layer)))
            if way[-1] == len(layer):
                layer.append(level)
        ways[link] = [*way, end]

    before: Neighbours = defaultdict(list)
    after: Neighbours = defaultdict(list)
    for a, b in dict.fromkeys(step for way in ways.values() for step in pairwise(way)):
        after[a].append(b)
        before[b].append(a)
    rows: list[list[int]] = [[] for _ in range(max(layer) + 1)]
    for member, level in enumerate(layer):
        rows[level].append(member)

    sizes = [*breadths, *[_WAYPOINT] * len(waypoints)]
    across = _straightened(_untangled(rows, before, after), sizes, before, after)
    low = min(centre - abs(size) / 2 for centre, size in zip(across, sizes, strict=True))
    high = max(centre + abs(size) / 2 for centre, size in zip(across, sizes, strict=True))
    return Layering(layer, [centre - low for centre in across], high - low, ways)


def _layers(count: int, links: Sequence[Link]) -> list[int]:
    """Take the first card that waits for no other. In a cycle, the one that waits for fewest."""
    waiting = {card: {a for a, b in links if b == card} for card in range(count)}
    order = []
    while waiting:
        order.append(card := min(waiting, key=lambda card: len(waiting[card] & waiting.keys())))
        del waiting[card]
    forward = [sorted(link, key=order.index) for link in links]

    layer = [0] * count
    for card in order:
        layer[card] = max((layer[a] + 1 for a, b in forward if b == card), default=0)
    for card in reversed(order):  # move it along, if that shortens as many links as it stretches
        readers = [layer[b] for a, b in forward if a == card]
        if readers and len(readers) >= sum(b == card for _, b in forward):
            layer[card] = min(readers) - 1
    return layer


def _untangled(rows: list[list[int]], before: Neighbours, after: Neighbours) -> list[list[int]]:
    """Sort each row by where its neighbours are, back and forth, and keep the best order seen."""
    place = {member: (at + 0.5) / len(row) for row in rows for at, member in enumerate(row)}

    def crossings() -> int:
        steps = ([(place[a], place[b]) for a in row for b in after[a]] for row in rows)
        return sum(
            (a - c) * (b - d) < 0 for row in steps for (a, b), (c, d) in combinations(row, 2)
        )

    tried = []
    for sweep in range(_SWEEPS):
        neighbours = after if sweep % 2 else before
        for row in rows[:: -1 if sweep % 2 else 1]:
            pulls = {m: fmean(place[other] for other in neighbours[m] or [m]) for m in row}
            row.sort(key=pulls.__getitem__)
            place |= {member: (at + 0.5) / len(row) for at, member in enumerate(row)}
        tried.append((crossings(), [list(row) for row in rows]))
    return min(tried)[1]


def _straightened(
    rows: list[list[int]], sizes: Sequence[float], before: Neighbours, after: Neighbours
) -> list[float]:
    across = [0.0] * len(sizes)
    both = {member: before[member] + after[member] for member in range(len(sizes))}
    for sweep, neighbours in enumerate([before, after, *[both] * _SWEEPS, before]):
        for row in rows[:: -1 if sweep % 2 else 1]:
            wishes = [fmean(across[other] for other in neighbours[m] or [m]) for m in row]
            gaps = [(sizes[a] + sizes[b]) / 2 + _GAP for a, b in pairwise(row)]
            for member, centre in zip(row, _spread(wishes, gaps), strict=True):
                across[member] = centre
    return across


def _spread(wishes: Sequence[float], gaps: Sequence[float]) -> list[float]:
    """The places nearest to the wishes that keep the gaps: neighbours that collide move as one.

    >>> _spread([0, 0, 100], [10, 10])
    [-5.0, 5.0, 100.0]
    """
    offsets = list(accumulate(gaps, initial=0.0))
    blocks: list[list[float]] = []
    for wish, offset in zip(wishes, offsets, strict=False):
        blocks.append([wish - offset])
        while len(blocks) > 1 and fmean(blocks[-2]) > fmean(blocks[-1]):
            blocks[-2:] = [blocks[-2] + blocks[-1]]
    starts = [start for block in blocks for start in [fmean(block)] * len(block)]
    return [start + offset for start, offset in zip(starts, offsets, strict=False)]
