"""Ops whose inputs' values decide where elements go, or which positions are found.

Partitions and stitches, one-hot rows and Select; then the largest values, the nonzeros, what
another list lacks, and a permutation's inverse.
"""

from typing import Any

import numpy as np

from workbench.graph.emit import emit
from workbench.graph.tensor import Tensor
from workbench.ir import attrs
from workbench.ir.dtypes import INDEX, REAL, as_dtype
from workbench.ir.node import TensorSpec
from workbench.ir.registry import Binding, Site, define
from workbench.ir.shapes import Shape, compatible, merge
from workbench.ops.arrays.indexing import (
    SHORT_INDEX,
    as_rows,
    labelled_shape,
    require_constants_within,
    require_within,
    set_rows,
    ungathered,
)
from workbench.ops.arrays.splitting import output_count
from workbench.ops.backward import Forward, Gradients, numbered, shaped_like, sizes
from workbench.ops.kernels import checked


def _infer_partition(site: Site) -> tuple[TensorSpec, ...]:
    count, rest = output_count(site, "num_partitions"), labelled_shape(site, 0, 1)
    require_constants_within(site, site.value(1), count)
    return (TensorSpec(site.inputs[0].dtype, None if rest is None else (None, *rest)),) * count


def _partition(at: Binding, data: Any, partitions: Any) -> list[Any]:
    xp, count = at.xp, at.attrs["num_partitions"]
    require_within(partitions, count)
    table, labels = as_rows(data, partitions.ndim), as_rows(partitions, partitions.ndim)
    return [table[xp.argwhere(xp.equal(labels, label))[:, 0]] for label in range(count)]


def _partition_gradient(at: Forward, *dys: Tensor) -> Gradients:
    """Partitioning the slices' numbers the same way tells where each came from."""
    data, partitions = at.inputs
    numbers = emit("Cast", numbered(partitions), DstT="int32")
    origins = at.emit("DynamicPartition", numbers, partitions)
    origins = origins if len(dys) > 1 else [origins]
    return [shaped_like(emit("DynamicStitch", *origins, *dys), data)]


define(
    "DynamicPartition", "Deals the slices of a tensor out to the outputs that their labels name.",
    "data:T partitions:int32", _infer_partition, checked(_partition),
    attrs={"num_partitions": attrs.integer()}, gradient=_partition_gradient, flow="picks", flops=0,
)  # fmt: skip


def _infer_stitch(site: Site) -> TensorSpec:
    count = site.attrs["N"]
    rest: Shape = None
    for index in range(count):
        if not compatible(rest, found := labelled_shape(site, count + index, index)):
            site.fail(
                f"needs slices of one shape, but those of {site.describe(count + index)} are "
                f"{found} and earlier ones are {rest}."
            )
        rest = merge(rest, found)
    size, constants = None, [site.value(index) for index in range(count)]
    if None not in constants:
        rows = np.concatenate([np.ravel(each) for each in constants])
        size = int(rows.max(initial=-1)) + 1
        require_constants_within(site, rows, size)
    return TensorSpec(site.inputs[-1].dtype, None if rest is None else (size, *rest))


def _stitch(at: Binding, *inputs: Any) -> Any:
    xp, indices, data = at.xp, inputs[: at.attrs["N"]], inputs[at.attrs["N"] :]
    rows = xp.concatenate([as_rows(i, i.ndim) for i in indices])
    slices = xp.concatenate([as_rows(x, i.ndim) for i, x in zip(indices, data, strict=True)])
    size = max(int(rows.max()) + 1, 0) if rows.size else 0
    require_within(rows, size)
    merged = xp.zeros((size, *slices.shape[1:]), at.dtype)
    set_rows(xp, merged, rows, slices)
    return merged


def _stitch_gradient(at: Forward, dy: Tensor) -> Gradients:
    """A slice that a later one overwrote has no effect. Stitching their numbers shows which."""
    count = at.attrs["N"]
    indices, data = at.inputs[:count], at.inputs[count:]
    numbers = [numbered(x) * count + index for index, x in enumerate(data)]
    written = emit("DynamicStitch", *indices, *numbers)
    found = [
        emit("SelectV2", emit("Gather", written, rows) == own, emit("Gather", dy, rows), 0)
        for rows, own in zip(indices, numbers, strict=True)
    ]
    return [*[None] * count, *found]


for _name, _summary in {
    "DynamicStitch": "Puts slices in the rows that their indices name. For a row, the last wins.",
    "ParallelDynamicStitch": "DynamicStitch, with no promise of which slice for a row wins.",
}.items():
    define(
        _name, _summary, "indices:N*int32 data:N*T", _infer_stitch, checked(_stitch),
        gradient=_stitch_gradient, flow="picks", flops=0,
    )  # fmt: skip


