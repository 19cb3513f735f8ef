import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import workbench as wb
from workbench.devices.discovery import make_devices
from workbench.errors import NotFoundError
from workbench.runtime.kernel import Kernel
from workbench.runtime.kernel_cache import KERNELS, KernelCache

pytestmark = pytest.mark.conformance
(CPU,) = make_devices(1, 0, False)


def mul(name, dtype, op="Mul"):
    with wb.Graph() as g:
        x = wb.placeholder(dtype, name="x")
        node = wb.op("Mul", x, x, name=name).node._replace(op=op)
    return lambda: Kernel(node, g["x"].outputs * 2, CPU)


def fail():
    raise LookupError("the factory was called")


def test_k1_kernels_are_kept_per_session_and_node():
    cache, dtypes = KernelCache(), {"A": "float32", "B": "int32"}
    made = {}
    for session, dtype in dtypes.items():
        cache.add_hold(session)
        for name in (f"op{i}" for i in range(10)):
            made[session, name] = cache.find_or_create(session, name, mul(name, dtype))
    for (session, name), first in made.items():
        kernel, dtype = cache.find_or_create(session, name, fail), np.dtype(dtypes[session])
        assert kernel is first
        assert (kernel.node.name, kernel.node.op) == (name, "Mul")
        assert (kernel.input_dtypes, kernel.output_dtypes) == ((dtype, dtype), (dtype,))


def test_k2_a_session_that_nobody_holds():
    with pytest.raises(NotFoundError):
        KernelCache().find_or_create("A", "op", mul("op", "float32"))


def test_k3_an_op_that_is_not_registered():
    cache = KernelCache()
    cache.add_hold("A")
    with pytest.raises(NotFoundError, match="Nonesuch"):
        cache.find_or_create("A", "op", mul("op", "float32", op="Nonesuch"))
    assert cache.kernels("A") == {}


def test_k4_kernels_live_until_the_last_release():
    cache = KernelCache()
    cache.remove_hold("never held")
    cache.add_hold("A")
    cache.add_hold("A")
    kernel = cache.find_or_create("A", "op", mul("op", "float32"))
    cache.remove_hold("A")
    assert cache.find_or_create("A", "op", fail) is kernel
    cache.remove_hold("A")
    with pytest.raises(NotFoundError):
        cache.find_or_create("A", "op", fail)


def test_racing_factories_run_outside_the_lock_and_agree():
    cache, both_inside = KernelCache(), threading.Barrier(2, timeout=30)
    cache.add_hold("A")

    def create():
        both_inside.wait()
        return mul("op", "float32")()

    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(lambda _: cache.find_or_create("A", "op", create), range(2))
    assert first is second


def test_a_session_keeps_only_its_stateful_kernels_there():
    with wb.Graph() as g:
        total = wb.variable(np.float32(1), name="v") + wb.random_normal((), name="noise")
    with wb.Session(g) as session:
        session.run(total)
        handle = session.executor.resources.state.handle
        assert KERNELS.kernels(handle).keys() == {"v", "noise"}
    with pytest.raises(NotFoundError):
        KERNELS.kernels(handle)
