"""What `Session.explain` gives: how a step would run, and why."""

from dataclasses import dataclass
from typing import Any

from workbench.base.units import format_bytes
from workbench.graph.graph import Graph, graph_of
from workbench.ir.device_names import DeviceInfo
from workbench.ir.function import Function
from workbench.ir.node import predecessors
from workbench.ir.shapes import is_known
from workbench.jit.inspection import ClusterCode
from workbench.passes.lowering import Change, Copy, Lowering, Placement, ScopedBuffer
from workbench.passes.variables import order_state
from workbench.runtime.codegen import Source
from workbench.runtime.instructions import listing
from workbench.runtime.programs import write_programs
from workbench.runtime.resources import Resources

_ROWS_SHOWN = 40


@dataclass(frozen=True)
class Explanation:
    stages: dict[str, Graph]
    """The graph after each pass, in order."""
    placement: dict[str, Placement]
    copies: tuple[Copy, ...]
    instructions: str
    """Each device's program: what it feeds, calls, launches, sends, receives, frees and fetches."""
    source: str
    """The same, as the Python that each device runs."""
    changes: tuple[Change, ...]
    """What each pass did, and why."""
    clusters: tuple[ClusterCode, ...]
    unclustered: dict[str, str]
    """With the JIT on, why each other node is in no cluster."""
    scoped_buffers: tuple[ScopedBuffer, ...]

    def __repr__(self) -> str:
        stages = ", ".join(f"{name} {len(graph)}" for name, graph in self.stages.items())
        rows = [f"{name} on {p.device.label}: {p.reason}" for name, p in self.placement.items()]
        copies = [
            f"{copy.tensor} from {copy.source.label} to {copy.destination.label}"
            + ("" if copy.nbytes is None else f", {format_bytes(copy.nbytes)}")
            for copy in self.copies
        ]
        return "\n".join(
            [
                f"Nodes after each pass: {stages}",
                *_listed("Placement", rows),
                *_listed("Copies", copies),
                *_listed("Changes", [_described(change) for change in self.changes]),
                *_listed(
                    "Not in a cluster", [f"{n}: {why}" for n, why in self.unclustered.items()]
                ),
            ]
        )


def explain(lowering: Lowering, resources: Resources) -> Explanation:
    log = lowering.log
    written = write_programs(log.result, lowering)
    return Explanation(
        {name: graph_of(stage.values()) for name, stage in log.stages.items()},
        _placement(lowering),
        tuple(log.copies),
        listing(written.programs, log.users_name),
        "\n\n".join(Source(program, log.users_name).text for program in written.programs),
        (*log.changes, *written.changes(lowering)),
        tuple(_code(cluster, resources) for cluster in log.clusters),
        log.unclustered,
        tuple(log.scoped_buffers),
    )


def _placement(lowering: Lowering) -> dict[str, Placement]:
    """A node that a pass removed before placing is shown with the nodes that used to read it."""
    placement, needed = dict(lowering.log.placement), lowering.log.after(order_state)
    near: dict[str, DeviceInfo] = {}
    for name, node in reversed([*needed.items()]):
        if name not in placement and name in lowering.graph:
            stage = next(stage for stage, nodes in lowering.log.stages.items() if name not in nodes)
            reason = f"it does not run, because the pass {stage!r} made it unnecessary"
            placement[name] = Placement(node.device, near.get(name, lowering.host), reason)
        if name in placement:
            near |= dict.fromkeys(predecessors(node), placement[name].device)
    return {name: placement[name] for name in (*needed, *placement) if name in placement}


def _code(cluster: Function, resources: Resources) -> ClusterCode:
    shapes: Any = tuple(node.outputs[0].shape for node in cluster.parameters)
    if not all(map(is_known, shapes)):
        shapes = resources.clusters[cluster].last_shapes if cluster in resources.clusters else None
    members = (node for node in cluster.nodes if node.op != "Const")
    nodes = tuple(dict.fromkeys(name for node in members for name in node.origins))
    return ClusterCode(cluster.name, nodes, shapes, cluster, resources.threads)


def _described(change: Change) -> str:
    nodes = ", ".join(change.nodes[:4]) + ", ..." * (len(change.nodes) > 4)
    return f"{change.stage}: {nodes} → {change.result}. {change.reason}"


def _listed(title: str, rows: list[str]) -> list[str]:
    more = [f"... and {len(rows) - _ROWS_SHOWN} more"] * (len(rows) > _ROWS_SHOWN)
    return [f"{title}:", *(f"  {row}" for row in rows[:_ROWS_SHOWN] + more)] if rows else []
