"""The most that this machine computes and moves in a second: the two roofs of a roofline.

They are measured with the libraries that the kernels use, so they are within an op's reach, which
a data sheet's figures are not. Each is the best of some tries, since other work only slows one.
"""

import math
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np
import psutil

from workbench.devices.device import Device, Gpu
from workbench.devices.discovery import make_device
from workbench.ir.device_names import DeviceInfo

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


def ceilings(device: DeviceInfo | None = None) -> Ceilings:
    """Those of a device in this machine, by default its CPU. An emulated GPU has the CPU's.

    The first call measures for about a third of a second, and the process keeps the answer.
    """
    is_card = device is not None and device.type == "GPU" and not device.emulated
    card = device.number if device is not None and is_card else None
    with _measuring:
        if card not in _known:
            on = make_device(device) if device is not None and is_card else None
            _known[card] = _of_host() if on is None else _of_card(on)
        return _known[card]


def forget_ceilings() -> None:
    with _measuring:
        _known.clear()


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
    """`amount` over the shortest time that `work` takes."""
    best, tries, began = math.inf, 0, perf_counter()
    while tries < _TRIES or perf_counter() - began < _SECONDS:
        start = perf_counter()
        work()
        best, tries = min(best, perf_counter() - start), tries + 1
    return amount / best
