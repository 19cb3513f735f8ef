"""The workbench in Jupyter: widgets, cell magics, the graph editor and the server extension."""
