"""When each job of some threads would start and end. Nothing here knows of graphs.

Threads hold each other up in three ways. One waits for a signal that another posts. Only one runs
Python at a time, and it keeps the interpreter until it waits or starts work that needs none. And
such work, a large NumPy call for instance, shares the cores.
"""

from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import NamedTuple

from workbench.trace.span import Span


class Job(NamedTuple):
    """A thread waits for each of `awaits`, runs Python, works, and then posts a signal."""

    python_ns: float = 0
    work_ns: float = 0
    cores: float = 1
    """How many the work keeps busy. A card's own work takes none."""
    awaits: tuple[Hashable, ...] = ()
    posts: Hashable = None
    describe: Callable[[], Span] | None = None
    """The span to show it as."""


class Thread(NamedTuple):
    jobs: list[Job]
    wake_ns: float = 0
    """What it costs to go on after sleeping, whether for a signal or for the interpreter."""
    is_hardware: bool = False
    """Whether it is a card's stream, which needs no interpreter."""


class Timed(NamedTuple):
    job: Job
    start_ns: float
    end_ns: float


def simulate(threads: Sequence[Thread], cores: float) -> list[Timed]:
    """Every job, in the order in which they end.

    Python takes turns, and other work does not:

    >>> both = [Thread([Job(python_ns=10, work_ns=100)]) for _ in range(2)]
    >>> [(start, end) for _, start, end in simulate(both, cores=2)]
    [(0.0, 110.0), (10.0, 120.0)]
    """
    return _Simulation(cores).run(threads)


class _Busy(NamedTuple):
    ns: float
    cores: float


# A thread is a generator. It yields the time that it spends, or None to sleep until it is woken.
_Process = Iterator[_Busy | None]


class _Simulation:
    def __init__(self, cores: float) -> None:
        self.cores, self.now = cores, 0.0
        self.timed: list[Timed] = []
        self.awake: deque[int] = deque()
        self.holder: int | None = None  # of the interpreter
        self.next_in_line: deque[int] = deque()
        self.posted: set[Hashable] = set()
        self.sleepers: defaultdict[Hashable, list[int]] = defaultdict(list)

    def run(self, threads: Sequence[Thread]) -> list[Timed]:
        processes = [self._process(index, thread) for index, thread in enumerate(threads)]
        self.awake += range(len(threads))
        busy: dict[int, _Busy] = {}
        while True:
            while self.awake:
                index = self.awake.popleft()
                if (spent := next(processes[index], None)) is not None:
                    busy[index] = spent
            if not busy:
                assert not self.sleepers, "a step's order leaves no circle of waits"
                return self.timed
            busy = self._until_one_is_done(busy)

    def _until_one_is_done(self, busy: dict[int, _Busy]) -> dict[int, _Busy]:
        slowdown = max(1, sum([cores for _, cores in busy.values()]) / self.cores)
        left = [ns * slowdown if cores else ns for ns, cores in busy.values()]
        elapsed = min(left)
        self.now += elapsed
        still = {}
        for (index, (_, cores)), ns in zip(busy.items(), left, strict=True):
            if ns == elapsed:
                self.awake.append(index)
            else:
                still[index] = _Busy((ns - elapsed) / (slowdown if cores else 1), cores)
        return still

    def _process(self, me: int, thread: Thread) -> _Process:
        for job in thread.jobs:
            start = self.now
            for signal in job.awaits:
                if signal not in self.posted:
                    self._let_go(me)
                    self.sleepers[signal].append(me)
                    yield None
                    yield from self._take_turn(me, thread, has_slept=True)
            if self.holder != me:
                yield from self._take_turn(me, thread)
                start = start if job.awaits else self.now
            if job.python_ns:
                yield _Busy(job.python_ns, 1)
            if job.work_ns:
                self._let_go(me)
                yield _Busy(job.work_ns, job.cores)
                yield from self._take_turn(me, thread)
            if job.posts is not None:
                self.posted.add(job.posts)
                self.awake += self.sleepers.pop(job.posts, ())
            self.timed.append(Timed(job, start, self.now))
        self._let_go(me)

    def _take_turn(self, me: int, thread: Thread, has_slept: bool = False) -> _Process:
        if thread.is_hardware:
            return
        if self.holder is None:
            self.holder = me
        else:
            self.next_in_line.append(me)
            has_slept = True
            yield None
        if has_slept:
            yield _Busy(thread.wake_ns, 1)

    def _let_go(self, me: int) -> None:
        if self.holder == me:
            self.holder = self.next_in_line.popleft() if self.next_in_line else None
            if self.holder is not None:
                self.awake.append(self.holder)
