"""Compiled clusters against NumPy, on the shapes that each scheduling rule is for."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import workbench as wb
from tests.support.arrays import assert_same, sample
from workbench import errors
from workbench.ir.registry import OPS


def compiled(function, *arrays, **options):
    """The result, and the cluster's code. Everything must have run as one compiled cluster."""
    with wb.Graph() as g:
        feeds = {wb.placeholder(x.dtype, x.shape): x for x in arrays}
        y = function(*(wb.op("Neg", -x) if x.dtype != bool else ~~x for x in feeds))
        y = wb.op("Neg", -y) if y.dtype != bool else ~~y
    session = wb.Session(g, jit=True, optimize=False, **options)
    trace = session.trace(y, feeds)
    assert [span.kind for span in trace.spans if span.op] == ["compile", "op"]
    return trace.result, session.explain(y, feeds).clusters[0]


def softmax(x, axis=-1):
    e = np.exp(x - x.max(axis, keepdims=True))
    return e / e.sum(axis, keepdims=True)


def pairwise_distances(a, b):
    d = a[:, None] - b
    return np.sqrt((d * d).sum(-1))


@pytest.mark.parametrize(
    ("function", "shapes"),
    [
        (softmax, [(301, 1001)]),
        (softmax, [(3, 50_001)]),
        (softmax, [(100_003,)]),
        (softmax, [(30_001, 3)]),
        (lambda x: softmax(x, 0), [(1001, 301)]),
        (lambda x: softmax(x, 1), [(7, 301, 65)]),
        (lambda x, mask: softmax(x + mask), [(5, 3, 67, 131), (67, 131)]),
        (lambda x: (x - x.mean((0, 2), keepdims=True)) * 2, [(65, 9, 257)]),
        (lambda x: abs(x).mean(0), [(70_001, 3)]),
        (lambda x: x[1:-1, 2:] + x[:-2, 1:-1] - x[2:, :-2], [(300, 517)]),
        (lambda x: x[::-1, ::-3] * x.T[:, ::3], [(257, 257)]),
        (lambda x: softmax(x) - softmax(x)[::-1], [(129, 300)]),
        (pairwise_distances, [(401, 3), (333, 3)]),
        (lambda a, b: np.tanh(a @ b) @ b.T, [(3, 5), (5, 7)]),
        (lambda a, b: softmax(a @ b / 9) @ b.T, [(2, 65, 70), (70, 90)]),
        (lambda a, x: a @ x / 50 + a.T @ x / 50, [(700, 700), (700,)]),
    ],
)
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_schedules(function, shapes, dtype, rng):
    arrays = [sample(rng, dtype, shape) for shape in shapes]
    expected = function(*(x.astype("float64") for x in arrays)).astype(dtype)
    assert_same(compiled(function, *arrays, threads=3)[0], expected, slack=64)


def test_a_softmax_is_one_kernel_and_keeps_nothing_in_memory(rng):
    loops = compiled(softmax, sample(rng, "float32", (512, 1024)))[1].loops
    assert loops.count("parallel for") == loops.count("exp(") == 1
    assert "temporary" not in loops


def test_only_large_products_go_to_blas(rng):
    small, large = (sample(rng, "float32", (n, n)) for n in (4, 64))
    assert "BLAS" not in compiled(lambda x: x @ x, small)[1].loops
    assert "BLAS" in compiled(lambda x: x @ x, large)[1].loops


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(("shape", "axis"), [((3_000_001,), 0), ((4, 60_000), 1), ((60_000, 4), 0)])
def test_long_sums_lose_no_accuracy(shape, axis, dtype):
    x = np.full(shape, 0.1, dtype)
    exact = np.longdouble(x.flat[0]) * shape[axis]
    total = compiled(lambda x: x.sum(axis), x)[0]
    assert np.abs(total - exact).max() <= 3 * np.finfo(dtype).eps * exact


@pytest.mark.parametrize("dtype", ["float32", "float64", "int8", "uint16", "int64", "bool"])
def test_every_fusable_elementwise_op_compiles_and_agrees(dtype, rng):
    x, y = sample(rng, dtype, (5, 9)), sample(rng, dtype, (9,), positive=True)
    for op in OPS.values():
        if not (op.fusable and op.takes_out and np.dtype(dtype) in op.types["T"]):
            continue

        def apply(x, y, op=op):
            y = np.broadcast_to(y, x.shape) if op.name.endswith("Grad") else y
            return wb.op(op.name, *[x, 3 if op.name == "Pow" else y][: len(op.parameters(0))])

        with wb.Graph() as g:
            plain = apply(wb.constant(x), wb.constant(y))
        assert_same(compiled(apply, x, y)[0], wb.Session(g).run(plain))


def test_division_of_floats_is_numpys_at_every_special_value():
    values = np.array([0, -0.0, 1, -1, 0.3, -7.5, 1e30, np.inf, -np.inf, np.nan], "float32")
    for function in (np.floor_divide, np.remainder, np.power):
        with np.errstate(all="ignore"):
            expected = function(values[:, None], values)
        actual = compiled(function, values[:, None], values)[0]
        assert_same(actual, expected)
        assert np.array_equal(np.signbit(actual[actual == 0]), np.signbit(expected[expected == 0]))


def test_what_would_trap_in_c_gives_numpys_result_or_names_the_node():
    lowest = np.array([np.iinfo("int32").min, 7], "int32")
    with np.errstate(all="ignore"):
        assert_same(
            compiled(np.floor_divide, lowest, np.int32([-1, 2]))[0], lowest // np.int32([-1, 2])
        )
        wild = np.float32([np.nan, 1e30, -1.5])
        assert_same(compiled(lambda x: x.astype("uint8"), wild)[0], wild.astype("uint8"))
    with pytest.raises(errors.InvalidArgumentError, match="by zero") as caught:
        compiled(lambda x, y: wb.op("FloorMod", x, y, name="rest"), lowest, np.int32([1, 0]))
    assert caught.value.node == "rest"


@pytest.mark.parametrize("division", ["Div", "FloorDiv", "FloorMod"])
@pytest.mark.parametrize("ignore", [np.zeros_like, np.ones_like, lambda x: x**0])
def test_a_division_by_zero_fails_even_if_only_its_shape_is_used(division, ignore):
    def function(x, y):
        return ignore(wb.op(division, x, y, name="unread")) + x

    x = np.int32([6, 7])
    assert_same(compiled(function, x, np.int32([1, 2]))[0], ignore(x) + x)
    with pytest.raises(errors.InvalidArgumentError, match="by zero") as caught:
        compiled(function, x, np.int32([1, 0]))
    assert caught.value.node == "unread"


def test_a_long_chain_shares_its_code(rng):
    def chain(x):
        for i in range(400):
            x = np.tanh(x * (1 + i / 1000) + 0.1)
        return x

    x = sample(rng, "float64", (16,))
    result, code = compiled(chain, x)
    assert_same(result, chain(x))
    assert code.llvm.count("fdiv") == 1  # tanh is written once


def test_many_threads_can_run_parallel_loops_at_once(rng):
    x = sample(rng, "float32", (256, 1024))
    with wb.Graph() as g:
        fed = wb.placeholder(x.dtype, x.shape)
        step = wb.Session(g, jit=True, threads=4).make_callable(softmax(fed), [fed])
    expected = step(x)
    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(lambda _: np.array_equal(step(x), expected), range(200)))
