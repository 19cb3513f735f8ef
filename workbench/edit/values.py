"""Changing what a node holds: an attr, a constant's value, or a variable's first one."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from workbench.edit.unfinished import with_all_attrs, with_attrs
from workbench.errors import InvalidArgumentError
from workbench.ir.attrs import frozen_copy
from workbench.ir.dtypes import Array, convert
from workbench.ir.node import Node, TensorSpec
from workbench.ir.registry import traits

if TYPE_CHECKING:
    from workbench.edit.draft import Draft


def value_holder(node: Node, nodes: Mapping[str, Node]) -> Node | None:
    """The constant with `node`'s value: itself, or the one that a variable starts from."""
    if "_initializer" in node.attrs:
        parts = [nodes[name] for name in node.attrs.get("_parts", ()) if name in nodes]
        node = next((part for part in parts if part.op == "Const"), node)
    return node if node.op == "Const" and node.obstacle is None else None


def with_value(constant: Node, value: Array) -> Node:
    value = frozen_copy(value)
    changed = with_attrs(constant, {"value": value, "dtype": value.dtype, "_output_shapes": None})
    return changed._replace(outputs=(TensorSpec(value.dtype, value.shape),))


def set_value(draft: "Draft", name: str, value: Array) -> None:
    """A variable takes the dtype and shape of its first value, through whichever node it is set."""
    holder = require_holder(draft, name)
    draft.put(with_value(holder, value))
    for node in list(draft.nodes.values()):
        if holder.name in node.attrs.get("_parts", ()):
            draft.put(with_attrs(node, {"dtype": value.dtype, "shape": value.shape}))


def require_holder(draft: "Draft", name: str) -> Node:
    if (holder := value_holder(draft.node(name), draft.nodes)) is None:
        raise InvalidArgumentError(
            f"{name!r} holds no value of its own. Set one on a constant or a variable.", node=name
        )
    return holder


def set_attr(draft: "Draft", name: str, key: str, value: Any) -> None:
    """The node may not fit its inputs afterwards: some changes take two attrs."""
    node = draft.node(name)
    declared = traits(node.op).attrs
    if key not in declared:
        known = ", ".join(declared) or "none"
        raise InvalidArgumentError(f"{name!r} has no attr {key!r}. It has: {known}.", node=name)
    try:
        value = declared[key].read(value)
    except (TypeError, ValueError, InvalidArgumentError) as error:
        raise InvalidArgumentError(
            f"{name!r} cannot use that {key}: {str(error).rstrip('.')}.", node=name
        ) from None
    holder = value_holder(node, draft.nodes)
    if holder is None or key not in ("value", "dtype", "shape"):
        draft.put(with_all_attrs(node, {**node.attrs, key: value}))
    elif key == "shape":
        raise InvalidArgumentError(f"{name!r} has the shape of its value. Set that.", node=name)
    elif key == "value":
        set_value(draft, name, value)
    else:
        old: Array = holder.attrs["value"]
        try:
            set_value(draft, name, convert(old, np.dtype(value), "", allow_exact=True))
        except InvalidArgumentError:
            raise InvalidArgumentError(
                f"{value} cannot hold the values of {name!r}. Change them first.", node=name
            ) from None
