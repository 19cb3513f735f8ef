"""Element-wise ops: arithmetic, comparisons, logic, the unary functions and SelectV2.

Most are one row of a table: a name, a summary, the dtypes, the kernel and the gradient. A kernel is
named by the ufunc that NumPy and CuPy both have for it, or built by a function. A gradient is a
formula on tensors, where `y` is the op's result and `dy` is that result's gradient:

    unary("Tanh", "The hyperbolic tangent.", INEXACT, "tanh", lambda x, y, dy: dy * (1 - y * y))

A row may add any field of `OpDef`. Unless it says otherwise, it is fusable and costs one flop for
each element. `scratch` counts temporary arrays of an input's size, and a mask of bools as 0.25.
"""

import functools
import math
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from workbench.graph.emit import emit
from workbench.graph.tensor import Tensor
from workbench.ir import attrs, dtypes
from workbench.ir.dtypes import BOOL, COMPLEX, FLOAT, INEXACT, INTEGER, NUMBER, REAL, DType
from workbench.ir.node import TensorSpec
from workbench.ir.registry import Binding, Compute, Site, define
from workbench.ir.shapes import Shape, broadcast
from workbench.ops import cupy_formulas
from workbench.ops.backward import Forward, Gradients, unbroadcast
from workbench.ops.kernels import agreed

Kernel: TypeAlias = str | Callable[[Binding], Compute]
_FEW = 2048  # elements: up to here, `np.where` is as quick as anything
_BOOL = np.dtype(bool)


def _broadcast_inputs(site: Site) -> Shape:
    shape = site.inputs[0].shape
    try:
        for spec in site.inputs[1:]:
            shape = broadcast(shape, spec.shape)
    except ValueError as error:
        described = " with ".join(map(site.describe, range(len(site.inputs))))
        site.fail(f"cannot broadcast {described}: {error}.")
    return shape


def _infer_same(site: Site) -> TensorSpec:
    first, shape = site.inputs[0], _broadcast_inputs(site)
    return first if shape is first.shape else TensorSpec(first.dtype, shape)


def _infer_bool(site: Site) -> TensorSpec:
    return TensorSpec(_BOOL, _broadcast_inputs(site))


def _family(inputs: str, infer: Callable[[Site], TensorSpec]) -> Callable[..., None]:
    """The function that defines a row. `inputs` has one letter for each input."""

    def add(
        name: str,
        summary: str,
        types: frozenset[DType],
        kernel: Kernel,
        grad: Any = None,
        **given: Any,
    ) -> None:
        factory = (lambda at: getattr(at.xp, kernel)) if isinstance(kernel, str) else kernel
        signature = " ".join(f"{x}:{'bool' if types == BOOL else 'T'}" for x in inputs)
        usual = {"types": {"T": types}, "flops": 1, "takes_out": True, "fusable": True}
        if grad is not None:
            usual |= {"gradient": functools.partial(_by_formula, grad), "flow": "scales"}
        define(name, summary, signature, infer, factory, **usual | given)

    return add


def _by_formula(formula: Callable[..., Any], at: Forward, dy: Tensor) -> Gradients:
    """A unary op's gives dx. A binary op's gives da and db, before broadcasting is undone."""
    found = formula(*at.inputs, at.output, dy)
    if isinstance(found, Tensor):
        return [at.where_used(found)]
    return list(map(unbroadcast, map(at.where_used, found), at.inputs))


def _either(first: Any, dy: Any) -> tuple[Any, Any]:
    """The gradient goes to the input that was chosen."""
    return np.where(first, dy, 0), np.where(first, 0, dy)


unary, binary = _family("x", lambda site: site.inputs[0]), _family("xy", _infer_same)
predicate, comparison = _family("x", _infer_bool), _family("xy", _infer_bool)


def _checked_division(at: Binding, divide: Compute) -> Compute:
    """NumPy gives 0 for an integer divided by zero. TensorFlow, like Python, refuses."""
    if at.dtype not in INTEGER or at.lazy:
        return divide

    def checked_divide(x: Any, y: Any, out: Any = None) -> Any:
        if x.size and not y.all():
            raise ZeroDivisionError("integer division by zero")
        return divide(x, y, out=out)

    return checked_divide


