"""What the passes share while they turn a user's graph into one step's graph."""

from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

from workbench.graph.device_names import DeviceInfo
from workbench.graph.node import Node

Nodes: TypeAlias = dict[str, Node]
"""A graph inside a pass: nodes by name, each after its inputs."""


class Request(NamedTuple):
    """What a step is asked for. Feeds and fetches are tensors, and targets are nodes.

    A fetched node that has no output is written "^name", and its result is None.
    """

    feeds: tuple[str, ...]
    fetches: tuple[str, ...]
    targets: tuple[str, ...]


class Options(NamedTuple):
    soft_placement: bool = True


class Placement(NamedTuple):
    """Where a node was asked to run ("" for anywhere), where it runs, and why."""

    requested: str
    device: DeviceInfo
    reason: str


class Copy(NamedTuple):
    """A tensor that crosses from one device to another in every step."""

    tensor: str
    source: DeviceInfo
    destination: DeviceInfo
    nbytes: int | None


@dataclass
class Lowering:
    graph: Mapping[str, Node]
    """The user's whole graph."""
    request: Request
    devices: Sequence[DeviceInfo]
    """The first is the host: the CPU where feeds arrive and fetches leave."""
    options: Options
    homes: Mapping[str, DeviceInfo] = field(default_factory=dict)
    """The variables that already live on a device."""

    stages: dict[str, Nodes] = field(default_factory=dict)
    placement: dict[str, Placement] = field(default_factory=dict)
    unmet: dict[str, str] = field(default_factory=dict)
    """For each request that soft placement overrode, one node that made it."""
    copies: list[Copy] = field(default_factory=list)

    @property
    def host(self) -> DeviceInfo:
        return self.devices[0]

    def free_name(self, wanted: str, taken: Container[str]) -> str:
        """A name for a new node that is neither a user's nor `taken`."""
        name, suffix = wanted, 0
        while name in self.graph or name in taken:
            suffix += 1
            name = f"{wanted}_{suffix}"
        return name


def is_boundary(node: Node) -> bool:
    """Whether this is the source or the sink, which only mark a step's start and end."""
    return node.made_from == ()
