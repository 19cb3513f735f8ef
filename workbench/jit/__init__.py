"""The JIT. A cluster and its inputs' shapes go through these modules, in this order:

lazy     runs the cluster's own kernels on arrays that only remember what was done to them
stages   decides which of those values go to memory: one loop nest each
tiling   puts stages that work on the same rows under one outer loop
loops    the result: a loop form that knows no target
llvm/    renders it as vector code for this CPU, and runs it on threads
cuda/    takes the stages instead, and renders them as kernels for a GPU
cache    keeps code by shapes, and tells the listeners in `activity`
"""
