"""Where a Session's steps run: in this process, or on a server (distributed/client.py)."""

from collections.abc import Hashable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from time import perf_counter_ns
from typing import Any, Protocol

import numpy as np

from workbench.devices.device import Gpu
from workbench.devices.discovery import make_devices
from workbench.devices.handover import borrow, card_of, follow_the_caller, on_host
from workbench.errors import ResourceExhaustedError, WorkbenchError
from workbench.graph.graph import Graph
from workbench.ir.device_names import DeviceInfo
from workbench.ir.dtypes import Array
from workbench.passes.lowering import Lowering, Options, Request
from workbench.runtime.arguments import read_foreign
from workbench.runtime.exhaustion import largest_live, release_frames
from workbench.runtime.explanation import Explanation
from workbench.runtime.failures import exhausted_at
from workbench.runtime.plan import Plan
from workbench.runtime.planner import Planner
from workbench.runtime.resources import Resources
from workbench.trace.record import StepRecord


class Executor(Protocol):
    """The Session reads the caller's arguments and shapes the results. This does the rest."""

    target: str | None
    devices: tuple[DeviceInfo, ...]
    warm: dict[Hashable, Plan]
    """Plans that the Session may call directly, by the `key` that `step` was given."""

    @property
    def jit(self) -> bool: ...

    @property
    def closed(self) -> bool: ...

    def check_open(self) -> None: ...

    def set_jit(self, on: bool) -> None: ...

    def prepare(self, request: Request) -> None: ...

    def step(
        self, key: Hashable, request: Request, values: Sequence[Any], traced: bool
    ) -> tuple[list[Any], StepRecord | None]: ...

    def explain(self, request: Request) -> Explanation: ...

    def variable_values(self) -> dict[str, Array]: ...

    def set_variables(self, values: Mapping[str, Array]) -> None: ...

    def variable_bytes(self) -> Mapping[DeviceInfo, int] | None:
        """It only looks, and waits for no step. None if a server does not say at once."""

    def reset(self) -> None: ...

    def close(self) -> None: ...

    def abandon(self) -> None:
        """Close, for a Session that is being collected: on any thread, at any moment."""


class LocalExecutor:
    target: str | None = None

    def __init__(
        self,
        graph: Graph,
        options: Options,
        cpus: int,
        gpus: int | None,
        emulate: bool,
        threads: int | None,
    ) -> None:
        self.resources = Resources(make_devices(cpus, gpus, emulate), threads)
        self.devices = tuple(device.info for device in self.resources.devices.values())
        self._graph = graph
        self._planner = Planner(graph, self.resources, options)
        self.warm = self._planner.warm
        self._gpus = {
            (device.info.number, device.info.emulated): device
            for device in self.resources.devices.values()
            if isinstance(device, Gpu)
        }
        self._shares_memory = False
        """Whether GPU arrays have passed to or from the caller. Each step then has to be ordered
        after the caller's own stream, so none takes the warm way."""

    @property
    def jit(self) -> bool:
        return self._planner.options.jit

    @property
    def closed(self) -> bool:
        return self.resources.closed

    def check_open(self) -> None:
        self.resources.check_open()

    def set_jit(self, on: bool) -> None:
        self._planner.change_options(jit=on)

    def prepare(self, request: Request) -> None:
        self._planner.plan(request)

    def step(
        self, key: Hashable, request: Request, values: Sequence[Any], traced: bool
    ) -> tuple[list[Any], StepRecord | None]:
        if any(map(card_of, values)):
            request, values = self._borrow(request, values)
        if self._gpus and (request.fed_on or request.on_device):
            self._shares_memory = True
            self.warm.clear()
        try:
            began, plan = perf_counter_ns(), self._planner.plan(request)
            if self._shares_memory:
                follow_the_caller(self._gpus.values())
            is_first, (results, record) = plan.cold, plan.run(values, traced)
        except ResourceExhaustedError as error:
            self.account_for(error, request, values)
            raise
        if is_first and record is not None:
            record.note_planning(self.devices[0], began)
        if not self._shares_memory and self.warm.get(key) is not plan:
            self._planner.keep_warm(key, request, plan)
        return results, record

    def account_for(self, error: WorkbenchError, request: Request, values: Sequence[Any]) -> None:
        if (node := exhausted_at(error)) is not None:
            release_frames(error)
            graph, homes = self._graph.store.snapshot(), dict(self.resources.state.homes)
            lowering = Lowering(graph, request, self.devices, self._planner.options, homes)
            with suppress(WorkbenchError, MemoryError):  # the error is worth more than this
                shapes = [v.shape if hasattr(v, "shape") else np.shape(v) for v in values]
                error.message += f"\n{largest_live(lowering, shapes, node)}"
                error.args = (error.message,)

    def _borrow(self, request: Request, values: Sequence[Any]) -> tuple[Request, list[Any]]:
        gpus = [(card := card_of(value)) and self._gpus.get(card) for value in values]
        fed = [
            read_foreign(tensor, partial(borrow, gpu=gpu) if gpu else on_host, value)
            for tensor, gpu, value in zip(request.feeds, gpus, values, strict=True)
        ]
        fed_on = tuple(gpu.info if gpu else None for gpu in gpus) if any(gpus) else ()
        return request._replace(fed_on=fed_on), fed

    def explain(self, request: Request) -> Explanation:
        return self._planner.explain(request)

    def variable_values(self) -> dict[str, Array]:
        return self._planner.variable_values()

    def set_variables(self, values: Mapping[str, Array]) -> None:
        self._planner.set_variables(values)

    def variable_bytes(self) -> Mapping[DeviceInfo, int]:
        return self.resources.state.memory()

    def reset(self) -> None:
        self._planner.reset()

    def close(self) -> None:
        self._planner.close()

    abandon = close
