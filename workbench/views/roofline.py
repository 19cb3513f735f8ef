"""A roofline as a document, and as a plotly figure."""

from collections.abc import Sequence
from math import ceil, floor, log10
from typing import Any

from workbench.analysis.roofline import (
    NEEDS_GRAPH,
    Ceilings,
    Roofline,
    RooflinePoint,
    points_of,
    with_ceilings,
)
from workbench.base.tables import shortened
from workbench.trace.trace import Trace
from workbench.views.documents import VERSION, colour_of, describe_device, short_name
from workbench.views.documents.traces import Figure, RooflineDocument, Roofs
from workbench.views.plots import GREY, plain_figure, plain_layout, plain_text, plotly_output

MAX_POINTS = 400
_MAX_LABELS = 6
_WORTH_A_ROOF = 100_000  # bytes or operations; measuring takes a moment, which toys are spared
_ELSEWHERE = "These steps may have run on another machine, so this one's ceilings are not drawn."
_TOO_SMALL = "These ops are so small that their time is all overhead. Larger tensors get roofs."


def roofline_document(trace: Trace, ran_here: bool) -> RooflineDocument:
    if trace.graph is None:
        return RooflineDocument(version=VERSION, refusal=NEEDS_GRAPH)
    points = points_of(trace)
    is_large = any(max(point.flops, point.nbytes) >= _WORTH_A_ROOF for point in points)
    shown = points[:MAX_POINTS]
    plot = with_ceilings(shown) if ran_here and is_large else Roofline(tuple(shown), {})
    devices = dict.fromkeys(point.device for point in plot.points)
    return RooflineDocument(
        version=VERSION,
        note=None if plot.ceilings else _ELSEWHERE if is_large else _TOO_SMALL,
        total=len(points),
        devices=[
            {**describe_device(device), "roofs": _roofs(plot.ceilings.get(device))}
            for device in devices
        ],
        points=[
            {
                "name": point.name,
                "device": short_name(point.device),
                "nodes": list(point.nodes),
                "dtype": point.dtype,
                "intensity": point.intensity,
                "rate": point.flops_per_second,
                "time": point.median_ns,
                "timing": point.timing,
                "cold": point.cold,
                "limit": point.limit,
                "share": point.share,
            }
            for point in plot.points
        ],
    )


def _roofs(ceilings: Ceilings | None) -> Roofs | None:
    if ceilings is None:
        return None
    flops = dict(ceilings.flops_per_second)
    return Roofs(flops=flops, bandwidth=ceilings.bandwidth, core_bandwidth=ceilings.core_bandwidth)


def roofline_figure(plot: Roofline) -> Any:
    return plain_figure(_figure(plot))


def roofline_mimebundle(plot: Roofline) -> dict[str, Any]:
    return (plotly_output(_figure(plot)) if plot.points else {}) | {"text/plain": repr(plot)}


def _figure(plot: Roofline) -> Figure:
    intensities = [point.intensity for point in plot.points]
    left, right = min([0.1, *intensities]) / 2, max([100, *intensities]) * 2
    data: list[dict[str, Any]] = []
    drawn = []  # CPUs and emulated GPUs share their roofs
    for device, roofs in plot.ceilings.items():
        owner = "CPU" if device.type == "CPU" or device.emulated else device.label
        for dtype in sorted({point.dtype for point in plot.points if point.device == device}):
            if (owner, dtype) in drawn:
                continue
            drawn.append((owner, dtype))
            ridge = roofs.flops_per_second[dtype] / roofs.bandwidth
            x = [left, ridge, max(right, ridge * 2)]
            colour = GREY if owner == "CPU" else colour_of(device)
            data.append(
                {
                    "x": x,
                    "y": [min(at, ridge) * roofs.bandwidth / 1e9 for at in x],
                    "mode": "lines",
                    "line": {"color": colour, "dash": "dash" if dtype == "float64" else "solid"},
                    "name": f"this machine's {owner}: {roofs.bandwidth / 1e9:,.1f} GB/s, and "
                    f"{roofs.flops_per_second[dtype] / 1e9:,.0f} GFLOP/s in {dtype}",
                }
            )
    for device in dict.fromkeys(point.device for point in plot.points):
        points = [point for point in plot.points if point.device == device]
        predicted = points[0].timing == "predicted" and "predicted" not in device.label
        data.append(
            {
                "x": [point.intensity for point in points],
                "y": [point.flops_per_second / 1e9 for point in points],
                "text": [plain_text(str(point)) for point in points],
                "hoverinfo": "text",
                "mode": "markers",
                "marker": {"color": colour_of(device), "size": 10},
                "name": plain_text(f"ops on {device.label}{' (predicted)' * predicted}"),
            }
        )
    layout = plain_layout(380, "operations per byte", "GFLOP/s", type="log", dtick=1)
    layout["legend"] = {"orientation": "h", "y": -0.2}
    layout["annotations"] = _labels(plot.points)
    rates = [rate for line in data for rate in line["y"]]
    if rates:  # whole decades, so that the axis has at least two numbers
        layout["yaxis"]["range"] = [floor(log10(min(rates))), ceil(log10(max(rates) * 1.2))]
    if plot.note:
        layout["title"] = {"text": plot.note, "font": {"size": 12}}
    return {"data": data, "layout": layout}


def _labels(points: Sequence[RooflinePoint]) -> list[dict[str, Any]]:
    """One for each huddle of dots, named after its slowest op. Log axes take logarithms here."""
    huddles: list[tuple[str, list[tuple[float, float]]]] = []
    for point in points:
        x, y = log10(point.intensity), log10(point.flops_per_second / 1e9)
        for _, dots in huddles:
            if abs(x - dots[0][0]) < 0.6 and abs(y - dots[0][1]) < 0.8:
                dots.append((x, y))
                break
        else:
            if len(huddles) < _MAX_LABELS:
                huddles.append((point.name, [(x, y)]))
    return [
        {
            "text": plain_text(shortened(name))
            + (f" and {len(dots) - 1} more" if len(dots) > 1 else ""),
            "x": max(x for x, _ in dots),
            "y": dots[0][1],
            "xanchor": "left",
            "yanchor": "top",
            "xshift": 5,
            "showarrow": False,
        }
        for name, dots in huddles
    ]
