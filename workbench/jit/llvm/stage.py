"""One stage as a function of pointers. Stages that differ only in their buffers share it.

One loop is vectorised. If its length is no multiple of the vector's, the last vector is moved
back to end with the loop, so there is no second copy of the body for a tail.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from workbench.ir.dtypes import DType, dtype_info, is_float
from workbench.jit.llvm.instructions import apply, cast
from workbench.jit.llvm.ir import FunctionBuilder, Module, Vector, scalar_type
from workbench.jit.loops import Access, Stage, starting_value

_MAX_SHUFFLED_STRIDE = 4
_CACHE_LINE = 64
_TERMS_PER_SUM = 16  # as in NumPy: rounding errors grow with the length of a running sum


def stage_function(module: Module, stage: Stage, vector_bytes: int) -> str:
    """The function's name. It takes the doubt flag, then a pointer per access."""
    key = (
        stage.dims,
        stage.body,
        stage.reduction,
        stage.reduced,
        *(a.strides for a in stage.accesses),
    )
    if key not in module.functions:
        loads = [f"ptr readonly %in{index}" for index in range(len(stage.accesses) - 1)]
        name = f"stage{len(module.functions)}"
        function = FunctionBuilder(
            module, key, name, "internal void", "ptr %doubt", "ptr noalias %out", *loads
        )
        _Writer(function, stage, vector_bytes).kept_loops([])
        function.do("ret void")
    return module.functions[key].name


def _vector_axis(stage: Stage, lanes: int) -> int:
    """The loop with the lowest cost per element, if its turns share a vector."""

    def cost(axis: int) -> float:
        width = min(stage.dims[axis], lanes)
        strides = [access.strides[axis] for access in stage.accesses]
        gathers = sum(
            2 if abs(s) <= _MAX_SHUFFLED_STRIDE else width for s in strides if s not in (0, 1)
        )
        total = (stage.cost + gathers) / width
        if axis >= len(stage.kept):  # the lanes have to be combined in the end
            return total + 8 / math.prod(stage.dims[len(stage.kept) :])
        return total

    return min(reversed(range(len(stage.dims))), key=cost)


