"""Workers that die or freeze, and sessions that end, in the middle of a step.

These tests kill workers, so they have a cluster of their own.
"""

import os
import subprocess
import sys
import time
from contextlib import ExitStack
from types import SimpleNamespace

import numpy as np
import psutil
import pytest

import workbench as wb
from tests.support.long_steps import PATIENCE, endless, in_background, wait_until
from tests.support.raw_client import RawClient
from workbench import errors
from workbench.distributed.backend import SessionOptions, task_name
from workbench.passes.lowering import Request

pytestmark = pytest.mark.xdist_group("faults")
NOTICED_WITHIN = 10  # seconds, as docs/clusters.md promises
SHARED = SessionOptions(share_variables=True)


class Bench:
    def __init__(self, cluster):
        self.cluster, self.backend, self.sessions = cluster, cluster._backend, ExitStack()
        self.raw = self.sessions.enter_context(RawClient(cluster.target))

    def worker(self, task):
        address = self.backend.tasks()[task].address
        return psutil.Process(self.cluster.client.run(os.getpid, workers=[address])[address])

    def session(self, graph):
        return self.sessions.enter_context(wb.Session(graph, self.cluster.target))

    def counter(self, task):
        """A session whose variable on `task` has counted to 1."""
        with wb.Graph() as g, wb.device(task_name(task)):
            count = wb.variable(0, name="count")
            wb.op("AssignAdd", count, wb.constant(1), name="add")
            wb.assign(count, 40, name="set")
        session = self.session(g)
        assert session.run("add") == 1
        return session

    def in_mid_step(self, task):
        """A session, and its step. That has begun on `task`, and the other task waits for it."""
        with wb.Graph() as g:
            with wb.device(task_name(task)):
                result = endless()
            with wb.device(task_name(1 - task)):
                wb.op("Neg", result, name="waits")
        session = self.session(g)
        step = in_background(session.run, "waits")
        wait_until(lambda: step.done() or session.run("endless/begun"))
        assert not step.done(), step.exception()
        return session, step

    def reset(self):
        self.raw.call("Reset")

    def wait_for_tasks(self):
        self.cluster.wait_for_tasks(PATIENCE)
        assert [task.alive for task in self.cluster.tasks] == [True, True]

    def assert_comes_to_rest(self, task):
        """No thread of its worker is still in a step, computing or waiting."""

        def is_in_a_plan():
            frames = list(sys._current_frames().values())
            for frame in frames:
                frames += [frame.f_back] if frame.f_back else []
            return any(frame.f_code.co_filename.startswith("<plan") for frame in frames)

        address = self.backend.tasks()[task].address
        wait_until(
            lambda: not self.cluster.client.run(is_in_a_plan, workers=[address])[address], 20
        )

    def assert_serves(self):
        with wb.Graph() as g:
            x = wb.placeholder("int32", name="x")
            for task in (1, 0, 1):
                with wb.device(task_name(task)):
                    x = x * 2
        assert self.session(g).run(x, {"x": 1}) == 8


@pytest.fixture(scope="module")
def own_cluster():
    with wb.Cluster(tasks=2, gpus=0) as cluster:
        yield cluster


@pytest.fixture
def bench(own_cluster):
    bench = Bench(own_cluster)
    bench.wait_for_tasks()
    with bench.sessions:
        yield bench


def assert_unavailable(step, task):
    error = step.exception(NOTICED_WITHIN)
    assert isinstance(error, errors.UnavailableError), error
    assert task_name(task) in str(error)


@pytest.mark.parametrize("task", [0, 1])
def test_a_close_in_mid_step_cancels_it_on_every_task(bench, task):
    bystander, (session, step) = bench.counter(task), bench.in_mid_step(task)
    bench.raw.close(session.executor._connection.handle)  # `session.close` would let it finish
    assert isinstance(step.exception(PATIENCE), errors.CancelledError)
    bench.assert_comes_to_rest(0), bench.assert_comes_to_rest(1)
    assert bystander.run("add") == 2


def test_a_reset_in_mid_step_ends_it_and_every_session(bench):
    other, (_, step) = bench.counter(1), bench.in_mid_step(1)
    bench.reset()
    assert isinstance(step.exception(PATIENCE), errors.CancelledError)
    bench.assert_comes_to_rest(0), bench.assert_comes_to_rest(1)
    with pytest.raises(errors.AbortedError):
        other.run("add")
    bench.assert_serves()


