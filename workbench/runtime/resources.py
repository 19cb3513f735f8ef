"""What a session owns and must give back: devices, threads, kernels and compiled code."""

import threading
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

import numpy as np

from workbench.base.interrupts import uninterrupted
from workbench.devices.device import Device
from workbench.devices.threads import Pool
from workbench.errors import FailedPreconditionError
from workbench.jit.cache import CompiledCluster, CudaCluster
from workbench.passes.lowering import Cluster, KnownClusters
from workbench.runtime.kernel_cache import KERNELS
from workbench.runtime.state import SessionState
from workbench.runtime.unfused import Unfused

_T = TypeVar("_T")


class Resources:
    """The session holds these while it is open, and so does each step that needs threads."""

    def __init__(
        self, devices: Iterable[Device], threads: int | None, state: SessionState | None = None
    ) -> None:
        self.threads = threads
        self.clusters: dict[Cluster, CompiledCluster] = {}
        self.devices: dict[str, Device] = {device.info: device for device in devices}
        self.pool = Pool()
        self.state = state or SessionState()
        self.closed = False
        self._holders: set[object] = set()
        self._freed = threading.Lock()  # taken for good by whoever frees them
        KERNELS.add_hold(self.state.handle)

    def compiled(self, cluster: Cluster) -> CompiledCluster:
        """Use it under the planning lock."""
        if cluster not in self.clusters:
            if len(self.clusters) >= KnownClusters.LIMIT:
                del self.clusters[next(iter(self.clusters))]
            self.clusters[cluster] = self._new_cache(cluster)
        return self.clusters[cluster]

    def _new_cache(self, cluster: Cluster) -> CompiledCluster:
        device = self.devices.get(cluster.nodes[-1].device)  # None, if it is another task's
        if device is None or device.xp is np:
            return CompiledCluster(cluster, Unfused(cluster), self.threads)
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
                KERNELS.remove_hold(self.state.handle)
                self.pool.close()
                for device in self.devices.values():
                    device.close()
