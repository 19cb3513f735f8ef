"""Temporary."""

from workbench.cli.profile import *  # noqa: F403
