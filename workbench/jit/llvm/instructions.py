"""The loop form's instructions as vector code, with NumPy's results.

Where C would crash or be undefined (an integer divided by zero, NaN cast to an integer), the code
computes something harmless and raises the `%doubt` flag. The cluster then runs again unfused,
which gives NumPy's own result or error.
"""

import operator
from collections.abc import Callable

import numpy as np

from workbench.ir.dtypes import DType, is_bool, is_float, is_signed
from workbench.jit.llvm.functions import FUNCTIONS, called
from workbench.jit.llvm.ir import Vector


def _doubt(lanes: Vector) -> None:
    with lanes.function.rarely(lanes.any()):
        lanes.function.do("store atomic i32 1, ptr %doubt monotonic, align 4")


def _division(divide: Callable[[Vector, Vector], Vector]) -> Callable[[Vector, Vector], Vector]:
    def safe(x: Vector, y: Vector) -> Vector:
        if is_float(x.dtype):
            return divide(x, y)
        traps = y.equals(0)
        if is_signed(x.dtype):
            traps |= y.equals(-1) & x.equals(np.iinfo(x.dtype).min)
        _doubt(traps)
        return divide(x, traps.select(1, y))

    return safe


def _extreme(beats: Callable[[Vector, Vector], Vector]) -> Callable[[Vector, Vector], Vector]:
    def extreme(x: Vector, y: Vector) -> Vector:
        best = beats(x, y).select(x, y)  # y, if either is NaN
        return x.differs(x).select(x, best) if is_float(x.dtype) else best

    return extreme


def _absolute(x: Vector) -> Vector:
    return x.intrinsic("fabs") if is_float(x.dtype) else (x < 0).select(-x, x)


def cast(x: Vector, dtype: DType) -> Vector:
    source, target = x.dtype, dtype
    if source == target:
        return x
    if is_bool(target):
        return x.differs(0)
    if is_float(source) and not is_float(target):
        limits = np.iinfo(target)
        whole = x.intrinsic("trunc")
        fits = (whole >= limits.min) & (whole < limits.max + 1)
        _doubt(~fits)
        return fits.select(x, 0).convert("fptosi" if is_signed(target) else "fptoui", target)
    if is_float(target):
        resize = "fpext" if target.itemsize > source.itemsize else "fptrunc"
        return x.convert(
            resize if is_float(source) else "sitofp" if is_signed(source) else "uitofp", target
        )
    if is_bool(source) or target.itemsize > source.itemsize:
        return x.convert("sext" if is_signed(source) else "zext", target)
    return x.convert("trunc" if target.itemsize < source.itemsize else "bitcast", target)


def _intrinsic(name: str) -> Callable[..., Vector]:
    return lambda x, *others: x.intrinsic(name, *others)


_INSTRUCTIONS: dict[str, Callable[..., Vector]] = {
    "copy": lambda x: x,
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": _division(operator.truediv),
    "fmod": _division(operator.mod),
    "maximum": _extreme(operator.gt),
    "minimum": _extreme(operator.lt),
    "negative": operator.neg,
    "absolute": _absolute,
    "bitwise_and": operator.and_,
    "bitwise_or": operator.or_,
    "bitwise_xor": operator.xor,
    "invert": operator.invert,
    "equal": lambda x, y: x.equals(y),
    "not_equal": lambda x, y: x.differs(y),
    "less": operator.lt,
    "less_equal": operator.le,
    "greater": operator.gt,
    "greater_equal": operator.ge,
    "where": Vector.select,
    "power": _intrinsic("pow"),
    **{name: _intrinsic(name) for name in ("sqrt", "floor", "ceil", "rint", "copysign")},
}


def apply(op: str, *arguments: Vector) -> Vector:
    if op not in FUNCTIONS:
        return _INSTRUCTIONS[op](*arguments)
    (x,) = arguments
    return called(op, FUNCTIONS[op], x) if x.function.module.shares_math else FUNCTIONS[op](x)
