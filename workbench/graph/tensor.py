"""A tensor: a handle on one output of a node. It holds no value.

A handle is a graph, an edge such as "x:1", and the id of that edge's node. By the id it follows the
node through renames and other edits, which it notices by the graph's count of them.

Using a tensor like an array adds nodes to its graph. `Tensor` only passes such a call on, through
`dispatch`, to `frontend.numpy_layer`. What makes captured code take it for a real array is in
`disguise`. The functions at the end are for the package's own use: as methods they would be public.
"""

import operator
from collections.abc import Callable, Iterator, Mapping
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from workbench.errors import NotFoundError, UnimplementedError
from workbench.graph import disguise
from workbench.graph.disguise import ArrayState, NoValueError, OpenShape, capturing
from workbench.graph.graph import Graph
from workbench.ir.dtypes import DType
from workbench.ir.node import (
    Node,
    OutputId,
    TensorSpec,
    edge,
    output_index,
    producer,
    renamed_edge,
    tensor_name,
)
from workbench.ir.shapes import Shape, element_count

on_new_tensor: ContextVar[Callable[["Tensor"], object] | None] = ContextVar("on_new", default=None)
"""Set while a `%%graph` cell runs, which renames nodes and so must find their handles."""
on_shape_read: ContextVar[Callable[["Tensor", bool], object] | None] = ContextVar(
    "on_shape_read", default=None
)
"""Hears of each tensor whose rank (False) or sizes (True) are read, as nodes may rest on them."""


class Dispatch:
    """What builds the nodes of each kind of call. `numpy_layer.calls` has them, and sets them."""

    function: Callable[..., Any]  # np.sum(x), x.sum(), x[0]
    ufunc: Callable[..., Any]  # np.add(x, y)
    binary: Callable[..., "Tensor"]  # x + y
    unary: Callable[..., "Tensor"]  # -x
    augmented: Callable[..., "Tensor"]  # x += y
    copy: Callable[..., "Tensor"]
    several: Callable[..., "Tensor"]  # calls that count as one


dispatch = Dispatch()


class NoSuchMethodError(UnimplementedError, AttributeError):
    """Arrays have this, and tensors do not."""


def unsupported(call: str) -> UnimplementedError:
    return UnimplementedError(
        f"{call} does not work on tensors. Write it with the NumPy calls that do, or use it on "
        "the result of session.run."
    )


def _method(function: Any) -> Callable[..., Any]:
    def method(self: "Tensor", *arguments: Any, **options: Any) -> Any:
        return dispatch.function(self.graph, function, self, *arguments, **options)

    return method


def _operators(ufunc: np.ufunc) -> tuple[Callable[["Tensor", Any], "Tensor"], ...]:
    """`a + b`, `b + a` and `a += b`."""

    def augmented(self: "Tensor", other: Any) -> "Tensor":
        result = dispatch.augmented(ufunc, self, other)
        result._fed_as = self._as_first_fed()
        return result

    return (
        lambda a, b: dispatch.binary(a.graph, ufunc, a, b),
        lambda b, a: dispatch.binary(b.graph, ufunc, a, b),
        augmented,
    )


def _unary(ufunc: np.ufunc) -> Callable[["Tensor"], "Tensor"]:
    return lambda x: dispatch.unary(ufunc, x)


