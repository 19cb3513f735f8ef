"""The threads that share a large loop. They live in machine code, and never take the GIL.

The caller offers its loop to some helpers, and starts on it at once. Everyone claims chunks from
one counter. In the end the caller withdraws the offers that nobody took up, so it never waits for
a thread that BLAS or another program kept from its core. Idle helpers sleep after some tens
of microseconds, so they keep nobody else from theirs. A second caller finds the pool busy and works
alone, as does the child of a fork.
"""

import ctypes
import os
import threading
from functools import cache
from pathlib import Path

from workbench.jit.llvm.machine import MachineCode, add_symbols

SOURCE = Path(__file__).with_suffix(".ll")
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
        serve = ctypes.CFUNCTYPE(None, ctypes.c_int64)(_code().address("serve"))
        while len(_helpers) < threads - 1:
            name = f"workbench loop helper {len(_helpers)}"
            _helpers.append(threading.Thread(None, serve, name, [len(_helpers)], daemon=True))
            _helpers[-1].start()


@cache
def _code() -> MachineCode:
    locks = {name: ctypes.cast(ctypes.pythonapi[name], ctypes.c_void_p) for name in _LOCK_FUNCTIONS}
    add_symbols({name: pointer.value or 0 for name, pointer in locks.items()})
    code = MachineCode(SOURCE.read_text(encoding="utf-8"))
    add_symbols({"workbench_parallel_for": code.address("parallel_for")})
    return code
