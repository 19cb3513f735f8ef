"""Finding this machine's GPUs, and making a session's devices."""

import textwrap
from functools import cache
from typing import NamedTuple

from workbench.base.checks import check_count
from workbench.devices.cuda import run_small_kernel
from workbench.devices.device import Device
from workbench.devices.registry import KINDS, make_device
from workbench.errors import FailedPreconditionError
from workbench.ir.device_names import session_devices

MAX_DEVICES = 256
_LOCAL_TASK = "/job:localhost/replica:0/task:0"
_OLDEST_CUPY = 14  # before it, the value of a Python number could turn float32 into float64
_INSTALL = (
    "install the workbench's cuda12 extra, or cuda13 if nvidia-smi shows CUDA 13 or later. Either "
    "brings CuPy and CUDA's libraries."
)


class Gpus(NamedTuple):
    names: tuple[str, ...] = ()
    """The cards that have run a kernel. GPU:n is CUDA's card n."""
    problem: str | None = None
    """Why there is none, or why the next card is left out."""


@cache
def find_gpus() -> Gpus:
    try:
        import cupy

        release = int(cupy.__version__.partition(".")[0])
    except Exception as error:  # CuPy's packages share a folder, so removing one of two breaks both
        if isinstance(error, ModuleNotFoundError) and error.name == "cupy":
            return Gpus(problem=f"CuPy is not installed. With an NVIDIA card, {_INSTALL}")
        return Gpus(
            problem=f"CuPy is installed, but does not load ({_cause(error)}). Only one CuPy may be "
            f"installed: uninstall each that pip lists, and {_INSTALL}"
        )
    if release < _OLDEST_CUPY:
        return Gpus(
            problem=f"CuPy {cupy.__version__} is too old: the workbench needs {_OLDEST_CUPY} or "
            f"later. Uninstall it, and {_INSTALL}"
        )
    runtime = cupy.cuda.runtime
    try:
        cards = [runtime.getDeviceProperties(i) for i in range(runtime.getDeviceCount())]
    except RuntimeError as error:
        return Gpus(
            problem=f"CuPy cannot reach a GPU ({error}). Check the driver with nvidia-smi, and "
            "check CUDA_VISIBLE_DEVICES."
        )
    names = tuple(card["name"].decode() for card in cards)
    for number, name in enumerate(names):
        try:
            run_small_kernel(cupy, number)
        except Exception as error:  # the loader, the compiler and the driver each have their own
            return Gpus(
                names[:number],
                f"CUDA's card {number} ({name}) cannot run a kernel ({_cause(error)}). If a "
                f"library or header is missing, {_INSTALL} If the card is full or broken, leave it "
                "out of CUDA_VISIBLE_DEVICES. Then start Python again.",
            )
    return Gpus(names, None if names else "CUDA reports no GPU. Check CUDA_VISIBLE_DEVICES.")


def _cause(error: Exception) -> str:
    """On one line. A compiler's log can run to pages."""
    return textwrap.shorten(f"{type(error).__name__}: {error}", 600)


def make_devices(cpus: int, gpus: int | None, emulate: bool) -> list[Device]:
    """Those of a session in this process, which also gets the kinds that users have added."""
    names = name_devices(cpus, gpus, emulate, _LOCAL_TASK)
    for (name, emulated), kind in list(KINDS.items()):
        names += [
            (f"{_LOCAL_TASK}/device:{name}:{i}", emulated) for i in range(kind.in_each_session)
        ]
    return [make_device(info) for info in session_devices(names)]


def name_devices(
    cpus: int, gpus: int | None, emulate: bool, task: str, found: Gpus | None = None
) -> list[tuple[str, bool]]:
    """CPUs, then real GPUs, then emulated ones: each one's name, and whether it is emulated.

    `found` is for a task on another machine.
    """
    check_count("cpus", cpus, 1, MAX_DEVICES)
    if gpus is not None:
        check_count("gpus", gpus, 0, MAX_DEVICES)
    found = found or (Gpus() if gpus == 0 else find_gpus())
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