class _Writer:
    def __init__(self, function: FunctionBuilder, stage: Stage, vector_bytes: int) -> None:
        self.function, self.stage, self.dtype = function, stage, stage.body[-1].dtype
        self.axis, self.lanes = -1, 1
        if stage.dims:
            register = vector_bytes // max(i.dtype.itemsize for i in stage.body)
            self.axis = _vector_axis(stage, register)
            # A vector of several registers gives the CPU independent work to overlap.
            strided = any(access.strides[self.axis] not in (0, 1) for access in stage.accesses)
            registers = 1 if strided else 4 if stage.cost < 64 else 2
            self.lanes = min(register * registers, 64, stage.dims[self.axis])
            if self.axis >= len(stage.kept):
                self.lanes = 1 << (self.lanes.bit_length() - 1)  # they are combined by halves

    def kept_loops(self, indices: list[Any]) -> None:
        axis, stage = len(indices), self.stage
        if axis < len(stage.kept):

            def turn(index: Any, _: None) -> None:
                self.kept_loops([*indices, self._moved_back(axis, index)])

            self.function.loop(0, stage.dims[axis], self._step(axis), turn)
        elif stage.reduced:
            self._store(cast(self._across_lanes(self._reduced(indices)), self.dtype), indices)
        else:
            self._store(self._body(indices), indices)

    def _step(self, axis: int) -> int:
        return self.lanes if axis == self.axis else 1

    def _moved_back(self, axis: int, index: Any) -> Any:
        size, step = self.stage.dims[axis], self._step(axis)
        return self.function.smaller(index, size - step) if size % step else index

    # Reductions.

    def _reduced(self, indices: list[Any]) -> Vector:
        """The reduction over this loop and those inside it, lane by lane."""
        axis, stage = len(indices), self.stage
        if axis == len(stage.dims):
            return self._body(indices)
        size, steps = stage.dims[axis], [self._step(axis)]
        if stage.reduction == "add" and is_float(self.dtype):
            # A long sum is a sum of short sums. Those of float32 are added up in float64.
            if self.dtype.itemsize == 4 and size > 2 * _TERMS_PER_SUM * steps[0]:
                steps.append(_TERMS_PER_SUM * steps[0])
            while self.dtype.itemsize == 8 and size > _TERMS_PER_SUM * steps[-1]:
                steps.append(_TERMS_PER_SUM // 2 * steps[-1])

        def term(index: Any) -> Vector:
            start = self._moved_back(axis, index)
            value = self._reduced([*indices, start])
            return value if start is index else self._without_repeats(value, index, start)

        innermost = axis == len(stage.dims) - 1
        return self._accumulate(0, size, size, steps, term, innermost)

    def _accumulate(
        self,
        start: Any,
        stop: Any,
        size: int,
        steps: list[int],
        term: Callable[[Any], Vector],
        innermost: bool,
    ) -> Vector:
        *inner, step = steps
        dtype = self.dtype
        if self.stage.reduction == "add" and is_float(dtype) and (inner or not innermost):
            dtype = np.dtype(np.float64)

        def turn(index: Any, total: Vector) -> Vector:
            if inner:
                end: Any = self.function.value(f"add nsw i64 {index}, {step}")
                end = self.function.smaller(end, size) if size % step else end
                value = self._accumulate(index, end, size, inner, term, innermost)
            else:
                value = term(index)
            return apply(self.stage.reduction, cast(value, dtype), total)

        total: Vector = self.function.loop(start, stop, step, turn, self._identity(dtype))
        return total

    def _identity(self, dtype: DType) -> Vector:
        start = starting_value(self.stage.reduction, dtype)
        return self.function.constant(start, dtype, self.lanes)

    def _without_repeats(self, value: Vector, index: Any, start: Any) -> Vector:
        """A vector that was moved back begins with elements that have been counted."""
        function, int32 = self.function, np.dtype(np.int32)
        counted = function.value(f"trunc i64 {function.value(f'sub i64 {index}, {start}')} to i32")
        numbers = ", ".join(f"i32 {lane}" for lane in range(self.lanes))
        is_new = Vector(function, f"<{numbers}>", int32, self.lanes) >= self._splat(counted, int32)
        return is_new.select(value, self._identity(value.dtype))

    def _across_lanes(self, total: Vector) -> Vector:
        while self.axis >= len(self.stage.kept) and total.lanes > 1:
            half = total.lanes // 2
            low, high = total.shuffled(range(half)), total.shuffled(range(half, 2 * half))
            total = apply(self.stage.reduction, low, high)
        return total

    # The body, and memory.

    def _body(self, indices: list[Any]) -> Vector:
        for index, access in enumerate(self.stage.prefetches, len(self.stage.loads)):
            self._prefetch(f"%in{index}", access, indices)
        values: list[Vector] = []
        for op, dtype, arguments, value in self.stage.body:
            if op == "load":
                values.append(self._load(f"%in{value}", self.stage.loads[value], indices))
            elif op == "const":
                values.append(
                    self.function.constant(np.frombuffer(value, dtype)[0], dtype, self.lanes)
                )
            else:
                compute = partial(cast, dtype=dtype) if op == "cast" else partial(apply, op)
                values.append(compute(*[values[index] for index in arguments]))
        return values[-1]

    def _splat(self, scalar: str, dtype: DType) -> Vector:
        one = Vector(self.function, "poison", dtype, 1)
        one = one.like(f"insertelement {one}, {scalar_type(dtype)} {scalar}, i32 0")
        return one.shuffled([0] * self.lanes)

    def _prefetch(self, base: str, access: Access, indices: list[Any]) -> None:
        size = access.buffer.dtype.itemsize
        pointer = self.function.element(base, size, indices, access.strides)
        for offset in range(0, self.lanes * size, _CACHE_LINE):
            line = self.function.element(pointer, 1, [offset], [1])
            self.function.call("llvm.prefetch.p0", "void", f"ptr {line}", "i32 0", "i32 3", "i32 1")

    def _load(self, base: str, access: Access, indices: list[Any]) -> Vector:
        function, lanes = self.function, self.lanes
        dtype = dtype_info(access.buffer.dtype).storage
        pointer = function.element(base, dtype.itemsize, indices, access.strides)
        stride = access.strides[self.axis] if lanes > 1 else 1
        result = Vector(function, "poison", dtype, lanes)
        if abs(stride) <= _MAX_SHUFFLED_STRIDE:  # load all that the lanes span, and pick from it
            span, first = abs(stride) * (lanes - 1) + 1, min(stride, 0) * (lanes - 1)
            pointer = function.element(pointer, dtype.itemsize, [first], [1])
            result = result.like(
                f"load <{span} x {scalar_type(dtype)}>, ptr {pointer}, align 1", lanes=span
            )
            if stride != 1:
                result = result.shuffled([lane * stride - first for lane in range(lanes)])
        else:
            for lane in range(lanes):
                place = function.element(pointer, dtype.itemsize, [lane * stride], [1])
                item = function.value(f"load {scalar_type(dtype)}, ptr {place}, align 1")
                result = result.like(
                    f"insertelement {result}, {scalar_type(dtype)} {item}, i32 {lane}"
                )
        return cast(result, access.buffer.dtype)

    def _store(self, value: Vector, indices: list[Any]) -> None:
        function, strides = self.function, self.stage.store.strides
        value = cast(value, dtype_info(value.dtype).storage)
        pointer = function.element("%out", value.dtype.itemsize, indices, strides[: len(indices)])
        if value.lanes == 1 or strides[self.axis] == 1:
            function.do(f"store {value}, ptr {pointer}, align 1")
            return
        for lane in range(value.lanes):
            place = function.element(
                pointer, value.dtype.itemsize, [lane * strides[self.axis]], [1]
            )
            function.do(f"store {value.shuffled([lane])}, ptr {place}, align 1")
