"""A cache of bounded size, for plans, compiled code and the like."""

from contextlib import suppress
from typing import TypeVar

_K = TypeVar("_K")
_V = TypeVar("_V")


class BoundedCache(dict[_K, _V]):
    """A dict that forgets its oldest entry to make room. Reading is as quick as any dict's.

    >>> squares = BoundedCache(2)
    >>> for n in (1, 2, 3):
    ...     squares[n] = n * n
    >>> squares
    {2: 4, 3: 9}
    """

    def __init__(self, size: int) -> None:
        self.size = size

    def __setitem__(self, key: _K, value: _V) -> None:
        super().__setitem__(key, value)
        while len(self) > self.size:
            with suppress(RuntimeError, KeyError):  # another thread has changed it meanwhile
                del self[next(iter(self))]
