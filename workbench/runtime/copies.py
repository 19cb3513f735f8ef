"""One step's copies between devices, and the events that time what its GPUs do.

Events order the copies, so a thread waits only when the host itself needs a value. A download is
queued as soon as its kernel is, and an upload while the kernels before it still run.

CuPy's pools hand memory out again once Python drops it, trusting that one stream orders all its
uses. A copy is a use by a second stream, so both of its ends are held here until it is over.
"""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from time import perf_counter_ns as now
from typing import Any

import numpy as np

from workbench.devices.device import Copy, Event, Gpu
from workbench.ir.dtypes import Array
from workbench.ir.node import Node
from workbench.runtime.instructions import DOWNLOAD, HOST_COPY, PEER_COPY, UPLOAD
from workbench.runtime.spans import copy_span, staging_span, wait_span
from workbench.trace.record import StepRecord
from workbench.trace.span import Span

Failed = Callable[[BaseException], None]


class GpuTimes:
    """Events are read only once the step is over, so tracing adds no waiting to it."""

    def __init__(self, record: StepRecord) -> None:
        self.record = record
        self._spans: list[tuple[Gpu, Span, Event, Event, Callable[[], int]]] = []

    def add(
        self, gpu: Gpu, span: Span, start: Event | None, end: Event, size: Callable[[], int] = int
    ) -> None:
        assert start is not None, "a traced step times all its work"
        self._spans.append((gpu, span, start, end, size))

    def read(self) -> None:
        clocks = {gpu: gpu.clock() for gpu in {entry[0] for entry in self._spans}}
        self.record.intervals += [
            (span, clocks[gpu](start), clocks[gpu](end), size())
            for gpu, span, start, end, size in self._spans
        ]


class Copies:
    def __init__(self, times: GpuTimes | None) -> None:
        self._times, self._timed = times, times is not None
        self._in_flight: dict[tuple[str, Gpu], Copy] = {}

    def start_download(self, recv: Node, gpu: Gpu, array: Any, failed: Failed) -> Copy:
        copy = self._in_flight[recv.name, gpu] = gpu.download(array, self._timed, failed)
        return copy

    def finish_download(self, recv: Node, gpu: Gpu, copy: Copy) -> Array:
        """The copy is done."""
        value = gpu.collect(copy)
        del self._in_flight[recv.name, gpu]
        if self._times is not None:
            span = copy_span(recv, gpu.info, DOWNLOAD)
            self._times.add(gpu, span, copy.start, copy.done, partial(int, value.nbytes))
        return value

    def upload(self, recv: Node, gpu: Gpu, value: Any) -> Any:
        start, copy = now(), gpu.upload(np.asarray(value), self._timed)
        if self._times is not None:
            self._times.record.intervals.append((staging_span(recv), start, now(), 0))
        return self._arrive(recv, gpu, copy, UPLOAD)

    def between_gpus(self, recv: Node, gpu: Gpu, array: Any, ready: Event, failed: Failed) -> Any:
        copy = gpu.copy_from_peer(array, ready, self._timed, failed)
        return self._arrive(recv, gpu, copy, PEER_COPY)

    def on_host(self, recv: Node, value: Any) -> Array:
        start, copy = now(), np.array(value)
        if self._times is not None:
            span = copy_span(recv, recv.device, HOST_COPY)
            self._times.record.intervals.append((span, start, now(), copy.nbytes))
        return copy

    def hold_back(self, recv: Node, gpu: Gpu, event: Event) -> None:
        """Let the GPU's later kernels wait for `event`."""
        if self._times is None:
            gpu.compute.wait_event(event)
            return
        idle_from = gpu.compute.record(timed=True)
        gpu.compute.wait_event(event)
        span = wait_span(recv, on_stream=True)
        self._times.add(gpu, span, idle_from, gpu.compute.record(timed=True))

    def abandon(self) -> None:
        """Wait for the copies of a failed step. A step that ends well has waited for them all."""
        for copy in list(self._in_flight.values()):
            with suppress(RuntimeError):  # a broken card: the step's own error says so
                copy.done.synchronize()
        self._in_flight.clear()

    def _arrive(self, recv: Node, gpu: Gpu, copy: Copy, direction: str) -> Any:
        self._in_flight[recv.name, gpu] = copy
        self.hold_back(recv, gpu, copy.done)
        if self._times is not None:
            span = copy_span(recv, gpu.info, direction)
            self._times.add(gpu, span, copy.start, copy.done, lambda: copy.target.nbytes)
        return copy.target
