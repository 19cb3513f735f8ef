"""Einsum: any product of one or two tensors, reduced to a single matmul.

An equation such as "bij,bjk->bik" gives each axis a label. A label twice in one input takes a
diagonal, and twice in the output makes one. Labels that the output lacks are summed over. "..."
stands for the axes that have no label, and only those broadcast.
"""

import functools
import math
import re
from collections.abc import Sequence
from typing import Any, TypeAlias

from workbench.graph.emit import emit
from workbench.graph.tensor import Tensor
from workbench.ir import attrs
from workbench.ir.dtypes import NUMBER, dtype_info
from workbench.ir.node import TensorSpec
from workbench.ir.registry import Binding, Site, Sizes, define
from workbench.ir.shapes import Dims, broadcast
from workbench.ops.backward import Forward, shaped_like, sizes, unbroadcast, vector
from workbench.ops.kernels import checked

Labels: TypeAlias = Sequence[str | int]
"""A letter per axis. The axes under "..." are numbered from the end, as they broadcast: -2, -1."""

_DOTS = "..."
_TERM = re.compile(r"[^.,>\-]*(\.\.\.)?[^.,>\-]*")


@functools.lru_cache(maxsize=256)
def _terms(equation: str) -> tuple[str, ...]:
    """The inputs' terms, then the output's."""
    inputs, arrow, output = equation.replace(" ", "").partition("->")
    terms = (*inputs.split(","), output)
    if not arrow or not all(map(_TERM.fullmatch, terms)):
        raise ValueError("write it like 'ij,jk->ik', with at most one ... in each term")
    if unknown := set(output) - set(inputs) - {"."}:
        raise ValueError(f"no input has the output's label {min(unknown)!r}")
    return terms


def _letters(term: str) -> str:
    return term.replace(_DOTS, "")


def _labels(term: str, rank: int) -> Labels:
    before, dots, after = term.partition(_DOTS)
    spare = rank - len(before) - len(after)
    if spare < 0 or (spare and not dots):
        raise ValueError(f"{term!r} does not label {rank} axes")
    return [*before, *range(-spare, 0), *after]


@functools.lru_cache(maxsize=256)
def _all_labels(equation: str, ranks: tuple[int, ...]) -> tuple[Labels, ...]:
    """Those of each input, then the output's."""
    *terms, output = _terms(equation)
    spare = max(rank - len(_letters(term)) for term, rank in zip(terms, ranks, strict=True))
    inputs = [_labels(term, rank) for term, rank in zip(terms, ranks, strict=True)]
    if spare and _DOTS not in output:
        raise ValueError("the output needs a ... too")
    return (*inputs, _labels(output, len(_letters(output)) + spare))


def _result_shape(equation: str, shapes: Sequence[Dims]) -> Dims:
    *inputs, output = _all_labels(equation, tuple(map(len, shapes)))
    found: dict[str | int, int | None] = {}
    for labels, shape in zip(inputs, shapes, strict=True):
        for label, size in zip(labels, shape, strict=True):
            if isinstance(label, int):
                (found[label],) = broadcast((found.get(label, 1),), (size,)) or ()
            elif found.get(label) is None:
                found[label] = size
            elif size not in (None, found[label]):
                raise ValueError(f"{label!r} is both {found[label]} and {size}")
    return tuple(found[label] for label in output)


def _infer_einsum(site: Site) -> TensorSpec:
    equation, dtype = site.attrs["equation"], site.inputs[0].dtype
    shapes = [spec.shape for spec in site.inputs if spec.shape is not None]
    try:
        *terms, output = _terms(equation)
        if len(terms) != len(site.inputs) or len(terms) > 2:
            raise ValueError("it takes one or two inputs, and a term for each")
        if len(shapes) < len(terms):
            return TensorSpec(dtype, None if _DOTS in output else (None,) * len(output))
        return TensorSpec(dtype, _result_shape(equation, shapes))
    except ValueError as error:
        described = " and ".join(map(site.describe, range(len(site.inputs))))
        site.fail(f"cannot apply {equation!r} to {described}: {error}.")


def _simplified(xp: Any, x: Any, labels: Labels, needed: Labels) -> tuple[Any, Labels]:
    """x with each label once, and only the labels that are needed."""
    for label in dict.fromkeys(labels):
        while labels.count(label) > 1:
            pair = [axis for axis, each in enumerate(labels) if each == label][:2]
            x = x.diagonal(0, *pair)
            labels = [*(each for axis, each in enumerate(labels) if axis not in pair), label]
    if summed := tuple(axis for axis, label in enumerate(labels) if label not in needed):
        x = xp.sum(x, axis=summed, dtype=dtype_info(x.dtype).compute).astype(x.dtype, copy=False)
    return x, [label for label in labels if label in needed]


