"""What this machine's executor and copies cost, whatever the graph. Each is measured on first use.

Overheads cannot be read from a trace, since most lie between its spans. But on tiny tensors a
step's time is a sum of them, and the simulation says how many of each. So they are fitted to the
measured times of a few probes, each of which has far more of one overhead than the others have.
"""

import math
import statistics
import threading
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from itertools import groupby
from time import monotonic
from typing import NamedTuple

import numpy as np
import psutil

from workbench.analysis.prediction.schedule import Overheads, step_ns, threads_of
from workbench.analysis.prediction.simulation import simulate
from workbench.analysis.prediction.trial_runs import extent_ns, trial_plan, warm_steps
from workbench.frontend.builders import op, placeholder
from workbench.graph.graph import Graph
from workbench.graph.tensor import edge_of
from workbench.ir.device_names import DeviceInfo
from workbench.ir.node import Node
from workbench.passes.lowering import Lowering, Options, Request
from workbench.passes.pipeline import lower
from workbench.trace.span import Span

_HOST, _OTHER_CPU = (DeviceInfo(f"/job:localhost/replica:0/task:0/device:CPU:{i}") for i in (0, 1))
_EMULATED = DeviceInfo("/job:localhost/replica:0/task:0/device:GPU:0", emulated=True)
_PLAIN = Options(optimize=False)
_LEAST_COPIED, _MAX_COPIED = 12, 26  # powers of two. Beyond them, time is constant or linear
FRESH_SECONDS = 60


class Machine:
    """A figure never changes once it is measured, so that predictions can be compared."""

    def __init__(self) -> None:
        self.made = monotonic()
        self._copies: dict[tuple[str, bool, int], dict[str, float]] = {}
        self._fitted: dict[tuple[str, bool], Overheads] = {}
        self._measuring = threading.RLock()

    def overheads(self, device: DeviceInfo) -> Overheads:
        if (key := (device, device.emulated)) not in self._fitted:
            with self._measuring:
                like = _stand_in(device)
                if (like, like.emulated) not in self._fitted:
                    host = None if like.type == "CPU" else self.overheads(_HOST)
                    self._fitted[like, like.emulated] = _fit(like, host)
                self._fitted[key] = self._fitted[like, like.emulated]
        return self._fitted[key]

    def copy_ns(self, nbytes: int, direction: str, device: DeviceInfo) -> float:
        """Caches and the allocator make speed depend on size, so a size nearby is measured."""
        power = min(max(round(math.log2(nbytes or 1)), _LEAST_COPIED), _MAX_COPIED)
        like = _stand_in(device)
        if (key := (like, like.emulated, power)) not in self._copies:
            with self._measuring:
                self._copies.setdefault(key, _time_copies(like, 1 << power))
        times = self._copies[key]
        ns = times.get(direction) or times["device to host"]  # a peer's copy is made like that
        return ns if nbytes <= 1 << _LEAST_COPIED else ns * nbytes / (1 << power)

    @cached_property
    def cores(self) -> float:
        """Those that NumPy's calls really get. Two that share a core's units count as fewer."""
        with self._measuring:
            alone, together = (
                _Probe.of([[device] * 6 for device in devices], 1 << 18).median_ns()
                for devices in ([_OTHER_CPU], [_OTHER_CPU, _HOST])
            )
        return max(1, (psutil.cpu_count(logical=False) or 1) * min(1, alone / together))


_latest = Machine()


def machine() -> Machine:
    """Steps that are first predicted at about one time share these measurements."""
    global _latest
    if monotonic() - _latest.made > FRESH_SECONDS:
        _latest = Machine()
    return _latest


def _stand_in(device: DeviceInfo) -> DeviceInfo:
    return _OTHER_CPU if device.type == "CPU" else _EMULATED if device.emulated else device


class _Probe(NamedTuple):
    """Chains of one op, each with a feed and a fetch of its own, and their measured steps."""

    lowering: Lowering
    nodes: Mapping[str, Node]
    steps: list[list[Span]]

    @classmethod
    def of(cls, chains: Sequence[Sequence[DeviceInfo]], elements: int = 8) -> "_Probe":
        feeds, fetches = [], []
        with Graph() as graph:
            for chain in chains:
                x = placeholder("float32", (elements,))
                feeds.append(edge_of(x))
                for device in chain:
                    graph.place(x := op("Tanh", x), device)
                fetches.append(edge_of(x))
        devices = list(dict.fromkeys([_HOST, *(device for chain in chains for device in chain)]))
        request = Request(tuple(feeds), tuple(fetches), ())
        lowering = Lowering(graph.store.snapshot(), request, devices, _PLAIN)
        with trial_plan(lowering) as plan:
            steps = warm_steps(plan, [np.ones(elements, "float32") for _ in feeds])
        return cls(lowering, lower(lowering), steps)

    def median_ns(self) -> float:
        return statistics.median(map(extent_ns, self.steps))

    def medians(self, key: Callable[[Span], str]) -> dict[str, float]:
        """For each key, the mean time of its spans in the median step."""
        means = defaultdict(list)
        for spans in self.steps:
            for name, alike in groupby(sorted(spans, key=key), key):
                means[name].append(statistics.fmean(span.duration_ns for span in alike))
        return {name: statistics.median(each_step) for name, each_step in means.items()}


class _Guess(NamedTuple):
    """Prices for a probe: its own ops and copies, and overheads to try."""

    own: Mapping[str, float]
    cpu: Overheads
    gpu: Overheads

    def overheads(self, device: DeviceInfo) -> Overheads:
        return self.cpu if device.type == "CPU" else self.gpu

    def op_ns(self, node: Node) -> float:
        kind = {"_Arg": "feed", "_Retval": "fetch"}.get(node.op, "op")
        return self.own[kind + node.device]

    def launches(self, node: Node) -> int:
        return 1

    def copy_ns(self, nbytes: int, direction: str, device: DeviceInfo) -> float:
        return self.own.get(f"copy{device}", 0)


def _fit(device: DeviceInfo, host: Overheads | None) -> Overheads:
    """The overheads of `device`, given the host's. With None, it is a CPU like the host."""
    from scipy.optimize import nnls

    one, long, to_and_fro = [device], [device] * 24, [device, _HOST] * 6
    rows, targets = [], []
    for chains in ([one], [long], [to_and_fro], [one] * 12, [to_and_fro[:4]] * 3):
        probe = _Probe.of(chains)
        own, measured = probe.medians(lambda span: span.kind + span.device), probe.median_ns()
        times = []
        for overheads in (Overheads(), *(Overheads(*row) for row in 1e4 * np.eye(4))):
            prices = _Guess(own, host or overheads, overheads)
            times.append(step_ns(simulate(threads_of(probe.nodes, probe.lowering, prices, 1), 1)))
        base, *raised = times
        rows.append([(ns - base) / 1e4 / measured for ns in raised])  # so that errors are relative
        targets.append(1 - base / measured)
    return Overheads(*nnls(np.array(rows), np.array(targets))[0].tolist())


def _time_copies(device: DeviceInfo, nbytes: int) -> dict[str, float]:
    trips = 2 if nbytes < 1 << 23 else 1
    probe = _Probe.of([[_HOST, device] * trips], nbytes // 4)
    return probe.medians(lambda span: span.direction)
