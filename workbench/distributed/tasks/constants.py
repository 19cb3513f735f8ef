"""Large constants go to a task once per session, however many plans use them.

In a plan's share, such a `Const` holds a number in place of its array.
"""

import weakref
from collections.abc import Callable, Iterable
from types import MappingProxyType
from typing import Any

from workbench.distributed.tasks.task import Task, new_id
from workbench.ir.dtypes import Array
from workbench.ir.node import Node

_LARGE_BYTES = 1 << 16


class SentConstants:
    """Those that one task holds for one session. Each goes when its array here does."""

    def __init__(self, task: Task, session: int) -> None:
        self._task, self._session = task, session
        self._sent: dict[int, tuple[int, weakref.finalize[..., Array]]] = {}  # by the array's id

    def number_for(self, value: Array) -> Array | int:
        if value.nbytes < _LARGE_BYTES:
            return value
        if id(value) not in self._sent:
            self._task.ask("keep_constant", self._session, number := new_id(), value)
            release = weakref.finalize(value, self._drop, id(value), number)
            release.atexit = False
            self._sent[id(value)] = number, release
        return self._sent[id(value)][0]

    def forget(self) -> None:
        """For a session that has closed, while its graph may live on."""
        for _, release in self._sent.copy().values():
            release.detach()

    def _drop(self, key: int, number: int) -> None:
        del self._sent[key]
        self._task.tell("drop_constant", self._session, number)


def with_constants(nodes: Iterable[Node], change: Callable[[Any], Any]) -> list[Node]:
    """`nodes` with `change` applied to each constant's value, inside clusters too."""

    def changed(node: Node) -> Node:
        if node.op == "Const":
            attr = {"value": change(node.attrs["value"])}
        elif node.op == "_Cluster":
            cluster = node.attrs["_cluster"]
            attr = {"_cluster": cluster.with_nodes(map(changed, cluster.nodes))}
        else:
            return node
        # A file's record of a constant would hold the value a second time.
        return node._replace(attrs=MappingProxyType({**node.attrs, **attr}), record=None)

    return [changed(node) for node in nodes]
