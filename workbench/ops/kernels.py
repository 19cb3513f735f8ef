"""Simpler ways to write a kernel.

A kernel is a factory: it is given a node once, and returns the function that each step calls.
`per_call` and `checked` make one from a single function, and `widened` has it compute in a wider
dtype.

A graph may leave shapes, axes and sizes open until it runs, so a check is needed twice: on static
shapes when a node is made, and on arrays when it runs. It is written once, in the shape rule, which
`checked` runs again whenever the kernel meets new shapes.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import partial, wraps
from typing import Any, NoReturn

from workbench.ir.dtypes import Array, dtype_info
from workbench.ir.node import TensorSpec
from workbench.ir.registry import OPS, Binding, Compute, Site
from workbench.ir.shapes import Dims, Shape, compatible, merge


class _Running(Site):
    """A node with its inputs at hand. The executor adds its name and line to a failure."""

    operands: Mapping[int, Any]

    def value(self, index: int) -> Any:
        return self.operands.get(index)

    def fail(self, problem: str) -> NoReturn:
        raise ValueError(f"it {problem}")


def _merged(others: Sequence[Any], operands: Mapping[int, Any]) -> list[Any]:
    inputs = list(others)
    for position, operand in operands.items():
        inputs.insert(position, operand)
    return inputs


def checked(function: Compute) -> Callable[..., Compute]:
    """A kernel from `function(at, *inputs)`, whose inputs are known to fit the op's shape rule.

    It gets the host inputs as Python numbers and lists, and gives an array or a list of them.
    """

    def kernel(at: Binding, *host_arrays: Array) -> Compute:
        node, op = at.node, OPS[at.node.op]
        on_host = dict(zip(op.host_positions(len(at.inputs)), host_arrays, strict=True))
        operands = {position: array.tolist() for position, array in on_host.items()}
        accepted = None

        def compute(*arrays: Any) -> Any:
            nonlocal accepted
            if (shapes := [x.shape for x in arrays]) != accepted:
                specs = [TensorSpec(x.dtype, x.shape) for x in _merged(arrays, on_host)]
                site = _Running(node.op, node.name, node.data_inputs, specs, node.attrs, {})
                site.operands = operands
                op.infer(site)
                accepted = shapes
            result = function(at, *_merged(arrays, operands))
            if type(result) is list:
                return result[0] if len(result) == 1 else tuple(result)
            return result

        return compute

    return kernel


def of_rank(shape: Shape, rank: int, what: str) -> Dims:
    if shape is None:
        return (None,) * rank
    if len(shape) != rank:
        raise ValueError(f"{what} must have rank {rank}, not {len(shape)}")
    return shape


def agreed(shape: Shape, expected: Shape, what: str) -> Shape:
    """All that is known of a shape that has to be `expected`."""
    if not compatible(shape, expected):
        raise ValueError(f"{what} must have shape {expected}, not {shape}")
    return merge(shape, expected)


def per_call(function: Compute) -> Callable[..., Compute]:
    """A kernel with nothing to prepare: `function(at, *host inputs as lists, *other inputs)`."""
    return lambda at, *operands: partial(function, at, *[x.tolist() for x in operands])


def widened(factory: Callable[..., Compute]) -> Callable[..., Compute]:
    """Make a kernel of several steps compute in float32 where T is float16, and round once."""

    @wraps(factory)
    def kernel(at: Binding, *operands: Any) -> Compute:
        compute, narrow = factory(at, *operands), at.attrs["T"]
        if (wide := dtype_info(narrow).compute) == narrow:
            return compute

        def widening(*inputs: Any) -> Any:
            found = compute(*[x.astype(wide) if x.dtype == narrow else x for x in inputs])
            if not isinstance(found, tuple):
                return found.astype(at.dtype, copy=False)
            pairs = zip(found, at.node.outputs, strict=True)
            return tuple(part.astype(spec.dtype, copy=False) for part, spec in pairs)

        return widening

    return kernel
