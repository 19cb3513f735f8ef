"""One step across several devices: the partitions' threads, their copies, and how it ends.

The calling thread runs the host's partition, and each other partition gets a thread. A `_Send`
only posts its value, with an event if a GPU is still computing it. The receiver waits and copies.
The first failure is kept, wakes every receiver, and stops each partition before its next op.

On a cluster, each task has a `Step` for its own devices, and reaches the others by a `Network`.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from queue import SimpleQueue
from time import perf_counter_ns as now
from typing import Any, NamedTuple, Protocol

import numpy as np

from workbench.devices.device import Device, Event, Gpu, Stream
from workbench.devices.threads import Pool
from workbench.errors import WorkbenchError
from workbench.graph.dtypes import Array
from workbench.graph.node import Node
from workbench.ops.registry import Compute
from workbench.ops.scoped import Container, needs_container
from workbench.runtime.failures import blame
from workbench.runtime.spans import copy_span, launch_span, wait_span
from workbench.runtime.stop import Stop
from workbench.trace.record import StepRecord
from workbench.trace.span import Span


class Stopped(BaseException):
    """Unwinds a partition after another has failed."""


class Transfer(NamedTuple):
    """A `_Send` and its `_Recv`. An end that is on another task is None."""

    recv: Node
    source: Device | None
    destination: Device | None


class Network(Protocol):
    """One step's way to the other tasks. Values are in host memory, and None for a control edge."""

    def send(self, recv: Node, value: Array | None) -> None:
        """Never waits. Nobody writes to `value` until it has arrived."""

    def receive(self, recv: Node) -> Array | None:
        """Waits for the value, which is the caller's to write over, or for `wake`."""

    def wake(self) -> None:
        """The step has failed: let no receiver wait any more."""


class GpuKernel(NamedTuple):
    node: Node
    gpu: Gpu
    compute: Compute
    inputs: Sequence[str]
    span: Span


