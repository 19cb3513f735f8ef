"""A step's instructions as threads of jobs, which the simulation times.

Each device has a thread that runs its program. A GPU's only launches: its kernels and its copies
each way run on three streams, which are threads if it is emulated, and hardware if it is a card.
Each instruction becomes a job on that thread, and a job on each stream that it gives work to.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import partial
from typing import NamedTuple, Protocol

from workbench.analysis.prediction.simulation import Job, Thread, Timed
from workbench.devices.registry import kind_of
from workbench.ir.device_names import DeviceInfo
from workbench.ir.node import Node
from workbench.ir.registry import OPS
from workbench.passes.lowering import Lowering
from workbench.runtime import spans
from workbench.runtime.instructions import (
    DOWNLOAD,
    HOST_COPY,
    PEER_COPY,
    UPLOAD,
    Call,
    Feed,
    Fetch,
    Launch,
    Receive,
    Send,
    Start,
    Transfer,
)
from workbench.runtime.programs import write_programs
from workbench.trace.span import Span

_Signals = tuple[Hashable, ...]
_SHORT_NS = 20_000
"""NumPy lets go of the interpreter, but a call this short is over before another thread wakes."""
_LEAST_NS = 2  # of a wait or a view: a span of no length would be drawn inside the next one


class Overheads(NamedTuple):
    """What the executor itself costs on one kind of device, in nanoseconds of Python."""

    start: float = 0
    """Of starting a program."""
    wake: float = 0
    """Of one thread going on after it has slept."""
    transfer: float = 0
    """Of this device's end of a send and its receive, without the copy."""
    launch: float = 0


class Prices(Protocol):
    def overheads(self, device: DeviceInfo) -> Overheads: ...

    def op_ns(self, node: Node) -> float: ...

    def launches(self, node: Node) -> int:
        """How many kernels the host queues for a node on a GPU."""

    def copy_ns(self, nbytes: int, direction: str, device: DeviceInfo) -> float:
        """`device` is the one whose lane shows the copy."""


def is_card(device: DeviceInfo) -> bool:
    return kind_of(device).has_stream and not device.emulated


def threads_of(
    nodes: Mapping[str, Node], lowering: Lowering, prices: Prices, cores: float
) -> list[Thread]:
    """`nodes` are what the passes made, with the shapes that their tensors really have."""
    return _Scheduler(nodes, lowering, prices, cores).threads()


def step_ns(timed: Sequence[Timed]) -> float:
    """From the first span's start to the last one's end, as a trace's step is measured."""
    shown = [entry for entry in timed if entry.job.describe is not None]
    return shown[-1].end_ns - min(entry.start_ns for entry in shown) if shown else 0


