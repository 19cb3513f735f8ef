"""Patterns, such as "Log(AddV2(Exp(x), 1))": reading them, and finding them in a graph.

A pattern is written as Python, and never run. Matching recurses over the pattern, which is small.
"""

import ast
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

from workbench.errors import InvalidArgumentError
from workbench.ir.attrs import REQUIRED
from workbench.ir.node import Node
from workbench.ir.registry import OPS, OpDef, lookup
from workbench.passes.rewrite import GraphView, is_plain

MAX_OPS = 12  # each commutative one doubles the ways to try
_MAX_LENGTH = 1000
_TWINS = {"Add": "AddV2"}


def spellings(op: str) -> set[str]:
    """The ops that users count as the one that they name.

    >>> sorted(spellings("Add"))
    ['Add', 'AddV2']
    """
    return {op}.union(*(pair for pair in _TWINS.items() if op in pair))


class Variable(NamedTuple):
    name: str


class Pattern(NamedTuple):
    op: str
    inputs: tuple["Operand", ...]
    attrs: Mapping[str, Any]
    """Each is a value or a Variable."""

    def walk(self) -> Iterator["Operand"]:
        yield self
        for operand in self.inputs:
            yield from operand.walk() if isinstance(operand, Pattern) else [operand]


Operand: TypeAlias = Pattern | Variable | float


class Match(NamedTuple):
    tensors: Mapping[str, str]
    attrs: Mapping[str, Any]
    """Both are by variable."""
    nodes: tuple[Node, ...]


def read_pattern(text: str) -> tuple[Pattern, list[str]]:
    """The pattern, and the names of its variables."""
    try:
        if not isinstance(text, str) or len(text) > _MAX_LENGTH:
            raise ValueError(f"it is not a string of up to {_MAX_LENGTH:,} characters")
        pattern = _read_operand(ast.parse(text.strip(), mode="eval").body)
        if not isinstance(pattern, Pattern):
            raise ValueError("it has no op")
        calls = [part for part in pattern.walk() if isinstance(part, Pattern)]
        if len(calls) > MAX_OPS:
            raise ValueError(f"it has over {MAX_OPS} ops")
        tensors = [part.name for part in pattern.walk() if isinstance(part, Variable)]
        attrs = [v.name for call in calls for v in call.attrs.values() if isinstance(v, Variable)]
        if both := {*tensors} & {*attrs}:
            raise ValueError(f"{min(both)} stands for a tensor and for an attr")
    except (SyntaxError, TypeError, ValueError, RecursionError, MemoryError) as error:
        raise InvalidArgumentError(
            f"Cannot read the pattern {text!r:.80}: {getattr(error, 'msg', error)}. Write ops as "
            'print(node) shows them, as in @wb.register_rule("Log(AddV2(Exp(x), 1))").'
        ) from None
    return pattern, list(dict.fromkeys(tensors + attrs))


def _read_operand(tree: ast.expr) -> Operand:
    match tree:
        case ast.Name(name):
            return Variable(name)
        case ast.Constant(int() | float() as number):
            return number
        case ast.UnaryOp(ast.USub(), ast.Constant(int() | float() as number)):
            return -number
        case ast.Call(ast.Name(name), arguments, keywords):
            op, inputs = lookup(name), tuple(map(_read_operand, arguments))
            if op.is_stateful or op.is_internal or not op.signature:
                raise ValueError(f"{name} is not a function of its inputs alone")
            if len(wanted := op.parameters(len(inputs))) != len(inputs):
                raise ValueError(f"{name} takes the inputs {', '.join(p.name for p in wanted)}")
            attrs = {str(k.arg): _read_attr(op, str(k.arg), k.value) for k in keywords}
            return Pattern(_TWINS.get(name, name), inputs, attrs)
    raise ValueError(f"{ast.unparse(tree):.40} is not an op, a name or a number")


def _read_attr(op: OpDef, key: str, tree: ast.expr) -> Any:
    if key not in op.attrs:
        raise ValueError(f"{op.name} has no attr {key!r}. It has: {', '.join(op.attrs) or 'none'}")
    if isinstance(tree, ast.Name):
        return Variable(tree.id)
    return op.attrs[key].read(ast.literal_eval(tree))


def matches(pattern: Pattern, node: Node, graph: GraphView) -> Iterator[Match]:
    """Each way in which `node`, and the nodes before it, fit `pattern`."""
    return _match_node(pattern, node, graph, Match({}, {}, ()))


def _match_node(pattern: Pattern, node: Node, graph: GraphView, so_far: Match) -> Iterator[Match]:
    count = len(node.data_inputs)
    if _TWINS.get(node.op, node.op) != pattern.op or count != len(pattern.inputs):
        return
    if not is_plain(node) or (attrs := _match_attrs(pattern, node, so_far.attrs)) is None:
        return
    so_far = Match(so_far.tensors, attrs, (*so_far.nodes, node))
    yield from _match_inputs(pattern.inputs, node, range(count), graph, so_far)
    if OPS[node.op].commutative and len({*node.data_inputs}) == 2:
        yield from _match_inputs(pattern.inputs, node, (1, 0), graph, so_far)


def _match_attrs(pattern: Pattern, node: Node, bound: Mapping[str, Any]) -> dict[str, Any] | None:
    """An attr that the pattern leaves out must have its default: the rule knows of no other."""
    found = dict(bound)
    for key, attr in OPS[node.op].attrs.items():
        wanted = pattern.attrs.get(key, attr.default)
        if isinstance(wanted, Variable):
            wanted = found.setdefault(wanted.name, node.attrs[key])
        if wanted is not REQUIRED and not callable(wanted) and node.attrs[key] != wanted:
            return None
    return found


def _match_inputs(
    operands: Sequence[Operand], node: Node, ports: Sequence[int], graph: GraphView, so_far: Match
) -> Iterator[Match]:
    if not operands:
        yield so_far
        return
    for match in _match_input(operands[0], node, ports[0], graph, so_far):
        yield from _match_inputs(operands[1:], node, ports[1:], graph, match)


def _match_input(
    operand: Operand, node: Node, port: int, graph: GraphView, so_far: Match
) -> Iterator[Match]:
    tensor = node.data_inputs[port]
    if isinstance(operand, Variable):
        if so_far.tensors.get(operand.name, tensor) == tensor:
            yield so_far._replace(tensors={**so_far.tensors, operand.name: tensor})
    elif isinstance(operand, Pattern):
        if (inner := graph.neighbour(node, port, graph.producer(tensor).op)) is not None:
            yield from _match_node(operand, inner, graph, so_far)
    elif (value := graph.value(node, port)) is not None and value.shape == () and value == operand:
        yield so_far
