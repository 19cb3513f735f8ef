"""Operators and ufuncs on tensors: the nodes that give NumPy's answer.

An op takes inputs of one dtype, while NumPy promotes. So each call asks the ufunc itself which
loop it would run, casts to that loop's dtypes where needed, and picks the op for them.
"""

import math
import operator
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

import numpy as np

from workbench.errors import InvalidArgumentError
from workbench.frontend.numpy_layer.translation import TRANSLATIONS, array_like
from workbench.graph.emit import emit
from workbench.graph.tensor import Tensor, is_python_number
from workbench.ir.dtypes import DTYPES, INTEGER, DType, as_dtype, is_bool, is_complex, is_signed


def operand(value: Any) -> Any:
    """A tensor, a Python number or an array."""
    if type(value) is Tensor or is_python_number(value):
        return value
    return array_like(value)


def cast(value: Any, dtype: DType) -> Any:
    """An operand in `dtype`: a tensor if it was one, with a Cast only if it needs one."""
    if type(value) is Tensor:
        if is_bool(dtype) and is_complex(value.dtype):
            return emit("NotEqual", value, 0)  # Cast would look only at the real part
        return value if value.dtype == dtype else emit("Cast", value, DstT=dtype)
    if type(value) is float and abs(value) < 6e4:  # the common case, which cannot overflow
        return np.asarray(value, dtype)
    try:
        with np.errstate(over="ignore"):
            return np.asarray(value, dtype)
    except OverflowError:
        raise InvalidArgumentError(
            f"{value} does not fit in {dtype}. Widen the tensor first, with .astype()."
        ) from None


def promoted(values: Sequence[Any]) -> list[Any]:
    operands = [operand(value) for value in values]
    kinds = (
        0.0 if type(x) is Tensor and is_python_number(x) else getattr(x, "dtype", x)
        for x in operands
    )
    dtype = np.result_type(*kinds)
    return [cast(x, as_dtype(dtype)) for x in operands]


@cache
def _loop(ufunc: np.ufunc, *kinds: Any) -> tuple[DType, ...]:
    try:
        return tuple(map(as_dtype, ufunc.resolve_dtypes((*kinds, None))[:-1]))
    except TypeError as error:
        raise InvalidArgumentError(f"{error}. Convert with .astype().") from None


def in_loop_dtypes(ufunc: np.ufunc, values: Sequence[Any]) -> list[Any]:
    operands = list(map(operand, values))
    kinds: list[Any] = [
        float if type(x) is Tensor and is_python_number(x) else getattr(x, "dtype", type(x))
        for x in operands
    ]
    dtypes = _loop(ufunc, *kinds)
    return operands if all(map(operator.is_, kinds, dtypes)) else list(map(cast, operands, dtypes))


def _translate(ufunc: np.ufunc, default: Any, b: Any = None, i: Any = None, c: Any = None) -> None:
    """Each choice is an op's name or a builder: the default, and for bool, integer and complex."""
    special = {"bool": b, "signed": i, "unsigned": i, "complex": c}
    choices = {dtype: special.get(info.category) or default for dtype, info in DTYPES.items()}

    def build(*values: Any) -> Any:
        operands = in_loop_dtypes(ufunc, values)
        choice = choices[operands[0].dtype]
        return emit(choice, *operands) if type(choice) is str else choice(*operands)

    TRANSLATIONS[ufunc] = build


def _same(x: Tensor) -> Tensor:
    return x


def _via(dtype: str, op: str) -> Callable[..., Any]:
    return lambda *operands: emit(op, *(cast(x, as_dtype(dtype)) for x in operands))


def _on_parts(op: str, combine: str) -> Callable[[Tensor], Any]:
    return lambda z: emit(combine, emit(op, emit("Real", z)), emit(op, emit("Imag", z)))


def _power(x: Any, y: Any) -> Any:
    squares = type(y) is not Tensor and y.shape == () and y == 2
    return emit("Square", x) if squares else emit("Pow", x, y)


