"""What one step's ops take, measured by running it with all of them on one device.

An op's time depends on its neighbours: on what is in the cache, and on whose buffer it writes
over. So ops are timed in their step, and not one by one. The passes give another placement other
nodes, though. Those are looked up in plainer forms of the step, which run when first needed.
"""

import statistics
from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import cached_property
from time import monotonic
from typing import Any, NamedTuple

from workbench.analysis.prediction.machine import FRESH_SECONDS, machine
from workbench.analysis.prediction.trial_runs import trial_plan, warm_steps
from workbench.ir.device_names import DeviceInfo
from workbench.ir.dtypes import ANY, Array
from workbench.ir.function import Function
from workbench.ir.inference import make_node
from workbench.ir.node import Node, Nodes, edge, placed_on, producer, spec_of, tensor_name
from workbench.ir.registry import OPS, traits
from workbench.ir.shapes import Shape, is_known
from workbench.passes.fed_shapes import with_shapes
from workbench.passes.lowering import Lowering, Options, Request
from workbench.passes.optimize import fold
from workbench.passes.pipeline import lower
from workbench.passes.prune import prune
from workbench.passes.variables import order_state

_BARE = Options(optimize=False)
_CLUSTER_CALL_NS = 5_000  # checking shapes, allocating results, and entering compiled code


class Table(NamedTuple):
    """The median times of one form of a step, on one kind of device."""

    by_key: dict[Hashable, float]
    by_origin: dict[str, float]
    clusters: dict[tuple[str, ...], float]
    """By the user's nodes in each."""
    least_ns: float
    """The quickest span's: about what a statement costs that does nothing."""


class Measurements:
    """What a session keeps about a step, for as long as only its placement changes.

    They go stale, so that a spell in which the machine was busy does not spoil later predictions.
    """

    def __init__(self, graph: Nodes) -> None:
        self.graph = graph  # held so that the ids of its attrs, which are in our key, stay theirs
        self.machine = machine()
        self.tables: dict[Hashable, Table] = {}
        self.shapes: dict[str, Shape] | None = None
        self.measured_at = monotonic()

    @property
    def is_stale(self) -> bool:
        return monotonic() - self.measured_at > FRESH_SECONDS


