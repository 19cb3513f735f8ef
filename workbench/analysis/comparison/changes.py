"""What differs between two runs other than their times, in sentences: graphs and results."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from workbench.analysis.comparison.runs import RunRecord
from workbench.analysis.spans import timing_of
from workbench.base.units import format_bytes, listed
from workbench.graph.graph import Graph
from workbench.ir.dtypes import Array, is_inexact
from workbench.ir.node import Node, is_moved_only, producer, with_producer

Rename: TypeAlias = Callable[[str], str]
"""From a node's name in the first run to its name in the second."""
Agreement: TypeAlias = Literal["identical", "close", "different", "unknown"]
_WORST_FIRST: list[Agreement] = ["different", "close", "identical"]
_MAX_DESCRIBED = 3


class RunChange(NamedTuple):
    text: str
    nodes: tuple[str, ...] = ()
    cost_ns: float | None = None
    """How much more time in a step goes to these nodes, and to copying their inputs and outputs.

    It is negative for a saving, and None for a change that is not of particular nodes.
    """


def renaming(a: RunRecord, b: RunRecord) -> Rename:
    """From the names in the run `a` to those that the same nodes have in `b`."""
    now = {node.id: node.name for node in b.trace.graph or ()}
    renamed = {n.name: now[n.id] for n in a.trace.graph or () if now.get(n.id, n.name) != n.name}
    # A node may be gone, and another have been given its name.
    taken = {new: f"{new} (removed)" for new in renamed.values() if new not in renamed}
    names = taken | renamed
    return lambda name: names.get(name, name)


def changes_between(a: RunRecord, b: RunRecord, rename: Rename) -> list[RunChange]:
    """Nodes with which the same happened share a sentence."""
    changes = [
        RunChange(f"{'The JIT' if name == 'jit' else name} was switched {'on' if on else 'off'}")
        for name, on in b.options.items()
        if a.options.get(name, on) != on
    ]
    events = [*_moves(a, b, rename), *_fusions(a, b, rename), *_feeds(a, b, rename)]
    if a.trace.graph is not None and b.trace.graph is not None:
        events += _edits(a.trace.graph, b.trace.graph, rename, ran={*b.placement})
    alike: defaultdict[str, list[str]] = defaultdict(list)
    for node, what in events:
        alike[what].append(node)
    return changes + [RunChange(f"{listed(n)} {what}", tuple(n)) for what, n in alike.items()]


def _moves(a: RunRecord, b: RunRecord, rename: Rename) -> Iterator[tuple[str, str]]:
    for name, old in a.placement.items():
        new = b.placement.get(rename(name))
        if new is not None and new.label != old.label:
            yield rename(name), f"moved from {old.label} to {new.label}"


def _fusions(a: RunRecord, b: RunRecord, rename: Rename) -> Iterator[tuple[str, str]]:
    def fused(run: RunRecord) -> list[str]:
        ops = (each.nodes for each in run.activities if each.kind == "op" and len(each.nodes) > 1)
        return [name for nodes in ops for name in nodes]

    before, after = dict.fromkeys(map(rename, fused(a))), dict.fromkeys(fused(b))
    ran = set(map(rename, a.placement))
    yield from ((name, "ran fused") for name in after if name in ran and name not in before)
    yield from ((name, "ran apart") for name in before if name in b.placement and name not in after)


def _feeds(a: RunRecord, b: RunRecord, rename: Rename) -> Iterator[tuple[str, str]]:
    for kind, noun in (("feed", "feeds"), ("fetch", "fetches")):
        before = {rename(name): nbytes for name, nbytes in a.nbytes(kind).items()}
        after = b.nbytes(kind)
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
    return bool(np.array_equal(a, b, equal_nan=is_inexact(a.dtype) and is_inexact(b.dtype)))


class _Outcome(NamedTuple):
    agreement: Agreement
    text: str


