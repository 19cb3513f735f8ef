"""NumPy's answers, where the CuPy function of the same name computes something else.

Each function gives the array module's own routine wherever that is right.
"""

from typing import Any

from workbench.ir.dtypes import COMPLEX, FLOAT, DType
from workbench.ir.registry import Binding, Compute


def _on_cupy(at: Binding) -> bool:
    return not at.lazy and bool(at.xp.__name__ == "cupy")


def integer_fmod(at: Binding, dtype: DType) -> Compute:
    """CuPy takes integers through float64, which does not hold those beyond 2 ** 53."""
    xp = at.xp

    def fmod(x: Any, y: Any) -> Any:
        floored = xp.remainder(x, y)
        past_zero = xp.logical_and(floored, xp.not_equal(xp.less(x, 0), xp.less(y, 0)))
        return xp.where(past_zero, xp.subtract(floored, y), floored)

    return fmod if _on_cupy(at) and dtype.itemsize == 8 else xp.fmod


def remainder(at: Binding) -> Compute:
    """CuPy's x - floor(x / y) * y is lost in rounding if x is large, and NaN if y is infinite."""
    xp, dtype = at.xp, at.dtype

    def floored(x: Any, y: Any, out: Any = None) -> Any:
        rest = xp.fmod(x, y)
        wrong_side = xp.logical_and(rest, xp.not_equal(xp.less(rest, 0), xp.less(y, 0)))
        return xp.add(rest, xp.where(wrong_side, y, dtype.type(0)), out=out)

    return floored if _on_cupy(at) and dtype in FLOAT else xp.remainder


def sign(at: Binding) -> Compute:
    """CuPy 14.0 gives 0 for NaN, and NaN for a complex 0."""
    xp, dtype = at.xp, at.dtype

    def of_float(x: Any, out: Any = None) -> Any:
        return xp.add(xp.sign(x), xp.where(xp.isnan(x), x, dtype.type(0)), out=out)

    def of_complex(x: Any, out: Any = None) -> Any:
        size = xp.absolute(x)
        return xp.divide(x, xp.where(xp.equal(size, 0), size.dtype.type(1), size), out=out)

    if _on_cupy(at) and dtype in FLOAT | COMPLEX:
        return of_float if dtype in FLOAT else of_complex
    return xp.sign  # type: ignore[no-any-return]


def expm1(at: Binding) -> Compute:
    """For a complex number CuPy computes exp(x) - 1, which loses every digit near 0."""
    xp, dtype = at.xp, at.dtype

    def of_complex(x: Any, out: Any = None) -> Any:
        half = xp.multiply(x, dtype.type(0.5))
        near = xp.multiply(xp.exp(half), xp.sinh(half))
        chosen = xp.where(xp.less(xp.absolute(x), 1), xp.add(near, near), xp.expm1(x))
        return xp.positive(chosen, out=out)

    return of_complex if _on_cupy(at) and dtype in COMPLEX else xp.expm1
