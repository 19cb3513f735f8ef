"""A tensor: a handle on one output of a node. Using it like an array adds nodes to its graph.

This class only dispatches. `numpy_layer` fills the tables with what each call builds.
"""

import operator
from collections.abc import Callable, Iterator, Mapping
from contextlib import nullcontext
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from workbench.errors import InvalidArgumentError, NotFoundError, UnimplementedError
from workbench.graph.graph import Graph
from workbench.graph.rebinding import only_name_is_rebound
from workbench.ir.dtypes import DType
from workbench.ir.node import Node, OutputId, TensorSpec, edge, producer, tensor_name, with_producer
from workbench.ir.premises import newest, note_call
from workbench.ir.shapes import Shape, element_count

TRANSLATIONS: dict[Any, Callable[..., Any]] = {}
"""From a NumPy function, a ufunc or an `operator` function to what builds its nodes.

Five keys are words: "ufunc", "out", "augmented", "identity" and "own node".
See `numpy_layer/ufunc_calls.py`.
"""
VIEWS: set[Any] = set()
"""Those whose result may share memory with their first argument."""
capturing: ContextVar[bool] = ContextVar("capturing", default=False)
"""Set while `capture` runs a function, which takes its tensors for NumPy's arrays."""
on_new_tensor: ContextVar[Callable[["Tensor"], object] | None] = ContextVar("on_new", default=None)
"""Set while a `%%graph` cell runs, which renames nodes and so must find their handles."""
on_shape_read: ContextVar[Callable[["Tensor", bool], object] | None] = ContextVar(
    "on_shape_read", default=None
)
"""Hears of each tensor whose rank (False) or sizes (True) are read, as nodes may rest on them."""
_CREATORS = (np.zeros, np.ones, np.empty, np.full)


class NoValueError(InvalidArgumentError, TypeError):
    """Python asked a tensor for a value. A TypeError too, as Python's protocols expect."""

    wanted: type = bool


class NoSuchMethodError(UnimplementedError, AttributeError):
    """Arrays have this, and tensors do not."""


class _OpenShape(tuple[Any, ...]):
    """A shape that depends on values, as after a mask. Captured code would take None for a size."""

    def __new__(cls, dims: Any, graph: Graph) -> "_OpenShape":
        return super().__new__(cls, tuple.__iter__(dims))

    def __init__(self, dims: Any, graph: Graph) -> None:
        self._graph = graph

    def refuse_user(self) -> None:
        if capturing.get() and not self._graph.store.building:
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


def unsupported(call: str) -> UnimplementedError:
    return UnimplementedError(
        f"{call} does not work on tensors. Write it with the NumPy calls that do, or use it on "
        "the result of session.run."
    )


def _numpy_call(
    graph: Graph, function: Any, builder: Any, /, *arguments: Any, **options: Any
) -> Any:
    """Build what a call of `function` stands for. If the user made it, note what it rests on."""
    with graph.store.lock:
        if not graph.store.building:
            arguments, builder = (graph, function, builder, *arguments), _users_call
    return graph.store.build(builder, *arguments, **options)


def _users_call(
    graph: Graph, function: Any, builder: Any, /, *arguments: Any, **options: Any
) -> Any:
    nodes, read = graph.store.nodes, list[tuple[Tensor, bool]]()
    count, token = len(nodes), on_shape_read.set(lambda *what: read.append(what))
    try:
        result = builder(*arguments, **options)
    finally:
        on_shape_read.reset(token)
    if not capturing.get():
        result = TRANSLATIONS["own node"](result, arguments, newest(nodes, count))
    ranked, sized = ({t._output for t, sizes in read if sizes is kind} for kind in (False, True))
    is_indexing = function in (operator.getitem, operator.setitem)
    note_call(nodes, count, "indexing" if is_indexing else f"np.{function.__name__}", ranked, sized)
    if not isinstance(result, Tensor | None) and (tell := on_shape_read.get()) is not None:
        for what in read:  # the caller learns of them too, as from np.shape or np.split
            tell(*what)
    return result


def _translated(function: Any, /, *arguments: Any, out: Any = None, **options: Any) -> Any:
    result = TRANSLATIONS[function](*arguments, **options)
    if out is not None:
        return TRANSLATIONS["out"](out, result)
    # Where NumPy makes a new array, a write to it must not show in the old one.
    return (
        result if type(result) is not Tensor or function in VIEWS else _detached(result, arguments)
    )


def _detached(result: "Tensor", arguments: Any) -> "Tensor":
    unchanged = type(arguments[0]) is Tensor and result._edge == arguments[0]._edge
    return result._snapshot() if unchanged else result._alias()


def _method(function: Any) -> Callable[..., Any]:
    def method(self: "Tensor", *arguments: Any, **options: Any) -> Any:
        return _numpy_call(self.graph, function, _translated, function, self, *arguments, **options)

    return method


