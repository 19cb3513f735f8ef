"""Kernels by session and node name, kept for as long as somebody holds the session.

This is what carries a variable or a random stream from one plan to the next.
"""

import threading
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field

from workbench.errors import NotFoundError
from workbench.runtime.kernel import Kernel


@dataclass
class _Segment:
    holds: int = 0
    kernels: dict[str, Kernel] = field(default_factory=dict)


class KernelCache:
    def __init__(self) -> None:
        self._segments: dict[Hashable, _Segment] = {}
        self._lock = threading.RLock()  # a collected session lets go from any point of any thread

    def add_hold(self, session: Hashable) -> None:
        with self._lock:
            self._segments.setdefault(session, _Segment()).holds += 1

    def remove_hold(self, session: Hashable) -> bool:
        """Gives True if that was the last hold, and so the session's kernels are gone."""
        with self._lock:
            if (segment := self._segments.get(session)) is None:
                return False
            segment.holds -= 1
            if segment.holds == 0:
                del self._segments[session]
            return segment.holds == 0

    def find_or_create(self, session: Hashable, name: str, create: Callable[[], Kernel]) -> Kernel:
        """`create` runs outside the lock. Threads that race all get the first kernel stored."""
        with self._lock:
            kernel = self._held(session).get(name)
        if kernel is not None:
            return kernel
        created = create()
        with self._lock:
            return self._held(session).setdefault(name, created)

    def kernels(self, session: Hashable) -> dict[str, Kernel]:
        with self._lock:
            return dict(self._held(session))

    def replace(self, session: Hashable, name: str, kernel: Kernel | None) -> None:
        """Put another kernel in a node's place, or with None, evict it."""
        with self._lock:
            if kernel is None:
                self._held(session).pop(name, None)
            else:
                self._held(session)[name] = kernel

    def _held(self, session: Hashable) -> dict[str, Kernel]:
        if session not in self._segments:
            raise NotFoundError(f"Nobody holds the session {session!r}, so it has no kernels.")
        return self._segments[session].kernels


KERNELS = KernelCache()
