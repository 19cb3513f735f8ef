"""Generated CUDA against NumPy: on the host shim behind the stand-in, and on any real card.

Without a card, every module also goes through NVRTC.
"""

import os
from unittest.mock import patch

import numpy as np
import pytest

import workbench as wb
from tests.support.arrays import INTEGERS, assert_same, sample
from tests.support.nvrtc import check_cubins
from tests.support.random_graphs import assert_agree, random_graph
from workbench import errors
from workbench.ir.registry import OPS
from workbench.jit.cuda import executable, fusion, layout
from workbench.jit.cuda.render import OPTIONS, WIDE_INDICES_FROM, render
from workbench.runtime.resources import Unfused

SEEDS = int(os.environ.get("WORKBENCH_SEEDS", 120))
DTYPES = ["bool", *INTEGERS, "float32", "float64"]

pytestmark = pytest.mark.parametrize(
    "gpu", ["cupy stand-in", pytest.param("cuda", marks=pytest.mark.gpu)], indirect=True
)


class Card:
    """Runs functions as compiled clusters, and keeps the modules that were rendered for them."""

    def __init__(self, gpu):
        self.gpu, self.modules, self.wide_indices = gpu, [], False
        self.unfused_runs = 0

    def render(self, program):
        limit = 0 if self.wide_indices else WIDE_INDICES_FROM
        with patch("workbench.jit.cuda.render.WIDE_INDICES_FROM", limit):
            self.modules.append(render(program))
        return self.modules[-1]

    def run(self, function, *arrays, unfused_runs=0):
        """`function` gives a list. All of it must be computed by generated kernels, or cuBLAS."""
        with self.gpu.graph() as g:
            feeds = {wb.placeholder(x.dtype, x.shape): x for x in arrays}
            results = function(*feeds)
        session = self.gpu.session(g, jit=True, optimize=False, soft_placement=False)
        trace = session.trace(results, feeds)
        assert {span.op for span in trace.spans if span.kind == "op"} <= {"_Cluster", "Identity"}
        assert self.modules and self.unfused_runs == unfused_runs
        return trace.result

    def check(self, function, *arrays, slack=64, **expected):
        """NumPy computes in float64, so that its own rounding does not count."""
        with np.errstate(all="ignore"):
            dtypes = [np.asarray(y).dtype for y in function(*arrays)]
            exact = function(*(x.astype("float64") if x.dtype.kind == "f" else x for x in arrays))
        results = self.run(function, *arrays, **expected)
        for actual, y, dtype in zip(results, exact, dtypes, strict=True):
            assert_same(actual, np.asarray(y, dtype), slack)


@pytest.fixture(scope="module")
def for_nvrtc():
    """Sources that must compile to cubins, which is checked after the last test."""
    yield (sources := {})
    check_cubins(sources, OPTIONS)


@pytest.fixture
def card(gpu, for_nvrtc, monkeypatch):
    card, run_unfused = Card(gpu), Unfused.__call__

    def counted(*arguments):
        card.unfused_runs += 1
        return run_unfused(*arguments)

    monkeypatch.setattr(Unfused, "__call__", counted)
    monkeypatch.setattr(executable, "render", card.render)
    yield card
    if gpu.kind != "cuda":
        for_nvrtc.update(dict.fromkeys(module.source for module in card.modules))


def softmax(x, axis=-1):
    e = np.exp(x - x.max(axis, keepdims=True))
    return e / e.sum(axis, keepdims=True)


def layer_norm(x, scale):
    centred = x - x.mean(-1, keepdims=True)
    return centred / np.sqrt((centred * centred).mean(-1, keepdims=True) + 0.1) * scale


def distances(a, b):
    d = a[:, None] - b
    return np.sqrt((d * d).sum(-1))


