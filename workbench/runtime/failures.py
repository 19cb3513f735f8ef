"""Turning whatever a kernel raised into an error that names the node, its inputs and its line."""

import re
from collections.abc import Mapping
from typing import Any
from weakref import WeakKeyDictionary

from workbench.errors import (
    InternalError,
    InvalidArgumentError,
    ResourceExhaustedError,
    WorkbenchError,
)
from workbench.ir.node import Node

# CuPy's pool raises a MemoryError. The driver and CUDA's libraries, which allocate for themselves,
# raise RuntimeErrors whose text starts with the name of a status.
_OUT_OF_MEMORY = re.compile(
    r"cudaErrorMemoryAllocation|CUDA_ERROR_OUT_OF_MEMORY|CU[A-Z]+_STATUS_ALLOC(ATION)?_FAILED"
)
_EXHAUSTED_AT: WeakKeyDictionary[BaseException, Node] = WeakKeyDictionary()


def is_out_of_memory(error: BaseException) -> bool:
    return isinstance(error, MemoryError) or bool(_OUT_OF_MEMORY.match(str(error)))


def exhausted_at(error: BaseException) -> Node | None:
    """If `blame` made `error` for lack of memory, the plan's node that it blamed."""
    return _EXHAUSTED_AT.get(error)


def blame(node: Node, error: BaseException, values: Mapping[str, Any]) -> BaseException:
    """`values` has tensors by name. Those that the node reads are described."""
    if not isinstance(error, Exception) or (isinstance(error, WorkbenchError) and error.node):
        return error
    kind: type[WorkbenchError] = InternalError
    if isinstance(error, WorkbenchError):
        kind = type(error)
    elif is_out_of_memory(error):
        kind = ResourceExhaustedError
    elif isinstance(error, ValueError | IndexError | ArithmeticError | TypeError):
        kind = InvalidArgumentError

    name = node.origins[0]
    what = f"{node.name} (from {name!r})" if node.op == "_Cluster" else f"{node.op} {name!r}"
    cause = str(error).strip().rstrip(".") or type(error).__name__
    lines = [f"{what} failed on {getattr(node.device, 'label', node.device)}: {cause}."]
    inputs = {tensor: values.get(tensor) for tensor in node.data_inputs[:8]}
    lines += [
        f"  input {tensor!r}: {value.dtype} {value.shape}"
        for tensor, value in inputs.items()
        if value is not None and hasattr(value, "shape")
    ]
    if node.source is not None:
        lines.append('  made in File "{}", line {}'.format(*node.source))
    blamed = kind("\n".join(lines), node=name)
    blamed.__cause__ = error
    if kind is ResourceExhaustedError:
        _EXHAUSTED_AT[blamed] = node
    return blamed
