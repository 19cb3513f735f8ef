"""The functions that people build graphs with. Each makes exactly the node that it names."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from workbench.errors import InvalidArgumentError
from workbench.graph.emit import add_attrs, common_graph, emit
from workbench.graph.graph import Graph
from workbench.graph.scope import changed_scope, current_scope
from workbench.graph.tensor import Tensor, edge_of
from workbench.ir.dtypes import as_array, as_dtype, convert, is_complex
from workbench.ir.node import Node
from workbench.ir.registry import traits
from workbench.ops.variables import VARIABLE


def op(op_type: str, *inputs: Any, name: str | None = None, **attrs: Any) -> Any:
    """Add a node of any registered op. Gives its tensor, a tuple of them, or with none, the node.

    >>> with wb.Graph():
    ...     wb.op("Sum", wb.constant([[1, 2], [3, 4]], "int8"), 0, keep_dims=True)
    <Tensor 'Sum:0' int8 (1, 2)>
    """
    if traits(op_type).is_runtime:
        raise InvalidArgumentError(f"Only a session adds {op_type} nodes, when it plans a step.")
    if inputs and isinstance(inputs[0], list | tuple) and Tensor in map(type, inputs[0]):
        inputs = (*inputs[0], *inputs[1:])  # a list input, given as a list
    return common_graph(inputs).store.build(emit, op_type, *inputs, name=name, **attrs)


def first_output(op_type: str, *inputs: Any, **options: Any) -> Tensor:
    made = op(op_type, *inputs, **options)
    tensor: Tensor = made[0] if type(made) is tuple else made
    return tensor


def constant(value: Any, dtype: DTypeLike | None = None, *, name: str | None = None) -> Tensor:
    """A copy of `value`, in `dtype` or else in NumPy's dtype for it.

    >>> with wb.Graph():
    ...     wb.constant([[3, 2], [-1, 0]], "float32", name="A")
    <Tensor 'A:0' float32 (2, 2)>
    """
    what = "The constant" if name is None else f"Constant {name!r}"
    if _is_sparse(value):
        raise InvalidArgumentError(f"{what} is a sparse matrix. Use wb.sparse_constant.")
    array = as_array(value, what)
    array = convert(
        array, as_dtype(array.dtype if dtype is None else dtype), what, allow_exact=True
    )
    return first_output("Const", name=name, value=array, dtype=array.dtype)


def placeholder(dtype: DTypeLike, shape: Any = None, *, name: str | None = None) -> Tensor:
    """A value that each step is fed. None stands for an unknown size, or an unknown shape.

    >>> with wb.Graph():
    ...     wb.placeholder("float32", (None, 784), name="images")
    <Tensor 'images:0' float32 (None, 784)>
    """
    return first_output("Placeholder", name=name, dtype=dtype, shape=shape)


def variable(initial: Any, *, name: str | None = None) -> Tensor:
    """A value that a session keeps between steps. It holds `initial` until it is written.

    Other variables in `initial` count with their own initial values, however they have changed.

    >>> with wb.Graph() as g:
    ...     count = wb.variable(0)
    ...     tick = wb.assign(count, count + 1)
    >>> session = wb.Session(g)
    >>> [int(session.run(tick)) for _ in range(3)]
    [1, 2, 3]
    """
    graph = common_graph([initial])

    def build() -> Tensor:
        start = initial if isinstance(initial, Tensor) else as_array(initial, "The initial value")
        label = "Variable" if name is None else name
        with changed_scope(graph=graph, controls=()):
            tensor: Tensor = emit(VARIABLE, name=label, dtype=start.dtype, shape=start.shape)
        with changed_scope(graph=graph, controls=(), prefix=f"{edge_of(tensor)}/", device=""):
            setter = emit("Assign", tensor, start).node
        parts = (setter.name, *setter.data_inputs[2 if isinstance(start, Tensor) else 1 :])
        add_attrs(graph, edge_of(tensor), {"_initializer": setter.name, "_parts": parts})
        return tensor

    return graph.store.build(build)  # type: ignore[no-any-return]


def assign(variable: Tensor, value: Any, *, name: str | None = None) -> Tensor:
    """Set a variable whenever this node runs. The tensor is the new value."""
    if isinstance(variable, Tensor) and issubclass(type(value), np.ndarray | np.generic):
        value = convert(np.asarray(value), variable.dtype, f"The value for {variable.name!r}")
    return first_output("Assign", variable, value, name=name)


def identity(x: Any, *, name: str | None = None) -> Tensor:
    """`x` again: a place to hang a name, a device or control inputs."""
    return first_output("Identity", x, name=name)


class SparseMatrix(NamedTuple):
    """A sparse matrix as TensorFlow has it: three tensors. `matmul` and `@` take one."""

    indices: Tensor
    values: Tensor
    dense_shape: Tensor

    def __matmul__(self, other: Any) -> Tensor:
        return matmul(self, other)


def sparse_constant(matrix: Any, *, name: str | None = None) -> SparseMatrix:
    """A copy of a SciPy sparse matrix, as three constants.

    >>> import scipy.sparse
    >>> with wb.Graph():
    ...     wb.sparse_constant(scipy.sparse.eye(1000)) @ wb.placeholder("float64", (1000, 1))
    <Tensor 'SparseTensorDenseMatMul:0' float64 (1000, 1)>
    """
    if not _is_sparse(matrix) or matrix.ndim != 2:
        raise InvalidArgumentError("sparse_constant takes a SciPy sparse matrix. Use wb.constant.")
    entries, prefix = matrix.tocoo(), "sparse" if name is None else name
    return SparseMatrix(
        constant(np.stack([entries.row, entries.col], axis=1), name=f"{prefix}/indices"),
        constant(entries.data, name=f"{prefix}/values"),
        constant(entries.shape, "int64", name=f"{prefix}/shape"),
    )


def matmul(
    a: Any, b: Any, *, transpose_a: bool = False, transpose_b: bool = False, name: str | None = None
) -> Tensor:
    """The product of two matrices, or of two stacks of them. `a` may be sparse.

    >>> with wb.Graph():
    ...     wb.matmul(wb.placeholder("float32", (5, 2)), [[1], [1]], name="y")
    <Tensor 'y:0' float32 (5, 1)>
    """
    if _is_sparse(a):
        with common_graph([b]):
            a = sparse_constant(a)
    ranks = [getattr(x, "ndim", None) or 0 for x in (a, b)]
    if not isinstance(a, SparseMatrix) and max(ranks) <= 2:
        return first_output(
            "MatMul", a, b, name=name, transpose_a=transpose_a, transpose_b=transpose_b
        )
    if any(flip and _is_complex(x) for x, flip in ((a, transpose_a), (b, transpose_b))):
        raise InvalidArgumentError(
            "A sparse or batched product would conjugate what it transposes. Transpose first."
        )
    if isinstance(a, SparseMatrix):
        flips = {"adjoint_a": transpose_a, "adjoint_b": transpose_b}
        return first_output("SparseTensorDenseMatMul", *a, b, name=name, **flips)
    return first_output("BatchMatMulV2", a, b, name=name, adj_x=transpose_a, adj_y=transpose_b)


def random_uniform(
    shape: Any, dtype: DTypeLike = "float32", *, seed: int | None = None, name: str | None = None
) -> Tensor:
    """New values in [0, 1) at each step. With a seed, every session draws the same sequence."""
    return _random("RandomUniform", shape, dtype, seed, name)


def random_normal(
    shape: Any, dtype: DTypeLike = "float32", *, seed: int | None = None, name: str | None = None
) -> Tensor:
    """New standard normal values at each step. With a seed, every session draws the same sequence.

    >>> with wb.Graph() as g:
    ...     noise = wb.random_normal((), seed=0)
    >>> bool(wb.Session(g).run(noise) == wb.Session(g).run(noise))
    True
    """
    return _random("RandomStandardNormal", shape, dtype, seed, name)


def _random(op_type: str, shape: Any, dtype: Any, seed: int | None, name: str | None) -> Tensor:
    seeds = {} if seed is None else {"seed": seed, "seed2": 1}  # two zeros would mean no seed
    sizes = [shape] if isinstance(shape, int | np.integer) else shape
    return first_output(op_type, sizes, name=name, dtype=dtype, **seeds)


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

    label = "AllReduce" if name is None else name

    def beside(tensor: Tensor, rank: int) -> Any:
        colocation = [f"loc:@{tensor.node.name}"]
        with changed_scope(device=""):
            return emit("AddN", *tensors, name=label, _collective=rank, _class=colocation)

    return common_graph(tensors).store.build(lambda: [beside(x, i) for i, x in enumerate(tensors)])  # type: ignore[no-any-return]


@contextmanager
def control_dependencies(nodes: Iterable[Any] | None) -> Iterator[None]:
    """Make the nodes of this block run after `nodes` (tensors, nodes or names). None lifts that.

    >>> with wb.Graph() as g:
    ...     v = wb.variable(1)
    ...     with wb.control_dependencies([wb.assign(v, 5)]):
    ...         after = wb.identity(v)
    >>> int(wb.Session(g).run(after))
    5
    """
    controls: tuple[tuple[Graph, str], ...] = ()
    if nodes is not None:
        items = [nodes] if isinstance(nodes, Tensor | Node | str) else list(nodes)
        graph = common_graph(items) if items else Graph()
        added = [(graph, graph.store.node_of(item).name) for item in items]
        controls = (*current_scope.get().controls, *added)
    with changed_scope(controls=controls):
        yield


def _is_sparse(value: Any) -> bool:
    return hasattr(value, "tocoo")


def _is_complex(value: Any) -> bool:
    value = value.values if isinstance(value, SparseMatrix) else value
    return is_complex(value.dtype) if isinstance(value, Tensor) else bool(np.iscomplexobj(value))
