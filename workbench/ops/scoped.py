"""The scoped allocator: several tensors as fields of one buffer, so joining them copies nothing.

`_ScopedAllocator` makes the backing buffer and offers its fields under ids. A node with the attr
`_scoped_allocator = (0, id)` puts its output into that field. Concat and Split then only look.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from workbench.errors import InvalidArgumentError
from workbench.ir import attrs
from workbench.ir.dtypes import DType
from workbench.ir.node import Node, TensorSpec
from workbench.ir.registry import Binding, Compute, Site, define
from workbench.ir.shapes import element_count, is_known

ALIGNMENT = 64


class Field(NamedTuple):
    scope_id: int
    offset: int
    nbytes: int


def lay_out(allocator_id: int, shapes: Sequence[Any], dtype: DType) -> list[Field]:
    """Each field starts at the next multiple of 64 bytes, and has the next id."""
    fields, end = [], 0
    for scope_id, shape in enumerate(shapes, allocator_id + 1):
        fields.append(Field(scope_id, end + -end % ALIGNMENT, math.prod(shape) * dtype.itemsize))
        end = fields[-1].offset + fields[-1].nbytes
    return fields


class Container:
    """The scoped allocators of one step on one device."""

    def __init__(self) -> None:
        self._offers: dict[int, tuple[Any, Field, int]] = {}
        self._expected: dict[int, tuple[int, Sequence[Field]]] = {}

    def __len__(self) -> int:
        return len(self._offers) + len(self._expected)

    def add(self, backing: Any, allocator_id: int, fields: Sequence[Field], calls: int) -> None:
        ids = {allocator_id, *(field.scope_id for field in fields)}
        if taken := ids & (self._offers.keys() | self._expected.keys()):
            raise InvalidArgumentError(f"scope id {min(taken)} is in use. Choose another id")
        if backing.nbytes < fields[-1].offset + fields[-1].nbytes:
            raise InvalidArgumentError(f"{backing.nbytes} bytes cannot hold the fields")
        if calls > 0:
            self._expected[allocator_id] = calls, fields
            self._offers |= {field.scope_id: (backing, field, allocator_id) for field in fields}

    def allocate(self, scope_id: int, nbytes: int) -> Any:
        """A field, as a flat view of its backing."""
        if scope_id not in self._offers:
            raise InvalidArgumentError(
                f"no scoped allocator offers id {scope_id}. Make the allocator a control input"
            )
        backing, field, allocator_id = self._offers[scope_id]
        if nbytes != field.nbytes:
            raise InvalidArgumentError(f"field {scope_id} has {field.nbytes} bytes, not {nbytes}")
        calls, fields = self._expected.pop(allocator_id)
        if calls > 1:
            self._expected[allocator_id] = calls - 1, fields
        else:
            for spent in fields:
                del self._offers[spent.scope_id]
        size = backing.dtype.itemsize
        return backing[field.offset // size : (field.offset + nbytes) // size]


class Manager(dict[object, Container]):
    """A device's containers, by step."""

    def container(self, step: object) -> Container:
        if step not in self:
            self[step] = Container()
        return self[step]

    def end_step(self, step: object) -> None:
        self.pop(step, None)


def is_scoped(node: Node) -> bool:
    """Whether the node writes into a scoped buffer: into a field, or over the input `_in_place`."""
    return "_scoped_allocator" in node.attrs or "_in_place" in node.attrs


def needs_container(node: Node) -> bool:
    """Whether the node's kernel takes its step's Container, before its inputs."""
    return node.op == "_ScopedAllocator" or "_scoped_allocator" in node.attrs


def into_field(node: Node, compute: Compute, accepts_out: bool) -> Compute:
    """`compute`, with its result in the field that the node's attr names."""
    (spec, *others), scope_id = node.outputs, node.attrs["_scoped_allocator"][-1]
    if others or (nbytes := spec.nbytes) is None:
        raise InvalidArgumentError("only one output, of a known shape, can be a scoped field")

    def fill(container: Container, *inputs: Any) -> Any:
        field = container.allocate(scope_id, nbytes).reshape(spec.shape)
        if field.dtype != spec.dtype:
            raise ValueError(f"field {scope_id} is {field.dtype}, not {spec.dtype}")
        if accepts_out:
            compute(*inputs, out=field)
        else:
            field[...] = compute(*inputs)
        return field

    return fill


