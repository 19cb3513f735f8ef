"""A program as an LLVM module, with one entry point per run of nests between BLAS calls.

An entry point takes a Python tuple of arrays, and reads their addresses itself: asking NumPy for
them would cost more than a small cluster does. It gives 1 if the results are in doubt.
"""

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

from workbench.ir.shapes import ceil_div
from workbench.jit.llvm.instructions import FUNCTIONS
from workbench.jit.llvm.ir import FunctionBuilder, Module
from workbench.jit.llvm.stage import stage_function
from workbench.jit.loops import Buffer, LoopProgram, Product, TiledLoop, count_users, pack

PARALLEL_WORK = 1 << 20  # about 30 µs, which is what it takes to wake a thread
_CHUNKS_PER_THREAD = 16
_MAX_STACK_BYTES = 32 * 1024
_MAX_WRITTEN_OUT_CALLS = 6
_TUPLE_ITEMS = tuple.__basicsize__
_ARRAY_DATA = object.__basicsize__  # `data` is the first field of NumPy's array struct


class Entry(NamedTuple):
    name: str
    work: int


class Rendered(NamedTuple):
    source: str
    arrays: tuple[Buffer, ...]
    """What the tuple holds: inputs, outputs and constants. Then comes the workspace, if any."""
    workspace: int
    """The bytes that the caller must provide for temporaries."""
    offsets: dict[Buffer, int]
    steps: tuple[Entry | Product, ...]


def render(program: LoopProgram[TiledLoop], vector_bytes: int, threads: int) -> Rendered:
    renderer, steps = _Renderer(program, vector_bytes, threads), list[Any]()
    for kind, run in itertools.groupby(program.steps, type):
        alike: list[Any] = list(run)
        steps += [renderer.entry(alike)] if kind is TiledLoop else alike
    source, workspace = str(renderer.module), 0 if renderer.on_stack else renderer.workspace
    return Rendered(source, renderer.arrays, workspace, renderer.offsets, tuple(steps))


