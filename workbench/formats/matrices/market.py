"""Read the Matrix Market format: a banner, comments, a line of sizes, then an entry on each line.

`scipy.io.mmread` is not used because it reads as much of a number as it understands and drops the
rest, so that `1,5` and `1.5D2` silently become 1 and 1.5. `numpy.loadtxt` refuses instead.
"""

from collections.abc import Iterator
from typing import IO, Any, NamedTuple

import numpy as np
import scipy.sparse
from numpy.typing import NDArray

from workbench.errors import InvalidArgumentError, ResourceExhaustedError
from workbench.formats.matrices.limits import check_dense_size, check_sparse_size

_BLOCK = 2**20  # characters read at a time
_MAX_HEADER_LINES = 100_000
_FIELDS: dict[str, list[tuple[str, type]]] = {
    "real": [("value", np.float64)],
    "double": [("value", np.float64)],
    "integer": [("value", np.int64)],
    "unsigned-integer": [("value", np.uint64)],
    "complex": [("real", np.float64), ("imaginary", np.float64)],
    "pattern": [],
}
# How an entry gives the one across the diagonal, which the file leaves out.
_MIRRORS = {"symmetric": np.positive, "skew-symmetric": np.negative, "hermitian": np.conj}


class _Header(NamedTuple):
    sparse: bool
    field: str
    symmetry: str
    shape: tuple[int, int]
    entries: int  # how many lines of data follow
    lines: int  # how many lines the header took


def read_matrix_market(text: IO[str]) -> Any:
    """A CSR array for the coordinate format, and a NumPy array for the array format."""
    header = _read_header(text)
    records = _read_records(text, header)
    if header.field == "pattern":
        values = np.ones(len(records))
    elif header.field == "complex":
        values = records["real"].astype(complex)
        values.imag = records["imaginary"]
    else:
        values = records["value"]
    if header.sparse:
        return _sparse(header, records["row"], records["column"], values)
    return _dense(header, values)


def _read_header(text: IO[str]) -> _Header:
    lines = ((n, text.readline(_BLOCK).lower().split()) for n in range(1, _MAX_HEADER_LINES))
    filled = ((number, words) for number, words in lines if words)
    match next(filled, (1, []))[1]:
        case [
            "%%matrixmarket" | "%matrixmarket",
            "matrix",
            "coordinate" | "array" as layout,
            field,
            "general" | "symmetric" | "skew-symmetric" | "hermitian" as symmetry,
        ] if field in _FIELDS and (layout, field) != ("array", "pattern"):
            sparse = layout == "coordinate"
        case words:
            raise InvalidArgumentError(
                "A Matrix Market file starts with a line like '%%MatrixMarket matrix coordinate "
                f"real general', but this one starts with {' '.join(words)[:80]!r}."
            )

    number, sizes = next((line for line in filled if not line[1][0].startswith("%")), (0, []))
    expected = "rows, columns and entries" if sparse else "rows and columns"
    if not sizes:
        raise InvalidArgumentError(f"The line with the numbers of {expected} is missing.")
    if len(sizes) != 2 + sparse or not all(size.isdecimal() and len(size) < 30 for size in sizes):
        raise InvalidArgumentError(
            f"Line {number} should give the numbers of {expected}, not {' '.join(sizes)[:80]!r}."
        )
    rows, columns = int(sizes[0]), int(sizes[1])
    if symmetry != "general" and rows != columns:
        raise InvalidArgumentError(f"A {symmetry} matrix is square, not {rows} × {columns}.")
    if (field, symmetry) == ("unsigned-integer", "skew-symmetric"):
        raise InvalidArgumentError(
            "A skew-symmetric matrix has negative entries. Write 'integer' on its first line."
        )
    if sparse:
        entries = int(sizes[2])
        check_sparse_size((rows, columns), entries * (1 if symmetry == "general" else 2))
    else:
        check_dense_size((rows, columns))
        side = rows - (symmetry == "skew-symmetric")
        entries = rows * columns if symmetry == "general" else side * (side + 1) // 2
    return _Header(sparse, field, symmetry, (rows, columns), entries, number)


def _read_records(text: IO[str], header: _Header) -> NDArray[Any]:
    position = [("row", np.int64), ("column", np.int64)] if header.sparse else []
    dtype = np.dtype([*position, *_FIELDS[header.field]])
    parts, count = [np.empty(0, dtype)], 0
    for first, lines in _blocks(text, header):
        try:
            parts.append(_parse(lines, dtype))
        except ValueError:
            raise _first_bad_line(first, lines, dtype, header.field) from None
        count += len(parts[-1])
        if count > header.entries:
            break
    if count != header.entries:
        found = "more" if count > header.entries else f"only {count:,}: it may be cut short"
        raise InvalidArgumentError(
            f"Line {header.lines} promises {header.entries:,} entries, but the file has {found}."
        )
    return np.concatenate(parts)


