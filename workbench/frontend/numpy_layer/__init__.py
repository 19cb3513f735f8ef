"""Operators and NumPy's functions on tensors, with the casts that give NumPy's answer.

calls          from a call on a tensor to its translation
translation    the table of translations, and what they have in common
views          writes, and the views that they must show in

The other modules are the translations, by family.
"""

from workbench.frontend.numpy_layer import (  # noqa: F401
    calls,
    elements,
    indexing,
    products,
    reductions,
    shapes,
)