def _truncate(x: Tensor) -> Any:
    return emit("SelectV2", emit("Less", x, 0), emit("Ceil", x), emit("Floor", x))


def _floor_divide(x: Any, y: Any) -> Any:
    """FloorDiv rounds x / y first, so 1 // 0.1 is 10. NumPy's answer, 9, fits its remainder."""
    plain, rest = emit("FloorDiv", x, y), emit("FloorMod", x, y)
    exact = np.where(np.isinf(rest), -1, emit("Round", (x - rest) / y))
    return np.where((y == 0) | (exact == 0), plain, exact)


def _logarithm(base: int, x: Any) -> Any:
    """Exact at the base's powers, where a floor or a ceiling would show any error."""
    near = emit("Log", x) / math.log(base)
    if is_complex(x.dtype):
        return near
    is_power = (base ** np.rint(near) == x) & np.isfinite(near)
    return near + emit("StopGradient", np.where(is_power, np.rint(near) - near, 0))


def _hypot(x: Any, y: Any) -> Any:
    """Scaled by the larger side, so that the squares neither overflow nor vanish."""
    larger = emit("StopGradient", np.maximum(abs(x), abs(y)))  # it cancels out
    scale = np.where(larger > 0, larger, 1)
    length = scale * np.sqrt(np.square(x / scale) + np.square(y / scale))
    return np.where(np.isinf(x) | np.isinf(y), np.inf, length)


def _log_add_exp(x: Any, y: Any) -> Any:
    """Either order of the two gives the same smooth function, so a tie is no special case."""
    first = x >= y
    high, low = np.where(first, x, y), np.where(first, y, x)
    return high + np.log1p(np.exp(np.where(np.isinf(low) & (x == y), 0, low - high)))


_translate(np.add, "AddV2", b="LogicalOr")
_translate(np.subtract, "Sub")
_translate(np.multiply, "Mul", b="LogicalAnd")
_translate(np.divide, "RealDiv")
_translate(np.floor_divide, _floor_divide, i="FloorDiv")
_translate(np.remainder, "FloorMod")
_translate(np.power, _power)
_translate(np.maximum, "Maximum", b="LogicalOr")
_translate(np.minimum, "Minimum", b="LogicalAnd")
_translate(np.arctan2, "Atan2")
_translate(np.bitwise_and, "BitwiseAnd", b="LogicalAnd")
_translate(np.bitwise_or, "BitwiseOr", b="LogicalOr")
_translate(np.bitwise_xor, "BitwiseXor", b="NotEqual")
_translate(np.invert, "Invert", b="LogicalNot")
_translate(np.negative, "Neg")
_translate(np.positive, _same)
_translate(np.absolute, "Abs", b=_same, c="ComplexAbs")
_translate(np.fabs, "Abs")
_translate(np.conjugate, _same, c="Conj")
_translate(np.floor, "Floor", b=_same, i=_same)
_translate(np.ceil, "Ceil", b=_same, i=_same)
_translate(np.trunc, _truncate, b=_same, i=_same)
_translate(np.rint, "Round")
_translate(np.log2, partial(_logarithm, 2))
_translate(np.log10, partial(_logarithm, 10))
_translate(np.hypot, _hypot)
_translate(np.logaddexp, _log_add_exp)
_translate(np.fmax, lambda x, y: np.where((x >= y) | np.isnan(y), x, y))
_translate(np.fmin, lambda x, y: np.where((x <= y) | np.isnan(y), x, y))
_translate(np.heaviside, lambda x, y: np.where(x == 0, y, np.maximum(np.sign(x), 0)))
for _ufunc in (np.deg2rad, np.radians, np.rad2deg, np.degrees):
    _translate(_ufunc, partial(lambda factor, x: x * factor, float(_ufunc(1.0))))
