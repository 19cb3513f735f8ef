"""The loop form's instructions as vector code, with NumPy's results.

Where C would crash or be undefined (an integer divided by zero, NaN cast to an integer), the code
computes something harmless and raises the `%doubt` flag. The cluster then runs again unfused,
which gives NumPy's own result or error.
"""

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from workbench.ir.dtypes import DType, is_bool, is_float, is_signed
from workbench.jit.llvm.ir import FunctionBuilder, Vector
from workbench.jit.llvm.polynomials import ERF_END, HALF_PI_PARTS, LN2_PARTS, POLYNOMIALS

_LARGEST_REDUCED_ANGLE = 2.0**22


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
    "power": lambda x, y: x.intrinsic("pow", y),
    "copysign": lambda x, y: x.intrinsic("copysign", y),
    **{op: operator.methodcaller("intrinsic", op) for op in ("sqrt", "floor", "ceil", "rint")},
}


def apply(op: str, *arguments: Vector) -> Vector:
    if op not in FUNCTIONS:
        return _INSTRUCTIONS[op](*arguments)
    (x,) = arguments
    return _called(op, FUNCTIONS[op], x) if x.function.module.shares_math else FUNCTIONS[op](x)


# exp, log, tanh and their kin as vector code: the C library's would take one lane at a time.
#
# Each reduces its argument to a short interval, and evaluates a polynomial there.
# They are within a few ulp over the whole range, and right at NaN, the infinities and both zeros.


def _fma(a: Vector, b: Any, c: Any) -> Vector:
    return a.intrinsic("fmuladd", b, c)


def _polynomial(name: str, x: Vector) -> Vector:
    highest, *rest = POLYNOMIALS[name][x.dtype.itemsize]
    total = x.lift(highest)
    for coefficient in rest:
        total = _fma(total, x, coefficient)
    return total


def _at_most(x: Vector, limit: float) -> Vector:
    return (x > limit).select(limit, x)  # NaN stays NaN


def _at_least(x: Vector, limit: float) -> Vector:
    return (x < limit).select(limit, x)


def _bits(x: Vector, kind: str = "u") -> Vector:
    return x.convert("bitcast", f"{kind}{x.dtype.itemsize}")


def _nearest(x: Vector, factor: float, bias: int = 0) -> tuple[Vector, Vector]:
    """n = round(x * factor), and an integer whose low bits are n + bias.

    Adding a large enough number leaves no bits for a fraction, so the sum is rounded for us.
    """
    large = 1.5 * 2.0 ** np.finfo(x.dtype).nmant + bias
    total = _fma(x, factor, large)
    return total - large, _bits(total)


def _minus_multiple(x: Vector, n: Vector, parts: Sequence[float]) -> Vector:
    """x - n * sum(parts). The leading parts are short, so that their products are exact."""
    for part in parts:
        x = _fma(n, -part, x)
    return x


def _power_of_two(biased: Vector, like: Vector) -> Vector:
    return (biased << np.finfo(like.dtype).nmant).convert("bitcast", like.dtype)


def _reduce_exponent(x: Vector, bias: int) -> tuple[Vector, Vector]:
    """With x = n ln 2 + r: r, and an integer whose low bits are n + bias."""
    n, biased = _nearest(x, 1 / math.log(2), bias)
    return _minus_multiple(x, n, LN2_PARTS[x.dtype.itemsize]), biased


def _exponent_bias(x: Vector) -> int:
    return int(np.finfo(x.dtype).maxexp) - 1


def exp(x: Vector) -> Vector:
    low, high = (-104, 89) if x.dtype.itemsize == 4 else (-746, 710)
    r, biased = _reduce_exponent(_at_most(_at_least(x, low), high), 2 * _exponent_bias(x))
    mantissa = _fma(_fma(_polynomial("exp", r), r, 1), r, 1)
    half = biased >> 1  # 2 ** n in two factors, so that overflow and underflow round as they should
    return mantissa * _power_of_two(half, x) * _power_of_two(biased - half, x)


def _moderate_expm1(r: Vector, biased: Vector) -> Vector:
    scale = _power_of_two(biased, r)
    return _fma(scale, _fma(r * r, _polynomial("exp", r), r), scale - 1)


def expm1(x: Vector) -> Vector:
    near = _moderate_expm1(*_reduce_exponent(_at_most(_at_least(x, -40), 40), _exponent_bias(x)))
    return (x > 40).select(exp(x), near.intrinsic("copysign", x))


