"""Reverse-mode differentiation: one backward walk that adds ordinary nodes.

The walk visits the nodes from last to first, and keeps a list of *terms* for each tensor: one from
each node that reads it. By the time that it reaches the tensor's own node, the list is complete.
Their sum goes to the op's rule (see `backward`), which gives a term for each input.

A term may come with a mask of the elements that reach the result at all. In
`np.where(x > 0, np.sqrt(x), 0)` the root's slope is NaN where it is not used, and 0 * NaN is NaN.
The mask goes back with the term, and makes that product 0. Where no slope lies ahead, as in a
network of matrix products and Relus, no mask is built.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from workbench.base.collector import collector_paused
from workbench.errors import InvalidArgumentError, UnimplementedError
from workbench.frontend.dependence import Dataflow, sides
from workbench.frontend.numpy_layer.views import is_variable
from workbench.graph.emit import common_graph, emit
from workbench.graph.graph import Graph
from workbench.graph.scope import changed_scope, current_scope
from workbench.graph.tensor import Tensor, alias, as_fed, edge_of
from workbench.ir.dtypes import COMPLEX, FLOAT, RESOURCE
from workbench.ir.node import Node, output_edges, predecessors, producer, spec_of
from workbench.ir.premises import note_gradients
from workbench.ir.registry import traits
from workbench.ops.backward import Forward, Gradients, unbroadcast
from workbench.ops.variables import HANDLE, value_spec


def gradients(y: Tensor, xs: Tensor | Sequence[Tensor]) -> list[Tensor]:
    """The gradient of the sum of `y` with respect to each of `xs`, in a `gradients` scope.

    For a variable, it is the gradient for the value that `y` reads. The gradient for an x that `y`
    does not depend on is zeros.

    >>> with wb.Graph() as g:
    ...     x = wb.placeholder("float64", (2,))
    ...     (dx,) = wb.gradients(np.sum(x**3), [x])
    >>> wb.Session(g).run(dx, {x: [1, 2]})
    array([ 3., 12.])
    """
    listed: Any = xs if isinstance(xs, list | tuple) else [xs]
    return differentiate(y, listed, is_training=False)


def differentiate(y: Tensor, xs: Sequence[Tensor], is_training: bool) -> list[Tensor]:
    for tensor in (y, *xs):
        is_handle = isinstance(tensor, Tensor) and tensor is not y and tensor.node.op == HANDLE
        held = value_spec(tensor.node) if is_handle else tensor
        if not (is_handle or isinstance(tensor, Tensor)) or held.dtype not in FLOAT:
            raise InvalidArgumentError(
                f"Gradients are of and for tensors of floats, and {tensor!r} is none."
            )
    graph = common_graph([y, *xs])
    sources = [*map(as_fed, xs)]
    with collector_paused(len(graph)):
        return graph.store.build(lambda: _Walk(graph, y, sources, is_training).run())  # type: ignore[no-any-return]


class _Term(NamedTuple):
    value: Tensor
    used: Tensor | None = None
    """Where this is False, the value is 0 whatever the slopes further back."""


class _Walk:
    def __init__(self, graph: Graph, y: Tensor, xs: Sequence[Tensor], is_training: bool) -> None:
        self.graph, self.y, self.xs, self.scope = graph, y, xs, _free_scope(graph)
        self.flow = flow = Dataflow(graph.store.snapshot())
        edges = [edge_of(x) for x in xs]
        flow.refuse_bystanders(edge_of(y), edges)
        self.sources = flow.sources(edge_of(y), edges)
        self.varying, self.cut_off = flow.varying(self.sources, is_training)
        self.sides = sides(flow, edge_of(y), self.varying)
        self.after_slopes = self._after_slopes()
        self.terms = defaultdict[str, list[_Term]](list)
        self.waits = current_scope.get().controls
        self.follows_writes = any(
            flow.writes_before.get(name) for _, name in (*self.waits, (graph, y.node.name))
        )

    def run(self) -> list[Tensor]:
        y, flow = self.y.node, self.flow
        # The writes that y waits for, such as a step counter's, are part of a step of its gradient.
        waits = self.waits + ((self.graph, y.name),) * bool(flow.writes_before[y.name])
        with changed_scope(graph=self.graph, prefix=self.scope, device=y.device, controls=waits):
            start = flow.variable_of[y.name] if traits(y.op).is_variable else edge_of(self.y)
            self._add(start, _Term(_filled(self.y, 1)), y)
        for name, node in reversed(flow.nodes.items()):
            is_reached = any(map(self.terms.get, output_edges(node)))
            if is_reached and name not in flow.variable_of and node.data_inputs:
                with self._scope_of(node):
                    self._go_through(node)
        results = []
        for x in self.xs:
            with self._scope_of(x.node):
                versions = [self._total(t).value for t in self.sources[edge_of(x)] if self.terms[t]]
                results.append(_sum(versions) if versions else _filled(x, 0))
        _remove_unused(self.graph.store.nodes, len(flow.nodes), results)
        edges = [edge_of(x) for x in self.xs]
        note_gradients(self.graph.store.nodes, len(flow.nodes), edge_of(self.y), edges)
        return [*map(alias, results)]

    def _scope_of(self, node: Node) -> Any:
        """A gradient runs where its node does."""
        prefix = f"{self.scope}{node.name}_grad/"
        return changed_scope(graph=self.graph, prefix=prefix, device=node.device)

    def _tensor(self, name: str) -> Tensor:
        return Tensor(self.graph, name, *spec_of(self.graph.store.nodes, name))

    def _go_through(self, node: Node) -> None:
        inputs = self.flow.inputs[node.name]
        if self.varying.isdisjoint(inputs):
            return
        outputs = output_edges(node)
        at = Forward(node, [*self._as_read(node)], [*map(self._tensor, outputs)])
        if (op := traits(node.op)).gradient is None:
            at.refuse("no rule is registered for this op")
        if any(x.dtype in COMPLEX for x in (*at.inputs, *at.outputs)):
            at.refuse("it works on complex numbers")
        totals = [*map(self._total, outputs)]
        if (root := self._squared_root(node)) is not None:
            self._add(self.flow.inputs[root.name][0], totals[0], root)
            return
        used = totals[0].used if op.flow == "scales" else None
        at = at._replace(used=used, side=self.sides.get(node.name, 0))
        found = op.gradient(at, *(total.value for total in totals))
        masks = self._masks(at, totals) if not self.after_slopes.isdisjoint(inputs) else []
        for index, (source, value) in enumerate(zip(inputs, found, strict=False)):
            if value is not None and source in self.varying:
                self._add(source, _Term(value, masks[index] if masks else None), node)

    def _as_read(self, node: Node) -> Iterator[Tensor]:
        """A node's inputs. A gradient that read a variable itself might see a later write."""
        waits = ((self.graph, node.name),) * bool(self.flow.writes_before[node.name])
        for tensor in map(self._tensor, node.data_inputs):
            if self.follows_writes and is_variable(tensor):
                with changed_scope(controls=waits):
                    tensor = emit("Identity", tensor, name="read")
            yield tensor

    def _squared_root(self, node: Node) -> Node | None:
        """The square of a norm is smooth at 0, where the root has no slope. So go round both."""
        first, *others = self.flow.inputs[node.name]
        root = self.flow.nodes[producer(first)]
        is_square = node.op == "Square" or (node.op == "Mul" and others == [first])
        is_asked_for = first in self.sources
        return root if is_square and root.op == "Sqrt" and not is_asked_for else None

    def _add(self, tensor: str, term: _Term, reader: Node) -> None:
        if tensor in self.cut_off:
            raise UnimplementedError(
                f"{reader.op} {reader.name!r} has no gradient: it reads "
                f"{self.flow.variable_of[tensor]!r} after {tensor!r} has stored a value in it. Use "
                "that value directly, or to treat it as a constant, pass what is read through "
                'wb.op("StopGradient", ...).',
                node=reader.name,
            )
        self.terms[tensor].append(term)

    def _total(self, tensor: str) -> _Term:
        terms = self.terms[tensor]
        if not terms:
            return _Term(_filled(self._tensor(tensor), 0))
        if len(terms) > 1:
            used = terms[0].used
            for term in terms[1:]:
                used = None if used is None or term.used is None else used | term.used
            terms[:] = [_Term(_sum([term.value for term in terms]), used)]
        return terms[0]

    def _after_slopes(self) -> set[str]:
        """The tensors from which a mask would get back to an op that scales."""
        found = set[str]()
        for name, node in self.flow.nodes.items():
            kind, inputs = traits(node.op).flow or "flat", self.flow.inputs[name]
            behind = self.varying if kind == "scales" else found
            if kind != "flat" and not behind.isdisjoint(inputs):
                found.update(output_edges(node))
        return found

    def _masks(self, at: Forward, totals: Sequence[_Term]) -> Gradients:
        """Which elements of each input are used: those that a gradient of ones would reach."""
        kind, rule, marks = traits(at.node.op).flow, traits(at.node.op).gradient, []
        all_are_used = kind != "picks" and all(total.used is None for total in totals)
        if kind is None or rule is None or all_are_used:
            return []
        for output, (value, used) in zip(at.outputs, totals, strict=True):
            is_read = bool(self.terms[edge_of(output)])
            marks.append(_filled(value, is_read) if used is None else used.astype(value.dtype))
        reached: Gradients
        if kind != "scales":
            reached = rule(at, *marks)
        else:
            is_unary = len(at.inputs) == 1
            reached = marks if is_unary else [unbroadcast(marks[0], x) for x in at.inputs]
        known = {edge_of(mark): total.used for mark, total in zip(marks, totals, strict=True)}
        return [None if t is None else known.get(edge_of(t), t != 0) for t in reached]


def _sum(terms: Sequence[Tensor]) -> Any:
    return terms[0] if len(terms) == 1 else emit("AddN", *terms)


def _filled(like: Tensor, number: int) -> Any:
    if like.dtype == RESOURCE:
        like = emit("ReadVariableOp", like, dtype=value_spec(like.node).dtype)
    if like.shape == ():
        name = "seed" if number else "zero"
        return emit("Const", name=name, value=like.dtype.type(number), dtype=like.dtype)
    return emit("OnesLike" if number else "ZerosLike", like)


def _free_scope(graph: Graph) -> str:
    stem = f"{current_scope.get().prefix}gradients"
    taken = {
        name[len(stem) :].partition("/")[0] for name in graph.store.nodes if name.startswith(stem)
    }
    suffixes = ("" if count == 0 else f"_{count}" for count in range(len(taken) + 1))
    return f"{stem}{next(suffix for suffix in suffixes if suffix not in taken)}/"


def _remove_unused(nodes: dict[str, Node], first_new: int, results: Sequence[Tensor]) -> None:
    needed = {producer(edge_of(result)) for result in results}
    for name in reversed(list(nodes)[first_new:]):
        if name in needed:
            needed.update(predecessors(nodes[name]))
        else:
            del nodes[name]
