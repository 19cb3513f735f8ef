"""Runs CUDA source on the host, compiled by g++, to check its indexing and arithmetic.

`Module` is like CuPy's RawModule, on NumPy arrays. A launch raises `Fault` for what a card
leaves undefined; cuda_host.cpp has the checks. The math functions are the C library's and denormals
are kept, so the last bits may differ from a card's. Passing here never counts as a run on a GPU.
"""

import ctypes
import functools
import math
import shutil
import subprocess
import tempfile
import threading
from ctypes import POINTER, c_int, c_size_t, c_uint, c_void_p
from pathlib import Path

import numpy as np

from tests.support import strict_cupy
from tests.support.cuda_tools import joined, kernel_names, missing

_HERE = Path(__file__)
_KERNEL_FLAGS = [
    "-fsanitize=thread,alignment,bounds,shift,signed-integer-overflow,integer-divide-by-zero",
    "--param=tsan-instrument-func-entry-exit=0",
    *("-nostdlib", "-ffp-contract=off", "-fno-strict-aliasing", "-fno-exceptions"),
    *("-Werror=return-type", "-Werror=narrowing", "-Wl,-Bsymbolic"),
    *("-include", _HERE.with_suffix(".h")),
]
_READS, _WRITES = -1, -2
_MAX_GRID, _MAX_BLOCK, _MAX_PARAMETER_BYTES = (2**31 - 1, 65535, 65535), (1024, 1024, 64), 4096

_lock = threading.RLock()  # the fibres are the process's
_compiled = {}  # by source, its kernels by name


class Fault(Exception):
    """On a card, this launch would fail, or give a result that cannot be relied on."""


class _Dim3(ctypes.Structure):
    _fields_ = [(name, c_uint) for name in "xyz"]


class _Region(ctypes.Structure):
    _fields_ = [(name, c_size_t) for name in ("start", "bytes", "itemsize", "writable", "history")]


class _Entry(ctypes.Structure):
    _fields_ = (
        ("call", c_void_p),
        ("kernel", c_void_p),
        ("count", c_int),
        ("kinds", POINTER(c_int)),
    )


def _build(source, flags, libraries=()):
    if not shutil.which("g++"):
        missing("running CUDA source on the host needs g++")
    with tempfile.TemporaryDirectory() as folder:
        # The loader knows a library by its path, so that must never come twice.
        path = Path(folder, f"{len(_compiled)}.so")
        command = ["g++", "-std=c++17", "-shared", "-fPIC", "-pipe", *flags, "-xc++", "-", "-xnone"]
        done = subprocess.run(
            [*command, *libraries, "-o", path], input=source, text=True, capture_output=True
        )
        if done.returncode:
            raise SyntaxError(done.stderr[:4000])
        return ctypes.CDLL(str(path), ctypes.RTLD_GLOBAL if not libraries else ctypes.RTLD_LOCAL)


@functools.cache
def _runtime():
    # A fortified longjmp refuses to change stacks.
    library = _build(_HERE.with_suffix(".cpp").read_text(), ["-O2", "-U_FORTIFY_SOURCE"])
    library.shim_launch.restype = ctypes.c_char_p
    return library


def prepare(sources):
    """Compile these in one call, for the modules that will be made of them."""
    with _lock:
        _runtime()
        sources = [source for source in dict.fromkeys(sources) if source not in _compiled]
        if not sources:
            return
        kernels = [(n, name) for n, source in enumerate(sources) for name in kernel_names(source)]
        entries = "".join(f"*out++ = shim::entry(unit{n}::{name});\n" for n, name in kernels)
        lister = f'extern "C" UNCHECKED void shim_entries(shim::Entry *out) {{\n{entries}}}\n'
        library = _build(joined(sources) + lister, _KERNEL_FLAGS, ["-lm", "-lc", "-lgcc"])
        library.shim_entries(table := (_Entry * len(kernels))())
        _compiled.update({source: {} for source in sources})
        for (n, name), entry in zip(kernels, table, strict=True):
            _compiled[sources[n]][name] = Kernel(name, entry, library)


