"""A graph in a picture: its cards, the wires between them, and a legend.

They look as on the canvas, whose styles are in `extension/src/styles/canvas.css`.
"""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from workbench.base.units import format_bytes
from workbench.views.documents.graphs import GraphDocument, GraphEdge, GraphNode
from workbench.views.picture import svg
from workbench.views.picture.folding import MAX_CARDS, Folding, fold
from workbench.views.picture.layers import Link
from workbench.views.picture.layout import DOWN, RIGHT, Box, Layout, as_placed, flow_of, in_layers
from workbench.views.picture.svg import INK, MUTED, PAPER, Panel, mix, rect, tag, text, width_of

_BUDGETS = (MAX_CARDS, 26, 14)  # cards: each is tried in turn, until they are large enough to read
_MAX_LINKS = 80
_READABLE = 0.7  # a scale
_COMFORTABLE = 0.8  # the least scale at which a graph still flows right
_TALLEST = 1200
_OVERHANG = 16 + 16j  # of badges and labels
_FARTHEST = 10_000  # between saved positions that are still worth drawing
_WIRE = mix(INK, 0.42)
_DASHES = {"data": None, "crossing": "4 3", "control": "1 3"}
_LONGEST_TEXT = 28
_LONGEST_DEVICE = 18
_BADGES = {"error": "#bd3336", "cannot run": "#8a5a00", "cluster": svg.COMPILED}


class _Face(NamedTuple):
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


def graph_panel(graph: GraphDocument, badges: Mapping[str, str], least_width: float) -> Panel:
    """`badges` has a word, such as "fetch", for some of the nodes."""
    if not graph["nodes"]:
        return svg.remark("This graph is empty.")
    for most in _BUDGETS:
        folding = fold(graph, most)
        faces = list(_faces(graph, folding, badges))
        nearest_first = sorted(folding.links, key=lambda link: abs(link[1] - link[0]))
        links = {link: _kind(folding.links[link]) for link in sorted(nearest_first[:_MAX_LINKS])}
        corners = [_saved_corner(nodes) for _, nodes in folding.cards]
        layout = _lay_out(faces, links, corners)
        if (scale := _fit(layout)) >= _READABLE or None not in corners:
            break

    bounds = layout.bounds()
    size = bounds.size + _OVERHANG
    marks = [
        *_wires(layout, links),
        *(_card(face, box, layout.flow) for face, box in zip(faces, layout.boxes, strict=True)),
        *_labels(layout, folding.links),
    ]

    summary = _summary(graph, folding, len(folding.links) - len(links))
    used = {node["device"] for node in graph["nodes"]}
    devices = [device for device in graph["devices"] if device["name"] in used]
    legend, legend_width = svg.legend(
        ((svg.shortened(d["label"], 24), {"fill": d["colour"]}) for d in devices[:4]), 10
    )
    width = max(size.real * scale, legend_width + width_of(summary), least_width)
    origin = complex(width / 2, 26 + size.imag * scale / 2) - bounds.centre * scale
    markup = (
        legend
        + text(summary, width, 10, fill=MUTED, text_anchor="end")
        + svg.moved(marks, origin.real, origin.imag, scale)
    )
    return Panel(markup, width, 26 + size.imag * scale, f"A graph of {summary}.")


def _summary(graph: GraphDocument, folding: Folding, left_out: int) -> str:
    words = svg.count(len(graph["nodes"]), "node")
    if any(len(nodes) > 1 for _, nodes in folding.cards):
        words += f", folded into {len(folding.cards)} cards"
    elif folding.constants:
        words += f", with {svg.count(len(folding.constants), 'constant')} folded in"
    return words + f"; {svg.count(left_out, 'long edge')} left out" * bool(left_out)


def _saved_corner(nodes: Sequence[GraphNode]) -> complex | None:
    position = nodes[0].get("position")
    return complex(*position) if position and len(nodes) == 1 else None


def _fit(layout: Layout) -> float:
    size = layout.bounds().size + _OVERHANG
    return min(1, svg.WIDTH / size.real, _TALLEST / size.imag)


def _lay_out(
    faces: Sequence[_Face], links: Mapping[Link, str], corners: Sequence[complex | None]
) -> Layout:
    def flowing(flow: complex) -> Layout:
        return in_layers([face.size(flow) for face in faces], links, flow)

    known = [corner for corner in corners if corner is not None]
    if known and all(abs(corner - known[0]) < _FARTHEST for corner in known):
        return as_placed(flowing(flow_of(corners, list(links))), corners)
    across = flowing(RIGHT)
    return across if _fit(across) >= _COMFORTABLE else max(across, flowing(DOWN), key=_fit)


