"""The workbench in Jupyter.

editor/    a page's edits of a graph, for the Workbench and for opened files
models/    what the Workbench shows and does, with no widget in it
widgets/   the ipywidgets that put models on a page
magics/    `%%graph` and `%%trace`
server/    the server extension, which opens files with no kernel
status     what the side panel shows of a kernel's sessions
"""
