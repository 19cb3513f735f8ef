"""NumPy's products and linear algebra on tensors."""

import string
from collections import Counter
from typing import Any, NamedTuple

import numpy as np

from workbench.errors import InvalidArgumentError
from workbench.frontend.numpy_layer.shapes import broadcast_together, view_of
from workbench.frontend.numpy_layer.translation import (
    array_like,
    axes_of,
    limited,
    rank,
    translates,
)
from workbench.frontend.numpy_layer.ufuncs import promoted
from workbench.frontend.numpy_layer.views import View, as_view
from workbench.graph.emit import emit
from workbench.graph.tensor import Tensor
from workbench.ir.dtypes import INEXACT


def _contract(operands: list[Any], inputs: list[str], output: str) -> Any:
    """Einsum takes two operands, so go from left to right, keeping the labels still needed."""
    operands = promoted(operands)
    if operands[0].dtype == bool:
        return _contract([x.astype("int64") for x in operands], inputs, output).astype(bool)
    result, labels = operands[0], inputs[0]
    if len(operands) == 1:
        return emit("Einsum", result, equation=f"{labels}->{output}")
    for index, (x, theirs) in enumerate(zip(operands[1:], inputs[1:], strict=True), 2):
        needed = output + "".join(inputs[index:])
        kept = "".join(label for label in dict.fromkeys(labels + theirs) if label in needed)
        kept = output if index == len(inputs) else kept
        result, labels = emit("Einsum", result, x, equation=f"{labels},{theirs}->{kept}"), kept
    return result


@view_of(np.einsum)
def einsum(subscripts: Any, *operands: Any, optimize: Any = False) -> Any:
    if not isinstance(subscripts, str):
        raise limited(np.einsum, "takes its subscripts as a string")
    arrays = [array_like(x) for x in operands]
    given, arrow, output = subscripts.replace(" ", "").partition("->")
    terms = given.split(",")
    if len(terms) != len(arrays):
        raise InvalidArgumentError(
            f"{subscripts!r} is for {len(terms)} operands, not {len(arrays)}."
        )
    # Each axis that a ... stands for gets a label of its own, counted from the right.
    hidden = [rank(x) - len(t) + 3 if "..." in t else 0 for t, x in zip(terms, arrays, strict=True)]
    spare = "".join(sorted(set(string.ascii_letters) - set(subscripts)))[: max(hidden)]
    if not arrow:
        counts = Counter(filter(str.isalpha, given))
        output = "..." + "".join(sorted(label for label, n in counts.items() if n == 1))
    inputs = [t.replace("...", spare[len(spare) - n :]) for t, n in zip(terms, hidden, strict=True)]
    output = output.replace("...", spare)
    if len(arrays) == 1 and set(inputs[0]) <= set(output):  # NumPy gives a view then
        return as_view(arrays[0], View(lambda x: _contract([x], inputs, output), None))
    return _contract(*_without_stretched_axes(arrays, inputs), output)


def _without_stretched_axes(arrays: list[Any], inputs: list[str]) -> tuple[list[Any], list[str]]:
    """NumPy lets an axis of size 1 meet a longer one with the same label. Einsum does not."""
    for x, labels in zip(arrays, inputs, strict=True):
        if rank(x) != len(labels):
            raise InvalidArgumentError(f"The subscripts {labels!r} do not fit {x!r}.")
    pairs = [list(zip(t, x.shape, strict=True)) for t, x in zip(inputs, arrays, strict=True)]
    long = {label for pair in pairs for label, size in pair if size != 1}
    for index, pair in enumerate(pairs):
        if axes := [i for i, (label, size) in enumerate(pair) if size == 1 and label in long]:
            arrays[index] = np.squeeze(arrays[index], tuple(axes))
            inputs[index] = "".join(label for i, (label, _) in enumerate(pair) if i not in axes)
    return arrays, inputs


@translates(np.tensordot)
def tensordot(a: Any, b: Any, axes: Any = 2) -> Any:
    a, b = array_like(a), array_like(b)
    mine, theirs = (range(-axes, 0), range(axes)) if isinstance(axes, int) else axes
    left, right = list(string.ascii_lowercase[: rank(a)]), list(string.ascii_uppercase[: rank(b)])
    for i, j in zip(axes_of(a, mine), axes_of(b, theirs), strict=True):
        right[j] = left[i]
    output = "".join(label for label in left + right if (label in left) != (label in right))
    return _contract([a, b], ["".join(left), "".join(right)], output)


@translates(np.dot)
def dot(a: Any, b: Any) -> Any:
    a, b = array_like(a).copy(), array_like(b).copy()
    if 0 in (rank(a), rank(b)):
        return a * b
    return tensordot(a, b, (-1, -2)) if rank(b) > 2 else a @ b


@translates(np.inner)
def inner(a: Any, b: Any) -> Any:
    a, b = array_like(a), array_like(b)
    return dot(a, b) if rank(a) == 0 or rank(b) < 2 else tensordot(a, b, (-1, -1))


translates(np.vdot)(lambda a, b: np.ravel(np.conj(a) if a.dtype != bool else a) @ np.ravel(b))
translates(np.outer)(lambda a, b: np.ravel(a)[:, None] * np.ravel(b))


@translates(np.trace)
def trace(a: Tensor, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Any:
    return np.diagonal(a, offset, axis1, axis2).sum(-1)


@translates(np.diag)
def diag(v: Tensor, k: int = 0) -> Any:
    if rank(v) == 2:
        return np.diagonal(v, k)
    square = emit("Diag", v.astype("uint8") if v.dtype == bool else v).astype(v.dtype)
    return np.pad(square, [(max(-k, 0), max(k, 0)), (max(k, 0), max(-k, 0))]) if k else square


@translates(np.cross)
def cross(a: Any, b: Any) -> Any:
    return emit("Cross", *broadcast_together(*promoted([array_like(a), array_like(b)])))


def _floats(*values: Any) -> list[Any]:
    arrays = [array_like(value) for value in values]
    return promoted([x if x.dtype in INEXACT else x.astype("float64") for x in arrays])


@translates(np.linalg.solve)
def solve(a: Any, b: Any) -> Any:
    a, b = _floats(a, b)
    if rank(b) == 1:
        return solve(a, b[:, None])[..., 0]
    if a.shape[:-2] != b.shape[:-2]:
        batch = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
        a, b = (np.broadcast_to(x, batch + x.shape[-2:]) for x in (a, b))
    return emit("MatrixSolve", a, b)


translates(np.linalg.inv)(lambda a: emit("MatrixInverse", *_floats(a)))


class QRResult(NamedTuple):
    Q: Tensor
    R: Tensor


@translates(np.linalg.qr)
def qr(a: Tensor, mode: str = "reduced") -> Any:
    if mode not in ("reduced", "complete", "r"):
        raise limited(np.linalg.qr, "has the modes reduced, complete and r")
    result = QRResult(*emit("Qr", *_floats(a), full_matrices=mode == "complete"))
    return result.R if mode == "r" else result
