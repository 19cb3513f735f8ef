"""The model of one step: the real passes, then prices for what they make, then a simulation."""

import copy
import zlib
from collections.abc import Hashable, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from workbench.analysis.prediction import gpus
from workbench.analysis.prediction.gpus import AbsentGpu, GpuSpec
from workbench.analysis.prediction.op_times import Measurements, OpTimes
from workbench.analysis.prediction.prices import StepPrices
from workbench.analysis.prediction.result import PredictedSpans, Prediction
from workbench.analysis.prediction.schedule import is_card, step_ns, threads_of
from workbench.analysis.prediction.simulation import Timed, simulate
from workbench.base.cache import BoundedCache
from workbench.base.checks import check_count
from workbench.devices.handover import card_of, on_host
from workbench.errors import InvalidArgumentError, UnimplementedError
from workbench.graph.graph import Graph
from workbench.ir.device_names import DeviceInfo, as_request, parse_device
from workbench.ir.dtypes import Array
from workbench.ir.node import Nodes, TensorSpec, placed_on, producer, spec_of
from workbench.ir.registry import OPS, traits
from workbench.ir.shapes import compatible
from workbench.ops.variables import value_spec
from workbench.passes.lowering import KnownClusters, Lowering
from workbench.passes.pipeline import lower
from workbench.passes.place import colocation_groups, first_match, lacks_kernel, place
from workbench.runtime.arguments import Feeds, as_dict, feed_reader, read_foreign, request_for
from workbench.runtime.executor import Executor, LocalExecutor
from workbench.trace.record import MAX_TRACED_STEPS
from workbench.trace.trace import Context

Placement = Mapping[Any, str | None] | None
_MAX_KEPT = 16  # steps whose measurements a session keeps


_kept: WeakKeyDictionary[LocalExecutor, dict[Hashable, Measurements]] = WeakKeyDictionary()


class Choice(NamedTuple):
    """Nodes that have to share a device, and the devices that can run them all."""

    nodes: tuple[str, ...]
    devices: tuple[DeviceInfo, ...]