def _kind(edges: Sequence[GraphEdge]) -> str:
    if any(edge["crosses"] for edge in edges):
        return "crossing"
    return "control" if all(edge["shape"] is None for edge in edges) else "data"


def _wires(layout: Layout, links: Mapping[Link, str]) -> Iterator[str]:
    for kind, dashes in _DASHES.items():
        if routes := [layout.routes[link] for link in links if links[link] == kind]:
            colour = INK if kind == "crossing" else _WIRE
            lines = "".join(route.path for route in routes)
            heads = "".join(svg.arrowhead(route.tip, route.heading) for route in routes)
            looks = {"stroke": colour, "stroke_width": 1.3, "stroke_dasharray": dashes}
            yield tag("path", d=lines, fill="none", **looks)
            yield tag("path", d=heads, fill=colour)


def _labels(layout: Layout, edges: Mapping[Link, Sequence[GraphEdge]]) -> Iterator[str]:
    """Copies choose their spots first. A shape that has no free spot is left out."""
    taken, said = list(layout.boxes), set()
    labels = {link: _label(edges[link]) for link in layout.routes}
    for link, words in sorted(labels.items(), key=lambda item: not item[1].startswith("copy")):
        copy, size = words.startswith("copy"), complex(width_of(words, 10) + 8, 14)
        spots = [Box(spot, size) for spot in layout.routes[link].spots]
        free = (box for box in spots if not any(map(box.overlaps, taken)))
        box = next(free, spots[0] if copy else None)
        if not words or box is None or (not copy and (link[0], words) in said):
            continue
        taken.append(box)
        said.add((link[0], words))
        fill, stroke, ink = (mix(svg.COPY, 0.26), svg.COPY, INK) if copy else (PAPER, None, MUTED)
        yield rect(box.corner.real, box.corner.imag, size.real, 14, rx=7, fill=fill, stroke=stroke)
        x, y = box.centre.real, box.centre.imag + 3.5
        yield text(words, x, y, font_size=10, fill=ink, text_anchor="middle")


def _label(edges: Sequence[GraphEdge]) -> str:
    tensors = {(edge["source"], edge["shape"]) for edge in edges if edge["shape"] is not None}
    shape = f"{len(tensors)} tensors" if len(tensors) > 1 else next(iter(tensors), ("", ""))[1]
    shape = "" if shape == "?" else svg.shortened(shape, 20)
    sizes = [edge["nbytes"] for edge in edges if edge["copies"]]
    if not sizes:
        return shape
    return f"copy {shape if None in sizes else format_bytes(sum(filter(None, sizes)))}".strip()


def _faces(graph: GraphDocument, folding: Folding, badges: Mapping[str, str]) -> Iterator[_Face]:
    colours = {device["name"]: device["colour"] for device in graph["devices"]}
    literals = {n["name"]: n["literal"] for n in graph["nodes"] if n["name"] in folding.constants}
    taken_in = Counter(folding.constants.values())
    for at, (label, nodes) in enumerate(folding.cards):
        folded, first = len(nodes) > 1, nodes[0]
        running = [node for node in nodes if not node["pruned"]]
        devices = {node["device"] for node in running or nodes if node["device"] is not None}
        device = "mixed" if len(devices) > 1 else next(iter(devices), "")
        subtitle = (
            svg.count(len(nodes) + taken_in[at], "node") if folded else _call(first, literals)
        )
        words = [badges[node["name"]] for node in nodes if node["name"] in badges]
        if not folded:
            words += [
                "cannot run" if first["obstacle"] else first["fate"] or first["cluster"] or ""
            ]
        yield _Face(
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


def _call(node: GraphNode, literals: Mapping[str, str | None]) -> str:
    """The op, as "Mul(2, ·)" if it reads small constants. "Sum_1" need not say "Sum" again."""
    operands = [literals.get(name) or "·" for name in node["inputs"] if name[:1] != "^"]
    stem = re.sub(r"_\d+$", "", node["name"].rpartition("/")[2])
    op = "" if stem == node["op"] and not node["literal"] else node["op"]
    return f"{op}({', '.join(operands)})" if set(operands) - {"·"} else op


def _card(face: _Face, box: Box, flow: complex) -> str:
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
        middle = width + 5 - length / 2
        marks.append(rect(width + 5 - length, -8, length, 13, rx=6.5, fill=fill))
        marks.append(text(face.badge, middle, 2, font_size=10, fill=PAPER, text_anchor="middle"))
    return svg.moved(marks, box.corner.real, box.corner.imag)
