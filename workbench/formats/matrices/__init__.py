"""Read a matrix from a file, or from what somebody typed.

A matrix is read as it is, even if it is not square or holds NaN: whether that matters is for the
computation to say. What cannot be read with certainty is an error that names the line.

`load_matrix` and `parse_matrix` give the matrix alone. The widget and the command call the `read_`
functions, which also say what was left out of a table.

market                 Matrix Market
table, labels, cells   tables as people save them: their margins, their names and their numbers
limits                 how large a matrix may be
"""

import bz2
import gzip
import io
import os
import re
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from workbench.base.files import as_path
from workbench.errors import InvalidArgumentError
from workbench.formats import npy
from workbench.formats.matrices.cells import Row, cut_short, is_number, to_array
from workbench.formats.matrices.limits import (
    MAX_TABLE_CHARACTERS,
    check_dense_size,
    check_table_size,
)
from workbench.formats.matrices.market import read_matrix_market
from workbench.formats.matrices.table import Reading, read_table
from workbench.formats.reading import reading

_GZIP = b"\x1f\x8b"
_BZIP2 = re.compile(rb"BZh[1-9](1AY&SY|\x17rE8P\x90)")

# For typed text.
_ASSIGNMENT = re.compile(r"\s*(?:\w+\s*=\s*)?")
_CALL = r"(?:\w+\.)?(?:array|matrix|tensor)\(\s*"
_OPENING = re.compile(rf"{_CALL}[\[{{]|[\[{{]\s*(?:[\[{{]|[-+−–]?\.?\d)", re.I)
_WHOLE_CALL = re.compile(rf"{_CALL}(.*[]}}])(?:,\s*\w+=[^]}}]*)?\s*\)", re.I | re.S)
_BRACKETED_ROW = re.compile(r"\[([^][]*)\]")
_IMAGINARY = r"(?:[\d.]++(?:e[-+]?\d++)?|nan|inf)[ij]\b"
_SPACED_SIGN = re.compile(rf"(?<=[\d.]) ([-+−–]) (?={_IMAGINARY})")  # 1 + 2j
_PADDING = re.compile(rf"(?<=[\d.nf]) ++(?=[-+]{_IMAGINARY})")  # 1.  +2.j
_PRINTED_PART = r"(?:\d++\.\d*+(?:e[-+]\d++)?|nan|inf)"
_PRINTED_COMPLEX = re.compile(rf"-?{_PRINTED_PART}[-+]{_PRINTED_PART}j")


def load_matrix(path: str | os.PathLike[str]) -> Any:
    """Read a Matrix Market, CSV, TSV or .npy file, or an array as Python prints it.

    Matrix Market's coordinate format gives a `scipy.sparse.csr_array`, and the rest give a NumPy
    array. A table may have a title, a header row and a column of labels, which are left out.
    Any of them may be compressed with gzip or bzip2.

    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = Path(folder, "weather.csv")
    ...     _ = path.write_text("today;sun;rain\\nsun;0,9;0,1\\nrain;0,5;0,5\\n")
    ...     load_matrix(path)
    array([[0.9, 0.1],
           [0.5, 0.5]])
    """
    return read_file(path).matrix


def parse_matrix(text: str) -> NDArray[Any]:
    """Read a matrix typed as lines, as Python or MATLAB writes it, or pasted from a spreadsheet.

    >>> parse_matrix("3 2\\n-1 0").tolist()
    [[3.0, 2.0], [-1.0, 0.0]]
    >>> parse_matrix("[[3, 2], [-1, 0]]").tolist() == parse_matrix("3,2; -1,0").tolist()
    True
    """
    matrix: NDArray[Any] = read_typed(text).matrix
    return matrix


def read_file(path: str | os.PathLike[str]) -> Reading:
    path = as_path(path)
    with reading(path), open(path, "rb") as file:
        return _unpack(file, path.name)


def read_upload(content: bytes, name: str) -> Reading:
    """Read a file's content. Nothing is opened by `name`."""
    with reading(Path(name)):
        return _unpack(io.BufferedReader(io.BytesIO(content)), name)


def read_typed(text: str) -> Reading:
    text = io.StringIO(text.removeprefix("\ufeff"), newline=None).read()
    check_table_size(characters=len(text), lines=text.count("\n"))
    if _is_from_a_spreadsheet(text):
        return read_table(text)
    matrix = _read_cells(text)
    rows, columns = matrix.shape
    if text.startswith("0,1,2") and rows - columns in (0, 1) and ";" not in text:
        return read_table(text)  # it may be pandas' header, which would make or unmake a square
    return Reading(matrix)


def _unpack(file: io.BufferedReader, name: str) -> Reading:
    if file.peek().startswith(_GZIP):
        return _read(io.BufferedReader(gzip.GzipFile(fileobj=file)), name)
    if not _BZIP2.match(file.peek()):
        return _read(file, name)
    try:
        return _read(io.BufferedReader(bz2.BZ2File(file)), name)
    except (EOFError, OSError) as error:  # bz2 has no error class of its own
        raise InvalidArgumentError(f"It is a damaged bzip2 file: {error}.") from None


