"""Values as source. Every array that is written here reads back with the same bits."""

import base64
import math
import zlib
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from workbench.formats.python_source.code import (
    ATOM,
    SIGN,
    SUM,
    Code,
    bracket,
    call,
    enclosed,
    string,
)
from workbench.ir.dtypes import REAL, Array, is_complex, is_float, is_inexact, same_bits

MAX_LISTED = 256
"""An array of more elements is written as a formula, or else packed."""
_FEWEST_IN_A_FORMULA = 9
_DEEPEST_LIST = 6
_PYTHONS_OWN = frozenset(map(np.dtype, (bool, int, float, complex)))


def literal(value: Any) -> Code:
    """An attr's value. Raises TypeError for one that has no source."""
    if isinstance(value, np.ndarray | np.generic):
        return typed(np.asarray(value))
    if isinstance(value, np.dtype):
        return string(value.name)
    if isinstance(value, str | bytes):
        return string(value)
    if isinstance(value, tuple):
        if len(value) == 1:
            return enclosed(literal(value[0]).before(","))
        return bracket("(", map(literal, value), ")")
    if isinstance(value, list):
        return bracket("[", map(literal, value), "]")
    if isinstance(value, complex):
        return _complex(value)
    if isinstance(value, float) and not math.isfinite(value):
        text = "-" * (math.copysign(1, value) < 0) + f"np.{abs(value)}"
    elif value is None or type(value) in (bool, int, float):
        text = repr(value)
    else:
        raise TypeError(f"a {type(value).__name__} cannot be written as source")
    return Code(text, SIGN if text[0] == "-" else ATOM)


def _complex(value: complex) -> Code:
    """`1 - 2j` is arithmetic, which loses the sign of a zero and spreads a NaN."""
    if all(part and math.isfinite(part) for part in (value.real, value.imag)):
        return Code(f"{value.real} {'-+'[value.imag > 0]} {abs(value.imag)}j", SUM)
    return Code(call("complex", literal(value.real), literal(value.imag)).text)


def loose(array: Array) -> Code | None:
    """Python's numbers and lists, for a place where the dtype is said or follows from others."""
    if _formula(array) is not None or (values := _numbers(array)) is None:
        return None
    is_rounded = array.dtype == np.uint64 and is_float(np.asarray(values).dtype)
    return None if is_rounded else literal(values)


def alone(array: Array) -> Code:
    """The simplest thing of which `np.asarray` makes this array."""
    plain = array.dtype in _PYTHONS_OWN and loose(array) is not None
    return literal(array.tolist()) if plain else typed(array)


def typed(array: Array) -> Code:
    """A NumPy array or scalar."""
    if (formula := _formula(array)) is not None:
        return formula
    if (values := _numbers(array)) is None:
        return _packed(array)
    if array.ndim == 0:
        return call(f"np.{array.dtype.name}", literal(values))
    return call("np.array", literal(values), literal(array.dtype))


def is_packed(array: Array) -> bool:
    return array.size > MAX_LISTED and _formula(array) is None


def _numbers(array: Array) -> Any:
    """The shortest Python numbers that give the array back, or None if none do."""
    if not 0 < array.size <= MAX_LISTED or array.ndim > _DEEPEST_LIST:
        return None
    with np.errstate(all="ignore"):
        for numbers in _roundings(array):
            if same_bits(numbers.astype(array.dtype), array):
                return numbers.tolist()
    return None


def _roundings(array: Array) -> Iterator[Array]:
    if not is_inexact(array.dtype):
        yield np.array(array.tolist(), array.dtype)
        return
    if is_float(array.dtype) and (abs(array) < 1e4).all():
        yield array.astype(int)
    wide = np.array(array, complex if is_complex(array.dtype) else float)
    parts = wide.reshape(-1).view(float)
    np.copysign(np.nan, parts, out=parts, where=np.isnan(parts))  # source has no other NaNs
    shortest = [float(str(part)) for part in array.reshape(-1).view(array.real.dtype)]
    yield np.copysign(shortest, parts).view(wide.dtype).reshape(array.shape)
    yield wide


def _formula(array: Array) -> Code | None:
    if 0 < array.size < _FEWEST_IN_A_FORMULA:
        return None
    with np.errstate(all="ignore"):
        for code, make in _guesses(array):
            if same_bits(make(), array):
                return code
    return None


def _guesses(array: Array) -> Iterator[tuple[Code, Callable[[], Array]]]:
    """What the first elements suggest, each with a function that does what its source says."""
    shape, dtype = array.shape, array.dtype
    size = literal(shape[0] if array.ndim == 1 else shape)
    kind = None if dtype == np.float64 else literal(dtype)
    kinds = [] if kind is None else [kind]
    if array.size == 0 or not array.flat[:_FEWEST_IN_A_FORMULA].any():
        yield call("np.zeros", size, *kinds), lambda: np.zeros(shape, dtype)
    if array.size == 0 or (start := _numbers(array.flat[:2])) is None:
        return
    first, second = start
    if first == second == 1:
        yield call("np.ones", size, *kinds), lambda: np.ones(shape, dtype)
    if repr(first) == repr(second):
        full = call("np.full", size, literal(first), literal(dtype))
        yield full, lambda: np.full(shape, first, dtype)
    if array.ndim == 2 and (first, second) == (1, 0):
        rows, columns = shape
        sides = map(literal, [rows] if rows == columns else shape)
        yield call("np.eye", *sides, dtype=kind), lambda: np.eye(rows, columns, dtype=dtype)
    if dtype in REAL and first != second and math.isfinite(second - first):
        step, last = second - first, array.flat[-1].item()
        stop = first + step * array.size
        tail = "" if array.ndim == 1 else f".reshape{shape}"
        if isinstance(step, int) and stop - step == last and abs(stop) + abs(first) < 2**53:
            bounds = [first, stop, step][first == 0 and step == 1 : 2 + (step != 1)]
            steps = call("np.arange", *map(literal, bounds), dtype=literal(dtype)).before(tail)
            yield steps, lambda: np.arange(first, stop, step, dtype=dtype).reshape(shape)
        if is_float(dtype) and (ends := _numbers(array.flat[[0, -1]])) is not None:
            spaced = call("np.linspace", *map(literal, [*ends, array.size]), dtype=kind)
            yield (
                spaced.before(tail),
                lambda: np.linspace(ends[0], ends[1], array.size, dtype=dtype).reshape(shape),
            )


def _packed(array: Array) -> Code:
    """The array's bytes, little-endian, and compressed if that saves a tenth."""
    stored = array.astype(array.dtype.newbyteorder("<"))
    raw = stored.tobytes()
    squeezed = zlib.compress(raw)
    squeeze = len(squeezed) < 0.9 * len(raw)
    data = call("base64.b64decode", string(base64.b64encode(squeezed if squeeze else raw).decode()))
    data = call("zlib.decompress", data) if squeeze else data
    tail = "" if array.ndim == 1 else f".reshape({', '.join(map(str, array.shape)) or '()'})"
    return call("np.frombuffer", data, string(stored.dtype.str)).before(tail)
