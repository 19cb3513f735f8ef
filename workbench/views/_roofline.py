"""A roofline as a document, and as a plotly figure."""

from html import escape
from typing import Any

from workbench.runtime.roofline import NEEDS_GRAPH, Roofline, points_of, with_ceilings
from workbench.trace.trace import Trace
from workbench.trace.units import format_ns
from workbench.views._document import Document, colour_of, describe_device, document, short_name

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
    import plotly.graph_objects as go

    figure = go.Figure(layout={"template": "plotly_white", "height": 380, "showlegend": True})
    intensities = [point.intensity for point in plot.points]
    left, right = min([0.1, *intensities]) / 2, max([100, *intensities]) * 2
    for device in dict.fromkeys(point.device for point in plot.points):
        points, colour = [p for p in plot.points if p.device == device], colour_of(device)
        roofs = plot.ceilings.get(device)
        for dtype in sorted({point.dtype for point in points}) if roofs else ():
            assert roofs is not None
            x = [left, ridge := roofs.flops[dtype] / roofs.bandwidth, max(right, ridge * 2)]
            figure.add_scatter(
                x=x,
                y=[min(at, ridge) * roofs.bandwidth / 1e9 for at in x],
                mode="lines",
                line={"color": colour, "dash": "dash" if dtype == "float64" else "solid"},
                name=f"{device.label}: this machine's {dtype} roof",
            )
        figure.add_scatter(
            x=[point.intensity for point in points],
            y=[point.flops_per_second / 1e9 for point in points],
            text=[f"{escape(p.name)}: {format_ns(p.median_ns)} ({p.timing})" for p in points],
            mode="markers",
            marker={"color": colour, "size": 9},
            name=f"{device.label}: ops",
        )
    figure.update_xaxes(type="log", title="operations per byte")
    return figure.update_yaxes(type="log", title="GFLOP/s").update_layout(margin={"t": 20})
