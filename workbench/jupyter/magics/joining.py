"""Putting the nodes of a cell's new run together with the rest of the graph.

Nothing here changes the graph: it gives the nodes and the record that the graph is to have.
"""

import linecache
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from workbench.edit.settling import settled
from workbench.edit.unfinished import is_waiting
from workbench.ir.node import Node, Nodes, OutputId, Premise, edges_of, predecessors
from workbench.ir.premises import OUTDATED, gradient_of, gradients_in
from workbench.ir.registry import traits
from workbench.jupyter.magics import consumers
from workbench.jupyter.magics.consumers import Sources
from workbench.jupyter.magics.namespace import spelled
from workbench.jupyter.magics.outdating import verdicts, with_changes, with_tensors
from workbench.jupyter.magics.record import AT_START, Record, Run

_MAX_NAMES_SHOWN = 5
_BROKEN = "Some nodes that were built on this cell's can no longer run:"
_UNBOUND = "These Python variables held a tensor of this cell's. Run their own cells again:"
_AFRESH = "These start from their initial values, as they match no variable of the last run:"
_REMOVED = "These variables are gone, and sessions forget their values:"


class Joined(NamedTuple):
    nodes: Nodes
    record: Record
    report: str
    """What the user should hear of, if anything."""


def joined(
    record: Record,
    before: Nodes,
    run: Run,
    nodes: Nodes,
    old_ids: Mapping[int, int],
    sources: Sources,
) -> Joined:
    """`nodes` and `run` still have the new ids, and the consumers their old inputs."""
    earlier = next((each for each in record.runs if each.cell == run.cell), Run(run.cell))
    run, made = _renumbered(run, nodes, old_ids)
    nodes = nodes | made
    run = run._replace(basis=with_tensors(run.basis, made.values(), nodes, sources))

    names = {node.id: name for name, node in nodes.items()}
    others = [
        with_changes(other, earlier, run)
        for other in record.runs
        if other.cell != run.cell and (other.text is not None or not other.nodes.isdisjoint(names))
    ]
    runs = consumers.with_variables_followed([*others, run], names)
    follow = consumers.follower(runs, names)
    known = consumers.known_wires(record, before, earlier, run)
    wires = consumers.wires_of(made.values(), nodes, sources)
    replaced = {name for name, node in before.items() if nodes.get(name) is not node}
    for name, old in before.items():
        if old.id not in record.wires and replaced.isdisjoint(predecessors(old)):
            continue
        node = None if name in made else nodes.get(name)
        if node and (node.id, node.inputs) == (old.id, old.inputs):  # or the cell has edited it
            wires[node.id] = {port: follow(wire) for port, wire in known(old).items()}
            nodes[name] = consumers.reconnected(node, wires[node.id], names)
    wires = consumers.worth_recording(wires)
    if any(wire.is_loose for each in wires.values() for wire in each.values()):
        # If the old text comes back, so do the ids that these wires are waiting for.
        gone = {key: node_id for key, node_id in earlier.keys.items() if node_id not in names}
        runs[-1] = runs[-1]._replace(keys={**gone, **run.keys})

    after, made = Record(tuple(runs), wires), _with_gradients_renumbered(made, nodes, old_ids)
    nodes = settled(_in_order(nodes, before, earlier, made), before)
    if changes := verdicts(after, nodes):
        nodes = settled(nodes | changes, nodes)
    return Joined(nodes, after, _report(record, before, earlier, after, nodes))


def _renumbered(run: Run, nodes: Nodes, old_ids: Mapping[int, int]) -> tuple[Run, Nodes]:
    made = {
        name: node._replace(id=old_ids.get(node.id, node.id))
        for name, node in nodes.items()
        if node.id in run.nodes
    }
    holds = {k: wire._replace(tensor=_old(wire.tensor, old_ids)) for k, wire in run.holds.items()}
    return run._replace(nodes=frozenset(node.id for node in made.values()), holds=holds), made


def _old(tensor: OutputId, old_ids: Mapping[int, int]) -> OutputId:
    return old_ids.get(tensor[0], tensor[0]), tensor[1]


def _with_gradients_renumbered(made: Nodes, nodes: Nodes, old_ids: Mapping[int, int]) -> Nodes:
    """A gradient knows its formula by ids, so one that the cell made learns it again."""
    by_id, premises = {node.id: node for node in nodes.values()}, dict[Premise, Premise]()
    for premise in gradients_in(made.values()):
        tensors = edges_of([_old(tensor, old_ids) for tensor in premise.tensors], by_id)
        if premise.holds and tensors:
            premises[premise] = gradient_of(nodes, tensors)
    return made | {
        name: node._replace(premises=tuple(premises.get(p, p) for p in node.premises))
        for name, node in (made.items() if premises else ())
    }


def _in_order(nodes: Nodes, before: Nodes, earlier: Run, made: Nodes) -> Nodes:
    """The new nodes take the old ones' place in the graph's order, and on the canvas."""
    own = [node for node in before.values() if node.id in earlier.nodes]
    by_id, by_name = {n.id: n.position for n in own}, {n.name: n.position for n in own}
    placed = {
        name: node._replace(position=by_id.get(node.id, by_name.get(name)))
        for name, node in made.items()
    }
    rest = [node for name, node in nodes.items() if name not in made]
    place = {node.id: index for index, node in enumerate(before.values())}
    start = place[own[0].id] if own else len(before)
    rest.sort(key=lambda node: place.get(node.id, len(before)))
    first = {node.name: node for node in rest if place.get(node.id, len(before)) < start}
    return first | placed | {node.name: node for node in rest}


def _report(record: Record, before: Nodes, earlier: Run, after: Record, nodes: Nodes) -> str:
    old, run, then = {node.id: node for node in before.values()}, after.runs[-1], record.holders()
    broken = [
        _trouble(node)
        for node in nodes.values()
        if node.id in old and node.id not in run.nodes and old[node.id].obstacle is None
        if node.obstacle and not is_waiting(node)
    ]
    loose = [
        spelled(label)
        for (cell, label), wire in after.holders().items()
        if wire.is_loose and wire.via and cell != run.cell and label[0] != AT_START
        if not then[cell, label].is_loose
    ]
    had, has = _variables(before, earlier), _variables(nodes, run)
    lost = [repr(name) for key, name in had.items() if key not in has]
    afresh = [repr(name) for key, name in has.items() if key not in had] if lost else []
    lines = _listed(_BROKEN, [*dict.fromkeys(broken)]) + _listed(_UNBOUND, loose)
    return "\n".join(lines + (_listed(_AFRESH, afresh) or _listed(_REMOVED, lost)))


def _variables(nodes: Nodes, run: Run) -> dict[tuple[Any, ...], str]:
    """Their names, by all that must stay the same for a value to be kept."""
    own = (n for n in nodes.values() if n.id in run.nodes and traits(n.op).is_variable)
    return {(node.id, node.attrs.get("dtype"), node.attrs.get("shape")): node.name for node in own}


def _trouble(node: Node) -> str:
    """Why a node cannot run. An outdated one goes by its line, to list each line once."""
    reason = node.obstacle.reason if node.obstacle else ""
    if node.source and reason.startswith(OUTDATED) and (line := linecache.getline(*node.source)):
        return f"`{line.strip()}` {reason}"
    return f"{node.op} {node.name!r} {reason}"


def _listed(heading: str, items: Sequence[str]) -> list[str]:
    lines = [heading, *(f"  {item}" for item in items[:_MAX_NAMES_SHOWN])] if items else []
    more = len(items) - _MAX_NAMES_SHOWN
    return [*lines, f"  and {more} more."] if more > 0 else lines
