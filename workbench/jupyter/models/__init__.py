"""What the widgets show and do, with no widget in it: nothing here imports ipywidgets or IPython.

base                        what every model is: documents out, commands in, work on a thread
workbench                   the Workbench's model, with the table of its commands
signature, run              what its steps feed and fetch, and the record of a run
panels                      what a tab can hook into, and the Findings and Ops tabs
compare, debug, prediction  the larger tabs
hand_work, cell_record      edits made by hand, and how a notebook's cell keeps them
"""
