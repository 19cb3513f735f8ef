"""Writing and adding by index. The result is a new tensor: no input changes."""

from collections.abc import Callable
from typing import Any

import numpy as np

from workbench.graph.emit import emit
from workbench.graph.tensor import Tensor
from workbench.ir.dtypes import ANY, INDEX, NUMBER, as_dtype
from workbench.ir.node import TensorSpec
from workbench.ir.registry import Binding, Site
from workbench.ir.shapes import Shape, compatible
from workbench.ops.arrays.checked import define_checked
from workbench.ops.arrays.gather import (
    POLICY,
    is_lenient,
    policy_of,
    shape_at_points,
    with_spare_row,
)
from workbench.ops.arrays.indices import (
    SHORT_INDEX,
    add_rows,
    as_rows,
    require_constants_within,
    require_within,
    row_numbers,
    set_rows,
)
from workbench.ops.arrays.sizes import as_int64, numbered
from workbench.ops.backward import Forward, Gradients, gradient
from workbench.ops.sources import shape_input


def _infer_scatter(site: Site, shape: Shape, indices: int) -> TensorSpec:
    if (points := site.inputs[indices].shape) is not None and (len(points) < 2 or points[-1] == 0):
        site.fail(f"needs a row of coordinates per point, not {site.describe(indices)}.")
    wanted, (dtype, given) = shape_at_points(site, shape, indices), site.inputs[indices + 1]
    if not compatible(wanted, given):
        site.fail(
            f"needs updates of shape {wanted} for the points {site.describe(indices)} in a tensor "
            f"of shape {shape}, not {site.describe(indices + 1)}."
        )
    return TensorSpec(dtype, shape)


def _scatter(
    at: Binding, write: Callable[..., None], tensor: Any, indices: Any, updates: Any
) -> Any:
    xp, depth, lenient = at.xp, indices.shape[-1], is_lenient(at)
    rows = row_numbers(xp, indices, tensor.shape[:depth], lenient=lenient)
    table = as_rows(tensor, depth)
    table = with_spare_row(xp, table) if lenient else table.copy()
    write(xp, table, rows, as_rows(updates, indices.ndim - 1))
    return (table[:-1] if lenient else table).reshape(tensor.shape)


def _scatter_nd(at: Binding, indices: Any, updates: Any, shape: list[int]) -> Any:
    return _scatter(at, add_rows, at.xp.zeros(tuple(shape), at.dtype), indices, updates)


@gradient("ScatterNd", flow="moves")
def _scatter_nd_gradient(at: Forward, dy: Tensor) -> Gradients:
    return [None, emit("GatherNd", dy, at.inputs[0], **policy_of(at))]


@gradient("TensorScatterAdd", flow="moves")
def _scatter_add_gradient(at: Forward, dy: Tensor) -> Gradients:
    return [dy, None, emit("GatherNd", dy, at.inputs[1], **policy_of(at))]


@gradient("TensorScatterUpdate", flow="picks")
def _scatter_update_gradient(at: Forward, dy: Tensor) -> Gradients:
    """An update that a later one overwrote has no effect. Scattering their numbers shows which."""
    indices, updates, policy = as_int64(at.inputs[1]), at.inputs[2], policy_of(at)
    numbers, blank = numbered(updates), as_int64(emit("ZerosLike", dy))
    written = emit("TensorScatterUpdate", blank, indices, numbers, **policy)
    survives = emit("Equal", emit("GatherNd", written, indices, **policy), numbers)
    reaching = emit("GatherNd", dy, indices, **policy)
    return [
        emit("TensorScatterUpdate", dy, indices, emit("ZerosLike", updates), **policy),
        None,
        emit("SelectV2", survives, reaching, 0),
    ]


define_checked(
    "ScatterNd",
    "Zeros of a shape, with updates added at these coordinates.",
    "indices:Tindices updates:T shape:Tindices",
    lambda site: _infer_scatter(site, shape_input(site, 2), 0),
    _scatter_nd,
    {"T": ANY, "Tindices": SHORT_INDEX},
    attrs=POLICY,
    host_inputs=("shape",),
)
define_checked(
    "TensorScatterAdd",
    "A tensor, with updates added at these coordinates.",
    "tensor:T indices:Tindices updates:T",
    lambda site: _infer_scatter(site, site.inputs[0].shape, 1),
    lambda at, *inputs: _scatter(at, add_rows, *inputs),
    {"T": ANY, "Tindices": INDEX},
    attrs=POLICY,
)
define_checked(
    "TensorScatterUpdate",
    "A tensor, with new values at these coordinates. Of several for one place, the last wins.",
    "tensor:T indices:Tindices updates:T",
    lambda site: _infer_scatter(site, site.inputs[0].shape, 1),
    lambda at, *inputs: _scatter(at, set_rows, *inputs),
    {"T": ANY, "Tindices": SHORT_INDEX | {as_dtype("uint16")}},
    attrs=POLICY,
)


def labelled_shape(site: Site, data: int, labels: int) -> Shape:
    """The shape of the slices of one input, to each of which another input gives a label."""
    shape, leading = site.inputs[data].shape, site.inputs[labels].shape
    if shape is None or leading is None:
        return None
    if not compatible(shape[: len(leading)], leading):
        site.fail(
            f"needs one entry of {site.describe(labels)} per slice of {site.describe(data)}: "
            "the second shape must start with the first."
        )
    return shape[len(leading) :]


def _infer_segment_sum(site: Site) -> TensorSpec:
    site.require_rank(2, 0)
    if (count := site.value(2)) is not None and count < 0:
        site.fail(f"cannot make {count} segments. Give a number that is not negative.")
    if (ids := site.value(1)) is not None:
        require_constants_within(site, np.extract(np.greater_equal(ids, 0), ids), count)
    rest = labelled_shape(site, 0, 1)
    return TensorSpec(site.inputs[0].dtype, None if rest is None else (count, *rest))


def _segment_sum(at: Binding, data: Any, ids: Any, count: int) -> Any:
    xp, rows = at.xp, ids.reshape((ids.size,))
    if rows.size and int(rows.max()) >= count:
        require_within(rows.max(), count)
    table = xp.zeros((count + 1, *data.shape[ids.ndim :]), at.dtype)  # the last is thrown away
    add_rows(xp, table, xp.maximum(rows, -1), as_rows(data, ids.ndim))
    return table[:-1]


@gradient("UnsortedSegmentSum", flow="picks")
def _segment_sum_gradient(at: Forward, dy: Tensor) -> Gradients:
    zeros_first = emit("Pad", dy, [[1, 0]] + [[0, 0]] * (at.rank(0) - at.rank(1)))
    return [emit("GatherV2", zeros_first, emit("Maximum", as_int64(at.inputs[1]) + 1, 0), 0)]


define_checked(
    "UnsortedSegmentSum",
    "For each id, the sum of the slices that have it. Slices with a negative id are dropped.",
    "data:T segment_ids:Tindices num_segments:Tnumsegments",
    _infer_segment_sum,
    _segment_sum,
    {"T": NUMBER, "Tindices": SHORT_INDEX, "Tnumsegments": INDEX},
    host_inputs=("num_segments",),
)
