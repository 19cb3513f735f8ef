"""What a result depends on, for differentiation: its edges, and the writes that its reads see.

A variable takes several values in a step: the one that it starts with, and one after each write.
Each is a *version*, and is named after the variable or the write. `Dataflow` is the graph with each
read of a variable pointed at the version that it sees, by the rule of `passes.variables`:

    y = v * x                                        y = Mul(v, x)
    with wb.control_dependencies([assign(v, 5)]):    Assign = Assign(5)
        z = v * y                                    z = Mul(Assign, y)

A gradient of zeros is an answer only where no such path is there. This module also finds the cases
in which zeros would hide a mistake.
"""

from collections import defaultdict
from collections.abc import Callable, Container, Hashable, Iterable, Mapping, Sequence

from workbench.errors import InvalidArgumentError, UnimplementedError
from workbench.ir.dtypes import BOOL, FLOAT, INTEGER
from workbench.ir.node import (
    Node,
    output_edges,
    predecessors,
    producer,
    renamed_edge,
)
from workbench.ir.registry import traits
from workbench.ir.walks import upstream
from workbench.ops.variables import shared_name, value_spec

TRAINS = "_trains"
"""The attr that marks an optimiser's update."""
_EXACT = INTEGER | BOOL
_ZERO = ""  # stands for every tensor of zeros
_MAX_COMPARED = 1024  # elements of a constant


def _is_write(node: Node) -> bool:
    return traits(node.op).changes_variable and bool(node.data_inputs)


