"""Temporary."""

from workbench.analysis.spans import *  # noqa: F403