def results_of(
    a: RunRecord, b: RunRecord, labels: tuple[str, str], rename: Rename
) -> tuple[Agreement, str]:
    """How far the last steps' values agree, and sentences that say how, or why nobody can tell."""
    if a.values is None or b.values is None:
        why = _why_no_values(a, labels[0]) if a.values is None else _why_no_values(b, labels[1])
        return "unknown", f"The fetched values cannot be compared: {why}."
    before = {with_producer(t, rename(producer(t))): value for t, value in a.values.items()}
    after = b.values
    outcomes = {
        name: _compared(name, before[name], after[name]) for name in after if name in before
    }
    if not outcomes:
        return "unknown", "The fetched values cannot be compared: no tensor was fetched both times."
    changed = [name for name, outcome in outcomes.items() if outcome.text]
    changed.sort(key=lambda name: _WORST_FIRST.index(outcomes[name].agreement))
    sentences = [outcomes[name].text for name in changed[:_MAX_DESCRIBED]]
    if more := changed[_MAX_DESCRIBED:]:
        sentences.append(f"So {'do' if len(more) > 1 else 'does'} {listed(more)}.")
    if same := [name for name, outcome in outcomes.items() if not outcome.text]:
        sentences.append(f"The fetched values of {listed(same)} are identical.")
    if alone := [name for name in {**before, **after} if name not in outcomes]:
        sentences.append(f"Only one of the two fetched {listed(alone)}.")
    worst = min((outcome.agreement for outcome in outcomes.values()), key=_WORST_FIRST.index)
    return worst, " ".join(sentences)


def _why_no_values(run: RunRecord, label: str) -> str:
    if timing_of(run.spans) == "predicted":
        return f"{label} is a prediction, which computes none"
    if run.number is not None:
        return f"those of {label} are no longer kept, to save memory"
    return f"{label} has none. Only a trace straight from session.trace keeps its result"


def _compared(name: str, before: Array, after: Array) -> _Outcome:
    """
    >>> _compared("y", np.array([2, 1.01]), np.array([2, 0.0])).text
    'y differs in 1 of 2 elements, by up to 1.01: at [1] it went from 1.01 to 0.'
    """
    if before.shape != after.shape:
        return _Outcome(
            "different", f"{name} differs in shape: {before.shape}, then {after.shape}."
        )
    retyped = f"went from {before.dtype} to {after.dtype}" * (before.dtype != after.dtype)
    unequal = (before != after) & ~(np.isnan(before) & np.isnan(after))
    if not unequal.any():
        return _Outcome("identical", retyped and f"{name} {retyped}, with the same values.")

    wide = np.result_type(before, after, np.float64)
    old, new = before[unequal].astype(wide), after[unequal].astype(wide)
    # An element near zero is often what is left of larger ones, and has their rounding errors.
    sizes = np.abs(before[np.isfinite(before)].astype(wide))
    with np.errstate(all="ignore"):
        gaps = np.abs(new - old)
        relative = gaps / np.maximum(np.abs(old), np.median(sizes) if sizes.size else 0)
    worst = int(np.argmax(relative))  # or the first NaN
    is_close = bool(relative[worst] < _rounding(before, after))
    index = np.unravel_index(np.flatnonzero(unequal)[worst], before.shape)
    text = f"{name} {retyped and f'{retyped}, and '}differs{' slightly' * is_close}"
    if before.size > 1:
        text += f" in {old.size:,} of {before.size:,} elements"
        text += f", by up to {gaps.max():.3g}" if np.isfinite(gaps).all() else ""
    where = f"at {[*map(int, index)]} " * (before.size > 1)
    text += f": {where}it went from {' to '.join(_told_apart(before[index], after[index]))}."
    return _Outcome("close" if is_close else "different", text)


def _rounding(*arrays: Array) -> float:
    """The relative gap that leaves half the digits of the narrower float. Integers have none."""
    epsilons = [float(np.finfo(a.dtype).eps) for a in arrays if is_inexact(a.dtype)]
    return float(max(epsilons, default=0) ** 0.5)


def _told_apart(*numbers: Array) -> list[str]:
    """With 4 digits, or as many as it takes."""
    values = [number.item() for number in numbers]
    for digits in range(4, 18):
        texts = [str(x) if isinstance(x, int) else f"{x:.{digits}g}" for x in values]
        if len(set(texts)) > 1:
            break
    return texts
