"""A step that fails, is cancelled or runs out of time is undone on every task."""

import numpy as np
import pytest

import workbench as wb
from tests.support.long_steps import PATIENCE, endless, in_background, wait_until
from tests.support.two_tasks import TASKS, OnTasks
from workbench import errors
from workbench.distributed import partial_run
from workbench.distributed.backend import LocalBackend
from workbench.distributed.partial_run import PartialRuns
from workbench.runtime.stop import Stop


@pytest.fixture(params=["one process", "two tasks"])
def counters(request):
    """A session with a counter on each task. "check" and "endless" come after both additions."""
    is_local = request.param == "one process"
    with wb.Graph() as g:
        adds = []
        for name, task in zip("ab", [None] * 2 if is_local else TASKS, strict=True):
            with wb.device(task):
                adds.append(wb.op("AssignAdd", wb.variable(0, name=name), 1, name=f"add_{name}"))
        with wb.control_dependencies(adds):
            wb.op("FloorDiv", 1, wb.placeholder("int32", (), name="divisor"), name="check")
            endless()
    backend = LocalBackend(gpus=0) if is_local else request.getfixturevalue("cluster").backend
    session = OnTasks(backend, g)
    session.run("check", {"divisor": 1})
    yield session
    session.backend.close()


def saved(session):
    values = session.backend.variable_values()
    return [values["a"], values["b"]]


def test_a_failure(counters):
    with pytest.raises(errors.InvalidArgumentError, match="'check'"):
        counters.run("check", {"divisor": 0})
    assert counters.run(["a", "b"]) == [1, 1]
    counters.run("check", {"divisor": 1})
    assert counters.run(["a", "b"]) == saved(counters) == [2, 2]


@pytest.mark.parametrize("error", [errors.CancelledError, errors.DeadlineExceededError])
def test_a_stop(counters, error):
    step = in_background(counters.step, ["endless"], stop=(stop := Stop()))
    wait_until(lambda: step.done() or counters.run("endless/begun"))
    assert (counters.run(["a", "b"]), saved(counters)) == ([2, 2], [1, 1])
    stop.cancel(error, "Enough.")
    assert isinstance(step.exception(PATIENCE), error)
    assert counters.run(["a", "b", "endless/begun"]) == [1, 1, 0]


def test_saves_during_training_hold_whole_steps(counters):
    training = in_background(lambda: [counters.run("check", {"divisor": 1}) for _ in range(100)])
    while not training.done():
        assert np.ptp(saved(counters)) == 0
    assert len(training.result()) == 100


def half_run(counters):
    runs = PartialRuns(counters.backend)
    handle = runs.setup(counters.request(["add_a", "check"], ["divisor"]))
    assert runs.run(handle, counters.request(["add_a"]), []).values == [2]
    return runs, lambda divisor: runs.run(
        handle, counters.request(["check"], ["divisor"]), [divisor]
    )


def test_a_piece_of_a_partial_run_that_fails_undoes_the_earlier_pieces(counters):
    with pytest.raises(errors.InvalidArgumentError, match="'check'"):
        half_run(counters)[1](0)
    assert counters.run(["a", "b"]) == [1, 1]
    half_run(counters)[1](1)
    assert saved(counters) == [2, 2]


def test_the_writes_of_an_abandoned_partial_run_stand(counters, monkeypatch):
    monkeypatch.setattr(partial_run, "MAX_UNFINISHED", 1)
    runs, _ = half_run(counters)
    runs.setup(counters.request(["a"]))
    assert saved(counters) == [2, 1]
