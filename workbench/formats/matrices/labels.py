"""Tell a table's header and labels from its first row and column of data.

Text that is not a number is not yet a name. It may be a number gone wrong, such as `sqrt(2)`,
`#DIV/0!` or `$1`, and leaving that out would change every eigenvalue. And a name may be a number:
pandas calls rows and columns 0, 1, 2. So a first row or column is names in only three cases:

    words                   repeated names          numbers that count up
    from,sun,rain           rooms,1,2+              ,0,1
    sun,0.9,0.1             1,0.9,0.1               0,0.9,0.1
    rain,0.5,0.5            2+,0.5,0.5              1,0.5,0.5

Anything else is data, and is an error if it is not all numbers. The *corner* is the top left cell.
"""

import re
from collections.abc import Sequence

from workbench.errors import InvalidArgumentError
from workbench.formats.matrices.cells import Row, is_number, not_a_number

_MISSING = re.compile(
    r"#?n[./]?[ad]\.?|<na>|nat|null|none|nil|missing|undefined"  # NA, n/a, #N/A, NULL
    r"|#\S+[!?]|#nv|err(or|:\d+)?",  # a spreadsheet's #DIV/0! and Err:502
    re.I,
)
_MATHS = re.compile(
    r"(?<![a-z])(np|math|sqrt|sin|cos|tan|exp|log|ln|pi|π|e|inf|nan)(?![a-z])", re.I
)
_LETTER = re.compile(r"[^\W\d_]|[\udc80-\udcff]")  # the second is a byte that was not UTF-8
_DATE_OR_RANGE = re.compile(
    r"\d+([-/.])\d+\1\d{2,}.*|\d+:\d\d.*"  # 2024-01-31, 12:30
    r"|\d+ ?[-–] ?\d+|\d+\+|[<>≤≥]=? ?\d+|[(\[][^,]+, [^,]+[)\]]"  # 18-24, 65+, <5, (0, 10]
)
_AMOUNT = re.compile(
    r"[\d.,]+ ?(?!st|nd|rd|th)[^\d+]{1,3}"  # 3 kg, but not 3rd
    r"|(\w{0,2}[$€£¥\udc80-\udcff]|usd|eur|gbp|chf) ?[\d.,]+"  # R$3, EUR 3
    r"|[\d.]+d[-+]?\d+|true|false",  # Fortran's 1.5D2
    re.I,
)
_INDEX = re.compile(r"id|index|label|name|node|row|state|unnamed: 0|from ?[/\\] ?to", re.I)
_TOTAL = re.compile(r"(grand |row |column )?(totals?|sums?):?|all", re.I)
_WHOLE = re.compile(r"[-+]?\d{1,18}")
_YEARS = range(1800, 2200)


def is_word(cell: str) -> bool:
    """Whether `cell` is text that does not stand for a number. Dates and ranges count as words.

    >>> all(map(is_word, ["sun", "Zone 1", "2024-01-31", "18-24"]))
    True
    >>> any(map(is_word, ["", "1.5", "n/a", "#DIV/0!", "2*pi", "sqrt(2)", "$1", "3 kg"]))
    False
    """
    return _may_be_word(cell) and not _AMOUNT.fullmatch(cell)


def _may_be_word(cell: str) -> bool:
    """This also lets in `3M` and `True`, which are names only where the layout says so."""
    if is_number(cell) or _MISSING.fullmatch(cell) or re.match(r"[-+−–=]\w", cell):
        return False
    return bool(_LETTER.search(_MATHS.sub("", cell)) or _DATE_OR_RANGE.fullmatch(cell))


def are_words(cells: Sequence[str]) -> bool:
    """One word among them is enough, since NA may be North America. One word repeated is not."""
    repeats = len(cells) > 1 and len(set(cells)) == 1
    return not repeats and not any(map(is_number, cells)) and any(map(is_word, cells))


def starts_with_header(body: Sequence[Row]) -> bool:
    """Whether the first row names the columns, although it is not all words."""
    first, rest = body[0], body[1:]
    corner, names = first.cells[0], first.cells[1:]
    labels = [row.cells[0] for row in rest]
    if not rest or not names:
        return False
    if is_number(corner):
        return _is_numbering(first.where, first.cells, [row.cells for row in rest], len(rest))
    is_index = bool(_INDEX.fullmatch(corner))
    if corner and not is_index and not is_word(corner):
        return False
    if are_words(labels):
        if (is_index or not corner) and _are_keys(names, len(rest)):
            return True
        if not corner:
            raise _ambiguous(first.where, names)
        inner = [row.cells[1:] for row in rest]
        return _is_numbering(first.where, names, inner, len(rest), beside_words=True)
    if counts_up(names) and counts_up(labels):
        return True
    if is_index and all(labels) and _differ(names) and _differ(labels):
        return True
    return names == labels and len(names) > 1 and _differ(names) and any(map(_may_be_word, names))


