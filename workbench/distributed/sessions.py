"""The master's sessions, by handle.

A session lives until it is closed, a Reset comes, or nobody has used it for a while. Whichever it
is, its handle goes first, then its steps are cancelled, and then the backend lets go of it.
"""

import itertools
import secrets
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from time import monotonic
from typing import NamedTuple, TypeAlias

from workbench.base.cache import BoundedCache
from workbench.distributed.backend import Backend, BackendSession, SessionOptions
from workbench.distributed.limits import Limits
from workbench.distributed.partial_run import PartialRuns
from workbench.distributed.rpc import Context
from workbench.errors import (
    AbortedError,
    CancelledError,
    FailedPreconditionError,
    InvalidArgumentError,
    ResourceExhaustedError,
    UnavailableError,
    WorkbenchError,
)
from workbench.formats.wire.config_pb2 import RunOptions
from workbench.graph.graph import Graph
from workbench.ir.dtypes import DType
from workbench.ir.node import spec_of
from workbench.passes.lowering import Request
from workbench.runtime.arguments import resolve
from workbench.runtime.stop import Stop

_MAX_REMEMBERED = 256
_REMEMBERED_CANCELS = 1000
_LONGEST_CANCEL_SECONDS = 60
_FOR_EVER = 1e8  # seconds: gRPC gives a call without a deadline one that no lock can wait for

_Reason: TypeAlias = tuple[type[WorkbenchError], str]
_CLOSED: _Reason = CancelledError, "The step was cancelled, since its session was closed."
_SHUT_DOWN: _Reason = UnavailableError, "The server is shutting down."


class Resolved(NamedTuple):
    """A step's names, checked against the graph."""

    request: Request
    dtypes: tuple[DType, ...]
    """Of its feeds."""


class MasterSession:
    """One client's graph, its version and its callables, and the `runner` of its steps."""

    def __init__(self, runner: BackendSession, options: SessionOptions, number: int) -> None:
        self.number = number  # from 1, in the order of creation. Unlike the handle, it is no secret
        self.handle = secrets.token_hex(16)  # a client reaches only the sessions that it was given
        self.runner, self.graph, self.options = runner, runner.graph, options
        self.version = 0
        self.lock = threading.Lock()
        """For changing the graph and its version, or the callables. Steps never take it."""
        self.timeout_ms = 0
        self.callables: dict[int, tuple[Request, RunOptions]] = {}
        self.callable_numbers = itertools.count()
        self.partial_runs = PartialRuns(runner)
        self.steps, self.calls, self.last_used, self.closed = 0, 0, monotonic(), False
        self._running: dict[Stop, int | None] = {}  # with the id that its client gave the step
        self._cancelled = BoundedCache[int, None](_REMEMBERED_CANCELS)  # these may yet arrive
        self._changed = threading.Condition()
        self._resolved = BoundedCache[tuple[int, Request], Resolved](_MAX_REMEMBERED)

    @contextmanager
    def changing(self, version: int, verb: str) -> Iterator[None]:
        """For a block that takes the graph from `version`, which must be current, to the next."""
        with self.lock:
            if version != self.version:
                raise AbortedError(
                    f"The graph is at version {self.version}, and this {verb}s version {version}. "
                    f"{verb.capitalize()} it from its current version."
                )
            yield
            self.version += 1

    def resolve(self, names: Request) -> Resolved:
        """`names` as a client wrote them. Additions change no answer, but edits may."""
        key = (self.graph.store.edits, names)
        if (found := self._resolved.get(key)) is None:
            found = self._resolved[key] = self._resolve(names)
        return found

    def _resolve(self, names: Request) -> Resolved:
        with self.graph.store.lock:
            for tensor in (*names.feeds, *names.fetches):
                _check_is_understood(self.graph, tensor)
            request = resolve(self.graph, names.feeds, names.fetches, names.targets)
            dtypes = tuple(spec_of(self.graph.store.nodes, feed).dtype for feed in request.feeds)
        if empty := [fetch[1:] for fetch in request.fetches if fetch.startswith("^")]:
            raise InvalidArgumentError(
                f"{empty[0]!r} has no output to fetch. Make it a target.", node=empty[0]
            )
        return Resolved(request, dtypes)

    @contextmanager
    def stepping(
        self, context: Context, timeout_ms: int = 0, step_id: int | None = None
    ) -> Iterator[Stop]:
        """One step's signal. A deadline, a timeout, a hang-up, a cancel or a close stops it."""
        remaining, asked = context.time_remaining(), timeout_ms or self.timeout_ms
        timeout = _FOR_EVER if remaining is None else remaining
        if asked > 0:
            timeout = min(timeout, asked / 1000)
        stop = Stop(timeout if timeout < _FOR_EVER else None)
        self._running[stop] = step_id  # before the checks, so that no cancel or close misses it
        try:
            if not context.add_callback(stop.cancel) or self.closed or step_id in self._cancelled:
                stop.cancel()
            stop.check()
            yield stop
            self.steps += 1
        finally:
            with self._changed:
                del self._running[stop]
                self._changed.notify_all()

    def cancel(self, step_id: int) -> None:
        """Return once the step has ended. A hang-up ends it too, but nobody learns when."""
        self._cancelled[step_id] = None
        stops = {stop for stop, its_id in self._running.copy().items() if its_id == step_id}
        for stop in stops:
            stop.cancel()
        with self._changed:
            self._changed.wait_for(
                lambda: stops.isdisjoint(self._running.copy()), _LONGEST_CANCEL_SECONDS
            )

    @property
    def idle_seconds(self) -> float:
        return 0 if self.calls else monotonic() - self.last_used

    def close(self, reason: _Reason = _CLOSED) -> None:
        self.closed = True
        for stop in self._running.copy():
            stop.cancel(*reason)
        self.partial_runs.close()
        self.runner.close()


