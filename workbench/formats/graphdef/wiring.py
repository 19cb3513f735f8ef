"""A file's edges, and an order of its nodes that follows them."""

from collections import Counter
from collections.abc import Container, Iterable, Mapping

from workbench.edit.unfinished import MAX_OUTPUTS, OUTPUT_COUNTS
from workbench.errors import InvalidArgumentError, ResourceExhaustedError
from workbench.formats.wire.graph_pb2 import NodeDef
from workbench.ir.node import Node, edge, predecessors

MAX_EXTRA_OUTPUTS = 1_000_000
"""Of all nodes together, after each one's first. A few bytes can give a node thousands."""

_CLOSES_A_LOOP = ("NextIteration", "RefNextIteration")


def read_edges(message: NodeDef) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The data inputs and the control inputs, as nodes store them."""
    data, controls = [], []
    for text in message.input:
        name, colon, index = text.partition(":")
        if name.startswith("^"):
            controls.append(name[1:])
        elif not colon:
            data.append(name)
        elif not (index.isascii() and index.isdecimal()):
            raise InvalidArgumentError(
                f"The input {text!r} of {message.name!r} is not 'node', 'node:1' or '^node'."
            )
        elif len(index) > 9 or int(index) >= MAX_OUTPUTS:
            raise ResourceExhaustedError(
                f"{message.name!r} reads {text!r}, but a node has at most {MAX_OUTPUTS:,} outputs."
            )
        else:
            data.append(edge(name, int(index)))
    return tuple(data), tuple(dict.fromkeys(controls))


def by_name(nodes: Iterable[Node], existing: Container[str] = ()) -> dict[str, Node]:
    """Check that names are used once, that inputs exist, and that outputs are not too many."""
    found: dict[str, Node] = {}
    for node in nodes:
        if not node.name or ":" in node.name or node.name[0] == "^" or not node.op:
            raise InvalidArgumentError(
                f"There is a node {node.name!r} of op {node.op!r}. A node needs an op, and a "
                "name with no ':' in it and no '^' in front."
            )
        if node.name in existing or found.setdefault(node.name, node) is not node:
            raise InvalidArgumentError(f"Two nodes are named {node.name!r}. Rename one.")
    for node in found.values():
        for name in predecessors(node):
            if name not in found and name not in existing:
                raise InvalidArgumentError(
                    f"{node.name!r} reads {name!r}, which is not there. If the graph is from a "
                    "file, that may be cut short: export or copy it again."
                )
    _check_output_count(found.values())
    return found


def _check_output_count(nodes: Iterable[Node]) -> None:
    """Before any is made, by what the nodes declare and what is read of them."""
    last: Counter[str] = Counter()
    for node in nodes:
        counts = [node.attrs[key] for key in OUTPUT_COUNTS if key in node.attrs]
        for count in [*counts, len(node.outputs)]:
            if isinstance(count, int) and 1 < count <= MAX_OUTPUTS:
                last[node.name] = max(last[node.name], count - 1)
        for tensor in node.data_inputs:
            name, _, index = tensor.partition(":")
            if index:
                last[name] = max(last[name], int(index))
    if last.total() > MAX_EXTRA_OUTPUTS:
        name, index_of_last = last.most_common(1)[0]
        raise ResourceExhaustedError(
            f"The nodes have over {MAX_EXTRA_OUTPUTS:,} outputs besides their first, and {name!r} "
            f"has {index_of_last + 1:,}. If that is not meant, export the graph again."
        )


def inputs_first(nodes: Mapping[str, Node]) -> list[str]:
    """The file's order, but with each node after its inputs, as far as cycles allow.

    A loop is cut at its own back edge. Any other cycle is cut where the walk closes it.
    """
    order: list[str] = []
    entered: set[str] = set()
    for first in nodes:
        pending = [(first, False)]
        while pending:
            name, ready = pending.pop()
            if ready:
                order.append(name)
            elif name not in entered:
                entered.add(name)
                pending.append((name, True))
                pending += [
                    (earlier, False)
                    for earlier in reversed(predecessors(nodes[name]))
                    if earlier in nodes
                    and earlier not in entered
                    and nodes[earlier].op not in _CLOSES_A_LOOP
                ]
    return order
