"""Just enough SVG: attributes with no style sheet, so that every reader draws it alike."""

import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from html import escape
from math import floor, log10
from typing import Literal, NamedTuple

WIDTH = 860
"""It fits a notebook's cell, and GitHub's."""
MARGIN = 16

# A picture brings its own paper, since it cannot know the colour of the page that it is on.
PAPER, INK, MUTED, LINE = "#ffffff", "#1c1e21", "#64676b", "#dadbdc"
GREY, COPY, NETWORK, COMPILED = "#8a8f98", "#cc79a7", "#e0506a", "#7756c4"

_FONT = "system-ui,-apple-system,Segoe UI,Helvetica,Arial,sans-serif"
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")


class Panel(NamedTuple):
    markup: str
    width: float
    height: float
    description: str
    """What it shows, for those who cannot see it."""


def tag(name: str, *children: str, **attributes: object) -> str:
    """The children are markup. Users' words go through `text`.

    >>> tag("rect", x=1.26, stroke_width=2.0, rx=None)
    '<rect x="1.3" stroke-width="2"/>'
    """
    pairs = "".join(
        f' {key.replace("_", "-")}="{_value(value)}"'
        for key, value in attributes.items()
        if value is not None
    )
    return f"<{name}{pairs}>{''.join(children)}</{name}>" if children else f"<{name}{pairs}/>"


def _value(value: object) -> str:
    return number(value) if isinstance(value, float) else escape(legal(str(value)))


def number(value: float) -> str:
    return f"{value:.1f}".removesuffix(".0")


def coordinates(*points: complex) -> str:
    return " ".join(f"{number(point.real)} {number(point.imag)}" for point in points)


def legal(words: str) -> str:
    """XML has no way to write most control characters, not even escaped."""
    return _UNPRINTABLE.sub("\N{REPLACEMENT CHARACTER}", words)


def text(words: str, x: float, y: float, **attributes: object) -> str:
    """`y` is the baseline."""
    return tag("text", escape(legal(words), quote=False), x=x, y=y, **attributes) if words else ""


def rect(x: float, y: float, width: float, height: float, **attributes: object) -> str:
    return tag("rect", x=x, y=y, width=width, height=height, **attributes)


def arrowhead(tip: complex, heading: complex) -> str:
    """A part of a path. `heading` has length 1."""
    return f"M{coordinates(tip, tip + heading * (-6 + 3.5j), tip + heading * (-6 - 3.5j))}z"


def moved(markup: Iterable[str], x: float, y: float, scale: float = 1) -> str:
    shrunk = "" if scale == 1 else f" scale({scale:.3f})"
    return tag("g", *markup, transform=f"translate({number(x)} {number(y)}){shrunk}")


def width_of(words: str, size: float = 12, bold: bool = False) -> float:
    """An estimate, on the generous side, since the reader's machine chooses the font."""
    return sum(map(_ems, words)) * size * (1.16 if bold else 1)


def _ems(letter: str) -> float:
    if letter in "mwMW%@…<>=" or unicodedata.east_asian_width(letter) in "WF":
        return 1
    return 0.36 if letter in "fijlrtI.,:;/()[]|!' " else 0.7 if letter.isupper() else 0.61


def shortened(words: str, letters: int, keep: Literal["start", "end"] = "start") -> str:
    """
    >>> shortened("layer1/MatMul", 7), shortened("layer1/MatMul", 7, "end")
    ('layer1…', '…MatMul')
    """
    if len(words) <= letters:
        return words
    return f"{words[: letters - 1]}…" if keep == "start" else f"…{words[1 - letters :]}"


def count(n: int, noun: str) -> str:
    return f"{n:,} {noun}{'' if n == 1 else 's'}"


def ticks(length: float, wanted: int) -> list[float]:
    """At most `wanted` round numbers after 0, up to `length`.

    >>> ticks(1100, 6)
    [0, 200, 400, 600, 800, 1000]
    """
    power = 10 ** floor(log10(length / wanted))
    gap = next(power * factor for factor in (1, 2, 5, 10, 20) if power * factor * wanted >= length)
    return [n * gap for n in range(int(length / gap) + 1)]


def mix(colour: str, share: float, base: str = PAPER) -> str:
    """
    >>> mix("#000000", 0.2)
    '#cccccc'
    """
    pairs = zip(bytes.fromhex(colour[1:]), bytes.fromhex(base[1:]), strict=True)
    return "#" + bytes(round(share * a + (1 - share) * b) for a, b in pairs).hex()


def legend(entries: Iterable[tuple[str, Mapping[str, object]]], y: float) -> tuple[str, float]:
    """A row of swatches and their words, and how wide it is."""
    marks, x = [], 0.0
    for words, looks in entries:
        marks += [rect(x, y - 9, 12, 10, rx=2, **looks), text(words, x + 17, y, fill=MUTED)]
        x += width_of(words) + 30
    return "".join(marks), x


def remark(words: str) -> Panel:
    return Panel(text(words, 0, 14, fill=MUTED), width_of(words), 20, words)


def sheet(panels: Sequence[Panel]) -> str:
    """A whole picture, with the panels one under another."""
    width = round(max(panel.width for panel in panels)) + 2 * MARGIN
    marks: list[str] = []
    height = 0
    for panel in panels:
        if marks:
            marks.append(tag("path", d=f"M0 {height}h{width}", stroke=LINE))
        marks.append(moved([panel.markup], (width - panel.width) / 2, height + MARGIN))
        height += round(panel.height) + 2 * MARGIN
    return tag(
        "svg",
        rect(0.5, 0.5, width - 1, height - 1, rx=8, fill=PAPER, stroke=LINE),
        *marks,
        xmlns="http://www.w3.org/2000/svg",
        width=width,
        height=height,
        viewBox=f"0 0 {width} {height}",
        role="img",
        aria_label=" ".join(panel.description for panel in panels),
        font_family=_FONT,
        font_size=12,
        fill=INK,
    )
