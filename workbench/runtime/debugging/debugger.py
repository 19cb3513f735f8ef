"""What `Session.debug` gives: a step that runs one node at a time, as far as it is told to."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from workbench.base.checks import check_count
from workbench.base.units import listed
from workbench.devices.handover import card_of, on_host
from workbench.errors import FailedPreconditionError, InvalidArgumentError, NotFoundError
from workbench.ir.device_names import info_of
from workbench.ir.dtypes import Array
from workbench.ir.node import Node, edge, output_edges, producer
from workbench.ir.registry import OPS
from workbench.passes.lowering import Request
from workbench.runtime.arguments import feed_reader, own_copy, read_foreign, unflatten
from workbench.runtime.debugging.diagnosis import Flaw, diagnose, flaws_of
from workbench.runtime.debugging.frame import FlawedElement, Frame
from workbench.runtime.debugging.sandbox import KeptValues, Sandbox, read_only
from workbench.runtime.executor import Executor

MAX_STEPS = 1_000_000
_PLURALS = {"rule": "rules", "pass": "passes"}
Condition = Callable[[Any], Any]


class Debugger:
    """A step, node by node, on copies of the session's variables: the session is not changed.

    >>> with wb.Graph() as g:
    ...     x = wb.placeholder("float32", name="x")
    ...     y = wb.op("Log", wb.identity(x - 2, name="shifted"), name="y")
    >>> debugger = wb.Session(g).debug(y, {x: [3, 1]})
    >>> debugger.step().node
    'x'
    >>> debugger.find_nan()
    y = Log(shifted) on CPU:0
    Log 'y' made NaN in 1 of 2 elements, first at [1]: Log(-1) is nan. Keep its input above 0, ...
      in  shifted: float32 (2,) [ 1., -1.]
      out y: float32 (2,) [ 0., nan]
    """

    def __init__(
        self, executor: Executor, request: Request, fetches: Any, fed: Sequence[Any]
    ) -> None:
        self._graph, self._request, self._fetches = executor.graph, request, fetches
        self._sandbox = Sandbox(executor, request)
        self._is_remote, self._is_compiled = bool(executor.target), executor.options.jit
        self._nodes = self._sandbox.nodes
        self._order = list(self._nodes.values())
        self._args = {n.attrs["index"]: n for n in self._order if n.op == "_Arg"}
        self._feeds = [_copy_of_feed(self._args[i], value) for i, value in enumerate(fed)]
        # A feed for one of several outputs has a node of its own, which users need not know of.
        self._users_names = {self._args[i].name: t for i, t in enumerate(request.feeds)}
        self._own_names = {tensor: name for name, tensor in self._users_names.items()}
        self._breakpoints: dict[str, Condition | None] = {}
        self._step = 0
        self._note = ""
        self._reported: set[str] = set()  # a harmless NaN is made again in every step
        self._begin_step()
        self._fed_back: Mapping[int, int] = {}
        self._interrupted: Callable[[], bool] = lambda: False

    @property
    def nodes(self) -> list[str]:
        """The nodes that the step needs, in the order in which they run here."""
        return [self._users_names.get(name, name) for name in self._nodes]

    @property
    def current(self) -> Frame | None:
        """Where it last stopped. After an error, that is the node that failed, with its inputs."""
        return self._current

    @property
    def done(self) -> bool:
        """Whether every node of the step has run."""
        return len(self._flaws) == len(self._order)

    @property
    def result(self) -> Any:
        """What `Session.run` would give. It runs the rest of the step."""
        while not self.done:
            self._run_next()
        count = len(self._request.fetches)
        tensors = map(self._sandbox.fetched.get, range(count))
        return unflatten(self._fetches, (t and own_copy(self._memory[t]) for t in tensors))

    @property
    def breakpoints(self) -> list[str]:
        return list(self._breakpoints)

    def break_at(self, node: Any, when: Condition | None = None) -> None:
        """Make `resume` stop once `node` has run. With `when`, only if `when(its value)` holds."""
        if when is not None and not callable(when):
            raise InvalidArgumentError(
                f"`when` is a function of the node's value, such as lambda x: x.max() > 1, not "
                f"a {type(when).__name__}."
            )
        self._breakpoints[self._find(node).name] = when

    def clear_breakpoints(self, *nodes: Any) -> None:
        """Remove those of `nodes`, or with none given, all."""
        for name in [self._find(node).name for node in nodes] or self.breakpoints:
            self._breakpoints.pop(name, None)

    def step(self) -> Frame | None:
        """Run the next node, passing over constants. At the step's end it gives None."""
        while not self.done:
            if (node := self._run_next()).op != "Const":
                return self._stop_at(self._frame(node))
        return None

    def resume(self, *, steps: int = 1) -> Frame | None:
        """Run to the next breakpoint. It gives None if `steps` steps, this one included, meet none.

        >>> with wb.Graph() as g:
        ...     total = wb.variable(1)
        ...     doubled = wb.assign(total, total * 2)
        >>> debugger = wb.Session(g).debug(doubled)
        >>> debugger.break_at(doubled, when=lambda value: value > 100)
        >>> frame = debugger.resume(steps=20)
        >>> frame.step, int(frame.value)
        (6, 128)
        """
        for node in self._onwards(steps):
            if node.name in self._breakpoints:
                frame, when = self._stop_at(self._frame(node)), self._breakpoints[node.name]
                if when is None or np.any(when(frame.value)):
                    return frame
        self._stop_at_the_latest("")
        return None

    def find_nan(self, *, steps: int = 1, inf: bool = False) -> Frame | None:
        """Stop at the first node that makes a NaN from inputs that have none, or give None.

        It starts from the top of this step, however far that has run, and goes through `steps`
        steps in all. Another call finds the next such node. With `inf`, infinities count too.
        """
        check_count("steps", steps, 1, MAX_STEPS)
        wanted = (Flaw.NAN, Flaw.INFINITY) if inf else (Flaw.NAN,)
        first_step, found_before = self._step, bool(self._reported)
        for nodes in (self._order[: len(self._flaws)], self._onwards(steps)):
            for node in nodes:
                for flaw in wanted if self._flaws[node.name] else ():
                    if self._makes(node, flaw) and node.name not in self._reported:
                        self._reported.add(node.name)
                        return self._stop_at(self._diagnosed(node, flaw))
        count = self._step - first_step + 1
        note = (
            f"No {'other ' * found_before}node made a NaN{' or an infinity' * inf} in "
            f"{'this step' if count == 1 else f'{count:,} steps'}."
        )
        self._stop_at_the_latest("The search was stopped." if self._interrupted() else note)
        return None

    def frame(self, node: Any) -> Frame:
        """Any node's inputs and outputs in this step. If it has yet to run, this runs up to it."""
        found = self._find(node)
        self._run_through(found)
        return self._frame(found)

    def __getitem__(self, tensor: Any) -> Array:
        """A tensor's value in this step. If it is yet to be computed, this runs up to it."""
        name = getattr(tensor, "name", tensor)
        node = self._find(tensor)
        if node.op == "_Arg":
            name = node.name
        elif (name := edge(node.name, _output_index(name))) not in output_edges(node):
            raise NotFoundError(f"{node.op} {node.name!r} has no output {name!r}.", node=node.name)
        self._run_through(node)
        return self._memory[name]

    def __iter__(self) -> Iterator[Frame]:
        return iter(self.step, None)

    def __repr__(self) -> str:
        return "\n".join([self._status(), *([repr(self._current)] if self._current else [])])

    def _repr_html_(self) -> Any:
        from workbench.views.debug import frame_html

        return frame_html(self._current, self._status())

    def _status(self) -> str:
        ahead = f"{self._step:,} step{'s' * (self._step > 1)} ahead of the session, "
        progress = f"{len(self._flaws):,} of {len(self._order):,} nodes have run."
        parts = [f"{ahead if self._step else ''}{progress}", self._note, self._caveat()]
        return " ".join(filter(None, parts))

    def _caveat(self) -> str:
        redrawn = self._sandbox.redrawn
        notes = ["This is computed here, and not on the server."] if self._is_remote else []
        notes += [
            f"{name!r} draws other random numbers than the session's." for name in redrawn[:1]
        ]
        if self._is_compiled:
            notes.append("Nothing is compiled here, so the last bits can differ from the JIT's.")
        if rewrites := self._sandbox.rewrites:
            own = [" ".join(change.reason.split()[1:3]).rstrip(":") for change in rewrites]
            rules = listed([*dict.fromkeys(words.split()[1] for words in own)])
            kinds = " and ".join(sorted({_PLURALS[words.split()[0]] for words in own}))
            nodes = listed([*dict.fromkeys(repr(name) for c in rewrites for name in c.nodes)])
            notes.append(
                f"Your {kinds} ({rules}) rewrote {nodes}, so these are the nodes after the pass "
                f"{rewrites[-1].stage!r}. A session with optimize=False runs them as you wrote "
                "them."
            )
        return " ".join(notes)

    # Running.

    def _begin_step(self) -> None:
        self._memory = KeptValues(self._sandbox, self._feeds)
        self._flaws: dict[str, Flaw] = {}  # of each node that has run, in order
        self._current: Frame | None = None

    def _onwards(self, steps: int) -> Iterator[Node]:
        """Run the rest of this step and `steps` - 1 more, and give each node once it has run."""
        check_count("steps", steps, 1, MAX_STEPS)
        for count in range(steps):
            if count:
                for feed, fetch in self._fed_back.items():
                    value = self._memory[self._sandbox.fetched[fetch]]
                    self._feeds[feed] = _copy_of_feed(self._args[feed], value)
                self._step += 1
                self._begin_step()
            while not self.done:
                yield self._run_next()
                if self._interrupted():
                    return

    def _run_through(self, node: Node) -> None:
        while node.name not in self._flaws:
            self._run_next()

    def _run_next(self) -> Node:
        node = self._order[len(self._flaws)]
        try:
            outputs = self._memory.run(node)
        except Exception as error:
            self._stop_at(replace(self._frame(node), reason=str(error).partition("\n")[0]))
            raise
        self._flaws[node.name] = flaws_of(outputs)
        return node

    def _stop_at(self, frame: Frame) -> Frame:
        self._current, self._note = frame, ""
        return frame

    def _stop_at_the_latest(self, note: str) -> None:
        if self._flaws:
            self._stop_at(self._frame(self._order[len(self._flaws) - 1]))
        self._note = note

    # Looking.

    def _find(self, what: Any) -> Node:
        """Names are those of the graph when the debugger was made."""
        name = getattr(what, "name", what)
        if isinstance(name, str) and getattr(what, "graph", self._graph) is self._graph:
            tensor = name.removesuffix(":0")
            if node := self._nodes.get(self._own_names.get(tensor, producer(tensor))):
                return node
        name = self._graph.store.node_of(what).name
        if name in self._sandbox.removed:
            raise FailedPreconditionError(
                f"{name!r} does not run in this step. {self._caveat()}", node=name
            )
        raise FailedPreconditionError(
            f"This step does not need {name!r}. Debug a step that fetches it.", node=name
        )

    def _frame(self, node: Node) -> Frame:
        def held(tensors: Sequence[str]) -> dict[str, Array]:
            return {self._users_names.get(t, t): self._memory[t] for t in tensors}

        return Frame(
            shown_name(node),
            "feed" if node.op == "_Arg" else node.op,
            info_of(node.device),
            self._step,
            held(node.data_inputs),
            held(output_edges(node) if node.name in self._flaws else ()),
            node.source,
        )

    def _flawed_inputs(self, node: Node, flaw: Flaw) -> list[Node]:
        return [self._nodes[producer(t)] for t in node.data_inputs if flaw in self._flaws_in(t)]

    def _flaws_in(self, tensor: str) -> Flaw:
        """A node with several outputs may have its flaw in another."""
        name = producer(tensor)
        if len(self._nodes[name].outputs) > 1 and tensor in self._memory:
            return flaws_of([self._memory[tensor]])
        return self._flaws[name]

    def _makes(self, node: Node, flaw: Flaw) -> bool:
        return flaw in self._flaws[node.name] and not self._flawed_inputs(node, flaw)

    def _diagnosed(self, node: Node, flaw: Flaw) -> Frame:
        """Most NaNs are made of infinities, as in inf - inf. The fault is where those began."""
        text, index, infinite = self._diagnose(node, flaw)
        cause = None
        if infinite:
            cause = self._nodes[producer(node.data_inputs[infinite[0]])]
            while earlier := self._flawed_inputs(cause, Flaw.INFINITY):
                cause = earlier[0]
            text += f" The infinity came from {shown_name(cause)!r}."
            if all(tensor in self._memory for tensor in (*cause.data_inputs, *output_edges(cause))):
                text += f" {self._diagnose(cause, Flaw.INFINITY)[0]}"
        return replace(
            self._frame(node),
            reason=text,
            cause=shown_name(cause) if cause else None,
            flaw=FlawedElement(index, OPS[node.op].broadcasts),
        )

    def _diagnose(self, node: Node, flaw: Flaw) -> tuple[str, tuple[int, ...], list[int]]:
        inputs = [self._memory[tensor] for tensor in node.data_inputs]
        return diagnose(node, inputs, [self._memory[t] for t in output_edges(node)], flaw)