def test_resets_that_race_with_short_steps_give_right_sums_or_clear_errors(bench):
    def count():
        with wb.Graph() as g, wb.device(task_name(1)):
            wb.op("AssignAdd", wb.variable(0), wb.constant(1), name="add")
        try:
            with wb.Session(g, bench.cluster.target) as session:
                for expected in range(1, 10**9):
                    assert session.run("add") == expected
        except (errors.AbortedError, errors.CancelledError):
            return

    for pause in np.random.default_rng(0).uniform(0, 0.05, 10):
        clients = [in_background(count) for _ in range(3)]
        time.sleep(pause)  # not a wait: it moves the Reset about in the clients' calls
        wait_until(lambda: bench.reset() or all(client.done() for client in clients))  # noqa: B023
        for client in clients:
            client.result()
    bench.assert_comes_to_rest(0), bench.assert_comes_to_rest(1)


class TestAKilledWorker:
    @pytest.fixture(scope="class")
    @classmethod
    def scene(cls, own_cluster):
        bench = Bench(own_cluster)
        bench.wait_for_tasks()
        with bench.sessions:
            scene = SimpleNamespace(bench=bench, safe=bench.counter(0), lost=bench.counter(1))
            scene.shared = bench.backend.open(scene.lost.graph, SHARED)
            bench.sessions.callback(scene.shared.close)
            scene.shared.run(Request((), ("add",), ()), [])
            scene.moved, scene.reset = bench.counter(1), bench.counter(1)
            _, scene.step = bench.in_mid_step(1)
            scene.worker = bench.worker(1)
            scene.worker.kill()
            yield scene

    def test_fails_the_step_and_names_its_task(self, scene):
        assert_unavailable(scene.step, 1)

    def test_fails_later_steps_that_need_it(self, scene):
        error = in_background(scene.lost.run, "add").exception(NOTICED_WITHIN)
        assert isinstance(error, errors.UnavailableError | errors.AbortedError)
        assert task_name(1) in str(error)

    def test_leaves_no_other_task_waiting(self, scene):
        scene.bench.assert_comes_to_rest(0)

    def test_spares_sessions_on_other_tasks(self, scene):
        assert scene.safe.run("add") == 2

    def test_is_replaced_for_new_sessions(self, scene):
        scene.step.exception(PATIENCE)
        scene.bench.wait_for_tasks()
        assert scene.bench.worker(1).pid != scene.worker.pid
        scene.bench.assert_serves()
        scene.bench.counter(1)

    def test_its_variables_are_reported_and_never_start_afresh(self, scene):
        scene.step.exception(PATIENCE)
        scene.bench.wait_for_tasks()
        for fetch in ("add", "add", "count"):  # with the plan that it had, and with a new one
            with pytest.raises(errors.AbortedError, match=f"'count'.*{task_name(1)}"):
                scene.lost.run(fetch)
        with pytest.raises(errors.AbortedError, match="'count'"):
            scene.shared.run(Request((), ("add",), ()), [])
        newcomer = scene.bench.backend.open(scene.lost.graph, SHARED)
        scene.bench.sessions.callback(newcomer.close)
        with pytest.raises(errors.AbortedError, match="'count'"):
            newcomer.run(Request((), ("add",), ()), [])

    def test_a_variable_stays_lost_on_another_task_until_it_is_assigned(self, scene):
        scene.step.exception(PATIENCE)
        for node in list(scene.moved.graph):
            scene.moved.graph.place(node.name, task_name(0))
        with pytest.raises(errors.AbortedError, match="'count'"):
            scene.moved.run("add")
        assert [scene.moved.run("set"), scene.moved.run("add")] == [40, 41]

    def test_a_session_that_is_reset_starts_again(self, scene):
        scene.step.exception(PATIENCE)
        scene.bench.wait_for_tasks()
        scene.reset.reset()
        assert scene.reset.run("add") == 1


def test_a_step_that_loses_a_task_is_undone_and_goes_on_after_a_restore(bench, tmp_path):
    with wb.Graph() as g:
        adds = []
        for task in (0, 1):
            with wb.device(task_name(task)):
                adds.append(wb.op("AssignAdd", wb.variable(0, name=f"on_{task}"), 1))
        with wb.control_dependencies(adds), wb.device(task_name(1)):
            endless()
        with wb.device(task_name(1)):
            noise = wb.random_normal((), seed=0)
    session, calm = bench.session(g), bench.session(g)
    draws = [calm.run(noise), calm.run(noise)]
    assert session.run(noise, targets=adds) == draws[0]
    session.save_variables(tmp_path / "saved.npz")
    step = in_background(session.run, "endless")
    wait_until(lambda: step.done() or session.run("endless/begun"))
    bench.cluster.kill_task(1)
    assert_unavailable(step, 1)
    bench.wait_for_tasks()
    with pytest.raises(errors.AbortedError, match=r"'on_1'.*restore_variables"):
        session.run(adds)
    assert session.run("on_0") == 1
    session.restore_variables(tmp_path / "saved.npz")
    assert session.run([*adds, noise]) == [2, 2, draws[1]]


