"""What is drawn, as JSON documents and plotly figures. Nothing here knows about Jupyter.

_document, _plots                  what all documents share, and all figures
_graph, _fates, _passes, _code     a graph, and what planning made of it
_timeline, timeline_figure         a trace's spans
_ops, _roofline, _memory           where its time and memory went
_findings, _comparison             what to change, and what a change did
_prediction, _sweep                what would happen
_values, _tensors                  fetched values
_debug, _debug_html                a debugger's frame
_cluster, _status                  a cluster's tasks, and this process's sessions

_outputs, _limits, _answers        a snapshot: the documents that a saved output keeps
_picture/, _html                   a snapshot as a still picture, and as a page
"""
