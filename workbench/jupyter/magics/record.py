"""What a graph remembers of the cells that built it, and which earlier run a new run replaces.

All of it is immutable and speaks of nodes by id. It is part of the state that Undo restores, and
it keeps no tensor, array or graph alive.
"""

from collections.abc import Collection, Hashable, Mapping
from typing import Any, NamedTuple, TypeAlias

from workbench.graph.graph import Graph
from workbench.graph.tensor import Tensor, dangling, identity_of
from workbench.ir.node import Node, OutputId, edge
from workbench.jupyter.magics.namespace import Label
from workbench.jupyter.magics.source import Body

Holder: TypeAlias = tuple[int, Label]
"""A cell's number and a label: what that cell left in that variable, whoever has used it since."""
AT_START = "<at the start>"
"""`(AT_START, "h")` labels what `h` held before a cell that reads it and then changes it."""


class Key(NamedTuple):
    """What a node is recognised by in its cell's next run. See `identity`."""

    clue: Hashable
    state: str | None
    """The op, if it has state. That never passes to another op."""


class Wire(NamedTuple):
    """How an input of a node, or a variable, came by its tensor."""

    tensor: OutputId
    """The last that it had."""
    via: frozenset[Holder] = frozenset()
    """The variables that it can have been taken from. With none, it goes by the node's id."""
    is_loose: bool = False
    """Its tensor is gone, or those variables no longer agree. A later run may mend it."""

    @property
    def held(self) -> OutputId:
        """What a variable holds for it. No node has a negative id, so a loose one is refused."""
        return (-self.tensor[0], 0) if self.is_loose else self.tensor


class Basis(NamedTuple):
    """What a cell took for granted. Its nodes are outdated while any of it is untrue."""

    values: Mapping[Label, Hashable] = {}
    """Digests of the numbers, arrays and functions that it read."""
    authors: Mapping[str, int] = {}
    """For each variable that it read, the cell that had assigned to it, or 0."""
    aspects: Mapping[tuple[Holder, str], Any] = {}
    """The "shape" or "dtype" of each tensor that it read, if it asks for any."""
    tensors: Mapping[Holder, OutputId] = {}
    """Those that it used in a way which cannot follow a variable: in a gradient, or to wait for."""
    changed: frozenset[Label] = frozenset()
    """The values for which a later run of another cell has had something else."""
    overridden: frozenset[tuple[int, str]] = frozenset()
    """The cells before it that have begun to assign to a variable that it read."""


class Run(NamedTuple):
    """What the last good run of one cell left behind."""

    cell: int
    """A number that stays the same through the cell's runs. Cells first run later have higher."""
    cell_id: str | None = None
    text: str | None = None
    """None for an ordinary cell. It can build on others' nodes, but no run replaces its own."""
    nodes: frozenset[int] = frozenset()
    keys: Mapping[Key, int] = {}
    holds: Mapping[Label, Wire] = {}
    values: Mapping[Label, Hashable] = {}
    """Digests of all the other values that it read or assigned, as they were at its end."""
    assigned: frozenset[str] = frozenset()
    names: frozenset[str] = frozenset()
    """Those that it gave to nodes, by a variable or by `name=`."""
    basis: Basis = Basis()

    @property
    def inherited(self) -> set[str]:
        return {label[0] for label in self.at_start if len(label) == 1}

    @property
    def at_start(self) -> dict[Label, Wire]:
        return {label[1:]: wire for label, wire in self.holds.items() if label[0] == AT_START}


class Record(NamedTuple):
    runs: tuple[Run, ...] = ()
    """The latest is last."""
    wires: Mapping[int, Mapping[int, Wire]] = {}
    """By the consumer's id, and then its port. Inputs that simply go by id are left out."""

    def holders(self) -> dict[Holder, Wire]:
        return {(run.cell, label): wire for run in self.runs for label, wire in run.holds.items()}


def record_of(graph: Graph) -> Record:
    return graph.store.record or Record()


def output_held(value: Any, graph: Graph) -> OutputId | None:
    """Which output a tensor is a handle on. A node, such as a training step, counts as one."""
    if type(value) is Tensor and value.graph is graph:
        node_id, index = identity_of(value)
    elif type(value) is Node:
        node_id, index = value.id, 0
    else:
        return None
    return graph.store.renumbered.get(node_id, node_id), index


def handle_on(wire: Wire, graph: Graph, name: str, like: Tensor | Node) -> Tensor | Node:
    """What to put in the Python variable `name`, which held `like`."""
    node_id, index = wire.held
    if (node := graph.store.with_id(node_id)) is None:
        if isinstance(like, Node):
            return like._replace(name=name, id=node_id)
        return dangling(like, name, node_id)
    if not node.outputs:
        return node
    return Tensor(graph, edge(node.name, index), *node.outputs[index])


def earlier_run(
    record: Record, cell_id: str | None, body: Body, deleted: Collection[str]
) -> Run | None:
    """The run that `body` replaces.

    An id decides. Without one, and for a cell pasted in place of a deleted one, the text does.
    """
    runs = [run for run in record.runs[::-1] if run.text is not None]
    for run in runs:
        if cell_id is not None and run.cell_id == cell_id:
            return run
    unclaimed = [run for run in runs if run.cell_id is None or run.cell_id in deleted]
    likely = [run for run in unclaimed if _likeness(run, body)]
    return max(likely, key=lambda run: _likeness(run, body), default=None)


def _likeness(run: Run, body: Body) -> float:
    """Above 0 if `body` is `run`'s cell, perhaps edited.

    Then it gives at least half of the same names, and it does not build on what that run made.
    """
    if run.text == body.text:
        return float("inf")
    read = body.mentions.inherited
    if not read.isdisjoint(run.names - run.inherited):
        return 0
    if not read.isdisjoint(run.inherited) and run.names <= run.inherited:
        return 0  # `h = relu(h)`, and then `h = h + 1`: as likely the next cell as an edit
    names = body.mentions.assigned | body.given_names
    shared = len(run.names & names)
    return shared if 2 * shared >= min(len(run.names), len(names)) else 0
