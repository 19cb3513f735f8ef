"""What each step of a Workbench feeds and fetches, and which outputs are fed back.

It starts from the Workbench's `feeds=` and `fetches=`. What is then ticked and typed in the side
panel lies on top of those, so that Reset can go back to them and the notebook can keep the rest.
"""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

from workbench.edit.unfinished import is_unfinished
from workbench.errors import InvalidArgumentError, WorkbenchError
from workbench.graph.graph import Graph
from workbench.ir.dtypes import ANY, Array, as_array, convert
from workbench.ir.node import Node, OutputId, TensorSpec, edge, output_specs, predecessors, producer
from workbench.ir.shapes import compatible, element_count
from workbench.jupyter.editor.forms import as_text, filled, literal
from workbench.runtime.arguments import flatten
from workbench.views.documents import VERSION
from workbench.views.documents.controls import Feed, SignatureDocument
from workbench.views.graph import shape_text

_FEEDS_SET_ASIDE = 16
_MAX_GENERATED_ELEMENTS = 2**26


class _Typed(NamedTuple):
    text: str
    value: Array | None


@dataclass
class _Feed:
    spec: TensorSpec
    value: Array | None = None
    """What the next step gets."""
    typed: _Typed | None = None
    """The last value that was given by hand."""
    start: _Typed | None = None
    """The last one given between runs. Reset returns to it, if `feeds=` has none."""
    source: OutputId | None = None
    """The output that is fed back into it."""
    source_by_hand: bool = False
    revision: int = 0
    """The signature's, when this feed was last set or refused."""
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
    """Tensors are given by their short names, "y" and "y:1", and kept by their nodes' ids."""

    def __init__(self, graph: Graph, fetches: Any, feeds: Mapping[Any, Any] | None) -> None:
        if feeds is not None and not isinstance(feeds, Mapping):
            raise InvalidArgumentError("feeds must be a dict from tensors or names to values.")
        self._graph = graph
        self.revision = 0
        """Rises whenever a feed is set or refused, but not when a step feeds an output back."""
        # Without a list, the graph's ends are fetched.
        self._wanted = None if fetches is None else [*map(self._reference, flatten(fetches))]
        self._ticks: dict[OutputId, bool] = {}
        self._cleared = False
        self._given: dict[OutputId, _Feed] = {}
        self._firsts: dict[OutputId, tuple[TensorSpec, Array]] = {}
        for key, value in (feeds or {}).items():
            tensor = self._name_of(key)
            reference, spec = self._reference(tensor), self._spec(tensor)
            self._firsts[reference] = spec, _checked(tensor, spec, value)
            self._store(reference, *self._firsts[reference])
        self.follow_graph()

    def follow_graph(self) -> None:
        """Work out the feeds and fetches that the graph allows now, under their present names.

        What does not fit is set aside, not forgotten: an undo brings it back.
        """
        nodes = list(self._graph)
        specs, names = output_specs(nodes), {node.id: node.name for node in nodes}

        def name(reference: OutputId | None) -> str:
            node = reference and names.get(reference[0])
            return edge(node, reference[1]) if reference and node else ""

        for node in nodes:
            if node.op == "Placeholder" and node.outputs and node.outputs[0].dtype in ANY:
                old = self._given.get((node.id, 0))
                if old is None or old.spec != node.outputs[0]:  # a placeholder is always fed
                    self._refill((node.id, 0), node.name, node.outputs[0])
        fitting = {r: f for r, f in self._given.items() if specs.get(name(r)) == f.spec}
        for reference in [r for r in self._given if r not in fitting][:-_FEEDS_SET_ASIDE]:
            del self._given[reference]
        self._feeds = {name(reference): feed for reference, feed in fitting.items()}
        for feed in self._feeds.values():
            source = name(feed.source)
            feed.follows = source if source in specs and _fits(specs[source], feed.spec) else None
        self._without_outputs = {node.name for node in nodes if not node.outputs}
        follows_ends = self._wanted is None and not self._cleared
        wanted = () if self._cleared else self._wanted or ()
        usual = _ends(nodes) if follows_ends else map(name, wanted)
        ticks = {name(reference): tick for reference, tick in self._ticks.items()}
        self._fetches = [
            name
            for name, wanted in (dict.fromkeys(usual, True) | ticks).items()
            if wanted and (name in specs or name in self._without_outputs)
        ]
        self._ends = [n for n in self._fetches if n not in ticks] if follows_ends else []

    def start_again(self, feeds: Mapping[str, Any], fed_back: Mapping[str, str]) -> None:
        """Take the feeds and loops of a gallery's graph, which has replaced all the nodes."""
        self._wanted, self._cleared = None, False
        for tensor, value in feeds.items():
            self.feed(tensor, repr(value))
        for tensor, output in fed_back.items():
            self.feed_back(output, tensor, by_hand=True)

    def request(self) -> Request:
        """A feed with no value is left out: if the step needs it, the session says so."""
        wanted = dict.fromkeys([*self._fetches, *self.fed_back.values()])
        return Request(
            [name for name in wanted if name not in self._without_outputs],
            {t: feed.value for t, feed in self._feeds.items() if feed.value is not None},
            [name for name in wanted if name in self._without_outputs],
        )

    @property
    def last_set(self) -> int:
        """The revision at which one of the present feeds was last set."""
        return max((feed.revision for feed in self._feeds.values()), default=0)

    @property
    def fed(self) -> list[str]:
        return list(self._feeds)

    @property
    def fed_back(self) -> dict[str, str]:
        """For each feed that has one, the output that is fed back into it."""
        return {tensor: feed.follows for tensor, feed in self._feeds.items() if feed.follows}

    def in_own_words(self, error: Exception) -> Exception:
        """For a missing feed, point to the side panel, and not to `Session.run`'s arguments."""
        name = getattr(error, "node", None)
        if name not in self._feeds or self._feeds[name].value is not None:
            return error
        return InvalidArgumentError(
            f"{name!r} needs a value. Type one in the side panel, such as [[1, 2], [3, 4]], or "
            "pass one in Workbench(feeds=...).",
            node=name,
        )

    def advance(self, results: Mapping[str, Array], revision: int) -> None:
        """Feed back the outputs of a step that began at `revision`. A value typed since stays."""
        for feed in self._feeds.values():
            if feed.follows is not None and feed.follows in results and feed.revision <= revision:
                feed.value = results[feed.follows]

    def rewind(self) -> None:
        """Back to `feeds=`. A tensor that was ticked stays fed only if it is part of a loop."""
        for reference, feed in list(self._given.items()):
            node = self._graph.store.with_id(reference[0])
            if node is None or node.op == "Placeholder" or feed.source is not None:
                feed.typed = None if reference in self._firsts else feed.start
                self._refill(reference, node.name if node else "", feed.spec)
            else:
                del self._given[reference]
        for reference in self._firsts.keys() - self._given.keys():
            self._store(reference, *self._firsts[reference])
        self.follow_graph()

    def fetch(self, tensor: str, wanted: bool) -> None:
        self._ticks[self._reference(tensor)] = wanted

    def fetch_nothing(self) -> None:
        self._ticks, self._cleared = {}, True

    def feed(self, tensor: str, text: str, *, during_run: bool = False) -> None:
        """Feed what was typed. With no text, feed a first guess."""
        spec = self._spec(tensor)
        try:
            value = _parse(tensor, spec, text)
        except WorkbenchError as error:
            old = self._given.get(reference := self._reference(tensor))
            self._store(reference, spec, old.value if old else None).refused = (text, error)
        else:
            feed = self._store(self._reference(tensor), spec, value)
            feed.typed = _Typed(text, value)
            feed.start = feed.start if during_run else feed.typed

    @property
    def refusal(self) -> WorkbenchError | None:
        """Why some feed's text was refused. No run starts until that is mended."""
        return next((feed.refused[1] for feed in self._feeds.values() if feed.refused), None)

    def unfeed(self, tensor: str) -> None:
        self.follow_graph()
        if tensor in self._feeds:
            del self._given[self._reference(tensor)]

    def feed_back(self, output: Any, tensor: Any, *, by_hand: bool = False) -> None:
        self.follow_graph()
        tensor = self._name_of(tensor)
        if tensor not in self._feeds:
            problem = f"{tensor!r} is not fed, so nothing can be fed back into it."
            raise _refusal(tensor, f"{problem} Give it a first value in feeds.")
        feed = self._feeds[tensor]
        source = None if output is None else self._name_of(output)
        spec = feed.spec if source is None else self._spec(source)
        if not _fits(spec, feed.spec):
            problem = f"{source!r} is {spec}, so it cannot be fed back into {tensor!r}"
            raise _refusal(tensor, f"{problem}, which is {feed.spec}. Cast or reshape it first.")
        feed.source = None if source is None else self._reference(source)
        feed.source_by_hand = by_hand

    def choices(self) -> dict[str, Any]:
        """What was ticked and typed, for the notebook to keep. `feeds=` wins over a typed value."""
        ticks = {self._name_now(reference): tick for reference, tick in self._ticks.items()}
        feeds, loops = {}, {}
        for reference, feed in self._given.items():
            typed = feed.start if feed.source else feed.typed
            if tensor := self._name_now(reference):
                if typed and reference not in self._firsts:
                    feeds[tensor] = typed.text
                if feed.source_by_hand and feed.source and (source := self._name_now(feed.source)):
                    loops[tensor] = source
        ticks.pop("", None)
        chosen = {"cleared": self._cleared, "ticks": ticks, "feeds": feeds, "loops": loops}
        return {field: value for field, value in chosen.items() if value}

    def choose(self, choices: dict[str, Any]) -> None:
        """Go by `choices` in place of the present ones, as far as the graph has their tensors."""
        present = self.choices()
        for tensor in present.get("loops", ()):
            self._given[self._reference(tensor)].source = None
        for tensor in present.get("feeds", ()):
            del self._given[self._reference(tensor)]
        self._ticks, self._cleared = {}, bool(choices.get("cleared"))

        def type_in(tensor: str, text: str) -> None:
            if self._reference(tensor) not in self._firsts:
                self.feed(tensor, str(text))

        def loop(tensor: str, output: str) -> None:
            self.feed_back(output, tensor, by_hand=True)

        for field, carry_out in (("ticks", self.fetch), ("feeds", type_in), ("loops", loop)):
            if isinstance(chosen := choices.get(field), dict):
                for tensor, choice in chosen.items():
                    with suppress(WorkbenchError):
                        carry_out(tensor, choice)
        self.follow_graph()

    def document(self) -> SignatureDocument:
        feeds: list[Feed] = [
            {
                "tensor": tensor,
                "text": feed.refused[0] if feed.refused else as_text(feed.value),
                "revision": feed.revision,
                "hint": _hint(feed),
                "follows": feed.follows,
            }
            for tensor, feed in self._feeds.items()
        ]
        return {"version": VERSION, "fetches": [*self._fetches], "ends": self._ends, "feeds": feeds}

    def _refill(self, reference: OutputId, name: str, spec: TensorSpec) -> None:
        """Feed the first of these that fits: what was typed, what `feeds=` gave, and a guess."""
        feed = self._store(reference, spec, None)
        _, first = self._firsts.get(reference, (None, None))
        for value in (feed.typed and feed.typed.value, first):
            if value is not None:
                with suppress(InvalidArgumentError):
                    feed.value = _checked(name, spec, value)
                    return
        feed.value = _first_guess(name, spec)

    def _store(self, reference: OutputId, spec: TensorSpec, value: Array | None) -> _Feed:
        self.revision += 1
        feed = self._given.setdefault(reference, _Feed(spec))
        feed.spec, feed.value, feed.refused, feed.revision = spec, value, None, self.revision
        return feed

    def _reference(self, what: Any) -> OutputId:
        name, _, index = self._name_of(what).partition(":")
        return self._graph[name].id, int(index or 0)

    def _name_now(self, reference: OutputId) -> str:
        node = self._graph.store.with_id(reference[0])
        exists = node is not None and reference[1] < max(len(node.outputs), 1)
        return edge(node.name, reference[1]) if node and exists else ""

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
        node = self._graph.store.node_of(what)
        if ":" not in name:
            return node.name
        return str(self._graph.tensor(name).name).removesuffix(":0")


