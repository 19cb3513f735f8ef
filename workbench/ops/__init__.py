"""The ops, by family. Each is one `define` call, below the functions that are its rules.

`ir.registry` says what a definition holds. Read `elementwise` first.

elementwise, conversions     arithmetic, comparisons, logic, casts
reductions, linalg           sums and extremes; matrix products
layout, slicing, arrays/     ops that rearrange, index, grow, cut, search and factor
sources, random, plumbing    ops that make a tensor, or only pass one on
variables, cells             variables and their writes; where a value is kept
scoped                       several tensors in one buffer
nn/                          the ops of neural networks

What the definitions are written with:

backward, kernels, costs     for gradient rules; for kernels; from cost rules to a node's cost
cupy_formulas                NumPy's answers, where CuPy gives others
custom_kernel                the checks around a user's kernel
"""

from workbench.ops import (  # noqa: F401
    arrays,
    conversions,
    elementwise,
    layout,
    linalg,
    nn,
    plumbing,
    random,
    reductions,
    scoped,
    slicing,
    sources,
    variables,
)
