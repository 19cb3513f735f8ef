"""Ops that change the dtype: Cast, and the real numbers in complex ones."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from workbench.ir import attrs
from workbench.ir.dtypes import ANY, COMPLEX, FLOAT, INEXACT, DType, as_dtype
from workbench.ir.node import TensorSpec
from workbench.ir.registry import Binding, Compute, Site, define
from workbench.ops.plumbing import identity


def _truncating_cast(at: Binding) -> Compute:
    """Cut off the binary digits that the narrower float lacks, where a plain cast would round."""
    xp, digits = at.xp, np.finfo(at.dtype).nmant + 1
    keeps_imaginary = at.dtype in COMPLEX and at.attrs["SrcT"] in COMPLEX

    def cut(x: Any) -> Any:
        fraction, exponent = xp.frexp(x)
        return xp.ldexp(xp.trunc(fraction * 2**digits), exponent - digits)

    def cast(x: Any) -> Any:
        result = xp.array(cut(xp.real(x)), at.dtype)
        if keeps_imaginary:
            xp.imag(result)[...] = cut(xp.imag(x))
        return result

    return cast


def _cast(at: Binding) -> Compute:
    source, dtype = at.attrs["SrcT"], at.dtype
    narrows = {source, dtype} <= INEXACT and np.finfo(dtype).nmant < np.finfo(source).nmant
    if narrows and at.attrs["Truncate"]:
        return _truncating_cast(at)
    part: Compute = at.xp.real if source in COMPLEX and dtype not in COMPLEX else identity
    return lambda x: part(x).astype(dtype)


define(
    "Cast",
    "x in another dtype. Floats round toward zero, and complex numbers keep their real part.",
    "x:SrcT", lambda site: TensorSpec(site.attrs["DstT"], site.inputs[0].shape), _cast,
    types={"SrcT": ANY}, attrs={"DstT": attrs.dtype(), "Truncate": attrs.flag()},
    gradient=lambda at, dy: [dy.astype(at.inputs[0].dtype)], flow="moves", flops=1, fusable=True,
    broadcasts=True, carries="all",
)  # fmt: skip


def _part_dtype(known: Mapping[str, Any]) -> DType:
    return as_dtype("float64" if known["T"] == np.complex128 else "float32")


def _infer_part(site: Site) -> TensorSpec:
    if (dtype := _part_dtype(site.attrs)) != site.attrs["Tout"]:
        site.fail(f"gives {dtype} for {site.attrs['T']}, not {site.attrs['Tout']}. Leave Tout out.")
    return TensorSpec(dtype, site.inputs[0].shape)


def _complex_to_real(name: str, summary: str, kernel: Any, **options: Any) -> None:
    options["types"] = {"T": COMPLEX, "Tout": FLOAT - {as_dtype("float16")}}
    options["attrs"] = {"Tout": attrs.Attr(as_dtype, _part_dtype)}
    define(name, summary, "input:T", _infer_part, kernel, launches_only=True, **options)


_PART = {"result": "view", "view_layout": lambda *_: "gapped"}
_complex_to_real("Real", "The real part.", lambda at: at.xp.real, **_PART)
_complex_to_real("Imag", "The imaginary part.", lambda at: at.xp.imag, **_PART)
_complex_to_real("ComplexAbs", "|x|, for complex x.", lambda at: at.xp.absolute, flops=1)
