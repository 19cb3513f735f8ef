"""The Session: it runs steps of a graph on a set of devices."""

import copy
import functools
import itertools
import os
import weakref
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from workbench.base.checks import check_count, wrong_type
from workbench.devices.discovery import MAX_DEVICES
from workbench.devices.handover import card_of, on_host
from workbench.errors import InvalidArgumentError, ResourceExhaustedError, UnimplementedError
from workbench.graph.graph import Graph
from workbench.ir.device_names import DeviceInfo
from workbench.passes.lowering import Options, Request
from workbench.runtime.arguments import LEAVES, flatten, read_foreign, resolve, unflatten
from workbench.runtime.debugging.debugger import Debugger
from workbench.runtime.executor import Executor, LocalExecutor
from workbench.runtime.explanation import Explanation
from workbench.runtime.plan import Plan, quiet
from workbench.runtime.planner import MAX_PLANS
from workbench.runtime.repeats import Repeats
from workbench.trace import tracer
from workbench.trace.record import StepRecord
from workbench.trace.trace import Context, RecordedSpans, Trace

if TYPE_CHECKING:
    from workbench.analysis.prediction.gpus import GpuSpec
    from workbench.analysis.prediction.result import Prediction
    from workbench.analysis.prediction.suggestion import Suggestion

Feeds = Mapping[Any, Any] | None
MAX_TRACED_STEPS = 1_000_000
_tracers = tracer.running
_NO_FEEDS: dict[Any, Any] = {}
_numbers = itertools.count(1)
_sessions: dict[int, "weakref.ref[Session]"] = {}


