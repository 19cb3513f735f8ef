"""How far `session.predict` is from `session.trace`, for placements that it has not measured.

The model times ops with all of a step's nodes on one device, and overheads on chains of Tanh. Every
placement here spreads the nodes over at least two devices. It is predicted before it is ever run.
"""

import random
import statistics
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

import workbench as wb
from benchmarks import workloads
from benchmarks.timing import print_table, seconds
from benchmarks.workloads import OTHER_WORKLOADS, WORKLOADS, Workload
from workbench.analysis.prediction.predictor import Predictor
from workbench.analysis.spans import median_step_ns
from workbench.examples.mlp import mlp_training

_STEPS = 20


class Case(NamedTuple):
    graph: wb.Graph
    fetches: Any
    feeds: dict[Any, Any]
    jit: bool = False


def _captured(workload: Workload, jit: bool = False) -> Case:
    constants, values = workload.data()
    captured = wb.capture(partial(workload.function, np, *constants), *values)
    feeds = dict(zip(captured.inputs, values, strict=True))
    return Case(captured.graph, captured.outputs, feeds, jit)


def _training() -> Case:
    training = mlp_training()
    return Case(training.graph, [training.loss, training.step], {})


def _branches(xp: Any, x: Any) -> Any:
    return sum(xp.sum(xp.tanh(xp.sin(k * x) * x)) for k in (2, 3, 4, 5))


CASES: dict[str, Callable[[], Case]] = {
    "squares, 3×3": partial(_captured, WORKLOADS["squares"]),
    "chain of 999 ops, 16": partial(_captured, WORKLOADS["chain"]),
    "gelu, 4,000,000": partial(_captured, WORKLOADS["gelu"]),
    "softmax, 2048×1024": partial(_captured, WORKLOADS["softmax"]),
    "power, 2048×2048": partial(_captured, WORKLOADS["power"]),
    **{name: partial(_captured, workload) for name, workload in OTHER_WORKLOADS.items()},
    "squares, 400×400": partial(_captured, Workload(workloads.squares, ((400, 400),), (), 0.025)),
    "four branches, 300,000": partial(_captured, Workload(_branches, ((300_000,),))),
    "training, Adam": _training,
    "gelu, 4,000,000, JIT": partial(_captured, WORKLOADS["gelu"], jit=True),
    "layernorm, 2048×1024, JIT": partial(_captured, WORKLOADS["layernorm"], jit=True),
}


def _placements(model: Predictor, rng: random.Random) -> Iterator[dict[str, str]]:
    """Two halves, three runs on three devices, and up to eight runs on any devices."""
    choices, (host, cpu, gpu) = model.choices, model.devices[:3]
    scattered = [rng.choice([host, cpu, gpu]) for _ in range(min(8, len(choices)) - 2)]
    for devices in ([host, gpu], [gpu, cpu, host], [cpu, *scattered, gpu]):
        starts = [0, *sorted(rng.sample(range(1, len(choices)), len(devices) - 1))]
        yield {
            name: device
            for device, start, end in zip(devices, starts, [*starts[1:], None], strict=True)
            for choice in choices[start:end]
            for name in choice.nodes
        }


def errors(case: Case, rng: random.Random) -> Iterator[tuple[float, float, float]]:
    """For each placement: the predicted step, the measured one, and that measured once more."""
    graph, fetches, feeds, jit = case
    with wb.Session(graph, cpus=2, emulate=True, jit=jit) as session:
        placements = list(_placements(Predictor(session.executor, fetches, feeds), rng))
        predictions = [session.predict(fetches, feeds, placement=p) for p in placements]
        measured = []
        for placement in placements * 2:
            for name, device in placement.items():
                graph.place(name, device)
            measured.append(median_step_ns(session.trace(fetches, feeds, steps=_STEPS).spans))
    predicted = [prediction.step_ns for prediction in predictions]
    return zip(predicted, measured[: len(predicted)], measured[len(predicted) :], strict=True)


def prediction_error() -> None:
    rng = random.Random()
    results = {name: list(errors(make(), rng)) for name, make in CASES.items()}
    rows = [
        (name, *(f"{ns / 1e6:.3g} ({guess / ns - 1:+.0%})" for guess, ns, _ in found))
        for name, found in results.items()
    ]
    gpu = wb.Session(wb.Graph(), emulate=True).devices[-1].label
    header = ["graph", "two devices", "three devices", "scattered"]
    title = f"Measured ms a step (and the prediction's error) on CPU:0, CPU:1 and {gpu}"
    print_table(title, header, rows)
    every = [triple for found in results.values() for triple in found]
    for what, column in (("The prediction", 0), ("A second measurement", 2)):
        off = [abs(triple[column] / triple[1] - 1) for triple in every]
        print(
            f"\n{what} is off by {statistics.median(off):.0%} in the median of {len(off)} "
            f"placements, and by {statistics.quantiles(off, n=10)[-1]:.0%} at the 90th percentile."
        )


def prediction_time() -> None:
    rows = []
    for name in ("softmax, 2048×1024", "training, Adam", "chain of 999 ops, 16"):
        graph, fetches, feeds, _ = CASES[name]()
        with wb.Session(graph, cpus=2, emulate=True) as session:
            first, second, _ = _placements(
                Predictor(session.executor, fetches, feeds), random.Random()
            )
            predict = partial(session.predict, fetches, feeds)
            times = [seconds(partial(predict, placement=p)) for p in (first, second, first)]
        rows.append((name, len(graph), *(1e3 * time for time in times)))
    header = ["graph", "nodes", "first", "with a new device", "again"]
    print_table("Milliseconds that session.predict takes", header, rows)
