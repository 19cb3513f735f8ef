"""Matrix products: dense, batched and sparse."""

from typing import Any

import numpy as np

from workbench.graph.emit import emit
from workbench.graph.tensor import Tensor
from workbench.ir import attrs
from workbench.ir.dtypes import INEXACT, NUMBER, Array, dtype_info
from workbench.ir.node import TensorSpec
from workbench.ir.registry import Binding, Compute, Site, Sizes, Traits, define
from workbench.ir.shapes import Dims, Shape, broadcast, compatible
from workbench.ops.backward import Forward, Gradients, unbroadcast
from workbench.ops.plumbing import identity
from workbench.ops.sources import shape_input

_SMALL_MATRIX = 4096
# The traits of a dense product, which BLAS or cuBLAS computes.
PRODUCT: Traits = {"is_matrix_product": True, "uses_all_cores": True, "fusable": True}


def _product_shape(site: Site, a: Shape, b: Shape, flips: tuple[str, str], names: str) -> Dims:
    """The shape of the product of two matrices, each flipped if its attr says so."""
    (rows, inner), (other, columns) = (
        (None, None) if shape is None else shape[-2:][:: -1 if site.attrs[flip] else 1]
        for shape, flip in zip((a, b), flips, strict=True)
    )
    if inner is not None and other is not None and inner != other:
        hint = f" Did you mean {site.edges[-1]}.T?" if inner == columns else ""
        site.fail(f"cannot multiply {names}: {inner} and {other} differ.{hint}")
    return rows, columns


def _infer_matmul(site: Site) -> TensorSpec:
    site.require_rank(0, 2)
    site.require_rank(1, 2)
    a, b = site.inputs
    names = f"{site.describe(0)} by {site.describe(1)}"
    shape = _product_shape(site, a.shape, b.shape, ("transpose_a", "transpose_b"), names)
    return TensorSpec(a.dtype, shape)


def _matmul(at: Binding) -> Compute:
    flip_a, flip_b = at.attrs["transpose_a"], at.attrs["transpose_b"]
    if not (flip_a or flip_b) and at.xp is np and _has_small_matrices(at):
        return np.ndarray.dot  # the same BLAS call as `matmul`, with a third of the overhead

    def matmul(a: Any, b: Any, out: Any = None) -> Any:
        if a.ndim != 2 or b.ndim != 2:
            raise ValueError("both inputs must be matrices")
        return at.xp.matmul(a.T if flip_a else a, b.T if flip_b else b, out=out)

    return matmul


def _has_small_matrices(at: Binding) -> bool:
    sizes = [spec.nbytes for spec in at.inputs]
    return all(size is not None and size <= _SMALL_MATRIX for size in sizes)


def product_flops(at: Sizes) -> int:
    flipped = at.attrs.get("transpose_a") or at.attrs.get("adj_x")
    return 2 * at.results * at.inputs[0][-2 if flipped else -1]


def _matmul_gradient(at: Forward, dy: Tensor) -> Gradients:
    flags = ("transpose_a", "transpose_b") if at.node.op == "MatMul" else ("adj_x", "adj_y")
    (a, b), (flip_a, flip_b) = at.inputs, (at.attrs[flag] for flag in flags)

    def product(left: Tensor, right: Tensor, *flips: bool) -> Any:
        return emit(at.node.op, left, right, name=None, **dict(zip(flags, flips, strict=True)))

    da = product(b, dy, flip_b, True) if flip_a else product(dy, b, False, not flip_b)
    db = product(dy, a, True, flip_a) if flip_b else product(a, dy, not flip_a, False)
    return [da, db] if at.node.op == "MatMul" else [unbroadcast(da, a), unbroadcast(db, b)]


# The last two only tell a compiler that an input is a gradient. They change no result.
define(
    "MatMul", "The product of two matrices.", "a:T b:T", _infer_matmul, _matmul,
    types={"T": NUMBER},
    attrs=dict.fromkeys(["transpose_a", "transpose_b", "grad_a", "grad_b"], attrs.flag()),
    gradient=_matmul_gradient, flops=product_flops, fills_out=True, **PRODUCT,
)  # fmt: skip


