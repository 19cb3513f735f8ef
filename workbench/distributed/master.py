"""The master: the ten RPCs of /tensorflow.MasterService.

A client creates a session with its graph, extends that graph, and asks for steps by name:

    CreateSession(graph)                     a handle, and version 0
    ExtendSession(handle, version, nodes)    the next version
    RunStep(handle, feeds, fetches)          the fetched tensors

Each method takes a request and gives a response, or raises one of our errors, which `rpc` turns
into a status. The master keeps the sessions by handle, and the ids of recent requests. Planning and
running are the backend's business.
"""

import secrets
import threading
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from workbench.base.cache import BoundedCache
from workbench.distributed import rpc
from workbench.distributed.backend import Backend, SessionOptions, StepResult
from workbench.distributed.limits import Limits
from workbench.distributed.rpc import Context
from workbench.distributed.sessions import MasterSession, Resolved, Sessions
from workbench.distributed.tensorflow_messages import (
    admit,
    read_feeds,
    session_options,
    write_metadata,
)
from workbench.errors import (
    AbortedError,
    InvalidArgumentError,
    ResourceExhaustedError,
    UnimplementedError,
)
from workbench.formats.graphdef.values import write_raw_tensor
from workbench.formats.wire import master_pb2 as wire
from workbench.formats.wire.config_pb2 import CallableOptions, RunOptions
from workbench.formats.wire.step_stats_pb2 import RunMetadata
from workbench.formats.wire.tensor_pb2 import TensorProto
from workbench.graph.graph import Graph
from workbench.ir.device_names import DeviceInfo, as_request, parse_device
from workbench.passes.lowering import Request

SERVICE = "tensorflow.MasterService"
REMEMBERED_REQUESTS = 10_000


