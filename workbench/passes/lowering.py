"""Lowering: turning a user's graph into the function that one kind of step runs.

A `Pass` takes a `Function` and gives another. Beside it, each pass gets the `Lowering`:

    lowering.graph, .request, .devices, .options     what the passes are told. It never changes.
    lowering.log                                     what they decided, and why. They add to it.

`pipeline.lower` runs the passes. The runtime then makes a plan from the last function, and
`Session.explain` shows the log.
"""

from collections.abc import Callable, Container, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import NamedTuple

from workbench.base.cache import BoundedCache
from workbench.errors import NotFoundError
from workbench.ir.device_names import DeviceInfo
from workbench.ir.dtypes import DType
from workbench.ir.function import Function
from workbench.ir.node import Node, producer
from workbench.ops.scoped import Field


class Request(NamedTuple):
    """What a step is asked for. Feeds and fetches are tensors, and targets are nodes.

    A fetched node that has no output is written "^name", and its result is None.
    """

    feeds: tuple[str, ...]
    fetches: tuple[str, ...]
    targets: tuple[str, ...]
    done: frozenset[str] = frozenset()
    """The nodes that earlier pieces of a partial run have run. Nothing waits for them."""
    fed_on: tuple[DeviceInfo | None, ...] = ()
    """For each feed, the GPU whose memory it is in. Empty when all are in host memory."""
    on_device: bool = False
    """Whether a fetch that a GPU computes stays in that GPU's memory."""
    ids: tuple[tuple[str, int], ...] = ()
    """Each named node's id, if another thread might rename nodes before the step is planned."""

    def pinned(self, nodes: Mapping[str, Node]) -> "Request":
        """The same request, for the nodes that have these names in `nodes`."""
        asked = (*self.feeds, *self.fetches, *self.targets)
        names = (producer(name.removeprefix("^")) for name in asked)
        return self._replace(ids=tuple((name, nodes[name].id) for name in names))

    def renamed(self, nodes: Mapping[str, Node]) -> "Request":
        """The same request, in the names that its nodes have in `nodes`."""
        if all(name in nodes and nodes[name].id == node_id for name, node_id in self.ids):
            return self._replace(ids=())
        ids, now = dict(self.ids), {node.id: name for name, node in nodes.items()}

        def follow(name: str) -> str:
            node = producer(name.removeprefix("^"))
            if ids[node] not in now:
                raise NotFoundError(f"{node!r} has been removed from the graph.", node=node)
            return name.replace(node, now[ids[node]], 1)

        return self._replace(
            feeds=tuple(map(follow, self.feeds)),
            fetches=tuple(map(follow, self.fetches)),
            targets=tuple(map(follow, self.targets)),
            ids=(),
        )


class Options(NamedTuple):
    soft_placement: bool = True
    optimize: bool = True
    jit: bool = False
    scoped_allocator: bool = False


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


class Change(NamedTuple):
    """Something that a pass did."""

    stage: str
    nodes: tuple[str, ...]
    """The user's nodes that it was done to."""
    result: str
    reason: str


class ScopedBuffer(NamedTuple):
    name: str
    device: str
    dtype: DType
    fields: tuple[tuple[str, Field], ...]
    """Each tensor, and where it lies."""


class KnownClusters:
    """A session's clusters. Two plans that have one in common share its function, and its code."""

    LIMIT = 1024

    def __init__(self) -> None:
        self._by_key: BoundedCache[Hashable, Function] = BoundedCache(self.LIMIT)
        self._numbers = count()

    def function(self, key: Hashable, nodes: Iterable[Node]) -> Function:
        """The function that has this key. If there is none yet, it is made of `nodes`."""
        if key not in self._by_key:
            self._by_key[key] = Function(nodes, f"cluster_{next(self._numbers)}")
        return self._by_key[key]


@dataclass
class PassLog:
    """What the passes decided, and why."""

    stages: dict[str, Function] = field(default_factory=dict)
    """What each pass gave, in order, under its `Pass.name`."""
    changes: list[Change] = field(default_factory=list)
    users_names: dict[str, str] = field(default_factory=dict)
    """For a tensor that a pass renamed, the name that it had."""
    placement: dict[str, Placement] = field(default_factory=dict)
    unmet: dict[str, str] = field(default_factory=dict)
    """For each request that soft placement overrode, one node that made it."""
    scoped_buffers: list[ScopedBuffer] = field(default_factory=list)
    clusters: dict[Function, list[Node]] = field(default_factory=dict)
    """Each JIT cluster's function, and the nodes that count as its own."""
    unclustered: dict[str, str] = field(default_factory=dict)
    """Why each other node is in no cluster."""
    unimplemented: list[Node] = field(default_factory=list)
    """Those of them that the JIT has no code for."""
    copies: list[Copy] = field(default_factory=list)

    @property
    def result(self) -> Function:
        """What the last pass gave."""
        return next(reversed(self.stages.values()))

    def after(self, stage: "Pass") -> Function:
        return self.stages[stage.name]

    def users_name(self, tensor: str) -> str:
        return users_name(self.users_names, tensor)


def users_name(renamed: Mapping[str, str], tensor: str) -> str:
    """What a tensor was called before the passes renamed it."""
    while tensor in renamed:
        tensor = renamed[tensor]
    return tensor


@dataclass(frozen=True)
class Lowering:
    """What the passes are told."""

    graph: Mapping[str, Node]
    """The user's whole graph."""
    request: Request
    devices: Sequence[DeviceInfo]
    """The first is the host: the CPU where feeds arrive and fetches leave."""
    options: Options
    homes: Mapping[str, DeviceInfo] = field(default_factory=dict)
    """The variables that already live on a device."""
    known_clusters: KnownClusters = field(default_factory=KnownClusters)
    log: PassLog = field(default_factory=PassLog)
    _suffixes: dict[str, int] = field(default_factory=dict)

    @property
    def host(self) -> DeviceInfo:
        return self.devices[0]

    def fed_on(self, node: Node) -> DeviceInfo | None:
        """For an `_Arg` whose value arrives in a GPU's memory, that GPU."""
        gpus = self.request.fed_on
        return gpus[node.attrs["index"]] if gpus and node.op == "_Arg" else None

    def free_name(self, wanted: str, taken: Container[str]) -> str:
        """A name for a new node that is neither a user's nor `taken`."""
        name = wanted
        while name in self.graph or name in taken:
            self._suffixes[wanted] = suffix = self._suffixes.get(wanted, 0) + 1
            name = f"{wanted}_{suffix}"
        return name


@dataclass(frozen=True)
class Pass:
    """One stage of the pipeline. `explain` and the Passes tab show its `name` and `purpose`."""

    name: str
    purpose: str
    run: Callable[[Function, Lowering], Function]
    option: str | None = None
    """The field of `Options` that switches it on, if it can be off."""


def compiler_pass(
    name: str, option: str | None = None
) -> Callable[[Callable[[Function, Lowering], Function]], Pass]:
    """Make a `Pass` of a function, whose docstring is its purpose."""
    return lambda run: Pass(name, run.__doc__ or "", run, option)
