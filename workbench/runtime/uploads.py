"""A constant goes to a device once, however many nodes and plans read it."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any
from weakref import WeakValueDictionary

from workbench.devices.device import Device, Gpu
from workbench.ir.dtypes import Array
from workbench.ir.registry import Compute
from workbench.runtime.kernel import Kernel


@dataclass
class _Upload:
    value: Any
    sources: Sequence[Array]
    """Kept alive, because their ids are in the key."""


_ALIVE: WeakValueDictionary[Hashable, _Upload] = WeakValueDictionary()


class Uploads:
    """One partition's hold on its constants. Their memory is freed with the last hold."""

    def __init__(self, device: Device) -> None:
        self._device = device
        self._held: list[_Upload] = []

    def constant(self, value: Array) -> Any:
        if not isinstance(self._device, Gpu):
            return self._device.constant(value)
        return self._shared((), [value], partial(self._device.constant, value))

    def bound(self, kernel: Kernel, operands: Sequence[Array] | None) -> Compute:
        """A sparse matrix is a constant too, though it lives inside its product's kernel."""
        node, bind = kernel.node, partial(kernel.bind, operands)
        if (
            node.op != "SparseTensorDenseMatMul"
            or not operands
            or "_scoped_allocator" in node.attrs
        ):
            return bind()
        adjoints = node.attrs["adjoint_a"], node.attrs["adjoint_b"]
        compute: Compute = self._shared(adjoints, operands, bind)
        return compute

    def _shared(self, form: Hashable, sources: Sequence[Array], make: Callable[[], Any]) -> Any:
        key = (self._device, form, *map(id, sources))
        if (upload := _ALIVE.get(key)) is None:
            upload = _ALIVE[key] = _Upload(make(), sources)
        self._held.append(upload)
        return upload.value
