"""Graphs as plain data. Nothing here knows what any op means.

node, graph                      a node, and the graph that holds nodes in order
dtypes, shapes, device_names     what nodes say of their tensors and devices
scope                            what the `with` blocks around a line ask for
collector, unions                tools for work on large graphs
"""
