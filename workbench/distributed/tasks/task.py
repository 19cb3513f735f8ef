"""The master's end of its link to one worker, and asking several workers at once."""

import itertools
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from queue import Empty, SimpleQueue
from time import monotonic, perf_counter_ns
from typing import Any, NamedTuple

from workbench.devices.discovery import Gpus
from workbench.distributed.backend import task_name
from workbench.distributed.tasks.link import SILENT_SECONDS, Link, Message
from workbench.errors import UnavailableError, WorkbenchError
from workbench.runtime.stop import Stop

new_id = itertools.count(1).__next__
"""Names a session, a plan, a ref or a question, for the master and its workers alike."""

_SECONDS_TO_ABORT = 2
_CLOCK_SECONDS, _CLOCK_PROBES = 2, 8  # two machines' clocks drift some 20 µs apart in a second
_LONGEST_WAIT = 3600


class _Waiter(NamedTuple):
    inbox: "SimpleQueue[tuple[Task, Any] | None]"
    tasks: Collection["Task"]


class Task:
    """One worker, for as long as it lives. Its replacement is a new `Task` of the same number."""

    def __init__(
        self,
        number: int,
        address: str,
        gpus: Gpus,
        link: Link,
        on_loss: Callable[[], object],
        advice: Callable[[], str],
    ) -> None:
        self.number, self.address, self.gpus = number, address, gpus
        self.name = task_name(number)
        self.tell = link.send
        """Send a message that gets no answer. It never waits or fails."""
        self.lost: str | None = None
        """What became of it."""
        self.is_silent = False
        """Whether it has stopped answering. It keeps its variables, as it may yet come back."""
        self._link, self._on_loss, self._advice = link, on_loss, advice
        self._waiters: dict[int, _Waiter] = {}
        self._ahead, self._clock_due = 0, monotonic()

    def ask(self, *question: Any) -> Any:
        return ask({self: question})[self]

    def clock_ahead(self, stop: Stop | None = None) -> int:
        """The worker's clock less ours, in nanoseconds, to within half of a round trip."""
        if monotonic() >= self._clock_due:
            probes = []
            for _ in range(_CLOCK_PROBES):
                before = perf_counter_ns()
                theirs = ask({self: ("clock",)}, stop)[self]
                probes.append((before, theirs, perf_counter_ns()))
            self._ahead, self._clock_due = clock_offset(probes), monotonic() + _CLOCK_SECONDS
        return self._ahead

    def unavailable(self) -> UnavailableError:
        if self.lost is None:
            return UnavailableError(
                f"{self.name} has not answered for {SILENT_SECONDS} s: its worker at "
                f"{self.address} is frozen, overloaded or cut off. Steps that need it work again "
                "once it answers, or Dask has replaced it."
            )
        return UnavailableError(f"{self.name} is gone: {self.lost}. {self._advice()}")

    def lose(self, why: str) -> None:
        """Fail whatever waits for this task, now and from now on."""
        if self.lost is None:
            self.lost = why
            self._on_loss()
            self._link.close()
            self._fail_waiters()

    def note_silence(self, is_silent: bool) -> None:
        self.is_silent = is_silent
        if is_silent:
            self._fail_waiters()

    def _fail_waiters(self) -> None:
        for waiter in list(self._waiters.values()):
            waiter.inbox.put((self, self.unavailable()))

    def receive(self, kind: str, *parts: Any) -> None:
        if kind == "answer":
            number, answer = parts
            if waiter := self._waiters.get(number):
                waiter.inbox.put((self, answer))
        else:  # "cut": tensors that this task sent to that address may never arrive
            for waiter in list(self._waiters.values()):
                for peer in (task for task in waiter.tasks if task.address == parts[0]):
                    message = f"{peer.name} is out of reach: its connection to a peer broke."
                    waiter.inbox.put((peer, UnavailableError(message)))


def clock_offset(probes: Collection[tuple[int, int, int]]) -> int:
    """How far another clock is ahead, from readings of it between two of ours.

    Each probe bounds the offset from both sides. Processes of one machine share a clock, so
    where the bounds allow zero, that is the best guess.

    >>> clock_offset([(0, 1070, 100), (200, 1210, 220)]), clock_offset([(0, 70, 100)])
    (1000, 0)
    """
    least = max(theirs - after for _, theirs, after in probes)
    most = min(theirs - before for before, theirs, _ in probes)
    return 0 if least <= 0 <= most else (least + most) // 2


def ask(questions: Mapping[Task, Message], stop: Stop | None = None) -> dict[Task, Any]:
    """Every task's answer. The first failure aborts the others' work, and is raised."""
    number, waiter = new_id(), _Waiter(SimpleQueue(), questions.keys())
    answers: dict[Task, Any] = {}
    asked: set[Task] = set()
    try:
        for task in questions:
            task._waiters[number] = waiter  # first, so that no loss goes unnoticed
            if task.lost or task.is_silent:
                raise task.unavailable()
        for task, question in questions.items():
            asked.add(task)
            task.tell("ask", number, *question)
        if stop is not None:
            stop.on_cancel(lambda: waiter.inbox.put(None))
        while len(answers) < len(questions):
            seconds = None if stop is None else stop.remaining()
            if event := _next(waiter, _LONGEST_WAIT if seconds is None else seconds):
                answers[event[0]] = answer = event[1]
                if isinstance(answer, WorkbenchError):
                    raise answer
            elif stop is not None:
                stop.check()
        return answers
    except BaseException:
        for task in questions if asked else ():
            task.tell("abort", number)
        # Nothing of the step should run once the caller has the error. But an op that has begun
        # cannot be stopped, and must not keep the caller waiting for long.
        busy = {task for task in asked - answers.keys() if not task.is_silent}
        deadline = monotonic() + _SECONDS_TO_ABORT
        while busy and (left := deadline - monotonic()) > 0:
            if event := _next(waiter, left):
                busy.discard(event[0])
        answers = {}  # a traceback keeps this frame, which must not keep the error in turn
        answer = event = None
        raise
    finally:
        for task in questions:
            task._waiters.pop(number, None)


def _next(waiter: _Waiter, seconds: float) -> tuple[Task, Any] | None:
    with suppress(Empty):
        return waiter.inbox.get(timeout=min(seconds, _LONGEST_WAIT))
    return None
