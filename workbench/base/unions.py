"""Union-find: which things are joined, directly or through others."""

from collections.abc import Hashable, Iterable
from typing import Generic, TypeVar

_T = TypeVar("_T", bound=Hashable)


class Unions(Generic[_T]):
    """
    >>> unions = Unions()
    >>> unions.join("a", "c")
    >>> unions.groups("abc")
    [['a', 'c'], ['b']]
    """

    def __init__(self) -> None:
        self._above: dict[_T, _T] = {}

    def __contains__(self, item: _T) -> bool:
        """Whether `item` has been joined to anything."""
        return item in self._above

    def join(self, one: _T, other: _T) -> None:
        self._above.setdefault(other, other)
        self._above[self._leader(one)] = self._leader(other)

    def groups(self, items: Iterable[_T]) -> list[list[_T]]:
        """`items`, with those that are joined in one list. Their order is kept."""
        members: dict[_T, list[_T]] = {}
        for item in items:
            members.setdefault(self._leader(item), []).append(item)
        return list(members.values())

    def _leader(self, item: _T) -> _T:
        while (above := self._above.get(item, item)) != item:
            self._above[item] = self._above[above]  # so the next search is shorter
            item = above
        return item
