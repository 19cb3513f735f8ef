"""Linear algebra beyond products: inverses, linear systems and QR, and diagonals and bands.

Leading axes are a batch. The factoring is done by LAPACK or cuSOLVER.
"""

import contextlib
import math
from collections.abc import Iterator
from importlib import import_module
from typing import Any

import numpy as np

from workbench.graph.emit import emit
from workbench.graph.tensor import Tensor
from workbench.ir import attrs
from workbench.ir.dtypes import INEXACT, NUMBER, REAL, dtype_info
from workbench.ir.node import TensorSpec
from workbench.ir.registry import Binding, Site, Sizes, define
from workbench.ir.shapes import Shape, compatible, merge
from workbench.ops.arrays.indexing import as_rows
from workbench.ops.backward import Forward, Gradients, shaped_like, sizes, vector
from workbench.ops.kernels import checked


def matrices(site: Site, index: int) -> Shape:
    if (shape := site.inputs[index].shape) is not None and len(shape) < 2:
        site.fail(f"needs {site.describe(index)} to have two axes or more. Reshape it first.")
    return shape


def _square_matrices(site: Site) -> Shape:
    if (shape := matrices(site, 0)) is None:
        return None
    if not compatible(shape[-2:-1], shape[-1:]):
        site.fail(f"needs square matrices, not {site.describe(0)}.")
    return shape[:-2] + (merge(shape[-2:-1], shape[-1:]) or ()) * 2


def _prepared(x: Any, adjoint: bool = False) -> Any:
    """Neither library has float16."""
    x = x.astype(dtype_info(x.dtype).compute, copy=False)
    return x.swapaxes(-1, -2).conj() if adjoint else x


@contextlib.contextmanager
def _refusing_singular(xp: Any) -> Iterator[None]:
    """CuPy looks at its solver's verdict only when asked to, since that waits for the device."""
    cupyx = None if xp is np else import_module("cupyx")
    try:
        with cupyx.errstate(linalg="raise") if cupyx else contextlib.nullcontext():
            yield
    except np.linalg.LinAlgError:
        raise ValueError("the matrix is singular, so it is not invertible") from None


def _times(a: Tensor, b: Tensor, flip_a: bool = False, flip_b: bool = False) -> Any:
    return emit("BatchMatMulV2", a, b, adj_x=flip_a, adj_y=flip_b)


def _inverse(at: Binding, x: Any) -> Any:
    with _refusing_singular(at.xp):
        return at.xp.linalg.inv(_prepared(x, at.attrs["adjoint"])).astype(at.dtype, copy=False)


def _inverse_gradient(at: Forward, dy: Tensor) -> Gradients:
    """-Yᵀ dY Yᵀ, or for the adjoint its transpose."""
    y, adjoint = at.output, at.attrs["adjoint"]
    return [-_times(y, _times(dy, y, adjoint, not adjoint), not adjoint)]


define(
    "MatrixInverse", "The inverse of a matrix, or of its adjoint.", "input:T",
    lambda site: TensorSpec(site.inputs[0].dtype, _square_matrices(site)), checked(_inverse),
    types={"T": INEXACT}, attrs={"adjoint": attrs.flag()},
    gradient=_inverse_gradient, flops=lambda at: 2 * at.results * at.output[-1], scratch=3,
)  # fmt: skip


def _infer_solve(site: Site) -> TensorSpec:
    dtype, a, b = site.inputs[0].dtype, _square_matrices(site), matrices(site, 1)
    wanted = None if a is None else (*a[:-1], None)
    if not compatible(wanted, b):
        site.fail(
            f"cannot solve {site.describe(0)} for {site.describe(1)}: their shapes may differ "
            "only in the last axis."
        )
    return TensorSpec(dtype, merge(wanted, b))


def _solve(at: Binding, matrix: Any, rhs: Any) -> Any:
    if not rhs.size:
        return rhs.copy()
    with _refusing_singular(at.xp):
        x = at.xp.linalg.solve(_prepared(matrix, at.attrs["adjoint"]), _prepared(rhs))
    return x.astype(at.dtype, copy=False)


def _solve_flops(at: Sizes) -> float:
    """An LU factorisation, then two triangular solves for each column."""
    return (2 / 3 * at.count(0) + 2 * at.results) * at.inputs[0][-1]


def _solve_gradient(at: Forward, dy: Tensor) -> Gradients:
    x, adjoint = at.output, at.attrs["adjoint"]
    d_rhs = emit("MatrixSolve", at.inputs[0], dy, adjoint=not adjoint)
    left, right = (x, d_rhs) if adjoint else (d_rhs, x)
    return [-_times(left, right, flip_b=True), d_rhs]