class Step:
    def __init__(
        self,
        transfers: Mapping[int, Transfer],
        others: Sequence[Callable[["Step"], object]],
        pool: Pool,
        record: StepRecord | None,
        stop: Stop | None = None,
        network: Network | None = None,
    ) -> None:
        self.error: BaseException | None = None
        self.record = record
        self._transfers, self._others, self._pool = transfers, others, pool
        self._stop, self._network = stop, network
        self._mail: dict[int, SimpleQueue[Any]] = {index: SimpleQueue() for index in transfers}
        self._started: set[int] = set()
        self._finished: set[int] = set()
        self._scoped: set[Device] = set()
        self._progress: SimpleQueue[None] = SimpleQueue()
        self._in_flight: list[Any] = []  # memory that a stream may use until the step ends
        self._on_gpu: list[tuple[Gpu, Span, Event, Event, list[int]]] = []

    def run(self, host: Callable[["Step"], Any]) -> Any:
        try:
            return self._run(host)
        finally:
            for device in list(self._scoped):
                device.scoped_allocators.end_step(self)

    def _run(self, host: Callable[["Step"], Any]) -> Any:
        try:
            results = host(self)
            while self.error is None and len(self._finished) < len(self._others):
                self._progress.get()
        except BaseException as error:
            self._fail(error)
        if self.error is not None:
            # Nothing may write a variable once the caller has the error. A partition that has
            # not started will see the failure first, so only the others are waited for.
            while self._started - self._finished:
                self._progress.get()
            raise self.error
        self._read_gpu_clocks()
        return results

    # What generated code calls.

    def start(self) -> None:
        """Start the other partitions. The feeds have been accepted by now."""
        for index in range(len(self._others)):
            self._pool.submit(partial(self._run_other, index), partial(self._finish, index))

    def check(self) -> None:
        if self._has_ended():
            raise Stopped

    def scopes(self, device: Device) -> Container:
        self._scoped.add(device)
        return device.scoped_allocators.container(self)

    def send(self, index: int, value: Any = None) -> None:
        recv, source, destination = self._transfers[index]
        ready = source.compute.record() if isinstance(source, Gpu) else None
        if destination is not None:
            self._mail[index].put((value, ready))
            return
        # A receiver on another task cannot reach this memory, so here the sender waits and copies.
        if ready is not None:
            ready.synchronize()
        self.check()
        if isinstance(source, Gpu) and recv.outputs:
            value = self._download(recv, source, value)
        assert self._network is not None
        self._network.send(recv, value)

    def recv(self, index: int) -> Any:
        recv, source, destination = self._transfers[index]
        start = now()
        if source is None:
            assert self._network is not None
            value, ready = self._network.receive(recv), None
        else:
            value, ready = self._mail[index].get()
        if ready is not None:
            ready.synchronize()
        self.check()
        if self.record is not None:
            self.record.intervals.append((wait_span(recv), start, now(), 0))
        if not recv.outputs:
            return None
        if isinstance(source, Gpu):
            value = self._download(recv, source, value)
        if isinstance(destination, Gpu):
            return self._upload(recv, destination, np.asarray(value, order="C"))
        is_copy = source is None or isinstance(source, Gpu)
        return value if is_copy else self._copy_on_host(recv, value)

    def launch(self, kernel: GpuKernel, *inputs: Any) -> Any:
        node, gpu, compute, names, span = kernel
        if needs_container(node):
            compute = partial(compute, self.scopes(gpu))
        size = [0]

        def guarded(*values: Any) -> Any:
            try:
                if not self._has_ended():
                    result = compute(*values)
                    outputs = result if isinstance(result, tuple) else (result,)
                    size[0] = sum(getattr(output, "nbytes", 0) for output in outputs)
                    return result
            except BaseException as error:
                self._fail(blame(node, error, dict(zip(names, values, strict=True))))
            return None

        self.check()
        if self.record is None:
            return gpu.launch(guarded, inputs, len(node.outputs))
        start, before = now(), gpu.compute.record()
        result = gpu.launch(guarded, inputs, len(node.outputs))
        self._on_gpu.append((gpu, span, before, gpu.compute.record(), size))
        self.record.intervals.append((launch_span(span), start, now(), 0))
        return result

    # Copies.

    def _download(self, recv: Node, gpu: Gpu, array: Any) -> Array:
        before = self._mark(gpu.copies)
        value, done = gpu.download(array), gpu.copies.record()
        done.synchronize()
        if before is not None:
            span = copy_span(recv, gpu.info, "device to host")
            self._on_gpu.append((gpu, span, before, done, [value.nbytes]))
        return value

    def _upload(self, recv: Node, gpu: Gpu, value: Array) -> Any:
        before = self._mark(gpu.copies)
        array, done = gpu.upload(value), gpu.copies.record()
        self._in_flight += (value, array)
        idle_from = self._mark(gpu.compute)
        gpu.compute.wait_event(done)
        if before is not None and idle_from is not None:
            self._on_gpu += (
                (gpu, copy_span(recv, gpu.info, "host to device"), before, done, [value.nbytes]),
                (gpu, wait_span(recv, on_stream=True), idle_from, gpu.compute.record(), [0]),
            )
        return array

    def _copy_on_host(self, recv: Node, value: Any) -> Array:
        start, copy = now(), np.array(value)
        if self.record is not None:
            span = copy_span(recv, recv.device, "host to host")
            self.record.intervals.append((span, start, now(), copy.nbytes))
        return copy

    def _mark(self, stream: Stream) -> Event | None:
        return None if self.record is None else stream.record()

    # Ending.

    def _has_ended(self) -> bool:
        if self._stop is not None and self.error is None:
            try:
                self._stop.check()
            except WorkbenchError as error:
                self._fail(error)
        return self.error is not None

    def _run_other(self, index: int) -> None:
        self._started.add(index)
        try:
            self.check()
            self._others[index](self)
        except BaseException as error:
            self._fail(error)

    def _finish(self, index: int) -> None:
        self._finished.add(index)
        self._progress.put(None)

    def _fail(self, error: BaseException) -> None:
        # An interrupt outranks any other error: it must reach the caller.
        if self.error is None or isinstance(error, KeyboardInterrupt):
            self.error = error
        for box in self._mail.values():
            box.put((None, None))
        if self._network is not None:
            self._network.wake()
        self._progress.put(None)

    def _read_gpu_clocks(self) -> None:
        """Events are read only now that the step is over, so tracing adds no waiting to it."""
        if self.record is not None:
            clocks = {gpu: gpu.clock() for gpu in {entry[0] for entry in self._on_gpu}}
            self.record.intervals += [
                (span, clocks[gpu](start), clocks[gpu](end), size)
                for gpu, span, start, end, (size,) in self._on_gpu
            ]