def test_killing_the_task_that_waits_stops_the_one_that_computes(bench):
    _, step = bench.in_mid_step(1)
    for number in (-1, 2, "0"):
        with pytest.raises(errors.InvalidArgumentError, match="from 0 to 1"):
            bench.cluster.kill_task(number)
    bench.cluster.kill_task(0)
    assert [task.alive for task in bench.cluster.tasks] == [False, True]
    with pytest.raises(errors.FailedPreconditionError, match="lost already"):
        bench.cluster.kill_task(0)
    with pytest.raises(errors.UnavailableError, match=r"task:0 is gone.*once Dask has replaced"):
        bench.cluster.wait_for_tasks(timeout=0)
    assert_unavailable(step, 0)
    bench.assert_comes_to_rest(1)
    bench.wait_for_tasks()
    bench.assert_serves()


def test_a_frozen_worker_is_unavailable_but_keeps_its_variables(bench):
    safe, frozen = bench.counter(0), bench.counter(1)
    (_, step), worker = bench.in_mid_step(1), bench.worker(1)
    worker.suspend()
    try:
        assert_unavailable(step, 1)
        assert_unavailable(in_background(frozen.run, "add"), 1)
        bench.assert_comes_to_rest(0)
        assert safe.run("add") == 2
        bench.counter(0)
    finally:
        worker.resume()
    bench.assert_comes_to_rest(1)
    wait_until(lambda: in_background(frozen.run, "count").exception(PATIENCE) is None)
    assert frozen.run("add") == 2


def test_steps_and_new_sessions_need_no_scheduler(bench, monkeypatch):
    monkeypatch.setattr("workbench.distributed.tasks.membership._REFRESH_SECONDS", 0.2)
    session, scheduler = bench.counter(1), bench.worker(1).parent()
    scheduler.suspend()
    try:
        assert in_background(session.run, "add").result(PATIENCE) == 2
        in_background(bench.assert_serves).result(PATIENCE)
    finally:
        scheduler.resume()


def assert_all_end(processes):
    def have_ended():
        try:
            return all(not p.is_running() or p.status() == psutil.STATUS_ZOMBIE for p in processes)
        except psutil.NoSuchProcess:
            return False

    try:
        wait_until(have_ended)
    finally:
        for process in filter(psutil.Process.is_running, processes):
            process.kill()


def test_no_process_outlives_a_cluster_that_is_closed_in_mid_step(bench):
    """It closes the module's cluster, so it is the last to use that."""
    _, step = bench.in_mid_step(1)
    host = bench.worker(1).parent()
    processes = [host, *host.children(recursive=True)]
    in_background(bench.cluster.close).result(PATIENCE)
    assert_all_end(processes)
    assert isinstance(step.exception(PATIENCE), errors.CancelledError | errors.UnavailableError)


def test_no_new_worker_is_promised_once_the_scheduler_is_dead():
    with wb.Cluster(tasks=1, gpus=0) as cluster, wb.Cluster(cluster.client, gpus=0) as borrower:
        bench, guest = Bench(cluster), Bench(borrower)
        with bench.sessions, guest.sessions:
            ours, theirs = bench.counter(0), guest.counter(0)
            worker = bench.worker(0)
            worker.parent().kill()
            assert_all_end([worker])
            wait_until(lambda: not any(task.alive for task in cluster.tasks + borrower.tasks))
            wait_until(lambda: cluster.client.status != "running")
            for call in (lambda: ours.run("set"), cluster.wait_for_tasks):
                with pytest.raises(errors.UnavailableError, match=r"has died.*start another"):
                    call()
            with pytest.raises(errors.UnavailableError, match="lost its Dask scheduler"):
                theirs.run("set")


_PARENT = """
import workbench as wb
from tests.support.long_steps import endless, in_background, wait_until

with wb.Graph() as g:
    endless()
cluster = wb.Cluster(tasks=1)
session = wb.Session(g, cluster.target)
step = in_background(session.run, "endless")
wait_until(lambda: session.run("endless/begun"))
print("in mid-step", flush=True)
step.result()
"""


def test_no_process_outlives_a_killed_parent(request):
    command = [sys.executable, "-c", _PARENT]
    with subprocess.Popen(command, stdout=subprocess.PIPE, cwd=request.config.rootpath) as parent:
        try:
            assert parent.stdout.readline() == b"in mid-step\n"
            processes = psutil.Process(parent.pid).children(recursive=True)
        finally:
            parent.kill()
    assert len(processes) >= 2  # the scheduler's and the worker's
    assert_all_end(processes)
