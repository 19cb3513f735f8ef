"""Changing a graph that is already built.

    a copy of the nodes ── changes ── settling.settled ── Graph._become

Nodes are immutable, so an edit works on a copy of the graph's dict, and the graph takes the result
in one step or not at all. A node that an edit leaves short of something stays in the graph, marked
as unfinished: it can be drawn, saved and connected to, and the rest of the graph still runs.
"""
