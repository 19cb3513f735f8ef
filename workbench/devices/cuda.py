"""A real GPU, through CuPy. This is the only module that calls CuPy's CUDA layer."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

import numpy as np

from workbench.devices.device import Gpu
from workbench.graph.device_names import DeviceInfo
from workbench.graph.dtypes import Array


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

    def record(self) -> Any:
        with self._cuda.Device(self._card):  # an event belongs to the device that was current
            return self.raw.record()

    def wait_event(self, event: Any) -> None:
        self.raw.wait_event(event)


class CudaGraph(NamedTuple):
    raw: Any
    stream: CudaStream
    owners: object
    """Whatever owns the memory whose addresses were recorded."""

    def __call__(self) -> None:
        self.raw.launch(self.stream.raw)


class CudaGpu(Gpu):
    compute: CudaStream
    copies: CudaStream

    def __init__(self, info: DeviceInfo, card: int) -> None:
        import cupy

        super().__init__(info)
        self.xp, self._card = cupy, card
        self.compute, self.copies = CudaStream(cupy, card), CudaStream(cupy, card)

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

    def launch(self, kernel: Callable[..., Any], inputs: Sequence[Any], outputs: int) -> Any:
        results = kernel(*inputs)  # CuPy's own calls only queue work on the current stream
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

    def upload(self, value: Array) -> Any:
        # The pool reuses memory per stream, so the copy's target comes from the copy stream.
        with self.copies.current():
            array = self.xp.empty(value.shape, value.dtype)
            array.set(value)
        return array

    def download(self, array: Any) -> Array:
        with self.copies.current():
            return np.asarray(array.get(blocking=False))

    def clock(self) -> Callable[[Any], int]:
        # Elapsed times are float32 milliseconds, so the anchor has to be recent to be precise.
        anchor = self.compute.record()
        anchor.synchronize()
        now, elapsed_ms = time.perf_counter_ns(), self.xp.cuda.get_elapsed_time
        return lambda event: now - round(elapsed_ms(event, anchor) * 1e6)
