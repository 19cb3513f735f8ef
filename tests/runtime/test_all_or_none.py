"""After a failure or an interrupt, a step's writes have all happened or none has."""

import itertools
import signal
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import numpy as np
import pytest

import workbench as wb
from tests.support.disturbances import interrupted_at_call
from tests.support.long_steps import PATIENCE, in_background
from workbench import errors
from workbench.base.interrupts import uninterrupted


def checked_after(writes):
    """Fails, once `writes` have run, if "divisor" is fed 0."""
    divisor = wb.placeholder("int32", (), name="divisor")
    with wb.control_dependencies(writes):
        return wb.op("FloorDiv", 1, divisor, name="check")


def saved(session, tmp_path):
    session.save_variables(tmp_path / "saved.npz")
    with np.load(tmp_path / "saved.npz") as file:
        return {name: value.tolist() for name, value in file.items()}


@pytest.mark.parametrize("jit", [False, True])
def test_training_goes_on_as_if_the_failed_steps_had_never_run(where, target, jit, tmp_path):
    with target.graph() as g:
        w = wb.variable(np.float32([1, 2, 3]))
        with wb.device("cpu:0"):
            b = wb.variable(np.float32(0.5))
        check = checked_after([wb.Adam(0.1).minimize(np.sum(np.tanh(w * w + b)))])
    troubled, calm = target.session(g, jit=jit), target.session(g, jit=jit)
    for run in (troubled.run, troubled.run, troubled.trace):
        with pytest.raises(errors.InvalidArgumentError, match="'check'"):
            run(check, {"divisor": 0})
        troubled.run(check, {"divisor": 1})
        calm.run(check, {"divisor": 1})
        assert saved(troubled, tmp_path) == saved(calm, tmp_path)
    assert calm.run(b) != 0.5


def test_every_kind_of_write_is_undone(where, target):
    with target.graph() as g:
        v, unset = wb.variable(1.0), wb.op("VariableV2", dtype="int32", shape=(), name="unset")
        writes = [wb.op("AssignAdd", v, 2.0), wb.assign(v, 7.0), wb.op("AssignSub", v, 1.0)]
        writes += [wb.op("ApplyGradientDescent", v, 0.5, 4.0), wb.assign(unset, 1)]
        check = checked_after(writes)
    session = target.session(g)
    with pytest.raises(errors.InvalidArgumentError):
        session.run(check, {"divisor": 0})
    assert session.run(v) == 1
    with pytest.raises(errors.FailedPreconditionError, match="'unset' has no value"):
        session.run(unset)
    session.run(check, {"divisor": 1})
    assert session.run([v, unset]) == [4, 1]


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize("divisor", [1, 0])
@pytest.mark.parametrize("device", ["cpu:0", "gpu:0"])
def test_an_interrupt_at_each_moment_of_a_step_or_of_its_undoing(usual_interrupts, device, divisor):
    with wb.Graph() as g:
        a = wb.variable(0)
        with wb.device(device):
            b = wb.variable(0)
        check = checked_after([wb.op("AssignAdd", a, 1), wb.assign(b, b + 1)])

    def step():
        with suppress(errors.InvalidArgumentError):
            session.run(check, {"divisor": divisor})

    with wb.Session(g, emulate=True, gpus=1) as session:
        session.run(check, {"divisor": 1})
        count, gains = 1, set()
        for number in itertools.count():
            interrupted = interrupted_at_call(number, step)
            first, second = session.run([a, b])
            assert first == second
            gains.add(first - count)
            count = first
            if not interrupted:
                break
    assert gains == {0, divisor}


@pytest.mark.skipif(not hasattr(signal, "SIGALRM"), reason="there is no alarm here")
def test_an_alarm_that_raises_is_held_back_like_ctrl_c():
    before, done = signal.signal(signal.SIGALRM, signal.default_int_handler), []
    try:
        with pytest.raises(KeyboardInterrupt), uninterrupted():
            done.append(signal.raise_signal(signal.SIGALRM))
        assert done and signal.getsignal(signal.SIGALRM) is signal.default_int_handler
    finally:
        signal.signal(signal.SIGALRM, before)