def _divide(at: Binding) -> Compute:
    xp = at.xp
    if at.dtype not in INTEGER:
        return xp.divide  # type: ignore[no-any-return]
    fmod = cupy_formulas.integer_fmod(at, at.dtype)

    def divide_toward_zero(x: Any, y: Any, out: Any = None) -> Any:
        return xp.floor_divide(xp.subtract(x, fmod(x, y)), y, out=out)

    return _checked_division(at, divide_toward_zero)


def _truncate_divide(at: Binding) -> Compute:
    xp = at.xp
    if at.dtype not in FLOAT:
        return _divide(at)
    return lambda x, y, out=None: xp.trunc(xp.divide(x, y, out=out), out=out)


def _floor_divide(at: Binding) -> Compute:
    """For floats, the floor of the rounded quotient: 1 by 0.1 gives 10, where NumPy gives 9."""
    xp = at.xp
    if at.dtype not in FLOAT:
        return _checked_division(at, xp.floor_divide)
    return lambda x, y, out=None: xp.floor(xp.divide(x, y, out=out), out=out)


def _divide_no_nan(at: Binding) -> Compute:
    xp, zero, one = at.xp, at.dtype.type(0), at.dtype.type(1)

    def divide_no_nan(x: Any, y: Any, out: Any = None) -> Any:
        by_zero = xp.equal(y, zero)
        return xp.divide(xp.where(by_zero, zero, x), xp.where(by_zero, one, y), out=out)

    return divide_no_nan


def _power(at: Binding) -> Compute:
    def checked_power(x: Any, y: Any, out: Any = None) -> Any:
        if x.size and (y < 0).any():
            raise ValueError("an integer cannot be raised to a negative power")
        return at.xp.power(x, y, out=out)

    return checked_power if dtypes.is_signed(at.dtype) and not at.lazy else at.xp.power


def _power_gradient(a: Any, b: Any, y: Any, dy: Any) -> tuple[Any, Any]:
    """Each `where` keeps out a NaN: that of 0 * 0 ** -1, and that of a logarithm below 0.

    Wherever a ** -1 is finite it has to stay, since it is the derivative of b * a ** (b - 1) for b.
    """
    is_void = b == 0
    if b.node.op != "Const" or not b.node.attrs["value"].all():
        is_void = is_void & np.isinf(1 / a)
    return dy * b * a ** np.where(is_void, 1, b - 1), dy * y * np.log(np.where(a > 0, a, 1))


def _squared_difference(at: Binding) -> Compute:
    xp, is_complex = at.xp, at.dtype in COMPLEX

    def squared_difference(x: Any, y: Any, out: Any = None) -> Any:
        d = xp.subtract(x, y, out=out)
        return xp.multiply(xp.conjugate(d) if is_complex else d, d, out=out)

    return squared_difference


def _rsqrt(at: Binding) -> Compute:
    return lambda x, out=None: at.xp.reciprocal(at.xp.sqrt(x, out=out), out=out)


def _relu(at: Binding) -> Compute:
    zero = at.dtype.type(0)
    return lambda x, out=None: at.xp.maximum(x, zero, out=out)


def _round(at: Binding) -> Compute:
    zero = at.dtype.type(0)
    return at.xp.rint if at.dtype in FLOAT else lambda x, out=None: at.xp.add(x, zero, out=out)


def _sigmoid(at: Binding) -> Compute:
    xp = at.xp
    if at.dtype in FLOAT:
        return _special("expit")(at)
    return lambda x, out=None: xp.reciprocal(xp.exp(xp.negative(x)) + 1, out=out)


def _special(name: str) -> Callable[[Binding], Compute]:
    def kernel(at: Binding) -> Compute:
        function: Compute = getattr(at.scipy("special"), name)
        if (wide := dtypes.dtype_info(at.dtype).compute) == at.dtype:
            return function
        # SciPy has no float16 loops. Adding -0.0 rounds to float16 and changes nothing else.
        return lambda x, out=None: at.xp.add(
            function(x.astype(wide)), -0.0, out=out, dtype=at.dtype
        )

    return kernel


