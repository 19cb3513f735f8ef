"""Rows of cells as plain text and as HTML. The first row is the heading."""

import html
from collections.abc import Sequence

_LONGEST_NAME = 80
_START_KEPT = 24
_LONGEST_SIGNATURE = 48  # a CUDA kernel's can have thousands of characters


def shortened(name: str) -> str:
    """A long name loses its middle, since its end tells it from the others in its scope.

    A signature, which has brackets, is known by its start.
    """
    if "(" in name or "<" in name:
        return name if len(name) <= _LONGEST_SIGNATURE else f"{name[:_LONGEST_SIGNATURE]}…"
    if len(name) <= _LONGEST_NAME:
        return name
    return f"{name[:_START_KEPT]}…{name[_START_KEPT + 1 - _LONGEST_NAME :]}"


def text_table(table: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    return ["  ".join(map(str.ljust, cells, widths)).rstrip() for cells in table]


def html_table(table: Sequence[Sequence[str]]) -> str:
    """The classes keep MathJax from reading a name with dollar signs as a formula."""

    def line(tag: str, cells: Sequence[str]) -> str:
        name, *figures = map(html.escape, cells)
        first = f'<{tag} style="text-align: left; white-space: pre-wrap">{name}</{tag}>'
        rest = "".join(f'<{tag} style="white-space: nowrap">{x}</{tag}>' for x in figures)
        return f"<tr>{first}{rest}</tr>"

    body = "".join(line("td", cells) for cells in table[1:])
    head = f"<thead>{line('th', table[0])}</thead>"
    return f'<table class="tex2jax_ignore mathjax_ignore">{head}<tbody>{body}</tbody></table>'
