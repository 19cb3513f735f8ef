"""Turn many small, independent ops of one kind into one op on one buffer.

    producers ─► fields of a backing buffer ─► Concat ─► the op, in place ─► Split ─► consumers

An all-reduce has one such buffer per device, so each device sends one tensor, not hundreds.
Element-wise unary ops are grouped too, unless the JIT is on: fusing them saves more.
"""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from types import MappingProxyType
from typing import Any

from workbench.devices.registry import kind_of
from workbench.ir.device_names import info_of
from workbench.ir.function import Function
from workbench.ir.inference import make_node
from workbench.ir.node import Node, edge, predecessors, producer, rewired, spec_of
from workbench.ir.registry import OPS
from workbench.ir.walks import in_dependency_order, readers
from workbench.ops.scoped import lay_out
from workbench.passes.lowering import Change, Lowering, Placement, ScopedBuffer, compiler_pass

MAX_FIELD_BYTES = 1 << 20  # a larger tensor's op and copy dwarf their fixed costs

Instance = list[Node]
"""One unary node, or the nodes of one all-reduce."""


@compiler_pass("scoped allocator", option="scoped_allocator")
def scope_allocations(function: Function, lowering: Lowering) -> Function:
    """Lays many small tensors out in one buffer, so that one op does for all."""
    groups = [group for group in _groups(function, lowering) if len(group) > 1]
    if not groups:
        return function
    builder = _Builder(function, lowering)
    for group in groups:
        builder.merge(group)
    instead = builder.instead
    lowering.log.users_names.update({new: old for old, new in instead.items()})
    nodes = {name: rewired(n, instead) for name, n in builder.nodes.items() if name not in instead}
    return Function(in_dependency_order(nodes).values())


def _is_candidate(node: Node, nodes: Function, lowering: Lowering) -> bool:
    if not node.data_inputs or node.control_inputs or "_scoped_allocator" in node.attrs:
        return False
    specs = {*node.outputs, *(spec_of(nodes, tensor) for tensor in node.data_inputs)}
    if len(specs) != 1 or not 0 < (specs.pop().nbytes or 0) <= MAX_FIELD_BYTES:
        return False
    unary = OPS[node.op].takes_out and len(node.data_inputs) == 1 and not lowering.options.jit
    return (unary or "_collective" in node.attrs) and bool(kind_of(info_of(node.device)).compiler)


def _groups(nodes: Function, lowering: Lowering) -> list[list[Instance]]:
    """Candidates with equally many candidates behind them cannot depend on each other."""
    depth: dict[str, int] = {}
    instances: dict[Hashable, Instance] = defaultdict(list)
    for name, node in nodes.items():
        depth[name] = max((depth[p] for p in predecessors(node)), default=0)
        if _is_candidate(node, nodes, lowering):
            depth[name] += 1
            collective = "_collective" in node.attrs
            ranks = {n.attrs["_collective"] for n in instances.get(node.data_inputs, ())}
            joins = collective and node.attrs["_collective"] not in ranks
            instances[node.data_inputs if joins else name].append(node)
    groups = defaultdict(list)
    for instance in instances.values():
        first = instance[0]
        sites = _sites(instance, nodes)
        if "_collective" in first.attrs and (len(sites) < 2 or len(set(sites)) < len(sites)):
            continue  # ranks on one device read each other's buffers, so none may be written over
        members = tuple((node.attrs.get("_collective", 0), node.device) for node in instance)
        kind = first.op, first.outputs[0].dtype, members, tuple(sites)
        groups[depth[first.name], kind].append(instance)
    return [groups[key] for key in sorted(groups, key=lambda key: key[0])]


def _sites(instance: Instance, nodes: Function) -> list[str]:
    """For each input, the device of its buffer: where that input's result is wanted, if it is."""
    sites = [nodes[producer(tensor)].device for tensor in instance[0].data_inputs]
    for node in instance:
        sites[node.attrs.get("_collective", 0)] = node.device
    return sites


