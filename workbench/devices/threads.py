"""Threads that run jobs.

Handing over a job is a single call into C, so a KeyboardInterrupt can never leave a lock held.
That is why these are not `concurrent.futures` executors.
"""

import threading
from collections.abc import Callable
from queue import SimpleQueue

import numpy as np

from workbench.base.interrupts import uninterrupted

Job = Callable[[], object]


class Worker:
    """A thread that runs jobs in order. Jobs must not raise."""

    def __init__(self, name: str) -> None:
        self._jobs: SimpleQueue[Job | None] = SimpleQueue()
        self.submit = self._jobs.put
        threading.Thread(target=self._serve, name=f"workbench {name}", daemon=True).start()

    def stop(self) -> None:
        """End the thread once it has run the jobs that it has."""
        self._jobs.put(None)

    def _serve(self) -> None:
        np.seterr(all="ignore")  # inf and NaN are results, not errors
        while job := self._jobs.get():
            job()
            del job  # an idle thread keeps no arrays alive


class Pool:
    """As many workers as there are jobs at once, since jobs wait for each other."""

    def __init__(self) -> None:
        self._all: list[Worker] = []
        self._idle: list[Worker] = []

    def submit(self, job: Job, then: Job) -> None:
        """Run `job`, and `then` once its worker is free again."""
        try:
            worker = self._idle.pop()
        except IndexError:
            with uninterrupted():  # or a thread might start that nobody will stop
                worker = Worker("partition")
                self._all.append(worker)

        def run() -> None:
            job()
            self._idle.append(worker)
            then()

        worker.submit(run)

    def close(self) -> None:
        for worker in self._all:
            worker.stop()
