"""An array module whose arrays only remember what was done to them.

Kernels are written against an array module, NumPy or CuPy. Running them against this third one
turns a cluster into a list of primitive operations, so no op needs a second, fused definition.
"""

import math
import operator
from collections.abc import Callable, Sequence
from functools import partial, partialmethod
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from workbench.ir.dtypes import DType, is_float
from workbench.jit.loops import contiguous_strides

_BOOL = np.dtype(bool)
_ARITHMETIC = {
    *("add", "subtract", "multiply", "divide", "fmod", "maximum", "minimum", "copysign"),
    *("bitwise_and", "bitwise_or", "bitwise_xor", "invert", "negative", "absolute"),
    *("sqrt", "floor", "ceil", "rint", "exp", "expm1", "log", "log1p"),
    *("tanh", "expit", "erf", "sin", "cos"),
}
_COMPARISONS = {"equal", "not_equal", "less", "less_equal", "greater", "greater_equal"}
_MAX_MULTIPLIED_POWER = 8  # each multiplication of floats adds to the rounding error


class CannotCompile(Exception):
    """The JIT has no code for this. The cluster runs unfused instead."""


class Lazy:
    """`op` is "input", "array", "const", "view", "reduce", "matmul", "copy" or an instruction's."""

    __slots__ = ("arguments", "detail", "dtype", "op", "shape", "xp")

    def __init__(
        self,
        xp: "LazyModule",
        op: str,
        arguments: Sequence["Lazy"],
        shape: tuple[int, ...],
        dtype: DType,
        detail: Any = None,
    ) -> None:
        if 0 in shape:
            raise CannotCompile("one of its tensors is empty")
        self.xp, self.op, self.arguments = xp, op, arguments
        self.shape, self.dtype, self.detail = shape, dtype, detail
        xp.tape.append(self)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def layout(self) -> tuple["Lazy", int, tuple[int, ...]]:
        """The array whose memory this one is in, and its offset and strides there."""
        if self.op == "view":
            offset, strides = self.detail
            return self.arguments[0], offset, strides
        return self, 0, contiguous_strides(self.shape)

    def viewed(self, change: Callable[[Any], Any]) -> "Lazy":
        """NumPy works out the new strides, on a stand-in whose elements are never touched."""
        base, offset, strides = self.layout
        probe = np.lib.stride_tricks.as_strided(np.empty(1, np.int8), self.shape, strides)
        seen = change(probe)
        if self.op == "const":
            return Lazy(self.xp, "const", (), seen.shape, self.dtype, self.detail)
        shift = seen.ctypes.data - probe.ctypes.data
        if (seen.shape, seen.strides, shift) == (self.shape, strides, 0):
            return self
        return Lazy(self.xp, "view", [base], seen.shape, self.dtype, (offset + shift, seen.strides))

    def _view_method(self, name: str, *arguments: Any) -> "Lazy":
        return self.viewed(operator.methodcaller(name, *arguments))

    transpose = partialmethod(_view_method, "transpose")
    swapaxes = partialmethod(_view_method, "swapaxes")
    squeeze = partialmethod(_view_method, "squeeze")

    @property
    def T(self) -> "Lazy":
        return self._view_method("transpose")

    def __getitem__(self, key: tuple[Any, ...]) -> "Lazy":
        return self.viewed(operator.itemgetter(key if Ellipsis in key else (*key, ...)))

    def reshape(self, shape: tuple[int, ...]) -> "Lazy":
        change = operator.methodcaller("reshape", shape, copy=False)
        try:
            return self.viewed(change)
        except ValueError:  # no strides can express it, or the sizes do not fit
            return self.copy().viewed(change)

    def copy(self) -> "Lazy":
        return Lazy(self.xp, "copy", [self], self.shape, self.dtype)

    def conj(self) -> "Lazy":
        return self

    def astype(self, dtype: Any, copy: bool = True) -> "Lazy":
        if self.dtype == dtype:
            return self
        return Lazy(self.xp, "cast", [self], self.shape, np.dtype(dtype))

    def _operator(self, name: str, *others: Any) -> Any:
        return getattr(self.xp, name)(self, *others)

    __add__, __sub__ = partialmethod(_operator, "add"), partialmethod(_operator, "subtract")
    __mul__, __truediv__ = partialmethod(_operator, "multiply"), partialmethod(_operator, "divide")
    __floordiv__ = partialmethod(_operator, "floor_divide")
    __neg__ = partialmethod(_operator, "negative")


