"""What `wb.Session(graph, "grpc://...")` runs its steps with.

The Session has checked names and structure, as it does for a local step. Here the server's graph
is brought up to date, and then one call does the work. Whatever the server's runtime raised, warned
of or told listeners of comes back in the reply, and is raised, warned of or told again.
"""

import itertools
from collections.abc import Hashable, Iterable, Mapping, Sequence
from contextlib import suppress
from time import perf_counter_ns
from typing import Any, NamedTuple, NoReturn

from workbench.base.cache import BoundedCache
from workbench.base.checks import check_count, warn_the_caller
from workbench.devices.discovery import MAX_DEVICES
from workbench.distributed.connection import PATIENCE_SECONDS, Connection, checked
from workbench.distributed.mirror import Mirror
from workbench.distributed.protocol import (
    ACTIVITY,
    EXPLANATION,
    PROTOCOL,
    read_array,
    unpack,
    write_array,
)
from workbench.errors import PlacementWarning, UnimplementedError, WorkbenchError
from workbench.formats.wire import workbench_pb2 as wire
from workbench.graph.graph import Graph
from workbench.graph.tensor import find_tensor
from workbench.ir.device_names import DeviceInfo
from workbench.ir.dtypes import ANY, Array, DType, as_array, as_dtype
from workbench.ir.node import TensorSpec, producer
from workbench.jit import activity
from workbench.passes.custom_passes import refuse_custom_passes
from workbench.passes.lowering import Options, Request
from workbench.runtime.arguments import borrow_feeds, feed_reader, own_copy
from workbench.runtime.executor import MAX_PLANS, Shortcut
from workbench.runtime.explanation import Explanation
from workbench.trace.record import StepRecord
from workbench.trace.span import Buffer, Span

_GLANCE_SECONDS = 1


class _RemotePlan(NamedTuple):
    """The server has the real one."""

    request: Request
    requested_ns: int


