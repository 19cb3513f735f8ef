"""A program as a straight-line Python function, written for people to read.

It does what the interpreter would, without looking at instructions while a step runs: a tensor is
a local variable, and kernels and constants are the function's globals.

>>> with wb.Graph() as g:
...     y = wb.op("Neg", wb.op("Exp", wb.placeholder("float32", (None,), name="x")), name="y")
>>> print(wb.Session(g).explain(y, ["x"]).source)
def cpu_0(x):  # CPU:0
    x = read_x(x)
    Exp = run_Exp(x)
    del x
    y = run_Neg(Exp, out=Exp)
    del Exp
    fetch_0 = y
    del y
    return [fetch_0]
<BLANKLINE>

A traced step runs a second version, which reads the clock between instructions. Users' names reach
the source only as ASCII identifiers, or quoted in comments.
"""

import keyword
import re
from collections.abc import Callable, Hashable, Sequence
from time import perf_counter
from typing import Any

import numpy as np

from workbench.ir.dtypes import ANY
from workbench.ir.node import Node
from workbench.ir.registry import OPS
from workbench.ir.shapes import is_known
from workbench.ops.scoped import needs_container
from workbench.runtime.arguments import own_copy
from workbench.runtime.instructions import (
    AnyInstruction,
    Bound,
    Call,
    Constant,
    Feed,
    Fetch,
    Free,
    Instruction,
    Launch,
    Program,
    Receive,
    Replay,
    Send,
    Start,
)
from workbench.runtime.programs import is_large
from workbench.trace.record import SIZE_UNKNOWN
from workbench.trace.span import Span

GLOBALS: dict[str, Any] = {"ndarray": np.ndarray, "own_copy": own_copy, "now": perf_counter}
GLOBALS |= {dtype.name: dtype for dtype in ANY}
_RESERVED = [*keyword.kwlist, *GLOBALS, "type", "__debug__", "__builtins__"]
_RESERVED += ["step", "journal", "device", "check", "clock", "size"]


