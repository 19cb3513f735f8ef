"""Read a matrix from a file, or from what somebody typed.

A matrix is read as it is, even if it is not square or holds NaN: whether that matters is for the
computation to say. What cannot be read with certainty is an error that names the line.
"""

import gzip
import io
import os
import re
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from workbench.errors import InvalidArgumentError
from workbench.formats import _npy
from workbench.formats._cells import Row, is_number, to_array
from workbench.formats._matrix_limits import (
    MAX_TABLE_CHARACTERS,
    check_dense_size,
    check_table_size,
)
from workbench.formats._matrix_market import read_matrix_market
from workbench.formats._paths import as_path
from workbench.formats._reading import reading
from workbench.formats._table import read_table

__all__ = ["load_matrix", "parse_matrix"]

_BRACKETED_ROW = re.compile(r"\[([^][]*)\]")
_CALL = re.compile(
    r"(?:\w+\.)?(?:array|matrix|tensor)\((.*[]}])(?:,\s*\w+=[^]}]*)?\s*\)", re.I | re.S
)


def load_matrix(path: str | os.PathLike[str]) -> Any:
    """Read a Matrix Market, CSV, TSV or .npy file, gzipped or not.

    Matrix Market's coordinate format gives a `scipy.sparse.csr_array`, and the rest give a NumPy
    array. A table may have a title, a header row and a column of labels, which are left out.

    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = Path(folder, "weather.csv")
    ...     _ = path.write_text("today;sun;rain\\nsun;0,9;0,1\\nrain;0,5;0,5\\n")
    ...     load_matrix(path)
    array([[0.9, 0.1],
           [0.5, 0.5]])
    """
    path = as_path(path)
    with reading(path), open(path, "rb") as file:
        if file.peek().startswith(b"\x1f\x8b"):
            return _read(io.BufferedReader(gzip.GzipFile(fileobj=file)), path)
        return _read(file, path)


def parse_matrix(text: str) -> NDArray[Any]:
    """Read a matrix typed as lines, as Python or MATLAB writes it, or pasted from a spreadsheet.

    >>> parse_matrix("3 2\\n-1 0").tolist()
    [[3.0, 2.0], [-1.0, 0.0]]
    >>> parse_matrix("[[3, 2], [-1, 0]]").tolist() == parse_matrix("3,2; -1,0").tolist()
    True
    """
    text = io.StringIO(text.removeprefix("\ufeff"), newline=None).read()
    check_table_size(characters=len(text), lines=text.count("\n"))
    bare = re.sub(r"^\w+\s*=\s*", "", text.strip())
    if call := _CALL.fullmatch(bare):
        bare = call[1].strip()
    bare = bare.replace("{", "[").replace("}", "]")
    if bare.startswith("["):
        lines = _bracketed_rows(bare)
    elif _is_from_a_spreadsheet(bare):
        return read_table(text)
    else:
        lines = re.split(r"[;\n]", bare)
    filled = [line for line in lines if line.replace(",", "").strip()]
    if not filled:
        raise InvalidArgumentError("The matrix is empty. Type a row on each line, such as 3 2.")
    rows = [_typed_row(f"Row {number}", line) for number, line in enumerate(filled, 1)]
    return to_array(rows, separator=",")


def _is_from_a_spreadsheet(text: str) -> bool:
    """Such text may have a header and labels. In typed text, a word is a mistake."""
    if "\t" in text or '"' in text:
        return True
    if "\n" not in text:
        return False
    first = _with_unit(re.split(r"[,;\s]", text, maxsplit=1)[0])
    return bool(re.search(r"; *[^\s;]", text)) or ("," in text and not is_number(first))


def _with_unit(text: str) -> str:
    """People type the imaginary unit as a lone i or j."""
    return re.sub(r"(?<![\w.])[ij]\b", "1j", text)


def _bracketed_rows(text: str) -> list[str]:
    rows = _BRACKETED_ROW.findall(text)
    around = re.sub(r"[\s,;]", "", _BRACKETED_ROW.sub("", text))
    if around not in ("", "[]"):
        raise InvalidArgumentError(
            "The brackets do not make a list of rows. Write it like [[3, 2], [-1, 0]]."
        )
    return re.split(r"[;\n]", rows[0]) if len(rows) == 1 else rows


def _typed_row(where: str, line: str) -> Row:
    line = _with_unit(line.strip().removesuffix(","))
    if "," not in line:
        return Row(where, line.split())
    cells = [cell.strip() for cell in line.split(",")]
    if any(len(cell.split()) > 1 for cell in cells):
        raise InvalidArgumentError(
            f"{where} is ambiguous: both commas and spaces separate its numbers. "
            "Use one or the other, and a point for decimals."
        )
    return Row(where, cells)


def _read(file: io.BufferedReader, path: Path) -> Any:
    """Pick the reader by what the file holds, since names are often wrong."""
    start = file.peek()[:1024]
    suffixes = path.name.lower().removesuffix(".gz")
    if start.startswith(np.lib.format.MAGIC_PREFIX) or suffixes.endswith(".npy"):
        return _read_npy(file)
    if b"\0" in start:
        raise InvalidArgumentError(
            "This is neither UTF-8 text nor .npy. Save a spreadsheet as CSV UTF-8, save an array "
            "with numpy.save, and unpack an archive first."
        )
    # A byte that is not UTF-8 does no harm in a label, and in a number it makes an error.
    with io.TextIOWrapper(file, encoding="utf-8-sig", errors="replace") as text:
        if b"%matrixmarket" in start.lower() or suffixes.endswith((".mtx", ".mm")):
            return read_matrix_market(text)
        return read_table(text.read(MAX_TABLE_CHARACTERS + 1))


def _read_npy(file: IO[bytes]) -> NDArray[Any]:
    header = _npy.read_header(file)
    if len(header.shape) != 2:
        raise InvalidArgumentError(
            f"The array has shape {header.shape}, but a matrix has two dimensions."
        )
    check_dense_size(header.shape)
    return _npy.read_values(file, header)
