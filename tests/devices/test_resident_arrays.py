"""Feeds that are on a GPU already, and results that stay there."""

import sys

import numpy as np
import pytest

import workbench as wb
from tests.support.arrays import assert_same

X = np.arange(6, dtype="float32").reshape(2, 3)
on_cupy = pytest.mark.parametrize(
    "gpu", ["cupy stand-in", pytest.param("cuda", marks=pytest.mark.gpu)], indirect=True
)


@pytest.fixture(autouse=True)
def _on_a_stream(request):
    if "gpu" in request.fixturenames:
        request.getfixturevalue("callers_stream")


class Foreign:
    """Another library's tensor, which speaks nothing but DLPack."""

    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


class LikeTorch(Foreign):
    """A CUDA tensor as PyTorch has it: no `get`, no `np.asarray`, and its sign may be a flag."""

    def __init__(self, array, is_neg=False):
        super().__init__(array)
        self._array, self._is_neg = array, is_neg

    def __array__(self, *_, **__):
        raise TypeError("can't convert cuda:0 device type tensor to numpy. Use Tensor.cpu()")

    def resolve_neg(self):
        return LikeTorch(-self._array) if self._is_neg else self

    def cpu(self):
        return self.resolve_neg()._array.get()


def affine(gpu, **options):
    with gpu.graph() as g:
        x = wb.placeholder("float32", (None, 3), name="x")
        y = np.negative(np.square(x * 2 + 1) - x)
    return gpu.session(g, **options), x, y


def expected(x):
    return x - (x * 2 + 1) ** 2


def copies(trace):
    return [span.direction for span in trace.spans if span.kind == "copy"]


@pytest.mark.parametrize("jit", [False, True])
def test_a_result_stays_on_the_gpu_and_is_fed_again_with_no_copy(gpu, jit):
    session, x, y = affine(gpu, jit=jit)
    first = session.trace(y, {x: X}, on_device=True)
    second = session.trace(y, {x: first.result}, on_device=True)
    third = session.trace(y, {x: first.result})
    assert [copies(t) for t in (first, second, third)] == [
        ["host to device"],
        [],
        ["device to host"],
    ]
    with pytest.raises(TypeError, match=r"\.get\(\)"):
        np.asarray(second.result)
    assert_same(second.result.get(), expected(expected(X)))
    assert_same(third.result, expected(expected(X)))
    assert_same(first.result.get(), expected(X))  # a feed is never written over


def test_a_warm_step_takes_either_kind_of_feed(gpu):
    resident = (made := affine(gpu))[0].run(made[1], {made[1]: X}, on_device=True)
    for warm in ("run", "callable"):
        session, x, y = affine(gpu)
        step = session.make_callable(y, [x])
        step = step if warm == "callable" else lambda v, s=session, x=x, y=y: s.run(y, {x: v})
        for value in (X, X, resident, X, resident):
            assert_same(step(value), expected(X))


@pytest.mark.parametrize("jit", [False, True])
def test_later_steps_leave_the_callers_results_alone(gpu, jit):
    with gpu.graph() as g:
        x, v = wb.placeholder("float32", (2, 3)), wb.variable(X)
        total = np.sum(np.tanh(x * 0) + x + 1 + x)
        update = wb.op("AssignAdd", v, x)
    step = gpu.session(g, jit=jit).make_callable([update, total], [x], on_device=True)
    results = [step(np.full((2, 3), n, "float32")) for n in range(8)]
    for n, (value, total) in enumerate(results):
        assert_same(value.get(), X + sum(range(n + 1)))
        assert_same(total.get(), np.float32(6 * (2 * n + 1)))


@on_cupy
def test_results_share_memory_with_nothing(gpu):
    with gpu.graph() as g:
        x, v, c = wb.placeholder("float32", (2, 3)), wb.variable(X), wb.constant(X)
        y = x + 0.0 * x
        fetches = [x, v, c, wb.identity(c), y, y, y.reshape(3, 2)]
    session, fed = gpu.session(g, optimize=False), sys.modules["cupy"].asarray(X)
    for _ in range(2):
        for result in session.run(fetches, {x: fed}, on_device=True):
            assert_same(result.get().reshape(2, 3), X)
            result[...] = -1
    assert_same(fed.get(), X)


@on_cupy
@pytest.mark.parametrize("jit", [False, True])
def test_a_strided_dlpack_tensor_is_read_after_the_callers_stream_has_written_it(gpu, jit):
    session, x, y = affine(gpu, jit=jit)
    cupy, wide = sys.modules["cupy"], np.arange(28, dtype="float32").reshape(4, 7)
    for wrap in (lambda array: array, Foreign):
        with cupy.cuda.Stream(non_blocking=True):
            trace = session.trace(y, {x: wrap((cupy.asarray(wide) * 2)[1:, 1::2])})
        assert_same(trace.result, expected(wide[1:, 1::2] * 2))
        assert copies(trace) == ["device to host"]


