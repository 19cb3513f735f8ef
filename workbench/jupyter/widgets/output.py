"""Keeps the snapshot and picture in a widget's cell output up to date.

Jupyter's own way to change an output, `update_display`, draws the widget anew and loses its zoom.
So that is used only where nobody is looking, as under `nbconvert --execute`. Otherwise the widget
sends the new forms as a message, and our JupyterLab extension writes them into the notebook.
"""

import os
import threading
import time
from collections.abc import Callable
from typing import Any, TypeAlias

from IPython.core.getipython import get_ipython
from IPython.display import display

Forms: TypeAlias = dict[str, Any]
"""An output's data, by MIME type."""

_QUIET = 0.3  # seconds without a change before the output follows


class Follower:
    """Makes a widget's forms when they are wanted, and `deliver`s them once it has settled."""

    def __init__(self, make: Callable[[], Forms], deliver: Callable[[Forms], None]) -> None:
        self._make, self._deliver = make, deliver
        self._lock = threading.RLock()  # held from making to delivering, which keeps their order
        self._waiting = threading.Lock()
        self._forms: Forms = {}
        self._stale = True
        self._delivered = True
        self._due = 0.0
        self._quiet = _QUIET

    def forms(self) -> Forms:
        with self._lock:
            if self._stale:
                self._stale = False  # first, so that a change meanwhile is not lost
                start = time.monotonic()
                self._forms = self._make()
                self._quiet = max(_QUIET, 4 * (time.monotonic() - start))
            return self._forms

    def changed(self) -> None:
        self._stale, self._delivered = True, False

    def deliver(self, *, again: bool = False) -> None:
        with self._lock:
            if again or not self._delivered:
                self._delivered = True
                self._deliver(self.forms())

    def cancel(self) -> None:
        """Deliver nothing more, and let go of the widget."""
        self._make, self._deliver = dict, lambda _: None

    def deliver_when_quiet(self) -> None:
        self._due = time.monotonic() + self._quiet
        if self._waiting.acquire(blocking=False):
            threading.Thread(target=self._wait, name="workbench output", daemon=True).start()

    def _wait(self) -> None:
        while (pause := self._due - time.monotonic()) > 0:
            time.sleep(pause)
        self._waiting.release()
        self.deliver()


def unattended() -> bool:
    """Whether a program is running the notebook into a file. It cannot answer `input()`.

    Nor can Voilà, but it goes on to show the widgets.
    """
    request = getattr(get_ipython(), "parent_header", None) or {}
    silent = request.get("content", {}).get("allow_stdin") is False
    return silent and not os.environ.get("SERVER_SOFTWARE", "").startswith("voila")


class UnattendedOutputs:
    """The outputs of one widget in such a run. `refresh` is called after every cell."""

    def __init__(self, name: str, refresh: Callable[[], None]) -> None:
        self._name = name
        shell: Any = get_ipython()
        self._events = shell.events
        self._after_cell = lambda _result: refresh()
        self._events.register("post_run_cell", self._after_cell)

    def show(self, forms: Forms, *, update: bool = False) -> None:
        display(forms, raw=True, display_id=self._name, update=update)  # type: ignore[no-untyped-call]

    def close(self) -> None:
        self._events.unregister("post_run_cell", self._after_cell)
