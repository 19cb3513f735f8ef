"""Collectives: values that every device contributes to, and that every device gets."""

from collections.abc import Sequence

from workbench.errors import InvalidArgumentError
from workbench.graph.emit import emit, graph_of
from workbench.graph.scope import changed_scope
from workbench.graph.tensor import Tensor


def all_reduce(tensors: Sequence[Tensor], *, name: str | None = None) -> list[Tensor]:
    """The sum of `tensors`, once beside each of them, on its device.

    Every device adds in the same order, so all get the same bits. A session with
    `scoped_allocator=True` turns many small all-reduces into one.

    >>> with wb.Graph() as g:
    ...     with wb.device("cpu:0"):
    ...         a = wb.constant([1, 2])
    ...     with wb.device("cpu:1"):
    ...         b = wb.constant([10, 20])
    ...     sums = wb.all_reduce([a, b])
    >>> wb.Session(g, cpus=2).run(sums)
    [array([11, 22]), array([11, 22])]
    """
    if not isinstance(tensors, list | tuple) or {*map(type, tensors)} != {Tensor}:
        raise InvalidArgumentError("all_reduce takes a list of tensors: one from each device.")

    def build() -> list[Tensor]:
        with changed_scope(device=""):
            return [
                emit(
                    "AddN",
                    *tensors,
                    name="AllReduce" if name is None else name,
                    _collective=rank,
                    _class=[f"loc:@{tensor.node.name}"],
                )
                for rank, tensor in enumerate(tensors)
            ]

    return graph_of(tensors).store.build(build)  # type: ignore[no-any-return]
