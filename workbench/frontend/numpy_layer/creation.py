"""Making `np.zeros`, `np.asarray` and their kin give tensors, for captured code that needs it.

NumPy has no protocol for these calls, so they are swapped in its namespace for the length of one
capture. That is a last resort, used after plain capturing has failed. Other threads, and calls
from inside libraries, get what they always get.
"""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from typing import Any

import numpy as np

from workbench.frontend.builders import constant
from workbench.frontend.numpy_layer.translation import array_like
from workbench.graph.scope import current_scope
from workbench.graph.tensor import NoValueError, Tensor
from workbench.ir.dtypes import ANY

_MAKERS = ("zeros", "ones", "empty", "full", "eye", "identity", "zeros_like", "ones_like")
_CONVERTERS = ("array", "asarray", "asanyarray", "ascontiguousarray")
_LIBRARIES = ("numpy", "scipy", "workbench")
_swapping = threading.RLock()


def _swapped(name: str, original: Callable[..., Any]) -> Callable[..., Any]:
    thread = threading.current_thread()

    @wraps(original)
    def swapped(*arguments: Any, **options: Any) -> Any:
        package = sys._getframe(1).f_globals.get("__name__", "").partition(".")[0]
        if threading.current_thread() is not thread or package in _LIBRARIES:
            return original(*arguments, **options)
        try:
            made = original(*arguments, **options)
        except NoValueError:
            if name not in _CONVERTERS:
                raise
            return _converted(name, *arguments, **options)
        if name in _CONVERTERS or type(made) is not np.ndarray or made.dtype not in ANY:
            return made
        return constant(np.zeros_like(made) if name == "empty" else made).copy()

    return swapped


def _converted(name: str, value: Any, dtype: Any = None, *, copy: bool | None = None) -> Any:
    graph = current_scope.get().graph
    assert graph is not None
    tensor: Tensor = graph.store.build(array_like, value)
    copies = name == "array" if copy is None else copy
    return tensor.astype(dtype or tensor.dtype, copy=copies)


@contextmanager
def numpy_makes_tensors() -> Iterator[None]:
    with _swapping:
        originals = {name: getattr(np, name) for name in _MAKERS + _CONVERTERS}
        try:
            vars(np).update({name: _swapped(name, f) for name, f in originals.items()})
            yield
        finally:
            vars(np).update(originals)
