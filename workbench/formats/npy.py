"""NumPy's .npy and .npz files, and variables' values as an .npz with one member for each name.

A header is read apart from its values, so that a caller can refuse an array before it takes memory.
"""

import io
import lzma
import math
import os
import tokenize
import warnings
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import IO, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from workbench.base.checks import warn_the_caller
from workbench.base.files import as_path, write_atomically
from workbench.errors import InvalidArgumentError
from workbench.formats.reading import reading
from workbench.graph.graph import Graph
from workbench.ir.dtypes import Array, convert, is_numeric
from workbench.ir.node import TensorSpec
from workbench.ir.registry import traits
from workbench.ir.shapes import MAX_RANK, compatible
from workbench.ops.variables import value_spec

_BLOCK = 2**24
_NAMES_SHOWN = 5
# The header is a Python literal, so NumPy lets through whatever Python's parser raises.
_BAD_LITERAL = (
    *(ValueError, TypeError, LookupError, OverflowError),
    *(SyntaxError, tokenize.TokenError, RecursionError, MemoryError),
)
_BAD_ARCHIVE = (
    *(zipfile.BadZipFile, zlib.error, lzma.LZMAError, OSError, EOFError, ValueError),
    *(OverflowError, RuntimeError),  # the last for a password, or an unknown compression
)


class Header(NamedTuple):
    shape: tuple[int, ...]
    by_column: bool
    dtype: np.dtype[Any]


def read_header(file: IO[bytes]) -> Header:
    """The header of an array of numbers. Any other is refused, so a pickle is never read."""
    formats = np.lib.format
    try:
        first = formats.read_magic(file) == (1, 0)
        read = formats.read_array_header_1_0 if first else formats.read_array_header_2_0
        with warnings.catch_warnings(action="ignore"):  # about how the header is spelled
            shape, by_column, dtype = read(file)
    except _BAD_LITERAL:
        raise _no_header() from None
    if not is_numeric(dtype):
        raise InvalidArgumentError(
            f"The array holds {dtype}, not numbers. Convert it with astype(float), or save a "
            "sparse matrix with scipy.io.mmwrite."
        )
    if len(shape) > MAX_RANK or not all(type(size) is int and 0 <= size < 2**63 for size in shape):
        raise _no_header()
    return Header(shape, by_column, dtype)


def read_values(file: IO[bytes], header: Header) -> NDArray[Any]:
    """Memory is taken as the data arrives, whatever the header promises."""
    shape, by_column, dtype = header
    size, data = math.prod(shape) * dtype.itemsize, bytearray()
    while block := file.read(min(size - len(data), _BLOCK)):
        data += block
    if len(data) < size:
        raise InvalidArgumentError(f"The file is cut short: {len(data):,} of {size:,} data bytes.")
    try:
        values = np.frombuffer(data, dtype).reshape(shape, order="F" if by_column else "C")
    except ValueError:  # it has no elements, but its other sizes overflow
        raise _no_header() from None
    return values.astype(dtype.newbyteorder("="), order="C", copy=False)


@contextmanager
def archive_in(file: IO[bytes]) -> Iterator[zipfile.ZipFile]:
    """Open an .npz. Damage is reported too if it shows only when the block reads a member."""
    try:
        with zipfile.ZipFile(file) as archive:
            yield archive
    except _BAD_ARCHIVE as error:
        raise InvalidArgumentError(
            f"It is not a whole .npz file of numbers ({error}). Save it again."
        ) from None


def _no_header() -> InvalidArgumentError:
    return InvalidArgumentError(
        "This has no valid .npy header. Save the array again with numpy.save."
    )


def save_variables(values: Mapping[str, Array], path: str | os.PathLike[str]) -> None:
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:  # np.savez cannot take a variable named "file"
        for name, value in values.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, value, allow_pickle=False)
    write_atomically(path, content.getvalue())


def load_variables(graph: Graph, path: str | os.PathLike[str]) -> dict[str, Array]:
    specs = {node.name: value_spec(node) for node in graph if traits(node.op).is_variable}
    path = as_path(path)
    with reading(path), open(path, "rb") as file, archive_in(file) as archive:
        members = {member.removesuffix(".npy"): member for member in archive.namelist()}
        if strangers := [name for name in members if name not in specs]:
            raise InvalidArgumentError(
                f"It has values for {_some(strangers)}, but the graph has no such variables. "
                "Restore it into the graph that it was saved from."
            )
        values = {n: _read_variable(archive, member, n, specs[n]) for n, member in members.items()}
    if missing := [name for name in specs if name not in values]:
        warn_the_caller(UserWarning, f"{path} has no value for {_some(missing)}, left unchanged.")
    return values


def _read_variable(archive: zipfile.ZipFile, member: str, name: str, spec: TensorSpec) -> Array:
    """The header is checked first, so a file cannot ask for more memory than the variable takes."""
    with archive.open(member) as file:
        header = read_header(file)
        if not compatible(header.shape, spec.shape):
            raise InvalidArgumentError(
                f"The saved value of {name!r} is {header.dtype} {header.shape}, but the variable "
                f"is {spec}.",
                node=name,
            )
        value = read_values(file, header)
    return convert(value, spec.dtype, f"The saved value of {name!r}")


def _some(names: list[str]) -> str:
    return ", ".join(map(repr, names[:_NAMES_SHOWN])) + ", ..." * (len(names) > _NAMES_SHOWN)