class Session:
    """Runs steps of `graph`, and keeps its variables. Any number of threads may share one.

    `gpus=None` takes every real GPU. `emulate=True` makes up the difference to `gpus`, and to at
    least one, with emulated GPUs. With `soft_placement`, a node whose device is missing runs on
    the CPU, with a warning. `optimize` folds constants, simplifies and merges duplicates. `jit`
    compiles clusters of nodes to machine code, whose large loops use up to `threads` threads.
    `scoped_allocator` runs many small ops of one kind as one.

    With a `target` such as "grpc://127.0.0.1:2222", from `workbench serve` or a `wb.Cluster`, steps
    run on that server, and `cpus` and `gpus` count each task's devices. Nothing else changes.

    >>> with wb.Graph() as g:
    ...     x = wb.placeholder("float32", name="x")
    ...     with wb.device("gpu:0"):
    ...         y = x * x
    >>> with wb.Session(g, emulate=True) as session:
    ...     session.run(y, {x: [1, 2, 3]})
    array([1., 4., 9.], dtype=float32)
    """

    def __init__(
        self,
        graph: Graph,
        target: str | None = None,
        *,
        cpus: int = 1,
        gpus: int | None = None,
        emulate: bool = False,
        soft_placement: bool = True,
        optimize: bool = True,
        jit: bool = False,
        scoped_allocator: bool = False,
        threads: int | None = None,
    ) -> None:
        if not isinstance(graph, Graph):
            raise wrong_type("A session's graph", Graph, graph)
        if threads is not None:
            check_count("threads", threads, 1, MAX_DEVICES)
        self._graph = graph
        options = Options(bool(soft_placement), bool(optimize), bool(jit), bool(scoped_allocator))
        self._options = options  # as it was made; the executor knows whether the JIT is on now
        from workbench.distributed.client import RemoteExecutor

        self.executor: Executor = (
            LocalExecutor(graph, options, cpus, gpus, emulate, threads)
            if target is None or target == ""
            else RemoteExecutor(graph, target, options, cpus, gpus, emulate, threads)
        )
        self._traced: tuple[tuple[int, int], Graph] | None = None  # the graph, as last traced
        self._requests: dict[Hashable, tuple[int, Request]] = {}  # with the graph's edit count
        self._warm = self.executor.warm
        self._repeats = Repeats()
        weakref.finalize(self, self.executor.abandon).atexit = False
        number = next(_numbers)
        _sessions[number] = weakref.ref(self, functools.partial(_sessions.pop, number))

    @property
    def graph(self) -> Graph:
        return self._graph

    @property
    def devices(self) -> tuple[DeviceInfo, ...]:
        """Full device names. Each also has `type`, `number`, `emulated` and `label`."""
        return self.executor.devices

    @property
    def jit(self) -> bool:
        """Whether steps are compiled. It can be switched: variables and compiled code are kept."""
        return self.executor.jit

    @jit.setter
    def jit(self, on: bool) -> None:
        self.executor.set_jit(bool(on))

    def run(
        self, fetches: Any, feeds: Feeds = None, *, targets: Any = (), on_device: bool = False
    ) -> Any:
        """Run one step, and give the fetches' values in the fetches' own structure.

        Fetches and the keys of `feeds` are tensors or names. `targets` run, but give no value.

        A CuPy array or another DLPack tensor is read where it lies. With `on_device`, what a GPU
        computes stays there too, as an array that can be fed again, or copied back by `get`.

        >>> with wb.Graph() as g, wb.device("gpu:0"):
        ...     y = wb.placeholder("int32", name="x") * 2
        >>> session = wb.Session(g, emulate=True)
        >>> doubled = session.run(y, {"x": [1, 2]}, on_device=True)
        >>> session.run(y, {"x": doubled}, on_device=True).get()
        array([4, 8], dtype=int32)
        """
        feeds = feeds if type(feeds) is dict else _as_dict(feeds)
        key = _key(fetches, feeds, targets)
        plan = self._warm.get(key)
        if plan is None or plan.edits != self._graph.store.edits or _tracers or on_device:
            request = self._known_request(key, fetches, feeds, targets)
            request = self._staying(request) if on_device else request
            results = self._step(key, request, [*feeds.values()])[0]
        else:
            try:
                results = quiet().run(plan.function, *feeds.values())
            except Exception as error:
                results = self._after_failure(key, plan, [*feeds.values()], error)
        return results[0] if isinstance(fetches, LEAVES) else unflatten(fetches, iter(results))

    def make_callable(
        self, fetches: Any, feeds: Any = (), *, targets: Any = (), on_device: bool = False
    ) -> Callable[..., Any]:
        """A function that runs this step, taking the feeds by position. It is the quickest way.

        >>> with wb.Graph() as g:
        ...     y = wb.placeholder("int32", name="x") + 1
        >>> int(wb.Session(g).make_callable(y, ["x"])(41))
        42
        """
        single, fetches = isinstance(fetches, LEAVES), unflatten(fetches, iter(flatten(fetches)))
        feeds, targets = _names(feeds), flatten(targets)
        key, find, graph, count = object(), self._warm.get, self._graph, len(feeds)

        def request() -> Request:
            """It is read again after an edit, since tensors follow a rename."""
            known = self._known_request(key, fetches, feeds, targets)
            return self._staying(known) if on_device else known

        self.executor.prepare(request())

        def step(*values: Any) -> Any:
            plan = find(key)
            if plan is None or plan.edits != graph.store.edits or _tracers or len(values) != count:
                results = self._step(key, request(), values)[0]
            else:
                try:
                    results = quiet().run(plan.function, *values)
                except Exception as error:
                    results = self._after_failure(key, plan, values, error)
            return results[0] if single else unflatten(fetches, iter(results))

        return step

    def trace(
        self,
        fetches: Any,
        feeds: Feeds = None,
        *,
        targets: Any = (),
        steps: int = 1,
        on_device: bool = False,
    ) -> Trace:
        """Run `steps` steps and record them. The trace's `result` is the last one's."""
        check_count("steps", steps, 1, MAX_TRACED_STEPS)
        feeds = _as_dict(feeds)
        key, values = _key(fetches, feeds, targets), [*feeds.values()]
        request = self._known_request(key, fetches, feeds, targets)
        request = self._staying(request) if on_device else request
        records: list[StepRecord] = []
        for _ in range(steps):
            results, record = self._step(key, request, values, traced=True, again=bool(records))
            assert record is not None
            records.append(record)
        result = unflatten(fetches, iter(results))
        if self._traced is None or self._traced[0] != (self._graph.store.edits, len(self._graph)):
            self._traced = (self._graph.store.edits, len(self._graph)), copy.copy(self._graph)
        shapes = zip(request.feeds, map(np.shape, values), strict=True)
        context = Context(
            session_devices=self.devices,
            ran_here=self.executor.target is None,
            fed_shapes={tensor: tuple(shape) for tensor, shape in shapes if shape},
        )
        return Trace(RecordedSpans(records), result=result, graph=self._traced[1], context=context)

    def predict(
        self,
        fetches: Any,
        feeds: Feeds = None,
        *,
        targets: Any = (),
        steps: int = 1,
        placement: Mapping[Any, str | None] | None = None,
        gpu: "str | GpuSpec | Mapping[str, Any] | None" = None,
    ) -> "Prediction":
        """What `trace` would show if the nodes in `placement` were moved to those devices.

        `gpu` puts an estimate in place of the session's GPUs, or adds one: "T4", "A100", "H100",
        or a `wb.GpuSpec`. The first call measures the ops by running the step a few times, aside:
        the graph, variables and random streams stay as they are.

        >>> with wb.Graph() as g:
        ...     y = wb.op("Tanh", wb.placeholder("float32", name="x"), name="y")
        >>> prediction = wb.Session(g).predict(y, {"x": 2}, placement={"y": "gpu:0"}, gpu="H100")
        >>> [span.direction for span in prediction.spans if span.kind == "copy"]
        ['host to device', 'device to host']
        """
        from workbench.analysis.prediction.model import Model

        model: Model = Model(self, fetches, feeds, targets, gpu)
        return model.predict(placement, steps)

    def suggest_placement(
        self,
        fetches: Any,
        feeds: Feeds = None,
        *,
        targets: Any = (),
        gpu: "str | GpuSpec | Mapping[str, Any] | None" = None,
    ) -> "Suggestion":
        """The placement that `predict` finds quickest, and why. Its `apply` moves the nodes.

        >>> with wb.Graph() as g, wb.device("gpu:0"):
        ...     y = wb.op("Neg", wb.placeholder("float32", name="x"), name="y")
        >>> slow = {"float32_tflops": 1, "memory_gb_s": 1, "link_gb_s": 1, "launch_us": 1e5}
        >>> wb.Session(g).suggest_placement(y, {"x": 2}, gpu=slow).moves
        {'x': 'CPU:0', 'y': 'CPU:0'}
        """
        from workbench.analysis.prediction.suggest import suggest_placement

        return suggest_placement(self, fetches, feeds, targets, gpu)

    def explain(self, fetches: Any, feeds: Any = None, *, targets: Any = ()) -> Explanation:
        """How this step would run, without running it. `feeds` can be just the names.

        >>> with wb.Graph() as g, wb.device("gpu:0"):
        ...     y = wb.op("Neg", wb.placeholder("float32", name="x"), name="y")
        >>> wb.Session(g, emulate=True).explain(y, ["x"]).placement["y"].reason
        'as requested'
        """
        return self.executor.explain(self._request(fetches, _names(feeds), targets))

    def debug(self, fetches: Any, feeds: Feeds = None, *, targets: Any = ()) -> Debugger:
        """The next step, to go through node by node. The session's variables are not changed.

        >>> with wb.Graph() as g:
        ...     y = wb.op("Sqrt", wb.placeholder("float32", name="x"), name="y")
        >>> wb.Session(g).debug(y, {"x": [4, -1]}).find_nan().node
        'y'
        """
        feeds = _as_dict(feeds)
        request = self._request(fetches, feeds, targets)
        fetches = unflatten(fetches, iter(flatten(fetches)))
        return Debugger(self._graph, self.executor, request, fetches, [*feeds.values()])

    def save_variables(self, path: str | os.PathLike[str]) -> None:
        """Write every variable's value to an .npz file, under the variable's name."""
        from workbench.formats.variables import save_variables

        save_variables(self.executor.variable_values(), path)

    def restore_variables(self, path: str | os.PathLike[str]) -> None:
        """Set variables from an .npz file. If any value does not fit, none is set."""
        from workbench.formats.variables import load_variables

        self.executor.set_variables(load_variables(self._graph, path))

    def reset(self) -> None:
        """Forget all state: variables take their initial values, and random streams start again."""
        self.executor.reset()

    def close(self) -> None:
        """Free the session's memory and threads. Steps that are running still finish."""
        self.executor.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        state = "closed " if self.executor.closed else ""
        where = f" at {self.executor.target}" if self.executor.target else ""
        return f"<{state}Session on {', '.join(device.label for device in self.devices)}{where}>"

    def _request(self, fetches: Any, feeds: Any, targets: Any) -> Request:
        self.executor.check_open()
        with self._graph.store.lock:
            return resolve(self._graph, feeds, flatten(fetches), flatten(targets))

    def _known_request(self, key: Hashable, fetches: Any, feeds: Any, targets: Any) -> Request:
        """For steps that never take the warm way: traced ones, and those on a server."""
        graph, known = self._graph, self._requests.get(key)
        if known is None or known[0] != graph.store.edits:
            if len(self._requests) >= MAX_PLANS:
                self._requests.clear()
            with graph.store.lock:
                request = self._request(fetches, feeds, targets)
                request = request.pinned(graph.store.snapshot())
                known = graph.store.edits, request
            self._requests[key] = known
        return known[1]

    def _staying(self, request: Request) -> Request:
        if self.executor.target:
            raise UnimplementedError(
                f"A result cannot stay on a device of {self.executor.target}, which is another "
                "process. Leave out on_device, or keep the value there in a wb.variable."
            )
        return request._replace(on_device=True)

    def _after_failure(
        self, key: Hashable, plan: Plan, values: Sequence[Any], error: Exception
    ) -> list[Any]:
        """A warm step looks at nothing first, so this is where it meets a feed that is on a GPU."""
        if any(map(card_of, values)):  # feeds are read before any node runs
            return self._step(key, plan.request, values)[0]
        try:
            plan.raise_for_node(error)
        except ResourceExhaustedError as blamed:
            assert isinstance(self.executor, LocalExecutor)  # no other has warm plans
            self.executor.account_for(blamed, plan.request, values)
            raise

    def _step(
        self,
        key: Hashable,
        request: Request,
        values: Sequence[Any],
        traced: bool = False,
        again: bool = False,
    ) -> tuple[list[Any], StepRecord | None]:
        """The long way, for a step that is cold, traced, remote or follows an edit."""
        if len(values) != len(request.feeds):
            raise InvalidArgumentError(
                f"This step takes a value for each of {list(request.feeds)}, but got {len(values)}."
            )
        if self.executor.target and any(map(card_of, values)):
            values = [*map(read_foreign, request.feeds, itertools.repeat(on_host), values)]
        results, record = self.executor.step(key, request, values, traced or bool(_tracers))
        if record is not None:
            if record.intervals:  # where copies are
                self._repeats.note(record, request.feeds, values, again)
            tracer.report_step(record, self._graph)
        return results, record


def open_sessions() -> dict[int, Session]:
    """This process's open sessions, numbered as they were made. Listing keeps none alive."""
    alive = {number: reference() for number, reference in _sessions.copy().items()}
    return {n: session for n, session in alive.items() if session and not session.executor.closed}


def _key(fetches: Any, feeds: dict[Any, Any], targets: Any) -> Hashable:
    """The caller's own tensors and names, so that a warm step resolves none of them."""
    return (
        (fetches,) if isinstance(fetches, LEAVES) else tuple(flatten(fetches)),
        tuple(feeds),
        () if type(targets) is tuple and not targets else tuple(flatten(targets)),
    )


def _as_dict(feeds: Feeds) -> dict[Any, Any]:
    if feeds is None:
        return _NO_FEEDS
    if not isinstance(feeds, Mapping):
        raise InvalidArgumentError(
            f"Feeds are a dict from tensors or names to values, not a {type(feeds).__name__}."
        )
    return dict(feeds)


def _names(feeds: Any) -> list[Any]:
    return [] if feeds is None else list(feeds) if isinstance(feeds, Mapping) else flatten(feeds)
