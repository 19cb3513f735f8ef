"""Now in `costs`."""

from workbench.ops.costs import scratch_bytes

__all__ = ["scratch_bytes"]
