"""The roofline model: an op can go no faster than its arithmetic, or than its bytes arrive.

The first limit is a flat roof. The second rises with the op's *arithmetic intensity*, its
operations per byte. A product of two 300 by 300 float32 matrices does 50 for each byte, and is
limited by arithmetic. Their sum does one for twelve bytes, and is limited by memory.

The roofs' heights, the `Ceilings`, are measured with the libraries that the kernels use, so they
are within an op's reach, which a data sheet's figures are not. The process keeps them.
"""

import math
import statistics
import threading
from collections import defaultdict
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from time import perf_counter
from typing import Any, Literal, NamedTuple

import numpy as np
import psutil

from workbench.analysis.spans import span_costs
from workbench.base.units import format_ns, format_share
from workbench.devices.device import Device, Gpu
from workbench.devices.discovery import find_gpus
from workbench.devices.registry import make_device
from workbench.errors import FailedPreconditionError
from workbench.ir.device_names import DeviceInfo
from workbench.ops.costs import Cost
from workbench.trace.span import Span, Timing
from workbench.trace.trace import Trace

NEEDS_GRAPH = (
    "A roofline needs each op's arithmetic and bytes, which come from the graph, and this trace "
    "has none. Run the graph with session.trace(...)."
)
ELSEWHERE = "These steps may have run on another machine, whose ceilings are not this one's."
# An op is mostly Python's call if its roof allows less than the first, and it takes under the last.
_CALL_NS, _SLOWEST_CALL_NS = 2000, 50_000
_NEAR = 0.2  # of its roof's speed; the roof does not explain an op that is slower
_LIMITS = {
    "arithmetic": "limited by arithmetic",
    "memory": "limited by memory",
    "overhead": "mostly the cost of its call",
    "neither": "limited by neither roof",
}
_ROWS_SHOWN = 12

_TRIES, _SECONDS = 3, 0.04  # each figure is tried at least so often, and for at least so long
_CACHED_BYTES = 1 << 18  # in any core's second-level cache
_MAX_THREADS = 16  # memory is saturated by fewer
_HOST_SIZES, _CARD_SIZES = (768, 96 << 20), (4096, 512 << 20)  # a matrix's side, and bytes to move

_known: dict[int | None, "Ceilings"] = {}
_measuring = threading.Lock()  # two measurements at once would slow each other


class Ceilings(NamedTuple):
    flops_per_second: Mapping[str, float]
    """Operations a second in a large matrix product, for "float32" and "float64"."""
    bandwidth: float
    """Bytes read and written a second in main memory, by all cores together."""
    core_bandwidth: float
    """The same by one core, which is what one of NumPy's element-wise calls gets."""
    cache_bandwidth: float
    """The same by one core on arrays that stay in its cache. A GPU has one figure for all three."""


class RooflinePoint(NamedTuple):
    """One op at one size: the median of its warm calls, or of its cold ones if it has no other."""

    name: str
    device: DeviceInfo
    nodes: tuple[str, ...]
    dtype: str
    """The roof that applies: "float64" for doubles, and "float32" for all else."""
    flops: int
    nbytes: int
    """Read and written."""
    median_ns: float
    timing: Timing
    cold: bool
    limit: Literal["arithmetic", "memory", "overhead", "neither"] | None = None
    """None, like `share`, on a device whose ceilings are not known."""
    share: float | None = None
    """Of the roof's speed. Above 1, its data were in a cache, or the roof was measured too low."""

    @property
    def intensity(self) -> float:
        return self.flops / self.nbytes

    @property
    def flops_per_second(self) -> float:
        return self.flops / self.median_ns * 1e9

    def __str__(self) -> str:
        rate = float(f"{self.flops_per_second / 1e9:.3g}")
        text = (
            f"{self.name} on {self.device.label}: {format_ns(self.median_ns)} "
            f"({self.timing}{', cold' * self.cold}), {rate:,g} GFLOP/s at "
            f"{self.intensity:.3g} FLOP/byte"
        )
        if self.share is None or not self.limit:
            return text
        return f"{text}, {format_share(self.share)} of its roof, {_LIMITS[self.limit]}"

    def _under(self, roofs: Ceilings) -> "RooflinePoint":
        computing = self.flops / roofs.flops_per_second[self.dtype] * 1e9
        moving = self.nbytes / roofs.bandwidth * 1e9
        ideal = max(computing, moving)
        share = ideal / self.median_ns
        if ideal < _CALL_NS and self.median_ns < _SLOWEST_CALL_NS:
            return self._replace(limit="overhead", share=share)
        if share < _NEAR:
            return self._replace(limit="neither", share=share)
        return self._replace(limit="arithmetic" if computing > moving else "memory", share=share)


