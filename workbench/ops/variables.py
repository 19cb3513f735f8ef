"""Variables, and the ops that write them.

A write replaces the variable's array and never changes the old one. So a step that has read a
variable keeps a whole value, whatever other threads do or whenever it is interrupted.
"""

import operator
import threading
from collections.abc import Callable
from typing import Any

from workbench.errors import FailedPreconditionError
from workbench.graph.dtypes import ANY, NUMBER
from workbench.graph.node import Node, TensorSpec
from workbench.graph.shapes import compatible, merge
from workbench.ops import attrs
from workbench.ops.registry import Binding, Compute, Site, define
from workbench.ops.sources import declared

VARIABLE = "VariableV2"


class Cell:
    """Where a session keeps one variable's value, in its device's memory."""

    def __init__(self, node: Node) -> None:
        self.name = node.name
        self.value: Any = None
        self.lock = threading.Lock()

    def read(self) -> Any:
        if (value := self.value) is None:
            raise FailedPreconditionError(
                f"variable {self.name!r} has no value yet. Assign to it first, or feed it"
            )
        return value


define(
    VARIABLE,
    "A value that the session keeps from step to step.",
    "",
    declared,
    lambda at: at.state.read,
    attrs={
        "dtype": attrs.dtype(),
        "shape": attrs.shape(),
        "container": attrs.text(""),
        "shared_name": attrs.text(""),
    },
    result="borrowed",
    state=lambda at: Cell(at.node),
)


def _infer_write(site: Site) -> TensorSpec:
    target, value = site.inputs
    if site.nodes.get(site.edges[0], Node("", "")).op != VARIABLE:
        site.fail(f"can only write to a variable, and {site.edges[0]!r} is none. Use wb.variable.")
    if not compatible(target.shape, value.shape):
        site.fail(f"cannot store {site.describe(1)} in {site.describe(0)}: the shapes differ.")
    return TensorSpec(target.dtype, merge(target.shape, value.shape))


def _assign(at: Binding) -> Compute:
    def assign(value: Any) -> Any:
        if not compatible(at.inputs[0].shape, value.shape):
            raise ValueError(f"the variable's shape is {at.inputs[0].shape}")
        stored = at.xp.array(value)
        with at.state.lock:
            at.state.value = stored
        return stored

    return assign


def _update(combine: Callable[[Any, Any], Any]) -> Callable[[Binding], Compute]:
    def kernel(at: Binding) -> Compute:
        def update(change: Any) -> Any:
            with at.state.lock:
                if (old := at.state.read()).shape != change.shape:
                    raise ValueError(f"the variable's shape is {old.shape}")
                at.state.value = new = combine(old, change)
            return new

        return update

    return kernel


for _name, _summary, _types, _kernel in (
    ("Assign", "Sets a variable, and gives its new value.", ANY, _assign),
    ("AssignAdd", "Adds to a variable, atomically.", NUMBER, _update(operator.add)),
    ("AssignSub", "Subtracts from a variable, atomically.", NUMBER, _update(operator.sub)),
):
    define(
        _name,
        _summary,
        "ref:T value:T",
        _infer_write,
        _kernel,
        types={"T": _types},
        attrs={"use_locking": attrs.flag(_name == "Assign")},
        result="borrowed",
        writes_variable=True,
    )
