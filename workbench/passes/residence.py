"""Feeds that are in a GPU's memory already, and fetches that stay there.

The calling thread takes every feed and gives every fetch, so these still cross between the host's
partition and the GPU's. Their edges hand the array over, and copy nothing.
"""

from collections import ChainMap

from workbench.ir.device_names import DeviceInfo
from workbench.ir.inference import make_node
from workbench.ir.node import Node, Nodes, placed_on, producer, spec_of
from workbench.ir.registry import OPS
from workbench.ops.scoped import is_scoped
from workbench.passes.lowering import Lowering


def hand_overs(nodes: Nodes, lowering: Lowering) -> tuple[Nodes, set[str]]:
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
            if isinstance(device, DeviceInfo) and device.type == "GPU":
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