class OpTimes:
    def __init__(
        self,
        like: Lowering,
        values: Sequence[Array],
        threads: int | None,
        variables: Mapping[str, Array],
        kept: Measurements,
    ) -> None:
        self._unplaced = {name: placed_on(node, "") for name, node in like.graph.items()}
        self._request, self.host, self._options = like.request, like.host, like.options
        self._values, self._threads, self._variables, self._kept = values, threads, variables, kept
        self._unfused = like.options._replace(jit=False, scoped_allocator=False)

    @cached_property
    def pruned(self) -> Function:
        """The step's nodes, before any is rewritten."""
        return prune.run(Function(self._unplaced.values()), self._lowering(self._unplaced, _BARE))

    @cached_property
    def folded(self) -> set[str]:
        """The nodes that become constants, unless somebody places them."""
        lowering = self._lowering(self._unplaced, self._options)
        left = order_state.run(self.pruned, lowering)
        left = fold.run(left, lowering) if self._options.optimize else left
        return {name for name in self.pruned if name not in left or left[name].op == "Const"}

    @property
    def shapes(self) -> Mapping[str, Shape]:
        """The shape that each of the step's tensors has with these feeds."""
        if self._kept.shapes is None:
            self._kept.shapes = self._find_shapes()
        return self._kept.shapes

    @cached_property
    def sized(self) -> Nodes:
        """`pruned`, with those shapes."""
        return self.with_sizes(self.pruned, str)

    def with_sizes(self, nodes: Mapping[str, Node], users_name: Callable[[str], str]) -> Nodes:
        """`nodes`, with the shapes that the passes did not know."""
        sized = dict(nodes.items())
        for name, node in nodes.items():
            if not all(is_known(spec.shape) for spec in node.outputs):
                outputs = (
                    spec._replace(shape=self.shapes.get(users_name(edge(name, index)), spec.shape))
                    for index, spec in enumerate(node.outputs)
                )
                sized[name] = node._replace(outputs=tuple(outputs))
        return sized

    def ns(self, node: Node, nodes: Nodes, device: DeviceInfo) -> float:
        """The time on `device` of `node`, which is one of `nodes`."""
        key = _key(node, nodes, self._request)
        first = self._table(device, self._options)
        if node.op == "_Retval" and nodes[producer(node.data_inputs[0])].op == "_Recv":
            return first.least_ns  # the caller gets the copy that arrived
        if key in first.by_key:
            return first.by_key[key]
        if node.op == "_Cluster":
            return self._part_of_clusters(node, device)
        if node.name in self._unplaced:
            for options in dict.fromkeys([self._options, self._unfused, _BARE]):
                table = self._table(device, options)
                if key in table.by_key:
                    return table.by_key[key]
            return table.by_origin.get(node.name, table.least_ns)
        # One op that stands for many small ones does their work, and pays for one call.
        bare = self._table(device, _BARE)
        alike = [name for name in node.origins if self._unplaced[name].op == node.op]
        return bare.least_ns + sum(
            bare.by_origin.get(n, bare.least_ns) - bare.least_ns for n in alike
        )

    def unfused_ns(self, name: str, device: DeviceInfo) -> float:
        return self._table(device, self._unfused).by_origin.get(name, 0)

    def _part_of_clusters(self, node: Node, device: DeviceInfo) -> float:
        """Compiling each cluster that a search meets would take too long. So the measured ones
        are shared out among their nodes, by what those take unfused."""
        members, total = set(node.origins), 0.0
        for origins, ns in self._table(device, self._options).clusters.items():
            if common := members.intersection(origins):
                part, whole = (
                    sum(self.unfused_ns(name, device) for name in names)
                    for names in (sorted(common), origins)
                )
                total += max(ns - _CLUSTER_CALL_NS, 0) * part / (whole or 1)
                members -= common
        return _CLUSTER_CALL_NS + total + sum(self.unfused_ns(n, device) for n in sorted(members))

    def _table(self, device: DeviceInfo, options: Options) -> Table:
        key = (device.type, device.emulated, options)
        if key not in self._kept.tables:
            like = self.host if device.type == "CPU" else device
            self._kept.tables.setdefault(key, self._measure(like, options))
            self._kept.measured_at = monotonic()
        return self._kept.tables[key]

    def _measure(self, device: DeviceInfo, options: Options) -> Table:
        stays = {*(self.folded if options.optimize else ()), *self._request.feeds}
        graph = {
            name: node if name in stays or node.op == "Const" else placed_on(node, device)
            for name, node in self._unplaced.items()
        }
        lowering = self._lowering(graph, options._replace(soft_placement=True), device)
        nodes = lower(lowering)
        with trial_plan(lowering, self._threads, self._variables) as plan:
            steps = warm_steps(plan, self._values)
        times = defaultdict(list)
        for span in (span for spans in steps for span in spans):
            if span.kind in ("op", "feed", "fetch"):
                times[span.kind, span.name].append(span.duration_ns)
        medians = {key: statistics.median(durations) for key, durations in times.items()}
        table = Table({}, {}, {}, min(medians.values(), default=0))
        for node in nodes.values():
            if (ns := medians.get(_span_name(node, self._request))) is not None:
                table.by_key[_key(node, nodes, self._request)] = ns
                if node.op == "_Cluster":
                    table.clusters[node.origins] = ns
                elif node.op not in ("_Arg", "_Retval"):
                    table.by_origin[node.name] = ns
        return table

    def _find_shapes(self) -> dict[str, Shape]:
        """Most follow from the feeds' shapes. A step is run for those that depend on values."""
        fed = {arg.name: self._values[arg.attrs["index"]].shape for arg in self.pruned.parameters}
        if any(
            traits(n.op).is_variable and n.outputs[0].nbytes is None for n in self.pruned.values()
        ):
            fed |= {name: value.shape for name, value in self._variables.items()}
        shapes = {
            edge(name, index): spec.shape
            for name, node in with_shapes(self.pruned, fed).items()
            for index, spec in enumerate(node.outputs)
        }
        graph, asked = dict(self._unplaced), dict[str, str]()
        lowering = self._lowering(self._unplaced, _BARE)
        for tensor, shape in shapes.items():
            if not is_known(shape) and spec_of(graph, tensor).dtype in ANY:
                name = asked[tensor] = lowering.free_name(f"_shape_{len(asked)}", graph)
                graph[name] = make_node(graph, name, "Shape", tensor)
        if asked:
            request = Request(self._request.feeds, tuple(asked.values()), ())
            asking = Lowering(graph, request, [self.host], _BARE)
            with trial_plan(asking, variables=self._variables) as plan:
                found = plan.run(self._values, traced=False)[0]
            shapes |= {t: tuple(shape.tolist()) for t, shape in zip(asked, found, strict=True)}
        return shapes

    def _lowering(self, graph: Nodes, options: Options, *others: DeviceInfo) -> Lowering:
        return Lowering(graph, self._request, list(dict.fromkeys([self.host, *others])), options)


def _span_name(node: Node, request: Request) -> tuple[str, str]:
    if node.op == "_Arg":
        return "feed", tensor_name(request.feeds[node.attrs["index"]])
    if node.op == "_Retval":
        return "fetch", tensor_name(request.fetches[node.attrs["index"]])
    return "op", node.name


def _key(node: Node, nodes: Mapping[str, Node], request: Request) -> Any:
    """Equal for nodes of two placements that do the same work."""
    if node.op in ("_Arg", "_Retval"):
        return _span_name(node, request)
    if node.made_from is not None and node.name not in node.made_from:
        return node.op, node.made_from
    # An axis or a shape that is no constant has to be read, and the kernel bound, in every step.
    operands = OPS[node.op].host_positions(len(node.data_inputs))
    is_bound = all(nodes[producer(node.data_inputs[index])].op == "Const" for index in operands)
    return node.op, node.name, is_bound
