"""What has to follow when an op or a rule is registered, replaced or removed.

To each graph, that is an edit. Sessions, widgets and tensors already know how to follow those.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import MappingProxyType

from workbench.edit.settling import settled
from workbench.graph.graph import Graph, all_graphs
from workbench.ir.inference import forget_shared_attrs
from workbench.ir.node import UNKNOWN_OP
from workbench.ir.registry import OPS

_lock = threading.RLock()


@contextmanager
def redefining(op: str | None = None) -> Iterator[None]:
    """Change the tables inside this block. `op` is the op that changes, if one does."""
    with _lock:
        yield
        OPS.revision += 1
        forget_shared_attrs()
    for graph in all_graphs():
        graph.store.build(_follow, graph, op)


def _follow(graph: Graph, op: str | None) -> None:
    graph.store.edits += 1  # even without a node of that op, since a rule may add one
    before, obstacle = graph.store.nodes, None if op in OPS else UNKNOWN_OP
    # New attrs, so that each node is checked again, and counts as changed.
    affected = {
        name: node._replace(obstacle=obstacle, attrs=MappingProxyType(dict(node.attrs)))
        for name, node in before.items()
        if node.op == op
    }
    if affected:
        graph.store.become(settled(before | affected, before).values())