class Roofline(NamedTuple):
    points: tuple[RooflinePoint, ...]
    """The slowest first. Ops that do no arithmetic, such as views, are left out."""
    ceilings: Mapping[DeviceInfo, Ceilings]
    """This machine's. An emulated GPU has the CPU's, and a predicted or absent one has none."""
    note: str | None = None

    def figure(self) -> Any:
        """As a plotly Figure."""
        from workbench.views.roofline import roofline_figure

        return roofline_figure(self)

    def __repr__(self) -> str:
        lines = [
            f"{device.label}: {roofs.flops_per_second['float32'] / 1e9:,.0f} GFLOP/s in float32 "
            f"and {roofs.bandwidth / 1e9:,.1f} GB/s, measured on this machine"
            + ("'s CPU" if device.emulated else "")
            for device, roofs in self.ceilings.items()
        ]
        lines += [f"  {point}" for point in self.points[:_ROWS_SHOWN]]
        if len(self.points) > _ROWS_SHOWN:
            lines.append(f"  and {len(self.points) - _ROWS_SHOWN:,} more")
        if self.note:
            lines.append(self.note)
        return "\n".join(lines) or "No op of this trace does arithmetic on known shapes."

    def _repr_mimebundle_(self, **_: object) -> Any:
        from workbench.views.roofline import roofline_mimebundle

        return roofline_mimebundle(self)


def roofline(trace: Trace, remeasure: bool = False) -> Roofline:
    if trace.graph is None:
        raise FailedPreconditionError(NEEDS_GRAPH)
    if remeasure:
        with _measuring:
            _known.clear()
    plot = with_ceilings(points_of(trace))
    return plot._replace(note=ELSEWHERE) if plot.ceilings and not trace.context.ran_here else plot


def with_ceilings(points: list[RooflinePoint]) -> Roofline:
    """Set each point under its device's roofs. A predicted or absent GPU has none."""
    devices = dict.fromkeys(p.device for p in points if p.timing != "predicted")
    found = {device: _ceilings(device) for device in devices if _is_here(device)}
    placed = (p._under(found[p.device]) if p.device in found else p for p in points)
    return Roofline(tuple(placed), found)


def _is_here(device: DeviceInfo) -> bool:
    return device.type == "CPU" or device.emulated or device.number < len(find_gpus().names)


def points_of(trace: Trace) -> list[RooflinePoint]:
    calls: defaultdict[tuple[str, str, Cost], list[Span]] = defaultdict(list)
    for span, cost in zip(trace.spans, span_costs(trace), strict=True):
        if span.kind == "op" and cost and cost.flops and cost.nbytes:
            calls[span.name, span.device, cost].append(span)
    doubles = {
        node.name
        for node in trace.graph or ()
        if any(spec.dtype.name in ("float64", "complex128") for spec in node.outputs)
    }
    devices = {str(device): device for device in trace.devices}
    points = []
    for (name, device, cost), spans in calls.items():
        chosen = [span for span in spans if not span.cold] or spans
        median, first = max(statistics.median(s.duration_ns for s in chosen), 1), chosen[0]
        dtype = "float32" if doubles.isdisjoint(first.nodes) else "float64"
        where = name, devices[device], first.nodes
        points.append(RooflinePoint(*where, dtype, *cost, median, first.timing, first.cold))
    return sorted(points, key=lambda point: -point.median_ns)


def _ceilings(device: DeviceInfo) -> Ceilings:
    """An emulated GPU has the CPU's. The first call measures for about a third of a second."""
    card = None if device.type == "CPU" or device.emulated else device.number
    with _measuring:
        if card not in _known:
            _known[card] = _of_host() if card is None else _of_card(make_device(device))
        return _known[card]


def _of_host() -> Ceilings:
    side, nbytes = _HOST_SIZES
    threads = min(psutil.cpu_count(logical=False) or 1, _MAX_THREADS)
    cached, data = np.ones(_CACHED_BYTES // 8, "float32"), np.ones(nbytes // 4, "float32")
    shares, target = np.array_split(data, threads), cached.copy()
    with ThreadPoolExecutor(threads) as pool:
        together = _rate(lambda: list(pool.map(_negate, shares)), 2 * nbytes)
    alone = _rate(partial(_negate, data), 2 * nbytes)
    in_cache = _rate(partial(np.add, cached, cached, out=target), _CACHED_BYTES)
    # Last, because the threads of BLAS spin for a while after their work.
    flops = _flops(np, side, _rate)
    return Ceilings(flops, max(together, alone), alone, max(in_cache, alone))


def _of_card(gpu: Device) -> Ceilings:
    assert isinstance(gpu, Gpu)
    side, nbytes = _CARD_SIZES

    def rate(work: Callable[[], object], amount: float) -> float:
        def finish() -> None:
            work()
            gpu.compute.record().synchronize()

        return _rate(finish, amount)

    with gpu.activate():
        data = gpu.xp.ones(nbytes // 4, "float32")
        bandwidth = rate(partial(gpu.xp.negative, data, out=data), 2 * nbytes)
        return Ceilings(_flops(gpu.xp, side, rate), bandwidth, bandwidth, bandwidth)


def _flops(xp: Any, side: int, rate: Callable[..., float]) -> dict[str, float]:
    found = {}
    for dtype in ("float32", "float64"):
        matrix, product = xp.ones((side, side), dtype), xp.ones((side, side), dtype)
        found[dtype] = rate(partial(xp.matmul, matrix, matrix, out=product), 2 * side**3)
    return found


def _negate(array: Any) -> None:
    np.negative(array, out=array)


def _rate(work: Callable[[], object], amount: float) -> float:
    """`amount` over the shortest time that `work` takes, since other work only ever slows it."""
    best, tries, began = math.inf, 0, perf_counter()
    while tries < _TRIES or perf_counter() - began < _SECONDS:
        start = perf_counter()
        work()
        best, tries = min(best, perf_counter() - start), tries + 1
    return amount / best
