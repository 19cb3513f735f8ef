"""A small network that learns to tell three spirals apart, on one device or data-parallel."""

from collections.abc import Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

import workbench as wb

__all__ = ["Training", "mlp_training", "spirals"]

ARMS, POINTS, HIDDEN = 3, 600, 32


class Training(NamedTuple):
    graph: wb.Graph
    loss: wb.Tensor
    accuracy: wb.Tensor
    step: wb.Node
    """Run it to take one step of Adam on all the points."""


def spirals() -> tuple[Any, Any]:
    """Points in the plane, and the arm that each lies on."""
    rng = np.random.default_rng(0)
    arm, radius = rng.integers(ARMS, size=POINTS), rng.uniform(0.1, 1, POINTS)
    angle = 2 * np.pi * arm / ARMS + 5 * radius + rng.normal(0, 0.15, POINTS)
    points = radius[:, None] * np.stack([np.cos(angle), np.sin(angle)], axis=1)
    return points.astype("float32"), arm


class _Replica(NamedTuple):
    """One device's copy of the network, and its share of the loss and the accuracy."""

    weights: list[wb.Tensor]
    loss: wb.Tensor
    accuracy: wb.Tensor


def _replica(points: Any, labels: Any) -> _Replica:
    rng = np.random.default_rng(1)  # every copy starts alike, and equal updates keep them so
    weights, x = [], wb.constant(points, name="points")
    for layer, (inputs, outputs) in enumerate([(2, HIDDEN), (HIDDEN, ARMS)], 1):
        with wb.name_scope(f"layer{layer}"):
            w = wb.variable(rng.normal(0, 2 / inputs**0.5, (inputs, outputs)).astype("f"), name="w")
            b = wb.variable(np.zeros(outputs, "float32"), name="b")
            x = np.tanh(x @ w + b) if layer == 1 else x @ w + b  # type: ignore[assignment]
        weights += [w, b]
    with wb.name_scope("score"):
        arms = wb.constant(labels, name="labels")
        loss = wb.cross_entropy(x, arms).sum() / POINTS
        return _Replica(weights, loss, (x.argmax(axis=1) == arms).sum() / POINTS)


def mlp_training(devices: Sequence[str] = ("cpu:0",)) -> Training:
    """Each device takes a share of the points. An all-reduce adds up their gradients.

    >>> training = mlp_training()
    >>> session = wb.Session(training.graph)
    >>> scores = [session.run(training.accuracy, targets=training.step) for _ in range(300)]
    >>> bool(scores[0] < 0.6 and scores[-1] > 0.95)
    True
    """
    shares = zip(*(np.array_split(data, len(devices)) for data in spirals()), strict=True)
    replicas, gradients = [], []
    with wb.Graph() as graph:
        for index, (device, share) in enumerate(zip(devices, shares, strict=True)):
            with wb.device(device), wb.name_scope(f"replica{index}"):
                replicas.append(replica := _replica(*share))
                gradients.append(wb.gradients(replica.loss, replica.weights))
        with wb.name_scope("all_reduce"):
            per_weight = zip(*gradients, strict=True)
            summed = [wb.all_reduce(parts) if len(parts) > 1 else parts for parts in per_weight]
        weights = zip(*(replica.weights for replica in replicas), strict=True)
        step = wb.Adam(0.03).apply([*chain(*summed)], [*chain(*weights)])
        loss = wb.op("AddN", [replica.loss for replica in replicas], name="loss")
        accuracy = wb.op("AddN", [replica.accuracy for replica in replicas], name="accuracy")
    return Training(graph, loss, accuracy, step)
