"""Temporary."""

from workbench.analysis.comparison import *  # noqa: F403
