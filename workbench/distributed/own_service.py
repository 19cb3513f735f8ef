"""The RPCs of /workbench.Master: what `wb.Session` needs, and TensorFlow's service has no word for.

They work on the master's own sessions, under its limits. workbench.proto lists them.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from time import perf_counter_ns
from typing import Any, NamedTuple

import numpy as np

from workbench.distributed import rpc
from workbench.distributed.backend import SessionOptions
from workbench.distributed.master import Master
from workbench.distributed.mirror import array_places, read_edited
from workbench.distributed.protocol import PROTOCOL, pack, read_array, this_process, write_array
from workbench.distributed.rpc import Context
from workbench.distributed.sessions import MasterSession
from workbench.errors import (
    FailedPreconditionError,
    InvalidArgumentError,
    WorkbenchError,
)
from workbench.formats.wire import workbench_pb2 as wire
from workbench.graph.graph import Graph
from workbench.ir.registry import traits
from workbench.ir.shapes import compatible
from workbench.jit.activity import Activity, add_activity_listener
from workbench.ops.variables import value_spec
from workbench.passes.lowering import Request
from workbench.runtime.arguments import resolve

SERVICE = "workbench.Master"


class _Call(NamedTuple):
    session: MasterSession
    request: Any
    context: Context
    reply: wire.Reply


class OwnService:
    """Each method but Open is given a `_Call`, and returns its packed answer if it has one."""

    def __init__(self, master: Master) -> None:
        self._sessions, self._limits = master.sessions, master.limits

    def service(self) -> Any:
        methods: dict[str, tuple[Any, Callable[[_Call], wire.Packed | None]]] = {
            "Edit": (wire.EditRequest, _edit),
            "Extend": (wire.EditRequest, partial(_edit, verb="extend")),
            "Prepare": (wire.StepRequest, _prepare),
            "Step": (wire.StepRequest, self._step),
            "Cancel": (wire.StepRequest, lambda call: call.session.cancel(call.request.step_id)),
            "Explain": (wire.StepRequest, _explain),
            "SetJit": (wire.SessionRequest, lambda c: c.session.runner.set_jit(c.request.jit)),
            "GetVariables": (wire.SessionRequest, self._get_variables),
            "SetVariables": (wire.SessionRequest, _set_variables),
            "Memory": (wire.SessionRequest, lambda call: pack(call.session.runner.memory())),
            "Reset": (wire.SessionRequest, lambda call: call.session.runner.reset()),
            "KeepAlive": (wire.SessionRequest, lambda call: pack(call.session.version)),
            "Close": (wire.SessionRequest, lambda call: self._sessions.close(call.session.handle)),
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
        welcome = {
            "handle": session.handle,
            "devices": session.runner.devices,
            "idle_seconds": self._limits.idle_seconds,
            "message_bytes": self._limits.message_bytes,
            "process": this_process(),
        }
        return wire.Reply(answer=pack(welcome))

    def _serve(self, method: Callable[[_Call], Any], request: Any, context: Context) -> wire.Reply:
        """Call `method` in its session. An error goes in the reply, beside any warnings."""
        reply = wire.Reply()
        try:
            with self._sessions.using(request.session_handle) as session:
                if (answer := method(_Call(session, request, context, reply))) is not None:
                    reply.answer.CopyFrom(answer)
        except Exception as failure:
            reply.failure.CopyFrom(_failure(rpc.as_ours(failure)))
        return reply

    def _step(self, call: _Call) -> wire.Packed | None:
        arrived, (session, request, context, reply) = perf_counter_ns(), call
        step, values = _resolved(call), [read_array(value) for value in request.value]
        with (
            _reporting(call, request.listening),
            session.stepping(context, step_id=request.step_id) as stop,
        ):
            result = session.runner.run(step, values, traced=request.traced, stop=stop)
        left = perf_counter_ns()
        self._limits.check_size("results", [value.nbytes for value in result.values])
        results = iter(result.values)
        for fetch in request.fetch:
            write_array(None if fetch.startswith("^") else next(results), reply.value.add())
        return pack((list(result.spans), arrived, left)) if request.traced else None

    def _get_variables(self, call: _Call) -> wire.Packed:
        with _reporting(call, listening=False):
            values = call.session.runner.variable_values()
        self._limits.check_size("variables", [value.nbytes for value in values.values()])
        return pack({name: np.asarray(value) for name, value in values.items()})


def _edit(call: _Call, verb: str = "edit") -> None:
    """An edit's order names every node. An extension's names only the new ones."""
    request, store = call.request, call.session.graph.store
    with call.session.changing(request.current_graph_version, verb):
        before = store.snapshot()
        order = request.order if verb == "edit" else [*before, *request.order]
        nodes = read_edited(request.changed, before, order)
        with store.lock:
            if verb == "edit":
                store.restorable = frozenset(request.restorable)
            store.build(store.become, nodes.values())


def _prepare(call: _Call) -> None:
    with _reporting(call, call.request.listening):
        call.session.runner.prepare(_resolved(call))


def _explain(call: _Call) -> wire.Packed:
    session, request = call.session, call.request
    fetches = [fetch.removeprefix("^") for fetch in request.fetch]
    with _reporting(call, request.listening):
        step = resolve(session.graph, request.feed, fetches, request.target)
        explanation = session.runner.explain(step)
    places = array_places(session.graph.store.snapshot())
    return pack(explanation, lambda array: places.get(id(array)))


def _set_variables(call: _Call) -> None:
    values = {name: read_array(message) for name, message in call.request.variables.items()}
    for name, value in values.items():
        node = call.session.graph[name]
        spec = value_spec(node) if traits(node.op).is_variable else None
        if spec is None or spec.dtype != value.dtype or not compatible(value.shape, spec.shape):
            raise InvalidArgumentError(
                f"{name!r} is not a variable that holds {value.dtype} {value.shape}.", node=name
            )
    call.session.runner.set_variables(values)


def _resolved(call: _Call) -> Request:
    """The step that is asked for. A fetch written "^name" has no output, and runs as a target."""
    session, request = call.session, call.request
    fetches = tuple([name for name in request.fetch if not name.startswith("^")])
    empty = [name[1:] for name in request.fetch if name.startswith("^")]
    return session.resolve(Request(tuple(request.feed), fetches, (*request.target, *empty))).request


@contextmanager
def _reporting(call: _Call, listening: bool) -> Iterator[None]:
    """Puts in the reply what the block warns of and, if asked, what it tells JIT listeners."""
    heard, thread = list[Activity](), threading.get_ident()

    def listen(activity: Activity) -> None:
        if threading.get_ident() == thread:  # any other may be working for another client
            heard.append(activity)

    try:
        with add_activity_listener(listen) if listening else nullcontext():
            yield
    finally:
        call.reply.placement_warnings.extend(call.session.runner.take_warnings())
        if heard:
            call.reply.activity.CopyFrom(pack(heard))


def _failure(error: WorkbenchError) -> wire.Failure:
    message = error.message.encode(errors="replace").decode()  # a file's name may be bad Unicode
    notes = getattr(error, "__notes__", ())
    return wire.Failure(code=error.code, message=message, node=error.node, notes=notes)
