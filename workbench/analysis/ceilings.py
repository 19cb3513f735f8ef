"""Temporary."""

from workbench.analysis.roofline import *  # noqa: F403
