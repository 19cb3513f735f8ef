"""Partial runs: one step in pieces, with the client's own code in between.

Each piece is an ordinary step of a backend session. It also fetches those of its tensors that a
later piece will need, and that piece is fed them. So no node runs twice, and an abandoned run
holds some arrays but no thread. Only constants and variables are read anew by each piece.

The pieces share a journal, so one that fails undoes the writes of those before it. A run that is
abandoned has not failed, and its writes stand.
"""

import threading
import uuid
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from workbench.distributed.backend import BackendSession, StepResult
from workbench.errors import AbortedError, CancelledError, InvalidArgumentError
from workbench.ir.node import producer, spec_of
from workbench.ir.registry import traits
from workbench.passes.lowering import Request
from workbench.passes.variables import with_plain_variables
from workbench.runtime.arguments import check_feed_count, feed_reader

MAX_UNFINISHED = 100
"""Per session. One more drops the run that has been left alone the longest."""


class PartialRuns:
    """One session's unfinished partial runs, by handle.

    >>> from workbench.distributed.backend import LocalBackend, SessionOptions
    >>> with wb.Graph() as g:
    ...     a, b = wb.placeholder("int32", name="a"), wb.placeholder("int32", name="b")
    ...     _ = wb.op("Mul", wb.op("Neg", a, name="first"), b, name="second")
    >>> runs = PartialRuns(LocalBackend(gpus=0).open(g, SessionOptions()))
    >>> handle = runs.setup(Request(("a", "b"), ("first", "second"), ()))
    >>> runs.run(handle, Request(("a",), ("first",), ()), [2]).values
    [np.int32(-2)]
    >>> runs.run(handle, Request(("b",), ("second",), ()), [5]).values
    [np.int32(-10)]
    """

    def __init__(self, session: BackendSession) -> None:
        self._session = session
        self._runs: dict[str, _PartialRun] = {}  # the one used last comes last
        self._lock = threading.Lock()

    def setup(self, whole: Request) -> str:
        """Declare all that the pieces will feed, fetch and run."""
        run, handle = _PartialRun(self._session, whole), uuid.uuid4().hex
        with self._lock:
            is_full = len(self._runs) >= MAX_UNFINISHED
            oldest = self._runs.pop(next(iter(self._runs))) if is_full else None
            self._runs[handle] = run
        if oldest is not None:
            oldest.abandon()
        return handle

    def close(self) -> None:
        """Abandon them all. Shared variables outlive the session, and must not wait for these."""
        with self._lock:
            runs, self._runs = self._runs, {}
        for run in runs.values():
            run.abandon()

    def run(
        self, handle: str, request: Request, values: Sequence[Any], **options: Any
    ) -> StepResult:
        """The piece that uses up the feeds and fetches also runs the targets, and ends the run.

        A piece that is refused changes nothing. One that fails while it runs undoes the run.
        The `options` are those of `BackendSession.run`.
        """
        with self._lock:
            if (run := self._runs.pop(handle, None)) is None:
                raise _unknown(handle)
            self._runs[handle] = run
        with run.lock:
            if run.over:
                raise _unknown(handle)
            try:
                return run.piece(request, values, **options)
            finally:
                if run.over:
                    run.journal.undo()
                    with self._lock:
                        self._runs.pop(handle, None)


