"""A partition as a straight-line Python function, written for people to read.

Nothing is decided while a step runs: kernels and constants are the function's globals, and each
buffer is written over or dropped at its last use. Users' names reach the source only as ASCII
identifiers, or quoted in comments.
"""

import keyword
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from workbench.ir.device_names import DeviceInfo, info_of
from workbench.ir.dtypes import ANY, Array
from workbench.ir.node import Node, TensorSpec, edge, is_boundary, output_specs, producer
from workbench.ir.registry import OPS
from workbench.ir.shapes import is_known
from workbench.ops.scoped import is_scoped, needs_container
from workbench.ops.variables import VARIABLES, is_write
from workbench.passes.buffers import plan_buffers
from workbench.passes.lowering import Change, Lowering
from workbench.runtime.spans import edge_span, op_span
from workbench.runtime.stretches import Stretch, find_stretches, origins
from workbench.trace.record import SIZE_UNKNOWN
from workbench.trace.span import Span

_SMALL = 4096  # bytes: not worth a statement to drop it, or to check for a failure after it
_REUSED = "Nothing reads that input afterwards, and it has the result's dtype and shape."
_RESERVED = {
    *keyword.kwlist,
    *(dtype.name for dtype in ANY),
    *("step", "journal", "scopes", "device", "check", "clock", "now", "size"),
    *("type", "ndarray", "own_copy", "__debug__", "__builtins__"),
}


class Call(NamedTuple):
    """A kernel that a program needs."""

    node: Node
    inputs: Sequence[TensorSpec]
    operands: Sequence[Array] | None
    """The host inputs' values, if they are all constants."""
    arguments: Sequence[str]
    """The tensors that the kernel is called with."""
    name: str | None
    """The global to bind it to. None for a variable that is only written."""


class Replayed(NamedTuple):
    """A stretch that a program launches as one kernel."""

    stretch: Stretch
    node: Node
    """Stands for the stretch in errors that are none of its nodes' own."""
    name: str


class Statement(NamedTuple):
    node: Node | None
    code: str
    describe: Callable[[], Span] | None = None
    """The span to time it as. Copies and launches time themselves."""
    results: Sequence[str] = ()
    is_stop: bool = False
    """Whether a step that has to end may do so just before this."""


@dataclass
class Program:
    """One partition's function, and the globals that it needs."""

    device: DeviceInfo
    name: str
    alone: bool
    parameters: list[str] = field(default_factory=list)
    statements: list[Statement] = field(default_factory=list)
    results: list[str] = field(default_factory=list)
    calls: list[Call] = field(default_factory=list)
    replays: list[Replayed] = field(default_factory=list)
    constants: dict[str, Node] = field(default_factory=dict)
    feeds: dict[str, Node] = field(default_factory=dict)
    changes: list[Change] = field(default_factory=list)
    identifiers: dict[str, str] = field(default_factory=dict)
    """For each tensor, its name in the source."""
    dropped: set[str] = field(default_factory=set)
    """The tensors that are deleted at their last use: the large ones, and their views."""

    def spans(self) -> list[Span | None]:
        return [statement.describe and statement.describe() for statement in self.statements]

    def render(
        self, spans: Sequence[Span | None] | None = None, stoppable: bool = False
    ) -> tuple[str, list[Node | None]]:
        """The source, and each line's node.

        With `spans`, it reads the clock between statements. A program that runs alone has no
        `step` to ask whether to go on: made `stoppable`, it takes a `check` function for that.
        """
        extra = ([] if spans is None else ["clock", "size"]) + ["check"] * stoppable
        lines = [f"def {self.name}({', '.join(extra + self.parameters)}):  # {self.device.label}"]
        owners: list[Node | None] = [None]
        if spans is not None:
            lines.append("    clock.append(now())")
            owners.append(None)
        for index, (node, code, _, results, is_stop) in enumerate(self.statements):
            if is_stop and (stoppable or not self.alone):
                lines.append("    check()" if stoppable else "    step.check()")
                owners.append(None)
            if spans is not None:
                code += "\n    clock.append(now())"
                if (span := spans[index]) is not None and span.nbytes == SIZE_UNKNOWN:
                    total = " + ".join(f"{name}.nbytes" for name in results)
                    first, _, rest = code.partition("\n    del ")
                    code = f"{first}\n    size({total})" + (rest and f"\n    del {rest}")
            lines.append(f"    {code}")
            owners += [node] * (code.count("\n") + 1)
        lines.append(
            f"    return [{', '.join(self.results)}]\n" if self.results else "    return []\n"
        )
        return "\n".join(lines), [*owners, None]


def write_program(
    nodes: Sequence[Node], lowering: Lowering, *, is_host: bool, alone: bool
) -> Program:
    """`nodes` are one device's, in order. `alone` says that the step needs no `Step` object."""
    return _Writer(nodes, lowering, alone).write(is_host)


