"""Variables, and the ops that write them.

A variable's value is in a `Cell`. A write's kernel is also given its step's `journal`, by which the
write is undone if the step fails.

TensorFlow has two kinds. A reference variable's output is its value. A resource variable's is a
handle, which only the ops made for it accept. A step turns each handle into the value (see
`passes.variables`), so both kinds share their kernels.
"""

import operator
from collections.abc import Callable
from typing import Any, NamedTuple

from workbench.errors import UnimplementedError
from workbench.ir import attrs
from workbench.ir.dtypes import ANY, INEXACT, NUMBER, RESOURCE, DType, as_dtype
from workbench.ir.node import Node, TensorSpec, producer
from workbench.ir.registry import Binding, Compute, Site, define, traits
from workbench.ir.shapes import compatible, merge
from workbench.ops.cells import Cell, Writer
from workbench.ops.plumbing import identity, pass_on
from workbench.ops.sources import declared

VARIABLE, HANDLE = "VariableV2", "VarHandleOp"
ORIGIN = "_origin"
"""The attr of an Assign that gives a variable its initial value. See `runtime.initial_values`."""
_ANONYMOUS = "cd2c89b7-88b7-44c8-ad83-06c2a9158347"  # TensorFlow's shared_name for "share nothing"


class SharedName(NamedTuple):
    """What makes nodes one variable. The two kinds of variable are named apart."""

    container: str
    name: str
    is_resource: bool


def has_state(node: Node) -> bool:
    """Whether a session keeps something for the node: a value, or a place in a random stream."""
    return traits(node.op).state is not None


def shared_name(node: Node) -> SharedName | None:
    """None for a node that is no variable, or one that shares with no other."""
    if not traits(node.op).is_variable or node.obstacle or node.attrs["shared_name"] == _ANONYMOUS:
        return None
    name = node.attrs["shared_name"] or node.name
    return SharedName(node.attrs["container"], name, node.op == HANDLE)


def value_spec(variable: Node) -> TensorSpec:
    """What a variable of either kind holds."""
    if variable.op == HANDLE and variable.obstacle is None:
        return TensorSpec(variable.attrs["dtype"], variable.attrs["shape"])
    return variable.outputs[0]


def _variable(name: str, summary: str, infer: Callable[[Site], TensorSpec], **more: Any) -> None:
    naming = {"container": attrs.text(""), "shared_name": attrs.text("")}
    define(
        name, summary, "", infer, lambda at: at.state.read,
        attrs={"dtype": attrs.dtype(), "shape": attrs.shape(), **naming, **more},
        result="borrowed", state=lambda at: Cell(at.node), is_variable=True,
    )  # fmt: skip


def _no_devices(devices: Any) -> tuple[()]:
    if len(devices):
        raise ValueError("a variable lives on one device, so the list must be empty")
    return ()


_variable(VARIABLE, "A value that the session keeps from step to step.", declared)
_variable(
    "Variable", "The first form of VariableV2, in which an empty shape means an unknown one.",
    lambda site: TensorSpec(site.attrs["dtype"], site.attrs["shape"] or None),
)  # fmt: skip
_variable(
    HANDLE, "A handle to a value that the session keeps from step to step.",
    lambda _: TensorSpec(RESOURCE, ()),
    debug_name=attrs.text(""), allowed_devices=attrs.Attr(_no_devices, ()),
)  # fmt: skip


def _target(site: Site) -> TensorSpec:
    """What the variable in the first input holds."""
    node, spec = site.nodes[producer(site.edges[0])], site.inputs[0]
    if node.obstacle is not None:
        raise UnimplementedError(
            f"{site.op} {site.name!r} gets its variable from {node.name!r}, which cannot run.",
            node=site.name,
        )
    if traits(site.op).gives_variable:
        if not (traits(node.op).is_variable or traits(node.op).gives_variable):
            site.fail(f"can only write to a variable, and {node.name!r} is none. Use wb.variable.")
    elif spec.dtype == RESOURCE and node.op != HANDLE:
        raise UnimplementedError(
            f"{site.op} {site.name!r} needs its handle straight from a VarHandleOp.", node=site.name
        )
    elif spec.dtype == RESOURCE:
        spec = value_spec(node)
    if spec.dtype != (wanted := site.attrs.get("dtype", site.attrs.get("T", spec.dtype))):
        site.fail(f"works on {wanted}, but {node.name!r} holds {spec.dtype}. Make them agree.")
    return spec


def _infer_write(site: Site) -> tuple[TensorSpec, ...]:
    target, value = _target(site), site.inputs[-1]
    if len(site.inputs) == 3:
        site.require_rank(1, 0)  # the learning rate
    if not compatible(target.shape, value.shape):
        if site.op == "Assign" and not site.attrs["validate_shape"]:
            raise UnimplementedError(f"Assign {site.name!r} {_FIXED_SHAPE}.", node=site.name)
        site.fail(
            f"cannot store {site.describe(-1)} in {site.edges[0]!r} {target.shape}: the shapes "
            "differ."
        )
    if site.inputs[0].dtype == RESOURCE:
        return ()
    return (TensorSpec(target.dtype, merge(target.shape, value.shape)),)


