"""What an op has to do at the least: its arithmetic, and the bytes that it reads and writes.

These are the counts that a roofline is drawn with, so they follow its conventions. A multiply-add
is two operations. An element-wise function is one, however hard it is to compute, and so is one
on integers or complex numbers. Each input is read once, and a view moves nothing.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

from workbench.ir.node import Node, TensorSpec, producer, spec_of
from workbench.ir.registry import OPS
from workbench.ir.shapes import is_known
from workbench.ops.arrays.einsum import all_labels


class Cost(NamedTuple):
    flops: int
    nbytes: int
    """Read and written, together."""


class Sizes(NamedTuple):
    """A node whose shapes are all known, as a rule sees it."""

    inputs: Sequence[tuple[int, ...]]
    output: tuple[int, ...]
    attrs: Mapping[str, Any]

    def count(self, index: int) -> int:
        return math.prod(self.inputs[index])

    @property
    def results(self) -> int:
        return math.prod(self.output)


Rule: TypeAlias = Callable[[Sizes], float]
FLOPS: dict[str, Rule] = {}
"""An element-wise op needs no rule. Any other op that has none only moves data."""

_FREE = {"Placeholder", "NoOp", "ShapeN", "IdentityN", "VarIsInitializedOp"}
_FREE |= {"_Retval", "_Send", "_Recv"}  # a copy is timed apart from the ops
_COPYING_VIEWS = {"MirrorPad", "SpaceToDepth", "DepthToSpace", "SpaceToBatchND", "BatchToSpaceND"}
_READ_WHAT_THEY_PICK = {"Gather", "GatherV2", "GatherNd"}
_READ_NO_VALUES = {"ZerosLike", "OnesLike"}


def flops(*ops: str) -> Callable[[Rule], Rule]:
    def register(rule: Rule) -> Rule:
        FLOPS.update(dict.fromkeys(ops, rule))
        return rule

    return register


def per_result(count: int, ops: str) -> None:
    flops(*ops.split())(lambda at: count * at.results)


def per_input(count: int, ops: str, index: int = 0) -> None:
    flops(*ops.split())(lambda at: count * at.count(index))


per_result(1, "Equal NotEqual SelectV2 Select Cast ComplexAbs Elu Softplus Range LinSpace")
per_result(1, "RandomUniform RandomStandardNormal TruncatedNormal")
per_result(2, "SquaredDifference Relu6 LeakyRelu Selu")
per_result(3, "Softsign SigmoidGrad TanhGrad Cross")
per_result(9, "ResizeBilinear")  # three interpolations
per_input(9, "ResizeBilinearGrad")
per_input(1, "Sum Prod Mean Max Min All Any ArgMax ArgMin Cumsum Cumprod TopKV2")
per_input(1, "BiasAddGrad UnsortedSegmentSum")
per_input(5, "Softmax LogSoftmax")  # max, subtract, exp, sum, divide
per_input(8, "SoftmaxCrossEntropyWithLogits SparseSoftmaxCrossEntropyWithLogits")
per_input(1, "ScatterNd AssignAdd AssignSub AssignAddVariableOp AssignSubVariableOp", index=1)
per_input(1, "TensorScatterAdd", index=2)
per_input(2, "ApplyGradientDescent ResourceApplyGradientDescent", index=2)


@flops("AddN")
def _sum_of_terms(at: Sizes) -> int:
    return (len(at.inputs) - 1) * at.results


@flops("MatMul", "BatchMatMul", "BatchMatMulV2")
def _product(at: Sizes) -> int:
    flipped = at.attrs.get("transpose_a") or at.attrs.get("adj_x")
    return 2 * at.results * at.inputs[0][-2 if flipped else -1]


@flops("_FusedMatMul")
def _product_and_more(at: Sizes) -> float:
    return _product(at) + len(at.attrs["fused_ops"]) * at.results


@flops("SparseTensorDenseMatMul")
def _sparse_product(at: Sizes) -> int:
    return 2 * at.count(1) * at.output[-1]


@flops("Einsum")
def _contraction(at: Sizes) -> int:
    *terms, output = all_labels(at.attrs["equation"], tuple(map(len, at.inputs)))
    sizes: dict[str | int, int] = {}
    for term, shape in zip(terms, at.inputs, strict=True):
        sizes |= {a: n for a, n in zip(term, shape, strict=True) if sizes.get(a, 1) == 1}
    return (len(terms) - 1 + (len(sizes) > len(output))) * math.prod(sizes.values())


def _convolution(features: tuple[int, ...], filters: tuple[int, ...], depthwise: bool) -> int:
    """Each feature is a dot product over one window. Both gradients do as much."""
    return 2 * math.prod(features) * math.prod(filters[: -2 if depthwise else -1])


def _convolutions(forward: str, suffix: str = "", depthwise: bool = False) -> None:
    flops(forward)(lambda at: _convolution(at.output, at.inputs[1], depthwise))
    for_input, for_filter = (f"{forward}Backprop{part}{suffix}" for part in ("Input", "Filter"))
    flops(for_input)(lambda at: _convolution(at.inputs[2], at.inputs[1], depthwise))
    flops(for_filter)(lambda at: _convolution(at.inputs[2], at.output, depthwise))


_convolutions("Conv2D")
_convolutions("Conv3D", "V2")
_convolutions("DepthwiseConv2dNative", depthwise=True)


@flops("MaxPool", "AvgPool", "MaxPoolGradGrad")
def _pooling(at: Sizes) -> int:
    return at.results * int(math.prod(at.attrs["ksize"]))


@flops("MaxPoolGrad", "AvgPoolGrad")
def _pooling_gradient(at: Sizes) -> int:
    return at.count(-1) * int(math.prod(at.attrs["ksize"]))


@flops("FusedBatchNorm", "FusedBatchNormV3")
def _batch_norm(at: Sizes) -> int:
    return (6 if at.attrs["is_training"] else 2) * at.results


@flops("MatrixInverse")
def _inverse(at: Sizes) -> int:
    return 2 * at.results * at.output[-1]


@flops("MatrixSolve")
def _solve(at: Sizes) -> float:
    """An LU factorisation, then two triangular solves for each column."""
    return (2 / 3 * at.count(0) + 2 * at.results) * at.inputs[0][-1]


@flops("Qr")
def _householder(at: Sizes) -> float:
    """The reflections, and as much again to multiply them into Q."""
    short, long = sorted(at.inputs[0][-2:])
    return 4 * math.prod(at.inputs[0][:-2]) * short**2 * (long - short / 3)


def node_cost(node: Node, nodes: Mapping[str, Node]) -> Cost | None:
    """`nodes` holds its inputs. None if a shape that matters is unknown, or the op is.

    It takes the nodes that passes make too. A cluster's inner values never reach memory.

    >>> with wb.Graph() as g:
    ...     x = wb.placeholder("float32", (10, 10))
    ...     y = wb.matmul(x, x, name="y")
    >>> node_cost(g["y"], {node.name: node for node in g})
    Cost(flops=2000, nbytes=800)
    """
    if node.obstacle is not None or node.op not in OPS:
        return None
    if node.op != "_Cluster":
        return _cost_given(node, {tensor: spec_of(nodes, tensor) for tensor in node.data_inputs})
    body = node.attrs["_cluster"]
    outer = dict(zip(body.inputs, body.input_specs, strict=True))
    return fused_cost(body.nodes, outer, _total(node.outputs))


def _cost_given(node: Node, specs: Mapping[str, TensorSpec]) -> Cost | None:
    """`specs` describes the node's inputs, by name."""
    op = OPS[node.op]
    if _is_free(node):
        return Cost(0, 0)
    inputs = [specs[tensor] for tensor in node.data_inputs]
    outputs = node.outputs
    if op.writes_variable:  # its first input may be a handle, and it may have no output
        inputs[0], outputs = inputs[-1], (inputs[-1],)
    if not all(is_known(spec.shape) for spec in (*inputs, *outputs)):
        return None
    shapes: list[Any] = [spec.shape for spec in (*inputs, *outputs[:1])]
    at = Sizes(shapes[: len(inputs)], shapes[-1], node.attrs)
    count = round(FLOPS[node.op](at)) if node.op in FLOPS else at.results * op.takes_out
    read = dict(zip(node.data_inputs, inputs, strict=True))
    for index in op.host_positions(len(inputs)):
        read.pop(node.data_inputs[index], None)
    if node.op in _READ_WHAT_THEY_PICK:
        read[node.data_inputs[0]] = outputs[0]
    elif node.op in _READ_NO_VALUES or (op.writes_variable and not count):
        read.pop(node.data_inputs[0], None)
    return Cost(count, (_total(list(read.values())) or 0) + (_total(outputs) or 0))


def fused_cost(
    members: Sequence[Node], outer: Mapping[str, TensorSpec], written: int | None
) -> Cost | None:
    """Of `members` as one kernel. `outer` describes the tensors that come from outside them."""
    inner, total = {member.name: member for member in members}, 0
    for member in members:
        specs = {
            t: spec_of(inner, t) if producer(t) in inner else outer[t] for t in member.data_inputs
        }
        if (cost := _cost_given(member, specs)) is None:
            return None
        total += cost.flops
    read = _total(list(outer.values()))
    return None if read is None or written is None else Cost(total, read + written)


def is_view(op: str) -> bool:
    """Whether the op's result is in its input's memory, or in the variable that it writes."""
    known = OPS.get(op)
    if known is None or op in _COPYING_VIEWS:
        return False
    return known.result == "view" or known.writes_variable


def _is_free(node: Node) -> bool:
    op = OPS[node.op]
    shares_memory = op.result != "new" and not op.writes_variable and op.name not in _COPYING_VIEWS
    return shares_memory or op.reads_shape_only or op.name in _FREE


def _total(specs: Sequence[TensorSpec]) -> int | None:
    sizes = [spec.nbytes for spec in specs]
    return None if None in sizes else sum(filter(None, sizes))
