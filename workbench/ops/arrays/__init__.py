"""Ops that index, grow, cut, search and factor arrays."""

from workbench.ops.arrays import (  # noqa: F401
    diagonals,
    einsum,
    indexing,
    padding,
    routing,
    searching,
    sequences,
    solvers,
    splitting,
)
