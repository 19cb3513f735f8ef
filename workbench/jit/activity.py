"""What the JIT tells its listeners. The records' fields are those of TensorFlow's XLA activity."""

import warnings
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Self, TypeAlias

from workbench.errors import InvalidArgumentError
from workbench.ir.node import Node
from workbench.passes.cluster import cluster
from workbench.passes.lowering import Lowering


@dataclass(frozen=True)
class ClusterSummary:
    name: str
    size: int
    op_histogram: dict[str, int]


@dataclass(frozen=True)
class ClusteringSummary:
    unclustered_node_count: int
    clustered_node_count: int
    clusters: tuple[ClusterSummary, ...]
    unclustered_op_histogram: dict[str, int]


@dataclass(frozen=True)
class ClusteringActivity:
    """A step was planned."""

    global_jit_level: str
    cpu_global_jit_enabled: bool
    summary: ClusteringSummary


@dataclass(frozen=True)
class CompilationActivity:
    """A cluster was compiled."""

    cluster_name: str
    compile_count: int
    compile_time_us: int
    cumulative_compile_time_us: int
    used_persistent_cache: bool
    reason: str


@dataclass(frozen=True)
class OptimizationRemark:
    """Something runs unfused: "UNIMPLEMENTED_OPERATION" or "MEGAMORPHIC_FUNCTION"."""

    warning: str
    debug_information: str


Activity: TypeAlias = ClusteringActivity | CompilationActivity | OptimizationRemark
_listeners: dict["ListenerHandle", Callable[[Activity], object]] = {}


class ListenerHandle:
    """Call `remove`, or leave its `with` block, to stop listening."""

    def remove(self) -> None:
        _listeners.pop(self, None)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.remove()


def add_activity_listener(fn: Callable[[Activity], object]) -> ListenerHandle:
    """Call `fn` with a record whenever any session clusters, compiles or gives up on fusing.

    >>> with wb.Graph() as g:
    ...     x = wb.placeholder("float32", name="x")
    ...     y = np.tanh(x * x + 1) / 2
    >>> session, heard = wb.Session(g, jit=True), []
    >>> with wb.add_activity_listener(heard.append):
    ...     _ = session.run(y, {x: np.ones(2)}), session.run(y, {x: np.ones(3)})
    >>> heard[-1].reason
    'x changed from (2,) to (3,)'
    """
    if not callable(fn):
        raise InvalidArgumentError(f"A listener is a function of one record, not {fn!r}.")
    handle = ListenerHandle()
    _listeners[handle] = fn
    return handle


def has_listeners() -> bool:
    return bool(_listeners)


def broadcast(activity: Activity) -> None:
    for listener in list(_listeners.values()):
        try:
            listener(activity)
        except Exception as error:
            # Shown, not warned: a filter that turns warnings into errors must not break the step.
            warnings.showwarning(f"An activity listener raised {error!r}.", RuntimeWarning, "", 0)


def report_clustering(lowering: Lowering) -> None:
    if not _listeners:
        return
    clusters = tuple(
        ClusterSummary(body.name, len(members), _histogram(members))
        for body, members in lowering.log.clusters.items()
    )
    graph = lowering.log.after(cluster).values()
    outside = [node for node in graph if node.op != "_Cluster"]
    inside = sum(each.size for each in clusters)
    summary = ClusteringSummary(len(outside), inside, clusters, _histogram(outside))
    jit = lowering.options.jit
    broadcast(ClusteringActivity("ON_2" if jit else "OFF", jit, summary))
    log = lowering.log
    reasons = {(node.op, log.unclustered[node.name]): node for node in log.unimplemented}
    for (op, reason), node in reasons.items():
        broadcast(OptimizationRemark("UNIMPLEMENTED_OPERATION", f"{op} {node.name!r}: {reason}"))


def _histogram(nodes: Iterable[Node]) -> dict[str, int]:
    return dict(sorted(Counter(node.op for node in nodes).items()))
