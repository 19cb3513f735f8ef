"""The loop form: what a cluster computes, as loop nests over flat buffers. It knows no target.

Every size is a known number. Offsets and strides count elements.
"""

import math
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from workbench.ir.dtypes import Array, DType
from workbench.ir.shapes import ceil_div
from workbench.ops.reductions import extreme_value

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
    """A temporary lives from one kernel to a later one. Scratch holds one block, for one thread."""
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


class Kernel(NamedTuple):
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


class Program(NamedTuple):
    inputs: tuple[Buffer, ...]
    outputs: tuple[Buffer, ...]
    steps: tuple[Kernel | Product, ...]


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
