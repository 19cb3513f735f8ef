"""A cell's consumers: the nodes that were built on its nodes from outside it."""

from collections.abc import Iterable, Mapping
from typing import Any

from workbench.errors import FailedPreconditionError
from workbench.graph.node import Node, predecessors, producer
from workbench.ops.editing.unfinished import ports, rechecked, with_ports
from workbench.ops.variables import VARIABLES
from workbench.widgets._magics.ownership import LooseEnd

Nodes = dict[str, Node]


class Meanwhile(Nodes):
    """A graph's nodes during the cell. A consumer keeps its name, and comes back if it is used."""

    def __init__(self, before: Nodes, own: frozenset[str]) -> None:
        self.consumers: Nodes = {}
        self.old_ids = {name: before[name].id for name in own}
        for name, node in before.items():
            if name in own:
                continue
            if any(earlier in own or earlier in self.consumers for earlier in predecessors(node)):
                self.consumers[name] = node
            else:
                self[name] = node
        self._variables = {name: before[name] for name in own if before[name].op in VARIABLES}

    def __contains__(self, name: object) -> bool:
        return super().__contains__(name) or name in self.consumers

    def get(self, name: str, default: Any = None) -> Any:
        return self[name] if name in self else default  # noqa: SIM401

    def copy(self) -> Nodes:
        """Sessions see this, and would drop the value of a variable that is not made again yet."""
        return {**{n: v for n, v in self._variables.items() if n not in self}, **dict(self.items())}

    def __missing__(self, name: str) -> Node:
        if name not in self.consumers:
            raise KeyError(name)
        needed = {name}
        for node in reversed(self.consumers.values()):
            if node.name in needed:
                needed.update(predecessors(node))
        if lacking := sorted(each for each in needed if each not in self):
            raise FailedPreconditionError(
                f"{name!r} is built on this cell's {lacking[0]!r}, so the cell cannot use it "
                f"before it has made {lacking[0]!r} again."
            )
        for node in self.consumers.values():
            if node.name in needed and not super().__contains__(node.name):
                self[node.name] = node if node.obstacle else rechecked(node, self)
        return self[name]


def reconnect(
    others: Nodes,
    made: Nodes,
    old: Mapping[str, str],
    new: Mapping[str, str],
    loose_ends: Iterable[LooseEnd],
) -> list[LooseEnd]:
    """Connect `others` to the nodes `made`, in place. Gives the inputs that there is nothing for.

    `old` and `new` say what each variable held after the two runs. Consumers follow the variable:
    after a longer loop, `h` is "h_4" where it was "h_2".
    """
    moves = {tensor: new[label] for label, tensor in old.items() if label in new}
    moves |= {tensor: tensor for label, tensor in new.items() if old.get(label) == tensor}
    labels = {tensor: label for label, tensor in old.items()}
    still_loose = []
    for name, node in others.items():
        data = tuple(moves.get(tensor, tensor) for tensor in node.data_inputs)
        controls = tuple(dict.fromkeys(producer(moves.get(n, n)) for n in node.control_inputs))
        if (data, controls) != (node.data_inputs, node.control_inputs):
            node = others[name] = node._replace(data_inputs=data, control_inputs=controls)
        still_loose += [
            LooseEnd(name, port, labels.get(tensor, tensor))
            for port, tensor in enumerate(ports(node))
            if tensor and producer(tensor) not in made and producer(tensor) not in others
        ]
    for end in loose_ends:
        inputs = ports(others[end.consumer]) if end.consumer in others else []
        if inputs[end.port : end.port + 1] == [None]:
            inputs[end.port] = tensor = new.get(end.wanted, end.wanted)
            if producer(tensor) in made:
                others[end.consumer] = with_ports(others[end.consumer], inputs)
            else:
                still_loose.append(end)
    return still_loose
