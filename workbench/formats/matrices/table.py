"""Find the matrix in a table as people save it: under a title and a header, beside its labels.

A row or column is left out only if it cannot be data, because one too many or too few changes
every eigenvalue. Anything else must be all numbers, or there is an error that names the cell.
This module finds the lines and the margins, and `labels` decides about the header and the labels.
"""

import csv
import io
import re
import statistics
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from workbench.errors import InvalidArgumentError
from workbench.formats.matrices.cells import Row, check_complete, is_number, to_array
from workbench.formats.matrices.labels import (
    are_row_numbers,
    are_words,
    check_names,
    counts_up,
    empty_corner,
    has_labels,
    is_word,
    sample,
    starts_with_header,
)
from workbench.formats.matrices.limits import check_table_size

_RULE = re.compile(r"[-=_*#:+~]{3,}|```\w*")  # Markdown's line under a header, and its fence
_COMMENT_MARKS = ("#", "%")
_MAX_LISTED = 3


class Reading(NamedTuple):
    """A matrix, and what its reader should be told about the text that it came from."""

    matrix: Any
    note: str = ""  # "Left out line 1 (the header: a, b)."


def read_table(text: str) -> Reading:
    """The numbers of a table whose cells are separated by commas, semicolons, tabs or spaces.

    >>> read_table("Weather\\nsun,rain\\n0.9,0.1\\n0.5,0.5").note
    'Left out line 1 (Weather) and line 2 (the header: sun, rain).'
    """
    check_table_size(characters=len(text), lines=text.count("\n"))
    separator = _separator(text)
    rows, empty_lines = _rows(text, separator)
    above, body, below = _sections(rows, separator)
    header = _take_header(above, body)
    is_short = len(body[0].cells) == _length(body[-1]) - 1
    if header is None and is_short and counts_up(body[0].cells):
        body[0] = _with_corner(body[0])

    # A margin is empty in the header too. Under a name, it is a column of missing numbers.
    framed = [header, *body] if header else body
    left, right = min(map(_indent, framed)), max(map(_length, framed))
    empty_columns = [*range(left), *range(right, min(len(row.cells) for row in framed))]
    header = header and _between(header, left, right)
    body = [_between(row, left, right) for row in body]
    check_complete([header, *body] if header else body)

    if header is None and starts_with_header(body):
        header = body.pop(0)
        labelled = not is_number(header.cells[0])
    else:
        labelled = has_labels(header, body, f"Column {left + 1}")
    labels = [row.cells[0] for row in body] if labelled else []
    if header is None and not body[0].cells[0]:
        raise empty_corner(body[0])
    matrix = to_array([_between(row, int(labelled), right) for row in body], separator)

    columns = header.cells[int(labelled) :] if header else []
    check_names(columns, labels)
    _check_text(above + below, body, columns, labels)

    parts = _listed(above, "above")
    if header:
        parts.append(f"line {header.line} (the header: {sample(header.cells)})")
    if labels:
        parts.append(f"column {left + 1} (the labels: {sample(labels)})")
    parts += _listed(below, "below")
    parts += _empty("line", empty_lines) + _empty("column", [i + 1 for i in empty_columns])
    sentences = [f"Left out {_joined(parts)}."] if parts else []
    for name, edge, taken in (
        (body[0].where, matrix[0].tolist(), header),
        (f"Column {left + 1}", matrix[:, 0].tolist(), labelled),
    ):
        if not taken and len(edge) > 2 and edge == list(range(len(edge))):
            shown = sample([str(i) for i in range(len(edge))])
            sentences.append(f"{name} ({shown}) was read as data, not as names.")
    return Reading(matrix, " ".join(sentences))


def _separator(text: str) -> str:
    """Of those that split most lines, the one that leaves the largest share of numbers."""
    lines = [line[:2000] for line in text.rstrip().rsplit("\n", 50)[-50:] if line.strip()]

    def merit(separator: str) -> float:
        rows = [_split_line(line, separator) for line in lines]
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


def _rows(text: str, separator: str) -> tuple[list[Row], list[int]]:
    """The rows that hold anything, and the numbers of the lines that have only empty cells."""
    if separator != " ":  # a line is split all at once
        check_table_size(cells=max(line.count(separator) for line in text.split("\n")))
    rows, empty_lines, count = [], [], 0
    for line, cells in _split(io.StringIO(text, newline=None), separator):
        count += len(cells)
        check_table_size(cells=count)
        if any(cells):
            rows.append(Row("Line", line, cells))
        elif len(cells) > 1:
            empty_lines.append(line)
    if not rows:
        raise InvalidArgumentError("The table is empty.")
    return rows, empty_lines


def _indent(row: Row) -> int:
    return next(i for i, cell in enumerate(row.cells) if cell)


def _length(row: Row) -> int:
    """Without the empty cells at its end."""
    return next(i + 1 for i in reversed(range(len(row.cells))) if row.cells[i])


