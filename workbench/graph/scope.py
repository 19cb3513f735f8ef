"""What the `with` blocks around a line say about the nodes that it makes.

The innermost block's `Scope` is in a context variable, so each thread and task has its own.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, NamedTuple

from workbench.ir.device_names import as_request, parse_device
from workbench.ir.node import check_name

if TYPE_CHECKING:
    from workbench.graph.graph import Graph


class Scope(NamedTuple):
    graph: "Graph | None" = None
    prefix: str = ""
    device: str = ""
    controls: "tuple[tuple[Graph, str], ...]" = ()
    outer: "Scope | None" = None


_OUTERMOST = Scope()
current_scope: ContextVar[Scope] = ContextVar("scope", default=_OUTERMOST)


@contextmanager
def changed_scope(**changes: Any) -> Iterator[None]:
    outer = current_scope.get()
    inner = outer._replace(**changes)
    try:
        current_scope.set(inner)
        yield
    except GeneratorExit:
        # An interrupt skipped this block's end, and it is being collected. A block around it may
        # have ended since, and that one's scope must not come back.
        if current_scope.get() is not inner:
            outer = current_scope.get()
        raise
    finally:
        current_scope.set(outer)


@contextmanager
def device(name: str | None) -> Iterator[None]:
    """Request a device for the nodes made in this block. None lifts an outer request.

    >>> with wb.Graph() as g, wb.device("gpu:0"):
    ...     _ = wb.constant(1, name="one")
    >>> g["one"].device
    '/device:GPU:0'
    """
    request, outer = as_request(name), parse_device(current_scope.get().device)
    if request.type and outer.type not in (None, request.type):
        outer = outer.on_any_device()  # the 1 of "gpu:1" does not count CPUs
    with changed_scope(device="" if name is None else str(outer.overridden_by(request))):
        yield


@contextmanager
def name_scope(name: str) -> Iterator[None]:
    """Put `name/` before the names of the nodes made in this block.

    >>> with wb.Graph(), wb.name_scope("layer"):
    ...     wb.constant(1, name="bias").name
    'layer/bias:0'
    """
    name = check_name(name).rstrip("/")
    with changed_scope(prefix=f"{current_scope.get().prefix}{name}/"):
        yield