def _extremum_gradient(at: Forward, dy: Tensor) -> Gradients:
    """At a tie it goes to the first input, unless `at.side` says otherwise."""
    a, b = at.inputs
    if at.node.op == "Maximum":
        first = a > b if at.side < 0 else a >= b
    else:
        first = a < b if at.side > 0 else a <= b
    return list(map(unbroadcast, _either(first, dy), at.inputs))


# fmt: off
for _name, _summary in {"AddV2": "x + y.", "Add": "x + y: the older name of AddV2."}.items():
    binary(_name, _summary, NUMBER, "add", lambda a, b, y, dy: (dy, dy),
           flow="moves", commutative=True)
binary("Sub", "x - y.", NUMBER, "subtract", lambda a, b, y, dy: (dy, -dy), flow="moves")
binary("Mul", "x * y.", NUMBER, "multiply", lambda a, b, y, dy: (dy * b, dy * a), commutative=True)
binary("RealDiv", "x / y. Integers round toward zero.", NUMBER, _divide,
       lambda a, b, y, dy: (dy / b, -dy * y / b), checks_integers=True)
binary("Div", "x / y: the older name of RealDiv.", NUMBER, _divide,
       lambda a, b, y, dy: (dy / b, -dy * y / b), checks_integers=True)
binary("DivNoNan", "x / y, and 0 where y is 0.", INEXACT, _divide_no_nan,
       lambda a, b, y, dy: (da := emit("DivNoNan", dy, b), -da * y), scratch=2.25)
binary("TruncateDiv", "x / y, rounded toward zero.", NUMBER, _truncate_divide,
       flow="flat", scratch=1, scratch_in_place=0, checks_integers=True, fusable=False)
binary("FloorDiv", "x / y, rounded down.", REAL, _floor_divide,
       flow="flat", scratch=1, scratch_in_place=0, checks_integers=True)
