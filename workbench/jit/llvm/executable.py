"""A compiled program, as a Python function from arrays to arrays."""

import ctypes
from collections.abc import Callable, Sequence
from functools import partial
from operator import itemgetter
from typing import Any

import numpy as np

from workbench.ir.dtypes import Array
from workbench.jit.llvm.machine import MachineCode, default_threads, start_pool, vector_bytes
from workbench.jit.llvm.render import Entry, Rendered, render
from workbench.jit.loops import Access, LoopProgram, Product, TiledLoop

_BRIEF_WORK = 1 << 16  # handing over the GIL would cost more than such a call takes
_HOLDING_GIL = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.py_object)
_RELEASING_GIL = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.py_object)


class Executable:
    def __init__(self, program: LoopProgram[TiledLoop], threads: int | None) -> None:
        threads = threads or default_threads()
        rendered = render(program, vector_bytes(), threads)
        start_pool(threads if "parallel_for" in rendered.source else 1)
        self._code = MachineCode(rendered.source)
        self._steps = [self._step(step, rendered) for step in rendered.steps]
        self._outputs = [(buffer.shape, buffer.dtype) for buffer in program.outputs]
        self._constants = [buffer.value for buffer in rendered.arrays if buffer.value is not None]
        self.workspace = rendered.workspace

    def run(self, inputs: Sequence[Array]) -> list[Array] | None:
        """`inputs` are C-contiguous, in the compiled shapes and dtypes. None means: run unfused."""
        outputs = [np.empty(shape, dtype) for shape, dtype in self._outputs]
        arrays = (*inputs, *outputs, *self._constants)
        if self.workspace:
            arrays += (np.empty(self.workspace, np.uint8),)
        for step in self._steps:
            if step(arrays):
                return None
        return outputs

    def _step(self, step: Entry | Product, rendered: Rendered) -> Callable[[Any], Any]:
        if isinstance(step, Entry):
            kind = _HOLDING_GIL if step.work < _BRIEF_WORK else _RELEASING_GIL
            return kind(self._code.address(step.name))
        out, a, b = map(partial(_finder, rendered), step.accesses, step.shapes)

        def multiply(arrays: Sequence[Array]) -> None:
            np.matmul(a(arrays), b(arrays), out(arrays))

        return multiply


def _finder(rendered: Rendered, access: Access, shape: tuple[int, ...]) -> Callable[[Any], Any]:
    """A function from a call's arrays to one matrix among them."""
    buffer, offset, strides = access
    size, start = buffer.dtype.itemsize, rendered.offsets.get(buffer)
    slot = rendered.arrays.index(buffer) if start is None else -1
    if start is None and access.is_whole(shape):
        return itemgetter(slot)
    first, in_bytes = (start or 0) + offset * size, [stride * size for stride in strides]
    return lambda arrays: np.ndarray(shape, buffer.dtype, arrays[slot], first, in_bytes)
