"""The CPU target: stages that work on the same rows run together, a block at a time.

A softmax has four stages. Under one outer loop, each row comes from memory once and stays in the
cache for all four, and what they pass to each other shrinks from a whole tensor to one block.
"""

import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from workbench.ir.shapes import even_part
from workbench.jit.loops import (
    Access,
    Buffer,
    Product,
    Stage,
    Tile,
    TiledLoop,
    collapsed,
    count_users,
)
from workbench.jit.lower import Target, in_pieces

BLOCK_ELEMENTS = 1024
_MAX_SCRATCH_BYTES = 64 * 1024
_GROUPS_TRIED = 8  # for each stage, so that grouping takes linear time
_FEW_BLOCKS = 32
_MAX_PREFETCHES = 4
_LONG_REDUCTION = 1 << 16
_PIECE = 4096
_MAX_INLINE_PRODUCT = 16 * 16 * 32  # multiplications: about what a call to BLAS costs


@dataclass(eq=False)
class _Group:
    rows: tuple[int, ...]
    """The leading loops that all its stages share."""
    stages: dict[Buffer, Stage]

    @property
    def accesses(self) -> list[Access]:
        return [access for stage in self.stages.values() for access in stage.accesses]


def _generates_product(batch: int, rows: int, inner: int, columns: int) -> bool:
    """NumPy calls BLAS once for each matrix of a batch, so the batch's size does not count."""
    return rows * inner * columns <= _MAX_INLINE_PRODUCT


def _fuse(stages: Iterable[Stage | Product]) -> list[TiledLoop | Product]:
    steps = _grouped(in_pieces(stages, _piece_length))
    users = count_users(steps)
    return [_nest(step, users) if isinstance(step, _Group) else step for step in steps]


CPU = Target(_generates_product, _fuse)


