"""A real GPU, through CuPy. This is the only module that calls CuPy's CUDA layer."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from workbench.devices.device import Copy, Event, Gpu, queue_copy
from workbench.ir.device_names import DeviceInfo
from workbench.ir.dtypes import Array

MAX_STAGED_BYTES = 256 << 20
"""CuPy's pool keeps pinned memory for good, and the system cannot page it out. So a larger tensor
is left to the driver, which stages it piece by piece while the calling thread waits."""


class CudaStream:
    def __init__(self, cupy: Any, card: Any) -> None:
        self._card = card
        with cupy.cuda.Device(card):
            self.raw = cupy.cuda.Stream(non_blocking=True)
        self._cuda = cupy.cuda

    @contextmanager
    def current(self) -> Iterator[None]:
        """CuPy's current device and stream are per thread, and any thread may call us."""
        with self._cuda.Device(self._card), self.raw:
            yield

    def record(self, timed: bool = False) -> Any:
        with self._cuda.Device(self._card):  # an event belongs to the device that was current
            return self.raw.record(self._cuda.Event(disable_timing=not timed))

    def wait_event(self, event: Any) -> None:
        self.raw.wait_event(event)


@dataclass(frozen=True)
class CudaGraph:
    raw: Any
    stream: CudaStream
    owners: object
    """Whatever owns the memory whose addresses were recorded."""

    def __call__(self) -> None:
        self.raw.launch(self.stream.raw)


class CudaGpu(Gpu):
    compute: CudaStream
    uploads: CudaStream
    downloads: CudaStream

    def __init__(self, info: DeviceInfo, card: int) -> None:
        import cupy

        super().__init__(info)
        self.xp, self._card = cupy, card
        self.compute, self.uploads, self.downloads, self._idle = (
            CudaStream(cupy, card) for _ in range(4)
        )
        self._nvtx = cupy.cuda.nvtx

    def activate(self) -> Any:
        return self.compute.current()

    def from_host(self, value: Array) -> Any:
        with self.activate():
            array = self.xp.asarray(value)
        self.compute.record().synchronize()
        return array

    def to_host(self, array: Any) -> Array:
        with self.activate():
            return np.asarray(array.get())

    def launch(
        self, kernel: Callable[..., Any], inputs: Sequence[Any], outputs: int, name: str = ""
    ) -> Any:
        self._nvtx.RangePush(name)
        results = kernel(*inputs)  # CuPy's own calls only queue work on the current stream
        self._nvtx.RangePop()
        return (None,) * outputs if results is None and outputs > 1 else results

    def capture(self, work: Callable[[], object]) -> Callable[[], object]:
        # A stream of its own records nothing of the steps that run meanwhile, and a pool of its
        # own never hands the memory of the graph's temporaries to anybody else.
        cuda = self.xp.cuda
        stream, pool = CudaStream(self.xp, self._card), cuda.MemoryPool()
        with stream.current(), cuda.using_allocator(pool.malloc):
            stream.raw.begin_capture()
            try:
                work()
            except BaseException:
                with suppress(RuntimeError):  # it only says that the capture was spoilt
                    stream.raw.end_capture()
                raise
            return CudaGraph(stream.raw.end_capture(), self.compute, (work, stream, pool))

    def upload(self, value: Array, timed: bool) -> Copy:
        # The pool reuses memory per stream, so a copy's target comes from the copy's own stream.
        with self.uploads.current():
            array = self.xp.empty(value.shape, value.dtype)
            if _is_staged(value):
                staged = self._pinned_like(value)
                np.copyto(staged, value)
            else:
                staged = np.asarray(value, order="C")
            return queue_copy(self.uploads, partial(array.set, staged), (staged, array), timed)

    def download(self, array: Any, timed: bool, failed: Callable[[BaseException], None]) -> Copy:
        array = self.offer(array)
        self.downloads.wait_event(self.compute.record())
        with self.downloads.current():
            is_staged = _is_staged(array)
            staged = self._pinned_like(array) if is_staged else np.empty(array.shape, array.dtype)
            move = partial(array.get, out=staged, blocking=False)
            return queue_copy(self.downloads, move, (array, staged), timed)

    def collect(self, download: Copy) -> Array:
        value: Array = download.target
        return value.copy() if _is_staged(value) else value

    def offer(self, array: Any) -> Any:
        if array.flags.c_contiguous:
            return array
        with self.activate():
            return array.copy()

    def copy_from_peer(
        self, array: Any, ready: Event, timed: bool, failed: Callable[[BaseException], None]
    ) -> Copy:
        # CuPy turns on peer access where the cards have it. Elsewhere the driver relays the bytes.
        with self.uploads.current():
            target = self.xp.empty(array.shape, array.dtype)
            self.uploads.wait_event(ready)
            move = partial(target.data.copy_from_device_async, array.data, array.nbytes)
            return queue_copy(self.uploads, move, (array, target), timed)

    def clock(self) -> Callable[[Any], int]:
        # Elapsed times are float32 milliseconds, so the anchor has to be recent to be precise.
        # It has a stream to itself, so as not to wait behind other steps.
        anchor = self._idle.record(timed=True)
        anchor.synchronize()
        now, elapsed_ms = time.perf_counter_ns(), self.xp.cuda.get_elapsed_time
        return lambda event: now - round(elapsed_ms(event, anchor) * 1e6)

    def _pinned_like(self, array: Any) -> Array:
        memory = self.xp.cuda.alloc_pinned_memory(array.nbytes)
        return np.ndarray(array.shape, array.dtype, memory)


def run_small_kernel(cupy: Any, card: int) -> None:
    """The driver lists a card even when nothing can be compiled for it or allocated on it."""
    with CudaStream(cupy, card).current():
        found = cupy.arange(3, dtype="float16").get().tolist()  # float16 needs CUDA's headers too
    if found != [0, 1, 2]:
        raise RuntimeError(f"it gave {found} for [0, 1, 2]")


def _is_staged(array: Any) -> bool:
    """Only a copy to or from pinned memory lets the host go on, and overlaps kernels."""
    return bool(0 < array.nbytes <= MAX_STAGED_BYTES)
