"""Where a Session's steps run: in this process, or on a server (distributed/client.py)."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any, Protocol

from workbench.devices.discovery import make_devices
from workbench.graph.device_names import DeviceInfo
from workbench.graph.dtypes import Array
from workbench.graph.graph import Graph
from workbench.passes.lowering import Options, Request
from workbench.runtime.explanation import Explanation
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
        self._planner = Planner(graph, self.resources, options)
        self.warm = self._planner.warm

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
        plan = self._planner.plan(request)
        outcome = plan.run(values, traced)
        if self.warm.get(key) is not plan:
            self._planner.keep_warm(key, request, plan)
        return outcome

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
