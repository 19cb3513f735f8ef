"""Reverse-mode differentiation: one backward walk that adds ordinary nodes."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from workbench.errors import InvalidArgumentError, UnimplementedError
from workbench.graph.collector import collector_paused
from workbench.graph.dtypes import COMPLEX, FLOAT, INEXACT
from workbench.graph.graph import Graph
from workbench.graph.node import Node, edge, output_edges, predecessors, producer, spec_of
from workbench.graph.scope import changed_scope, current_scope
from workbench.ops.backward import GRADIENTS, Forward
from workbench.ops.emit import emit, graph_of
from workbench.ops.premises import note_gradients
from workbench.ops.registry import OPS
from workbench.ops.tensor import Tensor


def gradients(y: Tensor, xs: Tensor | Sequence[Tensor]) -> list[Tensor]:
    """The gradient of the sum of `y` with respect to each of `xs`, in a `gradients` scope.

    The gradient for an x that `y` does not depend on is zeros.

    >>> with wb.Graph() as g:
    ...     x = wb.placeholder("float64", (2,))
    ...     (dx,) = wb.gradients(np.sum(x**3), [x])
    >>> wb.Session(g).run(dx, {x: [1, 2]})
    array([ 3., 12.])
    """
    sources: list[Any] = list(xs) if isinstance(xs, list | tuple) else [xs]
    for tensor in (y, *sources):
        if not isinstance(tensor, Tensor) or tensor.dtype not in FLOAT:
            raise InvalidArgumentError(
                f"Gradients are of and for tensors of floats, and {tensor!r} is none."
            )
    graph = graph_of([y, *sources])
    # A placeholder that has been written to stands for what it is fed.
    sources = [x if x._fed_as is None else x._fed_as for x in sources]
    with collector_paused(len(graph)):
        return graph._build(_differentiate, graph, y, sources)  # type: ignore[no-any-return]


def _differentiate(graph: Graph, y: Tensor, xs: Sequence[Tensor]) -> list[Tensor]:
    nodes, existing = graph._nodes, graph._snapshot()
    scope = _free_scope(graph)
    varying, after_writes = _dependents(existing, {x._edge for x in xs})
    if after_writes:
        _refuse_paths_through_variables(existing, y, varying)
    terms: defaultdict[str, list[Tensor]] = defaultdict(list)

    def tensor(name: str) -> Tensor:
        return Tensor(graph, name, *spec_of(nodes, name))

    def total(name: str) -> Tensor:
        if len(terms[name]) != 1:
            terms[name] = [emit("AddN", *terms[name]) if terms[name] else _filled(tensor(name), 0)]
        return terms[name][0]

    with changed_scope(graph=graph, prefix=scope, device=y.node.device):
        terms[y._edge].append(_filled(y, 1))
    for name, node in reversed(existing.items()):
        outputs = output_edges(node)
        if not any(map(terms.get, outputs)) or varying.isdisjoint(node.data_inputs):
            continue
        # A gradient runs where its node does, and must read the same values of variables.
        waits = ((graph, name),) if name in after_writes else current_scope.get().controls
        where = {"prefix": f"{scope}{name}_grad/", "device": node.device, "controls": waits}
        with changed_scope(graph=graph, **where):
            at = Forward(node, [*map(tensor, node.data_inputs)], [*map(tensor, outputs)])
            if node.op not in GRADIENTS:
                at.refuse("no rule is registered for this op")
            if any(x.dtype in COMPLEX for x in (*at.inputs, *at.outputs)):
                at.refuse("it works on complex numbers")
            found = GRADIENTS[node.op](at, *map(total, outputs))
        for source, term in zip(node.data_inputs, found, strict=False):
            if term is not None and source in varying:
                terms[source].append(term)

    results = []
    for x in xs:
        with changed_scope(graph=graph, prefix=f"{scope}{x.node.name}_grad/", device=x.node.device):
            results.append(total(x._edge))
    _remove_unused(nodes, len(existing), results)
    note_gradients(nodes, len(existing), y._edge, [x._edge for x in xs])
    return results


def _dependents(nodes: dict[str, Node], sources: set[str]) -> tuple[set[str], set[str]]:
    """The float tensors that vary with `sources`, and the nodes that follow a variable's write."""
    varying, after_writes = set(sources), set[str]()
    for name, node in nodes.items():
        if not varying.isdisjoint(node.data_inputs):
            floats = (i for i, spec in enumerate(node.outputs) if spec.dtype in INEXACT)
            varying.update(edge(name, index) for index in floats)
        writes = node.op in OPS and OPS[node.op].writes_variable
        if writes or not after_writes.isdisjoint(predecessors(node)):
            after_writes.add(name)
    return varying, after_writes


def _refuse_paths_through_variables(nodes: dict[str, Node], y: Tensor, varying: set[str]) -> None:
    """A value that is stored and then read back has no edge for its gradient to flow along."""
    needed = {producer(y._edge)}
    for name, node in reversed(nodes.items()):
        if name in needed and node.op != "StopGradient":
            needed.update(map(producer, node.data_inputs))
    stored: dict[str, dict[str, str]] = {}  # by node: variables that vary by then, and their writes
    for name, node in nodes.items():
        before = {v: w for p in predecessors(node) for v, w in stored.get(p, {}).items()}
        if node.op in OPS and OPS[node.op].writes_variable:
            variable, *values = node.data_inputs
            if variable not in varying and not varying.isdisjoint(values):
                before[variable] = name
        elif name in needed and (read := before.keys() & set(node.data_inputs)):
            raise UnimplementedError(
                f"{node.op} {name!r} has no gradient: it reads {min(read)!r} after "
                f"{before[min(read)]!r} has stored a value in it. Use that value directly.",
                node=name,
            )
        if before:
            stored[name] = before


def _filled(like: Tensor, number: int) -> Any:
    if like.shape == ():
        return emit(
            "Const",
            name="seed" if number else "zero",
            value=like.dtype.type(number),
            dtype=like.dtype,
        )
    return emit("OnesLike" if number else "ZerosLike", like)


def _free_scope(graph: Graph) -> str:
    stem = f"{current_scope.get().prefix}gradients"
    taken = {name[len(stem) :].partition("/")[0] for name in graph._nodes if name.startswith(stem)}
    suffixes = ("" if count == 0 else f"_{count}" for count in range(len(taken) + 1))
    return f"{stem}{next(suffix for suffix in suffixes if suffix not in taken)}/"


def _remove_unused(nodes: dict[str, Node], first_new: int, results: Sequence[Tensor]) -> None:
    needed = {producer(result._edge) for result in results}
    for name in reversed(list(nodes)[first_new:]):
        if name in needed:
            needed.update(predecessors(nodes[name]))
        else:
            del nodes[name]