class Dataflow:
    def __init__(self, nodes: dict[str, Node]) -> None:
        self.nodes = nodes
        self.inputs: dict[str, tuple[str, ...]] = {}
        """Each node's data inputs, with versions for variables. A write's lack its target."""
        self.variable_of: dict[str, str] = {}
        """By version. Of nodes that share one variable, the first stands for all."""
        self.versions = defaultdict[str, list[str]](list)
        """By variable, in the order in which they were made."""
        self.builds_on: dict[str, str] = {}
        """For a write that adds or subtracts, the version that was made before it."""
        self.writes_before: dict[str, int] = {}
        """The writes that a node comes after, or is. Bit i stands for the graph's i-th write."""
        writes: list[str] = []
        writes_to = defaultdict[str, int](int)
        shared: dict[Hashable, str] = {}

        def version(tensor: str, seen: int) -> str:
            if tensor not in self.variable_of or not traits(nodes[tensor].op).is_variable:
                return tensor
            bits = seen & writes_to[variable := self.variable_of[tensor]]
            return writes[bits.bit_length() - 1] if bits else variable

        for name, node in nodes.items():
            seen = 0
            for earlier in predecessors(node):
                seen |= self.writes_before.get(earlier, 0)
            inputs = self.inputs[name] = tuple([version(t, seen) for t in node.data_inputs])
            if traits(node.op).is_variable:
                first = self.variable_of[name] = shared.setdefault(shared_name(node) or name, name)
                self.versions[first] = self.versions[first] or [first]
            elif _is_write(node) and (variable := self.variable_of.get(inputs[0])):
                self.inputs[name], self.variable_of[name] = inputs[1:], variable
                if traits(node.op).variable_access == "updates":
                    self.builds_on[name] = self.versions[variable][-1]
                if name != nodes[variable].attrs.get("_initializer"):
                    self.versions[variable].append(name)
                writes_to[variable] |= 1 << len(writes)
                seen |= 1 << len(writes)
                writes.append(name)
            self.writes_before[name] = seen

    def behind(self, tensor: str, follow: Callable[[Node], Iterable[str]]) -> set[str]:
        return set(upstream(self.nodes, tensor, follow))

    def value_inputs(self, node: Node) -> Sequence[str]:
        return () if traits(node.op).ignores_values else self.inputs[node.name]

    def _differentiable_inputs(self, node: Node) -> Sequence[str]:
        stops = traits(node.op).flow == "flat" or node.name in self.variable_of
        is_exact = all(spec.dtype in _EXACT for spec in node.outputs)
        return () if stops or is_exact else self.inputs[node.name]

    def sources(self, y: str, xs: Sequence[str]) -> dict[str, list[str]]:
        """For each x, the tensors that stand for it: of a variable, the versions that y reads."""
        path = self.behind(y, self._differentiable_inputs)
        read = {self.variable_of[y]} if self._is_variable(y) else set()
        for node in map(self.nodes.__getitem__, path):
            pairs = zip(node.data_inputs, self._differentiable_inputs(node), strict=False)
            read.update(version for tensor, version in pairs if self._is_variable(tensor))
        return {x: self._versions_read(y, x, read) if self._is_variable(x) else [x] for x in xs}

    def _is_variable(self, tensor: str) -> bool:
        return traits(self.nodes[producer(tensor)].op).is_variable

    def _versions_read(self, y: str, x: str, read: Container[str]) -> list[str]:
        """Several versions move as one if each only adds to the one before."""
        versions = self.versions[self.variable_of[x]]
        if not (places := [i for i, version in enumerate(versions) if version in read]):
            return []
        between = versions[places[0] : places[-1] + 1]
        if overwrites := [write for write in between[1:] if write not in self.builds_on]:
            raise UnimplementedError(
                f"{y!r} reads {x!r} both before and after {overwrites[0]!r} stores a value in it, "
                "so it has no one gradient for that variable. Read it once, with wb.identity, and "
                "take the gradient for that tensor.",
                node=overwrites[0],
            )
        return between

    def varying(
        self, sources: Mapping[str, Sequence[str]], is_training: bool
    ) -> tuple[set[str], set[str]]:
        """The tensors that vary with `sources`, and the writes that would cut a gradient off.

        To training, an earlier optimiser's update is a given: each takes its own step.
        """
        own = {tensor for tensors in sources.values() for tensor in tensors}
        varying, stored = set(own), set[str]()
        for x in (x for x, tensors in sources.items() if not tensors):
            varying.update(self.versions[self.variable_of[x]])
        for name, node in self.nodes.items():
            varies = not varying.isdisjoint(self.inputs[name]) and traits(node.op).flow != "flat"
            if name not in self.variable_of:
                if varies:
                    pairs = zip(output_edges(node), node.outputs, strict=True)
                    varying.update(tensor for tensor, spec in pairs if spec.dtype not in _EXACT)
                continue
            before = self.builds_on.get(name)
            if (varies and not (is_training and TRAINS in node.attrs)) or before in stored:
                stored.add(name)
            if name in stored or before in varying:
                varying.add(name)
        writes = {name for name in varying & self.variable_of.keys() if _is_write(self.nodes[name])}
        return varying, stored | (writes - own)

    def first_twins(self, among: Container[str], apart: Container[str] = ()) -> dict[str, str]:
        """For each node, the first that computes the same. Those `apart` are like no other."""
        first: dict[Hashable, str] = {}
        twins: dict[str, str] = {}
        for name, node in self.nodes.items():
            if name not in among:
                continue
            key: Hashable = name
            if node.op == "Const" and not node.obstacle and name not in apart:
                if (value := node.attrs["value"]).size <= _MAX_COMPARED:
                    key = (value.dtype, value.shape, value.tobytes())
            elif node.data_inputs and traits(node.op).gradient:
                inputs = [renamed_edge(tensor, twins) for tensor in self.inputs[name]]
                key = name if node.op == "Identity" else (node.op, *inputs, str(node.attrs))
            twins[name] = first.setdefault(key, name)
        return twins

    def refuse_bystanders(self, y: str, xs: Sequence[str]) -> None:
        """Refuse an x that y does not use, if it looks at the same values as y by another route.

        Zeros stay the answer for an x that belongs to another computation: one that other nodes
        read, and that is neither a rearrangement nor a repeat of something that y uses.
        """
        if not (computed := [x for x in xs if self.inputs[producer(x)]]):
            return
        used = self.behind(y, self.value_inputs)
        for x in (x for x in computed if producer(x) not in used):
            own = self.behind(x, self.value_inputs)
            if not (shared := [name for name in self.nodes if name in own and name in used]):
                continue
            is_read = any(x in self.value_inputs(node) for node in self.nodes.values())
            twins = self.first_twins(own | used)
            is_repeat = any(twins[name] == twins[producer(x)] for name in used)
            if not is_read or is_repeat or self._rearranges(x, used):
                raise InvalidArgumentError(
                    f"{y!r} was not built from {x!r}, but both come from {shared[-1]!r}. An "
                    "expression such as x[0] or x.T makes a new tensor each time. Keep the one "
                    f"that you build with, or take the gradient for {shared[-1]!r} and index it.",
                    node=producer(x),
                )

    def _rearranges(self, x: str, used: Iterable[str]) -> bool:
        """Whether x holds elements of a tensor of which the nodes `used` read the whole."""
        whole = (n for n in map(self.nodes.__getitem__, used) if traits(n.op).carries != "some")
        read = {tensor for node in whole for tensor in self.value_inputs(node)}
        while x not in read and traits(self.nodes[producer(x)].op).carries:
            x = self.inputs[producer(x)][0]
        return x in read

    def integer_parameters(self, loss: str) -> list[str]:
        """Integer variables whose values reach the loss as numbers, and that do not count.

        An index, a size or a label does not reach it so. A counter has a write that adds to it, or
        that stores what was computed from a variable.
        """
        reached = self.behind(loss, self._numeric_inputs)
        variables = dict.fromkeys(v for name, v in self.variable_of.items() if name in reached)
        integers = [v for v in variables if value_spec(self.nodes[v]).dtype in INTEGER]
        return [v for v in integers if not any(map(self._advances, self.versions[v][1:]))]

    def _numeric_inputs(self, node: Node) -> Sequence[str]:
        """The inputs that would get a gradient if they were floats."""
        op, inputs = traits(node.op), self.inputs[node.name]
        if op.gradient is None or op.flow == "flat" or node.obstacle:
            return ()
        if node.op in ("ReadVariableOp", "IdentityN"):
            return inputs
        pairs = zip(inputs, op.parameters(len(inputs)), strict=True)
        return [tensor for tensor, p in pairs if op.types.get(p.type, frozenset()) & FLOAT]

    def _advances(self, write: str) -> bool:
        earlier = self.behind(write, self.value_inputs) - {write}
        return write in self.builds_on or not earlier.isdisjoint(self.variable_of)


