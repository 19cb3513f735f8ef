"""Each workload is written once, against a namespace with NumPy's names."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np


class Workload(NamedTuple):
    function: Callable[..., Any]
    """Takes the namespace, the constants, then the feeds."""
    feeds: tuple[tuple[int, ...], ...]
    constants: tuple[tuple[int, ...], ...] = ()
    scale: float = 1.0

    def data(self) -> tuple[list[Any], list[Any]]:
        """Fresh random constants and feeds."""
        rng = np.random.default_rng()
        constants, feeds = (
            [rng.standard_normal(shape, np.float32) * self.scale for shape in shapes]
            for shapes in (self.constants, self.feeds)
        )
        return constants, feeds


def eigen(xp: Any, a: Any, x: Any) -> Any:
    return a @ x


def chain(xp: Any, c: Any, x: Any) -> Any:
    for _ in range(333):
        x = xp.tanh(1.01 * x + c)
    return x


def squares(xp: Any, x: Any) -> Any:
    for _ in range(5):
        m = x @ x
        x = m + m
    return x


def gelu(xp: Any, x: Any) -> Any:
    return 0.5 * x * (1 + xp.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x)))


def softmax(xp: Any, x: Any) -> Any:
    e = xp.exp(x - xp.max(x, axis=1, keepdims=True))
    return e / xp.sum(e, axis=1, keepdims=True)


def layernorm(xp: Any, x: Any) -> Any:
    d = x - xp.mean(x, axis=1, keepdims=True)
    return d / xp.sqrt(xp.mean(d * d, axis=1, keepdims=True) + 1e-5)


def power(xp: Any, a: Any, x: Any) -> Any:
    y = a @ x
    return y / xp.sqrt(xp.sum(y * y))


WORKLOADS = {
    "eigen": Workload(eigen, ((2, 1),), ((2, 2),)),
    "chain": Workload(chain, ((16,),), ((16,),)),
    "squares": Workload(squares, ((3, 3),), scale=0.3),
    "gelu": Workload(gelu, ((4_000_000,),)),
    "softmax": Workload(softmax, ((2048, 1024),)),
    "layernorm": Workload(layernorm, ((2048, 1024),)),
    "power": Workload(power, ((2048, 1),), ((2048, 2048),)),
}