def _operators(ufunc: np.ufunc) -> tuple[Callable[["Tensor", Any], "Tensor"], ...]:
    """`a + b`, `b + a` and `a += b`."""

    def apply(graph: Graph, *operands: Any) -> Any:
        result = _numpy_call(graph, ufunc, TRANSLATIONS[ufunc], *operands)
        result._is_number = all(map(is_python_number, operands)) and result.dtype.kind == "f"
        return result

    def augmented(self: "Tensor", other: Any) -> Any:
        if self._spec.shape == () and not self._path and not self._is_variable:
            result = apply(self.graph, self, other)  # like a NumPy scalar, it has no memory to keep
        else:
            result = _numpy_call(self.graph, ufunc, TRANSLATIONS["augmented"], ufunc, self, other)
        result._fed_as = self._as_first_fed()
        return result

    return lambda a, b: apply(a.graph, a, b), lambda b, a: apply(b.graph, a, b), augmented


def _sign_operator(ufunc: np.ufunc) -> Callable[["Tensor"], "Tensor"]:
    def method(self: "Tensor") -> "Tensor":
        result: Tensor = _numpy_call(self.graph, ufunc, _translated, ufunc, self)
        result._is_number = self._is_number
        return result

    return method


def is_python_number(value: Any) -> bool:
    """Whether `value` gives way to the dtype beside it."""
    return value._is_number if type(value) is Tensor else type(value) in (int, float, complex)


class Tensor:
    """A value that a session can compute. Tensors hash by identity, so they work as dict keys.

    >>> with wb.Graph():
    ...     x = wb.placeholder("float32", (None, 3), name="x")
    >>> np.sum(x * x, axis=1)
    <Tensor 'Sum:0' float32 (None,)>
    """

    __slots__ = (
        "__weakref__",
        "_dtype",
        "_edits",
        "_fed_as",
        "_id",
        "_is_number",
        "_is_row_major",
        "_memory",
        "_output",
        "_path",
        "_shape",
        "graph",
    )

    def __init__(self, graph: Graph, edge: str, dtype: DType, shape: Shape) -> None:
        self.graph = graph
        self._id = graph.store.nodes[producer(edge)].id
        self._edits = graph.store.edits  # to notice a later edit, which may change the next three
        self._output, self._dtype, self._shape = edge, dtype, shape
        if shape and None in shape and capturing.get():
            self._shape = _OpenShape(shape, graph)
        self._is_number = False  # it stands for a Python float that a captured function was given
        self._fed_as: Tensor | None = None  # the placeholder that it was, before a write to it
        self._is_row_major: bool | None = None  # if that is known of the array that it stands for
        self._memory: Any = None  # see numpy_layer/views.py
        self._path: tuple[Any, ...] = ()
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
    def _edge(self) -> str:
        if self._edits != self.graph.store.edits:
            self._follow_edits()
        return self._output

    @property
    def dtype(self) -> DType:
        if self._edits != self.graph.store.edits:
            self._follow_edits()
        return self._dtype

    @property
    def _spec(self) -> TensorSpec:
        """For a check or a message. Code that builds on the answer reads `shape` or `ndim`."""
        if self._edits != self.graph.store.edits:
            self._follow_edits()
        return TensorSpec(self._dtype, self._shape)

    @property
    def shape(self) -> Shape:
        if self._edits != self.graph.store.edits:
            self._follow_edits()
        if (tell := on_shape_read.get()) is not None:
            tell(self, True)
        return self._shape

    @property
    def name(self) -> str:
        return tensor_name(self._edge)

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
        return None if (shape := self._spec.shape) is None else len(shape)

    @property
    def size(self) -> int | None:
        if type(self.shape) is _OpenShape:
            self.shape.refuse_user()
        return element_count(self.shape)

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        """Captured code that asks `isinstance` must take the branch that NumPy's values would."""
        if not capturing.get() or self.graph.store.building:
            return Tensor
        return float if self._is_number else self.dtype.type if self.shape == () else np.ndarray

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize

    @property
    def _is_variable(self) -> bool:
        return self.node.op in ("VariableV2", "Variable")

    def _alias(self) -> "Tensor":
        """Another handle on the same output, which later writes to this one do not reach."""
        self.node  # noqa: B018 (it follows edits, and raises if the node is gone)
        return Tensor(self.graph, self._output, self._dtype, self._shape)

    def _for_no_node(self, name: str, missing_id: int) -> "Tensor":
        """A handle that every use refuses, as it does one on a removed node."""
        handle: Tensor = object.__new__(Tensor)
        for slot in Tensor.__slots__[1:]:
            setattr(handle, slot, getattr(self, slot))
        handle._output, handle._id, handle._edits = name, missing_id, -1
        return handle

    def _as_first_fed(self) -> "Tensor | None":
        """The placeholder that this is, or was before it was written to."""
        is_one = self._fed_as is None and self.node.op == "Placeholder"
        return self._alias() if is_one else self._fed_as

    def _snapshot(self) -> "Tensor":
        """The same, but of a variable it keeps the value from before later writes."""
        if not self._is_variable:
            return self._alias()
        return self.graph.store.build(TRANSLATIONS["identity"], self)  # type: ignore[no-any-return]

    def copy(self, order: str = "C") -> "Tensor":
        copy: Tensor = _numpy_call(self.graph, np.copy, Tensor._snapshot, self)
        copy._is_row_major = order == "C" or None
        return copy

    __copy__ = copy

    def __deepcopy__(self, memo: object) -> "Tensor":
        return self.copy()

    def __repr__(self) -> str:
        return f"<Tensor {self.name!r} {self._spec}>"

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        rebinds = "out" in options and only_name_is_rebound(options)
        call = (ufunc, method, inputs, options, rebinds)
        return _numpy_call(self.graph, ufunc, TRANSLATIONS["ufunc"], *call)

    def __array_function__(self, function: Any, types: Any, arguments: Any, options: Any) -> Any:
        if function not in TRANSLATIONS:
            raise unsupported(f"{function.__module__}.{function.__name__}")
        # These are reached through `like=`, so no argument knows the graph.
        with self.graph if function in _CREATORS else nullcontext():
            return _numpy_call(self.graph, function, _translated, function, *arguments, **options)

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

    __neg__, __pos__ = _sign_operator(np.negative), _sign_operator(np.positive)
    __abs__ = _sign_operator(np.absolute)

    def __round__(self, ndigits: int = 0) -> Any:
        return self.round(ndigits)

    def __format__(self, spec: str) -> str:
        return repr(self)  # so that a `print` in captured code does no harm

    def flatten(self) -> "Tensor":
        flat: Tensor = _numpy_call(self.graph, np.ravel, lambda: self.ravel().copy())
        flat._is_row_major = True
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
            return self[index % len(self)]  # asks for the length, so that the row rests on it

        return (_numpy_call(self.graph, operator.getitem, row, i) for i in range(len(self)))

    def _no_value(self, wanted: str, advice: str) -> NoValueError:
        return NoValueError(
            f"{self.name!r} has no value until a session runs it, so it cannot be {wanted}. "
            + advice
        )

    def __bool__(self) -> NoReturn:
        raise self._no_value("tested by `if`, `while`, `and` or `or`", "Choose with np.where.")

    def __float__(self) -> NoReturn:
        error = self._no_value("a Python number", "Use NumPy's functions on it, not those of math.")
        error.wanted = float
        raise error

    __int__ = __complex__ = __index__ = __float__

    def __array__(self, *arguments: Any, **options: Any) -> NoReturn:
        error = self._no_value(
            "put into a NumPy array",
            "Leave out np.asarray, join tensors with np.stack, and make arrays to write into with "
            "np.zeros_like(x) or np.zeros(shape, like=x).",
        )
        error.wanted = np.ndarray
        raise error