class _Builder:
    def __init__(self, nodes: Function, lowering: Lowering) -> None:
        self.nodes, self.original, self.lowering = dict(nodes), nodes, lowering
        self.readers = readers(nodes)
        self.instead: dict[str, str] = {}
        buffers = (node.attrs for node in nodes.values() if node.op == "_ScopedAllocator")
        used = [attrs["id"] + len(attrs["shapes"]) for attrs in buffers]
        self.next_id = max(used, default=0) + 1

    def merge(self, group: Sequence[Instance]) -> None:
        first = group[0][0]
        self.origins = tuple(name for nodes in group for node in nodes for name in node.origins)
        self.stem = f"scoped_{first.op}_{self.next_id}"
        sites = _sites(group[0], self.original)
        concats = [self._gather(group, rank, device) for rank, device in enumerate(sites)]
        # A device may write over its own buffer only once the others have their copies of it.
        copies = {
            (rank, position): self._add("Identity", node.device, concat.name).name
            for position, node in enumerate(group[0])
            for rank, concat in enumerate(concats)
            if rank != node.attrs.get("_collective", 0)
        }
        for position, node in enumerate(group[0]):
            own = node.attrs.get("_collective", 0)
            terms = [copies.get((rank, position), c.name) for rank, c in enumerate(concats)]
            waits = tuple(name for (rank, _), name in copies.items() if rank == own)
            result = self._add(node.op, node.device, *terms, after=waits, _in_place=own)
            self._scatter([instance[position] for instance in group], result, concats[own])
        reason = f"{len(group)} independent {first.op} ops can run as one, on a shared buffer."
        self.lowering.log.changes.append(
            Change(scope_allocations.name, self.origins, self.stem, reason)
        )

    def _gather(self, group: Sequence[Instance], rank: int, device: str) -> Node:
        tensors = [instance[0].data_inputs[rank] for instance in group]
        dtype = group[0][0].outputs[0].dtype
        shapes = [instance[0].outputs[0].shape for instance in group]
        fields, named = lay_out(self.next_id, shapes, dtype), {"id": self.next_id}
        self.next_id += len(fields) + 1
        backing = self._add(
            "_ScopedAllocator",
            device,
            T=dtype,
            shapes=shapes,
            expected_call_count=len(group),
            **named,
        )
        parts = [
            self._writer(tensor, instance, backing, field.scope_id)
            for tensor, instance, field in zip(tensors, group, fields, strict=True)
        ]
        buffer = ScopedBuffer(backing.name, device, dtype, tuple(zip(tensors, fields, strict=True)))
        self.lowering.log.scoped_buffers.append(buffer)
        shape = backing.outputs[0].shape
        return self._add(
            "_ScopedAllocatorConcat", device, backing.name, *parts, shape=shape, **named
        )

    def _writer(self, tensor: str, instance: Instance, backing: Node, scope_id: int) -> str:
        """The node that fills a field: the producer itself, unless others need its old value."""
        source = self.nodes[producer(tensor)]
        direct = (
            OPS[source.op].accepts_out
            and source.device == backing.device
            and source.name not in self.instead
            and "_scoped_allocator" not in source.attrs
            and sorted(self.readers[source.name]) == sorted(node.name for node in instance)
        )
        if not direct:
            copy = self._add("Identity", backing.device, tensor)
            source = copy._replace(made_from=source.origins)
        self.nodes[source.name] = source._replace(
            attrs=MappingProxyType({**source.attrs, "_scoped_allocator": (0, scope_id)}),
            control_inputs=(*source.control_inputs, backing.name),
        )
        return source.name

    def _scatter(self, replaced: Sequence[Node], result: Node, concat: Node) -> None:
        shapes = [node.outputs[0].shape for node in replaced]
        inputs = (result.name, *concat.data_inputs[1:])
        split = self._add(
            "_ScopedAllocatorSplit", result.device, *inputs, shapes=shapes, id=concat.attrs["id"]
        )
        self.instead |= {node.name: edge(split.name, i) for i, node in enumerate(replaced)}

    def _add(self, op: str, device: Any, *inputs: str, after: Any = (), **attrs: Any) -> Node:
        label = op.removeprefix("_ScopedAllocator") or "buffer"
        name = self.lowering.free_name(f"{self.stem}/{label}", self.nodes)
        fields = {"control_inputs": after, "device": device, "made_from": self.origins}
        self.nodes[name] = make_node(self.nodes, name, op, *inputs, attrs=attrs, **fields)
        self.lowering.log.placement[name] = Placement(
            "", device, "it works on a scoped buffer there"
        )
        return self.nodes[name]
