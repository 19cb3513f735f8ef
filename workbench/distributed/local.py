"""The backend of one task, which runs in the master's own process."""

import threading
import weakref
from collections.abc import Mapping, Sequence
from time import perf_counter_ns
from typing import Any

from workbench.base.checks import check_count
from workbench.devices.device import Device
from workbench.devices.discovery import MAX_DEVICES, make_devices
from workbench.distributed.backend import SessionOptions, StepResult, task_name
from workbench.errors import InvalidArgumentError, UnavailableError
from workbench.graph.graph import Graph
from workbench.ir.device_names import DeviceInfo, session_devices
from workbench.ir.dtypes import Array
from workbench.passes.lowering import Request
from workbench.runtime.containers import Containers
from workbench.runtime.explanation import Explanation
from workbench.runtime.journal import Journal
from workbench.runtime.planner import Planner
from workbench.runtime.resources import Resources
from workbench.runtime.stop import Stop


class LocalBackend:
    """`gpus` and `emulate` are for sessions that do not say.

    >>> backend = LocalBackend(gpus=0)
    >>> with wb.Graph() as g:
    ...     _ = wb.op("Neg", wb.placeholder("int32", name="x"), name="y")
    >>> backend.open(g, SessionOptions()).run(Request(("x",), ("y",), ()), [[1, 2]]).values
    [array([-1, -2], dtype=int32)]
    >>> backend.close()
    """

    def __init__(self, *, gpus: int | None = None, emulate: bool = False) -> None:
        self._gpus, self._emulate = gpus, emulate
        self._sessions: weakref.WeakSet[LocalSession] = weakref.WeakSet()
        self._lock = threading.Lock()
        self._containers, self._closed = Containers(), False
        self.devices(SessionOptions())  # so that GPUs that are not there are reported at once

    def devices(self, options: SessionOptions) -> tuple[DeviceInfo, ...]:
        devices = self._make_devices(options)
        for device in devices:
            device.close()
        return tuple(device.info for device in devices)

    def open(self, graph: Graph, options: SessionOptions) -> "LocalSession":
        if options.threads is not None:
            check_count("threads", options.threads, 1, MAX_DEVICES)
        with self._lock:
            if self._closed:
                raise UnavailableError("The server is shutting down.")
            resources = Resources(self._make_devices(options), options.threads)
            resources.state.containers = self._containers if options.share_variables else None
            session = LocalSession(Planner(graph, resources, options.for_passes))
            self._sessions.add(session)
            return session

    def wipe(self, containers: Sequence[str]) -> None:
        self._containers.wipe(containers)

    def close(self) -> None:
        with self._lock:
            self._closed, sessions = True, list(self._sessions)
        for session in sessions:
            session.close()
        self._containers.wipe_all()

    def _make_devices(self, options: SessionOptions) -> list[Device]:
        gpus = self._gpus if options.gpus is None else options.gpus
        emulate = options.emulate or (self._emulate and options.gpus != 0)
        devices = make_devices(options.cpus, gpus, emulate)
        names = [
            (f"{task_name(0)}/device:{device.info.type}:{device.info.number}", device.info.emulated)
            for device in devices
        ]
        for device, info in zip(devices, session_devices(names), strict=True):
            device.info = info
        return devices


class LocalSession:
    """A backend session whose plans come from a planner in this process."""

    def __init__(self, planner: Planner) -> None:
        self.graph, self._resources, self._planner = planner._graph, planner._resources, planner
        self.devices = tuple(device.info for device in self._resources.devices.values())
        self._warnings: list[str] = []
        self._lock = threading.Lock()
        planner.warn = self._warnings.append
        self._close = weakref.finalize(self, self._planner.close)
        self._close.atexit = False

    def prepare(self, request: Request) -> None:
        self._planner.plan(request)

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
        if len(values) != len(request.feeds):
            raise InvalidArgumentError(
                f"This step takes a value for each of {list(request.feeds)}, but got {len(values)}."
            )
        began, plan = perf_counter_ns(), self._planner.plan(request)
        is_first, (results, record) = plan.cold, plan.run(values, traced, stop, journal)
        if is_first and record is not None:
            record.note_planning(next(iter(self._resources.devices)), began)
        return StepResult(
            results,
            () if record is None else list(record.spans(0)),
            self._planner.partitions(request) if partitions else None,
        )

    def journal(self) -> Journal:
        return Journal(self._resources.state.endings)

    def explain(self, request: Request) -> Explanation:
        return self._planner.explain(request)

    def take_warnings(self) -> list[str]:
        with self._lock:
            taken = self._warnings[:]
            del self._warnings[: len(taken)]
        return taken

    def set_jit(self, on: bool) -> None:
        self._resources.check_open()
        self._planner.change_options(jit=on)

    def variable_values(self) -> dict[str, Array]:
        return self._planner.variable_values()

    def set_variables(self, values: Mapping[str, Array]) -> None:
        self._planner.set_variables(values)

    def memory(self) -> dict[DeviceInfo, int]:
        return dict.fromkeys(self.devices, 0) | self._planner.memory()

    def reset(self) -> None:
        self._planner.reset()

    def close(self) -> None:
        self._close()