def _piece_length(stage: Stage) -> int:
    """Only a long run through memory is split, so that each piece reads memory in order.

    The pieces depend only on the shape, so the result does not depend on the number of threads.
    """
    axis, size = len(stage.kept), math.prod(stage.dims)
    main = max(stage.loads, key=lambda access: sum(map(abs, access.strides)))
    if size < _LONG_REDUCTION or any(abs(s) > abs(main.strides[axis]) for s in main.strides[:axis]):
        return stage.dims[axis]
    return max(16 if axis else 1, _PIECE * stage.dims[axis] // size)


def _grouped(stages: Iterable[Stage | Product]) -> list[_Group | Product]:
    steps: list[_Group | Product] = []
    writers: dict[Buffer, list[_Group | Product]] = {}
    for stage in stages:
        store, *loads = stage.accesses
        sources = {id(step) for load in loads for step in writers.get(load.buffer, ())}
        last = next((i for i in reversed(range(len(steps))) if id(steps[i]) in sources), -1)
        for step in steps[max(last, 0) :][:_GROUPS_TRIED]:
            if isinstance(step, _Group) and isinstance(stage, Stage) and _join(step, stage):
                break
        else:
            step = _Group(stage.kept, {store.buffer: stage}) if isinstance(stage, Stage) else stage
            # As early as it can run, so that it does not come between a group and its consumers.
            steps.insert(last + 1, step)
        writers.setdefault(store.buffer, []).append(step)
    return steps


def _join(group: _Group, stage: Stage) -> bool:
    """Add `stage` if each of its rows needs only the same row of what the group computes."""
    if stage.store.buffer in group.stages:
        return False
    inside = [(a, group.stages[a.buffer].store) for a in stage.loads if a.buffer in group.stages]
    for depth in range(len(group.rows), 0, -1):
        if stage.kept[:depth] == group.rows[:depth] and all(
            _stays_in_row(read, written, stage.dims, depth) for read, written in inside
        ):
            group.rows, group.stages[stage.store.buffer] = group.rows[:depth], stage
            return True
    return False


def _stays_in_row(read: Access, written: Access, dims: tuple[int, ...], depth: int) -> bool:
    reach = [(n - 1) * stride for n, stride in zip(dims[depth:], read.strides[depth:], strict=True)]
    start = read.offset - written.offset
    lowest, highest = (start + sum(pick(r, 0) for r in reach) for pick in (min, max))
    same_rows = read.strides[:depth] == written.strides[:depth]
    return same_rows and lowest >= 0 and highest < written.strides[depth - 1]


def _nest(group: _Group, users: Counter[Buffer]) -> TiledLoop:
    stages = list(group.stages.values())
    depth, block = _blocking(group.rows, stages)
    for stage in stages if depth else ():
        buffer, length = stage.store.buffer, block * stage.store.strides[depth - 1]
        small = length * buffer.dtype.itemsize <= _MAX_SCRATCH_BYTES
        if buffer.kind == "temporary" and users[buffer] == 1 and small:
            buffer.kind, buffer.shape = "scratch", (length,)
    nest = TiledLoop(
        group.rows[:depth], block, tuple(_tile(stage, depth, block) for stage in stages)
    )
    return _with_prefetches(nest) if len(stages) > 1 and nest.blocks > _FEW_BLOCKS else nest


def _with_prefetches(nest: TiledLoop) -> TiledLoop:
    """Let the busiest stage fetch the next block's inputs, and the lines of this block's outputs.

    Otherwise the stages take turns: one waits for memory, the next leaves memory idle.
    """
    busiest = max(nest.tiles, key=lambda tile: tile.stage.cost * math.prod(tile.stage.dims))
    wanted: dict[Buffer, tuple[Access, tuple[int, ...]]] = {}
    for tile in nest.tiles:
        for access, outer in zip(tile.stage.accesses, tile.outer_strides, strict=True):
            streams = outer[-1] and access.strides[-1:] == (1,)
            if streams and tile.stage.dims == busiest.stage.dims and access.buffer not in wanted:
                ahead = 0 if access is tile.stage.store else nest.block * outer[-1]
                wanted[access.buffer] = access._replace(offset=access.offset + ahead), outer
    wanted.pop(busiest.stage.store.buffer, None)
    chosen = list(wanted.values())[:_MAX_PREFETCHES]
    stage = busiest.stage._replace(prefetches=tuple(access for access, _ in chosen))
    fetching = Tile(stage, (*busiest.outer_strides, *(outer for _, outer in chosen)))
    return nest._replace(tiles=tuple(fetching if t is busiest else t for t in nest.tiles))


def _blocking(rows: tuple[int, ...], stages: list[Stage]) -> tuple[int, int]:
    """How many loops are outer ones, and how many turns of the last make a block."""
    for depth in range(1, len(rows) + 1):
        row = max(math.prod(stage.dims[depth:]) for stage in stages)
        if row <= BLOCK_ELEMENTS or depth == len(rows):
            # A stage that reduces down columns needs neighbouring columns to fill its vectors.
            columns = any(_reduces_columns(stage, depth) for stage in stages)
            wanted, length = max(BLOCK_ELEMENTS // row, 32 if columns else 1), rows[depth - 1]
            even = even_part(length, wanted)
            return depth, min(even + -even % 32 if even > 32 else even, length)
    return 0, 1


def _reduces_columns(stage: Stage, depth: int) -> bool:
    return len(stage.kept) == depth and any(
        load.strides[depth - 1] == 1 and abs(load.strides[-1]) > 1 for load in stage.loads
    )


def _tile(stage: Stage, depth: int, block: int) -> Tile:
    outer = tuple(
        (0,) * depth if a.buffer.kind == "scratch" else a.strides[:depth] for a in stage.accesses
    )
    if depth:
        inner = [access._replace(strides=access.strides[depth - 1 :]) for access in stage.accesses]
        stage = stage._replace(dims=(block, *stage.dims[depth:])).with_accesses(inner)
    return Tile(collapsed(stage), outer)
