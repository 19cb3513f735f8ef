"""Find the matrix in a table as people save it: under a title and a header, beside its labels.

Text is plainly not data, but a header or a label can be a number too. Such a row or column is left
out only on evidence, the strongest being that what remains is square. Where the evidence points
both ways the table is refused, because one row too many or too few changes every eigenvalue.
"""

import contextlib
import csv
import io
import itertools
import re
import statistics
import warnings
from collections.abc import Iterable, Iterator
from typing import Any

from numpy.typing import NDArray

from workbench.errors import InvalidArgumentError
from workbench.formats._cells import Row, is_number, not_a_number, to_array
from workbench.formats._matrix_limits import check_table_size

_INDEX_NAME = re.compile(r"#|id|index|label|name|node|row|state|unnamed: 0|.*[/\\].*", re.I)
_TOTAL = re.compile(r"(grand |row |column )?(totals?|sums?):?", re.I)
_MAX_HEADINGS = 100
_IF_DATA = "If it is data, use .npy or Matrix Market, which leave no doubt."
_WHOLE = re.compile(r"[-+]?\d{1,18}")


def read_table(text: str) -> NDArray[Any]:
    """The numbers of a table whose cells are separated by commas, semicolons, tabs or spaces."""
    check_table_size(characters=len(text), lines=text.count("\n"))
    separator = _separator(text)
    above, body, below = _sections(_rows(text, separator))
    header = above[-1].cells if above else []
    if _starts_with_header(body):
        header = body.pop(0).cells
    if len(header) not in (len(body[0].cells), len(body[0].cells) - 1):
        header = []  # it was a title
    labelled = _has_labels(header, body)
    matrix = to_array(body, separator, first_column=int(labelled))
    _check_names(header[-matrix.shape[1] :], [row.cells[0] for row in body] if labelled else [])

    # A title with a number in it, or a note at the end, could as well be a damaged row.
    doubtful = [row for row in above if any(map(is_number, row.cells[1:]))] + below
    if doubtful and matrix.shape[0] != matrix.shape[1]:
        if len(doubtful[0].cells) == len(body[0].cells):
            to_array(doubtful[:1], separator, first_column=int(labelled))  # names the bad cell
        raise InvalidArgumentError(
            f"{doubtful[0].where} is ambiguous: it may be a note, or a row with numbers missing. "
            "Complete it or delete it."
        )
    return matrix


def _separator(text: str) -> str:
    """Of those that split most lines, the one that leaves the largest share of numbers."""
    sample = [line[:2000] for line in text.rstrip().rsplit("\n", 50)[-50:] if line.strip()]

    def merit(separator: str) -> float:
        rows = [_split_line(line, separator) for line in sample]
        rows = [row for row in rows if any(map(is_number, row))]
        cells = [cell for row in rows for cell in row if cell]
        if not rows or 2 * sum(len(row) > 1 for row in rows) < len(rows):
            return 0
        share = sum(map(is_number, cells)) / len(cells)
        # Labels such as "Row 1" hold spaces, so spaces win only if they leave nothing but numbers.
        return share if separator != " " or share == 1 else share / 100

    best = max("\t;|, ", key=merit)  # of equals, the first
    return best if merit(best) else ","


def _split_line(line: str, separator: str) -> list[str]:
    return next(_split([line.replace("\r", " ")], separator))[1]


def _split(lines: Iterable[str], separator: str) -> Iterator[tuple[int, list[str]]]:
    """The cells of each row, with the number of its line."""
    if separator == " ":
        lines = (line.replace("\t", " ").strip() for line in lines)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    try:
        for cells in reader:
            yield reader.line_num, [cell.strip() for cell in cells]
    except csv.Error as error:
        raise InvalidArgumentError(f"Line {reader.line_num} is not valid CSV: {error}.") from None


def _rows(text: str, separator: str) -> list[Row]:
    """The rows that hold anything, without the empty cells around the table."""
    if separator != " ":  # a line is split all at once
        check_table_size(cells=max(line.count(separator) for line in text.split("\n")))
    rows, count = [], 0
    for number, cells in _split(io.StringIO(text, newline=None), separator):
        count += len(cells)
        check_table_size(cells=count)
        while cells and not cells[-1]:
            cells.pop()
        if cells:
            rows.append(Row(f"Line {number}", cells))
    if not rows:
        raise InvalidArgumentError("The table is empty.")
    wide = [row.cells for row in rows if any(map(is_number, row.cells))]
    margin = min((next(i for i, cell in enumerate(cells) if cell) for cells in wide), default=0)
    return [row if any(row.cells[:margin]) else Row(row.where, row.cells[margin:]) for row in rows]


def _sections(rows: list[Row]) -> tuple[list[Row], list[Row], list[Row]]:
    """Split the rows into titles and headers, the body, and the notes below it."""
    numeric = [i for i, row in enumerate(rows) if any(map(is_number, row.cells))]
    if not numeric:
        raise InvalidArgumentError(
            f"The table holds no numbers. It starts with {' '.join(rows[0].cells)[:40]!r}."
        )
    start, end = numeric[0], numeric[-1] + 1
    width = max(statistics.multimode(len(rows[i].cells) for i in numeric))
    latest = min(end - 1, start + _MAX_HEADINGS)
    while start < latest and _is_heading(rows[start].cells, rows[start + 1 : end], width):
        start += 1
    return rows[:start], rows[start:end], rows[end:]


