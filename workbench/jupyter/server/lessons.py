"""Moved to `installation`."""

from workbench.jupyter.server.installation import find_lessons

__all__ = ["find_lessons"]