def _infer_one_hot(site: Site) -> TensorSpec:
    for index in (1, 2, 3):
        site.require_rank(index, 0)
    shape, depth, axis = site.inputs[0].shape, site.value(1), site.attrs["axis"]
    if depth is not None and depth < 0:
        site.fail(f"cannot have a depth of {depth}. Give the number of classes.")
    if axis < -1 or (shape is not None and axis > len(shape)):
        site.fail(f"cannot add axis {axis} to {site.describe(0)}. For the last, give -1.")
    if shape is not None:
        axis %= len(shape) + 1
        shape = (*shape[:axis], depth, *shape[axis:])
    return TensorSpec(site.inputs[2].dtype, shape)


def _one_hot(at: Binding, indices: Any, depth: int, on: Any, off: Any) -> Any:
    xp, axis = at.xp, at.attrs["axis"] % (indices.ndim + 1)
    classes = xp.arange(depth).reshape((depth, *[1] * (indices.ndim - axis)))
    return xp.where(xp.equal(xp.expand_dims(indices, axis), classes), on, off)


def _one_hot_gradient(at: Forward, dy: Tensor) -> Gradients:
    hot = at.emit("OneHot", *at.inputs[:2], dy.dtype.type(1), 0)
    return [None, None, (dy * hot).sum(), (dy * (1 - hot)).sum()]


define(
    "OneHot", "A new axis of classes: on_value at each index, and off_value elsewhere.",
    "indices:TI depth:int32@host on_value:T off_value:T", _infer_one_hot, checked(_one_hot),
    types={"TI": INDEX | {as_dtype("uint8"), as_dtype("int8")}}, attrs={"axis": attrs.integer(-1)},
    gradient=_one_hot_gradient, flops=0,
)  # fmt: skip


def _infer_select(site: Site) -> TensorSpec:
    (_, condition), (dtype, t), (_, e) = site.inputs
    if not compatible(t, e):
        site.fail(
            f"needs one shape, but got {site.describe(1)} and {site.describe(2)}. "
            "SelectV2 broadcasts."
        )
    shape = merge(t, e)
    if condition and shape is not None:
        if not compatible(condition, shape[:1] if len(condition) == 1 else shape):
            site.fail(
                f"needs one condition, one per row or one per element of {site.describe(1)}, not "
                f"{site.describe(0)}. SelectV2 broadcasts."
            )
        shape = merge(condition + shape[len(condition) :], shape)
    return TensorSpec(dtype, shape)


def _select(at: Binding, condition: Any, t: Any, e: Any) -> Any:
    return at.xp.where(condition.reshape(condition.shape + (1,) * (t.ndim - condition.ndim)), t, e)


def _select_gradient(at: Forward, dy: Tensor) -> Gradients:
    condition, zeros = at.inputs[0], emit("ZerosLike", dy)
    return [None, emit("Select", condition, dy, zeros), emit("Select", condition, zeros, dy)]


define(
    "Select",
    "t where the condition holds, and e elsewhere. A vector of conditions chooses whole rows.",
    "condition:bool t:T e:T", _infer_select, checked(_select),
    gradient=_select_gradient, flow="picks", flops=1, fusable=True,
)  # fmt: skip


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
define(
    "TopKV2", "The k largest values along the last axis, largest first, and their indices.",
    "input:T k:Tk@host", _infer_top_k, checked(_top_k),
    types={"T": REAL, "Tk": SHORT_INDEX, "index_type": SHORT_INDEX},
    attrs={"sorted": attrs.flag(True), "index_type": attrs.dtype("int32")},
    gradient=_top_k_gradient, flow="picks", flops=lambda at: at.count(0), scratch=2,
)  # fmt: skip


def _infer_where(site: Site) -> TensorSpec:
    shape = site.inputs[0].shape
    return TensorSpec(as_dtype("int64"), (None, None if shape is None else len(shape)))


define(
    "Where", "The coordinates of the elements that are not zero, one row each.",
    "input:T", _infer_where, checked(lambda at, x: at.xp.argwhere(x).astype(np.int64, copy=False)),
    flops=0,
)  # fmt: skip


def _infer_list_diff(site: Site) -> tuple[TensorSpec, ...]:
    site.require_rank(0, 1)
    site.require_rank(1, 1)
    return TensorSpec(site.inputs[0].dtype, (None,)), TensorSpec(site.attrs["out_idx"], (None,))


def _list_diff(at: Binding, x: Any, y: Any) -> list[Any]:
    kept = at.xp.argwhere(at.xp.isin(x, y, invert=True))[:, 0]
    return [x[kept], kept.astype(at.attrs["out_idx"])]


define(
    "ListDiff", "The values of x that are not in y, in their order, and their indices.",
    "x:T y:T", _infer_list_diff, checked(_list_diff),
    types={"out_idx": INDEX}, attrs={"out_idx": attrs.dtype("int32")},
    gradient=lambda at, dy, _: [ungathered(dy, at.outputs[1], 1, sizes(at, 0), axis=0)],
    flow="picks", flops=0,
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


define(
    "InvertPermutation", "The order that undoes this one: y[x[i]] is i.",
    "x:T", _infer_inverse, checked(_invert_permutation),
    types={"T": INDEX}, flops=0,
)  # fmt: skip
