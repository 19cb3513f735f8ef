"""The RPCs of /workbench.Master: what `wb.Session` needs, and TensorFlow's service has no word for.

They work on the master's own sessions, under its limits. workbench.proto lists them.
"""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from time import perf_counter_ns
from typing import Any

import numpy as np

from workbench.distributed import rpc
from workbench.distributed.backend import SessionOptions
from workbench.distributed.exact_nodes import array_places, read_additions, read_edited
from workbench.distributed.master import Master
from workbench.distributed.packing import pack, read_array, write_array
from workbench.distributed.protocol import PROTOCOL, this_process
from workbench.distributed.rpc import Context
from workbench.distributed.sessions import MasterSession
from workbench.distributed.values import check_size
from workbench.errors import (
    AbortedError,
    CancelledError,
    FailedPreconditionError,
    InvalidArgumentError,
    WorkbenchError,
)
from workbench.formats.wire import workbench_pb2 as wire
from workbench.graph.graph import Graph
from workbench.ir.shapes import compatible
from workbench.jit.activity import Activity, add_activity_listener
from workbench.ops.variables import VARIABLES, value_spec
from workbench.passes.lowering import Request
from workbench.runtime.arguments import resolve
from workbench.runtime.stop import Stop

SERVICE = "workbench.Master"
_REMEMBERED_CANCELS = 1000
_LONGEST_CANCEL_SECONDS = 60

Method = Callable[[MasterSession, Any, wire.Reply, Context], None]


class OwnService:
    def __init__(self, master: Master) -> None:
        self._sessions, self._limits = master.sessions, master.limits
        self._steps = Steps()

    def service(self) -> Any:
        methods: dict[str, tuple[Any, Method]] = {
            "Edit": (wire.EditRequest, self._edit),
            "Prepare": (wire.StepRequest, self._prepare),
            "Step": (wire.StepRequest, self._step),
            "Cancel": (wire.StepRequest, self._cancel),
            "Explain": (wire.StepRequest, self._explain),
            "SetJit": (wire.SessionRequest, self._set_jit),
            "GetVariables": (wire.SessionRequest, self._get_variables),
            "SetVariables": (wire.SessionRequest, self._set_variables),
            "Memory": (wire.SessionRequest, self._memory),
            "Reset": (wire.SessionRequest, self._reset),
            "KeepAlive": (wire.SessionRequest, self._keep_alive),
        }
        in_session = {name: (kind, partial(self._serve, f)) for name, (kind, f) in methods.items()}
        return rpc.service(SERVICE, {"Open": (wire.OpenRequest, self._open), **in_session})

    def _open(self, request: wire.OpenRequest, _: Context) -> wire.Reply:
        if request.protocol != PROTOCOL:
            raise FailedPreconditionError(
                f"The client speaks version {request.protocol} of the protocol, and the server "
                f"version {PROTOCOL}. Install the same dataflow-workbench on both."
            )
        options = SessionOptions(
            soft_placement=request.soft_placement,
            optimize=request.optimize,
            jit=request.jit,
            scoped_allocator=request.scoped_allocator,
            cpus=request.cpus,
            gpus=request.gpus if request.HasField("gpus") else None,
            emulate=request.emulate,
            threads=request.threads if request.HasField("threads") else None,
        )
        try:
            session = self._sessions.open(Graph(), options)
        except WorkbenchError as error:
            return wire.Reply(failure=_failure(error))
        session.read_additions = read_additions
        welcome = {
            "handle": session.handle,
            "devices": session.runner.devices,
            "idle_seconds": self._limits.idle_seconds,
            "message_bytes": self._limits.message_bytes,
            "process": this_process(),
        }
        return wire.Reply(answer=pack(welcome))

    def _serve(self, method: Method, request: Any, context: Context) -> wire.Reply:
        """An error goes in the reply, in full, beside the warnings and activity that led to it."""
        reply = wire.Reply()
        try:
            with self._sessions.using(request.session_handle) as session:
                method(session, request, reply, context)
        except Exception as failure:
            reply.failure.CopyFrom(_failure(rpc.as_ours(failure)))
        return reply

    def _edit(self, session: MasterSession, request: wire.EditRequest, *_: Any) -> None:
        graph = session.graph
        with session.lock:
            if request.current_graph_version != session.version:
                raise AbortedError(
                    f"The graph is at version {session.version}, and this edits version "
                    f"{request.current_graph_version}. Edit it from its current version."
                )
            nodes = read_edited(request.changed, graph.store.snapshot(), request.order)
            with graph.store.lock:
                graph.store.restorable = frozenset(request.restorable)
                graph.store.build(graph.store.become, nodes.values())
            session.version += 1

    def _prepare(
        self, session: MasterSession, request: wire.StepRequest, reply: wire.Reply, _: Context
    ) -> None:
        with _planning(session, reply, request.listening):
            session.runner.prepare(_resolved(session, request))

    def _step(
        self, session: MasterSession, request: wire.StepRequest, reply: wire.Reply, context: Context
    ) -> None:
        arrived = perf_counter_ns()
        step, values = _resolved(session, request), [read_array(v) for v in request.value]
        with (
            _planning(session, reply, request.listening),
            session.stepping(context) as stop,
            self._steps.running((session.handle, request.step_id), stop),
        ):
            result = session.runner.run(step, values, traced=request.traced, stop=stop)
        left = perf_counter_ns()
        check_size("results", [v.nbytes for v in result.values], self._limits.message_bytes)
        results = iter(result.values)
        for fetch in request.fetch:
            write_array(None if fetch.startswith("^") else next(results), reply.value.add())
        if request.traced:
            reply.answer.CopyFrom(pack((list(result.spans), arrived, left)))

    def _cancel(self, session: MasterSession, request: wire.StepRequest, *_: Any) -> None:
        self._steps.cancel((session.handle, request.step_id))

    def _explain(
        self, session: MasterSession, request: wire.StepRequest, reply: wire.Reply, _: Context
    ) -> None:
        fetches = [fetch.removeprefix("^") for fetch in request.fetch]
        with _planning(session, reply, request.listening):
            step = resolve(session.graph, request.feed, fetches, request.target)
            explanation = session.runner.explain(step)
        places = array_places(session.graph.store.snapshot())
        reply.answer.CopyFrom(pack(explanation, lambda array: places.get(id(array))))

    def _set_jit(self, session: MasterSession, request: wire.SessionRequest, *_: Any) -> None:
        session.runner.set_jit(request.jit)

    def _get_variables(self, session: MasterSession, _: Any, reply: wire.Reply, __: Any) -> None:
        with _planning(session, reply, listening=False):
            values = session.runner.variable_values()
        check_size("variables", [v.nbytes for v in values.values()], self._limits.message_bytes)
        reply.answer.CopyFrom(pack({name: np.asarray(value) for name, value in values.items()}))

    def _set_variables(self, session: MasterSession, request: wire.SessionRequest, *_: Any) -> None:
        values = {name: read_array(message) for name, message in request.variables.items()}
        for name, value in values.items():
            node = session.graph[name]
            spec = value_spec(node) if node.op in VARIABLES else None
            if spec is None or spec.dtype != value.dtype or not compatible(value.shape, spec.shape):
                raise InvalidArgumentError(
                    f"{name!r} is not a variable that holds {value.dtype} {value.shape}.", node=name
                )
        session.runner.set_variables(values)

    def _memory(self, session: MasterSession, _: Any, reply: wire.Reply, __: Any) -> None:
        reply.answer.CopyFrom(pack(session.runner.memory()))

    def _reset(self, session: MasterSession, *_: Any) -> None:
        session.runner.reset()

    def _keep_alive(self, session: MasterSession, _: Any, reply: wire.Reply, __: Any) -> None:
        reply.answer.CopyFrom(pack(session.version))


