"""TensorFlow's rules for OpSegment: a kernel's state lives per session and node, while in use."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import workbench as wb
from workbench.errors import FailedPreconditionError, NotFoundError
from workbench.runtime.kernel import Kernel

pytestmark = pytest.mark.conformance


def counters(dtype, count=1):
    with wb.Graph() as g:
        for i in range(count):
            wb.op(
                "AssignAdd", wb.variable(np.zeros((), dtype), name=f"v{i}"), i + 1, name=f"add{i}"
            )
    return g


def kernels_of(session):
    return session.executor.resources.state.kernels


def test_k1_kernels_are_kept_per_session_and_node():
    sessions = {dtype: wb.Session(counters(dtype, 10)) for dtype in ("float32", "int32")}
    for session in sessions.values():
        session.run([f"add{i}" for i in range(10)])
    made = {dtype: dict(kernels_of(session)) for dtype, session in sessions.items()}
    for dtype, session in sessions.items():
        for i in range(10):
            value = session.run(f"v{i}")  # by another plan
            assert (value, value.dtype) == (i + 1, dtype)
            kernel = kernels_of(session)[f"v{i}"]
            assert kernel is made[dtype][f"v{i}"] and kernel.node.name == f"v{i}"


def test_k2_a_closed_session_makes_no_kernel():
    with wb.Session(counters("float32")) as session:
        pass
    with pytest.raises(FailedPreconditionError, match="closed"):
        session.run("add0")
    assert kernels_of(session) == {}


def test_k3_an_op_that_is_not_registered():
    session = wb.Session(g := counters("float32"))
    cpu = next(iter(session.executor.resources.devices.values()))
    with pytest.raises(NotFoundError, match="Nonesuch"):
        session.executor.resources.state.kernel(g["v0"]._replace(op="Nonesuch"), (), cpu)
    assert kernels_of(session) == {}


def test_k4_kernels_live_until_the_last_release():
    session = wb.Session(counters("float32"))
    session.run("add0")
    kernel = kernels_of(session)["v0"]

    def close_meanwhile():
        session.close()
        return kernels_of(session)["v0"]

    assert session.executor.resources.while_held(close_meanwhile) is kernel
    assert kernels_of(session) == {}
    session.close()


def test_threads_that_race_to_plan_agree_on_one_kernel():
    with counters("int32") as g:
        adds = [wb.op("AssignAdd", g.tensor("v0"), 1) for _ in range(8)]
    session, together = wb.Session(g), threading.Barrier(len(adds), timeout=30)
    with ThreadPoolExecutor(len(adds)) as pool:
        list(pool.map(lambda add: (together.wait(), session.run(add)), adds))
    assert session.run("v0") == 8


def test_a_session_keeps_only_its_stateful_kernels():
    with wb.Graph() as g:
        total = wb.variable(np.float32(1), name="v") + wb.random_normal((), name="noise")
    with wb.Session(g) as session:
        session.run(total)
        assert {n: type(k) for n, k in kernels_of(session).items()} == {
            "v": Kernel,
            "noise": Kernel,
        }
    assert kernels_of(session) == {}
