"""The kinds of device, and what each can do. The passes and the runtime ask here.

>>> from workbench.ir.device_names import DeviceInfo
>>> kind = kind_of(DeviceInfo("/device:GPU:0", emulated=True))
>>> kind.has_stream, kind.compiler
(True, 'llvm')
"""

from collections.abc import Callable
from typing import Literal, NamedTuple

from workbench.devices.cuda import CudaGpu
from workbench.devices.device import Device
from workbench.devices.emulated import EmulatedGpu
from workbench.ir.device_names import DeviceInfo
from workbench.ir.dtypes import ANY
from workbench.ir.node import Node
from workbench.ir.registry import OPS


class DeviceKind(NamedTuple):
    make: Callable[[DeviceInfo], Device]
    memory: str = "host"
    """Two devices with the same kind of memory copy to each other without the host."""
    missing_kernel: Callable[[Node], str | None] = lambda node: None
    """Why a node cannot run there, if it cannot."""
    compiler: Literal["llvm", "cuda"] | None = None
    """The JIT's back end. With None, no pass joins several of the device's ops into one."""
    replays: bool = False
    """Whether it can capture many launches, and replay them as one."""
    stages_copies: bool = False
    """Whether copies to and from the host go through pinned memory."""
    in_each_session: int = 0
    """For a kind that a user added, how many a new session gets."""

    @property
    def has_stream(self) -> bool:
        """Whether it is a `Gpu`, whose kernels are queued."""
        return self.memory != "host"


def missing_gpu_kernel(node: Node) -> str | None:
    dtype, supported = node.attrs.get("T"), OPS[node.op].gpu_types
    if supported and (dtype not in ANY or dtype in supported):
        return None
    return f"{node.op} has no GPU kernel" + (f" for {dtype}" if supported else "")


KINDS: dict[tuple[str, bool], DeviceKind] = {
    ("CPU", False): DeviceKind(Device, compiler="llvm"),
    ("GPU", True): DeviceKind(EmulatedGpu, "emulated", missing_gpu_kernel, "llvm", replays=True),
    ("GPU", False): DeviceKind(
        lambda info: CudaGpu(info, info.number),
        "cuda",
        missing_gpu_kernel,
        "cuda",
        replays=True,
        stages_copies=True,
    ),
}
"""By type, and whether it is emulated. `wb.register_device` adds to it."""


def kind_of(device: DeviceInfo) -> DeviceKind:
    return KINDS[device.type, device.emulated]


def make_device(info: DeviceInfo) -> Device:
    return kind_of(info).make(info)
