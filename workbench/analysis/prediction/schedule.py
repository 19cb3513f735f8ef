"""A step's partitions as threads of jobs. It follows runtime/step.py, call for call.

Each device has a thread that runs its partition. A GPU's only launches: its kernels and its copies
each way run on three streams, which are threads if it is emulated, and hardware if it is a card.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import NamedTuple, Protocol

from workbench.analysis.prediction.simulation import Job, Thread, Timed
from workbench.ir.device_names import DeviceInfo
from workbench.ir.node import Node, Nodes, is_boundary
from workbench.ir.registry import OPS
from workbench.ops.variables import VARIABLES
from workbench.passes.lowering import Lowering
from workbench.runtime import spans
from workbench.trace.span import Span

_SHORT_NS = 20_000
"""NumPy lets go of the interpreter, but a call this short is over before another thread wakes."""
_LEAST_NS = 2  # of a wait or a view: a span of no length would be drawn inside the next one
_ON_ALL_CORES = {"MatMul", "BatchMatMul", "BatchMatMulV2", "_FusedMatMul", "Einsum", "_Cluster"}
_ON_ALL_CORES |= {"Conv2D", "Conv2DBackpropInput", "Conv2DBackpropFilter"}


class Overheads(NamedTuple):
    """What the executor itself costs on one kind of device, in nanoseconds of Python."""

    start: float = 0
    """Of starting a partition."""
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


def device_of(node: Node) -> DeviceInfo:
    assert isinstance(node.device, DeviceInfo), "the placer gives every node a device"
    return node.device


def is_card(device: DeviceInfo) -> bool:
    return device.type == "GPU" and not device.emulated


def threads_of(nodes: Nodes, lowering: Lowering, prices: Prices, cores: float) -> list[Thread]:
    """`nodes` are what the passes made, with the shapes that their tensors really have."""
    return _Scheduler(nodes, lowering, prices, cores).threads()


def step_ns(timed: Sequence[Timed]) -> float:
    """From the first span's start to the last one's end, as a trace's step is measured."""
    shown = [entry for entry in timed if entry.job.describe is not None]
    return shown[-1].end_ns - min(entry.start_ns for entry in shown) if shown else 0