def sides(flow: Dataflow, y: str, varying: Container[str]) -> dict[str, int]:
    """`Forward.side` for the kinks behind y, chosen so that kinks which cancel out still do.

        np.maximum(z, 0) + np.log1p(np.exp(-abs(z)))

    is smooth, but its parts are not. If each took its own slope at z = 0, the sum would be 1 and
    not 1/2. If all count z as just above 0, or all as just below, every derivative is right. So the
    nodes that switch at the same tie take one side. A comparison has made its choice in the forward
    pass, and the others follow it. Otherwise the first node with a side of its own decides.
    """
    used = flow.behind(y, flow.value_inputs)
    nodes = [n for name, n in flow.nodes.items() if name in used and traits(n.op).tie is not None]
    kinks = [node for node in nodes if traits(node.op).gradient]
    comparisons = [node for node in nodes if not traits(node.op).gradient]
    if not kinks or len(kinks + comparisons) == 1:
        return {}
    twins = flow.first_twins(used, apart=varying)

    def operand(tensor: str) -> str:
        while (node := flow.nodes[producer(tensor)]).op == "Identity" and not node.obstacle:
            tensor = flow.inputs[node.name][0]
        is_fixed = node.op == "Const" and not node.obstacle and tensor not in varying
        is_zero = node.op == "ZerosLike" or (is_fixed and not node.attrs["value"].any())
        return _ZERO if is_zero else renamed_edge(tensor, twins)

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
        chosen[pair] = chosen.get(pair) or order * (traits(node.op).tie or 0)
    return {name: order * chosen[pair] for name, (pair, order) in ties.items()}