_translate(np.exp2, lambda x: emit("Pow", 2, x))
for _name in ("sign", "square", "sqrt", "reciprocal", "exp", "expm1", "log", "log1p"):
    _translate(getattr(np, _name), _name.capitalize())
for _name in ("sin", "cos", "tan", "sinh", "cosh", "tanh"):
    _translate(getattr(np, _name), _name.capitalize())
    _translate(getattr(np, f"arc{_name}"), f"A{_name}")
for _op, _combine in {"IsNan": "LogicalOr", "IsInf": "LogicalOr", "IsFinite": "LogicalAnd"}.items():
    _as_float = _via("float32", _op)
    _translate(getattr(np, _op.lower()), _op, b=_as_float, i=_as_float, c=_on_parts(_op, _combine))

TRANSLATIONS[np.logical_and] = _via("bool", "LogicalAnd")
TRANSLATIONS[np.logical_or] = _via("bool", "LogicalOr")
TRANSLATIONS[np.logical_xor] = _via("bool", "NotEqual")
TRANSLATIONS[np.logical_not] = _via("bool", "LogicalNot")


def _compare(ufunc: np.ufunc, op: str, x: Any, y: Any) -> Any:
    """NumPy compares any two integers exactly, even if no dtype holds both."""
    if ufunc in (np.equal, np.not_equal) and any(v is None or type(v) is str for v in (x, y)):
        return NotImplemented
    for tensor, number in ((x, y), (y, x)):
        if type(number) is int and tensor.dtype in INTEGER:
            limits = np.iinfo(tensor.dtype)
            if not limits.min <= number <= limits.max:
                answer = ufunc(*(0 if v is tensor else np.sign(number) for v in (x, y)))
                return emit("OnesLike" if answer else "ZerosLike", cast(tensor, as_dtype(bool)))
    x, y = in_loop_dtypes(ufunc, (x, y))
    if x.dtype != y.dtype:  # int64 and uint64: a negative one is the smaller
        negative = (x if is_signed(x.dtype) else y) < 0
        answer = ufunc(*(-1 if is_signed(v.dtype) else 0 for v in (x, y)))
        return emit("SelectV2", negative, np.bool_(answer), _via("uint64", op)(x, y))
    if is_bool(x.dtype) and op not in ("Equal", "NotEqual"):
        return _via("uint8", op)(x, y)
    return emit(op, x, y)


for _name in ("equal", "not_equal", "less", "less_equal", "greater", "greater_equal"):
    _ufunc = getattr(np, _name)
    TRANSLATIONS[_ufunc] = partial(_compare, _ufunc, _name.title().replace("_", ""))


def _matmul(a: Any, b: Any) -> Any:
    a, b = in_loop_dtypes(np.matmul, (a, b))
    if is_bool(a.dtype):
        return cast(_matmul(*(cast(x, as_dtype("int64")) for x in (a, b))), a.dtype)
    added = [axis for x, axis in ((a, -2), (b, -1)) if x.ndim == 1]  # a vector is a row or column
    a = a[None, :] if a.ndim == 1 and type(a) is not Tensor else a
    b = b[:, None] if b.ndim == 1 and type(b) is not Tensor else b
    a = emit("ExpandDims", a, 0) if a.ndim == 1 else a
    b = emit("ExpandDims", b, 1) if b.ndim == 1 else b
    product = emit("MatMul" if a.ndim == b.ndim == 2 else "BatchMatMulV2", a, b)
    return emit("Squeeze", product, squeeze_dims=added) if added else product


TRANSLATIONS[np.matmul] = _matmul


SPECIAL_FUNCTIONS: dict[str, Callable[[Any], Any]] = {
    "erf": partial(emit, "Erf"),
    "erfc": partial(emit, "Erfc"),
    "expit": partial(emit, "Sigmoid"),
    "ndtr": lambda x: 0.5 * emit("Erfc", x * -math.sqrt(0.5)),
}
"""The ufuncs of `scipy.special`, by name, so that SciPy need not be imported."""