class Progress(NamedTuple):
    """How far a debugger has come, for the Workbench to draw."""

    order: list[str]
    flaws: list[Flaw]
    """One for each node that has run, in that order."""
    step: int
    note: str
    caveat: str


def progress_of(debugger: Debugger) -> Progress:
    order, flaws = [*map(shown_name, debugger._order)], [*debugger._flaws.values()]
    return Progress(order, flaws, debugger._step, debugger._note, debugger._caveat())


def drive(debugger: Debugger, fed_back: Mapping[int, int], interrupted: Callable[[], bool]) -> None:
    """`fed_back` has, for a feed's position, that of the fetch which it takes in the next step."""
    debugger._fed_back, debugger._interrupted = fed_back, interrupted


def shown_name(node: Node) -> str:
    """A feed goes by the node that it stands in for."""
    return node.origins[0] if node.op == "_Arg" else node.name


def _output_index(name: str) -> int:
    index = name.partition(":")[2] or "0"
    if not index.isdecimal():
        raise InvalidArgumentError(f"{name!r} is no tensor's name. Write one as 'y' or 'y:1'.")
    return int(index)


def _copy_of_feed(arg: Node, value: Any) -> Array:
    """A copy, since the caller may go on to change its array between two nodes."""
    name = arg.origins[0]
    if card_of(value) is not None:
        value = read_foreign(name, on_host, value)
    return read_only(np.array(feed_reader(name, arg.outputs[0])(value)))
