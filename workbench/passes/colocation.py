"""Transitional."""

from workbench.passes.place import colocation_groups

__all__ = ["colocation_groups"]
