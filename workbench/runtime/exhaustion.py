"""After a step has run out of memory: saying what held it, and letting go of what can go.

Steps keep no count of their memory. What was live is worked out afterwards, from the device's
instructions and the shapes that follow from the feeds.
"""

import traceback
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from workbench.base.units import format_bytes
from workbench.errors import WorkbenchError
from workbench.ir.node import Node, TensorSpec
from workbench.ir.registry import OPS
from workbench.ops.variables import value_spec
from workbench.passes.fed_shapes import with_shapes
from workbench.passes.lowering import Lowering
from workbench.passes.pipeline import lower
from workbench.runtime.failures import exhausted_at
from workbench.runtime.instructions import Constant, Feed, Fetch, Instruction, Send
from workbench.runtime.programs import write_programs

_MAX_LISTED = 5
_KEPT = {Constant: "a constant", Feed: "a feed"}


def describe_memory(error: WorkbenchError, lowering: Lowering, fed: Sequence[Any] | None) -> None:
    """Add the largest live tensors to the message. `fed` is None for an error in planning."""
    if (node := exhausted_at(error)) is None:
        return
    _release_frames(error)
    with suppress(WorkbenchError, MemoryError):  # the error is worth more than this
        request = lowering.request.renamed(lowering.graph)
        shapes = [
            value.shape if hasattr(value, "shape") else np.shape(value) for value in fed or ()
        ]
        graph = with_shapes(lowering.graph, dict(zip(request.feeds, shapes, strict=False)))
        error.message += f"\n{_largest_live(replace(lowering, graph=graph, request=request), node)}"
        error.args = (error.message,)


def _release_frames(error: BaseException | None) -> None:
    """A notebook keeps its last traceback, and that would keep every tensor of the step.

    A frame also keeps its callers, among which is the program's function with its locals.
    """
    while error is not None:
        for innermost, _ in traceback.walk_tb(error.__traceback__):
            for frame, _ in traceback.walk_stack(innermost):
                try:
                    frame.clear()
                except RuntimeError:  # it is still running, and so are its callers
                    break
                len(frame.f_locals)  # before Python 3.13 this is a copy, which reading refreshes
        error = error.__cause__


def _largest_live(lowering: Lowering, failed: Node) -> str:
    programs = write_programs(lower(lowering), lowering, replay=False).programs
    own = [each for p in programs if p.device == failed.device for each in p.instructions]
    work = [each for each in own if isinstance(each, Instruction)]
    nodes = [each.node for each in work]
    alike = [n for n in nodes if n.op == failed.op and n.origins == failed.origins]
    alike += [n for n in nodes if failed.origins[0] in n.origins]  # clusters depend on shapes
    live = _live_at(work, nodes.index(alike[0])) if alike else {}
    for name, home in lowering.homes.items():
        if home == failed.device and name in lowering.graph:
            live[name] = value_spec(lowering.graph[name]), "a variable"
    largest = sorted(live.items(), key=lambda item: -(item[1][0].nbytes or 0))[:_MAX_LISTED]
    lines = [
        f"  {_size(spec):>9}  {lowering.log.users_name(tensor)!r}: {spec}{role and f', {role}'}"
        for tensor, (spec, role) in largest
    ]
    label = getattr(failed.device, "label", failed.device)
    heading = f"The largest live tensors on {label}:" if lines else f"No tensor is live on {label}."
    advice = "Feed less at a time, or move nodes to another device. The session can go on."
    return "\n".join([heading, *lines, advice])


def _live_at(work: Sequence[Instruction], position: int) -> dict[str, tuple[TensorSpec, str]]:
    """One device's buffers while `work[position]` runs. A view counts as what it is a view of."""
    buffer_of: dict[str, str] = {}
    needed: set[str] = set()
    for index, each in enumerate(work):
        if OPS[each.node.op].result == "view":
            source = each.node.data_inputs[0]
            buffer_of[each.node.name] = buffer_of.get(source, source)
        if index >= position or isinstance(each, Send | Fetch):
            needed.update(buffer_of.get(tensor, tensor) for tensor in each.inputs)
    live = {}
    for index, each in enumerate(work):
        op, role = OPS[each.node.op], _KEPT.get(type(each), "")
        if op.is_variable or op.writes_variable or each.node.name in buffer_of:
            continue
        for tensor, spec in zip(each.outputs, each.node.outputs, strict=True):
            if index == position:
                live[tensor] = spec, "being made"
            elif role or (index < position and tensor in needed):
                live[tensor] = spec, role
    return live


def _size(spec: TensorSpec) -> str:
    return "?" if spec.nbytes is None else format_bytes(spec.nbytes)
