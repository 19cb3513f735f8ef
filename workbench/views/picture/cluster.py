"""How a cluster looks in a picture: a line for each task, with its devices."""

from workbench.views.document import Document
from workbench.views.picture import svg
from workbench.views.picture.svg import MUTED, Panel, text

_MAX_TASKS, _MAX_DEVICES = 16, 5
_LINE, _INDENT = 20, 110


def cluster_panel(cluster: Document) -> Panel:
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
