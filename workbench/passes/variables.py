"""Turn variables into plain dataflow, so that later passes need not know about state.

First, `with_plain_variables` brings them to one form. A variable is one node whose output is its
value. Each write names that node as its first input, and gives the new value. (A graph may instead
reach a variable through a handle, through another write's output, or through a second node with
the same `shared_name`.)

Then the pass `order_state` chains the writes to one variable in the order in which they were made.
A node that reads the variable takes the output of the last write that it depends on, or with none,
the value at the step's start. After this, no pass and no device can change what a read sees.
"""

from collections.abc import Container, Iterator, Mapping
from typing import NamedTuple

from workbench.errors import InvalidArgumentError
from workbench.ir.function import Function
from workbench.ir.inference import make_node, reinferred
from workbench.ir.node import Node, Nodes, predecessors
from workbench.ir.registry import traits
from workbench.ops.variables import HANDLE, SharedName, shared_name, value_spec
from workbench.passes.lowering import Lowering, compiler_pass


def aliases(graph: Mapping[str, Node]) -> Iterator[tuple[str, str]]:
    """Each variable that shares its storage with an earlier one, and that one."""
    first: dict[SharedName, str] = {}
    for name, node in graph.items():
        if (key := shared_name(node)) is not None and first.setdefault(key, name) != name:
            yield name, first[key]


def with_plain_variables(graph: Mapping[str, Node], fed: Container[str]) -> Nodes:
    if not any(traits(node.op).is_variable for node in graph.values()):
        return dict(graph.items())
    same = {name: first for name, first in aliases(graph) if name not in fed}
    handles: set[str] = set()
    nodes: Nodes = {}
    for name, node in graph.items():
        if node.obstacle is not None:
            pass
        elif name in same:
            node = _alias(node, nodes[same[name]], nodes)
        elif node.op == HANDLE:
            node = node._replace(outputs=(value_spec(node),))
            handles.add(name)
        elif node.data_inputs:
            if not same.keys().isdisjoint(node.data_inputs):
                node = node._replace(data_inputs=tuple(same.get(t, t) for t in node.data_inputs))
            target = node.data_inputs[0]
            if target in handles:
                node = reinferred(node, nodes)
            elif traits(node.op).gives_variable and traits(nodes[target].op).gives_variable:
                node = node._replace(
                    data_inputs=(nodes[target].data_inputs[0], *node.data_inputs[1:]),
                    control_inputs=(*node.control_inputs, target),
                )
        nodes[name] = node
    return nodes


def _alias(node: Node, first: Node, nodes: Nodes) -> Node:
    if value_spec(node) != value_spec(first):
        raise InvalidArgumentError(
            f"{node.name!r} ({value_spec(node)}) and {first.name!r} ({value_spec(first)}) are one "
            "variable by their shared_name, so they must agree. Give one another shared_name.",
            node=node.name,
        )
    return make_node(nodes, node.name, "Identity", first.name, control_inputs=node.control_inputs)


class Access(NamedTuple):
    """An input that is a variable, or the output of a write to one."""

    node: str
    position: int
    variable: str
    is_write: bool
    sees: str
    """The tensor that holds the variable's value at that point: the variable's, or a write's."""


@compiler_pass("order state")
def order_state(function: Function, lowering: Lowering) -> Function:
    """Turns the order of each variable's reads and writes into edges."""
    if not any(traits(node.op).writes_variable for node in function.values()):
        return function

    ordered = dict(function.items())
    latest: dict[str, str] = {}
    for name, node in function.items():
        if traits(node.op).writes_variable:
            if (variable := node.data_inputs[0]) in latest:
                controls = dict.fromkeys((*node.control_inputs, latest[variable]))
                ordered[name] = node._replace(control_inputs=tuple(controls))
            latest[variable] = name
    for name, position, _, is_write, sees in list(accesses(ordered)):
        inputs = ordered[name].data_inputs
        if not is_write and inputs[position] != sees:
            inputs = (*inputs[:position], sees, *inputs[position + 1 :])
            ordered[name] = ordered[name]._replace(data_inputs=inputs)
    return Function(ordered.values())


def accesses(nodes: Mapping[str, Node]) -> Iterator[Access]:
    """What each use of a variable sees, going by the edges alone."""
    # Sets of writes are integers, with bit i for writes[i].
    writes: list[str] = []
    writes_to: dict[str, int] = {}
    comes_after: dict[str, int] = {}
    variable_of: dict[str, str] = {}
    for name, node in nodes.items():
        seen, written = 0, None
        for earlier in predecessors(node):
            if bits := comes_after.get(earlier):
                seen = seen | bits if seen else bits
        for position, tensor in enumerate(node.data_inputs):
            if (variable := variable_of.get(tensor)) is None:
                continue
            if is_write := position == 0 and traits(node.op).writes_variable:
                written = variable
            bits = seen & writes_to.get(variable, 0) if is_write or tensor == variable else 0
            sees = writes[bits.bit_length() - 1] if bits else tensor
            yield Access(name, position, variable, is_write, sees)
        if traits(node.op).is_variable:
            variable_of[name] = name
        elif written is not None and traits(node.op).changes_variable:
            variable_of[name], bit = written, 1 << len(writes)
            writes.append(name)
            writes_to[written] = writes_to.get(written, 0) | bit
            seen |= bit
        comes_after[name] = seen
