"""Telling whether `array += tensor` may simply bind the array's name to the resulting tensor.

It may if the call really is such a statement, and nothing but that name can see the array.
"""

import dis
import sys
from functools import cache
from itertools import chain, islice
from typing import Any

import numpy as np

_PADDING = ("CACHE", "EXTENDED_ARG")


def only_name_is_rebound(options: dict[str, Any]) -> bool:
    """Call it straight from `__array_ufunc__`, with that call's keyword arguments."""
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
