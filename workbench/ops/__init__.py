"""One definition per op, by family; the builders; and NumPy's protocols on tensors.

Importing this package fills the op registry and the tensors' dispatch tables.
"""

from workbench.ops import (  # noqa: F401
    arrays,
    conversions,
    elementwise,
    layout,
    linalg,
    nn,
    numpy_layer,
    plumbing,
    random,
    reductions,
    scoped,
    slicing,
    sources,
    variables,
)
