"""From stages to kernels: stages run together if values can pass between them in registers.

A kernel sees its loops as rows and columns. A stage of it computes every element, or reduces each
row, or computes one value per row. It may read what the kernel computes only for the same element
or the same row, so that no block ever waits for another. A softmax or a layer norm is one kernel.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from workbench.jit.loops import Access, Buffer, Product, Stage, collapsed
from workbench.jit.stages import in_pieces

BUSY_THREADS = 1 << 17  # about what the largest cards need to keep their memory busy
_MAX_GENERATED_PRODUCT = 1 << 21  # multiplications: such a kernel is about as brief as its launch
_MAX_STAGES = 16
_MAX_ACCESSES = 64
_GROUPS_TRIED = 8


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


@dataclass(eq=False)
class _Group:
    stages: list[Stage]
    reduction: Stage | None
    """The first one, which decides what the rows are."""


def fuse(stages: Iterable[Stage | Product]) -> list[Fused | Product]:
    steps: list[_Group | Product] = []
    written: dict[Buffer, int] = {}  # by which step, last
    for stage in in_pieces(stages, _piece_length):
        store, *loads = stage.accesses
        first = max((written.get(load.buffer, 0) for load in loads), default=0)
        for index in range(max(first, len(steps) - _GROUPS_TRIED), len(steps)):
            step = steps[index]
            if isinstance(step, _Group) and isinstance(stage, Stage) and _fits(step, stage):
                step.stages.append(stage)
                step.reduction = step.reduction or (stage if stage.reduced else None)
                break
        else:
            index = len(steps)
            steps.append(_group(stage) if isinstance(stage, Stage) else stage)
        written[store.buffer] = max(index, written.get(store.buffer, 0))
    return [_fused(step) if isinstance(step, _Group) else step for step in steps]


def _group(stage: Stage) -> _Group:
    return _Group([stage], stage if stage.reduced else None)


def _fits(group: _Group, stage: Stage) -> bool:
    dims, first = group.stages[0].dims, group.reduction
    accesses = sum(len(member.accesses) for member in (*group.stages, stage))
    if len(group.stages) == _MAX_STAGES or accesses > _MAX_ACCESSES:
        return False
    is_per_row = first is not None and not stage.reduced and stage.dims == first.kept
    if not is_per_row:
        if stage.dims != dims or (first and stage.reduced not in (0, first.reduced)):
            return False
        if _is_downward(stage) != _is_downward(first or group.stages[0]):
            return False
    stores = {member.store.buffer: _padded(member.store, len(dims)) for member in group.stages}
    return stage.store.buffer not in stores and all(
        _padded(load, len(dims)) == stores[load.buffer]
        for load in stage.loads
        if load.buffer in stores
    )


def _padded(access: Access, loops: int) -> Access:
    return access._replace(strides=access.strides + (0,) * (loops - len(access.strides)))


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
    team, piece = (32, 512) if _is_downward(stage) else (1024, 8192)
    longest = 2 * piece if rows * team < BUSY_THREADS else 32 * piece
    return length if columns <= longest else max(piece * length // columns, 1)


def _fused(group: _Group) -> Fused:
    """Loops are joined only where all the stages allow it, so that they share their indices."""
    dims, first = group.stages[0].dims, group.reduction
    accesses = [_padded(access, len(dims)) for stage in group.stages for access in stage.accesses]
    reduced = first.reduced if first else len(dims)
    whole = collapsed(Stage(dims, (), tuple(accesses[1:]), accesses[0], "", reduced))
    joined = iter(whole.accesses)
    stages = [
        stage._replace(
            dims=whole.dims if stage.dims == dims else whole.kept,
            reduced=stage.reduced and whole.reduced,
        ).with_accesses([next(joined) for _ in stage.accesses])
        for stage in group.stages
    ]
    columns = whole.dims[len(whole.kept) :]
    return Fused(whole.kept, columns, tuple(stages), first is not None and _is_downward(first))