def _read(file: io.BufferedReader, name: str) -> Reading:
    """Pick the reader by what the file holds, since names are often wrong."""
    start = file.peek()[:1024]
    suffixes = name.lower().removesuffix(".gz").removesuffix(".bz2")
    if start.startswith(np.lib.format.MAGIC_PREFIX) or suffixes.endswith(".npy"):
        return Reading(_read_npy(file))
    if b"\0" in start:
        raise InvalidArgumentError(
            "This is neither UTF-8 text nor .npy. Save a spreadsheet as CSV UTF-8, save an array "
            "with numpy.save, and unpack an archive first."
        )
    # A byte that is not UTF-8 does no harm in a label, and in a number it makes an error.
    with io.TextIOWrapper(file, encoding="utf-8-sig", errors="surrogateescape") as stream:
        if b"%matrixmarket" in start.lower() or suffixes.endswith((".mtx", ".mm")):
            return Reading(read_matrix_market(stream))
        text = stream.read(MAX_TABLE_CHARACTERS + 1)
    return read_typed(text) if _is_bracketed(text) else read_table(text)


def _read_npy(file: IO[bytes]) -> NDArray[Any]:
    header = npy.read_header(file)
    if len(header.shape) != 2:
        raise InvalidArgumentError(
            f"The array has shape {header.shape}, but a matrix has two dimensions."
        )
    check_dense_size(header.shape)
    return npy.read_values(file, header)


def _is_bracketed(text: str) -> bool:
    """Whether it opens as a list of rows does, and not as a title such as `[Rates]`."""
    return bool(_OPENING.match(_bare(text)))


def _is_from_a_spreadsheet(text: str) -> bool:
    """Whether it was pasted from one, and so may have a header and labels."""
    bare = _bare(text)
    if _is_bracketed(text) or (bare.startswith(("[", "{")) and bare.endswith(("]", "}"))):
        return False
    if "\t" in text or '"' in text:
        return True
    if "\n" not in bare:
        return False
    first = _with_unit(re.split(r"[,;\s]", bare, maxsplit=1)[0])
    return bool(re.search(r"; *[^\s;]", bare)) or ("," in bare and not is_number(first))


def _read_cells(text: str) -> NDArray[Any]:
    """Of `3 2; -1 0` or `array([[3, 2], [-1, 0]])`, which have no header and no labels."""
    bare = _bare(text).removesuffix(";")
    check_table_size(cells=sum(1 for _ in re.finditer(r"[^\s,]+", bare)))
    if call := _WHOLE_CALL.fullmatch(bare):
        bare = call[1]
    bare = _SPACED_SIGN.sub(r"\1", _with_unit(bare)).replace("{", "[").replace("}", "]")
    lines = _bracketed_rows(bare) if bare.startswith("[") or _is_bracketed(bare) else _lines(bare)
    if not any(map(str.strip, lines)):
        raise InvalidArgumentError("The matrix is empty. Type a row on each line, such as 3 2.")
    return to_array([_row(number, line) for number, line in enumerate(lines, 1)], separator=",")


def _bare(text: str) -> str:
    """Without the `A =` before it."""
    return _ASSIGNMENT.sub("", text, count=1).rstrip()


def _with_unit(text: str) -> str:
    """People type the imaginary unit as a lone i or j."""
    return re.sub(r"(?<![\w.])[ij]\b", "1j", text)


def _lines(text: str) -> list[str]:
    return [line for line in re.split(r"[;\n]", text) if line.replace(",", "").strip()]


def _bracketed_rows(text: str) -> list[str]:
    rows = _BRACKETED_ROW.findall(text)
    if "..." in text:
        line = text.count("\n", 0, text.index("...")) + 1
        raise cut_short(f"Line {line}")
    around = re.sub(r"[\s,;]", "", _BRACKETED_ROW.sub("", text))
    if around not in ("", "[]"):
        raise InvalidArgumentError(
            "The brackets do not make a list of rows. Write it like [[3, 2], [-1, 0]]."
        )
    if len(rows) == 1 and not around:
        return _lines(rows[0])
    # NumPy prints both parts of every entry, each with a point, and aligns them with spaces:
    # 1.  +2.j 0.25+1.j. In any other text, 1 +2j is two entries.
    joined = [_PADDING.sub("", row) for row in rows]
    entries = " ".join(joined).split()
    return joined if all(map(_PRINTED_COMPLEX.fullmatch, entries)) else rows


def _row(number: int, line: str) -> Row:
    line = line.strip().removesuffix(",")
    if "," not in line:
        return Row("Row", number, line.split())
    row = Row("Row", number, [_PADDING.sub("", cell.strip()) for cell in line.split(",")])
    if any(len(cell.split()) > 1 for cell in row.cells):
        raise InvalidArgumentError(
            f"{row.where} is ambiguous: both commas and spaces separate its numbers. "
            "Use one or the other, and a point for decimals."
        )
    return row
