"""A cluster's code, for people to read: its loops, LLVM IR, assembly and CUDA source."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from workbench.ir.function import Function
from workbench.jit.cache import Shapes
from workbench.jit.loops import Access, LoopProgram, Nest, Tile, TiledLoop, count_users

if TYPE_CHECKING:
    from workbench.jit.lower import Target

_INDENT = "    "


@dataclass(frozen=True, repr=False)
class ClusterCode:
    """Each listing is made when it is first read. If there can be none, it says why."""

    name: str
    nodes: tuple[str, ...]
    """The user's nodes that it stands for."""
    shapes: Shapes | None
    """Of its inputs: as the graph declares them, or else as last compiled."""
    _cluster: Function
    _threads: int | None

    def __repr__(self) -> str:
        return f"<{self.name} of {len(self.nodes)} nodes, with .loops, .llvm, .assembly and .cuda>"

    @property
    def loops(self) -> str:
        return self._listings[0]

    @property
    def llvm(self) -> str:
        return self._listings[1] or self.loops

    @cached_property
    def assembly(self) -> str:
        from workbench.jit.llvm.machine import assembly

        return assembly(self._listings[1]) if self._listings[1] else self.loops

    @cached_property
    def cuda(self) -> str:
        """The module that a GPU compiles. It is written on any machine, wherever the cluster is."""
        from workbench.jit.cuda.fusion import CUDA
        from workbench.jit.cuda.render import render

        program = self._lowered(CUDA)
        return program if isinstance(program, str) else render(program).source

    @cached_property
    def _listings(self) -> tuple[str, str]:
        from workbench.jit.llvm.machine import default_threads, vector_bytes
        from workbench.jit.llvm.render import render
        from workbench.jit.tiling import CPU

        if isinstance(program := self._lowered(CPU), str):
            return program, ""
        threads = self._threads or default_threads()
        return _listing(program), render(program, vector_bytes(), threads).source

    def _lowered(self, target: "Target[Nest]") -> LoopProgram[Nest] | str:
        from workbench.jit.lazy import CannotCompile

        if self.shapes is None:
            return "Its code depends on its inputs' shapes. Run a step, then look again."
        try:
            return target.lower(self._cluster, self.shapes)
        except (CannotCompile, ValueError, IndexError) as obstacle:
            return f"It runs unfused: {obstacle}."


def _listing(program: LoopProgram[TiledLoop]) -> str:
    lines = [f"{b.kind} {b.name}: {b.dtype}{list(b.shape)}" for b in count_users(program.steps)]
    for step in program.steps:
        lines.append("")
        if isinstance(step, TiledLoop):
            lines += _nest(step)
        else:
            result, a, b = (access.buffer.name for access in step.accesses)
            lines.append(f"{result} = {a} @ {b}  # BLAS, {step.shapes[1]} by {step.shapes[2]}")
    return "\n".join(lines) + "\n"


def _nest(nest: TiledLoop) -> Iterator[str]:
    rows = [f"row{axis}" for axis in range(len(nest.outer))] if nest.blocks > 1 else []
    for depth, row in enumerate(rows):
        steps = f"0, {nest.outer[depth]}, {nest.block}" if row == rows[-1] else nest.outer[depth]
        yield f"{_INDENT * depth}parallel for {row} in range({steps}):"
    for tile in nest.tiles:
        yield from (_INDENT * len(rows) + line for line in _tile(tile, rows))


def _tile(tile: Tile, rows: Sequence[str]) -> Iterator[str]:
    stage = tile.stage
    indices = [f"i{axis}" for axis in range(len(stage.dims))]
    store, *loads = (
        _element(access, [*rows, *indices], (*outer[: len(rows)], *access.strides))
        for access, outer in zip(stage.accesses, tile.outer_strides, strict=True)
    )
    for depth, (index, size) in enumerate(zip(indices, stage.dims, strict=True)):
        yield f"{_INDENT * depth}for {index} in range({size}):"
    indent, values = _INDENT * len(indices), list[str]()
    for op, dtype, arguments, value in stage.body:
        if op in ("load", "const"):
            values.append(loads[value] if op == "load" else str(np.frombuffer(value, dtype)[0]))
        else:
            values.append(f"v{len(values)}")
            call = f"{dtype if op == 'cast' else op}({', '.join(values[i] for i in arguments)})"
            yield f"{indent}{values[-1]} = {call}"
    yield from (f"{indent}prefetch({later})" for later in loads[len(stage.loads) :])
    verb = f"reduces by {stage.reduction}:" if stage.reduced else "="
    yield f"{indent}{store} {verb} {values[-1]}"


def _element(access: Access, indices: Sequence[str], strides: Sequence[int]) -> str:
    terms = [i if s == 1 else f"{s} * {i}" for i, s in zip(indices, strides, strict=True) if s]
    terms += [str(access.offset)] * bool(access.offset or not terms)
    return f"{access.buffer.name}[{' + '.join(terms)}]"
