"""Give every node a device, and a reason.

Nodes that request a device get it, and the others go on the host, with exceptions that save
a copy: a feed that is on a GPU stays there, a node without inputs follows its consumers, and a
shape-only op follows its input.

Some nodes must share a device: those that the attr `_class` joins, and a variable with its writers.
Such a colocation group is placed as a whole.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache, partial
from typing import NoReturn

from workbench.base.unions import Unions
from workbench.devices.registry import KINDS, DeviceKind, kind_of
from workbench.errors import InvalidArgumentError
from workbench.ir.device_names import DeviceInfo, DeviceSpec, parse_device
from workbench.ir.function import Function
from workbench.ir.node import Node, is_boundary, placed_on, producer
from workbench.ir.registry import OPS, traits
from workbench.passes.lowering import Lowering, Placement, compiler_pass
from workbench.passes.variables import aliases


@compiler_pass("place")
def place(function: Function, lowering: Lowering) -> Function:
    """Gives every node a device."""
    placer, groups = _Placer(lowering), colocation_groups(lowering.graph)
    chosen = placer.chosen
    default = Placement("", lowering.host, "no device was requested, so it runs on the first CPU")
    leaders: dict[int, Sequence[Node]] = {}
    sources: list[Sequence[Node]] = []
    followers: list[Node] = []
    for name, node in function.items():
        if name in groups:
            leaders[id(groups[name])] = groups[name]
        elif node.device or name in lowering.homes:
            placer.by_request([node])
        elif (gpu := lowering.fed_on(node)) is not None:
            chosen[name] = Placement("", gpu, "its value is fed in this GPU's memory")
        elif not node.data_inputs and node.outputs:
            sources.append([node])
        elif OPS[node.op].reads_shape_only:
            followers.append(node)
        else:
            chosen[name] = default

    free_groups = [group for group in leaders.values() if not placer.by_request(group)]
    consumers = _consumers(
        function, {node.name for group in free_groups + sources for node in group}
    )
    for group in free_groups + sources:
        placer.by_consumers(group, [c for node in group for c in consumers[node.name]], default)
    for node in followers:
        source = producer(node.data_inputs[0])
        reason = f"it reads only the shape of {source!r}, so it runs where that is"
        chosen[node.name] = Placement("", chosen[source].device, reason)

    for name, node in function.items():
        if node.op != "_Retval" and not is_boundary(node):
            lowering.log.placement[name] = chosen[name]
    return Function([placed_on(node, chosen[name].device) for name, node in function.items()])


def _consumers(function: Function, wanted: set[str]) -> defaultdict[str, list[str]]:
    found = defaultdict(list)
    for name, node in function.items():
        for tensor in node.data_inputs:
            if tensor in wanted and node.op != "_Retval":
                found[tensor].append(name)
    return found


def first_match(devices: Iterable[DeviceInfo], request: DeviceSpec) -> DeviceInfo | None:
    return next((device for device in devices if request.agrees_with(parse_device(device))), None)


def known_kind(device: DeviceInfo) -> DeviceKind | None:
    """For a request or a file's device, which may be of any type, and not say if it is emulated."""
    return KINDS.get((device.type, device.emulated)) or KINDS.get((device.type, True))


def lacks_kernel(node: Node, device: DeviceInfo) -> bool:
    return (kind := known_kind(device)) is not None and kind.missing_kernel(node) is not None