def _is_heading(cells: list[str], rest: list[Row], width: int) -> bool:
    """Whether a row is surely not data, though it may hold numbers."""
    if len(cells) == len(rest) == width - 1 and cells == [row.cells[0] for row in rest]:
        return True  # names for the columns, with no cell above the labels, as R writes them
    if is_number(cells[0]):
        return False
    if len(rest) == width - 1 and not is_number(rest[0].cells[0]) and len(cells) == width:
        return cells[1:] == [row.cells[0] for row in rest]  # else it is a labelled row itself
    return len(cells) != width or not all(map(is_number, cells[1:]))


def _starts_with_header(body: list[Row]) -> bool:
    """Whether the first row names the columns, although its names are numbers."""
    if len(body) < 2:
        return False
    first, rest = body[0], body[1:]
    corner, names = first.cells[0], first.cells[1:]
    labels = [row.cells[0] for row in rest]
    inner = (cell for row in rest for cell in row.cells[1:])
    if not is_number(corner):
        if not any(map(is_number, labels)):
            square = len(rest) == len(names)
            return not corner or (square and _are_names(names, inner, first.where))
        if names == labels or (len(names) > 1 and _counts_up(names) and _counts_up(labels)):
            return True
        if len(rest) == len(first.cells) and corner:
            return True  # a title such as "Year,2024", or one name in words among numbers
        raise not_a_number(first, 0)
    if len(names) > 1 and names == labels and _counts_up(names) and not _all_whole(inner):
        raise InvalidArgumentError(
            f"{first.where} and column 1 are ambiguous: they may be data, or number the columns "
            "and rows. Empty the top left cell if they are not data; if they are, write 1.0 for 1."
        )
    cells = (cell for row in rest for cell in row.cells)
    return len(rest) == len(first.cells) and _are_names(first.cells, cells, first.where)


def _has_labels(header: list[str], body: list[Row]) -> bool:
    """Whether the first column names the rows."""
    labels, width = [row.cells[0] for row in body], len(body[0].cells)
    if width == 1:
        return False
    if not any(map(is_number, labels)) or (header and not header[0]):
        return True
    if len(header) == width and _INDEX_NAME.fullmatch(header[0]) and _counts_up(labels):
        return True
    if width != len(body) + 1:
        return False
    if header and (len(header) < width or header[1:] == labels):
        return True
    return _are_names(labels, (cell for row in body for cell in row.cells[1:]), "Column 1")


def _are_names(edge: list[str], others: Iterable[str], where: str) -> bool:
    """Whether a first row or column of numbers, without which the table is square, is names."""
    shown = f"{where} ({', '.join(edge[:4])}{', ...' if len(edge) > 4 else ''})"
    from_zero = edge == [str(i) for i in range(len(edge))]
    if len(edge) > 2 and not from_zero:  # perhaps formatted like the data, as 0.00, 1.00, 2.00
        with contextlib.suppress(ValueError):
            from_zero = [float(cell.replace(",", ".")) for cell in edge] == list(range(len(edge)))
    rising = _all_whole(edge) and all(int(a) < int(b) for a, b in itertools.pairwise(edge))
    if not from_zero and not (rising and len(edge) > 1):
        return False
    stands_out = _all_whole(edge) and not _all_whole(others)
    if stands_out and _counts_up(edge):
        return True
    if from_zero:
        warnings.warn(
            f"{shown} was taken for names, as pandas writes them, and left out. {_IF_DATA}",
            stacklevel=2,
        )
        return True
    if stands_out or _counts_up(edge):
        raise InvalidArgumentError(
            f"{shown} is ambiguous: it may be names, or data of a matrix that is not square. "
            f"If it is names, delete it. {_IF_DATA}"
        )
    return False


def _all_whole(cells: Iterable[str]) -> bool:
    return all(map(_WHOLE.fullmatch, cells))


def _counts_up(cells: list[str]) -> bool:
    return _all_whole(cells) and all(int(b) == int(a) + 1 for a, b in itertools.pairwise(cells))


def _check_names(columns: list[str], rows: list[str]) -> None:
    """Refuse a table whose names show that its numbers are not the matrix."""
    for names, kind in ((rows, "row"), (columns, "column")):
        if names and _TOTAL.fullmatch(names[-1]):
            raise InvalidArgumentError(
                f"The last {kind}, {names[-1]!r}, is ambiguous: it may be totals, not a part of "
                "the matrix. Delete it, or rename it if it is data."
            )
    across, down = ([name.casefold() for name in names] for names in (columns, rows))
    if across != down and sorted(across) == sorted(down):
        i = next(i for i in range(len(down)) if across[i] != down[i])
        raise InvalidArgumentError(
            f"The order is ambiguous: row {i + 1} is {rows[i]!r}, but column {i + 1} is "
            f"{columns[i]!r}. Put the rows in the same order as the columns."
        )
