"""What `Session.suggest_placement` gives: a placement, and the case for it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from workbench.base.units import format_factor, format_ns
from workbench.edit.draft import Draft
from workbench.edit.history import history_of
from workbench.errors import FailedPreconditionError
from workbench.graph.graph import Graph
from workbench.ir.device_names import DeviceInfo

if TYPE_CHECKING:
    from workbench.analysis.prediction.result import Prediction

_NAMES_SHOWN = 4
MAX_GROUPS = 12


class Group(NamedTuple):
    """Connected nodes that the suggestion puts on one device."""

    nodes: tuple[str, ...]
    device: DeviceInfo
    reason: str

    @property
    def _names(self) -> str:
        more = len(self.nodes) - _NAMES_SHOWN
        return ", ".join(self.nodes[:_NAMES_SHOWN]) + (f" and {more:,} more" if more > 0 else "")


@dataclass(frozen=True, eq=False, repr=False)
class Suggestion(Mapping[str, str]):
    """A mapping from node names to devices, which `predict(placement=...)` takes as it is."""

    placement: dict[str, str]
    """Left out are unplaced constants and feeds, which follow their readers, and what is folded."""
    moves: dict[str, str]
    """The part of `placement` that differs from where the nodes run now."""
    prediction: "Prediction"
    current_ns: float
    """The predicted time of a step as the graph is placed now."""
    alternatives: dict[str, float]
    """The predicted times of the obvious placements, by what they are called."""
    groups: tuple[Group, ...]
    """Those with the most work come first."""
    tried: int
    exhaustive: bool
    """Whether every placement was tried."""
    _graph: Graph = field(kw_only=True)
    _requests: dict[str, str] = field(kw_only=True)

    @property
    def step_ns(self) -> float:
        return self.prediction.step_ns

    @property
    def speedup(self) -> float:
        return self.current_ns / self.step_ns if self.step_ns else 1.0

    @property
    def reasons(self) -> dict[str, str]:
        """Why each node is where it is."""
        return {name: group.reason for group in self.groups for name in group.nodes}

    @property
    def headline(self) -> str:
        time, gpu = format_ns(self.step_ns), self.prediction.gpu
        if gpu is not None:
            is_used = any(device.type == "GPU" for device in self.prediction.devices)
            time += f" {'with' if is_used else 'without'} the {gpu.name}"
        if not self.moves:
            return f"Leave every node where it is: a step is predicted to take {time}."
        return (
            f"Move {len(self.moves):,} node{'s' * (len(self.moves) > 1)}: a step is predicted to "
            f"take {time}, down from {format_ns(self.current_ns)} "
            f"({format_factor(self.speedup)} as fast)."
        )

    @property
    def method(self) -> str:
        if not self.exhaustive:
            return f"{self.tried:,} placements were simulated. A quicker one may exist."
        if self.tried > 1:
            return f"All {self.tried:,} placements were simulated."
        hint = " Pass gpu='T4', 'A100' or 'H100' to plan for a GPU that is not here."
        return "No node has another device to go to." + hint * (self.prediction.gpu is None)

    def apply(self) -> None:
        """Place the graph's nodes so. In a Workbench, one Undo takes all of it back."""
        if gone := [name for name in self.placement if name not in self._graph]:
            raise FailedPreconditionError(
                f"{gone[0]!r} is no longer in the graph, so nothing was moved. Ask for a new "
                "suggestion."
            )

        def place(draft: Draft) -> None:
            for name, device in self._requests.items():
                draft.place([name], device)

        if self.moves:
            history_of(self._graph).edit(self._graph, "the suggested placement", place)

    def __getitem__(self, name: str) -> str:
        return self.placement[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.placement)

    def __len__(self) -> int:
        return len(self.placement)

    def __repr__(self) -> str:
        groups = [f"  {g.device.label}: {g._names}. {g.reason}" for g in self.groups[:MAX_GROUPS]]
        if len(self.groups) > MAX_GROUPS:
            groups.append(f"  ... and {len(self.groups) - MAX_GROUPS:,} more groups")
        others = ", ".join(f"{name} {format_ns(ns)}" for name, ns in self.alternatives.items())
        return "\n".join([self.headline, *groups, f"Predicted: {others}.", self.method])

    def _repr_html_(self) -> str:
        from workbench.views.prediction import suggestion_html

        return suggestion_html(self)
