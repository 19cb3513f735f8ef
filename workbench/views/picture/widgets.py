"""The panels of the power iteration and of a cluster."""

import textwrap
from collections.abc import Callable, Sequence
from math import log10

from workbench.views.documents.controls import ClusterDocument, IterationDocument, MatrixDocument
from workbench.views.picture import svg
from workbench.views.picture.svg import MUTED, Panel, number, tag, text

_PLOT = 250 + 120j
_CURVE = "#8a6fdf"
_MAX_ROWS = 7
_MAX_TASKS, _MAX_DEVICES = 16, 5
_LINE, _INDENT = 20, 110


def iteration_panel(matrix: MatrixDocument, iteration: IterationDocument) -> Panel:
    """Its matrix, its verdict, and how it got there."""
    steps, estimate = iteration["steps"], iteration["estimate"]
    if iteration.get("refused"):  # its steps are of an earlier input
        steps, heading = [], "Power iteration, on an input that was refused"
    elif not steps:
        heading = "Power iteration, before its first step"
    else:
        relation = "=" if iteration["state"] == "converged" else "estimated as"
        outcome = (
            "no eigenvalue found" if iteration["state"] == "failed" else f"λ {relation} {estimate}"
        )
        heading = f"Power iteration: {outcome} after {svg.count(steps[-1], 'step')}"
    marks = [text(heading, 0, 12, font_size=14, font_weight=600)]

    rows = matrix["text"].expandtabs(4).splitlines()
    if not 0 < len(rows) <= _MAX_ROWS or max(map(len, rows)) > 24:
        rows = textwrap.wrap(matrix["description"], 24, max_lines=_MAX_ROWS)
    marks.append(text("matrix", 0, 42, fill=MUTED))
    for line, row in enumerate(rows):
        marks.append(text(row, 0, 64 + 17 * line, font_family="monospace"))
    if not steps:
        return Panel("".join(marks), svg.width_of(heading, 14, True), 56 + 17 * len(rows), heading)

    logs = [log10(residual) if residual else None for residual in iteration["residuals"]]
    marks += [
        svg.moved([_plot("eigenvalue", steps, iteration["eigenvalues"], "{:.4g}".format)], 260, 52),
        svg.moved([_plot("residual", steps, logs, lambda log: f"{10**log:.1e}")], 600, 52),
    ]
    verdict = textwrap.wrap(iteration["verdict"], 125, max_lines=3)
    marks += [text(words, 0, 214 + 16 * line, fill=MUTED) for line, words in enumerate(verdict)]
    return Panel("".join(marks), svg.WIDTH, 200 + 16 * len(verdict), f"{heading}.")


def _plot(
    title: str, steps: Sequence[int], values: Sequence[float | None], say: Callable[[float], str]
) -> str:
    """A curve between its least and greatest values, which are all that its axis names."""
    width, height = _PLOT.real, _PLOT.imag
    small = {"font_size": 11, "fill": MUTED}
    marks = [
        text(title, 0, -10, fill=MUTED),
        tag("path", d=f"M0 0V{height:g}H{width:g}", fill="none", stroke=svg.LINE),
        text(f"step {steps[0]}", 0, height + 15, **small),
        text(f"{steps[-1]:,}", width, height + 15, text_anchor="end", **small),
    ]
    points = [(step, value) for step, value in zip(steps, values, strict=True) if value is not None]
    if not points:
        return "".join(marks)
    low, high = min(value for _, value in points), max(value for _, value in points)

    def y(value: float) -> float:
        share = (value / 2 - low / 2) / (high / 2 - low / 2) if high / 2 > low / 2 else 0.5
        return height - 6 - share * (height - 12)  # halved above, lest a difference overflow

    xs = [(step - steps[0]) / max(steps[-1] - steps[0], 1) * width for step, _ in points]
    line = " ".join(f"{number(x)},{number(y(v))}" for x, (_, v) in zip(xs, points, strict=True))
    marks += [text(say(end), -6, y(end) + 4, text_anchor="end", **small) for end in {low, high}]
    marks.append(tag("polyline", points=line, fill="none", stroke=_CURVE, stroke_width=2))
    marks.append(tag("circle", cx=xs[-1], cy=y(points[-1][1]), r=3, fill=_CURVE))
    return "".join(marks)


def cluster_panel(cluster: ClusterDocument) -> Panel:
    """A line for each task, with its devices."""
    if cluster["target"] is None:
        return svg.remark("No cluster is running.")
    tasks = cluster["tasks"]
    running = svg.count(sum(task["alive"] for task in tasks), "task")
    heading = f"A cluster of {running}, with {svg.count(cluster['total'], 'session')}"
    marks, width = [text(heading, 0, 12, font_size=14, font_weight=600)], 0.0
    y = 18
    for task in tasks[:_MAX_TASKS]:
        y += _LINE
        name, devices = f"task {task['number']}", task["devices"]
        entries = [
            (device["label"].removeprefix(f"{name} "), {"fill": device["colour"]})
            for device in devices[:_MAX_DEVICES]
        ]
        if len(devices) > _MAX_DEVICES:
            entries.append((f"and {len(devices) - _MAX_DEVICES} more", {"fill": "none"}))
        swatches, length = svg.legend(entries, y)
        marks.append(text(name if task["alive"] else f"{name} (lost)", 0, y, font_weight=600))
        marks.append(svg.moved([swatches], _INDENT, 0))
        width = max(width, _INDENT + length)
    if len(tasks) > _MAX_TASKS:
        y += _LINE
        marks.append(text(f"And {len(tasks) - _MAX_TASKS:,} more.", 0, y, fill=MUTED))
    return Panel("".join(marks), max(width, svg.width_of(heading, 14, True)), y + 4, f"{heading}.")
