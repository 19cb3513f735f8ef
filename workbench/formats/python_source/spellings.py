"""The ways in which a person might write a node, and choosing among them.

The `_with_` functions only propose, the most natural spelling first. `x / y` is a RealDiv for
floats, but adds two casts for integers, and the rules for that belong to the NumPy layer. So
`Speller` tries each one out, and takes the first that makes the same nodes in a scratch graph.
"""

import base64
import re
import zlib
from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextvars import Context
from itertools import islice
from types import SimpleNamespace
from typing import Any

import numpy as np

from workbench.errors import WorkbenchError
from workbench.formats.python_source import code, literals
from workbench.formats.python_source.code import ATOM, Code, bracket, call, operation, string
from workbench.formats.python_source.literals import literal
from workbench.frontend import builders
from workbench.frontend import nn as nn_builders
from workbench.graph.graph import Graph, graph_of
from workbench.ir.dtypes import Array, same_bits
from workbench.ir.node import Node, producer, spec_of
from workbench.ir.registry import OPS
from workbench.ops.slicing import decode_subscript

_INFIX = {
    op: (symbol, binds)
    for binds, table in {
        code.COMPARISON: "Less < LessEqual <= Greater > GreaterEqual >= Equal == NotEqual !=",
        code.OR: "LogicalOr | BitwiseOr |",
        code.XOR: "BitwiseXor ^",
        code.AND: "LogicalAnd & BitwiseAnd &",
        code.SUM: "AddV2 + Sub -",
        code.PRODUCT: "Mul * RealDiv / FloorDiv // FloorMod % MatMul @ BatchMatMulV2 @",
        code.POWER: "Pow **",
    }.items()
    for op, symbol in zip(table.split()[::2], table.split()[1::2], strict=True)
}
_PREFIX = {"Neg": "-", "Invert": "~", "LogicalNot": "~"}
_REDUCTIONS = {"Sum", "Prod", "Mean", "Max", "Min", "All", "Any"}
_ALONG_AN_AXIS = {"ArgMax", "ArgMin", "Cumsum", "Cumprod"}
_LOWER_CASE = (
    "Abs Sign Square Sqrt Reciprocal Exp Expm1 Log Log1p Sin Cos Tan Sinh Cosh Tanh Floor Ceil "
    "IsNan IsInf IsFinite Maximum Minimum Real Imag Conj Less Greater Equal"
)
_FUNCTIONS = {
    **{op: op.lower() for op in _LOWER_CASE.split()},
    **{f"A{f}": f"arc{f}" for f in ("sin", "cos", "tan", "sinh", "cosh", "tanh", "tan2")},
    "LessEqual": "less_equal",
    "GreaterEqual": "greater_equal",
    "NotEqual": "not_equal",
    "ComplexAbs": "abs",
    "Round": "rint",
    "SelectV2": "where",
    "ZerosLike": "zeros_like",
    "OnesLike": "ones_like",
    "BroadcastTo": "broadcast_to",
    "ExpandDims": "expand_dims",
    "Transpose": "transpose",
    "MatrixInverse": "linalg.inv",
    "MatrixSolve": "linalg.solve",
    "Qr": "linalg.qr",
}
_BUILDERS = {
    "Identity": "identity",
    "Assign": "assign",
    "Relu": "relu",
    "Sigmoid": "sigmoid",
    "Softmax": "softmax",
    "SparseSoftmaxCrossEntropyWithLogits": "cross_entropy",
}
_RANDOM = {"RandomUniform": "random_uniform", "RandomStandardNormal": "random_normal"}
_KEYWORD = re.compile(r"_?[A-Za-z]\w*", re.ASCII)
_WB = SimpleNamespace(**{**vars(nn_builders), **vars(builders)})
_MODULES = {"base64": base64, "zlib": zlib, "np": np, "wb": _WB}
_POOLS = {"MaxPool": "max_pool", "AvgPool": "avg_pool"}


def _with_numpy(node: Node, inputs: Sequence[Code], values: Sequence[Any]) -> Iterator[Code]:
    """Operators and NumPy's functions, which take no name. `values` has the literal inputs'."""
    op, attrs = node.op, node.attrs
    if not inputs:
        return
    x, subject = inputs[0], inputs[0].within(ATOM).text
    if op in _INFIX:
        symbol, binds = _INFIX[op]
        left = x.within(binds + (binds in (code.COMPARISON, code.POWER)))
        yield operation(binds, left, inputs[1].within(binds + 1).after(f"{symbol} "))
    elif op in _PREFIX:
        yield operation(code.SIGN, x.within(code.POWER).after(_PREFIX[op]))
    elif op == "Cast":
        yield call(f"{subject}.astype", literal(node.outputs[0].dtype))
    elif op == "Transpose":
        yield Code(f"{subject}.T")
    elif op == "Reshape" and isinstance(values[1], list) and values[1]:
        yield call(f"{subject}.reshape", *map(literal, values[1]))
    elif op == "StridedSlice" and None not in values[1:]:
        key = decode_subscript(values[1], values[2], values[3], attrs)
        yield bracket(f"{subject}[", map(_subscript, key or [()]), "]")
    elif op in _REDUCTIONS and values[1] is not None:
        keep = _unless(attrs["keep_dims"], False)
        axes = tuple(values[1]) if isinstance(values[1], list) else values[1]
        yield call(f"np.{op.lower()}", x, keepdims=keep)
        yield call(f"np.{op.lower()}", x, axis=literal(axes), keepdims=keep)
    elif op in _ALONG_AN_AXIS:
        yield call(f"np.{op.lower()}", x, axis=inputs[1])
    elif op == "ConcatV2":
        yield call("np.concatenate", bracket("[", inputs[:-1], "]"), axis=_unless(values[-1], 0))
    elif op == "Pack":
        yield call("np.stack", bracket("[", inputs, "]"), axis=_unless(attrs["axis"], 0))
    elif op == "Squeeze":
        yield call("np.squeeze", x, axis=_unless(attrs["squeeze_dims"], ()))
    elif op == "Einsum":
        yield call("np.einsum", string(attrs["equation"]), *inputs)
    if op in _FUNCTIONS:
        yield call(f"np.{_FUNCTIONS[op]}", *inputs)


