"""The executor makes a session's plans, keeps them true to the graph, and runs them.

    request ── lower ──▶ partitioned graph ── Plan ──▶ programs with kernels ── execute ──▶ results

Its state is a plan for each request that it has seen, and the session's `resources`: devices,
threads and variables. An edit of the graph drops every plan, and keeps the resources. Planning is
done under a lock. Steps take none, so any number may run at once.

>>> from workbench.passes.lowering import Options, Request
>>> with wb.Graph() as g:
...     _ = wb.op("Neg", wb.placeholder("int32", name="x"), name="y")
>>> session = wb.Session(g)
>>> executor = session.executor
>>> plan = executor.plan(Request(feeds=("x",), fetches=("y",), targets=()))
>>> results, record = executor.execute(plan, [[1, 2]], traced=False)
>>> results
[array([-1, -2], dtype=int32)]

A session with a `target` has another executor, in `distributed/client.py`.
"""

import threading
from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import partial
from time import perf_counter_ns
from typing import Any, NamedTuple, NoReturn, Protocol

from workbench.base.cache import BoundedCache
from workbench.base.checks import warn_the_caller
from workbench.base.collector import collector_paused
from workbench.base.interrupts import uninterrupted
from workbench.devices.device import Gpu
from workbench.devices.handover import card_of, follow_the_caller
from workbench.errors import PlacementWarning, ResourceExhaustedError, WorkbenchError
from workbench.graph.graph import Graph
from workbench.ir.device_names import DeviceInfo, parse_device
from workbench.ir.dtypes import Array
from workbench.ir.function import Function
from workbench.ir.node import Node, Nodes
from workbench.ir.registry import traits
from workbench.jit.activity import report_clustering
from workbench.passes.lowering import KnownClusters, Lowering, Options, Request
from workbench.passes.pipeline import lower
from workbench.runtime.arguments import borrow_feeds
from workbench.runtime.exhaustion import describe_memory
from workbench.runtime.explanation import Explanation, explain
from workbench.runtime.journal import Journal
from workbench.runtime.plan import Plan
from workbench.runtime.resources import Resources
from workbench.runtime.stop import Stop
from workbench.trace.record import StepRecord

MAX_PLANS = 256
_NO_GPU = (
    ", and Session(graph, emulate=True) adds an emulated GPU. If a card is missing, the command "
    "`workbench doctor` says why"
)
_NOTHING = Request((), (), ())


