"""Moved to debug.py."""

from workbench.views.debug import tensor_document as tensor_document
