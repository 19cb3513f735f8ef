"""What our client and our server agree on, besides the messages of workbench.proto.

Nodes, spans and explanations all travel in one way: `pack` turns plain data into a message and
`unpack` turns it back, exactly, and with nothing pickled. The message holds JSON with arrays beside
it. In the JSON, None, bools, numbers and strings stand for themselves, and every list starts with a
tag: `["tuple", 1, 2]`. A record is rebuilt only if the reader names its class, so a sender cannot
choose what code runs.
"""

import dataclasses
import json
import os
import secrets
from collections.abc import Callable, Iterable, Mapping, Sequence
from types import MappingProxyType
from typing import Any

import numpy as np

from workbench import errors
from workbench.errors import InvalidArgumentError, UnknownError, WorkbenchError
from workbench.formats.graphdef.values import Unread, from_raw_bytes, raw_bytes
from workbench.formats.wire.workbench_pb2 import ExactArray, Packed
from workbench.graph.graph import Graph, graph_of
from workbench.ir.device_names import DeviceInfo, is_only_task
from workbench.ir.dtypes import ANY, Array, ForeignDType
from workbench.ir.function import Function
from workbench.ir.node import Node, Obstacle, TensorSpec
from workbench.jit import activity
from workbench.jit.inspection import ClusterCode
from workbench.ops.scoped import Field
from workbench.passes.lowering import Change, Copy, Placement, ScopedBuffer
from workbench.runtime.explanation import Explanation

PROTOCOL = 2
"""Raise it whenever a message, or a record that travels in one, changes its meaning or fields."""

# The classes that may be made from each kind of message.
NODE = (Node, TensorSpec, Obstacle)
ACTIVITY = (
    activity.ClusteringActivity,
    activity.ClusteringSummary,
    activity.ClusterSummary,
    activity.CompilationActivity,
    activity.OptimizationRemark,
)
_REASONS = (Placement, Copy, Change, ClusterCode, ScopedBuffer, Field)
EXPLANATION = (Explanation, *_REASONS, Graph, Function, *NODE)

MAX_DEPTH = 32
_TOKEN = secrets.token_hex(8)

_DTYPES = {dtype.name: dtype for dtype in ANY}
_DTYPE_NAMES = {dtype: name for name, dtype in _DTYPES.items()}
_SHARED = (Node, Function, DeviceInfo, np.ndarray)
"""Written once, however often they occur. Tuples are not: a few bytes could nest millions."""
_PLAIN = {type(None), bool, int, float, str}
_ERRORS = {
    kind.code: kind
    for kind in WorkbenchError.__subclasses__()
    if kind.__module__ == errors.__name__
}


def this_process() -> str:
    """Equal only within one process, on any machine."""
    return f"{_TOKEN}-{os.getpid()}"


def error_class(code: int) -> type[WorkbenchError]:
    return _ERRORS.get(code, UnknownError)


def write_array(value: Any, message: ExactArray) -> None:
    """`value` is an array, a NumPy scalar or None."""
    if value is not None:
        message.dtype = _DTYPE_NAMES[value.dtype]
        message.shape.extend(value.shape)
        message.content = raw_bytes(value)


def read_array(message: ExactArray) -> Array:
    """A read-only array, which takes no more memory than its message."""
    try:
        return from_raw_bytes(message.content, _DTYPES[message.dtype], tuple(message.shape))
    except (KeyError, TypeError, ValueError) as error:
        raise InvalidArgumentError(f"An array in this message is damaged: {error}.") from None


def pack(value: Any, held: Callable[[Array], Sequence[str] | None] = lambda _: None) -> Packed:
    """`held` gives the node and attr under which the reader already has an array, if it has.

    What is not data, such as a function, arrives as an `Unread` that describes it.

    >>> unpack(pack({"shape": (None, 3), "dtype": np.dtype("int8")}))
    {'shape': (None, 3), 'dtype': dtype('int8')}
    """
    message = Packed()
    shared: list[Any] = []
    places: dict[int, int] = {}

    def write(item: Any, depth: int) -> Any:
        if type(item) in _PLAIN:
            return item
        if depth > MAX_DEPTH:
            raise InvalidArgumentError(f"An attr can be nested at most {MAX_DEPTH} deep.")
        if isinstance(item, _SHARED):
            if id(item) not in places:
                shared.append(tagged(item, depth))
                places[id(item)] = len(shared) - 1
            return ["shared", places[id(item)]]
        return tagged(item, depth)

    def tagged(item: Any, depth: int) -> list[Any]:
        if isinstance(item, np.ndarray | np.generic) and item.dtype in _DTYPE_NAMES:
            if isinstance(item, np.ndarray) and (place := held(item)) is not None:
                return ["held", *place]
            write_array(item, message.arrays.add())
            return ["array" if isinstance(item, np.ndarray) else "scalar", len(message.arrays) - 1]
        tag, parts = _taken_apart(item)
        return [tag, *[p if type(p) in _PLAIN else write(p, depth + 1) for p in parts]]

    message.json = json.dumps([shared, write(value, 0)], separators=(",", ":"))
    return message


