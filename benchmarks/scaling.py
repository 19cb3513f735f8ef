"""How the cost of a graph grows from 10,000 nodes to 100,000."""

import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import workbench as wb
from benchmarks.timing import print_table

SMALL, LARGE = 10_000, 100_000
MAX_GROWTH = 12
_PARTS = 100  # of a graph, which go to the devices in turn
_ROUNDS = 3
_ONES = np.ones(16, "float32")

Shape = Callable[[Any, int, int], Any]


def deep(x: Any, nodes: int, devices: int) -> Any:
    y = x
    for part in range(_PARTS):
        with wb.device(f"cpu:{part % devices}"):
            for _ in range(nodes // _PARTS // 4):  # a Const, a Mul, an Add and a Tanh
                y = np.tanh(1.01 * y + x)
    return y


def wide(x: Any, nodes: int, devices: int) -> Any:
    terms: list[Any] = []
    for part in range(_PARTS):
        with wb.device(f"cpu:{part % devices}"):
            for _ in range(nodes // _PARTS // 4):  # no two alike, so that none is merged
                terms.append(np.tanh((1 + len(terms) / nodes) * x + x))
    return wb.op("AddN", *terms)


class Costs(dict[str, float]):
    """CPU seconds, of all threads, so that other programs count for little."""

    @contextmanager
    def of(self, stage: str, times: int = 1) -> Iterator[None]:
        start = time.process_time()
        yield
        self[stage] = (time.process_time() - start) / times


Measure = Callable[[Shape, int], Costs]


def _built(shape: Shape, nodes: int, devices: int, costs: Costs) -> tuple[Any, Any]:
    with costs.of("build"), wb.Graph():
        x = wb.placeholder("float32", _ONES.shape)
        return x, shape(x, nodes, devices)


def _planned_and_run(session: wb.Session, x: Any, y: Any, costs: Costs, where: str = "") -> None:
    with costs.of(f"plan{where}"):
        step = session.make_callable(y, [x])
    step(_ONES)
    # Python 3.11 specialises a function's bytecode at its eighth call.
    for stage, steps in (("steps 2 to 10", 9), ("a warm step", 10)):
        with costs.of(f"{stage}{where}", steps):
            for _ in range(steps):
                step(_ONES)


def _basics(shape: Shape, nodes: int) -> Costs:
    x, y = _built(shape, nodes, 1, costs := Costs())
    with wb.Session(y.graph, gpus=0) as session:
        _planned_and_run(session, x, y, costs)
    with tempfile.TemporaryDirectory() as folder:
        for suffix in (".pb", ".pbtxt"):
            path = Path(folder, f"graph{suffix}")
            with costs.of(f"save {suffix}"):
                y.graph.save(path)
            with costs.of(f"load {suffix}"):
                wb.load_graph(path)
    return costs


def _others(shape: Shape, nodes: int) -> Costs:
    x, y = _built(shape, nodes, 2, Costs())
    with wb.Session(y.graph, cpus=2, gpus=0) as session:
        _planned_and_run(session, x, y, costs := Costs(), " on two devices")
        with costs.of("trace"):
            assert session.trace(y, {x: _ONES}).spans
    with costs.of("to_python"):
        y.graph.to_python()
    with costs.of("gradients"):
        wb.gradients(y, [x])
    return costs


def _after_a_warm_up(measure: Measure, shape: Shape, nodes: int) -> Costs:
    measure(shape, 400)
    return measure(shape, nodes)


def _rows(measure: Measure, shape: Shape) -> Iterator[tuple[object, ...]]:
    """Each graph gets a new process, or only the large ones would pay for new pages of memory.

    The sizes take turns, as the machine's speed drifts.
    """
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
        runs = [*pool.map(partial(_after_a_warm_up, measure, shape), [SMALL, LARGE] * _ROUNDS)]
    for stage in runs[0]:
        small, large = (statistics.median(costs[stage] for costs in runs[i::2]) for i in (0, 1))
        verdict = "pass" if large / small <= MAX_GROWTH else "FAIL"
        yield shape.__name__, stage, small * 1e3, large * 1e3, large / small, verdict


def _table(measure: Measure) -> None:
    header = ["graph", "", f"{SMALL:,} nodes", f"{LARGE:,} nodes", "growth", f"{MAX_GROWTH}×"]
    rows = (row for shape in (deep, wide) for row in _rows(measure, shape))
    print_table("CPU milliseconds, by the graph's size", header, rows)


def scaling() -> None:
    _table(_basics)


def more() -> None:
    _table(_others)
