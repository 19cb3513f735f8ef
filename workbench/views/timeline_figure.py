"""A timeline's document as a plotly figure: all its steps, lane by lane."""

import textwrap
from collections import defaultdict
from itertools import accumulate, pairwise
from typing import Any, TypeAlias

from workbench.base.collector import collector_paused
from workbench.base.units import format_bytes, format_ns
from workbench.trace.trace import Trace
from workbench.views.documents.traces import Activity, Figure, TimelineDocument
from workbench.views.plots import AXIS, GREY, plain_figure, plain_text, short_label, widget_layout
from workbench.views.timeline import (
    Bar,
    activity_of,
    bar_of,
    lane_devices,
    merged,
    timeline_document,
)

_Rows: TypeAlias = dict[tuple[int, int, str], list[Bar]]  # by lane, row and kind

_PIXELS = 1536  # the width that merging first assumes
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
    return plain_figure(figure_of(timeline_document(trace, with_memory=False)))


def figure_of(timeline: TimelineDocument) -> Figure:
    lanes, devices, count = timeline["lanes"], lane_devices(timeline), len(timeline["spans"]["row"])
    length = max((step["end"] for step in timeline["steps"]), default=0)
    scale, unit = next((pair for pair in _UNITS if length >= 2 * pair[0]), _UNITS[-1])
    tops = [0, *accumulate(min(lane["rows"], _MAX_ROWS) for lane in lanes)]
    # Text is slow to paint, so a busy figure has it only on bars that are long enough for it.
    shortest = 0 if count <= _MAX_CAPTIONS else length / 20

    with collector_paused(count):
        bars = [(key, bar) for key, row in _rows(timeline, length).items() for bar in row]
    series: defaultdict[tuple[str, str, str], list[tuple[int, Bar]]] = defaultdict(list)
    for (lane, row, kind), bar in sorted(bars, key=lambda item: item[1].spans[0]):
        name, colour = kind, GREY
        if kind in ("op", "launch"):
            name, colour = f"{kind} on {devices[lane]['label']}", devices[lane]["colour"]
        series[kind, name, colour].append((tops[lane] + row, bar))
    data = [
        {
            "type": "bar",
            "orientation": "h",
            "name": short_label(name),
            "marker": _marker(kind, colour),
            "y": [y for y, _ in group],
            "base": [bar.start / scale for _, bar in group],
            "x": [(bar.end - bar.start) / scale for _, bar in group],
            "width": 0.68 if tops[-1] == len(lanes) else 0.86,
            "hovertext": [_hover(timeline, bar) for _, bar in group],
            "hoverinfo": "text",
            "text": [
                _caption(activity_of(timeline, bar.spans[0]))
                if len(bar.spans) == 1 and bar.end - bar.start >= shortest
                else ""
                for _, bar in group
            ],
            "textposition": "inside",
            "insidetextanchor": "middle",
            "textangle": 0,
            "textfont": {"color": "#111", "size": 11},
        }
        for (kind, name, colour), group in sorted(series.items(), key=lambda s: s[0][0] == "op")
    ]

    title = f"time ({unit})"
    if any(device["emulated"] for device in devices):
        title += " · an emulated GPU's times are the host's"
    if any(activity["timing"] == "predicted" for activity in timeline["activities"]):
        title += " · predicted, not measured"
    if len(bars) < count:
        title += f" · {count:,} spans merged into {len(bars):,} bars"
        title += "<br>Zooming here does not split them: wb.Timeline(trace) reaches every span."
    assumed = " ".join(timeline.get("assumptions", ()))
    for line in textwrap.wrap(assumed, _NOTE_LETTERS, max_lines=12):
        title += f"<br>{plain_text(line)}"
    return {"data": data, "layout": _layout(timeline, tops, title, scale)}