class _Renderer:
    def __init__(self, program: LoopProgram[TiledLoop], vector_bytes: int, threads: int) -> None:
        self.vector_bytes, self.threads = vector_bytes, threads
        constants = [buffer for buffer in count_users(program.steps) if buffer.kind == "constant"]
        self.arrays = (*program.inputs, *program.outputs, *constants)
        self.slots = {buffer: slot for slot, buffer in enumerate(self.arrays)}
        self.offsets, self.workspace = pack([step.accesses for step in program.steps], "temporary")
        nests = [step for step in program.steps if isinstance(step, TiledLoop)]
        self.on_stack = len(nests) == len(program.steps) and self.workspace <= _MAX_STACK_BYTES
        self.module = Module()
        bodies = {tile.stage.body for nest in nests for tile in nest.tiles}
        calls = sum(instruction.op in FUNCTIONS for body in bodies for instruction in body)
        self.module.shares_math = calls > _MAX_WRITTEN_OUT_CALLS

    def entry(self, nests: Sequence[TiledLoop]) -> Entry:
        """The frame holds each array's address, then the workspace's, then the doubt flag."""
        name, count = f"run{len(self.module.functions)}", len(self.arrays)
        function = FunctionBuilder(self.module, name, name, "i32", "ptr %arrays")
        function.do(f"%frame = alloca ptr, i32 {count + 2}")
        self._begin(function, nests)
        function.do("store i32 0, ptr %doubt")
        for slot in range(count + bool(self.workspace)):
            if slot == count and self.on_stack:
                address = function.value(f"alloca i8, i32 {self.workspace}, align 64")
            else:
                array = _load_pointer(function, "%arrays", _TUPLE_ITEMS + 8 * slot)
                address = _load_pointer(function, array, _ARRAY_DATA)
            function.do(f"store ptr {address}, ptr {function.element('%frame', 8, [slot], [1])}")
        for nest in nests:
            if self._is_parallel(nest):
                self._share_out(function, nest)
            else:
                self._blocks(function, nest, 0, nest.blocks)
        function.do(f"ret i32 {function.value('load i32, ptr %doubt')}")
        return Entry(name, sum(nest.work for nest in nests))

    def _is_parallel(self, nest: TiledLoop) -> bool:
        return self.threads > 1 and nest.blocks > 1 and nest.work >= PARALLEL_WORK

    def _begin(self, function: FunctionBuilder, nests: Sequence[TiledLoop]) -> None:
        scratch = max(_scratch(nest)[1] for nest in nests)
        function.do(f"%scratch = alloca i8, i32 {scratch}, align 64")
        function.do(f"%doubt = getelementptr ptr, ptr %frame, i64 {len(self.arrays) + 1}")

    def _share_out(self, caller: FunctionBuilder, nest: TiledLoop) -> None:
        name = f"blocks{len(self.module.functions)}"
        parameters = "ptr %frame", "i64 %first", "i64 %last"
        function = FunctionBuilder(self.module, name, name, "internal void", *parameters)
        self._begin(function, [nest])
        self._blocks(function, nest, "%first", "%last")
        function.do("ret void")
        threads = min(self.threads, nest.blocks, 1 + nest.work // PARALLEL_WORK)
        chunk = ceil_div(nest.blocks, threads * _CHUNKS_PER_THREAD)
        sizes = (f"i64 {size}" for size in (nest.blocks, chunk, threads - 1))
        caller.call("workbench_parallel_for", "void", f"ptr @{name}", "ptr %frame", *sizes)

    def _blocks(self, function: FunctionBuilder, nest: TiledLoop, first: Any, last: Any) -> None:
        scratch, bases = _scratch(nest)[0], dict[Buffer, str]()
        for buffer in dict.fromkeys(access.buffer for access in nest.accesses):
            if buffer in self.slots:
                bases[buffer] = _load_pointer(function, "%frame", 8 * self.slots[buffer])
            elif buffer in scratch:
                bases[buffer] = function.element("%scratch", 1, [scratch[buffer]], [1])
            else:
                workspace = _load_pointer(function, "%frame", 8 * len(self.arrays))
                bases[buffer] = function.element(workspace, 1, [self.offsets[buffer]], [1])

        def block(number: Any, _: None) -> None:
            rows = _first_rows(function, nest, number)
            for stage, outer_strides in nest.tiles:
                pointers = [
                    function.element(
                        bases[buffer], buffer.dtype.itemsize, [*rows, offset], [*outer, 1]
                    )
                    for (buffer, offset, _), outer in zip(
                        stage.accesses, outer_strides, strict=True
                    )
                ]
                name = stage_function(self.module, stage, self.vector_bytes)
                function.do(f"call void @{name}(ptr {', ptr '.join(['%doubt', *pointers])})")

        function.loop(first, last, 1, block)


def _scratch(nest: TiledLoop) -> tuple[dict[Buffer, int], int]:
    return pack([tile.stage.accesses for tile in nest.tiles], "scratch")


def _first_rows(function: FunctionBuilder, nest: TiledLoop, number: Any) -> list[Any]:
    """The outer loops' indices where a block starts."""
    if nest.blocks == 1:
        return [0] * len(nest.outer)
    *leading, length = nest.outer
    rows: list[Any] = []
    for turns in [ceil_div(length, nest.block), *reversed(leading)][:-1]:
        rows.insert(0, function.value(f"urem i64 {number}, {turns}"))
        number = function.value(f"udiv i64 {number}, {turns}")
    rows.insert(0, number)
    start = function.value(f"mul nsw i64 {rows[-1]}, {nest.block}")
    return [*rows[:-1], function.smaller(start, length - nest.block)]


def _load_pointer(function: FunctionBuilder, base: str, offset: int) -> str:
    return function.value(f"load ptr, ptr {function.element(base, 1, [offset], [1])}")
