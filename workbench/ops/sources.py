"""Ops that make a tensor from nothing, or from a shape alone."""

from typing import Any

from workbench.ir import attrs
from workbench.ir.dtypes import INDEX, as_dtype
from workbench.ir.node import TensorSpec
from workbench.ir.registry import Binding, Compute, Site, Traits, define, like_input
from workbench.ir.shapes import MAX_RANK, Shape
from workbench.ops.kernels import per_call


def shape_input(site: Site, index: int) -> Shape:
    """The shape that an input holds, as far as it is known."""
    site.require_rank(index, 1)
    if (sizes := site.value(index)) is None:
        length = site.inputs[index].shape
        return None if length is None or length[0] is None else (None,) * length[0]
    if len(sizes) > MAX_RANK or min(sizes, default=0) < 0:
        site.fail(f"cannot have the shape {sizes}: give up to {MAX_RANK} sizes, none negative.")
    return tuple(sizes)


def _infer_const(site: Site) -> TensorSpec:
    value, dtype = site.attrs["value"], site.attrs["dtype"]
    if value.dtype != dtype:
        site.fail(f"has dtype {dtype}, but its value is {value.dtype}. Make them agree.")
    return TensorSpec(dtype, value.shape)


def declared(site: Site) -> TensorSpec:
    return TensorSpec(site.attrs["dtype"], site.attrs["shape"])


define(
    "Const", "A fixed value.", "", _infer_const,
    attrs={"value": attrs.Attr(attrs.frozen_copy), "dtype": attrs.dtype()}, result="borrowed",
)  # fmt: skip
define(
    "Placeholder", "A value that each step is fed.", "", declared,
    attrs={"dtype": attrs.dtype(), "shape": attrs.shape(None)}, traffic="none",
)  # fmt: skip


def _infer_fill(site: Site) -> TensorSpec:
    site.require_rank(1, 0)
    return TensorSpec(site.inputs[1].dtype, shape_input(site, 0))


@per_call
def _fill(at: Binding, dims: list[int], value: Any) -> Any:
    result = at.xp.empty(tuple(dims), at.dtype)
    result[...] = value
    return result


define(
    "Fill", "A tensor of the given shape, with one value everywhere.",
    "dims:index_type@host value:T", _infer_fill, _fill,
    types={"index_type": INDEX}, gradient=lambda at, dy: [None, dy.sum()], flops=0,
)  # fmt: skip


def _filled_like(name: str, summary: str, function: str) -> None:
    define(
        name, summary, "x:T", like_input, lambda at: getattr(at.xp, function),
        flow="flat", flops=0, traffic="result", ignores_values=True, fusable=True,
    )  # fmt: skip


_filled_like("ZerosLike", "Zeros in the shape of x.", "zeros_like")
_filled_like("OnesLike", "Ones in the shape of x.", "ones_like")


def _infer_shape(site: Site, index: int = 0) -> TensorSpec:
    shape = site.inputs[index].shape
    return TensorSpec(site.attrs["out_type"], (None if shape is None else len(shape),))


_MEASURES: Traits = {"types": {"out_type": INDEX}, "traffic": "none", "ignores_values": True}


def _measure(name: str, summary: str, infer: Any, attribute: str, **options: Any) -> None:
    def kernel(at: Binding) -> Compute:
        return lambda x: at.xp.array(getattr(x, attribute), at.dtype)

    define(name, summary, "input:T", infer, kernel, reads_shape_only=True, **_MEASURES, **options)


_OUT_TYPE = {"out_type": attrs.dtype("int32")}
_measure("Shape", "The size of each axis.", _infer_shape, "shape", attrs=_OUT_TYPE)
_measure(
    "Size", "The number of elements.", lambda site: TensorSpec(site.attrs["out_type"], ()), "size",
    attrs=_OUT_TYPE,
)  # fmt: skip
_measure("Rank", "The number of axes.", lambda _: TensorSpec(as_dtype("int32"), ()), "ndim")


@per_call
def _shapes(at: Binding, *inputs: Any) -> Any:
    found = tuple(at.xp.array(x.shape, at.dtype) for x in inputs)
    return found if len(found) > 1 else found[0]


define(
    "ShapeN", "The shape of each input.",
    "input:N*T", lambda site: tuple(_infer_shape(site, index) for index in range(len(site.inputs))),
    _shapes,
    attrs=_OUT_TYPE, **_MEASURES,
)  # fmt: skip
