"""Finding this machine's GPUs, and making a session's devices."""

import operator
from functools import cache
from typing import NamedTuple

from workbench.devices.cuda import CudaGpu
from workbench.devices.device import Device
from workbench.devices.emulated import EmulatedGpu
from workbench.errors import FailedPreconditionError, InvalidArgumentError
from workbench.graph.device_names import DeviceInfo, session_devices

MAX_DEVICES = 256
_LOCAL_TASK = "/job:localhost/replica:0/task:0"


class Gpus(NamedTuple):
    names: tuple[str, ...] = ()
    problem: str | None = None
    """Why there is none."""


@cache
def find_gpus() -> Gpus:
    try:
        from cupy import cuda
    except ImportError as error:
        if isinstance(error, ModuleNotFoundError) and error.name == "cupy":
            return Gpus(
                problem="CuPy is not installed. With an NVIDIA card, install the workbench's "
                "cuda12 or cuda13 extra, to match the CUDA version that nvidia-smi shows."
            )
        return Gpus(problem=f"CuPy is installed, but does not load: {str(error).strip()}")
    runtime = cuda.runtime
    try:
        cards = [runtime.getDeviceProperties(i) for i in range(runtime.getDeviceCount())]
    except RuntimeError as error:
        return Gpus(
            problem=f"CuPy cannot reach a GPU ({error}). Check the driver with nvidia-smi, and "
            "check CUDA_VISIBLE_DEVICES."
        )
    names = tuple(card["name"].decode() for card in cards)
    return Gpus(names, None if names else "CUDA reports no GPU. Check CUDA_VISIBLE_DEVICES.")


def make_devices(
    cpus: int, gpus: int | None, emulate: bool, task: str = _LOCAL_TASK
) -> list[Device]:
    """This machine's devices, named as those of `task`."""
    found = Gpus() if gpus == 0 else find_gpus()
    names = session_devices(name_devices(cpus, gpus, emulate, task, found))
    return [make_device(info) for info in names]


def name_devices(
    cpus: int, gpus: int | None, emulate: bool, task: str, found: Gpus
) -> list[tuple[str, bool]]:
    """CPUs, then real GPUs, then emulated ones: each one's name, and whether it is emulated."""
    check_count("cpus", cpus, 1)
    if gpus is not None:
        check_count("gpus", gpus, 0)
    real = len(found.names[:gpus])
    wanted = max(real, gpus or 0, bool(emulate))
    if wanted > real and not emulate:
        machine = "this machine" if task == _LOCAL_TASK else task
        raise FailedPreconditionError(
            f"The session asks for {gpus} GPU(s), and {machine} has {real}. "
            f"{found.problem or ''} With emulate=True, emulated ones make up the difference."
        )
    return [
        *((f"{task}/device:CPU:{i}", False) for i in range(cpus)),
        *((f"{task}/device:GPU:{i}", i >= real) for i in range(wanted)),
    ]


def make_device(info: DeviceInfo) -> Device:
    if info.type == "CPU":
        return Device(info)
    return EmulatedGpu(info) if info.emulated else CudaGpu(info, info.number)


def check_count(name: str, count: int, least: int, most: int = MAX_DEVICES) -> None:
    if not hasattr(count, "__index__") or not least <= operator.index(count) <= most:
        raise InvalidArgumentError(
            f"{name} must be a whole number from {least} to {most:,}, not {count!r}."
        )
