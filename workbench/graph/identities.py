"""Which node is which, as edits rename nodes, remove them and use their names again.

A node's identity is its first name, unless another node had that name before. Whoever holds on to
names, such as a tensor or a session, also holds the `Identities` of that moment, and can later ask
what became of them. Most graphs are never edited, and for those this is an empty dict.
"""

from collections.abc import Hashable, Iterable, Mapping
from functools import cached_property


class Identities:
    """Immutable: each edit makes a new one.

    >>> before = Identities()
    >>> after = before.edited(freed=["a", "b"], taken={"c": before.of("a")})
    >>> [after.name_now(name, before) for name in "abd"]
    ['c', None, 'd']
    """

    def __init__(self, by_name: Mapping[str, Hashable] | None = None) -> None:
        self._by_name = by_name or {}

    def of(self, name: str) -> Hashable:
        return self._by_name.get(name, name)

    def name_of(self, identity: Hashable) -> str | None:
        """None if that node has been removed."""
        if isinstance(identity, str) and identity not in self._by_name:
            return identity
        return self._names.get(identity)

    def name_now(self, name: str, then: "Identities") -> str | None:
        """The name of the node that was called `name` at an earlier time."""
        return self.name_of(then.of(name))

    def edited(self, freed: Iterable[str], taken: Mapping[str, Hashable]) -> "Identities":
        """A freed name stands for a new node from now on."""
        return Identities({**self._by_name, **{name: object() for name in freed}, **taken})

    @cached_property
    def _names(self) -> dict[Hashable, str]:
        return {identity: name for name, identity in self._by_name.items()}
