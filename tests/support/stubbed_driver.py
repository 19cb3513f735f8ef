"""Real CuPy on a machine with no GPU: two cards whose memory is the host's, and run no kernel.

CuPy's own code then checks arguments, promotes dtypes, makes views and manages its pools as it does
on a card. `stubbed_cupy` adds the values. Passing here never counts as a run on a GPU.

CuPy's modules call the driver through the C pointers that `runtime` and `driver` export, and look
those up when they are imported. So `install` must come first, and lasts as long as the process.
"""

import ctypes
import itertools
import os
import re
import sys
import threading
import time
from importlib import import_module
from pathlib import Path
from types import ModuleType

import numpy as np

FOLDER = Path(os.environ.get("WORKBENCH_CUPY", Path(sys.prefix, "cupy")))
"""Where `make test` installs CuPy. On the import path, every session would look for a card."""

_CARDS, _CARD_BYTES = 2, 2 << 30
_DEVICE_TO_HOST = 2
_C_TYPES = {
    "PyObject *": ctypes.py_object,
    "float": ctypes.c_float,
    "int": ctypes.c_int,
    "unsigned int": ctypes.c_uint,
    "cudaMemcpyKind": ctypes.c_int,
}
_LIBRARIES = (
    *(f"cupy_backends.cuda.libs.{name}" for name in ("cublas", "curand", "cusolver", "cusparse")),
    "cupy.cuda.thrust",
    "cupyx._cusolver",
)


class _Thread(threading.local):
    card = 0
    recorded = None
    """During a capture, what a launch of the graph will do."""
    in_cupy = False
    """Whether a call of `stubbed_cupy` is inside CuPy, where no kernel has left any values."""
    waited = False
    """Whether that call has waited for the card, to read what a kernel would have left."""
    used_library = False


thread = _Thread()
_handles = itertools.count(1000)
_memory, _events, _graphs = {}, {}, {}


def run(effect):
    """Do it now, or during a capture whenever the graph is launched."""
    if thread.recorded is None:
        effect()
    else:
        thread.recorded.append(effect)


def _allocate(size, *_):
    block = ctypes.create_string_buffer(size + 512)
    address = ctypes.addressof(block) + -ctypes.addressof(block) % 512
    _memory[address] = block
    return address


def _free(address, *_):
    _memory.pop(address, None)


def _copy(target, source, size, kind=None, *_):
    if kind == _DEVICE_TO_HOST and thread.in_cupy:
        thread.waited = True
        ctypes.memset(target, 0, size)  # as a count it finds nothing, and as a status it is success
    else:
        run(lambda: ctypes.memmove(target, source, size))


def _copy_from_peer(target, _, source, __, size, *___):
    _copy(target, source, size)


def _set(address, byte, size, *_):
    run(lambda: ctypes.memset(address, byte, size))


def _end_capture(*_):
    _graphs[handle := next(_handles)], thread.recorded = thread.recorded, None
    return handle


def _launch_graph(handle, *_):
    for effect in _graphs[handle]:
        effect()


def _attribute(which, *_):
    """The compute capability is 8.0. The other attributes that CuPy asks for are limits."""
    return {75: 8, 76: 0}.get(which, 1024)