class Paused:
    """Steps that have written `v`, and wait to be told how to end."""

    def __init__(self, target):
        self._gates = {}
        with target.graph() as self.graph:
            self.v, self.x = wb.variable(np.zeros(2), name="v"), wb.placeholder("float64", (2,))
            ticket = wb.placeholder("int32", (), name="ticket")
            for op in ("Assign", "AssignAdd", "AssignSub"):
                write = wb.op(op, self.v, self.x, name=op)
                with wb.control_dependencies([write]), wb.device("cpu:0"):
                    wb.op("Pause", ticket, name=f"{op}/pause")
        self.session = target.session(self.graph)

    def kernel(self, ticket):
        arrived, go_on, verdict = self._gates[int(ticket)]
        arrived.set()
        assert go_on.wait(PATIENCE)
        if not verdict[0]:
            raise ValueError("told to fail")
        return ticket + 0

    def begin(self, op, amount):
        """Gives the function that ends the step."""
        ticket, fed = len(self._gates), np.full(2, float(amount))
        arrived, go_on, verdict = self._gates[ticket] = threading.Event(), threading.Event(), []
        step = in_background(self.session.run, f"{op}/pause", {self.x: fed, "ticket": ticket})
        assert arrived.wait(PATIENCE), step.exception(0)

        def end(well):
            verdict.append(well)
            go_on.set()
            assert (step.exception(PATIENCE) is None) == well
            fed[:] = np.nan  # it is the caller's again

        return end

    @property
    def value(self):
        return self.session.run(self.v)[0]


@pytest.fixture
def paused(target):
    pause = wb.register_op("Pause")(lambda ticket: steps.kernel(ticket))
    steps = Paused(target)
    yield steps
    pause.remove()


def test_the_value_is_that_of_the_steps_that_did_not_fail_however_they_overlap(paused, rng):
    effects = {"Assign": lambda _, x: x, "AssignAdd": np.add, "AssignSub": np.subtract}
    standing, under_way = {}, {}
    for number in range(150):
        if len(under_way) < 4 and rng.random() < 0.55:
            op, amount = rng.choice([*effects], p=[0.1, 0.5, 0.4]), rng.integers(1, 1000)
            standing[number], under_way[number] = (op, amount), paused.begin(str(op), amount)
        elif under_way:
            chosen, well = rng.choice([*under_way]), bool(rng.random() < 0.6)
            under_way.pop(chosen)(well)
            if not well:
                del standing[chosen]
        expected = 0
        for op, amount in standing.values():
            expected = effects[op](expected, amount)
        assert paused.value == expected
    for end in under_way.values():
        end(True)


def test_a_failed_step_leaves_no_nan_in_anothers_sum(paused):
    end = paused.begin("AssignAdd", np.nan)
    for _ in range(3):
        paused.begin("AssignAdd", 1)(True)
    end(False)
    assert paused.value == 3


def test_a_step_is_undone_after_its_variable_has_moved(paused):
    end = paused.begin("AssignAdd", 1)
    for name in ("v", "Assign", "AssignAdd", "AssignSub"):
        paused.graph.place(name, "cpu:0")
    paused.begin("AssignAdd", 10)(True)
    end(False)
    assert paused.value == 10


def test_a_save_leaves_out_the_steps_under_way(paused, tmp_path):
    end = paused.begin("AssignAdd", 1)
    paused.begin("AssignAdd", 10)(True)
    assert saved(paused.session, tmp_path) == {"v": [10, 10]}
    end(True)
    assert saved(paused.session, tmp_path) == {"v": [11, 11]}


def test_a_restore_is_not_undone_with_a_step_that_began_before_it(paused, tmp_path):
    np.savez(tmp_path / "values.npz", v=[5.0, 5.0])
    end = paused.begin("AssignAdd", 1)
    paused.session.restore_variables(tmp_path / "values.npz")
    end(False)
    assert paused.value == 5


def test_threads_whose_steps_fail_lose_no_others_update(where, target):
    with target.graph() as g:
        variables = [wb.variable(np.zeros(2000)) for _ in range(3)]
        check = checked_after([wb.op("AssignAdd", v, np.ones(2000)) for v in variables])
    session = target.session(g)

    def step(number):
        with suppress(errors.InvalidArgumentError):
            session.run(check, {"divisor": number % 3})

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(step, range(150)))
    assert np.unique(session.run(variables)).tolist() == [100]


def test_the_old_array_goes_when_the_step_ends():
    with wb.Graph() as g:
        add = wb.op("AssignAdd", wb.variable(np.zeros(3), name="v"), np.ones(3))
    session = wb.Session(g)
    session.run(add)
    old = weakref.ref(session.executor.variable_values()["v"])
    assert old() is not None
    session.run(add)
    assert old() is None
