"""Temporary."""

from workbench.analysis.summary import *  # noqa: F403
