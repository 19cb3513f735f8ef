"""Ops that compute nothing: they order nodes, or carry values in, out and across devices.

Those whose names start with "_" are put in by passes, and the executor itself runs them.
"""

from typing import Any

from workbench.ir import attrs
from workbench.ir.dtypes import ANY
from workbench.ir.inference import EACH_ITS_OWN
from workbench.ir.node import TensorSpec
from workbench.ir.registry import Binding, Compute, Site, define, like_input
from workbench.ops.backward import Forward, Gradients
from workbench.ops.kernels import agreed, checked

SOURCE, SINK = "_SOURCE", "_SINK"


def identity(x: Any) -> Any:
    return x


def pass_on(at: Forward, *dys: Any) -> Gradients:
    """The gradient rule of an op whose outputs are its inputs."""
    return dys


def _no_outputs(site: Site) -> tuple[TensorSpec, ...]:
    return ()


def _carried(site: Site) -> TensorSpec:
    return TensorSpec(site.attrs["T"], site.attrs["shape"])


define(
    "NoOp", "Does nothing, after its control inputs.", "", _no_outputs, lambda _: lambda: None,
    traffic="none",
)  # fmt: skip
define(
    "Identity", "Its input.", "input:T", like_input, lambda _: identity,
    gradient=pass_on, flow="moves", result="view", fusable=True,
)  # fmt: skip
define(
    "StopGradient", "Its input, as a constant to differentiation.",
    "input:T", like_input, lambda _: identity,
    flow="flat", result="view", fusable=True,
)  # fmt: skip


def _infer_default(site: Site) -> TensorSpec:
    agreed(site.inputs[0].shape, site.attrs["shape"], "its default")
    return TensorSpec(site.inputs[0].dtype, site.attrs["shape"])


define(
    "PlaceholderWithDefault", "A value that a step may be fed, or else its input.",
    "input:dtype", _infer_default, checked(lambda at, x: x),
    types={"dtype": ANY}, attrs={"shape": attrs.shape()},
    gradient=pass_on, flow="moves", result="view",
)  # fmt: skip


def _identity_n(at: Binding) -> Compute:
    """It copies, since buffer reuse follows views of a first input only."""
    if len(at.inputs) == 1:
        return lambda x: x.copy()
    return lambda *values: tuple(x.copy() for x in values)


define(
    "IdentityN", "Its inputs, once all of them are ready.",
    f"input:{EACH_ITS_OWN}", lambda site: tuple(site.inputs), _identity_n,
    gradient=pass_on, flow="moves", traffic="none", launches_only=True,
)  # fmt: skip


def _runtime_op(name: str, summary: str, signature: str, **given: Any) -> None:
    """One end of a tensor's way into or out of a device. A copy is timed apart from the ops."""
    carried = {} if signature else {"T": attrs.dtype(), "shape": attrs.shape(None)}
    define(
        name, summary, signature, _no_outputs if signature else _carried,
        attrs=carried | {"index": attrs.integer()}, traffic="none", is_runtime=True, **given,
    )  # fmt: skip


_runtime_op("_Arg", "A step's feed.", "", result="borrowed")
define(
    "_Cluster", "Nodes that the JIT compiles together.", "", _no_outputs,
    flops=0, launches_only=True, uses_all_cores=True, is_runtime=True,
)  # fmt: skip
_runtime_op("_Retval", "A step's fetch.", "input:T")
_runtime_op("_Send", "Offers a tensor to another device.", "tensor:T")
_runtime_op("_Recv", "Copies a tensor from another device.", "")