def tanh(x: Vector) -> Vector:
    size = _at_most(x.intrinsic("fabs"), 20)
    n, biased = _nearest(size, 2 / math.log(2), _exponent_bias(x))
    # One part of ln 2 is enough: where n is large, tanh is flat.
    grown = _moderate_expm1(_fma(n, -math.log(2), size + size), biased)
    return (grown / (grown + 2)).intrinsic("copysign", x)


def expit(x: Vector) -> Vector:
    small = exp(-x.intrinsic("fabs"))
    return (x < 0).select(small, 1) / (small + 1)


def erf(x: Vector) -> Vector:
    end = ERF_END[x.dtype.itemsize]
    size = _at_most(x.intrinsic("fabs"), end)
    centred = _fma(size, 2 / (end - 1), -(end + 1) / (end - 1))
    tail = x.lift(1) - exp(_fma(-size, size, _polynomial("log_erfcx", centred)))
    head = _fma(size, _polynomial("erf", size * size), size)
    return (size < 1).select(head, tail).intrinsic("copysign", x)


def log(x: Vector) -> Vector:
    info = np.finfo(x.dtype)
    tiny = x < info.smallest_normal
    bits = _bits(tiny.select(x * 2.0**info.nmant, x), "i")
    # x = m * 2 ** e, with m between sqrt(1/2) and sqrt(2).
    e = (bits - int(np.array(0.5**0.5, x.dtype).view(bits.dtype))) >> info.nmant
    f = (bits - (e << info.nmant)).convert("bitcast", x.dtype) - 1
    narrow = e.convert("trunc", "i4") if x.dtype.itemsize == 8 else e
    n = narrow.convert("sitofp", x.dtype) - tiny.select(x.lift(info.nmant), 0)
    s = f / (f + 2)
    z = s * s
    log_m = _fma(s, _fma(z, _polynomial("log", z), -f), f)
    result = _minus_multiple(log_m, -n, LN2_PARTS[x.dtype.itemsize][::-1])
    result = (x > 0).select(result, x.equals(0).select(x.lift(-math.inf), math.nan))
    return x.equals(math.inf).select(x, result)


def log1p(x: Vector) -> Vector:
    u = x + 1
    lost = ((x - (u - 1)) / u).intrinsic("fabs")  # NaN if u is 0 or infinite
    correction = (lost < 1).select((x - (u - 1)) / u, 0)
    return u.equals(1).select(x, log(u) + correction)


def _sine(x: Vector, name: str, quarter_turns: int) -> Vector:
    single = x.dtype.itemsize == 4
    wide = x.convert("fpext", "f8") if single else x
    n, quadrant = _nearest(wide, 2 / math.pi, quarter_turns)
    r = _minus_multiple(wide, n, HALF_PI_PARTS[x.dtype.itemsize])
    if single:
        r, quadrant = r.convert("fptrunc", "f4"), quadrant.convert("trunc", "u4")
    z = r * r
    sine = _fma(r * z, _polynomial("sin", z), r).intrinsic("copysign", r)
    value = (quadrant & 1).equals(0).select(sine, _fma(z, _polynomial("cos", z), 1))
    result: Vector = (quadrant & 2).equals(0).select(value, -value)

    # A huge angle needs hundreds of digits of pi. That is rare, and left to the C library.
    function, huge = x.function, x.intrinsic("fabs") > _LARGEST_REDUCED_ANGLE
    any_huge, usual = huge.any(), function.block
    with function.rarely(any_huge):
        exact = huge.select(_called(f"libm_{name}", lambda v: v.intrinsic(name), x), result)
        rare = function.block
    return x.like(f"phi {x.type} [{result.name}, %{usual}], [{exact.name}, %{rare}]")


FUNCTIONS: dict[str, Callable[[Vector], Vector]] = {
    **{function.__name__: function for function in (exp, expm1, log, log1p, tanh, expit, erf)},
    "sin": lambda x: _sine(x, "sin", 0),
    "cos": lambda x: _sine(x, "cos", 1),
}


def _called(name: str, body: Callable[[Vector], Vector], x: Vector) -> Vector:
    """`body(x)`, through one function that the whole module shares."""
    module, key = x.function.module, f"{name}_{x.lanes}x{x.dtype}"
    if key not in module.functions:
        shared = FunctionBuilder(module, key, key, f"internal {x.type}", f"{x.type} %x")
        shared.do(f"ret {body(Vector(shared, '%x', x.dtype, x.lanes))}")
    return x.like(f"call {x.type} @{key}({x})")
