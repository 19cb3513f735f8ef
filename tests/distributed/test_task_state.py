"""What tasks hold for a session: variables, random streams, plans and constants."""

import gc

import numpy as np
import pytest
from distributed import Client

import workbench as wb
from tests.support.long_steps import wait_until
from tests.support.two_tasks import TASKS, OnTasks
from workbench import errors
from workbench.distributed.tasks.backend import DaskBackend
from workbench.jupyter.editor import Editor


def counter(device=TASKS[1]):
    with wb.Graph() as g, wb.device(device):
        v = wb.variable(np.int64(0), name="v")
        wb.op("AssignAdd", v, wb.constant(1), name="add")
    return g


def memory(session):
    return {device.label: n for device, n in session.backend.memory().items() if n}


def test_each_session_has_variables_of_its_own_on_their_task(on_tasks):
    g = counter()
    first, second = on_tasks(g), on_tasks(g)
    assert [first.run("add"), first.run("add"), second.run("add"), first.run("v")] == [1, 2, 1, 2]
    assert memory(first) == {"task 1 CPU:0": 8}
    first.backend.reset()
    assert (memory(first), first.run("add"), second.run("v")) == ({}, 1, 1)


def test_a_value_follows_its_variable_from_device_to_device(on_tasks):
    session = on_tasks(g := counter(), gpus=1, emulate=True)
    moves = {
        "/task:1/gpu:0": "task 1 GPU:0 (emulated)",
        "/task:0/gpu:0": "task 0 GPU:0 (emulated)",
        "/task:0/cpu:0": "task 0 CPU:0",
        "/task:1/cpu:0": "task 1 CPU:0",
    }
    for count, (device, label) in enumerate(moves.items(), 1):
        g.place("v", device)
        g.place("add", device)
        assert (session.run("add"), memory(session)) == (count, {label: 8})


def test_values_can_be_read_and_set_before_and_after_a_step(on_tasks):
    session = on_tasks(counter("/task:1/gpu:0"), gpus=1, emulate=True)
    assert session.backend.variable_values() == {"v": 0}
    session.backend.reset()
    session.backend.set_variables({"v": np.array(40)})
    assert session.run("add") == 41
    session.backend.set_variables({"v": np.array(7)})
    assert (session.run("add"), session.backend.variable_values()) == (8, {"v": 8})
    assert memory(session) == {"task 1 GPU:0 (emulated)": 8}


def test_initial_values_cross_tasks_and_share_a_random_draw(on_tasks):
    with wb.Graph() as g:
        draw = wb.op("RandomUniform", wb.constant([4]), dtype="float32")
        a = wb.variable(draw)
        with wb.device(TASKS[1]):
            b, c = wb.variable(draw), wb.variable(a + 1)
    session = on_tasks(g)
    first = session.run(c)
    np.testing.assert_array_equal(session.run([a, b]), [session.run(a)] * 2)
    np.testing.assert_array_equal(first, session.run(a) + 1)


def test_a_seeded_stream_goes_on_across_plans_as_it_does_locally(on_tasks):
    def draws(device, open_session):
        with wb.Graph() as g, wb.device(device):
            x = wb.op("RandomUniform", wb.constant([3]), dtype="float32", seed=1, seed2=2)
            y = -x
        session = open_session(g)
        return [session.run(fetch).tolist() for fetch in (x, y, x)]

    assert draws(TASKS[1], on_tasks) == draws(None, wb.Session)


def test_a_stream_goes_on_from_task_to_task(on_tasks):
    with wb.Graph() as g:
        noise = wb.random_normal(3, seed=0)
    local, session = wb.Session(g), on_tasks(g)
    for expected, task in zip([local.run(noise) for _ in range(4)], TASKS * 2, strict=True):
        g.place(noise, task)
        np.testing.assert_array_equal(session.run(noise), expected)


def test_only_an_unwritten_variable_follows_its_initial_value_also_after_a_move(cluster):
    with wb.Graph() as g, wb.device(TASKS[1]):
        unwritten, trained = wb.variable(1.0, name="u"), wb.variable(1.0, name="t")
        add, drawn = wb.op("AssignAdd", trained, 10.0), wb.variable(wb.random_normal(3))
    editor = Editor(g)
    with wb.Session(g, cluster.target) as session:
        first = session.run([drawn, unwritten, add])[0]
        for start, task in enumerate(TASKS, 2):
            editor.apply({"kind": "place", "nodes": [node.name for node in g], "device": task})
            assert session.run([unwritten, trained]) == [start - 1, 11]
            for name in "ut":
                editor.apply({"kind": "set_value", "node": name, "text": f"{start}.0"})
            assert session.run([unwritten, trained]) == [start, 11]
        with g:
            np.testing.assert_array_equal(session.run(wb.variable(drawn)), first)


@pytest.mark.parametrize("steps_between", [False, True])
def test_a_value_survives_delete_and_undo_and_never_passes_to_a_namesake(cluster, steps_between):
    editor = Editor(g := counter())
    with g:
        other = wb.constant(0)
    with wb.Session(g, cluster.target) as session:
        assert [session.run("add"), session.run("add")] == [1, 2]
        editor.apply({"kind": "remove", "nodes": ["add", "v"]})
        if steps_between:
            session.run(other)
        editor.apply({"kind": "undo"})
        assert session.run("add") == 3
        g.remove("add", "v")
        if steps_between:
            session.run(other)
        with g, wb.device(TASKS[1]):
            namesake = wb.variable(np.int64(7), name="v")
        assert (namesake.node.name, session.run(namesake)) == ("v", 7)


