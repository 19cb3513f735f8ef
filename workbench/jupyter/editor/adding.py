"""Adding a node by hand. It comes with whatever can be guessed, so that few steps are left."""

from typing import Any

import numpy as np

from workbench.edit.draft import Draft
from workbench.edit.naming import checked_name
from workbench.edit.unfinished import NOT_KNOWN, with_ports
from workbench.errors import AlreadyExistsError, InvalidArgumentError
from workbench.frontend.builders import variable
from workbench.graph.emit import const_node
from workbench.graph.graph import Graph
from workbench.ir.attrs import REQUIRED, frozen_copy
from workbench.ir.node import Node
from workbench.ir.registry import OpDef, lookup
from workbench.ops.variables import VARIABLE

# Everything starts as float32, and a new constant times a new placeholder is a valid product.
_MATRIX, _VECTOR = np.eye(2, dtype="float32"), np.ones((2, 1), "float32")
_WINDOW = {"ksize": (1, 2, 2, 1), "strides": (1, 2, 2, 1), "padding": "VALID"}
_FIRST_ATTRS: dict[str, Any] = {
    "dtype": "float32",
    "DstT": "float32",
    "shape": _VECTOR.shape,
    "padding": "SAME",
    "mode": "REFLECT",
    "equation": "ij,jk->ik",
    "num_split": 2,
    "num": 2,
    "num_partitions": 2,
    "block_size": 2,
}
_OWN_ATTRS: dict[str, dict[str, Any]] = {
    "Conv2D": {"strides": (1, 1, 1, 1)},
    "DepthwiseConv2dNative": {"strides": (1, 1, 1, 1)},
    "Conv3D": {"strides": (1, 1, 1, 1, 1)},
    "MaxPool": _WINDOW,
    "AvgPool": _WINDOW,
}
# Constants for the inputs that are settings rather than data. See `settling` for the first.
_OPERANDS: dict[str, Any] = {
    "reduction_indices": [],
    "dimension": 0,
    "axis": 0,
    "dim": 0,
    "split_dim": 0,
    "perm": [1, 0],
    "shape": [2, 1],
    "dims": [2, 1],
    "multiples": [2, 1],
    "paddings": [[1, 1], [1, 1]],
    "k": 1,
    "depth": 2,
    "num": 10,
}
_OWN_OPERANDS: dict[str, dict[str, Any]] = {
    "Reshape": {"shape": [-1]},
    "ReverseV2": {"axis": [0]},
    "Range": {"start": 0, "limit": 10, "delta": 1},
}


def add(draft: Draft, op_type: str, name: str | None = None) -> str:
    """Gives the new node's name."""
    op = lookup(op_type)
    if op_type.startswith("_"):
        raise InvalidArgumentError(f"Only a session adds {op_type} nodes, when it plans a step.")
    if name is None:
        name = draft.free_name("Variable" if op_type == VARIABLE else op_type)
    elif draft.free_name(checked_name(name)) != name:
        raise AlreadyExistsError(f"The name {name!r} is taken. Choose another.")
    if op_type == "Const":
        draft.put(const_node(name, frozen_copy(_MATRIX)))
    elif op_type == VARIABLE:
        with Graph() as scratch:
            variable(_VECTOR, name=name)
        for node in scratch:
            draft.put(node._replace(source=None))
    else:
        outputs = () if _gives_nothing(op) else (NOT_KNOWN,)
        node = Node(name, op_type, attrs=_first_attrs(op), outputs=outputs)
        draft.put(with_ports(node, _first_inputs(draft, op, name)))
    draft.made.append(name)
    return name


def _gives_nothing(op: OpDef) -> bool:
    return op.name == "NoOp" or (op.result == "borrowed" and ":resource" in op.signature)


def _first_attrs(op: OpDef) -> dict[str, Any]:
    guesses = _FIRST_ATTRS | _OWN_ATTRS.get(op.name, {})
    attrs = {}
    for key, attr in op.attrs.items():
        if key in guesses and (attr.default is REQUIRED or key == "shape"):
            attrs[key] = attr.read(guesses[key])
        elif attr.default is not REQUIRED and not callable(attr.default):
            attrs[key] = attr.default
    return attrs


def _first_inputs(draft: Draft, op: OpDef, owner: str) -> list[str | None]:
    """A list starts with two items."""
    guesses = _OPERANDS | _OWN_OPERANDS.get(op.name, {})
    tensors: list[str | None] = []
    for name, _ in op.parameters(len(op.signature.split()) + op.signature.count("N*")):
        if name in op.host_inputs and name in guesses:
            draft.put(const_node(f"{owner}/{name}", frozen_copy(np.array(guesses[name], "int32"))))
            tensors.append(f"{owner}/{name}")
        else:
            tensors.append(None)
    return tensors
