"""One step across several devices: the partitions' threads, their copies, and how it ends.

The calling thread runs the host's partition, and each other partition gets a thread. A `_Send`
posts its value, with an event if a GPU is still at work on it, and does not wait (see `copies`).
The first failure is kept, wakes every receiver, and stops each partition before its next op.

On a cluster, each task has a `Step` for its own devices, and reaches the others by a `Network`.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from queue import SimpleQueue
from time import perf_counter_ns as now
from typing import Any, NamedTuple, Protocol

from workbench.devices.device import Copy, Device, Event, Gpu
from workbench.devices.handover import hand_over
from workbench.devices.threads import Pool
from workbench.errors import WorkbenchError
from workbench.ir.dtypes import Array
from workbench.ir.node import Node
from workbench.ir.registry import Compute
from workbench.ops.scoped import Container, needs_container
from workbench.ops.variables import is_write
from workbench.runtime.copies import Copies, GpuTimes
from workbench.runtime.failures import blame
from workbench.runtime.journal import Journal
from workbench.runtime.mailbox import Mailbox
from workbench.runtime.spans import launch_span, wait_span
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
    """What the partitions share in one run. Generated code knows it as `step`."""

    def __init__(
        self,
        transfers: Mapping[int, Transfer],
        others: Sequence[Callable[["Step"], object]],
        pool: Pool,
        journal: Journal | None,
        record: StepRecord | None,
        stop: Stop | None = None,
        network: Network | None = None,
    ) -> None:
        self.error: BaseException | None = None
        self.journal, self.record = journal, record
        self._transfers, self._others, self._pool = transfers, others, pool
        self._stop, self._network = stop, network
        receivers = {transfer.destination for transfer in transfers.values()}
        self._mail = {device: Mailbox() for device in receivers if device is not None}
        self._started: set[int] = set()
        self._finished: set[int] = set()
        self._scoped: set[Device] = set()
        self._progress: SimpleQueue[None] = SimpleQueue()
        self._times = None if record is None else GpuTimes(record)
        self._copies = Copies(self._times)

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
            # Nothing of the step may run once the caller has the error. A partition that has
            # not started will see the failure first, so only the others are waited for.
            while self._started - self._finished:
                self._progress.get()
            self._copies.abandon()
            raise self.error
        if self._times is not None:
            self._times.read()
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
        ready: Event | None = None
        if isinstance(source, Gpu):
            self.check()  # a kernel that failed has left no value
            if not recv.outputs or "_handed_over" in recv.attrs:
                ready = source.compute.record()
            elif source.is_peer(destination):
                value, ready = source.offer(value), source.compute.record()
            else:
                value = self._copies.start_download(recv, source, value, self._failing(recv))
                ready = value.done
        if destination is not None:
            self._mail[destination].post(index, value, ready)
            return
        # A receiver on another task cannot reach this memory, so here the sender waits.
        assert self._network is not None
        self._network.send(recv, self._on_host(recv, source, value, ready))

    def recv(self, index: int) -> Any:
        recv, source, destination = self._transfers[index]
        start = now()
        if source is None:
            assert self._network is not None
            value, ready = self._network.receive(recv), None
        else:
            assert destination is not None
            value, ready = self._mail[destination].take(index)
        self.check()
        is_direct = isinstance(source, Gpu) and source.is_peer(destination)
        if not is_direct:
            value = self._on_host(recv, source, value, ready)
        if self.record is not None:
            self.record.intervals.append((wait_span(recv), start, now(), 0))
        if isinstance(destination, Gpu) and ready is not None and is_direct:
            if not recv.outputs:
                return self._copies.hold_back(recv, destination, ready)
            return self._copies.between_gpus(recv, destination, value, ready, self._failing(recv))
        if not recv.outputs:
            return None
        if "_handed_over" in recv.attrs:
            return hand_over(value, source, destination)
        if isinstance(destination, Gpu):
            return self._copies.upload(recv, destination, value)
        is_copy = source is None or isinstance(source, Gpu)
        return value if is_copy else self._copies.on_host(recv, value)

    def launch(self, kernel: GpuKernel, *inputs: Any) -> Any:
        node, gpu, compute, names, span = kernel
        if needs_container(node):
            compute = partial(compute, self.scopes(gpu))
        elif is_write(node):
            compute = partial(compute, journal=self.journal)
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
        if self._times is None:
            return gpu.launch(guarded, inputs, len(node.outputs), span.name)
        start, before = now(), gpu.compute.record(timed=True)
        result = gpu.launch(guarded, inputs, len(node.outputs), span.name)
        self._times.add(gpu, span, before, gpu.compute.record(timed=True), lambda: size[0])
        self._times.record.intervals.append((launch_span(span), start, now(), 0))
        return result

    def _on_host(self, recv: Node, source: Device | None, sent: Any, ready: Event | None) -> Any:
        """Wait until what `source` has sent is in host memory."""
        if ready is not None:
            ready.synchronize()
        self.check()
        if isinstance(source, Gpu) and isinstance(sent, Copy):
            return self._copies.finish_download(recv, source, sent)
        return sent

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
            box.wake()
        if self._network is not None:
            self._network.wake()
        self._progress.put(None)

    def _failing(self, node: Node) -> Callable[[BaseException], None]:
        return lambda error: self._fail(blame(node, error, {}))