class Source:
    """One program's function.

    With `describe`, which gives an instruction's span, it is the traced version. A program that
    runs alone has no `step` to ask whether to go on: made `stoppable`, it takes `check` for that.
    """

    def __init__(
        self,
        program: Program,
        users_name: Callable[[str], str],
        describe: Callable[[Instruction], Span] | None = None,
        stoppable: bool = False,
    ) -> None:
        self.name = f"{program.device.type.lower()}_{program.device.number}"
        self.owners: list[Node | None] = [None]
        """Each line's node, so that a traceback tells which node failed."""
        self.variables: dict[str, str] = {}
        """For each tensor, its name in the source."""
        self.spans: list[Span | None] = []
        """What happens between each reading of the clock and the next."""
        self._program, self._users_name, self._describe = program, users_name, describe
        self._check = "check()" if stoppable else None if program.is_alone else "step.check()"
        self._taken = dict.fromkeys([*_RESERVED, self.name], 0)
        self._globals: dict[Hashable, str] = {}  # by their keys in `Bound`
        self._lines: list[str] = []
        self._feeds: list[str] = []
        self._results = ["None"] * program.result_count
        self._writes = False

        if describe is not None:
            self._line(None, "clock.append(now())")
        self._write(program.instructions)
        self._line(None, f"return [{', '.join(self._results)}]\n")
        parameters = ["clock", "size"] * (describe is not None) + ["check"] * stoppable
        parameters += ["journal"] * self._writes if program.is_alone else ["step"]
        header = f"def {self.name}({', '.join(parameters + self._feeds)}):"
        self.text = "\n".join([f"{header}  # {program.device.label}", *self._lines])

    def namespace(self, bound: Bound) -> dict[str, Any]:
        """The function's globals."""
        own = {name: bound[key] for key, name in self._globals.items()}
        return GLOBALS | own | {"device": self._program.device}

    def _write(self, instructions: Sequence[AnyInstruction], depth: int = 1) -> None:
        for index, each in enumerate(instructions):
            node = each.node if isinstance(each, Instruction) else None
            made = ""
            match each:
                case Free(tensors):
                    self._line(None, f"del {self._names(tensors)}", depth)
                case Start():
                    self._line(None, "step.start()")
                case Constant():
                    self.variables[each.node.name] = self._global(each.node.name, each.node.name)
                    continue
                case Feed():
                    made = self._feed(each)
                case Call():
                    made = self._call(each, depth)
                case Replay():
                    self._replay(each)
                case Send(transfer=transfer):
                    arguments = [str(transfer.number), *map(self.variables.get, each.inputs)]
                    self._line(node, f"step.send({', '.join(map(str, arguments))})")
                case Receive(transfer=transfer):
                    comment = f"{transfer.tensor!a} from {transfer.source.label}"
                    call = f"step.recv({transfer.number})  # {comment}"
                    self._line(node, self._assignment(self._define(each.outputs), call))
                case Fetch():
                    made = self._fetch(each)
            if self._describe is not None:
                self._time(each, made, instructions[index + 1 : index + 2])

    def _time(self, each: AnyInstruction, made: str, following: Sequence[AnyInstruction]) -> None:
        """Freeing an instruction's inputs counts as part of its time."""
        assert self._describe is not None
        if not isinstance(each, Free):
            span = self._describe(each) if isinstance(each, Feed | Call | Fetch) else None
            self.spans.append(span)
            if span is not None and span.nbytes == SIZE_UNKNOWN:
                self._line(None, f"size({made.replace(', ', '.nbytes + ')}.nbytes)")
        if not (following and isinstance(following[0], Free)):
            self._line(None, "clock.append(now())")

    def _feed(self, feed: Feed) -> str:
        (spec,), x = feed.node.outputs, self._define(feed.outputs)
        self._feeds.append(x)
        read = f"{x} = {self._global(feed.node.name, f'read_{x}')}({x})"
        if is_known(spec.shape):  # an array that is right as it is saves the call
            ready = f"type({x}) is ndarray and {x}.dtype is {spec.dtype}"
            self._line(feed.node, f"if not ({ready} and {x}.shape == {spec.shape}):")
            self._line(feed.node, read, 2)
        else:
            self._line(feed.node, read)
        return x

    def _call(self, call: Call, depth: int) -> str:
        node, arguments = call.node, [self.variables[tensor] for tensor in call.inputs]
        is_cluster, results = node.op == "_Cluster", self._define(call.outputs)
        kernel = self._global(call.kernel, f"run_{node.name if is_cluster else node.op}")
        if isinstance(call, Launch):  # a launch checks for a stop, and times itself
            kernel, arguments = "step.launch", [kernel, *arguments]
        else:
            if self._check and _is_worth_a_check(call):
                self._line(None, self._check)
            if needs_container(node):
                arguments.insert(0, "step.scopes(device)")
            if OPS[node.op].changes_variable:
                self._writes = True
                arguments.append(f"journal={'' if self._program.is_alone else 'step.'}journal")
            if call.out is not None:
                arguments.append(f"out={self.variables[call.out]}")
        code = self._assignment(results, f"{kernel}({', '.join(arguments)})")
        if results and self.variables[node.name] != node.name and not is_cluster:
            code += f"  # {node.name!a}"
        self._line(node, code, depth)
        return results

    def _replay(self, replay: Replay) -> None:
        node, results = replay.node, self._define(replay.outputs)
        arguments = [self._global(node.name, f"replay_{node.name}")]
        arguments += [self.variables[tensor] for tensor in replay.inputs]
        self._line(node, "if step.record is None:")
        self._line(node, self._assignment(results, f"step.launch({', '.join(arguments)})"), 2)
        self._write([Free(replay.consumed)] if replay.consumed else [], 2)
        self._line(node, "else:  # traced")
        self._write(replay.body, 2)

    def _fetch(self, fetch: Fetch) -> str:
        value = self.variables[fetch.inputs[0]]
        if fetch.copy:
            value = f"own_copy({value})"
        elif not fetch.spec.shape:
            value += "[()]"  # a 0-d result is returned as a NumPy scalar
        result = self._results[fetch.index] = self._identifier(f"fetch_{fetch.index}")
        self._line(fetch.node, f"{result} = {value}")
        return result

    def _line(self, node: Node | None, code: str, depth: int = 1) -> None:
        self._lines.append("    " * depth + code)
        self.owners.append(node)

    @staticmethod
    def _assignment(results: str, value: str) -> str:
        return f"{results} = {value}" if results else value

    def _names(self, tensors: Sequence[str]) -> str:
        return ", ".join([self.variables[tensor] for tensor in tensors])

    def _define(self, tensors: Sequence[str]) -> str:
        for tensor in tensors:
            if tensor not in self.variables:
                self.variables[tensor] = self._identifier(self._users_name(tensor))
        return self._names(tensors)

    def _global(self, key: Hashable, wanted: str) -> str:
        if key not in self._globals:
            self._globals[key] = self._identifier(wanted)
        return self._globals[key]

    def _identifier(self, wanted: str) -> str:
        if not (wanted.isascii() and wanted.isidentifier()):
            wanted = re.sub(r"\W|^(?=\d)", "_", wanted, flags=re.ASCII)
        name = wanted
        while name in self._taken:
            self._taken[wanted] += 1
            name = f"{wanted}_{self._taken[wanted]}"
        self._taken[name] = 0
        return name


def _is_worth_a_check(call: Call) -> bool:
    """A step that has to stop does so before a slow op or a write, and not between tiny ops."""
    return OPS[call.node.op].is_stateful or any(map(is_large, (*call.specs, *call.node.outputs)))
