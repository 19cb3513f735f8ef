"""A sweep as a plotly figure, which a cell's output and the Workbench both draw."""

import math
import textwrap
from typing import Any

from workbench.analysis.prediction.curves import Sweep, curve_label, verdicts_of
from workbench.base.units import format_ns
from workbench.views import plots
from workbench.views.documents.traces import Figure, Swept

_COLOURS = ("#2f8fdc", "#e69500", "#12a984", "#e0602b", "#8a6fdf", "#d9667f", "#b0794a")
_SYMBOLS = ("circle", "square", "diamond", "triangle-up", "triangle-down", "star", "cross")
_DASHES = {"measured": "solid", "emulated": "dot", "predicted": "dash"}
_MAX_TICKS = 14
_LINE = 120  # letters; plotly wraps no text


def sweep_figure(sweep: Sweep) -> Any:
    return plots.plain_figure(_titled(sweep))


def sweep_mimebundle(sweep: Sweep) -> dict[str, Any]:
    return plots.plotly_output(_titled(sweep)) | {"text/plain": repr(sweep)}


def sweep_document(sweep: Sweep) -> Swept:
    return {
        "verdicts": verdicts_of(sweep),
        "assumptions": list(sweep.assumptions),
        "figure": _figure(sweep),
    }


def _titled(sweep: Sweep) -> Figure:
    figure, verdicts = _figure(sweep), [*map(plots.short_label, verdicts_of(sweep))]
    top = 34 + 19 * len(verdicts)
    title = {"text": "<br>".join(verdicts), "font": {"size": 14}, "x": 0.01, "xanchor": "left"}
    assumed = [
        plots.plain_text(line)
        for sentence in sweep.assumptions
        for line in textwrap.wrap(sentence, _LINE)
    ]
    bottom = 50 + 15 * len(assumed)
    note = {"xref": "paper", "x": 0, "yref": "paper", "y": 0, "yanchor": "top", "yshift": -46}
    note |= {"text": "<br>".join(assumed), "align": "left", "font": {"size": 11}}
    figure["layout"] |= {
        "annotations": [note | {"showarrow": False}] if assumed else [],
        "title": title | {"y": 1, "yanchor": "top", "pad": {"t": 24}},
        "height": 270 + top + bottom,
        "margin": figure["layout"]["margin"] | {"t": top, "b": bottom},
    }
    return figure


def _figure(sweep: Sweep) -> Figure:
    """What was not measured has a broken line and hollow marks, besides its label."""
    data = [
        {
            "type": "scatter",
            "mode": "lines+markers",
            "name": plots.short_label(curve_label(sweep, name)),
            "x": list(sweep.sizes),
            "y": list(curve.times_ns),
            "text": [*map(format_ns, curve.times_ns)],
            "hovertemplate": "%{text}",
            "line": {"color": _COLOURS[index % len(_COLOURS)], "dash": _DASHES[curve.timing]},
            "marker": {
                "size": 7,
                "symbol": _SYMBOLS[index % len(_SYMBOLS)] + "-open" * (curve.timing != "measured"),
            },
        }
        for index, (name, curve) in enumerate(sweep.curves.items())
    ]
    axis = plots.AXIS | {"type": "log"}
    sizes = sweep.sizes[:: math.ceil(len(sweep.sizes) / _MAX_TICKS)]
    times = _round_times([ns for curve in sweep.curves.values() for ns in curve.times_ns])
    layout = plots.widget_layout({"namelength": -1}) | {
        "margin": {"l": 10, "r": 10, "t": 8, "b": 10},
        "hovermode": "x unified",
        "xaxis": axis | _ticks("size", sizes, [f"{size:,}" for size in sizes]),
        "yaxis": axis | _ticks("time of a step", times, [f"{format_ns(ns)} " for ns in times]),
    }
    return {"data": data, "layout": layout}


def _ticks(title: str, values: Any, texts: list[str]) -> dict[str, Any]:
    return {"title": {"text": title, "standoff": 8}, "tickvals": list(values), "ticktext": texts}


def _round_times(times: list[float]) -> list[float]:
    low, high = (math.log10(max(ns, 1)) for ns in (min(times), max(times)))
    leads = (1,) if high - low > 2.5 else (1, 2, 5) if high - low > 0.7 else range(1, 10)
    return [lead * 10.0**power for power in range(int(low), int(high) + 2) for lead in leads]
