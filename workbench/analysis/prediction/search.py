"""Finding a quick placement, given only a function that times one.

A placement is a tuple with a device's number for each unit, and units come after their inputs.
A few are all tried. Among many, the search goes downhill from several starts. Moving one unit
seldom helps, since it adds two copies, so most moves take a connected piece of the graph along.
"""

import itertools
import math
import random
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple, TypeAlias

Layout: TypeAlias = tuple[int, ...]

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


def _reach(layout: Layout, unit: int, *ways: Sequence[Sequence[int]]) -> set[int]:
    """The units that `ways` lead to from `unit` without leaving its device."""
    reached, pending = {unit}, [unit]
    while pending:
        here = pending.pop()
        for other in itertools.chain.from_iterable(way[here] for way in ways):
            if other not in reached and layout[other] == layout[unit]:
                reached.add(other)
                pending.append(other)
    return reached
