"""Moved to debug.py."""

from workbench.views.debug import frame_html as frame_html
