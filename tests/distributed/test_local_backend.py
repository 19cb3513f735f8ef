"""The backend of one task: variables that sessions share, and steps that are told to stop."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import workbench as wb
from tests.support.long_steps import PATIENCE, endless, in_background, wait_until
from workbench import errors
from workbench.distributed.backend import LocalBackend, SessionOptions
from workbench.passes.lowering import Request
from workbench.runtime.stop import Stop

SHARED = SessionOptions(share_variables=True, cpus=2)


@pytest.fixture
def backend():
    backend = LocalBackend(gpus=0)
    yield backend
    backend.close()


def fetch(session, name, **options):
    return session.run(Request((), (name,), ()), [], **options).values[0]


def counter(name="v", dtype="int32", device=None, **naming):
    """As TensorFlow's client makes it: with no value until "set" has run."""
    with wb.Graph() as g, wb.device(device):
        v = wb.op("VariableV2", name=name, dtype=dtype, shape=(), **naming)
        wb.op("Assign", v, wb.constant(10, dtype), name="set")
        wb.op("AssignAdd", v, wb.constant(1, dtype), name="add")
    return g


def test_a_shared_variable_outlives_its_session(backend):
    first = backend.open(counter(), SHARED)
    fetch(first, "set")
    first.close()
    assert fetch(backend.open(counter(), SHARED), "add") == 11
    assert fetch(backend.open(counter("other", shared_name="v"), SHARED), "add") == 12


@pytest.mark.parametrize(
    ("graph", "options"),
    [
        (counter(), SessionOptions()),
        (counter(container="elsewhere"), SHARED),
        (counter(shared_name="w"), SHARED),
    ],
    ids=["isolated", "another container", "another name"],
)
def test_what_does_not_share(backend, graph, options):
    fetch(first := backend.open(counter(), SHARED), "set")
    second = backend.open(graph, options)
    with pytest.raises(errors.FailedPreconditionError, match="no value yet"):
        fetch(second, "v")
    fetch(second, "set")
    assert (fetch(second, "add"), fetch(first, "v")) == (11, 10)


def test_sessions_that_add_at_once_lose_nothing(backend):
    sessions = [backend.open(counter(), SHARED) for _ in range(4)]
    fetch(sessions[0], "set")
    with ThreadPoolExecutor(4) as pool:
        sums = list(pool.map(lambda session: fetch(session, "add"), sessions * 100))
    assert sorted(sums) == list(range(11, 411))


def test_a_shared_variable_keeps_its_type_and_its_device(backend):
    fetch(backend.open(counter(device="cpu:1"), SHARED), "set")
    with pytest.raises(errors.InvalidArgumentError, match=r"float32.*int32.*shared_name"):
        fetch(backend.open(counter(dtype="float32"), SHARED), "set")
    with pytest.raises(errors.FailedPreconditionError, match=r"lives on .*CPU:1"):
        fetch(backend.open(counter(), SHARED._replace(cpus=1)), "v")
    follower = backend.open(counter(), SHARED)
    assert fetch(follower, "add") == 11
    assert follower.explain(Request((), ("add",), ())).placement["v"].device.endswith("CPU:1")
    assert list(follower.memory().values()) == [0, 4]


@pytest.mark.parametrize(("named", "wiped"), [([], {""}), (["a"], {"a"}), (["a", "b"], {"a", "b"})])
def test_a_wipe_takes_the_named_containers_or_the_default_one(backend, named, wiped):
    graphs = {container: counter(container=container) for container in ("", "a", "b")}
    for graph in graphs.values():
        fetch(backend.open(graph, SHARED), "set")
    backend.wipe(named)
    for container, graph in graphs.items():
        left = backend.open(graph, SHARED).variable_values()
        assert left == ({} if container in wiped else {"v": 10})


@pytest.mark.parametrize("name", ["v", "set", "add"])
def test_a_step_planned_before_a_wipe_cannot_bring_the_variable_back(backend, name):
    session = backend.open(counter(), SHARED)
    fetch(session, "set"), fetch(session, name)
    backend.wipe([])
    with pytest.raises(errors.AbortedError, match="Reset has wiped variable 'v'"):
        fetch(session, name)
    assert backend.open(counter(), SHARED).variable_values() == {}


def test_a_sessions_reset_leaves_shared_variables_alone(backend):
    session = backend.open(counter(), SHARED)
    fetch(session, "set")
    session.reset()
    assert fetch(session, "add") == 11


@pytest.mark.parametrize("device", ["cpu:0", "cpu:1", "gpu:0"])
def test_a_cancelled_step_ends_and_its_session_goes_on(backend, device):
    with wb.Graph() as g, wb.device(device):
        endless()
    for node in g:
        if node.op in ("VariableV2", "Assign"):  # on the GPU, a look would queue behind the step
            g.place(node, "cpu:0")
    session, stop = backend.open(g, SessionOptions(cpus=2, emulate=True, gpus=1)), Stop()
    step = in_background(fetch, session, "endless", stop=stop)
    wait_until(lambda: fetch(session, "endless/begun"))
    stop.cancel()
    assert isinstance(step.exception(PATIENCE), errors.CancelledError)
    assert fetch(session, "endless/begun") == 0  # its write is undone


@pytest.mark.parametrize("traced", [False, True])
def test_a_step_ends_at_its_deadline(backend, traced):
    with wb.Graph() as g:
        endless()
    session = backend.open(g, SessionOptions())
    session.prepare(Request((), ("endless",), ()))
    step = in_background(fetch, session, "endless", traced=traced, stop=Stop(0.2))
    assert isinstance(step.exception(PATIENCE), errors.DeadlineExceededError)


def test_a_step_that_is_stopped_before_it_starts_writes_nothing(backend):
    session, stop = backend.open(counter(), SessionOptions()), Stop()
    fetch(session, "set")
    stop.cancel()
    with pytest.raises(errors.CancelledError):
        fetch(session, "add", stop=stop)
    assert fetch(session, "v") == 10


def test_closing_the_backend_closes_its_sessions_and_takes_no_more(backend):
    session, request = backend.open(counter(), SHARED), Request((), ("set",), ())
    fetch(session, "set")
    backend.close()
    for call in (
        lambda: session.run(request, []),
        lambda: session.prepare(request),
        lambda: session.explain(request),
        lambda: session.set_jit(True),
        lambda: session.set_variables({"v": np.int32(1)}),
        session.variable_values,
        session.memory,
        session.reset,
    ):
        with pytest.raises(errors.FailedPreconditionError, match="closed"):
            call()
    with pytest.raises(errors.UnavailableError, match="shutting down"):
        backend.open(counter(), SHARED)


def test_placement_warnings_are_kept_for_the_client(backend, recwarn):
    session = backend.open(counter(device="gpu:0"), SessionOptions())
    fetch(session, "set")
    (warning,) = session.take_warnings()
    assert "GPU" in warning
    assert (session.take_warnings(), list(recwarn)) == ([], [])
