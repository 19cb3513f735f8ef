"""Picking elements by index: along one axis, or by coordinates."""

import math
from typing import Any

import numpy as np

from workbench.graph.emit import emit
from workbench.graph.tensor import Tensor
from workbench.ir import attrs
from workbench.ir.dtypes import ANY, INDEX
from workbench.ir.node import TensorSpec
from workbench.ir.registry import Binding, Site
from workbench.ir.shapes import Shape, compatible, merge
from workbench.ops.arrays.checked import define_checked
from workbench.ops.arrays.indices import (
    SHORT_INDEX,
    as_rows,
    require_constants_within,
    require_within,
    row_numbers,
)
from workbench.ops.arrays.sizes import as_int64, sizes, vector
from workbench.ops.backward import Forward, Gradients, gradient


def _batch_dims(attrs: Any, index_rank: int) -> int:
    count: int = attrs.get("batch_dims", 0)
    return count + index_rank if count < 0 else count


def _infer_gather(site: Site) -> TensorSpec:
    (dtype, shape), picks, axis = site.inputs[0], site.inputs[1].shape, 0
    if site.op == "GatherV2":
        site.require_rank(2, 0)
        axis = site.value(2)
    if shape is None or picks is None:
        return TensorSpec(dtype, None)
    batch = _batch_dims(site.attrs, len(picks))
    if not 0 <= batch <= len(picks) or not compatible(shape[:batch], picks[:batch]):
        site.fail(
            f"needs {site.describe(0)} and {site.describe(1)} to start with the same sizes, "
            f"since batch_dims is {site.attrs['batch_dims']}."
        )
    if axis is None:
        return TensorSpec(dtype, (None,) * (len(shape) - 1 + len(picks) - batch))
    if (axis := site.axis(axis, len(shape))) < batch:
        site.fail(f"cannot pick along axis {axis}: its first {batch} axes are the batch.")
    require_constants_within(site, site.value(1), shape[axis])
    shared = merge(shape[:batch], picks[:batch]) or ()
    return TensorSpec(dtype, shared + shape[batch:axis] + picks[batch:] + shape[axis + 1 :])


def _gather(at: Binding, params: Any, indices: Any, axis: int = 0) -> Any:
    xp, shape = at.xp, params.shape
    axis, batch = axis % params.ndim, _batch_dims(at.attrs, indices.ndim)
    require_within(indices, shape[axis])
    if not batch:
        return xp.take(params, indices, axis=axis)
    parts = shape[:batch], shape[batch:axis], shape[axis + 1 :], indices.shape[batch:]
    count, before, after, picks = map(math.prod, parts)
    picked = params.reshape((count, before, shape[axis], after))[
        xp.arange(count).reshape((count, 1)), :, indices.reshape((count, picks))
    ]
    return picked.swapaxes(1, 2).reshape(shape[:axis] + indices.shape[batch:] + shape[axis + 1 :])


def _permuted(x: Tensor, order: list[int]) -> Any:
    return x if order == sorted(order) else emit("Transpose", x, order)


def ungathered(
    dy: Tensor, indices: Tensor, index_rank: int, shape: list[Any], axis: int, batch: int = 0
) -> Any:
    """Zeros of `shape`, with each element of `dy` added where a gather took it from."""
    stop = axis + index_rank - batch
    rank = stop + len(shape) - axis - 1
    dy = _permuted(dy, [*range(batch), *range(axis, stop), *range(batch, axis), *range(stop, rank)])
    if not batch:
        summed = emit("UnsortedSegmentSum", dy, indices, shape[axis])
    else:  # each member of the batch gets segments of its own
        count = math.prod(shape[:batch])
        column = vector(shape[:batch] + [1] * (index_rank - batch))
        members = emit("Reshape", emit("Range", 0, count, 1), column)
        segments = members * shape[axis] + as_int64(indices)
        summed = emit("UnsortedSegmentSum", dy, segments, count * shape[axis])
        moved = [*shape[:batch], shape[axis], *shape[batch:axis], *shape[axis + 1 :]]
        summed = emit("Reshape", summed, vector(moved))
    back = [*range(batch), *range(batch + 1, axis + 1), batch, *range(axis + 1, len(shape))]
    return _permuted(summed, back)


