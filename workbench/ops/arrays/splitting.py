"""Cutting a tensor into several along an axis, and joining single rows."""

from typing import Any

from workbench.graph.emit import emit
from workbench.graph.tensor import Tensor
from workbench.ir import attrs
from workbench.ir.dtypes import INDEX, as_dtype
from workbench.ir.node import TensorSpec
from workbench.ir.registry import Binding, Site, define
from workbench.ir.shapes import along, compatible, merge
from workbench.ops.backward import shaped_like
from workbench.ops.kernels import checked
from workbench.ops.slicing import cut_layout

MAX_OUTPUTS = 1 << 20
"""A few bytes of a file can ask for any number of outputs, and each takes memory."""


def output_count(site: Site, attr: str, least: int = 1) -> int:
    count: int = site.attrs[attr]
    if not least <= count <= MAX_OUTPUTS:
        site.fail(f"cannot have {count} outputs. Give {attr} from {least} to {MAX_OUTPUTS}.")
    return count


def _lengths(size: int | None, count: int, given: list[int] | None) -> list[Any]:
    """The pieces' lengths: equal, or as given, where one -1 takes what is left."""
    if given is None:
        if size is not None and size % count:
            raise ValueError(f"{size} is not a multiple of {count}")
        return [None if size is None else size // count] * count
    if given.count(-1) > 1 or min(given) < -1:
        raise ValueError(f"of the sizes {given}, one may be -1 and no other negative")
    rest = None if size is None else size - sum(n for n in given if n != -1)
    if rest is not None and (rest < 0 or (rest and -1 not in given)):
        raise ValueError(f"the sizes {given} do not add up to {size}")
    return [rest if n == -1 else n for n in given]


def _infer_split(site: Site) -> tuple[TensorSpec, ...]:
    is_even, count = site.op == "Split", output_count(site, "num_split")
    value, where = (1, 0) if is_even else (0, 2)
    if site.inputs[where].shape != (1,) or is_even:
        site.require_rank(where, 0)
    if not is_even and not compatible(site.inputs[1].shape, (count,)):
        site.fail(f"needs {count} sizes, one per piece, not {site.describe(1)}.")
    (dtype, shape), axis = site.inputs[value], site.value(where)
    if shape is None or axis is None:
        return (TensorSpec(dtype, shape and (None,) * len(shape)),) * count
    if not -len(shape) <= (axis := _single(axis)) < len(shape):
        site.fail(f"has no axis {axis} to work on in {site.describe(value)}.")
    axis, given = axis % len(shape), None if is_even else site.value(1)
    try:
        lengths = _lengths(shape[axis] if is_even or given else None, count, given)
    except ValueError as error:
        site.fail(f"cannot split {site.describe(value)} along axis {axis}: {error}.")
    return tuple(TensorSpec(dtype, (*shape[:axis], n, *shape[axis + 1 :])) for n in lengths)


def _single(axis: int | list[int]) -> int:
    return axis[0] if isinstance(axis, list) else axis


def _pieces(at: Binding, x: Any, given: list[int] | None, where: Any) -> list[Any]:
    axis, start, pieces = _single(where), 0, []
    for length in _lengths(x.shape[axis], at.attrs["num_split"], given):
        pieces.append(x[along(axis, slice(start, start + length))])
        start += length
    return pieces


def _split(at: Binding, axis: int, x: Any) -> list[Any]:
    """Copies, because a result may share memory only with the first input."""
    return [piece.copy() for piece in _pieces(at, x, None, axis)]


def _joined(pieces: tuple[Tensor, ...], axis: Tensor, like: Tensor) -> Tensor:
    if len(pieces) == 1:
        return pieces[0]
    axis = axis if axis.shape == () else emit("Reshape", axis, [])
    return shaped_like(emit("ConcatV2", *pieces, axis), like)


define(
    "Split", "Cuts a tensor into equal pieces along an axis.",
    "split_dim:int32@host value:T", _infer_split, checked(_split),
    attrs={"num_split": attrs.integer()},
    gradient=lambda at, *dys: [None, _joined(dys, at.inputs[0], at.inputs[1])], flow="picks",
    flops=0,
)  # fmt: skip
define(
    "SplitV",
    "Cuts a tensor into pieces of these sizes along an axis. A size of -1 takes the rest.",
    "value:T size_splits:Tlen@host split_dim:int32@host", _infer_split, checked(_pieces),
    types={"Tlen": INDEX | {as_dtype("int8")}}, attrs={"num_split": attrs.integer()},
    gradient=lambda at, *dys: [_joined(dys, at.inputs[2], at.inputs[0])], flow="picks",
    result="view", view_layout=cut_layout,
)  # fmt: skip


def _infer_unpack(site: Site) -> tuple[TensorSpec, ...]:
    (dtype, shape), count = site.inputs[0], output_count(site, "num", least=0)
    if shape is not None:
        axis = site.axis(site.attrs["axis"], len(shape))
        if shape[axis] not in (None, count):
            site.fail(f"has num={count}, but axis {axis} of {site.describe(0)} has another size.")
        shape = shape[:axis] + shape[axis + 1 :]
    return (TensorSpec(dtype, shape),) * count


define(
    "Unpack", "The slices along an axis, each as an output of its own.",
    "value:T", _infer_unpack,
    checked(lambda at, x: [x[along(at.attrs["axis"], i)] for i in range(at.attrs["num"])]),
    attrs={"num": attrs.integer(), "axis": attrs.integer(0)},
    gradient=lambda at, *dys: [at.emit("Pack", *dys)], flow="picks",
    result="view", view_layout=cut_layout,
)  # fmt: skip


def _infer_parallel_concat(site: Site) -> TensorSpec:
    shape, count = site.attrs["shape"], len(site.inputs)
    if not shape or shape[0] not in (None, count):
        site.fail(
            f"joins {count} rows, so its shape must start with {count}, and {shape} does not."
        )
    row = (1, *shape[1:])
    for index, spec in enumerate(site.inputs):
        if not compatible(spec.shape, row):
            site.fail(f"needs each input to have the shape {row}, not {site.describe(index)}.")
        row = merge(row, spec.shape) or ()
    return TensorSpec(site.inputs[0].dtype, (count, *row[1:]))


define(
    "ParallelConcat", "Joins tensors of one row each.",
    "values:N*T", _infer_parallel_concat, checked(lambda at, *rows: at.xp.concatenate(rows)),
    attrs={"shape": attrs.shape()},
    gradient=lambda at, dy: [emit("GatherV2", dy, [row], 0) for row in range(len(at.inputs))],
    flops=0,
)  # fmt: skip
