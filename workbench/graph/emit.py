"""Adding one node to a graph: its name, device, source line, and the constants that it needs."""

import os
import sys
import weakref
from bisect import bisect_right
from collections.abc import Mapping, Sequence
from types import FrameType, MappingProxyType
from typing import Any

import numpy as np

from workbench.errors import FailedPreconditionError, InvalidArgumentError
from workbench.graph.graph import Graph
from workbench.graph.scope import current_scope
from workbench.graph.tensor import Tensor, checked_edge
from workbench.ir.attrs import frozen_copy
from workbench.ir.dtypes import INDEX, INTEGER, Array, DType, as_array, as_dtype, convert
from workbench.ir.inference import infer
from workbench.ir.node import NO_ATTRS, Node, TensorSpec, check_name, edge, new_id
from workbench.ir.registry import OpDef, lookup

_PACKAGE = os.path.dirname(os.path.dirname(__file__))
_BUILDERS = tuple(os.path.join(_PACKAGE, name, "") for name in ("graph", "ops", "frontend"))
_BUILDERS += tuple(os.path.join(_PACKAGE, "api", name) for name in ("capture.py", "custom_ops.py"))
_INT32 = np.iinfo(np.int32)
_LONGEST_SCAN = 4096  # bytes of bytecode
_line_tables: dict[int, list[tuple[int, int]]] = {}


def common_graph(values: Sequence[Any]) -> Graph:
    """The graph to add to: that of the open block and of the tensors among `values`."""
    graph = current_scope.get().graph
    for value in values:
        if type(value) is Tensor and value.graph is not graph:
            if graph is not None:
                raise InvalidArgumentError(
                    f"{value.name!r} belongs to another graph. If a cell was run again, run the "
                    "cells that made its tensors too."
                )
            graph = value.graph
    if graph is None:
        raise FailedPreconditionError(
            "No graph is open. Build inside a block: `with wb.Graph() as g:`."
        )
    return graph


def emit(op_type: str, /, *inputs: Any, name: str | None = None, **attrs: Any) -> Any:
    """Add a node. Returns its tensor, a tuple of them, or the node if it has no outputs.

    Call it inside `Store.build`, which locks the graph and takes the node out again on an error.
    """
    op, graph, scope = lookup(op_type), common_graph(inputs), current_scope.get()
    nodes, source = graph.store.nodes, _users_line()
    name = graph.store.free_name(scope.prefix + (op_type if name is None else check_name(name)))
    found = []
    for index, value in enumerate(inputs):
        if type(value) is Tensor:
            found.append(checked_edge(value))
        else:
            found.append(_add_operand(graph, op, name, inputs, index, source))
    edges = tuple(found)
    complete, outputs = infer(op, name, edges, attrs or NO_ATTRS, nodes)
    waits = _control_inputs(graph, scope.controls) if scope.controls else ()
    node = Node(name, op_type, edges, waits, scope.device, complete, outputs, source, id=new_id())
    nodes[name] = node
    if len(outputs) == 1:
        dtype, shape = outputs[0]
        return Tensor(graph, name, dtype, shape)
    return tuple(Tensor(graph, edge(name, i), *spec) for i, spec in enumerate(outputs)) or node


def const_node(name: str, value: Array, **fields: Any) -> Node:
    """A Const of an array that nobody will change."""
    attrs = MappingProxyType({"value": value, "dtype": value.dtype})
    return Node(
        name, "Const", attrs=attrs, outputs=(TensorSpec(value.dtype, value.shape),), **fields
    )


def _add_operand(
    graph: Graph, op: OpDef, owner: str, inputs: Sequence[Any], index: int, source: Any
) -> str:
    """A Const for a plain value. It requests no device, so it goes wherever its consumer does."""
    parameters = op.parameters(len(inputs))
    label, kind = parameters[index] if index < len(parameters) else ("extra", "")
    value = inputs[index]
    if not isinstance(value, np.ndarray | np.generic):
        what = f"Input {label!r} of {op.name} {owner!r}"
        if isinstance(value, Node):
            raise InvalidArgumentError(
                f"{what} is the node {value.name!r}, not a tensor. "
                f"Pass its output: graph.tensor({value.name!r})."
            )
        array = as_array(value, what)
        peers = [x for x, p in zip(inputs, parameters, strict=False) if p.type == kind]
        value = convert(array, _operand_dtype(op, kind, peers, array), what, allow_exact=True)
    name = graph.store.free_name(f"{owner}/{label}")
    graph.store.nodes[name] = const_node(name, frozen_copy(value), source=source, id=new_id())
    return name


def _operand_dtype(op: OpDef, kind: str, peers: Sequence[Any], array: Array) -> DType:
    """Python numbers and lists take the dtype of the inputs that must share theirs."""
    if kind and kind not in op.types:
        return as_dtype(kind)
    for peer in peers:
        if isinstance(peer, Tensor | np.ndarray | np.generic):
            return as_dtype(peer.dtype)
    arrays = [as_array(peer, f"An input of {op.name}") for peer in peers] or [array]
    if not INDEX <= op.types.get(kind, frozenset()) < INTEGER:
        return as_dtype(np.result_type(*arrays))
    small = all(_INT32.min <= x <= _INT32.max for each in arrays for x in each.real.flat)
    return as_dtype("int32" if small else "int64")


def _control_inputs(graph: Graph, controls: Sequence[tuple[Graph, str]]) -> tuple[str, ...]:
    for owner, name in controls:
        if owner is not graph:
            raise InvalidArgumentError(f"The control input {name!r} belongs to another graph.")
    return tuple(dict.fromkeys(graph[name].name for _, name in controls))


def _users_line() -> tuple[str, int] | None:
    frame: FrameType | None = sys._getframe(2)
    while frame is not None and frame.f_code.co_filename.startswith(_BUILDERS):
        frame = frame.f_back
    if frame is None:
        return None
    is_far = frame.f_lasti > _LONGEST_SCAN
    return frame.f_code.co_filename, _line_in_long_code(frame) if is_far else frame.f_lineno


def _line_in_long_code(frame: FrameType) -> int:
    """`f_lineno` scans from the code's start, so a generated script would take quadratic time."""
    code, key = frame.f_code, id(frame.f_code)  # hashing code is as slow as scanning it
    if key not in _line_tables:
        _line_tables[key] = [(start, line) for start, _, line in code.co_lines() if line]
        weakref.finalize(code, _line_tables.pop, key, None)
    table = _line_tables[key]
    return table[bisect_right(table, frame.f_lasti, key=lambda entry: entry[0]) - 1][1]


def add_attrs(graph: Graph, name: str, attrs: Mapping[str, Any]) -> None:
    """Complete a node that was made in the same `store.build`."""
    node = graph.store.nodes[name]
    graph.store.nodes[name] = node._replace(attrs=MappingProxyType({**node.attrs, **attrs}))
