"""For each kind of finding, a small program that deserves it.

None rests on a large matrix product, whose time a loaded machine can stretch a hundredfold.
"""

from typing import Any, NamedTuple

import numpy as np

import workbench as wb


class Case(NamedTuple):
    graph: wb.Graph
    fetch: Any
    feeds: dict
    options: dict

    def session(self, **options):
        return wb.Session(self.graph, **{"gpus": 0} | self.options | options)


EMULATED = {"gpus": None, "emulate": True}


def normal(*shape, dtype="float32", seed=0):
    return np.random.default_rng(seed).normal(0, 0.1, shape).astype(dtype)


def bounce():
    captured = wb.capture(lambda x: np.tanh(x * x.T).sum(), x := normal(256, 1))
    for name in ("Mul", "Sum"):
        captured.graph.place(name, "gpu:0")
    return Case(captured.graph, "Sum", {"x": x}, EMULATED)


def feed():
    with wb.Graph() as g:
        w = wb.placeholder("float32", (1024, 1024), name="w")
        x = wb.placeholder("float32", (1024,), name="x")
        with wb.device("gpu:0"):
            wb.op("Mul", w[3], x, name="y")
    return Case(g, "y", {"w": normal(1024, 1024), "x": normal(1024)}, EMULATED)


def idle():
    with wb.Graph() as g:
        x = wb.placeholder("float32", (100_000,), name="x")
        sums = [wb.op("Erf", x * k, name=f"erf{k}").sum() for k in (2, 3, 4, 5)]
        wb.op("AddN", sums, name="y")
    return Case(g, "y", {"x": normal(100_000) + 1}, {"cpus": 2})


def recompile():
    with wb.Graph() as g:
        x = wb.placeholder("float32", (None,), name="x")
        wb.identity((x * x + 1) * x - 2, name="y")
    return Case(g, "y", {"x": normal(3)}, {"jit": True})


def fuse():
    with wb.Graph() as g:
        x = wb.placeholder("float32", (200_000,), name="x")
        wb.identity(((x * 3 + 1) * x - 2) * x + 5, name="y")
    return Case(g, "y", {"x": normal(200_000)}, {})


def float64():
    captured = wb.capture(lambda x: (x / np.sqrt(256)).sum(axis=0), x := normal(512, 256))
    return Case(captured.graph, "Sum", {"x": x}, {})
