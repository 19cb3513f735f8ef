"""A program as one CUDA module, and the launches that run it. No name of a user's is in it."""

import math
from pathlib import Path
from typing import NamedTuple

import numpy as np

from workbench.jit.cuda.expressions import c_type, may_doubt
from workbench.jit.cuda.fusion import CudaProgram, Fused
from workbench.jit.cuda.kernel import KernelWriter
from workbench.jit.cuda.layout import Layout, lay_out
from workbench.jit.loops import Buffer, Product, count_users, pack

# With contraction, `x * s - max(x * s)` would not be 0 at the maximum, and its exp could overflow.
OPTIONS = ("--std=c++17", "--fmad=false")
PRELUDE = Path(__file__).with_name("prelude.cuh").read_text(encoding="utf-8")
WIDE_INDICES_FROM = 2**31  # elements or threads
_PREFIXES = {"input": "in", "output": "out", "constant": "constant", "temporary": "temporary"}


class Launch(NamedTuple):
    name: str
    blocks: int
    threads: int
    arguments: tuple[int, ...]
    """Positions in `Rendered.arrays`."""


class Rendered(NamedTuple):
    kernels: str
    arrays: tuple[Buffer, ...]
    """Inputs, outputs, constants and temporaries, in that order, and last any doubt flag."""
    slots: dict[Buffer, int]
    """Each buffer's position there. Temporaries that never overlap in time may share one."""
    may_doubt: bool
    steps: tuple[Launch | Product, ...]

    @property
    def source(self) -> str:
        return f"{PRELUDE}\n{self.kernels}"


def render(program: CudaProgram) -> Rendered:
    arrays, slots = _place(program)
    names = {buffer: f"{_PREFIXES[buffer.kind]}{slot}" for buffer, slot in slots.items()}
    doubt = Buffer("doubt", np.dtype(np.int32), (), "temporary")
    texts: list[str] = []
    steps: list[Launch | Product] = []
    doubts = False
    for index, step in enumerate(program.steps):
        if isinstance(step, Product):
            result, a, b = (names[access.buffer] for access in step.accesses)
            texts.append(f"// cuBLAS: {result} = {a} @ {b}, {step.shapes[1]} by {step.shapes[2]}\n")
            steps.append(step)
            continue
        layout, name = lay_out(step), f"kernel{index}"
        buffers = sorted(
            {a.buffer for a in step.accesses if a.buffer in slots}, key=slots.__getitem__
        )
        pointers, arguments = {b: names[b] for b in buffers}, [slots[b] for b in buffers]
        written = {stage.store.buffer for stage in step.stages}
        if any(may_doubt(i, stage.body) for stage in step.stages for i in stage.body):
            doubts, pointers[doubt] = True, "doubt"
            arguments.append(len(arrays))
        lines = [
            _comment(step, layout),
            f'extern "C" __global__ void __launch_bounds__({layout.block}) {name}(',
            *_parameters(pointers, written | {doubt}),
            ") {",
            *KernelWriter(step, layout, pointers, _is_huge(step, layout)).body(),
            "}\n",
        ]
        texts.append("\n".join(lines))
        steps.append(Launch(name, layout.blocks, layout.block, tuple(arguments)))
    return Rendered("\n".join(texts), (*arrays, *[doubt] * doubts), slots, doubts, tuple(steps))


def _place(program: CudaProgram) -> tuple[list[Buffer], dict[Buffer, int]]:
    """A temporary that only one kernel uses gets no place: it never leaves the registers."""
    users = count_users(program.steps)
    stored = [[a for a in step.accesses if users[a.buffer] > 1] for step in program.steps]
    arrays = [*program.inputs, *program.outputs, *(b for b in users if b.kind == "constant")]
    slots = {buffer: slot for slot, buffer in enumerate(arrays)}
    places: dict[object, int] = {}
    for buffer, offset in pack(stored, "temporary")[0].items():
        slots[buffer] = places.setdefault((offset, buffer.dtype), len(arrays))
        if slots[buffer] == len(arrays):
            arrays.append(buffer)
    return arrays, slots


def _is_huge(kernel: Fused, layout: Layout) -> bool:
    """64-bit indices cost registers, and dividing them is several times slower."""
    threads, columns = layout.blocks * layout.block, layout.turns * layout.team * layout.width
    sizes = (math.prod(access.buffer.shape) for access in kernel.accesses)
    return max(threads, columns, *sizes) >= WIDE_INDICES_FROM


def _parameters(pointers: dict[Buffer, str], written: set[Buffer]) -> list[str]:
    return [
        f"    {'const ' * (buffer not in written)}{c_type(buffer.dtype)}* __restrict__ {name}"
        f"{',' * (position < len(pointers))}  // {list(buffer.shape)}"
        for position, (buffer, name) in enumerate(pointers.items(), 1)
    ]


def _comment(kernel: Fused, layout: Layout) -> str:
    work = f"{math.prod(kernel.columns)} elements"
    if any(stage.reduced for stage in kernel.stages):
        work = f"{math.prod(kernel.rows)} x {work}, a team of {layout.team} per row"
    return f"// <<<{layout.blocks}, {layout.block}>>>: {work}, in packs of {layout.width}"
