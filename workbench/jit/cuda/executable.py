"""A program on a card. This is the only module of the JIT that calls CuPy."""

from collections.abc import Callable, Sequence
from functools import partial
from operator import itemgetter
from typing import Any

import numpy as np

from workbench.errors import InternalError
from workbench.jit.cuda.fusion import CudaProgram
from workbench.jit.cuda.layout import PACK_BYTES
from workbench.jit.cuda.render import OPTIONS, Launch, render
from workbench.jit.loops import Access, Product


class Executable:
    """Make it and use it with its card current. Its work goes to the current stream."""

    def __init__(self, program: CudaProgram, xp: Any) -> None:
        rendered = render(program)
        self._xp, self._slots, self._may_doubt = xp, rendered.slots, rendered.may_doubt
        self._dtypes = [buffer.dtype for buffer in program.inputs]
        self.outputs = [(buffer.shape, buffer.dtype) for buffer in program.outputs]
        self.temporaries = [(b.shape, b.dtype) for b in rendered.arrays if b.kind == "temporary"]
        self.workspace = sum(b.nbytes for b in rendered.arrays if b.kind == "temporary")

        # CuPy compiles when the first function is asked for, and keeps the cubin on disk.
        self._module = xp.RawModule(code=rendered.source, options=OPTIONS)
        self._steps = [self._step(step) for step in rendered.steps]
        self._constants = [
            xp.asarray(np.asarray(b.value, order="C"))
            for b in rendered.arrays
            if b.kind == "constant"
        ]
        if self._constants:
            xp.cuda.get_current_stream().synchronize()  # later launches may be on other streams

    def run(self, inputs: Sequence[Any]) -> list[Any] | None:
        """`inputs` have the compiled shapes. None means: run unfused."""
        # A kernel gets bare addresses, so it would read another dtype's bytes as its own.
        if (dtypes := [x.dtype for x in inputs]) != self._dtypes:
            raise InternalError(
                f"its inputs are {', '.join(map(str, dtypes))}, but it was compiled for "
                f"{', '.join(map(str, self._dtypes))}"
            )
        empty = self._xp.empty
        outputs = [empty(shape, dtype) for shape, dtype in self.outputs]
        temporaries = [empty(shape, dtype) for shape, dtype in self.temporaries]
        if self._may_doubt:
            temporaries[-1] = self._xp.zeros(*self.temporaries[-1])
        # Kernels assume the layout of a new array. A view, such as a transpose, may not have it.
        ready = [
            x if x.flags.c_contiguous and x.data.ptr % PACK_BYTES == 0 else x.copy() for x in inputs
        ]
        self.launch(ready, outputs, temporaries)
        return None if self._may_doubt and temporaries[-1] else outputs

    def launch(
        self, inputs: Sequence[Any], outputs: Sequence[Any], temporaries: Sequence[Any]
    ) -> None:
        """Queue the work. The arrays are C-contiguous and aligned, and only inputs may overlap."""
        arrays = (*inputs, *outputs, *self._constants, *temporaries)
        for step in self._steps:
            step(arrays)

    def _step(self, step: Launch | Product) -> Callable[[Sequence[Any]], Any]:
        if isinstance(step, Launch):
            kernel = partial(self._module.get_function(step.name), (step.blocks,), (step.threads,))
            slots = step.arguments
            return lambda arrays: kernel(tuple([arrays[slot] for slot in slots]))
        out, a, b = map(self._finder, step.accesses, step.shapes)
        matmul = self._xp.matmul
        return lambda arrays: matmul(a(arrays), b(arrays), out=out(arrays))

    def _finder(self, access: Access, shape: tuple[int, ...]) -> Callable[[Sequence[Any]], Any]:
        """A function from a launch's arrays to one matrix among them."""
        buffer, offset, strides = access
        slot, as_strided = self._slots[buffer], self._xp.lib.stride_tricks.as_strided
        if access.is_whole(shape):
            if buffer.kind == "temporary":  # whose array may have another temporary's shape
                return lambda arrays: arrays[slot].reshape(shape)
            return itemgetter(slot)
        # CuPy's array starts at the lowest address, and slices then reverse what runs backwards.
        first = offset + sum(min(s, 0) * (n - 1) for n, s in zip(shape, strides, strict=True))
        in_bytes = tuple(abs(stride) * buffer.dtype.itemsize for stride in strides)
        signs = tuple(slice(None, None, -1 if stride < 0 else 1) for stride in strides)
        return lambda arrays: as_strided(
            arrays[slot].reshape(-1)[first:], shape=shape, strides=in_bytes
        )[signs]
