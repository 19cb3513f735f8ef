"""What an op is, and the table of all ops. Names, attrs and meanings are TensorFlow's."""

import difflib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from importlib import import_module
from typing import Any, Literal, NamedTuple, NoReturn, TypeAlias, TypeVar

import numpy as np

from workbench.errors import InvalidArgumentError, NotFoundError
from workbench.ir.attrs import Attr
from workbench.ir.dtypes import ANY, DType
from workbench.ir.node import Node, TensorSpec, producer
from workbench.ir.shapes import Dims, format_shape

Compute: TypeAlias = Callable[..., Any]
Layout: TypeAlias = Literal["dense", "permuted", "gapped"]
"""Whether a tensor's elements lie in C order, in another order, or among others."""
_T = TypeVar("_T")


class Site(NamedTuple):
    """A node about to be made, as its op's shape rule sees it."""

    op: str
    name: str
    edges: tuple[str, ...]
    inputs: Sequence[TensorSpec]
    attrs: Mapping[str, Any]
    nodes: Mapping[str, Node]

    def value(self, index: int) -> Any:
        """An input as Python numbers if it is a constant, or else None."""
        node = self.nodes[producer(self.edges[index])]
        return node.attrs["value"].tolist() if node.op == "Const" and not node.obstacle else None

    def describe(self, index: int) -> str:
        return f"{self.edges[index]!r} {format_shape(self.inputs[index].shape)}"

    def require_rank(self, index: int, *ranks: int) -> None:
        shape = self.inputs[index].shape
        if shape is not None and len(shape) not in ranks:
            wanted = " or ".join(map(str, ranks))
            self.fail(f"needs {self.describe(index)} to have rank {wanted}. Reshape it first.")

    def axis(self, axis: int, rank: int) -> int:
        if not -rank <= axis < rank:
            self.fail(f"has no axis {axis} to work on: {self.describe(0)} allows {rank} axes.")
        return axis % rank

    def fail(self, problem: str) -> NoReturn:
        raise InvalidArgumentError(f"{self.op} {self.name!r} {problem}", node=self.name)


class Binding(NamedTuple):
    """A node about to run, as its op's kernel factory sees it."""

    xp: Any
    """The device's array module: NumPy, CuPy, or the JIT's lazy one."""
    node: Node
    inputs: Sequence[TensorSpec]
    state: Any = None
    lazy: bool = False
    """Set while the JIT runs the kernel on lazy arrays, to record what it does."""

    @property
    def attrs(self) -> Mapping[str, Any]:
        return self.node.attrs

    @property
    def dtype(self) -> DType:
        """The dtype of the first output."""
        return self.node.outputs[0].dtype

    @property
    def has_values(self) -> bool:
        """False while the JIT runs the kernel on lazy arrays. Its code has checks of its own."""
        return not self.lazy and bool(self.xp.__name__ != "lazy")

    def scipy(self, part: str) -> Any:
        """A part of SciPy, or its twin for this device's arrays."""
        if not self.has_values:
            return self.xp
        return import_module(f"{'scipy' if self.xp.__name__ == 'numpy' else 'cupyx.scipy'}.{part}")


class Parameter(NamedTuple):
    name: str
    type: str
    """The name of a type attr such as "T", or of a fixed dtype."""


