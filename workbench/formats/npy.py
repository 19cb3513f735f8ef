"""NumPy's .npy and .npz files. A header is read apart, so that a caller can refuse its array."""

import lzma
import math
import tokenize
import warnings
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from workbench.errors import InvalidArgumentError
from workbench.ir.shapes import MAX_RANK

_BLOCK = 2**24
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
    """Of an array of numbers. So a pickle is never read."""
    formats = np.lib.format
    try:
        first = formats.read_magic(file) == (1, 0)
        read = formats.read_array_header_1_0 if first else formats.read_array_header_2_0
        with warnings.catch_warnings(action="ignore"):  # about how the header is spelled
            shape, by_column, dtype = read(file)
    except _BAD_LITERAL:
        raise _no_header() from None
    if dtype.kind not in "biufc":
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
    """Damage may only show when the block reads a member."""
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
