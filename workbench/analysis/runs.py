"""Temporary."""

from workbench.analysis.comparison.runs import *  # noqa: F403
