"""A trace as a plotly timeline, with a lane for each device and stream."""

import textwrap
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import accumulate, pairwise
from typing import Any, TypeAlias

import numpy as np

from workbench.base.units import format_bytes, format_ns
from workbench.trace.span import Span
from workbench.trace.trace import Trace
from workbench.views.document import Document, colour_of
from workbench.views.plots import GREY, GRID, plain_figure, plain_text, plotly_output, short_label
from workbench.views.timeline import (
    Lane,
    headline,
    lanes_of,
    shown_direction,
    shown_kind,
    steps_of,
)

__all__ = ["timeline_figure", "trace_mimebundle"]

Bar: TypeAlias = tuple[int, Sequence[Span]]
"""A row of the figure, and the spans that one bar in it stands for."""

_MAX_BARS = 2000  # plotly takes about a second to paint a thousand
_MAX_MERGED_BARS = 700  # fewer, since a long trace has already taken a while to read
_MAX_CAPTIONS = 300
_MAX_ROWS = 12  # of a lane; deeper spans share its last
_NOTE_LETTERS = 105  # plotly wraps no text
_TALLEST = 900
_MAX_COLD_MARKS = 20
_UNITS = ((10**9, "s"), (10**6, "ms"), (10**3, "µs"), (1, "ns"))
_KIND_COLOURS = {"copy": "#cc79a7", "network": "#e0506a", "compile": "#a98cf0"}
_SOLID = ("op", *_KIND_COLOURS)


def timeline_figure(trace: Trace) -> Any:
    """The timeline of `trace`, as a plotly Figure to restyle or export."""
    return plain_figure(_figure(trace))


def trace_mimebundle(trace: Trace) -> dict[str, Any]:
    """The figure as a cell's output, which plotly's own renderer draws."""
    if not trace.spans:
        return {"text/plain": repr(trace)}
    return plotly_output(_figure(trace)) | {"text/plain": repr(trace)}


def _figure(trace: Trace) -> Document:
    spans, (lanes, rows) = trace.spans, lanes_of(trace)
    origin = spans[0].start_ns if spans else 0
    steps = steps_of(spans, origin)
    length = max((step.end for step in steps), default=0)
    scale, unit = next((pair for pair in _UNITS if length >= 2 * pair[0]), _UNITS[-1])
    tops = [0, *accumulate(min(lane.rows, _MAX_ROWS) for lane in lanes)]
    top_of = {(str(lane.device), lane.name): top for lane, top in zip(lanes, tops, strict=False)}
    ys = [
        top_of[span.device, span.lane] + min(row, _MAX_ROWS - 1)
        for span, row in zip(spans, rows, strict=True)
    ]
    devices = {str(lane.device): lane.device for lane in lanes}

    bars = _merge(spans, ys, origin, length)
    groups: defaultdict[tuple[str, str], list[Bar]] = defaultdict(list)
    for y, bar in bars:
        kind, device = shown_kind(bar[0]), bar[0].device
        groups[kind, device if kind in ("op", "launch") else ""].append((y, bar))
    data = [
        {
            "type": "bar",
            "orientation": "h",
            "name": short_label(f"{kind} on {devices[device].label}" if device else kind),
            "marker": _marker(kind, colour_of(devices[device]) if device else GREY),
            "y": [y for y, _ in group],
            "base": [(bar[0].start_ns - origin) / scale for _, bar in group],
            "x": [_extent(bar) / scale for _, bar in group],
            "width": 0.68 if tops[-1] == len(lanes) else 0.86,
            "hovertext": [_hover(bar) for _, bar in group],
            "hoverinfo": "text",
            **_captions(
                (bar for _, bar in group), 0 if len(spans) <= _MAX_CAPTIONS else length / 20
            ),
        }
        for (kind, device), group in sorted(groups.items(), key=lambda item: item[0][0] == "op")
    ]

    title = f"time ({unit})"
    if any(lane.device.emulated for lane in lanes):
        title += " · an emulated GPU's times are the host's"
    if any(span.timing == "predicted" for span in spans):
        title += " · predicted, not measured"
    if len(bars) < len(spans):
        title += f" · {len(spans):,} spans merged into {len(bars):,} bars"
        title += "<br>Zooming here does not split them: wb.Timeline(trace) reaches every span."
    for line in textwrap.wrap(" ".join(trace.context.assumptions), _NOTE_LETTERS, max_lines=12):
        title += f"<br>{plain_text(line)}"
    cold = [(step.start / scale, step.end / scale) for step in steps if step.cold]
    return {"data": data, "layout": _layout(lanes, tops, title, cold[:_MAX_COLD_MARKS])}


