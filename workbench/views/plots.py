"""What our plotly figures share.

A figure cannot know its page's theme, so it has no background, and a grey that reads on both.
"""

import html
from typing import Any

from workbench.views.documents.traces import Figure

GREY, GRID = "#7d838c", "rgba(125,131,140,0.22)"
_CLEAR = "rgba(0,0,0,0)"
_PAPER = {"paper_bgcolor": _CLEAR, "plot_bgcolor": _CLEAR, "showlegend": True}
AXIS = {"gridcolor": GRID, "zeroline": False, "automargin": True}
_CONFIG = {
    "displaylogo": False,
    "modeBarButtons": [["zoom2d", "pan2d", "zoomIn2d", "zoomOut2d", "resetScale2d", "toImage"]],
}
_LONGEST_LABEL = 90


def plain_text(text: str) -> str:
    """Plotly reads a subset of HTML in every label, and TeX between two dollar signs.

    >>> plain_text("<b>$x$")
    '&lt;b&gt;&#36;x&#36;'
    """
    return html.escape(text, quote=False).replace("$", "&#36;")


def short_label(text: str) -> str:
    return plain_text(text if len(text) <= _LONGEST_LABEL else f"{text[:_LONGEST_LABEL]}…")


def plain_layout(height: int, across: str, up: str, **both_axes: Any) -> dict[str, Any]:
    """For a plot of two numbers, named `across` and `up`."""
    return _PAPER | {
        "height": height,
        "autosize": True,
        "font": {"color": GREY},
        "margin": {"t": 30, "b": 40, "l": 60, "r": 10},
        "xaxis": AXIS | both_axes | {"title": {"text": across}},
        "yaxis": AXIS | both_axes | {"title": {"text": up}},
    }


def widget_layout(hoverlabel: dict[str, Any], **modebar: Any) -> dict[str, Any]:
    """The lettering and controls of a figure that is to look like our own views."""
    return _PAPER | {
        "font": {"color": GREY, "size": 12, "family": "system-ui, sans-serif"},
        "hoverlabel": {"bgcolor": "#24272b", "font": {"color": "#fff"}, **hoverlabel},
        "modebar": {"bgcolor": _CLEAR, "color": GREY, "activecolor": "#2f8fdc", **modebar},
    }


def plain_figure(figure: Figure) -> Any:
    from plotly import graph_objects  # slow to import, and a cell's output does without

    return graph_objects.Figure(figure["data"], figure["layout"] | {"template": "none"})


def plotly_output(figure: Figure) -> dict[str, Any]:
    """By MIME type, what plotly's own renderer draws in a cell."""
    return {"application/vnd.plotly.v1+json": {**figure, "config": _CONFIG}}
