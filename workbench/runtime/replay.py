"""A stretch of kernels that is captured in its first step, and replayed in every later one.

The planned buffers belong to the replay alone. A step copies its inputs in and its results out, so
nothing that a variable, a copy stream or the caller holds is ever written over.
"""

import math
import threading
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

from workbench.devices.device import Gpu
from workbench.ir.dtypes import DType
from workbench.ir.node import TensorSpec
from workbench.ir.registry import Compute
from workbench.runtime.one_by_one import run_scheduled, schedule
from workbench.runtime.stretches import Stretch, kernel_inputs

_ALIGNMENT = 16  # bytes: what a generated kernel's wide loads need


class _Place(NamedTuple):
    """Where a result lies in the block of its dtype. One copy takes a whole block out."""

    dtype: DType
    elements: slice
    shape: tuple[int, ...]


class _Captured(NamedTuple):
    graph: Callable[[], object]
    inputs: list[tuple[int, Any]]
    """The planned buffer of each input that is no constant, by position."""
    blocks: dict[DType, Any]


class Replay:
    """The kernel of a stretch. `kernels` has those of its nodes, by name."""

    def __init__(self, stretch: Stretch, kernels: Mapping[str, Compute], gpu: Gpu) -> None:
        self._stretch, self._gpu = stretch, gpu
        self._calls = schedule((n, kernels[n.name], kernel_inputs(n)) for n in stretch.nodes)
        self._places, self._lengths = _pack(list(stretch.outputs.values()))
        self._captured: _Captured | None = None
        # Steps share the GPU's one stream, so it is enough that their launches do not interleave.
        self._lock = threading.Lock()

    def __call__(self, *inputs: Any) -> Any:
        with self._lock:
            if (captured := self._captured) is None:
                captured = self._captured = self._run_and_capture(inputs)
            else:
                for index, buffer in captured.inputs:
                    buffer[...] = inputs[index]
                captured.graph()
            blocks = {dtype: block.copy() for dtype, block in captured.blocks.items()}
        results = _views(blocks, self._places)
        return results[0] if len(results) == 1 else tuple(results)

    def _run_and_capture(self, inputs: Sequence[Any]) -> _Captured:
        stretch, xp = self._stretch, self._gpu.xp
        given, planned = dict(zip(stretch.inputs, inputs, strict=True)), []
        for index, (tensor, spec) in enumerate(stretch.inputs.items()):
            if tensor not in stretch.constants:
                buffer = given[tensor] = xp.empty(spec.shape, spec.dtype)
                buffer[...] = inputs[index]
                planned.append((index, buffer))
        blocks = {dtype: xp.empty((length,), dtype) for dtype, length in self._lengths.items()}
        targets = dict(zip(stretch.outputs, _views(blocks, self._places), strict=True))
        work = partial(run_scheduled, self._calls, given, targets)
        work()  # gives this step's results, and compiles the kernels, which a capture must not
        return _Captured(self._gpu.capture(work), planned, blocks)


def _pack(specs: Sequence[TensorSpec]) -> tuple[list[_Place], dict[DType, int]]:
    """Each result's place, and each block's length."""
    places, lengths = [], defaultdict[DType, int](int)
    for dtype, known in specs:
        shape = tuple(size or 0 for size in known or ())
        start, size = lengths[dtype], math.prod(shape)
        places.append(_Place(dtype, slice(start, start + size), shape))
        lengths[dtype] += size + -size % (_ALIGNMENT // dtype.itemsize)
    return places, dict(lengths)


def _views(blocks: Mapping[DType, Any], places: Sequence[_Place]) -> list[Any]:
    return [blocks[dtype][elements].reshape(shape) for dtype, elements, shape in places]
