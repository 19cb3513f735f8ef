"""Finding a quick placement. Nothing here knows of graphs.

A *unit* is some nodes that must share a device, and units come after their inputs. A `Layout` has
a device's number for each unit. `search` needs only a function that times a layout. If there are
few layouts it tries them all. Among many, it goes downhill from several starts. Moving one unit
seldom helps, since it adds two copies, so most moves take a connected piece of the graph along.

`off_the_host` gives it a good start: the best split between two devices if nothing overlapped,
found exactly as a minimum cut. Each unit is a vertex. A cut leaves it with the source, which is the
host, or with the sink, and the edges that it severs add up to the step's time.
"""

import itertools
import math
import random
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

Layout: TypeAlias = tuple[int, ...]

HOST = -1
"""In place of a unit: feeds come from the host, and fetches go to it."""
_TOTAL = 2**29  # SciPy's capacities are 32-bit integers
_FRUITLESS_KICKS = 40


class Space(NamedTuple):
    options: Sequence[Sequence[int]]
    """The devices on which each unit can run."""
    inputs: Sequence[Sequence[int]]
    """The units that each unit reads."""

    @property
    def size(self) -> int:
        return math.prod(map(len, self.options))

    def readers(self) -> list[list[int]]:
        found: list[list[int]] = [[] for _ in self.inputs]
        for unit, inputs in enumerate(self.inputs):
            for source in inputs:
                found[source].append(unit)
        return found

    def moved(self, layout: Layout, units: Iterable[int], device: int) -> Layout:
        """`layout`, with those of `units` on `device` that can run there."""
        result = list(layout)
        for unit in units:
            if device in self.options[unit]:
                result[unit] = device
        return tuple(result)


class _BudgetSpent(Exception):
    pass


def search(
    space: Space, time: Callable[[Layout], float], starts: Sequence[Layout], budget: int
) -> dict[Layout, float]:
    """The time of every placement tried: `starts`, and others up to `budget` in all.

    The same arguments give the same answer, however busy the machine is.

    >>> space = Space(options=[(0, 1)] * 3, inputs=[(), (0,), (1,)])
    >>> times = search(space, lambda c: abs(c[0] - 1) + c[1] + c[2], [(0, 0, 0)], budget=100)
    >>> min(times, key=times.get), len(times)
    ((1, 0, 0), 8)
    """
    times = {start: time(start) for start in dict.fromkeys(starts)}

    def remembered(layout: Layout) -> float:
        if layout not in times:
            if len(times) >= budget:
                raise _BudgetSpent
            times[layout] = time(layout)
        return times[layout]

    if space.size <= budget:
        for layout in itertools.product(*space.options):
            remembered(layout)
        return times
    walker = _Walker(space, remembered)
    try:
        best = min(map(walker.descend, sorted(times, key=remembered)), key=remembered)
        fruitless = 0
        while fruitless < _FRUITLESS_KICKS:
            found = walker.descend(walker.kick(best))
            fruitless = 0 if remembered(found) < remembered(best) else fruitless + 1
            best = min(found, best, key=remembered)
    except _BudgetSpent:
        pass
    return times


class _Walker:
    def __init__(self, space: Space, time: Callable[[Layout], float]) -> None:
        self._space, self._time = space, time
        self._devices = sorted({device for options in space.options for device in options})
        self._readers = space.readers()
        self._random = random.Random(0)

    def descend(self, layout: Layout) -> Layout:
        """Take every move that saves time, until none does."""
        before = None
        while layout != before:
            before = layout
            for piece in self._pieces(before):
                moves = (self._space.moved(layout, piece, device) for device in self._devices)
                layout = min(layout, *moves, key=self._time)
        return layout

    def kick(self, layout: Layout) -> Layout:
        """Move a few units and their neighbours at random, to leave a valley."""
        for _ in range(3):
            unit = self._random.randrange(len(layout))
            near = (*self._space.inputs[unit], *self._readers[unit])
            piece = [unit, *(other for other in near if self._random.random() < 0.5)]
            layout = self._space.moved(layout, piece, self._random.choice(self._devices))
        return layout

    def _pieces(self, layout: Layout) -> Iterator[Iterable[int]]:
        """Sets of units to move together, large ones first: a big graph gets no further."""
        inputs, readers = self._space.inputs, self._readers
        yield from islands(self._space, layout)
        units, length = range(len(layout)), len(layout)
        while length > 1:
            length = (length + 1) // 2
            yield from (units[start : start + length] for start in units[::length])
        for unit in units:
            yield _reach(layout, unit, inputs)
            yield _reach(layout, unit, readers)
            yield from ((source, unit) for source in inputs[unit])


def islands(space: Space, layout: Layout) -> Iterator[set[int]]:
    """The largest sets of units that are connected and share a device."""
    readers, seen = space.readers(), set[int]()
    for unit in range(len(layout)):
        if unit not in seen:
            seen |= (island := _reach(layout, unit, space.inputs, readers))
            yield island


def _reach(layout: Layout, unit: int, *edges: Sequence[Sequence[int]]) -> set[int]:
    """The units that `edges` lead to from `unit` without leaving its device."""
    reached, pending = {unit}, [unit]
    while pending:
        here = pending.pop()
        for other in itertools.chain.from_iterable(neighbours[here] for neighbours in edges):
            if other not in reached and layout[other] == layout[unit]:
                reached.add(other)
                pending.append(other)
    return reached


class Transfer(NamedTuple):
    """A tensor. It is copied once, however many of its readers are on the other side."""

    producer: int
    readers: Sequence[int]
    there_ns: float
    back_ns: float


def off_the_host(costs: Sequence[tuple[float, float]], tensors: Sequence[Transfer]) -> list[int]:
    """The units to move. Each has a cost on the host and one elsewhere, which may be infinite.

    Unit 1 gains more than its copies cost. So does unit 0 then, though alone it would not:

    >>> tensors = [Transfer(HOST, [0], 5, 5), Transfer(0, [1], 5, 5), Transfer(1, [HOST], 5, 5)]
    >>> off_the_host([(2, 1), (100, 1)], tensors), off_the_host([(2, 1), (8, 1)], tensors)
    ([0, 1], [])
    """
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import breadth_first_order, maximum_flow

    count = len(costs) + 2 * len(tensors) + 2
    source, sink = count - 1, count - 2
    edges: list[tuple[int, int, float]] = []
    for unit, (here, there) in enumerate(costs):
        edges += [(unit, sink, here), (source, unit, there)]
    for index, tensor in enumerate(tensors):
        sent, returned = len(costs) + 2 * index, len(costs) + 2 * index + 1
        edges += [
            (tensor.producer, sent, tensor.there_ns),
            (returned, tensor.producer, tensor.back_ns),
        ]
        for reader in set(tensor.readers):
            edges += [(sent, reader, np.inf), (reader, returned, np.inf)]
    tails, heads, weights = np.array(edges).T
    # Staying on the host is a cut, so no edge that costs more than all of that can be in the best.
    staying = sum(here for here, _ in costs) or 1
    capacities = np.minimum(weights / staying, 1.5) * _TOTAL
    ends = tails.astype(np.int32) % count, heads.astype(np.int32) % count  # HOST is the source
    network = csr_array((capacities.astype(np.int32), ends), shape=(count, count))
    room = network - maximum_flow(network, source, sink).flow
    drained = breadth_first_order((room > 0).T, sink, return_predecessors=False)
    return sorted(int(vertex) for vertex in drained if vertex < len(costs))
