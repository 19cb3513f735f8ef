"""Moved to distributed.connection."""

from workbench.distributed.connection import PATIENCE_SECONDS as PATIENCE_SECONDS
