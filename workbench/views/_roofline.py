"""A roofline as a document, and as a plotly figure."""

from html import escape
from typing import Any

from workbench.runtime.roofline import NEEDS_GRAPH, Roofline, points_of, with_ceilings
from workbench.trace.trace import Trace
from workbench.views._document import Document, colour_of, describe_device, document, short_name
from workbench.views._plots import GREY, plain_figure, plain_layout, plotly_output

MOST_POINTS = 400
_WORTH_A_ROOF = 100_000  # bytes or operations; measuring takes a moment, which toys are spared
_ELSEWHERE = "These steps may have run on another machine, so this one's ceilings are not drawn."
_TOO_SMALL = "These ops are so small that their time is all overhead. Larger tensors get roofs."


def roofline_document(trace: Trace, ran_here: bool) -> Document:
    if trace.graph is None:
        return document(refusal=NEEDS_GRAPH)
    points = points_of(trace)
    is_large = any(max(point.flops, point.nbytes) >= _WORTH_A_ROOF for point in points)
    shown = points[:MOST_POINTS]
    plot = with_ceilings(shown) if ran_here and is_large else Roofline(tuple(shown), {})
    devices = dict.fromkeys(point.device for point in plot.points)
    return document(
        note=None if plot.ceilings else _ELSEWHERE if is_large else _TOO_SMALL,
        total=len(points),
        devices=[
            describe_device(device)
            | {"roofs": plot.ceilings[device]._asdict() if device in plot.ceilings else None}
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


def roofline_figure(plot: Roofline) -> Any:
    return plain_figure(_figure(plot))


def roofline_mimebundle(plot: Roofline) -> dict[str, Any]:
    return (plotly_output(_figure(plot)) if plot.points else {}) | {"text/plain": repr(plot)}


def _figure(plot: Roofline) -> Document:
    intensities = [point.intensity for point in plot.points]
    left, right = min([0.1, *intensities]) / 2, max([100, *intensities]) * 2
    data: list[Document] = []
    drawn = []  # CPUs and emulated GPUs share their roofs
    for device, roofs in plot.ceilings.items():
        owner = "CPU" if device.type == "CPU" or device.emulated else device.label
        for dtype in sorted({point.dtype for point in plot.points if point.device == device}):
            if (owner, dtype) in drawn:
                continue
            drawn.append((owner, dtype))
            x = [
                left,
                ridge := roofs.flops_per_second[dtype] / roofs.bandwidth,
                max(right, ridge * 2),
            ]
            colour = GREY if owner == "CPU" else colour_of(device)
            data.append(
                {
                    "x": x,
                    "y": [min(at, ridge) * roofs.bandwidth / 1e9 for at in x],
                    "mode": "lines",
                    "line": {"color": colour, "dash": "dash" if dtype == "float64" else "solid"},
                    "name": f"this machine's {owner}, {dtype}",
                }
            )
    for device in dict.fromkeys(point.device for point in plot.points):
        points = [point for point in plot.points if point.device == device]
        predicted = points[0].timing == "predicted" and "predicted" not in device.label
        data.append(
            {
                "x": [point.intensity for point in points],
                "y": [point.flops_per_second / 1e9 for point in points],
                "text": [escape(str(point), quote=False) for point in points],
                "hoverinfo": "text",
                "mode": "markers",
                "marker": {"color": colour_of(device), "size": 10},
                "name": escape(f"ops on {device.label}{' (predicted)' * predicted}", quote=False),
            }
        )
    layout = plain_layout(380, "operations per byte", "GFLOP/s", type="log", dtick=1)
    if plot.note:
        layout["title"] = {"text": plot.note, "font": {"size": 12}}
    return {"data": data, "layout": layout}