def _backing_length(site: Site) -> int:
    shapes, dtype = site.attrs["shapes"], site.attrs["T"]
    if not shapes or not all(map(is_known, shapes)):
        site.fail("needs one fully known shape per field.")
    last = lay_out(0, shapes, dtype)[-1]
    return int((last.offset + last.nbytes) // dtype.itemsize)


def _allocator(at: Binding) -> Compute:
    fields = lay_out(at.attrs["id"], at.attrs["shapes"], at.dtype)

    def allocate(container: Container) -> Any:
        backing = at.xp.zeros(at.node.outputs[0].shape, at.dtype)  # ops run on the padding too
        container.add(backing, at.attrs["id"], fields, at.attrs["expected_call_count"])
        return backing

    return allocate


_NAMED = {"sa_name": attrs.text(""), "id": attrs.integer()}
define(
    "_ScopedAllocator", "A buffer whose fields later nodes write their outputs into.",
    "", lambda site: TensorSpec(site.attrs["T"], (_backing_length(site),)), _allocator,
    attrs=_NAMED | {
        "T": attrs.dtype(),
        "shape": attrs.shape(None),
        "shapes": attrs.Attr(attrs.as_shapes),
        "expected_call_count": attrs.integer(),
    },
    result="borrowed", uses_scoped_buffer=True,
)  # fmt: skip


def _address(array: Any) -> int:
    data = getattr(array, "__cuda_array_interface__", None) or array.__array_interface__
    return int(data["data"][0])


def _check_inside(backing: Any, parts: Sequence[Any]) -> None:
    for index, part in enumerate(parts):
        if part.size and (part.base is not backing or backing.base is not None):
            offset = _address(part) - _address(backing)
            if not 0 <= offset <= backing.nbytes - part.nbytes:
                raise ValueError(f"input {index + 1} does not lie inside the backing buffer")


def _require_two(site: Site) -> None:
    site.require_rank(0, 1)
    if site.attrs["N"] < 2:
        site.fail("needs two tensors or more, after the backing buffer.")


def _infer_concat(site: Site) -> TensorSpec:
    _require_two(site)
    backing, shape = site.inputs[0], site.attrs["shape"]
    if not is_known(shape):
        site.fail("needs a fully known shape.")
    if (count := element_count(backing.shape)) is not None and (
        problem := _misfit(count, shape, site.attrs["reshape"])
    ):
        site.fail(f"cannot use its input: {problem}.")
    return TensorSpec(backing.dtype, shape if site.attrs["reshape"] else backing.shape)


def _misfit(count: int, shape: Any, exactly: bool) -> str | None:
    wanted = math.prod(shape)
    fits = count == wanted if exactly else count >= wanted
    return None if fits else f"the backing has {count} elements, and shape {shape} needs {wanted}"


def _concat(at: Binding) -> Compute:
    shape, reshape = at.attrs["shape"], at.attrs["reshape"]

    def concat(backing: Any, *parts: Any) -> Any:
        if problem := _misfit(backing.size, shape, reshape):
            raise ValueError(problem)
        _check_inside(backing, parts)
        return backing.reshape(shape) if reshape else backing

    return concat


def _infer_split(site: Site) -> tuple[TensorSpec, ...]:
    _require_two(site)
    _backing_length(site)
    if len(site.attrs["shapes"]) != site.attrs["N"]:
        site.fail("needs one shape per tensor.")
    return tuple(TensorSpec(site.attrs["T"], shape) for shape in site.attrs["shapes"])


def _split(at: Binding) -> Compute:
    shapes, size = at.attrs["shapes"], at.dtype.itemsize
    cuts = [
        (slice(field.offset // size, (field.offset + field.nbytes) // size), shape)
        for field, shape in zip(lay_out(0, shapes, at.dtype), shapes, strict=True)
    ]

    def split(backing: Any, *parts: Any) -> tuple[Any, ...]:
        _check_inside(backing, parts)
        return tuple([backing[cut].reshape(shape) for cut, shape in cuts])

    return split


define(
    "_ScopedAllocatorConcat", "The backing buffer, once its fields have been written.",
    "backing:T inputs:N*T", _infer_concat, _concat,
    attrs=_NAMED | {"shape": attrs.shape(), "reshape": attrs.flag()},
    result="borrowed", uses_scoped_buffer=True,
)  # fmt: skip
define(
    "_ScopedAllocatorSplit", "The fields of a backing buffer.",
    "concat:T split:N*T", _infer_split, _split,
    attrs=_NAMED | {"shapes": attrs.Attr(attrs.as_shapes)},
    result="borrowed", uses_scoped_buffer=True,
)  # fmt: skip
