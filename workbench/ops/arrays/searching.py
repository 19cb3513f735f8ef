"""Ops that find positions: of the largest values, of nonzeros, of what another list lacks."""

from typing import Any

import numpy as np

from workbench.graph.tensor import Tensor
from workbench.ir import attrs
from workbench.ir.dtypes import INDEX, REAL, as_dtype
from workbench.ir.node import TensorSpec
from workbench.ir.registry import Binding, Site
from workbench.ops.arrays.indexing import (
    SHORT_INDEX,
    require_constants_within,
    require_within,
    ungathered,
)
from workbench.ops.backward import Forward, Gradients, sizes
from workbench.ops.kernels import define_checked


def _infer_top_k(site: Site) -> tuple[TensorSpec, ...]:
    site.require_rank(1, 0)
    (dtype, shape), k, index_type = site.inputs[0], site.value(1), site.attrs["index_type"]
    if shape == ():
        site.fail(f"has no axis to search along in {site.describe(0)}. Reshape it first.")
    size = None if shape is None else shape[-1]
    if k is not None and not 0 <= k <= (k if size is None else size):
        site.fail(f"cannot take the {k} largest along the last axis of {site.describe(0)}.")
    if size is not None and size - 1 > np.iinfo(index_type).max:
        site.fail(f"cannot index {site.describe(0)} in {index_type}. Give a wider index_type.")
    shape = shape and (*shape[:-1], k)
    return TensorSpec(dtype, shape), TensorSpec(index_type, shape)


def _top_k(at: Binding, x: Any, k: int) -> list[Any]:
    """A stable sort of the reversed rows, read from its end, puts the first of equals first."""
    rising = at.xp.argsort(x[..., ::-1], axis=-1, kind="stable")
    indices = x.shape[-1] - 1 - rising[..., ::-1][..., :k]
    return [at.xp.take_along_axis(x, indices, axis=-1), indices.astype(at.attrs["index_type"])]


def _top_k_gradient(at: Forward, dy: Tensor, _: Tensor) -> Gradients:
    rank = at.rank(0)
    return [ungathered(dy, at.outputs[1], rank, sizes(at, 0), axis=rank - 1, batch=rank - 1)]


# sorted=False allows any order, and so this one too.
define_checked(
    "TopKV2", "The k largest values along the last axis, largest first, and their indices.",
    "input:T k:Tk@host", _infer_top_k, _top_k,
    types={"T": REAL, "Tk": SHORT_INDEX, "index_type": SHORT_INDEX},
    attrs={"sorted": attrs.flag(True), "index_type": attrs.dtype("int32")},
    gradient=_top_k_gradient, flow="picks", flops=lambda at: at.count(0), scratch=2,
)  # fmt: skip


def _infer_where(site: Site) -> TensorSpec:
    shape = site.inputs[0].shape
    return TensorSpec(as_dtype("int64"), (None, None if shape is None else len(shape)))


define_checked(
    "Where", "The coordinates of the elements that are not zero, one row each.",
    "input:T", _infer_where, lambda at, x: at.xp.argwhere(x).astype(np.int64, copy=False),
    flops=0,
)  # fmt: skip


def _infer_list_diff(site: Site) -> tuple[TensorSpec, ...]:
    site.require_rank(0, 1)
    site.require_rank(1, 1)
    return TensorSpec(site.inputs[0].dtype, (None,)), TensorSpec(site.attrs["out_idx"], (None,))


def _list_diff(at: Binding, x: Any, y: Any) -> list[Any]:
    kept = at.xp.argwhere(at.xp.isin(x, y, invert=True))[:, 0]
    return [x[kept], kept.astype(at.attrs["out_idx"])]


def _list_diff_gradient(at: Forward, dy: Tensor, _: Tensor) -> Gradients:
    return [ungathered(dy, at.outputs[1], 1, sizes(at, 0), axis=0)]


define_checked(
    "ListDiff", "The values of x that are not in y, in their order, and their indices.",
    "x:T y:T", _infer_list_diff, _list_diff,
    types={"out_idx": INDEX}, attrs={"out_idx": attrs.dtype("int32")},
    gradient=_list_diff_gradient, flow="picks", flops=0,
)  # fmt: skip

_REPEATED = "needs each index once, and one is repeated."


def _infer_inverse(site: Site) -> TensorSpec:
    site.require_rank(0, 1)
    if (order := site.value(0)) is not None:
        require_constants_within(site, order, len(order))
        if len(set(order)) < len(order):
            site.fail(_REPEATED)
    return TensorSpec(site.inputs[0].dtype, site.inputs[0].shape or (None,))


def _invert_permutation(at: Binding, order: Any) -> Any:
    require_within(order, order.size)
    inverse = at.xp.full(order.shape, -1, at.dtype)
    inverse[order] = at.xp.arange(order.size, dtype=at.dtype)
    if (inverse < 0).any():
        raise ValueError(f"it {_REPEATED}")
    return inverse


define_checked(
    "InvertPermutation", "The order that undoes this one: y[x[i]] is i.",
    "x:T", _infer_inverse, _invert_permutation,
    types={"T": INDEX},
    flops=0,
)  # fmt: skip
