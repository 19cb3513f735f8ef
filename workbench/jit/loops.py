"""The loop form: what a cluster computes, as loop nests over flat buffers. It knows no target.

Every size is a known number. Offsets and strides count elements.

`Stage` is the centre of it. This is `y = exp(x.T).sum(axis=1)`, for an x of shape (4, 3):

    for i0 in range(3):                     dims = (3, 4), of which the last one is `reduced`
        for i1 in range(4):
            v1 = exp(x[i0 + 3 * i1])        a load, whose `Access` has strides (1, 3), and an exp
            y[i0] reduces by add: v1        the store, with strides (1, 0)
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, Literal, NamedTuple, TypeVar

from workbench.ir.dtypes import Array, DType
from workbench.ir.shapes import ceil_div
from workbench.ops.reductions import extreme_value

_ALIGNMENT = 64
COSTS = {"divide": 4, "sqrt": 6, "fmod": 30, "power": 100, "load": 1, "const": 0} | dict.fromkeys(
    ("exp", "expm1", "log", "log1p", "tanh", "expit", "erf", "sin", "cos"), 20
)
"""Rough costs per element, where an addition is 1."""


@dataclass(eq=False)
class Buffer:
    name: str
    dtype: DType
    shape: tuple[int, ...]
    kind: Literal["input", "constant", "output", "temporary", "scratch"]
    """A temporary lives from one nest to a later one. Scratch holds one block, for one thread."""
    value: Array | None = field(default=None, repr=False)

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize


class Access(NamedTuple):
    """An element's place: `offset`, plus each loop index times its stride."""

    buffer: Buffer
    offset: int
    strides: tuple[int, ...]

    def is_whole(self, shape: tuple[int, ...]) -> bool:
        """Whether loops of `shape` walk all of the buffer, as it is shaped and laid out."""
        axes = zip(shape, self.strides, contiguous_strides(shape), strict=True)
        return shape == self.buffer.shape and all(n == 1 or s == dense for n, s, dense in axes)


class Instruction(NamedTuple):
    op: str
    """"load", "const", "cast", "where", or the name of a NumPy ufunc."""
    dtype: DType
    arguments: tuple[int, ...] = ()
    """Earlier instructions, by position."""
    value: Any = None
    """A load's position in `Stage.loads`, or a constant's bytes."""


class Stage(NamedTuple):
    """A loop nest. It stores its last instruction, reduced over the last `reduced` loops."""

    dims: tuple[int, ...]
    body: tuple[Instruction, ...]
    loads: tuple[Access, ...]
    store: Access
    reduction: str = ""
    reduced: int = 0
    prefetches: tuple[Access, ...] = ()
    """Memory that later stages will need. Asking for it here overlaps the wait with arithmetic."""

    @property
    def accesses(self) -> tuple[Access, ...]:
        return (self.store, *self.loads, *self.prefetches)

    @property
    def kept(self) -> tuple[int, ...]:
        return self.dims[: len(self.dims) - self.reduced]

    @property
    def cost(self) -> int:
        """Per element."""
        return 1 + sum(COSTS.get(instruction.op, 1) for instruction in self.body)

    def with_accesses(self, accesses: list[Access]) -> "Stage":
        return self._replace(store=accesses[0], loads=tuple(accesses[1:]))


class Tile(NamedTuple):
    """A stage's share of one block, and the outer loops' strides for each of its accesses."""

    stage: Stage
    outer_strides: tuple[tuple[int, ...], ...]


class TiledLoop(NamedTuple):
    """Outer loops whose blocks are independent, so that threads can share them out.

    The last outer loop advances `block` rows at a time. Its last block is moved back to end at the
    last row, and computes a few rows again: so every block has the same, known size.
    """

    outer: tuple[int, ...]
    block: int
    tiles: tuple[Tile, ...]

    @property
    def blocks(self) -> int:
        return (
            math.prod(self.outer[:-1]) * ceil_div(self.outer[-1], self.block) if self.outer else 1
        )

    @property
    def work(self) -> int:
        return self.blocks * sum(math.prod(t.stage.dims) * t.stage.cost for t in self.tiles)

    @property
    def accesses(self) -> tuple[Access, ...]:
        return tuple(access for tile in self.tiles for access in tile.stage.accesses)


class Product(NamedTuple):
    """A matrix product that is large enough for BLAS."""

    accesses: tuple[Access, ...]
    """The result, then the two factors."""
    shapes: tuple[tuple[int, ...], ...]


Nest = TypeVar("Nest")
"""What a target makes of stages that run together: a `TiledLoop`, or a CUDA kernel."""


class LoopProgram(NamedTuple, Generic[Nest]):
    inputs: tuple[Buffer, ...]
    outputs: tuple[Buffer, ...]
    steps: tuple[Nest | Product, ...]


def count_users(steps: Iterable[Any]) -> Counter[Buffer]:
    """For each buffer, in order of first use, how many of the steps have it in their `accesses`."""
    return Counter(b for step in steps for b in dict.fromkeys(a.buffer for a in step.accesses))


def collapsed(stage: Stage) -> Stage:
    """Drop loops of one turn, and join neighbours that every access walks as one."""
    dims: list[int] = []
    columns: list[tuple[int, ...]] = []
    kept = 0
    for axis, size in enumerate(stage.dims):
        is_kept = axis < len(stage.kept)
        column = tuple(access.strides[axis] for access in stage.accesses)
        if size == 1:
            continue
        alike = dims and is_kept == (kept == len(dims))
        if alike and columns[-1] == tuple(stride * size for stride in column):
            dims[-1], columns[-1] = dims[-1] * size, column
        else:
            dims.append(size)
            columns.append(column)
            kept += is_kept
    accesses = [
        access._replace(strides=tuple(column[index] for column in columns))
        for index, access in enumerate(stage.accesses)
    ]
    return stage._replace(dims=tuple(dims), reduced=len(dims) - kept).with_accesses(accesses)


def contiguous_strides(shape: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


def starting_value(reduction: str, dtype: DType) -> Any:
    """The value that changes no total: a reduction starts from it."""
    if reduction in ("maximum", "minimum"):
        return extreme_value(dtype, largest=reduction == "minimum")
    return reduction in ("multiply", "bitwise_and")  # 1 for these, and 0 for the others


def pack(steps: Sequence[Sequence[Access]], kind: str) -> tuple[dict[Buffer, int], int]:
    """Lay the buffers of one `kind` out in one block. Those that never overlap in time share.

    Given each step's accesses, it gives each buffer's offset, and the block's bytes.
    """
    used = [list(dict.fromkeys(a.buffer for a in step if a.buffer.kind == kind)) for step in steps]
    last = {buffer: index for index, buffers in enumerate(used) for buffer in buffers}
    offsets: dict[Buffer, int] = {}
    free: defaultdict[int, list[int]] = defaultdict(list)
    total = 0
    for index, buffers in enumerate(used):
        for buffer in buffers:
            if buffer not in offsets and free[buffer.nbytes]:
                offsets[buffer] = free[buffer.nbytes].pop()
            elif buffer not in offsets:
                offsets[buffer] = total
                total += buffer.nbytes + -buffer.nbytes % _ALIGNMENT
        for buffer in buffers:
            if last[buffer] == index:
                free[buffer.nbytes].append(offsets[buffer])
    return offsets, total