def _between(row: Row, left: int, right: int) -> Row:
    return row._replace(cells=row.cells[left:right], skipped=row.skipped + left)


def _with_corner(header: Row) -> Row:
    """R and a printed DataFrame write no cell above the labels."""
    return header._replace(cells=["", *header.cells], skipped=-1)


def _sections(rows: list[Row], separator: str) -> tuple[list[Row], list[Row], list[Row]]:
    """Split the rows into the text above the body, the body, and the text below it."""
    numeric = [i for i, row in enumerate(rows) if any(map(is_number, row.cells))]
    if not numeric:
        raise InvalidArgumentError(
            f"The table holds no numbers. {rows[0].where} has {sample(rows[0].cells)}."
        )
    width = max(statistics.multimode(_length(rows[i]) for i in numeric))
    typical = next(i for i in reversed(numeric) if _length(rows[i]) == width)
    numbers = sum(map(is_number, rows[typical].cells))

    def is_text(row: Row) -> bool:
        filled = [cell for cell in row.cells if cell]
        if all(map(_RULE.fullmatch, filled)):
            return len(filled) == 1 or separator == "|"
        fits = _length(row) <= width <= len(row.cells)
        words, found = sum(map(is_word, filled)), sum(map(is_number, filled))
        if found:  # a title such as "Table 3" has too few numbers for a row with one gone wrong
            is_sentence = words > found + 2 or filled[0] in _COMMENT_MARKS
            return not fits and (is_sentence or found <= min(words, numbers - 2))
        if fits and len(filled) > 1:  # its first cell may be the label of a row of NA
            return are_words(filled) and are_words(filled[1:])
        return words > 0

    start = next((i for i in range(typical) if not is_text(rows[i])), typical)
    end = len(rows)
    while end - 1 > typical and is_text(rows[end - 1]):
        end -= 1
    return rows[:start], rows[start:end], rows[end:]


def _take_header(above: list[Row], body: list[Row]) -> Row | None:
    """Remove the line of words that has a name for each column from `above`, and give it."""
    last, labels = body[-1], [row.cells[0] for row in body]
    width = _length(last)
    for row in reversed(above):
        filled = [cell for cell in row.cells if cell]
        if (len(filled) == 1 and width - _indent(last) > 2) or _RULE.fullmatch(filled[0]):
            continue
        if any(map(is_number, filled)):
            return None
        if width <= _length(row) <= len(last.cells):
            above.remove(row)
            return row
        if len(row.cells) != width - 1 or len(filled) == 1:
            return None
        is_square = len(body) == width - 1
        if are_words(labels) or (is_square and are_row_numbers(labels)):
            above.remove(row)
            return _with_corner(row)
        if are_row_numbers(labels) and row.line + 1 == body[0].line:
            raise InvalidArgumentError(
                f"{row.where} is ambiguous: it may be a title, or a header with no name for a "
                f"column of labels ({sample(labels)}). Put a blank line after a title, or "
                "start a header with id."
            )
        return None
    return None


def _check_text(text: list[Row], body: list[Row], columns: list[str], labels: list[str]) -> None:
    """Refuse a title or a note that may as well be a row whose numbers are missing."""
    width, in_words = len(body[0].cells), are_words(labels)
    is_square = len(body) == width - bool(labels)
    for row in text:
        filled = [cell for cell in row.cells if cell]
        if labels and columns == labels and " " in filled[0]:
            continue  # a phrase, under a table that has a row for each of its columns
        if filled[0] in _COMMENT_MARKS and are_words(filled[1:]) and is_square:
            continue  # the footer of numpy.savetxt
        is_next = row.line == body[-1].line + 1
        touches = (is_next or row.line == body[0].line - 1) and not _RULE.fullmatch(filled[0])
        if any(map(is_number, filled)) and not is_square:
            fix = "Delete it"
        elif (is_next and len(filled) == width) or (
            touches and in_words and (len(filled) < width <= len(row.cells) or not is_square)
        ):
            fix = "Put a blank line between it and the table"
        else:
            continue
        raise InvalidArgumentError(
            f"{row.where} is ambiguous: {sample(filled)!r} may be a title or a note, or a "
            f"row whose numbers are missing. {fix} if it is no row, or else complete it."
        )


def _listed(rows: Sequence[Row], side: str) -> list[str]:
    parts = [f"line {row.line} ({sample(row.cells)})" for row in rows[:_MAX_LISTED]]
    more = len(rows) - _MAX_LISTED
    return parts + [f"{more:,} more of the lines {side} the numbers"] * (more > 0)


def _empty(noun: str, numbers: Sequence[int]) -> list[str]:
    if len(numbers) > _MAX_LISTED:
        return [f"{len(numbers):,} {noun}s of empty cells"]
    return [f"{noun} {number} (empty cells)" for number in numbers]


def _joined(parts: Sequence[str]) -> str:
    return parts[0] if len(parts) == 1 else f"{', '.join(parts[:-1])} and {parts[-1]}"