def _rows(timeline: TimelineDocument, length: int) -> _Rows:
    """With too many spans, a pixel is taken to be ever longer, until few enough bars are left."""
    spans, activities = timeline["spans"], timeline["activities"]
    rows: _Rows = defaultdict(list)
    for span, (at, row) in enumerate(zip(spans["activity"], spans["row"], strict=True)):
        key = activities[at]["lane"], min(row, _MAX_ROWS - 1), activities[at]["kind"]
        rows[key].append(bar_of(timeline, span))
    if len(spans["row"]) > _MAX_BARS:
        pixel = max(length / _PIXELS, 1)
        while sum(map(len, rows.values())) > max(_MAX_MERGED_BARS, len(rows)):
            rows = {key: merged(bars, pixel) for key, bars in rows.items()}
            pixel *= 2
    return rows


def _marker(kind: str, colour: str) -> dict[str, Any]:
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


def _caption(activity: Activity) -> str:
    kind, text = activity["kind"], activity["name"]
    if kind == "compile":
        text = activity["detail"]
    elif kind == "network":
        text += f" · {format_bytes(activity['nbytes'] or 0)}"
    return short_label(text) if kind in (*_SOLID, "plan", "annotation") else ""


def _hover(timeline: TimelineDocument, bar: Bar) -> str:
    activity, spans = activity_of(timeline, bar.spans[0]), timeline["spans"]
    time = f"{format_ns(sum(spans['duration'][s] for s in bar.spans))} ({activity['timing']})"
    first, last = spans["step"][bar.spans[0]], spans["step"][bar.spans[-1]]
    if len(bar.spans) > 1:
        heading = f"{len(bar.spans):,} {activity['kind']} spans"
        facts = [f"together {time}", f"steps {first} to {last}"]
    else:
        heading = activity["detail"]
        size = format_bytes(activity["nbytes"]) if activity["nbytes"] else ""
        facts = [time, size, activity["direction"], f"step {first}" + ", cold" * activity["cold"]]
    return f"<b>{short_label(heading)}</b><br>{short_label(' · '.join(filter(None, facts)))}"


def _layout(timeline: TimelineDocument, tops: list[int], title: str, scale: int) -> dict[str, Any]:
    lanes, devices = timeline["lanes"], lane_devices(timeline)
    cold = [(s["start"] / scale, s["end"] / scale) for s in timeline["steps"] if s["cold"]]
    del cold[_MAX_COLD_MARKS:]
    band = {"type": "rect", "yref": "paper", "y0": 0, "y1": 1, "layer": "below"}
    paint = {"fillcolor": "rgba(86,180,233,0.16)", "line": {"width": 0}}
    note = {"yref": "paper", "y": 1, "yanchor": "bottom", "xanchor": "left", "showarrow": False}
    rule = {"type": "line", "xref": "paper", "x0": 0, "x1": 1, "line": {"color": GREY, "width": 1}}
    between_tasks = [
        top - 0.5
        for (above, below), top in zip(pairwise(devices), tops[1:], strict=False)
        if above.get("task") != below.get("task")
    ]
    return widget_layout({"align": "left"}, remove=["sendChartToCloud", "select", "lasso"]) | {
        "autosize": True,
        "height": min(156 + 18 * len(lanes) + 20 * tops[-1], _TALLEST) + 16 * title.count("<br>"),
        "margin": {"l": 10, "r": 16, "t": 34, "b": 10},
        "barmode": "overlay",
        "hovermode": "closest",
        "uniformtext": {"mode": "hide", "minsize": 11},
        "legend": {
            "traceorder": "reversed",
            "orientation": "h",
            "yref": "container",
            "y": 0,
            "yanchor": "bottom",
        },
        "xaxis": AXIS
        | {"title": {"text": title, "font": {"size": 12}, "standoff": 6}, "showgrid": True},
        "yaxis": {
            "tickvals": tops[:-1],
            "ticktext": [
                f"<b>{short_label(device['label'])}</b> {short_label(lane['label'])} "
                for device, lane in zip(devices, lanes, strict=True)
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
