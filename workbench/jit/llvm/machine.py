"""Machine code in this process, and the threads that run it. Only this module calls llvmlite.

The threads that share a large loop live in machine code, from pool.ll, and never take the GIL.
The caller offers its loop to some helpers, and starts on it at once. Everyone claims chunks from
one counter. In the end the caller withdraws the offers that nobody took up, so it never waits for
a thread that BLAS or another program kept from its core. Idle helpers sleep after some tens
of microseconds, so they keep nobody else from theirs. A second caller finds the pool busy and works
alone, as does the child of a fork.
"""

import ctypes
import os
import threading
import weakref
from functools import cache
from pathlib import Path
from typing import Any

import llvmlite.binding as llvm


@cache
def _host() -> tuple[Any, str, str]:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    target = llvm.Target.from_triple(llvm.get_process_triple())
    return target, llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()


def vector_bytes() -> int:
    """The width of this CPU's vector registers."""
    features = _host()[2].split(",")
    return 64 if "+avx512f" in features else 32 if "+avx2" in features else 16


def _target_machine() -> Any:
    target, cpu, features = _host()
    return target.create_target_machine(cpu, features, opt=1, jit=True)


@cache
def _compiler() -> Any:
    """A target machine builds a megabyte of tables for its first function, so one compiles all."""
    return _target_machine()


def _parse(source: str, context: Any) -> Any:
    module = llvm.parse_assembly(source, context)
    module.triple, module.data_layout = llvm.get_process_triple(), str(_compiler().target_data)
    module.verify()
    return module


def assembly(source: str) -> str:
    with llvm.create_context() as context, _parse(source, context) as module:
        return str(_compiler().emit_assembly(module))


class MachineCode:
    """Compiled functions. Their memory is freed with this object."""

    def __init__(self, source: str) -> None:
        # A context never frees its constants and types, so each module gets one of its own.
        with llvm.create_context() as context, _parse(source, context) as module:
            code = llvm.ObjectFileRef.from_data(_compiler().emit_object(module))
        # The engine only links the code. It has to own a module and a machine all the same.
        context = llvm.create_context()
        self._engine = llvm.create_mcjit_compiler(_parse("", context), _target_machine())
        self._engine.add_object_file(code)
        self._engine.finalize_object()
        # Not at exit, when daemon threads may still be inside the code.
        weakref.finalize(self, _free, self._engine, context).atexit = False

    def address(self, name: str) -> int:
        return int(self._engine.get_function_address(name))


def _free(engine: Any, context: Any) -> None:
    engine.close()
    context.close()


# The pool of threads.

POOL_SOURCE = Path(__file__).with_name("pool.ll")
MAX_THREADS = 256  # the length of @helpers in pool.ll

_LOCK_FUNCTIONS = ("PyThread_allocate_lock", "PyThread_acquire_lock", "PyThread_release_lock")
_helpers: list[threading.Thread] = []
_starting = threading.Lock()


def default_threads() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(cores or 1, MAX_THREADS)


def start_pool(threads: int) -> None:
    """Make sure that `threads` can share a loop. The process's sessions share the helpers."""
    with _starting:
        serve = ctypes.CFUNCTYPE(None, ctypes.c_int64)(_pool_code().address("serve"))
        while len(_helpers) < threads - 1:
            name = f"workbench loop helper {len(_helpers)}"
            _helpers.append(threading.Thread(None, serve, name, [len(_helpers)], daemon=True))
            _helpers[-1].start()


@cache
def _pool_code() -> MachineCode:
    for name in _LOCK_FUNCTIONS:
        llvm.add_symbol(name, ctypes.cast(ctypes.pythonapi[name], ctypes.c_void_p).value)
    code = MachineCode(POOL_SOURCE.read_text(encoding="utf-8"))
    llvm.add_symbol("workbench_parallel_for", code.address("parallel_for"))
    return code
