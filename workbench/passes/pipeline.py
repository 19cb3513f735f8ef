"""The passes, in order. Together they turn the user's graph into the function that a step runs.

>>> with wb.Graph() as g:
...     x = wb.placeholder("float32", (2,), name="x")
...     y, unused = np.exp(x * 1), x + 1
>>> stages = wb.Session(g).explain(y, [x]).stages
>>> print(Function(stages[partition.name]))
step(x: float32 (2,)):
    Exp = Exp(x)
    return Exp
"""

from workbench.ir.function import Function
from workbench.passes.cluster import cluster
from workbench.passes.lowering import Lowering, Pass
from workbench.passes.optimize import fold, merge_duplicates, simplify
from workbench.passes.partition import partition
from workbench.passes.place import place
from workbench.passes.prune import prune
from workbench.passes.scoped_allocator import scope_allocations
from workbench.passes.variables import order_state

PIPELINE = [
    prune,
    order_state,
    fold,
    simplify,
    merge_duplicates,
    place,
    scope_allocations,
    cluster,
    partition,
]

ADDED: dict[str, tuple[Pass, Pass]] = {}
"""By name, each pass that a user has registered, and the built-in one that it follows."""


def passes(with_added: bool = True) -> list[Pass]:
    """`PIPELINE`, with the users' passes in their places."""
    added = [*ADDED.values()] if with_added else []
    return [p for own in PIPELINE for p in (own, *(new for new, after in added if after is own))]


def lower(lowering: Lowering) -> Function:
    """Run every pass that is switched on, and log what each one gives."""
    function = Function(lowering.graph.values())
    for stage in passes(with_added=lowering.options.optimize):
        if stage.option is None or getattr(lowering.options, stage.option):
            function = stage.run(function, lowering)
        lowering.log.stages[stage.name] = function
    return function
