"""Pieces of Python source, and their layout in lines."""

import textwrap
from collections.abc import Iterable, Iterator
from typing import NamedTuple

WIDTH = 100
INDENT = "    "
COMPARISON, OR, XOR, AND, SUM, PRODUCT, SIGN, POWER, ATOM = range(9)
"""How tightly Python binds each kind of expression."""

_LONGEST_PIECE = 60  # of a string: it fits under the deepest blocks


class Code(NamedTuple):
    """An expression. If it is too long for its line, it breaks between its `items`."""

    text: str
    binds: int = ATOM
    opening: str = ""
    items: "tuple[Code, ...]" = ()
    closing: str = ""
    separator: str = ","

    def after(self, prefix: str) -> "Code":
        return self._replace(text=prefix + self.text, opening=prefix + self.opening)

    def before(self, suffix: str) -> "Code":
        return self._replace(text=self.text + suffix, closing=self.closing + suffix)

    def within(self, binds: int) -> "Code":
        """This, as an operand of something that binds so tightly."""
        return self if self.binds >= binds else enclosed(self)


def bracket(opening: str, items: Iterable[Code], closing: str) -> Code:
    items = tuple(items)
    text = opening + ", ".join([item.text for item in items]) + closing
    return Code(text, ATOM, opening, items, closing)


def call(function: str, /, *arguments: Code, **keywords: Code | None) -> Code:
    """A keyword that is None is left out."""
    given = [code.after(f"{key}=") for key, code in keywords.items() if code is not None]
    return bracket(f"{function}(", [*arguments, *given], ")")


def enclosed(code: Code) -> Code:
    return Code(f"({code.text})", ATOM, "(", (code,), ")", "")


def operation(binds: int, *parts: Code) -> Code:
    """Parts that stand side by side, and need brackets only to take several lines."""
    return Code(" ".join([part.text for part in parts]), binds, "(", parts, ")", "")


def string(value: str | bytes) -> Code:
    """A literal, whatever the text holds. A long one breaks into adjacent literals."""
    text = _quoted(value)
    if len(text) <= _LONGEST_PIECE // 2:
        return Code(text)
    pieces, start = [], 0
    while start < len(value):
        length = _LONGEST_PIECE
        while len(piece := _quoted(value[start : start + length])) > _LONGEST_PIECE + 2:
            length //= 2  # escapes made it longer
        pieces.append(Code(piece))
        start += length
    return operation(ATOM, *pieces)._replace(text=text)


def _quoted(value: str | bytes) -> str:
    text = repr(value if isinstance(value, bytes) else str(value))
    return text if '"' in text or "\\'" in text else text.replace("'", '"')


def comment(text: str, indent: str) -> list[str]:
    """Nothing in `text` can end the comment: a line break is written as its escape."""
    printable = "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)
    return [f"{indent}# {line}" for line in textwrap.wrap(printable, WIDTH - len(indent) - 2)]


def lines(code: Code, indent: str) -> Iterator[str]:
    """Break `code` into lines. It recurses over brackets, only as deep as an array has axes."""
    if len(indent) + len(code.text) <= WIDTH or not code.items:
        yield indent + code.text
        return
    yield indent + code.opening
    inner, items = indent + INDENT, code.items
    together = f"{code.separator} ".join([item.text for item in items])
    if len(inner) + len(together) <= WIDTH and code.closing[0] == ")":
        yield inner + together
    elif len(items) == 1 and _is_bare(items[0]):
        for part in items[0].items:  # one pair of brackets will do
            yield from lines(part, inner)
    elif code.separator and not any(item.items for item in items):
        yield from _filled([item.text + code.separator for item in items], inner)
    else:
        for item in items:
            yield from lines(item.before(code.separator), inner)
    yield indent + code.closing


def _is_bare(code: Code) -> bool:
    """Whether its brackets are there only for the sake of line breaks."""
    return (code.opening, code.closing, code.separator) == ("(", ")", "") and code.text[0] != "("


def _filled(words: list[str], indent: str) -> Iterator[str]:
    line = indent + words[0]
    for word in words[1:]:
        if len(line) + 1 + len(word) > WIDTH:
            yield line
            line = indent + word
        else:
            line += " " + word
    yield line
