"""A node's form: its attrs and value as text to edit, and what a person typed as those again.

A value is typed as a list, typed into a grid, pasted or generated. No text is ever run.
"""

import ast
import math
import re
import sys
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, Literal

import numpy as np

from workbench.edit.values import value_holder
from workbench.errors import InvalidArgumentError, ResourceExhaustedError
from workbench.ir import dtypes
from workbench.ir.attrs import INTEGERS, REQUIRED, TEXT, Attr
from workbench.ir.dtypes import Array, DType, as_dtype
from workbench.ir.node import Node, producer
from workbench.ir.registry import traits
from workbench.ir.shapes import Shape, as_shape, element_count
from workbench.views.documents.graphs import Field, NodeForm, ValueForm

# These are kept for TensorFlow's sake, and change nothing that a step here computes.
_UNSHOWN = {"grad_a", "grad_b", "grad_x", "grad_y", "use_cudnn_on_gpu", "use_locking", "Truncate"}
_UNSHOWN |= {"container", "shared_name", "debug_name", "allowed_devices", "validate_indices"}
_LONGEST_TEXT = 1000
_UNREADABLE = (SyntaxError, ValueError, TypeError, MemoryError, RecursionError)  # by literal_eval
_UNKNOWN_SHAPE = "unknown"
GENERATORS = ("random", "identity", "range", "zeros", "ones")
MAX_GRID_SIDE = 8
MAX_TYPED_ELEMENTS = 64
"""A larger value is not shown as text, though one may be pasted."""
MAX_TEXT = 100_000
MAX_GENERATED_ELEMENTS = 2**24


def node_form(node: Node, nodes: Mapping[str, Node]) -> NodeForm:
    holder = value_holder(node, nodes)
    unshown = _UNSHOWN | {"value"} | ({"shape"} if holder else set())
    return {
        "node": node.name,
        "id": str(node.id),  # too long for a JavaScript number
        "fields": [
            _field(node, key, attr)
            for key, attr in traits(node.op).attrs.items()
            if key not in unshown and not callable(attr.default)
        ],
        "value": holder and _value_form(holder.attrs["value"]),
    }


def _field(node: Node, key: str, attr: Attr) -> Field:
    value = node.attrs.get(key, attr.default)
    kind: Literal["flag", "choice", "text"] = "text"
    choices, hint = list(attr.choices), attr.hint
    if isinstance(attr.default, bool):
        kind, text = "flag", str(value).lower()
    elif attr.read is as_shape and value is None:
        text = _UNKNOWN_SHAPE
    elif isinstance(value, tuple):
        text = ", ".join("?" if item is None else str(item) for item in value)
    elif type(value) is float:
        text = str(np.float32(value))
    else:
        text = "" if value is REQUIRED else str(value)
    if attr.read is as_dtype:
        choices = dtypes.describe_family(traits(node.op).types.get(key, dtypes.ANY)).split(", ")
    elif attr.read is as_shape:
        hint = "sizes, such as ?, 784; none for a scalar"
    kind = "choice" if choices else kind
    return {"attr": key, "kind": kind, "text": text, "choices": choices, "hint": hint}


def read_field(node: Node, key: str, text: str) -> Any:
    """What was typed, as a value for the attr to check."""
    attr = traits(node.op).attrs.get(key)
    text = text.strip()
    if attr is None or attr.read is as_dtype or attr.hint == TEXT:
        return text
    if attr.read is as_shape:
        return read_shape(node.name, text)
    if isinstance(attr.default, bool):
        return {"true": True, "false": False}.get(text.lower(), text)
    with suppress(*_UNREADABLE):
        if len(text) <= _LONGEST_TEXT:
            return _sizes(text) if attr.hint == INTEGERS else ast.literal_eval(text)
    raise InvalidArgumentError(
        f"Cannot read {text[:40]!r} as the {key} of {node.name!r}. Type {attr.hint or 'a value'}.",
        node=node.name,
    )


