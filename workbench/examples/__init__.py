"""The computations that the lessons teach, written against the public API.

power_iteration/   the iteration, the matrices that it takes, and why it does or does not converge
import_graph       a matrix for PageRank
mlp                a small network to train
other_tools        a trace that another program wrote
gallery            the graphs that the editor offers to start from
"""
