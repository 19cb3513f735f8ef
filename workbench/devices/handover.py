"""Arrays that pass between the caller and a GPU without leaving that GPU's memory."""

from collections.abc import Iterable
from typing import Any, NamedTuple, NoReturn

import numpy as np

from workbench.devices.device import Device, Gpu
from workbench.devices.emulated import DeviceArray, EmulatedGpu
from workbench.ir.device_names import DeviceInfo
from workbench.ir.dtypes import Array, DType

Card = tuple[str, int, bool]
"""A device's type and number, and whether it is emulated."""
_DLPACK_CUDA = (2, 13)  # device memory, and managed memory


class EmulatedArray:
    """A result in an emulated GPU's memory. Like a CuPy array, it can be fed, or read by `get`."""

    def __init__(self, memory: Any, device: DeviceInfo) -> None:
        self._memory, self._device = np.asarray(memory), device
        self.shape, self.dtype, self.nbytes = memory.shape, memory.dtype, memory.nbytes

    def get(self) -> Array:
        """A copy in host memory."""
        return np.array(self._memory)

    def __getitem__(self, key: Any) -> "EmulatedArray":
        return EmulatedArray(self._memory[key], self._device)

    def __array__(self, *arguments: Any, **options: Any) -> NoReturn:
        raise TypeError("The host cannot read device memory. Copy it back with .get()")

    def __repr__(self) -> str:
        return f"<{self.dtype} {self.shape} on {self._device.label}>"


class Borrowed(NamedTuple):
    """The caller's array, as its GPU's kernels take it. A step only reads it."""

    array: Any
    dtype: DType
    shape: tuple[int, ...]
    nbytes: int


def card_of(value: Any) -> Card | None:
    """The device that holds `value`. None for the host."""
    if isinstance(value, np.ndarray):
        return None
    if isinstance(value, EmulatedArray):
        return value._device.type, value._device.number, True
    if hasattr(value, "__dlpack_device__"):
        kind, number = value.__dlpack_device__()
        if kind in _DLPACK_CUDA:
            return "GPU", number, False
    return None


def on_host(value: Any) -> Any:
    """For a session that does not have the GPU which `value` may be on."""
    if card_of(value) is None:
        return value
    if hasattr(value, "get"):  # CuPy
        return value.get()
    if hasattr(value, "__array__"):
        try:
            return np.asarray(value)  # JAX and TensorFlow copy it
        except TypeError:
            if hasattr(value, "cpu"):  # PyTorch has to be asked
                return np.asarray(value.cpu())
    try:
        return np.from_dlpack(value, device="cpu")
    except TypeError as error:  # before DLPack 1.0, there was no asking for a copy
        raise TypeError(f"its library does not copy it ({error}). Feed a NumPy array.") from error


def borrow(value: Any, gpu: Gpu) -> Borrowed:
    """Call `follow_the_caller` afterwards: whatever fills `value` may still be running."""
    if isinstance(value, EmulatedArray):
        return Borrowed(DeviceArray(value._memory), value.dtype, value.shape, value.nbytes)
    if not isinstance(value, gpu.xp.ndarray):
        if hasattr(value, "resolve_neg"):  # PyTorch may keep a sign as a flag, which DLPack drops
            value = value.resolve_neg()
        with gpu.xp.cuda.Device(gpu.info.number):
            value = gpu.xp.from_dlpack(value)  # it orders the caller's stream after the owner's
    return Borrowed(value, value.dtype, value.shape, value.nbytes)


def follow_the_caller(gpus: Iterable[Gpu]) -> None:
    """Hold back each GPU's kernels until the work on this thread's current stream is done.

    That work may write a feed. It may also read an earlier result that the caller has dropped,
    whose memory CuPy's pool has already given back to our stream.
    """
    for gpu in gpus:
        if not gpu.info.emulated:
            with gpu.xp.cuda.Device(gpu.info.number):
                gpu.compute.wait_event(gpu.xp.cuda.get_current_stream().record())


def hand_over(value: Any, source: Device | None, destination: Device | None) -> Any:
    """What arrives by an edge that makes no copy: a feed on its GPU, or a finished result."""
    if isinstance(destination, Gpu):
        return value.array
    return EmulatedArray(value.memory, source.info) if isinstance(source, EmulatedGpu) else value
