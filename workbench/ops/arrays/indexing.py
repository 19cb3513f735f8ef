"""Picking, writing and adding by index: along one axis, or by coordinates. No input changes.

An index has one meaning on every device. NumPy counts a negative index from the end. CuPy wraps any
index around, lets any of several writes to one place win, and adds atomically in only some dtypes.
None of that may show in a result, so the ops are built on the few functions that come first here.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from workbench.graph.emit import emit
from workbench.graph.tensor import Tensor
from workbench.ir import attrs
from workbench.ir.dtypes import ANY, COMPLEX, FLOAT, INDEX, NUMBER, as_dtype
from workbench.ir.node import TensorSpec
from workbench.ir.registry import Binding, Site, define
from workbench.ir.shapes import Shape, compatible, merge
from workbench.ops.backward import Forward, Gradients, as_int64, numbered, sizes, vector
from workbench.ops.kernels import agreed, checked
from workbench.ops.sources import shape_input

SHORT_INDEX = INDEX | {as_dtype("int16")}


def require_within(indices: Any, size: int) -> None:
    if indices.size:
        for index in (int(indices.min()), int(indices.max())):
            if not 0 <= index < size:
                raise IndexError(f"index {index} is not in [0, {size})")


def require_constants_within(site: Site, indices: Any, size: int | None) -> None:
    """The same check for a shape rule, which may know neither the indices nor the size."""
    if indices is not None and size is not None:
        try:
            require_within(np.asarray(indices), size)
        except IndexError as error:
            site.fail(f"cannot use its indices: {error}. None counts from the end.")


def as_rows(x: Any, leading: int) -> Any:
    """x with its first axes merged into one."""
    return x.reshape((math.prod(x.shape[:leading]), *x.shape[leading:]))


def _row_numbers(xp: Any, points: Any, sizes: Sequence[int], *, lenient: bool = False) -> Any:
    """Each point's place in a grid of these sizes. Outside it: an error, or if lenient, -1."""
    points = as_rows(points, points.ndim - 1).astype(np.int64, copy=False)
    rows, inside = xp.zeros(points.shape[:1], np.int64), True
    for axis, size in enumerate(sizes):
        column = points[:, axis]
        if lenient:
            inside = (column >= 0) & (column < size) & inside
        else:
            require_within(column, size)
        rows = rows * size + column
    return rows if inside is True else xp.where(inside, rows, -1)


def _add_rows(xp: Any, table: Any, rows: Any, updates: Any) -> None:
    """table[rows] += updates, where every repeat of a row counts."""
    if xp is np or table.dtype in FLOAT:
        xp.add.at(table, rows, updates)
    elif table.dtype in COMPLEX:
        for part in (xp.real, xp.imag):
            xp.add.at(part(table), rows, part(updates))
    else:  # sums that wrap around 2 ** 64 also wrap rightly for every narrower integer
        wide = table.astype(np.uint64)
        xp.add.at(wide, rows, updates.astype(np.uint64))
        table[...] = wide.astype(table.dtype)


def set_rows(xp: Any, table: Any, rows: Any, updates: Any) -> None:
    """table[rows] = updates, where the last repeat of a row wins."""
    if xp is not np:  # make all who write to one row agree
        last = xp.zeros(table.shape[:1], np.uint64)
        xp.maximum.at(last, rows, xp.arange(rows.size, dtype=np.uint64))
        updates = updates[last[rows]]
    table[rows] = updates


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


def _gather_gradient(at: Forward, dy: Tensor) -> Gradients:
    axis = at.value(2) % at.rank(0) if at.node.op == "GatherV2" else 0
    rank = at.rank(1)
    return [ungathered(dy, at.inputs[1], rank, sizes(at, 0), axis, _batch_dims(at.attrs, rank))]


