"""A kernel: one node's code for one device, with the state that the node keeps there."""

from collections.abc import Sequence
from typing import Any

from workbench.devices.device import Device
from workbench.errors import UnimplementedError
from workbench.ir.dtypes import Array, DType
from workbench.ir.node import Node, TensorSpec
from workbench.ir.registry import Binding, Compute, lookup
from workbench.ops.scoped import into_field


class Kernel:
    __slots__ = ("device", "inputs", "node", "op", "state")

    def __init__(self, node: Node, inputs: Sequence[TensorSpec], device: Device) -> None:
        self.node, self.inputs, self.device = node, inputs, device
        self.op = lookup(node.op)
        self.state: Any = self.op.state and self.op.state(Binding(device.xp, node, inputs))

    @property
    def input_dtypes(self) -> tuple[DType, ...]:
        return tuple(spec.dtype for spec in self.inputs)

    @property
    def output_dtypes(self) -> tuple[DType, ...]:
        return tuple(spec.dtype for spec in self.node.outputs)

    def bind(self, operands: Sequence[Array] | None) -> Compute:
        """The function that a plan calls.

        Given the host inputs' values, it takes only the other inputs. With None, they are not
        known yet: it takes every input, and reads those on each call.
        """
        if self.op.writes_variable:
            self.state.activate = self.device.activate
        compute, attrs = self._plain(operands), self.node.attrs
        if "_scoped_allocator" in attrs:
            return into_field(self.node, compute, self.op.accepts_out and operands is not None)
        if (index := attrs.get("_in_place")) is not None:
            return lambda *inputs: compute(*inputs, out=inputs[index])
        return compute

    def _plain(self, operands: Sequence[Array] | None) -> Compute:
        if (factory := self.op.kernel) is None:
            raise UnimplementedError(f"{self.op.name} has no kernel")
        device = self.device
        at = Binding(device.xp, self.node, self.inputs, self.state)
        if operands is not None or not self.op.host_inputs:
            return factory(at, *operands or ())
        on_host = self.op.host_positions(len(self.inputs))

        def compute(*inputs: Any) -> Any:
            bound = factory(at, *[device.to_host(inputs[index]) for index in on_host])
            return bound(*[value for index, value in enumerate(inputs) if index not in on_host])

        return compute
