"""The tricks by which a tensor passes for a NumPy array, in code that was written for arrays.

NumPy's protocols turn most calls into nodes (see `frontend.numpy_layer`). What they leave out is
gathered here, and none of it is needed to understand a graph:

1. A tensor remembers what NumPy would know of the array that it stands for: `ArrayState`.
2. While `capture` runs a function, `isinstance` takes a tensor for an array or a number, and a
   size that is unknown is refused, where the code would take None for a number.
3. `array += tensor` reads its caller's bytecode, to see that binding the name anew is enough.
4. As a last resort, `np.zeros` and its kin are swapped for functions that make tensors. `capture`
   then calls the user's function again.
"""

import dis
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache, wraps
from itertools import chain, islice
from typing import Any

import numpy as np

from workbench.errors import InvalidArgumentError
from workbench.graph.graph import Graph
from workbench.graph.scope import current_scope
from workbench.ir.dtypes import ANY

capturing: ContextVar[bool] = ContextVar("capturing", default=False)
"""Set while `capture` runs a function, which takes its tensors for NumPy's arrays."""

_PADDING = ("CACHE", "EXTENDED_ARG")
_MAKERS = ("zeros", "ones", "empty", "full", "eye", "identity", "zeros_like", "ones_like")
_CONVERTERS = ("array", "asarray", "asanyarray", "ascontiguousarray")
_LIBRARIES = ("numpy", "scipy", "workbench")
_swapping = threading.RLock()


class NoValueError(InvalidArgumentError, TypeError):
    """Python asked a tensor for a value. A TypeError too, as Python's protocols expect."""

    wanted: type = bool
    """What was asked for, which tells `capture` what to try next."""

    def wanting(self, wanted: type) -> "NoValueError":
        self.wanted = wanted
        return self


@dataclass(slots=True)
class ArrayState:
    is_number: bool = False
    """Whether it stands for a Python float that a captured function was given."""
    is_row_major: bool | None = None
    """None if that is not known."""
    memory: Any = None
    path: tuple[Any, ...] = ()
    """The memory that it shares, and the views from there to it. See `numpy_layer.views`."""


def is_watched(graph: Graph) -> bool:
    """Whether it is captured code that is looking at a tensor, and not a builder of ours."""
    return capturing.get() and not graph.store.building


class OpenShape(tuple[Any, ...]):
    """A shape that depends on values, as after a mask. Captured code would take None for a size."""

    def __new__(cls, dims: Any, graph: Graph) -> "OpenShape":
        return super().__new__(cls, tuple.__iter__(dims))

    def __init__(self, dims: Any, graph: Graph) -> None:
        self._graph = graph

    def refuse_user(self) -> None:
        if is_watched(self._graph):
            raise NoValueError(
                "This size depends on values, as after a mask, so it has no value until a session "
                "runs the graph. Count with mask.sum(), and choose with np.where."
            )

    def __getitem__(self, index: Any) -> Any:
        found = super().__getitem__(index)
        if found is None or (isinstance(found, tuple) and None in found):
            self.refuse_user()
        return found

    def __iter__(self) -> Iterator[Any]:
        self.refuse_user()
        return super().__iter__()


def only_name_is_rebound(options: dict[str, Any]) -> bool:
    """Whether this is a statement `array += tensor`, and nothing but that name can see the array.

    Call it straight from `__array_ufunc__`, with that call's keyword arguments.
    """
    frame = sys._getframe(2)
    following = (dis.opname[op] for op in frame.f_code.co_code[frame.f_lasti :: 2])
    operation, store = islice(chain((n for n in following if n not in _PADDING), [""]), 2)
    return (
        operation == "BINARY_OP"
        and store.startswith(("STORE_FAST", "STORE_NAME"))
        and type(options["out"][0]) is np.ndarray
        and options["out"][0].base is None
        and _references(options) <= _references_with_one_name()
    )


def _references(options: dict[str, Any]) -> int:
    return sys.getrefcount(options["out"][0])


@cache
def _references_with_one_name() -> Any:
    """That depends on the versions of Python and NumPy, so it is measured."""

    class Counter:
        def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> int:
            return _references(options)

    array: Any = np.zeros(1)
    array += Counter()
    return array


@contextmanager
def numpy_makes_tensors(constant: Callable[..., Any], stack: Callable[..., Any]) -> Iterator[None]:
    """NumPy has no protocol for `np.zeros` or `np.asarray`, so they are swapped in its namespace.

    `constant` makes a tensor of an array, and `stack` of a list that holds tensors. Other threads,
    and calls from inside libraries, get what they always get.
    """
    thread = threading.current_thread()

    def converted(name: str, value: Any, dtype: Any = None, *, copy: bool | None = None) -> Any:
        graph = current_scope.get().graph
        assert graph is not None
        tensor = graph.store.build(stack, value)
        return tensor.astype(dtype or tensor.dtype, copy=name == "array" if copy is None else copy)

    def swapped(name: str, original: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(original)
        def make(*arguments: Any, **options: Any) -> Any:
            package = sys._getframe(1).f_globals.get("__name__", "").partition(".")[0]
            if threading.current_thread() is not thread or package in _LIBRARIES:
                return original(*arguments, **options)
            try:
                made = original(*arguments, **options)
            except NoValueError:
                if name not in _CONVERTERS:
                    raise
                return converted(name, *arguments, **options)
            if name in _CONVERTERS or type(made) is not np.ndarray or made.dtype not in ANY:
                return made
            return constant(np.zeros_like(made) if name == "empty" else made).copy()

        return make

    with _swapping:
        originals = {name: getattr(np, name) for name in _MAKERS + _CONVERTERS}
        try:
            vars(np).update({name: swapped(name, f) for name, f in originals.items()})
            yield
        finally:
            vars(np).update(originals)
