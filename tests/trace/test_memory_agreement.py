"""A trace's peak against tracemalloc, which sees every array that NumPy allocates."""

import gc
import tracemalloc
from functools import partial

import numpy as np
import pytest

import workbench as wb

SIDE = 512
SQUARE = np.random.default_rng(0).random((SIDE, SIDE), "float32") + 0.5


def peak_of(step):
    tracemalloc.reset_peak()
    step()
    return tracemalloc.get_traced_memory()[1]


def compare(graph, fetches, feeds, targets=(), **options):
    """The bytes by the trace, and by tracemalloc. The constants were made before it looked."""
    with wb.Session(graph, **options) as session:
        step = partial(session.run, fetches, feeds, targets=targets)
        trace = session.trace(fetches, feeds, targets=targets)
        kept = {b for s in trace.spans for b in s.buffers if b.from_start and b.role != "feed"}
        gc.collect(0)
        tracemalloc.start()
        try:
            step()  # the variables' values are now arrays that it has seen
            # It also sees other threads: a Dask client takes 256 KiB for each read of a socket.
            seen = min(peak_of(step) for _ in range(3))
        finally:
            tracemalloc.stop()
    unseen = sum(b.nbytes for b in kept if b.role == "constant" or b.to_end)
    return sum(trace.peak_bytes.values()) - unseen, seen


def skip_if_blas_buffers_are_seen():
    if np.lib.NumpyVersion(np.__version__) >= "2.5.0":
        pytest.skip("tracemalloc sees this NumPy's buffers for BLAS, which a trace leaves out")


def chain(x):
    for _ in range(20):
        x = np.tanh(x * 1.5 + 1)
    return x


def fan(x):
    parts = [np.sin(x + i) @ x for i in range(6)]
    return np.concatenate(parts).sum(axis=0)


def views(x):
    y = np.exp(x)
    return y.reshape(-1)[::2].sum() + (y.T @ y[::-1]).max() + y[:, :100].sum()


def reshaped_transpose(x):
    return np.exp(x).T.reshape(-1), (x.T + 1).reshape(-1)


def corner_of_a_large_tensor(x):
    return (x @ x)[:2, :2] + (x.T @ x)[:2, :2] + (x @ x.T)[0, 0] + (x.T @ x.T).sum()


def attention(x):
    scores = x @ x.T / 8
    weights = np.exp(scores - scores.max(axis=1, keepdims=True))
    return (weights / weights.sum(axis=1, keepdims=True)) @ x


def fetched_twice(x):
    y = -x
    return [y, y.T, x]


PROGRAMS = [chain, fan, views, reshaped_transpose, corner_of_a_large_tensor, attention]


@pytest.mark.parametrize("jit", [False, True])
@pytest.mark.parametrize("program", [*PROGRAMS, fetched_twice])
def test_programs(program, jit):
    if program is views:  # BLAS gets a copy of the reversed matrix
        skip_if_blas_buffers_are_seen()
    with wb.Graph() as g:
        y = program(wb.placeholder("float32", SQUARE.shape, name="x"))
    counted, seen = compare(g, y, {"x": SQUARE}, jit=jit)
    assert counted == pytest.approx(seen, rel=0.1)


@pytest.mark.parametrize("jit", [False, True])
@pytest.mark.parametrize("program", [fan, attention])
def test_open_shapes_and_a_feed_that_is_converted(program, jit):
    with wb.Graph() as g:
        y = program(wb.placeholder("float32", (None, None), name="x"))
    counted, seen = compare(g, y, {"x": SQUARE.astype("float64")}, jit=jit)
    assert counted == pytest.approx(seen, rel=0.1)


@pytest.mark.parametrize(
    ("optimizer", "jit"), [(wb.SGD(), False), (wb.Adam(), False), (wb.SGD(), True)]
)
def test_training(optimizer, jit):
    with wb.Graph() as g:
        h = wb.placeholder("float32", (None, SIDE), name="x")
        for _ in range(3):
            h = np.tanh(h @ wb.variable(SQUARE / SIDE))
        step = optimizer.minimize(loss := (h * h).mean())
    counted, seen = compare(g, loss, {"x": SQUARE}, step, jit=jit)
    assert counted == pytest.approx(seen, rel=0.1)


def test_many_small_tensors_are_kept_until_the_step_ends():
    with wb.Graph() as g:
        x = wb.placeholder("float32", (32, 32), name="x")
        y = x
        for _ in range(300):
            y = y @ x
    counted, seen = compare(g, y, {"x": np.eye(32, dtype="float32")})
    assert counted == pytest.approx(seen, rel=0.1)


def test_an_emulated_gpu():
    with wb.Graph() as g:
        x = wb.placeholder("float32", SQUARE.shape, name="x")
        with wb.device("gpu:0"):
            y = fan(x)
    counted, seen = compare(g, y, {"x": SQUARE}, emulate=True, gpus=1)
    assert counted == pytest.approx(seen, rel=0.1)


def _labels(x):
    return x, wb.constant(np.zeros(SIDE, "int32"))


ONE_INPUT = "Relu6 Softsign Elu LeakyRelu Softplus Softmax LogSoftmax Selu Rsqrt MatrixInverse Qr"
TWO_INPUTS = """TruncateDiv FloorDiv SquaredDifference SigmoidGrad ReluGrad TanhGrad DivNoNan
    SoftmaxCrossEntropyWithLogits MatrixSolve"""
KERNELS = {
    **dict.fromkeys(ONE_INPUT.split(), lambda x: (x,)),
    **dict.fromkeys(TWO_INPUTS.split(), lambda x: (x, x)),
    "AddN": lambda x: (x, x, x),
    "TopKV2": lambda x: (x, 1),
    "MatrixBandPart": lambda x: (x, 1, 1),
    "SparseSoftmaxCrossEntropyWithLogits": _labels,
    "ApplyGradientDescent": lambda x: (wb.variable(SQUARE), 0.1, x),
}


@pytest.mark.parametrize("op", KERNELS)
def test_the_scratch_of_a_kernel(op):
    if op in ("MatrixInverse", "MatrixSolve", "Qr"):
        skip_if_blas_buffers_are_seen()
    with wb.Graph() as g:
        y = wb.op(op, *KERNELS[op](wb.placeholder("float32", SQUARE.shape, name="x")))
    counted, seen = compare(g, y, {"x": SQUARE})
    assert counted == pytest.approx(seen, rel=0.1)


@pytest.mark.parametrize("padding", ["SAME", "VALID"])
@pytest.mark.parametrize("op", ["Conv2D", "DepthwiseConv2dNative", "MaxPool", "AvgPool"])
@pytest.mark.parametrize("wanted", ["result", "gradients"])
def test_windows_over_images(op, padding, wanted):
    images = np.ones((32, 40, 40, 8), "float32")
    with wb.Graph() as g:
        inputs = [wb.placeholder("float32", (None, 40, 40, 8), name="x")]
        if "Conv" in op:
            inputs.append(wb.constant(np.ones((3, 3, 8, 16 if op == "Conv2D" else 2), "float32")))
            y = wb.op(op, *inputs, strides=[1, 1, 1, 1], padding=padding)
        else:
            y = wb.op(op, *inputs, ksize=[1, 3, 3, 1], strides=[1, 2, 2, 1], padding=padding)
        fetches = y if wanted == "result" else wb.gradients((y * y).sum(), inputs)
    counted, seen = compare(g, fetches, {"x": images})
    assert counted == pytest.approx(seen, rel=0.1)
