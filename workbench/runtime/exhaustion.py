"""After a step has run out of memory: saying what held it, and letting go of what can go.

Steps keep no count of their memory. What was live is worked out afterwards, from the order of the
device's nodes and the shapes that follow from the feeds.
"""

import traceback
from collections.abc import Sequence
from dataclasses import replace

from workbench.base.units import format_bytes
from workbench.ir.node import Node, TensorSpec, edge
from workbench.ir.registry import OPS
from workbench.ir.shapes import Shape
from workbench.ops.variables import VARIABLES, value_spec
from workbench.passes.fed_shapes import with_shapes
from workbench.passes.lowering import Lowering
from workbench.passes.pipeline import lower

_MAX_LISTED = 5
_KEPT = {"Const": "a constant", "_Arg": "a feed"}


def release_frames(error: BaseException | None) -> None:
    """A notebook keeps its last traceback, and that would keep every tensor of the step.

    A frame also keeps its callers, among which is the partition's function with its locals.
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


def largest_live(lowering: Lowering, shapes: Sequence[Shape], failed: Node) -> str:
    """Lines for an error's message. `lowering` has not run, and `shapes` are the feeds'."""
    fed = dict(zip(lowering.request.feeds, shapes, strict=True))
    lowering = replace(lowering, graph=with_shapes(lowering.graph, fed))
    nodes = [node for node in lower(lowering).values() if node.device == failed.device]
    alike = [n for n in nodes if n.op == failed.op and n.origins == failed.origins]
    alike += [n for n in nodes if failed.origins[0] in n.origins]  # clusters depend on shapes
    live = _live_at(nodes, nodes.index(alike[0])) if alike else {}
    for name, home in lowering.homes.items():
        if home == failed.device and name in lowering.graph:
            live[name] = value_spec(lowering.graph[name]), "a variable"
    largest = sorted(live.items(), key=lambda item: -(item[1][0].nbytes or 0))[:_MAX_LISTED]
    lines = [
        f"  {_size(spec):>9}  {lowering.users_name(tensor)!r}: {spec}{role and f', {role}'}"
        for tensor, (spec, role) in largest
    ]
    label = getattr(failed.device, "label", failed.device)
    heading = f"The largest live tensors on {label}:" if lines else f"No tensor is live on {label}."
    advice = "Feed less at a time, or move nodes to another device. The session can go on."
    return "\n".join([heading, *lines, advice])


def _live_at(nodes: Sequence[Node], position: int) -> dict[str, tuple[TensorSpec, str]]:
    """One device's buffers while `nodes[position]` runs. A view counts as what it is a view of."""
    buffer_of: dict[str, str] = {}
    needed: set[str] = set()
    for index, node in enumerate(nodes):
        if OPS[node.op].result == "view":
            buffer_of[node.name] = buffer_of.get(node.data_inputs[0], node.data_inputs[0])
        if index >= position or node.op in ("_Send", "_Retval"):
            needed.update(buffer_of.get(tensor, tensor) for tensor in node.data_inputs)
    live = {}
    for index, node in enumerate(nodes):
        if node.op in VARIABLES or OPS[node.op].writes_variable or node.name in buffer_of:
            continue
        for output, spec in enumerate(node.outputs):
            tensor = edge(node.name, output)
            if index == position:
                live[tensor] = spec, "being made"
            elif node.op in _KEPT or (index < position and tensor in needed):
                live[tensor] = spec, _KEPT.get(node.op, "")
    return live


def _size(spec: TensorSpec) -> str:
    return "?" if spec.nbytes is None else format_bytes(spec.nbytes)
