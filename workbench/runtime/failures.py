"""Turning whatever a kernel raised into an error that names the node, its inputs and its line."""

from collections.abc import Mapping
from typing import Any

from workbench.errors import (
    InternalError,
    InvalidArgumentError,
    ResourceExhaustedError,
    WorkbenchError,
)
from workbench.graph.node import Node


def blame(node: Node, error: BaseException, inputs: Mapping[str, Any]) -> BaseException:
    """`inputs` has the values that the kernel was given, by tensor name."""
    if not isinstance(error, Exception) or (isinstance(error, WorkbenchError) and error.node):
        return error
    kind: type[WorkbenchError] = InternalError
    if isinstance(error, WorkbenchError):
        kind = type(error)
    elif isinstance(error, MemoryError):
        kind = ResourceExhaustedError
    elif isinstance(error, ValueError | IndexError | ArithmeticError | TypeError):
        kind = InvalidArgumentError

    name = node.origins[0]
    what = f"{node.name} (from {name!r})" if node.op == "_Cluster" else f"{node.op} {name!r}"
    cause = str(error).strip().rstrip(".") or type(error).__name__
    lines = [f"{what} failed on {getattr(node.device, 'label', node.device)}: {cause}."]
    lines += [
        f"  input {tensor!r}: {value.dtype} {value.shape}"
        for tensor, value in list(inputs.items())[:8]
        if hasattr(value, "shape")
    ]
    if node.source is not None:
        lines.append('  made in File "{}", line {}'.format(*node.source))
    blamed = kind("\n".join(lines), node=name)
    blamed.__cause__ = error
    return blamed
