"""From calls to statements, inside the `with` blocks that they need.

Statements make the nodes in the graph's own order, so default names come out the same. A nameless
node that is read once waits on a stack, as in a decompiler. If its reader comes next, it becomes
part of the reader's expression, since Python then evaluates it at just the same point.
"""

import builtins
import keyword
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from workbench.formats.python_source import literals
from workbench.formats.python_source.calls import Call
from workbench.formats.python_source.code import INDENT, Code, bracket, call, comment, lines, string
from workbench.formats.python_source.spellings import Speller
from workbench.ir.device_names import as_request
from workbench.ir.node import Node, edge

_LONGEST_EXPRESSION = 64
_DEEPEST_SCOPE = 3
_MAX_UNPACKED = 3
_LONGEST_NAME = 28
_RESERVED = {"graph", "np", "wb", "base64", "zlib", "_", *keyword.kwlist, *dir(builtins)}
_NOUNS = {
    "AddN": "total",
    "AddV2": "total",
    "Sum": "total",
    "Sub": "difference",
    "Mul": "product",
    "MatMul": "product",
    "BatchMatMulV2": "product",
    "RealDiv": "quotient",
    "Pow": "power",
    "Max": "largest",
    "Min": "smallest",
    "Abs": "magnitude",
    "StridedSlice": "part",
    "Placeholder": "x",
    "SelectV2": "chosen",
    "Reshape": "reshaped",
    "BroadcastTo": "stretched",
    "BroadcastGradientArgs": "axes",
    "SparseSoftmaxCrossEntropyWithLogits": "losses",
}


class Block(NamedTuple):
    builder: str
    arguments: tuple[str, ...]
    outer_scopes: tuple[str, ...] = ()


class Statements:
    def __init__(
        self, nodes: Mapping[str, Node], identifiers: "Identifiers", uses: Mapping[str, int]
    ) -> None:
        self.lines: list[str] = []
        self._speller, self._identifiers = Speller(nodes), identifiers
        awaited = {name for node in nodes.values() for name in node.control_inputs}
        self._read_once = {name for name, n in uses.items() if n == 1 and name not in awaited}
        self._bound: dict[str, str] = {}  # from a tensor to the variable that holds it
        self._waiting: dict[str, tuple[Call, Code]] = {}
        self._open: list[Block] = []

    @property
    def _indent(self) -> str:
        return INDENT * (1 + len(self._open))

    def add(self, made: Call, remarks: Sequence[str] = ()) -> None:
        self._enter(_blocks(made))
        self.remark(remarks)
        nested = self._take_operands(made)
        for name in list(nested)[:-_LONGEST_EXPRESSION]:  # these cannot fit, so they need no trial
            self.flush()
            self._assign(*nested.pop(name))
        code, count = self._expression(made, nested)
        while nested and len(code.text) > _LONGEST_EXPRESSION:
            self.flush()
            self._assign(*nested.pop(next(iter(nested))))
            code, count = self._expression(made, nested)
        node = made.nodes[0]
        is_nameless = made.kind == "op" and made.has_default_name and bool(made.inputs)
        if is_nameless and len(node.outputs) == 1 and node.name in self._read_once:
            self._waiting[node.name] = made, code
        else:
            self.flush()
            self._assign(made, code, count)

    def remark(self, remarks: Sequence[str]) -> None:
        for remark in remarks:
            self.flush()
            self.lines += comment(remark, self._indent)

    def flush(self) -> None:
        for made, code in self._waiting.values():
            self._assign(made, code)
        self._waiting = {}

    def _take_operands(self, made: Call) -> dict[str, tuple[Call, Code]]:
        """Those on top of the stack, in the order in which the expression will evaluate them."""
        tensors = [x for x in made.inputs if isinstance(x, str)]
        taken = []
        for tensor in reversed(tensors):
            if tensor == next(reversed(self._waiting), None):
                taken.append(self._waiting.popitem())
        if any(tensor in self._waiting for tensor in tensors):
            self.flush()
        return dict(reversed(taken))

    def _expression(self, made: Call, nested: Mapping[str, tuple[Call, Code]]) -> tuple[Code, int]:
        inputs = [
            (nested[x][1] if x in nested else self._tensor(x)) if isinstance(x, str) else x
            for x in made.inputs
        ]
        node, count = made.nodes[0], len(made.nodes)
        if made.kind == "op":
            code, count = self._speller.spell(node, inputs, not made.has_default_name)
        else:
            given = [x if isinstance(x, Code) else literals.alone(x) for x in inputs]
            argument = given[0] if made.kind == "variable" else bracket("[", given, "]")
            code = call(f"wb.{made.kind}", argument)
        if not made.has_default_name:
            name = string(node.name[sum(len(part) + 1 for part in made.scope) :])
            code = bracket(code.opening, [*code.items, name.after("name=")], code.closing)
        return code, count

    def _tensor(self, tensor: str) -> Code:
        known = self._bound.get(tensor)
        return Code(known) if known else call(f"{self._identifiers.graph}.tensor", string(tensor))

    def _assign(self, made: Call, code: Code, count: int = 1) -> None:
        target = self._identifiers.of(made)
        if made.kind == "all_reduce":
            tensors, is_sequence = [node.name for node in made.nodes], True
        else:
            tensors = [edge(made.nodes[0].name, index) for index in range(count or 1)]
            is_sequence = count > 1
        names = [f"{target}[{i}]" for i in range(len(tensors))] if is_sequence else [target]
        if 1 < count <= _MAX_UNPACKED and count * len(target) < _LONGEST_EXPRESSION // 2:
            names = [self._identifiers.fresh(f"{target}_{i}") for i in range(count)]
            target = ", ".join(names)
        self._bound.update(zip(tensors, names, strict=True))
        self.lines += lines(code.after(f"{target} = "), self._indent)

    def _enter(self, wanted: list[Block]) -> None:
        """Leave the blocks that are not wanted, and open those that are missing."""
        if set(wanted) == set(self._open):
            return
        self.flush()
        while not set(self._open) <= set(wanted):
            self._open.pop()
        for block in wanted:
            if block not in self._open:
                header = call(f"wb.{block.builder}", self._argument(block))
                self.lines += lines(header.after("with ").before(":"), self._indent)
                self._open.append(block)

    def _argument(self, block: Block) -> Code:
        if block.builder != "control_dependencies":
            return string(block.arguments[0])
        known = [Code(self._bound[n]) if n in self._bound else string(n) for n in block.arguments]
        return bracket("[", known, "]")


