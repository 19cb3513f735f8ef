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


def log_sum_exp(xp: Any, x: Any) -> Any:
    top = xp.max(x, axis=1, keepdims=True)
    return xp.log(xp.sum(xp.exp(x - top), axis=1, keepdims=True)) + top


def batch_norm(xp: Any, x: Any) -> Any:
    d = x - xp.mean(x, axis=0, keepdims=True)
    return d / xp.sqrt(xp.mean(d * d, axis=0, keepdims=True) + 1e-5)


def stencil(xp: Any, u: Any) -> Any:
    around = u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2]
    return u[1:-1, 1:-1] + 0.1 * (around - 4 * u[1:-1, 1:-1])


def waves(xp: Any, x: Any, y: Any) -> Any:
    return xp.sum(xp.sin(3 * x) * xp.cos(y) * xp.exp(-x * x))


def gravity(xp: Any, p: Any) -> Any:
    d = p[None] - p[:, None]
    r2 = xp.sum(d * d, axis=2, keepdims=True) + 0.01
    return xp.sum(d / (r2 * xp.sqrt(r2)), axis=1)


def mlp(xp: Any, w1: Any, b1: Any, w2: Any, x: Any) -> Any:
    return softmax(xp, xp.tanh(x @ w1 + b1) @ w2)


WORKLOADS = {
    "eigen": Workload(eigen, ((2, 1),), ((2, 2),)),
    "chain": Workload(chain, ((16,),), ((16,),)),
    "squares": Workload(squares, ((3, 3),), scale=0.3),
    "gelu": Workload(gelu, ((4_000_000,),)),
    "softmax": Workload(softmax, ((2048, 1024),)),
    "layernorm": Workload(layernorm, ((2048, 1024),)),
    "power": Workload(power, ((2048, 1),), ((2048, 2048),)),
}

OTHER_WORKLOADS = {
    "softmax, 200,000×10": Workload(softmax, ((200_000, 10),)),
    "layernorm, 333×777": Workload(layernorm, ((333, 777),)),
    "gelu, 10,001": Workload(gelu, ((10_001,),)),
    "log-sum-exp, 64×32,000": Workload(log_sum_exp, ((64, 32_000),)),
    "batch norm, 4096×512": Workload(batch_norm, ((4096, 512),)),
    "stencil, 1500×1500": Workload(stencil, ((1500, 1500),)),
    "sum of waves, 1,000,000": Workload(waves, ((1_000_000,),) * 2),
    "gravity, 700 bodies": Workload(gravity, ((700, 3),)),
    "MLP, batch 128": Workload(mlp, ((128, 784),), ((784, 256), (256,), (256, 10)), 0.2),
}