def _check_is_understood(graph: Graph, tensor: str) -> None:
    """Raise the obstacle of a node that cannot run, if `tensor` is none of its known outputs."""
    name, _, index = tensor.partition(":")
    node = graph.store.nodes.get(name)
    if node and node.obstacle and (index or "0") not in map(str, range(len(node.outputs))):
        raise node.obstacle.error(f"{node.op} {name!r} {node.obstacle.reason}", node=name)


class Sessions:
    def __init__(self, backend: Backend, limits: Limits) -> None:
        self._backend, self._limits = backend, limits
        self._open: dict[str, MasterSession] = {}
        self._lock = threading.Lock()
        self._numbers, self._stopped = itertools.count(1), threading.Event()
        threading.Thread(target=self._expire, name="workbench-expiry", daemon=True).start()

    def open(self, graph: Graph, options: SessionOptions) -> MasterSession:
        session = MasterSession(self._backend.open(graph, options), options, next(self._numbers))
        with self._lock:
            if not self._stopped.is_set() and len(self._open) < self._limits.sessions:
                self._open[session.handle] = session
                return session
        session.close()
        if self._stopped.is_set():
            raise UnavailableError("The server is shutting down.")
        raise ResourceExhaustedError(
            f"This server has {self._limits.sessions:,} sessions, which is its limit. Close some, "
            "or raise --max-sessions."
        )

    @contextmanager
    def using(self, handle: str) -> Iterator[MasterSession]:
        """The session, which does not expire meanwhile."""
        with self._lock:
            session = self._find(handle)
            session.calls += 1
        try:
            yield session
        except FailedPreconditionError:
            self._find(handle)  # a call that lost a race with a close is told so
            raise
        finally:
            with self._lock:
                session.calls, session.last_used = session.calls - 1, monotonic()

    def list(self) -> tuple[MasterSession, ...]:
        with self._lock:
            return tuple(self._open.values())

    def close(self, handle: str) -> None:
        with self._lock:
            session = self._open.pop(self._find(handle).handle)
        session.close()

    def close_all(
        self, which: Callable[[MasterSession], bool] = lambda _: True, reason: _Reason = _CLOSED
    ) -> None:
        with self._lock:
            doomed = [self._open.pop(h) for h, s in self._open.copy().items() if which(s)]
        for session in doomed:
            session.close(reason)

    def shut_down(self) -> None:
        self._stopped.set()
        self.close_all(reason=_SHUT_DOWN)

    def _find(self, handle: str) -> MasterSession:
        if (session := self._open.get(handle)) is None:
            raise AbortedError(
                f"There is no session {handle[:64]!r}. It was closed, the server was reset or "
                f"restarted, or it was idle for {self._limits.idle_seconds:g} s. Make a new one."
            )
        return session

    def _expire(self) -> None:
        idle = self._limits.idle_seconds
        while not self._stopped.wait(min(idle / 4, 10)):
            self.close_all(lambda session: session.idle_seconds > idle)
