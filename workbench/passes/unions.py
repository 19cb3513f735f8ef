"""Union-find over names."""


class Unions:
    def __init__(self) -> None:
        self._above: dict[str, str] = {}

    def __contains__(self, name: str) -> bool:
        """Whether `name` has been joined to anything."""
        return name in self._above

    def join(self, one: str, other: str) -> None:
        self._above.setdefault(other, other)
        self._above[self.leader(one)] = self.leader(other)

    def leader(self, name: str) -> str:
        while (above := self._above.get(name, name)) != name:
            self._above[name] = self._above[above]
            name = above
        return name
