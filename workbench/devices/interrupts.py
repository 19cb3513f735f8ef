"""Holding Ctrl+C back for a moment. Python can raise it between any two calls."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType


@contextmanager
def uninterrupted() -> Iterator[None]:
    """For a brief change that must not be left half made. An interrupt comes when the block ends.

    >>> try:
    ...     with uninterrupted():
    ...         signal.raise_signal(signal.SIGINT)
    ...         print("finished")
    ... except KeyboardInterrupt:
    ...     print("interrupted")
    finished
    interrupted
    """
    usual = signal.getsignal(signal.SIGINT)
    if threading.current_thread() is not threading.main_thread() or not callable(usual):
        yield  # no interrupt can be raised here
        return
    held_back: list[FrameType | None] = []
    try:
        signal.signal(signal.SIGINT, lambda _, frame: held_back.append(frame))
        yield
    finally:
        signal.signal(signal.SIGINT, usual)
        if held_back:
            usual(signal.SIGINT, held_back[0])
