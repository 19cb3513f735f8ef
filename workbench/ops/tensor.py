"""A tensor: a handle on one output of a node. Using it like an array adds nodes to its graph.

This class only dispatches. `numpy_layer` fills the tables with what each call builds.
"""

import operator
from collections.abc import Callable, Iterator
from typing import Any, NoReturn

import numpy as np

from workbench.errors import InvalidArgumentError, UnimplementedError
from workbench.graph.dtypes import DType
from workbench.graph.graph import Graph
from workbench.graph.node import Node, producer, tensor_name
from workbench.graph.shapes import Shape, element_count, format_shape

TRANSLATIONS: dict[Any, Callable[..., Any]] = {}
"""From a NumPy function, a ufunc or an `operator` function to what builds its nodes."""


class NoValueError(InvalidArgumentError, TypeError):
    """Python asked a tensor for a value. A TypeError too, as Python's protocols expect."""


def _method(function: Any) -> Callable[..., "Tensor"]:
    def method(self: "Tensor", *arguments: Any, **options: Any) -> "Tensor":
        return self.graph._build(TRANSLATIONS[function], self, *arguments, **options)  # type: ignore[no-any-return]

    return method


def _operators(function: Any) -> tuple[Callable[["Tensor", Any], "Tensor"], ...]:
    """`a + b`, `b + a` and `a += b`."""

    def reflected(self: "Tensor", other: Any) -> Any:
        return self.graph._build(TRANSLATIONS[function], other, self)

    def augmented(self: "Tensor", other: Any) -> Any:
        return self.graph._build(TRANSLATIONS["augmented"], TRANSLATIONS[function], self, other)

    return _method(function), reflected, augmented


class Tensor:
    """A value that a session can compute. Tensors hash by identity, so they work as dict keys.

    >>> with wb.Graph():
    ...     x = wb.placeholder("float32", (None, 3), name="x")
    >>> np.sum(x * x, axis=1)
    <Tensor 'Sum:0' float32 (None,)>
    """

    __slots__ = ("_edge", "dtype", "graph", "shape")

    def __init__(self, graph: Graph, edge: str, dtype: DType, shape: Shape) -> None:
        self.graph = graph
        self._edge = edge
        self.dtype = dtype
        self.shape = shape

    @property
    def name(self) -> str:
        return tensor_name(self._edge)

    @property
    def node(self) -> Node:
        return self.graph[producer(self._edge)]

    @property
    def ndim(self) -> int | None:
        return None if self.shape is None else len(self.shape)

    @property
    def size(self) -> int | None:
        return element_count(self.shape)

    def __repr__(self) -> str:
        return f"<Tensor {self.name!r} {self.dtype} {format_shape(self.shape)}>"

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if method != "__call__" or options:
            usage = f"with {', '.join(options)}=" if method == "__call__" else f"as .{method}()"
            raise UnimplementedError(
                f"np.{ufunc.__name__} does not work on tensors {usage}. Use a plain call, as in "
                "`a = a + t`, or a function such as np.sum."
            )
        return self.__array_function__(ufunc, (), inputs, {})

    def __array_function__(self, function: Any, types: Any, arguments: Any, options: Any) -> Any:
        if function not in TRANSLATIONS:
            raise UnimplementedError(
                f"NumPy's {function.__name__} does not work on tensors. Write it with the "
                "functions that do, or call it on the result of session.run."
            )
        return self.graph._build(TRANSLATIONS[function], *arguments, **options)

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
    __eq__, __ne__ = _method(np.equal), _method(np.not_equal)  # type: ignore[assignment]
    __hash__ = object.__hash__
    __neg__, __pos__ = _method(np.negative), _method(np.positive)
    __abs__, __invert__ = _method(np.absolute), _method(np.invert)
    __getitem__ = _method(operator.getitem)

    sum, prod, mean = _method(np.sum), _method(np.prod), _method(np.mean)
    max, min, all, any = _method(np.max), _method(np.min), _method(np.all), _method(np.any)
    argmax, argmin = _method(np.argmax), _method(np.argmin)
    astype, dot, clip = _method(np.astype), _method(np.dot), _method(np.clip)
    conj, squeeze, swapaxes = _method(np.conjugate), _method(np.squeeze), _method(np.swapaxes)
    ravel = flatten = _method(np.ravel)
    T = property(_method(np.transpose))
    real, imag = property(_method(np.real)), property(_method(np.imag))

    def reshape(self, *shape: Any) -> "Tensor":
        return _method(np.reshape)(self, shape[0] if len(shape) == 1 else shape)

    def transpose(self, *axes: Any) -> "Tensor":
        whole = len(axes) == 1 and not isinstance(axes[0], int)
        return _method(np.transpose)(self, axes[0] if whole else axes or None)

    def __len__(self) -> int:
        if not self.shape or self.shape[0] is None:
            raise NoValueError(f"{self!r} has no length that is known before it runs.")
        return self.shape[0]

    def __iter__(self) -> Iterator["Tensor"]:
        return (self[index] for index in range(len(self)))

    def __setitem__(self, key: Any, value: Any) -> NoReturn:
        raise UnimplementedError(
            f"Items of {self.name!r} cannot be set. Build the new value with np.where or "
            "np.concatenate."
        )

    def _has_no_value(self, *arguments: Any, **options: Any) -> NoReturn:
        raise NoValueError(
            f"{self.name!r} has no value until a session runs it, so it cannot be a truth value, "
            "a number or a NumPy array. Fetch it with session.run, or choose with np.where."
        )

    __bool__ = __float__ = __int__ = __complex__ = __index__ = __array__ = _has_no_value