def _merge(spans: Sequence[Span], ys: Sequence[int], origin: int, length: int) -> list[Bar]:
    """With too many spans, those of one kind and row that start close together share a bar."""
    if len(spans) <= _MAX_BARS:
        return [(y, (span,)) for span, y in zip(spans, ys, strict=True)]
    sorts: dict[tuple[int, str], int] = {}
    sort = np.array(
        [sorts.setdefault((y, s.kind), len(sorts)) for s, y in zip(spans, ys, strict=True)]
    )
    starts = np.array([span.start_ns - origin for span in spans])
    durations = np.array([span.duration_ns for span in spans])
    slots = 256
    while True:  # the finest division of time that gives few enough bars
        slot = length // slots + 1
        keys = (sort * slots + starts // slot) * 2 + (durations >= slot)
        if slots == 1 or len(np.unique(keys)) <= _MAX_MERGED_BARS:
            break
        slots //= 2
    bars: defaultdict[tuple[int, int], list[Span]] = defaultdict(list)
    for span, y, key in zip(spans, ys, keys.tolist(), strict=True):
        bars[y, key].append(span)
    return [(y, bar) for (y, _), bar in bars.items()]


def _extent(bar: Sequence[Span]) -> int:
    return max(span.start_ns + span.duration_ns for span in bar) - bar[0].start_ns


def _marker(kind: str, colour: str) -> Document:
    """Work is solid and captioned, waits hatched and the rest pale: hue is never the only cue."""
    if kind == "wait":
        hatch = {"shape": "/", "fgcolor": GREY, "size": 6, "solidity": 0.12}
        return {"color": "rgba(0,0,0,0)", "pattern": hatch, "line": {"color": GREY, "width": 0.5}}
    colour = _KIND_COLOURS.get(kind, colour)
    red, green, blue = bytes.fromhex(colour[1:])
    fill, outline = (0.85, 1) if kind in _SOLID else (0.25, 0.45)
    return {
        "color": f"rgba({red},{green},{blue},{fill})",
        "line": {"color": f"rgba({red},{green},{blue},{outline})", "width": 1},
    }


def _captions(bars: Iterable[Sequence[Span]], shortest_ns: float) -> Document:
    """Text is slow to paint, so a busy figure has it only on bars that are long enough for it."""
    return {
        "text": [
            short_label(_caption(bar[0])) if len(bar) == 1 and _extent(bar) >= shortest_ns else ""
            for bar in bars
        ],
        "textposition": "inside",
        "insidetextanchor": "middle",
        "textangle": 0,
        "textfont": {"color": "#111", "size": 11},
    }


def _caption(span: Span) -> str:
    if span.kind == "compile":
        return headline(span)
    if span.direction == "network":
        return f"{span.name} · {format_bytes(span.nbytes)}"
    return span.name if span.kind in (*_SOLID, "plan", "annotation") else ""


def _hover(bar: Sequence[Span]) -> str:
    span = bar[0]
    time = f"{format_ns(sum(part.duration_ns for part in bar))} ({span.timing})"
    if len(bar) > 1:
        heading = f"{len(bar):,} {span.kind} spans"
        facts = [f"together {time}", f"steps {span.step} to {bar[-1].step}"]
    else:
        heading = headline(span)
        step = f"step {span.step}" + (", cold" if span.cold else "")
        facts = [
            time,
            format_bytes(span.nbytes) if span.nbytes else "",
            shown_direction(span),
            step,
        ]
    return f"<b>{short_label(heading)}</b><br>{short_label(' · '.join(filter(None, facts)))}"


def _layout(
    lanes: Sequence[Lane], tops: Sequence[int], title: str, cold: Sequence[tuple[float, float]]
) -> Document:
    band = {"type": "rect", "yref": "paper", "y0": 0, "y1": 1, "layer": "below"}
    paint = {"fillcolor": "rgba(86,180,233,0.16)", "line": {"width": 0}}
    note = {"yref": "paper", "y": 1, "yanchor": "bottom", "xanchor": "left", "showarrow": False}
    rule = {"type": "line", "xref": "paper", "x0": 0, "x1": 1, "line": {"color": GREY, "width": 1}}
    between_tasks = [
        top - 0.5
        for (above, lane), top in zip(pairwise(lanes), tops[1:], strict=False)
        if above.device.task != lane.device.task
    ]
    return {
        "autosize": True,
        "height": min(156 + 18 * len(lanes) + 20 * tops[-1], _TALLEST) + 16 * title.count("<br>"),
        "margin": {"l": 10, "r": 16, "t": 34, "b": 10},
        "paper_bgcolor": "rgba(0,0,0,0)",
        "plot_bgcolor": "rgba(0,0,0,0)",
        "font": {"color": GREY, "size": 12, "family": "system-ui, sans-serif"},
        "barmode": "overlay",
        "hovermode": "closest",
        "hoverlabel": {"bgcolor": "#24272b", "font": {"color": "#fff"}, "align": "left"},
        "uniformtext": {"mode": "hide", "minsize": 11},
        "showlegend": True,
        "legend": {
            "traceorder": "reversed",
            "orientation": "h",
            "yref": "container",
            "y": 0,
            "yanchor": "bottom",
        },
        "modebar": {
            "bgcolor": "rgba(0,0,0,0)",
            "color": GREY,
            "activecolor": "#2f8fdc",
            "remove": ["sendChartToCloud", "select", "lasso"],
        },
        "xaxis": {
            "title": {"text": title, "font": {"size": 12}, "standoff": 6},
            "gridcolor": GRID,
            "showgrid": True,
            "zeroline": False,
            "automargin": True,
        },
        "yaxis": {
            "tickvals": tops[:-1],
            "ticktext": [
                f"<b>{short_label(d.device.label)}</b> {short_label(d.label)} " for d in lanes
            ],
            "range": [tops[-1] - 0.5, -0.5],
            "fixedrange": True,
            "showgrid": False,
            "zeroline": False,
            "automargin": True,
        },
        "shapes": [band | paint | {"x0": start, "x1": end} for start, end in cold]
        + [rule | {"y0": y, "y1": y} for y in between_tasks],
        "annotations": [note | {"x": start, "text": "cold step"} for start, _ in cold],
    }
