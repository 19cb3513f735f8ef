"""Writes, and the views that they must show in.

Nodes never change, so a write makes a node for the new value and points the handle at it. Handles
that NumPy would give one memory share a `Memory`, and each knows its path of views from there. A
write goes back up the writer's path, and then down the path of every other handle still alive.
"""

import weakref
from collections.abc import Callable, Container, Sequence
from functools import partial
from typing import Any, NamedTuple

from workbench.errors import InvalidArgumentError, UnimplementedError
from workbench.graph.emit import emit
from workbench.graph.tensor import Tensor
from workbench.ir.node import producer


class View(NamedTuple):
    look: Callable[[Tensor], Tensor]
    write_back: Callable[[Tensor, Tensor], Tensor] | None
    """From the old base and the view's new value, the new base. None if it cannot be written."""
    key: Any = None
    """The subscript, for a slice."""
    is_certain: Callable[[], bool] = lambda: True
    """Whether NumPy is sure to make a view, and not a copy."""


class Memory:
    def __init__(self, owner: Tensor) -> None:
        self.value = owner._alias()
        self.handles = weakref.WeakValueDictionary({id(owner): owner})


def as_view(base: Tensor, view: View) -> Tensor:
    seen = view.look(base)
    if seen is base:
        return base
    seen = seen._alias()
    if base._spec.shape == () and not base._path:  # a NumPy scalar has no views
        return seen
    memory = base._memory = base._memory or Memory(base)
    seen._memory, seen._path = memory, (*base._path, view)
    memory.handles[id(seen)] = seen
    return seen


def with_own_node(result: Any, arguments: Sequence[Any], made: Container[str]) -> Any:
    """A call that had nothing to do, such as `x.copy()`, still gives a tensor of its own.

    Otherwise feeding it would feed `x`, and its gradient would be x's.
    """
    if type(result) is tuple:
        return tuple(with_own_node(each, arguments, made) for each in result)
    if type(result) is not Tensor or producer(result._output) in made:
        return result
    if result._path or any(result is argument for argument in arguments):
        return as_view(result, View(partial(emit, "Identity"), lambda _, new: new))
    return emit("Identity", result)


def is_shared(tensor: Tensor) -> bool:
    return tensor._memory is not None and len(tensor._memory.handles) > 1


def refuse_variable(target: Tensor) -> None:
    owner = target._memory.value if target._memory else target
    if owner._is_variable:
        raise InvalidArgumentError(
            f"Only wb.assign changes the variable {owner.name!r}, not += or a subscript. "
            "Write wb.assign(v, v + x)."
        )


def write(target: Tensor, value: Tensor) -> None:
    """`target[...] = value`, for a value of the same dtype and shape."""
    refuse_variable(target)
    if not is_shared(target):
        target._memory, target._path = None, ()
        _point(target, value)
        return
    memory: Memory = target._memory
    bases = _walk(memory.value, target._path, target)
    for view, base in zip(reversed(target._path), reversed(bases[:-1]), strict=True):
        if view.write_back is None:
            raise InvalidArgumentError(f"{target.name!r} is a read-only view. Write to a .copy().")
        value = view.write_back(base, value)
    # Every node is made before any handle moves, so that a failure changes nothing.
    moves = [(each, _walk(value, each._path, target)[-1]) for each in memory.handles.values()]
    memory.value = value._alias()
    for handle, new in moves:
        _point(handle, new)


def _walk(value: Tensor, path: tuple[View, ...], target: Tensor) -> list[Tensor]:
    values = [value]
    for view in path:
        if not view.is_certain():
            raise UnimplementedError(
                f"The write to {target.name!r} may or may not show in an array that was reshaped "
                "from the same one: in NumPy, that depends on the memory's layout. Take a .copy()."
            )
        values.append(view.look(values[-1]))
    return values


def _point(handle: Tensor, value: Tensor) -> None:
    graph = handle.graph
    handle._fed_as = handle._as_first_fed()
    handle._output, handle._id = value._edge, value._id
    graph.store.edits += 1  # sessions find their plans by handle