def find_tensor(graph: Graph, name: str) -> Tensor:
    base, colon, digits = name.partition(":")
    node = graph[base]
    index = int(digits) if digits.isdecimal() and len(digits) < 10 else -1 if colon else 0
    if not 0 <= index < len(node.outputs):
        raise InvalidArgumentError(
            f"{name!r} is not a tensor: {node.op} {base!r} has {len(node.outputs)} output(s), "
            "numbered from 0.",
            node=base,
        )
    return Tensor(graph, edge(base, index), *node.outputs[index])


def edge_of(tensor: Tensor) -> str:
    """The tensor as a node's inputs spell it: "x", or "x:1"."""
    return tensor._edge


def identity_of(tensor: Tensor) -> OutputId:
    """The id of the node that the handle last saw, and its output's index. It never raises."""
    return tensor._id, int(tensor._output.partition(":")[2] or 0)


def alias(tensor: Tensor) -> Tensor:
    """Another handle on the same output, which later writes to this one do not reach."""
    return tensor._alias()


def as_fed(tensor: Tensor) -> Tensor:
    """The placeholder that `tensor` was before something wrote to it, or else `tensor`."""
    return tensor if tensor._fed_as is None else tensor._fed_as


def dangling(like: Tensor, name: str, missing_id: int) -> Tensor:
    """A handle that every use refuses, as it does one on a removed node."""
    return like._for_no_node(name, missing_id)


def follow_names(tensor: Tensor, new_names: Mapping[str, str]) -> None:
    """For when nodes have been renamed in place, with no edit that the handle could notice."""
    if (name := producer(tensor._output)) in new_names:
        tensor._output = with_producer(tensor._output, new_names[name])


def follow_ids(tensor: Tensor, new_ids: Mapping[int, int]) -> None:
    """The same, for when nodes have been given other ids."""
    tensor._id = new_ids.get(tensor._id, tensor._id)
