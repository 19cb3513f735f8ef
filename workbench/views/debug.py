"""A debugger's frame as a document."""

from typing import TYPE_CHECKING

import numpy as np

from workbench.ir.dtypes import Array
from workbench.views.documents.controls import DebugFrame
from workbench.views.graph import source_text

if TYPE_CHECKING:
    from workbench.runtime.debugging.frame import Frame

MAX_TENSORS = 8
"""Of a node's inputs, and of its outputs."""


def frame_document(frame: "Frame") -> DebugFrame:
    """It only names its tensors, since most of them belong to two frames or more."""
    shown = shown_tensors(frame)
    return {
        "node": frame.node,
        "op": frame.op,
        "device": frame.device.label,
        "source": source_text(*frame.source) if frame.source else None,
        "inputs": [name for name in frame.inputs if name in shown],
        "outputs": [name for name in frame.outputs if name in shown],
        "omitted": len(frame.inputs) + len(frame.outputs) - len(shown),
        "reason": frame.reason,
        "cause": frame.cause,
        "marks": _marks(frame, shown),
    }


def shown_tensors(frame: "Frame") -> dict[str, Array]:
    return dict([*frame.inputs.items()][:MAX_TENSORS] + [*frame.outputs.items()][:MAX_TENSORS])


def _marks(frame: "Frame", shown: dict[str, Array]) -> list[tuple[str, int]]:
    """The elements that went into the first NaN, each by its position in its flattened tensor."""
    if frame.flaw is None or not frame.flaw.broadcasts:
        return []
    marks = []
    for name, value in shown.items():
        index = frame.flaw.position[len(frame.flaw.position) - value.ndim :]
        broadcast = [min(i, size - 1) for i, size in zip(index, value.shape, strict=True)]
        marks.append((name, int(np.ravel_multi_index(broadcast, value.shape)) if index else 0))
    return marks