@gradient("Gather", "GatherV2", flow="picks")
def _gather_gradient(at: Forward, dy: Tensor) -> Gradients:
    axis = at.value(2) % at.rank(0) if at.node.op == "GatherV2" else 0
    rank = at.rank(1)
    return [ungathered(dy, at.inputs[1], rank, sizes(at, 0), axis, _batch_dims(at.attrs, rank))]


define_checked(
    "GatherV2",
    "The slices at these indices along an axis.",
    "params:Tparams indices:Tindices axis:Taxis",
    _infer_gather,
    _gather,
    {"Tparams": ANY, "Tindices": SHORT_INDEX, "Taxis": INDEX},
    attrs={"batch_dims": attrs.integer(0)},
    host_inputs=("axis",),
)
define_checked(
    "Gather",
    "The rows at these indices.",
    "params:Tparams indices:Tindices",
    _infer_gather,
    _gather,
    {"Tparams": ANY, "Tindices": INDEX},
    attrs={"validate_indices": attrs.flag(True)},  # as in TensorFlow, they are checked either way
)

POLICY = {"bad_indices_policy": attrs.text("")}
"""With "IGNORE", a point outside the tensor reads zeros and writes nothing."""


def is_lenient(at: Binding | Site) -> bool:
    return bool(at.attrs["bad_indices_policy"] == "IGNORE")


def shape_at_points(site: Site, shape: Shape, index: int) -> Shape:
    """The shape of what the coordinates in input `index` select from a tensor of `shape`."""
    if (policy := site.attrs["bad_indices_policy"]) not in ("", "DEFAULT", "ERROR", "IGNORE"):
        site.fail(f"has no bad_indices_policy {policy!r}. Use 'ERROR' or 'IGNORE'.")
    if (points := site.inputs[index].shape) == ():
        site.fail(f"needs coordinates along the last axis of {site.describe(index)}. Add one.")
    if shape is None or points is None or (depth := points[-1]) is None:
        return None
    if depth > len(shape):
        site.fail(
            f"has {depth} coordinates per point in {site.describe(index)}, but a tensor of shape "
            f"{shape} has only {len(shape)} axes."
        )
    if not is_lenient(site) and 0 not in points and (known := site.value(index)) is not None:
        for column, size in zip(np.transpose(known), shape, strict=False):
            require_constants_within(site, column, size)
    return points[:-1] + shape[depth:]


def _gather_nd(at: Binding, params: Any, indices: Any) -> Any:
    xp, depth = at.xp, indices.shape[-1]
    rows = row_numbers(xp, indices, params.shape[:depth], lenient=is_lenient(at))
    table = as_rows(params, depth)
    if is_lenient(at):
        table = with_spare_row(xp, table)
    return table[rows].reshape(indices.shape[:-1] + params.shape[depth:])


def with_spare_row(xp: Any, table: Any) -> Any:
    """A copy that ends in a row of zeros, for row number -1."""
    return xp.concatenate([table, xp.zeros((1, *table.shape[1:]), table.dtype)])


@gradient("GatherNd", flow="picks")
def _gather_nd_gradient(at: Forward, dy: Tensor) -> Gradients:
    """A lone point becomes a list of one, since a scatter takes nothing less."""
    params, indices = at.inputs
    if at.rank(1) == 1:
        indices, dy = emit("ExpandDims", indices, 0), emit("ExpandDims", dy, 0)
    return [
        emit("TensorScatterAdd", emit("ZerosLike", params), as_int64(indices), dy, **policy_of(at))
    ]


def policy_of(at: Forward) -> dict[str, Any]:
    return {key: at.attrs[key] for key in POLICY}


define_checked(
    "GatherNd",
    "The elements or slices at these coordinates.",
    "params:Tparams indices:Tindices",
    lambda site: TensorSpec(site.inputs[0].dtype, shape_at_points(site, site.inputs[0].shape, 1)),
    _gather_nd,
    {"Tparams": ANY, "Tindices": SHORT_INDEX},
    attrs=POLICY,
)
