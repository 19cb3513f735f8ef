"""What is drawn: typed JSON documents, and the plotly figures and SVG pictures made in Python.

Nothing here knows about Jupyter. Start with `documents/`, which declares every document. Each of
these modules makes the documents, and any figure or HTML, of one subject:

    graph, passes, code          a graph, and what planning made of it
    timeline, timeline_figure    a trace's spans
    ops, roofline, memory        where its time and memory went
    findings, comparison         what to change, and what a change did
    prediction, sweep            what would happen
    values                       fetched values
    debug                        a debugger's frame, and its tensors
    cluster                      a cluster's tasks and sessions

The rest serve them all:

    plots                        what the plotly figures share
    outputs, answers             a snapshot: the documents that a saved output keeps
    picture/, html               a snapshot as a still picture, and as a page
"""
