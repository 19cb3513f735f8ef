"""A cluster's code, for people to read."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

from workbench.jit.cache import Shapes
from workbench.passes.lowering import Cluster

_Program = TypeVar("_Program")


@dataclass(frozen=True, repr=False)
class ClusterCode:
    """Each listing is made when it is first read. If there can be none, it says why."""

    name: str
    nodes: tuple[str, ...]
    """The user's nodes that it stands for."""
    shapes: Shapes | None
    """Of its inputs: as the graph declares them, or else as last compiled."""
    _cluster: Cluster
    _threads: int | None

    def __repr__(self) -> str:
        return f"<{self.name} of {len(self.nodes)} nodes, with .loops, .llvm, .assembly and .cuda>"

    @property
    def loops(self) -> str:
        return self._listings[0]

    @property
    def llvm(self) -> str:
        return self._listings[1] or self.loops

    @cached_property
    def assembly(self) -> str:
        from workbench.jit.llvm.machine import assembly

        return assembly(self._listings[1]) if self._listings[1] else self.loops

    @cached_property
    def cuda(self) -> str:
        """The module that a GPU compiles. It is written on any machine, wherever the cluster is."""
        from workbench.jit.cuda.render import render
        from workbench.jit.lower import lower_for_cuda

        program = self._lowered(lower_for_cuda)
        return program if isinstance(program, str) else render(program).source

    @cached_property
    def _listings(self) -> tuple[str, str]:
        from workbench.jit.listing import listing
        from workbench.jit.llvm.machine import vector_bytes
        from workbench.jit.llvm.pool import default_threads
        from workbench.jit.llvm.render import render
        from workbench.jit.lower import lower_cluster

        if isinstance(program := self._lowered(lower_cluster), str):
            return program, ""
        threads = self._threads or default_threads()
        return listing(program), render(program, vector_bytes(), threads).source

    def _lowered(self, lower: Callable[[Cluster, Shapes], _Program]) -> _Program | str:
        from workbench.jit.lazy import CannotCompile

        if self.shapes is None:
            return "Its code depends on its inputs' shapes. Run a step, then look again."
        try:
            return lower(self._cluster, self.shapes)
        except (CannotCompile, ValueError, IndexError) as obstacle:
            return f"It runs unfused: {obstacle}."
