"""Steps on a GPU beside eager CuPy, `cupy.fuse` and `jax.jit`, and kernels beside a plain copy.

Every contender takes its feeds in device memory, leaves its result there, and waits for it.
"""

import copy
import statistics
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

import workbench as wb
from benchmarks.contenders import Contest, Step
from benchmarks.suite import Contests
from benchmarks.timing import median_seconds, print_table
from benchmarks.workloads import Workload, gelu, layernorm, softmax

# Each input is 256 MiB, several times the largest L2 cache, so that memory sets the pace.
LARGE: Contests = {
    "gelu": partial(Contest, Workload(gelu, ((1 << 26,),))),
    "softmax": partial(Contest, Workload(softmax, ((1 << 16, 1024),))),
    "layernorm": partial(Contest, Workload(layernorm, ((1 << 16, 1024),))),
}
_PEERS = ("JIT off", "eager CuPy", "`cupy.fuse`", "`jax.jit`")
_SAMPLES = 21


def on_gpu(graph: wb.Graph) -> wb.Graph:
    """`graph`, with the first GPU for each node that requests no device."""
    for node in list(graph):
        if not node.device:
            graph.place(node.name, "gpu:0")
    return graph


def steps(contests: Contests, jax: Any) -> dict[str, float]:
    """Print the table, and give the geometric mean of each peer's time over ours."""
    rows, notes = [], []
    gains: dict[str, list[float]] = {peer: [] for peer in _PEERS}
    for name, make in contests.items():
        contest = make()
        contenders = _contenders(contest, jax)
        try:
            contenders["`cupy.fuse`"] = _fused(contest)
        except Exception as error:  # it has no one class for what it cannot fuse
            notes.append(f"`cupy.fuse` does not take {name}: {error!r:.200}")
        contest.checked({key: partial(_on_host, step) for key, step in contenders.items()})
        t = median_seconds(contenders)
        for peer in t.keys() & gains.keys():
            gains[peer].append(t[peer] / t["JIT"])
        times = [t[key] * 1e6 if key in t else "" for key in ("JIT", *_PEERS)]
        rows.append([name, *times, *(gains[peer][-1] if peer in t else "" for peer in _PEERS)])
    means = {peer: statistics.geometric_mean(each) for peer, each in gains.items() if each}
    rows.append(["geometric mean", *[""] * 5, *(means.get(peer, "") for peer in _PEERS)])
    header = ["workload", "JIT", *_PEERS, *(f"{peer} ÷ JIT" for peer in _PEERS)]
    print_table("Microseconds per step, with feeds and results on the GPU", header, rows)
    print("", *notes, sep="\n")
    return means


def bandwidth(contests: Contests) -> dict[str, float]:
    """Print the table, and give each workload's share of the bandwidth of a copy of its input."""
    rows, shares = [], {}
    for name, make in contests.items():
        contest = make()
        session, y, feeds = _session(contest, jit=True)
        (x,) = feeds.values()
        with session:
            contest.checked({name: partial(_on_host, partial(session.run, y, feeds))})
            samples = [_kernels_and_copy_ns(session, y, feeds) for _ in range(_SAMPLES)]
        ours, plain = map(statistics.median, zip(*samples, strict=True))
        shares[name] = plain / ours
        rows.append((name, ours / 1e3, 2 * x.nbytes / ours, 2 * x.nbytes / plain, plain / ours))
    header = ["workload", "kernels (µs)", "GB/s", "a copy's GB/s", "share"]
    print_table("Bytes read once and written once, timed by CUDA events", header, rows)
    return shares


def _kernels_and_copy_ns(session: wb.Session, y: Any, feeds: Mapping[Any, Any]) -> Sequence[float]:
    """The step's kernels queue up behind the copies, so no time of launching is in their spans."""
    import cupy

    (x,) = feeds.values()
    stream, target = cupy.cuda.get_current_stream(), cupy.empty(x.shape, x.dtype)
    marks = []
    for _ in range(_SAMPLES):
        cupy.copyto(target, x)
        marks.append(stream.record())
    spans = session.trace(y, feeds, on_device=True).spans
    stream.synchronize()
    kernels = sum(span.duration_ns for span in spans if span.kind == "op" and "GPU" in span.device)
    return kernels, statistics.median(map(cupy.cuda.get_elapsed_time, marks, marks[1:])) * 1e6


def _session(contest: Contest, jit: bool) -> tuple[wb.Session, Any, Mapping[Any, Any]]:
    import cupy

    on_cpu, y, feeds = contest.graph()
    session = wb.Session(on_gpu(on_cpu.graph), gpus=1, soft_placement=False, jit=jit)
    return session, y, {x: cupy.asarray(value) for x, value in feeds.items()}


def _contenders(contest: Contest, jax: Any) -> dict[str, Step]:
    import cupy

    contenders: dict[str, Step] = {}
    for name, jit in (("JIT", True), ("JIT off", False)):
        session, y, feeds = _session(contest, jit)
        step = session.make_callable(y, list(feeds), on_device=True)
        contenders[name] = partial(step, *feeds.values())
    contenders["eager CuPy"] = _waiting(_moved(contest, cupy.asarray).numpy(cupy))
    if jax is not None:
        contenders["`jax.jit`"] = _moved(contest, jax.numpy.asarray).jax(jax.block_until_ready)
    return contenders


def _fused(contest: Contest) -> Step:
    import cupy

    if type(contest) is not Contest:
        raise NotImplementedError("it updates variables")

    def formula(*arrays: Any) -> Any:  # its name becomes the kernel's, so it is no lambda
        return contest.function(cupy, *arrays)

    moved = _moved(contest, cupy.asarray)
    step = _waiting(partial(cupy.fuse()(formula), *moved.constants, *moved.feeds))
    step()
    return step


def _moved(contest: Contest, upload: Callable[[Any], Any]) -> Contest:
    moved = copy.copy(contest)
    moved.constants, moved.feeds = [*map(upload, contest.constants)], [*map(upload, contest.feeds)]
    return moved


def _waiting(step: Step) -> Step:
    import cupy

    wait = cupy.cuda.get_current_stream().synchronize

    def finished() -> Any:
        result = step()
        wait()
        return result

    return finished


def _on_host(step: Step) -> Any:
    result = step()
    return result.get() if hasattr(result, "get") else np.asarray(result)
