"""The passes, in order."""

from collections.abc import Callable

from workbench.ir.node import Nodes
from workbench.passes.cluster import cluster
from workbench.passes.fold import fold
from workbench.passes.lowering import Lowering
from workbench.passes.merge import merge_duplicates
from workbench.passes.order_state import order_state
from workbench.passes.partition import partition
from workbench.passes.place import place
from workbench.passes.prune import prune
from workbench.passes.scoped_allocator import scope_allocations
from workbench.passes.simplify import simplify

PIPELINE: list[tuple[str, Callable[[Nodes, Lowering], Nodes]]] = [
    ("prune", prune),
    ("order state", order_state),
    ("fold", fold),
    ("simplify", simplify),
    ("merge duplicates", merge_duplicates),
    ("place", place),
    ("scoped allocator", scope_allocations),
    ("cluster", cluster),
    ("partition", partition),
]


def lower(lowering: Lowering) -> Nodes:
    """Run every pass, and keep each one's graph in `lowering.stages`."""
    nodes = dict(lowering.graph)
    for name, run_pass in PIPELINE:
        nodes = lowering.stages[name] = run_pass(nodes, lowering)
    return nodes