binary("FloorMod", "x % y.", REAL, lambda at: _checked_division(at, cupy_formulas.remainder(at)),
       lambda a, b, y, dy: (dy, -dy * (a // b)), checks_integers=True)
binary("Pow", "x ** y.", NUMBER, _power, _power_gradient, checks_integers=True)
binary("Maximum", "The larger of x and y. NaN wins.", REAL, "maximum",
       gradient=_extremum_gradient, flow="picks", tie=1)
binary("Minimum", "The smaller of x and y. NaN wins.", REAL, "minimum",
       gradient=_extremum_gradient, flow="picks", tie=-1)
binary("SquaredDifference", "|x - y|².", NUMBER, _squared_difference,
       lambda a, b, y, dy: (da := 2 * dy * (a - b), -da), flops=2, scratch=1, scratch_in_place=0)
binary("Atan2", "The angle of the point whose height is the first input.", FLOAT, "arctan2",
       lambda a, b, y, dy: (b * (scaled := dy / (a * a + b * b)), -a * scaled), fusable=False)
binary("BitwiseAnd", "x & y.", INTEGER, "bitwise_and")
binary("BitwiseOr", "x | y.", INTEGER, "bitwise_or")
binary("BitwiseXor", "x ^ y.", INTEGER, "bitwise_xor")
binary("LogicalAnd", "x and y.", BOOL, "logical_and", commutative=True)
binary("LogicalOr", "x or y.", BOOL, "logical_or", commutative=True)
# fmt: on


def _infer_equality(site: Site) -> TensorSpec:
    """With incompatible_shape_error off, shapes that do not broadcast are simply unequal."""
    a, b = (spec.shape for spec in site.inputs)
    if site.attrs["incompatible_shape_error"] or a is None or b is None:
        return _infer_bool(site)
    pairs = [pair for pair in zip(a[::-1], b[::-1], strict=False) if 1 not in pair]
    if any(None in pair for pair in pairs):
        return TensorSpec(_BOOL, None)
    return _infer_bool(site) if all(m == n for m, n in pairs) else TensorSpec(_BOOL, ())


def equality(name: str, summary: str, ufunc: str) -> None:
    def kernel(at: Binding) -> Compute:
        compare: Compute = getattr(at.xp, ufunc)

        def compare_any_shapes(x: Any, y: Any) -> Any:
            try:
                broadcast(x.shape, y.shape)
            except ValueError:
                return at.xp.asarray(name == "NotEqual")
            return compare(x, y)

        return compare if at.attrs["incompatible_shape_error"] else compare_any_shapes

    strict = {"incompatible_shape_error": attrs.flag(True)}
    options = {"attrs": strict, "flops": 1, "commutative": True, "fusable": True}
    define(name, summary, "x:T y:T", _infer_equality, kernel, **options)


equality("Equal", "x == y.", "equal")
equality("NotEqual", "x != y.", "not_equal")
comparison("Less", "x < y.", REAL, "less", tie=1)
comparison("LessEqual", "x <= y.", REAL, "less_equal", tie=-1)
comparison("Greater", "x > y.", REAL, "greater", tie=-1)
comparison("GreaterEqual", "x >= y.", REAL, "greater_equal", tie=1)
predicate("IsNan", "Whether x is NaN.", FLOAT, "isnan")
predicate("IsInf", "Whether x is infinite.", FLOAT, "isinf")
predicate("IsFinite", "Whether x is neither NaN nor infinite.", FLOAT, "isfinite")


def _relu_gradient(at: Forward, dy: Tensor) -> Gradients:
    """Reading the output lets a step free the input."""
    return [np.where(at.inputs[0] >= 0 if at.side > 0 else at.output > 0, dy, 0)]  # type: ignore[list-item]


def _abs_gradient(at: Forward, dy: Tensor) -> Gradients:
    """With no side, the slope at 0 is 0. But that of |x|² must still grow by 2 there.

    So it is the slope from above, less its value at 0 as a constant.
    """
    x = at.inputs[0]
    dx = dy * (np.where(x <= 0, -1, np.sign(x)) if at.side < 0 else np.where(x >= 0, 1, np.sign(x)))
    if not at.side:
        dx = dx - emit("StopGradient", np.where(x == 0, dy, 0))
    return [at.where_used(dx)]


# fmt: off
unary("Neg", "-x.", NUMBER, "negative", lambda x, y, dy: -dy, flow="moves")
unary("Abs", "|x|, for real x.", REAL, "absolute", gradient=_abs_gradient, flow="scales", tie=0)
unary("Sign", "x / |x|, and 0 at 0.", NUMBER, cupy_formulas.sign, flow="flat")
unary("Square", "x².", NUMBER, "square", lambda x, y, dy: dy * (2 * x))
unary("Sqrt", "The square root.", INEXACT, "sqrt", lambda x, y, dy: dy / (2 * y))
unary("Rsqrt", "1 / sqrt(x).", INEXACT, _rsqrt,
      lambda x, y, dy: dy * (-0.5 * y * y * y), scratch=1, scratch_in_place=0)
unary("Reciprocal", "1 / x.", INEXACT, "reciprocal", lambda x, y, dy: -dy * y * y)
unary("Inv", "1 / x: the older name of Reciprocal.", INEXACT, "reciprocal",
      lambda x, y, dy: -dy * y * y)
unary("Exp", "e ** x.", INEXACT, "exp", lambda x, y, dy: dy * y)
unary("Expm1", "e ** x - 1, accurate near 0.", INEXACT, cupy_formulas.expm1,
      lambda x, y, dy: dy * np.exp(x))
unary("Log", "The natural logarithm.", INEXACT, "log", lambda x, y, dy: dy / x)
unary("Log1p", "log(1 + x), accurate near 0.", INEXACT, "log1p", lambda x, y, dy: dy / (1 + x))
unary("Sin", "The sine.", INEXACT, "sin", lambda x, y, dy: dy * np.cos(x))
unary("Sinh", "The hyperbolic sine.", INEXACT, "sinh",
      lambda x, y, dy: dy * np.cosh(x), fusable=False)
unary("Asin", "The inverse sine.", INEXACT, "arcsin",
      lambda x, y, dy: dy / np.sqrt(1 - x * x), fusable=False)
unary("Asinh", "The inverse hyperbolic sine.", INEXACT, "arcsinh",
      lambda x, y, dy: dy / np.cosh(y), fusable=False)
unary("Cos", "The cosine.", INEXACT, "cos", lambda x, y, dy: -dy * np.sin(x))
unary("Cosh", "The hyperbolic cosine.", INEXACT, "cosh",
      lambda x, y, dy: dy * np.sinh(x), fusable=False)
unary("Acos", "The inverse cosine.", INEXACT, "arccos",
      lambda x, y, dy: -dy / np.sqrt(1 - x * x), fusable=False)
unary("Acosh", "The inverse hyperbolic cosine.", INEXACT, "arccosh",
      lambda x, y, dy: dy / np.sinh(y), fusable=False)
unary("Tan", "The tangent.", INEXACT, "tan", lambda x, y, dy: dy * (1 + y * y), fusable=False)
unary("Tanh", "The hyperbolic tangent.", INEXACT, "tanh", lambda x, y, dy: dy * (1 - y * y))
unary("Atan", "The inverse tangent.", INEXACT, "arctan",
      lambda x, y, dy: dy / (1 + x * x), fusable=False)
unary("Atanh", "The inverse hyperbolic tangent.", INEXACT, "arctanh",
      lambda x, y, dy: dy / (1 - x * x), fusable=False)
unary("Floor", "Rounds down.", FLOAT, "floor", flow="flat")
unary("Ceil", "Rounds up.", FLOAT, "ceil", flow="flat")
unary("Round", "Rounds to the nearest whole number, and halves to even.", REAL, _round, flow="flat")
unary("Relu", "max(x, 0).", REAL, _relu, gradient=_relu_gradient, flow="picks", tie=-1)
unary("Sigmoid", "1 / (1 + e ** -x).", INEXACT, _sigmoid, lambda x, y, dy: dy * y * (1 - y))
unary("Erf", "The error function.", FLOAT, _special("erf"),
      lambda x, y, dy: dy * (2 / math.sqrt(math.pi)) * np.exp(-x * x))
unary("Erfc", "1 - erf(x), accurate for large x.", FLOAT, _special("erfc"),
      lambda x, y, dy: dy * (-2 / math.sqrt(math.pi)) * np.exp(-x * x), fusable=False)
unary("Conj", "The complex conjugate.", COMPLEX, "conjugate", fusable=False)
unary("Invert", "~x.", INTEGER, "invert")
unary("LogicalNot", "not x.", BOOL, "logical_not")
# fmt: on


def _infer_add_n(site: Site) -> TensorSpec:
    dtype, shape = site.inputs[0]
    for tensor, spec in zip(site.edges, site.inputs, strict=True):
        shape = agreed(spec.shape, shape, repr(tensor))
    return TensorSpec(dtype, shape)


def _add_n(at: Binding) -> Compute:
    def add_n(*terms: Any, out: Any = None) -> Any:
        if len({term.shape for term in terms}) > 1:
            raise ValueError("the inputs' shapes differ")
        if len(terms) == 1:
            return terms[0].copy()
        return at.xp.add(functools.reduce(at.xp.add, terms[:-1]), terms[-1], out=out)

    return add_n


define(
    "AddN", "The sum of tensors of one shape.", "inputs:N*T", _infer_add_n, _add_n,
    types={"T": NUMBER},
    gradient=lambda at, dy: [dy] * len(at.inputs), flow="moves",
    flops=lambda at: (len(at.inputs) - 1) * at.results,
    scratch=lambda at: at.results if len(at.inputs) > 2 else 0, fusable=True,
)  # fmt: skip


def _select(at: Binding) -> Compute:
    """`np.where` branches per element. Against a zero, multiplying the bits is quicker."""
    if at.xp is not np or at.dtype not in FLOAT:
        return at.xp.where  # type: ignore[no-any-return]
    dtype, bits = at.dtype, np.dtype(f"u{at.dtype.itemsize}")

    def select(condition: Any, t: Any, e: Any) -> Any:
        if t.size > _FEW and e.ndim == 0 and not e.view(bits):
            return np.multiply(t.view(bits), condition).view(dtype)
        return np.where(condition, t, e)

    return select


define(
    "SelectV2", "t where the condition holds, and e elsewhere.",
    "condition:bool t:T e:T",
    lambda site: TensorSpec(site.inputs[1].dtype, _broadcast_inputs(site)), _select,
    gradient=lambda at, dy: [None, *map(unbroadcast, _either(at.inputs[0], dy), at.inputs[1:])],
    flow="picks", flops=1, fusable=True,
)  # fmt: skip
