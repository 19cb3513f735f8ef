"""The record of one press of Run: how far it has come, and the spans of its latest steps."""

from collections import deque
from typing import NamedTuple

from workbench.graph.graph import Graph
from workbench.trace.trace import Trace

_STEPS_KEPT = 200
_SPANS_KEPT = 20_000


class Setup(NamedTuple):
    """What decides a step's plan."""

    jit: bool
    edits: int
    feeds: list[str]
    fetches: list[str]

    def change_since(self, earlier: "Setup") -> str | None:
        if self.jit != earlier.jit:
            return f"the JIT was switched {'on' if self.jit else 'off'}"
        if self.edits != earlier.edits:
            return "a node was moved or changed"
        return None if self == earlier else "the feeds or fetches changed"


class Run:
    def __init__(self, total: int = 0, number: int = 0) -> None:
        self.number = number
        """From 1, and never used twice by one Workbench. 0 stands for no run."""
        self.total = total
        self.done = 0
        self.active = total > 0
        self.error: Exception | None = None
        self.setup: Setup | None = None
        """That of its latest step."""
        self._alike = 0  # how many of the latest steps had that setup
        self._graph: Graph | None = None
        self._steps: deque[tuple[int, Trace]] = deque(maxlen=_STEPS_KEPT)

    def record(self, step: int, trace: Trace, setup: Setup) -> None:
        """Add the trace of one step, which is to be known as `step`."""
        if not self._steps:
            room = _SPANS_KEPT // max(len(trace.spans), 1)
            self._steps = deque(maxlen=min(max(room, 1), _STEPS_KEPT))
        self._graph = trace.graph
        trace.result = trace.graph = None  # or each kept step would keep its own
        self._steps.append((step, trace))
        self.done += 1
        self._alike = self._alike + 1 if setup == self.setup else 1
        self.setup = setup

    @property
    def spans(self) -> int:
        return sum(len(trace.spans) for _, trace in self._steps)

    def since_last_change(self) -> "Run":
        """Its steps after the last edit that was made while it ran."""
        tail = Run(number=self.number)
        tail.done, tail.setup = self._alike, self.setup
        tail._graph, tail._steps = self._graph, deque(self._steps, maxlen=self._alike)
        return tail

    def trace(self, result: object = None, *, brief: bool = False) -> Trace:
        """With `brief`, only the latest tenth of the steps that there is room for."""
        if not (steps := list(self._steps)):
            return Trace(result=result)
        if brief:
            steps = steps[-1 - (self._steps.maxlen or 0) // 10 :]
        spans = [span._replace(step=step) for step, trace in steps for span in trace.spans]
        used = {span.device for span in spans}
        context = steps[-1][1].context._replace(fetches=())  # `result` is a dict by tensor
        lanes = [device for device in context.session_devices if device in used]
        return Trace(spans, lanes, result, graph=self._graph, context=context)
