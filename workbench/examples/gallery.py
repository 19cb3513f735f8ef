"""Small graphs to start from in the editor. What each should fetch is what nothing in it uses."""

from collections.abc import Callable, Mapping
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np

import workbench as wb


class Start(NamedTuple):
    title: str
    description: str
    build: Callable[[], object]
    feeds: Mapping[str, Any] = MappingProxyType({})
    fed_back: Mapping[str, str] = MappingProxyType({})
    """For a placeholder, the output that it takes after every step."""

    def graph(self) -> wb.Graph:
        with wb.Graph() as graph:
            self.build()
        return graph


def _power_iteration() -> None:
    A = wb.constant([[3, 2], [-1, 0]], "float32", name="A")
    x = wb.placeholder("float32", (2, 1), name="x")
    y = wb.matmul(A, x, name="y")
    total = wb.op("Sum", wb.op("Square", y, name="squares"), [0, 1], name="total")
    length = wb.op("Sqrt", total, name="length")
    wb.op("RealDiv", y, length, name="unit")
    wb.identity(length, name="eigenvalue")


def _square_root() -> None:
    a = wb.constant(2, "float64", name="a")
    x = wb.placeholder("float64", (), name="x")
    both = wb.op("AddV2", x, wb.op("RealDiv", a, x, name="quotient"), name="both")
    wb.op("Mul", both, 0.5, name="better")


def _line_fit() -> None:
    x = wb.constant([0, 1, 2, 3], "float32", name="x")
    y = wb.constant([0, 3, 6, 9], "float32", name="y")
    slope = wb.variable(np.float32(0), name="slope")
    error = wb.op("Sub", wb.op("Mul", slope, x, name="guess"), y, name="error")
    wb.op("Mean", wb.op("Square", error, name="squares"), [0], name="loss")
    gradient = wb.op("Mean", wb.op("Mul", error, x, name="pulls"), [0], name="gradient")
    wb.op("ApplyGradientDescent", slope, 0.05, gradient, name="update")


def _layer() -> None:
    x = wb.placeholder("float32", (1, 3), name="x")
    w = wb.constant([[1, -1], [0.5, 2], [-1, 0]], "float32", name="w")
    b = wb.constant([0.5, -0.5], "float32", name="b")
    scores = wb.op("AddV2", wb.matmul(x, w, name="product"), b, name="scores")
    wb.op("Softmax", scores, name="probabilities")


def _two_devices() -> None:
    A = wb.random_normal((256, 256), seed=0, name="A")
    with wb.device("gpu:0"):
        product = wb.matmul(A, A, transpose_b=True, name="product")
    with wb.device("cpu:0"):
        wb.op("Mean", product, [0, 1], name="mean")


GALLERY = {
    "power-iteration": Start(
        "Power iteration",
        "Multiply by A and rescale, again and again: the length tends to A's largest eigenvalue.",
        _power_iteration,
        {"x": [[1], [1]]},
        {"x": "unit"},
    ),
    "square-root": Start(
        "Newton's square root",
        "Average x with 2/x, and feed the result back.",
        _square_root,
        {"x": 1},
        {"x": "better"},
    ),
    "line-fit": Start(
        "Fit a line", "Gradient descent on one variable, which each step updates.", _line_fit
    ),
    "layer": Start(
        "A layer of a network",
        "Weights, a bias and a softmax turn three numbers into two probabilities.",
        _layer,
        {"x": [[1, 2, 3]]},
    ),
    "two-devices": Start(
        "CPU and GPU", "A product on the GPU, and the copies there and back.", _two_devices
    ),
}
