"""The graph: named nodes, each stored after all of its inputs.

That order is the invariant that everything else leans on. One pass over the nodes, forwards or
backwards, replaces recursion, and a cycle cannot be built. Only a file can hold one. The node that
reads the cycle's back edge then has an `obstacle`, so no pass after pruning ever meets it.
"""

import difflib
import os
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator
from types import MethodType
from typing import Any, NamedTuple, NoReturn, Protocol, Self

from workbench._seam import reach
from workbench.errors import (
    FailedPreconditionError,
    InvalidArgumentError,
    NotFoundError,
    UnimplementedError,
)
from workbench.graph.device_names import as_request
from workbench.graph.node import Node, identified, is_moved_only, predecessors
from workbench.graph.scope import Scope, current_scope

_MOST_NAMES_TO_SEARCH = 5000
_alive: "weakref.WeakValueDictionary[int, Graph]" = weakref.WeakValueDictionary()


def all_graphs() -> list["Graph"]:
    """Every graph in this process, for when an op or a rule is redefined."""
    return [graph for reference in _alive.valuerefs() if (graph := reference())]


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


class Graph:
    """A dataflow graph. Builders add to it inside its `with` block, which can be entered again.

    >>> with wb.Graph() as g:
    ...     y = wb.placeholder("float32", name="x") + 1
    >>> [node.op for node in g]
    ['Placeholder', 'Const', 'AddV2']
    """

    def __init__(self) -> None:
        self._nodes: dict[str, Node] = {}
        self._suffixes: dict[str, int] = {}
        self._edits = 0  # counts changes to existing nodes; additions outdate no plan
        self._changes = 0  # counts what watchers have been told of
        self._names: dict[int, str] = {}  # by id, made when one is looked for
        self._indexed: tuple[int, int] | None = None  # the edit count and the size at that time
        self._restorable: frozenset[int] = frozenset()
        """The ids of stateful nodes that an undo could bring back. Sessions keep their state."""
        self._watchers: list[Callable[[], Callable[[], object] | None]] = []
        self._lock = threading.RLock()
        self._building = False
        self._open_cell: OpenCell | None = None
        self._record: Any = None  # of the `%%graph` cells that built it
        self._renumbered: dict[int, int] = {}  # from the id that such a cell made a node with
        self._file: FileRemains | None = None
        _alive[id(self)] = self

    def __enter__(self) -> Self:
        outer = current_scope.get()
        inherited = outer if outer.graph in (None, self) else Scope()
        current_scope.set(inherited._replace(graph=self, outer=outer))
        return self

    def __exit__(self, *exception: object) -> None:
        current_scope.set(current_scope.get().outer or Scope())

    def __len__(self) -> int:
        return len(self._nodes)

    def __bool__(self) -> bool:
        return True

    def __iter__(self) -> Iterator[Node]:
        return iter(self._snapshot().values())

    def __contains__(self, name: object) -> bool:
        return name in self._nodes

    def __getitem__(self, name: str) -> Node:
        try:
            return self._nodes[name]
        except (KeyError, TypeError):
            if not isinstance(name, str):
                raise InvalidArgumentError(f"A node's name is a string, not {name!r}.") from None
            close = difflib.get_close_matches(name, list(self._nodes)[:_MOST_NAMES_TO_SEARCH], 1)
            hint = f" Did you mean {close[0]!r}?" if close else ""
            raise NotFoundError(f"The graph has no node named {name!r}.{hint}") from None

    def __repr__(self) -> str:
        return f"<Graph of {len(self)} node{'' if len(self) == 1 else 's'}>"

    def __copy__(self) -> "Graph":
        """A graph that later edits of this one do not reach. Nodes are immutable, and are shared.

        >>> import copy
        >>> with wb.Graph() as g:
        ...     _ = wb.constant(1, name="one")
        >>> twin = copy.copy(g)
        >>> _ = twin.tensor("one") + 1
        >>> len(g), len(twin)
        (1, 3)
        """
        twin = Graph()
        twin._nodes, twin._file = self._snapshot(), self._file
        return twin

    def __deepcopy__(self, memo: object) -> "Graph":
        return self.__copy__()

    def __reduce__(self) -> NoReturn:
        raise UnimplementedError(
            "A graph cannot be pickled, nor can its tensors or sessions. Write it with "
            "graph.save(path), read it with wb.load_graph(path), and name tensors by strings."
        )

    def tensor(self, name: str) -> Any:
        """The tensor called `name` ("y" or "y:0"), to build on or to fetch."""
        return reach("find_tensor")(self, name)

    def place(self, name: Any, device: str | None) -> None:
        """Request `device` for a node, given by name or by its tensor. None lifts the request."""
        request = str(as_request(device))
        with self._lock:
            node = self._node_of(name)
            if node.device == request:
                return
            self._nodes[node.name] = node._replace(device=request)
            self._edits += 1
        self._notify()

    def remove(self, *names: Any) -> None:
        """Remove nodes that no other node needs. A variable takes its initialiser along."""

        def take_out() -> None:
            doomed = {self._node_of(name).name for name in names}
            for name in list(doomed):
                doomed.update(self._nodes[name].attrs.get("_parts", ()))
            for node in self._nodes.values():
                if node.name not in doomed and (needed := doomed & {*predecessors(node)}):
                    raise FailedPreconditionError(
                        f"{min(needed)!r} cannot be removed while {node.name!r} needs it. "
                        "Remove both."
                    )
            reach("remove_nodes")(self, doomed)

        self._build(take_out)

    def rename(self, node: Any, name: str) -> None:
        """Rename a node or a scope. Its readers, its tensors and a variable's value all follow.

        >>> with wb.Graph() as g:
        ...     y = wb.constant(1) + 1
        >>> g.rename(y, "two")
        >>> y.name
        'two:0'
        """
        reach("rename_node")(self, node, name)

    def connect(self, source: Any, target: Any, port: int | str = 0) -> None:
        """Make the tensor `source` an input of the node `target`. `port` is an index or a name.

        It is refused if it makes a cycle, or if `target` would not fit its inputs.

        >>> with wb.Graph() as g:
        ...     y = -wb.constant(1.0)
        ...     x = wb.placeholder("float32", (3,))
        >>> g.connect(x, y)
        >>> y.shape
        (3,)
        """
        reach("connect_nodes")(self, source, target, port)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a GraphDef file: binary for `.pb`, text for `.pbtxt`. `wb.load_graph` reads it."""
        reach("save_graph")(self, path)

    def to_python(self) -> str:
        """Source code that builds this graph again, and binds it to the name `graph`."""
        source: str = reach("to_python")(self)
        return source

    def to_html(self, path: str | os.PathLike[str]) -> None:
        """Write one page on which the graph can be explored, with no Python and no network."""
        reach("write_html")(self, path)

    def to_svg(self, path: str | os.PathLike[str]) -> None:
        """Write a still picture of the graph."""
        reach("write_svg")(self, path)

    def _repr_mimebundle_(self, **_: object) -> Any:
        return reach("graph_mimebundle")(self)

    def watch(self, callback: Callable[[], object]) -> Callable[[], None]:
        """Call `callback` after every change, until the function returned is called.

        Watching with a bound method does not keep its object alive.
        """

        def stop(_: object = None) -> None:
            self._watchers = [other for other in self._watchers if other is not watcher]

        watcher: Callable[[], Callable[[], object] | None] = (
            weakref.WeakMethod(callback, stop)
            if isinstance(callback, MethodType)
            else lambda: callback
        )
        with self._lock:
            self._watchers = [*self._watchers, watcher]
        return stop

    # The rest is for the workbench's own packages.

    @classmethod
    def _of(cls, nodes: Iterable[Node]) -> Self:
        graph = cls()
        graph._nodes = identified(nodes)
        return graph

    def _snapshot(self) -> dict[str, Node]:
        with self._lock:
            if self._open_cell is not None and not self._building:
                self._open_cell.settle_state()  # a session may be about to store a value by id
            return self._nodes.copy()

    def _is_being_rebuilt(self) -> bool:
        """Whether a `%%graph` cell has part of it set aside. Watchers are told when that ends."""
        return self._open_cell is not None

    def _with_id(self, node_id: int, name: str = "") -> Node | None:
        """None if that node is not in the graph. `name`, the last that it had, saves a search."""
        node_id = self._renumbered.get(node_id, node_id)
        if (node := self._nodes.get(name)) is not None and node.id == node_id:
            return node
        with self._lock:
            if self._open_cell is not None:
                self._open_cell.recognise(node_id)
            if self._indexed != (state := (self._edits, len(self._nodes))):
                self._names = {node.id: node.name for node in self._nodes.values()}
                self._indexed = state
            node = self._nodes.get(self._names.get(node_id, ""))
        return node if node is not None and node.id == node_id else None

    def _node_of(self, what: Any) -> Node:
        """The node, as it is now, that a name, a tensor or an earlier Node stands for."""
        if getattr(what, "graph", self) is not self:
            raise InvalidArgumentError(f"{what.name!r} belongs to another graph than this one.")
        if isinstance(what, Node):
            if (node := self._with_id(what.id, what.name)) is None:
                raise NotFoundError(
                    f"{what.name!r} has been removed, or belongs to another graph. If a node of "
                    f"this graph has its name, get that one with graph[{what.name!r}]."
                )
            return node
        name = getattr(getattr(what, "node", what), "name", what)
        return self[name.partition(":")[0] if isinstance(name, str) else name]

    def _build(self, builder: Callable[..., Any], /, *arguments: Any, **options: Any) -> Any:
        """Call something that stores nodes. If it fails, the graph is left as it was."""
        with self._lock:
            nodes, nested = self._nodes, self._building
            size, scope = len(nodes), current_scope.get()
            try:
                self._building = True
                built = builder(*arguments, **options)
            except BaseException:
                current_scope.set(scope)  # an interrupt may have skipped the end of a block
                while len(nodes) > size:
                    nodes.popitem()
                self._indexed = None
                raise
            finally:
                self._building = nested
        if self._watchers and not nested:
            self._notify()
        return built

    def _become(self, nodes: Iterable[Node]) -> None:
        """Hold `nodes` from now on. For use inside `_build`."""
        old, new = self._nodes, identified(nodes)
        self._nodes = new if self._open_cell is None else self._open_cell.holding(new)
        self._indexed = None
        if not all(n in self._nodes and is_moved_only(old[n], self._nodes[n]) for n in old):
            self._edits += 1

    def _free_name(self, wanted: str) -> str:
        """`wanted`, or `wanted_1`, `wanted_2`... For use inside `_build`."""
        name = wanted
        while name in self._nodes:
            self._suffixes[wanted] = suffix = self._suffixes.get(wanted, 0) + 1
            name = f"{wanted}_{suffix}"
        return name

    def _notify(self) -> None:
        if self._open_cell is not None:
            return  # it tells them when it ends
        self._changes += 1
        for watcher in self._watchers:
            if callback := watcher():
                callback()
