"""What an op is, and `OPS`, the table of all ops. Names, attrs and meanings are TensorFlow's.

An op is defined once, by a call of `define` in its family's module under `ops/`:

    define(
        "Cross", "The cross products of 3-vectors.",
        "a:T b:T", _infer_cross, _cross,
        types={"T": REAL},
        gradient=_cross_gradient, flops=3,
    )

Its rules are functions, and each sees a node at another moment of its life:

    infer            a `Site`, while the node is made, and gives its outputs' dtypes and shapes.
                     It refuses with `site.fail`, or by raising ValueError.
    kernel           a `Binding`, when a plan is made, and gives the function that each step calls
    gradient         a `Forward` (see `ops.backward`), and builds its inputs' gradients
    flops, scratch   its `Sizes`, when a step is analysed or predicted

The other fields are *traits*: facts that other packages ask for, so that they need not know ops
by name.

>>> traits("Mul").commutative, traits("NoSuchOp").commutative
(True, False)
"""

import difflib
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from importlib import import_module
from typing import Any, Literal, NamedTuple, NoReturn, TypeAlias, TypeVar

import numpy as np

from workbench.errors import InvalidArgumentError, NotFoundError
from workbench.ir.attrs import Attr
from workbench.ir.dtypes import ANY, INDEX, DType
from workbench.ir.node import Node, TensorSpec, producer
from workbench.ir.shapes import Dims, format_shape

Compute: TypeAlias = Callable[..., Any]
Traits: TypeAlias = dict[str, Any]
"""Fields of `OpDef` that several ops have in common."""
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

    def scipy(self, part: str) -> Any:
        """A part of SciPy, or its twin for this device's arrays."""
        if self.lazy:
            return self.xp
        return import_module(f"{'scipy' if self.xp is np else 'cupyx.scipy'}.{part}")


class Sizes(NamedTuple):
    """A node with the shapes of one step, as its op's rules for flops and scratch see it."""

    inputs: Sequence[tuple[int, ...]]
    output: tuple[int, ...]
    attrs: Mapping[str, Any]

    def count(self, index: int) -> int:
        return math.prod(self.inputs[index])

    @property
    def results(self) -> int:
        return math.prod(self.output)


class Parameter(NamedTuple):
    name: str
    type: str
    """The name of a type attr such as "T", or of a fixed dtype."""


