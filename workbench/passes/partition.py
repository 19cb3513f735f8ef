"""Turn each edge between devices into a `_Send` and a `_Recv`, one pair per tensor and destination.

Each device runs its nodes in the order of the result. That order is topological for the whole
graph, so the device whose next node comes first can always go on: there is no deadlock.

The calling thread takes every feed and gives every fetch. So a feed that is in a GPU's memory
already, or a fetch that is to stay there, still crosses between the host's partition and the GPU's.
Its pair hands the array over, and copies nothing.
"""

from collections import ChainMap
from itertools import count
from types import MappingProxyType
from typing import Any

from workbench.devices.registry import kind_of
from workbench.ir.device_names import info_of
from workbench.ir.function import Function
from workbench.ir.inference import make_node
from workbench.ir.node import (
    Node,
    Nodes,
    is_boundary,
    placed_on,
    predecessors,
    producer,
    spec_of,
    tensor_name,
)
from workbench.ir.registry import OPS
from workbench.ops.scoped import is_scoped
from workbench.passes.lowering import Copy, Lowering, compiler_pass


@compiler_pass("partition")
def partition(function: Function, lowering: Lowering) -> Function:
    """Cuts each edge between devices into a send and a receive."""
    nodes = _shapes_first(dict(function.items()))
    takers: set[str] = set()
    if lowering.request.fed_on or lowering.request.on_device:
        nodes, takers = _hand_overs(nodes, lowering)
    if all(node.device == lowering.host for node in nodes.values()):
        return Function(nodes.values())
    nodes = _feed_on_host(nodes, lowering)
    cutter = _Cutter(nodes, lowering)
    ordered: list[Node] = []
    for node in _local_work_first(nodes):
        if node.name in takers:
            node = cutter.with_input_handed_over(node, ordered)
        elif not is_boundary(node):
            node = cutter.with_local_inputs(node, ordered)
        ordered.append(node)
    # A value is offered as soon as it exists, however late its receiver asks.
    return Function(n for node in ordered for n in (node, *cutter.sends.get(node.name, ())))


def _shapes_first(nodes: Nodes) -> Nodes:
    """Take a result's shape as soon as it is made, so that it is not kept alive just for that.

    Gradients ask for many shapes long after the values have served their purpose.
    """
    early = [n for n in nodes.values() if OPS[n.op].reads_shape_only and not n.control_inputs]
    if not early:
        return nodes
    places = {name: index for index, name in enumerate(nodes)}
    for node in early:
        if nodes[source := producer(node.data_inputs[0])].data_inputs:
            places[node.name] = places[source]
    return {name: nodes[name] for name in sorted(nodes, key=places.__getitem__)}


def _feed_on_host(nodes: Nodes, lowering: Lowering) -> Nodes:
    """Fed values arrive in host memory. One that requests a device is still copied there."""
    result: Nodes = {}
    for name, node in nodes.items():
        if node.op == "_Arg" and node.device != lowering.host:
            if lowering.log.placement[name].requested:
                arg = lowering.free_name(f"{name}/_arg", result)
                result[arg] = node._replace(name=arg, device=lowering.host, made_from=node.origins)
                lowering.log.users_names[arg] = name
                node = make_node(result, name, "Identity", arg, device=node.device)
            else:
                node = placed_on(node, lowering.host)
        result[name] = node
    return result


def _local_work_first(nodes: Nodes) -> list[Node]:
    """Sort by the crossings behind each node, so a device waits only when it has nothing to do."""
    crossings: dict[str, int] = {}
    for name, node in nodes.items():
        crossings[name] = max(
            (crossings[p] + (nodes[p].device != node.device) for p in predecessors(node)), default=0
        )
    return sorted(nodes.values(), key=lambda node: crossings[node.name])


