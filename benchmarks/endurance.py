"""What is left behind by many steps, sessions and widgets. Each workload is one round, by number.

tests/endurance/ runs a few rounds of the same workloads, and counts objects instead of bytes.
"""

import gc
import operator
import sys
import threading
import time
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import psutil

import workbench as wb
from benchmarks.timing import print_table
from workbench.distributed.backend import LocalBackend
from workbench.distributed.server import Server

Round = Callable[[int], object]
MAX_GROWTH_MB = 4
KINDS_OF_STEP = 1000
STEPS_BETWEEN_EDITS = 600
_SECONDS_TO_END = 20
_SHARED_THREADS = ("workbench-rpc", "workbench loop")  # pools, which grow up to a fixed size
_DEVICES = ("cpu:0", "cpu:1", "gpu:0")


def _model(devices: tuple[str, ...]) -> tuple[wb.Graph, list[Any]]:
    with wb.Graph() as g:
        layers: list[Any] = [wb.placeholder("float32", (None,), name="x")]
        for index in range(9):
            with wb.device(devices[index % len(devices)]):
                layers.append(np.tanh(layers[-1] * 1.5 + 0.5) - 0.25)
        total = wb.op("AssignAdd", wb.variable(np.float32(0)), np.sum(layers[-1]), name="total")
    return g, [total, *layers[1:]]


def _feeds(length: int = 8) -> dict[str, Any]:
    return {"x": np.ones(length, "float32")}


@contextmanager
def _target(remote: bool) -> Iterator[str | None]:
    if not remote:
        yield None
        return
    with Server(LocalBackend(gpus=0)) as server:
        yield server.target


@contextmanager
def steps(devices: int = 1, remote: bool = False, jit: bool = False) -> Iterator[Round]:
    """The feed's shape and the fetches change, and some steps are traced or follow an edit."""
    g, outputs = _model(_DEVICES[:devices])

    def step(number: int) -> None:
        edits, since = divmod(number, STEPS_BETWEEN_EDITS)
        if not since:
            g.place("total", "cpu:0" if edits % 2 else None)
        run = session.trace if number % 10 == 0 else session.run
        run([outputs[0], outputs[1 + number % 3]], _feeds(1 + number % 4))

    with _target(remote) as to, wb.Session(g, to, cpus=2, emulate=True, jit=jit) as session:
        yield step


@contextmanager
def novelties(jit: bool = False) -> Iterator[Round]:
    """Shapes and lists of fetches come back only after so long that every cache overflows."""
    g, outputs = _model(_DEVICES[:1])

    def step(number: int) -> None:
        kind = 1 + number % KINDS_OF_STEP
        session.run([y for bit, y in enumerate(outputs) if kind >> bit & 1], _feeds(kind))

    with wb.Session(g, gpus=0, jit=jit) as session:
        yield step


@contextmanager
def sessions(close: bool, remote: bool = False, jit: bool = False) -> Iterator[Round]:
    g, outputs = _model(_DEVICES[:1] if jit else _DEVICES)

    def use(_: int) -> None:
        session = wb.Session(g, target, cpus=2, emulate=True, jit=jit)
        session.run(outputs[0], _feeds())
        if close:
            session.close()

    with _target(remote) as target:
        yield use


def _workbench(g: wb.Graph) -> Any:
    bench = wb.Workbench(g, fetches="total", feeds=_feeds())
    bench.run(2, wait=True)
    return bench


def _timeline(g: wb.Graph) -> Any:
    return wb.Timeline(wb.Session(g, emulate=True).trace("total", _feeds()))


_WIDGETS: dict[str, Callable[[wb.Graph], Any]] = {
    "Workbench": _workbench,
    "GraphCanvas": wb.GraphCanvas,
    "Timeline": _timeline,
    "PowerIterationWidget": lambda _: wb.PowerIterationWidget([[2, 1], [1, 2]]),
    "ClusterWidget": lambda _: wb.ClusterWidget(),
}


@contextmanager
def widgets(kind: str, close: bool) -> Iterator[Round]:
    """One that is closed has been shown first. They share a graph, which outlives them."""
    g, _ = _model(("cpu:0", "gpu:0"))

    def use(_: int) -> None:
        widget = _WIDGETS[kind](g)
        if close:
            widget._repr_mimebundle_()
            widget.close()

    yield use


