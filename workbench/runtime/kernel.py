"""A kernel: one node's code for one device, with the state that the node keeps there.

An op is defined once, for any array module. Binding gives it the device's module, NumPy or CuPy,
and the node's attrs, and gets back a plain function from arrays to arrays. For a MatMul on a CPU
that is `np.ndarray.dot` itself, so a step spends no time in our own code on it.
"""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any
from weakref import WeakValueDictionary

from workbench.devices.device import Device, Gpu
from workbench.errors import UnimplementedError
from workbench.ir.dtypes import Array
from workbench.ir.node import Node, TensorSpec
from workbench.ir.registry import Binding, Compute, lookup
from workbench.ops.scoped import into_field


class Kernel:
    __slots__ = ("device", "inputs", "node", "op", "state")

    def __init__(self, node: Node, inputs: Sequence[TensorSpec], device: Device) -> None:
        self.node, self.inputs, self.device = node, inputs, device
        self.op = lookup(node.op)
        self.state: Any = self.op.state and self.op.state(Binding(device.xp, node, inputs))

    def bind(self, operands: Sequence[Array] | None) -> Compute:
        """The function that a plan calls.

        Given the host inputs' values, it takes only the other inputs. With None, they are not
        known yet: it takes every input, and reads those on each call.
        """
        if self.op.writes_variable:
            self.state.activate = self.device.activate
        compute, attrs = self.device.adapt(self.node, self._plain(operands)), self.node.attrs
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


@dataclass
class _Upload:
    value: Any
    sources: Sequence[Array]
    """Kept alive, because their ids are in the key."""


_ALIVE: WeakValueDictionary[Hashable, _Upload] = WeakValueDictionary()


class Uploads:
    """One program's hold on its constants. Each goes to a device once, however many plans read it.

    Its memory is freed with the last hold.
    """

    def __init__(self, device: Device) -> None:
        self._device = device
        self._held: list[_Upload] = []

    def constant(self, value: Array) -> Any:
        if not isinstance(self._device, Gpu):
            return self._device.constant(value)
        return self._shared((), [value], partial(self._device.constant, value))

    def bind(self, kernel: Kernel, operands: Sequence[Array] | None) -> Compute:
        """A sparse matrix is a constant too, though it lives inside its product's kernel."""
        attrs, form = kernel.node.attrs, kernel.op.uploads_operands
        if form is None or not operands or "_scoped_allocator" in attrs or kernel.device.adapts:
            return kernel.bind(operands)
        key = (kernel.op.name, *(attrs[name] for name in form))
        compute: Compute = self._shared(key, operands, partial(kernel.bind, operands))
        return compute

    def _shared(self, form: Hashable, sources: Sequence[Array], make: Callable[[], Any]) -> Any:
        key = (self._device, form, *map(id, sources))
        if (upload := _ALIVE.get(key)) is None:
            upload = _ALIVE[key] = _Upload(make(), sources)
        self._held.append(upload)
        return upload.value