@dataclass(frozen=True)
class OpDef:
    """All that building, differentiating, planning, running and analysing know of an op."""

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

    # Its gradient.
    gradient: Callable[..., Sequence[Any]] | None = None
    flow: Literal["flat", "moves", "picks", "scales"] | None = None
    """How `gradient` treats `dy`. It is used to find elements whose gradient must be zero.

    flat      nothing: no gradient passes
    moves     only moves, adds or negates its elements
    picks     the same, and may leave elements of an input with none
    scales    multiplies each by a slope, and passes the product through `Forward.where_used`
    """
    tie: int | None = None
    """Which side's slope to use at a corner, such as Relu's at 0: that where the first input is
    above (1) or below (-1). With 0 it takes no side of its own. A comparison has one too."""

    # Its cost, which `ops.costs` adds up.
    flops: float | Callable[[Sizes], float] | None = None
    """A count for each element of the result, or a rule for the total. None is "unknown"."""
    traffic: Literal["all", "picked", "result", "none"] = "all"
    """The bytes that it moves: its result and all of its inputs, or what it picks from the first,
    or only its result, or none."""
    scratch: float | Callable[[Sizes], int] = 0
    """The kernel's temporary arrays: a multiple of its largest input, or a rule for elements."""
    scratch_in_place: float | None = None
    """That multiple when the result is written over an input, if it differs."""

    # Its memory.
    result: Literal["new", "view", "borrowed"] = "new"
    """new: a buffer of its own. view: it may share its first input's. borrowed: the session's."""
    view_layout: Callable[[Layout, Dims, Dims], Layout | None] = lambda layout, *_: layout
    """From the input's layout and shape and the output's shape: the view's, or None for a copy."""
    takes_out: bool = False
    """Whether the kernel is element-wise and takes `out=`, which may be one of its inputs."""
    fills_out: bool = False
    """Whether the kernel, though not element-wise, takes an `out=` that is none of its inputs."""
    uses_scoped_buffer: bool = False

    # Its state.
    state: Callable[[Binding], Any] | None = None
    """Makes what the node remembers from step to step."""
    is_variable: bool = False
    variable_access: Literal["sets", "updates", "tests"] | None = None
    """What it does to the variable that its first input names, whose state its kernel gets."""

    # What it computes.
    commutative: bool = False
    broadcasts: bool = False
    """Whether its inputs' elements line up with its result's by NumPy's broadcasting."""
    carries: Literal["some", "all"] | None = None
    """Which of its first input's elements the result holds, if it is a subscript or a reshaping."""
    ignores_values: bool = False
    """Whether only its inputs' shapes matter to it."""
    reads_shape_only: bool = False
    """Whether it measures its one input, which then need not be copied to its device."""
    is_matrix_product: bool = False

    # How it runs.
    fusable: bool = False
    """Whether the kernel uses only what the JIT's array module, `jit/lazy.py`, has."""
    gpu_types: frozenset[DType] = ANY
    """The values of attr T that have a GPU kernel."""
    launches_only: bool = False
    """Whether on a GPU it only queues work, with no wait, upload or call of a library."""
    checks_integers: bool = False
    """Whether on integers it looks at its inputs first, as for a divisor of zero."""
    uploads_operands: tuple[str, ...] | None = None
    """If the kernel keeps its host inputs on the device: the attrs that decide in what form."""
    uses_all_cores: bool = False
    is_runtime: bool = False
    """Whether it has no kernel, since a plan has an instruction of its own for it."""
    is_custom: bool = False
    """Whether it came from `register_op`, and so can be replaced and removed."""
    fused_form: Callable[[Mapping[str, Any]], Compute] | None = None
    """For a custom op: from a node's attrs, the function that builds it out of other ops."""

    @cached_property
    def writes_variable(self) -> bool:
        """Whether it is ordered as a write. An op that only tests a variable is, too."""
        return self.variable_access is not None

    @cached_property
    def changes_variable(self) -> bool:
        return self.variable_access in ("sets", "updates")

    @property
    def gives_variable(self) -> bool:
        """Whether its output is the variable again, and so can be the target of another write."""
        return self.writes_variable and self._declared[0].type != "resource"

    @cached_property
    def is_internal(self) -> bool:
        """Whether it is an op that passes put in."""
        return self.name.startswith("_")

    @cached_property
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
        self._retired[name] = replace(
            self[name], infer=like_input, kernel=None, gradient=None, flops=0, fused_form=None
        )
        del self[name]

    def __missing__(self, name: str) -> OpDef:
        return self._retired[name]


OPS = OpTable()


def define(name: str, summary: str, signature: str, *rules: Any, **given: Any) -> None:
    """Add an op. The arguments are `OpDef`'s, but what follows from the others can be left out.

    In the signature, "axis:Tidx@host" marks a host input. Unless `types` says otherwise, T is any
    dtype, and any other type attr there is that of an index.
    """
    inputs = [part.removesuffix("@host").replace("N*", "").split(":") for part in signature.split()]
    types = {kind: ANY if kind == "T" else INDEX for _, kind in inputs if kind[0].isupper()}
    implied: dict[str, Any] = {
        "host_inputs": tuple(x.partition(":")[0] for x in signature.split() if "@host" in x),
        "broadcasts": given.get("takes_out", False),
    }
    if not given.get("is_matrix_product"):
        implied["launches_only"] = given.get("takes_out") or given.get("fusable", False)
    if given.get("flow") == "flat":
        implied["gradient"] = lambda at, *dys: []
    shares_memory = given.get("result", "new") != "new" and "variable_access" not in given
    if given.get("traffic", "none" if shares_memory else "all") == "none":
        implied |= {"traffic": "none", "flops": 0}
    options = implied | given | {"types": types | given.get("types", {})}
    OPS[name] = OpDef(name, summary, signature.replace("@host", ""), *rules, **options)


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
