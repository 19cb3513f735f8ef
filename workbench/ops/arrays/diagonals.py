"""Diagonals and bands of matrices, and the cross product."""

from typing import Any

from workbench.graph.emit import emit
from workbench.graph.tensor import Tensor
from workbench.ir.dtypes import NUMBER, REAL
from workbench.ir.node import TensorSpec
from workbench.ir.registry import Binding, Site
from workbench.ir.shapes import compatible, merge
from workbench.ops.arrays.indexing import as_rows
from workbench.ops.arrays.solvers import matrices
from workbench.ops.backward import Forward, Gradients
from workbench.ops.kernels import define_checked


def _infer_band(site: Site) -> TensorSpec:
    shape = matrices(site, 0) or (None, None)
    for index, size in zip((1, 2), shape[-2:], strict=True):
        site.require_rank(index, 0)
        if size is not None and (count := site.value(index) or 0) > size:
            site.fail(f"cannot keep {count} diagonals of {site.describe(0)}. For all, give -1.")
    return site.inputs[0]


def _band(at: Binding, x: Any, below: int, above: int) -> Any:
    xp, (rows, columns) = at.xp, x.shape[-2:]
    offset = xp.arange(columns) - xp.arange(rows).reshape((rows, 1))
    low, high = -rows if below < 0 else -below, columns if above < 0 else above
    return xp.where((offset >= low) & (offset <= high), x, at.dtype.type(0))


def _band_gradient(at: Forward, dy: Tensor) -> Gradients:
    return [emit("MatrixBandPart", dy, *at.inputs[1:])]


define_checked(
    "MatrixBandPart",
    "Keeps so many diagonals below and above the main one, and zeroes the rest. -1 keeps all.",
    "input:T num_lower:Tindex@host num_upper:Tindex@host", _infer_band, _band,
    gradient=_band_gradient, flow="picks", flops=0, scratch=2.25,
)  # fmt: skip


def _infer_diag(site: Site) -> TensorSpec:
    dtype, shape = site.inputs[0]
    if shape == ():
        site.fail(f"needs {site.describe(0)} to have an axis. Reshape it first.")
    return TensorSpec(dtype, shape and shape * 2)


def _diag(at: Binding, x: Any) -> Any:
    result = at.xp.zeros((x.size * x.size,), at.dtype)
    result[:: x.size + 1] = as_rows(x, x.ndim)
    return result.reshape(x.shape * 2)


def _infer_diag_part(site: Site) -> TensorSpec:
    dtype, shape = site.inputs[0]
    if shape is None:
        return site.inputs[0]
    first, second = shape[: len(shape) // 2], shape[len(shape) // 2 :]
    if not shape or not compatible(first, second):
        site.fail(f"needs a shape with two equal halves, such as (3, 3), not {site.describe(0)}.")
    return TensorSpec(dtype, merge(first, second))


def _diag_part(at: Binding, x: Any) -> Any:
    half = x.ndim // 2
    side = as_rows(x, half).shape[0]
    return x.reshape((side, side)).diagonal().copy().reshape(x.shape[:half])


define_checked(
    "Diag", "Zeros, with these values on the diagonal.",
    "diagonal:T", _infer_diag, _diag,
    types={"T": NUMBER},
    gradient=lambda at, dy: [emit("DiagPart", dy)], flow="moves", flops=0,
)  # fmt: skip
define_checked(
    "DiagPart", "The diagonal.",
    "input:T", _infer_diag_part, _diag_part,
    types={"T": NUMBER},
    gradient=lambda at, dy: [emit("Diag", dy)], flow="picks", flops=0,
)  # fmt: skip


def _infer_cross(site: Site) -> TensorSpec:
    (dtype, a), (_, b) = site.inputs
    if not compatible(a, b) or (
        (shape := merge(a, b)) is not None and not compatible(shape[-1:], (3,))
    ):
        site.fail(f"needs one shape that ends in 3, not {site.describe(0)} and {site.describe(1)}.")
    return TensorSpec(dtype, shape)


def _cross(at: Binding, a: Any, b: Any) -> Any:
    def turned(x: Any) -> Any:
        """(x, y, z) becomes (y, z, x)."""
        return at.xp.roll(x, -1, -1)

    return turned(a * turned(b) - turned(a) * b)


def _cross_gradient(at: Forward, dy: Tensor) -> Gradients:
    a, b = at.inputs
    return [emit("Cross", b, dy), emit("Cross", dy, a)]


define_checked(
    "Cross", "The cross products of 3-vectors.",
    "a:T b:T", _infer_cross, _cross,
    types={"T": REAL},
    gradient=_cross_gradient, flops=3,
)  # fmt: skip
