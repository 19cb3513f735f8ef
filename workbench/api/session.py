"""The Session: it runs steps of a graph on a set of devices.

Start at `Session.run`. A step has three parts:

    resolve    from the caller's tensors and names to a `Request`: what is fed, fetched and run
    plan       from the request to instructions for each device. It is done once, and kept.
    execute    run those instructions on the fed values

The session itself only reads arguments and shapes results. Plans, devices and variables belong to
its executor (`runtime/executor.py`). A step that has run before skips the first two parts, by the
wrapper in `warm.py`.
"""

import copy
import functools
import inspect
import itertools
import os
import weakref
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from workbench.api.warm import Kept, known_request, warm_path, warm_step
from workbench.base.checks import check_count, wrong_type
from workbench.devices.discovery import MAX_DEVICES, make_devices
from workbench.graph.graph import Graph
from workbench.ir.device_names import DeviceInfo
from workbench.passes.lowering import Options, Request
from workbench.runtime.arguments import Feeds, as_dict, flatten, unflatten
from workbench.runtime.debugging.debugger import Debugger
from workbench.runtime.executor import Executor, LocalExecutor
from workbench.runtime.explanation import Explanation
from workbench.runtime.repeats import Repeats
from workbench.runtime.resources import Resources
from workbench.trace import tracer
from workbench.trace.record import MAX_TRACED_STEPS, StepRecord
from workbench.trace.trace import Context, RecordedSpans, Trace

