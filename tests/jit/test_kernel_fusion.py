"""Which stages share a CUDA kernel, and that any such choice computes the same values."""

import os
from types import SimpleNamespace

import numpy as np
import pytest

import workbench as wb
from tests.support import cuda_host
from workbench.jit.cuda import fusion, layout
from workbench.jit.cuda.executable import Executable
from workbench.jit.cuda.render import Launch, render

SEEDS = int(os.environ.get("WORKBENCH_SEEDS", 120))
HOST = SimpleNamespace(
    RawModule=lambda code, options: cuda_host.Module(code), lib=np.lib, matmul=np.matmul
)


def lowered(function, *shapes, dtype="float32"):
    with wb.Graph() as g:
        inputs = [wb.placeholder(dtype, shape) for shape in shapes]
        results = function(*inputs)
    (code,) = wb.Session(g, gpus=0, jit=True, optimize=False).explain(results, inputs).clusters
    return fusion.CUDA.lower(code._cluster, code.shapes)


def softmax(x, axis=-1):
    e = np.exp(x - x.max(axis, keepdims=True))
    return e / e.sum(axis, keepdims=True)


def normalised(x, axis):
    centred = x - x.mean(axis, keepdims=True)
    return centred / np.sqrt((centred * centred).mean(axis, keepdims=True) + 0.1)


@pytest.mark.parametrize(
    ("function", "shape", "launches", "largest_temporary"),
    [
        (lambda x: np.tanh(x * x + 1) / 2, (1 << 24,), 1, 0),
        (softmax, (8192, 1024), 1, 0),
        (softmax, (512, 50257), 1, 0),
        (lambda x: softmax(x, 0), (512, 8192), 1, 0),
        (lambda x: normalised(x, -1), (8, 512, 768), 1, 0),
        (lambda x: normalised(x, (0, 2)), (16, 256, 64), 1, 0),
        (lambda x: normalised(x.reshape(64, 8, -1), -1), (64, 2048), 1, 0),
        (lambda x: x / np.sqrt((x * x).sum()), (4096,), 1, 0),
        (lambda x: np.sqrt((x * x + 1).sum()), (1 << 24,), 2, 2048),
        (lambda x: np.sqrt((x * x + 1).sum()), (10_000_000,), 2, 1250),
        (lambda x: [y := np.tanh(x * x + 1), y.sum()], (1 << 24,), 2, 2048),
    ],
)
def test_reductions_fuse_with_their_neighbours(function, shape, launches, largest_temporary):
    module = render(lowered(function, shape))
    sizes = [np.prod(buffer.shape) for buffer in module.arrays if buffer.kind == "temporary"]
    assert (len(module.steps), max(sizes, default=0)) == (launches, largest_temporary)


@pytest.mark.parametrize(
    ("a", "b", "is_generated"),
    [
        ((128, 128), (128, 128), True),
        ((8192, 8192), (8192, 1), True),
        ((256, 256), (256, 256), False),
        ((64, 128, 128), (128, 128), False),
    ],
)
def test_only_large_products_go_to_cublas(a, b, is_generated):
    steps = render(lowered(lambda a, b: np.tanh(a @ b + 1) * 2, a, b)).steps
    assert [isinstance(step, Launch) for step in steps] == [False] * (not is_generated) + [True]


@pytest.mark.parametrize("gpu", ["cupy stand-in"], indirect=True)
def test_a_large_constant_stays_outside_so_that_clusters_share_it(gpu):
    with gpu.graph() as g:
        x, large = wb.placeholder("float32", (600,)), wb.constant(np.ones((600, 600), "float32"))
        y = large @ x + np.arange(600, dtype="float32")
    session = gpu.session(g, jit=True)
    (code,) = session.explain(y, [x]).clusters
    assert sorted(code.shapes) == [(600,), (600, 600)]
    np.testing.assert_array_equal(session.run(y, {x: np.ones(600)}), np.arange(600, 1200))