class LocalExecutor:
    target: str | None = None

    def __init__(self, graph: Graph, resources: Resources, options: Options) -> None:
        self.graph, self.resources, self.options = graph, resources, options
        self.devices = tuple(device.info for device in resources.devices.values())
        self.edits = graph.store.edits
        """The graph's edit count that the plans are good for."""
        self.lock = threading.RLock()
        self.warm = BoundedCache[Hashable, Shortcut](MAX_PLANS)
        self.warn: Callable[[str], object] = partial(warn_the_caller, PlacementWarning)
        """Told of each request for a device that soft placement overrides, once."""
        self._plans = BoundedCache[Request, Plan](MAX_PLANS)
        self._known_clusters = KnownClusters()
        self._warned: set[str] = set()
        self._shared_gpus: list[Gpu] = []
        """Once GPU arrays have passed to or from the caller, steps wait for the caller's stream."""

    def plan(self, request: Request) -> Plan:
        """The plan for `request`. The variables that it uses have their initial values."""
        began = perf_counter_ns()
        if self.edits != self.graph.store.edits or (plan := self._plans.get(request)) is None:
            try:
                with self.lock:
                    plan = self.resources.while_held(self._find_or_build, request)
            except ResourceExhaustedError as error:
                self._describe_memory(error, request, None)
                raise
        plan.requested_ns = began
        return plan

    def _find_or_build(self, request: Request) -> Plan:
        graph = self.current_graph(request)
        if (plan := self._plans.get(request)) is None:
            with collector_paused(len(graph)):
                nodes, lowering = self.lower(graph, request, self.options)
                plan = self.make_plan(nodes, lowering)
                report_clustering(lowering)
                if variables := [name for name in nodes if traits(nodes[name].op).is_variable]:
                    self._initialise(graph, variables)
            self._plans[request] = plan
        return plan

    def lower(self, graph: Nodes, request: Request, options: Options) -> tuple[Function, Lowering]:
        devices = [device.info for device in self.resources.devices.values()]
        homes, request = self.resources.state.homes, request.renamed(graph)
        lowering = Lowering(graph, request, devices, options, homes, self._known_clusters)
        nodes = lower(lowering)
        for requested, name in lowering.log.unmet.items():
            if requested not in self._warned and name in lowering.log.placement:
                self._warned.add(requested)
                advice = _NO_GPU if parse_device(requested).type == "GPU" else ""
                reason = lowering.log.placement[name].reason
                where = f"session.explain shows where every node runs{advice}."
                self.warn(f"For {name!r}, {reason}. {where}")
        return nodes, lowering

    def make_plan(self, nodes: Function, lowering: Lowering, interpreted: bool = False) -> Plan:
        return Plan(nodes, lowering, self.resources, interpreted)

    def execute(
        self,
        plan: Plan,
        values: Sequence[Any],
        traced: bool,
        stop: Stop | None = None,
        journal: Journal | None = None,
    ) -> tuple[list[Any], StepRecord | None]:
        """Run one step. Only a server passes a `stop` and a `journal`: see `Plan.run`."""
        is_first, began = plan.cold, plan.requested_ns
        if self._shared_gpus:
            follow_the_caller(self._shared_gpus)
        try:
            results, record = plan.run(values, traced, stop, journal)
        except ResourceExhaustedError as error:
            self._describe_memory(error, plan.request, values)
            raise
        if is_first and record is not None:
            record.note_planning(next(iter(self.resources.devices)), began)
        return results, record

    # The rest serves the session's other methods, edits, and the warm path.

    @property
    def closed(self) -> bool:
        return self.resources.closed

    def check_open(self) -> None:
        self.resources.check_open()

    def prepare(self, request: Request) -> None:
        self.plan(request)

    def locate_feeds(self, request: Request, values: list[Any]) -> tuple[Request, list[Any]]:
        if any(map(card_of, values)):
            request, values = borrow_feeds(request, values, self.resources.gpus)
        if self.resources.gpus and (request.fed_on or request.on_device):
            self._shared_gpus = [*self.resources.gpus.values()]
            self.warm.clear()
        return request, values

    def keep_warm(self, key: Hashable, request: Request, edits: int) -> None:
        if self._shared_gpus:
            return
        with self.lock:
            plan = self._plans.get(request) if edits == self.edits else None
            if plan is not None and not plan.cold and not self._shared_gpus:
                function, raise_for_node = plan.shortcut()

                def fail(error: Exception, values: Sequence[Any]) -> NoReturn:
                    try:
                        raise_for_node(error)
                    except ResourceExhaustedError as blamed:
                        self._describe_memory(blamed, plan.request, values)
                        raise

                self.warm[key] = Shortcut(edits, function, fail)

    def explain(self, request: Request) -> Explanation:
        with self.lock:
            self.resources.check_open()
            with collector_paused(len(graph := self.current_graph(request))):
                return explain(self.lower(graph, request, self.options)[1], self.resources)

    def partitions(self, request: Request) -> dict[DeviceInfo, list[Node]]:
        """The nodes that each device runs. They are worked out anew, as a plan may be on tasks."""
        with self.lock:
            self.resources.check_open()
            nodes, lowering = self.lower(self.current_graph(request), request, self.options)
        by_device = {d: [n for n in nodes.values() if n.device == d] for d in lowering.devices}
        return {device: part for device, part in by_device.items() if part}

    def memory(self) -> dict[DeviceInfo, int]:
        """As `variable_bytes`, but it takes the lock and first follows the graph's edits."""
        with self.lock:
            self.resources.check_open()
            self.current_graph(_NOTHING)
            return self.resources.state.memory()

    def variable_bytes(self) -> Mapping[DeviceInfo, int]:
        return self.resources.state.memory()

    def set_jit(self, on: bool) -> None:
        with self.lock, uninterrupted():
            self.options = self.options._replace(jit=on)
            self.forget_plans()

    def variable_values(self) -> dict[str, Array]:
        """Variables that no step has used yet get their initial values, but not yet a home."""
        with self.lock:
            self.resources.check_open()
            graph, state = self.current_graph(_NOTHING), self.resources.state
            unused = [
                name
                for name, node in graph.items()
                if traits(node.op).is_variable and name not in state.homes
            ]
            try:
                self._initialise(graph, unused)
            finally:
                for name in unused:
                    state.homes.pop(name, None)
            return state.values()

    def set_variables(self, values: Mapping[str, Array]) -> None:
        with self.lock:
            self.resources.check_open()
            graph = self.current_graph(_NOTHING)
            host = next(iter(self.resources.devices.values()))
            with uninterrupted():
                self.resources.state.set_values({graph[n]: v for n, v in values.items()}, host)

    def reset(self) -> None:
        with self.lock, uninterrupted():
            self.resources.check_open()
            self.forget_plans()
            self.resources.state.clear()

    def close(self) -> None:
        with self.lock, uninterrupted():
            self.forget_plans()
            self._known_clusters = KnownClusters()
            self.resources.close()

    abandon = close

    def forget_plans(self) -> None:
        self._plans.clear()
        self.warm.clear()

    def current_graph(self, request: Request) -> Nodes:
        """The graph's nodes. After an edit, plans are dropped and state follows its nodes."""
        with self.graph.store.lock:
            graph, edits = self.graph.store.snapshot(), self.graph.store.edits
            restorable, request = self.graph.store.restorable, request.renamed(graph)
            for name in (*request.feeds, *request.fetches, *request.targets):
                self.graph.store.node_of(name.removeprefix("^"))  # an edit may have removed it
        state = self.resources.state
        if edits != self.edits or state.kernels or state.set_aside:
            with uninterrupted():  # state is not left between two names
                if edits != self.edits:
                    self.forget_plans()
                    state.homes.clear()  # variables may be placed anew
                    self.edits = edits
                state.follow(graph, restorable)
        state.find_shared(graph, self.resources.devices)
        return graph

    def _initialise(self, graph: Nodes, variables: list[str]) -> None:
        graph, setters = self.resources.state.initialisation(graph, variables)
        if setters:
            try:
                once = Options(self.options.soft_placement, optimize=False)
                nodes, lowering = self.lower(graph, Request((), (), setters), once)
                self.make_plan(nodes, lowering, interpreted=True).run((), traced=False)
            except WorkbenchError as error:
                error.add_note("This was while setting variables to their initial values.")
                raise

    def _describe_memory(
        self, error: WorkbenchError, request: Request, values: Sequence[Any] | None
    ) -> None:
        graph, homes = self.graph.store.snapshot(), dict(self.resources.state.homes)
        describe_memory(error, Lowering(graph, request, self.devices, self.options, homes), values)


