"""The tensors of a step that is being debugged.

A plan drops a tensor at its last use. A debugger keeps it to be looked at, while there is room.
"""

from collections import deque
from collections.abc import Iterable, Mapping, Sequence

from workbench.base.units import format_bytes
from workbench.errors import ResourceExhaustedError
from workbench.ir.dtypes import Array
from workbench.ir.node import Node, producer

MAX_SPENT_BYTES = 500_000_000
"""For tensors that no later node reads. Past it, the oldest go."""


class Memory:
    def __init__(self, order: Sequence[Node], fetched: Iterable[str]) -> None:
        self._values: dict[str, Array] = {}
        self._last_reader: dict[str, Node | None] = {t: n for n in order for t in n.data_inputs}
        self._last_reader |= dict.fromkeys(fetched)
        self._spent: deque[str] = deque()
        self._spent_bytes = 0

    def store(self, node: Node, outputs: Mapping[str, Array]) -> None:
        """Room is made first, so the latest node can always be shown whole."""
        while self._spent_bytes > MAX_SPENT_BYTES:
            self._spent_bytes -= self._values.pop(self._spent.popleft()).nbytes
        self._values |= outputs
        for tensor in dict.fromkeys((*node.data_inputs, *outputs)):
            if self._last_reader.get(tensor, node) is node:
                self._spent.append(tensor)
                self._spent_bytes += self._values[tensor].nbytes

    def __contains__(self, tensor: str) -> bool:
        return tensor in self._values

    def __getitem__(self, tensor: str) -> Array:
        if tensor not in self._values:
            raise ResourceExhaustedError(
                f"{tensor!r} is no longer kept: a debugger holds {format_bytes(MAX_SPENT_BYTES)} "
                "of tensors that the step is done with. Start again, with a breakpoint there.",
                node=producer(tensor),
            )
        return self._values[tensor]
