"""Moved to distributed.server."""

from workbench.distributed.server import serve as serve
