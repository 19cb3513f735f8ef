"""Choosing how to write a node: the first spelling that makes the same nodes in a scratch graph."""

import base64
import zlib
from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextvars import Context
from itertools import islice
from types import SimpleNamespace
from typing import Any

import numpy as np

from workbench.errors import WorkbenchError
from workbench.formats.python_source import literals, spellings
from workbench.formats.python_source.code import Code, call
from workbench.frontend import builders
from workbench.frontend import nn as nn_builders
from workbench.graph.graph import Graph, graph_of
from workbench.ir.dtypes import Array
from workbench.ir.node import Node, producer, spec_of
from workbench.ir.registry import OPS

_WB = SimpleNamespace(**{**vars(nn_builders), **vars(builders)})
_MODULES = {"base64": base64, "zlib": zlib, "np": np, "wb": _WB}


class Speller:
    """Like nodes are written alike, so a long graph needs few trials."""

    def __init__(self, nodes: Mapping[str, Node]) -> None:
        self._nodes = nodes
        self._chosen: dict[Hashable, tuple[bool, int, int]] = {}

    def spell(self, node: Node, inputs: Sequence[Code | Array], named: bool) -> tuple[Code, int]:
        """An expression for `node`, and how many of its outputs that gives.

        An input that is an array is to be a literal. If `named`, the expression is a builder's.
        """
        if is_plain_constant(node):
            return _constant(node.attrs["value"]), 1
        attrs = attrs_to_write(node)
        values = [None if isinstance(x, Code) else _listed(x) for x in inputs]
        specs = [spec_of(self._nodes, tensor) for tensor in node.data_inputs]
        given = [None if isinstance(x, Code) else x.tobytes() for x in inputs]
        key = (node.op, named, *specs, *given, *[(key, a.text) for key, a in attrs.items()])
        if key not in self._chosen:
            # An empty context has no open graph, device or scope of the caller's.
            self._chosen[key] = Context().run(self._choose, node, inputs, values, attrs, named)
        is_typed, index, count = self._chosen[key]
        proposals = _proposals(node, _written(inputs, is_typed), values, attrs, named)
        return next(islice(proposals, index, None)), count

    def _choose(
        self,
        node: Node,
        inputs: Sequence[Code | Array],
        values: Sequence[Any],
        attrs: Mapping[str, Code],
        named: bool,
    ) -> tuple[bool, int, int]:
        dummies = [Code(f"x{i}") if isinstance(x, Code) else x for i, x in enumerate(inputs)]
        loose, typed = (
            list(_proposals(node, _written(dummies, is_typed), values, attrs, named))
            for is_typed in (False, True)
        )
        last = len(typed) - 1  # wb.op, which with typed literals is sure to work
        order = [(is_typed, index) for is_typed in (False, True) for index in range(last)]
        for is_typed, index in [*order, *[(False, last)] * (loose[last] != typed[last])]:
            if count := self._try((typed if is_typed else loose)[index], node, inputs):
                return is_typed, index, count
        return True, last, len(node.outputs)

    def _try(self, code: Code, node: Node, inputs: Sequence[Code | Array]) -> int:
        """How many outputs `code` gives, or 0 if it does not make just `node` and its literals.

        What is evaluated is one of our own templates, in which the user's text is a literal.
        """
        scratch = graph_of(
            self._nodes[producer(tensor)]._replace(
                name=f"x{i}", data_inputs=(), outputs=(spec_of(self._nodes, tensor),)
            )
            for i, tensor in enumerate(node.data_inputs)
            if isinstance(inputs[i], Code)
        )
        tensors = {name: scratch.tensor(name) for name in scratch.store.nodes}
        try:
            with scratch, np.errstate(all="ignore"):
                result = eval(code.text, {**_MODULES, **tensors})
        except (WorkbenchError, ArithmeticError, LookupError, TypeError, ValueError):
            return 0
        if len(scratch) != len(inputs) + 1 or not _is_copy(scratch, node, inputs):
            return 0
        return len(result) if isinstance(result, tuple) else 1


def _is_copy(scratch: Graph, node: Node, inputs: Sequence[Code | Array]) -> bool:
    """Whether the last node of `scratch` is `node` but for its name."""
    *_, made = scratch
    if (made.op, len(made.data_inputs)) != (node.op, len(inputs)):
        return False
    return _texts(attrs_to_write(made)) == _texts(attrs_to_write(node)) and all(
        tensor == f"x{i}"
        if isinstance(wanted, Code)
        else "/" in tensor and literals.same_bits(scratch[tensor].attrs["value"], wanted)
        for i, (tensor, wanted) in enumerate(zip(made.data_inputs, inputs, strict=True))
    )


def _proposals(
    node: Node,
    inputs: Sequence[Code],
    values: Sequence[Any],
    attrs: Mapping[str, Code],
    named: bool,
) -> Iterator[Code]:
    if not named:
        yield from spellings.with_numpy(node, inputs, values)
    yield from spellings.with_builders(node, inputs)
    yield spellings.with_op(node, inputs, attrs)


def _written(inputs: Sequence[Code | Array], is_typed: bool) -> list[Code]:
    return [
        x if isinstance(x, Code) else (None if is_typed else literals.loose(x)) or literals.typed(x)
        for x in inputs
    ]


def _listed(array: Array) -> Any:
    return array.tolist() if array.size <= literals.MAX_LISTED else None


def _texts(attrs: Mapping[str, Code]) -> dict[str, str]:
    return {key: code.text for key, code in attrs.items()}


def attrs_to_write(node: Node) -> dict[str, Code]:
    """Those that neither follow from the inputs nor have their default."""
    op, written = OPS[node.op], {}
    implied = {parameter.type for parameter in op.parameters(len(node.data_inputs))}
    for key, value in node.attrs.items():
        if key.startswith("_"):
            written[key] = literals.literal(value)
        elif key in op.attrs and key not in implied:
            default = op.attrs[key].default
            default = default(node.attrs) if callable(default) else default
            if repr(value) != repr(default):
                written[key] = literals.literal(value)
    return written


def is_plain_constant(node: Node) -> bool:
    return node.op == "Const" and len(node.attrs) == 2


def _constant(value: Array) -> Code:
    alone, loose = literals.alone(value), literals.loose(value)
    if loose is None or not alone.text.startswith("np."):
        return call("wb.constant", alone)
    return call("wb.constant", loose, literals.literal(value.dtype))
