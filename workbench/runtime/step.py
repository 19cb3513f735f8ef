"""One step across several devices: their threads, the tensors between them, and how it ends.

The calling thread runs the host's program, and each other program gets a thread. A GPU's thread
only queues work on its streams. For `y = gpu_op(x)`, with `x` fed and `y` fetched:

    CPU:0    feed x, start, send x ··················· receive y (waits), fetch y
    GPU:0                   receive x, launch, send y
    streams                     upload x ─▶ kernel ─▶ download y

A send posts its value in the receiver's mailbox, with an event if a GPU is still at work on it, and
never waits. `copies.py` orders the copies. The first failure is kept, wakes every receiver, and
stops each program before its next op.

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
from workbench.ir.registry import OPS, Compute
from workbench.ops.scoped import Container, needs_container
from workbench.runtime.copies import Copies, GpuTimes
from workbench.runtime.failures import blame
from workbench.runtime.instructions import DOWNLOAD, HOST_COPY, PEER_COPY, UPLOAD, Transfer
from workbench.runtime.journal import Journal
from workbench.runtime.spans import launch_span, wait_span
from workbench.runtime.stop import Stop
from workbench.trace.record import StepRecord
from workbench.trace.span import Span


class Stopped(BaseException):
    """Unwinds a program after another has failed."""


class Mailbox:
    """Any thread may post, in any order. One thread takes, in the order that it needs.

    A queue for each value would be simpler. But a step that makes thousands of queues sets off full
    garbage collections, each of which walks the whole graph.
    """

    def __init__(self) -> None:
        self._bell: SimpleQueue[bool] = SimpleQueue()  # True for a post, False for `wake`
        self._values: dict[int, Any] = {}
        self._events: dict[int, Event] = {}

    def post(self, index: int, value: Any, ready: Event | None) -> None:
        if ready is not None:
            self._events[index] = ready
        self._values[index] = value  # last, since the taker may see it at once
        self._bell.put(True)

    def take(self, index: int) -> tuple[Any, Event | None]:
        """Waits for the value, or for `wake`, which gives `(None, None)`."""
        while index not in self._values:
            if not self._bell.get():
                return None, None
        return self._values.pop(index), self._events.pop(index, None)

    def wake(self) -> None:
        self._bell.put(False)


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
    """What the programs share in one run. Generated code knows it as `step`."""

    def __init__(
        self,
        transfers: Mapping[int, Transfer],
        devices: Mapping[str, Device],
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
        self._devices, self._stop, self._network = devices, stop, network
        receivers = {transfer.destination for transfer in transfers.values()}
        self._mail = {device: Mailbox() for device in receivers if device in devices}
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
            # Nothing of the step may run once the caller has the error. A program that has
            # not started will see the failure first, so only the others are waited for.
            while self._started - self._finished:
                self._progress.get()
            self._copies.abandon()
            raise self.error
        if self._times is not None:
            self._times.read()
        return results

    # What instructions call.

    def start(self) -> None:
        """Start the other programs. The feeds have been accepted by now."""
        for index in range(len(self._others)):
            self._pool.submit(partial(self._run_other, index), partial(self._finish, index))

    def check(self) -> None:
        if self._has_ended():
            raise Stopped

    def scopes(self, name: str) -> Container:
        self._scoped.add(device := self._devices[name])
        return device.scoped_allocators.container(self)

    def send(self, number: int, value: Any = None) -> None:
        """Post a value for its receiver. A GPU first queues the download, if there is one."""
        transfer = self._transfers[number]
        node, source = transfer.node, self._devices[transfer.source]
        ready: Event | None = None
        if isinstance(source, Gpu):
            self.check()  # a kernel that failed has left no value
            if DOWNLOAD in transfer.copies:
                value = self._copies.start_download(node, source, value, self._failing(node))
                ready = value.done
            else:
                value = source.offer(value) if PEER_COPY in transfer.copies else value
                ready = source.compute.record()
        if transfer.destination in self._mail:
            self._mail[transfer.destination].post(number, value, ready)
        else:  # a receiver on another task cannot reach this memory, so here the sender waits
            assert self._network is not None
            self._network.send(node, self._on_host(node, source, value, ready))

    def recv(self, number: int) -> Any:
        """Wait for a value, and give it in the receiver's memory. An upload is only queued."""
        transfer, start = self._transfers[number], now()
        node, source = transfer.node, self._devices.get(transfer.source)
        destination = self._devices[transfer.destination]
        if source is None:
            assert self._network is not None
            value, ready = self._network.receive(node), None
        else:
            value, ready = self._mail[transfer.destination].take(number)
        self.check()
        if not transfer.is_direct:
            value = self._on_host(node, source, value, ready)
        if self.record is not None:
            self.record.intervals.append((wait_span(node), start, now(), 0))

        if transfer.is_handed_over:
            return hand_over(value, source, destination)
        if not isinstance(destination, Gpu):
            return self._copies.on_host(node, value) if HOST_COPY in transfer.copies else value
        if UPLOAD in transfer.copies:  # the usual way to a GPU
            return self._copies.upload(node, destination, value)
        if transfer.is_direct and ready is not None:
            if PEER_COPY not in transfer.copies:
                return self._copies.hold_back(node, destination, ready)
            return self._copies.between_gpus(node, destination, value, ready, self._failing(node))
        return None

    def launch(self, kernel: GpuKernel, *inputs: Any) -> Any:
        """Queue a kernel. It may run later, so its error ends the step and is not raised here."""
        node, gpu, compute, names, span = kernel
        if needs_container(node):
            compute = partial(compute, self.scopes(gpu.info))
        elif OPS[node.op].changes_variable:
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
