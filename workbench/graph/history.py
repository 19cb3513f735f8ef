"""Undo and redo. Nodes are immutable, so a graph's whole state is one dict that shares them.

A graph has one history, whichever view edits it. What Python changes between two edits becomes a
step of its own, so undoing never mixes two states, and whatever it takes away can be redone.
"""

from collections.abc import Callable
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from workbench.edit.draft import Draft
from workbench.errors import FailedPreconditionError
from workbench.graph.graph import Graph
from workbench.ir.node import Nodes, TensorSpec
from workbench.ir.registry import traits

MAX_STEPS = 100
MAX_BYTES = 2**28
"""What the steps may keep alive besides the graph. The latest is kept whatever its size."""
IN_PYTHON = "the change made in Python"
_BYTES_PER_NODE = 40  # of a dict's entry


class _State(NamedTuple):
    nodes: Nodes
    stateful: frozenset[int]
    """The ids of its variables and random ops."""
    record: Any
    """Which `%%graph` cell owns which of the nodes."""


class _Step(NamedTuple):
    label: str
    state: _State
    """On the other side of the step from the present."""
    nbytes: int


class History:
    """It holds no reference to its graph, so that it goes when the graph does."""

    def __init__(self) -> None:
        self._present: _State | None = None  # until the first edit, Python's changes are no steps
        self._past: list[_Step] = []
        self._future: list[_Step] = []

    def labels(self, graph: Graph) -> tuple[str | None, str | None]:
        """What undo would take back, and what redo would do again."""
        with graph.store.lock:
            if self._present is not None and _differs(self._present, graph):
                return IN_PYTHON, None
            past, future = self._past, self._future
            return past[-1].label if past else None, future[-1].label if future else None

    def edit(self, graph: Graph, label: str, change: Callable[[Draft], object]) -> Draft:
        def recorded() -> Draft:
            self._record(graph, IN_PYTHON)
            draft = graph.store.edit(change)
            self._record(graph, label)
            return draft

        return graph.store.build(recorded)  # type: ignore[no-any-return]

    def undo(self, graph: Graph) -> None:
        graph.store.build(self._travel, graph, self._past, self._future, "undo")

    def redo(self, graph: Graph) -> None:
        graph.store.build(self._travel, graph, self._future, self._past, "redo")

    def _record(self, graph: Graph, label: str) -> None:
        before, self._present = self._present, _state_of(graph)
        if before is not None and _differs(before, graph):
            self._add(_Step(label, before, _kept_alive(before.nodes, graph.store.nodes)))
        states = [self._present, *(step.state for step in (*self._past, *self._future))]
        graph.store.restorable = frozenset[int]().union(*{state.stateful for state in states})

    def _add(self, step: _Step) -> None:
        self._future.clear()
        self._past.append(step)
        del self._past[:-MAX_STEPS]
        while len(self._past) > 1 and sum(each.nbytes for each in self._past) > MAX_BYTES:
            del self._past[0]

    def _travel(self, graph: Graph, source: list[_Step], other: list[_Step], verb: str) -> None:
        if self._present is not None:
            self._record(graph, IN_PYTHON)
        if not source or self._present is None:
            raise FailedPreconditionError(f"There is nothing to {verb}.")
        step = source.pop()
        other.append(step._replace(state=self._present))
        self._present = step.state
        graph.store.become(step.state.nodes.values())
        graph.store.record = step.state.record


_HISTORIES: WeakKeyDictionary[Graph, History] = WeakKeyDictionary()


def history_of(graph: Graph) -> History:
    return _HISTORIES.setdefault(graph, History())


def _state_of(graph: Graph) -> _State:
    nodes = graph.store.snapshot()
    stateful = frozenset(node.id for node in nodes.values() if traits(node.op).state)
    return _State(nodes, stateful, graph.store.record)


def _differs(state: _State, graph: Graph) -> bool:
    """Nodes are equal only if they are the same object."""
    return state.record is not graph.store.record or state.nodes != graph.store.nodes


def _kept_alive(old: Nodes, new: Nodes) -> int:
    """In bytes: the constants that are gone, and a session's values of the variables that are."""
    ids = {node.id for node in new.values()}
    values = (node.attrs.get("value") for name, node in old.items() if new.get(name) is not node)
    arrays = sum(value.nbytes for value in values if isinstance(value, np.ndarray))
    removed = (node for node in old.values() if node.id not in ids and not node.obstacle)
    held = (node.attrs for node in removed if traits(node.op).is_variable)
    variables = sum(TensorSpec(attrs["dtype"], attrs["shape"]).nbytes or 0 for attrs in held)
    return arrays + variables + _BYTES_PER_NODE * len(old)