class Steps:
    """The steps under way, by session and id, so that a client can end one and know it has ended.

    Hanging up stops a step too, but at a moment that the client never learns.
    """

    def __init__(self) -> None:
        self._running: dict[Hashable, Stop] = {}
        self._cancelled: OrderedDict[Hashable, None] = OrderedDict()  # these may yet arrive
        self._changed = threading.Condition()

    @contextmanager
    def running(self, step: Hashable, stop: Stop) -> Iterator[None]:
        with self._changed:
            if step in self._cancelled:
                raise CancelledError("The step was cancelled.")
            self._running[step] = stop
        try:
            yield
        finally:
            with self._changed:
                self._running.pop(step, None)
                self._changed.notify_all()

    def cancel(self, step: Hashable) -> None:
        with self._changed:
            self._cancelled[step], stop = None, self._running.get(step)
            if len(self._cancelled) > _REMEMBERED_CANCELS:
                self._cancelled.popitem(last=False)
        if stop is not None:
            stop.cancel()
        with self._changed:
            self._changed.wait_for(lambda: step not in self._running, _LONGEST_CANCEL_SECONDS)


def _resolved(session: MasterSession, request: wire.StepRequest) -> Request:
    """A fetched node that has no output, written "^name", runs as a target."""
    fetches = tuple([name for name in request.fetch if not name.startswith("^")])
    empty = [name[1:] for name in request.fetch if name.startswith("^")]
    return session.resolve(Request(tuple(request.feed), fetches, (*request.target, *empty))).request


@contextmanager
def _planning(session: MasterSession, reply: wire.Reply, listening: bool) -> Iterator[None]:
    """Puts in the reply what the block warns of and, if asked, what it tells JIT listeners."""
    heard, thread = list[Activity](), threading.get_ident()

    def listen(activity: Activity) -> None:
        if threading.get_ident() == thread:  # any other may be working for another client
            heard.append(activity)

    try:
        with add_activity_listener(listen) if listening else nullcontext():
            yield
    finally:
        reply.placement_warnings.extend(session.runner.take_warnings())
        if heard:
            reply.activity.CopyFrom(pack(heard))


def _failure(error: WorkbenchError) -> wire.Failure:
    """A message may quote a file's name, which need not be valid Unicode."""
    message = error.message.encode(errors="replace").decode()
    notes = getattr(error, "__notes__", ())
    return wire.Failure(code=error.code, message=message, node=error.node, notes=notes)
