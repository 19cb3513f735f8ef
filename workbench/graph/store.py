"""Where a graph keeps its nodes, and how they may change while other threads read them.

`Graph` is what users see. The rest of the package works on its `store`:

    store.snapshot()          the nodes as they are now, for a reader
    store.build(function)     runs a function that adds nodes. If it raises, none is added.
    store.edit(change)        lets `change` work on a draft, and takes the result whole
    store.edits               counts edits, so a plan or a tensor can tell that it is out of date

Nodes are immutable, so a snapshot is a copy of one dict. Adding a node is no edit: it changes
nothing that an existing step needs.
"""

import threading
import weakref
from collections.abc import Callable, Iterable
from types import MethodType
from typing import Any, NamedTuple, Protocol

from workbench.edit.draft import Draft
from workbench.errors import InvalidArgumentError, NotFoundError
from workbench.graph.scope import current_scope
from workbench.ir.node import Node, find_node, identified, is_moved_only


class FileRemains(NamedTuple):
    """What a graph's file held besides the nodes."""

    header: bytes
    """The function library, the versions and any other fields."""
    order: tuple[str, ...]


class OpenCell(Protocol):
    """A running `%%graph` cell. It has set nodes aside, and its own nodes' ids may change."""

    def holding(self, nodes: dict[str, Node]) -> dict[str, Node]:
        """The dict that the graph must keep `nodes` in."""

    def settle_state(self) -> None:
        """Give the nodes that have state their final ids."""

    def recognise(self, old_id: int) -> None:
        """Give this id from the cell's last run to the new node that is to have it, if any."""