def _with_builders(node: Node, inputs: Sequence[Code]) -> Iterator[Code]:
    """The named builders. Each is a call that takes `name=` too."""
    op, attrs = node.op, node.attrs
    if op in _BUILDERS:
        yield call(f"wb.{_BUILDERS[op]}", *inputs)
    elif op == "Placeholder":
        shape = [] if attrs["shape"] is None else [literal(attrs["shape"])]
        yield call("wb.placeholder", literal(attrs["dtype"]), *shape)
    elif op in ("MatMul", "BatchMatMulV2"):
        a, b = ("transpose_a", "transpose_b") if op == "MatMul" else ("adj_x", "adj_y")
        flips = {"transpose_a": _unless(attrs[a], False), "transpose_b": _unless(attrs[b], False)}
        yield call("wb.matmul", *inputs, **flips)
    elif op in _RANDOM:
        dtype = _unless(attrs["dtype"], np.dtype("float32"))
        seed = literal(attrs["seed"]) if attrs["seed2"] else None
        yield call(f"wb.{_RANDOM[op]}", *inputs, dtype=dtype, seed=seed)
    elif op == "Conv2D":
        steps = {key: _unless(_pair(attrs[key]), 1) for key in ("strides", "dilations")}
        yield call("wb.conv2d", *inputs, **steps, padding=_unless(attrs["padding"], "VALID"))
    elif op in _POOLS:
        size, padding = _pair(attrs["ksize"]), _unless(attrs["padding"], "VALID")
        strides = _unless(_pair(attrs["strides"]), size)
        yield call(f"wb.{_POOLS[op]}", *inputs, literal(size), strides=strides, padding=padding)


def _with_op(node: Node, inputs: Sequence[Code], attrs: Mapping[str, Code]) -> Code:
    """The way that works for every node."""
    plain = {key: value for key, value in attrs.items() if _KEYWORD.fullmatch(key)}
    odd = [value.after(f"{string(key).text}: ") for key, value in attrs.items() if key not in plain]
    return call("wb.op", string(node.op), *inputs, *[bracket("**{", odd, "}")] * bool(odd), **plain)


def _unless(value: Any, default: Any) -> Code | None:
    return None if value == default else literal(value)


def _pair(sizes: tuple[int, ...]) -> Any:
    return sizes[1] if sizes[1] == sizes[2] else sizes[1:3]


def _subscript(item: Any) -> Code:
    if not isinstance(item, slice):
        return Code("...") if item is Ellipsis else literal(item)
    parts = (item.start, item.stop) if item.step == 1 else (item.start, item.stop, item.step)
    return Code(":".join("" if part is None else str(part) for part in parts))


class Speller:
    """Chooses spellings. Like nodes share a choice, so a long graph needs few trials."""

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

    def _try(self, proposal: Code, node: Node, inputs: Sequence[Code | Array]) -> int:
        """How many outputs `proposal` gives, or 0 if it does not make just `node` and its literals.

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
                result = eval(proposal.text, {**_MODULES, **tensors})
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
        else "/" in tensor and same_bits(scratch[tensor].attrs["value"], wanted)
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
        yield from _with_numpy(node, inputs, values)
    yield from _with_builders(node, inputs)
    yield _with_op(node, inputs, attrs)


def _written(inputs: Sequence[Code | Array], is_typed: bool) -> list[Code]:
    return [
        x if isinstance(x, Code) else (None if is_typed else literals.loose(x)) or literals.typed(x)
        for x in inputs
    ]


def _listed(array: Array) -> Any:
    return array.tolist() if array.size <= literals.MAX_LISTED else None


def _texts(attrs: Mapping[str, Code]) -> dict[str, str]:
    return {key: value.text for key, value in attrs.items()}


def attrs_to_write(node: Node) -> dict[str, Code]:
    """Those that neither follow from the inputs nor have their default."""
    op, written = OPS[node.op], {}
    implied = {parameter.type for parameter in op.parameters(len(node.data_inputs))}
    for key, value in node.attrs.items():
        if key.startswith("_"):
            written[key] = literal(value)
        elif key in op.attrs and key not in implied:
            default = op.attrs[key].default
            default = default(node.attrs) if callable(default) else default
            if repr(value) != repr(default):
                written[key] = literal(value)
    return written


def is_plain_constant(node: Node) -> bool:
    return node.op == "Const" and len(node.attrs) == 2


def _constant(value: Array) -> Code:
    alone, loose = literals.alone(value), literals.loose(value)
    if loose is None or not alone.text.startswith("np."):
        return call("wb.constant", alone)
    return call("wb.constant", loose, literal(value.dtype))
