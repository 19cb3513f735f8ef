"""One step's tensors on their way between this worker and the others."""

import threading
from collections.abc import Iterator, Mapping
from time import perf_counter_ns as now

import numpy as np

from workbench.distributed.tasks.link import Link
from workbench.ir.device_names import parse_device
from workbench.ir.dtypes import Array
from workbench.ir.node import Node
from workbench.runtime.spans import network_span
from workbench.runtime.stop import Stop
from workbench.trace.span import Span


class Exchange:
    """The `Network` of one step. A quick sender's tensor may come before the step itself does."""

    def __init__(self, step: int) -> None:
        self.stop = Stop()
        self.ahead: int | None = None
        """For a traced step, this task's clock less the master's."""
        self.links: Mapping[int, Link] = {}
        self._step, self._is_over = step, False
        self._arrivals: dict[int, tuple[Array | None, int, int]] = {}
        self._received: list[tuple[int, int, int, Node]] = []
        self._changed = threading.Condition()

    def deliver(self, index: int, value: Array | None, sent_ns: int) -> None:
        """`sent_ns` is on the master's clock."""
        with self._changed:
            self._arrivals[index] = value, sent_ns, now()
            self._changed.notify_all()

    def send(self, recv: Node, value: Array | None) -> None:
        link, sent_ns = self.links[task_of(recv.device)], now() - (self.ahead or 0)
        value = None if value is None else np.asarray(value)
        link.send(self._step, recv.attrs["index"], value, sent_ns)

    def receive(self, recv: Node) -> Array | None:
        index = recv.attrs["index"]
        with self._changed:
            self._changed.wait_for(lambda: index in self._arrivals or self._is_over)
            value, sent_ns, arrived_ns = self._arrivals.pop(index, (None, 0, 0))
        if value is None:
            return None
        self._received.append((arrived_ns, sent_ns, value.nbytes, recv))
        return value if value.flags.writeable else value.copy()

    def wake(self) -> None:
        with self._changed:
            self._is_over = True
            self._changed.notify_all()

    def abort(self) -> None:
        self.stop.cancel()
        self.wake()

    def transfers(self) -> Iterator[tuple[Span, int, int, int]]:
        """What was received, for a trace. One that queued starts when the last has arrived."""
        busy_until: dict[str, int] = {}
        for end, sent, nbytes, recv in sorted(self._received, key=lambda entry: entry[0]):
            start = sent + (self.ahead or 0)
            start = max(start, busy_until.get(recv.device, start))
            busy_until[recv.device] = end
            yield network_span(recv), min(start, end), end, nbytes


def task_of(device: str) -> int:
    return parse_device(device).task or 0
