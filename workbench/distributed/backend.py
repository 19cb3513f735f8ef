"""What stands between the master and the runtime.

The master knows handles, versions and messages. A backend knows devices and runs steps: in the
master's own process, or on the workers of a Dask cluster. Every method may be called from any
thread, and raises only `WorkbenchError`s.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Protocol

from workbench.graph.graph import Graph
from workbench.ir.device_names import DeviceInfo
from workbench.ir.dtypes import Array
from workbench.ir.node import Node
from workbench.passes.lowering import Options, Request
from workbench.runtime.explanation import Explanation
from workbench.runtime.journal import Journal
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


class BackendSession(Protocol):
    """Runs steps of a graph that the master goes on extending or editing.

    Requests come from `runtime.arguments.resolve`. Once it is closed, every call but `close` is
    FailedPrecondition.
    """

    @property
    def graph(self) -> Graph: ...

    @property
    def devices(self) -> tuple[DeviceInfo, ...]: ...

    def prepare(self, request: Request) -> None:
        """Plan a step without running it, so that a bad request fails now."""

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

    def journal(self) -> Journal:
        """A new one, for several calls of `run` that are one step."""

    def explain(self, request: Request) -> Explanation: ...

    def take_warnings(self) -> list[str]:
        """The placement warnings since the last call. They are for the client, not the server."""

    def set_jit(self, on: bool) -> None: ...

    def variable_values(self) -> dict[str, Array]: ...

    def set_variables(self, values: Mapping[str, Array]) -> None:
        """The caller has checked that each value fits its variable."""

    def memory(self) -> dict[DeviceInfo, int]:
        """For each device, the bytes that the session's variables take there."""

    def reset(self) -> None:
        """Forget the session's own state. Shared variables go only with their container."""

    def close(self) -> None:
        """Safe twice, and during a step, which finishes or fails but never hangs."""


class Backend(Protocol):
    def devices(self, options: SessionOptions) -> tuple[DeviceInfo, ...]:
        """What a session would get, by task. The first is task 0's CPU:0."""

    def open(self, graph: Graph, options: SessionOptions) -> BackendSession: ...

    def wipe(self, containers: Sequence[str]) -> None:
        """Drop the shared variables of these containers. With none named, the default one's."""

    def close(self) -> None:
        """Close every session, and drop every variable. Safe twice."""
