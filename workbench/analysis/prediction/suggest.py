"""Asking the model for a quick placement, and putting its reasons into words."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any

from workbench.analysis.prediction.cut import HOST, Flow, off_the_host
from workbench.analysis.prediction.model import Model
from workbench.analysis.prediction.search import Layout, Space, islands, search
from workbench.analysis.prediction.suggestion import MAX_GROUPS, Group, Suggestion
from workbench.api.session import _as_dict
from workbench.base.units import format_bytes, format_ns
from workbench.graph.graph import Graph
from workbench.ir.node import Node, producer
from workbench.ir.walks import ancestors

if TYPE_CHECKING:
    from workbench.api.session import Session

# A simulation's time grows with the step's nodes, so this bounds a search to some seconds.
_NODES_SIMULATED = 30_000
_FEWEST_SIMULATIONS, _MAX_SIMULATIONS = 8, 1024
_NEGLIGIBLE = 0.01  # of a step: no node is moved to save less
_MINOR = "It is a small part of the step, and the search found no better place for it."


def suggest_placement(
    session: "Session",
    fetches: Any,
    feeds: Mapping[Any, Any] | None,
    targets: Any = (),
    gpu: Any = None,
    progress: Callable[[float], None] = lambda share: None,
) -> Suggestion:
    """`progress` is told of each simulation, and can end the search by raising."""
    model = Model(session, fetches, feeds, targets=targets, gpu=gpu)
    request = session._request(fetches, list(_as_dict(feeds)), targets)
    nodes = session.graph.store.snapshot()
    roots = [name.removeprefix("^") for name in (*request.fetches, *request.targets)]
    needed = ancestors(nodes, roots, request.feeds)
    step = [node for name, node in nodes.items() if name in needed]
    problem = _Problem(model, step, request.feeds, request.fetches)
    affordable = _NODES_SIMULATED // max(len(step), 1)
    budget = min(max(affordable, _FEWEST_SIMULATIONS), _MAX_SIMULATIONS)
    return problem.solve(session.graph, budget, progress)


class _Problem:
    """The model's choices as the search knows them: units and devices go by their numbers."""

    def __init__(
        self, model: Model, step: list[Node], feeds: Iterable[str], fetches: Iterable[str]
    ) -> None:
        self.model, self.devices = model, model.devices
        self.launches = [model._prices({}).overheads(device).launch for device in self.devices]
        self.units = [choice.nodes for choice in model.choices]
        number = {device: index for index, device in enumerate(self.devices)}
        unit_of = {name: unit for unit, names in enumerate(self.units) for name in names}
        self.current = tuple(number[model.current[names[0]]] for names in self.units)

        # Unplaced nodes that would not stay put if others moved, such as variables.
        self.followers = {
            node.name
            for node in step
            if node.name in unit_of and not node.device
            if not node.data_inputs or self.current[unit_of[node.name]] != 0
        }

        # The tensors that a placement can make cross, each with its producer and its readers.
        self.tensors: dict[str, tuple[int, list[int]]] = {}
        fed = set(feeds)
        reads = [(tensor, HOST) for tensor in fetches if not tensor.startswith("^")]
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

    def solve(self, graph: Graph, budget: int, progress: Callable[[float], None]) -> Suggestion:
        everything = range(len(self.units))
        on_host = self.space.moved(self.current, everything, 0)
        obvious = {"as it is": self.current} | {
            f"all on {device.label}": self.space.moved(on_host, everything, number)
            for number, device in enumerate(self.devices)
        }
        starts = list(obvious.values())
        if self.space.size > budget:
            others = range(1, len(self.devices))
            starts += [self.space.moved(on_host, self.cut(other), other) for other in others]
        simulated, planned = 0, min(budget, self.space.size)

        def time(layout: Layout) -> float:
            nonlocal simulated
            progress(min(simulated / planned, 1))
            simulated += 1
            return self.model.step_ns(self.requests(layout))

        times = search(self.space, time, starts, budget)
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
            _graph=graph,
            _requests=requests,
        )

    def placement(self, layout: Layout) -> dict[str, str]:
        names = [device.short_name for device in self.devices]
        return {n: names[at] for nodes, at in zip(self.units, layout, strict=True) for n in nodes}

    def moves(self, layout: Layout) -> dict[str, str]:
        return {
            name: self.devices[at].short_name
            for nodes, at, now in zip(self.units, layout, self.current, strict=True)
            if at != now
            for name in nodes
        }

    def requests(self, layout: Layout) -> dict[str, str]:
        """The fewest that give `layout`, since passes leave alone a node that has a request."""
        moves = self.moves(layout)
        placement = self.placement(layout) if moves else {}
        return {n: device for n, device in placement.items() if n in moves or n in self.followers}

    def work_ns(self, units: Iterable[int], device: int) -> float:
        """A GPU that is quicker than its launches waits for them."""
        on, launch = self.devices[device], self.launches[device]
        times = (self.model.op_ns(name, on) for unit in units for name in self.units[unit])
        return sum(max(ns, launch) for ns in times if ns)

    def cut(self, other: int) -> list[int]:
        host, device, model = self.devices[0], self.devices[other], self.model
        costs = [
            (self.work_ns([unit], 0), self.work_ns([unit], other) if other in able else math.inf)
            for unit, able in enumerate(self.space.options)
        ]
        flows = []
        for tensor, ends in self.tensors.items():
            size = model.nbytes(tensor)
            there, back = model.copy_ns(size, host, device), model.copy_ns(size, device, host)
            flows.append(Flow(*ends, there, back))
        return off_the_host(costs, flows)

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
