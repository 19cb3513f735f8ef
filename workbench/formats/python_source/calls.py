"""Telling which nodes one call made, and in which name scope.

`x * 2` makes a Const and a Mul, and `wb.variable(0)` makes three nodes. Builders put a call's nodes
side by side and name them by rule, so both can be read back.
"""

from collections import Counter
from collections.abc import Mapping
from itertools import takewhile
from typing import Literal, NamedTuple

from workbench.formats.python_source.spellings import attrs_to_write, is_plain_constant
from workbench.ir.dtypes import Array
from workbench.ir.node import Node, predecessors, producer, spec_of
from workbench.ir.registry import OPS
from workbench.ops.variables import VARIABLE


class Call(NamedTuple):
    kind: Literal["op", "variable", "all_reduce"]
    nodes: tuple[Node, ...]
    """Those whose outputs it gives."""
    inputs: tuple[str | Array, ...]
    """Tensors, and the values of the constants that it makes itself."""
    first: str
    """The first node that it makes."""
    has_default_name: bool
    scope: tuple[str, ...] = ()


class Calls:
    def __init__(self, nodes: Mapping[str, Node]) -> None:
        self._nodes, self._order = nodes, list(nodes.values())
        self._position = {name: index for index, name in enumerate(nodes)}
        self._suffixes: dict[str, int] = {}
        self.uses = Counter(name for node in self._order for name in predecessors(node))

    def find(self) -> list[Call]:
        calls: list[Call] = []
        at = 0
        while at < len(self._order):
            call, count = self._variable(at) or self._all_reduce(at) or (self._op(at, calls), 1)
            calls.append(call)
            at += count
        return _in_scopes(calls)

    def _free_name(self, wanted: str, at: int) -> str:
        """What `Store.free_name` gives once `at` nodes are made. `at` must never go back."""
        while True:
            suffix = self._suffixes.get(wanted, 0)
            name = f"{wanted}_{suffix}" if suffix else wanted
            if self._position.get(name, at) >= at:
                return name
            self._suffixes[wanted] = suffix + 1

    def _is_default(self, at: int, label: str) -> bool:
        name = self._order[at].name
        return name == self._free_name("".join(f"{s}/" for s in _folders(name)) + label, at)

    def _is_literal(self, node: Node) -> bool:
        bare = is_plain_constant(node) and not node.device and not node.control_inputs
        return bare and self.uses[node.name] == 1

    def _op(self, at: int, earlier: list[Call]) -> Call:
        """The call of one op. The constants that it makes itself are taken off `earlier`."""
        node = self._order[at]
        inputs: list[str | Array] = [*node.data_inputs]
        own: list[int] = []
        for index in reversed(range(len(inputs))):
            if len(own) < len(earlier):
                last = earlier[-1 - len(own)].nodes[0]
                is_input = last.name == node.data_inputs[index] and self._is_literal(last)
                own += [index] * (is_input and last.name.startswith(f"{node.name}/"))
        parameters, start = OPS[node.op].parameters(len(inputs)), at - len(own)
        if not all(
            node.data_inputs[i] == self._free_name(f"{node.name}/{parameters[i].name}", made)
            for made, i in enumerate(reversed(own), start)
        ):
            own, start = [], at
        for index in own:
            inputs[index] = earlier.pop().nodes[0].attrs["value"]
        first = self._order[start].name
        return Call("op", (node,), tuple(inputs), first, self._is_default(at, node.op))

    def _variable(self, at: int) -> tuple[Call, int] | None:
        node = self._order[at]
        if node.op != VARIABLE or node.control_inputs:
            return None
        setter, value = f"{node.name}/Assign", f"{node.name}/Assign/value"
        following = [each.name for each in self._order[at + 1 : at + 3]]
        parts = (setter, value) if following == [value, setter] else (setter,)
        if following[: len(parts)] != [*reversed(parts)]:
            return None
        assign = self._nodes[setter]
        if assign.op != "Assign" or assign.device or assign.control_inputs:
            return None
        target, start = assign.data_inputs
        is_its_own = start == value and self._is_literal(self._nodes[value])
        if not (
            target == node.name
            and (is_its_own if len(parts) == 2 else self._position[producer(start)] < at)
            and spec_of(self._nodes, start) == node.outputs[0]
            and not attrs_to_write(assign)
            and attrs_to_write(node).keys() == {"dtype", "shape", "_initializer", "_parts"}
            and (node.attrs["_initializer"], node.attrs["_parts"]) == (setter, parts)
        ):
            return None
        initial = self._nodes[value].attrs["value"] if len(parts) == 2 else start
        call = Call("variable", (node,), (initial,), node.name, self._is_default(at, "Variable"))
        return call, 1 + len(parts)

    def _all_reduce(self, at: int) -> tuple[Call, int] | None:
        first = self._order[at]
        if first.op != "AddN" or first.attrs.get("_collective") != 0:
            return None
        group = self._order[at : at + len(first.data_inputs)]
        is_default = self._is_default(at, "AllReduce")
        stem = "/".join([*_folders(first.name), "AllReduce"]) if is_default else first.name
        for rank, (node, tensor) in enumerate(zip(group, first.data_inputs, strict=False)):
            own = {"_collective": rank, "_class": (f"loc:@{producer(tensor)}",)}
            if (
                (node.op, node.inputs, node.device) != ("AddN", first.inputs, "")
                or {key: node.attrs[key] for key in attrs_to_write(node)} != own
                or (rank and node.name != self._free_name(stem, at + rank))
            ):
                return None
        call = Call("all_reduce", tuple(group), first.data_inputs, first.name, is_default)
        return (call, len(group)) if len(group) == len(first.data_inputs) else None


def _folders(name: str) -> tuple[str, ...]:
    """The scopes in a name, unless `wb.name_scope` could not have put them there."""
    parts = name.split("/")
    return tuple(parts[:-1]) if all(part and part[0] != "^" for part in parts) else ()


def _in_scopes(calls: list[Call]) -> list[Call]:
    """A scope is worth a block if a neighbour shares it, or if it saves writing a name."""
    folders = [(), *(_folders(call.nodes[0].name) for call in calls), ()]
    return [
        call._replace(
            scope=own if call.has_default_name else max(_shared(own, before), _shared(own, after))
        )
        for call, before, own, after in zip(calls, folders, folders[1:], folders[2:], strict=False)
    ]


def _shared(a: tuple[str, ...], b: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(x for x, _ in takewhile(lambda pair: pair[0] == pair[1], zip(a, b, strict=False)))
