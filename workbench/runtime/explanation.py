"""What `Session.explain` gives: how a step would run, and why."""

from dataclasses import dataclass

from workbench.graph.graph import Graph
from workbench.passes.lowering import Copy, Placement
from workbench.trace.units import format_bytes

_ROWS_SHOWN = 40


@dataclass(frozen=True)
class Explanation:
    stages: dict[str, Graph]
    """The graph after each pass, in order."""
    placement: dict[str, Placement]
    copies: tuple[Copy, ...]
    source: str
    """The Python that each device runs."""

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
            ]
        )


def _listed(title: str, rows: list[str]) -> list[str]:
    more = [f"... and {len(rows) - _ROWS_SHOWN} more"] * (len(rows) > _ROWS_SHOWN)
    return [f"{title}:", *(f"  {row}" for row in rows[:_ROWS_SHOWN] + more)] if rows else []
