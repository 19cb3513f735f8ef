"""Keeping Python's garbage collector out of work on a large graph."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

_MANY = 2000


@contextmanager
def collector_paused(items: int) -> Iterator[None]:
    """For work that makes objects for each of so many nodes or spans, and no cycles.

    Every full collection would walk all that has been made so far, and find nothing to free.
    """
    pauses = items > _MANY and gc.isenabled()
    try:
        if pauses:
            gc.disable()
        yield
    finally:
        if pauses:
            gc.enable()
