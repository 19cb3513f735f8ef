"""One cluster's compiled code, by its inputs' shapes, and the decision to compile or not.

`CompiledCluster.run` looks for code that fits its arguments' shapes. On a miss it lowers the
cluster's function for those shapes, and has a back end compile that. It runs the nodes one by one
instead if there is no code for them, if the code doubts its result, or if the shapes keep changing.

The compiler is imported on first use, since LLVM alone takes a tenth of a second to load.
"""

import threading
from collections import deque
from collections.abc import Callable, Sequence
from time import perf_counter_ns as now
from typing import Any, NamedTuple, Protocol, TypeAlias

from numpy import asarray

from workbench.base.cache import BoundedCache
from workbench.ir.function import Function
from workbench.jit.activity import Activity, CompilationActivity, OptimizationRemark, broadcast

MAX_EXECUTABLES = 32
# A cluster is given up on after so many compilations, unless each has served so many runs.
_MEGAMORPHIC_COMPILES = 10
_MEGAMORPHIC_RUNS = 50

Shapes: TypeAlias = tuple[tuple[int, ...], ...]


class Executable(Protocol):
    workspace: int
    """The bytes that a run allocates besides its outputs."""

    def run(self, inputs: Sequence[Any]) -> list[Any] | None:
        """New arrays for the outputs. None means: run unfused."""


class Compilation(NamedTuple):
    start_ns: int
    end_ns: int
    reason: str


class CompiledCluster:
    """Its `run` is the kernel of a `_Cluster` node."""

    _on_host = True

    def __init__(self, cluster: Function, unfused: Callable[..., Any], threads: int | None) -> None:
        self.cluster, self.threads = cluster, threads
        self.compilations: deque[Compilation] = deque(maxlen=4)
        """The latest, for the traces of the steps that waited for them."""
        self.last_shapes: Shapes | None = None
        self.workspaces: dict[Shapes, int] = {}
        """Each compilation's, for traces, which may be read after its code is gone."""
        self._unfused, self._single = unfused, len(cluster.results) == 1
        self._executables: BoundedCache[Shapes, Executable | None] = BoundedCache(MAX_EXECUTABLES)
        self._runs = self._compiles = self._compile_us = 0
        self._megamorphic = False
        self._lock = threading.Lock()

    def run(self, *values: Any) -> Any:
        inputs = [asarray(value, None, "C") for value in values] if self._on_host else values
        shapes = tuple([array.shape for array in inputs])
        self._runs += 1
        executable = self._executables.get(shapes) or self._miss(shapes)
        outputs = None if executable is None else executable.run(inputs)
        if outputs is None:
            outputs = self._unfused(*inputs)
        return outputs[0] if self._single else tuple(outputs)

    def _miss(self, shapes: Shapes) -> Executable | None:
        """The code for these shapes, compiled if need be. None if the cluster runs unfused."""
        news: Activity | None = None
        with self._lock:
            if shapes not in self._executables and not self._megamorphic:
                self._executables[shapes], news = self._compile(shapes)
            executable = self._executables.get(shapes)
        if news is not None:
            broadcast(news)  # outside the lock, since a listener may run steps of its own
        return executable

    def _compile(self, shapes: Shapes) -> tuple[Executable | None, Activity | None]:
        name, compiles = self.cluster.name, self._compiles
        if compiles > _MEGAMORPHIC_COMPILES and self._runs < compiles * _MEGAMORPHIC_RUNS:
            self._megamorphic = True
            self._executables.clear()
            return None, OptimizationRemark(
                "MEGAMORPHIC_FUNCTION",
                f"{name} was compiled {compiles} times in {self._runs} runs, so it runs unfused "
                f"from now on. Last, {self._reason(shapes)}. Pad the inputs to a few fixed shapes.",
            )
        start = now()
        from workbench.jit.lazy import CannotCompile

        try:
            program = self._lower(shapes)
        except CannotCompile as obstacle:
            return None, OptimizationRemark("UNIMPLEMENTED_OPERATION", f"{name}: {obstacle}")
        except (ValueError, IndexError):
            return None, None  # the shapes do not fit: the unfused run will name the node
        executable = self._build(program)
        compilation = Compilation(start, now(), self._reason(shapes))
        self.compilations.append(compilation)
        microseconds = (compilation.end_ns - start) // 1000
        self._compiles, self._compile_us = compiles + 1, self._compile_us + microseconds
        self.last_shapes, self.workspaces[shapes] = shapes, executable.workspace
        return executable, CompilationActivity(
            name, self._compiles, microseconds, self._compile_us, False, compilation.reason
        )

    def _lower(self, shapes: Shapes) -> Any:
        from workbench.jit.tiling import CPU

        return CPU.lower(self.cluster, shapes)

    def _build(self, program: Any) -> Executable:
        from workbench.jit.llvm import executable

        return executable.Executable(program, self.threads)

    def _reason(self, shapes: Shapes) -> str:
        if self.last_shapes is None:
            return "first run"
        triples = zip(self.cluster.parameters, self.last_shapes, shapes, strict=True)
        return ", ".join(f"{x.name} changed from {a} to {b}" for x, a, b in triples if a != b)


class CudaCluster(CompiledCluster):
    """The same, for one card. Use it with that card and its stream current."""

    _on_host = False

    def __init__(self, cluster: Function, unfused: Callable[..., Any], xp: Any) -> None:
        super().__init__(cluster, unfused, None)
        self._xp = xp

    def _lower(self, shapes: Shapes) -> Any:
        from workbench.jit.cuda.fusion import CUDA

        return CUDA.lower(self.cluster, shapes)

    def _build(self, program: Any) -> Executable:
        from workbench.jit.cuda import executable

        return executable.Executable(program, self._xp)