class Shortcut(NamedTuple):
    """A step that has run before, in the form that the warm path calls."""

    edits: int
    function: Callable[..., list[Any]]
    """From the fed values to the results."""
    fail: Callable[[Exception, Sequence[Any]], NoReturn]
    """Given an error of `function` and the fed values, it raises the error that users get."""


class Executor(Protocol):
    """What a Session needs of an executor, local or remote."""

    graph: Graph
    target: str | None
    devices: tuple[DeviceInfo, ...]
    options: Options
    warm: BoundedCache[Hashable, Shortcut]
    """The warm path reads this without a lock. It is emptied when plans are dropped."""

    def plan(self, request: Request) -> Any: ...

    def execute(
        self, plan: Any, values: Sequence[Any], traced: bool
    ) -> tuple[list[Any], StepRecord | None]: ...

    def prepare(self, request: Request) -> None:
        """Plan now, even if that takes a call to a server."""

    def locate_feeds(self, request: Request, values: list[Any]) -> tuple[Request, list[Any]]:
        """The request and values to use, given that some values may be in a GPU's memory."""

    def keep_warm(self, key: Hashable, request: Request, edits: int) -> None:
        """Put a step that has run in `warm`, if it may go there. It was resolved at `edits`."""

    @property
    def closed(self) -> bool: ...

    def check_open(self) -> None: ...

    def set_jit(self, on: bool) -> None: ...

    def explain(self, request: Request) -> Explanation: ...

    def variable_values(self) -> dict[str, Array]: ...

    def set_variables(self, values: Mapping[str, Array]) -> None: ...

    def variable_bytes(self) -> Mapping[DeviceInfo, int] | None:
        """It only looks, and waits for no step. None if a server does not say at once."""

    def reset(self) -> None: ...

    def close(self) -> None: ...

    def abandon(self) -> None:
        """Close, for a Session that is being collected: on any thread, at any moment."""