class _Placer:
    """Decides for a group of nodes that must share a device. Most groups have one node."""

    def __init__(self, lowering: Lowering) -> None:
        self.lowering = lowering
        self.chosen: dict[str, Placement] = {}
        self._match = cache(partial(first_match, lowering.devices))

    def by_request(self, group: Sequence[Node]) -> bool:
        """Place the group if anything constrains it."""
        homes = self.lowering.homes
        resident = next((node for node in group if node.name in homes), None)
        leader = resident or next((node for node in group if node.device), None)
        if leader is None:
            return False
        if resident is not None:
            device, reason = homes[leader.name], "a variable stays where it was first placed"
        else:
            device, reason = self._meet_requests(leader, group)
        for node in group:
            why = reason if node is leader else f"it must share a device with {leader.name!r}"
            if node.device and parse_device(node.device).agrees_with(parse_device(device)):
                why = "as requested"
            elif node.device:
                why = self._override(node, why, device)
            self.chosen[node.name] = Placement(node.device, device, why)
        return True

    def by_consumers(self, group: Sequence[Node], readers: list[str], default: Placement) -> None:
        leader = group[0]
        devices = {self.chosen[name].device for name in readers if name in self.chosen}
        decision = default
        if not leader.data_inputs and len(devices) == 1:
            (device,) = devices
            if device is not default.device and not any(lacks_kernel(n, device) for n in group):
                decision = Placement("", device, "it has no inputs, so it follows its consumers")
        elif not leader.data_inputs and devices:
            reason = "its consumers are on different devices, so it stays on the first CPU"
            decision = default._replace(reason=reason)
        self.chosen[leader.name] = decision
        for node in group[1:]:
            reason = f"it must share a device with {leader.name!r}"
            self.chosen[node.name] = decision._replace(reason=reason)

    def _meet_requests(self, leader: Node, group: Sequence[Node]) -> tuple[DeviceInfo, str]:
        """The device for the leader's request, narrowed by every other that agrees with it."""
        request = parse_device(leader.device)
        for node in group[1:]:
            narrower = request.overridden_by(parse_device(node.device))
            if request.agrees_with(narrower) and self._match(narrower):
                request = narrower
        device = self._match(request)
        if device is None:
            problem = "this session has no such device"
        elif missing := next(filter(None, map(kind_of(device).missing_kernel, group)), None):
            problem = missing
        else:
            return device, "as requested"
        return self._match(request.on_any_device()) or self._refuse(leader, problem), problem

    def _override(self, node: Node, problem: str, device: DeviceInfo) -> str:
        """Soft placement may drop a request's device type and number, but not its job or task."""
        task = parse_device(node.device).on_any_device()
        if not (self.lowering.options.soft_placement and task.agrees_with(parse_device(device))):
            self._refuse(node, problem)
        self.lowering.log.unmet.setdefault(node.device, node.name)
        return f"{node.device} was requested, but {problem}; soft placement chose {device.label}"

    def _refuse(self, node: Node, problem: str) -> NoReturn:
        is_soft = self.lowering.options.soft_placement
        ending = ". Soft placement never changes a job or task" if is_soft else " or soft placement"
        raise InvalidArgumentError(
            f"{node.op} {node.name!r} cannot run on {node.device}: {problem}. The devices are "
            f"{', '.join(self.lowering.devices)}. Move the node with graph.place, or make the "
            f"session with more devices{ending}.",
            node=node.name,
        )


def colocation_groups(graph: Mapping[str, Node]) -> dict[str, list[Node]]:
    """Each joined node's group, in graph order.

    Groups come from the whole graph, so a variable's device does not depend on which step runs
    first.
    """
    unions = Unions[str]()
    for name, partner in _joins(graph):
        if partner not in graph:
            raise InvalidArgumentError(
                f"{name!r} is to share a device with {partner!r}, which is not in the graph.",
                node=name,
            )
        unions.join(name, partner)
    joined = (name for name, node in graph.items() if name in unions and node.obstacle is None)
    groups = ([graph[name] for name in names] for names in unions.groups(joined))
    return {node.name: group for group in groups for node in group}


def _joins(graph: Mapping[str, Node]) -> Iterator[tuple[str, str]]:
    yield from aliases(graph)
    for name, node in graph.items():
        if node.obstacle is None and traits(node.op).writes_variable:
            yield name, node.data_inputs[0]
        if "_class" in node.attrs:
            for entry in node.attrs["_class"]:
                if entry.startswith("loc:@"):
                    yield name, entry.removeprefix("loc:@")
