"""The ways in which a person might write a node, the most natural first.

These are only proposals. `x / y` is a RealDiv for floats, but adds two casts for integers, and the
rules for that belong to the NumPy layer. So `choosing` tries each one out.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from workbench.formats.python_source import code
from workbench.formats.python_source.code import ATOM, Code, bracket, call, operation, string
from workbench.formats.python_source.literals import literal
from workbench.ir.node import Node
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
_POOLS = {"MaxPool": "max_pool", "AvgPool": "avg_pool"}


def with_numpy(node: Node, inputs: Sequence[Code], values: Sequence[Any]) -> Iterator[Code]:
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


def with_builders(node: Node, inputs: Sequence[Code]) -> Iterator[Code]:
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


def with_op(node: Node, inputs: Sequence[Code], attrs: Mapping[str, Code]) -> Code:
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