def test_a_block_uses_whole_lines_of_a_transposed_input():
    (kernel,) = lowered(lambda x, y: np.tanh(x.T * 2 + y), (512, 2048), (2048, 512)).steps
    shared_out = layout.lay_out(kernel)
    elements = np.arange(shared_out.block * shared_out.width)
    indices = np.array(np.unravel_index(elements, kernel.columns))
    for access in kernel.accesses:
        lines = np.unique(np.dot(access.strides, indices) // 32)  # of 128 bytes
        assert len(lines) * 32 == len(elements)


def test_source_grows_in_step_with_a_long_cluster():
    def repeated(count):
        def function(x):
            for _ in range(count):
                x = softmax(x)
            return x

        return len(render(lowered(function, (256, 40_001))).kernels)

    assert repeated(200) < 4.5 * repeated(50)


def random_function(seed):
    """Views, reductions and broadcasts in any order. Integers make every result exact."""

    def function(x):
        rng, values = np.random.default_rng(seed), [x * 3 + 1]
        for _ in range(9):
            y = values[-1 - rng.integers(min(len(values), 3))]
            axes = tuple(rng.permutation(y.ndim)[: rng.integers(1, y.ndim + 1)].tolist())
            alike = [other for other in values if other.shape == y.shape]
            other, choice = alike[rng.integers(len(alike))], rng.integers(6)
            if choice == 0:
                y = y.transpose(rng.permutation(y.ndim).tolist())
            elif choice == 1:
                y = y.reshape(rng.permutation(y.shape).tolist())
            elif choice == 2:
                y = y[::-1] - other
            else:
                total = (
                    (y * other).sum(axes, keepdims=True)
                    if choice < 5
                    else y.max(axes, keepdims=True)
                )
                y = other - total * 5
            values.append(y * 7 + 2)
        return [y.sum(0) for y in values[1:-1]] + values[-1:]

    return function


def test_tiles_cover_every_element_once():
    def function(x):
        return (x.transpose(2, 1, 0)[::-1] * 3 + 1) * 2

    x = np.arange(40 * 3 * 96, dtype="int32").reshape(40, 3, 96)
    program, y = lowered(function, x.shape, dtype="int32"), np.zeros((96, 3, 40), "int32")
    assert program.steps[0].columns[-2:] == (32, 8)
    Executable(program, HOST).launch([x], [y], [])
    np.testing.assert_array_equal(y, function(x))


@pytest.mark.parametrize("batch", range(SEEDS // 120))
def test_random_views_and_reductions_agree_with_numpy(batch, monkeypatch):
    cases = []
    for seed in range(8 * batch, 8 * batch + 8):
        rng = np.random.default_rng(seed)
        x = rng.integers(-9, 9, rng.choice([2, 3, 4, 8, 12, 17], 3))
        # Small limits, so that small arrays are cut in pieces and do not fit in registers.
        monkeypatch.setattr(fusion, "_ROW_PIECE", 16 if seed % 2 else 8192)
        monkeypatch.setattr(fusion, "_DOWNWARD_PIECE", 4 if seed % 2 else 512)
        monkeypatch.setattr(layout, "_MAX_BLOCK", 32 if seed % 4 < 2 else 1024)
        monkeypatch.setattr(layout, "_MAX_HELD_WORDS", 4 if seed % 4 < 2 else 32)
        program = lowered(random_function(seed), x.shape, dtype="int64")
        cases.append((seed, x, Executable(program, HOST)))
    for seed, x, executable in cases:
        outputs, temporaries = (
            [np.empty(*spec) for spec in specs]
            for specs in (executable.outputs, executable.temporaries)
        )
        executable.launch([x], outputs, temporaries)
        actual, expected = (
            sorted((y.shape, y.tobytes()) for y in results)  # a cluster orders its own outputs
            for results in (outputs, random_function(seed)(x))
        )
        assert actual == expected, seed
