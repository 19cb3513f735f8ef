"""Which side of a kink the gradient takes, so that kinks which cancel out still do.

    np.maximum(z, 0) + np.log1p(np.exp(-abs(z)))

is smooth, but its parts are not. If each took its own slope at z = 0, the sum would be 1 and not
1/2. If all count z as just above 0, or all as just below, every derivative is right. So the nodes
that switch at the same tie take one side. A comparison has made its choice in the forward pass, and
the others follow it. Otherwise the first node with a side of its own decides.
"""

from collections.abc import Container

from workbench.frontend.dependence import Dataflow, renamed
from workbench.ir.node import Node, producer

# At a tie, each acts as it does when its first input is just above (1) or below (-1) the other.
_COMPARISONS = {"GreaterEqual": 1, "Less": 1, "Greater": -1, "LessEqual": -1}
_KINKS = {"Maximum": 1, "Minimum": -1, "Relu": -1, "Abs": 0}
_ZERO = ""


def sides(flow: Dataflow, y: str, varying: Container[str]) -> dict[str, int]:
    """`Forward.side` for the kinks behind y."""
    used = flow.behind(y, flow.value_inputs)
    nodes = [node for name, node in flow.nodes.items() if name in used]
    kinks = [node for node in nodes if node.op in _KINKS]
    comparisons = [node for node in nodes if node.op in _COMPARISONS]
    if not kinks or len(kinks + comparisons) == 1:
        return {}
    twins = flow.first_twins(used, apart=varying)

    def operand(tensor: str) -> str:
        while (node := flow.nodes[producer(tensor)]).op == "Identity" and not node.obstacle:
            tensor = flow.inputs[node.name][0]
        is_fixed = node.op == "Const" and not node.obstacle and tensor not in varying
        is_zero = node.op == "ZerosLike" or (is_fixed and not node.attrs["value"].any())
        return _ZERO if is_zero else renamed(tensor, twins)

    def tie(node: Node) -> tuple[tuple[str, str], int]:
        """The two tensors that tie, in sorted order, and -1 if the node has them the other way."""
        a, b = (*map(operand, flow.inputs[node.name]), _ZERO, _ZERO)[:2]
        order = 1
        while True:
            if a > b:
                a, b, order = b, a, -order
            if a != _ZERO or b == _ZERO or flow.nodes[producer(b)].op not in ("Neg", "Sub"):
                return (a, b), order
            # 0 is above u - v when v is above u, and -v is 0 - v.
            b, a = (_ZERO, *map(operand, flow.inputs[b]))[-2:]

    ties = {node.name: tie(node) for node in comparisons + kinks}
    chosen: dict[tuple[str, str], int] = {}
    for node in comparisons + kinks:
        pair, order = ties[node.name]
        chosen[pair] = chosen.get(pair) or order * (_COMPARISONS | _KINKS)[node.op]
    return {name: order * chosen[pair] for name, (pair, order) in ties.items()}
