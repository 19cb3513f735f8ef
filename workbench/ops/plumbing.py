"""Ops that compute nothing: they order nodes, or carry values in, out and across devices.

Those whose names start with "_" are put in by passes, and the executor itself runs them.
"""

from typing import Any

from workbench.graph.node import TensorSpec
from workbench.ops import attrs
from workbench.ops.registry import Site, define, like_input

SOURCE, SINK = "_SOURCE", "_SINK"


def identity(x: Any) -> Any:
    return x


def _no_outputs(site: Site) -> tuple[TensorSpec, ...]:
    return ()


def _carried(site: Site) -> TensorSpec:
    return TensorSpec(site.attrs["T"], site.attrs["shape"])


define("NoOp", "Does nothing, after its control inputs.", "", _no_outputs, lambda _: lambda: None)
define(
    "Identity", "Its input.", "input:T", like_input, lambda _: identity, result="view", fusable=True
)

_CARRIED = {"T": attrs.dtype(), "shape": attrs.shape(None)}
_INDEX = {"index": attrs.integer()}
define("_Arg", "A step's feed.", "", _carried, attrs=_CARRIED | _INDEX, result="borrowed")
define("_Cluster", "Nodes that the JIT compiles together.", "", _no_outputs)
define("_Retval", "A step's fetch.", "input:T", _no_outputs, attrs=_INDEX)
define("_Send", "Offers a tensor to another device.", "tensor:T", _no_outputs, attrs=_INDEX)
define("_Recv", "Copies a tensor from another device.", "", _carried, attrs=_CARRIED | _INDEX)
