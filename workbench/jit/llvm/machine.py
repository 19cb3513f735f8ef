"""Turning IR into machine code in this process. This is the only module that calls llvmlite."""

import weakref
from collections.abc import Mapping
from functools import cache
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


def add_symbols(addresses: Mapping[str, int]) -> None:
    for name, address in addresses.items():
        llvm.add_symbol(name, address)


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