class Module:
    def __init__(self, source):
        prepare([source])
        self._kernels = _compiled[source]

    def get_function(self, name):
        return self._kernels[name]


class Kernel:
    def __init__(self, name, entry, library):
        self.name, self._entry, self._kinds = name, entry, entry.kinds[: entry.count]
        self._statics = (c_size_t * 2).in_dll(library, "shim_shared")
        self.writes = tuple(kind == _WRITES for kind in self._kinds)
        """For each parameter, whether it is a pointer to something that is not const."""

    def __call__(self, grid, block, args, first_block=0):
        """As in CuPy, an array is passed as its first element's address, whatever its strides."""
        grid, block = _dimensions(grid, _MAX_GRID), _dimensions(block, _MAX_BLOCK)
        if math.prod(block) > _MAX_BLOCK[0]:
            raise Fault(f"a block of {block} has too many threads")
        if len(args) != len(self._kinds):
            raise Fault(f"{self.name} takes {len(self._kinds)} arguments, and got {len(args)}")
        values = [_argument(x, kind) for x, kind in zip(args, self._kinds, strict=True)]
        if sum(value.nbytes for value in values) > _MAX_PARAMETER_BYTES:
            raise Fault(f"the parameters of {self.name} take over {_MAX_PARAMETER_BYTES} bytes")
        pairs = zip(args, self._kinds, strict=True)
        regions = [_region(x, kind == _WRITES) for x, kind in pairs if kind < 0]
        regions.sort(key=lambda region: -region.writable)
        with _lock:
            problem = _runtime().shim_launch(
                c_void_p(self._entry.call),
                c_void_p(self._entry.kernel),
                (c_void_p * len(values))(*[value.ctypes.data for value in values]),
                _Dim3(*grid),
                _Dim3(*block),
                c_uint(first_block),
                (_Region * len(regions))(*regions),
                len(regions),
                self._statics,
            )
        if problem:
            raise Fault(f"{self.name}: {problem.decode()}")


def _dimensions(sizes, limits):
    sizes = (*sizes, 1, 1)[:3]
    if not all(0 < size <= limit for size, limit in zip(sizes, limits, strict=True)):
        raise Fault(f"a launch's sizes {sizes} must be from 1 to {limits}")
    return sizes


def _argument(value, kind):
    if isinstance(value, np.ndarray) != (kind < 0):
        raise Fault("an array must be passed for a pointer, and for nothing else")
    if kind < 0:
        return np.array(value.ctypes.data, np.uintp)
    if (packed := np.array(value)).nbytes != kind:
        raise Fault(f"a {packed.dtype} was passed for a parameter of {kind} bytes")
    return packed


def _region(array, writable):
    start, end = np.lib.array_utils.byte_bounds(array)
    return _Region(start, end - start, array.itemsize, writable)


class RawModule:
    """The stand-in's `cupy.RawModule`: launches are queued on its current stream."""

    def __init__(self, *, code, options=()):
        if not isinstance(options, tuple):
            raise TypeError("Argument 'options' has incorrect type (expected tuple)")
        self.code, self.options = code, options

    def compile(self):
        prepare([self.code])

    def get_function(self, name):
        return functools.partial(_queue, Module(self.code).get_function(name))


def _queue(kernel, grid, block, args):
    if not all(isinstance(x, tuple) for x in (grid, block, args)):
        raise TypeError("grid, block and args must be tuples")
    if any(isinstance(x, np.ndarray) for x in args):
        raise TypeError("You are trying to pass a numpy.ndarray as a kernel parameter")
    arrays = [x for x in args if isinstance(x, strict_cupy.ndarray)]
    written = [x for x, writes in zip(args, kernel.writes, strict=True) if writes]
    values = [x._data if isinstance(x, strict_cupy.ndarray) else x for x in args]
    strict_cupy.queue(lambda: kernel(grid, block, values), reads=arrays, writes=written)