class Tensor:
    """A value that a session can compute. Tensors hash by identity, so they work as dict keys.

    >>> with wb.Graph():
    ...     x = wb.placeholder("float32", (None, 3), name="x")
    >>> np.sum(x * x, axis=1)
    <Tensor 'Sum:0' float32 (None,)>
    """

    __slots__ = (
        "__weakref__", "_array", "_dtype", "_edits", "_fed_as", "_id", "_output", "_shape", "graph",
    )  # fmt: skip

    def __init__(self, graph: Graph, edge: str, dtype: DType, shape: Shape) -> None:
        self.graph = graph
        self._id = graph.store.nodes[producer(edge)].id
        self._edits = graph.store.edits  # to notice a later edit, which may change the next three
        self._output, self._dtype, self._shape = edge, dtype, shape
        if shape and None in shape and capturing.get():
            self._shape = OpenShape(shape, graph)
        self._fed_as: Tensor | None = None  # the placeholder that it was, before a write to it
        self._array: ArrayState | None = None  # made when it is first needed
        if (tell := on_new_tensor.get()) is not None:
            tell(self)

    def _follow_edits(self) -> bool:
        """Catch up with a graph that has been edited. False if this output is no longer in it."""
        graph, (name, colon, index) = self.graph, self._output.partition(":")
        edits, node = graph.store.edits, graph.store.with_id(self._id, name)
        if node is None or int(index or 0) >= len(node.outputs):
            return False
        if (spec := node.outputs[int(index or 0)]) != (self._dtype, self._shape):
            self._dtype, self._shape = spec
        self._output, self._id, self._edits = node.name + colon + index, node.id, edits
        return True

    @property
    def dtype(self) -> DType:
        if self._edits != self.graph.store.edits:
            self._follow_edits()
        return self._dtype

    @property
    def shape(self) -> Shape:
        if self._edits != self.graph.store.edits:
            self._follow_edits()
        if (tell := on_shape_read.get()) is not None:
            tell(self, True)
        return self._shape

    @property
    def name(self) -> str:
        return tensor_name(edge_of(self))

    @property
    def node(self) -> Node:
        node = self.graph.store.nodes.get(producer(self._output))
        if self._edits == self.graph.store.edits and node is not None and node.id == self._id:
            return node
        if not self._follow_edits():
            raise NotFoundError(
                f"{self.name!r} has been removed from its graph. If a new node has its name, get "
                f"that one with graph.tensor({self.name!r})."
            )
        return self.graph[producer(self._output)]

    @property
    def ndim(self) -> int | None:
        if (tell := on_shape_read.get()) is not None:
            tell(self, False)
        return None if (shape := peek_spec(self).shape) is None else len(shape)

    @property
    def size(self) -> int | None:
        if type(self.shape) is OpenShape:
            self.shape.refuse_user()
        return element_count(self.shape)

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        """Captured code that asks `isinstance` must take the branch that NumPy's values would."""
        if not disguise.is_watched(self.graph):
            return Tensor
        return (
            float if is_python_number(self) else self.dtype.type if self.shape == () else np.ndarray
        )

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize

    def _as_first_fed(self) -> "Tensor | None":
        """The placeholder that this is, or was before it was written to."""
        is_one = self._fed_as is None and self.node.op == "Placeholder"
        return alias(self) if is_one else self._fed_as

    def __repr__(self) -> str:
        return f"<Tensor {self.name!r} {peek_spec(self)}>"

    # From here on: what makes it usable like an array.

    def copy(self, order: str = "C") -> "Tensor":
        return dispatch.copy(self, order)

    __copy__ = copy

    def __deepcopy__(self, memo: object) -> "Tensor":
        return self.copy()

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        rebinds = "out" in options and disguise.only_name_is_rebound(options)
        return dispatch.ufunc(self.graph, ufunc, method, inputs, options, rebinds)

    def __array_function__(self, function: Any, types: Any, arguments: Any, options: Any) -> Any:
        return dispatch.function(self.graph, function, *arguments, **options)

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> NoReturn:
            if hasattr(np.ndarray, name) and not name.startswith("_"):
                raise NoSuchMethodError(str(unsupported(f"ndarray.{name}")))
            hint = " It has no value until it is run: use wb.Session(graph).run(tensor, feeds)."
            asks_for_value = name in ("numpy", "eval", "value", "run")
            raise AttributeError(f"A tensor has no attribute {name!r}.{hint * asks_for_value}")

    __add__, __radd__, __iadd__ = _operators(np.add)
    __sub__, __rsub__, __isub__ = _operators(np.subtract)
    __mul__, __rmul__, __imul__ = _operators(np.multiply)
    __truediv__, __rtruediv__, __itruediv__ = _operators(np.divide)
    __floordiv__, __rfloordiv__, __ifloordiv__ = _operators(np.floor_divide)
    __mod__, __rmod__, __imod__ = _operators(np.remainder)
    __pow__, __rpow__, __ipow__ = _operators(np.power)
    __matmul__, __rmatmul__, __imatmul__ = _operators(np.matmul)
    __and__, __rand__, __iand__ = _operators(np.bitwise_and)
    __or__, __ror__, __ior__ = _operators(np.bitwise_or)
    __xor__, __rxor__, __ixor__ = _operators(np.bitwise_xor)
    __lt__, __le__ = _method(np.less), _method(np.less_equal)
    __gt__, __ge__ = _method(np.greater), _method(np.greater_equal)
    __eq__, __ne__ = _method(np.equal), _method(np.not_equal)
    __hash__ = object.__hash__
    __invert__, __setitem__ = _method(np.invert), _method(operator.setitem)
    __getitem__ = _method(operator.getitem)

    sum, prod, mean = _method(np.sum), _method(np.prod), _method(np.mean)
    max, min, all, any = _method(np.max), _method(np.min), _method(np.all), _method(np.any)
    argmax, argmin = _method(np.argmax), _method(np.argmin)
    astype, dot, clip = _method(np.astype), _method(np.dot), _method(np.clip)
    conj, squeeze, swapaxes = _method(np.conjugate), _method(np.squeeze), _method(np.swapaxes)
    var, std, round = _method(np.var), _method(np.std), _method(np.round)
    cumsum, cumprod, trace = _method(np.cumsum), _method(np.cumprod), _method(np.trace)
    take, repeat, nonzero = _method(np.take), _method(np.repeat), _method(np.nonzero)
    ravel, diagonal, conjugate = _method(np.ravel), _method(np.diagonal), conj
    mT = property(_method(np.matrix_transpose))
    T = property(_method(np.transpose))
    real, imag = property(_method(np.real)), property(_method(np.imag))

    __neg__, __pos__, __abs__ = _unary(np.negative), _unary(np.positive), _unary(np.absolute)

    def __round__(self, ndigits: int = 0) -> Any:
        return self.round(ndigits)

    def __format__(self, spec: str) -> str:
        return repr(self)  # so that a `print` in captured code does no harm

    def flatten(self) -> "Tensor":
        flat = dispatch.several(self.graph, np.ravel, lambda: self.ravel().copy())
        array_state(flat).is_row_major = True
        return flat

    def fill(self, value: Any) -> None:
        self[...] = value

    def reshape(self, *shape: Any) -> Any:
        return _method(np.reshape)(self, shape[0] if len(shape) == 1 else shape)

    def transpose(self, *axes: Any) -> Any:
        whole = len(axes) == 1 and not isinstance(axes[0], int)
        return _method(np.transpose)(self, axes[0] if whole else axes or None)

    def __len__(self) -> int:
        if not self.shape or self.shape[0] is None:
            raise NoValueError(f"{self!r} has no length that is known before it runs.")
        return self.shape[0]

    def __iter__(self) -> Iterator["Tensor"]:
        def row(index: int) -> Any:
            return self[index % len(self)]  # it asks for the length again, so as to rest on it

        return (dispatch.several(self.graph, operator.getitem, row, i) for i in range(len(self)))

    def _no_value(self, use: str, advice: str) -> NoValueError:
        return NoValueError(
            f"{self.name!r} has no value until a session runs it, so it cannot be {use}. {advice}"
        )

    def __bool__(self) -> NoReturn:
        raise self._no_value("tested by `if`, `while`, `and` or `or`", "Choose with np.where.")

    def __float__(self) -> NoReturn:
        advice = "Use NumPy's functions on it, not those of math."
        raise self._no_value("a Python number", advice).wanting(float)

    __int__ = __complex__ = __index__ = __float__

    def __array__(self, *arguments: Any, **options: Any) -> NoReturn:
        raise self._no_value(
            "put into a NumPy array",
            "Leave out np.asarray, join tensors with np.stack, and make arrays to write into with "
            "np.zeros_like(x) or np.zeros(shape, like=x).",
        ).wanting(np.ndarray)


