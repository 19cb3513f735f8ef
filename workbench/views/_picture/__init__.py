"""A snapshot as a still picture, for readers that run no scripts, such as GitHub."""

from workbench.views._document import Document
from workbench.views._picture.svg import remark, sheet


def picture(snapshot: Document) -> str:
    """The source of an SVG image."""
    return sheet([remark(f"A {snapshot['kind']} view.")])
