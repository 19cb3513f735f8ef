"""A step's arguments and results: names, nested fetches and fed values."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from workbench.devices.device import Gpu
from workbench.devices.handover import Borrowed, Card, borrow, card_of, on_host
from workbench.errors import InvalidArgumentError
from workbench.graph.graph import Graph
from workbench.graph.tensor import Tensor, as_fed, edge_of, find_tensor
from workbench.ir.dtypes import Array, DType, as_array, convert
from workbench.ir.node import Node, TensorSpec, producer
from workbench.ir.shapes import compatible
from workbench.passes.lowering import Request

Feeds = Mapping[Any, Any] | None
MAX_NESTING = 64
LEAVES = (Tensor, str, Node)


def flatten(fetches: Any, depth: int = 0) -> list[Any]:
    if isinstance(fetches, LEAVES):
        return [fetches]
    if isinstance(fetches, list | tuple):
        items: Iterable[Any] = fetches
    elif isinstance(fetches, Mapping):
        items = fetches.values()
    else:
        raise InvalidArgumentError(
            f"A {type(fetches).__name__} is not a tensor. Give tensors or their names, alone or "
            "in lists, tuples and dicts."
        )
    if depth == MAX_NESTING:
        raise InvalidArgumentError(f"Fetches can be nested at most {MAX_NESTING} deep.")
    return [leaf for item in items for leaf in flatten(item, depth + 1)]


def unflatten(fetches: Any, values: Iterator[Any]) -> Any:
    """`fetches` with each leaf replaced by the next value."""
    if isinstance(fetches, LEAVES):
        return next(values)
    if isinstance(fetches, Mapping):
        return {key: unflatten(item, values) for key, item in fetches.items()}
    items = [unflatten(item, values) for item in fetches]
    if isinstance(fetches, list):
        return items
    return fetches._make(items) if hasattr(fetches, "_make") else tuple(items)


def as_dict(feeds: Feeds) -> dict[Any, Any]:
    if type(feeds) is dict:
        return feeds
    if feeds is not None and not isinstance(feeds, Mapping):
        raise InvalidArgumentError(
            f"Feeds are a dict from tensors or names to values, not a {type(feeds).__name__}."
        )
    return dict(feeds or {})


def request_for(graph: Graph, fetches: Any, feeds: Iterable[Any], targets: Any) -> Request:
    """From the caller's own arguments. It follows its nodes, if another thread renames them."""
    store = graph.store
    with store.lock:
        request = resolve(graph, feeds, flatten(fetches), flatten(targets))
        return request.pinned(store.snapshot() if store.is_being_rebuilt() else store.nodes)


def resolve(
    graph: Graph, feeds: Iterable[Any], fetches: Iterable[Any], targets: Iterable[Any]
) -> Request:
    """Check that everything named exists. A fetched node without outputs is written "^name"."""
    fed = tuple(_tensor(graph, as_fed(f) if isinstance(f, Tensor) else f) for f in feeds)
    if len(set(fed)) < len(fed):
        twice = next(tensor for index, tensor in enumerate(fed) if tensor in fed[:index])
        raise InvalidArgumentError(f"{twice!r} is fed twice. Give it once.", node=producer(twice))
    fetched = tuple(
        _tensor(graph, fetch) if _node(graph, fetch).outputs else f"^{_node(graph, fetch).name}"
        for fetch in fetches
    )
    return Request(fed, fetched, tuple(_node(graph, target).name for target in targets))


def _node(graph: Graph, what: Any) -> Node:
    if not isinstance(what, LEAVES):
        raise InvalidArgumentError(f"Expected a tensor or its name, not {what!r}.")
    if isinstance(what, Tensor) and what.graph is not graph:
        raise InvalidArgumentError(
            f"{what.name!r} belongs to another graph than this session's. If the cell that builds "
            "the graph was run again, make a new session."
        )
    return graph.store.node_of(what)


def _tensor(graph: Graph, what: Any) -> str:
    node = _node(graph, what)
    named = node if isinstance(what, Node) else what  # an earlier Node may have an earlier name
    return edge_of(find_tensor(graph, named if isinstance(named, str) else named.name))


def check_feed_count(request: Request, values: Sequence[Any]) -> None:
    if len(values) != len(request.feeds):
        raise InvalidArgumentError(
            f"This step takes a value for each of {list(request.feeds)}, but got {len(values)}."
        )


def borrow_feeds(
    request: Request, values: Sequence[Any], gpus: Mapping[Card, Gpu]
) -> tuple[Request, list[Any]]:
    """A value on one of `gpus` is read where it lies. One on any other is copied to the host."""
    holders = [(card := card_of(value)) and gpus.get(card) for value in values]
    fed = [
        read_foreign(tensor, partial(borrow, gpu=gpu) if gpu else on_host, value)
        for tensor, gpu, value in zip(request.feeds, holders, values, strict=True)
    ]
    fed_on = tuple(gpu.info if gpu else None for gpu in holders) if any(holders) else ()
    return request._replace(fed_on=fed_on), fed


def feed_reader(name: str, spec: TensorSpec) -> Callable[[Any], Any]:
    what = f"The feed for {name!r}"

    def read(value: Any) -> Array | Borrowed:
        try:
            array = _in_dtype(value, spec.dtype, name, what)
        except InvalidArgumentError as error:
            error.node = name
            raise
        if array.shape != spec.shape and not compatible(array.shape, spec.shape):
            raise InvalidArgumentError(
                f"{what} has shape {array.shape}, but needs {spec.shape}. Reshape the value.",
                node=name,
            )
        return array

    return read


def _in_dtype(value: Any, dtype: DType, name: str, what: str) -> Array | Borrowed:
    if type(value) is Borrowed:
        if value.dtype != dtype:
            raise InvalidArgumentError(
                f"{what} is {value.dtype}, but needs {dtype}. An array on a GPU is read where it "
                f"lies, so convert it first, as with .astype({dtype.name!r})."
            )
        return value
    if card_of(value) is not None:  # a Session then takes the plan that reads it where it is
        raise InvalidArgumentError(f"{what} is in a GPU's memory. Copy it to the host first.")
    if hasattr(value, "__dlpack__") and not hasattr(value, "__array__"):
        value = read_foreign(name, np.from_dlpack, value)
    return convert(as_array(value, what), dtype, what)


def read_foreign(tensor: str, read: Callable[[Any], Any], value: Any) -> Any:
    """`read(value)`, where the library that owns `value` may refuse to give it up."""
    try:
        return read(value)
    except (BufferError, RuntimeError, TypeError, ValueError) as error:
        raise InvalidArgumentError(
            f"The feed for {tensor!r}, a {type(value).__name__}, cannot be read: {error}",
            node=producer(tensor),
        ) from error


def own_copy(value: Any) -> Any:
    """A fetched value that shares no memory with anything. A 0-d one is a NumPy scalar."""
    return np.array(value)[()] if value.ndim == 0 else value.copy()