SCHEDULES = {
    "one element": (lambda x: x * x + 1, ()),
    "less than a pack": (lambda x: x * x + 1, (3,)),
    "a ragged chain": (lambda x, y: x * y + x, (4099,), (4099,)),
    "a chain of several turns": (lambda x: x[::2] * 3 + 1, (600_001,)),
    "broadcasts": (lambda x, y, z: x * y + z, (7, 1, 12), (5, 1), (12,)),
    "a stencil": (lambda x: x[1:-1, 2:] + x[:-2, 1:-1] - x[2:, :-2], (30, 54)),
    "whole packs at odd offsets": (lambda x: x[:, 1:-3] * x[:, 4:] + x[:, 2:-2], (6, 68)),
    "reversed and transposed": (lambda x: x[::-1, ::-3] * x.T[:, ::3], (57, 57)),
    "a transpose in tiles": (lambda x, y: x.transpose(2, 1, 0) * 2 + y, (96, 3, 40), (3, 96)),
    "groups made by a reshape": (lambda x: softmax((x * 2).reshape(6, 4, 24)).ravel() + 1, (6, 96)),
    "rows within a warp": (softmax, (301, 3)),
    "rows of packs": (softmax, (9, 1024)),
    "odd rows": (softmax, (5, 1001)),
    "rows too long for registers": (softmax, (130, 6001)),
    "rows in pieces": (softmax, (2, 50_001)),
    "a full reduction in pieces": (softmax, (100_003,)),
    "columns": (lambda x: softmax(x, 0), (301, 37)),
    "columns in pieces": (lambda x: abs(x).mean(0), (20_001, 3)),
    "a middle axis": (lambda x: softmax(x, 1), (3, 41, 65)),
    "two axes apart": (lambda x: (x - x.mean((0, 2), keepdims=True)) * 2, (13, 5, 44)),
    "a mask": (lambda x, mask: softmax(x + mask), (2, 3, 7, 132), (7, 132)),
    "a layer norm": (layer_norm, (11, 768), (768,)),
    "rows that need other rows": (lambda x: softmax(x) - softmax(x)[::-1], (29, 300)),
    "distances": (distances, (41, 3), (33, 3)),
    "small products": (lambda a, b: np.tanh(a @ b) @ b.T, (2, 3, 5), (5, 7)),
    "products by a vector": (lambda a, x: a @ x / 50 + a.T @ x / 50, (300, 300), (300,)),
    "a product for cuBLAS": (lambda a: np.tanh((a[1:] / 16) @ a[:, 1:].T[::-1].T / 4), (140, 140)),
}


@pytest.mark.parametrize("name", SCHEDULES)
def test_schedules(card, name, rng):
    function, *shapes = SCHEDULES[name]
    card.check(lambda *xs: [function(*xs)], *(sample(rng, "float32", shape) for shape in shapes))


