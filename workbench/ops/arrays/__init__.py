"""Ops that index, grow, cut, search and factor arrays. `checked.py` says how they are defined."""

from workbench.ops.arrays import (  # noqa: F401
    diagonals,
    einsum,
    gather,
    padding,
    routing,
    scatter,
    searching,
    sequences,
    solvers,
    splitting,
)