class LazyModule:
    """The part of NumPy that the JIT has code for. Asking for any other raises CannotCompile."""

    def __init__(self, generates_product: Callable[[int, int, int, int], bool]) -> None:
        """`generates_product` is the target's: see `lower.Target`."""
        self.tape: list[Lazy] = []
        self._generates_product = generates_product

    def __getattr__(self, name: str) -> Callable[..., Lazy]:
        if name not in _ARITHMETIC and name not in _COMPARISONS:
            raise CannotCompile(f"the JIT has no code for {name}")
        return partial(self._elementwise, name)

    def asarray(self, value: Any, dtype: Any = None) -> Lazy:
        if isinstance(value, Lazy):
            return value
        array = np.asarray(value, dtype)
        op = "const" if array.size == 1 else "array"
        return Lazy(self, op, (), array.shape, array.dtype, array)

    def _elementwise(self, op: str, *values: Any, out: None = None) -> Lazy:
        dtype = next(x.dtype for x in reversed(values) if hasattr(x, "dtype"))
        arguments = [self.asarray(value, dtype) for value in values]
        shapes = {x.shape for x in arguments} - {()}
        shape = shapes.pop() if len(shapes) == 1 else np.broadcast_shapes(*shapes)
        return Lazy(self, op, arguments, shape, _BOOL if op in _COMPARISONS else dtype)

    def where(self, condition: Lazy, x: Any, y: Any) -> Lazy:
        return self._elementwise("where", condition, x, y)

    logical_and = partialmethod(_elementwise, "bitwise_and")
    logical_or = partialmethod(_elementwise, "bitwise_or")
    logical_not = partialmethod(_elementwise, "invert")

    # Element-wise functions that are made of others.

    def square(self, x: Lazy, out: None = None) -> Any:
        return self.multiply(x, x)

    def reciprocal(self, x: Lazy, out: None = None) -> Lazy:
        return self.divide(1, x)

    def isnan(self, x: Lazy) -> Lazy:
        return self.not_equal(x, x)

    def isinf(self, x: Lazy) -> Lazy:
        return self.equal(self.absolute(x), np.inf)

    def isfinite(self, x: Lazy) -> Lazy:
        return self.less(self.absolute(x), np.inf)

    def sign(self, x: Lazy) -> Any:
        above, below = (test(x, 0).astype(x.dtype) for test in (self.greater, self.less))
        return self.where(self.isnan(x), x, above - below)

    def _division(self, x: Lazy, y: Any) -> tuple[Any, Any]:
        """Where C's division, which rounds toward zero, is one above Python's; and `x % y`."""
        y = self.asarray(y, x.dtype)
        rest: Any = self.fmod(x, y)
        inexact = self.not_equal(rest, 0)
        wraps = self.logical_and(inexact, self.not_equal(self.less(y, 0), self.less(rest, 0)))
        remainder = self.where(wraps, rest + y, rest)
        if is_float(x.dtype):
            remainder = self.where(inexact, remainder, self.copysign(0, y))
        return wraps, remainder

    def floor_divide(self, x: Lazy, y: Any, out: None = None) -> Any:
        """For integers."""
        return x / y - self._division(x, y)[0].astype(x.dtype)

    def remainder(self, x: Lazy, y: Any, out: None = None) -> Any:
        return self._division(x, y)[1]

    def power(self, x: Lazy, y: Lazy, out: None = None) -> Any:
        n = y.detail.item() if y.op == "const" and y.shape == () else math.nan
        if is_float(x.dtype) and n not in range(_MAX_MULTIPLIED_POWER + 1):
            if n == -1 or n == 0.5:  # as NumPy does for these
                return self.reciprocal(x) if n == -1 else self.sqrt(x)
            return self._elementwise("power", x, y)
        if not n >= 0:
            raise CannotCompile("an integer's exponent must be one constant that is not negative")
        result = x if n else self.ones_like(x)
        for bit in f"{int(n):b}"[1:]:
            result = self.square(result) * x if bit == "1" else self.square(result)
        return result

    # Shapes.

    def broadcast_to(self, x: Lazy, shape: tuple[int, ...]) -> Lazy:
        return x.viewed(partial(np.broadcast_to, shape=shape))

    def expand_dims(self, x: Lazy, axis: int) -> Lazy:
        return x.viewed(partial(np.expand_dims, axis=axis))

    def _filled(self, value: int, x: Lazy) -> Lazy:
        return self.broadcast_to(self.asarray(value, x.dtype), x.shape)

    zeros_like, ones_like = partialmethod(_filled, 0), partialmethod(_filled, 1)

    # Reductions.

    def _reduce(
        self, op: str, x: Lazy, axis: Any, keepdims: bool = False, dtype: Any = None
    ) -> Lazy:
        axes = normalize_axis_tuple(axis, x.ndim)
        x = x if dtype is None else x.astype(dtype)
        shape = tuple(
            1 if i in axes else n for i, n in enumerate(x.shape) if keepdims or i not in axes
        )
        return Lazy(self, "reduce", [x], shape, x.dtype, (op, axes))

    sum, prod = partialmethod(_reduce, "add"), partialmethod(_reduce, "multiply")
    max, min = partialmethod(_reduce, "maximum"), partialmethod(_reduce, "minimum")
    all, any = partialmethod(_reduce, "bitwise_and"), partialmethod(_reduce, "bitwise_or")

    def matmul(self, a: Lazy, b: Lazy, out: None = None) -> Lazy:
        (rows, inner), (other, columns) = a.shape[-2:], b.shape[-2:]
        if inner != other:
            raise ValueError("the inner sizes differ")
        batch = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
        sizes = math.prod(batch), rows, inner, columns
        if is_float(a.dtype) and not self._generates_product(*sizes):
            return Lazy(self, "matmul", [a, b], (*batch, rows, columns), a.dtype)
        return self._reduce("add", self.multiply(a[..., None], b[..., None, :, :]), -2)
