"""Graphs as plain data: nodes, dtypes, shapes and device names."""
