"""How a kernel's work is shared out among threads, and what each keeps in registers.

A team of threads takes one row. In each turn, each thread takes one pack of neighbouring columns.
A kernel that reduces nothing has a single row, whose team is the whole grid.
"""

import math
from collections import Counter
from typing import NamedTuple

from workbench.ir.shapes import ceil_div
from workbench.jit.cuda.fusion import BUSY_THREADS, Fused
from workbench.jit.loops import Access, Buffer, Stage

WARP = 32
PACK_BYTES = 16
_BLOCK = 256
_MAX_BLOCK = 1024
_MAX_HELD_WORDS = 32  # of the 64 registers that a thread of the largest block can have
_MAX_HELD_TURNS = 16
_BYTES_PER_THREAD = 64  # loads in flight together, which hide the memory's latency


class Sweep(NamedTuple):
    """One walk along a row. The next is needed only for what depends on this one's reductions."""

    per_row: list[Stage]
    """These come first."""
    stages: list[Stage]


class Layout(NamedTuple):
    width: int
    """The elements in a pack."""
    team: int
    spacing: int
    """How far apart a team's threads are. Those between them are in the next rows' teams."""
    turns: int
    holds_row: bool
    """Whether packs stay in registers from sweep to sweep, or are loaded and computed again."""
    block: int
    blocks: int


def sweeps(kernel: Fused) -> list[Sweep]:
    result: list[Sweep] = []
    ready: dict[Buffer, int] = {}
    for stage in kernel.stages:
        level = max((ready.get(load.buffer, 0) for load in stage.loads), default=0)
        if level == len(result):
            result.append(Sweep([], []))
        is_per_row = stage.dims == kernel.rows
        (result[level].per_row if is_per_row else result[level].stages).append(stage)
        ready[stage.store.buffer] = level + bool(stage.reduced)
    return result


def varies(kernel: Fused, access: Access) -> bool:
    """Whether it is a different element in different columns."""
    return any(access.strides[len(kernel.rows) :])


def is_aligned(access: Access, width: int) -> bool:
    """Whether every pack is whole in memory, and starts at a multiple of its size."""
    *outer, inner = access.strides
    return inner == 1 and all(n % width == 0 for n in (access.offset, *outer))


def lay_out(kernel: Fused) -> Layout:
    rows, width = math.prod(kernel.rows), _width(kernel)
    packs, words = ceil_div(math.prod(kernel.columns), width), _live_words(kernel, width)
    most_turns = min(_MAX_HELD_WORDS // max(words, 1), _MAX_HELD_TURNS)
    if not any(stage.reduced for stage in kernel.stages):
        turns = max(min(4 // width, most_turns, packs // BUSY_THREADS), 1)
        block = min(_BLOCK, max(_power_of_two(packs), WARP))
        blocks = ceil_div(packs, turns * block)
        return Layout(width, blocks * block, 1, turns, turns > 1, block, blocks)

    spacing = min(_power_of_two(kernel.rows[-1]), WARP) if kernel.is_downward else 1
    itemsize = max(4, *(access.buffer.dtype.itemsize for access in kernel.accesses))
    wanted_turns = max(min(_BYTES_PER_THREAD // (width * itemsize), most_turns), 1)
    team = max(ceil_div(packs, wanted_turns), BUSY_THREADS // rows, WARP // spacing)
    if kernel.is_downward and rows >= BUSY_THREADS:
        team = ceil_div(packs, 256)  # only so that no running sum gets long
    team = min(_power_of_two(min(team, packs)), _MAX_BLOCK // spacing)
    turns, threads = ceil_div(packs, team), ceil_div(rows, spacing) * spacing * team
    block = max(min(_BLOCK, _power_of_two(threads)), team * spacing, WARP)
    holds_row = turns <= max(most_turns, 1)
    return Layout(width, team, spacing, turns, holds_row, block, ceil_div(threads, block))


def _width(kernel: Fused) -> int:
    """Packs do not span rows or loops. Only a kernel's very last one may be incomplete."""
    streams = [access for access in kernel.accesses if varies(kernel, access)]
    width = PACK_BYTES // max([2, *(access.buffer.dtype.itemsize for access in streams)])
    is_flat = len(kernel.rows + kernel.columns) == 1
    while width > 1 and not (
        any(is_aligned(access, width) for access in streams)
        and all(is_aligned(stage.store, width) for stage in kernel.stages if stage.store in streams)
        and (is_flat or kernel.columns[-1] % width == 0)
    ):
        width //= 2
    return width


def _live_words(kernel: Fused, width: int) -> int:
    """The most registers that one turn's packs need at once, if a row is held."""
    spans: dict[Access, list[int]] = {}
    for number, sweep in enumerate(sweeps(kernel)):
        for access in (a for stage in sweep.stages for a in stage.accesses if varies(kernel, a)):
            spans.setdefault(access, []).append(number)
    stores, words = {stage.store for stage in kernel.stages}, Counter[int]()
    for access, numbers in spans.items():
        for number in range(numbers[0] + (access in stores), numbers[-1] + 1):
            words[number] += width * ceil_div(access.buffer.dtype.itemsize, 4)
    return max(words.values(), default=0)


def _power_of_two(n: int) -> int:
    """The smallest that is at least `n`."""
    return 1 << (n - 1).bit_length()
