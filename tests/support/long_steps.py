"""Steps that last until they are stopped, and say when they have begun."""

import threading
import time
from concurrent.futures import Future

import numpy as np

import workbench as wb

PATIENCE = 60
"""Seconds to wait for what should come at once, on a loaded machine."""


def endless(name="endless"):
    """A scalar that takes minutes of short ops, after the variable `name`/begun has become 1."""
    begun = wb.variable(np.float64(0), name=f"{name}/begun")
    x = wb.assign(begun, 1.0) * np.ones((1500, 1)) * np.zeros((1, 1500))
    for _ in range(600):
        x = x @ x
    return wb.identity(np.sum(x), name=name)


def in_background(function, *arguments, **options):
    """A future. Its thread is a daemon, so a call that hangs fails one test and not the run."""
    future = Future()

    def call():
        try:
            future.set_result(function(*arguments, **options))
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=call, daemon=True).start()
    return future


def wait_until(condition, seconds=PATIENCE):
    deadline = time.monotonic() + seconds
    while not (answer := condition()):
        assert time.monotonic() < deadline, f"{condition.__name__} stayed false for {seconds} s"
        time.sleep(0.02)
    return answer
