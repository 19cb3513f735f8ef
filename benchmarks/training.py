"""The train workload: one SGD step of a 784-256-10 network, on a batch of 128.

Each system keeps its weights between steps, takes the batch as NumPy arrays, and gives the loss.
"""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np

import workbench as wb
from benchmarks.contenders import Contest, Step, tensorflow, tensorflow_namespace
from benchmarks.workloads import Workload

_RATE = 0.01


def loss(xp: Any, w1: Any, b1: Any, w2: Any, b2: Any, x: Any, targets: Any) -> Any:
    logits = xp.maximum(x @ w1 + b1, 0) @ w2 + b2
    shifted = logits - xp.max(logits, axis=1, keepdims=True)
    log_p = shifted - xp.log(xp.sum(xp.exp(shifted), axis=1, keepdims=True))
    return -xp.sum(targets * log_p) / 128


TRAIN = Workload(loss, ((128, 784), (128, 10)), ((784, 256), (256,), (256, 10), (10,)), 0.1)


class Training(Contest):
    """Here the workload's constants are the weights' initial values."""

    def __init__(self) -> None:
        super().__init__(TRAIN)
        self.feeds[1] = np.eye(10, dtype=np.float32)[self.feeds[1].argmax(axis=1)]

    def numpy(self, xp: Any = np) -> Step:
        weights, (x, targets) = [value.copy() for value in self.constants], self.feeds

        def step() -> Any:
            w1, b1, w2, b2 = weights
            hidden = xp.maximum(x @ w1 + b1, 0)
            logits = hidden @ w2 + b2
            shifted = logits - logits.max(axis=1, keepdims=True)
            log_p = shifted - xp.log(xp.exp(shifted).sum(axis=1, keepdims=True))
            d_logits = (xp.exp(log_p) - targets) / 128
            d_hidden = (d_logits @ w2.T) * (hidden > 0)
            slopes = x.T @ d_hidden, d_hidden.sum(0), hidden.T @ d_logits, d_logits.sum(0)
            for weight, slope in zip(weights, slopes, strict=True):
                weight -= _RATE * slope
            return -xp.sum(targets * log_p) / 128

        return step

    def graph(self, **options: Any) -> tuple[wb.Session, Any, dict[Any, Any]]:
        with wb.Graph() as g:
            inputs = [wb.placeholder(x.dtype, x.shape) for x in self.feeds]
            y = loss(np, *map(wb.variable, self.constants), *inputs)
            with wb.control_dependencies([wb.SGD(_RATE).minimize(y)]):
                y = wb.identity(y)
        return wb.Session(g, gpus=0, **options), y, dict(zip(inputs, self.feeds, strict=True))

    def tensorflow_graph(self, xla: bool = False) -> tuple[Any, Any, dict[Any, Any]]:
        tf = tensorflow()
        with tf.Graph().as_default() as g:
            inputs = [tf.placeholder(x.dtype, x.shape) for x in self.feeds]
            weights = [tf.Variable(value) for value in self.constants]

            def step(*batch: Any) -> Any:
                y = loss(tensorflow_namespace(), *weights, *batch)
                pairs = zip(weights, tf.gradients(y, weights), strict=True)
                with tf.control_dependencies([w.assign_sub(_RATE * slope) for w, slope in pairs]):
                    return tf.identity(y)

            y = (tf.function(step, jit_compile=True, autograph=False) if xla else step)(*inputs)
            session = tf.Session(graph=g)
            session.run(tf.global_variables_initializer())
        return session, y, dict(zip(inputs, self.feeds, strict=True))

    def jax(self, finish: Callable[[Any], Any] = np.asarray) -> Step:
        import jax

        @partial(jax.jit, donate_argnums=0)
        def update(weights: Any, *batch: Any) -> Any:
            y, slopes = jax.value_and_grad(lambda w: loss(jax.numpy, *w, *batch))(weights)
            return y, [w - _RATE * slope for w, slope in zip(weights, slopes, strict=True)]

        weights = [jax.numpy.array(value) for value in self.constants]

        def step() -> Any:
            y, weights[:] = update(weights, *self.feeds)
            return finish(y)

        return step

    def checked(self, steps: Mapping[str, Step]) -> Mapping[str, Step]:
        """The same steps, once each has given the losses of the hand-written NumPy one."""
        reference = self.numpy()
        expected = [reference() for _ in range(5)]
        for name, step in steps.items():
            np.testing.assert_allclose([step() for _ in expected], expected, 1e-4, err_msg=name)
        return steps
