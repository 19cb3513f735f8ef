"""What our plotly figures share.

A figure cannot know its page's theme, so it has no background, and a grey that reads on both.
"""

import html
from typing import Any

from workbench.views.document import Document

GREY, GRID = "#7d838c", "rgba(125,131,140,0.22)"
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


def plain_layout(height: int, across: str, up: str, **both_axes: Any) -> Document:
    axis = {"gridcolor": GRID, "zeroline": False, "automargin": True, **both_axes}
    return {
        "height": height,
        "autosize": True,
        "paper_bgcolor": "rgba(0,0,0,0)",
        "plot_bgcolor": "rgba(0,0,0,0)",
        "font": {"color": GREY},
        "margin": {"t": 30, "b": 40, "l": 60, "r": 10},
        "showlegend": True,
        "xaxis": axis | {"title": {"text": across}},
        "yaxis": axis | {"title": {"text": up}},
    }


def plain_figure(figure: Document) -> Any:
    from plotly.graph_objects import Figure  # slow to import, and a cell's output does without

    return Figure(figure["data"], figure["layout"] | {"template": "none"})


def plotly_output(figure: Document) -> dict[str, Any]:
    """By MIME type, what plotly's own renderer draws in a cell."""
    return {"application/vnd.plotly.v1+json": figure | {"config": _CONFIG}}
