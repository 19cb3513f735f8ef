"""NVIDIA's compiler, which needs no card, and what its output says about each kernel.

It is the oldest release that the CUDA extras support. `make test` installs it beside the
environment's packages and not among them, where CuPy would prefer it to the machine's own.
"""

import ctypes
import functools
import re
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from tests.support.cuda_tools import joined, kernel_names, missing

_FOLDER = Path(sys.prefix, "nvrtc", "nvidia", "cuda_nvrtc", "lib")
_BATCH = 50  # NVRTC is slow to start
_MAX_SPILLED_BYTES = 32  # rows of float64 can need a few more registers than a full block has


class Compiled(NamedTuple):
    cubin: bytes
    ptx: str
    log: str

    def resources(self):
        """By kernel: its registers, and its bytes of stack and of spilled registers."""
        pattern = (
            r"entry function '(\w+)'.*?(\d+) bytes stack frame, (\d+) bytes spill stores"
            r".*?Used (\d+) registers"
        )
        return {
            name: {"registers": int(registers), "stack": int(stack), "spilled": int(spilled)}
            for name, stack, spilled, registers in re.findall(pattern, self.log, re.DOTALL)
        }


@functools.cache
def _library():
    if not _FOLDER.is_dir():
        missing("NVRTC is not installed; `make test` installs it on Linux for x86-64")
    (builtins,) = _FOLDER.glob("libnvrtc-builtins.so.*")
    ctypes.CDLL(str(builtins))  # NVRTC opens it by name, and its folder is on no search path
    return ctypes.CDLL(str(_FOLDER / "libnvrtc.so.12"))


def compile_cuda(source, options=(), arch="sm_80"):
    """Raises SyntaxError with the compiler's log. CuPy adds -ftz=true to any options."""
    flags = [flag.encode() for flag in (*options, "-ftz=true", f"-arch={arch}", "-Xptxas=-v")]
    # This release leaves its calling thread in the C locale, where open() reads only ASCII.
    with ThreadPoolExecutor(1) as spare:
        return spare.submit(_compile, _library(), source, flags).result()


def _compile(nvrtc, source, flags):
    program = ctypes.c_void_p()

    def output(name):
        getattr(nvrtc, f"nvrtcGet{name}Size")(program, ctypes.byref(size := ctypes.c_size_t()))
        getattr(nvrtc, f"nvrtcGet{name}")(program, data := ctypes.create_string_buffer(size.value))
        return data

    nvrtc.nvrtcCreateProgram(ctypes.byref(program), source.encode(), b"kernels.cu", 0, None, None)
    try:
        if nvrtc.nvrtcCompileProgram(program, len(flags), (ctypes.c_char_p * len(flags))(*flags)):
            raise SyntaxError(output("ProgramLog").value.decode()[:4000])
        texts = (output(name).value.decode() for name in ("PTX", "ProgramLog"))
        return Compiled(output("CUBIN").raw, *texts)
    finally:
        nvrtc.nvrtcDestroyProgram(ctypes.byref(program))


def check_cubins(sources, options):
    """Every kernel of every source must compile to machine code, and spill next to nothing."""
    sources = list(dict.fromkeys(sources))
    for start in range(0, len(sources), _BATCH):
        batch = sources[start : start + _BATCH]
        compiled = compile_cuda(joined(batch), options)
        resources = compiled.resources()
        assert compiled.cubin.startswith(b"\x7fELF")
        assert len(resources) == sum(len(kernel_names(source)) for source in batch)
        spills = {name: used["spilled"] for name, used in resources.items() if used["spilled"]}
        assert max(spills.values(), default=0) <= _MAX_SPILLED_BYTES, spills