def _taken_apart(item: Any) -> tuple[str, Iterable[Any]]:
    if type(item) in (tuple, list, frozenset):
        return type(item).__name__, item
    if isinstance(item, DeviceInfo):
        return "device", (item.name, item.emulated, is_only_task(item))
    if isinstance(item, ForeignDType):
        return "foreign dtype", (item.name,)
    if isinstance(item, np.dtype) and item in _DTYPE_NAMES:
        return "dtype", (item.name,)
    if isinstance(item, Function):
        return "Function", (item.name, *item.values())
    if isinstance(item, Mapping):
        tag = "dict" if isinstance(item, dict) else "mapping"
        return tag, [part for pair in item.items() for part in pair]
    if isinstance(item, bytes):
        return "bytes", (item.hex(),)
    if isinstance(item, complex):
        return "complex", (item.real, item.imag)
    if isinstance(item, str):
        return "str", (str(item),)
    if isinstance(item, Graph):
        return "Graph", item
    if isinstance(item, type) and issubclass(item, WorkbenchError):
        return "error", (item.code,)
    if type(item).__module__.startswith("workbench."):
        if isinstance(item, tuple):
            return type(item).__name__, item
        if dataclasses.is_dataclass(item):
            return type(item).__name__, [getattr(item, f.name) for f in dataclasses.fields(item)]
    return "Unread", (f"a {type(item).__name__}",)


def _as_dict(*parts: Any) -> dict[Any, Any]:
    return dict(zip(parts[::2], parts[1::2], strict=True))


_MAKERS: dict[str, Callable[..., Any]] = {
    "tuple": lambda *items: items,
    "list": lambda *items: list(items),
    "frozenset": lambda *items: frozenset(items),
    "dict": _as_dict,
    "mapping": lambda *parts: MappingProxyType(_as_dict(*parts)),
    "device": DeviceInfo,
    "foreign dtype": ForeignDType,
    "dtype": _DTYPES.__getitem__,
    "bytes": bytes.fromhex,
    "complex": complex,
    "str": str,
    "error": error_class,
    "Unread": Unread,
}
_OF_NODES: dict[type, Callable[..., Any]] = {
    Graph: lambda *nodes: graph_of(nodes),
    Function: lambda name, *nodes: Function(nodes, name),
}


def _shareable(item: Any) -> Any:
    if not isinstance(item, _SHARED):
        raise TypeError(f"a {type(item).__name__} is never shared")
    return item


def unpack(
    message: Packed, records: Iterable[type] = (), nodes: Mapping[str, Node] | None = None
) -> Any:
    """`records` are the classes that may be made, and `nodes` have the arrays that were held."""
    shared: list[Any] = []
    makers = _MAKERS | {kind.__name__: _OF_NODES.get(kind, kind) for kind in records}
    makers["array"] = lambda index: read_array(message.arrays[index])
    makers["scalar"] = lambda index: read_array(message.arrays[index])[()]
    makers["held"] = lambda name, key: _shareable((nodes or {})[name].attrs[key])
    makers["shared"] = shared.__getitem__

    def read(item: Any, depth: int) -> Any:
        if type(item) in _PLAIN:
            return item
        if depth > MAX_DEPTH:
            raise ValueError(f"it is nested over {MAX_DEPTH} deep")
        return makers[item[0]](
            *[read(p, depth + 1) if type(p) not in _PLAIN else p for p in item[1:]]
        )

    try:
        table, value = json.loads(message.json)
        for entry in table:
            shared.append(_shareable(read(entry, 0)))
        return read(value, 0)
    except (LookupError, TypeError, ValueError, OverflowError, RecursionError) as error:
        raise InvalidArgumentError(
            f"This message cannot be read ({error!r}). Check that the client and the server have "
            "the same version of dataflow-workbench."
        ) from None
