"""What comes before a step: importing, and building a graph."""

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


def building() -> None:
    tf = tensorflow()

    def ours(nodes: int) -> float:
        with wb.Graph():
            return seconds(partial(_rounds, wb.placeholder("float32", (16,)), np.tanh, nodes))

    def theirs(nodes: int) -> float:
        with tf.Graph().as_default():
            return seconds(partial(_rounds, tf.placeholder("float32", (16,)), tf.tanh, nodes))

    ours(4), theirs(4)
    gc.collect()
    gc.freeze()  # or else a full collection walks all of TensorFlow, in whichever run it falls
    pairs = [(ours(10_000), theirs(10_000)) for _ in range(3)]
    gc.unfreeze()
    build, peer = map(statistics.median, zip(*pairs, strict=True))
    print_table(
        "Milliseconds to build a graph of 10,000 nodes",
        ["ours", "TensorFlow", "TensorFlow ÷ ours"],
        [(build * 1e3, peer * 1e3, peer / build)],
    )
