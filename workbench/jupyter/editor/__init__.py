"""Building a graph by hand: the page's edits, and the documents that the page needs to make them.

`extension/src/editor/protocol.ts` declares both. There is no widget and no session here, so a
notebook's Workbench and the server's file editor share all of it.

editor, commands       an edit from the page becomes a step of the graph's history
forms, typed_values    a node's attrs and value as text, and back
entries                what was typed there, and refused
palette                the ops that can be added
"""

from workbench.jupyter.editor.editor import Editor
from workbench.jupyter.editor.palette import palette_document

__all__ = ["Editor", "palette_document"]
