"""A snapshot as a still picture, for readers that run no scripts, such as GitHub.

graph, timeline, widgets   the panels, each drawn from its document
folding, layers, layout    a graph's way from its nodes to boxes on the paper
svg                        what they all draw with
"""

import textwrap

from workbench.ir.node import producer
from workbench.views.documents.snapshots import Documents, Snapshot
from workbench.views.picture.graph import graph_panel
from workbench.views.picture.svg import WIDTH, remark, sheet
from workbench.views.picture.timeline import timeline_panel
from workbench.views.picture.widgets import cluster_panel, iteration_panel


def picture(snapshot: Snapshot) -> str:
    """The source of an SVG image. Its size is bounded, whatever the size of what it shows."""
    documents = snapshot["documents"]
    graph, timeline = documents.get("graph"), documents.get("timeline")
    progress = documents.get("progress")
    if graph and timeline and not timeline["steps"]:
        timeline = None
    panels = []
    if graph:
        panels.append(graph_panel(graph, _badges(documents), WIDTH if timeline else 0))
    if progress and (problem := progress.get("problem")):
        panels.append(remark(textwrap.shorten(problem["message"], 120, placeholder="…")))
    if timeline:
        panels.append(timeline_panel(timeline))
        if progress and progress.get("outdated"):
            panels.append(remark("This timeline is from before the last change."))
    if iteration := documents.get("iteration"):
        panels.append(iteration_panel(documents["matrix"], iteration))
    if cluster := documents.get("cluster"):
        panels.append(cluster_panel(cluster))
    return sheet(panels or [remark("There is nothing to show yet.")])


def _badges(documents: Documents) -> dict[str, str]:
    badges = {}
    if signature := documents.get("signature"):
        badges = {producer(feed["tensor"]): "feed" for feed in signature["feeds"]}
        badges |= {producer(tensor): "fetch" for tensor in signature["fetches"]}
    problem = documents["progress"].get("problem") if "progress" in documents else None
    return badges | {problem["node"]: "error"} if problem and problem["node"] else badges
