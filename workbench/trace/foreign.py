"""Temporary."""

from workbench.trace.devices import *  # noqa: F403