class _Scheduler:
    def __init__(
        self, nodes: Mapping[str, Node], lowering: Lowering, prices: Prices, cores: float
    ) -> None:
        # A prediction is of a traced step, which replays nothing.
        self.programs = write_programs(nodes, lowering, replay=False, buffers=False).programs
        self.host, self.users_name = self.programs[0].device, lowering.log.users_name
        self.prices, self.cores = prices, cores
        self.jobs: defaultdict[tuple[DeviceInfo, str], list[Job]] = defaultdict(list)

    def threads(self) -> list[Thread]:
        for program in self.programs:
            device = program.device
            for each in program.instructions:
                match each:
                    case Launch():
                        self._launch(device, each.node)
                    case Call() | Feed() | Fetch():
                        self._call(device, each)
                    case Send(transfer=transfer):
                        self._send(transfer)
                    case Receive(transfer=transfer):
                        self._receive(transfer)
                    case Start():
                        self._start()
        if len(self.programs) == 1:
            return [Thread(self.jobs[self.host, "program"])]
        return [
            Thread(jobs, self.prices.overheads(device).wake, role != "program" and is_card(device))
            for (device, role), jobs in self.jobs.items()
        ]

    def _start(self) -> None:
        for device in (program.device for program in self.programs[1:]):
            start = Job(self.prices.overheads(device).start, posts=device)
            self.jobs[self.host, "program"].append(start)
            self.jobs[device, "program"].append(Job(awaits=(device,)))

    def _call(self, cpu: DeviceInfo, call: Call | Feed | Fetch) -> None:
        describe = partial(spans.host_span, call, self.users_name)
        job = _on_host(self.prices.op_ns(call.node), describe, self._cores(call.node))
        self.jobs[cpu, "program"].append(job)

    def _launch(self, gpu: DeviceInfo, node: Node) -> None:
        describe = partial(spans.op_span, node, self.users_name)
        launch = Job(
            self.prices.overheads(gpu).launch * self.prices.launches(node),
            posts=("launched", node.name),
            describe=lambda: spans.launch_span(describe())._replace(nbytes=0),
        )
        self.jobs[gpu, "program"].append(launch)
        kernel = _on_stream(gpu, self.prices.op_ns(node), describe, self._cores(node))
        self.jobs[gpu, "compute"] += Job(awaits=(launch.posts,)), kernel

    def _send(self, transfer: Transfer) -> None:
        source, number = transfer.source, transfer.number
        sent, computed = ("sent", number), ("computed", number)
        self.jobs[source, "program"].append(Job(self.prices.overheads(source).transfer, posts=sent))
        if kind_of(source).has_stream:
            self.jobs[source, "compute"].append(Job(awaits=(sent,), posts=computed))
        if DOWNLOAD in transfer.copies:
            self._copy(transfer.node, source, DOWNLOAD, (sent, computed), ("downloaded", number))

    def _receive(self, transfer: Transfer) -> None:
        number, node, _, source, device, copies, is_direct, _ = transfer
        jobs, describe = self.jobs[device, "program"], partial(spans.wait_span, node)
        awaits: _Signals = (("sent", number),)
        if kind_of(source).has_stream and not is_direct:
            awaits += (("downloaded" if DOWNLOAD in copies else "computed", number),)
        # A card's download ends in pinned memory, and the wait includes the copy out of that.
        collect = self._staging_ns(node, source) if DOWNLOAD in copies else 0
        jobs.append(_on_host(collect, describe)._replace(awaits=awaits))
        overhead = self.prices.overheads(device).transfer
        if is_direct or UPLOAD in copies:
            self._arrive(transfer, overhead)
            return
        jobs.append(Job(overhead))
        if HOST_COPY in copies:
            ns = self.prices.copy_ns(_nbytes(node), HOST_COPY, device)
            jobs.append(_on_host(ns, partial(_copy_span, node, device, HOST_COPY)))

    def _arrive(self, transfer: Transfer, overhead_ns: float) -> None:
        """Queue the copy to a GPU, and hold back its later kernels until the copy is done."""
        gpu, recv, number = transfer.destination, transfer.node, transfer.number
        queued, computed, arrived = ("queued", number), ("computed", number), ("arrived", number)
        if UPLOAD in transfer.copies:
            job = _on_host(self._staging_ns(recv, gpu), partial(spans.staging_span, recv))
            job = job._replace(python_ns=job.python_ns + overhead_ns, posts=queued)
            self.jobs[gpu, "program"].append(job)
            self._copy(recv, gpu, UPLOAD, (queued,), arrived)
        else:
            self.jobs[gpu, "program"].append(Job(overhead_ns, posts=queued))
            if PEER_COPY in transfer.copies:
                self._copy(recv, gpu, PEER_COPY, (queued, computed), arrived)
        describe = partial(spans.wait_span, recv, on_stream=True)
        awaits = (arrived if transfer.copies else computed,)
        held_back = Job(_LEAST_NS, awaits=awaits, describe=describe)
        self.jobs[gpu, "compute"] += Job(awaits=(queued,)), held_back

    def _copy(
        self, recv: Node, gpu: DeviceInfo, direction: str, after: _Signals, done: Hashable
    ) -> None:
        ns = self.prices.copy_ns(_nbytes(recv), direction, gpu)
        copy = _on_stream(gpu, ns, partial(_copy_span, recv, gpu, direction))
        stream = "downloads" if direction == DOWNLOAD else "uploads"
        self.jobs[gpu, stream] += Job(awaits=after), copy._replace(posts=done)

    def _staging_ns(self, recv: Node, gpu: DeviceInfo) -> float:
        is_staged = kind_of(gpu).stages_copies
        return self.prices.copy_ns(_nbytes(recv), HOST_COPY, self.host) if is_staged else 0

    def _cores(self, node: Node) -> float:
        return self.cores if OPS[node.op].uses_all_cores else 1


def _on_host(ns: float, describe: Callable[[], Span], cores: float = 1) -> Job:
    ns = max(ns, _LEAST_NS)
    return Job(ns, describe=describe) if ns < _SHORT_NS else Job(0, ns, cores, describe=describe)


def _on_stream(gpu: DeviceInfo, ns: float, describe: Callable[[], Span], cores: float = 1) -> Job:
    if gpu.emulated:
        return _on_host(ns, describe, cores)
    return Job(0, max(ns, _LEAST_NS), 0, describe=describe)


def _nbytes(node: Node) -> int:
    return node.outputs[0].nbytes or 0


def _copy_span(recv: Node, device: DeviceInfo, direction: str) -> Span:
    return spans.copy_span(recv, device, direction)._replace(nbytes=_nbytes(recv))