class RemoteExecutor:
    def __init__(
        self,
        graph: Graph,
        target: str,
        options: Options,
        cpus: int,
        gpus: int | None,
        emulate: bool,
        threads: int | None,
    ) -> None:
        check_count("cpus", cpus, 1, MAX_DEVICES)
        if gpus is not None:
            check_count("gpus", gpus, 0, MAX_DEVICES)
        opening = wire.OpenRequest(
            protocol=PROTOCOL,
            cpus=cpus,
            gpus=gpus,
            emulate=bool(emulate),
            threads=threads,
            **options._asdict(),
        )
        self.graph, self._connection = graph, Connection(target, opening)
        self._mirror = Mirror(graph, self._connection)
        self._step_ids = itertools.count(1)
        self.target: str | None = target
        self.devices, self.options = self._connection.devices, options
        self.warm = BoundedCache[Hashable, Shortcut](MAX_PLANS)

    @property
    def closed(self) -> bool:
        return self._connection.closed

    def check_open(self) -> None:
        self._connection.check_open()

    def set_jit(self, on: bool) -> None:
        if not self.closed:
            checked(self._connection.call("SetJit", wire.SessionRequest(jit=on)))
        self.options = self.options._replace(jit=on)

    def prepare(self, request: Request) -> None:
        self._refuse_staying(request)
        self._mirror.update()
        _deliver(self._connection.call("Prepare", self._naming(request)))

    def locate_feeds(self, request: Request, values: list[Any]) -> tuple[Request, list[Any]]:
        self._refuse_staying(request)
        return borrow_feeds(request, values, {})

    def keep_warm(self, key: Hashable, request: Request, edits: int) -> None:
        def step(*values: Any) -> list[Any]:
            return self.execute(self.plan(request), values, traced=False)[0]

        def fail(error: Exception, values: Sequence[Any]) -> NoReturn:
            raise error

        self.warm[key] = Shortcut(edits, step, fail)

    def plan(self, request: Request) -> _RemotePlan:
        return _RemotePlan(request, perf_counter_ns())

    def execute(
        self, plan: _RemotePlan, values: Sequence[Any], traced: bool
    ) -> tuple[list[Any], StepRecord | None]:
        request, began = plan
        self.check_open()
        with self.graph.store.lock:
            feeds = request.renamed(self.graph.store.nodes).feeds
            dtypes = [find_tensor(self.graph, feed).dtype for feed in feeds]
        fed = list(map(_fed, map(producer, feeds), dtypes, values))
        self._mirror.update()
        message = self._naming(request)
        message.traced, message.step_id = traced, next(self._step_ids)
        for array in fed:
            write_array(array, message.value.add())
        sent = perf_counter_ns()
        try:
            reply = self._connection.call("Step", message)
        except KeyboardInterrupt:  # as with a local step, nothing of it may run on afterwards
            with suppress(WorkbenchError):
                cancel = wire.StepRequest(step_id=message.step_id)
                self._connection.call("Cancel", cancel, PATIENCE_SECONDS)
            raise
        answered = perf_counter_ns()
        _deliver(reply)
        results = [own_copy(read_array(value)) if value.dtype else None for value in reply.value]
        if not traced:
            return results, None
        spans, arrived, left = unpack(reply.answer, [Span, Buffer])
        # As NTP does, take the way there and the way back to be equally long.
        return results, _record(spans, (sent - arrived + answered - left) // 2, began)

    def explain(self, request: Request) -> Explanation:
        with self._mirror.lock:  # the answer refers to the large constants that both ends have
            self._mirror.update()
            nodes = self._mirror.copy.nodes
            reply = self._connection.call("Explain", self._naming(request))
        explanation: Explanation = unpack(_deliver(reply).answer, EXPLANATION, nodes)
        return explanation

    def variable_values(self) -> dict[str, Array]:
        values: dict[str, Array] = unpack(self._ask("GetVariables", wire.SessionRequest()).answer)
        return values

    def set_variables(self, values: Mapping[str, Array]) -> None:
        message = wire.SessionRequest()
        for name, value in values.items():
            write_array(value, message.variables[name])
        self._ask("SetVariables", message)

    def variable_bytes(self) -> Mapping[DeviceInfo, int] | None:
        with suppress(WorkbenchError):
            reply = self._connection.call("Memory", wire.SessionRequest(), _GLANCE_SECONDS)
            return dict(unpack(checked(reply).answer))
        return None

    def reset(self) -> None:
        checked(self._connection.call("Reset", wire.SessionRequest()))

    def close(self) -> None:
        self.warm.clear()
        self._connection.close()

    def abandon(self) -> None:
        self.warm.clear()
        self._connection.abandon()

    def _refuse_staying(self, request: Request) -> None:
        if request.on_device:
            raise UnimplementedError(
                f"A result cannot stay on a device of {self.target}, which is another process. "
                "Leave out on_device, or keep the value there in a wb.variable."
            )

    def _naming(self, request: Request) -> wire.StepRequest:
        """Call it once the server's graph is up to date, since it uses that one's names."""
        if self.options.optimize and not self._connection.is_here:
            refuse_custom_passes(str(self.target))
        request = request.renamed(self._mirror.copy.nodes)
        return wire.StepRequest(
            feed=request.feeds,
            fetch=request.fetches,
            target=request.targets,
            # A server in this process tells our listeners itself.
            listening=activity.has_listeners() and not self._connection.is_here,
        )

    def _ask(self, method: str, message: Any) -> wire.Reply:
        self._mirror.update()
        return _deliver(self._connection.call(method, message))


def _fed(name: str, dtype: DType, value: Any) -> Array:
    """Converted here, since that often halves its size. Its shape is the plan's to check."""
    if dtype not in ANY:  # a file's handle to a variable, which only the plan can see through
        dtype = as_dtype(as_array(value, f"The feed for {name!r}").dtype)
    array: Array = feed_reader(name, TensorSpec(dtype, None))(value)
    return array


def _deliver(reply: wire.Reply) -> wire.Reply:
    for record in unpack(reply.activity, ACTIVITY) if reply.HasField("activity") else ():
        activity.broadcast(record)
    for message in reply.placement_warnings:
        warn_the_caller(PlacementWarning, message)
    return checked(reply)


def _record(spans: Iterable[Span], shift_ns: int, began_ns: int) -> StepRecord:
    record = StepRecord(cold=False)
    for span in spans:
        start, record.cold = span.start_ns + shift_ns, record.cold or span.cold
        end = start + span.duration_ns
        if span.kind == "plan":  # sending the graph is a part of that
            start = min(start, began_ns)
        record.intervals.append((span, start, end, span.nbytes))
    return record
