"""The three passes that `optimize=False` leaves out. Each is a set of rules for `rewrite`.

fold                work that gives the same small result in every step is done once, now
simplify            arithmetic is replaced by something cheaper
merge duplicates    of the nodes that compute the same thing on the same device, one is kept

Every rule holds for NaN, inf, -0.0 and wrapping integers. That is why some familiar ones are
missing: `x * 0` is NaN for an infinite x, and `x + 0.0` turns -0.0 into 0.0.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable

import numpy as np

from workbench.errors import WorkbenchError
from workbench.graph.emit import const_node
from workbench.ir.attrs import frozen_copy
from workbench.ir.dtypes import INTEGER, REAL
from workbench.ir.function import Function
from workbench.ir.node import Node, producer
from workbench.ir.registry import OPS
from workbench.ir.shapes import is_known
from workbench.passes.custom_rules import apply_custom_rules
from workbench.passes.lowering import Lowering, compiler_pass
from workbench.passes.rewrite import GraphView, Rule, rewrite

# Constant folding.

MAX_FOLDED_BYTES = 64 * 1024
"""For a node's inputs and result together, since a plan keeps every folded value."""


def compute_now(node: Node, graph: GraphView) -> Node | None:
    """Its inputs are constants, so it was computed while planning."""
    values = []
    for index in range(len(node.data_inputs)):
        if (value := graph.value(node, index)) is None:
            return None
        values.append(value)
    size = node.outputs[0].nbytes
    if size is None or size + sum(value.nbytes for value in values) > MAX_FOLDED_BYTES:
        return None
    return _evaluated(node, graph, values, ())


def use_known_shape(node: Node, graph: GraphView) -> Node | None:
    """Its input's shape is known while planning."""
    (tensor,) = node.data_inputs
    dtype, shape = graph.spec(tensor)
    if not is_known(shape) or graph.producer(tensor).device:
        return None
    blank = np.broadcast_to(np.zeros((), dtype), shape)  # type: ignore[arg-type]
    effects = () if graph.producer(tensor).op in ("_Arg", "Const") else (producer(tensor),)
    return _evaluated(node, graph, [blank], effects)


def _evaluated(
    node: Node, graph: GraphView, values: list[np.ndarray], after: tuple[str, ...]
) -> Node | None:
    specs = [graph.spec(tensor) for tensor in node.data_inputs]
    try:
        result = OPS[node.op].evaluate(node, specs, values)
    except (ArithmeticError, IndexError, ValueError, WorkbenchError):
        return None  # the step will raise it, and name the node
    controls = (*node.control_inputs, *after)
    return const_node(node.name, frozen_copy(result), control_inputs=controls, source=node.source)


def _folding_rules(node: Node) -> tuple[Rule, ...]:
    if node.device or not node.data_inputs:  # whoever placed a node wants to see it run there
        return ()
    return (use_known_shape if OPS[node.op].reads_shape_only else compute_now,)


@compiler_pass("fold", option="optimize")
def fold(function: Function, lowering: Lowering) -> Function:
    """Computes once, while planning, whatever depends only on constants."""
    return rewrite(fold.name, function, lowering, _folding_rules)


# Arithmetic simplification.

RULES: defaultdict[str, list[Rule]] = defaultdict(list)


def rule(*ops: str) -> Callable[[Rule], Rule]:
    def register(function: Rule) -> Rule:
        for op in ops:
            RULES[op].append(function)
        return function

    return register


def _beside(number: int, node: Node, graph: GraphView, sides: tuple[int, ...]) -> str | None:
    """The other input, if one on `sides` is the real scalar `number`, sign of zero included."""
    for side in sides if node.outputs[0].dtype in REAL else ():
        value = graph.value(node, side)
        if value is not None and value.shape == () and value.item() == number:
            return None if np.signbit(value) else node.data_inputs[1 - side]
    return None


@rule("Add", "AddV2", "AddN")
def multiply_repeated_term(node: Node, graph: GraphView) -> Node | None:
    """A sum of k identical terms is k times one."""
    x, count, dtype = node.data_inputs[0], len(node.data_inputs), node.outputs[0].dtype
    if count < 2 or set(node.data_inputs) != {x} or dtype not in REAL:
        return None
    factor = graph.add_constant(node, np.array(count).astype(dtype), after=x)
    return graph.remade(node, "Mul", factor, x)


@rule("Add", "AddV2")
def drop_added_zero(node: Node, graph: GraphView) -> str | None:
    """For integers, x + 0 is x."""
    return _beside(0, node, graph, (0, 1)) if node.outputs[0].dtype in INTEGER else None


@rule("Sub")
def drop_subtracted_zero(node: Node, graph: GraphView) -> str | None:
    """x - 0 is x."""
    return _beside(0, node, graph, (1,))


@rule("Mul", "RealDiv", "Div", "Pow")
def drop_one(node: Node, graph: GraphView) -> str | None:
    """x * 1, x / 1 and x ** 1 are x."""
    return _beside(1, node, graph, (0, 1) if node.op == "Mul" else (1,))