def _ends(nodes: list[Node]) -> list[str]:
    """What is fetched by default: the nodes that nothing finished uses, except initialisers."""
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


# The values of feeds.


def _checked(tensor: str, spec: TensorSpec, value: Any) -> Array:
    """A copy of `value`, if the session would accept it as a feed for `tensor`."""
    what = f"The value for {tensor!r}"
    _check_feedable(tensor, spec)
    try:
        array = convert(as_array(value, what), spec.dtype, what)
    except InvalidArgumentError as error:
        raise _refusal(tensor, error.message) from None
    if not compatible(array.shape, spec.shape):
        raise _refusal(tensor, f"{what} has shape {array.shape}, but {spec.shape} is needed.")
    return array.copy()


def _parse(tensor: str, spec: TensorSpec, text: str) -> Array | None:
    """Read a number, a nested list, or the name of a generator. The text is never run.

    >>> column = TensorSpec(np.dtype("int8"), (2, 1))
    >>> _parse("x", column, "[[1], [-2]]").tolist(), _parse("x", column, "ones").tolist()
    ([[1], [-2]], [[1], [1]])
    """
    if not (text := text.strip()):
        return _first_guess(tensor, spec)
    if text in ("ones", "zeros", "random"):
        return _generate(tensor, spec, text)
    wanted = "a number, a list such as [[1], [2]], or one of: ones, zeros, random"
    return _checked(tensor, spec, literal(tensor, text, wanted))


def _first_guess(tensor: str, spec: TensorSpec) -> Array | None:
    """Ones, so that Step works at once; None if the shape is unknown, or too large to guess at."""
    count = element_count(spec.shape)
    if count is None or count > 2**22 or spec.dtype not in ANY:
        return None
    return _generate(tensor, spec, "ones")


def _generate(tensor: str, spec: TensorSpec, name: str) -> Array:
    _check_feedable(tensor, spec)
    count = element_count(spec.shape)
    if count is None or count > _MAX_GENERATED_ELEMENTS:
        problem = "its shape is not fully known" if count is None else "it is too large"
        raise _refusal(
            tensor,
            f"Cannot make {name} for {tensor!r}: {problem}. Type a list, or pass an array "
            "in Workbench(feeds=...).",
        )
    return filled(name, spec.shape, spec.dtype)


def _check_feedable(tensor: str, spec: TensorSpec) -> None:
    if spec.dtype not in ANY:
        raise _refusal(tensor, f"{tensor!r} has dtype {spec.dtype}. Only numbers can be fed.")


def _refusal(tensor: str, message: str) -> InvalidArgumentError:
    return InvalidArgumentError(message, node=producer(tensor))
