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
from workbench.graph.tensor import Tensor, alias, array_state, edge_of, peek_spec, point_at
from workbench.ir.node import producer
from workbench.ir.registry import traits
from workbench.ops.variables import HANDLE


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
        self.value = alias(owner)
        self.handles = weakref.WeakValueDictionary({id(owner): owner})


def is_variable(tensor: Tensor) -> bool:
    """Whether it is a variable's value. A resource variable's tensor is only a handle."""
    return traits(tensor.node.op).is_variable and tensor.node.op != HANDLE


def is_scalar(tensor: Tensor) -> bool:
    """Whether it stands for a NumPy scalar, which has no memory to view or to write to."""
    return peek_spec(tensor).shape == () and not array_state(tensor).path


def snapshot(tensor: Tensor) -> Any:
    """A handle that no later write reaches, not even one to the variable that `tensor` is."""
    return emit("Identity", tensor) if is_variable(tensor) else alias(tensor)


def as_view(base: Tensor, view: View) -> Tensor:
    seen = view.look(base)
    if seen is base:
        return base
    seen = alias(seen)
    if not is_scalar(base):
        theirs, own = array_state(base), array_state(seen)
        own.memory = theirs.memory = theirs.memory or Memory(base)
        own.path = (*theirs.path, view)
        own.memory.handles[id(seen)] = seen
    return seen


def with_own_node(result: Any, arguments: Sequence[Any], made: Container[str]) -> Any:
    """A call that had nothing to do, such as `x.copy()`, still gives a tensor of its own.

    Otherwise feeding it would feed `x`, and its gradient would be x's.
    """
    if type(result) is tuple:
        return tuple(with_own_node(each, arguments, made) for each in result)
    if type(result) is not Tensor or producer(edge_of(result)) in made:
        return result
    if array_state(result).path or any(result is argument for argument in arguments):
        return as_view(result, View(partial(emit, "Identity"), lambda _, new: new))
    return emit("Identity", result)


def is_shared(tensor: Tensor) -> bool:
    return (memory := array_state(tensor).memory) is not None and len(memory.handles) > 1


def refuse_variable(target: Tensor) -> None:
    memory = array_state(target).memory
    if is_variable(owner := memory.value if memory else target):
        raise InvalidArgumentError(
            f"Only wb.assign changes the variable {owner.name!r}, not += or a subscript. "
            "Write wb.assign(v, v + x)."
        )


def write(target: Tensor, value: Tensor) -> None:
    """`target[...] = value`, for a value of the same dtype and shape."""
    refuse_variable(target)
    state = array_state(target)
    if not is_shared(target):
        state.memory, state.path = None, ()
        point_at(target, value)
        return
    memory: Memory = state.memory
    bases = _walk(memory.value, state.path, target)
    for view, base in zip(reversed(state.path), reversed(bases[:-1]), strict=True):
        if view.write_back is None:
            raise InvalidArgumentError(f"{target.name!r} is a read-only view. Write to a .copy().")
        value = view.write_back(base, value)
    # Every node is made before any handle moves, so that a failure changes nothing.
    moves = [(x, _walk(value, array_state(x).path, target)[-1]) for x in memory.handles.values()]
    memory.value = alias(value)
    for handle, new in moves:
        point_at(handle, new)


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
