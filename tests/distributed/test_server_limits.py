"""Sizes, counts, deadlines and idle time: what keeps one client from taking a server."""

from contextlib import ExitStack, closing
from types import SimpleNamespace

import grpc
import numpy as np
import pytest

from tests.support.long_steps import wait_until
from tests.support.raw_client import (
    PATIENCE,
    Code,
    RawClient,
    const,
    math,
    placeholder,
    refusal,
    status,
    tensor,
    variable,
)
from workbench.distributed import sessions
from workbench.distributed.backend import LocalBackend
from workbench.distributed.limits import Limits
from workbench.distributed.server import Server
from workbench.formats.wire.master_pb2 import CreateSessionRequest, RunStepRequest

NEGATE = placeholder("x"), math("y", "Neg", "x")
# Tens of seconds in all, and a few hundredths for each op. Only its very end sets the variable.
LONG = (
    placeholder("m0"),
    *(math(f"m{i + 1}", "MatMul", f"m{i}", "m0") for i in range(1000)),
    variable("reached", [1000, 1000]),
    math("end", "Assign", "reached", "m1000"),
)
ZEROS = tensor(np.zeros((1000, 1000)))
LONG_STEP = {"target": ["end"], "feed": [{"name": "m0", "tensor": ZEROS}]}


@pytest.fixture
def start():
    with ExitStack() as stack:

        def start(**limits):
            backend = stack.enter_context(closing(LocalBackend(gpus=0)))
            server = stack.enter_context(Server(backend, limits=Limits(**limits)))
            return server, stack.enter_context(RawClient(server.target))

        yield start


def is_stepping(server, handle):
    return bool(server.master.sessions._open[handle]._running)


def test_a_message_of_64_mib_passes_by_default(server):
    with RawClient(server.target) as client:
        response = client.step(client.create(*NEGATE), ["y"], {"x": np.ones(2**24, "float32")})
    assert response.tensor[0].tensor.tensor_content == np.float32(-1).tobytes() * 2**24


def test_requests_and_results_over_the_size_limit(start):
    _, client = start(message_bytes=2**20)
    handle = client.create(*NEGATE, placeholder("row"), math("outer", "Mul", "x", "row"))
    large = np.zeros(2**18 + 1)
    assert status(client.run, handle, ["y"], {"x": large}) == Code.RESOURCE_EXHAUSTED
    request = RunStepRequest(session_handle=handle, fetch=["y" * 2**21]).SerializeToString()
    squeezed = status(client.method("RunStep"), request, compression=grpc.Compression.Gzip)
    assert squeezed == Code.RESOURCE_EXHAUSTED
    halves = const("a", 1, shape=[2**17]), const("b", 1, shape=[2**17 + 1])
    assert status(client.extend, handle, 0, *halves) == Code.RESOURCE_EXHAUSTED

    error = refusal(client.run, handle, ["outer"], {"x": np.ones((600, 1)), "row": np.ones(600)})
    assert error.code() == Code.RESOURCE_EXHAUSTED and "--max-message-mib" in error.details()
    assert len(client.run(handle, ["y"], {"x": large[:-100]})[0]) == len(large) - 100


def test_sessions_and_callables_are_counted(start):
    _, client = start(sessions=2, callables=1)
    first, session = client.create(), {"session_handle": client.create(*NEGATE)}
    assert status(client.create) == Code.RESOURCE_EXHAUSTED
    client.close(first)
    assert status(client.create) == Code.OK

    making = {**session, "options": {"feed": ["x"], "fetch": ["y"]}}
    made = client.call("MakeCallable", **making).handle
    assert status(client.call, "MakeCallable", **making) == Code.RESOURCE_EXHAUSTED
    client.call("ReleaseCallable", **session, handle=made)
    assert client.call("MakeCallable", **making).handle != made


@pytest.mark.parametrize("way", ["deadline", "run option", "config", "hang-up"])
def test_a_step_is_stopped_and_its_session_goes_on(start, way):
    server, client = start()
    handle = client.create(*LONG, *NEGATE, operation_timeout_in_ms=200 * (way == "config"))
    step = {"session_handle": handle, **LONG_STEP}
    if way == "hang-up":
        call = client.start("RunStep", **step)
        wait_until(lambda: is_stepping(server, handle))
        call.cancel()
    else:
        limit = {"deadline": {"timeout": 0.3}, "run option": {"options": {"timeout_in_ms": 200}}}
        assert status(client.call, "RunStep", **step, **limit.get(way, {})) == (
            Code.DEADLINE_EXCEEDED
        )
    wait_until(lambda: not is_stepping(server, handle))
    longer = {"options": {"timeout_in_ms": PATIENCE * 1000}}  # it overrides the config's
    assert status(client.run, handle, ["reached"], **longer) == Code.FAILED_PRECONDITION
    assert client.run(handle, ["y"], {"x": 1}, **longer) == [-1]


def test_closing_the_server_ends_a_step_under_way(start):
    server, client = start()
    handle = client.create(*LONG)
    call = client.start("RunStep", session_handle=handle, **LONG_STEP)
    wait_until(lambda: is_stepping(server, handle))
    server.close()
    assert call.code() == Code.UNAVAILABLE
    assert status(client.create) == Code.UNAVAILABLE


def test_only_an_idle_session_expires(start, monkeypatch):
    now = 0.0
    monkeypatch.setattr(sessions, "monotonic", lambda: now)
    server, client = start(idle_seconds=0.1)
    idle, used, busy = client.create(), client.create(*NEGATE), client.create(*LONG)
    call = client.start("RunStep", session_handle=busy, **LONG_STEP)
    wait_until(lambda: is_stepping(server, busy))
    now = 0.08
    client.run(used, ["y"], {"x": 1})
    now = 0.16
    wait_until(lambda: len(server.sessions()) < 3)
    assert [(s.handle, s.number, s.steps) for s in server.sessions()] == [
        (used, 2, 1),
        (busy, 3, 0),
    ]
    error = refusal(client.close, idle)
    assert error.code() == Code.ABORTED and "idle for 0.1 s" in error.details()
    call.cancel()


def test_a_session_whose_client_gave_up_is_not_kept(start):
    server, _ = start()
    server.master.create_session(CreateSessionRequest(), SimpleNamespace(is_active=lambda: False))
    assert server.sessions() == ()
