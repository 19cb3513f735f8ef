"""Interrupts, edits and closes at any moment leave no hang, no torn variable and no thread."""

import itertools
import os
import subprocess
import sys
import threading

import numpy as np
import pytest

import workbench as wb
from tests.support import disturbances
from tests.support.disturbances import assert_threads_end, interrupted_at_call
from tests.support.serve_command import ROOT
from workbench.graph.scope import current_scope

SEEDS = int(os.environ.get("WORKBENCH_SEEDS", 120)) // 30
pytestmark = [
    pytest.mark.usefixtures("usual_interrupts"),
    # Python itself drops an interrupt that lands in a finaliser.
    pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning"),
]


@pytest.mark.timeout(0)  # the process ends itself if a seed hangs
@pytest.mark.parametrize("setting", disturbances.SETTINGS)
def test_at_random_moments(setting):
    command = [sys.executable, "-m", disturbances.__name__, setting, str(SEEDS)]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, ""), done.stdout[-20:]


def each_moment(scene, within):
    """Interrupt at each call in these files in turn. `scene` sets up, yields work, and checks."""
    for number in itertools.count():
        work = next(steps := scene())
        interrupted = interrupted_at_call(number, work, within)
        next(steps, None)
        if not interrupted:
            assert number > 3
            return


def counter():
    with wb.Graph() as g:
        v, w = wb.variable(0, name="v"), wb.variable(7, name="w")
        add = wb.op("AssignAdd", v, 1)
    session = wb.Session(g, cpus=2, gpus=0)
    session.run([add, w])
    return session, v, w


@pytest.mark.parametrize("edit", ["rename", "move"])
def test_a_variable_keeps_its_value_whenever_the_step_after_an_edit_is_interrupted(edit):
    def scene():
        session, v, w = counter()
        if edit == "rename":
            session.graph.rename(v, "other")
            session.graph.rename(w, "v")
        else:
            session.graph.place(v, "cpu:1")
        yield lambda: session.run(v)
        assert session.run([v, w]) == [1, 7]

    each_moment(scene, ("state.py",))


def test_variables_are_restored_all_or_none(tmp_path):
    np.savez(path := tmp_path / "values.npz", v=2, w=8)

    def scene():
        session, v, w = counter()
        yield lambda: session.restore_variables(path)
        assert session.run([v, w]) in ([1, 7], [2, 8])

    each_moment(scene, ("state.py",))


def test_the_threads_end_whenever_a_step_or_the_close_is_interrupted():
    with wb.Graph() as g, wb.device("gpu:0"):
        y = -wb.placeholder("float32", name="x")

    def scene():
        before, session = set(threading.enumerate()), wb.Session(g, emulate=True, gpus=1)
        step = session.make_callable(y, ["x"])
        yield lambda: (step(1), session.close())
        session.close()
        assert_threads_end(before)

    each_moment(scene, ("resources.py", "threads.py", "threading.py"))


def test_an_interrupted_block_does_not_open_its_graph_again_later():
    def build():
        with wb.Graph(), wb.device("cpu:1"), wb.name_scope("layer"):
            wb.variable(1.0)

    def scene():
        yield build
        assert current_scope.get().graph is None

    each_moment(scene, ("scope.py", "contextlib.py"))


def test_a_workbench_runs_again_whenever_its_run_is_interrupted():
    with wb.Graph() as g:
        wb.op("AssignAdd", wb.variable(0), 1, name="count")
    bench = wb.Workbench(g, fetches="count")

    def scene():
        yield lambda: bench.run(wait=True)
        bench.reset()
        bench.run(2, wait=True)
        assert bench.values["count"] == 2

    each_moment(scene, (os.path.join("models", "base.py"),))
    bench.close()


@pytest.mark.parametrize("remote", [False, True])
def test_a_step_follows_renames_that_come_before_it_is_planned(remote, request, monkeypatch):
    with wb.Graph() as g:
        x = wb.placeholder("int32", name="x")
        y, z = wb.identity(x + 1, name="y"), wb.identity(x - 1, name="z")
    with wb.Session(g, request.getfixturevalue("server").target if remote else None) as session:
        step, usual = session.make_callable(y, [x]), session.executor.plan

        def rename_and_plan(*arguments):
            monkeypatch.undo()
            for node, name in [(x, "input"), (y, "output"), (z, "y")]:
                g.rename(node, name)
            return usual(*arguments)

        monkeypatch.setattr(session.executor, "plan", rename_and_plan)
        assert [session.run(y, {x: 5}), step(5), session.run("y", {x: 5})] == [6, 6, 4]