define(
    "GatherV2", "The slices at these indices along an axis.",
    "params:Tparams indices:Tindices axis:Taxis@host", _infer_gather, checked(_gather),
    types={"Tparams": ANY, "Tindices": SHORT_INDEX}, attrs={"batch_dims": attrs.integer(0)},
    gradient=_gather_gradient, flow="picks", flops=0, traffic="picked", carries="some",
)  # fmt: skip
# As in TensorFlow, the indices are checked whatever `validate_indices` says.
define(
    "Gather", "The rows at these indices.",
    "params:Tparams indices:Tindices", _infer_gather, checked(_gather),
    types={"Tparams": ANY}, attrs={"validate_indices": attrs.flag(True)},
    gradient=_gather_gradient, flow="picks", flops=0, traffic="picked", carries="some",
)  # fmt: skip

_POLICY = {"bad_indices_policy": attrs.text("")}
"""With "IGNORE", a point outside the tensor reads zeros and writes nothing."""


def _is_lenient(at: Binding | Site) -> bool:
    return bool(at.attrs["bad_indices_policy"] == "IGNORE")


def _shape_at_points(site: Site, shape: Shape, index: int) -> Shape:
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
    if not _is_lenient(site) and 0 not in points and (known := site.value(index)) is not None:
        for column, size in zip(np.transpose(known), shape, strict=False):
            require_constants_within(site, column, size)
    return points[:-1] + shape[depth:]


def _gather_nd(at: Binding, params: Any, indices: Any) -> Any:
    xp, depth = at.xp, indices.shape[-1]
    rows = _row_numbers(xp, indices, params.shape[:depth], lenient=_is_lenient(at))
    table = as_rows(params, depth)
    if _is_lenient(at):
        table = _with_spare_row(xp, table)
    return table[rows].reshape(indices.shape[:-1] + params.shape[depth:])


def _with_spare_row(xp: Any, table: Any) -> Any:
    """A copy that ends in a row of zeros, for row number -1."""
    return xp.concatenate([table, xp.zeros((1, *table.shape[1:]), table.dtype)])


def _gather_nd_gradient(at: Forward, dy: Tensor) -> Gradients:
    """A lone point becomes a list of one, since a scatter takes nothing less."""
    params, indices = at.inputs
    if at.rank(1) == 1:
        indices, dy = emit("ExpandDims", indices, 0), emit("ExpandDims", dy, 0)
    return [at.emit("TensorScatterAdd", emit("ZerosLike", params), as_int64(indices), dy)]


define(
    "GatherNd", "The elements or slices at these coordinates.",
    "params:Tparams indices:Tindices",
    lambda site: TensorSpec(site.inputs[0].dtype, _shape_at_points(site, site.inputs[0].shape, 1)),
    checked(_gather_nd),
    types={"Tparams": ANY, "Tindices": SHORT_INDEX}, attrs=_POLICY,
    gradient=_gather_nd_gradient, flow="picks", flops=0, traffic="picked", carries="some",
)  # fmt: skip


def _infer_scatter(site: Site, shape: Shape, indices: int) -> TensorSpec:
    if (points := site.inputs[indices].shape) is not None and (len(points) < 2 or points[-1] == 0):
        site.fail(f"needs a row of coordinates per point, not {site.describe(indices)}.")
    wanted, (dtype, given) = _shape_at_points(site, shape, indices), site.inputs[indices + 1]
    if not compatible(wanted, given):
        site.fail(
            f"needs updates of shape {wanted} for the points {site.describe(indices)} in a tensor "
            f"of shape {shape}, not {site.describe(indices + 1)}."
        )
    return TensorSpec(dtype, shape)


def _scatter(
    at: Binding, write: Callable[..., None], tensor: Any, indices: Any, updates: Any
) -> Any:
    xp, depth, lenient = at.xp, indices.shape[-1], _is_lenient(at)
    rows = _row_numbers(xp, indices, tensor.shape[:depth], lenient=lenient)
    table = as_rows(tensor, depth)
    table = _with_spare_row(xp, table) if lenient else table.copy()
    write(xp, table, rows, as_rows(updates, indices.ndim - 1))
    return (table[:-1] if lenient else table).reshape(tensor.shape)


