"""Ops whose shape rule also guards their kernel.

A graph may leave shapes, axes and sizes open until it runs. So that no check is written twice, an
op defined here runs its shape rule again whenever its kernel meets new shapes. The kernel is then
a plain function of inputs that are known to fit: `function(at, *inputs)`, with the host inputs as
Python numbers and lists. It gives an array, or a list of them.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NoReturn

from workbench.ir.dtypes import Array, DType
from workbench.ir.node import TensorSpec
from workbench.ir.registry import OPS, Binding, Compute, Site, define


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


def define_checked(
    name: str,
    summary: str,
    signature: str,
    infer: Callable[[Site], TensorSpec | tuple[TensorSpec, ...]],
    function: Compute,
    types: Mapping[str, frozenset[DType]],
    **options: Any,
) -> None:
    def kernel(at: Binding, *host_arrays: Array) -> Compute:
        node = at.node
        on_host = dict(zip(OPS[name].host_positions(len(at.inputs)), host_arrays, strict=True))
        operands = {position: array.tolist() for position, array in on_host.items()}
        accepted = None

        def compute(*arrays: Any) -> Any:
            nonlocal accepted
            if (shapes := [x.shape for x in arrays]) != accepted:
                specs = [TensorSpec(x.dtype, x.shape) for x in _merged(arrays, on_host)]
                site = _Running(name, node.name, node.data_inputs, specs, node.attrs, {})
                site.operands = operands
                infer(site)
                accepted = shapes
            result = function(at, *_merged(arrays, operands))
            if type(result) is list:
                return result[0] if len(result) == 1 else tuple(result)
            return result

        return compute

    define(name, summary, signature, infer, kernel, types, **options)
