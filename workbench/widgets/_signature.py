"""What each step of a Workbench feeds and fetches, and which outputs are fed back."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from workbench._editor.typed_values import as_text
from workbench.errors import InvalidArgumentError, WorkbenchError
from workbench.graph.dtypes import ANY, Array
from workbench.graph.graph import Graph
from workbench.graph.node import Node, TensorSpec, edge, output_specs, predecessors, producer
from workbench.graph.shapes import compatible
from workbench.ops.editing.unfinished import is_unfinished
from workbench.views._document import Document, document
from workbench.views._graph import shape_text
from workbench.widgets import _feeds

_Reference = tuple[int, int]
"""An output of a node, whatever that is called: the node's id, and the index."""
_FEEDS_SET_ASIDE = 16


@dataclass
class _Feed:
    spec: TensorSpec
    start: Array | None
    """What the user gave, and Reset returns to."""
    value: Array | None
    source: _Reference | None = None
    """The output that is fed back into it."""
    revision: int = 0
    follows: str | None = None
    """That output's name, while it exists and fits."""
    refused: tuple[str, WorkbenchError] | None = None
    """Text that is in the feed's box but could not be read, and why."""


class Request(NamedTuple):
    """The arguments of one step."""

    fetches: list[str]
    feeds: dict[str, Array]
    targets: list[str]


class Signature:
    """Tensors go by their short names, "y" and "y:1". Its owner keeps it to one thread."""

    def __init__(self, graph: Graph, fetches: Any, feeds: Mapping[Any, Any] | None) -> None:
        if feeds is not None and not isinstance(feeds, Mapping):
            raise InvalidArgumentError("feeds must be a dict from tensors or names to values.")
        self._graph = graph
        self._chosen = fetches is not None  # until then, the fetches are the graph's ends
        self._wanted = [self._reference(fetch) for fetch in _flatten(fetches)]
        self._given: dict[_Reference, _Feed] = {}
        for key, value in (feeds or {}).items():
            self._give(key, value)
        self.follow_graph()

    def follow_graph(self) -> None:
        """Work out the feeds and fetches that the graph allows now, under their present names.

        What does not fit is set aside, not forgotten: an undo brings it back.
        """
        nodes = list(self._graph)
        specs, names = output_specs(nodes), {node.id: node.name for node in nodes}

        def name(reference: _Reference | None) -> str:
            node = reference and names.get(reference[0])
            return edge(node, reference[1]) if reference and node else ""

        for node in nodes:
            if node.op == "Placeholder" and node.outputs and node.outputs[0].dtype in ANY:
                self._cover(node, (node.id, 0))
        fitting = {r: f for r, f in self._given.items() if specs.get(name(r)) == f.spec}
        for reference in [r for r in self._given if r not in fitting][:-_FEEDS_SET_ASIDE]:
            del self._given[reference]
        self._feeds = {name(reference): feed for reference, feed in fitting.items()}
        for feed in self._feeds.values():
            source = name(feed.source)
            feed.follows = source if source in specs and _fits(specs[source], feed.spec) else None
        self._without_outputs = {node.name for node in nodes if not node.outputs}
        wanted = dict.fromkeys(map(name, self._wanted)) if self._chosen else _ends(nodes)
        self._fetches = [name for name in wanted if name in specs or name in self._without_outputs]

    def start_again(self, feeds: Mapping[str, Any], fed_back: Mapping[str, str]) -> None:
        """For a graph whose nodes are all new."""
        self._chosen = False
        for tensor, value in feeds.items():
            self._give(tensor, value)
        for tensor, output in fed_back.items():
            self.feed_back(output, tensor)

    def request(self) -> Request:
        """A feed with no value is left out: if the step needs it, the session says so."""
        wanted = dict.fromkeys([*self._fetches, *self.fed_back.values()])
        return Request(
            [name for name in wanted if name not in self._without_outputs],
            {t: feed.value for t, feed in self._feeds.items() if feed.value is not None},
            [name for name in wanted if name in self._without_outputs],
        )

    @property
    def fed(self) -> list[str]:
        return list(self._feeds)

    @property
    def fed_back(self) -> dict[str, str]:
        """For each feed that has one, the output that is fed back into it."""
        return {tensor: feed.follows for tensor, feed in self._feeds.items() if feed.follows}

    def in_own_words(self, error: Exception) -> Exception:
        """The session's advice for a missing feed is about `run`'s arguments. Ours is not."""
        name = getattr(error, "node", None)
        if name not in self._feeds or self._feeds[name].value is not None:
            return error
        return InvalidArgumentError(
            f"{name!r} needs a value. Type one in the side panel, such as [[1, 2], [3, 4]], or "
            "pass one in Workbench(feeds=...).",
            node=name,
        )

    def advance(self, results: Mapping[str, Array]) -> None:
        """Feed a step's outputs back."""
        for feed in self._feeds.values():
            if feed.follows is not None and feed.follows in results:
                feed.value = results[feed.follows]

    def rewind(self) -> None:
        for feed in self._feeds.values():
            feed.value, feed.refused = feed.start, None

    def fetch(self, tensor: str, wanted: bool) -> None:
        self.follow_graph()
        reference = self._reference(tensor)
        before = self._wanted if self._chosen else map(self._reference, self._fetches)
        self._wanted = [other for other in before if other != reference] + [reference] * wanted
        self._chosen = True

    def fetch_nothing(self) -> None:
        self._chosen, self._wanted = True, []

    def feed(self, tensor: str, text: str) -> None:
        """Feed what was typed. With no text, feed a first guess."""
        spec = self._spec(tensor)
        try:
            value = (
                _feeds.parse(tensor, spec, text)
                if text.strip()
                else _feeds.first_guess(tensor, spec)
            )
        except WorkbenchError as error:
            feed = self._given.setdefault(self._reference(tensor), _Feed(spec, None, None))
            feed.refused = (text, error)
        else:
            self._set(tensor, value)

    @property
    def refusal(self) -> WorkbenchError | None:
        """While there is one, no run starts: it would use another value than the one shown."""
        return next((feed.refused[1] for feed in self._feeds.values() if feed.refused), None)

    def unfeed(self, tensor: str) -> None:
        self.follow_graph()
        if tensor in self._feeds:
            del self._given[self._reference(tensor)]

    def feed_back(self, output: Any, into: Any) -> None:
        self.follow_graph()
        tensor = self._name_of(into)
        if tensor not in self._feeds:
            raise InvalidArgumentError(
                f"{tensor!r} is not fed, so nothing can be fed back into it. "
                "Give it a first value in feeds.",
                node=producer(tensor),
            )
        feed = self._feeds[tensor]
        source = None if output is None else self._name_of(output)
        spec = feed.spec if source is None else self._spec(source)
        if not _fits(spec, feed.spec):
            raise InvalidArgumentError(
                f"{source!r} is {spec}, so it cannot be fed back into {tensor!r}, which is "
                f"{feed.spec}. Cast or reshape it first.",
                node=producer(tensor),
            )
        feed.source = None if source is None else self._reference(source)

    def document(self) -> Document:
        feeds = [
            {
                "tensor": tensor,
                "text": feed.refused[0] if feed.refused else as_text(feed.value),
                "revision": feed.revision,
                "hint": _hint(feed),
                "follows": feed.follows,
            }
            for tensor, feed in self._feeds.items()
        ]
        return document(fetches=list(self._fetches), feeds=feeds)

    def _give(self, what: Any, value: Any) -> None:
        tensor = self._name_of(what)
        self._set(tensor, _feeds.checked(tensor, self._spec(tensor), value))

    def _set(self, tensor: str, value: Array | None) -> None:
        self._store(self._reference(tensor), self._spec(tensor), value)

    def _cover(self, placeholder: Node, reference: _Reference) -> None:
        """A placeholder is always fed. If it was edited, it keeps a value that still fits."""
        name, spec, old = placeholder.name, placeholder.outputs[0], self._given.get(reference)
        if old is None or old.spec != spec:
            try:
                value: Array | None = _feeds.checked(name, spec, old and old.start)
            except InvalidArgumentError:
                value = _feeds.first_guess(name, spec)
            self._store(reference, spec, value)

    def _store(self, reference: _Reference, spec: TensorSpec, value: Array | None) -> None:
        old = self._given.get(reference, _Feed(spec, None, None))
        self._given[reference] = _Feed(spec, value, value, old.source, old.revision + 1)

    def _reference(self, what: Any) -> _Reference:
        name, _, index = self._name_of(what).partition(":")
        return self._graph[name].id, int(index or 0)

    def _spec(self, tensor: str) -> TensorSpec:
        found = self._graph.tensor(tensor)
        return TensorSpec(found.dtype, found.shape)

    def _name_of(self, what: Any) -> str:
        name = getattr(what, "name", what)
        if not isinstance(name, str):
            raise InvalidArgumentError(f"Expected a tensor or its name, but got {what!r}.")
        if getattr(what, "graph", self._graph) is not self._graph:
            raise InvalidArgumentError(
                f"{name!r} belongs to another graph. If its cell was run again, use the new graph."
            )
        node = self._graph._node_of(what)
        if ":" not in name:
            return node.name
        return str(self._graph.tensor(name).name).removesuffix(":0")


