"""Cells that can no longer follow the cell that they were built on.

    n = 4; x = wb.placeholder("float32", (n,))    # cell 1
    mean = x.sum() / n                            # cell 2

After cell 1 is run with `n = 5`, cell 2's nodes would divide the sum of five numbers by four. A
number cannot follow a variable as a tensor does, so they are outdated until cell 2 is run again, or
`n` is 4 again. The same goes for an array, a function, and a shape that the cell looked at,
and for a variable that a cell between the two has begun to assign to.
"""

from collections import defaultdict
from collections.abc import Collection, Container, Iterable, Mapping
from typing import Any

from workbench.graph.graph import Graph
from workbench.ir.node import Node, Nodes, OutputId
from workbench.ir.premises import Outdated, gradients_in
from workbench.jupyter.magics.consumers import Sources
from workbench.jupyter.magics.namespace import Label, Reading, digest, spelled
from workbench.jupyter.magics.record import Basis, Holder, Record, Run, output_held

_ASPECTS = {"shape": ("len", "ndim", "shape", "size"), "dtype": ("dtype",)}
"""What a cell can ask of a tensor, and the words that it asks with."""


class _Verdict(Outdated):
    """Every run makes these anew, and leaves alone those that came from a file."""


def digests(values: Mapping[Label, Any], graph: Graph) -> dict[Label, Any]:
    plain = {label: value for label, value in values.items() if output_held(value, graph) is None}
    once = {key: digest(value) for key, value in {id(v): v for v in plain.values()}.items()}
    return {label: once[id(value)] for label, value in plain.items()}


def basis_of(
    read: Reading, graph: Graph, runs: Iterable[Run], sources: Sources, besides: Container[str]
) -> Basis:
    """For a cell that has read these values, but for those of the variables `besides`."""
    values = {label: value for label, value in read.values.items() if label[0] not in besides}
    authors = {name: run.cell for run in runs for name in (*run.assigned, *run.inherited)}
    asked = [aspect for aspect, words in _ASPECTS.items() if not read.words.isdisjoint(words)]
    by_id = {node.id: node for node in graph.store.nodes.values()} if asked else {}
    return Basis(
        digests(values, graph),
        {name: authors.get(name, 0) for name, *_ in values},
        {
            (holder, aspect): _aspect(by_id, tensor, aspect)
            for aspect in asked
            for tensor, holders in sources.items()
            for holder in holders
        },
    )


def sources_of(read: Reading, graph: Graph, runs: Iterable[Run]) -> Sources:
    """Each tensor that a cell read, with the latest cells that left it in those variables."""
    held = {label: output_held(value, graph) for label, value in read.values.items()}
    latest = {
        label: (wire.tensor, run.cell)
        for run in runs
        for label, wire in run.holds.items()
        if held.get(label) == wire.tensor
    }
    sources = defaultdict[OutputId, set[Holder]](set)
    for label, (tensor, cell) in latest.items():
        sources[tensor].add((cell, label))
    return {tensor: frozenset(holders) for tensor, holders in sources.items()}


def with_tensors(basis: Basis, made: Collection[Node], nodes: Nodes, sources: Sources) -> Basis:
    """`basis`, with the tensors that the nodes `made` are tied to by id."""
    tied = {tensor for gradient in gradients_in(made) for tensor in gradient.tensors}
    tied |= {(nodes[name].id, 0) for node in made for name in node.control_inputs}
    return basis._replace(tensors={h: t for t in tied for h in sources.get(t, ())})


def _aspect(by_id: Mapping[int, Node], tensor: OutputId, aspect: str) -> Any:
    outputs = by_id[tensor[0]].outputs if tensor[0] in by_id else ()
    return getattr(outputs[tensor[1]], aspect) if tensor[1] < len(outputs) else None


def with_changes(other: Run, earlier: Run, run: Run) -> Run:
    """`other`, told of the values that it shared with `earlier` and that `run` has changed."""
    changed = set(other.basis.changed)
    for label, then in other.basis.values.items():
        if label[0] not in run.assigned and label not in run.values:
            continue
        if run.values.get(label) == then:
            changed.discard(label)
        elif earlier.values.get(label) == then:
            changed.add(label)
    overridden = {(c, n) for c, n in other.basis.overridden if c != run.cell or n in run.assigned}
    overridden |= {
        (run.cell, name)
        for name in run.assigned - earlier.assigned
        if other.basis.authors.get(name, run.cell) < run.cell < other.cell
        if other.basis.values.get((name,), ()) != run.values.get((name,))
    }
    basis = other.basis._replace(changed=frozenset(changed), overridden=frozenset(overridden))
    return other._replace(basis=basis)


def verdicts(record: Record, nodes: Nodes) -> Nodes:
    """The nodes that have become outdated, or ceased to be, with their new premises."""
    reasons = _reasons(record, nodes)
    why = {i: reasons[run.cell] for run in record.runs if run.cell in reasons for i in run.nodes}
    for node_id, wires in record.wires.items():
        if any(key < 0 for key in wires):
            why.setdefault(node_id, "a node that it had to wait for is gone")
    changes = {}
    for name, node in nodes.items():
        premises = tuple(p for p in node.premises if not isinstance(p, _Verdict))
        premises = (_Verdict(why[node.id]), *premises) if node.id in why else premises
        if premises != node.premises:
            changes[name] = node._replace(premises=premises)
    return changes


def _reasons(record: Record, nodes: Nodes) -> dict[int, str]:
    """By cell. What an outdated cell has computed, such as `half = n // 2`, is outdated too."""
    by_id = {node.id: node for node in nodes.values()}
    held = {key: wire.tensor for key, wire in record.holders().items() if not wire.is_loose}
    reasons, pending = {}, []
    for run in record.runs:
        basis = run.basis
        changed = [*map(spelled, basis.changed), *(name for _, name in basis.overridden)]
        changed += [spelled(h[1]) for h, tensor in basis.tensors.items() if held.get(h) != tensor]
        changed += [
            f"the {aspect} of {spelled(holder[1])}"
            for (holder, aspect), then in basis.aspects.items()
            if holder not in held or _aspect(by_id, held[holder], aspect) != then
        ]
        if changed:
            reasons[run.cell] = f"{min(changed)} has changed since its cell was run"
            pending.append(run)
    for source in pending:
        stale = {item for item in source.values.items() if item[0][0] in source.assigned}
        for run in record.runs:
            if run.cell not in reasons and not stale.isdisjoint(run.basis.values.items()):
                reasons[run.cell] = reasons[source.cell]
                pending.append(run)
    return reasons
