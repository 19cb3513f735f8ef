"""Finding this machine's GPUs, and making a session's devices."""

import operator
from functools import cache
from typing import NamedTuple

from workbench.devices.cuda import CudaGpu
from workbench.devices.device import Device
from workbench.devices.emulated import EmulatedGpu
from workbench.errors import FailedPreconditionError, InvalidArgumentError
from workbench.graph.device_names import DeviceInfo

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


def make_devices(cpus: int, gpus: int | None, emulate: bool) -> list[Device]:
    """CPUs, then real GPUs, then emulated ones."""
    check_count("cpus", cpus, 1)
    if gpus is not None:
        check_count("gpus", gpus, 0)
    found = Gpus() if gpus == 0 else find_gpus()
    real = len(found.names[:gpus])
    wanted = max(real, gpus or 0, bool(emulate))
    if wanted > real and not emulate:
        raise FailedPreconditionError(
            f"The session asks for {gpus} GPU(s), and this machine has {real}. "
            f"{found.problem or ''} With emulate=True, emulated ones make up the difference."
        )
    return [
        *(Device(_info("CPU", i)) for i in range(cpus)),
        *(CudaGpu(_info("GPU", i), i) for i in range(real)),
        *(EmulatedGpu(_info("GPU", i, emulated=True)) for i in range(real, wanted)),
    ]


def check_count(name: str, count: int, least: int, most: int = MAX_DEVICES) -> None:
    if not hasattr(count, "__index__") or not least <= operator.index(count) <= most:
        raise InvalidArgumentError(
            f"{name} must be a whole number from {least} to {most:,}, not {count!r}."
        )


def _info(kind: str, number: int, emulated: bool = False) -> DeviceInfo:
    return DeviceInfo(f"{_LOCAL_TASK}/device:{kind}:{number}", emulated)
