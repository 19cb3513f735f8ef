"""What stands between the master and the runtime.

The master knows handles, versions and messages. A backend knows devices and runs steps: in the
master's own process, or on the workers of a Dask cluster. Every method may be called from any
thread, and raises only `WorkbenchError`s.
"""

import threading
import weakref
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from workbench.base.checks import check_count
from workbench.devices.discovery import MAX_DEVICES, name_devices
from workbench.devices.registry import make_device
from workbench.errors import UnavailableError
from workbench.graph.graph import Graph
from workbench.ir.device_names import DeviceInfo, session_devices
from workbench.ir.node import Node
from workbench.passes.lowering import Options, Request
from workbench.runtime.arguments import check_feed_count
from workbench.runtime.containers import Containers
from workbench.runtime.executor import LocalExecutor
from workbench.runtime.journal import Journal
from workbench.runtime.resources import Resources
from workbench.runtime.stop import Stop
from workbench.trace.span import Span


def task_name(task: int) -> str:
    """
    >>> task_name(1)
    '/job:worker/replica:0/task:1'
    """
    return f"/job:worker/replica:0/task:{task}"


class SessionOptions(NamedTuple):
    """As `wb.Session` takes them. Device counts are per task."""

    soft_placement: bool = True
    optimize: bool = True
    jit: bool = False
    scoped_allocator: bool = False
    cpus: int = 1
    gpus: int | None = None
    """None takes what the backend was started with."""
    emulate: bool = False
    """Whether to emulate GPUs even if the backend was not started so."""
    threads: int | None = None
    share_variables: bool = False
    """Whether variables outlive the session, under their container and name."""

    @property
    def for_passes(self) -> Options:
        return Options(self.soft_placement, self.optimize, self.jit, self.scoped_allocator)


class StepResult(NamedTuple):
    values: list[Any]
    """One for each fetch, on the host: an array, a NumPy scalar, or None for a "^name"."""
    spans: Sequence[Span] = ()
    """If traced. They are step 0's, on the master's `perf_counter_ns` clock."""
    partitions: Mapping[DeviceInfo, Sequence[Node]] | None = None
    """If asked for: the nodes that each device ran, with `_Send`, `_Recv` and the like."""


class BackendSession:
    """Runs steps of a graph that the master goes on extending or editing.

    Once it is closed, every call but `close` is FailedPrecondition. `close` is safe twice, and
    during a step, which finishes or fails but never hangs.
    """

    def __init__(self, executor: LocalExecutor) -> None:
        self.executor, self.graph, self.devices = executor, executor.graph, executor.devices
        self.prepare, self.explain, self.reset = executor.prepare, executor.explain, executor.reset
        self.variable_values, self.set_variables = executor.variable_values, executor.set_variables
        self.close = executor.close
        self._warnings: list[str] = []
        self._lock = threading.Lock()
        executor.warn = self._warnings.append

    def run(
        self,
        request: Request,
        values: Sequence[Any],
        *,
        traced: bool = False,
        partitions: bool = False,
        stop: Stop | None = None,
        journal: Journal | None = None,
    ) -> StepResult:
        """One step, with a value for each feed. `stop` carries a deadline and a cancel signal.

        If it fails, its writes are undone. With a `journal`, that is left to the caller.
        """
        check_feed_count(request, values)
        plan = self.executor.plan(request)
        results, record = self.executor.execute(plan, values, traced, stop, journal)
        return StepResult(
            results,
            () if record is None else list(record.spans(0)),
            self.executor.partitions(request) if partitions else None,
        )

    def journal(self) -> Journal:
        """A new one, for several calls of `run` that are one step."""
        return Journal(self.executor.resources.state.endings)

    def take_warnings(self) -> list[str]:
        """The placement warnings since the last call. They are for the client, not the server."""
        with self._lock:
            taken = self._warnings[:]
            del self._warnings[: len(taken)]
        return taken

    def set_jit(self, on: bool) -> None:
        self.executor.check_open()
        self.executor.set_jit(on)

    def memory(self) -> dict[DeviceInfo, int]:
        """For each device, the bytes that the session's variables take there."""
        return dict.fromkeys(self.devices, 0) | self.executor.memory()


class Backend(ABC):
    """`gpus` and `emulate` are for sessions that do not say."""

    def __init__(self, gpus: int | None, emulate: bool, containers: Containers) -> None:
        self._gpus, self._emulate, self._containers = gpus, emulate, containers
        self._executors: weakref.WeakSet[LocalExecutor] = weakref.WeakSet()
        self._lock, self._closed = threading.Lock(), False

    @abstractmethod
    def devices(self, options: SessionOptions) -> tuple[DeviceInfo, ...]:
        """What a session would get, by task. The first is task 0's CPU:0."""

    @abstractmethod
    def executor(self, graph: Graph, options: SessionOptions) -> LocalExecutor: ...

    def device_counts(self, options: SessionOptions) -> tuple[int, int | None, bool]:
        """`cpus`, `gpus` and `emulate`, with the backend's own where the session does not say."""
        gpus = self._gpus if options.gpus is None else options.gpus
        return options.cpus, gpus, options.emulate or (self._emulate and options.gpus != 0)

    def open(self, graph: Graph, options: SessionOptions) -> BackendSession:
        if options.threads is not None:
            check_count("threads", options.threads, 1, MAX_DEVICES)
        self.devices(options)  # it may have to ask the tasks, which is not for under the lock
        with self._lock:
            if self._closed:
                raise UnavailableError("The server is shutting down.")
            executor = self.executor(graph, options)
            if options.share_variables:
                executor.resources.state.containers = self._containers
            self._executors.add(executor)
            return BackendSession(executor)

    def wipe(self, containers: Sequence[str]) -> None:
        """Drop the shared variables of these containers. With none named, the default one's."""
        self._containers.wipe(containers)

    def close(self) -> None:
        """Close every session, and drop every variable. Safe twice."""
        with self._lock:
            self._closed, executors = True, list(self._executors)
        for executor in executors:
            executor.close()
        self._containers.wipe_all()


class LocalBackend(Backend):
    """One task, which is the master's own process.

    >>> backend = LocalBackend(gpus=0)
    >>> with wb.Graph() as g:
    ...     _ = wb.op("Neg", wb.placeholder("int32", name="x"), name="y")
    >>> backend.open(g, SessionOptions()).run(Request(("x",), ("y",), ()), [[1, 2]]).values
    [array([-1, -2], dtype=int32)]
    >>> backend.close()
    """

    def __init__(self, *, gpus: int | None = None, emulate: bool = False) -> None:
        super().__init__(gpus, emulate, Containers())
        self.devices(SessionOptions())  # so that GPUs that are not there are reported at once

    def devices(self, options: SessionOptions) -> tuple[DeviceInfo, ...]:
        return session_devices(name_devices(*self.device_counts(options), task_name(0)))

    def executor(self, graph: Graph, options: SessionOptions) -> LocalExecutor:
        resources = Resources(map(make_device, self.devices(options)), options.threads)
        return LocalExecutor(graph, resources, options.for_passes)
