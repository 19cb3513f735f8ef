"""`Session.suggest_placement`: asking the model for a quick placement, and making the case for it.

`search` knows units and devices only by number. `_Problem` translates between those and the
model's nodes, times each layout with the model, and puts the reasons for the best into words.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from workbench.analysis.prediction.predictor import Predictor
from workbench.analysis.prediction.result import Prediction
from workbench.analysis.prediction.search import (
    HOST,
    Layout,
    Space,
    Transfer,
    islands,
    off_the_host,
    search,
)
from workbench.base.units import format_bytes, format_factor, format_ns, listed
from workbench.edit.draft import Draft
from workbench.errors import FailedPreconditionError
from workbench.graph.graph import Graph
from workbench.graph.history import history_of
from workbench.ir.device_names import DeviceInfo
from workbench.ir.node import producer
from workbench.ir.walks import ancestors

MAX_GROUPS = 12
# A simulation's time grows with the step's nodes, so this bounds a search to some seconds.
_NODES_SIMULATED = 30_000
_FEWEST_SIMULATIONS, _MAX_SIMULATIONS = 8, 1024
_NEGLIGIBLE = 0.01  # of a step: no node is moved to save less
_MINOR = "It is a small part of the step, and the search found no better place for it."


class Group(NamedTuple):
    """Connected nodes that the suggestion puts on one device."""

    nodes: tuple[str, ...]
    device: DeviceInfo
    reason: str


@dataclass(frozen=True, eq=False, repr=False)
class Suggestion(Mapping[str, str]):
    """A mapping from node names to devices, which `predict(placement=...)` takes as it is."""

    placement: dict[str, str]
    """Left out are unplaced constants and feeds, which follow their readers, and what is folded."""
    moves: dict[str, str]
    """The part of `placement` that differs from where the nodes run now."""
    prediction: Prediction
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
        shown = self.groups[:MAX_GROUPS]
        groups = [f"  {device.label}: {listed(nodes)}. {reason}" for nodes, device, reason in shown]
        if len(self.groups) > MAX_GROUPS:
            groups.append(f"  ... and {len(self.groups) - MAX_GROUPS:,} more groups")
        others = ", ".join(f"{name} {format_ns(ns)}" for name, ns in self.alternatives.items())
        return "\n".join([self.headline, *groups, f"Predicted: {others}.", self.method])

    def _repr_html_(self) -> str:
        from workbench.views.prediction import suggestion_html

        return suggestion_html(self)


def suggest(
    model: Predictor, graph: Graph, progress: Callable[[float], None] = lambda share: None
) -> Suggestion:
    """`graph` is the one that the suggestion will edit, of which the model has a copy.

    `progress` is told of each simulation, and can end the search by raising.
    """
    return _Problem(model, graph).solve(progress)


class _Problem:
    def __init__(self, model: Predictor, graph: Graph) -> None:
        request, nodes = model.request, graph.store.snapshot()
        roots = [name.removeprefix("^") for name in (*request.fetches, *request.targets)]
        needed = ancestors(nodes, roots, request.feeds)
        step = [node for name, node in nodes.items() if name in needed]
        affordable = _NODES_SIMULATED // max(len(step), 1)
        self.budget = min(max(affordable, _FEWEST_SIMULATIONS), _MAX_SIMULATIONS)
        self.model, self.graph, self.devices = model, graph, model.devices
        self.launches = [model.launch_ns(device) for device in self.devices]
        self.units = [choice.nodes for choice in model.choices]
        number = {device: index for index, device in enumerate(self.devices)}
        unit_of = {name: unit for unit, names in enumerate(self.units) for name in names}
        self.current = tuple(number[model.current[names[0]]] for names in self.units)
        self.now = self.placement(self.current)

        # Unplaced nodes that would not stay put if others moved, such as variables.
        self.followers = {
            node.name
            for node in step
            if node.name in unit_of and not node.device
            if not node.data_inputs or self.current[unit_of[node.name]] != 0
        }

        # The tensors that a placement can make cross, each with its producer and its readers.
        self.tensors: dict[str, tuple[int, list[int]]] = {}
        fed = set(request.feeds)
        reads = [(tensor, HOST) for tensor in request.fetches if not tensor.startswith("^")]
        reads += [(t, unit_of[n.name]) for n in step if n.name in unit_of for t in n.data_inputs]
        inputs: defaultdict[int, dict[int, None]] = defaultdict(dict)
        for tensor, reader in reads:
            maker = unit_of.get(producer(tensor), reader)  # an unplaced constant follows its reader
            if maker != reader:
                inputs[reader][maker] = None
            if (source := HOST if tensor in fed else maker) != reader:
                self.tensors.setdefault(tensor, (source, []))[1].append(reader)
        self.space = Space(
            [[number[device] for device in choice.devices] for choice in model.choices],
            [list(inputs[unit]) for unit in range(len(self.units))],
        )

    def solve(self, progress: Callable[[float], None]) -> Suggestion:
        everything = range(len(self.units))
        on_host = self.space.moved(self.current, everything, 0)
        obvious = {"as it is": self.current} | {
            f"all on {device.label}": self.space.moved(on_host, everything, number)
            for number, device in enumerate(self.devices)
        }
        starts = list(obvious.values())
        if self.space.size > self.budget:
            others = range(1, len(self.devices))
            starts += [self.space.moved(on_host, self.cut(other), other) for other in others]
        simulated, planned = 0, min(self.budget, self.space.size)

        def time(layout: Layout) -> float:
            nonlocal simulated
            progress(min(simulated / planned, 1))
            simulated += 1
            return self.model.step_ns(self.requests(layout))

        times = search(self.space, time, starts, self.budget)
        good_enough = min(times.values()) * (1 + _NEGLIGIBLE)
        best = min(
            (layout for layout, ns in times.items() if ns <= good_enough),
            key=lambda layout: (len(self.moves(layout)), times[layout]),
        )
        prediction = self.model.predict(requests := self.requests(best))
        shown = prediction.placement.keys() | requests.keys()  # not what a pass removes
        return Suggestion(
            {name: device for name, device in self.placement(best).items() if name in shown},
            self.moves(best),
            prediction,
            times[self.current],
            {name: times[layout] for name, layout in obvious.items()},
            self.groups(best, times, shown),
            len(times),
            len(times) == self.space.size,
            _graph=self.graph,
            _requests=requests,
        )

    def placement(self, layout: Layout) -> dict[str, str]:
        names = [device.short_name for device in self.devices]
        return {n: names[at] for nodes, at in zip(self.units, layout, strict=True) for n in nodes}

    def moves(self, layout: Layout) -> dict[str, str]:
        return {n: device for n, device in self.placement(layout).items() if device != self.now[n]}

    def requests(self, layout: Layout) -> dict[str, str]:
        """The fewest device requests that give `layout`: a request keeps passes off its node."""
        moves = self.moves(layout)
        placement = self.placement(layout) if moves else {}
        return {n: device for n, device in placement.items() if n in moves or n in self.followers}

    def work_ns(self, units: Iterable[int], device: int) -> float:
        """The time of the units' ops. On a GPU, none takes less than its launch."""
        on, launch = self.devices[device], self.launches[device]
        times = (self.model.op_ns(name, on) for unit in units for name in self.units[unit])
        return sum(max(ns, launch) for ns in times if ns)

    def cut(self, other: int) -> list[int]:
        """The units that would gain by leaving the host for `other`, if nothing overlapped."""
        host, device, model = self.devices[0], self.devices[other], self.model
        costs = [
            (self.work_ns([unit], 0), self.work_ns([unit], other) if other in able else math.inf)
            for unit, able in enumerate(self.space.options)
        ]
        transfers = []
        for tensor, ends in self.tensors.items():
            size = model.nbytes(tensor)
            there, back = model.copy_ns(size, host, device), model.copy_ns(size, device, host)
            transfers.append(Transfer(*ends, there, back))
        return off_the_host(costs, transfers)

    def groups(
        self, best: Layout, times: dict[Layout, float], shown: set[str]
    ) -> tuple[Group, ...]:
        pieces = [
            units
            for island in islands(self.space, best)
            if (units := [unit for unit in sorted(island) if shown.intersection(self.units[unit])])
        ]
        pieces.sort(key=lambda units: -self.work_ns(units, 0))
        return tuple(
            Group(
                tuple(name for unit in units for name in self.units[unit]),
                self.devices[best[units[0]]],
                self.reason(units, best, times) if rank < MAX_GROUPS else _MINOR,
            )
            for rank, units in enumerate(pieces)
        )

    def reason(self, units: list[int], best: Layout, times: dict[Layout, float]) -> str:
        """Set the choice against the best thing that could have been done with these units."""
        here = best[units[0]]
        rivals = {
            rival: device
            for device in range(len(self.devices))
            if (rival := self.space.moved(best, units, device)) != best
        }
        if not rivals:
            return "No other device can run this."
        for rival in rivals.keys() - times.keys():
            times[rival] = self.model.step_ns(self.requests(rival))
        rival = min(rivals, key=times.__getitem__)
        movable = [unit for unit in units if rival[unit] != here]
        ours, theirs = self.work_ns(movable, here), self.work_ns(movable, rivals[rival])
        label, step = self.devices[rivals[rival]].label, format_ns(times[rival])
        work = f"The work takes {format_ns(ours)} here and {format_ns(theirs)} on {label}"
        if times[rival] <= times[best] * (1 + _NEGLIGIBLE):
            return f"{work}. The step would take about as long either way."
        added = self.copied(rival) - self.copied(best)
        if theirs - ours >= (times[rival] - times[best]) / 2:
            why = f". The saving pays for copying {format_bytes(-added)}" if added < 0 else ""
        elif added > 0:
            why = f", {'but' if theirs < ours else 'and'} moving it would copy "
            why += f"{format_bytes(added)} more"
        else:
            why = ", and here it runs while other work does"
        return f"{work}{why}. If it ran there, a step would take {step}."

    def copied(self, layout: Layout) -> int:
        """The bytes that cross between devices in a step."""
        at = (*layout, 0)  # so that HOST, which is -1, finds the host
        lying = {tensor: self.devices.index(gpu) for tensor, gpu in self.model.fed_on.items()}
        return sum(
            self.model.nbytes(tensor)
            * len({at[unit] for unit in readers} - {lying.get(tensor, at[source])})
            for tensor, (source, readers) in self.tensors.items()
        )
