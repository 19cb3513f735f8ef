"""How near `suggest_placement` comes to the best of all placements, as the model sees them."""

import itertools
import time
from typing import Any

import numpy as np

import workbench as wb
from benchmarks.timing import print_table
from workbench.analysis.prediction.predictor import Predictor

_SIDES = (32, 128, 384)


def _random_step(seed: int, ops: int) -> tuple[wb.Graph, list[Any], dict[Any, Any]]:
    """Products, which a GPU wins, mixed with work on a large feed, which it loses."""
    rng = np.random.default_rng(seed)
    side = _SIDES[seed % len(_SIDES)]
    wide = side * int(rng.choice([4, 16]))
    with wb.Graph() as g:
        x = wb.placeholder("float32", (side, side), name="x")
        large = wb.placeholder("float32", (side, wide), name="large")
        made = [x, wb.constant(rng.random((side, side), np.float32) / side, name="w")]
        peaks = wb.op("Max", large, [1], keep_dims=True, name="peaks")
        made.append(wb.op("Mul", peaks, made[int(rng.integers(2))]))
        for _ in range(ops - 2):
            a, b = made[-1 - int(rng.integers(2))], made[int(rng.integers(len(made)))]
            kind = str(rng.choice(["MatMul", "MatMul", "Tanh", "AddV2"]))
            made.append(wb.op(kind, *((a,) if kind == "Tanh" else (a, b))))
    read = {tensor for node in g for tensor in node.inputs}
    ends = [tensor for tensor in made[2:] if tensor.node.name not in read]
    widths = {x: side, large: wide}
    return g, ends, {t: rng.random((side, n), np.float32) / side for t, n in widths.items()}


def suggestions() -> None:
    rows = []
    for seed, (ops, gpu) in enumerate(itertools.product((6, 10, 12), ("H100", "H100", "T4", None))):
        g, fetches, feeds = _random_step(seed, ops)
        with wb.Session(g, emulate=True) as session:
            start = time.perf_counter()
            suggestion = session.suggest_placement(fetches, feeds, gpu=gpu)
            seconds = time.perf_counter() - start
            model, names = Predictor(session.executor, fetches, feeds, gpu=gpu), list(suggestion)
            every = itertools.product(("cpu:0", "gpu:0"), repeat=len(names))
            best = min(model.step_ns(dict(zip(names, row, strict=True))) for row in every)
        kinds = " and ".join(sorted({device[:3] for device in suggestion.values()}))
        excess = f"{suggestion.step_ns / best - 1:.1%}"
        case = f"{ops} ops, {gpu or session.devices[-1].label}"
        rows.append((case, 2 ** len(names), suggestion.tried, kinds, excess, seconds))
    header = ["graph", "placements", "tried", "suggested", "above the best", "seconds"]
    print_table("Suggested placements, against all placements' predicted times", header, rows)
