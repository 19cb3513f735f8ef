"""`wb.Cluster`: what it starts, what it leaves, and what it refuses."""

import gc
import os
import subprocess
import sys
import weakref

import distributed
import psutil
import pytest

import workbench as wb
from workbench.distributed import cluster as module
from workbench.errors import FailedPreconditionError, InvalidArgumentError, UnavailableError

SCRIPT = """
import psutil, workbench as wb
with wb.Graph() as g:
    seven = wb.constant(7)
session = wb.Session(g, wb.Cluster(tasks=1).target)
print(session.run(seven), *[child.pid for child in psutil.Process().children()])
"""


def doubling_on_task_1():
    with wb.Graph() as g:
        x = wb.placeholder("int32", (), name="x")
        with wb.device("/task:1"):
            wb.op("AddV2", x, x, name="y")
    return g


def test_on_a_client_each_worker_is_a_task_and_outlives_the_cluster(cluster):
    client = cluster.dask.client
    workers = client.nthreads()
    with wb.Cluster(client, gpus=1, emulate=True) as ours:
        assert ours.client is client
        assert repr(ours) == f"<Cluster of 2 tasks at {ours.target}>"
        assert [device.name for device in ours.devices] == [
            f"/job:worker/replica:0/task:{task}/device:{kind}:0"
            for task in (0, 1)
            for kind in ("CPU", "GPU")
        ]
        session = wb.Session(doubling_on_task_1(), ours.target)
        assert session.devices == ours.devices
        assert session.run("y", {"x": 21}) == 42
    ours.close()  # again
    assert repr(ours) == "<closed Cluster>"
    with pytest.raises(FailedPreconditionError, match="closed"):
        _ = ours.devices
    with pytest.raises(UnavailableError):
        session.run("y", {"x": 21})
    assert client.nthreads() == workers
    assert client.submit(pow, 2, 5).result() == 32


def test_sessions_show_the_masters_copy_of_each_graph(cluster):
    graph = doubling_on_task_1()
    with wb.Cluster(cluster.dask.client, gpus=0) as ours, wb.Session(graph, ours.target) as session:

        def after_a_step():
            session.run("y", {"x": 1})
            return [(s.number, s.nodes, s.version, s.steps) for s in ours.sessions]

        assert after_a_step() == [(1, 2, 1, 1)]
        assert after_a_step() == [(1, 2, 1, 2)]
        wb.identity(wb.identity(graph.tensor("y")))
        assert after_a_step() == [(1, 4, 2, 3)]
        graph.place("y", "/task:0")
        assert after_a_step() == [(1, 4, 3, 4)]
        assert not hasattr(ours.sessions[0], "handle")
    assert ours.sessions == ours.tasks == ()


def test_borrowed_workers_are_never_killed(cluster):
    with wb.Cluster(cluster.dask.client, gpus=0) as ours:
        with pytest.raises(FailedPreconditionError, match="did not start its workers"):
            ours.kill_task(0)
        ours.wait_for_tasks(timeout=0)
        assert [(task.number, task.alive) for task in ours.tasks] == [(0, True), (1, True)]


def test_an_abandoned_cluster_ends_after_its_last_session(cluster, monkeypatch):
    monkeypatch.setattr(module, "_ABANDONED_SECONDS", 0.01)
    ours = wb.Cluster(cluster.dask.client, gpus=0)
    closed, dropped = ours._parts.closed, weakref.ref(ours)
    with wb.Session(doubling_on_task_1(), ours.target) as session:
        del ours
        gc.collect()
        assert dropped() is None
        assert not closed.wait(0.2)
        assert session.run("y", {"x": 1}) == 2
    assert closed.wait(60)


def test_a_script_that_closes_nothing_ends_quietly_and_leaves_nothing(tmp_path):
    """It has no main guard, and its session is still open when Python shuts down."""
    (script := tmp_path / "script.py").write_text(SCRIPT)
    (scratch := tmp_path / "scratch").mkdir()
    ended = subprocess.run(
        [sys.executable, script],
        env=os.environ | {"TMPDIR": str(scratch)},
        capture_output=True,
        text=True,
        timeout=100,
    )
    assert (ended.returncode, ended.stderr) == (0, "")
    result, host = map(int, ended.stdout.split())
    assert result == 7
    assert not psutil.pid_exists(host)
    assert list(scratch.iterdir()) == []


def test_a_failed_start_leaves_no_process():
    before = set(psutil.Process().children())
    with pytest.raises(FailedPreconditionError, match=r"200 GPU.*task:0 has.*emulate=True"):
        wb.Cluster(tasks=1, gpus=200)
    assert set(psutil.Process().children()) <= before


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"client": 3}, r"wb.Cluster\(tasks=3\)"),
        ({"client": "a scheduler's address"}, r"distributed.Client\(it\)"),
        ({"tasks": 0}, "tasks must be a whole number from 1 to 64"),
        ({"tasks": 65}, "tasks must be a whole number from 1 to 64"),
        ({"tasks": 1.5}, "tasks must be a whole number"),
        ({"gpus": -1}, "gpus must be a whole number"),
    ],
)
def test_bad_arguments_are_refused(arguments, message):
    with pytest.raises(InvalidArgumentError, match=message):
        wb.Cluster(**arguments)


def test_a_closed_client_is_refused(cluster):
    ours = cluster.dask.client
    other = distributed.Client(ours.scheduler.address, security=ours.security, set_as_default=False)
    other.close()
    with pytest.raises(FailedPreconditionError, match="client is closed"):
        wb.Cluster(other)


def test_without_dask_the_error_names_the_extra(monkeypatch):
    monkeypatch.setattr("workbench.distributed.local_dask.find_spec", lambda name: None)
    with pytest.raises(FailedPreconditionError, match="pip install distributed cryptography"):
        wb.Cluster()
