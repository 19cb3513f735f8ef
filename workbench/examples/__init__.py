"""The computations that the lessons teach, written against the public API.

power_iteration, _square_matrix   the iteration, and the matrices that it takes
_convergence, _ritz               whether it will converge, and if not, why
import_graph                      a matrix for PageRank
mlp                               a small network to train
other_tools                       a trace that another program wrote
_gallery                          the graphs that the editor offers to start from
_profiling, _feed_files           `workbench profile`, and its options
"""
