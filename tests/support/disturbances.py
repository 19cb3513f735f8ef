"""Steps that are interrupted, edited under and closed at seeded moments.

`python -m tests.support.disturbances SETTING SEEDS` tries them in a process of its own, since an
interrupt is for the main thread, and a hang must not take the other tests along.
"""

import faulthandler
import random
import signal
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress

import numpy as np

import workbench as wb
from workbench import errors
from workbench.graph.scope import current_scope

SETTINGS = {
    "plain": {},
    "jit": {"jit": True},
    "scoped": {"scoped_allocator": True},
    "remote": {},
    "workbench": {},
}
DEVICES = ("cpu:0", "cpu:1", "gpu:0")
PATIENCE = 120  # seconds, after which it is a hang
ONES = np.ones(2048)


class Counters:
    """Two variables on each device. A step adds one to every element, by way of all the devices."""

    def __init__(self, setting, target):
        self.variables, self.updates = [], []
        with wb.Graph() as self.graph:
            self.x = wb.placeholder("float64", ONES.shape)
            for scale in (2, 4):
                shares = []
                for device in DEVICES:
                    with wb.device(device):
                        self.variables.append(wb.variable(0 * ONES))
                        shares.append(np.sqrt(abs(-self.x * scale) / scale))
                for variable, total in zip(self.variables[-3:], wb.all_reduce(shares), strict=True):
                    self.updates.append(wb.op("AssignAdd", variable, total / 3))
        self.session = wb.Session(self.graph, target, cpus=2, emulate=True, **SETTINGS[setting])
        self.bench = None
        if setting == "workbench":
            self.bench = wb.Workbench(
                session=self.session, fetches=self.updates, feeds={self.x: ONES}
            )
        self.least = self.most = np.zeros(len(self.variables))

    def step(self):
        self.most = self.most + 1
        if self.bench:
            self.bench.run(wait=True)
        else:
            for value in self.session.run(self.updates, {self.x: ONES}):
                assert np.ptp(value) == 0, "a step gave a torn value"
        self.least = self.least + 1

    def edit(self, rng):
        """Nothing here changes what a step computes."""
        graph, kind = self.graph, rng.randrange(4)
        if kind == 0:
            graph.place(rng.choice(self.variables), rng.choice(DEVICES))
        elif kind == 1:  # one takes the name that another had a moment ago
            first, second = rng.sample(rng.choice([self.variables, self.updates]), 2)
            name = first.node.name
            graph.rename(first, f"renamed_{rng.getrandbits(64)}")
            graph.rename(second, name)
        elif kind == 2:
            with graph, wb.device(rng.choice(DEVICES)), wb.name_scope("extra"):
                extra = wb.variable(1.0)
            graph.remove(extra)
        else:
            self.session.jit = self.session.jit

    def check(self):
        """Every variable is whole and has every finished step, and the next step works."""
        if self.bench:
            self.bench._background.wait()
        values = np.array(self.session.run(self.variables))
        assert not np.ptp(values, axis=1).any(), "a variable is torn"
        counts = values[:, 0]
        assert not np.ptp(counts), f"a step was half applied: {counts}"
        assert np.all((self.least <= counts) & (counts <= self.most)), (counts, self.least)
        self.least = self.most = counts
        self.step()
        np.testing.assert_array_equal(self.session.run(self.variables), values + 1)
        assert current_scope.get().graph is None, "a block was left open"

    def close(self):
        if self.bench:
            self.bench.close()
        self.session.close()


@contextmanager
def interrupt_at_call(number, within=("",)):
    """Python looks for signals as a function starts, and after a call into C.

    Not so after the call that enters a `with`, which only 3.14 and newer report. (3.14 does look
    there, by a fault that docs/limits.md lists.)
    """
    calls = 0

    def count(frame, event, function):
        nonlocal calls
        if sys.version_info >= (3, 14) and event == "c_return" and function.__name__ == "__enter__":
            return
        file = frame.f_code.co_filename
        is_ours = __file__ in (file, frame.f_back and frame.f_back.f_code.co_filename)
        calls += event in ("call", "c_return") and not is_ours and file.endswith(within)
        if calls > number:
            sys.setprofile(None)
            signal.raise_signal(signal.SIGINT)

    try:
        sys.setprofile(count)
        yield lambda: calls
    finally:
        sys.setprofile(None)


def calls_made(work):
    with interrupt_at_call(float("inf")) as calls:
        work()
    return calls()


def interrupted_at_call(number, work, within=("",)):
    """Whether `work` made so many calls in files with these endings."""
    with suppress(KeyboardInterrupt), interrupt_at_call(number, within) as calls:
        work()
    return calls() > number


def interrupted_after(seconds, work):
    """This one also lands while the main thread waits, or is in a kernel."""
    armed = True
    signal.signal(signal.SIGALRM, lambda *_: armed and signal.raise_signal(signal.SIGINT))
    try:
        signal.setitimer(signal.ITIMER_REAL, seconds)
        work()
        armed = False
    except KeyboardInterrupt:
        return True
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
    return False


def interrupt(counters, rng):
    """Gives how many interrupts landed."""

    def edit_and_step():
        counters.edit(random.Random(edit))
        counters.step()

    landed = 0
    for work in (counters.step, edit_and_step):
        edit, start = rng.random(), time.perf_counter()
        calls = calls_made(work)
        seconds = time.perf_counter() - start
        edit += 1
        landed += interrupted_at_call(rng.randrange(calls), work)
        counters.check()
        edit += 1
        landed += interrupted_after(rng.uniform(1e-6, seconds / 2), work)
        counters.check()
    return landed


def edit_and_close(counters, rng):
    """Another thread edits while this one steps, and in the end closes the session."""

    def meddle(action, times):
        for _ in range(times):
            time.sleep(rng.uniform(0, 0.004))
            action()

    with ThreadPoolExecutor(1) as other:
        editing = other.submit(meddle, lambda: counters.edit(rng), 4)
        while not editing.done():
            counters.step()
        editing.result()
        counters.check()
        counters.edit(rng)  # so that the close may meet a step that is being planned
        closing = other.submit(meddle, counters.session.close, 1)
        try:
            while True:
                counters.step()
        except errors.FailedPreconditionError as error:
            assert "is closed" in str(error), error
        closing.result()


def assert_threads_end(before):
    for thread in set(threading.enumerate()) - before:
        if not thread.name.startswith(("workbench-rpc", "workbench loop")):  # the process's own
            thread.join(PATIENCE / 2)
            assert not thread.is_alive(), thread


def main(setting, seeds):
    signal.signal(signal.SIGINT, signal.default_int_handler)
    sys.setswitchinterval(1e-4)
    # Python itself drops an interrupt that lands in a finaliser.
    sys.unraisablehook = lambda e: e.exc_type is KeyboardInterrupt or sys.__unraisablehook__(e)
    landed, target = 0, None
    with ExitStack() as stack:
        if setting == "remote":
            from workbench.distributed.backend import LocalBackend
            from workbench.distributed.server import Server

            target = stack.enter_context(Server(LocalBackend(gpus=0))).target
        for seed in seeds:
            faulthandler.dump_traceback_later(PATIENCE, exit=True)
            print("seed", seed, flush=True)
            rng, before = random.Random(f"{setting} {seed}"), set(threading.enumerate())
            counters = Counters(setting, target)
            counters.check()
            landed += interrupt(counters, rng)
            edit_and_close(counters, rng)
            counters.close()
            assert_threads_end(before)
    assert landed, "no interrupt landed"


if __name__ == "__main__":
    main(sys.argv[1], range(*map(int, sys.argv[2:])))
