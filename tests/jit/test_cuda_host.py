"""The host shim runs correct CUDA as a card would, and catches each fault that it claims to."""

import locale

import numpy as np
import pytest

from tests.support import cuda_host
from tests.support.nvrtc import compile_cuda

ENCODING = locale.getencoding()  # before any test has run
ALL = "0xffffffff"
CORRECT = {
    "out[i] = x[i] + gridDim.x;": lambda x: x + 2,
    "s[t] = x[i]; __syncthreads(); out[i] = s[63 - t];": lambda x: x.reshape(2, 64)[:, ::-1],
    "out[i] = x[i]; __syncthreads(); int y = out[i ^ 63]; __syncthreads(); out[i] = y;": (
        lambda x: x.reshape(2, 64)[:, ::-1]
    ),
    f"int y = x[i]; for (int n = 16; n; n /= 2) y += __shfl_xor_sync({ALL}, y, n); out[i] = y;": (
        lambda x: x.reshape(4, 32).sum(1).repeat(32)
    ),
    f"out[i] = __shfl_down_sync({ALL}, x[i], 3, 8);": (
        lambda x: x.reshape(16, 8)[:, [3, 4, 5, 6, 7, 5, 6, 7]]
    ),
    f"out[i] = __shfl_up_sync({ALL}, double(x[i]), 1, 4);": (
        lambda x: x.reshape(32, 4)[:, [0, 0, 1, 2]]
    ),
    "out[i] = __shfl_sync(0xffffu << (t & 16), x[i], 5, 16);": lambda x: x[5::16].repeat(16),
    "if (i < 32) ((int4 *)out)[i] = ((const int4 *)x)[i];": lambda x: x,
    "out[0] = 1;": lambda x: np.arange(128) == 0,
    "atomicAdd(out, x[i]);": lambda x: (np.arange(128) == 0) * x.sum(),
}
FAULTY = {
    "out[i] = x[i + 1];": r"a load out of bounds, in thread \(63, 0, 0\) of block \(1, 0, 0\)",
    "out[i - 1] = 0;": "a store out of bounds",
    "((int *)x)[i] = 0;": "pointer to const",
    "s[t + 1] = 0;": "index out of bounds",
    "if (!i) *(int4 *)out = *(const int4 *)(x + 2);": "misaligned",
    "if (!i) *(int4 *)(out + 1) = *(const int4 *)x;": "misaligned",
    "s[t] = x[i]; out[i] = s[t / 2];": "race: a load",
    "s[t] = 1; __syncthreads(); out[i] = s[0]; if (t == 63) s[0] = 2;": "race: a store",
    "if (i < 64) out[t] = 1; __syncthreads(); if (i >= 64) out[i] = out[t];": "race: a load",
    "out[t] = i;": "race: two threads",
    "if (i < 64) s[t] = 1; __syncthreads(); out[i] = s[t];": "unwritten shared memory",
    "if (t) __syncthreads();": "never reach",
    f"if (t) out[i] = __shfl_xor_sync({ALL}, t, 1);": "takes no part",
    "out[i] = __shfl_xor_sync(1, t, 1);": "mask lacks",
    "out[i] = i * 20000000;": "signed overflow",
    "out[i] = 1 / i;": "division by zero",
    "out[i] = 1u << i;": "shift",
}


def source(body):
    return f"""extern "C" __global__ void run(const int *x, int *out) {{
        __shared__ int s[64];
        int t = threadIdx.x, i = blockIdx.x * blockDim.x + t;
        {body}
    }}"""


def run(body, x, grid=(2,), block=(64,)):
    cuda_host.prepare(map(source, [*CORRECT, *FAULTY]))
    out = np.zeros(128, "int32")
    cuda_host.Module(source(body)).get_function("run")(grid, block, (x, out))
    return out


pytestmark = pytest.mark.xdist_group("cuda")


@pytest.mark.parametrize("body", CORRECT)
def test_correct_kernels_give_their_values(body, rng):
    x = rng.integers(-99, 99, 128, "int32")
    np.testing.assert_array_equal(run(body, x), CORRECT[body](x).ravel())


@pytest.mark.parametrize("body", FAULTY)
def test_faults_are_caught_and_the_next_launch_works(body):
    x = np.arange(128, dtype="int32")
    with pytest.raises(cuda_host.Fault, match=FAULTY[body]):
        run(body, x)
    np.testing.assert_array_equal(run(next(iter(CORRECT)), x), x + 2)


@pytest.mark.parametrize(
    ("grid", "block"), [((0,), (1,)), ((1, 65536), (1,)), ((1,), (1025,)), ((1,), (64, 32))]
)
def test_launches_that_a_card_refuses_are_refused(grid, block):
    with pytest.raises(cuda_host.Fault, match=r"must be from 1|too many threads"):
        run(next(iter(CORRECT)), np.zeros(128, "int32"), grid, block)


def test_nvrtc_refuses_what_is_not_cuda():
    with pytest.raises(SyntaxError, match="shim_lane"):
        compile_cuda(source("out[i] = shim_lane();"))


def test_nvrtc_leaves_the_locale_alone():
    compile_cuda(source("out[i] = x[i];"))
    assert locale.getencoding() == ENCODING
