"""Work that must not hold up the kernel, which has the page's messages to answer."""

import threading
import time
from collections.abc import Callable

from workbench.base.interrupts import uninterrupted

_SHORTEST_PAUSE = 0.15  # seconds between redraws


class Background:
    """One job at a time, on a thread. The job watches `stopping`."""

    def __init__(self) -> None:
        self.stopping = threading.Event()
        self._thread: threading.Thread | None = None
        self._busy = threading.Lock()  # an interrupted `join` can mark a live thread as ended

    @property
    def is_busy(self) -> bool:
        return self._busy.locked()

    def start(self, job: Callable[[], None]) -> None:
        def run() -> None:
            try:
                job()
            finally:
                busy.release()

        with uninterrupted():
            self.stopping.clear()
            busy = threading.Lock()
            busy.acquire()
            thread = threading.Thread(target=run, name="workbench widget", daemon=True)
            self._thread, self._busy = thread, busy
            thread.start()

    def wait(self) -> None:
        """Wait for the job's end. Interrupting the wait stops the job too."""
        try:
            if self._thread is not threading.current_thread():
                with self._busy:
                    pass
        except KeyboardInterrupt:
            self.stopping.set()
            raise

    def stop_and_wait(self) -> None:
        self.stopping.set()
        self.wait()


class Throttle:
    """Calls `redraw` when asked, but not so often that it takes over a fifth of the time."""

    def __init__(self, redraw: Callable[[], None]) -> None:
        self._redraw = redraw
        self._due = time.monotonic() + _SHORTEST_PAUSE

    def __call__(self) -> None:
        if (start := time.monotonic()) >= self._due:
            self._redraw()
            end = time.monotonic()
            self._due = end + max(_SHORTEST_PAUSE, 4 * (end - start))


class Debounce:
    """Calls `redraw` once, shortly after a burst of changes: a loop may add a thousand nodes.

    A graph that watches with `changed` keeps neither this nor its widget alive.
    """

    def __init__(self, redraw: Callable[[], None]) -> None:
        self._redraw = redraw
        self._pending = threading.Lock()

    def changed(self) -> None:
        if not self._pending.locked():
            with uninterrupted():  # or a redraw might be pending for ever
                if self._pending.acquire(blocking=False):
                    timer = threading.Timer(_SHORTEST_PAUSE, self._fire)
                    timer.daemon = True
                    timer.start()

    def _fire(self) -> None:
        self._pending.release()  # first, so that a change during the redraw gets one of its own
        self._redraw()
