"""What widgets need to know of the kernel: which cell is running, and when it is interrupted.

JupyterLab and Notebook 7 send a cell's id and metadata with its code. Where a front end sends
neither, or there is no kernel, no cell is known.
"""

import re
import threading
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from IPython.core.getipython import get_ipython

_CACHED_RESULT = re.compile(r"_{1,3}|_\d+")


class Cell(NamedTuple):
    """One run of a cell."""

    id: str
    run: str
    """The id of the request, which differs from run to run."""
    code: str
    metadata: Mapping[str, Any]


def running_cell() -> Cell | None:
    request = getattr(get_ipython(), "parent_header", None) or {}
    metadata = request.get("metadata", {})
    if "cellId" not in metadata:
        return None
    return Cell(
        metadata["cellId"], request["header"]["msg_id"], request["content"]["code"], metadata
    )


class KernelEvents:
    """Calls its owner back, once `listen` has been called in a kernel."""

    def __init__(
        self,
        before_cell: Callable[[str], None],
        after_cell: Callable[[], None],
        interrupted: Callable[[], None],
    ) -> None:
        self._before_cell, self._after_cell = before_cell, after_cell
        self._interrupted = interrupted

    def listen(self) -> None:
        """Calling it again changes nothing."""
        if shell := get_ipython():
            shell.events.register("pre_run_cell", self._pre_run_cell)
            shell.events.register("post_run_cell", self._post_run_cell)

    def _pre_run_cell(self, info: Any) -> None:
        if info.cell_id is not None:
            self._before_cell(info.cell_id)

    def _post_run_cell(self, result: Any) -> None:
        # Between cells ipykernel puts this handler back. Its own ignores the interrupt.
        if kernel := getattr(get_ipython(), "kernel", None):
            kernel.saved_sigint_handler = self._on_signal
        if result is not None and isinstance(result.error_in_exec, KeyboardInterrupt):
            self._interrupted()
        self._after_cell()

    def _on_signal(self, *_: object) -> None:
        """On a thread of its own, since a signal handler must not wait for a lock."""
        threading.Thread(target=self._interrupted, name="workbench stop", daemon=True).start()


def user_variables() -> dict[str, Any]:
    return dict(getattr(get_ipython(), "user_ns", {}))


def forget_result(value: object) -> None:
    """Take `value` out of `Out`, `_` and the like, where IPython keeps every cell's result."""
    shell: Any = get_ipython()
    if shell is None:
        return
    results = shell.user_ns["_oh"]
    for number in [number for number, held in list(results.items()) if held is value]:
        del results[number]
    # IPython stops updating `_` if these three disagree about it.
    for names in (shell.user_ns, shell.user_ns_hidden, vars(shell.displayhook)):
        for name, held in list(names.items()):
            if held is value and _CACHED_RESULT.fullmatch(name):
                names[name] = ""
    if getattr(shell.last_execution_result, "result", None) is value:
        shell.last_execution_result.result = None
