"""Turn cells of text into numbers, however their writer's country and program spell them."""

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from workbench.errors import InvalidArgumentError


class Row(NamedTuple):
    noun: str  # "Line" in a table, and "Row" in a typed matrix
    line: int
    cells: list[str]
    skipped: int = 0  # how many cells of its line come before these

    @property
    def where(self) -> str:
        return f"{self.noun} {self.line}"


def _number_pattern(decimal: str, thousands: str) -> re.Pattern[str]:
    whole = rf"(?:[1-9]\d{{0,2}}(?:[{thousands} '’\xa0\u202f]\d{{3}})++|\d++)"
    real = rf"(?:(?:{whole}(?:[{decimal}]\d*+)?|[{decimal}]\d++)(?:e[-+−–]?\d++)?|nan|inf|infinity)"
    imaginary = rf"[-+−–]?(?:{real}[-+−–])?{real}[ij]"
    return re.compile(
        rf"[-+−–]?{real}(?: ?%|/[1-9]\d*+)?|{imaginary}|\({imaginary}\)", re.IGNORECASE | re.ASCII
    )


_WITH_POINT = _number_pattern(decimal=".", thousands=",")  # 1,234.5
_WITH_COMMA = _number_pattern(decimal=",", thousands=".")  # 1.234,5
_PLAIN = re.compile(r"[-+.\deE]*", re.ASCII)


def is_number(cell: str) -> bool:
    """Whether `cell` is a number with either decimal mark.

    >>> [is_number(cell) for cell in ("-1,5", "1/3", "12%", "2+3i", "1-2", "x1", "")]
    [True, True, True, True, False, False, False]
    """
    return bool(_WITH_POINT.fullmatch(cell) or _WITH_COMMA.fullmatch(cell))


def to_array(rows: Sequence[Row], separator: str) -> NDArray[Any]:
    """The numbers in `rows`: float64, or complex128 if any is complex."""
    check_complete(rows)
    decimal = _decimal_mark(rows, separator)
    matrix = np.array([_values(row, decimal) for row in rows])
    for index, column in np.argwhere(np.isinf(matrix)):
        row = rows[index]
        if "inf" not in row.cells[column].lower():
            raise InvalidArgumentError(
                f"{row.where}, column {row.skipped + column + 1} holds {row.cells[column][:40]!r}, "
                "which is too large for float64. Scale the matrix down."
            )
    return matrix


def check_complete(rows: Sequence[Row]) -> None:
    """Refuse rows of different lengths, and the dots that stand for the middle of a large array."""
    if cut := next((row for row in rows if "..." in row.cells), None):
        raise cut_short(cut.where)
    widest = max(rows, key=lambda row: len(row.cells))
    for row in rows:
        if len(row.cells) != len(widest.cells):
            raise InvalidArgumentError(
                f"{row.where} has a different number of cells ({len(row.cells)}) from "
                f"{widest.where.lower()} ({len(widest.cells)}). Make every row as long, with 0 for "
                "a zero."
            )


def cut_short(where: str) -> InvalidArgumentError:
    return InvalidArgumentError(
        f"{where} has '...' where numbers were left out to print it. Save the whole matrix, with "
        "numpy.savetxt or to_csv."
    )


def not_a_number(row: Row, column: int) -> InvalidArgumentError:
    cell = row.cells[column]
    problem = f"holds {cell[:40]!r}, which is not a number" if cell else "is empty"
    return InvalidArgumentError(
        f"{row.where}, column {row.skipped + column + 1} {problem}. "
        "Write a number there, with 0 for a zero."
    )


def _decimal_mark(rows: Sequence[Row], separator: str) -> str:
    """One mark holds for the whole table, so 0,5 anywhere settles what 1,234 means elsewhere."""
    if separator != ";" and not any("," in "".join(row.cells) for row in rows):
        return "."
    examples: dict[str, str] = {}  # by what they show: ".", ",", "maybe ." or "maybe ,"
    for row in rows:
        for cell in row.cells:
            if "," not in cell and "." not in cell:
                continue
            point, comma = _WITH_POINT.fullmatch(cell), _WITH_COMMA.fullmatch(cell)
            if point or comma:
                maybe = "maybe ," if "," in cell else "maybe ."
                shows = maybe if point and comma else "." if point else ","
                if shows not in examples:
                    examples[shows] = f"{cell[:40]!r} ({row.where.lower()})"
    if "." in examples and "," in examples:
        raise InvalidArgumentError(
            f"The decimal mark is ambiguous: a point in {examples['.']}, but a comma in "
            f"{examples[',']}. Use one of them throughout."
        )
    if "." in examples or not examples:
        return "."
    # Semicolons separate cells precisely where the comma is taken for decimals.
    if "," in examples or (separator == ";" and "maybe ." not in examples):
        return ","
    raise InvalidArgumentError(
        f"{next(iter(examples.values()))} is ambiguous: its mark may be for decimals or for "
        "thousands. Save it with no thousands separators, or with one more decimal place."
    )


def _values(row: Row, decimal: str) -> NDArray[Any]:
    cells = row.cells
    if decimal == "." and _PLAIN.fullmatch("".join(cells)):
        with suppress(ValueError):  # the usual case, several times faster
            return np.array(cells, dtype=float)
    pattern, thousands = (_WITH_POINT, ",") if decimal == "." else (_WITH_COMMA, ".")
    plain = str.maketrans(f"{decimal}−–", ".--", f"{thousands} '’\xa0\u202f()")
    for column, cell in enumerate(cells):
        if not pattern.fullmatch(cell):
            raise not_a_number(row, column)
    return np.array([_value(cell.translate(plain).lower()) for cell in cells])


def _value(cell: str) -> float | complex:
    if cell.endswith(("i", "j")):
        return complex(cell[:-1] + "j")
    if cell.endswith("%"):
        return float(cell[:-1]) / 100
    numerator, _, denominator = cell.partition("/")
    return float(numerator) / float(denominator or 1)