def _blocks(made: Call) -> list[Block]:
    node, scope = made.nodes[0], made.scope
    if len(scope) > _DEEPEST_SCOPE:
        scope = (*scope[: _DEEPEST_SCOPE - 1], "/".join(scope[_DEEPEST_SCOPE - 1 :]))
    blocks = [Block("name_scope", (part,), scope[:depth]) for depth, part in enumerate(scope)]
    if node.device:
        blocks.insert(0, Block("device", (_as_typed(node.device),)))
    if node.control_inputs:
        blocks.append(Block("control_dependencies", node.control_inputs))
    return blocks


def _as_typed(device: str) -> str:
    """As people write it: gpu:0 for /device:GPU:0."""
    short = device.removeprefix("/device:").removesuffix(":*").lower()
    is_plain = short.partition(":")[0] in ("cpu", "gpu")
    return short if is_plain and str(as_request(short)) == device else device


class Identifiers:
    """Python variables for nodes: a node's own name, where Python allows it.

    Nodes that someone named choose first, so `x` is never taken by a nameless placeholder.
    """

    def __init__(self, calls: Sequence[Call], taken: Collection[str]) -> None:
        self._taken = set(taken)
        self._counts: Counter[str] = Counter()
        self.graph = self.fresh("graph_copy") if "graph" in taken else "graph"
        named = [
            node.name
            for node in (made.nodes[0] for made in calls if not made.has_default_name)
            if node.name.rpartition("/")[2].rstrip("0123456789").removesuffix("_") != node.op
        ]
        ends = Counter(name.rpartition("/")[2] for name in named)
        self._own: dict[str, str] = {}
        for name in sorted(named, key=lambda name: not name.isidentifier()):
            parts = name.split("/")
            self._own[name] = self.fresh("_".join(parts[-1 if ends[parts[-1]] == 1 else -2 :]))

    def of(self, made: Call) -> str:
        node = made.nodes[0]
        if node.name in self._own:
            return self._own[node.name]
        words = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", re.sub(r"V\d$", "", node.op))
        return self.fresh(_NOUNS.get(node.op, words.lower()))

    def fresh(self, wanted: str) -> str:
        # Python reads identifiers in this form, so two that differ only before it would be one.
        letters = unicodedata.normalize("NFKC", wanted[:_LONGEST_NAME])[:_LONGEST_NAME]
        kept = "".join(c if f"a{c}".isidentifier() else "_" for c in letters)
        stem = re.sub("_+", "_", kept).strip("_") or "node"
        stem = unicodedata.normalize("NFKC", stem if stem.isidentifier() else f"node_{stem}")
        name = f"{stem}_" if stem in _RESERVED else stem
        while name in self._taken:
            self._counts[stem] += 1
            name = f"{stem}_{self._counts[stem]}"
        self._taken.add(name)
        return name
