"""Connecting and disconnecting."""

from workbench.edit.draft import Draft
from workbench.edit.settling import operands
from workbench.edit.unfinished import is_unfinished, misfit, port_names, ports, with_ports
from workbench.errors import InvalidArgumentError
from workbench.ir.dtypes import describe_family
from workbench.ir.node import Node, edge, output_index, predecessors, producer, spec_of
from workbench.ir.registry import OPS, traits


def grows(node: Node) -> bool:
    """Whether the node takes one list of inputs, of any length."""
    return traits(node.op).signature.count("N*") == 1


def connect(
    draft: Draft, source: str, target: str, port: int, instead_of: tuple[str, int] | None = None
) -> None:
    """Refused if `target` then does not fit its inputs. The nodes after it are only marked.

    `instead_of` is a node and a port to disconnect in the same edit.
    """
    giver, node = draft.node(producer(source)), draft.node(target)
    tensor = edge(giver.name, output_index(giver, source))
    tensors = ports(node)
    if instead_of is not None and instead_of[0] == target:
        tensors[_checked_port(node, instead_of[1])] = None
    if grows(node) and port == len(tensors):
        tensors.insert(max(_items(node), default=-1) + 1, tensor)
    else:
        tensors[_checked_port(node, port)] = tensor
    _rewire(draft, node, tensors)
    if instead_of is not None and instead_of[0] != target:
        disconnect(draft, *instead_of)
    draft.settle()
    node = draft.nodes[target]
    if reason := misfit(node) or _dtype_clash(node, draft.nodes):
        reason = reason.replace("with .astype()", "with a Cast node")
        raise InvalidArgumentError(f"{node.op} {target!r} {reason}", node=target)


def disconnect(draft: Draft, target: str, port: int) -> None:
    """The item of a list is dropped, if two or more are left."""
    node = draft.node(target)
    tensors = ports(node)
    tensors[_checked_port(node, port)] = None
    if grows(node) and port in (items := _items(node)) and len(items) > 2:
        del tensors[port]
    _rewire(draft, node, tensors)


def set_control(draft: Draft, source: str, target: str, wanted: bool) -> None:
    node, name = draft.node(target), draft.node(producer(source)).name
    others = tuple(other for other in node.control_inputs if other != name)
    draft.put(node._replace(control_inputs=others + (name,) * wanted))


def _items(node: Node) -> list[int]:
    return [index for index, name in enumerate(port_names(node)) if name.endswith("]")]


def _checked_port(node: Node, port: object) -> int:
    names = port_names(node)
    if not (isinstance(port, int) and 0 <= port < len(names)):
        raise InvalidArgumentError(
            f"{node.op} {node.name!r} has no input {port!r}. "
            f"It has: {', '.join(f'{i} ({name})' for i, name in enumerate(names)) or 'none'}.",
            node=node.name,
        )
    return port


def _rewire(draft: Draft, node: Node, tensors: list[str | None]) -> None:
    """An operand that loses its only reader goes too."""
    draft.put(with_ports(node, tensors))
    if dropped := set(operands(node, draft.nodes)) - set(tensors):
        read = {name for other in draft.nodes.values() for name in predecessors(other)}
        for name in dropped - read:
            del draft.nodes[name]


def _dtype_clash(node: Node, nodes: dict[str, Node]) -> str | None:
    """What can be said against the inputs of a node that still lacks some."""
    if not is_unfinished(node) or node.op not in OPS:
        return None
    op, tensors = OPS[node.op], ports(node)
    first: dict[str, str] = {}
    for (name, kind), tensor in zip(op.parameters(len(tensors)), tensors, strict=False):
        if tensor is None or kind == "any" or is_unfinished(nodes[producer(tensor)]):
            continue
        dtype = spec_of(nodes, tensor).dtype
        if not (dtype in op.types[kind] if kind in op.types else dtype == kind):
            wanted = describe_family(op.types[kind]) if kind in op.types else kind
            return f"takes {wanted} as {name!r}, but {tensor!r} is {dtype}. Cast it first."
        if (other := spec_of(nodes, first.setdefault(kind, tensor)).dtype) != dtype:
            return (
                f"needs inputs of one dtype, but {first[kind]!r} is {other} and {tensor!r} is "
                f"{dtype}. Convert one with a Cast node."
            )
    return None