class _Scheduler:
    def __init__(self, nodes: Nodes, lowering: Lowering, prices: Prices, cores: float) -> None:
        self.nodes, self.lowering, self.prices, self.cores = nodes, lowering, prices, cores
        self.jobs: defaultdict[tuple[DeviceInfo, str], list[Job]] = defaultdict(list)
        self.recvs = {node.attrs["index"]: node for node in nodes.values() if node.op == "_Recv"}
        self.gpus = {device for device in lowering.devices if device.type == "GPU"}

    def threads(self) -> list[Thread]:
        nodes, host, prices = self.nodes.values(), self.lowering.host, self.prices
        for node in nodes:
            if node.op == "_Arg":
                self._edge(node)
        used = {node.device for node in nodes}
        others = [device for device in self.lowering.devices[1:] if device in used]
        for device in others:
            self.jobs[host, "partition"].append(Job(prices.overheads(device).start, posts=device))
            self.jobs[device, "partition"].append(Job(awaits=(device,)))
        read = {t for n in nodes for t in n.data_inputs[OPS[n.op].writes_variable :]}
        special = {"_Retval": self._edge, "_Send": self._send, "_Recv": self._recv}
        for node in nodes:
            is_unread = node.op in VARIABLES and node.name not in read
            if not (node.op in ("Const", "_Arg") or is_boundary(node) or is_unread):
                special.get(node.op, self._compute)(node)
        if not others:
            return [Thread(self.jobs[host, "partition"])]
        return [
            Thread(jobs, prices.overheads(device).wake, role != "partition" and is_card(device))
            for (device, role), jobs in self.jobs.items()
        ]

    def _edge(self, node: Node) -> None:
        request, index = self.lowering.request, node.attrs["index"]
        if node.op == "_Arg":
            kind, tensor, nbytes = "feed", request.feeds[index], _nbytes(node)
        else:
            name, _, output = node.data_inputs[0].partition(":")
            spec = self.nodes[name].outputs[int(output or 0)]
            kind, tensor, nbytes = "fetch", request.fetches[index], spec.nbytes or 0
        describe = partial(spans.edge_span, node, kind, tensor, nbytes)
        self.jobs[device_of(node), "partition"].append(_on_host(self.prices.op_ns(node), describe))

    def _compute(self, node: Node) -> None:
        device, ns = device_of(node), self.prices.op_ns(node)
        describe = partial(spans.op_span, node, self.lowering.users_name)
        cores = self.cores if node.op in _ON_ALL_CORES else 1
        if device not in self.gpus:
            self.jobs[device, "partition"].append(_on_host(ns, describe, cores))
            return
        launch = Job(
            self.prices.overheads(device).launch * self.prices.launches(node),
            posts=("launched", node.name),
            describe=lambda: spans.launch_span(describe())._replace(nbytes=0),
        )
        self.jobs[device, "partition"].append(launch)
        kernel = _on_stream(device, ns, describe, cores)
        self.jobs[device, "compute"] += Job(awaits=(launch.posts,)), kernel

    def _send(self, node: Node) -> None:
        source, index = device_of(node), node.attrs["index"]
        recv, sent = self.recvs[index], ("sent", index)
        self.jobs[source, "partition"].append(
            Job(self.prices.overheads(source).transfer, posts=sent)
        )
        if source in self.gpus:
            self.jobs[source, "compute"].append(Job(awaits=(sent,), posts=("computed", index)))
            if recv.outputs and not self._are_peers(source, device_of(recv)):
                after = sent, ("computed", index)
                self._copy(recv, source, "device to host", after, ("downloaded", index))

    def _recv(self, node: Node) -> None:
        device, source, index = device_of(node), node.attrs["_source"], node.attrs["index"]
        jobs, is_direct = self.jobs[device, "partition"], self._are_peers(source, device)
        awaits: tuple[Hashable, ...] = (("sent", index),)
        if source in self.gpus and not is_direct:
            awaits += (("downloaded" if node.outputs else "computed", index),)
            # A card's download ends in pinned memory, and the wait includes the copy out of that.
            collect = self._staging_ns(node) if node.outputs and is_card(source) else 0
            wait = _on_host(collect, partial(spans.wait_span, node))._replace(awaits=awaits)
        else:
            wait = Job(_LEAST_NS, awaits=awaits, describe=partial(spans.wait_span, node))
        jobs.append(wait)
        transfer = self.prices.overheads(device).transfer
        if "_handed_over" in node.attrs:  # a feed that lies on this GPU already
            jobs.append(Job(transfer))
            return
        if device in self.gpus and (node.outputs or is_direct):
            self._arrive(node, is_direct, transfer)
            return
        jobs.append(Job(transfer))
        if node.outputs and source not in self.gpus:
            ns = self.prices.copy_ns(_nbytes(node), "host to host", device)
            jobs.append(_on_host(ns, partial(_copy_span, node, device, "host to host")))

    def _arrive(self, recv: Node, is_direct: bool, transfer_ns: float) -> None:
        """Queue the copy to a GPU, and hold back its later kernels until the copy is done."""
        gpu, index = device_of(recv), recv.attrs["index"]
        queued, computed, arrived = ("queued", index), ("computed", index), ("arrived", index)
        if is_direct:
            self.jobs[gpu, "partition"].append(Job(transfer_ns, posts=queued))
            if recv.outputs:
                self._copy(recv, gpu, "device to device", (queued, computed), arrived)
        else:
            staging = self._staging_ns(recv) if is_card(gpu) else 0
            job = _on_host(staging, partial(spans.staging_span, recv))
            job = job._replace(python_ns=job.python_ns + transfer_ns, posts=queued)
            self.jobs[gpu, "partition"].append(job)
            self._copy(recv, gpu, "host to device", (queued,), arrived)
        describe = partial(spans.wait_span, recv, on_stream=True)
        awaits = (arrived if recv.outputs else computed,)
        held_back = Job(_LEAST_NS, awaits=awaits, describe=describe)
        self.jobs[gpu, "compute"] += Job(awaits=(queued,)), held_back

    def _copy(
        self,
        recv: Node,
        gpu: DeviceInfo,
        direction: str,
        after: tuple[Hashable, ...],
        done: Hashable,
    ) -> None:
        ns = self.prices.copy_ns(_nbytes(recv), direction, gpu)
        copy = _on_stream(gpu, ns, partial(_copy_span, recv, gpu, direction))
        stream = "downloads" if direction == "device to host" else "uploads"
        self.jobs[gpu, stream] += Job(awaits=after), copy._replace(posts=done)

    def _staging_ns(self, recv: Node) -> float:
        return self.prices.copy_ns(_nbytes(recv), "host to host", self.lowering.host)

    def _are_peers(self, one: DeviceInfo, other: DeviceInfo) -> bool:
        return one in self.gpus and other in self.gpus and one.emulated == other.emulated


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
