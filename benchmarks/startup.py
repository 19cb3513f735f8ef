"""What comes before a step: importing, building a graph and planning."""

import gc
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import workbench as wb
from benchmarks.contenders import tensorflow
from benchmarks.timing import print_table, seconds


def imports() -> None:
    def measure(module: str) -> float:
        code = f"from time import perf_counter as t; s = t(); import {module}; print(t() - s)"
        return float(subprocess.check_output([sys.executable, "-c", code], env=cached))

    with tempfile.TemporaryDirectory() as folder:  # both get bytecode, as installed packages have
        cached = {**os.environ, "PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": folder}
        measure("workbench")
        pairs = [(measure("workbench"), measure("numpy")) for _ in range(15)]
    ours, numpy = map(statistics.median, zip(*pairs, strict=True))
    header = ["`import workbench`", "`import numpy`", "ratio"]
    print_table("Milliseconds to import", header, [(ours * 1e3, numpy * 1e3, ours / numpy)])


def _rounds(x: Any, tanh: Callable[[Any], Any], nodes: int) -> Any:
    y = x
    for _ in range(nodes // 4):  # a Const, a Mul, an Add and a Tanh
        y = tanh(1.01 * y + x)
    return y


def _build_and_plan(nodes: int) -> tuple[float, float]:
    gc.collect()
    built = []
    with wb.Graph() as g:
        x = wb.placeholder("float32", (16,))
        build = seconds(lambda: built.append(_rounds(x, np.tanh, nodes)))
    with wb.Session(g, gpus=0) as session:
        return build, seconds(partial(session.make_callable, built[0], [x]))


def _build_in_tensorflow(nodes: int) -> float:
    tf = tensorflow()
    gc.collect()
    with tf.Graph().as_default():
        return seconds(partial(_rounds, tf.placeholder("float32", (16,)), tf.tanh, nodes))


def building() -> None:
    _build_in_tensorflow(4)
    gc.collect()
    gc.freeze()  # or else a full collection walks all of TensorFlow, in whichever run it falls

    def ten_small() -> list[float]:
        """They take as long as one large graph, so the machine's slow spells hit both alike."""
        times = [_build_and_plan(10_000) for _ in range(10)]
        return [statistics.mean(column) for column in zip(*times, strict=True)]

    runs = [
        (*ten_small(), *_build_and_plan(100_000), _build_in_tensorflow(10_000)) for _ in range(3)
    ]
    gc.unfreeze()
    build, plan, big_build, big_plan, peer = map(statistics.median, zip(*runs, strict=True))
    print_table(
        "Milliseconds to build and plan a graph",
        ["", "10,000 nodes", "100,000 nodes", "growth", "TensorFlow, 10,000", "TensorFlow ÷ ours"],
        [
            ("build", build * 1e3, big_build * 1e3, big_build / build, peer * 1e3, peer / build),
            ("plan", plan * 1e3, big_plan * 1e3, big_plan / plan, "", ""),
        ],
    )