if TYPE_CHECKING:
    from workbench.analysis.prediction.gpus import GpuSpec
    from workbench.analysis.prediction.result import Prediction
    from workbench.analysis.prediction.suggestion import Suggestion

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
        options = Options(bool(soft_placement), bool(optimize), bool(jit), bool(scoped_allocator))
        self.executor: Executor
        """It is private, though it has no underscore."""
        if target is None or target == "":
            resources = Resources(make_devices(cpus, gpus, emulate), threads)
            self.executor = LocalExecutor(graph, resources, options)
        else:
            from workbench.distributed.client import RemoteExecutor  # gRPC is slow to import

            self.executor = RemoteExecutor(graph, target, options, cpus, gpus, emulate, threads)
        self.kept = Kept()
        """The warm path's caches. It is private, though it has no underscore."""
        self._traced: tuple[tuple[int, int], Graph] | None = None  # the graph, as last traced
        self._repeats = Repeats()
        weakref.finalize(self, self.executor.abandon).atexit = False
        number = next(_numbers)
        _sessions[number] = weakref.ref(self, functools.partial(_sessions.pop, number))

    @warm_path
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
        request, values = self._resolve(fetches, feeds, targets, on_device)
        plan = self.executor.plan(request)
        results, _ = self._execute(plan, values)
        return unflatten(fetches, iter(results))

    def _resolve(
        self, fetches: Any, feeds: Feeds, targets: Any, on_device: bool
    ) -> tuple[Request, list[Any]]:
        feeds = as_dict(feeds)
        request = known_request(self, fetches, feeds, targets)
        if on_device:
            request = request._replace(on_device=True)
        return self.executor.locate_feeds(request, [*feeds.values()])

    def _execute(
        self, plan: Any, values: Sequence[Any], traced: bool = False, again: bool = False
    ) -> tuple[list[Any], StepRecord | None]:
        """`again` says that the values are the last step's. A `DeviceTracer` traces every step."""
        results, record = self.executor.execute(plan, values, traced or bool(tracer.running))
        if record is not None:
            self._repeats.note(record, plan.request.feeds, values, again)
            tracer.report_step(record, self.graph)
        return results, record

    @property
    def graph(self) -> Graph:
        return self.executor.graph

    @property
    def devices(self) -> tuple[DeviceInfo, ...]:
        """Full device names. Each also has `type`, `number`, `emulated` and `label`."""
        return self.executor.devices

    @property
    def jit(self) -> bool:
        """Whether steps are compiled. It can be switched: variables and compiled code are kept."""
        return self.executor.options.jit

    @jit.setter
    def jit(self, on: bool) -> None:
        self.executor.set_jit(bool(on))

    def make_callable(
        self, fetches: Any, feeds: Any = (), *, targets: Any = (), on_device: bool = False
    ) -> Callable[..., Any]:
        """A function that runs this step, taking the feeds by position. It is the quickest way.

        >>> with wb.Graph() as g:
        ...     y = wb.placeholder("int32", name="x") + 1
        >>> int(wb.Session(g).make_callable(y, ["x"])(41))
        42
        """
        feeds = _names(feeds)
        request = known_request(self, fetches, feeds, targets)._replace(on_device=bool(on_device))
        self.executor.prepare(request)
        return warm_step(inspect.unwrap(Session.run), self, fetches, feeds, targets, on_device)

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
        request, values = self._resolve(fetches, feeds, targets, on_device)
        records: list[StepRecord] = []
        for _ in range(steps):
            plan = self.executor.plan(request)
            results, record = self._execute(plan, values, traced=True, again=bool(records))
            assert record is not None
            records.append(record)
        result = unflatten(fetches, iter(results))
        graph = self.graph
        version = graph.store.edits, len(graph)
        if self._traced is None or self._traced[0] != version:
            self._traced = version, copy.copy(graph)
        shapes = zip(request.feeds, map(np.shape, as_dict(feeds).values()), strict=True)
        context = Context(
            session_devices=self.devices,
            fetches=request.fetches,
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
        from workbench.analysis.prediction.predictor import Predictor

        model = Predictor(self.executor, fetches, feeds, targets, gpu)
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
        from workbench.analysis.prediction.predictor import Predictor
        from workbench.analysis.prediction.suggestion import suggest

        return suggest(Predictor(self.executor, fetches, feeds, targets, gpu), self.graph)

    def explain(self, fetches: Any, feeds: Any = None, *, targets: Any = ()) -> Explanation:
        """How this step would run, without running it. `feeds` can be just the names.

        >>> with wb.Graph() as g, wb.device("gpu:0"):
        ...     y = wb.op("Neg", wb.placeholder("float32", name="x"), name="y")
        >>> wb.Session(g, emulate=True).explain(y, ["x"]).placement["y"].reason
        'as requested'
        """
        return self.executor.explain(known_request(self, fetches, _names(feeds), targets))

    def debug(self, fetches: Any, feeds: Feeds = None, *, targets: Any = ()) -> Debugger:
        """The next step, to go through node by node. The session's variables are not changed.

        >>> with wb.Graph() as g:
        ...     y = wb.op("Sqrt", wb.placeholder("float32", name="x"), name="y")
        >>> wb.Session(g).debug(y, {"x": [4, -1]}).find_nan().node
        'y'
        """
        feeds = as_dict(feeds)
        request = known_request(self, fetches, feeds, targets)
        fetches = unflatten(fetches, iter(flatten(fetches)))
        return Debugger(self.executor, request, fetches, [*feeds.values()])

    def save_variables(self, path: str | os.PathLike[str]) -> None:
        """Write every variable's value to an .npz file, under the variable's name."""
        from workbench.formats.npy import save_variables

        save_variables(self.executor.variable_values(), path)

    def restore_variables(self, path: str | os.PathLike[str]) -> None:
        """Set variables from an .npz file. If any value does not fit, none is set."""
        from workbench.formats.npy import load_variables

        self.executor.set_variables(load_variables(self.graph, path))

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


def open_sessions() -> dict[int, Session]:
    """This process's open sessions, numbered as they were made. Listing keeps none alive."""
    alive = {number: reference() for number, reference in _sessions.copy().items()}
    return {n: session for n, session in alive.items() if session and not session.executor.closed}


def _names(feeds: Any) -> list[Any]:
    return [] if feeds is None else list(feeds) if isinstance(feeds, Mapping) else flatten(feeds)