@dataclass(frozen=True)
class OpDef:
    """All that building, planning and running know of an op. Its gradient is in `backward`."""

    name: str
    summary: str
    signature: str
    """The inputs, as in "x:T y:T". "values:N*T" is a list, whose length becomes attr N."""
    infer: Callable[[Site], TensorSpec | tuple[TensorSpec, ...]]
    kernel: Callable[..., Compute] | None = None
    """Takes a Binding and the host inputs' values. Gives the function of the other inputs."""
    types: Mapping[str, frozenset[DType]] = field(default_factory=lambda: {"T": ANY})
    attrs: Mapping[str, Attr] = field(default_factory=dict)
    host_inputs: tuple[str, ...] = ()
    """Inputs such as axes and shapes, which stay on the host. Constant ones are read only once."""
    result: Literal["new", "view", "borrowed"] = "new"
    """Whose memory the output is in: its own, perhaps its first input's, or the session's."""
    takes_out: bool = False
    """Whether the kernel is element-wise and takes `out=`, which may be one of its inputs."""
    fills_out: bool = False
    """Whether the kernel, though not element-wise, takes an `out=` that is none of its inputs."""
    fusable: bool = False
    """Whether the kernel uses only what the JIT's array module has."""
    state: Callable[[Binding], Any] | None = None
    """Makes what the node remembers from step to step."""
    variable_access: Literal["sets", "updates", "tests"] | None = None
    """What it does to the variable that its first input names, whose state its kernel gets."""
    is_variable: bool = False
    is_runtime: bool = False
    commutative: bool = False
    ignores_values: bool = False
    is_matrix_product: bool = False
    uses_all_cores: bool = False
    checks_integers: bool = False
    launches_only: bool = False
    broadcasts: bool = False
    uses_scoped_buffer: bool = False
    uploads_operands: tuple[str, ...] | None = None
    view_layout: Callable[[Layout, Dims, Dims], Layout | None] = lambda layout, *_: layout
    reads_shape_only: bool = False
    gpu_types: frozenset[DType] = ANY
    """The values of attr T that have a GPU kernel."""
    is_custom: bool = False
    """Whether it came from `register_op`, and so can be replaced and removed."""
    fused_form: Callable[[Mapping[str, Any]], Compute] | None = None
    """For a custom op: from a node's attrs, the function that builds it out of other ops."""

    @cached_property
    def writes_variable(self) -> bool:
        """Whether it is ordered as a write. An op that only tests a variable is, too."""
        return self.variable_access is not None

    @property
    def changes_variable(self) -> bool:
        return self.variable_access in ("sets", "updates")

    @property
    def gives_variable(self) -> bool:
        """Whether its output is the variable again, and so can be the target of another write."""
        return self.writes_variable and self._declared[0].type != "resource"

    @property
    def is_internal(self) -> bool:
        """Whether it is an op that passes put in."""
        return self.name.startswith("_")

    @property
    def is_stateful(self) -> bool:
        return self.state is not None or self.writes_variable

    @property
    def accepts_out(self) -> bool:
        return self.takes_out or self.fills_out

    @cached_property
    def _declared(self) -> tuple[Parameter, ...]:
        return tuple(Parameter(*part.split(":")) for part in self.signature.split())

    @cached_property
    def has_list(self) -> bool:
        return "N*" in self.signature

    def list_length(self, count: int) -> int:
        """Attr N of a node with `count` inputs. Several lists all have that length."""
        return max((count - len(self._declared)) // self.signature.count("N*") + 1, 1)

    def parameters(self, count: int) -> Sequence[Parameter]:
        """One parameter per input of a node with `count` inputs."""
        if not self.has_list:
            return self._declared
        length = self.list_length(count)
        return [
            Parameter(name, kind.removeprefix("N*"))
            for name, kind in self._declared
            for _ in range(length if kind.startswith("N*") else 1)
        ]

    def host_positions(self, count: int) -> tuple[int, ...]:
        if not self.host_inputs:
            return ()
        return tuple(i for i, p in enumerate(self.parameters(count)) if p.name in self.host_inputs)

    def split(self, inputs: Sequence[_T]) -> tuple[list[_T], list[_T]]:
        """The host inputs, which `kernel` takes, and the others, which its function takes."""
        on_host = self.host_positions(len(inputs))
        return [inputs[i] for i in on_host], [x for i, x in enumerate(inputs) if i not in on_host]

    def without_target(self, inputs: Sequence[_T]) -> Sequence[_T]:
        """The inputs whose values it reads: all but a variable that it writes."""
        return inputs[1:] if self.writes_variable else inputs

    def evaluate(self, node: Node, specs: Sequence[TensorSpec], values: Sequence[Any]) -> Any:
        """The node's result from NumPy, at once and with no plan. For an op without state."""
        assert self.kernel is not None
        operands, others = self.split(values)
        with np.errstate(all="ignore"):
            return self.kernel(Binding(np, node, specs), *operands)(*others)


class OpTable(dict[str, OpDef]):
    """A removed op is no longer `in` the table. Indexing still finds it, for its old traces."""

    def __init__(self) -> None:
        super().__init__()
        self.revision = 0
        """Counts the changes that users have made, to ops and to rules."""
        self._retired: dict[str, OpDef] = {}

    def retire(self, name: str) -> None:
        self._retired[name] = replace(self[name], infer=like_input, kernel=None, fused_form=None)
        del self[name]

    def __missing__(self, name: str) -> OpDef:
        return self._retired[name]


OPS = OpTable()


def define(*arguments: Any, **options: Any) -> None:
    op = OpDef(*arguments, **options)
    OPS[op.name] = op


def lookup(name: str) -> OpDef:
    if (op := OPS.get(name)) is None:
        by_lower = {known.lower(): known for known in OPS}
        close = difflib.get_close_matches(str(name).lower(), by_lower, 1)
        hint = f" Did you mean {by_lower[close[0]]!r}?" if close else ""
        raise NotFoundError(f"No op is registered as {name!r}.{hint}")
    return op


def like_input(site: Site) -> TensorSpec:
    """The shape rule of an op that keeps its first input's dtype and shape."""
    return site.inputs[0]


_UNKNOWN = OpDef("", "An op that is not registered.", "", like_input)


def traits(op: str) -> OpDef:
    """The op's definition. For an unknown op, as a file may hold, one that has no traits."""
    return OPS.get(op, _UNKNOWN)
