"""Transitional."""

from workbench.passes.variables import accesses, order_state

__all__ = ["accesses", "order_state"]