_DRIVER = {
    **dict.fromkeys(["malloc", "hostAlloc"], _allocate),
    **dict.fromkeys(["free", "freeHost"], _free),
    **dict.fromkeys(["memcpy", "memcpyAsync"], _copy),
    **dict.fromkeys(["memcpyPeer", "memcpyPeerAsync"], _copy_from_peer),
    **dict.fromkeys(["memset", "memsetAsync"], _set),
    **dict.fromkeys(["runtimeGetVersion", "driverGetVersion"], lambda *_: 13000),
    "getVersion": lambda *_: (13, 0),  # NVRTC's
    "getDeviceCount": lambda *_: _CARDS,
    "getDeviceProperties": lambda *_: {"name": b"stubbed driver", "warpSize": 32},
    "getDevice": lambda *_: thread.card,
    "setDevice": lambda card, *_: setattr(thread, "card", card),
    "deviceGetAttribute": _attribute,
    "deviceCanAccessPeer": lambda *_: 0,
    "eventQuery": lambda *_: 0,
    "eventRecord": lambda event, *_: _events.update({event: time.perf_counter()}),
    "eventElapsedTime": lambda start, end, *_: (_events[end] - _events[start]) * 1000,
    "streamIsCapturing": lambda *_: thread.recorded is not None,
    "streamBeginCapture": lambda *_: setattr(thread, "recorded", []),
    "streamEndCapture": _end_capture,
    "graphInstantiate": lambda graph, *_: graph,
    "graphLaunch": _launch_graph,
}
"""Any other function does nothing, and gives a new handle."""
_KEPT = {"check_status", "get_build_version", "_getCUDAMajorVersion"}


def _replace_functions(module):
    api = ctypes.pythonapi
    name_of = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", api))
    point = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.py_object, ctypes.c_void_p)(
        ("PyCapsule_SetPointer", api)
    )
    for name, capsule in module.__pyx_capi__.items():
        signature = re.fullmatch(r"(.*?) ?\((.*)\)", name_of(capsule).decode())
        if signature is None or name in _KEPT:
            continue
        function = _DRIVER.get(name, lambda *_, **__: next(_handles))
        parameters = signature[2].replace(" __pyx_skip_dispatch", "").split(", ")
        types = [_C_TYPES.get(t, ctypes.c_size_t) for t in (signature[1], *parameters)]
        callback = ctypes.PYFUNCTYPE(*types)(function)
        api.Py_IncRef(ctypes.py_object(callback))  # the capsule has only its address
        point(capsule, callback)
        setattr(module, name, function)


class _Constant(int):
    """A library's name, which may be a constant or a function. That gives a handle or a size."""

    def __call__(self, *_):
        thread.used_library = True
        return 256


class _Library(ModuleType):
    """In place of the bindings to cuBLAS and the like, which do not load without those."""

    def __getattr__(self, name):
        if name.startswith("__"):
            raise AttributeError(name)
        if name.endswith("Error"):
            return RuntimeError
        if "version" in name.lower():
            return lambda *_: 13000
        setattr(self, name, constant := _Constant(next(_handles)))
        return constant


def install_driver():
    """As on a machine that has cards and their driver, and perhaps none of CUDA's libraries."""
    sys.path.insert(0, str(FOLDER))
    os.environ["CUPY_GPU_MEMORY_LIMIT"] = str(_CARD_BYTES)
    for name in ("runtime", "driver"):
        _replace_functions(import_module(f"cupy_backends.cuda.api.{name}"))


def install():
    """The driver, the compiler and the libraries. Gives CuPy."""
    install_driver()
    _replace_functions(import_module("cupy_backends.cuda.libs.nvrtc"))
    for path in _LIBRARIES:
        sys.modules[path] = _Library(path)
    cupy = import_module("cupy")
    for path in _LIBRARIES:
        package, _, name = path.rpartition(".")
        setattr(import_module(package), name, sys.modules[path])

    def compile_nothing(*_, name_expressions=None, **__):
        module = cupy.cuda.function.Module()
        module.load(b"")
        module._set_mapping({name: name for name in name_expressions or ()})
        return module

    def batched_qr(a, mode):
        factors = np.linalg.qr(np.zeros(a.shape, a.dtype), mode)
        return [cupy.empty(factor.shape, factor.dtype) for factor in factors]

    cupy.cuda.compiler._compile_module_with_cache = compile_nothing
    sys.modules["cupyx._cusolver"]._geqrf_orgqr_batched = batched_qr
    for letter in "sdcz":  # the one status that cuBLAS leaves in the host's memory
        setattr(cupy.cuda.cublas, f"{letter}getrsBatched", lambda *a: ctypes.memset(a[-2], 0, 4))
    return cupy
