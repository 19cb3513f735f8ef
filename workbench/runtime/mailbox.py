"""Where the values that are sent to one device wait for it, during one step.

A queue for each value would be simpler. But a step that makes thousands of queues sets off full
garbage collections, each of which walks the whole graph.
"""

from queue import SimpleQueue
from typing import Any

from workbench.devices.device import Event


class Mailbox:
    """Any thread may post, in any order. One thread takes, in the order that it needs."""

    def __init__(self) -> None:
        self._bell: SimpleQueue[bool] = SimpleQueue()  # True for a post, False for `wake`
        self._values: dict[int, Any] = {}
        self._events: dict[int, Event] = {}

    def post(self, index: int, value: Any, ready: Event | None) -> None:
        if ready is not None:
            self._events[index] = ready
        self._values[index] = value  # last, since the taker may see it at once
        self._bell.put(True)

    def take(self, index: int) -> tuple[Any, Event | None]:
        """Waits for the value, or for `wake`, which gives `(None, None)`."""
        while index not in self._values:
            if not self._bell.get():
                return None, None
        return self._values.pop(index), self._events.pop(index, None)

    def wake(self) -> None:
        self._bell.put(False)
