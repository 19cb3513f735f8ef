"""Ops that index, grow, cut, search and factor arrays."""

from workbench.ops.arrays import (  # noqa: F401
    einsum,
    indexing,
    padding,
    routing,
    sequences,
    solvers,
    splitting,
)
