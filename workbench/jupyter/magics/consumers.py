"""Consumers: the nodes and variables that took a tensor from another cell.

    h = x           # cell 1
    h = h * 10
    loss = h + 1    # cell 2

The add's input is *wired* via cell 1's `h`. It reads whatever that holds after any later run: `x`
while the second line is commented out, and the product again when it is back. A wire is loose, and
its consumer unfinished, if the variable is gone. So it is if cell 2 mentions two variables that
held the tensor and now differ, since nobody can tell which was meant.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping

from workbench.edit.unfinished import ports, with_ports
from workbench.ir.node import Node, Nodes, OutputId, edge, output_id, predecessors
from workbench.ir.premises import gradients_in
from workbench.jupyter.magics.namespace import Label
from workbench.jupyter.magics.record import AT_START, Holder, Record, Run, Wire

Sources = Mapping[OutputId, frozenset[Holder]]
"""For each tensor, the variables that a cell can have taken it from."""


def consumers_of(run: Run, record: Record, nodes: Nodes) -> Nodes:
    """The nodes outside a cell that depend on its nodes or variables, however indirectly."""
    affected, found = {name for name, node in nodes.items() if node.id in run.nodes}, {}
    for name, node in nodes.items():
        cells = {cell for wire in record.wires.get(node.id, {}).values() for cell, _ in wire.via}
        is_consumer = run.cell in cells or not affected.isdisjoint(predecessors(node))
        if is_consumer and node.id not in run.nodes:
            affected.add(name)
            found[name] = node
    return found


def wires_of(made: Iterable[Node], nodes: Nodes, sources: Sources) -> dict[int, dict[int, Wire]]:
    """For the nodes that a cell has just made. A gradient reads its formula's nodes, by id."""
    wires: dict[int, dict[int, Wire]] = defaultdict(dict)
    for node in made:
        for port, name in enumerate(() if gradients_in([node]) else ports(node)):
            if name and (tensor := output_id(nodes, name)) in sources:
                wires[node.id][port] = Wire(tensor, sources[tensor])
    return dict(wires)


def known_wires(
    record: Record, nodes: Nodes, earlier: Run, run: Run
) -> Callable[[Node], dict[int, Wire]]:
    """A function that gives all inputs of a node outside a cell, as they were before its new `run`.

    One that was connected by hand, or in a way that no cell's text shows, goes by the variables
    that held its tensor. If one of those still holds the same node, it stays there.
    """
    ids, holders = {node.id for node in nodes.values()}, defaultdict[OutputId, set[Holder]](set)
    for label, wire in earlier.holds.items():
        if wire.tensor[0] in earlier.nodes and label[0] != AT_START:
            holders[wire.tensor].add((earlier.cell, label))
    for tensor, found in holders.items():
        same = {h for h in found if h[1] in run.holds and run.holds[h[1]].tensor == tensor}
        holders[tensor] = same or found

    def wires(node: Node) -> dict[int, Wire]:
        recorded, found = record.wires.get(node.id, {}), {}
        for port, name in enumerate(ports(node)):
            tensor, wire = name and output_id(nodes, name), recorded.get(port)
            if not tensor:  # unless somebody took the wire out, it waits for its tensor
                if wire and (wire.is_loose or wire.tensor[0] not in ids):
                    found[port] = wire
            elif wire and wire.tensor == tensor:
                found[port] = wire
            else:
                via = () if gradients_in([node]) else holders.get(tensor, ())
                found[port] = Wire(tensor, frozenset(via))
        # Control inputs have no ports, so they are listed under their ids, negated.
        found |= {-nodes[name].id: Wire((nodes[name].id, 0)) for name in node.control_inputs}
        return found | {key: wire for key, wire in recorded.items() if key < 0}

    return wires


def with_variables_followed(runs: Iterable[Run], present: Collection[int]) -> list[Run]:
    """After `k = h`, k follows h. Such chains can pass through any of the cells, in any order."""
    runs = list(runs)
    for _ in range(len(runs)):
        follow, before = follower(runs, present), runs
        runs = [run._replace(holds=_followed(run, follow)) for run in runs]
        if all(old.holds == new.holds for old, new in zip(before, runs, strict=True)):
            break
    return runs


def _followed(run: Run, follow: Callable[[Wire], Wire]) -> dict[Label, Wire]:
    """An outdated cell might now choose another tensor, so it hands on none of others'."""
    is_outdated = run.basis.changed or run.basis.overridden
    return {
        label: wire._replace(is_loose=True)
        if is_outdated and wire.via and label[0] != AT_START
        else follow(wire)
        for label, wire in run.holds.items()
    }


def follower(runs: Iterable[Run], present: Collection[int]) -> Callable[[Wire], Wire]:
    """A function that brings a wire up to date with what the variables of `runs` hold."""
    held = {key: w.tensor for key, w in Record(tuple(runs)).holders().items() if not w.is_loose}

    def follow(wire: Wire) -> Wire:
        tensor, *others = {held.get(holder) for holder in wire.via} or {wire.tensor}
        if tensor is None or others or tensor[0] not in present:
            return wire._replace(is_loose=True)
        return Wire(tensor, wire.via)

    return follow


def reconnected(node: Node, wires: Mapping[int, Wire], names: Mapping[int, str]) -> Node:
    """`node`, reading what its wires say. `names` has each node's name by its id."""
    tensors = {key: wire.tensor for key, wire in wires.items() if not wire.is_loose}
    found = {key: edge(names[node_id], index) for key, (node_id, index) in tensors.items()}
    inputs = [found.get(port) for port in range(len(ports(node)))]
    controls = tuple(name for key, name in found.items() if key < 0)
    if inputs != ports(node):
        node = with_ports(node, inputs)
    return node if controls == node.control_inputs else node._replace(control_inputs=controls)


def worth_recording(wires: Mapping[int, Mapping[int, Wire]]) -> dict[int, dict[int, Wire]]:
    kept = {i: {k: w for k, w in each.items() if w.via or w.is_loose} for i, each in wires.items()}
    return {node_id: each for node_id, each in kept.items() if each}
