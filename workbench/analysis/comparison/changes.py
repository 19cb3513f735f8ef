"""What differs between two runs, other than their times, in sentences."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from workbench.analysis.runs import PastRun
from workbench.base.units import format_bytes, listed
from workbench.graph.graph import Graph
from workbench.ir.node import Node, is_moved_only, producer, with_producer

Rename: TypeAlias = Callable[[str], str]
"""From a node's name in the first run to its name in the second."""


class RunChange(NamedTuple):
    text: str
    nodes: tuple[str, ...] = ()
    cost_ns: float | None = None
    """How much more time in a step goes to these nodes, and to copying their inputs and outputs.

    It is negative for a saving, and None for a change that is not of particular nodes.
    """


def renaming(a: PastRun, b: PastRun) -> Rename:
    """From the names in the run `a` to those that the same nodes have in `b`."""
    now = {node.id: node.name for node in b.graph or ()}
    renamed = {n.name: now[n.id] for n in a.graph or () if now.get(n.id, n.name) != n.name}
    # A node may be gone, and another have been given its name.
    taken = {new: f"{new} (removed)" for new in renamed.values() if new not in renamed}
    names = taken | renamed
    return lambda name: names.get(name, name)


def changes_between(a: PastRun, b: PastRun, rename: Rename) -> list[RunChange]:
    """Nodes with which the same happened share a sentence."""
    changes = [
        RunChange(f"{'The JIT' if name == 'jit' else name} was switched {'on' if on else 'off'}")
        for name, on in b.options.items()
        if a.options.get(name, on) != on
    ]
    events = [*_moves(a, b, rename), *_fusions(a, b, rename), *_feeds(a, b, rename)]
    if a.graph is not None and b.graph is not None:
        events += _edits(a.graph, b.graph, rename, ran={*b.placement})
    alike: defaultdict[str, list[str]] = defaultdict(list)
    for node, what in events:
        alike[what].append(node)
    return changes + [RunChange(f"{listed(n)} {what}", tuple(n)) for what, n in alike.items()]


def _moves(a: PastRun, b: PastRun, rename: Rename) -> Iterator[tuple[str, str]]:
    for name, old in a.placement.items():
        new = b.placement.get(rename(name))
        if new is not None and new.label != old.label:
            yield rename(name), f"moved from {old.label} to {new.label}"


def _fusions(a: PastRun, b: PastRun, rename: Rename) -> Iterator[tuple[str, str]]:
    def shared(run: PastRun) -> list[str]:
        ops = (work.nodes for work in run._work if work.kind == "op" and len(work.nodes) > 1)
        return [name for nodes in ops for name in nodes]

    before, after = dict.fromkeys(map(rename, shared(a))), dict.fromkeys(shared(b))
    ran = set(map(rename, a.placement))
    yield from ((name, "ran fused") for name in after if name in ran and name not in before)
    yield from ((name, "ran apart") for name in before if name in b.placement and name not in after)


def _feeds(a: PastRun, b: PastRun, rename: Rename) -> Iterator[tuple[str, str]]:
    for kind, noun in (("feed", "feeds"), ("fetch", "fetches")):
        before = {rename(name): nbytes for name, nbytes in a._boundary[kind].items()}
        after = b._boundary[kind]
        yield from ((name, f"left the {noun}") for name in before if name not in after)
        for name, nbytes in after.items():
            if name not in before:
                yield name, f"joined the {noun}"
            elif kind == "feed" and nbytes != before[name]:
                yield name, f"went from {format_bytes(before[name])} to {format_bytes(nbytes)}"
    for name, shape in a.trace.context.fed_shapes.items():
        name, new = rename(name), b.trace.context.fed_shapes.get(rename(name), shape)
        if new != shape and math.prod(new) == math.prod(shape):
            yield name, f"went from the shape {shape} to {new}"


def _edits(a: Graph, b: Graph, rename: Rename, ran: set[str]) -> Iterator[tuple[str, str]]:
    before = {rename(node.name): node for node in a}
    yield from ((name, "left the graph") for name in before if name not in b)
    for new in b:
        old = before.get(new.name)
        if old is None:
            yield new.name, "joined the graph"
        elif not is_moved_only(old, new):
            yield from ((new.name, what) for what in _differences(old, new, rename))
            if old.device != new.device and new.name not in ran:  # or it is among the moves
                yield new.name, f"asked for {new.device or 'no device'}"


def _differences(old: Node, new: Node, rename: Rename) -> Iterator[str]:
    def renamed(edge: str) -> str:
        if edge.startswith("^"):
            return "^" + rename(edge[1:])
        return with_producer(edge, rename(producer(edge)))

    if old.name != new.name:
        yield f"had the name {old.name}"
    if tuple(map(renamed, old.inputs)) != new.inputs:
        yield "got other inputs"
    if old.op != new.op:
        yield f"changed from {old.op} to {new.op}"
    elif old.outputs != new.outputs:
        before, after = (", ".join(map(str, node.outputs)) or "nothing" for node in (old, new))
        yield f"changed from {before} to {after}"
    elif not is_same(old.attrs, new.attrs):
        names = {**old.attrs, **new.attrs}
        changed = [n for n in names if not is_same(old.attrs.get(n), new.attrs.get(n))]
        yield f"got another {listed(changed)}"


def is_same(a: Any, b: Any) -> bool:
    """For attrs, which may hold arrays."""
    if a is b:
        return True
    if isinstance(a, Mapping) and isinstance(b, Mapping):
        return a.keys() == b.keys() and all(is_same(a[key], b[key]) for key in a)
    if isinstance(a, list | tuple) and isinstance(b, list | tuple):
        return len(a) == len(b) and all(map(is_same, a, b))
    a, b = np.asarray(a), np.asarray(b)
    return bool(np.array_equal(a, b, equal_nan=a.dtype.kind in "fc" and b.dtype.kind in "fc"))
