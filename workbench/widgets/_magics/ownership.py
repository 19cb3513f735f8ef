"""Which nodes each `%%graph` cell made, and which earlier run a new run replaces."""

from collections.abc import Mapping
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from workbench.graph.graph import Graph
from workbench.widgets._magics.source import Body


class LooseEnd(NamedTuple):
    """A consumer's input that an edit of the cell took away, and that another may bring back."""

    consumer: str
    port: int
    wanted: str
    """The variable that held it, or else its name."""


class Run(NamedTuple):
    """What the last good run of one cell left behind."""

    text: str = ""
    nodes: frozenset[str] = frozenset()
    outputs: Mapping[str, str] = {}
    """From each variable to the tensor that it held in the end, of those that the cell made."""
    inherited: Mapping[str, str] = {}
    """The same at the start, for the variables that the cell read and then assigned to."""
    names: frozenset[str] = frozenset()
    """Those that it gave to nodes, by a variable or by `name=`."""
    ids: Mapping[str, int] = {}
    """As of that run. The editor may have renamed or removed nodes since."""
    loose_ends: tuple[LooseEnd, ...] = ()
    cell_id: str | None = None

    def brought_up_to_date(self, graph: Graph) -> "Run":
        """With today's names, and without the nodes that are gone."""

        def now(tensor: str) -> str:
            name, colon, index = tensor.partition(":")
            current = graph._with_id(self.ids.get(name, 0), name)
            return current.name + colon + index if current else ""

        return self._replace(
            nodes=frozenset(filter(None, map(now, self.nodes))),
            outputs={name: now(tensor) for name, tensor in self.outputs.items() if now(tensor)},
            inherited={name: now(tensor) for name, tensor in self.inherited.items() if now(tensor)},
            loose_ends=tuple(end._replace(consumer=now(end.consumer)) for end in self.loose_ends),
        )


class Cells:
    """It holds names only, so a graph that the user drops is freed."""

    def __init__(self) -> None:
        self._runs: WeakKeyDictionary[Graph, list[Run]] = WeakKeyDictionary()
        self.running_id: str | None = None
        self._deleted: set[str] = set()

    def notice(self, info: Any) -> None:
        """Called before every cell. A cell that calls the magic from code may do so many times."""
        is_magic = (info.raw_cell or "").lstrip().startswith("%%")
        self.running_id = getattr(info, "cell_id", None) if is_magic else None
        self._deleted.update((getattr(info, "cell_meta", None) or {}).get("deletedCells") or ())

    def earlier_run(self, graph: Graph, cell_id: str | None, body: Body) -> Run:
        """The run that `body` replaces, or an empty one.

        An id decides. Without one, and for a cell pasted in place of a deleted one, the text does.
        """
        runs = self._runs.get(graph, [])
        if own := [run for run in runs if cell_id is not None and run.cell_id == cell_id]:
            return own[0]
        unclaimed = [run for run in runs if run.cell_id is None or run.cell_id in self._deleted]
        likely = [run for run in reversed(unclaimed) if _likeness(run, body)]
        return max(likely, key=lambda run: _likeness(run, body), default=Run())

    def remember(self, graph: Graph, earlier: Run, run: Run) -> None:
        self._runs[graph] = [*(r for r in self._runs.get(graph, ()) if r is not earlier), run]


def _likeness(run: Run, body: Body) -> float:
    """Above 0 if `body` is `run`'s cell, perhaps edited.

    Then it gives at least half of the same names, and it does not build on what that run made.
    """
    if run.text == body.text:
        return float("inf")
    if not body.inherited.isdisjoint(run.names - run.inherited.keys()):
        return 0
    if not body.inherited.isdisjoint(run.inherited) and run.names <= run.inherited.keys():
        return 0  # `h = relu(h)`, and then `h = h + 1`: as likely the next cell as an edit
    names = body.assigned | body.given_names
    shared = len(run.names & names)
    return shared if 2 * shared >= min(len(run.names), len(names)) else 0
