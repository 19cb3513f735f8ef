"""Where cards and links go on the paper. A point is a complex number, x + yj."""

from collections.abc import Hashable, Mapping, Sequence
from itertools import accumulate, pairwise
from math import tanh
from typing import NamedTuple

from workbench.ir.shapes import ceil_div
from workbench.views.picture.layers import Layering, Link, layered
from workbench.views.picture.svg import WIDTH, coordinates

RIGHT, DOWN = 1 + 0j, 1j

_LAYER_GAP = {RIGHT: 68, DOWN: 38}  # room for a link's label
_TALLEST = 8  # layers in a column, if there is room for another column
_GUTTER = 56
_TRACK = 5  # between links that run side by side from one column to the next


class Box(NamedTuple):
    centre: complex
    size: complex

    @property
    def corner(self) -> complex:
        return self.centre - self.size / 2

    def overlaps(self, other: "Box") -> bool:
        apart, reach = self.centre - other.centre, (self.size + other.size) / 2
        return abs(apart.real) < reach.real and abs(apart.imag) < reach.imag


class Route(NamedTuple):
    path: str
    tip: complex
    heading: complex
    spots: list[complex]
    """Where its label could go, best first."""
    extent: list[complex]


class Layout(NamedTuple):
    boxes: list[Box]
    routes: dict[Link, Route]
    flow: complex

    def bounds(self) -> Box:
        points = [box.centre + side * box.size / 2 for box in self.boxes for side in (-1, 1)]
        points += [point for route in self.routes.values() for point in route.extent]
        xs, ys = [point.real for point in points], [point.imag for point in points]
        low, high = complex(min(xs), min(ys)), complex(max(xs), max(ys))
        return Box((low + high) / 2, high - low)


def in_layers(sizes: Sequence[complex], links: Mapping[Link, Hashable], flow: complex) -> Layout:
    """A long, thin graph that flows down goes on in a second column, as a newspaper does."""
    side = _side(flow)
    layering = layered([_along(size, side) for size in sizes], links)
    depths = [0.0] * (max(layering.layer) + 1)
    for size, layer in zip(sizes, layering.layer, strict=False):
        depths[layer] = max(depths[layer], _along(size, flow))
    starts = list(accumulate((depth + _LAYER_GAP[flow] for depth in depths), initial=0.0))
    column_length = len(depths) if flow == RIGHT else _column_length(layering)

    boxes = []
    for member, (layer, across) in enumerate(zip(layering.layer, layering.across, strict=True)):
        column = layer // column_length
        along = starts[layer] - starts[column * column_length] + depths[layer] / 2
        centre = along * flow + (across + column * (layering.breadth + _GUTTER)) * side
        boxes.append(Box(centre, sizes[member] if member < len(sizes) else depths[layer] * flow))

    routes = {}
    tracks: dict[int, dict[int, int]] = {}  # for each column, the members that links leave it from
    for link, way in layering.ways.items():
        turns = {}
        for at, member in enumerate(way[:-1]):
            column, rest = divmod(layering.layer[member] + 1, column_length)
            if rest == 0:
                taken = tracks.setdefault(column, {})
                track = taken.setdefault(member, len(taken)) % 6 * _TRACK
                turns[at] = column * (layering.breadth + _GUTTER) - _GUTTER + 16 + track, track
        routes[link] = _route([boxes[member] for member in way], flow, way[0] != link[0], turns)
    return Layout(boxes[: len(sizes)], routes, flow)


def _column_length(layering: Layering) -> int:
    layers = max(layering.layer) + 1
    room = int((WIDTH + _GUTTER) / (layering.breadth + _GUTTER))
    return ceil_div(layers, max(min(room, round(layers / _TALLEST)), 1))


def flow_of(corners: Sequence[complex | None], links: Sequence[Link]) -> complex:
    """The way that most links point, between cards that were placed by hand."""
    ends = [(corners[source], corners[target]) for source, target in links]
    steps = [b - a for a, b in ends if a is not None and b is not None]
    down = sum(step.imag > 30 for step in steps)
    return DOWN if down > sum(step.real > 70 for step in steps) else RIGHT


def as_placed(laid_out: Layout, corners: Sequence[complex | None]) -> Layout:
    """Cards move to their saved corners. Those that have none keep their layout, below the rest."""
    known = [corner for corner in corners if corner is not None]
    loose = [box.corner for box, at in zip(laid_out.boxes, corners, strict=True) if at is None]
    shift = complex(
        min(at.real for at in known) - min((at.real for at in loose), default=0),
        max(at.imag for at in known) - min((at.imag for at in loose), default=0) + 80,
    )
    boxes = [
        Box(box.centre + shift if corner is None else corner + box.size / 2, box.size)
        for box, corner in zip(laid_out.boxes, corners, strict=True)
    ]
    flow = laid_out.flow
    routes = {(a, b): _route([boxes[a], boxes[b]], flow, False, {}) for a, b in laid_out.routes}
    return Layout(boxes, routes, flow)


def _route(
    boxes: Sequence[Box], flow: complex, backwards: bool, turns: Mapping[int, tuple[float, int]]
) -> Route:
    """`turns` has the steps that change column: the x of their way up, and their track."""
    path, spots, extent = "", [], []
    for at, (here, there) in enumerate(pairwise(boxes)):
        start, end = _port(here, there.centre, flow, 1), _port(there, here.centre, flow, -1)
        path += ("L" if at else "M") + coordinates(start)
        if at in turns:
            x, track = turns[at]
            low, high = start.imag + 16 + track, end.imag - 18 - track
            bends = [(start.real, low), (x, low), (x, high), (end.real, high)]
            points = [start, *(complex(*bend) for bend in bends), end]
            path += _rounded(points)
            spots += [(points[3] + points[4]) / 2]
        else:
            pull = max(abs(_along(end - start, flow)) / 2, 16) * flow
            points = [start, start + pull, end - pull, end]
            path += f"C{coordinates(*points[1:])}"
            spots += [_on_curve(points, t) - 2 * flow for t in (0.65, 0.35, 0.5)]
        extent += points
    tip, heading = (extent[0], -flow) if backwards else (extent[-1], flow)
    return Route(path, tip, heading, spots[::-1], extent)


def _port(box: Box, towards: complex, flow: complex, end: int) -> complex:
    """A point on a box's outgoing (1) or incoming (-1) side. It leans, so that links fan out."""
    side = _side(flow)
    breadth = _along(box.size, side)
    lean = breadth and 0.36 * breadth * tanh(_along(towards - box.centre, side) / breadth / 0.7)
    return box.centre + end * _along(box.size, flow) / 2 * flow + lean * side


def _rounded(points: Sequence[complex]) -> str:
    def near(bend: complex, other: complex) -> complex:
        return bend + (other - bend) * min(8 / (abs(other - bend) or 1), 0.5)

    bends = zip(points, points[1:], points[2:], strict=False)
    curves = (f"L{coordinates(near(b, a))}Q{coordinates(b, near(b, c))}" for a, b, c in bends)
    return f"{''.join(curves)}L{coordinates(points[-1])}"


def _on_curve(points: Sequence[complex], t: float) -> complex:
    a, b, c, d = points
    return (1 - t) ** 3 * a + 3 * t * (1 - t) * ((1 - t) * b + t * c) + t**3 * d


def _side(flow: complex) -> complex:
    return RIGHT + DOWN - flow


def _along(vector: complex, direction: complex) -> float:
    return (vector / direction).real