@rule("Pow")
def square_instead_of_power(node: Node, graph: GraphView) -> Node | None:
    """x ** 2 is one multiplication."""
    x = _beside(2, node, graph, (1,))
    return None if x is None else graph.remade(node, "Square", x)


@rule("Neg", "LogicalNot", "Invert", "Conj")
def cancel_double_negation(node: Node, graph: GraphView) -> str | None:
    """Done twice, it gives back its input."""
    inner = graph.neighbour(node, 0, node.op)
    return inner and inner.data_inputs[0]


@rule("Cast")
def drop_idle_cast(node: Node, graph: GraphView) -> str | None:
    """Its input has that dtype already."""
    return node.data_inputs[0] if node.attrs["SrcT"] == node.attrs["DstT"] else None


@rule("Reshape", "BroadcastTo")
def drop_idle_reshape(node: Node, graph: GraphView) -> str | None:
    """Its input has that shape already."""
    x, result = node.data_inputs[0], node.outputs[0]
    return x if result.nbytes is not None and graph.spec(x) == result else None


@rule("Transpose")
def cancel_transposes(node: Node, graph: GraphView) -> str | None:
    """It undoes the transpose before it."""
    inner, second = graph.neighbour(node, 0, "Transpose"), graph.value(node, 1)
    if inner is None or second is None or (first := graph.value(inner, 1)) is None:
        return None
    undone = graph.spec(inner.data_inputs[0]).shape is not None and (
        first[second].tolist() == list(range(len(first)))
    )
    return inner.data_inputs[0] if undone else None


@rule("MatMul")
def read_transposed(node: Node, graph: GraphView) -> Node | None:
    """A matrix product can read its input transposed, at no cost."""
    inputs, attrs, absorbed = list(node.data_inputs), dict(node.attrs), list[str]()
    for index, flag in enumerate(("transpose_a", "transpose_b")):
        inner = graph.neighbour(node, index, "Transpose")
        order = inner and graph.value(inner, 1)
        if inner and order is not None and order.tolist() == [1, 0]:
            inputs[index], attrs[flag] = inner.data_inputs[0], not attrs[flag]
            absorbed += inner.origins
    if not absorbed:
        return None
    node = node._replace(made_from=(*node.origins, *absorbed))
    return graph.remade(node, "MatMul", *inputs, attrs=attrs)


@compiler_pass("simplify")  # the JIT expands users' fusable ops here, even without `optimize`
def simplify(function: Function, lowering: Lowering) -> Function:
    """Replaces arithmetic by something cheaper that gives the same result."""
    function = apply_custom_rules(simplify.name, function, lowering)
    if not lowering.options.optimize:
        return function
    return rewrite(simplify.name, function, lowering, lambda node: RULES.get(node.op, ()))


# Merging duplicates, also called common subexpression elimination.

_MAX_COMPARED_BYTES = 64 * 1024


def fingerprint(node: Node) -> Hashable:
    """Equal for nodes that compute the same. It is valid while the node's arrays live."""
    inputs = tuple(sorted(node.data_inputs)) if OPS[node.op].commutative else node.data_inputs
    attrs = tuple([(key, _hashable(value)) for key, value in node.attrs.items()])
    return node.op, inputs, node.control_inputs, node.device, attrs


def _hashable(value: object) -> Hashable:
    if isinstance(value, np.ndarray):
        return (value.shape, value.tobytes()) if value.nbytes <= _MAX_COMPARED_BYTES else id(value)
    if isinstance(value, float):
        return value.hex()  # since -0.0 == 0.0
    try:
        hash(value)
    except TypeError:  # a private attr may hold anything
        return id(value)
    return value


@compiler_pass("merge duplicates", option="optimize")
def merge_duplicates(function: Function, lowering: Lowering) -> Function:
    """Keeps one of several nodes that compute the same value."""
    # A constant follows its consumers. Merging two that are bound for different devices would
    # add a copy to every step.
    bound_for: defaultdict[str, frozenset[str]] = defaultdict(frozenset)
    for node in function.values():
        if place := node.device or node.attrs.get("_class"):
            for tensor in node.data_inputs:
                bound_for[tensor] |= {str(place)}
    first: dict[Hashable, str] = {}
    twin_of: dict[str, str] = {}

    def use_twin(node: Node, graph: GraphView) -> str | None:
        """An earlier node computes the same value."""
        key = fingerprint(node), None if node.data_inputs else bound_for.get(node.name)
        if (twin := first.setdefault(key, node.name)) != node.name:
            twin_of[node.name] = twin
        return twin_of.get(node.name)

    rules = (use_twin,)
    merged = rewrite(merge_duplicates.name, function, lowering, lambda node: rules)
    absorbed = defaultdict[str, list[str]](list)
    for name, twin in twin_of.items():
        if name not in merged and twin in merged:
            absorbed[twin] += function[name].origins
    return merged.with_nodes(
        merged[twin]._replace(made_from=(*merged[twin].origins, *names))
        for twin, names in absorbed.items()
    )
