"""Now in `builders`."""

from workbench.frontend.builders import all_reduce

__all__ = ["all_reduce"]
