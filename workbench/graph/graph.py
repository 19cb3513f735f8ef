"""The graph: named nodes, each stored after all of its inputs.

That order is the invariant that everything else leans on. One pass over the nodes, forwards or
backwards, replaces recursion, and a cycle cannot be built. Only a file can hold one. The node that
reads the cycle's back edge then has an `obstacle`, so no pass after pruning ever meets it.
"""

import os
import weakref
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NoReturn, Self

from workbench.edit.connecting import connect
from workbench.edit.draft import Draft
from workbench.edit.naming import rename
from workbench.edit.unfinished import port_names
from workbench.errors import FailedPreconditionError, UnimplementedError
from workbench.graph.scope import Scope, current_scope
from workbench.graph.store import Store
from workbench.ir.device_names import as_request
from workbench.ir.node import Node, identified, predecessors

_alive: "weakref.WeakValueDictionary[int, Graph]" = weakref.WeakValueDictionary()


def all_graphs() -> list["Graph"]:
    """Every graph in this process, for when an op or a rule is redefined."""
    return [graph for reference in _alive.valuerefs() if (graph := reference())]


class Graph:
    """A dataflow graph. Builders add to it inside its `with` block, which can be entered again.

    >>> with wb.Graph() as g:
    ...     y = wb.placeholder("float32", name="x") + 1
    >>> [node.op for node in g]
    ['Placeholder', 'Const', 'AddV2']
    """

    def __init__(self) -> None:
        self.store = Store()
        """The nodes. It is private, though it has no underscore."""
        _alive[id(self)] = self

    def __enter__(self) -> Self:
        outer = current_scope.get()
        inherited = outer if outer.graph in (None, self) else Scope()
        current_scope.set(inherited._replace(graph=self, outer=outer))
        return self

    def __exit__(self, *exception: object) -> None:
        current_scope.set(current_scope.get().outer or Scope())

    def __len__(self) -> int:
        return len(self.store.nodes)

    def __bool__(self) -> bool:
        return True

    def __iter__(self) -> Iterator[Node]:
        return iter(self.store.snapshot().values())

    def __contains__(self, name: object) -> bool:
        return name in self.store.nodes

    def __getitem__(self, name: str) -> Node:
        return self.store[name]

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
        twin.store.nodes, twin.store.file = self.store.snapshot(), self.store.file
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
        from workbench.graph.tensor import find_tensor

        return find_tensor(self, name)

    def place(self, name: Any, device: str | None) -> None:
        """Request `device` for a node, given by name or by its tensor. None lifts the request."""
        request = str(as_request(device))
        with self.store.lock:
            node = self.store.node_of(name)
            if node.device == request:
                return
            self.store.nodes[node.name] = node._replace(device=request)
            self.store.edits += 1
        self.store.notify()

    def remove(self, *names: Any) -> None:
        """Remove nodes that no other node needs. A variable takes its initialiser along."""

        def change(draft: Draft) -> None:
            doomed = {self.store.node_of(name).name for name in names}
            for name in list(doomed):
                doomed.update(draft.nodes[name].attrs.get("_parts", ()))
            for node in draft.nodes.values():
                if node.name not in doomed and (needed := doomed & {*predecessors(node)}):
                    raise FailedPreconditionError(
                        f"{min(needed)!r} cannot be removed while {node.name!r} needs it. "
                        "Remove both."
                    )
            for name in doomed:
                del draft.nodes[name]

        self.store.edit(change)

    def rename(self, node: Any, name: str) -> None:
        """Rename a node or a scope. Its readers, its tensors and a variable's value all follow.

        >>> with wb.Graph() as g:
        ...     y = wb.constant(1) + 1
        >>> g.rename(y, "two")
        >>> y.name
        'two:0'
        """

        def change(draft: Draft) -> None:
            is_scope = isinstance(node, str) and node in draft.scopes()
            rename(draft, node if is_scope else self.store.node_of(node).name, name)

        self.store.edit(change)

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

        def change(draft: Draft) -> None:
            self.store.node_of(source)  # which refuses a tensor of another graph
            names = port_names(node := self.store.node_of(target))
            index: Any = names.index(port) if isinstance(port, str) and port in names else port
            connect(draft, getattr(source, "name", source), node.name, index)

        self.store.edit(change)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a GraphDef file: binary for `.pb`, text for `.pbtxt`. `wb.load_graph` reads it."""
        from workbench.formats.graph_files import save_graph

        save_graph(self, path)

    def to_python(self) -> str:
        """Source code that builds this graph again, and binds it to the name `graph`."""
        from workbench.formats.python_source import to_python

        return to_python(self)

    def to_html(self, path: str | os.PathLike[str]) -> None:
        """Write one page on which the graph can be explored, with no Python and no network."""
        from workbench.views.html import write_html

        write_html(self, path)

    def to_svg(self, path: str | os.PathLike[str]) -> None:
        """Write a still picture of the graph."""
        from workbench.views.html import write_svg

        write_svg(self, path)

    def _repr_mimebundle_(self, **_: object) -> Any:
        from workbench.views.outputs import graph_mimebundle

        return graph_mimebundle(self)

    def watch(self, callback: Callable[[], object]) -> Callable[[], None]:
        """Call `callback` after every change, until the function returned is called.

        Watching with a bound method does not keep its object alive.
        """
        return self.store.watch(callback)


def graph_of(nodes: Iterable[Node]) -> Graph:
    """A graph of nodes that are in order already."""
    graph = Graph()
    graph.store.nodes = identified(nodes)
    return graph