def read_shape(name: str, text: str) -> Shape:
    """
    >>> [read_shape("x", text) for text in ("2×1", "(None, 784)", "3", "", "unknown")]
    [(2, 1), (None, 784), (3,), (), None]
    """
    try:
        return None if text.strip() == _UNKNOWN_SHAPE else as_shape(_sizes(text))
    except (ValueError, InvalidArgumentError):
        raise InvalidArgumentError(
            f"{text[:40]!r} is not a shape. Type sizes such as 2, 1, with ? for an unknown one.",
            node=name,
        ) from None


def _sizes(text: str) -> list[int | None]:
    words = re.findall(r"[^\s,×x()\[\]]+", text.replace("scalar", ""))
    if any(re.match(r"0\d", word) for word in words):  # "1,000" is not 1 and 0
        raise ValueError("a size starts with 0")
    sizes = [None if word in ("?", "None") else int(word) for word in words]
    if any(abs(size or 0) >= 2**63 for size in sizes):
        raise ValueError("too large")
    return sizes


# Values.


class CellError(InvalidArgumentError):
    cell: list[int]
    """Its row and column, from 0."""


def _value_form(value: Array) -> ValueForm:
    fits = value.size > 0 and value.ndim <= 2 and max(value.shape, default=1) <= MAX_GRID_SIDE
    return {
        "shape": ", ".join(map(str, value.shape)),
        "cells": [[*map(_cell, row)] for row in np.atleast_2d(value)] if fits else None,
        "text": as_text(value),
        "limit": MAX_GRID_SIDE,
        "generators": list(GENERATORS),
    }


def as_text(value: Array | None) -> str:
    if value is None or value.size > MAX_TYPED_ELEMENTS:
        return ""
    text = np.array2string(value, sys.maxsize, separator=", ", formatter={"all": str})
    return text.replace("\n", "")


def from_text(name: str, text: str, dtype: DType) -> Array:
    """
    >>> from_text("A", "[[3, 2], [-1, 0]]", np.dtype("int8")).tolist()
    [[3, 2], [-1, 0]]
    """
    _check_length(name, text)
    return _in_dtype(name, literal(name, text, "a number, or a list such as [[1], [2]]"), dtype)


def is_grid(cells: list[Any]) -> bool:
    sides = [len(cells), *{len(row) if isinstance(row, list) else 0 for row in cells}]
    return len(sides) == 2 and 0 < min(sides) <= max(sides) <= MAX_GRID_SIDE


def from_cells(name: str, cells: list[list[str]], old: Array) -> Array:
    if not is_grid(cells):
        raise InvalidArgumentError(
            f"A grid has 1 to {MAX_GRID_SIDE} rows, and as many cells in each. Use a generator "
            "for a larger value.",
            node=name,
        )
    matrix = np.empty((len(cells), len(cells[0])), old.dtype)
    for row, column in np.ndindex(matrix.shape):
        try:
            matrix[row, column] = _in_dtype(name, _number(name, str(cells[row][column])), old.dtype)
        except InvalidArgumentError as error:
            fault = CellError(f"Row {row + 1}, column {column + 1}: {error.message}", node=name)
            fault.cell = [row, column]
            raise fault from None
    return _like(old, matrix)


def from_pasted(name: str, text: str, old: Array) -> tuple[Array, str]:
    """The value in a table, a CSV file or a printed array, and a note of what was left out.

    >>> from_pasted("A", "from;a;b\\na;0,5;1\\nb;2;3", np.eye(2))[0].tolist()
    [[0.5, 1.0], [2.0, 3.0]]
    """
    _check_length(name, text)
    cells = _plain_cells(name, text)
    matrix, note = (cells, "") if cells else _matrix(name, text, old)
    return _like(old, _in_dtype(name, matrix, old.dtype)), note


def _plain_cells(name: str, text: str) -> list[list[Any]] | None:
    """A spreadsheet's cells are read as if typed into the grid, unless they need more than that."""
    rows = [line.split("\t") for line in text.splitlines() if line.strip()]
    if "\t" in text and len({*map(len, rows)}) == 1 and rows[0][0].strip():  # else it has labels
        with suppress(InvalidArgumentError):
            return [[_number(name, cell) for cell in row] for row in rows]
    return None


