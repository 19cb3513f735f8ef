"""Make the order of reads and writes of variables plain dataflow.

Writes to one variable are chained in the order in which they were made. A node that reads the
variable takes the output of the last write that it depends on, or with none, the value at the
step's start. After this, no pass and no device can change what a read sees.
"""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from workbench.ir.function import Function
from workbench.ir.node import Node, predecessors
from workbench.ir.registry import OPS
from workbench.ops.variables import IS_INITIALIZED, VARIABLES
from workbench.passes.lowering import Lowering, compiler_pass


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
    writing_ops = {name for name, op in OPS.items() if op.writes_variable}
    if not any(node.op in writing_ops for node in function.values()):
        return function

    ordered = dict(function.items())
    latest: dict[str, str] = {}
    for name, node in function.items():
        if node.op in writing_ops:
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
    writing_ops = {name for name, op in OPS.items() if op.writes_variable}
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
            if is_write := position == 0 and node.op in writing_ops:
                written = variable
            bits = seen & writes_to.get(variable, 0) if is_write or tensor == variable else 0
            sees = writes[bits.bit_length() - 1] if bits else tensor
            yield Access(name, position, variable, is_write, sees)
        if node.op in VARIABLES:
            variable_of[name] = name
        elif written is not None and node.op != IS_INITIALIZED:
            variable_of[name], bit = written, 1 << len(writes)
            writes.append(name)
            writes_to[written] = writes_to.get(written, 0) | bit
            seen |= bit
        comes_after[name] = seen
