"""Small tools that know nothing of graphs.

checks, units, tables    errors for wrong arguments; figures and tables as people read them
files                    a user's path, and saving to it atomically
interrupts, collector    holding back Ctrl+C, and the garbage collector, for a moment
cache, unions            a bounded cache, and union-find
"""
