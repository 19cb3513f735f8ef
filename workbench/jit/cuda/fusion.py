"""From stages to kernels: stages run together if values can pass between them in registers.

A kernel sees its loops as rows and columns. A stage of it computes every element, or reduces each
row, or computes one value per row. It may read what the kernel computes only for the same element
or the same row, so that no block ever waits for another. A softmax or a layer norm is one kernel.
"""

import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from workbench.jit.cuda.reindex import in_tiles, padded, reindexed, shared_out, side_by_side
from workbench.jit.loops import Access, Buffer, Product, Stage
from workbench.jit.stages import in_pieces

BUSY_THREADS = 1 << 17  # about what the largest cards need to keep their memory busy
_MAX_GENERATED_PRODUCT = 1 << 21  # multiplications: such a kernel is about as brief as its launch
_ROW_PIECE = 8192  # elements, for a team of up to 1,024 threads
_DOWNWARD_PIECE = 512  # for a team of 32, since 32 neighbouring rows share its block
_MAX_STAGES = 16
_MAX_ACCESSES = 64
_GROUPS_TRIED = 8  # for each stage, so that grouping takes linear time


class Fused(NamedTuple):
    """Every access has a stride for each loop of `rows` and `columns`."""

    rows: tuple[int, ...]
    columns: tuple[int, ...]
    stages: tuple[Stage, ...]
    """Those that compute one value per row have only `rows` as their `dims`."""
    is_downward: bool
    """Whether neighbours in memory are in neighbouring rows, as when summing over a batch."""

    @property
    def accesses(self) -> tuple[Access, ...]:
        return tuple(access for stage in self.stages for access in stage.accesses)


class CudaProgram(NamedTuple):
    inputs: tuple[Buffer, ...]
    outputs: tuple[Buffer, ...]
    steps: tuple[Fused | Product, ...]


def generates_product(batch: int, rows: int, inner: int, columns: int) -> bool:
    """CuPy cannot capture cuBLAS, which gains nothing if the product is small or by a vector."""
    return 1 in (rows, columns) or batch * rows * inner * columns <= _MAX_GENERATED_PRODUCT


def fuse(stages: Iterable[Stage | Product]) -> list[Fused | Product]:
    steps: list[list[Stage] | Product] = []
    written: dict[Buffer, int] = {}  # by which step, last
    for stage in in_pieces(stages, _piece_length):
        store, *loads = stage.accesses
        earliest = max((written.get(load.buffer, 0) for load in loads), default=0)
        for index in range(max(earliest, len(steps) - _GROUPS_TRIED), len(steps)):
            if joined := _joined(steps[index], stage):
                steps[index] = joined
                break
        else:
            index = len(steps)
            steps.append([stage] if isinstance(stage, Stage) else stage)
        written[store.buffer] = max(index, written.get(store.buffer, 0))
    return [step if isinstance(step, Product) else _fused(step) for step in steps]


def _joined(group: list[Stage] | Product, stage: Stage | Product) -> list[Stage] | None:
    if isinstance(group, Product) or isinstance(stage, Product):
        return None
    accesses = sum(len(member.accesses) for member in (*group, stage))
    if len(group) == _MAX_STAGES or accesses > _MAX_ACCESSES:
        return None
    for *members, last in _with_shared_loops(group, stage):
        loops = len(members[0].dims)
        stores = {member.store.buffer: padded(member.store, loops) for member in members}
        reads = (load for load in last.loads if load.buffer in stores)
        if last.store.buffer not in stores and all(
            padded(a, loops) == stores[a.buffer] for a in reads
        ):
            return [*members, last]
    return None


def _with_shared_loops(group: list[Stage], stage: Stage) -> Iterator[list[Stage]]:
    """The ways to put the group and the stage under the same loops. A reduction's always stay."""
    leader = _leader(group)
    if leader.reduced and not stage.reduced and stage.dims == leader.kept:
        yield [*group, stage]
    same_rows = stage.reduced == leader.reduced or not (stage.reduced and leader.reduced)
    if stage.dims == leader.dims and same_rows and _is_downward(stage) == _is_downward(leader):
        yield [*group, stage]
    for member in group if not stage.reduced else ():
        if member.dims == leader.dims and (moved := reindexed([stage], member)):
            yield [*group, *moved]
    if not leader.reduced and (moved := reindexed(group, stage)):
        yield [*moved, stage]


def _leader(group: list[Stage]) -> Stage:
    """The first reduction decides what the rows are. Without one, there is a single row."""
    return next((stage for stage in group if stage.reduced), group[0])


def _is_downward(stage: Stage) -> bool:
    """Whether fewer elements are read with gaps if neighbouring threads take neighbouring rows."""

    def scattered(axis: int) -> int:
        return sum(
            math.prod(size for size, stride in zip(stage.dims, load.strides, strict=True) if stride)
            for load in stage.loads
            if abs(load.strides[axis]) > 1
        )

    return bool(stage.reduced and stage.kept) and scattered(len(stage.kept) - 1) < scattered(-1)


def _piece_length(stage: Stage) -> int:
    """A row belongs to one block. So a reduction with few, long rows takes two kernels.

    The pieces depend only on the shape, and no atomics add them: every run gives the same bits.
    """
    rows, length = math.prod(stage.kept), stage.dims[len(stage.kept)]
    columns = math.prod(stage.dims) // rows
    team, piece = (32, _DOWNWARD_PIECE) if _is_downward(stage) else (1024, _ROW_PIECE)
    longest = 2 * piece if rows * team < BUSY_THREADS else 32 * piece
    if columns <= longest:
        return length
    # A remainder costs a launch and keeps neighbours out. Multiples of 4 keep packs aligned.
    most = max(piece * length // columns, 1)
    even = (n for step in (4, 1) for n in range(most - most % step, most // 4, -step))
    return next((n for n in even if length % n == 0), most)


def _fused(group: list[Stage]) -> Fused:
    leader = _leader(group)
    whole = side_by_side(group, leader.reduced or len(leader.dims))
    if not leader.reduced:
        whole = in_tiles(whole)
    stages = [
        stage._replace(
            dims=whole.dims if stage.dims == leader.dims else whole.kept,
            reduced=stage.reduced and whole.reduced,
        )
        for stage in shared_out(group, whole.accesses)
    ]
    return Fused(whole.kept, whole.dims[len(whole.kept) :], tuple(stages), _is_downward(leader))
