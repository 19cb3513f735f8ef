"""Telling a running step to stop: by a deadline, or because somebody cancels it."""

import threading
from collections.abc import Callable
from time import monotonic

from workbench.errors import CancelledError, DeadlineExceededError, WorkbenchError


class Stop:
    """One step's signal. The step asks it between ops, so an op that has begun still finishes.

    >>> stop = Stop(timeout=60)
    >>> stop.check()
    >>> stop.cancel()
    >>> stop.check()
    Traceback (most recent call last):
    workbench.errors.CancelledError: The step was cancelled.
    """

    def __init__(self, timeout: float | None = None) -> None:
        self._deadline = None if timeout is None else monotonic() + timeout
        self._reason: tuple[type[WorkbenchError], str] | None = None
        self._listeners: list[Callable[[], object]] = []
        self._lock = threading.Lock()

    def check(self) -> None:
        if self._deadline is not None and monotonic() >= self._deadline:
            raise DeadlineExceededError("The step ran past its deadline. Give it a longer timeout.")
        if self._reason is not None:
            kind, message = self._reason  # each thread raises an exception of its own
            raise kind(message)

    def remaining(self) -> float | None:
        """Seconds until the deadline, for whoever waits instead of checking."""
        return None if self._deadline is None else max(self._deadline - monotonic(), 0.0)

    def cancel(
        self, kind: type[WorkbenchError] = CancelledError, message: str = "The step was cancelled."
    ) -> None:
        """From any thread, and harmless after the step. The first reason is kept."""
        with self._lock:
            self._reason = self._reason or (kind, message)
            listeners, self._listeners = self._listeners, []
        for listener in listeners:
            listener()

    def on_cancel(self, listener: Callable[[], object]) -> None:
        """Call `listener` once, when `cancel` is or has been called. A deadline calls nobody."""
        with self._lock:
            if self._reason is None:
                self._listeners.append(listener)
                return
        listener()
