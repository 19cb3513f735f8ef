"""Turn whatever was passed as a matrix into one that the power iteration can safely multiply by."""

import math
import os
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse
from numpy.typing import NDArray

from workbench.errors import InvalidArgumentError
from workbench.formats.matrices.limits import check_sparse_size
from workbench.ir.dtypes import is_complex, is_float, is_numeric


@dataclass(frozen=True)
class SquareMatrix:
    """A finite, square, floating-point matrix: the user's is `values * scale`."""

    values: Any  # an ndarray or a scipy CSR array
    scale: float  # a power of two, so dividing by it rounds nothing
    may_underflow: bool  # whether some entry is so small beside the largest that its square is 0

    @property
    def rows(self) -> int:
        return int(self.values.shape[0])

    @property
    def entries(self) -> NDArray[Any]:
        """The numbers that are stored."""
        return _stored(self.values)


def square_matrix(matrix: Any) -> SquareMatrix:
    """Check `matrix`, and give a copy in the dtype and at the scale in which to iterate."""
    given: Any = matrix if scipy.sparse.issparse(matrix) else _as_array(matrix)
    _check_shape(given.shape)
    if scipy.sparse.issparse(given):
        check_sparse_size(given.shape, given.nnz)
        values = scipy.sparse.csr_array(given.astype(_working_dtype(given.dtype)))
        values.sum_duplicates()
    else:
        with np.errstate(over="ignore"):  # a long double may become inf, which is refused below
            values = given.astype(_working_dtype(given.dtype), order="C")
    _check_finite(values)

    # A length is the root of a sum of squares, which overflows long before the entries do.
    entries = _stored(values)
    limits = np.finfo(entries.dtype)
    sizes = np.abs(entries.view(limits.dtype))
    largest = float(sizes.max(initial=0))
    smallest = float(sizes.min(initial=largest, where=sizes > 0))
    exponent = math.frexp(largest)[1] - 1
    if abs(exponent) < limits.maxexp // 8:
        exponent = 0  # safe as it is, so let the graph show the user's own numbers
    parts = entries.view(limits.dtype)
    np.ldexp(parts, -exponent, out=parts)
    may_underflow = largest > 0 and math.ldexp(smallest, -exponent) < math.sqrt(limits.tiny)
    return SquareMatrix(values, math.ldexp(1.0, exponent), may_underflow)


def _stored(values: Any) -> NDArray[Any]:
    return np.asarray(values.data if scipy.sparse.issparse(values) else values)


def _as_array(matrix: Any) -> NDArray[Any]:
    if isinstance(matrix, str | os.PathLike):
        raise InvalidArgumentError(
            f"Expected a matrix but got {matrix!r}. To read a file, pass load_matrix(path)."
        )
    if np.ma.is_masked(matrix):
        raise InvalidArgumentError("The matrix has masked entries. Fill them: matrix.filled(0).")
    try:
        array = np.asarray(matrix)
        if array.dtype == object and array.ndim:  # fractions, or integers beyond 64 bits
            array = array.astype(complex)
            return array if array.imag.any() else array.real
    except (TypeError, ValueError, OverflowError) as error:
        raise InvalidArgumentError(
            f"A matrix needs rows of equal length that hold only numbers ({error})."
        ) from None
    return array


def _check_shape(shape: tuple[int, ...]) -> None:
    if 0 in shape:
        raise InvalidArgumentError(f"The matrix is empty (shape {shape}), so it has no eigenvalue.")
    if len(shape) != 2:
        raise InvalidArgumentError(
            f"A matrix has rows and columns, but this has shape {shape}. "
            "Write it as a list of rows, such as [[3, 2], [-1, 0]]."
        )
    if shape[0] != shape[1]:
        raise InvalidArgumentError(
            f"The matrix is not square: it has {shape[0]:,} rows and {shape[1]:,} columns, and "
            "only a square matrix has eigenvalues. For its largest singular value, take the root "
            "of the dominant eigenvalue of A.T @ A."
        )


def _working_dtype(dtype: np.dtype[Any]) -> type[np.inexact[Any]]:
    """Single precision stays single, and float16 joins it; everything else becomes double."""
    if is_complex(dtype):
        return np.complex64 if dtype.itemsize <= 8 else np.complex128
    if is_float(dtype):
        return np.float32 if dtype.itemsize <= 4 else np.float64
    if is_numeric(dtype):
        return np.float64
    raise InvalidArgumentError(f"A matrix must hold numbers, but this one holds {dtype}.")


def _check_finite(values: Any) -> None:
    finite = np.isfinite(_stored(values))
    if finite.all():
        return
    first = int(finite.argmin())
    if scipy.sparse.issparse(values):
        row, column = int(values.indptr.searchsorted(first, "right")) - 1, values.indices[first]
    else:
        row, column = divmod(first, values.shape[1])
    what = "NaN" if np.isnan(values[row, column]) else "infinity"
    raise InvalidArgumentError(
        f"The matrix holds {what} in row {row + 1}, column {column + 1} (counting from 1). "
        f"Every entry must be a finite number, and {np.count_nonzero(~finite):,} of them "
        "must be replaced."
    )