class Store:
    def __init__(self) -> None:
        self.nodes: dict[str, Node] = {}
        self.suffixes: dict[str, int] = {}
        self.edits = 0  # counts changes to existing nodes; additions outdate no plan
        self.changes = 0  # counts what watchers have been told of
        self._names: dict[int, str] = {}  # by id, made when one is looked for
        self.indexed: tuple[int, int] | None = None  # the edit count and the size at that time
        self.restorable: frozenset[int] = frozenset()
        """The ids of stateful nodes that an undo could bring back. Sessions keep their state."""
        self._watchers: list[Callable[[], Callable[[], object] | None]] = []
        self.lock = threading.RLock()
        self.building = False
        self.open_cell: OpenCell | None = None
        self.record: Any = None  # of the `%%graph` cells that built it
        self.renumbered: dict[int, int] = {}  # from the id that such a cell made a node with
        self.file: FileRemains | None = None

    def __getitem__(self, name: str) -> Node:
        return find_node(self.nodes, name)

    def snapshot(self) -> dict[str, Node]:
        with self.lock:
            if self.open_cell is not None and not self.building:
                self.open_cell.settle_state()  # a session may be about to store a value by id
            return self.nodes.copy()

    def is_being_rebuilt(self) -> bool:
        """Whether a `%%graph` cell has part of it set aside. Watchers are told when that ends."""
        return self.open_cell is not None

    def with_id(self, node_id: int, name: str = "") -> Node | None:
        """None if that node is not in the graph. `name`, the last that it had, saves a search."""
        node_id = self.renumbered.get(node_id, node_id)
        if (node := self.nodes.get(name)) is not None and node.id == node_id:
            return node
        with self.lock:
            if self.open_cell is not None:
                self.open_cell.recognise(node_id)
            if self.indexed != (state := (self.edits, len(self.nodes))):
                self._names = {node.id: node.name for node in self.nodes.values()}
                self.indexed = state
            node = self.nodes.get(self._names.get(node_id, ""))
        return node if node is not None and node.id == node_id else None

    def node_of(self, what: Any) -> Node:
        """The node, as it is now, that a name, a tensor or an earlier Node stands for."""
        if hasattr(what, "graph") and what.graph.store is not self:
            raise InvalidArgumentError(f"{what.name!r} belongs to another graph than this one.")
        if isinstance(what, Node):
            if (node := self.with_id(what.id, what.name)) is None:
                raise NotFoundError(
                    f"{what.name!r} has been removed, or belongs to another graph. If a node of "
                    f"this graph has its name, get that one with graph[{what.name!r}]."
                )
            return node
        name = getattr(getattr(what, "node", what), "name", what)
        return self[name.partition(":")[0] if isinstance(name, str) else name]

    def build(self, builder: Callable[..., Any], /, *arguments: Any, **options: Any) -> Any:
        """Call something that stores nodes. If it fails, the graph is left as it was."""
        with self.lock:
            nodes, nested = self.nodes, self.building
            size, scope = len(nodes), current_scope.get()
            try:
                self.building = True
                built = builder(*arguments, **options)
            except BaseException:
                current_scope.set(scope)  # an interrupt may have skipped the end of a block
                while len(nodes) > size:
                    nodes.popitem()
                self.indexed = None
                raise
            finally:
                self.building = nested
        if self._watchers and not nested:
            self.notify()
        return built

    def edit(self, change: Callable[[Draft], object]) -> Draft:
        """Make `change` whole or, if it raises, not at all."""

        def carry_out() -> Draft:
            change(draft := Draft(self.snapshot()))
            draft.settle()
            self.become(draft.nodes.values())
            return draft

        return self.build(carry_out)  # type: ignore[no-any-return]

    def become(self, nodes: Iterable[Node]) -> None:
        """Hold `nodes` from now on. For use inside `build`."""
        old, new = self.nodes, identified(nodes)
        self.nodes = new if self.open_cell is None else self.open_cell.holding(new)
        self.indexed = None
        if not all(n in self.nodes and is_moved_only(old[n], self.nodes[n]) for n in old):
            self.edits += 1

    def free_name(self, wanted: str) -> str:
        """`wanted`, or `wanted_1`, `wanted_2`... For use inside `build`."""
        name = wanted
        while name in self.nodes:
            self.suffixes[wanted] = suffix = self.suffixes.get(wanted, 0) + 1
            name = f"{wanted}_{suffix}"
        return name

    def wanted_name(self, name: str) -> str:
        """`name` without the number that `free_name` added, if it added one."""
        stem, number = _stem_and_number(name)
        return stem if number <= self.suffixes.get(stem, 0) else name

    def release_name(self, name: str) -> None:
        """Let `free_name` give out this name's number again, so that later names leave no gap."""
        stem, number = _stem_and_number(name)
        self.suffixes[stem] = max(min(self.suffixes.get(stem, 0), number - 1), 0)

    def begin_cell(self, cell: OpenCell, nodes: dict[str, Node], set_aside: frozenset[int]) -> None:
        """Hold only `nodes` while a `%%graph` cell runs. `set_aside` has the others' ids."""
        self.nodes, self.suffixes, self.open_cell = nodes, {}, cell
        self.restorable |= set_aside  # or a step in the cell would drop their values
        self.edits += bool(set_aside)

    def end_cell(self, restorable: frozenset[int]) -> None:
        self.open_cell, self.restorable, self.suffixes, self.indexed = None, restorable, {}, None

    def notify(self) -> None:
        if self.open_cell is not None:
            return  # it tells them when it ends
        self.changes += 1
        for watcher in self._watchers:
            if callback := watcher():
                callback()

    def watch(self, callback: Callable[[], object]) -> Callable[[], None]:
        def stop(_: object = None) -> None:
            self._watchers = [other for other in self._watchers if other is not watcher]

        watcher: Callable[[], Callable[[], object] | None] = (
            weakref.WeakMethod(callback, stop)
            if isinstance(callback, MethodType)
            else lambda: callback
        )
        with self.lock:
            self._watchers = [*self._watchers, watcher]
        return stop


def _stem_and_number(name: str) -> tuple[str, int]:
    stem, _, digits = name.rpartition("_")
    return (stem, int(digits)) if stem and digits.isdecimal() else (name, 0)
