"""Making plans, caching them, and keeping them true to the graph."""

import os
import sys
import threading
import warnings
from collections.abc import Callable, Hashable, Mapping
from typing import Any

from workbench.base.collector import collector_paused
from workbench.base.interrupts import uninterrupted
from workbench.errors import PlacementWarning, WorkbenchError
from workbench.graph.graph import Graph
from workbench.ir.device_names import DeviceInfo
from workbench.ir.dtypes import Array
from workbench.ir.node import Node, Nodes
from workbench.jit.activity import report_clustering
from workbench.ops.variables import VARIABLES
from workbench.passes.lowering import KnownClusters, Lowering, Options, Request
from workbench.passes.pipeline import lower
from workbench.runtime.explanation import Explanation, explain
from workbench.runtime.plan import Plan
from workbench.runtime.resources import Resources

MAX_PLANS = 256
_NOTHING = Request((), (), ())
_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep


class Planner:
    def __init__(self, graph: Graph, resources: Resources, options: Options) -> None:
        self.warm: dict[Hashable, Plan] = {}
        """Plans that have run, by the caller's own arguments. Steps read this without a lock."""
        self._graph, self._resources, self.options = graph, resources, options
        self._known_clusters = KnownClusters()
        self._plans: dict[Request, Plan] = {}
        self._edits = graph.store.edits
        self.warn: Callable[[str], object] = warn_the_caller
        """Told of each request for a device that soft placement overrides, once."""
        self._warned: set[str] = set()
        self._lock = threading.RLock()

    def plan(self, request: Request) -> Plan:
        """The plan for `request`. The variables that it uses have their initial values."""
        plan = self._plans.get(request)
        if plan is not None and plan.edits == self._graph.store.edits:
            return plan
        with self._lock:
            return self._resources.while_held(self._find_or_build, request)

    def keep_warm(self, key: Hashable, request: Request, plan: Plan) -> None:
        with self._lock:
            if self._plans.get(request) is plan:  # or else a reset or close came in between
                _store(self.warm, key, plan)

    def explain(self, request: Request) -> Explanation:
        with self._lock:
            self._resources.check_open()
            with collector_paused(len(graph := self._current_graph(request))):
                return explain(self._lower(graph, request, self.options)[1], self._resources)

    def partitions(self, request: Request) -> dict[DeviceInfo, list[Node]]:
        """The nodes that each device runs. Plans do not keep them, so they are worked out anew."""
        with self._lock:
            self._resources.check_open()
            nodes, lowering = self._lower(self._current_graph(request), request, self.options)
        by_device = {d: [n for n in nodes.values() if n.device == d] for d in lowering.devices}
        return {device: part for device, part in by_device.items() if part}

    def memory(self) -> dict[DeviceInfo, int]:
        with self._lock:
            self._resources.check_open()
            self._current_graph(_NOTHING)
            return self._resources.state.memory()

    def change_options(self, **changes: bool) -> None:
        with self._lock, uninterrupted():
            self.options = self.options._replace(**changes)
            self._forget_plans()

    def variable_values(self) -> dict[str, Array]:
        """Variables that no step has used yet get their initial values, but not yet a home."""
        with self._lock:
            self._resources.check_open()
            graph, state = self._current_graph(_NOTHING), self._resources.state
            unused = [
                name
                for name, node in graph.items()
                if node.op in VARIABLES and name not in state.homes
            ]
            try:
                self._initialise(graph, unused)
            finally:
                for name in unused:
                    state.homes.pop(name, None)
            return state.values()

    def set_variables(self, values: Mapping[str, Array]) -> None:
        with self._lock:
            self._resources.check_open()
            graph = self._current_graph(_NOTHING)
            host = next(iter(self._resources.devices.values()))
            with uninterrupted():
                self._resources.state.set_values({graph[n]: v for n, v in values.items()}, host)

    def reset(self) -> None:
        with self._lock, uninterrupted():
            self._resources.check_open()
            self._forget_plans()
            self._resources.state.clear()

    def close(self) -> None:
        with self._lock, uninterrupted():
            self._forget_plans()
            self._known_clusters = KnownClusters()
            self._resources.close()

    def _forget_plans(self) -> None:
        self._plans.clear()
        self.warm.clear()

    def _current_graph(self, request: Request) -> Nodes:
        with self._graph.store.lock:
            graph, edits = self._graph.store.snapshot(), self._graph.store.edits
            restorable, request = self._graph.store.restorable, request.renamed(graph)
            for name in (*request.feeds, *request.fetches, *request.targets):
                self._graph.store.node_of(name.removeprefix("^"))  # an edit may have removed it
        with uninterrupted():  # state is not left between two names
            if edits != self._edits:
                self._forget_plans()
                self._resources.state.homes.clear()  # variables may be placed anew
                self._edits = edits
            self._resources.state.follow(graph, restorable)
        self._resources.state.find_shared(graph, self._resources.devices)
        return graph

    def _find_or_build(self, request: Request) -> Plan:
        graph = self._current_graph(request)
        if (plan := self._plans.get(request)) is None:
            with collector_paused(len(graph)):
                plan = self._build(graph, request)
            _store(self._plans, request, plan)
        return plan

    def _build(self, graph: Nodes, request: Request) -> Plan:
        nodes, lowering = self._lower(graph, request, self.options)
        plan = self._make_plan(nodes, lowering)
        report_clustering(lowering)
        self._initialise(graph, [name for name, node in nodes.items() if node.op in VARIABLES])
        return plan

    def _make_plan(self, nodes: Nodes, lowering: Lowering) -> Plan:
        return Plan(nodes, lowering, self._resources, self._edits)

    def _initialise(self, graph: Nodes, variables: list[str]) -> None:
        graph, setters = self._resources.state.initialisation(graph, variables)
        if setters:
            try:
                once = Options(self.options.soft_placement, optimize=False)
                nodes, lowering = self._lower(graph, Request((), (), setters), once)
                self._make_plan(nodes, lowering).run((), traced=False)
            except WorkbenchError as error:
                error.add_note("This was while setting variables to their initial values.")
                raise

    def _lower(self, graph: Nodes, request: Request, options: Options) -> tuple[Nodes, Lowering]:
        devices = [device.info for device in self._resources.devices.values()]
        homes, request = self._resources.state.homes, request.renamed(graph)
        lowering = Lowering(graph, request, devices, options, homes, self._known_clusters)
        nodes = lower(lowering)
        for requested, name in lowering.unmet.items():
            if requested not in self._warned and name in lowering.placement:
                self._warned.add(requested)
                message = (
                    f"For {name!r}, {lowering.placement[name].reason}. session.explain shows where "
                    "every node runs, and Session(graph, emulate=True) adds an emulated GPU. If a "
                    "card is missing, the command `workbench doctor` says why."
                )
                self.warn(message)
        return nodes, lowering


def _store(cache: dict[Any, Plan], key: Hashable, plan: Plan) -> None:
    if len(cache) >= MAX_PLANS:
        del cache[next(iter(cache))]
    cache[key] = plan


def warn_the_caller(message: str) -> None:
    """The warning points at the user's line."""
    depth, frame = 1, sys._getframe(0)
    while frame.f_back is not None and frame.f_code.co_filename.startswith(_PACKAGE):
        depth, frame = depth + 1, frame.f_back
    warnings.warn(message, PlacementWarning, stacklevel=depth)
