import _thread
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import workbench as wb
from workbench import errors
from workbench.ir.registry import OPS, OpDef, like_input

pytestmark = pytest.mark.usefixtures("where")


@pytest.fixture
def hook(monkeypatch):
    """Makes a node that passes its input on, after calling a function from inside its kernel."""

    calls = []  # a node has only an index, since a function could not be sent to a server

    def kernel(at):
        return lambda x: (calls[at.attrs["_call"]](), x)[1]

    def make(x, call, **options):
        calls.append(call)
        return wb.op("Hook", x, _call=len(calls) - 1, **options)

    op = OpDef("Hook", "", "x:T", like_input, kernel, result="view", state=lambda _: None)
    monkeypatch.setitem(OPS, "Hook", op)
    return make


def test_a_failing_kernel_names_its_node_inputs_and_line(target):
    with target.graph() as g:
        a, b = wb.placeholder("float32", name="a"), wb.placeholder("float32", name="b")
        y = -wb.op("AddV2", a, b, name="total")
    session = target.session(g)
    for run in (session.run, session.run, session.trace):
        with pytest.raises(errors.InvalidArgumentError) as caught:
            run(y, {a: [1, 2], b: [1, 2, 3]})
        assert caught.value.node == "total"
        assert "float32 (3,)" in str(caught.value) and __file__ in str(caught.value)
        assert session.run(y, {a: 1, b: 2}) == -3


@pytest.mark.parametrize(
    ("raised", "seen"),
    [
        (MemoryError, errors.ResourceExhaustedError),
        (RuntimeError, errors.InternalError),
        (KeyboardInterrupt, KeyboardInterrupt),
    ],
)
@pytest.mark.parametrize("position", range(4))
def test_a_failure_anywhere_ends_the_step(position, raised, seen, other, hook, where):
    if raised is KeyboardInterrupt and where == "remote":
        pytest.skip("Ctrl+C lands in the client, as the next tests have it, and in no kernel")
    failures = [raised]

    def fail_once():
        if failures:
            raise failures.pop()

    with wb.Graph() as g:
        y, v = wb.constant(1.0), wb.variable(0.0)
        for i, device in enumerate(["cpu:0", other.device] * 2):
            with wb.device(device):
                y = hook(y + 1, fail_once if i == position else int)
        write = wb.assign(v, y)
    session = other.session(g)
    with pytest.raises(seen):
        session.run([], targets=write)
    assert [session.run(v), session.run(write)] == [0, 5]


def test_ctrl_c_while_the_host_waits_for_a_device(other, hook):
    interrupted, first = threading.Event(), [True]

    def interrupt():
        if first and first.pop():
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
            assert interrupted.wait(30)

    def on_signal(*_):
        interrupted.set()
        raise KeyboardInterrupt

    with other.graph() as g:
        y = -hook(wb.constant(1.0), interrupt)
    session, usual = other.session(g), signal.signal(signal.SIGINT, on_signal)
    try:
        with pytest.raises(KeyboardInterrupt):
            session.run(y)
    finally:
        signal.signal(signal.SIGINT, usual)
    assert session.run(y) == -1


def test_interrupts_at_random_moments_leave_the_session_whole(other, rng, usual_interrupts):
    with wb.Graph() as g:
        v = wb.variable(np.zeros(1000))
        with wb.device(other.device):
            more = v + 1
        step = wb.assign(v, more)
    session = other.session(g)
    session.run(step)
    for delay in rng.uniform(0, 0.003, 30):
        go = threading.Lock()
        go.acquire()
        timer = threading.Timer(delay, lambda go=go: (go.acquire(), _thread.interrupt_main()))
        timer.start()
        with pytest.raises(KeyboardInterrupt):
            go.release()
            while True:
                session.run(step)
        timer.join()
        before = session.run(v)
        assert np.ptp(before) == 0 and np.array_equal(session.run(step), before + 1)


def test_partitions_run_at_the_same_time(other, hook):
    meeting = threading.Barrier(2, timeout=30)
    with wb.Graph() as g:
        with wb.device(other.device):
            there = hook(wb.constant(1.0), meeting.wait)
        waits = -there  # made first, but the host must not block on it before its own work
        here = hook(wb.constant(2.0), meeting.wait)
    assert other.session(g).run([waits, here]) == [-1, 2]


def test_a_running_step_survives_a_close_and_then_the_threads_end(other, hook):
    before = set(threading.enumerate())
    with other.graph() as g:
        v = wb.variable(1.0)
        y = wb.assign(v, hook(v, lambda: session.close()) + 1)
    session = other.session(g)
    assert session.run(y) == 2
    for thread in set(threading.enumerate()) - before:
        if not thread.name.startswith("workbench-rpc"):  # those are the server's own
            thread.join(30)
            assert not thread.is_alive()


def test_a_write_is_not_lost_if_its_variable_moves_under_it(other, hook):
    def move():
        g.place("v", other.device)
        assert session.run(v) == 1

    with wb.Graph() as g:
        v = wb.variable(1.0, name="v")
        add = wb.op("AssignAdd", v, hook(wb.constant(1.0), move))
    session = other.session(g)
    assert [session.run(add), session.run(v)] == [2, 2]


def test_steps_and_edits_from_many_threads(other):
    with wb.Graph() as g:
        x = wb.placeholder("int64", ())
        y = wb.op("Square", x, name="square") + x
    session = other.session(g)

    def step(i):
        if i % 10 == 0:
            g.place("square", other.device if i % 20 else None)
        return session.run(y, {x: i})

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(step, range(300))) == [i * i + i for i in range(300)]
