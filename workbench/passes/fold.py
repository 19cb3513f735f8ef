"""Transitional."""

from workbench.passes.optimize import fold

__all__ = ["fold"]
