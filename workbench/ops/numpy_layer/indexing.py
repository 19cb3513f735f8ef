"""Subscripts on tensors: integers, slices, None and `...`."""

import operator
from typing import Any

import numpy as np

from workbench.errors import InvalidArgumentError, UnimplementedError
from workbench.ops.emit import emit
from workbench.ops.slicing import encode_subscript
from workbench.ops.tensor import TRANSLATIONS, Tensor

_FARTHEST = 2**62  # beyond any axis, and still within int64


def _position(value: Any) -> int:
    if isinstance(value, Tensor | list | tuple | bool | np.bool_) or np.ndim(value):
        raise UnimplementedError(
            "A tensor's subscript can hold integers, slices, None and ..., but not arrays, masks "
            "or tensors. For a mask, use np.where."
        )
    try:
        return max(-_FARTHEST, min(operator.index(value), _FARTHEST))
    except TypeError:
        raise InvalidArgumentError(f"An index must be an integer, not {value!r}.") from None


def _plain(item: Any) -> Any:
    if isinstance(item, slice):
        bounds = (item.start, item.stop, item.step)
        return slice(*(None if bound is None else _position(bound) for bound in bounds))
    return item if item is None or item is Ellipsis else _position(item)


def _getitem(x: Tensor, key: Any) -> Any:
    items = [_plain(item) for item in (key if isinstance(key, tuple) else (key,))]
    begin, end, strides, masks = encode_subscript(items)
    return emit("StridedSlice", x, begin, end, strides, name=None, **masks)


TRANSLATIONS[operator.getitem] = _getitem