def _matrix(name: str, text: str, old: Array) -> tuple[Array, str]:
    from workbench.formats.matrices import read_typed  # it brings in SciPy

    if dtypes.is_bool(old.dtype):
        text = re.sub(r"(?i)\b(?:(true)|false)\b", lambda word: "1" if word[1] else "0", text)
    try:
        matrix, note = read_typed(text)
    except InvalidArgumentError as error:
        raise InvalidArgumentError(f"Cannot paste into {name!r}. {error}", node=name) from None
    if dtypes.is_integer(old.dtype) and (abs(matrix) >= 2**53).any():
        raise InvalidArgumentError(
            f"Pasting would round these integers. Give {name!r} its value as a list.", node=name
        )
    return matrix, note


def _like(old: Array, matrix: Array) -> Array:
    """A scalar stays one while there is one cell, and a vector while there is one row."""
    if old.ndim == 0 and matrix.size == 1:
        return matrix.reshape(())
    return matrix[0] if old.ndim < 2 and len(matrix) == 1 else matrix


def _check_length(name: str, text: str) -> None:
    if len(text) > MAX_TEXT:
        raise ResourceExhaustedError(
            f"A typed value has at most {MAX_TEXT:,} characters. Make it with wb.constant.",
            node=name,
        )


def generated(
    name: str, generator: str, shape: Shape, dtype: DType, seed: int | None = None
) -> Array:
    """
    >>> generated("A", "range", (2, 2), np.dtype("int32")).tolist()
    [[0, 1], [2, 3]]
    """
    sizes: Any = shape
    if generator not in GENERATORS:
        raise InvalidArgumentError(f"The generators are {', '.join(GENERATORS)}.", node=name)
    if (count := element_count(shape)) is None:
        raise InvalidArgumentError("Give every size of the value, such as 100, 100.", node=name)
    if math.prod(size or 1 for size in sizes) > MAX_GENERATED_ELEMENTS:
        raise ResourceExhaustedError(
            f"A generated value has at most {MAX_GENERATED_ELEMENTS:,} elements. Make a larger "
            "one with wb.constant.",
            node=name,
        )
    if generator == "identity":
        if len(sizes) not in (1, 2):
            raise InvalidArgumentError("An identity has two sizes, such as 100, 100.", node=name)
        if len(sizes) == 1:
            return generated(name, generator, sizes * 2, dtype)
        return np.eye(*sizes, dtype=dtype)
    if generator == "range":
        return _in_dtype(name, np.arange(count).reshape(sizes), dtype)
    return filled(generator, sizes, dtype, seed if seed is None else abs(seed))


def filled(generator: str, shape: Any, dtype: DType, seed: int | None = None) -> Array:
    """With "zeros", "ones" or "random", which gives standard normal numbers, or else digits."""
    if generator != "random":
        return np.full(shape, generator == "ones", dtype)
    random = np.random.default_rng(seed)
    if dtypes.is_inexact(dtype):
        return np.asarray(random.standard_normal(shape), dtype)
    return np.asarray(random.integers(2 if dtypes.is_bool(dtype) else 10, size=shape), dtype)


def _cell(number: Any) -> str:
    return str(number).removesuffix(".0").strip("()")


def _number(name: str, text: str) -> Any:
    """An empty cell is 0."""
    text = text.strip().replace("−", "-")
    _check_length(name, text)
    if text in ("inf", "-inf", "nan", "-0"):
        return float(text)
    return literal(name, text or "0", "a number", int | float | complex)


def literal(name: str, text: str, wanted: str, kinds: Any = object) -> Any:
    with suppress(*_UNREADABLE):
        if isinstance(value := ast.literal_eval(text.strip()), kinds):
            return value
    raise InvalidArgumentError(
        f"Cannot read {text[:40]!r} as a value for {name!r}. Type {wanted}.", node=producer(name)
    )


def _in_dtype(name: str, value: Any, dtype: DType) -> Array:
    what = f"The value for {name!r}"
    try:
        return dtypes.convert(dtypes.as_array(value, what), dtype, what, allow_exact=True)
    except InvalidArgumentError as error:
        problem = error.message.partition(" If that is meant")[0]
        fix = " Change its dtype first." if problem != error.message else ""
        raise InvalidArgumentError(problem + fix, node=name) from None
