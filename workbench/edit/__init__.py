"""Changing nodes that are already built. It all works on a dict of nodes, and knows no `Graph`.

    Store.edit:  a `Draft` of the nodes ── changes ── settling.settled ── Store.become

Nodes are immutable, so an edit works on a copy of the graph's dict, and the graph takes the result
in one step or not at all. A node that an edit leaves short of something stays in the graph, marked
as unfinished: it can be drawn, saved and connected to, and the rest of the graph still runs.

draft                          an edit in progress
connecting, naming, values     the changes that can be made to it
settling                       makes the changed nodes a graph again: in order, with true shapes
unfinished                     checks one node again, and says what it still lacks
"""
