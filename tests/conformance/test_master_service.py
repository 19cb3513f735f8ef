"""The master service, over real gRPC, on two worker processes with one CPU each."""

import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from tests.support.raw_client import PATIENCE, Code, RawClient, const, math, status, variable

pytestmark = pytest.mark.conformance
A, X = [[3, 2], [-1, 0]], [[2], [2]]
TASKS = [f"/job:worker/replica:0/task:{task}/device:CPU:0" for task in (0, 1)]


@pytest.fixture
def client(cluster):
    with RawClient(cluster.target) as client:
        yield client


def test_m1_create_and_close(client):
    handle = client.create()
    assert status(client.close, "made up") == Code.ABORTED
    assert status(client.close, handle) == Code.OK


def test_m2_list_devices(client):
    listed = client.call("ListDevices")
    assert [(d.name, d.device_type) for d in listed.local_device] == [(TASKS[0], "CPU")]
    assert [(d.name, d.device_type) for d in listed.remote_device] == [(TASKS[1], "CPU")]
    listed = client.call("ListDevices", session_handle=client.create())
    assert ([d.name for d in listed.local_device], list(listed.remote_device)) == (TASKS, [])


def test_m3_reset_closes_every_session(client):
    handles = [client.create(), client.create()]
    client.call("Reset")
    assert [status(client.close, handle) for handle in handles] == [Code.ABORTED] * 2


def test_m4_extend(client):
    handle = client.create()
    assert client.extend(handle, 0, const("A", A)) == 1
    assert client.run(handle, ["A:0"]) == [A]
    assert status(client.extend, "made up", 1, const("x", X)) == Code.ABORTED
    assert client.extend(handle, 1, const("x", X, device=TASKS[1])) == 2
    assert client.run(handle, ["A:0", "x"]) == [A, X]


def test_m5_extend_cannot_repeat_a_variable(client):
    handle = client.create()
    assert client.extend(handle, 0, variable("v", [512])) == 1
    assert status(client.extend, handle, 1, variable("v", [512])) == Code.INVALID_ARGUMENT


def test_m6_extend_from_a_stale_version(client):
    handle = client.create()
    assert client.extend(handle, 0, variable("v", [512])) == 1
    assert status(client.extend, handle, 0, variable("v", [512])) == Code.ABORTED


def test_m7_one_of_many_concurrent_extends_wins(client):
    handle, together = client.create(), threading.Barrier(100)

    def extend(number):
        together.wait(PATIENCE)
        return status(client.extend, handle, 0, const(f"c{number}", number))

    with ThreadPoolExecutor(100) as threads:
        codes = list(threads.map(extend, range(100)))
    assert Counter(codes) == {Code.OK: 1, Code.ABORTED: 99}
    winner = codes.index(Code.OK)
    assert client.run(handle, [f"c{winner}"]) == [winner]
    assert status(client.run, handle, [f"c{(winner + 1) % 100}"]) == Code.NOT_FOUND


def test_m8_steps_go_on_during_an_extend(client):
    handle = client.create(const("A", A))
    together, extended = threading.Barrier(3), threading.Event()

    def fetch(names):
        """The outcomes before, during and after the extend."""
        before, during = status(client.run, handle, names), set()
        together.wait(PATIENCE)
        while not extended.is_set():
            during.add(status(client.run, handle, names))
        return before, during, client.run(handle, names)

    with ThreadPoolExecutor(2) as threads:
        old, both = threads.submit(fetch, ["A:0"]), threads.submit(fetch, ["A:0", "B:0"])
        together.wait(PATIENCE)
        try:
            client.extend(handle, 0, const("B", X, device=TASKS[1]))
        finally:
            extended.set()
    before, during, after = old.result()
    assert (before, during - {Code.OK}, after) == (Code.OK, set(), [A])
    before, during, after = both.result()
    assert (before, during - {Code.OK, Code.NOT_FOUND}, after) == (Code.NOT_FOUND, set(), [A, X])


@pytest.mark.parametrize("device", ["", TASKS[1]], ids=["one task", "across tasks"])
def test_m9_eigenproblem(client, rng, device):
    handle = client.create(
        const("A", A, device=TASKS[0]),
        const("x", [[0], [0]]),
        math("y", "MatMul", "A", "x", device=device),
    )
    x = rng.random((2, 1), np.float32)
    x /= np.linalg.norm(x)
    for _ in range(1000):
        y = np.float32(client.run(handle, ["y:0"], {"x": x})[0])
        eigenvalue, following = y[0, 0] / x[0, 0], y / np.linalg.norm(y)
        if np.linalg.norm(following - x) < 1e-10:
            break
        x = following
    else:
        pytest.fail("The iteration did not settle.")
    assert eigenvalue == pytest.approx(2, abs=0.01)