@pytest.mark.parametrize("seed", range(SEEDS // 5))
def test_random_shapes_views_and_axes(card, seed, monkeypatch):
    """Small whole numbers add exactly in any order, so every bit has to agree."""
    rng = np.random.default_rng(seed)
    card.wide_indices = seed % 2 == 0
    busy_threads = int(rng.choice([1, 64, 4096, fusion.BUSY_THREADS]))  # as if the array were huge
    monkeypatch.setattr(fusion, "BUSY_THREADS", busy_threads)
    monkeypatch.setattr(layout, "BUSY_THREADS", busy_threads)
    dtype = rng.choice(["uint8", "int16", "int32", "int64", "float32", "float32", "float64"])
    sizes = [1, 2, 3, 4, 8, 31, 32, 33, 64, 100, 257, 1024, 1100, 4096, 17_000, 40_001]
    while np.prod(shape := rng.choice(sizes, rng.integers(1, 5)).tolist(), dtype=float) > 150_000:
        pass
    views = [slice(None)] * 6 + [slice(None, None, -1), slice(None, None, 2), slice(-4, None)]
    view, order = tuple(rng.choice(views, len(shape))), rng.permutation(len(shape)).tolist()
    order = sorted(order) if rng.random() < 0.7 else order
    axes, others = (tuple(np.flatnonzero(rng.random(len(shape)) < 0.5).tolist()) for _ in "ab")
    others = axes if rng.random() < 0.7 else others
    x = rng.integers(0, 7, shape).astype(dtype)
    y_shape = [n if rng.random() < 0.6 else 1 for n in x[view].transpose(order).shape]
    kept, reshapes = rng.random(3) < 0.5, rng.random() < 0.3

    def function(x, y):
        z = x[view].transpose(order) * 2 + y
        z = z.reshape(z.shape[::-1]) if reshapes else z
        shifted = z - z.min(axes, keepdims=True)
        total = shifted.sum(others, dtype=dtype, keepdims=True) + 1
        extras = [z, shifted, total]
        return [total - shifted, *(extra for extra, keep in zip(extras, kept, strict=True) if keep)]

    card.check(function, x, rng.integers(0, 7, y_shape).astype(dtype), slack=0)


def awkward(dtype):
    """The values at which C and NumPy are most likely to differ. None is denormal."""
    if dtype == "bool":
        return np.array([False, True])
    if np.dtype(dtype).kind == "f":
        return np.array([0, -0.0, 1, -1, 0.3, 2.5, -7.5, 1e9, np.inf, -np.inf, np.nan], dtype)
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    return np.array([0, 1, 2, 7, high, high - 1, *[low, low + 1, -2, -7] * (low < 0)], dtype)


@pytest.mark.parametrize("dtype", DTYPES)
def test_every_fusable_elementwise_op_at_awkward_values(card, dtype):
    x, y = np.meshgrid(values := awkward(dtype), values)
    if np.dtype(dtype).kind in "iu":
        y[y == 0] = 3
    ops = [op for op in OPS.values() if op.fusable and op.takes_out and x.dtype in op.types["T"]]

    def apply(x, y):
        x = np.where(x == y, y, x)  # joins the ops in one cluster
        second = {"BiasAdd": y[:, 0], "Pow": y if x.dtype.kind == "f" else 3}
        return [wb.op(op.name, *[x, second.get(op.name, y)][: len(op.parameters(0))]) for op in ops]

    with wb.Graph() as g:
        plain = apply(wb.constant(x), wb.constant(y))
    expected = wb.Session(g, gpus=0, optimize=False).run(plain)
    for op, actual, wanted in zip(ops, card.run(apply, x, y), expected, strict=True):
        assert (actual.dtype, actual.shape) == (wanted.dtype, wanted.shape), op.name
        if wanted.dtype.kind == "f":
            limits = np.finfo(dtype)
            np.testing.assert_allclose(actual, wanted, 8 * limits.eps, limits.tiny, err_msg=op.name)
        else:
            np.testing.assert_array_equal(actual, wanted, op.name)


@pytest.mark.parametrize("dtype", DTYPES)
def test_reductions_casts_and_constants_of_every_dtype(card, dtype, rng):
    def function(x):
        x = np.maximum(x, x[::-1])
        return [
            *(reduce(x, axis=1) for reduce in (np.max, np.min, np.any, np.all)),
            x.sum(1, dtype=dtype),
            x[:, :5].prod(1, dtype=dtype),
            *(np.where(x > x[:, :1], x, value) for value in awkward(dtype)[-5:]),
            *(abs(x).astype(other) for other in DTYPES),
        ]

    card.check(function, sample(rng, dtype, (3, 80)))


def test_nan_wins_in_reductions_from_any_lane(card):
    x = np.where(np.eye(70, dtype=bool), np.nan, 1).astype("float32")[:, 1:]
    card.check(lambda x: [(-x).max(1), (-x).min(1), (-x).max(0), (-x).min()], x)


@pytest.mark.parametrize(("shape", "axis"), [((500_001,), 0), ((4, 16_000), 1), ((60_000, 4), 0)])
def test_long_sums_lose_no_accuracy(card, shape, axis):
    x = np.full(shape, -0.1, "float32")
    card.check(lambda x: [abs(x).sum(axis)], x, slack=8)


def test_warm_steps_take_inputs_that_are_misaligned_or_strided(card, rng):
    import cupy

    with card.gpu.graph() as g:
        x = wb.placeholder("float32", (8, 8))
        step = card.gpu.session(g, jit=True).make_callable(softmax(x), [x])
    views = [
        lambda a: a[:64].reshape(8, 8),
        lambda a: a[1:65].reshape(8, 8),
        lambda a: a[:64].reshape(8, 8).T,
        lambda a: a.reshape(8, 16)[::-1, ::2],
    ]
    for view in views * 2:
        values = sample(rng, "float32", (128,))
        with cupy.cuda.Stream(non_blocking=True):
            assert_same(step(view(cupy.asarray(values))), softmax(view(values)))
    assert len(card.modules) == 1 and not card.unfused_runs


def test_an_input_of_another_dtype_is_not_read_as_the_compiled_one(card, monkeypatch):
    run = executable.Executable.run
    monkeypatch.setattr(
        executable.Executable, "run", lambda self, xs: run(self, [x.astype("float64") for x in xs])
    )
    with pytest.raises(errors.InternalError, match="float64, but it was compiled for float32"):
        card.run(lambda x: [x * x + x], np.float32([1, 2]))


def test_undefined_divisions_give_numpys_result_or_name_the_node(card):
    lowest = np.array([np.iinfo("int32").min, 7], "int32")
    card.check(lambda x, y: [x // y + 1], lowest, np.int32([-1, 2]), unfused_runs=1)
    with pytest.raises(errors.InvalidArgumentError, match="by zero") as caught:
        card.run(lambda x, y: [-wb.op("FloorMod", x, y, name="rest")], lowest, np.int32([1, 0]))
    assert caught.value.node == "rest"
    with pytest.raises(errors.InvalidArgumentError, match="by zero"):  # nothing reads the quotient
        card.run(lambda x, y: [np.zeros_like(x // y) + x], lowest, np.int32([1, 0]))


@pytest.mark.parametrize("seed", range(SEEDS // 4))
def test_random_graphs(card, seed):
    card.wide_indices = seed % 4 == 0
    case = random_graph(seed, devices=("gpu:0",), sizes=(1, 2, 3, 8, 17, 40, 68))

    def outcome(session):
        try:
            return session.run(case.fetches, case.feeds)
        except errors.InvalidArgumentError as error:
            assert not str(error).startswith("cluster"), error  # a fault in generated code
            return type(error)

    expected = outcome(card.gpu.session(case.graph, optimize=False))
    compiled = card.gpu.session(case.graph, jit=True)
    for _ in range(4):  # the later steps are replayed
        assert_agree(case, outcome(compiled), expected)