@contextmanager
def full_tracer() -> Iterator[Round]:
    g, outputs = _model(_DEVICES[:1])
    with wb.Session(g, gpus=0) as session, wb.DeviceTracer():
        step = partial(session.run, outputs[0], _feeds())
        with warnings.catch_warnings(record=True) as said:
            warnings.simplefilter("always")
            while not said:
                step()
        yield lambda _: step()


class Workload(NamedTuple):
    start: Callable[[], AbstractContextManager[Round]]
    rounds: int
    keeps_a_session: bool = False
    """Whether threads and files of its own are to be expected between rounds."""


WORKLOADS = {
    "steps": Workload(steps, 100_000, True),
    "steps, JIT": Workload(partial(steps, jit=True), 100_000, True),
    "steps, three devices": Workload(partial(steps, 3), 100_000, True),
    "steps, remote": Workload(partial(steps, remote=True), 10_000, True),
    "steps, all different": Workload(novelties, 6000, True),
    "steps, all different, JIT": Workload(partial(novelties, jit=True), 6000, True),
    "steps, under a tracer that is full": Workload(full_tracer, 100_000, True),
}
for _ending, _close in {"closed": True, "dropped": False}.items():
    WORKLOADS |= {
        f"sessions, {_ending}": Workload(partial(sessions, _close), 1000),
        f"sessions, JIT, {_ending}": Workload(partial(sessions, _close, jit=True), 1000),
        f"sessions, remote, {_ending}": Workload(partial(sessions, _close, remote=True), 1000),
        **{f"{k}, {_ending}": Workload(partial(widgets, k, _close), 200) for k in _WIDGETS},
    }


class Usage(NamedTuple):
    size: float
    threads: int
    files: int

    def is_within(self, most: "Usage") -> bool:
        return all(map(operator.le, self, most))


def _usage(size: Callable[[], float], awaited: Usage | None = None) -> Usage:
    """Nobody waits for a thread that has been told to stop, so this can wait for a usage."""
    deadline = time.monotonic() + _SECONDS_TO_END
    while True:
        gc.collect()
        threads = sum(not t.name.startswith(_SHARED_THREADS) for t in threading.enumerate())
        usage = Usage(size(), threads, psutil.Process().num_fds())
        if awaited is None or usage.is_within(awaited) or time.monotonic() > deadline:
            return usage
        time.sleep(0.02)


def growth(
    workload: Workload, warm_up: int, rounds: int, size: Callable[[], float], slack: float = 0
) -> Usage:
    """What `rounds` more add to the process. Its `size` may grow by `slack`."""
    outside = _usage(float)
    with workload.start() as once:
        idle = _usage(float)
        for number in range(warm_up):
            once(number)
        # A library may open files of its own when it is first used.
        _usage(float, None if workload.keeps_a_session else idle._replace(files=sys.maxsize))
        before = _usage(size)
        for number in range(warm_up, warm_up + rounds):
            once(number)
        after = _usage(size, before._replace(size=before.size + slack))
    _usage(float, outside._replace(files=sys.maxsize))
    return Usage(*map(operator.sub, after, before))


def _resident_megabytes() -> float:
    return float(psutil.Process().memory_info().rss / 1e6)


def _row(name: str) -> tuple[object, ...]:
    rounds = (workload := WORKLOADS[name]).rounds
    grown = growth(workload, rounds // 2, rounds, _resident_megabytes, MAX_GROWTH_MB)
    is_flat = grown.is_within(Usage(MAX_GROWTH_MB, 0, 0))
    return name, f"{rounds:,}", *grown, "pass" if is_flat else "FAIL"


def endurance() -> None:
    """Each workload has its own process. What another had freed could hide a leak, or fake one."""
    with ProcessPoolExecutor(2, max_tasks_per_child=1) as pool:
        print_table(
            f"Growth, after half as many rounds to warm up. Flat is up to {MAX_GROWTH_MB} MB",
            ["", "rounds", "resident MB", "threads", "open files", "flat"],
            pool.map(_row, WORKLOADS),
        )