def test_unset_variables_of_all_tasks_are_named_at_once(on_tasks):
    with wb.Graph() as g:
        for name, device in zip("ab", TASKS, strict=True):
            with wb.device(device):
                v = wb.op("VariableV2", name=name, dtype="int32", shape=())
                wb.op("Assign", v, wb.constant(3, "int32"), name=f"set_{name}")
    session = on_tasks(g)
    with pytest.raises(errors.FailedPreconditionError, match=r"'a' has no value.*nor have 'b'"):
        session.run(["a", "b"])
    session.run(["set_a", "set_b"])
    assert session.run(["a", "b"]) == [3, 3]


def test_a_shared_variable_stays_on_its_task_until_it_is_wiped(cluster):
    backend = DaskBackend(cluster.dask.client, gpus=0)
    try:
        first = OnTasks(backend, counter(), share_variables=True)
        first.run("add")
        first.backend.close()
        second = OnTasks(backend, counter(None), share_variables=True)
        assert (second.run("add"), memory(second)) == (2, {"task 1 CPU:0": 8})
        backend.wipe([])
        with pytest.raises(errors.AbortedError, match="Reset"):
            second.run("add")
        assert OnTasks(backend, counter(None), share_variables=True).run("add") == 1
    finally:
        backend.close()


def held(handler, dask_worker):
    """Run on a worker: what it holds for one master."""
    if handler not in dask_worker.handlers:
        return None
    hosted = dask_worker.handlers[handler].__self__._hosted
    sessions = list(hosted._sessions.values())
    return {
        "sessions": len(sessions),
        "plans": sum(len(session.plans) for session in sessions),
        "constants": sum(len(session.constants) for session in sessions),
        "refs": len(hosted._refs),
    }


@pytest.mark.parametrize("jit", [False, True])
def test_a_task_holds_one_copy_of_a_large_constant_and_lets_everything_go(cluster, jit):
    backend = DaskBackend(cluster.dask.client, gpus=0)
    address = backend.tasks()[1].address

    def holds(**counts):
        def agrees():
            gc.collect(1)
            found = cluster.dask.client.run(held, backend._membership._handler, workers=[address])
            return found[address] == (counts or None)

        wait_until(agrees, 20)

    try:
        with wb.Graph() as g, wb.device(TASKS[1]):
            big, v = wb.constant(np.arange(10_000.0)), wb.variable(2.0)
            fetches = [np.max(abs(big * v + i) - v) for i in (1, 2, 3)]
        session = OnTasks(backend, g, jit=jit)
        assert [session.run(fetch) for fetch in fetches * 2] == [19_997, 19_998, 19_999] * 2
        holds(sessions=1, plans=3, constants=1, refs=1)
        session.backend.reset()
        holds(sessions=1, plans=0, constants=1, refs=0)
        session.run(fetches)
        session.backend.close()
        holds(sessions=0, plans=0, constants=0, refs=0)
    finally:
        backend.close()
    holds()


def test_workers_in_this_process_share_no_memory_by_accident(monkeypatch):
    """Dask's `processes=False` hands over the very array, which a receiver may write over."""
    # Dask would name these workers after the address that has a route to the internet.
    monkeypatch.setattr("distributed.utils._get_ip", lambda *_, **__: "127.0.0.1")
    with wb.Graph() as g:
        v = wb.variable(np.ones(20_000))
        with wb.device(TASKS[1]):
            total = np.sum(v * 2)
    options = dict.fromkeys(["dashboard_address", "worker_dashboard_address"], "127.0.0.1:0")
    with Client(
        n_workers=2, processes=False, scheduler_kwargs={"dashboard": False}, **options
    ) as client:
        backend = DaskBackend(client, gpus=0)
        try:
            session = OnTasks(backend, g)
            assert [session.run(total), session.run(total)] == [40_000, 40_000]
        finally:
            backend.close()


def test_a_value_follows_a_rename_and_goes_with_its_node(on_tasks):
    session = on_tasks(g := counter())
    session.run("add")
    g.rename("v", "w")
    assert (session.run("add"), session.backend.variable_values()) == (2, {"w": 2})
    g.remove("add", "w")
    assert memory(session) == {}


def test_a_step_on_one_task_asks_no_other(on_tasks, cluster, monkeypatch):
    """Or else another task's death would fail it."""
    with wb.Graph() as g:
        here = wb.variable(1)
        with wb.device(TASKS[1]):
            there = wb.op("VariableV2", dtype="int64", shape=())
        set_there = wb.assign(there, 2)
    session, told = on_tasks(g), []
    session.run(set_there)
    other = cluster.backend._membership.tasks[1]
    tell = other.tell
    monkeypatch.setattr(other, "tell", lambda *message: told.append(message) or tell(*message))

    def questions():
        return {message[2] for message in told if message[0] == "ask"} - {"clock"}

    assert (session.run(here), questions()) == (1, set())
    assert (session.run(there), questions()) == (2, {"register", "sizes", "run"})