def _blocks(text: IO[str], header: _Header) -> Iterator[tuple[int, list[str]]]:
    """Runs of whole lines, each with the number of its first."""
    number = header.lines + 1
    allowance = 16 * _BLOCK + 200 * header.entries  # a small gzip file can unpack without end
    while block := text.read(_BLOCK):
        rest = text.readline(_BLOCK)
        allowance -= len(block) + len(rest)
        if allowance < 0 or len(rest) == _BLOCK:
            raise ResourceExhaustedError(
                f"The file or one of its lines is far too long for {header.entries:,} entries."
            )
        lines = (block + rest).removesuffix("\n").split("\n")
        yield number, lines
        number += len(lines)


def _parse(lines: list[str], dtype: np.dtype[Any]) -> NDArray[Any]:
    # Fortran writes 1.5e2 as 1.5D2.
    data = [
        line.replace("D", "e").replace("d", "e")
        for line in lines
        if line.lstrip()[:1] not in ("", "%")
    ]
    return np.loadtxt(data, dtype, comments="%", ndmin=1) if data else np.empty(0, dtype)


def _first_bad_line(
    first: int, lines: list[str], dtype: np.dtype[Any], field: str
) -> InvalidArgumentError:
    while len(lines) > 1:  # by halving
        half = len(lines) // 2
        try:
            _parse(lines[:half], dtype)
            first, lines = first + half, lines[half:]
        except ValueError:
            lines = lines[:half]
    fix = " If its values have decimals, write 'real' on its first line." * ("integer" in field)
    return InvalidArgumentError(
        f"Line {first} is {lines[0].strip()[:80]!r}, but an entry of this {field} matrix is "
        f"'{' '.join(dtype.names or ())}', with spaces between and a point for decimals.{fix}"
    )


def _sparse(header: _Header, rows: Any, columns: Any, values: NDArray[Any]) -> Any:
    outside = (rows < 1) | (rows > header.shape[0]) | (columns < 1) | (columns > header.shape[1])
    if outside.any():
        first = outside.argmax()
        raise InvalidArgumentError(
            f"Entry {first + 1:,} is at row {rows[first]}, column {columns[first]}, "
            f"outside the {header.shape[0]} × {header.shape[1]} matrix. Both count from 1."
        )
    rows, columns = rows - 1, columns - 1
    if header.symmetry != "general":
        _check_one_triangle(header, rows, columns, values)
        off = rows != columns
        values = np.concatenate([values, _MIRRORS[header.symmetry](values[off])])
        rows, columns = np.concatenate([rows, columns[off]]), np.concatenate([columns, rows[off]])
    positions = (rows.astype(np.int32), columns.astype(np.int32))
    return scipy.sparse.csr_array((values, positions), shape=header.shape)


def _check_one_triangle(header: _Header, rows: Any, columns: Any, values: NDArray[Any]) -> None:
    side, above, below = header.shape[0], rows < columns, rows > columns
    if above.any() and below.any():
        twice = np.intersect1d((rows * side + columns)[below], (columns * side + rows)[above])
        if len(twice):
            row, column = (int(index) + 1 for index in divmod(twice[0], side))
            raise InvalidArgumentError(
                f"The file is ambiguous: a {header.symmetry} matrix lists one triangle, but this "
                f"has both ({row}, {column}) and ({column}, {row}). If it lists every entry, "
                "write 'general' on its first line."
            )
    if header.symmetry == "skew-symmetric" and values[rows == columns].any():
        raise InvalidArgumentError("A skew-symmetric matrix has only zeros on its diagonal.")


def _dense(header: _Header, values: NDArray[Any]) -> NDArray[Any]:
    """The file goes down each column in turn; with a symmetry, from the diagonal down."""
    if header.symmetry == "general":
        return np.ascontiguousarray(values.reshape(header.shape, order="F"))
    matrix = np.zeros(header.shape, values.dtype)
    columns, rows = np.triu_indices(len(matrix), k=int(header.symmetry == "skew-symmetric"))
    matrix[columns, rows] = _MIRRORS[header.symmetry](values)
    matrix[rows, columns] = values
    return matrix