class _PartialRun:
    def __init__(self, session: BackendSession, whole: Request) -> None:
        self.lock, self.over = threading.Lock(), False
        self._session, self._whole = session, whole
        with session.graph.store.lock:
            graph, self._edits = session.graph.store.snapshot(), session.graph.store.edits
        session.prepare(whole)
        self._nodes = with_plain_variables(graph, set(whole.feeds))
        self._read_anew = {
            n for n, node in graph.items() if node.op == "Const" or traits(node.op).is_variable
        }
        self._unfed, self._unfetched = set(whole.feeds), set(whole.fetches)
        self._held: dict[str, Any] = {}  # tensors that were fed or computed, and are still needed
        self._done: frozenset[str] = frozenset()
        self.journal = session.journal()

    def piece(self, request: Request, values: Sequence[Any], **options: Any) -> StepResult:
        self._check(request, values)
        held = self._held | {
            tensor: np.array(feed_reader(producer(tensor), spec_of(self._nodes, tensor))(value))
            for tensor, value in zip(request.feeds, values, strict=True)
        }
        unfed, unfetched = self._unfed - set(request.feeds), self._unfetched - set(request.fetches)
        last = not unfed and not unfetched
        targets = self._whole.targets if last else request.targets
        running, feeds = self._walk(request.fetches, targets, self._done)
        if missing := sorted(feeds & unfed):
            raise InvalidArgumentError(
                f"This piece of the partial run needs {missing[0]!r}, which has not been fed yet. "
                "Feed it now, or fetch this later.",
                node=producer(missing[0]),
            )
        done = self._done | (running - self._read_anew)
        needed_later = self._walk(unfetched, self._whole.targets, done)[1] - unfed
        extra = sorted(needed_later - held.keys())
        tensors = [name for name in request.fetches if not name.startswith("^")]
        ends = [*targets, *(name[1:] for name in request.fetches if name.startswith("^"))]
        ends = [name for name in ends if name in running]
        step = Request(tuple(sorted(feeds)), (*tensors, *extra), tuple(ends), self._done)

        self.over = True  # if the step fails, nobody knows which of its nodes have run
        fed = [held[tensor] for tensor in step.feeds]
        result = self._session.run(step, fed, journal=self.journal, **options)
        fetched = dict(zip(step.fetches, result.values, strict=True))
        self._held = {t: held[t] if t in held else np.array(fetched[t]) for t in needed_later}
        self._unfed, self._unfetched, self._done, self.over = unfed, unfetched, done, last
        if (last and not self.journal.end(keep=True)) or self.journal.kept is False:
            raise CancelledError("This partial run was dropped while a piece of it ran.")
        return result._replace(values=[fetched.get(name) for name in request.fetches])

    def abandon(self) -> None:
        """Between pieces, its writes stand. A piece that is under way cannot be left half done."""
        is_idle = self.lock.acquire(blocking=False)
        self.over = True
        self.journal.end(keep=is_idle)
        if is_idle:
            self.lock.release()

    def _walk(
        self, fetches: Collection[str], targets: Collection[str], done: Collection[str]
    ) -> tuple[set[str], set[str]]:
        """The nodes that must still run for these, and the tensors that they must be fed."""
        declared, running, feeds = set(self._whole.feeds), set[str](), set[str]()
        pending = [*fetches, *(f"^{name}" for name in targets)]
        while pending:
            is_control = (wanted := pending.pop()).startswith("^")
            name = producer(tensor := wanted.removeprefix("^"))
            if tensor in declared or (name in done and not is_control):
                feeds.add(tensor)
            elif name not in done and name not in running:
                running.add(name)
                pending += self._nodes[name].data_inputs
                pending += (f"^{earlier}" for earlier in self._nodes[name].control_inputs)
        return running, feeds

    def _check(self, request: Request, values: Sequence[Any]) -> None:
        if self._session.graph.store.edits != self._edits:
            self.over = True
            raise AbortedError("The graph was edited during this partial run. Set up a new one.")
        check_feed_count(request, values)
        for verb, names, declared, left in (
            ("fed", request.feeds, self._whole.feeds, self._unfed),
            ("fetched", request.fetches, self._whole.fetches, self._unfetched),
            ("run", request.targets, self._whole.targets, set(self._whole.targets) - self._done),
        ):
            for name in (name for name in names if name not in left):
                problem = (
                    f"has already been {verb} in this partial run. Each can be {verb} only once"
                    if name in declared
                    else f"cannot be {verb} in this partial run. Declare it in the setup"
                )
                raise InvalidArgumentError(f"{name.removeprefix('^')!r} {problem}.")


def _unknown(handle: str) -> InvalidArgumentError:
    return InvalidArgumentError(
        f"There is no partial run {handle[:40]!r}: it has finished or failed, or {MAX_UNFINISHED} "
        "newer ones took its place. Set up a new one."
    )
