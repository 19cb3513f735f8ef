"""The plain way to run a program: look at each instruction, and do what it says.

The state is a dict from tensors' names to their values. This defines what the instructions mean.
A plan that runs many times is written as Python by `codegen.py`, which only has to do the same
with less work in between. The interpreter runs what is not worth that: variables' initial values,
a cluster that has no machine code, a CUDA graph's capture, and the debugger's steps.

>>> from workbench.runtime.instructions import Call, Feed
>>> with wb.Graph() as g:
...     _ = wb.op("Neg", wb.placeholder("int32", name="x"), name="y")
>>> feed, negate = Feed(g["x"], (), ["x"], 0, "x"), Call(g["y"], ["x"], ["y"], "Neg", (), ())
>>> interpreter = Interpreter({"x": np.array, "Neg": np.negative}, feeds=[[1, 2]])
>>> interpreter.run([feed, negate])
>>> interpreter.values
{'x': array([1, 2]), 'y': array([-1, -2])}
"""

from collections.abc import Iterable, Sequence
from typing import Any

from workbench.ir.registry import OPS
from workbench.ops.scoped import needs_container
from workbench.runtime.arguments import own_copy
from workbench.runtime.failures import blame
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
    Receive,
    Replay,
    Send,
    Start,
)
from workbench.runtime.journal import Journal


class Interpreter:
    """One device's share of one step.

    `step` is what the devices share (see `step.py`), and None for a program that runs alone.
    `journal` is told of each write to a variable, so that a step that fails can be undone.
    """

    def __init__(
        self,
        bound: Bound,
        feeds: Sequence[Any] = (),
        step: Any = None,
        journal: Journal | None = None,
    ) -> None:
        self.bound, self.feeds, self.step, self.journal = bound, feeds, step, journal
        self.values: dict[str, Any] = {}
        self.results: dict[int, Any] = {}

    def run(self, instructions: Iterable[AnyInstruction]) -> None:
        for instruction in instructions:
            match instruction:
                case Free(tensors):
                    for tensor in tensors:
                        del self.values[tensor]
                case Start():
                    self.step.start()
                case Instruction():
                    self.execute(instruction)

    def execute(self, instruction: Instruction) -> None:
        """Read its inputs, do its work, and store its outputs. An error names its node."""
        inputs = [self.values[tensor] for tensor in instruction.inputs]
        try:
            result = self._work(instruction, inputs)
        except Exception as error:
            raise blame(instruction.node, error, self.values)  # noqa: B904 (it sets the cause)
        if len(outputs := instruction.outputs) == 1:
            self.values[outputs[0]] = result
        elif outputs:
            self.values.update(zip(outputs, result, strict=True))

    def _work(self, instruction: Instruction, inputs: list[Any]) -> Any:
        match instruction:
            case Feed(node=node, index=index):
                return self.bound[node.name](self.feeds[index])
            case Constant(node=node):
                return self.bound[node.name]
            case Launch(kernel=kernel):
                return self.step.launch(self.bound[kernel], *inputs)
            case Call(node=node, kernel=kernel, out=out):
                options = {} if out is None else {"out": self.values[out]}
                if OPS[node.op].changes_variable:
                    options["journal"] = self.journal
                if needs_container(node):
                    inputs.insert(0, self.step.scopes(node.device))
                return self.bound[kernel](*inputs, **options)
            case Replay(node=node, consumed=consumed):
                self.run([Free(consumed)])
                return self.step.launch(self.bound[node.name], *inputs)
            case Send(transfer=transfer):
                self.step.send(transfer.number, *inputs)
            case Receive(transfer=transfer):
                return self.step.recv(transfer.number)
            case Fetch(index=index, copy=copy):
                (value,) = inputs
                is_scalar = not value.shape  # a 0-d result is returned as a NumPy scalar
                self.results[index] = own_copy(value) if copy else value[()] if is_scalar else value
        return None