@pytest.mark.parametrize("gpu", ["cupy stand-in"], indirect=True)
def test_every_step_follows_the_callers_stream_once_a_result_has_stayed(gpu):
    """The caller's kernel may still read a dropped result, whose memory the next step takes."""
    session, x, y = affine(gpu)
    for _ in range(2):
        session.run(y, {x: X})
    session.run(y, {x: X}, on_device=True)
    mine = sys.modules["cupy"].cuda.get_current_stream()
    for _ in range(2):
        queued = mine.advance()
        session.run(y, {x: X})
        assert session.executor.resources.gpus["GPU", 0, False].compute.raw.clock[mine] >= queued


def test_nodes_on_the_cpu_read_a_gpu_feed_and_give_numpy_arrays(gpu):
    session, x, _ = affine(gpu)
    resident = session.run(x, {x: X}, on_device=True)
    with wb.Graph() as g:
        free = wb.placeholder("float32")
        with wb.device("cpu:0"):
            pinned = wb.placeholder("float32")
        y = free + pinned
    for other in (gpu.session(g), wb.Session(g, gpus=0)):
        result = other.run(y, {free: resident, pinned: resident}, on_device=True)
        assert type(result) is np.ndarray
        assert_same(result, 2 * X)


@on_cupy
@pytest.mark.parametrize(("device", "gpus"), [("gpu:0", 1), ("cpu:0", 1), ("cpu:0", 0)])
def test_a_pytorch_tensor_is_fed_to_a_node_on_any_device(gpu, device, gpus):
    with wb.Graph() as g, wb.device(device):
        x = wb.placeholder("float32", (2, 3))
        y = x + 1
    session, array = gpu.session(g, gpus=gpus), sys.modules["cupy"].asarray(X)
    for _ in range(2):
        assert_same(session.run(y, {x: LikeTorch(array)}), X + 1)
        assert_same(session.run(y, {x: LikeTorch(array, is_neg=True)}), 1 - X)


class Distant:
    """A tensor that says it is on a card, and speaks DLPack 1.0."""

    def __dlpack_device__(self):
        return 2, 0

    def __dlpack__(self, *, dl_device=None, **options):
        assert dl_device == (1, 0)  # the host
        return X.copy().__dlpack__(**options)


class OldAndDistant(Distant):
    def __dlpack__(self, stream=None):
        raise AssertionError("the host cannot read this")


def test_a_session_without_the_card_asks_the_tensors_library_for_a_copy():
    with wb.Graph() as g:
        x = wb.placeholder("float32", name="x")
        y = x + 1
    with wb.Session(g, gpus=0) as session:
        assert_same(session.run(y, {x: Distant()}), X + 1)
        with pytest.raises(wb.errors.InvalidArgumentError, match=r"'x'.*Feed a NumPy array"):
            session.run(y, {x: OldAndDistant()})


def test_a_feed_on_one_gpu_reaches_another(gpu):
    if gpu.kind == "cuda" and sys.modules["cupy"].cuda.runtime.getDeviceCount() < 2:
        pytest.skip("it needs two GPUs")
    with gpu.graph() as g:
        x = wb.placeholder("float32")
        with wb.device("gpu:1"):
            y = x + 1
    session, value = gpu.session(g, gpus=2), X
    for _ in range(3):
        value = session.run(y, {x: value}, on_device=True)
    assert_same(session.run(x, {x: value}), X + 3)


@pytest.mark.parametrize(
    ("value", "match"),
    [(X.astype("float64"), r"is float64, but needs float32.*astype"), (X.T, r"shape \(3, 2\)")],
)
def test_a_gpu_feed_that_does_not_fit_is_refused(gpu, value, match):
    session, x, y = affine(gpu)
    with gpu.graph() as g:
        constant = wb.constant(value)
    with pytest.raises(wb.errors.InvalidArgumentError, match=match) as caught:
        session.run(y, {x: gpu.session(g).run(constant, on_device=True)})
    assert caught.value.node == "x"


def test_a_dlpack_tensor_in_host_memory_is_fed():
    with wb.Graph() as g:
        x = wb.placeholder("float32")
        y = x + 1
    assert_same(wb.Session(g, gpus=0).run(y, {x: Foreign(X)}), X + 1)


def test_a_server_takes_a_gpu_feed_by_a_copy_and_keeps_no_result(server):
    with wb.Graph() as g, wb.device("gpu:0"):
        x = wb.placeholder("float32")
        y = x + 1
    with wb.Session(g, emulate=True) as local, wb.Session(g, server.target, emulate=True) as remote:
        assert_same(remote.run(y, {x: local.run(y, {x: X}, on_device=True)}), X + 2)
        with pytest.raises(wb.errors.UnimplementedError, match="Leave out on_device"):
            remote.run(y, {x: X}, on_device=True)
