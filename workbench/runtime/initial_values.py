"""Giving variables their initial values, which depend on the graph and not on the steps so far.

Those values are computed in a step of their own, from a rewritten graph:

    w = variable(random_normal(3))         w/Assign     = Assign(w, first draw of the stream)
    start = variable(w * 2)                start/Assign = Assign(start, that same draw * 2)

So `start` is the same whether it is first used before or after `w` is trained. Each computation
has a number, its *origin*, which an edit of any of its nodes changes. A cell keeps that number
until it is written. One whose number is out of date is set again, as in a fresh session.
"""

import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from workbench.errors import FailedPreconditionError
from workbench.ir.node import Node, Nodes, producer
from workbench.ir.registry import OPS, traits
from workbench.ops.random import FIRST_DRAW
from workbench.ops.variables import ORIGIN, has_state
from workbench.passes.variables import aliases

_new_origin = itertools.count(1).__next__


class _Recipe(NamedTuple):
    """How a node computed its value when it was last looked at."""

    op: object
    attrs: Mapping[str, Any]
    inputs: tuple[tuple[int, str], ...]
    """Each one's origin, and which output it is."""
    origin: int


class InitialValues:
    def __init__(self) -> None:
        self._recipes: dict[int, _Recipe] = {}  # by node id

    def forget_all_but(self, graph: Nodes) -> None:
        known = self._recipes
        self._recipes = (
            {n.id: known[n.id] for n in graph.values() if n.id in known} if known else {}
        )

    def step(self, graph: Nodes, unwritten: Mapping[str, int]) -> tuple[Nodes, tuple[str, ...]]:
        """A graph and targets that set those of the variables whose origin is not the right one."""
        setters = {name: setter for name in unwritten if (setter := _setter(graph, name))}
        if not setters:
            return graph, ()
        nodes = _as_at_the_start(graph, setters.values())
        origins: dict[str, int] = {}
        for name, node in nodes.items():
            origins[name] = self._origin(node, origins)
            if has_state(node) and not traits(node.op).is_variable:
                nodes[name] = node._replace(attrs={**node.attrs, FIRST_DRAW: True})
        targets = []
        for variable, setter in setters.items():
            node, origin = nodes[setter.name], origins[setter.name]
            if unwritten[variable] != origin:
                nodes[node.name] = node._replace(attrs={**node.attrs, ORIGIN: origin})
                targets.append(node.name)
        # The rest of the graph has a say in where the variables are placed.
        return nodes | {name: n for name, n in graph.items() if name not in nodes}, tuple(targets)

    def _origin(self, node: Node, origins: Mapping[str, int]) -> int:
        op, old = node.obstacle or OPS[node.op], self._recipes.get(node.id)
        inputs = tuple((origins[producer(t)], t.partition(":")[2]) for t in node.data_inputs)
        if old is None or old.op is not op or old.attrs is not node.attrs or old.inputs != inputs:
            old = self._recipes[node.id] = _Recipe(op, node.attrs, inputs, _new_origin())
        return old.origin


def _setter(graph: Nodes, name: str) -> Node | None:
    """The Assign that gives a variable its initial value, if it has one."""
    setter = graph.get(graph[name].attrs.get("_initializer", ""))
    if setter is None or setter.obstacle is not None:
        return setter
    return setter if setter.op == "Assign" and setter.data_inputs[0] == name else None


def _as_at_the_start(graph: Nodes, setters: Iterable[Node]) -> Nodes:
    """The setters and what they need, inputs first. Only a setter writes, and no node waits."""
    same, nodes, done = dict(aliases(graph)), dict[str, Node](), set[str]()
    stands_for: dict[str, str] = {}  # a variable or an Assign: the tensor that it starts as
    unknown: dict[str, str] = {}  # a node whose value steps may change: the variable behind it

    def sources(node: Node) -> Iterable[str]:
        if node.obstacle is not None:  # `prune` will say why it cannot run
            return ()
        if traits(node.op).is_variable:
            setter = _setter(graph, same.get(node.name, node.name))
            return () if setter is None else (setter.name,)
        return OPS[node.op].without_target(node.data_inputs)

    for setter in setters:
        for node in _inputs_first(graph, setter, sources, done):
            inputs = tuple(stands_for.get(tensor, tensor) for tensor in sources(node))
            causes = [unknown[name] for name in map(producer, inputs) if name in unknown]
            if node.obstacle is None and OPS[node.op].writes_variable:
                if node.op != "Assign":
                    raise _refusal(setter, f"needs {node.op} {node.name!r} to run")
                stands_for[node.name] = inputs[0]
                continue
            if traits(node.op).is_variable and inputs:
                stands_for[node.name] = inputs[0]
                continue
            if traits(node.op).is_variable and node.obstacle is None:
                unknown[node.name] = node.name
            elif causes and not traits(node.op).ignores_values:
                unknown[node.name] = causes[0]
            nodes[node.name] = node._replace(data_inputs=inputs, control_inputs=())
        if setter.obstacle is None:
            variable, value = setter.data_inputs[0], stands_for[setter.name]
            if cause := unknown.get(producer(value)):
                raise _refusal(setter, f"comes from {cause!r}, which has no initial value")
            nodes[variable] = graph[variable]._replace(control_inputs=())
            nodes[setter.name] = setter._replace(data_inputs=(variable, value), control_inputs=())
    return nodes


def _inputs_first(
    graph: Nodes, setter: Node, sources: Callable[[Node], Iterable[str]], done: set[str]
) -> Iterator[Node]:
    pending, begun = [(setter.name, False)], set[str]()
    while pending:
        name, is_ready = pending.pop()
        if is_ready:
            done.add(name)
            yield graph[name]
        elif name not in done:
            if name in begun:
                raise _refusal(setter, f"needs {name!r} in order to compute {name!r}")
            begun.add(name)
            pending += [(name, True), *((producer(t), False) for t in sources(graph[name]))]


def _refusal(setter: Node, reason: str) -> FailedPreconditionError:
    variable = setter.data_inputs[0]
    return FailedPreconditionError(
        f"The initial value of {variable!r} {reason}. Start it from another value, such as zeros, "
        "and copy this one into it with wb.assign at the moment that you mean.",
        node=variable,
    )
