"""A snapshot as a still picture, for readers that run no scripts, such as GitHub.

graph, timeline, iteration, cluster   a panel each
folding, layers, layout, cards        a graph's way from its nodes to boxes on the paper
svg                                   what they all draw with
"""

import textwrap

from workbench.ir.node import producer
from workbench.views.document import Document
from workbench.views.picture.cluster import cluster_panel
from workbench.views.picture.graph import graph_panel
from workbench.views.picture.iteration import iteration_panel
from workbench.views.picture.svg import WIDTH, remark, sheet
from workbench.views.picture.timeline import timeline_panel


def picture(snapshot: Document) -> str:
    """The source of an SVG image. Its size is bounded, whatever the size of what it shows."""
    documents = snapshot["documents"]
    graph, timeline = documents.get("graph"), documents.get("timeline")
    progress = documents.get("progress") or {}
    timed = timeline and (timeline["steps"] or not graph)
    panels = []
    if graph:
        badges = _badges(documents.get("signature") or {}, progress)
        panels.append(graph_panel(graph, badges, WIDTH if timed else 0))
    if problem := progress.get("problem"):
        panels.append(remark(textwrap.shorten(problem["message"], 120, placeholder="…")))
    if timed:
        panels.append(timeline_panel(timeline))
        if progress.get("outdated"):
            panels.append(remark("This timeline is from before the last change."))
    if iteration := documents.get("iteration"):
        panels.append(iteration_panel(documents["matrix"], iteration))
    if cluster := documents.get("cluster"):
        panels.append(cluster_panel(cluster))
    return sheet(panels or [remark("There is nothing to show yet.")])


def _badges(signature: Document, progress: Document) -> dict[str, str]:
    tensors = {feed["tensor"]: "feed" for feed in signature.get("feeds", ())}
    tensors |= dict.fromkeys(signature.get("fetches", ()), "fetch")
    badges = {producer(tensor): word for tensor, word in tensors.items()}
    if problem := progress.get("problem"):
        badges[problem["node"]] = "error"
    return badges