def has_labels(header: Row | None, body: Sequence[Row], where: str) -> bool:
    """Whether the first column, which is called `where`, names the rows."""
    labels, inner = [row.cells[0] for row in body], [row.cells[1:] for row in body]
    depth = len(inner[0])
    if not depth:
        return False
    if header is None:
        return are_words(labels) or _is_numbering(where, labels, inner, depth)
    corner, names = header.cells[0], header.cells[1:]
    if corner and len(body) == depth == 1 and not is_number(labels[0]):
        raise not_a_number(body[0], 0)  # `a, b` over `b, 3` is far likelier a 2 × 2 matrix
    if are_words(labels) or (names == labels and not is_number(corner)):
        return True
    if (not corner or _INDEX.fullmatch(corner)) and _are_keys(labels, depth):
        return True
    if not corner:
        raise _ambiguous(where, labels)
    return _is_numbering(where, labels, inner, depth, beside_words=True)


def check_names(columns: Sequence[str], rows: Sequence[str]) -> None:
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


def _is_numbering(
    where: str, edge: list[str], rest: list[list[str]], depth: int, beside_words: bool = False
) -> bool:
    """Whether a first row or column only numbers the `rest`, when no corner says so.

    `depth` is how many more rows there are below such a row, or columns beside such a column.
    """
    if not counts_up(edge):
        return False
    # Each of these makes it less likely that data counts up by chance.
    is_long, not_from_one = len(edge) > 2, int(edge[0]) != 1
    with_decimals = sum("." in cell or "," in cell for cells in rest for cell in cells)
    unlike_the_rest = with_decimals >= min(depth, len(edge))
    if depth == len(edge):  # the matrix is square without it
        if is_long + not_from_one + unlike_the_rest + beside_words >= 2:
            return True
        in_doubt = True
    elif depth + 1 == len(edge):  # it is square with it
        in_doubt = is_long and unlike_the_rest and (not_from_one or beside_words)
    else:
        in_doubt = not_from_one and (is_long or unlike_the_rest)
    if in_doubt:
        raise _ambiguous(where, edge)
    return False


def _ambiguous(where: str, edge: Sequence[str]) -> InvalidArgumentError:
    fix = f"write {edge[0]}.0 for its {edge[0]}" if counts_up(edge) else "fill the top left cell"
    return InvalidArgumentError(
        f"{where} ({sample(edge)}) is ambiguous: it may be names, or a part of the matrix. If it "
        f"is names, delete it (pandas: header=False, index=False). If it is data, {fix}."
    )


def empty_corner(first: Row) -> InvalidArgumentError:
    return InvalidArgumentError(
        f"{first.where}, column {first.skipped + 1} is empty. Write a number there, with 0 for a "
        f"zero. Or, if that line ({sample(first.cells)}) and that column are names, write id there."
    )


def _are_keys(edge: Sequence[str], depth: int) -> bool:
    """Whether `edge` can be names, given a corner that says so and words along the other edge."""
    if not _differ(edge):
        return False
    if all(map(_WHOLE.fullmatch, edge)):
        return depth == len(edge) or _steps_by_one(edge)
    return any(map(_may_be_word, edge))


def are_row_numbers(cells: Sequence[str]) -> bool:
    """Whether `cells` are some of 0, 1, 2 and so on, in any order."""
    return _differ(cells) and all(map(str.isdecimal, cells))


def counts_up(cells: Sequence[str]) -> bool:
    """From 0, from 1 or from a year."""
    return (
        len(cells) > 1
        and _steps_by_one(cells)
        and (cells[0] in ("0", "1") or int(cells[0]) in _YEARS)
    )


def _steps_by_one(cells: Sequence[str]) -> bool:
    whole = all(map(_WHOLE.fullmatch, cells))
    return whole and all(int(cell) == int(cells[0]) + i for i, cell in enumerate(cells))


def _differ(cells: Sequence[str]) -> bool:
    return len(set(cells)) == len(cells)


def sample(cells: Sequence[str]) -> str:
    """The first few cells, for a message.

    >>> sample(["", "a", "b"]), sample("0 1 2 3 4".split())
    ('a, b', '0, 1, 2, 3, …')
    """
    filled = [cell for cell in cells if cell]
    shown = [repr(cell[:30])[1:-1] + "…" * (len(cell) > 30) for cell in filled[:4]]
    return ", ".join(shown + ["…"] * (len(filled) > 4))
