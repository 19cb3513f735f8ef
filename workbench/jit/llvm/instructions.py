"""The loop form's instructions as vector code, with NumPy's results.

Where C would crash or be undefined (an integer divided by zero, NaN cast to an integer), the code
computes something harmless and raises the `%doubt` flag. The cluster then runs again unfused,
which gives NumPy's own result or error.
"""

import operator
from collections.abc import Callable

import numpy as np

from workbench.ir.dtypes import DType
from workbench.jit.llvm.functions import FUNCTIONS, called
from workbench.jit.llvm.ir import Vector


def _doubt(lanes: Vector) -> None:
    with lanes.function.rarely(lanes.any()):
        lanes.function.do("store atomic i32 1, ptr %doubt monotonic, align 4")


def _division(divide: Callable[[Vector, Vector], Vector]) -> Callable[[Vector, Vector], Vector]:
    def safe(x: Vector, y: Vector) -> Vector:
        if x.dtype.kind == "f":
            return divide(x, y)
        traps = y.equals(0)
        if x.dtype.kind == "i":
            traps |= y.equals(-1) & x.equals(np.iinfo(x.dtype).min)
        _doubt(traps)
        return divide(x, traps.select(1, y))

    return safe


def _extreme(beats: Callable[[Vector, Vector], Vector]) -> Callable[[Vector, Vector], Vector]:
    def extreme(x: Vector, y: Vector) -> Vector:
        best = beats(x, y).select(x, y)  # y, if either is NaN
        return x.differs(x).select(x, best) if x.dtype.kind == "f" else best

    return extreme


def _absolute(x: Vector) -> Vector:
    return x.intrinsic("fabs") if x.dtype.kind == "f" else (x < 0).select(-x, x)


def cast(x: Vector, dtype: DType) -> Vector:
    source, target = x.dtype, dtype
    if source == target:
        return x
    if target.kind == "b":
        return x.differs(0)
    if source.kind == "f" and target.kind != "f":
        limits = np.iinfo(target)
        whole = x.intrinsic("trunc")
        fits = (whole >= limits.min) & (whole < limits.max + 1)
        _doubt(~fits)
        return fits.select(x, 0).convert(f"fpto{'s' if target.kind == 'i' else 'u'}i", target)
    if target.kind == "f":
        resize = "fpext" if target.itemsize > source.itemsize else "fptrunc"
        return x.convert({"f": resize, "i": "sitofp"}.get(source.kind, "uitofp"), target)
    if source.kind == "b" or target.itemsize > source.itemsize:
        return x.convert("sext" if source.kind == "i" else "zext", target)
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
