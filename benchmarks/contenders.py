"""One workload as a step of each system: NumPy arrays in, NumPy arrays out."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from types import SimpleNamespace
from typing import Any

import numpy as np

import workbench as wb
from benchmarks.workloads import Workload

Step = Callable[[], Any]


@cache
def tensorflow() -> Any:
    import tensorflow as tf

    return tf.compat.v1


def tensorflow_namespace() -> Any:
    tf = tensorflow()
    same = {name: getattr(tf, name) for name in ("tanh", "exp", "log", "sqrt", "sin", "cos", "abs")}
    reductions = {name: getattr(tf, f"reduce_{name}") for name in ("sum", "mean", "max")}
    return SimpleNamespace(**same, **reductions, maximum=tf.maximum, where=tf.where_v2)


class Contest:
    """A workload with one set of data."""

    def __init__(self, workload: Workload) -> None:
        self.function = workload.function
        self.constants, self.feeds = workload.data()

    def numpy(self, xp: Any = np) -> Step:
        return partial(self.function, xp, *self.constants, *self.feeds)

    def graph(self, **options: Any) -> tuple[wb.Session, Any, dict[Any, Any]]:
        with wb.Graph() as g:
            inputs = [wb.placeholder(x.dtype, x.shape) for x in self.feeds]
            y = self.function(np, *map(wb.constant, self.constants), *inputs)
        return wb.Session(g, gpus=0, **options), y, dict(zip(inputs, self.feeds, strict=True))

    def run(self, **options: Any) -> Step:
        session, y, feeds = self.graph(**options)
        return partial(session.run, y, feeds)

    def callable(self, **options: Any) -> Step:
        session, y, feeds = self.graph(**options)
        return partial(session.make_callable(y, list(feeds)), *self.feeds)

    def tensorflow_graph(self, xla: bool = False) -> tuple[Any, Any, dict[Any, Any]]:
        tf = tensorflow()
        function: Any = partial(self.function, tensorflow_namespace())
        with tf.Graph().as_default() as g:
            inputs = [tf.placeholder(x.dtype, x.shape) for x in self.feeds]
            compiled = tf.function(function, jit_compile=True, autograph=False) if xla else function
            y = compiled(*map(tf.constant, self.constants), *inputs)
        return tf.Session(graph=g), y, dict(zip(inputs, self.feeds, strict=True))

    def tensorflow_run(self) -> Step:
        session, y, feeds = self.tensorflow_graph()
        return partial(session.run, y, feeds)

    def tensorflow_callable(self, xla: bool = False) -> Step:
        """TensorFlow's quickest way to step, which is private: the public one calls `run`."""
        from tensorflow.core.protobuf.config_pb2 import CallableOptions

        session, y, feeds = self.tensorflow_graph(xla)
        options = CallableOptions(feed=[x.name for x in feeds], fetch=[y.name])
        step = session._make_callable_from_options(options)
        return lambda: step(*self.feeds)[0]

    def jax(self, finish: Callable[[Any], Any] = np.asarray) -> Step:
        import jax

        constants = [jax.numpy.asarray(value) for value in self.constants]
        step = jax.jit(partial(self.function, jax.numpy, *constants))
        return lambda: finish(step(*self.feeds))

    def checked(self, steps: Mapping[str, Step]) -> Mapping[str, Step]:
        """The same steps, once each has given NumPy's float64 result to within rounding."""
        wide: Sequence[Any] = [x.astype(np.float64) for x in (*self.constants, *self.feeds)]
        expected = self.function(np, *wide)
        for name, step in steps.items():
            tolerance = 1e-3 * np.abs(expected).max() + 1e-30
            np.testing.assert_allclose(step(), expected, 1e-3, tolerance, err_msg=name)
        return steps
