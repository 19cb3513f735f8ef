"""One definition per op, by family; the builders; and NumPy's protocols on tensors.

registry, attrs, backward      what an op's definition is made of
builders, emit, inference      from a call to a checked node
tensor, numpy_layer/           from NumPy code to such calls
gradients, optimizers          graphs that are derived from a graph
dependence, kinks              what the backward walk needs to know of a graph
editing/                       changes to a graph that is already built
costs, scratch, fed_shapes     an op's arithmetic, bytes and temporaries, for traces
cells                          where a variable's value is kept
custom                         ops that users register

The families of ops are imported below, which fills the registry and the tensors' dispatch tables.
`elementwise` is the one to read first.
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

from workbench.ops import traits  # noqa: F401  # isort: skip
