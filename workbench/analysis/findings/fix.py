"""Temporary."""

from workbench.analysis.findings.finding import *  # noqa: F403