_FIXED_SHAPE = "cannot change a shape that the variable declares. Declare it as unknown"


def _assign(at: Binding) -> Compute:
    validates, origin = at.attrs["validate_shape"], at.attrs.get(ORIGIN)

    def assign(value: Any, journal: Writer | None = None) -> Any:
        if not compatible(at.inputs[0].shape, value.shape):
            if not validates:
                raise UnimplementedError(f"it {_FIXED_SHAPE}")
            raise ValueError(f"the variable's shape is {at.inputs[0].shape}")
        stored = at.xp.array(value)
        if origin is not None:
            at.state.start(stored, origin)
            return stored
        with at.state.lock:
            if validates and (old := at.state.value) is not None and old.shape != value.shape:
                raise ValueError(f"the variable's shape is {old.shape}")
            at.state.write(stored, journal)
        return stored

    return assign


def _update(amount: Callable[..., Any], subtracts: bool) -> Callable[[Binding], Compute]:
    def kernel(at: Binding) -> Compute:
        cell, signed = at.state, operator.neg if subtracts else at.xp.array

        def update(*operands: Any, journal: Writer | None = None) -> Any:
            change = amount(*operands)
            with cell.lock:
                if (old := cell.read()).shape != change.shape:
                    raise ValueError(f"the variable's shape is {old.shape}")
                new = old - change if subtracts else old + change
                cell.write(new, journal, lambda: signed(change))
            return new

        return update

    return kernel


def _scaled(alpha: Any, delta: Any) -> Any:
    if alpha.ndim:
        raise ValueError("the learning rate must be a scalar")
    return alpha * delta


# Every write takes the variable's lock, whatever `use_locking` says.
_LOCKING = {"use_locking": attrs.flag()}
_REFERENCE, _RESOURCE = "ref:T value:T", "resource:resource value:dtype"
_DESCENDS = "One step of gradient descent: subtracts alpha * delta from a variable."
_SET = {"kernel": _assign, "flops": 0, "variable_access": "sets"}
_ADD = {"kernel": _update(identity, subtracts=False), "flops": 1}
_SUBTRACT = {"kernel": _update(identity, subtracts=True), "flops": 1}
_DESCEND = {"kernel": _update(_scaled, subtracts=True), "flops": 2, "scratch": 1}


def _writer(
    name: str, summary: str, signature: str, family: frozenset[DType], **given: Any
) -> None:
    usual = {"types": {signature.rpartition(":")[2]: family}, "variable_access": "updates"}
    define(name, summary, signature, _infer_write, result="borrowed", **usual | given)


# fmt: off
_writer("Assign", "Sets a variable, and gives its new value.", _REFERENCE, ANY, **_SET,
        attrs={"use_locking": attrs.flag(True), "validate_shape": attrs.flag(True)})
_writer("AssignAdd", "Adds to a variable, atomically.", _REFERENCE, NUMBER, **_ADD, attrs=_LOCKING)
_writer("AssignSub", "Subtracts from a variable, atomically.", _REFERENCE, NUMBER, **_SUBTRACT,
        attrs=_LOCKING)
_writer("AssignVariableOp", "Sets a resource variable.", _RESOURCE, ANY, **_SET,
        attrs={"validate_shape": attrs.flag()})
_writer("AssignAddVariableOp", "Adds to a resource variable, atomically.", _RESOURCE, NUMBER,
        **_ADD)
_writer("AssignSubVariableOp", "Subtracts from a resource variable, atomically.", _RESOURCE, NUMBER,
        **_SUBTRACT)
for _name, _kind in (("ApplyGradientDescent", "T"), ("ResourceApplyGradientDescent", "resource")):
    _writer(_name, _DESCENDS, f"var:{_kind} alpha:T delta:T", INEXACT, **_DESCEND, attrs=_LOCKING)
# fmt: on


define(
    "ReadVariableOp", "A resource variable's value.",
    "resource:resource", _target, lambda _: lambda value: value,
    attrs={"dtype": attrs.dtype()}, gradient=pass_on, flow="moves", result="view",
)  # fmt: skip


def _infer_is_initialized(site: Site) -> TensorSpec:
    _target(site)
    return TensorSpec(as_dtype("bool"), ())


define(
    "VarIsInitializedOp", "Whether a resource variable has a value.",
    "resource:resource", _infer_is_initialized,
    lambda at: lambda: at.xp.array(at.state.value is not None),
    traffic="none", variable_access="tests",
)  # fmt: skip