def find_tensor(graph: Graph, name: str) -> Tensor:
    node = graph[producer(name)]
    index = output_index(node, name)
    return Tensor(graph, edge(node.name, index), *node.outputs[index])


def edge_of(tensor: Tensor) -> str:
    """The tensor as a node's inputs spell it: "x", or "x:1"."""
    if tensor._edits != tensor.graph.store.edits:
        tensor._follow_edits()
    return tensor._output


def checked_edge(tensor: Tensor) -> str:
    """The same, but it raises if the node has been removed."""
    store = tensor.graph.store
    if tensor._edits != store.edits or tensor._output not in store.nodes:
        tensor.node  # noqa: B018 (it follows edits, and raises)
    return tensor._output


def is_in_graph(tensor: Tensor) -> bool:
    return tensor._follow_edits()


def peek_spec(tensor: Tensor) -> TensorSpec:
    """For a check or a message. Code that builds on the answer reads `shape` or `ndim`."""
    return TensorSpec(tensor.dtype, tensor._shape)  # `dtype` follows edits


def array_state(tensor: Tensor) -> ArrayState:
    if tensor._array is None:
        tensor._array = ArrayState()
    return tensor._array


def is_python_number(value: Any) -> bool:
    """Whether `value` gives way to the dtype beside it."""
    if type(value) is Tensor:
        return value._array is not None and value._array.is_number
    return type(value) in (int, float, complex)


def identity_of(tensor: Tensor) -> OutputId:
    """The id of the node that the handle last saw, and its output's index. It never raises."""
    return tensor._id, int(tensor._output.partition(":")[2] or 0)


def alias(tensor: Tensor) -> Tensor:
    """Another handle on the same output, which later writes to this one do not reach."""
    tensor.node  # noqa: B018 (it follows edits, and raises if the node is gone)
    return Tensor(tensor.graph, tensor._output, tensor._dtype, tensor._shape)


def point_at(handle: Tensor, value: Tensor) -> None:
    """Make `handle` stand for `value`, as after a write to it."""
    handle._fed_as = handle._as_first_fed()
    handle._output, handle._id = edge_of(value), value._id
    handle.graph.store.edits += 1  # sessions find their plans by handle


def as_fed(tensor: Tensor) -> Tensor:
    """The placeholder that `tensor` was before something wrote to it, or else `tensor`."""
    return tensor if tensor._fed_as is None else tensor._fed_as


def dangling(like: Tensor, name: str, missing_id: int) -> Tensor:
    """A handle that every use refuses, as it does one on a removed node."""
    handle: Tensor = object.__new__(Tensor)
    for slot in Tensor.__slots__[1:]:
        setattr(handle, slot, getattr(like, slot))
    handle._output, handle._id, handle._edits = name, missing_id, -1
    return handle


def follow_names(tensor: Tensor, new_names: Mapping[str, str]) -> None:
    """For when nodes have been renamed in place, with no edit that the handle could notice."""
    tensor._output = renamed_edge(tensor._output, new_names)


def follow_ids(tensor: Tensor, new_ids: Mapping[int, int]) -> None:
    """The same, for when nodes have been given other ids."""
    tensor._id = new_ids.get(tensor._id, tensor._id)