def _infer_batch_matmul(site: Site) -> TensorSpec:
    a, b = site.inputs
    names = f"{site.describe(0)} by {site.describe(1)}"
    if any(spec.shape is not None and len(spec.shape) < 2 for spec in site.inputs):
        site.fail(
            f"cannot multiply {names}: each needs two axes or more. The @ operator adds them."
        )
    if a.shape is None or b.shape is None:
        return TensorSpec(a.dtype, None)
    if site.op == "BatchMatMul" and not compatible(a.shape[:-2], b.shape[:-2]):
        site.fail(f"cannot multiply {names}: their batch sizes differ. BatchMatMulV2 broadcasts.")
    try:
        batch = broadcast(a.shape[:-2], b.shape[:-2]) or ()
    except ValueError as error:
        site.fail(f"cannot multiply {names}: of the batch sizes, {error}.")
    matrix = _product_shape(site, a.shape, b.shape, ("adj_x", "adj_y"), names)
    return TensorSpec(a.dtype, batch + matrix)


def _adjoint_if(wanted: bool) -> Compute:
    return (lambda x: x.swapaxes(-1, -2).conj()) if wanted else identity


def _batch_matmul(at: Binding) -> Compute:
    left, right = _adjoint_if(at.attrs["adj_x"]), _adjoint_if(at.attrs["adj_y"])

    def batch_matmul(a: Any, b: Any) -> Any:
        if min(a.ndim, b.ndim) < 2:
            raise ValueError("each input needs two axes or more")
        if at.node.op == "BatchMatMul" and a.shape[:-2] != b.shape[:-2]:
            raise ValueError("the batch sizes differ. BatchMatMulV2 broadcasts")
        return at.xp.matmul(left(a), right(b))

    return batch_matmul


for _name, _batches in {"BatchMatMulV2": "broadcast", "BatchMatMul": "must match"}.items():
    define(
        _name, f"Matrix products over the last two axes. The other axes {_batches}.",
        "x:T y:T", _infer_batch_matmul, _batch_matmul,
        types={"T": NUMBER},
        attrs=dict.fromkeys(["adj_x", "adj_y", "grad_x", "grad_y"], attrs.flag()),
        gradient=_matmul_gradient, flops=product_flops, **PRODUCT,
    )  # fmt: skip


def _infer_sparse_matmul(site: Site) -> TensorSpec:
    for index, rank in enumerate((2, 1, 1, 2)):
        site.require_rank(index, rank)
    a, b = shape_input(site, 2), site.inputs[3]
    if a is not None and len(a) != 2:
        site.fail(f"needs a sparse matrix, not a sparse tensor of shape {a}.")
    names = f"a sparse {a} by {site.describe(3)}"
    return TensorSpec(b.dtype, _product_shape(site, a, b.shape, ("adjoint_a", "adjoint_b"), names))


def _sparse_matmul(at: Binding, indices: Array, values: Array, shape: Array) -> Compute:
    """A constant matrix is compressed to rows, and moved to its device, once per plan."""
    import scipy.sparse

    dtype, wide = at.dtype, dtype_info(at.dtype).compute  # SciPy has no float16
    rows, columns = indices.T
    matrix = scipy.sparse.csr_matrix((values.astype(wide), (rows, columns)), tuple(shape.tolist()))
    if at.attrs["adjoint_a"]:
        matrix = matrix.T.conj().tocsr()
    matrix, right = at.scipy("sparse").csr_matrix(matrix), _adjoint_if(at.attrs["adjoint_b"])

    def sparse_matmul(b: Any) -> Any:
        if b.ndim != 2:
            raise ValueError("the dense input must be a matrix")
        return (matrix @ right(b).astype(wide, copy=False)).astype(dtype, copy=False)

    return sparse_matmul


def _sparse_matmul_gradient(at: Forward, dy: Tensor) -> Gradients:
    *sparse, b = at.inputs
    flip_a, flip_b = at.attrs["adjoint_a"], at.attrs["adjoint_b"]
    db = emit(at.node.op, *sparse, dy, adjoint_a=not flip_a)
    rows, columns = sparse[0][:, int(flip_a)], sparse[0][:, int(not flip_a)]
    pairs = emit("GatherV2", dy, rows, 0) * emit("GatherV2", b.T if flip_b else b, columns, 0)
    return [None, pairs.sum(1), None, db.T if flip_b else db]


define(
    "SparseTensorDenseMatMul",
    "A sparse matrix, given as coordinates and values, times a dense one.",
    "a_indices:Tindices@host a_values:T@host a_shape:int64@host b:T", _infer_sparse_matmul,
    _sparse_matmul,
    types={"T": NUMBER}, attrs={"adjoint_a": attrs.flag(), "adjoint_b": attrs.flag()},
    gradient=_sparse_matmul_gradient, flops=lambda at: 2 * at.count(1) * at.output[-1],
    gpu_types=INEXACT, is_matrix_product=True, uploads_operands=("adjoint_a", "adjoint_b"),
)  # fmt: skip
