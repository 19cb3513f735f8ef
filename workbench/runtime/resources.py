"""What a session owns and must give back: devices, threads, kernels and compiled code."""

import threading
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from workbench.base.cache import BoundedCache
from workbench.base.interrupts import uninterrupted
from workbench.devices.device import Device, Gpu, keep_freed_memory
from workbench.devices.handover import Card
from workbench.devices.registry import kind_of
from workbench.devices.threads import Pool
from workbench.errors import FailedPreconditionError
from workbench.ir.device_names import DeviceInfo
from workbench.ir.dtypes import Array
from workbench.ir.function import Function
from workbench.ir.node import output_specs
from workbench.jit.cache import CompiledCluster, CudaCluster
from workbench.passes.lowering import KnownClusters
from workbench.runtime.instructions import AnyInstruction, Bound, Call, with_frees
from workbench.runtime.interpreter import Interpreter
from workbench.runtime.kernel import Kernel
from workbench.runtime.programs import Translator
from workbench.runtime.state import SessionState

_HOST = Device(DeviceInfo("/device:CPU:0"))
_T = TypeVar("_T")


class Resources:
    """The session holds these while it is open, and so does each step that needs threads."""

    def __init__(
        self, devices: Iterable[Device], threads: int | None, state: SessionState | None = None
    ) -> None:
        keep_freed_memory()
        self.threads = threads
        self.clusters = BoundedCache[Function, CompiledCluster](KnownClusters.LIMIT)
        self.devices: dict[str, Device] = {device.info: device for device in devices}
        self.gpus: dict[Card, Gpu] = {
            (device.info.type, device.info.number, device.info.emulated): device
            for device in self.devices.values()
            if isinstance(device, Gpu)
        }
        self.pool = Pool()
        self.state = state or SessionState()
        self.closed = False
        self._holders: set[object] = set()
        self._freed = threading.Lock()  # taken for good by whoever frees them

    def compiled(self, cluster: Function) -> CompiledCluster:
        """Use it under the planning lock."""
        if cluster not in self.clusters:
            self.clusters[cluster] = self._new_cache(cluster)
        return self.clusters[cluster]

    def _new_cache(self, cluster: Function) -> CompiledCluster:
        device = self.devices.get(cluster.nodes[-1].device)  # None, if it is another task's
        if device is None or kind_of(device.info).compiler != "cuda":
            return CompiledCluster(cluster, Unfused(cluster, _HOST), self.threads)
        return CudaCluster(cluster, Unfused(cluster, device), device.xp)

    def check_open(self) -> None:
        if self.closed:
            raise FailedPreconditionError("This session is closed. Make a new one.")

    def while_held(self, work: Callable[..., _T], *arguments: Any) -> _T:
        """Call `work`. If the session is closed meanwhile, nothing is freed until it has ended."""
        holder = object()
        try:
            self._holders.add(holder)  # before the check, so that `close` cannot miss it
            self.check_open()
            return work(*arguments)
        finally:
            self._holders.discard(holder)  # a single call into C, which no interrupt can skip
            if self.closed:
                self.close()

    def close(self) -> None:
        with uninterrupted():
            self.closed = True
            if not self._holders and self._freed.acquire(blocking=False):
                self.clusters.clear()
                self.state.clear()
                self.pool.close()
                for device in self.devices.values():
                    device.close()


class Unfused:
    """Interprets a cluster's nodes: for when it has no code, or that code's result is in doubt."""

    def __init__(self, cluster: Function, device: Device) -> None:
        self._cluster, self._device = cluster, device
        self._program: tuple[list[AnyInstruction], Bound] | None = None

    def __call__(self, *inputs: Array) -> list[Array]:
        instructions, bound = self._program = self._program or self._bind()
        interpreter, names = Interpreter(bound), [node.name for node in self._cluster.parameters]
        interpreter.values.update(zip(names, inputs, strict=True))
        interpreter.run(instructions)
        # New arrays, as compiled code gives.
        return [self._device.xp.array(interpreter.values[t]) for t in self._cluster.results]

    def _bind(self) -> tuple[list[AnyInstruction], Bound]:
        cluster, device = self._cluster, self._device
        translator = Translator(cluster.nodes)
        translator.specs |= output_specs(cluster.parameters)
        instructions, bound = translator.translate_all(), dict[Any, Any]()
        for each in instructions:
            if isinstance(each, Call):
                bound[each.kernel] = Kernel(each.node, each.specs, device).bind(each.operands)
            else:
                bound[each.node.name] = device.from_host(each.node.attrs["value"])
        return with_frees(instructions, translator.specs.keys() - cluster.results), bound