class _Writer:
    """Goes through one device's nodes once, and adds a statement for each to `program`."""

    def __init__(self, nodes: Sequence[Node], lowering: Lowering, alone: bool) -> None:
        device = info_of(nodes[0].device)
        self.program = Program(device, f"{device.type.lower()}_{device.number}", alone)
        self.stretches: dict[str, Stretch] = {}  # by their first node
        if device.type == "GPU" and lowering.options.jit:
            nodes, found, self.program.changes = find_stretches(nodes)
            self.stretches = {stretch.nodes[0].name: stretch for stretch in found}
        self.nodes = {node.name: node for node in nodes}
        self.request, self.alone, self.on_gpu = lowering.request, alone, device.type == "GPU"
        self.users_name = lowering.users_name
        self.liveness = plan_buffers(nodes)
        self.specs = output_specs(nodes)
        self.read = {t for n in nodes for t in OPS[n.op].without_target(n.data_inputs)}
        self.taken = dict.fromkeys([*_RESERVED, self.program.name], 0)
        self.shared_kernels: dict[object, str] = {}

    def write(self, is_host: bool) -> Program:
        program, nodes = self.program, self.nodes.values()
        if not self.alone:
            program.parameters.append("step")
        elif any(map(is_write, nodes)):
            program.parameters.append("journal")
        for node in sorted((n for n in nodes if n.op == "_Arg"), key=lambda n: n.attrs["index"]):
            self._feed(node)
        if is_host and not self.alone:
            program.statements.append(Statement(None, "step.start()"))
        if not self.on_gpu and any(map(needs_container, nodes)):
            program.statements.append(Statement(None, "scopes = step.scopes(device)"))
        program.results = ["None"] * len(self.request.fetches) if is_host else []
        special = {"_Retval": self._fetch, "_Send": self._send, "_Recv": self._recv}
        replayed = {node.name for stretch in self.stretches.values() for node in stretch.nodes}
        for node in nodes:
            if node.name in self.stretches:
                self._replay(self.stretches[node.name])
            elif not (node.op in ("Const", "_Arg") or is_boundary(node) or node.name in replayed):
                special.get(node.op, self._compute)(node)
        return program

    def _feed(self, node: Node) -> None:
        (spec,), (x,) = node.outputs, self._results(node)
        reader = self._identifier(f"read_{x}")
        self.program.parameters.append(x)
        self.program.feeds[reader] = node
        code = f"{x} = {reader}({x})"
        if is_known(spec.shape):
            ready = (
                f"type({x}) is ndarray and {x}.dtype is {spec.dtype} and {x}.shape == {spec.shape}"
            )
            code = f"if not ({ready}):\n        {code}"
        tensor = self.request.feeds[node.attrs["index"]]
        self._add(node, code, partial(edge_span, node, "feed", tensor, spec.nbytes), [x])

    def _fetch(self, node: Node) -> None:
        index, spec = node.attrs["index"], self.specs[node.data_inputs[0]]
        value, result = self._value(node.data_inputs[0]), self._identifier(f"fetch_{index}")
        if node.name not in self.liveness.given_away:
            value = f"own_copy({value})"
        elif not spec.shape:
            value += "[()]"  # a 0-d result is returned as a NumPy scalar
        self.program.results[index] = result
        span = partial(edge_span, node, "fetch", self.request.fetches[index], spec.nbytes)
        self._add(node, f"{result} = {value}", span, [result])

    def _send(self, node: Node) -> None:
        arguments = [str(node.attrs["index"]), *map(self._value, node.data_inputs)]
        self._add(node, f"step.send({', '.join(arguments)})")

    def _recv(self, node: Node) -> None:
        target = "".join(f"{name} = " for name in self._results(node))
        comment = f"{node.attrs['_tensor']!a} from {node.attrs['_source'].label}"
        self._add(node, f"{target}step.recv({node.attrs['index']})  # {comment}")

    def _replay(self, stretch: Stretch) -> None:
        """A traced step launches the nodes one by one instead, so that each has its own times."""
        statements, first = self.program.statements, stretch.nodes[0]
        start = len(statements)
        for member in stretch.nodes:
            self._compute(member)
        one_by_one = [
            statement._replace(code="    " + statement.code.replace("\n", "\n    "))
            for statement in statements[start:]
        ]
        node = Node(
            stretch.name,
            "_Cluster",
            tuple(stretch.inputs),
            device=first.device,
            outputs=tuple(stretch.outputs.values()),
            made_from=origins(stretch.nodes),
        )
        name = self._identifier(f"replay_{stretch.name}")
        self.program.replays.append(Replayed(stretch, node, name))
        code = f"step.launch({', '.join([name, *map(self._value, stretch.inputs)])})"
        if stretch.outputs:
            code = f"{', '.join(map(self._value, stretch.outputs))} = {code}"
        ended = (t for n in stretch.nodes for t in self.liveness.last_uses.get(n.name, ()))
        if dead := self._droppable(t for t in ended if t in stretch.inputs):
            code += f"\n        del {', '.join(dead)}"
        choice = f"if step.record is None:\n        {code}\n    else:  # traced"
        statements[start:] = [Statement(node, choice), *one_by_one]

    def _compute(self, node: Node) -> None:
        op, inputs = OPS[node.op], [self.specs[tensor] for tensor in node.data_inputs]
        operands, arguments = self._operands(node)
        if node.op in VARIABLES and node.name not in self.read:
            self.program.calls.append(Call(node, inputs, (), (), None))
            return

        values, results = [self._value(tensor) for tensor in arguments], self._results(node)
        # An element-wise kernel depends only on its op and dtype, so such nodes share one.
        shares = op.takes_out and not self.on_gpu and not is_scoped(node)
        key = (node.op, inputs[0].dtype) if shares else node.name
        if needs_container(node) and not self.on_gpu:
            values.insert(0, "scopes")
        if is_write(node) and not self.on_gpu:
            values.append("journal=journal" if self.alone else "journal=step.journal")
        if (kernel := self.shared_kernels.get(key)) is None:
            kernel = self.shared_kernels[key] = self._identifier(
                f"run_{node.name if node.op == '_Cluster' else node.op}"
            )
            self.program.calls.append(Call(node, inputs, operands, arguments, kernel))
        if self.on_gpu:
            call = f"step.launch({', '.join([kernel, *values])})"
        elif (reused := self.liveness.overwrites.get(node.name)) is not None:
            call = f"{kernel}({', '.join(values)}, out={self._value(reused)})"
            result = f"written over {self.users_name(reused)}"
            self.program.changes.append(Change("reuse buffers", node.origins, result, _REUSED))
        else:
            call = f"{kernel}({', '.join(values)})"
        code = f"{', '.join(results)} = {call}" if results else call
        if results and results[0] != node.name and node.op != "_Cluster":
            code += f"  # {node.name!a}"
        slow = any(map(_is_large, (*inputs, *node.outputs)))
        if self.on_gpu:  # a launch checks and times itself
            self._add(node, code, None, results)
        else:
            span = partial(op_span, node, self.users_name)
            self._add(node, code, span, results, is_stop=slow or op.is_stateful)

    def _operands(self, node: Node) -> tuple[Sequence[Array] | None, Sequence[str]]:
        """A `Call`'s `operands` and `arguments`. Constant axes and shapes are bound just once."""
        op = OPS[node.op]
        if not op.host_inputs:
            return (), op.without_target(node.data_inputs)
        on_host, others = op.split(node.data_inputs)
        sources = [self.nodes[producer(tensor)] for tensor in on_host]
        if all(source.op == "Const" for source in sources):
            return [source.attrs["value"] for source in sources], others
        return None, node.data_inputs

    def _add(
        self,
        node: Node,
        code: str,
        describe: Callable[[], Span] | None = None,
        results: Sequence[str] = (),
        is_stop: bool = False,
    ) -> None:
        if dead := self._droppable(self.liveness.last_uses.get(node.name, ())):
            code += f"\n    del {', '.join(dead)}"
        self.program.statements.append(Statement(node, code, describe, results, is_stop))

    def _droppable(self, tensors: Iterable[str]) -> list[str]:
        return [self.program.identifiers[t] for t in tensors if t in self.program.dropped]

    def _results(self, node: Node) -> list[str]:
        names, dropped = [], self.program.dropped
        # However small a view is, it keeps all of its base alive.
        holds_much = OPS[node.op].result == "view" and node.data_inputs[0] in dropped
        for index, spec in enumerate(node.outputs):
            tensor = edge(node.name, index)
            name = self._identifier(self.users_name(tensor))
            self.program.identifiers[tensor] = name
            if holds_much or _is_large(spec):
                dropped.add(tensor)
            names.append(name)
        return names

    def _value(self, tensor: str) -> str:
        if (name := self.program.identifiers.get(tensor)) is None:  # a constant's first use
            name = self.program.identifiers[tensor] = self._identifier(tensor)
            self.program.constants[name] = self.nodes[tensor]
        return name

    def _identifier(self, wanted: str) -> str:
        if not (wanted.isascii() and wanted.isidentifier()):
            wanted = re.sub(r"\W|^(?=\d)", "_", wanted, flags=re.ASCII)
        name = wanted
        while name in self.taken:
            self.taken[wanted] += 1
            name = f"{wanted}_{self.taken[wanted]}"
        self.taken[name] = 0
        return name


def _is_large(spec: TensorSpec) -> bool:
    nbytes = spec.nbytes
    return nbytes is None or nbytes > _SMALL
