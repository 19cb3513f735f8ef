"""Make the order of reads and writes of variables plain dataflow.

Writes to one variable are chained in the order in which they were made. A node that reads the
variable takes the output of the last write that it depends on, or with none, the value at the
step's start. After this, no pass and no device can change what a read sees.
"""

from workbench.graph.node import predecessors
from workbench.ops.registry import OPS
from workbench.passes.lowering import Lowering, Nodes


def order_state(nodes: Nodes, lowering: Lowering) -> Nodes:
    writing_ops = {name for name, op in OPS.items() if op.writes_variable}
    if not any(node.op in writing_ops for node in nodes.values()):
        return nodes

    # Sets of writes are integers, with bit i for writes[i].
    writes: list[str] = []
    writes_to: dict[str, int] = {}
    comes_after: dict[str, int] = {}

    def last(bits: int) -> str:
        return writes[bits.bit_length() - 1]

    ordered: Nodes = {}
    for name, node in nodes.items():
        variable = node.data_inputs[0] if node.op in writing_ops else None
        if variable in writes_to:
            controls = dict.fromkeys((*node.control_inputs, last(writes_to[variable])))
            node = node._replace(control_inputs=tuple(controls))
        seen = 0
        for earlier in predecessors(node):
            seen = seen | comes_after[earlier] if seen else comes_after[earlier]
        inputs = tuple(
            last(bits) if (index or not variable) and (bits := seen & writes_to.get(t, 0)) else t
            for index, t in enumerate(node.data_inputs)
        )
        if variable is not None:
            bit = 1 << len(writes)
            writes.append(name)
            writes_to[variable] = writes_to.get(variable, 0) | bit
            seen |= bit
        comes_after[name] = seen
        ordered[name] = node if inputs == node.data_inputs else node._replace(data_inputs=inputs)
    return ordered
