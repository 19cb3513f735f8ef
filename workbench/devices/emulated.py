"""A GPU for machines that have none: its own memory, and streams that run on their own threads.

It computes with NumPy and never sleeps to look like hardware. Its copies and waits are real, and
its times are the host's, so they are always labelled emulated.
"""

import operator
import threading
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NoReturn

import numpy as np

from workbench.base.interrupts import uninterrupted
from workbench.devices.device import Copy, Event, Gpu, queue_copy
from workbench.devices.threads import Job, Worker
from workbench.ir.device_names import DeviceInfo
from workbench.ir.dtypes import Array


class DeviceArray:
    """An array in emulated device memory. It is empty until its kernel or copy has run."""

    __slots__ = ("memory",)

    def __init__(self, memory: Any = None) -> None:
        self.memory = memory

    @property
    def nbytes(self) -> int:
        return int(getattr(self.memory, "nbytes", 0))

    def __array__(self, *arguments: Any, **options: Any) -> NoReturn:
        raise TypeError("The host cannot read device memory. It has to be copied back first.")


class EmulatedEvent:
    __slots__ = ("_pending", "time_ns")

    def __init__(self) -> None:
        self.time_ns = 0
        self._pending = threading.Lock()
        self._pending.acquire()

    def fire(self) -> None:
        self.time_ns = time.perf_counter_ns()
        self._pending.release()

    def synchronize(self) -> None:
        with self._pending:
            pass


class EmulatedStream:
    def __init__(self, name: str) -> None:
        self._name = name
        self._worker: Worker | None = None
        self._starting = threading.Lock()

    def enqueue(self, job: Job) -> None:
        if self._worker is None:
            with self._starting, uninterrupted():
                self._worker = self._worker or Worker(self._name)
        self._worker.submit(job)

    def record(self, timed: bool = False) -> EmulatedEvent:
        event = EmulatedEvent()
        self.enqueue(event.fire)
        return event

    def wait_event(self, event: Event) -> None:
        self.enqueue(event.synchronize)

    def close(self) -> None:
        if self._worker is not None:
            self._worker.stop()


class EmulatedGpu(Gpu):
    compute: EmulatedStream
    uploads: EmulatedStream
    downloads: EmulatedStream

    def __init__(self, info: DeviceInfo) -> None:
        super().__init__(info)
        self.compute = EmulatedStream(f"{info.label} stream")
        self.uploads = EmulatedStream(f"{info.label} uploads")
        self.downloads = EmulatedStream(f"{info.label} downloads")

    def from_host(self, value: Array) -> Array:
        return np.array(value)

    def to_host(self, array: Any) -> Array:
        return np.array(array)

    def constant(self, value: Array) -> DeviceArray:
        return DeviceArray(self.from_host(value))

    def launch(
        self, kernel: Callable[..., Any], inputs: Sequence[Any], outputs: int, name: str = ""
    ) -> Any:
        results = [DeviceArray() for _ in range(outputs)]

        def run() -> None:
            values = kernel(*[array.memory for array in inputs])
            for result, value in zip(
                results, [values] if outputs == 1 else values or (), strict=False
            ):
                result.memory = value

        self.compute.enqueue(run)
        return results[0] if outputs == 1 else tuple(results)

    def capture(self, work: Callable[[], object]) -> Callable[[], object]:
        return work  # NumPy's calls are this device's kernels, so the function is their record

    def upload(self, value: Array, timed: bool) -> Copy:
        target = np.empty(value.shape, value.dtype)
        move = partial(self.uploads.enqueue, partial(np.copyto, target, value))
        return queue_copy(self.uploads, move, (value, DeviceArray(target)), timed)

    def download(
        self, array: DeviceArray, timed: bool, failed: Callable[[BaseException], None]
    ) -> Copy:
        return _copy_when_ready(self.downloads, array, self.compute.record(), timed, failed)

    def collect(self, download: Copy) -> Array:
        return np.asarray(download.target.memory)

    def copy_from_peer(
        self, array: DeviceArray, ready: Event, timed: bool, failed: Callable[[BaseException], None]
    ) -> Copy:
        return _copy_when_ready(self.uploads, array, ready, timed, failed)

    def clock(self) -> Callable[[EmulatedEvent], int]:
        return operator.attrgetter("time_ns")

    def close(self) -> None:
        for stream in (self.compute, self.uploads, self.downloads):
            stream.close()


def _copy_when_ready(
    stream: EmulatedStream,
    source: DeviceArray,
    ready: Event,
    timed: bool,
    failed: Callable[[BaseException], None],
) -> Copy:
    """The source has no shape until its kernel has run, so the stream allocates the target."""
    target = DeviceArray()

    def move() -> None:
        try:
            target.memory = np.array(source.memory, order="C")
        except MemoryError as error:
            failed(error)

    stream.wait_event(ready)
    return queue_copy(stream, partial(stream.enqueue, move), (source, target), timed)
