"""The JIT. A cluster's `Function` and its inputs' shapes go through these modules, in this order:

cache        keeps code by shapes, and tells the listeners in `activity`
lower        runs the nodes' own kernels on the arrays of `lazy`, and cuts the result into stages
loops        is what that gives: loop nests over flat buffers, which know no target
tiling       is the CPU target. It puts stages that work on the same rows under one outer loop.
llvm/        renders those as vector code for this CPU, and runs it on threads
cuda/        is the GPU target, and renders its stages as CUDA kernels
inspection   shows each of these forms to people
"""