define(
    "MatrixSolve", "The x for which matrix @ x is rhs.",
    "matrix:T rhs:T", _infer_solve, checked(_solve),
    types={"T": INEXACT}, attrs={"adjoint": attrs.flag()},
    gradient=_solve_gradient, flops=_solve_flops, scratch=5,
)  # fmt: skip


def _infer_qr(site: Site) -> tuple[TensorSpec, ...]:
    if (shape := matrices(site, 0)) is None:
        return site.inputs[0], site.inputs[0]
    dtype, (*batch, rows, columns) = site.inputs[0].dtype, shape
    inner = None if rows is None or columns is None else min(rows, columns)
    inner = rows if site.attrs["full_matrices"] else inner
    return TensorSpec(dtype, (*batch, rows, inner)), TensorSpec(dtype, (*batch, inner, columns))


def _qr(at: Binding, x: Any) -> list[Any]:
    factors = at.xp.linalg.qr(_prepared(x), "complete" if at.attrs["full_matrices"] else "reduced")
    return [factor.astype(at.dtype, copy=False) for factor in factors]


def _qr_flops(at: Sizes) -> float:
    """Householder's reflections, and as much again to multiply them into Q."""
    short, long = sorted(at.inputs[0][-2:])
    return 4 * math.prod(at.inputs[0][:-2]) * short**2 * (long - short / 3)


def _square_r_gradient(q: Tensor, r: Tensor, dq: Tensor, dr: Tensor, rank: int) -> Any:
    """(dQ + Q S) R⁻ᵀ, where S is the lower triangle of R dRᵀ - dQᵀ Q, mirrored into the upper."""
    swap = [*range(rank - 2), rank - 1, rank - 2]
    m = _times(r, dr, flip_b=True) - _times(dq, q, flip_a=True)
    lower = emit("MatrixBandPart", m, -1, 0)
    mirrored = lower + emit("Transpose", lower, swap) - emit("MatrixBandPart", m, 0, 0)
    flipped = emit("Transpose", dq + _times(q, mirrored), swap)
    return emit("Transpose", emit("MatrixSolve", r, flipped), swap)


def _qr_gradient(at: Forward, dq: Tensor, dr: Tensor) -> Gradients:
    """A wide matrix is a square one, which decides Q, beside columns that Qᵀ only multiplies."""
    (x,), (q, r), rank, (rows, columns) = at.inputs, at.outputs, at.rank(0), sizes(at, 0)[-2:]
    known = type(rows) is int and type(columns) is int
    if at.attrs["full_matrices"] and not (known and rows <= columns):
        at.refuse("the extra columns of a full Q are arbitrary. Use the reduced form")
    if known and rows >= columns:
        return [_square_r_gradient(q, r, dq, dr, rank)]
    widths = vector([rows if known else emit("Minimum", rows, columns), -1])
    (_, x_rest), (r_square, _), (dr_square, dr_rest) = (
        emit("SplitV", whole, widths, -1, num_split=2) for whole in (x, r, dr)
    )
    dq = dq + _times(x_rest, dr_rest, flip_b=True)
    square = _square_r_gradient(q, r_square, dq, dr_square, rank)
    return [shaped_like(emit("ConcatV2", square, _times(q, dr_rest), -1), x)]


define(
    "Qr", "A matrix as Q @ R, where Q has orthonormal columns and R is upper triangular.",
    "input:T", _infer_qr, checked(_qr),
    types={"T": INEXACT}, attrs={"full_matrices": attrs.flag()},
    gradient=_qr_gradient, flops=_qr_flops, scratch=5,
)  # fmt: skip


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


define(
    "MatrixBandPart",
    "Keeps so many diagonals below and above the main one, and zeroes the rest. -1 keeps all.",
    "input:T num_lower:Tindex@host num_upper:Tindex@host", _infer_band, checked(_band),
    gradient=lambda at, dy: [emit("MatrixBandPart", dy, *at.inputs[1:])], flow="picks", flops=0,
    scratch=2.25,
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


define(
    "Diag", "Zeros, with these values on the diagonal.", "diagonal:T", _infer_diag, checked(_diag),
    types={"T": NUMBER}, gradient=lambda at, dy: [emit("DiagPart", dy)], flow="moves", flops=0,
)  # fmt: skip
define(
    "DiagPart", "The diagonal.", "input:T", _infer_diag_part, checked(_diag_part),
    types={"T": NUMBER}, gradient=lambda at, dy: [emit("Diag", dy)], flow="picks", flops=0,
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


define(
    "Cross", "The cross products of 3-vectors.", "a:T b:T", _infer_cross, checked(_cross),
    types={"T": REAL}, flops=3,
    gradient=lambda at, dy: [emit("Cross", at.inputs[1], dy), emit("Cross", dy, at.inputs[0])],
)  # fmt: skip