class Master:
    def __init__(self, backend: Backend, limits: Limits) -> None:
        self.backend, self.limits = backend, limits
        self.sessions = Sessions(backend, limits)
        self._request_ids = BoundedCache[int, None](REMEMBERED_REQUESTS)
        self._lock = threading.Lock()
        self._incarnation = secrets.randbits(64)  # tells a client that this is another server

    def service(self) -> Any:
        methods: dict[str, rpc.Method] = {
            "CreateSession": self.create_session,
            "ExtendSession": self.extend_session,
            "PartialRunSetup": self.partial_run_setup,
            "RunStep": self.run_step,
            "CloseSession": self.close_session,
            "ListDevices": self.list_devices,
            "Reset": self.reset,
            "MakeCallable": self.make_callable,
            "RunCallable": self.run_callable,
            "ReleaseCallable": self.release_callable,
        }
        return rpc.service(
            SERVICE, {name: (getattr(wire, f"{name}Request"), f) for name, f in methods.items()}
        )

    def create_session(self, request: wire.CreateSessionRequest, context: Context) -> Any:
        graph, options = Graph(), session_options(request.config, self.backend)
        devices = self.backend.devices(options)
        admit(request.graph_def, graph, devices, options.soft_placement, self.limits)
        session = self.sessions.open(graph, options)
        session.timeout_ms = request.config.operation_timeout_in_ms
        if not context.is_active():  # the client gave up, so nobody will learn the handle
            self.sessions.close(session.handle)
        return wire.CreateSessionResponse(session_handle=session.handle, graph_version=0)

    def extend_session(self, request: wire.ExtendSessionRequest, _: Context) -> Any:
        version = request.current_graph_version
        with (
            self.sessions.using(request.session_handle) as session,
            session.changing(version, "extend"),
        ):
            devices, soft = session.runner.devices, session.options.soft_placement
            admit(request.graph_def, session.graph, devices, soft, self.limits)
        return wire.ExtendSessionResponse(new_graph_version=version + 1)

    def run_step(self, request: wire.RunStepRequest, context: Context) -> Any:
        try:
            return self._run_step(request, context)
        except Exception as failure:
            if not request.store_errors_in_response_body:
                raise
            error = rpc.as_ours(failure)
            if error.node:  # from this tag, TensorFlow's client finds the line that made the op
                error = type(error)(f"{rpc.short_message(error)}\n\t [[{{{{node {error.node}}}}}]]")
            return wire.RunStepResponse(
                status_code=error.code, status_error_message=rpc.short_message(error)
            )

    def _run_step(self, request: wire.RunStepRequest, context: Context) -> Any:
        self._check_is_new(request.request_id)
        response, feeds, fetches = wire.RunStepResponse(), request.feed, tuple(request.fetch)
        names = Request(tuple([feed.name for feed in feeds]), fetches, tuple(request.target))
        with self.sessions.using(request.session_handle) as session:
            run: Callable[..., StepResult]
            if handle := request.partial_run_handle:  # one of its steps may only feed
                step, run = session.resolve(names), partial(session.partial_runs.run, handle)
            else:
                step, run = session.resolve(_with_work(names)), session.runner.run
            tensors = [feed.tensor for feed in feeds]
            values = self._step(
                session, run, step, tensors, request.options, response.metadata, context
            )
        for name, value in zip(fetches, values, strict=True):
            write_raw_tensor(value, response.tensor.add(name=name).tensor)
        return response

    def partial_run_setup(self, request: wire.PartialRunSetupRequest, _: Context) -> Any:
        self._check_is_new(request.request_id)
        with self.sessions.using(request.session_handle) as session:
            handle = session.partial_runs.setup(session.resolve(_names(request)).request)
        return wire.PartialRunSetupResponse(partial_run_handle=handle)

    def make_callable(self, request: wire.MakeCallableRequest, _: Context) -> Any:
        self._check_is_new(request.request_id)
        with self.sessions.using(request.session_handle) as session:
            _check_is_plain(request.options)
            names, options = _names(request.options), RunOptions()
            options.CopyFrom(request.options.run_options)
            session.runner.prepare(session.resolve(names).request)
            with session.lock:
                if len(session.callables) >= self.limits.callables:
                    raise ResourceExhaustedError(
                        f"A session may have {self.limits.callables:,} callables. Release some."
                    )
                handle = next(session.callable_numbers)
                session.callables[handle] = names, options
        return wire.MakeCallableResponse(handle=handle)

    def run_callable(self, request: wire.RunCallableRequest, context: Context) -> Any:
        self._check_is_new(request.request_id)
        response = wire.RunCallableResponse()
        with self.sessions.using(request.session_handle) as session:
            if (found := session.callables.get(request.handle)) is None:
                raise InvalidArgumentError(f"This session has no callable {request.handle}.")
            step, options, run = session.resolve(found[0]), found[1], session.runner.run
            values = self._step(
                session, run, step, request.feed, options, response.metadata, context
            )
        for value in values:
            write_raw_tensor(value, response.fetch.add())
        return response

    def release_callable(self, request: wire.ReleaseCallableRequest, _: Context) -> Any:
        with self.sessions.using(request.session_handle) as session:
            session.callables.pop(request.handle, None)
        return wire.ReleaseCallableResponse()

    def close_session(self, request: wire.CloseSessionRequest, _: Context) -> Any:
        self.sessions.close(request.session_handle)
        return wire.CloseSessionResponse()

    def list_devices(self, request: wire.ListDevicesRequest, _: Context) -> Any:
        if not request.session_handle:  # the master counts as task 0
            devices = self.backend.devices(SessionOptions())
            return wire.ListDevicesResponse(
                local_device=[self._describe(device) for device in devices if not device.task],
                remote_device=[self._describe(device) for device in devices if device.task],
            )
        try:
            with self.sessions.using(request.session_handle) as session:
                devices = session.runner.devices
        except AbortedError as error:
            raise InvalidArgumentError(error.message) from None
        return wire.ListDevicesResponse(local_device=map(self._describe, devices))

    def reset(self, request: wire.ResetRequest, _: Context) -> Any:
        if filters := [as_request(name).on_any_device() for name in request.device_filters]:
            for device in self.backend.devices(SessionOptions()):
                if not any(spec.agrees_with(parse_device(device)) for spec in filters):
                    raise UnimplementedError(
                        f"A Reset cannot spare {device}. Leave out the device filters."
                    )
        self.sessions.close_all()
        self.backend.wipe(list(request.container))
        return wire.ResetResponse()

    def _step(
        self,
        session: MasterSession,
        run: Callable[..., StepResult],
        step: Resolved,
        tensors: Sequence[TensorProto],
        options: RunOptions,
        metadata: RunMetadata,
        context: Context,
    ) -> list[Any]:
        values = read_feeds(tensors, step, self.limits)
        traced, partitions = options.trace_level > 0, options.output_partition_graphs
        with session.stepping(context, options.timeout_in_ms) as stop:
            result = run(step.request, values, traced=traced, partitions=partitions, stop=stop)
        self.limits.check_size("results", [value.nbytes for value in result.values])
        if traced or partitions:
            write_metadata(result, session.graph, metadata)
        return result.values

    def _check_is_new(self, request_id: int) -> None:
        """Refuse a request that came before. A client that saw no answer sends it again."""
        if not request_id:
            return
        with self._lock:
            if request_id in self._request_ids:
                raise AbortedError(f"Request {request_id} came before, and is not run again.")
            self._request_ids[request_id] = None

    def _describe(self, device: DeviceInfo) -> wire.DeviceAttributes:
        return wire.DeviceAttributes(
            name=device.name,
            device_type=device.type,
            incarnation=self._incarnation,
            physical_device_desc=device.label,
        )


def _names(message: wire.PartialRunSetupRequest | CallableOptions) -> Request:
    return _with_work(Request(tuple(message.feed), tuple(message.fetch), tuple(message.target)))


def _with_work(names: Request) -> Request:
    if not names.fetches and not names.targets:
        raise InvalidArgumentError("There is nothing to run. Name a fetch or a target.")
    return names


def _check_is_plain(options: CallableOptions) -> None:
    if options.tensor_connection or options.feed_devices or options.fetch_devices:
        raise UnimplementedError(
            "A callable's feeds and fetches travel over the network. Leave out "
            "tensor_connection, feed_devices and fetch_devices."
        )
