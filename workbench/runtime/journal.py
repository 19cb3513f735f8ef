"""All of a step's writes to variables happen, or none does.

A write takes effect at once, and its cell keeps the old array (see `ops.cells`). The step's journal
lists those cells. When the step ends, one assignment to `kept` decides for them all, and each cell
then drops its old array or puts it back.
"""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, TypeVar

import numpy as np

from workbench.base.interrupts import uninterrupted
from workbench.errors import CancelledError
from workbench.runtime.stop import Stop

_T = TypeVar("_T")


class Journal:
    """One step's. No step of a session ends while somebody holds its `endings` lock."""

    __slots__ = ("_endings", "_unsettled", "kept")

    def __init__(self, endings: AbstractContextManager[object]) -> None:
        self.kept: bool | None = None
        """Whether the writes stand. None until the step has ended."""
        self._endings = endings
        self._unsettled: list[Callable[[], object]] = []

    def note(self, settle: Callable[[], object]) -> None:
        """Before a write: `settle` will be called, perhaps twice, once `kept` is known."""
        self._unsettled.append(settle)  # before the check, so that `end` cannot miss it
        if self.kept is not None:
            raise CancelledError("The step was cancelled.")

    def on_end(self, settle: Callable[[], object]) -> None:
        """For writes that were made elsewhere. If the step has ended, `settle` is called now."""
        with self._endings:
            self._unsettled.append(settle)
            if self.kept is not None:
                self._settle()

    def end(self, keep: bool) -> bool:
        """From any thread, and as often as you like. The first call decides. Gives `kept`."""
        with self._endings:
            if self.kept is None:
                self.kept = keep
            if self.kept:  # an interrupt here only leaves an old array until the next write
                self._settle()
            elif self._unsettled:
                with uninterrupted(), np.errstate(all="ignore"):
                    self._settle()
            return self.kept

    def undo(self) -> None:
        """Unless the step has ended well."""
        if not self.kept:
            self.end(keep=False)

    def _settle(self) -> None:
        for settle in self._unsettled:
            settle()
        self._unsettled = []


def all_or_none(
    endings: AbstractContextManager[object], stop: Stop | None, step: Callable[..., _T], *args: Any
) -> _T:
    """Call `step(journal, *args)`. Its writes are undone unless it returns."""
    journal = Journal(endings)
    try:
        try:
            if stop is not None:  # at once, since whoever cancels need not wait for a long op
                stop.on_cancel(journal.undo)
            results = step(journal, *args)
            if not journal.end(keep=True) and stop is not None:
                stop.check()
            return results
        except BaseException:
            journal.undo()
            raise
    except BaseException:  # an interrupt may have come just as a failure was being undone
        journal.undo()
        raise
