"""The CUDA target: stages run together if values can pass between them in registers.

A kernel sees its loops as rows and columns. A stage of it computes every element, or reduces each
row, or computes one value per row. It may read what the kernel computes only for the same element
or the same row, so that no block ever waits for another. A softmax or a layer norm is one kernel.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from workbench.jit.loops import Access, Buffer, LoopProgram, Product, Stage, collapsed
from workbench.jit.lower import Target, in_pieces

BUSY_THREADS = 1 << 17  # about what the largest cards need to keep their memory busy
_MAX_GENERATED_PRODUCT = 1 << 21  # multiplications: such a kernel is about as brief as its launch
_ROW_PIECE = 8192  # elements, for a team of up to 1,024 threads
_DOWNWARD_PIECE = 512  # for a team of 32, since 32 neighbouring rows share its block
_TILE = 32  # squared, a block's elements
_SMALLEST_TILE = 4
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


CudaProgram = LoopProgram[Fused]


def _generates_product(batch: int, rows: int, inner: int, columns: int) -> bool:
    """CuPy cannot capture cuBLAS, which gains nothing if the product is small or by a vector."""
    return 1 in (rows, columns) or batch * rows * inner * columns <= _MAX_GENERATED_PRODUCT


def _fuse(stages: Iterable[Stage | Product]) -> list[Fused | Product]:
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


CUDA = Target(_generates_product, _fuse)


def _joined(group: list[Stage] | Product, stage: Stage | Product) -> list[Stage] | None:
    if isinstance(group, Product) or isinstance(stage, Product):
        return None
    accesses = sum(len(member.accesses) for member in (*group, stage))
    if len(group) == _MAX_STAGES or accesses > _MAX_ACCESSES:
        return None
    for *members, last in _with_shared_loops(group, stage):
        loops = len(members[0].dims)
        stores = {member.store.buffer: _padded(member.store, loops) for member in members}
        reads = (load for load in last.loads if load.buffer in stores)
        if last.store.buffer not in stores and all(
            _padded(a, loops) == stores[a.buffer] for a in reads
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
        if member.dims == leader.dims and (moved := _reindexed([stage], member)):
            yield [*group, *moved]
    if not leader.reduced and (moved := _reindexed(group, stage)):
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
    whole = _side_by_side(group, leader.reduced or len(leader.dims))
    if not leader.reduced:
        whole = _in_tiles(whole)
    stages = [
        stage._replace(
            dims=whole.dims if stage.dims == leader.dims else whole.kept,
            reduced=stage.reduced and whole.reduced,
        )
        for stage in _shared_out(group, whole.accesses)
    ]
    return Fused(whole.kept, whole.dims[len(whole.kept) :], tuple(stages), _is_downward(leader))


# Rewriting element-wise stages to walk their elements with another stage's loops.
#
# A reduction puts its reduced loops last, and may cut them into pieces; a reshape splits loops too.
# Its element-wise neighbours can share its kernel only if they count in the same way.


def _reindexed(stages: Sequence[Stage], like: Stage) -> list[Stage] | None:
    """`stages`, which have the same loops, with those of `like`.

    A buffer that both sides walk once, without gaps, tells which turn is which. None if there is
    no such buffer, or if one of the new loops would have to span two of the old.
    """
    whole = _side_by_side(stages, reduced=0)
    if math.prod(whole.dims) != math.prod(like.dims):
        return None
    theirs = {(a.buffer, a.offset): a for a in like.accesses if _is_dense(a, like.dims)}
    for ours in whole.accesses:
        if (match := theirs.get((ours.buffer, ours.offset))) and _is_dense(ours, whole.dims):
            loops = [
                _within(size, stride, whole.dims, ours.strides)
                for size, stride in zip(like.dims, match.strides, strict=True)
            ]
            if len(found := list(filter(None, loops))) == len(loops):
                accesses = [
                    a._replace(strides=tuple(a.strides[axis] * step for axis, step in found))
                    for a in whole.accesses
                ]
                return _shared_out([s._replace(dims=like.dims) for s in stages], accesses)
    return None


def _in_tiles(nest: Stage) -> Stage:
    """If a load is transposed, walk square tiles, so that a block uses all of each line it reads.

    Otherwise, other blocks would fetch the rest of those lines again, much later.
    """
    dims, last = nest.dims, len(nest.dims) - 1
    crossing = (
        axis
        for access in nest.loads
        for axis in range(last)
        if abs(access.strides[axis]) == 1 and abs(access.strides[last]) > 1
    )
    if (axis := next(crossing, None)) is None:
        return nest
    sides = {a: math.gcd(dims[a], _TILE) for a in (axis, last)}
    if min(sides.values()) < _SMALLEST_TILE:
        return nest
    loops = [(a, size // sides.get(a, 1), sides.get(a, 1)) for a, size in enumerate(dims)]
    loops += [(a, side, 1) for a, side in sides.items()]
    accesses = [
        access._replace(strides=tuple(access.strides[a] * step for a, _, step in loops))
        for access in nest.accesses
    ]
    tiled = nest._replace(dims=tuple(size for _, size, _ in loops), reduced=len(loops))
    return collapsed(tiled.with_accesses(accesses))


def _side_by_side(stages: Sequence[Stage], reduced: int) -> Stage:
    """All their accesses in one nest, whose loops are joined only where every stage allows it."""
    dims = stages[0].dims
    store, *others = (_padded(access, len(dims)) for stage in stages for access in stage.accesses)
    return collapsed(Stage(dims, (), tuple(others), store, "", reduced))


def _shared_out(stages: Sequence[Stage], accesses: Sequence[Access]) -> list[Stage]:
    """The reverse of `_side_by_side`."""
    rest = iter(accesses)
    return [stage.with_accesses([next(rest) for _ in stage.accesses]) for stage in stages]


def _padded(access: Access, loops: int) -> Access:
    """The same element, whatever the turn of the further, inner loops."""
    return access._replace(strides=access.strides + (0,) * (loops - len(access.strides)))


def _is_dense(access: Access, dims: tuple[int, ...]) -> bool:
    span = 1
    for stride, size in sorted(zip(access.strides, dims, strict=True)):
        if stride != span:
            return False
        span *= size
    return True


def _within(
    size: int, stride: int, dims: tuple[int, ...], strides: tuple[int, ...]
) -> tuple[int, int] | None:
    """The old loop that a new one is part of, and how many of its turns one new turn takes."""
    for axis, (old_size, old_stride) in enumerate(zip(dims, strides, strict=True)):
        if stride % old_stride == 0 and (old_size * old_stride) % (size * stride) == 0:
            return axis, stride // old_stride
    return None
