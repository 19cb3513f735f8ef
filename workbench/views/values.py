"""Fetched values as a document: the latest of each, and a few numbers from every step."""

import math
from collections import deque
from collections.abc import Mapping, Sequence
from itertools import islice
from typing import Any

import numpy as np

from workbench.graph.tensor import Tensor, edge_of, identity_of
from workbench.ir.dtypes import Array, is_complex
from workbench.ir.node import producer
from workbench.views.documents import VERSION
from workbench.views.documents.controls import Value, ValuesDocument
from workbench.views.graph import shape_text

_STEPS_KEPT = 1000
_SCALAR_STEPS_KEPT = 10_000  # a loss curve is wanted from its beginning
_MAX_PLOTS = 12
_MAX_LINES = 6
_CORNER = (6, 4)  # rows and columns shown
_CELLS_KEPT = 4800  # for the step slider: 200 steps of a full corner


class ValueHistory:
    """It keeps only the latest arrays, so its size does not grow with the length of a run."""

    def __init__(self) -> None:
        self.latest: dict[str, Array] = {}
        self._points: dict[str, deque[tuple[int, list[float]]]] = {}
        self._frames: dict[str, deque[str]] = {}  # the corner at each of the latest steps
        self._tensors: dict[str, Tensor] = {}  # whose values those are

    def follow_renames(self) -> bool:
        """Whether any name changed. A removed node's value stays, unless its name is needed."""
        moves = {old: edge_of(t) for old, t in self._tensors.items() if edge_of(t) != old}
        kept = [t for t in self.latest if t in moves or t not in moves.values()]
        self.latest = {moves.get(t, t): self.latest[t] for t in kept}
        self._points = {moves.get(t, t): self._points[t] for t in kept if t in self._points}
        self._frames = {moves.get(t, t): self._frames[t] for t in kept if t in self._frames}
        self._tensors = {moves.get(t, t): self._tensors[t] for t in kept if t in self._tensors}
        return bool(moves)

    def record_outputs(self, step: int, tensors: Sequence[Tensor], values: Sequence[Any]) -> None:
        """`record`, for a graph's tensors. A curve goes on only while its node is the same."""
        self.follow_renames()
        now = {edge_of(tensor): tensor for tensor in tensors}
        for name, tensor in self._tensors.items():
            if name in now and identity_of(now[name])[0] != identity_of(tensor)[0]:
                self._points.pop(name, None)
        self._tensors = now
        self.record(step, dict(zip(now, values, strict=True)))

    def record(self, step: int, values: Mapping[str, Any]) -> None:
        """Add a step. A tensor that it did not fetch is forgotten."""
        arrays = {tensor: np.asarray(value) for tensor, value in values.items()}
        points, frames = {}, {}
        for tensor, array in islice(arrays.items(), _MAX_PLOTS):
            before = self.latest[tensor] if tensor in self._points else None
            continues = before is not None and _line_names(before) == _line_names(array)
            kept = _SCALAR_STEPS_KEPT if array.size == 1 else _STEPS_KEPT
            points[tensor] = self._points[tensor] if continues else deque(maxlen=kept)
            points[tensor].append((step, _plotted(array)))
            if before is not None and (before.shape, before.dtype) == (array.shape, array.dtype):
                frames[tensor] = self._frames[tensor]
            else:
                room = kept if array.size <= 1 else _CELLS_KEPT // _corner(array).size
                frames[tensor] = deque(maxlen=min(room, kept))
            frames[tensor].append("\n".join(map(" ".join, _cells(array))))
        self.latest, self._points, self._frames = arrays, points, frames

    def document(self, *, brief: bool = False) -> ValuesDocument:
        """With `brief`, for a run in progress, the cells of earlier steps are left out."""
        values = [self._describe(*item, brief) for item in self.latest.items()]
        return ValuesDocument(version=VERSION, values=values)

    def _describe(self, tensor: str, array: Array, brief: bool) -> Value:
        points = self._points.get(tensor, ())
        return {
            "tensor": tensor,
            "node": producer(tensor),
            "type": f"{array.dtype} {shape_text(array.shape)}",
            "cells": _cells(array),
            "clipped": _corner(array).size < array.size,
            "frames": [] if brief else list(self._frames.get(tensor, ())),
            "steps": [step for step, _ in points],
            "series": [
                {"name": name, "points": [finite(numbers[line]) for _, numbers in points]}
                for line, name in enumerate(_line_names(array))
            ],
        }


def number_text(number: complex, digits: int) -> str:
    """
    >>> number_text(2 / 3, 4), number_text(123456789, 4), number_text(1j, 4), number_text(True, 4)
    ('0.6667', '123456789', '0+1j', 'True')
    """
    return str(number) if isinstance(number, int) else f"{number:.{digits}g}"


def finite(number: float) -> float | None:
    """JSON has no NaN or infinity."""
    return number if math.isfinite(number) else None


def _corner(array: Array) -> Array:
    """The first rows and columns, with all axes but the last taken as rows."""
    if array.ndim < 2:
        return array.reshape(-1, 1)[: _CORNER[0]]
    first = array[(*[slice(_CORNER[0])] * (array.ndim - 1), slice(_CORNER[1]))]  # copy little
    return first.reshape(math.prod(first.shape[:-1]), first.shape[-1])[: _CORNER[0]]


def _cells(array: Array) -> list[list[str]]:
    digits = 7 if array.size == 1 else 4
    return [[number_text(cell, digits) for cell in row] for row in _corner(array).tolist()]


def _line_names(array: Array) -> list[str]:
    if array.size > _MAX_LINES:
        names = ["max", "mean", "min"]
    else:
        names = [str(list(index)) for index in np.ndindex(array.shape)]
    return [f"|{name}|" for name in names] if is_complex(array.dtype) else names


def _plotted(array: Array) -> list[float]:
    """Each element of a small array, or the range and mean of a large one."""
    with np.errstate(all="ignore"):
        real = np.abs(array) if is_complex(array.dtype) else array
        if real.size <= _MAX_LINES:
            return [float(element) for element in real.flat]
        return [float(real.max()), float(real.mean(dtype=np.float64)), float(real.min())]
