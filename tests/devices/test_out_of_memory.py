"""A step that runs out of memory says where it went, and leaves the session as it was."""

import gc
import re

import numpy as np
import pytest

import workbench as wb
from tests.support import strict_cuda, strict_cupy
from workbench.errors import ResourceExhaustedError
from workbench.ir.node import Node
from workbench.runtime.failures import blame

stand_in_only = pytest.mark.parametrize("gpu", ["cupy stand-in"], indirect=True)


def leave_one_megabyte(monkeypatch):
    gc.collect()
    monkeypatch.setattr(strict_cupy, "limit_bytes", strict_cuda.in_use[0] + 1_000_000)


def listed(error):
    return re.findall(r"B  '(\w+)(?::0)?': ", str(error))


@pytest.mark.parametrize("warm", [False, True])
def test_the_error_names_the_node_and_the_largest_live_tensors(target, warm):
    with target.graph() as g:
        x, size = wb.placeholder("float32", (None,), name="x"), wb.placeholder("int64", (2,))
        weights = wb.variable(np.ones(3000, "float32"), name="weights")
        dead = wb.op("Tile", x, [9], name="dead")
        kept = wb.op("Tile", x + np.sum(dead) * 0, [4], name="kept")
        huge = wb.op("Fill", size, np.sum(kept), name="huge")
        y = np.sum(huge) + np.sum(kept * np.max(huge)) + np.sum(weights)
    session, ones = target.session(g, optimize=False), np.ones(1000, "float32")
    for _ in range(2 * warm):
        session.run(y, {x: ones, size: [1, 1]})
    with pytest.raises(ResourceExhaustedError, match="Fill 'huge' failed on") as caught:
        session.run(y, {x: ones, size: [2**28, 2**28]})
    assert caught.value.node == "huge"
    assert listed(caught.value)[:2] == ["kept", "weights"] and "dead" not in listed(caught.value)
    assert "float32 (4000,)" in caught.value.message
    assert session.run(y, {x: ones, size: [1, 1]}) == pytest.approx(4000 + 4000**2 + 3000)


@stand_in_only
@pytest.mark.parametrize("jit", [False, True])
def test_an_error_that_is_kept_holds_no_device_memory(gpu, monkeypatch, jit):
    with gpu.graph() as g:
        x = wb.placeholder("float32", (None,), name="x")
        parts = [np.cumsum(x * n + 1 + x + x) for n in range(4)]
        y = np.sum(np.concatenate(parts))
    session = gpu.session(g, jit=jit)
    leave_one_megabyte(monkeypatch)
    with pytest.raises(ResourceExhaustedError, match="largest live tensors on GPU:0") as caught:
        session.run(y, {x: np.zeros(40_000, "float32")})
    assert session.run(y, {x: np.zeros(20_000, "float32")}) == pytest.approx(2 * 20_000 * 20_001)
    assert caught.value.__traceback__ is not None


@stand_in_only
@pytest.mark.parametrize(
    "make", [wb.constant, wb.variable, lambda _, name: wb.placeholder("float64", name=name)]
)
def test_a_value_too_large_to_upload_is_named(gpu, monkeypatch, make):
    large = np.ones(200_000)
    with gpu.graph() as g:
        value, scale = make(large, name="large"), wb.placeholder("float64")
        y, small = value * scale, scale + 1
    session = gpu.session(g)
    leave_one_megabyte(monkeypatch)
    with pytest.raises(ResourceExhaustedError, match="'large"):
        session.run(y, {scale: 2} | ({value: large} if value.node.op == "Placeholder" else {}))
    assert session.run(small, {scale: 2}) == 3


@pytest.mark.parametrize(
    "status",
    [
        "cudaErrorMemoryAllocation: out of memory",
        "CUDA_ERROR_OUT_OF_MEMORY",
        "CUBLAS_STATUS_ALLOC_FAILED",
    ],
)
def test_the_drivers_and_the_libraries_own_failures_count_too(status):
    assert type(blame(Node("y", "MatMul"), RuntimeError(status), {})) is ResourceExhaustedError
