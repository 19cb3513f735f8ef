"""A matrix as people type it and as programs print it: `3 2; -1 0`, or `array([[3, 2], [-1, 0]])`.

Such text has no header and no labels, so every cell must be a number.
"""

import re
from typing import Any

from numpy.typing import NDArray

from workbench.errors import InvalidArgumentError
from workbench.formats.matrices.cells import Row, cut_short, is_number, to_array
from workbench.formats.matrices.limits import check_table_size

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


def is_bracketed(text: str) -> bool:
    """Whether it opens as a list of rows does, and not as a title such as `[Rates]`."""
    return bool(_OPENING.match(_bare(text)))


def is_from_a_spreadsheet(text: str) -> bool:
    """Such text may have a header and labels."""
    bare = _bare(text)
    if is_bracketed(text) or (bare.startswith(("[", "{")) and bare.endswith(("]", "}"))):
        return False
    if "\t" in text or '"' in text:
        return True
    if "\n" not in bare:
        return False
    first = _with_unit(re.split(r"[,;\s]", bare, maxsplit=1)[0])
    return bool(re.search(r"; *[^\s;]", bare)) or ("," in bare and not is_number(first))


def read(text: str) -> NDArray[Any]:
    bare = _bare(text).removesuffix(";")
    check_table_size(cells=sum(1 for _ in re.finditer(r"[^\s,]+", bare)))
    if call := _WHOLE_CALL.fullmatch(bare):
        bare = call[1]
    bare = _SPACED_SIGN.sub(r"\1", _with_unit(bare)).replace("{", "[").replace("}", "]")
    lines = _bracketed_rows(bare) if bare.startswith("[") or is_bracketed(bare) else _lines(bare)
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