class _Cutter:
    """Makes the pairs. A `_Recv` goes before its first reader; `sends` has the other ends."""

    def __init__(self, nodes: Nodes, lowering: Lowering) -> None:
        self.nodes, self.lowering = nodes, lowering
        self.sends: dict[str, list[Node]] = {}
        self._local: dict[tuple[str, str], str] = {}
        self._names = set(nodes)
        self._pair_numbers = count()

    def with_local_inputs(self, node: Node, before: list[Node]) -> Node:
        """`node`, reading only from its own device. The nodes that this takes join `before`."""
        on_host = OPS[node.op].host_positions(len(node.data_inputs))
        inputs = tuple(
            self._bring(tensor, node.device, before, is_operand=index in on_host)
            for index, tensor in enumerate(node.data_inputs)
        )
        controls = tuple(
            self._bring(f"^{name}", node.device, before) for name in node.control_inputs
        )
        return node._replace(data_inputs=inputs, control_inputs=controls)

    def with_input_handed_over(self, node: Node, before: list[Node]) -> Node:
        (tensor,) = node.data_inputs
        before.append(self._connect(tensor, self.nodes[producer(tensor)], node.device, False))
        return node._replace(data_inputs=(before[-1].name,))

    def _bring(self, edge: str, device: str, before: list[Node], is_operand: bool = False) -> str:
        source = self.nodes[producer(edge.removeprefix("^"))]
        if source.device == device or is_boundary(source):
            return edge.removeprefix("^")
        clones = is_operand and self._is_free_constant(source)
        key = (f"{edge}:clone" if clones else edge, device)
        if key not in self._local:
            if clones:
                name = self._name(f"{source.name}/_on", device)
                self.lowering.log.users_names[name] = source.name
                arrival = source._replace(name=name, device=device, made_from=source.origins)
            else:
                arrival = self._connect(edge, source, device)
            before.append(arrival)
            self._local[key] = arrival.name
        return self._local[key]

    def _is_free_constant(self, node: Node) -> bool:
        """An axis or shape that nobody placed is read on the host at planning, and never copied."""
        return (
            node.op == "Const"
            and not node.control_inputs
            and not self.lowering.log.placement[node.name].requested
        )

    def _connect(self, edge: str, source: Node, device: str, copies: bool = True) -> Node:
        """Record the `_Send` and give the `_Recv`. For a control edge they carry no value."""
        log = self.lowering.log
        attrs: dict[str, object] = {"index": next(self._pair_numbers), "_source": source.device}
        send = Node(self._name(f"{source.name}/_send", device), "_Send", device=source.device)
        recv = Node(self._name(f"{source.name}/_recv", device), "_Recv", (), (send.name,), device)
        if edge.startswith("^"):
            attrs["_tensor"] = source.origins[0]
            send = send._replace(control_inputs=(source.name,))
        else:
            spec, shown = spec_of(self.nodes, edge), tensor_name(log.users_name(edge))
            attrs |= {"T": spec.dtype, "shape": spec.shape, "_tensor": shown}
            send, recv = send._replace(data_inputs=(edge,)), recv._replace(outputs=(spec,))
            if copies:
                log.copies.append(Copy(shown, info_of(source.device), info_of(device), spec.nbytes))
            else:
                attrs["_handed_over"] = True
        origins = (producer(log.users_name(edge)),) if edge in log.users_names else source.origins
        log.users_names[recv.name] = edge.removeprefix("^")
        shared: dict[str, Any] = {"attrs": MappingProxyType(attrs), "made_from": origins}
        self.sends.setdefault(source.name, []).append(send._replace(**shared))
        return recv._replace(**shared)

    def _name(self, stem: str, device: str) -> str:
        where = device.rpartition("/device:")[2].replace(":", "")
        name = self.lowering.free_name(f"{stem}_{where}", self._names)
        self._names.add(name)
        return name


def _hand_overs(nodes: Nodes, lowering: Lowering) -> tuple[Nodes, set[str]]:
    """The graph, and the names of the nodes whose one input is handed over to them."""
    result: Nodes = {}
    takers: set[str] = set()
    given: set[str] = set()

    def add(like: Node, role: str, node: Node) -> str:
        name = lowering.free_name(f"{like.name}/_{role}", ChainMap(nodes, result))
        result[name] = node._replace(name=name, made_from=like.origins)
        return name

    for name, node in nodes.items():
        if (gpu := lowering.fed_on(node)) is not None:
            value = add(node, "arg", placed_on(node, lowering.host))
            lowering.log.users_names[value] = name
            if node.device == gpu:
                takers.add(name)
            else:
                value = add(node, "fed", make_node(result, name, "Identity", value, device=gpu))
                lowering.log.users_names[value] = name
                takers.add(value)
            fields = {"device": node.device, "made_from": node.made_from, "source": node.source}
            node = make_node(result, name, "Identity", value, **fields)  # type: ignore[arg-type]
        elif node.op == "_Retval" and lowering.request.on_device:
            (tensor,) = node.data_inputs
            device = result[producer(tensor)].device
            if kind_of(info_of(device)).has_stream:
                takers.add(name)
                buffer = _own_buffer(result, tensor)
                if buffer is None or buffer in given:
                    spec = spec_of(result, tensor)
                    copy = Node("", "IdentityN", (tensor,), device=device, outputs=(spec,))
                    node = node._replace(data_inputs=(add(node, "copy", copy),))
                    lowering.log.users_names[node.data_inputs[0]] = tensor
                else:
                    given.add(buffer)
        result[name] = node
    return result, takers


def _own_buffer(nodes: Nodes, tensor: str) -> str | None:
    """The tensor whose memory `tensor` lies in, if a kernel of this device and step made that."""
    device = nodes[producer(tensor)].device
    while (node := nodes[producer(tensor)]).device == device and not is_scoped(node):
        if OPS[node.op].result != "view":
            return tensor if OPS[node.op].result == "new" else None
        tensor = node.data_inputs[0]
    return None
