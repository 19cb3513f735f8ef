"""Where a session keeps one variable's value, and what it takes to undo a write.

A write replaces the variable's array and never changes the old one. So a step that has read a
variable keeps a whole value, and undoing a write is putting the old array back.

A cell logs each write until its step has ended. Steps do not wait for each other, so others may
write in between. Undoing one step then makes the later writes again, without it:

    value 0;  step A adds 1;  step B adds 10, and ends well;  A fails;  the value is 0 + 10
"""

import threading
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple, Protocol

from workbench.errors import AbortedError, FailedPreconditionError
from workbench.ir.node import Node

Convert = Callable[[Any], Any]


class Writer(Protocol):
    """A step, as a cell knows it. `runtime.journal` has the class."""

    kept: bool | None
    """Whether its writes stand. None until it has ended."""

    def note(self, settle: Callable[[], object]) -> None:
        """Call `settle` when the step ends. Raises if it has ended."""


class _Write(NamedTuple):
    writer: Writer
    before: Any
    added: Any
    """For an update that follows another step's write in the log. Otherwise None."""


class Cell:
    """One variable's value, in its device's memory."""

    def __init__(self, node: Node) -> None:
        self.name = node.name
        self.lock = threading.Lock()
        self.activate: Callable[[], AbstractContextManager[object]] = nullcontext
        """That of its device, for the sums that an undo makes again."""
        self._value: Any = None
        self._origin: int | None = 0
        self._log: list[_Write] = []
        self._moved: tuple[Cell, Convert, Convert] | None = None
        self._wiped = False

    @property
    def value(self) -> Any:
        """With the writes of steps that are under way. Setting it is for good, under the lock."""
        value = self._value
        if self._moved is None:
            return value
        successor, _, back = self._moved
        return _converted(back, successor.value)

    @value.setter
    def value(self, value: Any) -> None:
        self.write(value, None)

    @property
    def origin(self) -> int | None:
        """Which initial value it holds, or 0 for none. None once a write to it has come to stay."""
        with self.lock:
            return None if any(write.writer.kept for write in self._log) else self._origin

    def start(self, value: Any, origin: int) -> None:
        """Give it an initial value, unless it has been written. Steps under way come after that."""
        with self.lock:
            if self._wiped:
                raise self._gone()
            if self._origin is None or any(write.writer.kept for write in self._log):
                return
            if self._log:
                self._log[0], self._origin = self._log[0]._replace(before=value), origin
            else:
                self._value, self._origin = value, origin

    def read(self) -> Any:
        if (value := self.value) is None:
            if self._wiped:
                raise self._gone()
            raise FailedPreconditionError(
                f"variable {self.name!r} has no value yet. Assign to it first, or feed it"
            )
        return value

    def settled(self) -> Any:
        """The value without the writes of steps that are under way."""
        with self.lock:
            return self._without(lambda writer: not writer.kept)[0]

    def write(
        self, value: Any, writer: Writer | None, added: Callable[[], Any] | None = None
    ) -> None:
        """Call it under the lock. For an update, `added` gives a new array of what it added."""
        if self._wiped:
            raise self._gone()
        if self._moved is not None:
            successor, there, _ = self._moved
            successor.write(there(value), writer, added and (lambda: there(added())))
            return
        log = self._log
        if writer is None:
            self._log, self._origin = [], None
        elif not log:
            writer.note(self._settle)
            log.append(_Write(writer, self._value, None))
        else:
            writer.note(self._settle)
            if len(log) > 1 or log[0].writer is not writer:
                self._log = [*_merged(log), _Write(writer, self._value, added and added())]
        self._value = value

    def move_to(self, successor: "Cell", there: Convert, back: Convert) -> None:
        """Hand over to another device's cell. Steps that are under way go on through this one."""
        with self.lock:
            successor.lock, successor._value = self.lock, _converted(there, self._value)
            successor._origin = self._origin
            successor._log = [
                _Write(writer, _converted(there, before), _converted(there, added))
                for writer, before, added in self._log
            ]
            self._moved, self._value, self._log = (successor, there, back), None, []

    def wipe(self) -> None:
        """For good: a step that is under way can neither read the value nor bring it back."""
        with self.lock:
            self._wiped, self._value, self._log = True, None, []

    def _settle(self) -> None:
        """Undo the writes of steps that failed, and forget those that can no longer be undone."""
        with self.lock:
            cell = self
            while cell._moved is not None:
                cell = cell._moved[0]
            if len(cell._log) == 1 and cell._log[0].writer.kept:  # the usual case
                cell._origin, cell._log = None, []
                return
            value, log = cell._without(lambda writer: writer.kept is False)
            if any(write.writer.kept for write in log):
                cell._origin = None
            while log and log[0].writer.kept:
                del log[0]
            cell._value, cell._log = value, log

    def _without(self, is_left_out: Callable[[Writer], bool]) -> tuple[Any, list[_Write]]:
        """The value and the log, had some steps never written."""
        values = [*(write.before for write in self._log), self._value]
        value, log = values[0], []
        for (writer, before, added), after in zip(self._log, values[1:], strict=True):
            if is_left_out(writer):
                continue
            log.append(_Write(writer, value, added))
            if added is None or value is before or value is None or value.shape != added.shape:
                value = after
            else:
                with self.activate():
                    value = value + added
        return value, log

    def _gone(self) -> AbortedError:
        return AbortedError(f"a Reset has wiped variable {self.name!r}. Make a new session")


def _merged(log: list[_Write]) -> list[_Write]:
    """With neighbours that both stand as one, so that a long step holds few of others' arrays."""
    merged = log[:1]
    for write in log[1:]:
        last = merged[-1]
        if last.writer.kept and write.writer.kept:
            is_sum = last.added is not None and write.added is not None
            merged[-1] = last._replace(added=last.added + write.added if is_sum else None)
        else:
            merged.append(write)
    return merged


def _converted(convert: Convert, value: Any) -> Any:
    return None if value is None else convert(value)
