"""The CUDA back end. Stages go through these modules, in this order:

fusion       puts stages that can pass values in registers into one kernel
layout       shares a kernel's elements out among threads
kernel       writes one kernel, with the `expressions` of its instructions and `prelude.cuh`
render       writes the module, and lists its launches
executable   has CuPy compile and launch it. Only this one needs a card.
"""