def _scatter_nd(at: Binding, indices: Any, updates: Any, shape: list[int]) -> Any:
    return _scatter(at, _add_rows, at.xp.zeros(tuple(shape), at.dtype), indices, updates)


def _scatter_update_gradient(at: Forward, dy: Tensor) -> Gradients:
    """An update that a later one overwrote has no effect. Scattering their numbers shows which."""
    indices, updates = as_int64(at.inputs[1]), at.inputs[2]
    numbers, blank = numbered(updates), as_int64(emit("ZerosLike", dy))
    written = at.emit("TensorScatterUpdate", blank, indices, numbers)
    survives = emit("Equal", at.emit("GatherNd", written, indices), numbers)
    reaching = at.emit("GatherNd", dy, indices)
    d_tensor = at.emit("TensorScatterUpdate", dy, indices, emit("ZerosLike", updates))
    return [d_tensor, None, emit("SelectV2", survives, reaching, 0)]


define(
    "ScatterNd", "Zeros of a shape, with updates added at these coordinates.",
    "indices:Tindices updates:T shape:Tindices@host",
    lambda site: _infer_scatter(site, shape_input(site, 2), 0), checked(_scatter_nd),
    types={"Tindices": SHORT_INDEX}, attrs=_POLICY,
    gradient=lambda at, dy: [None, at.emit("GatherNd", dy, at.inputs[0])],
    flow="moves", flops=lambda at: at.count(1),
)  # fmt: skip
define(
    "TensorScatterAdd", "A tensor, with updates added at these coordinates.",
    "tensor:T indices:Tindices updates:T",
    lambda site: _infer_scatter(site, site.inputs[0].shape, 1),
    checked(lambda at, *inputs: _scatter(at, _add_rows, *inputs)),
    attrs=_POLICY, gradient=lambda at, dy: [dy, None, at.emit("GatherNd", dy, at.inputs[1])],
    flow="moves", flops=lambda at: at.count(2),
)  # fmt: skip
define(
    "TensorScatterUpdate",
    "A tensor, with new values at these coordinates. Of several for one place, the last wins.",
    "tensor:T indices:Tindices updates:T",
    lambda site: _infer_scatter(site, site.inputs[0].shape, 1),
    checked(lambda at, *inputs: _scatter(at, set_rows, *inputs)),
    types={"Tindices": SHORT_INDEX | {as_dtype("uint16")}}, attrs=_POLICY,
    gradient=_scatter_update_gradient, flow="picks", flops=0,
)  # fmt: skip


def labelled_shape(site: Site, data: int, labels: int) -> Shape:
    """The shape of the slices of one input, to each of which another input gives a label."""
    shape, leading = site.inputs[data].shape, site.inputs[labels].shape
    if shape is None or leading is None:
        return None
    what = f"{site.edges[labels]!r}, with one entry per slice of {site.edges[data]!r},"
    agreed(leading, shape[: len(leading)], what)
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
    _add_rows(xp, table, xp.maximum(rows, -1), as_rows(data, ids.ndim))
    return table[:-1]


def _segment_sum_gradient(at: Forward, dy: Tensor) -> Gradients:
    zeros_first = emit("Pad", dy, [[1, 0]] + [[0, 0]] * (at.rank(0) - at.rank(1)))
    return [emit("GatherV2", zeros_first, emit("Maximum", as_int64(at.inputs[1]) + 1, 0), 0)]


define(
    "UnsortedSegmentSum",
    "For each id, the sum of the slices that have it. Slices with a negative id are dropped.",
    "data:T segment_ids:Tindices num_segments:Tnumsegments@host", _infer_segment_sum,
    checked(_segment_sum),
    types={"T": NUMBER, "Tindices": SHORT_INDEX},
    gradient=_segment_sum_gradient, flow="picks", flops=lambda at: at.count(0),
)  # fmt: skip