class Predictor:
    """Answers for any placement of the graph as it is now. The same question gets the same answer.

    It measures what a question needs when that first comes up, and leaves the session as it was.
    """

    def __init__(
        self,
        executor: Executor,
        fetches: Any,
        feeds: Feeds = None,
        targets: Any = (),
        gpu: Any = None,
    ) -> None:
        if not isinstance(executor, LocalExecutor):
            raise UnimplementedError(
                f"A prediction needs the costs of ops and copies, and those of {executor.target} "
                "cannot be measured from here. Use session.trace, which measures the server, or "
                "predict with a local wb.Session(graph)."
            )
        executor.check_open()
        feeds, graph = as_dict(feeds), executor.graph
        self.gpu: GpuSpec | None = None if gpu is None else gpus.as_gpu(gpu)
        self.devices = _with_absent(executor.devices, self.gpu) if self.gpu else executor.devices
        self.request, self._options = request_for(graph, fetches, feeds, targets), executor.options
        self._graph, self._clusters = copy.copy(graph), KnownClusters()
        nodes, state = self._graph.store.nodes, executor.resources.state
        named = {device: device for device in self.devices}
        is_current = executor.edits == graph.store.edits
        self._homes = {name: named[home] for name, home in state.homes.items() if is_current}
        given = zip(self.request.feeds, feeds.values(), strict=True)
        fed = {tensor: _read(nodes, tensor, value) for tensor, value in given}
        self._fed = [TensorSpec(value.dtype, value.shape) for value in fed.values()]
        self._fed_shapes = {tensor: value.shape for tensor, value in fed.items()}
        cards = [(c := card_of(v)) and executor.resources.gpus.get(c) for v in feeds.values()]
        self.fed_on = {t: named[card.info] for t, card in zip(fed, cards, strict=True) if card}
        """The GPU of each feed that is in one's memory already, and is read where it lies."""

        kept = _kept.setdefault(executor, BoundedCache(_MAX_KEPT))
        variables = _variables(executor, nodes)
        structure = tuple((n.name, n.op, n.inputs, id(n.attrs)) for n in nodes.values())
        # Values matter too: they decide how long a sort takes, and how much a mask selects.
        values = tuple(map(_checksum, (*fed.values(), *variables.values())))
        key = structure, self.request, values, OPS.revision
        if (measurements := kept.pop(key, None)) is None or measurements.is_stale:
            measurements = Measurements(nodes)
        kept[key] = measurements  # now the newest
        self._machine, threads = measurements.machine, executor.resources.threads
        like = Lowering(nodes, self.request, self.devices, self._options)
        self._times = OpTimes(like, [*fed.values()], threads, variables, measurements)

    @cached_property
    def choices(self) -> list[Choice]:
        """Unplaced constants, feeds and shape ops are no choice: they follow other nodes."""
        graph, times = self._graph.store.nodes, self._times
        groups, found = colocation_groups(graph), dict[str, Choice]()
        for name, node in times.pruned.items():
            follows = name in times.folded or node.op == "_Arg" or OPS[node.op].reads_shape_only
            if name in graph and (graph[name].device or not follows):
                group = groups.get(name, [graph[name]])
                if group[0].name not in found:
                    able = (d for d in self.devices if not any(lacks_kernel(n, d) for n in group))
                    found[group[0].name] = Choice(tuple(n.name for n in group), tuple(able))
        return list(found.values())

    @cached_property
    def current(self) -> dict[str, DeviceInfo]:
        """Where the nodes of `choices` run now."""
        placed, graph = self._placement(self._lower(None)[1]), self._graph.store.nodes
        current: dict[str, DeviceInfo] = {}
        for nodes, devices in self.choices:  # a node that was simplified away has only its request
            wanted = first_match(devices, parse_device(graph[nodes[0]].device)) or devices[0]
            current |= dict.fromkeys(nodes, next((placed[n] for n in nodes if n in placed), wanted))
        return current

    def step_ns(self, placement: Placement = None) -> float:
        return step_ns(self._simulate(*self._lower(placement)))

    def predict(self, placement: Placement = None, steps: int = 1) -> Prediction:
        check_count("steps", steps, 1, MAX_TRACED_STEPS)
        nodes, lowering = self._lower(placement)
        timed, graph = self._simulate(nodes, lowering), Graph()
        graph.store.nodes, graph.store.file = dict(lowering.graph), self._graph.store.file
        used = {node.device for node in nodes.values() if node.op != "Const"}
        assumptions = tuple(self._prices(nodes).assumptions(lowering))
        return Prediction(
            PredictedSpans(timed, steps, nodes, lowering, self._fed),
            [device for device in self.devices if device in used],
            graph,
            step_ns=step_ns(timed),
            placement=self._placement(lowering),
            gpu=self.gpu,
            context=Context(self.devices, assumptions, fed_shapes=self._fed_shapes),
        )

    def launch_ns(self, device: DeviceInfo) -> float:
        return self._prices({}).overheads(device).launch

    def op_ns(self, name: str, device: DeviceInfo) -> float:
        """One of the user's nodes by itself, without its launch."""
        if not isinstance(device, AbsentGpu):
            return self._times.unfused_ns(name, device)
        if (node := self._times.sized.get(name)) is None or node.op == "_Arg":
            return 0
        return self._prices(self._times.sized).op_ns(placed_on(node, device))

    def copy_ns(self, nbytes: int, source: DeviceInfo, destination: DeviceInfo) -> float:
        """One copy by itself, with what both ends spend on it."""
        if source == destination:
            return 0
        prices, ends = self._prices({}), (source, destination)
        direction = " to ".join("host" if end.type == "CPU" else "device" for end in ends)
        ns = prices.copy_ns(
            nbytes, direction, source if direction == "device to host" else destination
        )
        if direction != "device to device" and any(map(is_card, ends)):
            ns += prices.copy_ns(nbytes, "host to host", self.devices[0])
        overheads = [prices.overheads(end) for end in ends]
        return ns + sum(end.transfer + end.wake for end in overheads)

    def nbytes(self, tensor: str) -> int:
        tensor = tensor.removesuffix(":0")
        dtype = spec_of(self._graph.store.nodes, tensor).dtype
        return TensorSpec(dtype, self._times.shapes.get(tensor)).nbytes or 0

    def _lower(self, placement: Placement) -> tuple[Nodes, Lowering]:
        graph, moved = self._graph.store.nodes, self._moved(placement)
        homes = {} if moved else self._homes  # as after `Graph.place`, variables are placed anew
        request = self.request
        if self.fed_on:
            request = request._replace(fed_on=tuple(map(self.fed_on.get, request.feeds)))
        lowering = Lowering(
            graph | moved, request, self.devices, self._options, homes, self._clusters
        )
        return self._times.with_sizes(lower(lowering), lowering.log.users_name), lowering

    def _moved(self, placement: Placement) -> Nodes:
        if placement is not None and not isinstance(placement, Mapping):
            raise InvalidArgumentError(
                "A placement is a dict from nodes or their names to devices, such as "
                f"{{'y': 'gpu:0'}}, not {placement!r}."
            )
        moved, requests = {}, dict[Any, str]()
        for what, device in (placement or {}).items():
            node = self._graph.store.node_of(
                what if isinstance(what, str) else getattr(what, "name", what)
            )
            if not isinstance(device, str) or device not in requests:
                request = requests[device] = str(as_request(device))
                if first_match(self.devices, parse_device(request)) is None:
                    raise InvalidArgumentError(
                        f"{node.name!r} cannot be placed on {device}: the devices are "
                        f"{', '.join(d.label for d in self.devices)}. Give gpu='T4' to estimate a "
                        "GPU that is not here, or make the session with more cpus or gpus.",
                        node=node.name,
                    )
            if node.device != requests[device]:
                moved[node.name] = placed_on(node, requests[device])
        return moved

    def _prices(self, nodes: Nodes) -> StepPrices:
        return StepPrices(nodes, self._times, self._machine, self.gpu)

    def _simulate(self, nodes: Nodes, lowering: Lowering) -> list[Timed]:
        is_alone = all(node.device == lowering.host for node in nodes.values())
        cores = 1 if is_alone else self._machine.cores
        return simulate(threads_of(nodes, lowering, self._prices(nodes), cores), cores)

    def _placement(self, lowering: Lowering) -> dict[str, DeviceInfo]:
        placed = lowering.log.after(place)
        return {
            origin: decision.device
            for name, decision in lowering.log.placement.items()
            if name in lowering.graph
            for origin in placed[name].origins
        }


def _with_absent(devices: Sequence[DeviceInfo], gpu: GpuSpec) -> tuple[DeviceInfo, ...]:
    """With `gpu` in place of each GPU, or as one more device."""
    names: list[str] = [device for device in devices if device.type == "GPU"]
    absent = (AbsentGpu.named(name, gpu) for name in names or [devices[0].replace("CPU", "GPU")])
    return (*(device for device in devices if device.type != "GPU"), *absent)


def _read(nodes: Nodes, tensor: str, value: Any) -> Any:
    value = read_foreign(tensor, on_host, value) if card_of(value) else value
    return feed_reader(producer(tensor), spec_of(nodes, tensor))(value)


def _checksum(value: Array) -> Hashable:
    return value.dtype, value.shape, zlib.crc32(np.ascontiguousarray(value).data)


def _variables(executor: LocalExecutor, nodes: Nodes) -> dict[str, Array]:
    """The values that the session has for the variables among `nodes`. It initialises none."""
    specs = {name: value_spec(node) for name, node in nodes.items() if traits(node.op).is_variable}
    return {
        name: value
        for name, value in executor.resources.state.values().items()
        if name in specs
        and value.dtype == specs[name].dtype
        and compatible(value.shape, specs[name].shape)
    }
