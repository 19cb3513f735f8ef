"""What NVIDIA's compiler makes of the generated CUDA, and indices past 32 bits."""

import contextlib
import math
import mmap
import os
import re

import numpy as np
import pytest

import workbench as wb
from tests.support import cuda_host
from tests.support.arrays import assert_same
from tests.support.cuda_tools import kernel_names
from tests.support.nvrtc import check_cubins, compile_cuda
from tests.support.random_graphs import random_graph
from workbench.jit.cuda.render import OPTIONS

SEEDS = int(os.environ.get("WORKBENCH_SEEDS", 120))


def source_of(function, *shapes, dtype="float32"):
    with wb.Graph() as g:
        inputs = [wb.placeholder(dtype, shape) for shape in shapes]
        y = function(*inputs)
    (cluster,) = wb.Session(g, gpus=0, jit=True).explain(y, inputs).clusters
    return cluster.cuda


def gelu(x):
    return 0.5 * x * (1 + np.tanh(0.7978845608 * (x + 0.044715 * x**3)))


def softmax(x, axis=-1):
    e = np.exp(x - x.max(axis, keepdims=True))
    return e / e.sum(axis, keepdims=True)


def layer_norm(x, scale, shift):
    centred = x - x.mean(-1, keepdims=True)
    return centred / np.sqrt((centred * centred).mean(-1, keepdims=True) + 1e-5) * scale + shift


WORKLOADS = {
    "gelu": (gelu, (1 << 24,)),
    "softmax": (softmax, (4096, 1024)),
    "softmax of long rows": (softmax, (1024, 32768)),
    "layer norm": (layer_norm, (8192, 768), (768,), (768,)),
    "norm": (lambda x, y: np.sqrt(((x - y) * (x - y)).sum()), (1 << 24,), (1 << 24,)),
    "product by a vector": (lambda a, x: np.tanh(a @ x * 2 + 1), (4096, 4096), (4096, 1)),
}


@pytest.mark.parametrize("name", WORKLOADS)
def test_common_kernels_load_16_bytes_at_once_and_stay_in_float32_and_in_registers(name):
    compiled = compile_cuda(source_of(*WORKLOADS[name]), OPTIONS)
    loads = re.findall(r"ld\.global\S*", compiled.ptx)
    assert loads and all(load.endswith((".v4.f32", ".v4.b32")) for load in loads)
    assert ".f64" not in compiled.ptx
    assert {(used["stack"], used["spilled"]) for used in compiled.resources().values()} == {(0, 0)}


@pytest.mark.parametrize("arch", ["sm_50", "sm_70", "sm_90"])
def test_the_source_compiles_as_it_is_for_old_and_new_cards(arch):
    source = source_of(lambda x: softmax(np.sin(x)).sum(0).astype("int64") // 3, (300, 1000))
    assert set(compile_cuda(source, OPTIONS, arch).resources()) == set(kernel_names(source))


def test_every_kernel_of_the_random_graphs_compiles_to_a_cubin():
    sources = []
    for seed in range(SEEDS):
        case = random_graph(seed, devices=(None, None, "cpu:0", "cpu:1", "gpu:0"))
        with wb.Session(case.graph, cpus=2, emulate=True, jit=True) as session:
            if any(None in tensor.shape for tensor in case.feeds):
                with contextlib.suppress(wb.errors.InvalidArgumentError):
                    session.run(case.fetches, case.feeds)  # which settles the shapes
            sources += [code.cuda for code in session.explain(case.fetches, case.feeds).clusters]
    sources = [source for source in sources if kernel_names(source)]
    assert len(sources) > SEEDS / 2
    check_cubins(sources, OPTIONS)


def untouched(shape):
    """Zeros that take no memory until they are written."""
    return np.frombuffer(mmap.mmap(-1, math.prod(shape), mmap.MAP_PRIVATE), "uint8").reshape(shape)


@pytest.mark.parametrize(
    ("function", "shape", "rows"),
    [
        (lambda x: (x * 3 + 1) * x + 2, (2**32 + 5,), 5),
        (lambda x: (x * 3 + 1) * x + 2, (2**31 - 3,), 5),
        (lambda x: (x - x.min(1, keepdims=True)) * 3 + 1, (2**24 + 1, 257), 1),
    ],
)
def test_the_last_blocks_of_an_enormous_launch_reach_the_last_elements(function, shape, rows, rng):
    source = source_of(function, shape, dtype="uint8")
    (name,), (launch,) = kernel_names(source), re.findall(r"<<<(\d+), (\d+)>>>", source)
    blocks, threads = map(int, launch)
    x, y = untouched(shape), untouched(shape)
    x[-rows:] = rng.integers(1, 255, x[-rows:].shape)
    kernel = cuda_host.Module(source).get_function(name)
    kernel((blocks,), (threads,), (x, y), first_block=max(blocks - 2, 0))
    assert_same(y[-rows:], function(x[-rows:]))
    assert not y[:rows].any()


def test_a_few_elements_of_an_enormous_array_are_found(rng):
    def function(x):
        return x[:: -(2**27 + 1)] * 3 + x[7 :: 2**27 + 1] + 1

    x = untouched((2**32 + 2**20,))
    x[:: -(2**27 + 1)], x[7 :: 2**27 + 1] = rng.integers(1, 255, (2, 33))
    source, y = source_of(function, x.shape, dtype="uint8"), np.zeros(33, "uint8")
    blocks, threads = map(int, re.search(r"<<<(\d+), (\d+)>>>", source).groups())
    cuda_host.Module(source).get_function(*kernel_names(source))((blocks,), (threads,), (x, y))
    assert_same(y, function(x))