def _ordered(x: Any, labels: Labels, order: Labels) -> Any:
    return x.transpose(tuple(map(labels.index, order)))


def _product(xp: Any, a: Any, left: Labels, b: Any, right: Labels, output: Labels) -> Any:
    """Every label is a batch axis, or a part of the rows, the columns or the inner axis."""
    batch = [label for label in left if label in right and label in output]
    inner = [label for label in left if label not in output]
    rows = [label for label in left if label not in right]
    columns = [label for label in right if label not in left]
    size = dict(zip((*left, *right), a.shape + b.shape, strict=True))

    def as_matrices(x: Any, labels: Labels, *groups: Labels) -> Any:
        x = _ordered(x, labels, [*batch, *groups[0], *groups[1]])
        merged = (math.prod(size[label] for label in group) for group in groups)
        return x.reshape((*x.shape[: len(batch)], *merged))

    multiply = xp.matmul if inner else xp.multiply
    y = multiply(as_matrices(a, left, rows, inner), as_matrices(b, right, inner, columns))
    y = y.reshape((*y.shape[:-2], *(size[label] for label in rows + columns)))
    return _ordered(y, batch + rows + columns, output)


def _einsum(at: Binding, *inputs: Any) -> Any:
    xp = at.xp
    *labels, output = _all_labels(at.attrs["equation"], tuple(x.ndim for x in inputs))
    distinct = list(dict.fromkeys(output))
    if len(inputs) == 1:
        y = _ordered(*_simplified(xp, inputs[0], labels[0], output), distinct).copy()
    else:
        a = _simplified(xp, inputs[0], labels[0], [*labels[1], *output])
        b = _simplified(xp, inputs[1], labels[1], [*labels[0], *output])
        y = _product(xp, *a, *b, distinct)
    if len(distinct) == len(output):
        return y
    axes = [distinct.index(label) for label in output]
    result = xp.zeros(tuple(y.shape[axis] for axis in axes), at.dtype)
    grid = [xp.arange(n).reshape((n, *[1] * (y.ndim - 1 - i))) for i, n in enumerate(y.shape)]
    result[tuple(grid[axis] for axis in axes)] = y
    return result


def _contract(terms: Sequence[str], output: str, *inputs: Tensor) -> Any:
    if list(terms) == [output]:
        return inputs[0]
    return emit("Einsum", *inputs, equation=f"{','.join(terms)}->{output}")


def _input_gradient(at: Forward, dy: Tensor, index: int) -> Any:
    """Swap the input's term with the output's. Labels that only the input has come from ones."""
    *terms, output = _terms(at.attrs["equation"])
    others = list(at.inputs)
    term, x = terms.pop(index), others.pop(index)
    dots = _DOTS if _DOTS in output else ""
    target, letters = term if dots else _letters(term), dict.fromkeys(_letters(term))
    shared = "".join(label for label in letters if label in "".join([output, *terms]))
    lone = "".join(label for label in letters if label not in shared)

    dx, held = _contract([output, *terms], dots + shared, dy, *others), dots + shared
    if dots and others:
        held = held if _DOTS in term else shared
        dx = unbroadcast(dx, _contract([term], held, x))
    if not lone:
        return shaped_like(_contract([held], target, dx), x)
    size = dict(zip(_labels(term, at.rank(index)), sizes(at, index), strict=True))
    ones = emit("Fill", vector([size[label] for label in lone]), x.dtype.type(1))
    return shaped_like(_contract([held, lone], target, dx, ones), x)


def _einsum_flops(at: Sizes) -> int:
    *terms, output = _all_labels(at.attrs["equation"], tuple(map(len, at.inputs)))
    found: dict[str | int, int] = {}
    for term, shape in zip(terms, at.inputs, strict=True):
        found |= {a: n for a, n in zip(term, shape, strict=True) if found.get(a, 1) == 1}
    return (len(terms) - 1 + (len(found) > len(output))) * math.prod(found.values())


define(
    "Einsum", "Sums of products of one or two tensors, by an equation such as 'ij,jk->ik'.",
    "inputs:N*T", _infer_einsum, checked(_einsum),
    types={"T": NUMBER}, attrs={"equation": attrs.text()},
    gradient=lambda at, dy: [_input_gradient(at, dy, index) for index in range(len(at.inputs))],
    flops=_einsum_flops, uses_all_cores=True,
)  # fmt: skip
