"""A node's form: its attrs as text to edit, and that text as attrs again."""

import ast
import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from workbench.edit.values import value_holder
from workbench.errors import InvalidArgumentError
from workbench.ir.attrs import INTEGERS, REQUIRED, TEXT, Attr
from workbench.ir.dtypes import ANY, as_dtype, describe_family
from workbench.ir.node import Node
from workbench.ir.registry import OPS
from workbench.ir.shapes import Shape, as_shape
from workbench.jupyter.editor.typed_values import value_form
from workbench.views.document import Document

# These are kept for TensorFlow's sake, and change nothing that a step here computes.
_UNSHOWN = {"grad_a", "grad_b", "grad_x", "grad_y", "use_cudnn_on_gpu", "use_locking", "Truncate"}
_UNSHOWN |= {"container", "shared_name", "debug_name", "allowed_devices", "validate_indices"}
_LONGEST_TEXT = 1000
_UNKNOWN_SHAPE = "unknown"


def node_form(node: Node, nodes: Mapping[str, Node]) -> Document:
    holder = value_holder(node, nodes)
    unshown = _UNSHOWN | {"value"} | ({"shape"} if holder else set())
    declared = OPS[node.op].attrs if node.op in OPS else {}
    return {
        "node": node.name,
        "id": str(node.id),  # too long for a JavaScript number
        "fields": [
            _field(node, key, attr)
            for key, attr in declared.items()
            if key not in unshown and not callable(attr.default)
        ],
        "value": holder and value_form(holder.attrs["value"]),
    }


def _field(node: Node, key: str, attr: Attr) -> Document:
    value = node.attrs.get(key, attr.default)
    kind, choices, hint = "text", list(attr.choices), attr.hint
    if isinstance(attr.default, bool):
        kind, text = "flag", str(value).lower()
    elif attr.read is as_shape and value is None:
        text = _UNKNOWN_SHAPE
    elif isinstance(value, tuple):
        text = ", ".join("?" if item is None else str(item) for item in value)
    else:
        text = (
            "" if value is REQUIRED else str(np.float32(value) if type(value) is float else value)
        )
    if attr.read is as_dtype:
        choices = describe_family(OPS[node.op].types.get(key, ANY)).split(", ")
    elif attr.read is as_shape:
        hint = "sizes, such as ?, 784; none for a scalar"
    kind = "choice" if choices else kind
    return {"attr": key, "kind": kind, "text": text, "choices": choices, "hint": hint}


def read_field(node: Node, key: str, text: str) -> Any:
    """What was typed, as a value for the attr to check. The text is never run."""
    attr = OPS[node.op].attrs.get(key) if node.op in OPS else None
    text = text.strip()
    if attr is None or attr.read is as_dtype or attr.hint == TEXT:
        return text
    if attr.read is as_shape:
        return read_shape(node.name, text)
    if isinstance(attr.default, bool):
        return {"true": True, "false": False}.get(text.lower(), text)
    try:
        if len(text) <= _LONGEST_TEXT:
            return _sizes(text) if attr.hint == INTEGERS else ast.literal_eval(text)
    except (SyntaxError, ValueError, TypeError, MemoryError, RecursionError):
        pass
    raise InvalidArgumentError(
        f"Cannot read {text[:40]!r} as the {key} of {node.name!r}. Type {attr.hint or 'a value'}.",
        node=node.name,
    )


def read_shape(name: str, text: str) -> Shape:
    """
    >>> [read_shape("x", text) for text in ("2×1", "(None, 784)", "3", "", "unknown")]
    [(2, 1), (None, 784), (3,), (), None]
    """
    try:
        return None if text.strip() == _UNKNOWN_SHAPE else as_shape(_sizes(text))
    except (ValueError, InvalidArgumentError):
        raise InvalidArgumentError(
            f"{text[:40]!r} is not a shape. Type sizes such as 2, 1, with ? for an unknown one.",
            node=name,
        ) from None


def _sizes(text: str) -> list[int | None]:
    words = re.findall(r"[^\s,×x()\[\]]+", text.replace("scalar", ""))
    if any(re.match(r"0\d", word) for word in words):  # "1,000" is not 1 and 0
        raise ValueError("a size starts with 0")
    sizes = [None if word in ("?", "None") else int(word) for word in words]
    if any(abs(size or 0) >= 2**63 for size in sizes):
        raise ValueError("too large")
    return sizes
