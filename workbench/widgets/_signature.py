"""What each step of a Workbench feeds and fetches, and which outputs are fed back."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from workbench.errors import InvalidArgumentError, WorkbenchError
from workbench.graph.dtypes import ANY, Array
from workbench.graph.graph import Graph
from workbench.graph.node import Node, TensorSpec, edge, predecessors, producer
from workbench.graph.shapes import compatible
from workbench.views._document import Document, document
from workbench.views._graph import shape_text
from workbench.widgets import _feeds


@dataclass
class _Feed:
    spec: TensorSpec
    start: Array | None
    """What the user gave, and Reset returns to."""
    value: Array | None
    follows: str | None = None
    revision: int = 0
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
        self._fetches = [self._name_of(fetch) for fetch in _flatten(fetches)]
        self._feeds: dict[str, _Feed] = {}
        for key, value in (feeds or {}).items():
            tensor = self._name_of(key)
            self._set(tensor, _feeds.checked(tensor, self._spec(tensor), value))
        self.follow_graph()

    def follow_graph(self) -> None:
        """Take in new placeholders, and drop whatever no longer fits the graph."""
        nodes = list(self._graph)
        specs = {edge(n.name, i): spec for n in nodes for i, spec in enumerate(n.outputs)}
        self._feeds = {t: feed for t, feed in self._feeds.items() if specs.get(t) == feed.spec}
        for feed in self._feeds.values():
            if feed.follows not in specs:
                feed.follows = None
        for node in nodes:
            feedable = node.op == "Placeholder" and node.outputs[0].dtype in ANY
            if feedable and node.name not in self._feeds:
                self._set(node.name, _feeds.first_guess(node.name, node.outputs[0]))
        self._without_outputs = {node.name for node in nodes if not node.outputs}
        wanted = dict.fromkeys(self._fetches) if self._chosen else _ends(nodes)
        self._fetches = [name for name in wanted if name in specs or name in self._without_outputs]

    def request(self) -> Request:
        """A feed with no value is left out: if the step needs it, the session says so."""
        followed = [feed.follows for feed in self._feeds.values() if feed.follows]
        wanted = dict.fromkeys(self._fetches + followed)
        return Request(
            [name for name in wanted if name not in self._without_outputs],
            {t: feed.value for t, feed in self._feeds.items() if feed.value is not None},
            [name for name in wanted if name in self._without_outputs],
        )

    @property
    def fed(self) -> list[str]:
        return list(self._feeds)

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
        name = self._name_of(tensor)
        self._chosen = True
        self._fetches = [other for other in self._fetches if other != name] + [name] * wanted

    def fetch_nothing(self) -> None:
        self._chosen, self._fetches = True, []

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
            self._feeds.setdefault(tensor, _Feed(spec, None, None)).refused = (text, error)
        else:
            self._set(tensor, value)

    @property
    def refusal(self) -> WorkbenchError | None:
        """While there is one, no run starts: it would use another value than the one shown."""
        return next((feed.refused[1] for feed in self._feeds.values() if feed.refused), None)

    def unfeed(self, tensor: str) -> None:
        self._feeds.pop(tensor, None)

    def feed_back(self, output: Any, into: Any) -> None:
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
        if spec.dtype != feed.spec.dtype or not compatible(spec.shape, feed.spec.shape):
            raise InvalidArgumentError(
                f"{source!r} is {spec}, so it cannot be fed back into {tensor!r}, which is "
                f"{feed.spec}. Cast or reshape it first.",
                node=producer(tensor),
            )
        feed.follows = source

    def document(self) -> Document:
        feeds = [
            {
                "tensor": tensor,
                "text": feed.refused[0] if feed.refused else _feeds.as_text(feed.value),
                "revision": feed.revision,
                "hint": _hint(feed),
                "follows": feed.follows,
            }
            for tensor, feed in self._feeds.items()
        ]
        return document(fetches=list(self._fetches), feeds=feeds)

    def _set(self, tensor: str, value: Array | None) -> None:
        spec = self._spec(tensor)
        old = self._feeds.get(tensor, _Feed(spec, None, None))
        self._feeds[tensor] = _Feed(spec, value, value, old.follows, old.revision + 1)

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
        if ":" not in name:
            return self._graph[name].name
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
    """The nodes that nothing uses. A variable's initialiser is one, but must not run again."""
    used = {name for node in nodes for name in (*predecessors(node), *node.attrs.get("_parts", ()))}
    return [node.name for node in nodes if node.name not in used and node.op != "Placeholder"]


def _hint(feed: _Feed) -> str:
    if feed.value is None:
        return f"needs a value: {feed.spec.dtype} {shape_text(feed.spec.shape)}"
    return f"{shape_text(feed.value.shape)} array"