def _flatten(fetches: Any) -> list[Any]:
    flat, pending = [], [] if fetches is None else [fetches]
    while pending:
        item = pending.pop()
        if isinstance(item, Mapping):
            pending += reversed(list(item.values()))
        elif isinstance(item, list | tuple) and not isinstance(item, Node):
            pending += reversed(item)
        else:
            flat.append(item)
    return flat


def _ends(nodes: list[Node]) -> list[str]:
    """The nodes that nothing finished uses. An initialiser is one, but must not run again."""
    used: set[str] = set()
    blocked: set[str] = set()
    for node in nodes:
        used.update(node.attrs.get("_parts", ()))
        needs = predecessors(node)
        if is_unfinished(node) or not blocked.isdisjoint(needs):
            blocked.add(node.name)
            needs = [name for name in needs if name.startswith(f"{node.name}/")]  # its operands
        used.update(needs)
    return [
        n.name
        for n in nodes
        if n.op != "Placeholder" and n.name not in used and n.name not in blocked
    ]


def _fits(output: TensorSpec, feed: TensorSpec) -> bool:
    return output.dtype == feed.dtype and compatible(output.shape, feed.shape)


def _hint(feed: _Feed) -> str:
    if feed.value is None:
        return f"needs a value: {feed.spec.dtype} {shape_text(feed.spec.shape)}"
    return f"{shape_text(feed.value.shape)} array"
