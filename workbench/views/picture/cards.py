"""What a card says and how it looks: as on the canvas, whose styles are in `styles/canvas.css`."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from workbench.views.document import Document
from workbench.views.picture import svg
from workbench.views.picture.folding import Folding
from workbench.views.picture.layout import RIGHT, Box
from workbench.views.picture.svg import INK, MUTED, PAPER, mix, rect, tag, text, width_of

_LONGEST_TEXT = 28
_LONGEST_DEVICE = 18
_BADGES = {"error": "#bd3336", "cannot run": "#8a5a00", "cluster": svg.COMPILED}


class Face(NamedTuple):
    """What a card shows."""

    title: str
    subtitle: str
    device: str
    colour: str
    folded: bool
    idle: bool
    badge: str

    def size(self, flow: complex) -> complex:
        title = width_of(self.title, 13, bold=True)
        rest = width_of(self.subtitle, 11) + width_of(self.device, 10, bold=True)
        rest += 8 * bool(self.subtitle and self.device)
        if flow == RIGHT:
            return complex(round(max(title, rest, 24)) + 22, 44)
        return complex(round(title + rest) + 28, 28)


def faces_of(graph: Document, folding: Folding, badges: Mapping[str, str]) -> Iterator[Face]:
    colours = {device["name"]: device["colour"] for device in graph["devices"]}
    literals = {n["name"]: n["literal"] for n in graph["nodes"] if n["name"] in folding.constants}
    taken_in = Counter(folding.constants.values())
    for at, (label, nodes) in enumerate(folding.cards):
        folded, first = len(nodes) > 1, nodes[0]
        running = [node for node in nodes if not node["pruned"]]
        devices = {node["device"] for node in running or nodes} - {None}
        device = "mixed" if len(devices) > 1 else next(iter(devices), "")
        subtitle = (
            svg.count(len(nodes) + taken_in[at], "node") if folded else _call(first, literals)
        )
        words = [badges[node["name"]] for node in nodes if node["name"] in badges]
        if not folded:
            words += ["cannot run"] * bool(first["obstacle"]) + [
                first["fate"] or first["cluster"] or ""
            ]
        yield Face(
            title=(not folded and first["literal"]) or _title(label),
            subtitle=svg.shortened(subtitle, _LONGEST_TEXT),
            device=svg.shortened(device, _LONGEST_DEVICE, "end"),
            colour=colours.get(device, svg.GREY),
            folded=folded,
            idle=not running or all(node["fate"] for node in nodes),
            badge=next(iter(words), ""),
        )


def _title(name: str) -> str:
    """A long name keeps its end, which tells it from the others in its scope.

    >>> _title("gradients/layer1/Tanh_grad/Mul_1")
    '…/layer1/Tanh_grad/Mul_1'
    """
    return re.sub("^…[^/]*/", "…/", svg.shortened(name, _LONGEST_TEXT, "end"))


def _call(node: Document, literals: Mapping[str, str | None]) -> str:
    """The op, as "Mul(2, ·)" if it reads small constants. "Sum_1" need not say "Sum" again."""
    operands = [literals.get(name) or "·" for name in node["inputs"] if name[:1] != "^"]
    stem = re.sub(r"_\d+$", "", node["name"].rpartition("/")[2])
    op = "" if stem == node["op"] and not node["literal"] else str(node["op"])
    return f"{op}({', '.join(operands)})" if set(operands) - {"·"} else op


def card(face: Face, box: Box, flow: complex) -> str:
    width, height, colour = box.size.real, box.size.imag, face.colour
    marks = [rect(3, 3, width, height, rx=6, fill=PAPER, stroke=colour)] * face.folded
    fill, dashes = (PAPER, "3 2") if face.idle else (mix(colour, 0.13), None)
    marks.append(rect(0, 0, width, height, rx=6, fill=fill, stroke=colour, stroke_dasharray=dashes))
    if not (face.idle or face.folded):
        marks.append(tag("path", d=f"M6 0Q0 0 0 6v{height - 12:g}q0 6 6 6h-1.5V0z", fill=colour))
    two_lines = flow == RIGHT and (face.subtitle or face.device)
    first, second = (19, 35) if two_lines else (height / 2 + 4.5,) * 2
    indent = 12 if two_lines else 18 + width_of(face.title, 13, bold=True)
    ink, bold = MUTED if face.idle else None, 600
    on_right = {"text_anchor": "end", "font_size": 10, "font_weight": bold}
    marks += [
        text(face.title, 12, first, font_size=13, font_weight=bold, fill=ink),
        text(face.subtitle, indent, second, font_size=11, fill=MUTED),
        text(face.device, width - 8, second, fill=mix(colour, 0.55, INK), **on_right),
    ]
    if face.badge:
        length = width_of(face.badge, 10) + 10
        fill = _BADGES.get(face.badge.partition("_")[0], mix(INK, 0.72))
        marks += [
            rect(width + 5 - length, -8, length, 13, rx=6.5, fill=fill),
            text(
                face.badge,
                width + 5 - length / 2,
                2,
                font_size=10,
                fill=PAPER,
                text_anchor="middle",
            ),
        ]
    return svg.moved(marks, box.corner.real, box.corner.imag)
