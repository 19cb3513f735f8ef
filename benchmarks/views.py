"""How long large graphs and traces take to show in JupyterLab, and to answer the user.

WORKBENCH_BIG_GRAPH may name a graph file to use in place of the generated graph with scopes.
"""

import os
import statistics
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from playwright.sync_api import Locator

import workbench as wb
from benchmarks.lab import ROOT, Lab, find_chromium, open_lab
from benchmarks.timing import print_table, seconds

ROUNDS = 3
SPANS = 200_000

_WATCH_TASKS = """() => {
    window.tasks = [];
    new PerformanceObserver((list) => tasks.push(...list.getEntries().map((task) => task.duration)))
        .observe({ entryTypes: ["longtask"] });
}"""
_AS_FIGURE = """
from workbench.views.plots import plotly_output
from workbench.views.timeline import timeline_document
from workbench.views.timeline_figure import figure_of
display(plotly_output(figure_of(timeline_document(trace, with_memory=False))), raw=True)
"""
_PAINTED = "new Promise((done) => requestAnimationFrame(() => setTimeout(done)))"


def big_graph(nodes: int, *, scoped: bool) -> wb.Graph:
    """Residual blocks of five nodes. With `scoped`, they lie in two levels of scopes."""
    with wb.Graph() as g:
        y = wb.placeholder("float32", (16,), name="x")
        for block in range(nodes // 5):
            with wb.name_scope(f"stage{block // 40}/block{block % 40}") if scoped else g:
                y = y + wb.op("Neg", np.tanh(1.01 * y))
    return g


def long_trace(spans: int) -> wb.Trace:
    """Real steps of about a hundred spans each."""
    graph = big_graph(125, scoped=False)
    fetch, feeds = [*graph][-1].name, {"x": np.ones(16)}
    with wb.Session(graph, gpus=0) as session:
        per_step = len(session.trace(fetch, feeds).spans)
        return session.trace(fetch, feeds, steps=-(-spans // per_step))


def views() -> None:
    with tempfile.TemporaryDirectory() as home, open_lab(find_chromium(), Path(home)) as lab:
        lab.page.evaluate(_WATCH_TASKS)
        lab.run(
            f"import sys; sys.path.insert(0, {str(ROOT)!r})\n"
            "import workbench as wb\n"
            "from benchmarks.views import big_graph, long_trace\n"
            "wb.GraphCanvas(big_graph(5, scoped=False))"
        )
        lab.view("canvas").wait_for()  # the page has the views' script from here on
        _graphs(lab)
        _timelines(lab)


def _graphs(lab: Lab) -> None:
    file = os.environ.get("WORKBENCH_BIG_GRAPH")
    sources = {"flat": "big_graph(10_000, scoped=False)"}
    if file:
        sources[Path(file).name] = f"wb.load_graph({str(Path(file).resolve())!r})"
    else:
        sources["with scopes"] = "big_graph(11_000, scoped=True)"
    rows = []
    for name, source in sources.items():
        lab.run(f"g = {source}")
        nodes, middle = int(lab.python("len(g)")), lab.python("[*g][len(g) // 2].name").strip("'")
        for widget, kind in [("GraphCanvas", "canvas"), ("Workbench", "workbench")]:
            runs = []
            for _ in range(ROUNDS):
                lab.page.evaluate("tasks.length = 0")
                view = lab.view(kind)
                shown = _until(lab, partial(lab.run, f"wb.{widget}(g)"), view.locator(".wb-card"))
                box = view.get_by_role("combobox", name="Find")
                box.fill(middle)
                selected = view.locator(".wb-card[data-node][aria-selected=true]")
                found = _until(lab, partial(box.press, "Enter"), selected)
                runs.append((shown, found, lab.page.evaluate("Math.max(0, ...tasks)") / 1000))
                lab.run("")
            rows.append((name, f"{nodes:,}", widget, *_medians(runs)))
    header = ["graph", "nodes", "widget", "show", "reveal a node", "page's longest pause"]
    print_table("Seconds to show a large graph", header, rows)


def _timelines(lab: Lab) -> None:
    timeline, figure = [], []
    for _ in range(ROUNDS):
        lab.run(f"trace = long_trace({SPANS})")
        view = lab.view("timeline")
        bars = view.locator(".wb-bar")
        shown = _until(lab, partial(lab.run, "wb.Timeline(trace)"), bars)
        view.get_by_role("button", name="All steps").click()
        surface = view.get_by_role("application")
        surface.focus()
        zooms = [_until(lab, partial(lab.page.keyboard.press, key)) for key in "+" * 12 + "-" * 12]
        timeline.append((shown, statistics.median(zooms), max(zooms)))

        lab.run(f"trace = long_trace({SPANS})")
        plot = lab.notebook.locator(".jp-RenderedPlotly")
        shown = _until(lab, partial(lab.run, _AS_FIGURE), plot.locator(".barlayer .point"))
        zoom_in = partial(
            plot.locator(".modebar-btn[data-title='Zoom in']").dispatch_event, "click"
        )
        zooms = [_until(lab, zoom_in) for _ in range(6)]
        figure.append((shown, statistics.median(zooms), max(zooms)))
    print_table(
        f"Seconds to show a trace of {int(lab.python('len(trace.spans)')):,} spans",
        ["view", "show", "zoom, median", "zoom, slowest"],
        [("wb.Timeline(trace)", *_medians(timeline)), ("trace, as a figure", *_medians(figure))],
    )


def _until(lab: Lab, act: Callable[[], object], drawn: Locator | None = None) -> float:
    """Seconds from an action until its outcome is painted."""

    def act_and_wait() -> None:
        act()
        if drawn is not None:
            drawn.first.wait_for(state="attached")
        lab.page.evaluate(_PAINTED)

    return seconds(act_and_wait)


def _medians(runs: list[tuple[float, float, float]]) -> list[float]:
    return [statistics.median(column) for column in zip(*runs, strict=True)]
